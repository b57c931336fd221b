"""Proximal Newton steps on the exact likelihood: single fits and lasso paths, for every link."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np

from napari_cellfate.common.errors import CellfateError
from napari_cellfate.common.runner import Runner
from napari_cellfate.hazard.glm.aggregation import AggregatedRows, aggregate_non_events
from napari_cellfate.hazard.glm.lasso import solve_lasso_path
from napari_cellfate.hazard.glm.likelihood import add_loss, compute_held_out_loss
from napari_cellfate.hazard.glm.links.base import Link
from napari_cellfate.hazard.glm.rows import Rows

PATH_TOLERANCE = 2e-3
"""In log likelihood; a weight is then within a twentieth of its standard error of the optimum."""
FINAL_TOLERANCE = 1e-10
SMOOTHING_WIDTH = 0.02
"""Half-width, relative to the mean rate, over which the kink of max(η, 0) is smoothed."""
SMOOTHING_SCHEDULE = (SMOOTHING_WIDTH, 2e-3, 2e-4, 2e-5)
ANCHOR_COUNT = 8

MAX_ITERATIONS = 200
DAMPING = 1e-6


class NotConverged(CellfateError):
    """The likelihood has no finite maximum, or the solver did not reach it."""

    def __init__(self) -> None:
        super().__init__(
            "The fit did not converge. A feature may separate the events from all other rows, or "
            "have extreme values. Leave out such features, or use fewer of them."
        )


class SegmentEffects(Protocol):
    """Fitted random effects on the log rate of each segment, which the exposures include."""

    @property
    def segment_means(self) -> np.ndarray: ...

    def fit_segments(self, sums: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return the (segments, columns) penalised least-squares fit to the weighted `sums`."""


