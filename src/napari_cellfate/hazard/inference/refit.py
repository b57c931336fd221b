"""The final fit, with the bootstrap replicates of its kernels."""

from dataclasses import dataclass
from functools import partial
from itertools import compress

import numpy as np
from scipy.optimize import brentq
from scipy.special import stdtrit

from napari_cellfate.common.runner import Runner
from napari_cellfate.hazard.design.matrix import Design
from napari_cellfate.hazard.design.terms import Kernel
from napari_cellfate.hazard.glm.quadratic import (
    Quadratic,
    build_quadratic_approximation,
    invert_submatrix,
)
from napari_cellfate.hazard.glm.solver import NotConverged, Problem
from napari_cellfate.hazard.inference.spatial_kernels import (
    TopHat,
    fit_top_hat,
    select_step_penalty,
)
from napari_cellfate.hazard.selection.adaptive_lasso import Resampling, map_resamples
from napari_cellfate.hazard.selection.full_model import WEAK_RIDGE, FullModel
from napari_cellfate.hazard.selection.method import SelectionResult

MAX_VARIANCE = 1e4
"""A standardised weight with a larger variance is taken to have no finite maximum."""
UNSUPPORTED_KERNEL_DEGREES_OF_FREEDOM = 0.5
"""A kernel without evidence is shrunk to this many, or its rings add noise to other effects."""
MIN_LOSS_PER_EVENT = 0.05
"""A smaller loss indicates complete separation, under which the weights diverge."""


@dataclass(frozen=True, eq=False)
class Replicates:
    """The estimates in each resample, with the search for the kernels' shapes repeated."""

    fixed: np.ndarray
    """(resamples, columns) weights."""
    penalised: np.ndarray
    """As `fixed`, with the kernel steps penalised."""
    top_hats: np.ndarray
    """(resamples, kernels, 2): the radius and the weight of each searched top hat."""
    kernels: tuple[Kernel, ...]
    """The kernels whose top hat was searched for."""


@dataclass(frozen=True, eq=False)
class Unshrunk:
    """The estimates that kernels without evidence have under the weak prior alone."""

    columns: np.ndarray
    """The mask of those kernels' columns."""
    w: np.ndarray
    covariance: np.ndarray


