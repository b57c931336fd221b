"""The log odds of a link, and the gradient of any loss that depends on them.

    log odds(i → j) = gain · log k(x_i, y_j) + out_i + in_j + curve(distance) + offset

Relations share the points. Each has its own gain, per-cell terms, curve and matrix A.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from napari_cellfate.circuits.latent.kernels import LATENT_KERNELS, LatentKernel
from napari_cellfate.circuits.latent.pairs import Batch, Observed, Tile
from napari_cellfate.common.jit import jit

type Residual = Callable[[Observed, np.ndarray], np.ndarray]
"""From a batch and its log odds, the derivative of a loss with respect to these."""


class Parameters(NamedTuple):
    cells: np.ndarray
    """(cells, ·): the sending point, the receiving one if apart, then each relation's terms."""
    shared: np.ndarray
    """(relations, ·): the gain, the curve at each knot, then the matrix A if there is one."""


@dataclass(frozen=True)
class Model:
    """The structure of a latent kernel model, without its parameter values."""

    kernel_name: str
    dimensions: int
    spaces: int
    cell_terms: bool
    directed: tuple[bool, ...]
    knots: int

    @property
    def kernel(self) -> LatentKernel:
        return LATENT_KERNELS[self.kernel_name]

    @property
    def coordinates(self) -> int:
        """The number of a cell's parameters that are coordinates."""
        return self.spaces * self.dimensions

    @property
    def curve(self) -> slice:
        return slice(1, 1 + self.knots)

    @property
    def matrix(self) -> slice:
        return slice(1 + self.knots, None)

    def allocate_parameters(self, cell_count: int) -> Parameters:
        """Return parameters of zeros for `cell_count` cells."""
        terms = self.cell_terms * (len(self.directed) + sum(self.directed))
        shared = 1 + self.knots + self.kernel.mapped * self.dimensions**2
        return Parameters(
            np.zeros((cell_count, self.coordinates + terms), np.float32),
            np.zeros((len(self.directed), shared), np.float32),
        )

    def compute_log_odds(self, values: Parameters, relation: int, batch: Batch) -> np.ndarray:
        """Return the log odds of the pairs of `batch` in the relation with index `relation`."""
        return _Relation(self, values, relation).score_batch(batch)[0]

    def compute_gradient(
        self, values: Parameters, data: Sequence[Iterable[Observed]], residual: Residual
    ) -> Parameters:
        """Return the gradient of the loss whose derivative is `residual`, over all of `data`."""
        total = Parameters(*map(np.zeros_like, values))
        for index, batches in enumerate(data):
            _Relation(self, values, index).add_gradient(batches, residual, total)
        return total


