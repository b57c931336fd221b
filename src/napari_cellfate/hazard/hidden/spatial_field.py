"""A Gaussian Markov random field on a regular grid, one for each movie.

The precision is τ (κ² + L)², with L the grid's Laplacian. This is the lattice form of a Matérn
field (Lindgren, Rue and Lindström 2011). It is banded, so its factorisation is exact and fast.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, reduce

import numpy as np
from scipy import sparse
from scipy.linalg import lapack
from scipy.optimize import brentq
from scipy.special import expit

from napari_cellfate.common.jit import jit
from napari_cellfate.hazard.hidden.component import MAX_SD, MIN_SD, Component, Factorisation

NODES_PER_EVENT = 1.5
"""A finer grid than this costs time and adds no information."""
BASE_OPERATIONS = 2e7
OPERATIONS_PER_ROW = 100
"""A factorisation may take BASE_OPERATIONS plus this for each row, which keeps the cost linear."""
PROBE_RANGES = (2.0, 5.0, 14.0)
"""In grid spacings."""


@dataclass(frozen=True, eq=False)
class Grid:
    """The nodes of one movie's field. Axes are (z,) y, x."""

    origin: np.ndarray
    shape: np.ndarray
    spacing: float

    @classmethod
    def from_bounds(cls, bounds: np.ndarray, spacing: float) -> Grid:
        """Cover the (2, ndim) `bounds`. An axis under half of `spacing` long has one node."""
        extent = bounds[1] - bounds[0]
        shape = np.where(extent < spacing / 2, 1, np.ceil(extent / spacing) + 1).astype(int)
        return cls(bounds.mean(axis=0) - (shape - 1) * spacing / 2, shape, spacing)

    @property
    def node_count(self) -> int:
        return int(self.shape.prod())

    @property
    def strides(self) -> np.ndarray:
        """The longest axis varies slowest, which minimises the bandwidth."""
        order = np.argsort(self.shape, kind="stable")
        strides = np.empty_like(self.shape)
        strides[order] = np.cumprod(self.shape[order]) // self.shape[order]
        return strides

    @property
    def bandwidth(self) -> int:
        return 2 * int(self.strides.max())

    def get_node_positions(self) -> np.ndarray:
        """Return the (nodes, ndim) positions, in node order."""
        indices = np.arange(self.node_count)[:, None] // self.strides % self.shape
        return self.origin + self.spacing * indices

    def interpolate_positions(self, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the (positions, 2 ** ndim) nodes and weights of multilinear interpolation."""
        scaled = np.clip((positions - self.origin) / self.spacing, 0, self.shape - 1)
        lower = np.minimum(scaled.astype(int), np.maximum(self.shape - 2, 0))
        corners = np.array(list(itertools.product((0, 1), repeat=len(self.shape))))
        nodes = np.minimum(lower[:, None] + corners, self.shape - 1) @ self.strides
        fraction = (scaled - lower)[:, None]
        return nodes, np.where(corners, fraction, 1 - fraction).prod(axis=2)


@lru_cache(16)
def build_laplacian(*sizes: int) -> tuple[sparse.csr_array, np.ndarray]:
    """Return the Laplacian of a grid with reflecting edges, and its eigenvalues, the zero first.

    `sizes` are the grid's node counts along its axes, in ascending order.
    """
    steps = [sparse.eye_array(n, k=1).tocsr()[:-1] - sparse.eye_array(n - 1, n) for n in sizes]
    laplacian = reduce(sparse.kronsum, [step.T @ step for step in steps])
    spectra = [2 - 2 * np.cos(np.pi * np.arange(n) / n) for n in sizes]
    return sparse.csr_array(laplacian), reduce(np.add.outer, spectra).ravel()


def choose_grids(
    bounds: Sequence[np.ndarray], min_spacing: float, event_count: float, row_count: int
) -> list[Grid]:
    """Return the finest grids, of one spacing, that `event_count` and the time budget allow."""
    spacing, budget = min_spacing, BASE_OPERATIONS + OPERATIONS_PER_ROW * row_count
    while True:
        grids = [Grid.from_bounds(each, spacing) for each in bounds]
        node_count = sum(grid.node_count for grid in grids)
        operations = node_count * max(grid.bandwidth for grid in grids) ** 2
        if node_count <= max(NODES_PER_EVENT * event_count, 8 * len(grids)) and operations < budget:
            return grids
        spacing *= 1.05


class SpatialField(Component):
    """Hyperparameters: the log SD, and the log of the range in grid spacings, √8 / κ."""

    def __init__(
        self, grids: Sequence[Grid], positions: Sequence[np.ndarray], kin_distance: float
    ) -> None:
        """`positions` holds the (segments, ndim) positions of each movie's segments.

        `kin_distance` is the typical distance between the segments of close relatives.
        """
        self.grids, self._kin_distance = grids, kin_distance / grids[0].spacing
        self.first_nodes = np.cumsum([0, *(grid.node_count for grid in grids)])
        parts = [grid.interpolate_positions(p) for grid, p in zip(grids, positions, strict=True)]
        self.nodes = np.concatenate([n + self.first_nodes[k] for k, (n, _) in enumerate(parts)])
        self.node_weights = np.concatenate([weights for _, weights in parts])
        row_starts = np.arange(0, self.nodes.size + 1, self.nodes.shape[1])
        self.design = sparse.csr_array(
            (self.node_weights.ravel(), self.nodes.ravel(), row_starts),
            shape=(len(self.nodes), self.first_nodes[-1]),
            copy=True,
        )
        laplacians, spectra = zip(
            *(build_laplacian(*sorted(grid.shape)) for grid in grids), strict=True
        )
        laplacian = sparse.block_diag(laplacians, "csr")
        self.eigenvalues = np.concatenate(spectra)
        self.basis = (
            sparse.eye_array(laplacian.shape[0]).tocsr(),
            laplacian,
            laplacian @ laplacian,
        )
        self.bandwidth = max(grid.bandwidth for grid in grids)
        self._band_entries = [self._locate_in_band(matrix) for matrix in self.basis]
        longest_side = max(grid.shape.max() for grid in grids)
        self.bounds = (np.log(MIN_SD), np.log(MAX_SD)), (0.0, np.log(max(longest_side, 2)))

    def _locate_in_band(self, matrix: sparse.csr_array) -> tuple[np.ndarray, ...]:
        """Return the lower triangle's flat indices in band storage, values and multiplicities."""
        lower = sparse.tril(matrix).tocoo()
        lower.eliminate_zeros()
        offset = lower.row - lower.col
        return lower.col * np.int64(self.bandwidth + 1) + offset, lower.data, 1 + (offset > 0)

    def compute_prior(self, hyperparameters: np.ndarray) -> tuple[np.ndarray, float]:
        sd, field_range = np.exp(hyperparameters)
        kappa_squared = 8 / field_range**2
        spectrum = (kappa_squared + self.eigenvalues) ** 2
        # The constant mode is confounded with the baseline, so it does not count towards the SD.
        tau = (1 / spectrum[self.eigenvalues > 0]).sum() / len(spectrum) / sd**2
        coefficients = tau * np.array([kappa_squared**2, 2 * kappa_squared, 1])
        return coefficients, float(np.log(tau * spectrum).sum())

    def compute_kin_correlation(self, log_range: float) -> tuple[float, float]:
        """Return the field's correlation between relatives, and its derivative in `log_range`."""
        # This rational form matches the Matérn correlation at half the range and at the range.
        correlation = 1 / (1 + 5 * (self._kin_distance / np.exp(log_range)) ** 2)
        return correlation, 2 * correlation * (1 - correlation)

    def factorise_posterior(self, coefficients: np.ndarray, weights: np.ndarray) -> Factorisation:
        band = np.zeros((self.first_nodes[-1], self.bandwidth + 1))
        for coefficient, (index, values, _) in zip(coefficients, self._band_entries, strict=True):
            band.ravel()[index] += coefficient * values
        _add_segments_to_band(self.nodes, self.node_weights, weights, band)
        factor = lapack.dpbtrf(band.T, lower=1, overwrite_ab=1)[0]
        inverse = _invert_within_band(factor.T)
        return Factorisation(
            lambda values: lapack.dpbtrs(factor, values, lower=1)[0],
            2 * float(np.log(factor[0]).sum()),
            _compute_segment_variances(self.nodes, self.node_weights, inverse),
            np.array([inverse.ravel()[i] @ (v * count) for i, v, count in self._band_entries]),
        )

    def estimate_information(
        self, hyperparameters: np.ndarray, degrees_of_freedom: float
    ) -> np.ndarray:
        """Use the Fourier modes, which are independent if the events are spread evenly."""
        kappa_squared = 8 * np.exp(-2 * hyperparameters[1])
        variances = (kappa_squared + self.eigenvalues) ** -2
        target = np.clip(degrees_of_freedom, 1e-3, 0.99 * len(variances))
        log_weight = brentq(
            lambda w: expit(np.log(variances) + w).sum() - target, -60, 60, xtol=0.02
        )
        shrinkage = expit(np.log(variances) + log_weight)
        slopes = 4 * kappa_squared / (kappa_squared + self.eigenvalues)
        slopes -= np.average(slopes, weights=variances * (self.eigenvalues > 0))
        derivatives = np.array([np.full(len(slopes), 2.0), slopes]) * shrinkage
        return derivatives @ derivatives.T / 2

    def list_probes(self, weights: np.ndarray) -> Iterator[tuple[float, float]]:
        node_weights = self.design.T @ weights
        occupied_count = node_weights.sum() ** 2 / (node_weights @ node_weights)
        for field_range in PROBE_RANGES:
            if field_range == PROBE_RANGES[0] or np.log(field_range) < self.bounds[1][1]:
                yield np.log(field_range), max(occupied_count / (1 + field_range**2 / 2), 2)


@jit
def _add_segments_to_band(
    nodes: np.ndarray, node_weights: np.ndarray, weights: np.ndarray, band: np.ndarray
) -> None:
    """Add Zᵀ Λ Z to `band`, where band[j, d] is the entry in row j + d and column j."""
    for i in range(len(nodes)):
        for a in range(nodes.shape[1]):
            for b in range(nodes.shape[1]):
                offset = nodes[i, b] - nodes[i, a]
                if offset >= 0:
                    band[nodes[i, a], offset] += (
                        weights[i] * node_weights[i, a] * node_weights[i, b]
                    )


@jit
def _compute_segment_variances(
    nodes: np.ndarray, node_weights: np.ndarray, inverse: np.ndarray
) -> np.ndarray:
    variances = np.zeros(len(nodes))
    for i in range(len(nodes)):
        for a in range(nodes.shape[1]):
            for b in range(nodes.shape[1]):
                covariance = inverse[min(nodes[i, a], nodes[i, b]), abs(nodes[i, a] - nodes[i, b])]
                variances[i] += node_weights[i, a] * node_weights[i, b] * covariance
    return variances


@jit
def _invert_within_band(factor: np.ndarray) -> np.ndarray:
    """Return the band of the inverse from a banded Cholesky `factor`, by Takahashi's recursion."""
    node_count, width = factor.shape
    inverse = np.zeros((node_count, width))
    for j in range(node_count - 1, -1, -1):
        stop, pivot = min(width, node_count - j), factor[j, 0]
        for b in range(1, stop):
            known, column, out = inverse[j + b, : stop - b], factor[j, b:stop], inverse[j, b:stop]
            total, scale = 0.0, column[0]
            for a in range(len(known)):
                total += known[a] * column[a]
                out[a] += known[a] * scale
            out[0] += total - known[0] * scale
        diagonal = 1 / pivot
        for a in range(1, stop):
            inverse[j, a] /= -pivot
            diagonal -= factor[j, a] * inverse[j, a]
        inverse[j, 0] = diagonal / pivot
    return inverse