@dataclass(frozen=True, eq=False)
class Problem:
    """The data and the priors. Parameters θ are the columns' weights, then the strata's offsets."""

    source: Iterable[Rows]
    link: Link
    group_count: int
    ridge: np.ndarray
    """The prior precision of each parameter."""
    column_count: int
    runner: Runner = field(default_factory=Runner)
    random_effects: SegmentEffects | None = None
    """The solver holds them fixed; the quadratic approximation profiles them out."""

    def build_null_parameters(self) -> np.ndarray:
        """Return the θ that gives every row the mean rate."""
        theta = np.zeros(len(self.ridge))
        theta[0] = self.link.null_predictor
        return theta

    def fit_parameters(
        self,
        factors: np.ndarray,
        start: np.ndarray | None = None,
        weights: np.ndarray | None = None,
        final: bool = False,
    ) -> np.ndarray:
        """Return θ under the penalty Σ factors |w|, to full precision if `final`."""
        solver = Solver(self)
        for smoothing_width in (
            SMOOTHING_SCHEDULE if final and self.link.is_piecewise_linear else (SMOOTHING_WIDTH,)
        ):
            tolerance = FINAL_TOLERANCE if final else PATH_TOLERANCE
            start = solver.solve_path(
                factors, np.ones(1), weights, start, smoothing_width, tolerance
            )[0]
        return np.asarray(start)

    def evaluate_loss(self, thetas: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return the (thetas, groups) unpenalised losses, multiplied by the group `weights`."""
        losses = (compute_held_out_loss(rows, weights, self.link, thetas) for rows in self.source)
        return sum(losses, np.zeros((len(thetas), self.group_count)))


class Solver:
    """A lasso path solver that caches the aggregated rows between paths, if the link has them."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.aggregated: AggregatedRows | None = None

    def solve_path(
        self,
        factors: np.ndarray,
        strengths: np.ndarray,
        weights: np.ndarray | None = None,
        start: np.ndarray | None = None,
        smoothing_width: float = SMOOTHING_WIDTH,
        tolerance: float = PATH_TOLERANCE,
    ) -> np.ndarray:
        """Return (strengths, parameters) solutions under strength × Σ factors |w|, warm-started."""
        problem = self.problem
        group_weights = np.ones(problem.group_count) if weights is None else weights
        theta = problem.build_null_parameters() if start is None else start.copy()
        theta[: len(factors)][np.isinf(factors)] = 0

        def solve_steps(source: Iterable[Rows], steps: np.ndarray, tolerance: float) -> np.ndarray:
            newton = _Newton(replace(problem, source=source), group_weights, smoothing_width, theta)
            return np.array([newton.minimise_loss(factors, step, tolerance) for step in steps])

        if not problem.link.is_piecewise_linear:
            return solve_steps(problem.source, strengths, tolerance)
        if self.aggregated is None:
            guesses = theta[None]
            if start is None:
                anchor_strengths = strengths[
                    np.unique(np.linspace(0, len(strengths) - 1, ANCHOR_COUNT).astype(int))
                ]
                guesses = solve_steps([aggregate_non_events(problem.source)], anchor_strengths, 1.0)
            self.aggregated = AggregatedRows(problem.source, guesses, SMOOTHING_WIDTH)
        while True:
            thetas = solve_steps([self.aggregated.rows], strengths, tolerance)
            if (expanded := self.aggregated.expand_working_set(thetas)) is None:
                return thetas
            self.aggregated, theta = expanded, thetas[0]


class _Newton:
    """Proximal Newton state. The Hessian is recomputed only when convergence slows."""

    def __init__(
        self, problem: Problem, weights: np.ndarray, smoothing_width: float, start: np.ndarray
    ):
        self.problem, self.weights, self.smoothing_width = problem, weights, smoothing_width
        self.theta = start
        self.loss, self.gradient = self._evaluate_loss(start, True)
        if not np.isfinite(self.loss):
            self.theta = problem.build_null_parameters()
            self.loss, self.gradient = self._evaluate_loss(self.theta, True)

    def _evaluate_loss(self, theta: np.ndarray, update_hessian: bool) -> tuple[float, np.ndarray]:
        """Return the loss and gradient at `theta`; recompute the Hessian if requested."""
        problem, p = self.problem, self.problem.column_count
        gradient = problem.ridge * theta
        loss = 0.5 * float(gradient @ theta)
        curvature = np.zeros((len(theta) if update_hessian else 0, p + 1))
        for rows in problem.source:
            problem.runner.check()
            loss += add_loss(
                rows, self.weights, problem.link, self.smoothing_width, theta, gradient, curvature
            )
        if update_hessian and np.isfinite(loss):
            # The strata's block is diagonal, so they are eliminated however many they are.
            diagonal = problem.ridge + DAMPING
            self.stratum_curvature = curvature[p:, p] + diagonal[p:]
            self.coupling = curvature[p:, :p] / self.stratum_curvature[:, None]
            self.hessian = curvature[:p, :p] - self.coupling.T @ curvature[p:, :p]
            self.hessian.flat[:: p + 1] += diagonal[:p]
        return loss, gradient

    def _update_bfgs(self, weight_step: np.ndarray, change: np.ndarray) -> None:
        """Apply a BFGS update to the Hessian for `weight_step` and the gradient `change`."""
        observed_change = change[: len(weight_step)] - change[len(weight_step) :] @ self.coupling
        predicted_change = self.hessian @ weight_step
        if observed_change @ weight_step > 0.2 * predicted_change @ weight_step > 0:
            self.hessian += np.outer(
                observed_change, observed_change / (observed_change @ weight_step)
            )
            self.hessian -= np.outer(
                predicted_change, predicted_change / (predicted_change @ weight_step)
            )

    def minimise_loss(self, factors: np.ndarray, strength: float, tolerance: float) -> np.ndarray:
        """Iterate with a line search until the predicted decrease is below `tolerance`."""
        p, strengths = len(factors), np.array([strength])
        costs = np.where(np.isinf(factors), 0, factors) * strength
        previous_gain = np.inf
        for _ in range(MAX_ITERATIONS):
            w, strata_gradient = self.theta[:p], self.gradient[p:]
            moment = self.hessian @ w - self.gradient[:p] + strata_gradient @ self.coupling
            weight_step = solve_lasso_path(self.hessian, moment, factors, strengths, w)[0] - w
            step = np.concatenate(
                (
                    weight_step,
                    -strata_gradient / self.stratum_curvature - self.coupling @ weight_step,
                )
            )
            penalty = costs @ np.abs(w)
            gain = penalty - costs @ np.abs(w + weight_step) - self.gradient @ step
            if gain < tolerance:
                return self.theta
            update_hessian, length = gain > 0.1 * previous_gain, 1.0
            while True:
                theta = self.theta + length * step
                loss, gradient = self._evaluate_loss(theta, update_hessian)
                decrease = self.loss + penalty - loss - costs @ np.abs(theta[:p])
                if decrease >= 0.1 * length * gain - 1e-13 * abs(loss) and np.isfinite(loss):
                    break
                update_hessian, length = True, length * (0.4 if length > 0.1 else 0.1)
                if length < 1e-14:
                    if gain < PATH_TOLERANCE:
                        return self.theta
                    raise NotConverged
            if not update_hessian:
                self._update_bfgs(length * weight_step, gradient - self.gradient)
            self.theta, self.loss, self.gradient, previous_gain = theta, loss, gradient, gain
        if previous_gain < PATH_TOLERANCE:
            return self.theta
        raise NotConverged
