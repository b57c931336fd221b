"""The full model with random effects, fitted by alternating between rows and segments.

The random effects and their hyperparameters are optimised on the segments' totals, where the
weights enter linearly. The exact solver then refits the weights, and the totals are renewed.

A feature that counts earlier events nearby can stand in for the random effects, and the reverse.
So they are first chosen without such contagious features, and re-estimated with them only if one
of those then improves the fit.
"""

from dataclasses import dataclass, replace

import numpy as np

from napari_cellfate.common.runner import Runner
from napari_cellfate.hazard.design.matrix import Design
from napari_cellfate.hazard.glm.links.additive import VARIANCE_FLOOR
from napari_cellfate.hazard.glm.quadratic import (
    Quadratic,
    add_segment_sums,
    build_quadratic_approximation,
    iterate_working_rows,
)
from napari_cellfate.hazard.glm.solver import Problem
from napari_cellfate.hazard.hidden.hyperparameters import (
    optimise_hyperparameters,
    prune_components,
    select_components,
)
from napari_cellfate.hazard.hidden.posterior import Posterior, SegmentLikelihood, fit_posterior
from napari_cellfate.hazard.hidden.random_effects import RandomEffects, build_components
from napari_cellfate.hazard.selection.evidence import STRONG_SCORE
from napari_cellfate.hazard.selection.feature_tests import FeatureTests
from napari_cellfate.hazard.selection.full_model import FullModel, expand_full_model, thin_design
from napari_cellfate.hazard.selection.rate_multipliers import fit_other_links

MAX_ROUNDS = 4
CONVERGED_CHANGE = 5.0
"""Rounds stop once the log multipliers' squared change, summed over the events, is below this."""
MIN_RELEASE_GAIN = 0.25
"""A smaller gain in log likelihood from new hyperparameters is not worth another fit."""
RELATIVES_FEATURES = ("mother-state", "sister-state")


def find_contagious_features(design: Design) -> np.ndarray:
    """Return the mask of the features that describe the states or events of other cells."""
    names = {kernel.feature for kernel in design.kernels} | set(RELATIVES_FEATURES)
    mask = np.array(
        [n in names and n.partition("@")[0] != "density" for n in design.features], bool
    )
    return np.asarray(mask | design.main_effects @ mask)


def fit_random_effects(
    design: Design, full_model: FullModel, runner: Runner
) -> tuple[Design, FullModel]:
    """Add the random effects that the marginal likelihood supports, and refit the full model."""
    runner.report("Fitting the random effects")
    totals = design.strata[["events", "rows"]].sum()
    components = build_components(design.segments, totals["events"], int(totals["rows"]))
    contagious = find_contagious_features(design) & full_model.estimable
    used = design.get_column_mask(full_model.estimable)
    restricted = design.get_column_mask(full_model.estimable & ~contagious)
    problem = design.build_problem(full_model.quadratic.ridge, runner)
    theta = full_model.theta
    if contagious.any():
        theta = problem.fit_parameters(np.where(restricted, 0, np.inf), theta)
    offsets = np.zeros(components[0].design.shape[0])
    likelihood = _build_segment_likelihood(
        problem, theta, restricted, offsets, full_model.quadratic
    )
    posterior = select_components(likelihood, components, runner)
    if not posterior.means:
        return design, full_model

    fit = _MixedFit(design, full_model.quadratic.ridge, theta, posterior, likelihood, runner)
    fit.iterate_rounds(restricted, is_optimising=True)
    if contagious.any():
        # Under the wrong link, a contagious feature and the random effects stand in for each other.
        fits = [fit] + [
            _MixedFit(other, model.quadratic.ridge, model.theta, fit.posterior, likelihood, runner)
            for other, model in fit_other_links(design, runner)
        ]
        tests = [each.test_features(full_model.estimable) for each in fits]
        released = tests[0].released
        gain = released.bound - fit.posterior.bound
        best = max(tests, key=lambda test: test.bound)
        profile_scores = np.where(contagious, best.scores, np.nan)
        full_model = replace(full_model, profile_scores=profile_scores)
        if np.nanmax(profile_scores) < STRONG_SCORE or gain < MIN_RELEASE_GAIN:
            own, *others = (
                (test.design, replace(full_model, theta=each.theta, quadratic=test.quadratic))
                for each, test in zip(fits, tests, strict=True)
            )
            return own[0], replace(own[1], other_links=tuple(others))
        fit.posterior = prune_components(fit.likelihood, released, runner)
        if not fit.posterior.means:
            return fit.design, full_model
        fit.iterate_rounds(used, is_optimising=True)
    design, theta = fit.refit_weights(used), fit.theta
    quadratic = expand_full_model(design, theta, used, runner)
    return design, replace(full_model, theta=theta, quadratic=quadratic)


@dataclass(frozen=True, eq=False)
class _ProfileTest:
    design: Design
    quadratic: Quadratic
    released: Posterior
    """The posterior after the hyperparameters were re-estimated with the tested features."""
    scores: np.ndarray
    """Each square is the feature's statistic plus that of re-estimating the hyperparameters."""
    bound: float
    """The bound on the log marginal likelihood, comparable between links."""


