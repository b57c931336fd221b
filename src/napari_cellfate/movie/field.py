"""The field of view, the cells' spacing and step length, and the tracks that leave the field."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from scipy.spatial import cKDTree

from napari_cellfate.common.errors import CellfateError
from napari_cellfate.movie.movie import Movie

SAMPLED_FRAME_COUNT = 8
SAMPLED_CELL_COUNT = 2000
STRIP_COUNT = 25
TRIMMED_FRACTION = 0.002
"""The fraction of the detections beyond the outermost strip on each side."""
MIN_WIDTH_IN_SPACINGS = 2
MAX_OUTLIER_FRACTION = 0.02
"""At most this fraction of the cells, or one cell, can be outliers on each side."""
MIN_OUTLIER_GAP = 6
"""In mean gaps between the cells' coordinates. Uniform cells exceed it with probability e⁻⁶."""


@dataclass(frozen=True, eq=False)
class Field:
    """Bounds along the movie's axes. A side where the tissue ends by itself is at infinity."""

    low: np.ndarray
    high: np.ndarray
    source: Literal["given", "image", "estimated"]

    def compute_edge_distance(self, positions: np.ndarray) -> np.ndarray:
        """Return the distance of `positions` (n, ndim) to the nearest edge; negative outside."""
        distance = np.full(len(positions), np.inf)
        for axis, coordinate in enumerate(positions.T):
            np.minimum(distance, coordinate - self.low[axis], out=distance)
            np.minimum(distance, self.high[axis] - coordinate, out=distance)
        return distance


def resolve_field(
    movie: Movie, size: tuple[float, ...] | None = None, last_frame: float = np.inf
) -> Field:
    """Return the field from `size` (x, y and optionally z), else the image, else the cells.

    The cells are those seen up to `last_frame`.
    """
    low, high = _estimate_bounds(movie, last_frame)
    if movie.outline is not None:
        # The outline says where the tissue ends, so no edge is estimated along its axes.
        low[-len(movie.outline.shape) :], high[-len(movie.outline.shape) :] = -np.inf, np.inf
    stack = movie.image or movie.masks
    if size:
        extent = np.array(size[: movie.ndim][::-1], float)
    elif stack is not None and (
        movie.calibration.pixel_size or movie.calibration.length_unit == "px"
    ):
        # A z stack usually extends past the tissue, so only the cells can show an edge in z.
        extent = np.multiply(stack.shape[-2:], movie.calibration.get_scale(movie.ndim)[-2:])
    else:
        return Field(low, high, "estimated")
    origin = np.array(movie.origin or np.zeros(movie.ndim))[-len(extent) :]
    low[-len(extent) :], high[-len(extent) :] = origin, origin + extent
    field = Field(low, high, "given" if size else "image")
    if (outside := np.mean(field.compute_edge_distance(movie.image_positions) < 0)) > 0.25:
        raise CellfateError(
            f"{movie.name}: {outside:.0%} of the detections lie outside the field of "
            f"{' × '.join(f'{side:g}' for side in extent[::-1])} {movie.calibration.length_unit}. "
            "Check the field's size, the pixel size, and that x and y are not swapped."
        )
    return field


def compute_edge_distances(
    movie: Movie, field: Field, rows: np.ndarray | slice = slice(None)
) -> np.ndarray:
    """Return the distance of `rows` to the edge of `field` or the outline; negative outside."""
    positions = movie.image_positions[rows]
    distance = field.compute_edge_distance(positions)
    if movie.outline is None:
        return distance
    return np.minimum(distance, -movie.outline.compute_distance(movie.frame[rows], positions))


def _find_linked_rows(movie: Movie, last_frame: float = np.inf) -> np.ndarray:
    """Return the rows up to `last_frame` that have a link by then, or all if none has one."""
    is_seen = movie.frame <= last_frame
    is_linked = (movie.previous >= 0) & is_seen
    is_linked[movie.previous[is_linked]] = True
    return np.flatnonzero(is_linked if is_linked.any() else is_seen)


def _find_inliers(coordinate: np.ndarray, cell: np.ndarray, spacing: float) -> np.ndarray:
    """Flag the detections that no wide gap separates from the higher values of `coordinate`.

    The gaps are between the minima of the cells, so that a stationary piece of debris counts once
    however many frames it is tracked for.
    """
    minima = np.sort(np.minimum.reduceat(coordinate, np.flatnonzero(np.diff(cell, prepend=-1))))
    count = max(1, int(MAX_OUTLIER_FRACTION * len(minima)))
    if len(minima) <= 2 * MIN_OUTLIER_GAP:
        return np.ones(len(cell), bool)
    mean_gap = (minima[-count - 1] - minima[count]) / len(minima)
    wide = np.flatnonzero(
        np.diff(minima[: count + 1]) > np.fmax(MIN_OUTLIER_GAP * mean_gap, spacing)
    )
    return coordinate >= minima[wide[-1] + 1 if len(wide) else 0]


