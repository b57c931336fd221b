"""Which random effects the marginal likelihood supports, and their hyperparameters."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import block_diag

from napari_cellfate.common.runner import Runner
from napari_cellfate.hazard.hidden.component import MIN_SD, Component
from napari_cellfate.hazard.hidden.inherited_factor import InheritedFactor
from napari_cellfate.hazard.hidden.posterior import (
    Posterior,
    SegmentLikelihood,
    fit_posterior,
)

MIN_GAIN = 2.5
"""The gain in log marginal likelihood that keeps a component. With two hyperparameters and the
null on the boundary, chance exceeds it in about 3% of data sets."""
MIN_REPEATED_FRACTION = 0.05
"""Events recur if this fraction of them are not the first in their cell."""
MIN_PROBE_GAIN = 1.0
"""A probe's variance is two standard errors, so this is a score of about 1.5 standard errors."""
MAX_PROBE_SD = 0.8
GAIN_TOLERANCE = 0.1
"""The optimisation stops when the next step is predicted to gain less log likelihood."""
MAX_STEP = 1.0
MAX_EVALUATIONS = 20
MIN_INFORMATION = 0.5
"""This is added to the information on each hyperparameter, which can be nearly zero."""


def select_components(
    likelihood: SegmentLikelihood, components: Sequence[Component], runner: Runner
) -> Posterior:
    """Return the posterior of the `components` that the data support, at their best values.

    Only those whose probe improves on no random effect are optimised.
    """
    null = start = fit_posterior(likelihood, {})
    promising: dict[Component, np.ndarray] = {}
    for component in components:
        runner.check()
        best = max(_probe_component(likelihood, component, null), key=lambda each: each.bound)
        if best.bound > null.bound + MIN_PROBE_GAIN:
            promising, start = {**promising, **best.hyperparameters}, best
    start = fit_posterior(likelihood, promising) if len(promising) > 1 else start
    posterior = optimise_hyperparameters(likelihood, start, runner)
    posterior = _remove_uninherited_factor(likelihood, posterior, runner)
    return prune_components(likelihood, posterior, runner)


def _remove_uninherited_factor(
    likelihood: SegmentLikelihood, posterior: Posterior, runner: Runner
) -> Posterior:
    """Remove an inherited factor that neither relatives nor repeated events identify.

    With one event for each cell, a factor without any correlation only steepens the fall of the
    rate, which a smooth curve of time or age may need. So the correlation must gain `MIN_GAIN`.
    """
    present = dict(posterior.hyperparameters)
    factor = next((each for each in present if isinstance(each, InheritedFactor)), None)
    if factor is None:
        return posterior
    repeat_count = np.maximum(np.round(factor.transpose @ likelihood.events) - 1, 0).sum()
    if repeat_count >= MIN_REPEATED_FRACTION * likelihood.events.sum():
        return posterior
    uncorrelated = {**present, factor: np.array([present[factor][0], 0.0])}
    if posterior.bound - fit_posterior(likelihood, uncorrelated, posterior).bound >= MIN_GAIN:
        return posterior
    del present[factor]
    reduced = fit_posterior(likelihood, present, posterior)
    return optimise_hyperparameters(likelihood, reduced, runner)


def prune_components(
    likelihood: SegmentLikelihood, posterior: Posterior, runner: Runner
) -> Posterior:
    """Remove each component of `posterior` that gains less than `MIN_GAIN`."""
    while posterior.hyperparameters:
        present = posterior.hyperparameters
        reduced = [
            fit_posterior(likelihood, {c: h for c, h in present.items() if c != left}, posterior)
            for left in present
        ]
        best = max(reduced, key=lambda each: each.bound)
        if posterior.bound - best.bound >= MIN_GAIN:
            break
        posterior = optimise_hyperparameters(likelihood, best, runner)
    return posterior


def _probe_component(
    likelihood: SegmentLikelihood, component: Component, start: Posterior
) -> list[Posterior]:
    """Fit `component` at each of its probes, with a variance of two standard errors."""
    probes = []
    for shape, patch_count in component.list_probes(start.expected):
        variance = 2 * np.sqrt(2 * patch_count) / start.expected.sum()
        log_sd = np.log(np.clip(np.sqrt(variance), MIN_SD, MAX_PROBE_SD))
        hyperparameters = {component: np.array([log_sd, shape])}
        probes.append(fit_posterior(likelihood, hyperparameters, start))
    return probes


def optimise_hyperparameters(
    likelihood: SegmentLikelihood, start: Posterior, runner: Runner
) -> Posterior:
    """Maximise the bound over the hyperparameters of the components that `start` has.

    Each step is Fisher scoring with the approximate information, scaled by how the last step's
    change in the gradient compared with its prediction. A step that lowers the bound is shortened.
    """
    components, best = list(start.hyperparameters), start
    if not components:
        return start
    low, high = np.concatenate([c.bounds for c in components]).T
    gradient, scale = _compute_gradient(start), 1.0
    for _ in range(MAX_EVALUATIONS):
        runner.check()
        at, information = (
            np.concatenate(list(best.hyperparameters.values())),
            _sum_information(best),
        )
        free = np.flatnonzero(np.where(gradient > 0, at < high - 1e-9, at > low + 1e-9))
        step = np.zeros(len(at))
        step[free] = np.linalg.solve(scale * information[np.ix_(free, free)], gradient[free])
        if gradient @ step / 2 < GAIN_TOLERANCE:
            break
        for pair in step.reshape(-1, 2):
            # The score is nearly linear in the variance, so a step up is taken on that scale.
            pair *= np.log1p(2 * pair[0]) / (2 * pair[0]) if pair[0] > 0 else 1
            pair /= max(np.abs(pair).max() / MAX_STEP, 1)
        step = np.clip(at + step, low, high) - at
        values = dict(zip(components, (at + step).reshape(-1, 2), strict=True))
        trial = fit_posterior(likelihood, values, best)
        if trial.bound < best.bound:
            scale *= 3
            continue
        previous, gradient, best = gradient, _compute_gradient(trial), trial
        average = (information + _sum_information(trial)) / 2
        scale = np.clip((previous - gradient) @ step / (step @ average @ step), 0.5, 3)
    return best


def _compute_gradient(posterior: Posterior) -> np.ndarray:
    return np.concatenate([posterior.compute_gradient(c) for c in posterior.hyperparameters])


def _sum_information(posterior: Posterior) -> np.ndarray:
    """Return the block-diagonal approximate information of all hyperparameters."""
    blocks = (
        component.estimate_information(values, posterior.count_degrees_of_freedom(component))
        for component, values in posterior.hyperparameters.items()
    )
    information = block_diag(*blocks)
    return np.asarray(information + MIN_INFORMATION * np.eye(len(information)))
