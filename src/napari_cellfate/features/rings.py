"""Counts of neighbours in distance rings, by a cell list."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from napari_cellfate.common.errors import CellfateError
from napari_cellfate.common.jit import jit
from napari_cellfate.common.runner import Runner
from napari_cellfate.movie.field import Field

MAX_NEIGHBOURS = 5000
ROWS_PER_JOB = 100_000
BOUNDARY_FACTOR = 1 - 1e-10
"""A neighbour exactly on a ring's outer boundary belongs to that ring, despite rounding."""
MIN_POINTS_PER_BOX = 2
PADDING = 32
"""Runs are padded to whole vectors, since a scalar remainder would cost more than the rest."""
CHUNK_SIZE = 4096
MAX_SQUARED_DISTANCE = 32767.0
"""The largest square of a distance that 16 bits hold: that of 181 ring widths."""


@dataclass(frozen=True)
class Rings:
    """Ring k holds the distances in (k × width, (k + 1) × width]; the first also holds zero."""

    width: float
    count: int

    @property
    def edges(self) -> np.ndarray:
        return self.width * np.arange(self.count + 1)

    @property
    def reach(self) -> float:
        return self.width * self.count

    def index(self, distances: np.ndarray) -> np.ndarray:
        """Return the ring of each distance; `count` beyond the last."""
        return np.minimum(distances * (BOUNDARY_FACTOR / self.width), self.count).astype(np.int64)


@dataclass(frozen=True, eq=False)
class Points:
    frame: np.ndarray
    positions: np.ndarray
    """(points, ndim)"""