class _Relation:
    """One relation's view of the parameters."""

    def __init__(self, model: Model, values: Parameters, index: int) -> None:
        self.model, self.index, self.kernel = model, index, model.kernel
        self.directed = model.directed[index]
        size, shared = model.dimensions, values.shared[index]
        self.spaces = slice(0, size), slice(model.coordinates - size, model.coordinates)
        self.sending, self.unmapped = (values.cells[:, space].copy() for space in self.spaces)
        if not self.directed:
            self.sending = self.unmapped = (self.sending + self.unmapped) / 2
        self.receiving, self.matrix = self.unmapped, None
        # Without direction the kernel must be symmetric, which |x − Ay| cannot be.
        if self.kernel.mapped and (self.directed or self.kernel.product):
            self.matrix = self._constrain_matrix(shared[model.matrix].reshape(size, size))
            self.receiving = self.unmapped @ self.matrix.T
        first = model.coordinates + index + sum(model.directed[:index])
        self.columns = [first, first + self.directed]
        self.terms = np.zeros((2, len(values.cells)), shared.dtype)
        if model.cell_terms:
            self.terms[:] = values.cells[:, self.columns].T
        self.gain, self.curve = shared[0], shared[model.curve].copy()

    def _constrain_matrix(self, matrix: np.ndarray) -> np.ndarray:
        """Return `matrix`, symmetrised if the relation is undirected."""
        return matrix if self.directed else (matrix + matrix.T) / 2

    @cached_property
    def factors(self) -> tuple[np.ndarray, np.ndarray]:
        """Two matrices whose rows' inner products are the kernel arguments u."""
        x, y = self.sending, self.receiving
        if self.kernel.product:
            return x, y
        ones = np.ones(len(x), x.dtype)
        return (
            np.column_stack((-2 * x, np.vecdot(x, x), ones)),
            np.column_stack((y, ones, np.vecdot(y, y))),
        )

    def _add_tile_gradients(
        self, tile: Tile, coefficients: np.ndarray, sending: np.ndarray, receiving: np.ndarray
    ) -> None:
        """Add the gradient of Σ `coefficients` · u to `sending` and `receiving`."""
        x, y = self.sending[tile.rows], self.receiving[tile.columns]
        matrix = _scatter_values(coefficients, tile.indices, len(x) * len(y)).reshape(len(x), -1)
        for own, other, weights, gradient in (
            (x, y, matrix, sending[tile.rows]),
            (y, x, matrix.T, receiving[tile.columns]),
        ):
            if self.kernel.product:
                gradient += weights @ other
            else:
                totals = weights @ np.ones((len(other), 1), other.dtype)
                gradient += 2 * (totals * own - weights @ other)

    def score_batch(self, batch: Batch) -> tuple[np.ndarray, np.ndarray, np.ndarray | float]:
        """Return the log odds, log k, and the derivative of log k, for `batch`."""
        ends = batch.source, batch.target
        if isinstance(batch, Observed) and (tile := batch.tile):
            left, right = self.factors
            u = _gather_values((left[tile.rows] @ right[tile.columns].T).ravel(), tile.indices)
            if not self.kernel.product:
                # Rounding can make the expanded square negative.
                np.maximum(u, 0, out=u)
        else:
            u = _compute_kernel_arguments(self.sending, self.receiving, *ends, self.kernel.product)
        log_kernel, slope = self.kernel.profile(u)
        odds = self.gain * log_kernel + batch.offset
        _add_terms(odds, *ends, batch.knot_position, self.terms, self.curve)
        return odds, log_kernel, slope

    def add_gradient(
        self, batches: Iterable[Observed], residual: Residual, total: Parameters
    ) -> None:
        sending, receiving = np.zeros_like(self.sending), np.zeros_like(self.receiving)
        terms, shared = np.zeros_like(self.terms), total.shared[self.index]
        for batch in batches:
            odds, log_kernel, slope = self.score_batch(batch)
            error, ends = residual(batch, odds), (batch.source, batch.target)
            shared[0] += error @ log_kernel
            _accumulate_term_gradients(
                error, *ends, batch.knot_position, terms, shared[self.model.curve]
            )
            coefficients = error * (self.gain * slope)
            if batch.tile:
                self._add_tile_gradients(batch.tile, coefficients, sending, receiving)
            else:
                points = self.sending, self.receiving
                _accumulate_point_gradients(
                    coefficients, *points, *ends, self.kernel.product, sending, receiving
                )
        if self.matrix is not None:
            shared[self.model.matrix] = self._constrain_matrix(receiving.T @ self.unmapped).ravel()
            receiving = receiving @ self.matrix
        if not self.directed:
            sending = receiving = (sending + receiving) / 2
        for space, part in zip(self.spaces, (sending, receiving), strict=True):
            total.cells[:, space] += part
        if self.model.cell_terms:
            for column, part in zip(self.columns, terms, strict=True):
                total.cells[:, column] += part


