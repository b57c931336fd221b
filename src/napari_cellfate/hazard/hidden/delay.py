"""Estimate the marker delay from how nearly together relatives show the marker.

If the delay is long, a cell that shows the marker soon after birth had a mother who had decided, so
its sister follows. That evidence hardly depends on the decision rate. The likelihood therefore uses
only each movie's observed onset rate over time, moved earlier by the delay, and so needs no
assumption about the features or about decisions before the movie.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.optimize import minimize_scalar
from scipy.special import stdtrit

from napari_cellfate.common.runner import Runner
from napari_cellfate.hazard.hidden.delay_tree import RowTree, compute_ages, run_upward_pass

DEFAULT_STAGE_COUNT = 8
"""The delay's coefficient of variation is 1 / √stages."""
OTHER_STAGE_COUNTS = (16, 4, 2)
"""Each is tried if it is next to the best so far."""
MIN_GAIN = 4.0
"""The gain in log likelihood over no delay that is needed to report one."""
MIN_DIVISIONS = 20
SCAN_RATIO = 2.0
SCAN_CUTOFF = 8.0
"""The scan over delays stops once the log likelihood is this far below its maximum, and has lost
half of its gain."""
TIME_BINS = 64
AGE_BINS = 10
EVENTS_PER_SMOOTHING_WIDTH = 20
DIFFERENCE_STEP = 0.1
SHAPE_ERROR = 0.03
"""The SD of the log delay that its unknown distribution adds. Estimates with 4 to 32 stages differ
by about this much."""


@dataclass(frozen=True)
class MarkerDelay:
    """The mean time from the decision to the marker, with a 95% interval if it was estimated."""

    mean: float = 0.0
    low: float | None = None
    high: float | None = None
    stage_count: int = DEFAULT_STAGE_COUNT
    is_identified: bool = False
    """Whether enough cells divide while at risk for a delay to be estimated."""


@dataclass(frozen=True, eq=False)
class OnsetHistory:
    """One movie's rows at risk, with its smoothed onset rate over time."""

    tree: RowTree
    time_bin: np.ndarray
    group: np.ndarray
    """Each row's resampling group, numbered across all movies."""
    bin_times: np.ndarray
    bin_rates: np.ndarray

    @classmethod
    def from_rows(cls, tree: RowTree, time: np.ndarray, group: np.ndarray) -> OnsetHistory:
        edges = np.linspace(time.min(), time.max() + tree.dt.min(), TIME_BINS + 1)
        time_bin = (np.searchsorted(edges, time, "right") - 1).astype(np.int16)
        events, exposure = (np.bincount(time_bin, v, TIME_BINS) for v in (tree.event, tree.dt))
        width = np.clip(TIME_BINS * EVENTS_PER_SMOOTHING_WIDTH / (events.sum() + 1), 1, TIME_BINS)
        # One pseudo-event at the mean rate keeps every rate positive.
        prior_exposure = exposure.sum() / (events.sum() + 1)
        rates = gaussian_filter1d(events + 1 / TIME_BINS, width) / gaussian_filter1d(
            exposure + prior_exposure / TIME_BINS, width
        )
        return cls(tree, time_bin, group, edges[:-1], rates)

    def get_rates(self, lead: float, min_time: float = 0.0) -> np.ndarray:
        """Return the onset rate at `lead` after each row, and no earlier than `min_time`."""
        times = np.maximum(self.bin_times + lead, self.bin_times[0] + min_time)
        return np.interp(times, self.bin_times, self.bin_rates)[self.time_bin]

    def compute_log_likelihood(self, delay: float, stage_count: int) -> np.ndarray:
        """Return the log likelihood of each subtree, in the row of its root."""
        # If decisions start with the movie, onsets reach their rate only two SDs after `delay`.
        rates = self.get_rates(delay, delay * (1 + 2 / np.sqrt(stage_count)))
        entry_rates = self.get_rates(delay / 2)
        return run_upward_pass(self.tree, rates, entry_rates, delay, stage_count)[0]


