"""The hidden Markov tree of a marker that shows some time after the decision.

A cell is undecided, then passes through a number of stages at a common rate, then shows the marker.
The delay therefore has a gamma distribution. The hazard governs only the first step. Daughters
inherit their mother's stage and continue independently.
"""

import math
from typing import NamedTuple

import numpy as np

from napari_cellfate.common.jit import jit

RESET_PROBABILITY = 0.02
"""The probability that a daughter does not inherit a decision. Without it, one tracking error at a
division would rule out a long delay."""
NEGLIGIBLE_PROBABILITY = 1e-5


class RowTree(NamedTuple):
    """The rows at risk of one movie, as a forest. Each array has one entry for each row."""

    previous: np.ndarray
    """The row whose interval ends at this one, which has a lower index; -1 for a root."""
    is_newborn: np.ndarray
    """Whether `previous` is a row of the cell's mother."""
    dt: np.ndarray
    event: np.ndarray


@jit
def compute_ages(tree: RowTree) -> np.ndarray:
    """Return each row's time since its cell's birth, or -1 if the birth is not in `tree`."""
    ages = np.full(len(tree.dt), -1.0)
    for i in range(len(ages)):
        parent = tree.previous[i]
        if tree.is_newborn[i]:
            ages[i] = 0.0
        elif parent >= 0 and ages[parent] >= 0:
            ages[i] = ages[parent] + tree.dt[parent]
    return ages


@jit
def _fill_advance(mean: float, advance: np.ndarray, arrival: np.ndarray) -> None:
    """Fill in the stage transitions of an interval in which `mean` stages pass on average.

    `advance[j]` is the probability of passing exactly j stages. `arrival[j]` is that of being in
    stage j at the end of the interval, after a decision at a uniformly distributed time in it.
    """
    term, tail = math.exp(-mean), 1.0
    for j in range(len(advance)):
        tail -= term
        advance[j], arrival[j] = term, max(tail, 0.0) / mean
        term *= mean / (j + 1)


