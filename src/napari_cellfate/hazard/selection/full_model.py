"""The fit with all candidate features, which initialises selection and the refit."""

from dataclasses import dataclass, replace

import numpy as np

from napari_cellfate.common.errors import format_list
from napari_cellfate.common.runner import Runner
from napari_cellfate.hazard.design.matrix import Design
from napari_cellfate.hazard.design.term_builder import reject_feature
from napari_cellfate.hazard.glm.quadratic import (
    Quadratic,
    build_quadratic_approximation,
    invert_submatrix,
)

WEAK_RIDGE = 0.1
"""A prior worth a tenth of an event, which only keeps a weight finite."""
FEATURE_PRECISION = 1.0
"""Prior precision before selection: each feature changes the rate by about its mean, however many
rings share the effect. Otherwise, with few events, irrelevant rings would fit noise.
"""
COLLINEARITY_TOLERANCE = 1e-5
"""A column is collinear if earlier columns leave less than this fraction of its variance."""
SMOOTHING_ITERATIONS = 15
MIN_THINNED_ROWS = 60_000
THINNED_ROWS_PER_EVENT = 25
"""With this many rows for each event, a standard error is about 2% above that from all rows."""


@dataclass(frozen=True, eq=False)
class FullModel:
    theta: np.ndarray
    quadratic: Quadratic
    """At `theta`, with each curve's smoothness in its ridge."""
    estimable: np.ndarray
    """The mask of the features that are not collinear with earlier ones."""
    notes: tuple[str, ...]
    """One note for each collinear feature that was dropped."""
    profile_scores: np.ndarray | None = None
    """Each feature's normal score against the random effects that fit best without contagious
    features: NaN for the other features, and None if no random effect is supported."""
    other_links: tuple[tuple[Design, FullModel], ...] | None = None
    """The same model under each other link, if those were already fitted."""


def fit_full_model(design: Design, runner: Runner) -> FullModel:
    """Fit all estimable features with a ridge prior, and estimate the smoothness of each curve."""
    runner.report("Fitting all features")
    thinned = thin_design(design)
    problem = replace(
        thinned.build_problem(build_initial_ridge(design), runner), random_effects=None
    )
    quadratic = build_quadratic_approximation(problem, problem.build_null_parameters())
    estimable = np.ones(len(design.features), bool)
    notes = []
    while collinear := _find_collinear_feature(
        design, quadratic, design.get_column_mask(estimable)
    ):
        feature, reason = collinear
        notes.append(reject_feature(design.settings, design.features[feature], reason))
        estimable[feature] = False
    used = design.get_column_mask(estimable)
    ridge, factors = _estimate_smoothness(design, quadratic, used).ridge, np.where(used, 0, np.inf)
    theta = thinned.build_problem(ridge, runner).fit_parameters(factors)
    if thinned is not design:
        theta = design.build_problem(ridge, runner).fit_parameters(factors, theta)
    return FullModel(theta, expand_full_model(design, theta, used, runner), estimable, tuple(notes))


def thin_design(design: Design) -> Design:
    """Return a large `design` with a sample of its non-events, for starting values and checks."""
    row_count, event_count = design.strata[["rows", "events"]].sum()
    step = int(row_count // (THINNED_ROWS_PER_EVENT * event_count))
    if row_count < MIN_THINNED_ROWS or step < 2:
        return design
    strata = design.strata.assign(rows=design.strata["rows"] // step)
    return replace(design, row_store=design.row_store.thin_non_events(step), strata=strata)


def build_initial_ridge(design: Design) -> np.ndarray:
    """Return the prior precision of each column, before the smoothness of curves is estimated."""
    ridge = np.r_[0, np.full(design.column_count - 1, FEATURE_PRECISION)]
    for kernel, span in design.kernels.items():
        ridge[span] *= kernel.column_count
    for curve, spline_span in design.spline_spans.items():
        ridge[spline_span] *= curve.roughness
    return ridge


def expand_full_model(
    design: Design, theta: np.ndarray, used: np.ndarray, runner: Runner
) -> Quadratic:
    """Return the quadratic approximation at `theta`, with the smoothness that it favours."""
    problem = design.build_problem(build_initial_ridge(design), runner)
    return _estimate_smoothness(design, build_quadratic_approximation(problem, theta), used)


def _find_collinear_feature(
    design: Design, quadratic: Quadratic, used: np.ndarray
) -> tuple[int, str] | None:
    """Return the index of the first feature that earlier columns determine, and a reason."""
    linear = used.copy()
    for spline_span in design.spline_spans.values():
        linear[spline_span] = False
    for span in design.kernels.values() if design.settings.selection else ():
        # The penalty regularises collinear rings, so only the outermost disc is checked.
        linear[span.start : span.stop - 1] = False
    gram = quadratic.forms.sum(axis=0) + quadratic.prior
    gram /= quadratic.strata[:, -1].sum()
    columns = np.flatnonzero(linear)
    for index, column in enumerate(columns):
        earlier = columns[:index]
        block = gram[np.ix_(earlier, earlier)] + 1e-12 * np.eye(len(earlier))
        regression = np.linalg.solve(block, gram[earlier, column])
        if (
            column
            and gram[column, column] - regression @ gram[earlier, column] < COLLINEARITY_TOLERANCE
        ):
            feature = design.column_features[column]
            others = set(design.column_features[earlier[np.abs(regression) > 1e-3]]) - {-1, feature}
            names = format_list(f"'{design.features[other]}'" for other in sorted(others))
            reason = f"is collinear with {names or 'the baseline, or its rings with each other'}"
            return int(feature), reason
    return None


def _estimate_smoothness(design: Design, quadratic: Quadratic, used: np.ndarray) -> Quadratic:
    """Return `quadratic` with each curve's ridge chosen by marginal likelihood.

    Uses the Fellner–Schall update: effective degrees of freedom divided by roughness.
    """
    ridge = quadratic.ridge.copy()
    hessian, moment = quadratic.with_ridge(0 * ridge).build_total_system()
    for _ in range(SMOOTHING_ITERATIONS if design.spline_spans else 0):
        inverse = invert_submatrix(hessian + np.diag(ridge), used)
        variance, w = np.diag(inverse), inverse @ moment
        for curve, spline_span in design.spline_spans.items():
            degrees_of_freedom = (1 - ridge[spline_span] * variance[spline_span]).sum()
            roughness = max(curve.roughness @ w[spline_span] ** 2, 1e-12)
            ridge[spline_span] = curve.roughness * np.clip(
                degrees_of_freedom / roughness, WEAK_RIDGE, 1e6
            )
    return quadratic.with_ridge(ridge)