def estimate_delay(histories: Sequence[OnsetHistory], runner: Runner) -> MarkerDelay:
    """Maximise the tree likelihood over the delay's mean and its number of stages."""
    if sum(history.tree.is_newborn.sum() for history in histories) < 2 * MIN_DIVISIONS:
        return MarkerDelay()
    group_count = 1 + max(int(history.group.max()) for history in histories)
    interval = float(np.median(histories[0].tree.dt))
    duration = max(np.ptp(history.bin_times) for history in histories)

    @cache
    def compute_by_group(log_delay: float, stage_count: int) -> np.ndarray:
        runner.report("Estimating the marker delay")
        parts = (
            np.bincount(
                h.group, h.compute_log_likelihood(np.exp(log_delay), stage_count), group_count
            )
            for h in histories
        )
        return sum(parts, np.zeros(group_count))

    def compute_loss(log_delay: float, stage_count: int) -> float:
        return -float(compute_by_group(log_delay, stage_count).sum())

    # With one stage that passes at once, the tree is the model without a delay.
    null_loss, losses = compute_loss(np.log(1e-6 * interval), 1), {}
    for log_delay in np.arange(np.log(interval / 2), np.log(duration), np.log(SCAN_RATIO)):
        losses[log_delay] = compute_loss(log_delay, DEFAULT_STAGE_COUNT)
        best_loss = min(null_loss, *losses.values())
        if losses[log_delay] > best_loss + max(SCAN_CUTOFF, (null_loss - best_loss) / 2):
            break
    if losses and min(losses.values()) < null_loss - 1:
        null_loss = min(null_loss, _compute_age_loss(histories, 1e-6 * interval))
    if not losses or min(losses.values()) > null_loss - 1:
        return MarkerDelay(is_identified=True)
    bounds = min(losses, key=losses.__getitem__) + np.log(SCAN_RATIO) * np.array([-1, 1])

    def fit_delay(stage_count: int) -> tuple[float, float, int]:
        fit = minimize_scalar(compute_loss, None, bounds, (stage_count,), options={"xatol": 0.03})
        return fit.fun, fit.x, stage_count

    best = fit_delay(DEFAULT_STAGE_COUNT)
    for stage_count in OTHER_STAGE_COUNTS:
        if stage_count in (2 * best[2], best[2] // 2):
            best = min(best, fit_delay(stage_count))
    loss, log_delay, stage_count = best
    if loss > null_loss - MIN_GAIN:
        return MarkerDelay(is_identified=True)
    values = [compute_by_group(log_delay + k * DIFFERENCE_STEP, stage_count) for k in (-1, 0, 1)]
    low, high = np.exp(log_delay + _compute_margin(*values) * np.array([-1, 1]))
    return MarkerDelay(float(np.exp(log_delay)), float(low), float(high), stage_count, True)


def _compute_age_loss(histories: Sequence[OnsetHistory], negligible_delay: float) -> float:
    """Return half the AIC of a rate that varies with age, without a delay.

    Sisters have the same age, so such a rate also makes them change at similar times.
    """
    ages = [compute_ages(history.tree) for history in histories]
    width = max(age.max() for age in ages) / AGE_BINS + negligible_delay
    # Bin 0 holds the rows of unknown age.
    bins = [np.where(age < 0, 0, 1 + age // width).astype(np.int8) for age in ages]
    observed, expected = np.ones((2, AGE_BINS + 1))
    time_rates = [history.get_rates(0) for history in histories]
    for history, age_bin, rates in zip(histories, bins, time_rates, strict=True):
        observed += np.bincount(age_bin, history.tree.event, AGE_BINS + 1)
        expected += np.bincount(age_bin, rates * history.tree.dt, AGE_BINS + 1)
    loss = float(AGE_BINS)
    for history, age_bin, rates in zip(histories, bins, time_rates, strict=True):
        rates *= (observed / expected)[age_bin]
        loss -= run_upward_pass(history.tree, rates, rates, negligible_delay, 1)[0].sum()
    return loss


def _compute_margin(below: np.ndarray, at: np.ndarray, above: np.ndarray) -> float:
    """Return the 95% margin of the log delay, from each group's log likelihood around it.

    The sampling variance is the larger of the inverse information and the cluster-robust estimate.
    """
    information = max((2 * at - below - above).sum() / DIFFERENCE_STEP**2, 1.0)
    scores = (above - below) / (2 * DIFFERENCE_STEP)
    variance = max(1 / information, scores @ scores / information**2) + SHAPE_ERROR**2
    return float(stdtrit(max(np.count_nonzero(scores) - 1, 2), 0.975) * np.sqrt(variance))
