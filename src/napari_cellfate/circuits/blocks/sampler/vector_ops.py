"""The sampler's innermost loops, written so that the compiler vectorises them."""

import math

import numpy as np

from napari_cellfate.circuits.blocks.sampler.compilation import (
    compile_borrowing_callee,
    compile_callee,
)

NEGLIGIBLE = -20.0
"""A log weight this far below the largest counts as nothing."""


@compile_borrowing_callee
def add_scaled(total: np.ndarray, values: np.ndarray, factor: float) -> None:
    """Add `factor * values` to `total` in place."""
    for index in range(len(total)):
        total[index] += factor * values[index]


@compile_callee
def add_product(total: np.ndarray, values: np.ndarray, table: np.ndarray) -> None:
    """Add `values @ table` to `total`, skipping zeros. Four rows per pass reduce the stores."""
    used, used_count = np.empty(len(values) + 1, np.uint32), 0
    for row in range(len(values)):
        used[used_count] = row
        used_count += values[row] != 0
    for first in range(0, used_count - 3, 4):
        a, b, c, d = used[first], used[first + 1], used[first + 2], used[first + 3]
        p, q, r, s = values[a], values[b], values[c], values[d]
        for column in range(len(total)):
            total[column] += (
                p * table[a, column]
                + q * table[b, column]
                + r * table[c, column]
                + s * table[d, column]
            )
    for last in range(used_count - used_count % 4, used_count):
        a = used[last]
        p = values[a]
        for column in range(len(total)):
            total[column] += p * table[a, column]


@compile_borrowing_callee
def exponentiate_weights(values: np.ndarray) -> float:
    """Turn log weights into weights, in place, with the largest at 1. Returns their log sum."""
    top = second = values[-1]
    for index in range(len(values) // 2):
        top, second = max(top, values[2 * index]), max(second, values[2 * index + 1])
    top, total = max(top, second), 0.0
    for index in range(len(values)):
        # exp(x) is exp(x / 64) squared six times; this series is good to one part in a million.
        x = (values[index] - top) / 64
        power = 1 + x * (1 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x * (1 / 120 + x / 720)))))
        for _ in range(6):
            power *= power
        power = power if x > NEGLIGIBLE / 64 else 0.0
        values[index] = power
        total += power
    return top + math.log(total)


@compile_borrowing_callee
def sample_index(weights: np.ndarray, uniform: float) -> int:
    """Sample an index with probability proportional to `weights`, given a `uniform` variate."""
    remaining, chosen = 0.0, 0
    for index in range(len(weights)):
        remaining += uniform * weights[index]
    for index in range(len(weights)):
        if weights[index] > 0:
            remaining, chosen = remaining - weights[index], index
            if remaining < 0:
                break
    return chosen
