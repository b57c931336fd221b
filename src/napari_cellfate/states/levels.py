"""Estimate a marker's resting and active levels, and the threshold between them."""

from dataclasses import dataclass, replace

import numpy as np

MAX_VALUES = 100_000
MAX_ITERATIONS = 30
UNIMODAL_MARGIN = 4.0
"""The threshold of a unimodal marker, in standard deviations above the resting level."""
MIN_TAIL_RATIO = 1.25
"""A unimodal histogram has a shoulder if its upper tail exceeds its lower tail by this factor."""
MAX_VALLEY_RATIO = 0.7
"""A histogram is bimodal if it falls to this fraction of the lower peak between the peaks."""
NORMAL_SD_PER_MAD = 1.482602218505602


@dataclass(frozen=True)
class Levels:
    """The levels of a rising marker. `active` is NaN if no value exceeds `threshold`."""

    threshold: float
    resting: float
    resting_sd: float
    active: float
    bimodal: bool


def estimate_robust_sd(values: np.ndarray) -> float:
    """Return the standard deviation implied by the median absolute deviation; 0 if empty."""
    if not len(values):
        return 0.0
    # scipy.stats has this too, but its import takes longer than calling the states.
    return float(NORMAL_SD_PER_MAD * np.median(np.abs(values - np.median(values))))


def find_levels(values: np.ndarray, dynamic: bool) -> Levels:
    """Set the threshold midway between two peaks, or `UNIMODAL_MARGIN` above a single peak.

    If `dynamic` (cells vary by far more than the noise), a shoulder counts as a second peak.
    """
    values = values[np.isfinite(values)]
    values = np.sort(values[:: 1 + len(values) // MAX_VALUES])
    otsu = _compute_otsu_threshold(values)
    levels = _iterate_threshold(values, otsu, 0.0)
    if levels.bimodal:
        return levels
    unimodal = _iterate_threshold(values, otsu, UNIMODAL_MARGIN)
    # Otsu's threshold misses a small second peak, which an iteration from above finds.
    if (levels := _iterate_threshold(values, unimodal.threshold, 0.0)).bimodal:
        return levels
    low, median, high = np.quantile(values, [0.05, 0.5, 0.95])
    if dynamic and high - median > MIN_TAIL_RATIO * (median - low) and otsu < unimodal.threshold:
        return replace(_split_values(values, otsu), bimodal=False)
    return unimodal


def _compute_otsu_threshold(ordered: np.ndarray) -> float:
    """Maximise the between-class variance of the sorted values, with outliers clipped."""
    ordered = np.clip(ordered, *np.quantile(ordered, [0.002, 0.998]))
    below = np.arange(1, len(ordered) + 1)
    excess = np.cumsum(ordered - ordered.mean())
    split = np.argmax(excess**2 / (below * (len(ordered) - below + 1)))
    return float(ordered[split : split + 2].mean())


def _split_values(ordered: np.ndarray, threshold: float) -> Levels:
    dim, bright = np.split(ordered, [np.searchsorted(ordered, threshold, "right")])
    resting, active = dim[len(dim) // 2], bright[len(bright) // 2] if len(bright) else np.nan
    bimodal = _has_valley(ordered, resting, active)
    return Levels(threshold, float(resting), estimate_robust_sd(dim), float(active), bimodal)


def _iterate_threshold(ordered: np.ndarray, threshold: float, min_margin: float) -> Levels:
    """Move `threshold` midway between the class medians, at least `min_margin` SDs above rest."""
    for _ in range(MAX_ITERATIONS):
        levels = _split_values(ordered, threshold)
        midpoint = (levels.resting + levels.active) / 2
        threshold = float(np.fmax(midpoint, levels.resting + min_margin * levels.resting_sd))
        if not np.ptp(np.searchsorted(ordered, [threshold, levels.threshold], "right")):
            break
    return replace(levels, threshold=threshold)


def _has_valley(ordered: np.ndarray, resting: float, active: float) -> bool:
    if np.isnan(active):
        return False
    step = (active - resting) / 6
    counts = np.diff(np.searchsorted(ordered, resting + step * (np.arange(8) - 0.5)))
    valley = 1 + int(np.argmin(counts[1:-1]))
    peak = min(counts[:valley].max(), counts[valley + 1 :].max())
    return bool(counts[valley] < MAX_VALLEY_RATIO * peak - 2 * np.sqrt(peak))
