"""Attach an image or masks to a movie, or build a movie from masks alone."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from napari_cellfate.common.errors import CellfateError
from napari_cellfate.common.runner import Runner
from napari_cellfate.movie.alignment import align_stack, convert_to_pixels
from napari_cellfate.movie.build import movie_from_tracks
from napari_cellfate.movie.calibration import Alignment, Stack
from napari_cellfate.movie.labels import (
    build_label_table,
    has_persistent_ids,
    locate_points,
    measure_labels,
    read_label_frame,
    split_shared_labels,
)
from napari_cellfate.movie.movie import Movie
from napari_cellfate.movie.recalibrate import add_notes, recalibrated
from napari_cellfate.movie.registration import (
    align_file_numbers,
    check_dimensions,
    check_frame_count,
    format_stack_name,
    inherit_calibration,
    inherit_frame_times,
    register_to_image,
    register_to_masks,
)

MIN_MATCHED_FRACTION = 0.25
MAX_OUTSIDE_FRACTION = 0.25


def attach_image(movie: Movie, image: Stack) -> Movie:
    """Return a movie with an image, from which it takes any calibration that it lacks.

    Parameters
    ----------
    movie : Movie
        The tracks. Its masks are resampled if their pixel size differs from the image's.
    image : Stack
        As `read_stack` returns it. For 2D tracks, a 3D image is projected along z.

    Returns
    -------
    Movie

    Raises
    ------
    CellfateError
        If the tracks lie outside the image or its frames, or the masks cover another field.
    """
    if movie.ndim < len(image.shape):
        movie = add_notes(movie, "The tracks are 2D, so the image is shown as its maximum along z.")
    image = _prepare_image(movie, image)
    if (masks := movie.masks) is None:
        movie = register_to_image(movie, image)
    elif masks.shape == image.shape:
        movie = inherit_calibration(movie, image)
    else:
        movie = attach_masks(movie, masks, image=image)
    check_frame_count(movie, image)
    pixels = movie.positions / movie.calibration.get_scale(movie.ndim)
    outside_fraction = ((pixels < -1) | (pixels > image.shape)).any(axis=1).mean()
    if outside_fraction > MAX_OUTSIDE_FRACTION:
        raise CellfateError(
            f"{outside_fraction:.0%} of the detections of {movie.name} lie outside "
            f"{format_stack_name(image)}. Check that they belong together, that x and y are not "
            "swapped, and the positions' unit (--position-unit)."
        )
    return recalibrated(replace(movie, image=image))


def attach_masks(
    movie: Movie, masks: Stack, runner: Runner | None = None, *, image: Stack | None = None
) -> Movie:
    """Return a movie with masks, which are matched to its detections by position.

    A label that several detections share is split between them.

    Parameters
    ----------
    movie : Movie
        The tracks.
    masks : Stack
        A label image. Its values need not be track ids, nor its pixel size the tracks'.
    runner : Runner, optional
        Reports progress and allows cancellation.
    image : Stack, optional
        The image to whose pixels the masks are resampled; by default the movie's own. It is
        not attached.

    Returns
    -------
    Movie
        Each detection has its mask's `label`, or 0. Masks without a detection are `untracked`.

    Raises
    ------
    CellfateError
        If `masks` is not a label image, or does not match the tracks or the image.
    """
    check_dimensions(movie, masks)
    source = masks.source or masks
    numbered = align_file_numbers(movie, source)
    image = movie.image if image is None else _prepare_image(movie, image)
    movie = register_to_masks(movie, numbered, image)
    shape = (image or source).shape
    spots = movie.untracked if movie.untracked is not None else movie.detections[:0]
    if "label" in spots:
        spots = spots[spots["label"] == 0]  # The others came from previous masks.
    spots_by_frame = dict(list(spots[["frame", *movie.axes]].groupby("frame")))
    frames = range(movie.frames[0], movie.frames[-1] + 1)
    job = partial(_match_frame, movie, numbered, spots_by_frame, np.divide(shape, source.shape))
    runner = (runner or Runner()).with_local_threads()
    matches = runner.map(job, frames, "Matching masks to tracks")
    if any(was_split for *_, was_split in matches):
        # Where labels are shared, a bent cell whose centroid is off its mask may share one too.
        for frame, (labels, _, was_split) in zip(frames, matches, strict=True):
            if not (was_split or labels.all()):
                runner.check()
                matches[frame - frames.start] = job(frame, force_split=True)
    frame_labels, untracked_rows, split_flags = zip(*matches, strict=True)
    label = np.zeros(len(movie.frame), np.int64)
    for frame, labels in zip(frames, frame_labels, strict=True):
        label[movie.get_rows_in_frame(frame)] = labels
    if np.mean(label > 0) < MIN_MATCHED_FRACTION:
        raise CellfateError(
            f"Only {np.mean(label > 0):.0%} of the detections of {movie.name} lie on a mask of "
            f"{format_stack_name(masks)}. Check that they belong together, and the pixel size."
        )
    if any(split_flags):
        note = f"Masks that several detections share were split, in {sum(split_flags):,} frames."
        movie = add_notes(movie, note)
    if shape != source.shape:
        movie = add_notes(movie, f"The masks of {source.shape} pixels were resampled to {shape}.")
    split_frames = tuple(np.compress(split_flags, frames).tolist())
    alignment = Alignment(shape, numbered.frames - source.frames, split_frames)
    untracked = pd.DataFrame(
        np.concatenate(untracked_rows), columns=["frame", *movie.axes, "label"]
    ).astype({"frame": np.int64, "label": np.int64})
    return recalibrated(
        replace(
            movie,
            detections=movie.detections.assign(label=label),
            untracked=untracked if len(untracked) else None,
            masks=align_stack(source, alignment, movie),
        )
    )


def build_movie_from_masks(
    masks: Stack,
    runner: Runner | None = None,
    *,
    name: str = "movie",
    graph: Mapping[Any, Iterable[Any]] | None = None,
) -> Movie:
    """Build a movie from `masks` whose values are track ids; `graph` maps tracks to parents."""
    table = build_label_table(masks, runner or Runner())
    if graph is None:
        positions = table[list("zyx"[-len(masks.shape) :])].to_numpy()
        if not has_persistent_ids(table["frame"].to_numpy(), table["label"].to_numpy(), positions):
            raise CellfateError(
                f"The values in {format_stack_name(masks)} do not follow cells from frame to "
                "frame, so they are not track ids. Link them with `cellfate link` or the "
                "button Link masks, or open existing tracks with these as their masks (--masks)."
            )
    movie = movie_from_tracks(table.rename(columns={"label": "track_id"}), name=name, graph=graph)
    return attach_source_masks(movie, masks, movie.detections["track_id"], table)


def attach_source_masks(
    movie: Movie, masks: Stack, labels: pd.Series, table: pd.DataFrame
) -> Movie:
    """Attach the `masks` whose centroids in `table` `movie` was built from, and calibrate it."""
    detections = movie.detections.assign(label=labels)
    if movie.ndim < len(masks.shape):
        detections.insert(3, "z", table["z"][0])
    movie = add_notes(replace(movie, detections=detections, masks=masks), *masks.notes)
    movie = recalibrated(movie, masks.calibration.pixel_size, masks.calibration.frame_interval)
    return inherit_frame_times(movie, masks)


def _prepare_image(movie: Movie, image: Stack) -> Stack:
    """Return `image` with the dimensions and frame numbers of `movie`."""
    if movie.ndim < len(image.shape):
        image = image.project_z()
    check_dimensions(movie, image)
    return align_file_numbers(movie, image)


def _match_frame(
    movie: Movie,
    masks: Stack,
    spots: dict[Any, pd.DataFrame],
    zoom: np.ndarray,
    frame: int,
    force_split: bool = False,
) -> tuple[np.ndarray, np.ndarray, bool]:
    """Match the detections and the untracked `spots` of `frame` to `masks`.

    Return the detections' labels, a row of (frame, position, label) for each untracked mask or
    spot, and whether a label was split. The search for shared labels is slow, so without
    `force_split` it runs only if two detections lie on one label.
    """
    image = original = read_label_frame(masks, frame)
    scale = np.array(movie.calibration.get_scale(movie.ndim))
    tracked = movie.positions[movie.get_rows_in_frame(frame)]
    untracked = spots[frame][movie.axes].to_numpy() if frame in spots else tracked[:0]
    points, count = convert_to_pixels(movie, np.r_[tracked, untracked], zoom), len(tracked)
    regions = measure_labels(image)
    region = locate_points(image, regions, points[:count])
    if force_split or np.bincount(region + 1)[1:].max(initial=0) > 1:
        image = split_shared_labels(image, points[:count], zoom * scale)
    if image is not original:
        regions = measure_labels(image)
        region = locate_points(image, regions, points[:count])
    region = np.r_[region, locate_points(image, regions, points[count:])]
    labels, centroids, _ = regions
    if len(labels):
        # A mask belongs to one point: a tracked one first, and then the nearest to its centroid.
        distance = np.linalg.norm(points - centroids[region], axis=1)
        order = np.lexsort((distance, np.arange(len(points)) >= count, region))
        region[order[1:][np.diff(region[order]) == 0]] = -1
    free = np.setdiff1d(np.arange(len(labels)), region[:count])
    unmasked = untracked[region[count:] < 0]
    positions = np.r_[((centroids[free] + 0.5) * zoom - 0.5) * scale, unmasked]
    values = np.r_[labels[free], np.zeros(len(unmasked))]
    rows = np.column_stack([np.full(len(positions), frame), positions, values])
    return np.r_[labels, 0][region[:count]], rows, image is not original
