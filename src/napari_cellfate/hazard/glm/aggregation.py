"""Aggregation of non-event rows, which makes the additive fit fast.

The loss of a non-event row is exposure × max(η, 0), which is linear while η keeps its sign. The
rows of each group with positive η are therefore replaced by their exposure-weighted mean, and
likewise those with negative η. Event rows and a working set of rows near zero are kept. By Jensen's
inequality the aggregated loss is a lower bound, and it is exact if no aggregated row changes sign.
"""

from collections.abc import Iterable
from copy import copy
from dataclasses import dataclass

import numpy as np

from napari_cellfate.common.jit import jit
from napari_cellfate.hazard.glm.rows import Rows

POSITIVE, NEGATIVE, KEPT = range(3)
WORKING_SET_MARGIN = 0.06
"""Rows with |η| below this value, relative to the mean rate, join the working set."""
CHUNK_ROWS = 4096


@dataclass(frozen=True, eq=False)
class _MovieAggregate:
    """The aggregated rows of one movie, and the category of each original row."""

    category: np.ndarray
    rows: Rows
    slack: np.ndarray
    """For each row, the distance of θ from the anchors below which its η cannot reach zero."""


class AggregatedRows:
    """The aggregated table of all movies, with the sign check that makes its solutions exact."""

    def __init__(self, source: Iterable[Rows], anchors: np.ndarray, smoothing_width: float) -> None:
        """Aggregate the rows of `source` whose η has the same sign at every θ in `anchors`."""
        self.source, self.anchors, self.smoothing_width = source, anchors, smoothing_width
        self.parts = [_aggregate_movie(rows, anchors, smoothing_width) for rows in source]
        self.rows = Rows.from_parts(part.rows for part in self.parts)

    def expand_working_set(self, thetas: np.ndarray) -> AggregatedRows | None:
        """Return a copy that keeps the rows that change sign at `thetas`, or None if none does."""
        distance, parts = _compute_anchor_distance(thetas, self.anchors), []
        for rows, part in zip(self.source, self.parts, strict=True):
            suspects = np.flatnonzero(part.slack < distance)
            low, high = _compute_predictor_bounds(rows, thetas, suspects)
            category = part.category[suspects]
            clearance = np.where(category == POSITIVE, low, -high)
            if ((clearance < self.smoothing_width) & (category != KEPT)).any():
                categories = part.category.copy()
                categories[suspects[clearance < WORKING_SET_MARGIN]] = KEPT
                part = _MovieAggregate(categories, _aggregate_rows(rows, categories), part.slack)
            parts.append(part)
        if parts == self.parts:
            return None
        expanded = copy(self)
        expanded.parts, expanded.rows = parts, Rows.from_parts(part.rows for part in parts)
        return expanded


def _aggregate_movie(rows: Rows, anchors: np.ndarray, smoothing_width: float) -> _MovieAggregate:
    """Categorise `rows` by the sign of η at `anchors`, and aggregate each category."""
    low, high = _compute_predictor_bounds(rows, anchors)
    clearance = np.maximum(low, -high)
    category = np.where(rows.event | (clearance < WORKING_SET_MARGIN), np.int8(KEPT), high < 0)
    # Cauchy–Schwarz bound; the added 1 is the stratum indicator.
    slack = (clearance - smoothing_width) / np.sqrt(np.einsum("ij,ij->i", rows.x, rows.x) + 1)
    return _MovieAggregate(
        category, _aggregate_rows(rows, category), np.where(category == KEPT, np.inf, slack)
    )


def _compute_anchor_distance(thetas: np.ndarray, anchors: np.ndarray) -> float:
    """Return the maximum distance of `thetas` from the polyline through `anchors`."""
    step = np.diff(anchors, axis=0, append=anchors[-1:])
    offsets = thetas[:, None] - anchors
    projection = ((offsets * step).sum(axis=2) / ((step**2).sum(axis=1) + 1e-300)).clip(0, 1)
    return float(np.linalg.norm(offsets - projection[..., None] * step, axis=2).min(axis=1).max())


def _compute_predictor_bounds(
    rows: Rows, thetas: np.ndarray, indices: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's minimum and maximum η over `thetas`, of shape (n, columns + strata)."""
    p = rows.x.shape[1]
    w, offsets = thetas[:, :p].astype(np.float32), thetas[:, p:].astype(np.float32)
    low, high = np.empty((2, len(rows.event if indices is None else indices)), np.float32)
    for start in range(0, len(low), CHUNK_ROWS):
        part = slice(start, start + CHUNK_ROWS)
        x, strata = rows.x[part], rows.stratum[part]
        if indices is not None:
            x, strata = rows.x.take(indices[part], axis=0), rows.stratum[indices[part]]
        eta = w @ x.T
        if offsets.shape[1] > 1:
            eta += offsets[:, strata if strata.min() < strata.max() else strata[:1]]
        eta.min(axis=0, out=low[part])
        eta.max(axis=0, out=high[part])
    return low, high


def aggregate_non_events(source: Iterable[Rows]) -> Rows:
    """Aggregate all non-event rows as if η were positive, for an approximate first solution."""
    return Rows.from_parts(_aggregate_rows(rows, rows.event * np.int8(KEPT)) for rows in source)


def _aggregate_rows(rows: Rows, category: np.ndarray) -> Rows:
    """Replace the rows outside the working set by one mean per category, group and stratum."""
    if not len(category):
        return rows
    group, stratum = int(rows.group.min()), int(rows.stratum.min())
    shape = (2, int(rows.group.max()) + 1 - group, int(rows.stratum.max()) + 1 - stratum)
    sums, exposure = np.zeros((*shape, rows.x.shape[1])), np.zeros(shape)
    _accumulate_rows(rows, category, group, stratum, sums, exposure)
    used = np.nonzero(exposure)
    means = Rows(
        (sums[used] / exposure[used][:, None]).astype(np.float32),
        exposure[used],
        np.zeros(len(used[0]), bool),
        (stratum + used[2]).astype(np.int32),
        (group + used[1]).astype(np.int32),
        np.ones(len(used[0]), np.float32),
        np.zeros(len(used[0]), np.int32),
    )
    return Rows.from_parts([rows.take_rows(np.flatnonzero(category == KEPT)), means])


@jit
def _accumulate_rows(
    rows: Rows,
    category: np.ndarray,
    group: int,
    stratum: int,
    sums: np.ndarray,
    exposure: np.ndarray,
) -> None:
    for i in range(len(category)):
        if category[i] != KEPT:
            k, g, s, e = (
                category[i],
                rows.group[i] - group,
                rows.stratum[i] - stratum,
                rows.exposure[i] * rows.weight[i],
            )
            exposure[k, g, s] += e
            for j in range(rows.x.shape[1]):
                sums[k, g, s, j] += e * rows.x[i, j]
