"""The interface of a Gaussian random effect on the log rate.

A segment is a run of consecutive rows of one cell that share their random effects.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

MIN_SD = 0.02
MAX_SD = 2.5


@dataclass(frozen=True, eq=False)
class Factorisation:
    """The factorised posterior precision Q + Zᵀ Λ Z of one component, and its inverse C."""

    solve: Callable[[np.ndarray], np.ndarray]
    """Multiply a (nodes, columns) array by C."""
    log_determinant: float
    variances: np.ndarray
    """(segments,) diagonal of Z C Zᵀ."""
    traces: np.ndarray
    """trace(C M) for each matrix M of `Component.basis`."""
    shape_gradient: float = 0.0
    """The derivative of −½ `log_determinant` in the second hyperparameter, at a fixed prior."""


class Component(ABC):
    """A random effect Z u, where u has the prior precision Q = Σ cₖ Mₖ.

    The coefficients c depend on two hyperparameters. The first is the logarithm of the SD.
    """

    design: csr_array
    """(segments, nodes) matrix Z."""
    basis: tuple[csr_array, ...]
    """The (nodes, nodes) matrices M."""
    bounds: tuple[tuple[float, float], tuple[float, float]]
    """The lower and upper bound of each hyperparameter."""

    @cached_property
    def transpose(self) -> csr_array:
        return self.design.T.tocsr()

    @cached_property
    def _aligned_basis(self) -> tuple[csr_array, np.ndarray]:
        """The union of the sparsity patterns of `basis`, and each matrix's values on it."""
        pattern = sum(map(abs, self.basis[1:]), abs(self.basis[0])).tocsr()
        entries = pattern.tocoo().coords
        return pattern, np.array([matrix[entries] for matrix in self.basis])

    def build_prior_precision(self, coefficients: np.ndarray) -> csr_array:
        pattern, values = self._aligned_basis
        return csr_array((coefficients @ values, pattern.indices, pattern.indptr), pattern.shape)

    @abstractmethod
    def compute_prior(self, hyperparameters: np.ndarray) -> tuple[np.ndarray, float]:
        """Return the coefficients c and the log determinant of Q."""

    @abstractmethod
    def factorise_posterior(self, coefficients: np.ndarray, weights: np.ndarray) -> Factorisation:
        """Factorise Q + Zᵀ Λ Z, where Λ has the (segments,) `weights` on its diagonal."""

    @abstractmethod
    def estimate_information(
        self, hyperparameters: np.ndarray, degrees_of_freedom: float
    ) -> np.ndarray:
        """Approximate the (2, 2) Fisher information of the hyperparameters, to scale their steps.

        `degrees_of_freedom` is the effective number of values that the data determine.
        """

    @abstractmethod
    def list_probes(self, weights: np.ndarray) -> Iterator[tuple[float, float]]:
        """Yield trial values of the second hyperparameter, each with its independent patch count.

        `weights` holds the expected event count of each segment.
        """