@dataclass
class _MixedFit:
    """The state of the alternation. `posterior` was fitted to `likelihood`."""

    design: Design
    ridge: np.ndarray
    theta: np.ndarray
    posterior: Posterior
    likelihood: SegmentLikelihood
    runner: Runner

    def refit_weights(self, used: np.ndarray) -> Design:
        """Fit the `used` columns given the posterior, and return the design that includes it."""
        design = self.design.with_random_effects(
            RandomEffects(self.design.segments, self.posterior)
        )
        problem = design.build_problem(self.ridge, self.runner)
        self.theta = problem.fit_parameters(np.where(used, 0, np.inf), self.theta)
        return design

    def test_features(self, features: np.ndarray) -> _ProfileTest:
        """Fit `features` at the present hyperparameters, and test them against those."""
        used = self.design.get_column_mask(features)
        self.iterate_rounds(used, is_optimising=False)
        released = optimise_hyperparameters(self.likelihood, self.posterior, self.runner)
        design = self.refit_weights(used)
        quadratic = expand_full_model(design, self.theta, used, self.runner)
        scores = FeatureTests(design, self.theta, quadratic, self.runner).compute_scores(features)
        gain = released.bound - self.posterior.bound
        # The rows' likelihood replaces the segments', whose constant differs between links.
        problem = thin_design(design).build_problem(self.ridge, self.runner)
        loss = problem.evaluate_loss(self.theta[None], np.ones(problem.group_count)).sum()
        bound = released.bound - self.likelihood.evaluate_posterior(self.posterior) - loss
        return _ProfileTest(design, quadratic, released, np.sqrt(scores**2 + 2 * gain), bound)

    def iterate_rounds(self, used: np.ndarray, is_optimising: bool) -> None:
        """Alternate until the multipliers settle, optimising the hyperparameters if requested."""
        for index in range(MAX_ROUNDS):
            self.runner.report("Fitting the random effects", index / MAX_ROUNDS)
            problem = self.refit_weights(used).build_problem(self.ridge, self.runner)
            self.likelihood, posterior = _restart_posterior(
                problem, self.theta, used, self.posterior
            )
            if is_optimising:
                posterior = optimise_hyperparameters(self.likelihood, posterior, self.runner)
            self.posterior = posterior
            change = posterior.get_log_multipliers() - self.likelihood.offsets
            change -= np.average(change, weights=posterior.expected)
            if posterior.expected @ change**2 < CONVERGED_CHANGE:
                return


def _restart_posterior(
    problem: Problem, theta: np.ndarray, used: np.ndarray, posterior: Posterior
) -> tuple[SegmentLikelihood, Posterior]:
    """Expand `problem` at `theta`, and refit `posterior` there with its hyperparameters fixed."""
    quadratic = build_quadratic_approximation(replace(problem, random_effects=None), theta)
    offsets = posterior.get_log_multipliers()
    likelihood = _build_segment_likelihood(problem, theta, used, offsets, quadratic)
    unchanged = np.zeros(likelihood.x.shape[1])
    start = replace(posterior, weight_change=unchanged, expected=likelihood.expected)
    return likelihood, fit_posterior(likelihood, posterior.hyperparameters, start)


def _build_segment_likelihood(
    problem: Problem, theta: np.ndarray, used: np.ndarray, offsets: np.ndarray, quadratic: Quadratic
) -> SegmentLikelihood:
    """Sum the rows by segment. `quadratic` is near `theta`, with the random effects held fixed."""
    count, p = len(offsets), problem.column_count
    sums = np.zeros((count, p + 1), np.float32)
    expected, scores, divisor = np.zeros((3, count))
    for working in iterate_working_rows(problem, theta, np.zeros_like(quadratic.strata)):
        add_segment_sums(working, sums, expected)
        scale, segment = working.weight * working.sensitivity, working.rows.segment
        scores += np.bincount(segment, scale * (working.response - working.predictor), count)
        # The floor bounds the gradient of the log rate where an additive rate is near zero.
        floored = np.maximum(working.sensitivity, VARIANCE_FLOOR)
        divisor += np.bincount(segment, scale * floored, count)
    # The ridge leaves a small total score, which would reward an ever higher level of the field.
    scores -= expected * scores.sum() / expected.sum()
    # The last column scales all rates, which the strata's offsets would otherwise have to do.
    x = np.ones((count, used.sum() + 1), np.float32)
    np.divide(sums[:, :p][:, used], np.maximum(divisor, 1e-30)[:, None], out=x[:, :-1])
    between = (x.T @ (x * expected.astype(np.float32)[:, None])).astype(float)
    within = np.zeros_like(between)
    within[:-1, :-1] = quadratic.build_total_system()[0][np.ix_(used, used)] - between[:-1, :-1]
    # Rounding can leave small negative eigenvalues, and the last column may repeat the constant.
    values, vectors = np.linalg.eigh(within)
    within = vectors * np.maximum(values, 1e-5 * expected.sum()) @ vectors.T
    return SegmentLikelihood(
        expected + scores, expected, offsets, x, within, np.linalg.inv(within + between)
    )
