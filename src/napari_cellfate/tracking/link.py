"""Link masks, whose labels need not follow cells, into a movie with a lineage."""

from dataclasses import replace
from functools import partial
from itertools import count, pairwise

import numpy as np
import pandas as pd

from napari_cellfate.common.errors import CellfateError
from napari_cellfate.common.runner import Runner
from napari_cellfate.movie.build import build_movie_from_links
from napari_cellfate.movie.calibration import Stack
from napari_cellfate.movie.labels import label_components
from napari_cellfate.movie.masks import attach_source_masks
from napari_cellfate.movie.movie import LINK_CONFIDENCE, Movie
from napari_cellfate.tracking.linker.assignment import choose_links, compute_confidence
from napari_cellfate.tracking.linker.detections import Detections, MaskTable, measure_masks
from napari_cellfate.tracking.linker.model import ITERATION_COUNT, LinkModel
from napari_cellfate.tracking.settings import LinkSettings

WINDOW_DETECTIONS = 30_000
MIN_WINDOW_FRAMES = 10
WINDOW_LEAD_FRAMES = 3
MIN_ENDING_CONFIDENCE = 0.8
MAX_SPURIOUS_LENGTH = 2
"""A track this short that starts from nothing may be a false detection, so its ending is lost."""


def link_masks(
    masks: Stack,
    settings: LinkSettings | None = None,
    runner: Runner | None = None,
    *,
    name: str | None = None,
) -> Movie:
    """Link the masks of consecutive frames into tracks, with divisions and short gaps.

    Parameters
    ----------
    masks : Stack
        2D or 3D label images, from `read_stack`. Each cell has its own label within a frame.
    settings : LinkSettings, optional
    runner : Runner, optional
    name : str, optional
        The movie's name; by default that of the masks' file.

    Returns
    -------
    Movie
        It has these masks, their calibration, and the measurements `area` or `volume` and
        `link_confidence`: the probability that the link into a detection is right. A track whose
        ending is doubtful ends as "lost".

    Raises
    ------
    CellfateError
        If `masks` are no label images, fewer than two frames hold a mask, or a frame holds
        more than 100,000.
    """
    settings, runner = settings or LinkSettings(), (runner or Runner()).with_local_threads()
    name = name or (masks.path.stem if masks.path else "masks")
    table = measure_masks(masks, runner)
    _check_masks(masks, table)
    windows, iterations = _split_windows(table.frame), count()

    def report_iteration(label: str, fraction: float) -> None:
        runner.report(label, next(iterations) / (ITERATION_COUNT * len(windows)))

    window_runner = replace(runner, progress=report_iteration)
    job = partial(
        _link_window, masks, table, _get_pixel_aspect(masks, table), settings, window_runner
    )
    parts = replace(runner, progress=None).map(job, windows, "Linking the masks")
    source, target, confidence, permanence = map(np.concatenate, zip(*parts, strict=True))
    # Adjacent windows may both claim a target, one of them across a gap.
    order = np.argsort(-confidence, kind="stable")
    kept = order[np.unique(target[order], return_index=True)[1]]
    source, target, confidence = source[kept], target[kept], confidence[kept]

    ndim = len(masks.shape)
    nodes = pd.DataFrame(table.centroid, columns=list("zyx"[-ndim:]))
    nodes = nodes.assign(frame=table.frame, label=table.label)
    nodes["area" if ndim == 2 else "volume"] = table.size
    nodes[LINK_CONFIDENCE] = pd.Series(confidence.round(4), index=target)
    nodes["ending"] = np.where(permanence < MIN_ENDING_CONFIDENCE, "lost", "")
    movie = build_movie_from_links(nodes, source, target, name=name)
    movie = attach_source_masks(movie, masks, movie.measurements["label"], nodes)
    cells = movie.cells.assign(ending=_censor_spurious_tracks(movie))
    return replace(movie, cells=cells, measurements=movie.measurements.drop(columns="label"))


def _check_masks(masks: Stack, table: MaskTable) -> None:
    frames, source = np.unique(table.frame), masks.path or "The masks layer"
    if len(frames) < 2:
        raise CellfateError(
            f"{source} has masks in {len(frames)} of {masks.frames} frames, and linking needs two. "
            "If its first axis is time, give the order of the axes (--image-axes TYX)."
        )
    if len(frames) == len(table.frame) and all(
        label_components(masks.read_frame(frame)).max() > 1
        for frame in frames[[0, len(frames) // 2, -1]]
    ):
        raise CellfateError(
            f"{source} gives all objects of a frame the same value. Give each cell its own label, "
            "as Cellpose and StarDist do, or as labelling the connected components does."
        )


def _get_pixel_aspect(masks: Stack, table: MaskTable) -> np.ndarray:
    """Return the pixel's sides; without a calibration, z is scaled so that cells are round."""
    ndim, sizes = len(masks.shape), masks.calibration.pixel_size
    if sizes and len(sizes) == ndim:
        return np.array(sizes)
    variances = np.median(np.einsum("naa->na", table.covariance), axis=0)
    return np.array([np.sqrt(variances[-2:].mean() / variances[0]), 1.0, 1.0])[-ndim:]


def _split_windows(frame: np.ndarray) -> list[tuple[int, int]]:
    """Return (start, stop) indices into the distinct frames, of windows with similar row counts."""
    cumulative = np.cumsum(np.unique(frame, return_counts=True)[1])
    bounds = [0]
    while bounds[-1] < len(cumulative):
        stop = int(np.searchsorted(cumulative, cumulative[bounds[-1]] + WINDOW_DETECTIONS))
        stop = max(stop, bounds[-1] + MIN_WINDOW_FRAMES)
        bounds.append(stop if stop + MIN_WINDOW_FRAMES <= len(cumulative) else len(cumulative))
    return list(pairwise(bounds))


def _link_window(
    masks: Stack,
    table: MaskTable,
    pixel_aspect: np.ndarray,
    settings: LinkSettings,
    runner: Runner,
    window: tuple[int, int],
) -> tuple[np.ndarray, ...]:
    """Return source, target and confidence of the links from `window`, and its rows' permanence."""
    bounds = np.r_[0, 1 + np.flatnonzero(np.diff(table.frame)), len(table.frame)]
    padded = np.add(window, (-WINDOW_LEAD_FRAMES, settings.max_gap + 2)).clip(0, len(bounds) - 1)
    offset, limit = bounds[padded]
    start, stop = bounds[list(window)] - offset
    detections = Detections(table.select_rows(slice(offset, limit)), masks.shape, pixel_aspect)
    model = LinkModel(masks, detections, settings.max_gap, runner)
    posterior = model.fit_posterior()
    chosen = choose_links(posterior, detections.count)
    confidence = compute_confidence(posterior, chosen, detections.count)
    source, target = posterior.candidates.source, posterior.candidates.target
    continues = np.bincount(source, posterior.move + posterior.daughter / 2, detections.count)
    permanence = (1 - continues) * model.compute_permanence()
    own = (source[chosen] >= start) & (source[chosen] < stop)
    links = chosen[own]
    return source[links] + offset, target[links] + offset, confidence[own], permanence[start:stop]


def _censor_spurious_tracks(movie: Movie) -> pd.Series:
    cells = movie.cells
    appears = (cells["mother"] < 0) & (movie.frame[movie.first_rows] > movie.frames[0])
    spurious = appears & (cells["stop"] - cells["start"] <= MAX_SPURIOUS_LENGTH)
    return cells["ending"].mask(spurious & (cells["ending"] == "unknown"), "lost")
