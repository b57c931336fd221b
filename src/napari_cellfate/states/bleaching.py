"""Fit a marker's baseline over time, and test whether its decline is photobleaching."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import scipy
from scipy.special import entr

from napari_cellfate.states.levels import MAX_VALUES, find_levels

PERIOD_COUNT = 24
MIN_VALUES_PER_PERIOD = 5
MIN_PERIODS = 4
MAX_ITERATIONS = 10
TOLERANCE = 0.001
DECAY_RATES = np.geomspace(0.05, 6, 30)
"""The candidate decay constants, per duration of the movie."""
INITIAL_RATES = (0.0, 0.15, 0.3, 0.5, 0.75, 1.0, 1.5)
BIN_COUNT = 64
MIN_FADE = 0.05
MIN_EXPLAINED_VARIANCE = 0.6
OUTER_QUANTILE = 0.9
MIN_EARLY_FRACTION = 0.7
"""The fraction of a falling marker's fade that the first half of the movie must predict."""
DARK_RATIO = 0.1
"""If dim cells have less than this fraction of the bright level, the bright cells are followed."""
MAX_NONPOSITIVE_FRACTION = 0.05
"""Values scattered around zero, such as z-scores, have no intensity that could fade."""
MAX_FADE_RATIO = 2.0
"""Two fades are alike if their logarithms differ by at most this factor."""


@dataclass(frozen=True)
class DecayCurve:
    """The curve `offset + amplitude * exp(-rate * (time - start) / duration)`."""

    offset: float = 1.0
    amplitude: float = 0.0
    rate: float = 0.0
    start: float = 0.0
    duration: float = 1.0

    @property
    def fade(self) -> float:
        """The fraction of the initial level that is lost after `duration`."""
        return 1 - float(self.compute_remaining(np.array(self.start + self.duration)))

    def compute_level(self, time: np.ndarray) -> np.ndarray:
        elapsed = (time - self.start) / self.duration
        return self.offset + self.amplitude * np.exp(-self.rate * elapsed)

    def compute_remaining(self, time: np.ndarray) -> np.ndarray:
        """Return the level at each `time` as a fraction of the initial level."""
        if not self.amplitude:
            return np.ones(np.shape(time))
        return self.compute_level(time) / (self.offset + self.amplitude)


@dataclass(frozen=True)
class Baseline:
    """The level of one class of cells in each period, which the size of the class does not bias."""

    times: tuple[float, ...]
    levels: tuple[float, ...]
    cells: str
    """The class that was followed: "dim" or "bright"."""
    curve: DecayCurve

    @property
    def fade(self) -> float:
        return self.curve.fade

    def with_constant_curve(self) -> Baseline:
        return replace(self, curve=DecayCurve(float(np.median(self.levels or 1.0))))


