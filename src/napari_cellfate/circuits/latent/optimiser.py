"""Fit one model: minimise its loss, then sample embeddings by Langevin dynamics."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from scipy import linalg, sparse

from napari_cellfate.circuits.graph.circuit import Circuit
from napari_cellfate.circuits.latent import losses
from napari_cellfate.circuits.latent.config import CONFIG
from napari_cellfate.circuits.latent.model import Model, Parameters, Residual
from napari_cellfate.circuits.latent.pairs import (
    Observed,
    build_training_batches,
    choose_knots,
    rank_spatially,
)
from napari_cellfate.circuits.latent.settings import EmbedSettings
from napari_cellfate.common.runner import Runner


@dataclass(frozen=True, eq=False)
class TrainingData:
    """The training data of a circuit, with the cells in the order of `rank`."""

    rank: np.ndarray
    batches: list[list[Observed]]
    """By relation."""
    directed: tuple[bool, ...]
    knots: np.ndarray
    trends: np.ndarray
    """(cells, ·) orthonormal polynomials of position, along which cells may vary freely."""
    adjacency: sparse.csr_array
    """Of all relations, symmetric and divided by the roots of the degrees."""

    @classmethod
    def from_circuit(cls, circuit: Circuit, settings: EmbedSettings) -> TrainingData:
        rng = np.random.default_rng(settings.seed)
        knots = choose_knots(circuit, settings.distance)
        rank = rank_spatially(circuit, knots[-1] > 0)
        batches = [
            build_training_batches(circuit, index, knots, rank, rng, settings.loss == "triplet")
            for index in range(len(circuit.relations))
        ]
        positions = circuit.positions if settings.distance else circuit.positions[:, :0]
        directed = tuple(relation.directed for relation in circuit.relations)
        order = np.argsort(rank)
        adjacency = _normalise_adjacency(circuit)[order][:, order]
        return cls(rank, batches, directed, knots, _build_trend_basis(positions[order]), adjacency)


def train_model(
    model: Model,
    data: TrainingData,
    *,
    regularisation: float,
    loss: str,
    steps: int,
    seed: tuple[int, ...],
    runner: Runner,
) -> list[Parameters]:
    """Fit `model` to `data`, and return the parameter draws whose predictions are averaged."""
    fit = _Fit(model, data, regularisation, np.random.default_rng(seed), runner)
    if loss == "triplet":
        fit.minimise_loss(partial(losses.differentiate_triplets, rng=fit.rng), CONFIG.triplet_steps)
        # Triplets only rank a cell's partners. How many it has comes from the likelihood.
        fit.minimise_loss(
            losses.differentiate_likelihood, CONFIG.likelihood_steps, hold_points=True
        )
        draws = iter([fit.values])
    else:
        fit.minimise_loss(losses.differentiate_likelihood, CONFIG.likelihood_steps)
        draws = fit.sample_langevin(steps)
    return [Parameters(cells[data.rank], shared) for cells, shared in draws]


class _Fit:
    def __init__(
        self,
        model: Model,
        data: TrainingData,
        regularisation: float,
        rng: np.random.Generator,
        runner: Runner,
    ) -> None:
        self.model, self.data, self.rng, self.runner = model, data, rng, runner
        self.values = _initialise_parameters(model, data, rng)
        self.start = self.values.shared.copy()
        self.shared_rates = np.full_like(self.start, CONFIG.matrix_rate)
        self.shared_rates[:, model.curve] = CONFIG.learning_rate
        # The first relation's gain stays at 1, or it would undo the regularisation.
        self.shared_rates[0, 0], self.shared_rates[1:, 0] = 0, CONFIG.gain_rate
        self.variances = np.ones(self.values.cells.shape[1])
        self.variances[: model.coordinates] = 1 / regularisation

    def compute_gradient(self, residual: Residual) -> Parameters:
        """Return the gradient of the loss plus the penalties on the shared parameters."""
        batches = [self._iterate_batches(batches) for batches in self.data.batches]
        total, model = self.model.compute_gradient(self.values, batches, residual), self.model
        deviation = self.values.shared - self.start
        total.shared[:, 0] += CONFIG.gain_penalty * deviation[:, 0]
        total.shared[:, model.curve] += CONFIG.curve_penalty * deviation[:, model.curve]
        total.shared[:, model.matrix] += CONFIG.matrix_penalty * deviation[:, model.matrix]
        return total

    def _iterate_batches(self, batches: list[Observed]) -> Iterator[Observed]:
        for batch in batches:
            self.runner.check()
            yield batch

    def minimise_loss(self, residual: Residual, steps: int, hold_points: bool = False) -> None:
        """Minimise the loss, with a fixed Gaussian prior on each cell's parameters."""
        cells, shared = self.values
        update_cells, update_shared = _create_adam(cells), _create_adam(shared)
        cell_rates = np.full(cells.shape[1], CONFIG.learning_rate, np.float32)
        shared_rates = self.shared_rates.copy()
        if not self.model.kernel.product:
            # Under a distance kernel the points cannot absorb A, so A may need a large rotation.
            shared_rates[:, self.model.matrix] = CONFIG.rotation_rate
        if hold_points:
            cell_rates[: self.model.coordinates] = shared_rates[:, self.model.matrix] = 0
            shared_rates[:, 0] = CONFIG.gain_rate
        for step in range(steps):
            total, decay = self.compute_gradient(residual), min(1, 2 * (1 - step / steps))
            update_cells(
                total.cells + cells / self.variances.astype(np.float32), decay * cell_rates
            )
            update_shared(total.shared, decay * shared_rates)

    def sample_langevin(self, steps: int) -> Iterator[Parameters]:
        """Run Langevin dynamics on the cells' parameters, and yield draws periodically.

        The shared parameters and the prior covariance are updated by stochastic EM. The covariance
        shrinks unused axes and captures the correlation of sending and receiving points.
        """
        (cells, shared), trends = self.values, self.data.trends
        update_shared, velocity = _create_adam(shared), np.zeros_like(cells)
        tuner = _StepSizeTuner(self)
        ends, width = _schedule_draws(steps, cells.size)
        mean = Parameters(*map(np.zeros_like, self.values))
        for step in range(steps):
            residuals = cells - CONFIG.trend_fraction * trends @ (trends.T @ cells)
            scatter = cells.T @ residuals + CONFIG.prior_cell_count * np.diag(self.variances)
            precision = np.linalg.inv(scatter / (len(cells) + CONFIG.prior_cell_count)).astype(
                np.float32
            )
            total = self.compute_gradient(losses.differentiate_likelihood)
            if step % CONFIG.probe_interval == 0:
                size = tuner.compute_step_sizes(
                    total.cells, precision, 1 if step else CONFIG.initial_probes
                )
                noise, limit = np.sqrt(2 * (1 - CONFIG.momentum) * size), 4 * np.sqrt(size)
            velocity *= CONFIG.momentum
            velocity -= size * (total.cells + residuals @ precision)
            velocity += noise * self.rng.standard_normal(cells.shape, np.float32)
            # Four standard deviations: this only prevents divergence.
            cells += np.clip(velocity, -limit, limit, out=velocity)
            update_shared(total.shared, self.shared_rates / (1 + step / 20) ** 0.5)
            if any(0 <= end - step < width for end in ends):
                for part, value in zip(mean, self.values, strict=True):
                    part += value / width
            if step in ends:
                yield mean
                mean = Parameters(*map(np.zeros_like, self.values))


