"""One value for each cell, first-order autoregressive down the lineage tree.

The precision has the tree's sparsity, so eliminating daughters before their mothers factorises it
in time linear in the cells.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy import sparse

from napari_cellfate.common.jit import jit
from napari_cellfate.hazard.hidden.component import MAX_SD, MIN_SD, Component, Factorisation

CORRELATION_BOUNDS = (0.5, 0.995)
"""Below the lower bound the factor is hardly inherited, and is confounded with the age curve."""
PROBE_CORRELATION = 0.9


class InheritedFactor(Component):
    """Hyperparameters: the log SD, and the inverse tanh of the mother-daughter correlation."""

    def __init__(self, mother: np.ndarray, cell: np.ndarray) -> None:
        """`mother` is each cell's mother (a lower index, or -1); `cell` is each segment's cell."""
        self.mother, self.cell = mother.astype(np.int64), cell
        shape = (len(mother),) * 2
        self.design = sparse.csr_array(
            (np.ones(len(cell)), cell, np.arange(len(cell) + 1)), shape=(len(cell), len(mother))
        )
        daughters = np.flatnonzero(mother >= 0)
        self.daughter_count = len(daughters)
        links = sparse.csr_array((np.ones(len(daughters)), (daughters, mother[daughters])), shape)
        self._diagonals = np.array([mother < 0, mother >= 0, links.sum(axis=0)], float)
        self.basis = (*(sparse.diags_array(d).tocsr() for d in self._diagonals), links + links.T)
        low, high = np.arctanh(CORRELATION_BOUNDS)
        self.bounds = (np.log(MIN_SD), np.log(MAX_SD)), (low, high)

    def compute_prior(self, hyperparameters: np.ndarray) -> tuple[np.ndarray, float]:
        precision, correlation = np.exp(-2 * hyperparameters[0]), np.tanh(hyperparameters[1])
        innovation = precision / (1 - correlation**2)
        founder_count = len(self.mother) - self.daughter_count
        return (
            np.array([precision, *innovation * np.array([1, correlation**2, -correlation])]),
            float(founder_count * np.log(precision) + self.daughter_count * np.log(innovation)),
        )

    def factorise_posterior(self, coefficients: np.ndarray, weights: np.ndarray) -> Factorisation:
        pivots = coefficients[:3] @ self._diagonals
        pivots += np.bincount(self.cell, weights, len(pivots))
        gains, variances, covariance_sum = _eliminate_daughters(
            self.mother, pivots, coefficients[3]
        )
        return Factorisation(
            partial(_solve_tree, self.mother, pivots, gains),
            float(np.log(pivots).sum()),
            variances[self.cell],
            np.r_[self._diagonals @ variances, 2 * covariance_sum],
        )

    def estimate_information(
        self, hyperparameters: np.ndarray, degrees_of_freedom: float
    ) -> np.ndarray:
        """Assume equal shrinkage; the information on the correlation vanishes as that nears 1."""
        founder_count = len(self.mother) - self.daughter_count
        shrinkage = min(degrees_of_freedom / (founder_count + self.daughter_count / 10), 1)
        sensitivity = 1 - np.tanh(hyperparameters[1]) ** 2
        return 2 * degrees_of_freedom * shrinkage * np.diag([1, sensitivity**2])

    def list_probes(self, weights: np.ndarray) -> Iterator[tuple[float, float]]:
        pair_weight = weights @ self._sum_over_relatives(weights[:, None])[:, 0]
        yield np.arctanh(PROBE_CORRELATION), weights.sum() ** 2 / pair_weight

    def compute_kin_distance(self, positions: np.ndarray, weights: np.ndarray) -> float:
        """Return the root-mean-square distance between the segments of close relatives."""
        sums = self._sum_over_relatives(np.column_stack((weights, weights[:, None] * positions)))
        squares = (positions * (positions * sums[:, :1] - sums[:, 1:])).sum(axis=1)
        return float(np.sqrt(max(2 * weights @ squares / (weights @ sums[:, 0]), 0)))

    def _sum_over_relatives(self, values: np.ndarray) -> np.ndarray:
        """Sum (segments, columns) `values`, weighted by each pair's squared probe correlation."""
        coefficients = self.compute_prior(np.array([0, np.arctanh(PROBE_CORRELATION**2)]))[0]
        prior = self.factorise_posterior(coefficients, np.zeros(len(self.cell)))
        return prior.solve(self.transpose @ values)[self.cell]


@jit
def _eliminate_daughters(
    mother: np.ndarray, pivots: np.ndarray, coupling: float
) -> tuple[np.ndarray, np.ndarray, float]:
    """Overwrite the diagonal `pivots` with those of the LDLᵀ factorisation.

    Returns each cell's regression on its mother, its posterior variance, and the sum of the
    mother-daughter covariances. `coupling` is the precision's mother-daughter entry.
    """
    gains = np.zeros(len(mother))
    for cell in range(len(mother) - 1, -1, -1):
        if mother[cell] >= 0:
            gains[cell] = -coupling / pivots[cell]
            pivots[mother[cell]] += coupling * gains[cell]
    variances, covariance_sum = np.empty(len(mother)), 0.0
    for cell in range(len(mother)):
        covariance = gains[cell] * variances[mother[cell]] if mother[cell] >= 0 else 0.0
        variances[cell] = 1 / pivots[cell] + gains[cell] * covariance
        covariance_sum += covariance
    return gains, variances, covariance_sum


@jit
def _solve_tree(
    mother: np.ndarray, pivots: np.ndarray, gains: np.ndarray, values: np.ndarray
) -> np.ndarray:
    solution = values.copy()
    for cell in range(len(mother) - 1, -1, -1):
        for k in range(values.shape[1] if mother[cell] >= 0 else 0):
            solution[mother[cell], k] += gains[cell] * solution[cell, k]
    for cell in range(len(mother)):
        for k in range(values.shape[1]):
            solution[cell, k] /= pivots[cell]
            if mother[cell] >= 0:
                solution[cell, k] += gains[cell] * solution[mother[cell], k]
    return solution