def fit_baseline(values: np.ndarray, time: np.ndarray, dynamic: bool, falling: bool) -> Baseline:
    """Alternate between classifying `values` as dim or bright and fitting a `DecayCurve`.

    The curve never rises. A `falling` marker dims for biological reasons, so its baseline is the
    `OUTER_QUANTILE` of the bright cells, and its fade must be present from the start.
    """
    rows = np.flatnonzero(np.isfinite(values))
    rows = rows[:: 1 + len(rows) // MAX_VALUES]
    start, duration = float(time.min()), float(np.ptp(time)) or 1.0
    values, elapsed = values[rows], (time[rows] - start) / duration
    sign, quantile = (-1, OUTER_QUANTILE) if falling else (1, 0.5)
    curve = DecayCurve() if falling else _estimate_initial_curve(values, elapsed)
    for _ in range(MAX_ITERATIONS):
        corrected = values / curve.compute_remaining(elapsed)
        levels = find_levels(sign * corrected, dynamic)
        dark = not falling and levels.bimodal and levels.resting < DARK_RATIO * levels.active
        followed = (sign * corrected > levels.threshold) == dark
        table, previous_fade = _tabulate_periods(values, elapsed, followed, quantile), curve.fade
        curve, explained = _fit_curve(table)
        if falling:
            early = _fit_curve(table[table["elapsed"] < 0.5])[0]
            curve = early if early.fade < MIN_EARLY_FRACTION * curve.fade else curve
        if abs(curve.fade - previous_fade) < TOLERANCE:
            break
    baseline = Baseline(
        tuple(start + duration * table["elapsed"]),
        tuple(table["level"]),
        "bright" if dark or falling else "dim",
        replace(curve, start=start, duration=duration),
    )
    steady = explained >= MIN_EXPLAINED_VARIANCE and curve.fade >= MIN_FADE
    return baseline if steady and _has_signal(values[followed]) else baseline.with_constant_curve()


def is_bleaching(baseline: Baseline, readings: np.ndarray, dynamic: bool, falling: bool) -> bool:
    """Test whether the decline of `baseline` multiplies all `readings` (dtype `READING`) alike.

    A population that cycles or responds also shifts its median, but it fails one of three tests:
    single cells of the followed class fade with the curve; so does the outer quantile of that
    class, which a changing mixture leaves in place; and so does the other class, unless it is dark.
    """
    if not baseline.fade:
        return False
    curve, sign = baseline.curve, -1 if falling else 1
    values, paired_values = readings["value"], readings["paired_value"]
    remaining = curve.compute_remaining(readings["time"])
    paired_remaining = curve.compute_remaining(readings["paired_time"])
    levels = find_levels(sign * values / remaining, dynamic)
    threshold = sign * levels.threshold
    bright = values / remaining > threshold
    same_class = bright == (paired_values / paired_remaining > threshold)
    follows_bright = baseline.cells == "bright"
    followed = bright == follows_bright

    def estimate_cell_ratio(selected: np.ndarray) -> float:
        """Return the weighted median of observed over predicted log change, within cells."""
        predicted = np.log(remaining / paired_remaining)
        pairs = selected & same_class & (predicted != 0) & (values > 0) & (paired_values > 0)
        if pairs.sum() < MIN_PERIODS * MIN_VALUES_PER_PERIOD:
            return np.nan
        ratios = np.log(values[pairs] / paired_values[pairs]) / predicted[pairs]
        weights = np.abs(predicted[pairs])
        return float(np.quantile(ratios, 0.5, weights=weights, method="inverted_cdf"))

    def estimate_class_ratio(selected: np.ndarray, quantile: float) -> float:
        """Return the slope of the log `quantile` of each period against the log of the curve."""
        elapsed = (readings["time"] - curve.start) / curve.duration
        table = _tabulate_periods(values, elapsed, selected, quantile).query("level > 0")
        if len(table) < MIN_PERIODS:
            return np.nan
        time = curve.start + curve.duration * table["elapsed"].to_numpy()
        predicted, weights = np.log(curve.compute_remaining(time)), np.sqrt(table["count"])
        return float(np.polyfit(predicted, np.log(table["level"]), 1, w=weights)[0])

    low, high = 1 / MAX_FADE_RATIO, MAX_FADE_RATIO
    outer = OUTER_QUANTILE if follows_bright else 1 - OUTER_QUANTILE
    if not (estimate_cell_ratio(followed) >= low and estimate_class_ratio(followed, outer) >= low):
        return False
    # Without two peaks, the threshold truncates the bright class and hides the end of a response.
    everything = np.ones_like(bright)
    if not (levels.bimodal or falling) and estimate_class_ratio(everything, OUTER_QUANTILE) > high:
        return False
    if follows_bright and not followed.all() and not _has_signal(values[~followed]):
        return True
    ratios = (
        estimate_class_ratio(~followed, 0.5 if follows_bright else OUTER_QUANTILE),
        estimate_cell_ratio(~followed),
    )
    # Cells that have lost a falling marker go on dimming faster than the bleaching.
    return any(low <= ratio <= (np.inf if falling else high) for ratio in ratios)


def _has_signal(values: np.ndarray) -> bool:
    return bool(np.mean(values <= 0) < MAX_NONPOSITIVE_FRACTION)


def _tabulate_periods(
    values: np.ndarray, elapsed: np.ndarray, selected: np.ndarray, quantile: float
) -> pd.DataFrame:
    """Return the `level` (a quantile), median `elapsed` and `count` of each populated period."""
    table = pd.DataFrame({"level": values[selected], "elapsed": elapsed[selected]})
    periods = table.groupby(np.minimum(table["elapsed"] * PERIOD_COUNT, PERIOD_COUNT - 1) // 1)
    table = periods[["level"]].quantile(quantile)
    table = table.assign(elapsed=periods["elapsed"].median(), count=periods.size())
    return table[table["count"] >= MIN_VALUES_PER_PERIOD]


def _estimate_initial_curve(values: np.ndarray, elapsed: np.ndarray) -> DecayCurve:
    """Choose the decay rate whose correction minimises the entropy of the histogram.

    Without a correction, a fade can merge two peaks into one, which a growing bright class biases.
    """

    def compute_entropy(rate: float) -> float:
        corrected = values * np.exp(rate * elapsed)
        limits = tuple(np.quantile(corrected, [0.001, 0.999]))
        counts, edges = np.histogram(corrected, BIN_COUNT, limits)
        log_jacobian = rate * elapsed.mean()
        return float(entr(counts / counts.sum()).sum() + np.log(np.ptp(edges)) - log_jacobian)

    rate = min(INITIAL_RATES, key=compute_entropy) if len(values) > BIN_COUNT else 0.0
    return DecayCurve(0.0, 1.0, rate)


def _fit_curve(table: pd.DataFrame) -> tuple[DecayCurve, float]:
    """Return the weighted least-squares curve through the periods, and its adjusted R²."""
    elapsed, level, count = table[["elapsed", "level", "count"]].to_numpy(float).T
    if len(table) < MIN_PERIODS or not np.ptp(level):
        return DecayCurve(), 0.0
    weight = np.sqrt(count)
    fits = [
        scipy.optimize.nnls(
            np.column_stack((weight, weight * np.exp(-rate * elapsed))), weight * level
        )
        for rate in DECAY_RATES
    ]
    best = int(np.argmin([residual for _, residual in fits]))
    (offset, amplitude), residual = fits[best]
    total = np.sum(count * (level - np.average(level, weights=count)) ** 2)
    unexplained = residual**2 / (len(table) - 3) / (total / (len(table) - 1))
    return DecayCurve(float(offset), float(amplitude), float(DECAY_RATES[best])), 1 - unexplained