class _StepSizeTuner:
    """Estimates per-parameter step sizes, bounded by the scaled Hessian's largest eigenvalue."""

    def __init__(self, fit: _Fit) -> None:
        self.fit, self.probe_count = fit, 0
        self.information = np.zeros_like(fit.values.cells)
        self.top_eigenvector = fit.rng.standard_normal(self.information.shape, np.float32)

    def compute_step_sizes(
        self, gradient: np.ndarray, precision: np.ndarray, probes: int
    ) -> np.ndarray:
        fit, cells = self.fit, self.fit.values.cells
        for _ in range(probes):
            self.probe_count = min(self.probe_count + 1, CONFIG.initial_probes)
            squares = (
                fit.compute_gradient(partial(losses.sample_curvature_probe, rng=fit.rng)).cells ** 2
            )
            self.information += (squares - self.information) / self.probe_count
        # A cell's level times a parameter's level, which a few noisy probes can estimate.
        columns = self.information.mean(axis=0) + 1e-9
        rows = (self.information / columns).mean(axis=1)
        scale = (np.outer(rows, columns) + precision.diagonal()) ** -0.5
        # Power iteration on the scaled Hessian, by differences of the gradient.
        for _ in range(probes):
            perturbation = scale * self.top_eigenvector / np.linalg.norm(self.top_eigenvector)
            cells += perturbation
            change = fit.compute_gradient(losses.differentiate_likelihood).cells - gradient
            cells -= perturbation
            self.top_eigenvector = scale * (change + perturbation @ precision)
        return (
            min(
                CONFIG.max_step,
                CONFIG.max_step_curvature / float(np.linalg.norm(self.top_eigenvector)),
            )
            * scale**2
        )