@dataclass(frozen=True, eq=False)
class Model:
    """The refitted model."""

    design: Design
    problem: Problem
    selection: SelectionResult
    theta: np.ndarray
    """Unpenalised, but for the smoothness of curves and the features that are not reported."""
    penalised: np.ndarray
    """The columns' weights with the kernels' steps penalised."""
    quadratic: Quadratic
    covariance: np.ndarray
    top_hats: dict[Kernel, TopHat]
    replicates: Replicates | None
    unshrunk: Unshrunk

    @property
    def w(self) -> np.ndarray:
        return self.theta[: self.design.column_count]

    @property
    def used(self) -> np.ndarray:
        """The mask of the fitted columns."""
        return self.selection.used

    @property
    def selected(self) -> list[str]:
        """The features with strong evidence."""
        pairs = zip(self.design.features, self.selection.evidence, strict=True)
        return [name for name, evidence in pairs if evidence.grade == "strong"]

    @property
    def reported(self) -> list[str]:
        """The features whose effects are shown: those with evidence, or all that were named."""
        return list(compress(self.design.features, self.selection.reported))

    @property
    def critical_value(self) -> float:
        """The 97.5% quantile of Student's t for the effective number of groups."""
        return float(stdtrit(max(self.design.effective_groups - 1, 2), 0.975))

    def estimate_functionals(
        self, functionals: np.ndarray, w: np.ndarray, repeated: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the values of `functionals` at the weights `w`, and their 95% margins.

        A kernel that was shrunk is itself estimated without that shrinkage, so that its interval
        shows how large an effect the data allow.
        """
        values, errors = functionals @ w, self.compute_standard_errors(functionals, repeated)
        is_shrunk = ~functionals[:, ~self.unshrunk.columns].any(axis=1)
        own = functionals[is_shrunk]
        values[is_shrunk] = own @ self.unshrunk.w
        errors[is_shrunk] = np.sqrt(
            np.maximum((own @ self.unshrunk.covariance * own).sum(axis=1), 0)
        )
        return values, self.critical_value * errors

    def compute_standard_errors(
        self, functionals: np.ndarray, repeated: np.ndarray | None = None
    ) -> np.ndarray:
        """Return the standard errors of `functionals`, of shape (estimands, columns).

        `repeated` holds the estimands as re-estimated in each resample. The errors are scaled by
        the ratio of its spread to that of the fixed model in the same resamples, which cancels most
        Monte Carlo noise.
        """
        errors = np.sqrt(np.maximum((functionals @ self.covariance * functionals).sum(axis=1), 0))
        if self.replicates is None or repeated is None:
            return errors
        fixed = (self.replicates.fixed @ functionals.T).std(axis=0)
        return np.asarray(errors * (repeated.std(axis=0) + 1e-300) / (fixed + 1e-300))


def refit_model(
    design: Design, full_model: FullModel, selection: SelectionResult, runner: Runner
) -> Model:
    """Refit the columns of `selection` on all rows; raise `NotConverged` on separation."""
    runner.report("Refitting")
    settings, used, ridge = design.settings, selection.used, full_model.quadratic.ridge.copy()
    is_reported = np.r_[selection.reported, True][design.column_features]
    is_searched = settings.selection and design.specification.form.nested_rings
    ridge[is_reported] = 0
    for spline_span in design.spline_spans.values():
        ridge[spline_span] = full_model.quadratic.ridge[spline_span]
    searched = {k: s for k, s in design.kernels.items() if is_searched and is_reported[s.start]}
    for kernel, span in searched.items():
        ridge[span] = WEAK_RIDGE if kernel.column_count > 1 else 0
    weak_ridge, is_shrunk = ridge.copy(), np.zeros(design.column_count, bool)
    for span in design.kernels.values():
        if used[span].all() and not is_reported[span.start]:
            ridge[span] += _find_kernel_shrinkage(full_model.quadratic, used, span)
            is_shrunk[span] = True
    problem = design.build_problem(ridge, runner)
    theta = full_model.theta.copy()
    if not np.array_equal(used, design.get_column_mask(full_model.estimable)):
        hessian, moment = full_model.quadratic.build_total_system()
        theta[: design.column_count] = invert_submatrix(hessian, used) @ moment
    theta = problem.fit_parameters(np.where(used, 0, np.inf), theta, final=True)
    quadratic = build_quadratic_approximation(problem, theta)
    inverse, w = (
        invert_submatrix(quadratic.build_total_system()[0], used),
        theta[: design.column_count],
    )
    loss = problem.evaluate_loss(theta[None], np.ones(problem.group_count)).sum()
    separated = loss < MIN_LOSS_PER_EVENT * design.strata["events"].sum()
    if separated or np.diag(inverse).max() > MAX_VARIANCE or np.diag(inverse).min() < 0:
        raise NotConverged

    ndim = design.specification.geometry.ndim
    weak = quadratic.with_ridge(weak_ridge)
    weak_inverse = invert_submatrix(weak.build_total_system()[0], used)
    top_hats = {
        kernel: fit_top_hat(
            kernel,
            span,
            weak_inverse if is_shrunk[span.start] else inverse,
            w if kernel in searched else None,
            ndim,
        )
        for kernel, span in design.kernels.items()
        if used[span].any()
    }
    penalised, replicates = w, None
    if searched:
        resampling = Resampling(
            quadratic, design.column_features, used, settings.folds, settings.seed
        )
        factors, _ = select_step_penalty(resampling, searched, used, resampling.draw_folds(0))
        penalised = problem.fit_parameters(factors, theta)[: design.column_count]
        job = partial(_estimate_replicate, resampling, searched, ndim)
        values = map_resamples(job, settings.resamples, runner, "Estimating intervals")
        fixed, shrunk, hats = np.split(values, design.column_count * np.arange(1, 3), axis=1)
        replicates = Replicates(fixed, shrunk, hats.reshape(len(values), -1, 2), tuple(searched))
    covariance = quadratic.estimate_sandwich_covariance(used)[1]
    unshrunk = Unshrunk(is_shrunk, *weak.estimate_sandwich_covariance(used))
    return Model(
        design,
        problem,
        selection,
        theta,
        penalised,
        quadratic,
        covariance,
        top_hats,
        replicates,
        unshrunk,
    )


def _find_kernel_shrinkage(quadratic: Quadratic, used: np.ndarray, span: slice) -> float:
    """Return the added ridge that leaves the columns in `span` their few degrees of freedom."""
    covariance = invert_submatrix(quadratic.build_total_system()[0], used)[span, span]
    information = np.linalg.eigvalsh(np.linalg.inv(covariance))

    def compute_excess(ridge: float) -> float:
        return (information / (information + ridge)).sum() - UNSUPPORTED_KERNEL_DEGREES_OF_FREEDOM

    return float(brentq(compute_excess, 0, 4 * information.sum()))


def _estimate_replicate(
    resampling: Resampling, kernels: dict[Kernel, slice], ndim: int, resample: int
) -> np.ndarray:
    """Return the arrays of `Replicates` for one `resample`, concatenated into a vector."""
    fold_weights, used = resampling.draw_folds(resample), resampling.allowed
    form = resampling.quadratic.sum_forms(fold_weights.sum(axis=0))
    hessian, moment = resampling.quadratic.build_system(form)
    inverse = invert_submatrix(hessian, used)
    w = inverse @ moment
    penalised = select_step_penalty(resampling, kernels, used, fold_weights)[1]
    top_hats = [fit_top_hat(kernel, span, inverse, w, ndim) for kernel, span in kernels.items()]
    summaries = [value for hat in top_hats for value in (hat.radius, hat.functional @ w)]
    return np.concatenate((w, penalised, summaries))
