"""Segments: runs of consecutive rows in which a cell stays near one position.

The rows of a segment share their random effects, so those are fitted to the segments' totals.
"""

from dataclasses import dataclass

import numpy as np

from napari_cellfate.common.jit import jit

SEGMENT_RADIUS = 0.75
"""How far a cell may move within one segment, in cell spacings."""


@dataclass(frozen=True, eq=False)
class Segments:
    """The segments of one movie."""

    cell: np.ndarray
    positions: np.ndarray
    """(segments, ndim) mean positions."""
    duration: np.ndarray
    """The weighted time at risk."""
    mother: np.ndarray
    """The index of each cell's mother, or -1."""
    spacing: float
    """The typical distance between neighbours; 0 if cells are always alone."""


def split_into_segments(
    cell: np.ndarray,
    positions: np.ndarray,
    duration: np.ndarray,
    mother: np.ndarray,
    spacing: float,
) -> tuple[np.ndarray, Segments]:
    """Return each row's segment index, and the segments. Rows are sorted by `cell`, then time."""
    index, first_rows = _assign_segments(cell, positions, SEGMENT_RADIUS * spacing or np.inf)
    sums = np.column_stack([np.bincount(index, along) for along in positions.T])
    means = sums / np.bincount(index)[:, None]
    return index, Segments(cell[first_rows], means, np.bincount(index, duration), mother, spacing)


@jit
def _assign_segments(
    cell: np.ndarray, positions: np.ndarray, radius: float
) -> tuple[np.ndarray, np.ndarray]:
    index, first_rows = np.empty(len(cell), np.int32), np.empty(len(cell), np.int32)
    count = first = 0
    for i in range(len(cell)):
        squared_distance = 0.0
        for axis in range(positions.shape[1]):
            squared_distance += (positions[i, axis] - positions[first, axis]) ** 2
        if i == 0 or cell[i] != cell[first] or squared_distance > radius**2:
            first_rows[count] = first = i
            count += 1
        index[i] = count - 1
    return index, first_rows[:count]
