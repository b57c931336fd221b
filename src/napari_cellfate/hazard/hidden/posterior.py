"""The Gaussian variational posterior of the random effects, for fixed hyperparameters.

With about one event for each random effect, the posterior mode is a poor summary: it biases any
feature that counts earlier events. The variational bound uses the posterior mean of the rate,
exp(m + v / 2), instead. Means are solved jointly; `coupling` approximates the joint covariance.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from napari_cellfate.hazard.hidden.component import Component, Factorisation
from napari_cellfate.hazard.hidden.conjugate_gradients import solve_conjugate_gradients
from napari_cellfate.hazard.hidden.coupling import (
    Hyperparameters,
    factorise_components,
    get_exact_component,
)

LAST_STEP_GAIN = 0.3
"""Newton's method stops after a step that gains less log likelihood; the next gains far less."""
NEWTON_TOLERANCE = 3e-3
MAX_NEWTON_STEPS = 12
MAX_LOG_RATE_STEP = 2.0
DIFFERENCE_STEP = 1e-5


@dataclass(frozen=True, eq=False)
class SegmentLikelihood:
    """The log likelihood as a Poisson model of the segments, expanded at the fitted weights.

    With t the random effects and δ a change of the weights, it is
    Σ [events t + expected xδ − expected exp(xδ + t − offsets)] − ½ δᵀ `within_hessian` δ.
    """

    events: np.ndarray
    expected: np.ndarray
    offsets: np.ndarray
    """The log rate multipliers that `expected` already includes."""
    x: np.ndarray
    """(segments, columns) gradient of the log of `expected` in the weights."""
    within_hessian: np.ndarray
    """The information on the weights that the segments' totals do not carry, with their prior."""
    inverse_hessian: np.ndarray
    """The inverse of all the information on the weights."""

    def evaluate_posterior(self, posterior: Posterior) -> float:
        """Return the log likelihood at the mean rate multipliers and weights of `posterior`."""
        change = posterior.weight_change
        by_weights = self.expected @ (self.x @ change) - change @ self.within_hessian @ change / 2
        by_effects = self.events @ posterior.get_log_multipliers() - posterior.expected.sum()
        return float(by_weights + by_effects)


@dataclass(frozen=True, eq=False)
class Posterior:
    hyperparameters: Hyperparameters
    means: Mapping[Component, np.ndarray]
    """(nodes,) posterior means of each component."""
    factorisations: Mapping[Component, Factorisation]
    weight_change: np.ndarray
    expected: np.ndarray
    """(segments,) expected event counts."""
    bound: float
    """The lower bound on the log marginal likelihood, up to a constant."""

    def get_log_multipliers(self) -> np.ndarray:
        """Return the log of each segment's posterior mean rate multiplier."""
        parts = (c.design @ m + self.factorisations[c].variances / 2 for c, m in self.means.items())
        return sum(parts, np.zeros(len(self.expected)))

    def count_degrees_of_freedom(self, component: Component) -> float:
        return float(self.expected @ self.factorisations[component].variances)

    def compute_gradient(self, component: Component) -> np.ndarray:
        """Differentiate the bound in the hyperparameters of `component`."""
        mean, at = self.means[component], self.hyperparameters[component]
        moments = self.factorisations[component].traces + [
            mean @ (m @ mean) for m in component.basis
        ]
        steps = DIFFERENCE_STEP * np.array([[1, 0], [0, 1], [-1, 0], [0, -1]])
        priors = (component.compute_prior(at + step) for step in steps)
        values = np.array([log_determinant - c @ moments for c, log_determinant in priors]) / 2
        gradient = (values[:2] - values[2:]) / (2 * DIFFERENCE_STEP)
        return np.asarray(gradient + np.array([0, self.factorisations[component].shape_gradient]))


class Block(NamedTuple):
    """One diagonal block of the system H = diag(Q) + Zᵀ Λ Z."""

    multiply: Callable[[np.ndarray], np.ndarray]
    """By Z."""
    multiply_transpose: Callable[[np.ndarray], np.ndarray]
    solve: Callable[[np.ndarray], np.ndarray]
    multiply_prior: Callable[[np.ndarray], np.ndarray]


def build_blocks(
    hyperparameters: Hyperparameters, weights: np.ndarray
) -> tuple[list[Block], dict[Component, Factorisation], float]:
    """Return the blocks, their factorisations, and the log of det(prior) / det(posterior)."""
    factorisations, blocks, log_ratio = factorise_components(hyperparameters, weights), [], 0.0
    for component, values in hyperparameters.items():
        coefficients, log_determinant = component.compute_prior(values)
        prior, posterior = component.build_prior_precision(coefficients), factorisations[component]
        blocks.append(
            Block(component.design.dot, component.transpose.dot, posterior.solve, prior.dot)
        )
        log_ratio += log_determinant - posterior.log_determinant
    return blocks, factorisations, log_ratio