def _estimate_bounds(movie: Movie, last_frame: float = np.inf) -> np.ndarray:
    """Return (2, ndim) bounds at the sides where the field's edge cuts the tissue.

    Unlinked detections and outliers are ignored. Of eight strips along a side that is cut, the
    outermost is as full as the others or, in the plane, as long. Around a free colony it is
    neither: in a disc it holds 6% of the cells, and is half as long.
    """
    rows = _find_linked_rows(movie, last_frame)
    positions, cell = movie.image_positions.take(rows, axis=0), movie.cell[rows]
    spacing = _estimate_spacing(movie.frame[rows], positions)
    signed = (sign * coordinate for coordinate in positions.T for sign in (1, -1))
    positions = positions.compress(np.all([_find_inliers(c, cell, spacing) for c in signed], 0), 0)
    sample = positions[:: 1 + len(positions) // 100_000]
    bounds = np.outer([-np.inf, np.inf], np.ones(movie.ndim))
    for axis, coordinate in enumerate(sample.T):
        low, high = np.quantile(coordinate, [TRIMMED_FRACTION, 1 - TRIMMED_FRACTION])
        # A sheet or a channel that is only a few cells wide is assumed to be wholly in view.
        if not high - low > MIN_WIDTH_IN_SPACINGS * spacing:
            continue
        transverse = sample[:, -1 if axis < movie.ndim - 1 else -2]
        for side, depth in enumerate((coordinate - low, high - coordinate)):
            strip = depth * STRIP_COUNT / (high - low)
            outer, inner = transverse[strip < 1], transverse[(strip >= 1) & (strip < 8)]
            is_full = len(outer) > 0.08 * (len(outer) + len(inner))
            is_long = axis >= movie.ndim - 2 and len(inner) > 0 and outer.std() > 0.7 * inner.std()
            if is_full or is_long:
                bounds[side, axis] = (np.min, np.max)[side](positions[:, axis])
    return bounds


def estimate_spacing(movie: Movie) -> float:
    """Return the median distance to a cell's third neighbour; NaN if no frame has two cells."""
    return _estimate_spacing(movie.frame, movie.positions)


def _estimate_spacing(frame: np.ndarray, positions: np.ndarray) -> float:
    samples = [np.empty(0)]
    rows = np.linspace(0, len(frame) - 1, 2 * SAMPLED_FRAME_COUNT + 1).astype(int)[1::2]
    for sampled_frame in np.unique(np.searchsorted(np.bincount(frame).cumsum(), rows, "right")):
        points = positions.take(np.flatnonzero(frame == sampled_frame), axis=0)
        if len(points) > 1:
            queries = points[:: 1 + len(points) // SAMPLED_CELL_COUNT]
            tree = cKDTree(points, balanced_tree=False, compact_nodes=False)
            samples.append(tree.query(queries, [min(4, len(points))])[0].ravel())
    distances = np.concatenate(samples)
    return float(np.median(distances[distances > 0])) if distances.any() else np.nan


def estimate_max_step(movie: Movie) -> float:
    """Return the 99th percentile of the distance between a cell's consecutive detections."""
    rows = np.flatnonzero(movie.cell[1:] == movie.cell[:-1])
    rows = rows[:: 1 + len(rows) // 200_000]
    steps = np.linalg.norm(movie.positions[rows + 1] - movie.positions[rows], axis=1)
    return float(np.quantile(steps, 0.99)) if len(steps) else 0.0


def classify_endings(movie: Movie, field: Field, reach: float) -> pd.Series:
    """Return why each cell's track ends. An unknown ending within `reach` of the edge is "left".

    The movie ends with its last linked detection: a stray one after that does not turn every
    surviving cell into a disappearance.
    """
    is_near_edge = compute_edge_distances(movie, field, movie.last_rows) < reach
    is_last = movie.frame[movie.last_rows] >= movie.frame[_find_linked_rows(movie)].max()
    ending = movie.cells["ending"]
    is_unknown = ending == "unknown"
    return ending.mask(is_unknown & is_near_edge, "left").mask(is_unknown & is_last, "movie ended")
