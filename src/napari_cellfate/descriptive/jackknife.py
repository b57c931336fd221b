"""Intervals that treat replicates, movies or lineages as the independent units."""

from collections.abc import Callable
from typing import Literal

import numpy as np
import pandas as pd
from scipy.special import stdtrit

MIN_UNITS = 3
MAX_LINEAGE_GROUPS = 40
"""Lineages are pooled into at most this many groups in each movie."""
TRANSFORMS: dict[str, tuple[Callable[..., np.ndarray], Callable[..., np.ndarray]]] = {
    "linear": (np.asarray, np.asarray),
    "probability": (np.asarray, lambda values: np.clip(values, 0, 1)),
    "log": (np.log, np.exp),
    "correlation": (lambda values: np.arctanh(np.clip(values, -0.9999, 0.9999)), np.tanh),
}


def choose_units(movies: pd.DataFrame) -> tuple[np.ndarray, str]:
    """Return the unit of each (movie, lineage group), and the kind of unit.

    `movies` has the `replicate` of each movie of one condition. The result has shape
    (movies, MAX_LINEAGE_GROUPS).
    """
    shape, replicates = (len(movies), MAX_LINEAGE_GROUPS), movies["replicate"]
    if replicates.notna().all() and replicates.nunique() >= MIN_UNITS:
        return np.broadcast_to(pd.factorize(replicates)[0][:, None], shape), "replicates"
    if len(movies) >= MIN_UNITS:
        return np.broadcast_to(np.arange(len(movies))[:, None], shape), "movies"
    return np.arange(np.prod(shape)).reshape(shape), "lineages"


def sum_by_unit(
    unit: pd.Series, index: np.ndarray, size: int, weights: pd.Series | np.ndarray | None = None
) -> np.ndarray:
    """Return the (units, size) sums of `weights` at `index`; `unit` is categorical."""
    count = len(unit.cat.categories)
    flat = unit.cat.codes.to_numpy(np.int64) * size + index
    return np.bincount(flat, weights, count * size).reshape(count, size).astype(float)


def estimate_with_jackknife(
    sums: np.ndarray,
    statistic: Callable[[np.ndarray], np.ndarray],
    scale: Literal["linear", "probability", "log", "correlation"] = "linear",
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return `statistic` of the total of `sums`, and its 95% t interval on the given `scale`.

    `sums` has one entry along axis 0 for each unit, and `statistic` maps such a stack to a stack.
    The interval is NaN where leaving out one unit leaves no estimate.
    """
    sums = sums[sums.reshape(len(sums), -1).any(axis=1)]
    total, count = sums.sum(axis=0, keepdims=True), len(sums)
    forward, backward = TRANSFORMS[scale]
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        estimate = statistic(total)[0]
        if count < 2:
            return estimate, np.nan * estimate, np.nan * estimate
        error = np.sqrt((count - 1) * forward(statistic(total - sums)).var(axis=0))
        margin = stdtrit(count - 1, 0.975) * error
        return estimate, backward(forward(estimate) - margin), backward(forward(estimate) + margin)