def count_in_rings(
    cells: Points, others: Points, rings: Rings, window: int = 1, runner: Runner | None = None
) -> np.ndarray:
    """Return (cells, rings) counts of `others` in the last `window` frames up to each cell."""
    counts = np.zeros((len(cells.frame), rings.count), np.float32)
    if not len(cells.frame) or not len(others.frame):
        return counts
    order, frame = _sort_by_frame(cells.frame)
    other_order, other_frame = (order, frame) if others is cells else _sort_by_frame(others.frame)
    starts = np.flatnonzero(np.r_[True, frame[1:] != frame[:-1], True])
    low = np.searchsorted(other_frame, frame[starts[:-1]] - window, "right")
    high = np.searchsorted(other_frame, frame[starts[:-1]], "right")
    spans = np.column_stack((starts[:-1], starts[1:], low, high))
    cell_positions, other_positions = (
        np.ascontiguousarray(p.positions, np.float64) for p in (cells, others)
    )
    _check_neighbour_count(cell_positions, order, other_positions, other_order, spans, rings)

    def count_frame_range(frames: tuple[int, int]) -> None:
        part = spans[frames[0] : frames[1]]
        _count_frames(
            cell_positions, order, other_positions, other_order, part, rings.width, counts
        )

    cuts = np.flatnonzero(np.diff(starts[:-1] // ROWS_PER_JOB)) + 1
    jobs = pairwise([0, *cuts, len(spans)])
    (runner or Runner()).with_local_threads().map(count_frame_range, jobs, "Counting neighbours")
    return counts


def _sort_by_frame(frame: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    # numpy sorts 16-bit keys by radix, in linear time.
    key = frame.astype(np.uint16) if frame.max() < 2**16 else frame
    order = np.argsort(key, kind="stable")
    return order, frame[order]


def _check_neighbour_count(
    cell_positions: np.ndarray,
    order: np.ndarray,
    other_positions: np.ndarray,
    other_order: np.ndarray,
    spans: np.ndarray,
    rings: Rings,
) -> None:
    """Raise `CellfateError` if a cell of the fullest frame has over `MAX_NEIGHBOURS`."""
    start, stop, low, high = spans[np.argmax(spans[:, 3] - spans[:, 2])]
    if high - low <= MAX_NEIGHBOURS:
        return
    stride = 1 + (high - low) // 2000
    sample, probes = (
        other_positions[other_order[low:high:stride]],
        cell_positions[order[start:stop]],
    )
    probes = probes[:: 1 + len(probes) // 8]
    near = ((sample[None] - probes[:, None]) ** 2).sum(axis=2) <= rings.reach**2
    if (typical := stride * near.sum(axis=1).mean()) > MAX_NEIGHBOURS:
        raise CellfateError(
            f"Rings out to {rings.reach:g} hold about {typical:,.0f} neighbours for each cell, and "
            f"the limit is {MAX_NEIGHBOURS:,}. Use narrower or fewer rings."
        )


@jit
def _count_frames(
    cell_positions: np.ndarray,
    order: np.ndarray,
    other_positions: np.ndarray,
    other_order: np.ndarray,
    spans: np.ndarray,
    width: float,
    counts: np.ndarray,
) -> None:
    for f in range(len(spans)):
        rows, others = order[spans[f, 0] : spans[f, 1]], other_order[spans[f, 2] : spans[f, 3]]
        if len(others):
            cells = points = _gather_coordinates(cell_positions, rows, BOUNDARY_FACTOR / width)
            if order is not other_order or len(others) != len(rows):
                points = _gather_coordinates(other_positions, others, BOUNDARY_FACTOR / width)
            _count_frame(cells, points, rows, counts)


@jit
def _gather_coordinates(positions: np.ndarray, rows: np.ndarray, scale: float) -> np.ndarray:
    """Return the (3, rows) coordinates z, y, x multiplied by `scale`; z is 0 in 2D."""
    x, points = positions.shape[1] - 1, np.empty((3, len(rows)))
    for i in range(len(rows)):
        row = np.uint64(rows[i])
        points[0, i] = positions[row, 0] * scale if x == 2 else 0.0
        points[1, i], points[2, i] = positions[row, x - 1] * scale, positions[row, x] * scale
    return points


@jit
def _sort_into_boxes(
    points: np.ndarray, origin: np.ndarray, side: float, shape: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the counting-sort order by box and each box's start, with outliers clamped."""
    n, box = points.shape[1], np.zeros(points.shape[1], np.uint64)
    for axis in range(3):
        low, boxes = origin[axis], shape[axis]
        for i in range(n):
            along = min(max((points[axis, i] - low) / side, 0.0), boxes - 1.0)
            box[i] = np.int64(box[i]) * boxes + np.int64(along)
    starts = np.zeros(shape[0] * shape[1] * shape[2] + 1, np.int64)
    for i in range(n):
        starts[box[i]] += 1
    for b in range(1, len(starts)):
        starts[b] += starts[b - 1]
    order = np.empty(n, np.uint64)
    for i in range(n):
        starts[box[i]] -= 1
        order[np.uint64(starts[box[i]])] = i
    return order, starts


@jit
def _count_frame(
    cells: np.ndarray, points: np.ndarray, rows: np.ndarray, counts: np.ndarray
) -> None:
    """Write the ring counts of `cells` into `counts[rows]`; coordinates are in ring widths."""
    size = points.shape[1]
    origin, extent, shape = np.empty(3), np.empty(3), np.empty(3, np.int64)
    for axis in range(3):
        low = high = points[axis, 0]
        for i in range(size):
            low, high = min(low, points[axis, i]), max(high, points[axis, i])
        origin[axis], extent[axis] = low, high - low
    # Boxes of half the reach, enlarged where they would hold too few points to be efficient.
    side, box_radius = counts.shape[1] / 2, 2
    while True:
        for axis in range(3):
            shape[axis] = int(min(extent[axis] / side, 1e6)) + 1
        nz, ny, nx = shape[0], shape[1], shape[2]
        if nz * ny * nx * (MIN_POINTS_PER_BOX if box_radius == 2 else 1) <= size:
            break
        side, box_radius = side * 2, 1
    order, starts = _sort_into_boxes(points, origin, side, shape)
    boxed = _reorder_points(points, order)
    boxed_cells, cell_starts = boxed, starts
    if cells is not points:
        order, cell_starts = _sort_into_boxes(cells, origin, side, shape)
        boxed_cells = _reorder_points(cells, order)
    within = np.zeros((len(order), -(-counts.shape[1] // 5) * 5), np.int32)

    # Each box's candidates are copied once, so that its cells scan them in one vectorised run.
    near, squares = np.empty((3, size + 2 * PADDING)), np.empty(CHUNK_SIZE, np.int16)
    for box in range(nz * ny * nx):
        first, stop = cell_starts[box], cell_starts[box + 1]
        if first == stop:
            continue
        bz, by, bx = box // (ny * nx), box // nx % ny, box % nx
        n = 0
        for z in range(max(bz - box_radius, 0), min(bz + box_radius + 1, nz)):
            for y in range(max(by - box_radius, 0), min(by + box_radius + 1, ny)):
                strip = (z * ny + y) * nx
                start = starts[strip + max(bx - box_radius, 0)]
                length = starts[strip + min(bx + box_radius + 1, nx)] - start
                for axis in range(3):
                    for j in range(np.uint64(-(-length // PADDING) * PADDING)):
                        near[axis, np.uint64(n) + j] = boxed[axis, np.uint64(start) + j]
                n += length
        for j in range(np.uint64(n), np.uint64(n + PADDING)):
            near[0, j], near[1, j], near[2, j] = 0.0, 0.0, np.inf
        _accumulate_counts(
            near, -(-n // PADDING) * PADDING, boxed_cells, first, stop, squares, within
        )
    for i in range(len(order)):
        row, inner = np.uint64(rows[order[i]]), 0
        for ring in range(counts.shape[1]):
            counts[row, ring], inner = within[i, ring] - inner, within[i, ring]


@jit
def _reorder_points(points: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Copy `points` in box `order`, with padding, for cache locality."""
    boxed = np.empty((3, len(order) + PADDING))
    for axis in range(3):
        for i in range(len(order)):
            boxed[axis, i] = points[axis, order[i]]
    return boxed


@jit
def _accumulate_counts(
    near: np.ndarray,
    n: int,
    cells: np.ndarray,
    first: int,
    stop: int,
    squares: np.ndarray,
    within: np.ndarray,
) -> None:
    """Count the points within each ring's outer boundary, for five rings at a time.

    A boundary's square is a whole number, so the whole part of a distance's square decides it
    exactly. That fits in 16 bits, which lets one vector instruction compare many points.
    """
    for start in range(0, n, CHUNK_SIZE):
        offset, length = np.uint64(start), np.uint64(min(CHUNK_SIZE, n - start))
        for row in range(np.uint64(first), np.uint64(stop)):
            z, y, x = cells[0, row], cells[1, row], cells[2, row]
            for j in range(length):
                at = offset + j
                dz, dy, dx = near[0, at] - z, near[1, at] - y, near[2, at] - x
                square = dz * dz + dy * dy + dx * dx
                squares[j] = np.int32(
                    square if square < MAX_SQUARED_DISTANCE else MAX_SQUARED_DISTANCE
                )
            for k in range(0, within.shape[1], 5):
                a = b = c = d = e = np.int16(0)
                for j in range(length):
                    a = np.int16(a + (squares[j] < np.int16((k + 1) ** 2)))
                    b = np.int16(b + (squares[j] < np.int16((k + 2) ** 2)))
                    c = np.int16(c + (squares[j] < np.int16((k + 3) ** 2)))
                    d = np.int16(d + (squares[j] < np.int16((k + 4) ** 2)))
                    e = np.int16(e + (squares[j] < np.int16((k + 5) ** 2)))
                for ring, inside in enumerate((a, b, c, d, e)):
                    within[row, k + ring] += inside


def list_ray_directions(ndim: int, count: int) -> np.ndarray:
    """Return (ndim, count) unit vectors that are evenly spread over a circle or a sphere."""
    ray_index = np.arange(count) + 0.5
    if ndim == 2:
        angle = 2 * np.pi * ray_index / count
        directions = np.array([np.sin(angle), np.cos(angle)])
    else:
        height, angle = 1 - 2 * ray_index / count, np.pi * (1 + 5**0.5) * ray_index
        horizontal = np.sqrt(1 - height**2)
        directions = np.array([height, horizontal * np.sin(angle), horizontal * np.cos(angle)])
    return directions


def compute_visible_fraction(positions: np.ndarray, rings: Rings, field: Field) -> np.ndarray:
    """Return the (positions, rings) fraction of each ring inside `field`, at its mid radius."""
    directions = list_ray_directions(positions.shape[1], 128)
    radii = rings.edges[1:] - rings.width / 2
    return _integrate_visible_fraction(
        field.low - positions, field.high - positions, 1 / directions, radii
    )


@jit
def _integrate_visible_fraction(
    low: np.ndarray, high: np.ndarray, inverse: np.ndarray, radii: np.ndarray
) -> np.ndarray:
    rays = inverse.shape[1]
    fraction, edge_distance = np.empty((len(low), len(radii)), np.float32), np.empty(rays)
    for i in range(len(low)):
        edge_distance[:] = np.inf
        for axis in range(low.shape[1]):
            for ray in range(rays):
                edge = high[i, axis] if inverse[axis, ray] > 0 else low[i, axis]
                edge_distance[ray] = min(edge_distance[ray], edge * inverse[axis, ray])
        for k in range(len(radii)):
            inside = 0
            for ray in range(rays):
                inside += edge_distance[ray] >= radii[k]
            fraction[i, k] = inside / rays
    return fraction