def solve_blocks(
    blocks: Sequence[Block], exact_index: int, weights: np.ndarray, targets: Sequence[np.ndarray]
) -> list[np.ndarray]:
    """Solve H x = `targets`, each of which has the shape (nodes, 1).

    The block at `exact_index` must have an exact `solve`. It is eliminated, and conjugate
    gradients solve for the other blocks.
    """
    exact, exact_target, weights = blocks[exact_index], targets[exact_index], weights[:, None]
    if len(blocks) == 1:
        return [exact.solve(exact_target)]
    indices = [index for index in range(len(blocks)) if index != exact_index]
    bounds = np.cumsum([0, *(len(targets[index]) for index in indices)])
    parts = [(blocks[index], slice(*bounds[k : k + 2])) for k, index in enumerate(indices)]

    def multiply_designs(values: np.ndarray) -> np.ndarray:
        return np.asarray(weights * sum(block.multiply(values[span]) for block, span in parts))

    def multiply_complement(values: np.ndarray) -> np.ndarray:
        fitted = multiply_designs(values)
        fitted -= weights * exact.multiply(exact.solve(exact.multiply_transpose(fitted)))
        return np.concatenate(
            [b.multiply_transpose(fitted) + b.multiply_prior(values[span]) for b, span in parts]
        )

    absorbed = weights * exact.multiply(exact.solve(exact_target))
    solution = solve_conjugate_gradients(
        multiply_complement,
        lambda values: np.concatenate([block.solve(values[span]) for block, span in parts]),
        np.concatenate([targets[k] - blocks[k].multiply_transpose(absorbed) for k in indices]),
        NEWTON_TOLERANCE,
    )
    solutions = [solution[span] for _, span in parts]
    remainder = exact_target - exact.multiply_transpose(multiply_designs(solution))
    solutions.insert(exact_index, exact.solve(remainder))
    return solutions


def fit_posterior(
    likelihood: SegmentLikelihood, hyperparameters: Hyperparameters, start: Posterior | None = None
) -> Posterior:
    """Maximise the bound over the posterior and the weights, from `start` where it is given."""
    components, x = list(hyperparameters), likelihood.x
    exact_index = components.index(get_exact_component(components)) if components else 0
    known = start.means if start else {}
    means = [known.get(c, np.zeros(c.design.shape[1])) for c in components]
    means.append(start.weight_change if start else np.zeros(x.shape[1]))
    expected = start.expected if start else likelihood.expected
    # The vectors are cast, as otherwise the float32 matrix would be, on every product.
    weight_block = Block(
        lambda values: x @ values.astype(x.dtype),
        lambda values: x.T @ values.astype(x.dtype),
        partial(np.matmul, likelihood.inverse_hessian),
        partial(np.matmul, likelihood.within_hessian),
    )
    linear_terms = [
        *(c.transpose @ likelihood.events for c in components),
        weight_block.multiply_transpose(likelihood.expected),
    ]
    for _ in range(MAX_NEWTON_STEPS):
        site_weights = expected
        blocks, factorisations, log_ratio = build_blocks(hyperparameters, site_weights)
        blocks.append(weight_block)
        variances = sum((each.variances for each in factorisations.values()), np.zeros(len(x)))
        log_rate = sum(block.multiply(mean) for block, mean in zip(blocks, means, strict=True))
        log_rate = log_rate + variances / 2 - likelihood.offsets
        expected = likelihood.expected * np.exp(log_rate)
        gradients = [
            (linear - block.multiply_transpose(expected) - block.multiply_prior(mean))[:, None]
            for linear, block, mean in zip(linear_terms, blocks, means, strict=True)
        ]
        steps = [step[:, 0] for step in solve_blocks(blocks, exact_index, site_weights, gradients)]
        change = sum(block.multiply(step) for block, step in zip(blocks, steps, strict=True))
        length = min(1, MAX_LOG_RATE_STEP / max(float(np.max(change)), 1e-12))
        means = [mean + length * step for mean, step in zip(means, steps, strict=True)]
        expected = expected * np.exp(length * change)
        gain = (
            sum(gradient[:, 0] @ step for gradient, step in zip(gradients, steps, strict=True)) / 2
        )
        if gain < LAST_STEP_GAIN and length == 1:
            break
    bound = site_weights @ variances / 2 - expected.sum()
    bound += log_ratio / 2
    for linear, block, mean in zip(linear_terms, blocks, means, strict=True):
        bound += mean @ (linear - block.multiply_prior(mean) / 2)
    return Posterior(
        hyperparameters,
        dict(zip(components, means, strict=False)),
        factorisations,
        means[-1],
        expected,
        float(bound),
    )
