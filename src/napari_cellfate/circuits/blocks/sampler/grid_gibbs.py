"""Gibbs steps for hyperparameters that live on grids, under a flat prior."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

WINDOW = 3


def sample_log_weights(log_weights: np.ndarray, rng: np.random.Generator) -> int:
    """Sample an index from the unnormalised log probabilities `log_weights`."""
    return int(np.argmax(log_weights + rng.gumbel(size=len(log_weights))))


@dataclass
class GridParameter:
    """A hyperparameter whose value is `grid[index]`."""

    grid: np.ndarray
    index: int

    @classmethod
    def from_range(cls, low: float, high: float, points: int, start: float) -> GridParameter:
        grid = np.geomspace(low, high, points)
        return cls(grid, int(np.abs(np.log(grid / start)).argmin()))

    @property
    def value(self) -> float:
        return float(self.grid[self.index])

    def sample_value(self, log_density: Callable[[float], float], rng: np.random.Generator) -> None:
        """Take a Gibbs step within a window of the grid that has a random stride and offset."""
        stride = 1 if rng.random() < 0.6 else 4
        window = self.index + stride * (np.arange(WINDOW) - rng.integers(WINDOW))
        window = window[(window >= 0) & (window < len(self.grid))]
        self.index = int(
            window[sample_log_weights(np.array([log_density(x) for x in self.grid[window]]), rng)]
        )
