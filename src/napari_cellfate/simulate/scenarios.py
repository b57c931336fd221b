"""Rates of state change, per hour: those of Strasser et al. 2015, and two more shapes in time."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from napari_cellfate.common.runner import Runner
from napari_cellfate.features.rings import Points, Rings, count_in_rings


@dataclass(frozen=True, eq=False)
class Population:
    """All the cells in the dish at one moment."""

    time: float
    age: np.ndarray
    positions: np.ndarray
    """(cells, ndim) in µm, (z,) y, x."""
    state: np.ndarray

    def count_neighbours(self, radius: float) -> np.ndarray:
        """Count the other cells within `radius` µm of each cell; the result has shape (cells,)."""
        return self.count_ring_neighbours(Rings(radius, 1))[:, 0]

    def count_changed_neighbours(self, radius: float) -> np.ndarray:
        """Return the number of other cells in state 1 within `radius` of each cell."""
        changed = self.state > 0
        points = Points(np.zeros(len(self.age), np.int64), self.positions)
        others = Points(points.frame[changed], self.positions[changed])
        counts = count_in_rings(points, others, Rings(radius, 1), runner=Runner(threads=1))
        return np.asarray(counts[:, 0] - changed)

    def count_ring_neighbours(self, rings: Rings) -> np.ndarray:
        points = Points(np.zeros(len(self.age), np.int64), self.positions)
        counts = count_in_rings(points, points, rings, runner=Runner(threads=1))
        counts[:, 0] -= 1
        return counts


type Rate = Callable[[Population], np.ndarray | float]


def evaluate_gaussian_kernel(distance: np.ndarray) -> np.ndarray:
    return 0.004 * np.exp(-0.5 * (distance / 30) ** 2)


def _compute_gaussian_time_rate(cells: Population) -> np.ndarray:
    rings = Rings(2.5, 48)
    return (
        cells.count_ring_neighbours(rings) @ evaluate_gaussian_kernel(rings.edges[1:] - 1.25)
        + 3e-4 * cells.time
    )


def _compute_hill_rate(cells: Population) -> np.ndarray:
    power = cells.count_neighbours(40) ** 5
    return 0.1 * power / (power + 5.0**5)


SCENARIOS: dict[str, Rate] = {
    "constant": lambda cells: 0.01,
    "time": lambda cells: 3e-4 * cells.time,
    "pulse": lambda cells: 0.002 + 0.06 * np.exp(-0.5 * ((cells.time - 30) / 4) ** 2),
    "exponential": lambda cells: 0.002 * np.exp(cells.time / 15),
    "age": lambda cells: 0.003 * cells.age,
    "top-hat": lambda cells: 0.0025 * cells.count_neighbours(70),
    "short-top-hat": lambda cells: 0.005 * cells.count_neighbours(40),
    "gaussian-time": _compute_gaussian_time_rate,
    "hill": _compute_hill_rate,
}