@jit
def run_upward_pass(
    tree: RowTree, rates: np.ndarray, entry_rates: np.ndarray, delay: float, stage_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Compute the likelihood of the observed onsets, from the leaves to the roots.

    `rates` is each row's decision rate. `entry_rates` is read at the roots only, and is the
    decision rate during the `delay` before them. A daughter that is born without the marker when
    her sister has it starts a new subtree, probably decided.

    Returns the log likelihood of each subtree at its root (0 in the other rows), and for each row
    the probability of a decision in its interval, given the data and that there was none before.
    At a root, that includes the time before the row.
    """
    row_count, k = len(rates), stage_count
    # Column k is the undecided state. Each row holds the product of its successors' likelihoods.
    below, log_scale = np.ones((row_count, k + 1)), np.zeros(row_count)
    log_likelihood, decision = np.zeros(row_count), np.zeros(row_count)
    advance, arrival, own, step = np.zeros(k), np.zeros(k), np.zeros(k + 1), -1.0
    for i in range(row_count - 1, -1, -1):
        if abs(tree.dt[i] - step) > 1e-9 * step:
            step = tree.dt[i]
            _fill_advance(k * step / delay, advance, arrival)
        decides = -math.expm1(-rates[i] * step)
        if tree.event[i]:
            hidden = 0.0
            for j in range(k):
                hidden += advance[j]
                own[k - 1 - j] = max(1 - hidden, 0.0)
            decided, undecided = decides * max(1 - arrival.sum(), 0.0), 0.0
        else:
            decided = 0.0
            for j in range(k):
                total = 0.0
                for later in range(j, k):
                    total += advance[later - j] * below[i, later]
                own[j] = total
                decided += decides * arrival[j] * below[i, j]
            undecided = (1 - decides) * below[i, k]
        own[k] = decided + undecided + 1e-300
        decision[i] = decided / own[k]
        parent = tree.previous[i]
        if parent < 0 or tree.event[parent]:
            started = -math.expm1(-entry_rates[i] * delay) if parent < 0 else delay / (delay + step)
            earlier = started * own[:k].mean()
            total = earlier + (1 - started) * own[k]
            decision[i] = (earlier + (1 - started) * decided) / total
            log_likelihood[i] = log_scale[i] + math.log(total)
            continue
        reset = RESET_PROBABILITY if tree.is_newborn[i] else 0.0
        largest = 0.0
        for j in range(k + 1):
            below[parent, j] *= (1 - reset) * own[j] + reset * own[k]
            largest = max(largest, below[parent, j])
        log_scale[parent] += log_scale[i]
        if largest < 1e-30:
            log_scale[parent] += math.log(largest)
            for j in range(k + 1):
                below[parent, j] /= largest
    return log_likelihood, decision


@jit
def run_downward_pass(tree: RowTree, decision: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's probability of a decision in its interval, and by the end of it.

    `decision` is the second result of `run_upward_pass`. A reset counts as decided.
    """
    during, by_end = np.empty(len(decision)), np.empty(len(decision))
    for i in range(len(decision)):
        parent = tree.previous[i]
        before = 0.0 if parent < 0 or tree.event[parent] else by_end[parent]
        during[i] = (1 - before) * decision[i]
        by_end[i] = before + during[i]
    return during, by_end


@jit
def average_over_delay(
    previous: np.ndarray,
    elapsed: np.ndarray,
    sibling_count: np.ndarray,
    values: np.ndarray,
    delay: float,
    stage_count: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Average (rows, columns) `values` over the time at which an onset's decision was made.

    `previous` is the latest earlier row in the line of descent, or -1; `elapsed` is the time since
    that row; `sibling_count` is the number of lines that have branched from it in between.

    Returns the averages; each row's fraction of a decision, which is shared equally between the
    lines that descend from it; and the probability that the decision came after the root.
    """
    row_count, column_count = values.shape
    k, width = stage_count, column_count + 2
    averages = np.empty((row_count, column_count), values.dtype)
    shares, coverage = np.empty(row_count), np.empty(row_count)
    successor_count = np.zeros(row_count, np.int64)
    for i in range(row_count):
        if previous[i] >= 0:
            successor_count[previous[i]] += 1
    # A state is kept only for the rows whose successors do not simply follow them.
    slot = np.full(row_count, -1)
    slot_count = 0
    for i in range(row_count):
        if successor_count[i] > (i + 1 < row_count and previous[i + 1] == i):
            slot[i], slot_count = slot_count, slot_count + 1
    saved, state = np.empty((slot_count, k * width), np.float32), np.empty(k * width, np.float32)
    source, result = np.ones(width, np.float32), np.empty(width, np.float32)
    advance, arrival, step = np.zeros(k), np.zeros(k), -1.0
    # Slice assignments are avoided, as numba's are several times slower than loops.
    for i in range(row_count):
        parent = previous[i]
        for c in range(column_count):
            source[c] = values[i, c]
        if parent >= 0 and parent != i - 1:
            for c in range(k * width):
                state[c] = saved[slot[parent], c]
        if parent >= 0 and abs(elapsed[i] - step) > 1e-9 * step:
            step = elapsed[i]
            _fill_advance(k * step / delay, advance, arrival)
        # Each stage relaxes towards the one before it, and the first towards the row's values.
        for j in range(k - 1, -1, -1):
            for c in range(width):
                result[c] = source[c]
            for earlier in range(j + 1 if parent >= 0 else 0):
                weight, start = np.float32(advance[j - earlier]), np.uint64(earlier * width)
                if weight > NEGLIGIBLE_PROBABILITY:
                    for c in range(np.uint64(width)):
                        result[c] += weight * (state[start + c] - source[c])
                    # A decision before a division is shared between the lines that branch there.
                    share = state[earlier * width + column_count]
                    result[column_count] -= weight * share * (1 - 1 / sibling_count[i])
            result[-1] *= parent >= 0
            for c in range(np.uint64(width)):
                state[np.uint64(j * width) + c] = result[c]
            if j == k - 1:
                for c in range(column_count):
                    averages[i, c] = result[c]
                shares[i], coverage[i] = result[-2], result[-1]
        for c in range(k * width if slot[i] >= 0 else 0):
            saved[slot[i], c] = state[c]
    return averages, shares, coverage


@jit
def find_likely_decisions(tree: RowTree, deciding: np.ndarray) -> np.ndarray:
    """Return, for each onset, the row in its ancestry with the highest `deciding` probability."""
    best = np.arange(len(deciding))
    for i in range(len(deciding)):
        parent = tree.previous[i]
        if parent >= 0 and not tree.event[parent] and deciding[best[parent]] > deciding[i]:
            best[i] = best[parent]
    return best[tree.event]