@jit
def _gather_values(values: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Return `values[indices]`, without NumPy's conversion and checks of `indices`."""
    gathered = np.empty(len(indices), values.dtype)
    for pair in range(len(indices)):
        gathered[pair] = values[indices[pair]]
    return gathered


@jit
def _scatter_values(values: np.ndarray, indices: np.ndarray, size: int) -> np.ndarray:
    """Return an array of `size` zeros with `values` at the distinct `indices`."""
    scattered = np.zeros(size, values.dtype)
    for pair in range(len(indices)):
        scattered[indices[pair]] = values[pair]
    return scattered


@jit
def _compute_kernel_arguments(
    x: np.ndarray, y: np.ndarray, source: np.ndarray, target: np.ndarray, product: bool
) -> np.ndarray:
    """Return the inner product, if `product`, or the squared distance of each pair."""
    u = np.empty(len(source), x.dtype)
    for pair in range(len(source)):
        i, j = source[pair], target[pair]
        total = x.dtype.type(0)
        if product:
            for axis in range(x.shape[1]):
                total += x[i, axis] * y[j, axis]
        else:
            for axis in range(x.shape[1]):
                difference = x[i, axis] - y[j, axis]
                total += difference * difference
        u[pair] = total
    return u


@jit
def _accumulate_point_gradients(
    coefficients: np.ndarray,
    x: np.ndarray,
    y: np.ndarray,
    source: np.ndarray,
    target: np.ndarray,
    product: bool,
    x_gradient: np.ndarray,
    y_gradient: np.ndarray,
) -> None:
    """Add the gradient of Σ `coefficients` · u to `x_gradient` and `y_gradient`."""
    for pair in range(len(source)):
        i, j, coefficient = source[pair], target[pair], coefficients[pair]
        if product:
            for axis in range(x.shape[1]):
                x_gradient[i, axis] += coefficient * y[j, axis]
                y_gradient[j, axis] += coefficient * x[i, axis]
        else:
            for axis in range(x.shape[1]):
                step = (coefficient + coefficient) * (x[i, axis] - y[j, axis])
                x_gradient[i, axis] += step
                y_gradient[j, axis] -= step


@jit
def _add_terms(
    odds: np.ndarray,
    source: np.ndarray,
    target: np.ndarray,
    knot_position: np.ndarray,
    terms: np.ndarray,
    curve: np.ndarray,
) -> None:
    """Add the per-cell `terms` and the interpolated distance `curve` to `odds`."""
    for pair in range(len(source)):
        odds[pair] += terms[0, source[pair]] + terms[1, target[pair]] + curve[0]
    for knot in range(len(curve) - 1):
        rise = curve[knot + 1] - curve[knot]
        for pair in range(len(source)):
            odds[pair] += rise * _compute_ramp(knot_position[pair], knot)


@jit
def _compute_ramp(knot_position: np.float32, knot: int) -> np.float32:
    """Return the fraction of the interval after `knot` that lies below `knot_position`.

    The curve is a sum of such ramps. Unlike a look-up of each pair's knots, that sum vectorises.
    """
    fraction = knot_position - np.float32(knot)
    fraction = fraction if fraction > 0 else np.float32(0)
    return fraction if fraction < 1 else np.float32(1)


@jit
def _accumulate_term_gradients(
    error: np.ndarray,
    source: np.ndarray,
    target: np.ndarray,
    knot_position: np.ndarray,
    terms_gradient: np.ndarray,
    curve_gradient: np.ndarray,
) -> None:
    """Add each pair's `error` to the gradients of its per-cell terms and curve knots."""
    # Consecutive pairs share a source, so summing in a register avoids a store dependency.
    total = zero = error.dtype.type(0)
    for pair in range(len(source)):
        terms_gradient[1, target[pair]] += error[pair]
        total += error[pair]
        if pair + 1 == len(source) or source[pair + 1] != source[pair]:
            terms_gradient[0, source[pair]] += total
            curve_gradient[0] += total
            total = zero
    for knot in range(len(curve_gradient) - 1):
        total = zero
        for pair in range(len(source)):
            total += error[pair] * _compute_ramp(knot_position[pair], knot)
        curve_gradient[knot] -= total
        curve_gradient[knot + 1] += total
