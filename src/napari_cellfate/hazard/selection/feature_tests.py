"""Wald and score tests of whole features on the quadratic approximation, as normal scores."""

from functools import cached_property

import numpy as np
from scipy.special import fdtrc, ndtri, stdtr

from napari_cellfate.common.runner import Runner
from napari_cellfate.hazard.design.matrix import Design
from napari_cellfate.hazard.glm.quadratic import (
    Quadratic,
    build_quadratic_approximation,
    invert_submatrix,
)
from napari_cellfate.hazard.glm.solver import NotConverged

SINGLE_COLUMN_WEIGHT = 0.7
"""The fraction of the significance level that tests of single columns get. Most effects are close
to one slope or one disc; joint tests get the rest, for curves and for kernels that change sign."""
SPLINE_ORDERS = (0, 1, 3, 100)
"""The joint tests add this many of each curve's smoothest spline columns."""
RETENTION_SCORE = 1.96
"""Backward elimination removes the features whose score is lower."""
MAX_REFITTED_EVENTS = 300
MIN_REFITTED_EFFECT_SD = 0.3
MAX_REFITTED_SCORE = 6.0
"""A Wald test understates a large effect that rests on few events, such as a rate of zero in young
cells. A feature within these three limits therefore also gets a score test, at a fit without it."""


class FeatureTests:
    """Tests of each feature, adjusted for any set of other features."""

    def __init__(
        self, design: Design, theta: np.ndarray, quadratic: Quadratic, runner: Runner
    ) -> None:
        """`quadratic` is the approximation at the fitted `theta`."""
        self._design, self._theta, self._quadratic = design, theta, quadratic
        self._problem = design.build_problem(quadratic.ridge, runner)
        self._spline_order = np.zeros(design.column_count, int)
        for span in design.spline_spans.values():
            self._spline_order[span] = 1 + np.arange(span.stop - span.start)
        self._is_single = self._spline_order == 0
        for span in design.kernels.values():
            # A disc as wide as all rings shows no range, and is a proxy for the whole region.
            if design.settings.selection and span.stop - span.start > 2:
                self._is_single[span.stop - 1] = False

    def compute_scores(self, features: np.ndarray) -> np.ndarray:
        """Return the score of each feature in the mask `features`, given the others; else 0."""
        scores = self._compute_wald_scores(self._quadratic, features)
        if self._design.strata["events"].sum() <= MAX_REFITTED_EVENTS:
            for feature in np.flatnonzero(features & (scores < MAX_REFITTED_SCORE)).tolist():
                if self._effect_sds[feature] > MIN_REFITTED_EFFECT_SD:
                    scores[feature] = max(scores[feature], self._test_at_null(features, feature))
        return scores

    @cached_property
    def _effect_sds(self) -> np.ndarray:
        """The standard deviation of each feature's contribution to η."""
        design = self._design
        owned = design.column_features[:, None] == np.arange(len(design.features))
        weights = (self._theta[: design.column_count, None] * owned).astype(np.float32)
        return np.concatenate([rows.x @ weights for rows in design.row_store]).std(axis=0)

    def _test_at_null(self, features: np.ndarray, feature: int) -> float:
        """Return the score test of `feature`, given the other `features`."""
        design = self._design
        others = design.get_column_mask(features) & (design.column_features != feature)
        try:
            theta = self._problem.fit_parameters(np.where(others, 0, np.inf), self._theta)
        except NotConverged:
            return 0.0
        quadratic = build_quadratic_approximation(self._problem, theta)
        return float(self._compute_wald_scores(quadratic, features)[feature])

    def _compute_wald_scores(self, quadratic: Quadratic, features: np.ndarray) -> np.ndarray:
        design, forms, p = self._design, quadratic.forms, self._design.column_count
        hessian, moment = quadratic.build_total_system()
        inverse = invert_submatrix(hessian, design.get_column_mask(features))
        w = inverse @ moment
        group_scores = forms[:, p, :p] - forms[:, :p, :p] @ w
        prior = quadratic.prior[:p, :p] + np.diag(quadratic.ridge)
        scores = np.zeros(len(features))
        for feature in np.flatnonzero(features):
            columns = np.flatnonzero(design.column_features == feature)
            precision = np.linalg.inv(inverse[np.ix_(columns, columns)])
            # This maps a gradient to its part that the other features cannot absorb.
            projection = inverse[:, columns] @ precision
            own_ridge = np.diag(quadratic.ridge[columns])
            projected = group_scores @ projection
            robust = projected.T @ projected + projection.T @ prior @ projection - own_ridge
            # The jitter covers float32 rounding, which can leave the difference indefinite.
            # It is per column, as a straight curve has a spline ridge far above its slope's weight.
            jitter = np.diag(1e-6 + 1e-5 * np.diag(precision))
            information = precision - own_ridge + jitter
            p_value = self._test_columns(columns, precision @ w[columns], information, robust)
            scores[feature] = -ndtri(np.clip(np.nan_to_num(p_value, nan=1.0), 1e-300, 1) / 2)
        return scores

    def eliminate_features(self, features: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """Return each score once the weaker features that lack support are removed.

        `scores` are those of `compute_scores(features)`. A removed feature keeps its last score.
        """
        features, scores = features.copy(), scores.copy()
        while features.sum() > 1:
            # A main effect stays for as long as its interaction does.
            removable = np.where(features & ~(features @ self._design.main_effects), scores, np.inf)
            if removable.min() >= RETENTION_SCORE:
                break
            features[removable.argmin()] = False
            scores[features] = self.compute_scores(features)[features]
        return scores

    def _test_columns(
        self, columns: np.ndarray, gradient: np.ndarray, information: np.ndarray, robust: np.ndarray
    ) -> float:
        """Return the weighted Bonferroni p-value of the single-column and joint tests.

        The variance of `gradient` is the larger of `information` and its cluster-robust estimate.
        """
        degrees_of_freedom = max(self._design.effective_groups - 1, 2)
        single = np.flatnonzero(self._is_single[columns])
        variances = np.maximum(np.diag(information), np.diag(robust))[single]
        tail = stdtr(degrees_of_freedom, -np.abs(gradient[single] / np.sqrt(variances)).max())
        # Efron's (1997) length formula bounds the maximum of correlated scores, such as discs'.
        scale = np.sqrt(np.diag(information))[single]
        correlations = information[single[:-1], single[1:]] / (scale[:-1] * scale[1:])
        angles = np.arccos(np.abs(correlations).clip(max=1))
        crossings = np.exp(-(ndtri(max(tail, 1e-300)) ** 2) / 2) * angles / np.pi
        single_p = 2 * tail + np.minimum(crossings, 2 * tail).sum()
        subsets = {tuple(np.flatnonzero(self._spline_order[columns] <= k)) for k in SPLINE_ORDERS}
        joint_p = []
        for subset in (list(each) for each in subsets if len(each) > 1):
            inverse = np.linalg.inv(information[np.ix_(subset, subset)])
            dispersion = max((inverse * robust[np.ix_(subset, subset)]).sum() / len(subset), 1)
            statistic = gradient[subset] @ inverse @ gradient[subset] / dispersion
            joint_p.append(fdtrc(len(subset), degrees_of_freedom, max(statistic, 0) / len(subset)))
        if not joint_p:
            return float(single_p)
        joint_weight = (1 - SINGLE_COLUMN_WEIGHT) / len(joint_p)
        return float(min(single_p / SINGLE_COLUMN_WEIGHT, min(joint_p) / joint_weight))