def _schedule_draws(steps: int, parameter_count: int) -> tuple[range, int]:
    """Return the steps at which a draw is kept, and the number of steps averaged in each.

    Where memory allows few draws, each is an average. Averaging reduces their variance, so the
    width is independent of `steps`: a short run's calibration must hold for a long one.
    """
    draws, settled = (
        min(CONFIG.max_draws, max(1, CONFIG.max_stored_values // parameter_count)),
        int((1 - CONFIG.burn_in_fraction) * steps),
    )
    width = min(CONFIG.max_draws // draws, settled)
    stride = max(width, settled // draws)
    return range(steps - 1, steps - 2 - settled + width, -stride)[:draws], width


def _create_adam(values: np.ndarray) -> Callable[[np.ndarray, np.ndarray | float], None]:
    """Return a function that applies one Adam step to `values`, given a gradient and a rate."""
    first, second, steps = np.zeros_like(values), np.zeros_like(values), 0

    def apply_step(gradient: np.ndarray, rate: np.ndarray | float) -> None:
        nonlocal steps
        steps += 1
        first[:] += 0.2 * (gradient - first)
        second[:] += 0.05 * (gradient**2 - second)
        unbiased = (1 - 0.95**steps) ** 0.5 / (1 - 0.8**steps)
        values[:] -= rate * unbiased * first / (np.sqrt(second) + 1e-6)

    return apply_step


def _initialise_parameters(
    model: Model, data: TrainingData, rng: np.random.Generator
) -> Parameters:
    """Initialise the points from the leading eigenvectors, and the curve from the link rates."""
    cell_count, size = data.adjacency.shape[0], model.dimensions
    values = model.allocate_parameters(cell_count)
    basis = rng.standard_normal((cell_count, min(2 * size + 4, cell_count)), np.float32)
    for _ in range(4):
        for _ in range(4):
            basis = data.adjacency @ basis
        basis = linalg.qr(basis, mode="economic", check_finite=False)[0]
    eigenvalues, axes = np.linalg.eigh(basis.T @ (data.adjacency @ basis))
    # A negative eigenvalue means that unlike cells link, which only a product can express. The
    # first eigenvector is the degrees.
    ranked = np.argsort(-np.abs(eigenvalues[:-1]) if model.kernel.product else -eigenvalues[:-1])
    chosen = np.resize(ranked, size)
    points = basis @ axes[:, chosen] * (0.5 * cell_count**0.5 * np.abs(eigenvalues[chosen]))
    values.cells[:, : model.coordinates] = np.tile(points, model.spaces)
    values.cells[:, : model.coordinates] += rng.normal(0, 0.05, (cell_count, model.coordinates))
    values.shared[:, 0] = 1
    if model.kernel.mapped:
        signs = np.copysign(1, eigenvalues[chosen]) if model.kernel.product else np.ones(size)
        values.shared[:, model.matrix] = np.diag(signs).ravel()
    for index, batches in enumerate(data.batches):
        linked, expected = np.full((2, model.knots), [[0.01], [1.0]])
        for batch in batches:
            knot, odds = (
                np.rint(batch.knot_position).astype(int),
                model.compute_log_odds(values, index, batch),
            )
            linked += np.bincount(knot, batch.linked, model.knots)
            expected += np.bincount(
                knot, (1 - batch.linked) * np.exp(odds.clip(-20, 20)), model.knots
            )
        values.shared[index, model.curve] = np.log(linked / expected)
    return values


def _normalise_adjacency(circuit: Circuit) -> sparse.csr_array:
    """Return the symmetric adjacency matrix with regularised degree normalisation."""
    graph = circuit.partner_graph.astype(np.float32)
    degrees = graph.sum(axis=1)
    # Adding the mean degree keeps cells with few links from taking the leading eigenvectors.
    scale = sparse.diags_array((degrees + degrees.mean() + 1e-9) ** -0.5)
    return sparse.csr_array(scale @ graph @ scale)


def _build_trend_basis(positions: np.ndarray) -> np.ndarray:
    """Return an orthonormal polynomial basis in the ranks of `positions`."""
    ranks = pd.DataFrame(positions[:, np.ptp(positions, axis=0) > 0]).rank(pct=True).to_numpy()
    polynomials = np.polynomial.legendre.legvander(2 * ranks - 1, CONFIG.max_trend_degree)
    axes = np.arange(ranks.shape[1])
    columns = [np.ones(len(positions))]
    for degree in range(1, CONFIG.max_trend_degree + 1):
        exponents = [p for p in product(range(degree + 1), repeat=len(axes)) if sum(p) == degree]
        if (len(columns) + len(exponents)) * CONFIG.cells_per_trend > len(positions):
            break
        columns += [polynomials[:, axes, powers].prod(axis=1) for powers in exponents]
    return linalg.orth(np.column_stack(columns)).astype(np.float32)
