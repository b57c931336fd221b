"""The two regressions of the linker's model. Each update is one maximisation step of EM."""

from collections.abc import Sequence
from math import lgamma

import numpy as np
from scipy.special import expit, logit

from napari_cellfate.common.jit import jit

DEGREES_OF_FREEDOM = (2.0, 4.0, 8.0, 20.0)
HEAVY_TAILED_DEGREES = 4.0
MIN_WEIGHT = 0.01
MEAN_PRIOR_SD = 0.5
LOG_VARIANCE_PRIOR_SD = 1.0
LOGIT_PRIOR_SD = 2.0
MAX_LOGIT = 9.0


def stack_covariates(shape: tuple[int, ...], *columns: np.ndarray | float) -> np.ndarray:
    """Broadcast `columns`, each a scalar or per row or per component, to (*shape, columns)."""
    covariates = np.empty((*shape, len(columns)))
    for index, column in enumerate(columns):
        covariates.T[index] = np.transpose(column)
    return covariates


def _pad_prior(values: Sequence[float], count: int) -> np.ndarray:
    return np.r_[values, np.zeros(count - len(values))]


def _compute_log_kernel(distance: np.ndarray, degrees: float, ndim: int) -> np.ndarray:
    """Return the log density of a standard multivariate t at the squared `distance`."""
    constant = (
        lgamma((degrees + ndim) / 2) - lgamma(degrees / 2) - ndim / 2 * np.log(degrees * np.pi)
    )
    return constant - (degrees + ndim) / 2 * np.log(1 + distance / degrees)


@jit
def _compute_distances(
    rows: np.ndarray, values: np.ndarray, mean: np.ndarray, variance: np.ndarray
) -> np.ndarray:
    distance = np.zeros(len(rows))
    for index, row in enumerate(rows):
        for axis in range(values.shape[1]):
            distance[index] += (values[index, axis] - mean[row, axis]) ** 2 / variance[row, axis]
    return distance


class StudentRegression:
    """A multivariate t whose mean and log variance are linear in a detection's covariates.

    `mean` and `scale` give the prior's leading coefficients; the others are 0. The first scale
    covariate is the constant. Covariates have the shape (detections, components, coefficients).
    """

    def __init__(
        self, mean: Sequence[float], scale: float, min_scale: float, *, heavy_tailed: bool = False
    ) -> None:
        self._priors = (mean, [2 * np.log(scale)])
        self._min_variance, self.degrees = min_scale**2, HEAVY_TAILED_DEGREES
        self._fits_degrees = not heavy_tailed
        self._coefficients: list[np.ndarray] = []

    def set_covariates(self, for_mean: np.ndarray, for_scale: np.ndarray | None = None) -> None:
        """Set the covariates; without `for_scale` the variance is constant."""
        if for_scale is None:
            for_scale = np.ones((*for_mean.shape[:2], 1))
        self._covariates = (for_mean, for_scale)
        if not self._coefficients:
            counts = for_mean.shape[2], for_scale.shape[2]
            self._coefficients = list(map(_pad_prior, self._priors, counts, strict=True))
        self._compute_moments()

    def _compute_moments(self) -> None:
        self.mean, log_variance = (
            np.dot(covariates.reshape(-1, len(weights)), weights).reshape(covariates.shape[:2])
            for covariates, weights in zip(self._covariates, self._coefficients, strict=True)
        )
        self.variance = np.exp(log_variance) + self._min_variance

    def compute_log_density(
        self, rows: np.ndarray, values: np.ndarray, inflation: np.ndarray | None = None
    ) -> np.ndarray:
        """Evaluate `values` under the covariates of `rows`, with variances times `inflation`."""
        ndim = self.mean.shape[1]
        distance = _compute_distances(rows, values.reshape(-1, ndim), self.mean, self.variance)
        log_determinant = np.dot(np.log(self.variance), np.ones(ndim))[rows]
        if inflation is not None:
            inflated = np.flatnonzero(inflation > 1)
            distance[inflated] /= inflation[inflated]
            log_determinant[inflated] += ndim * np.log(inflation[inflated])
        return _compute_log_kernel(distance, self.degrees, ndim) - log_determinant / 2

    def update(self, rows: np.ndarray, values: np.ndarray, weights: np.ndarray) -> None:
        """Move the coefficients towards the posterior mode, given weighted observations."""
        ndim, kept = self.mean.shape[1], np.flatnonzero(weights > MIN_WEIGHT)
        rows, values, weights = rows[kept], values.reshape(-1, ndim)[kept], weights[kept]
        for_mean, for_scale = (
            covariates.take(rows, axis=0).reshape(-1, covariates.shape[2])
            for covariates in self._covariates
        )
        variance = self.variance.take(rows, axis=0)
        residual = values - self.mean.take(rows, axis=0)
        distance = (residual**2 / variance) @ np.ones(ndim)
        if self._fits_degrees and weights.sum() > 30:
            self.degrees = max(
                DEGREES_OF_FREEDOM, key=lambda df: weights @ _compute_log_kernel(distance, df, ndim)
            )
        precision = ((self.degrees + ndim) / (self.degrees + distance))[:, None] / variance
        information = (weights[:, None] * precision).ravel()
        step = self._solve_step(0, for_mean, information, information * residual.ravel())
        self._coefficients[0] += step
        residual -= (for_mean @ step).reshape(-1, ndim)
        score = weights[:, None] * (precision * residual**2 - 1) / 2
        efficiency = (self.degrees + ndim - 1) / (self.degrees + ndim + 2)
        step = self._solve_step(
            1, for_scale, np.repeat(weights, ndim) * efficiency / 2, score.ravel()
        )
        self._coefficients[1] += step / max(1, np.abs(step).max())
        self._compute_moments()

    def _solve_step(
        self, part: int, covariates: np.ndarray, information: np.ndarray, score: np.ndarray
    ) -> np.ndarray:
        current = self._coefficients[part]
        offset = current - _pad_prior(self._priors[part], len(current))
        prior_sd = (MEAN_PRIOR_SD, LOG_VARIANCE_PRIOR_SD)[part]
        return _solve_newton_step(covariates, information, score, offset, prior_sd)


def _solve_newton_step(
    covariates: np.ndarray,
    information: np.ndarray,
    score: np.ndarray,
    prior_offset: np.ndarray,
    prior_sd: float,
) -> np.ndarray:
    hessian = (covariates.T * information) @ covariates + np.eye(len(prior_offset)) / prior_sd**2
    return np.linalg.solve(hessian, score @ covariates - prior_offset / prior_sd**2)


class LogisticRegression:
    """The probability of an event for each detection. The first covariate is the constant."""

    def __init__(self, probability: float, *slopes: float) -> None:
        self._prior = [logit(probability), *slopes]
        self._coefficients = np.empty(0)

    def compute_logit(self, covariates: np.ndarray) -> np.ndarray:
        """Evaluate (detections, coefficients) `covariates`, and keep them for `update`."""
        self._covariates = covariates
        if not self._coefficients.size:
            self._coefficients = _pad_prior(self._prior, covariates.shape[1])
        return covariates @ self._coefficients

    def compute_probability(self, covariates: np.ndarray) -> np.ndarray:
        """Return the probabilities of `compute_logit`, kept away from 0 and 1."""
        return expit(np.clip(self.compute_logit(covariates), -MAX_LOGIT, MAX_LOGIT))

    def update(self, events: np.ndarray, trials: np.ndarray | float, step_count: int = 2) -> None:
        """Take damped Newton steps, given each detection's expected `events` and `trials`."""
        for _ in range(step_count):
            fitted = expit(self._covariates @ self._coefficients)
            offset = self._coefficients - _pad_prior(self._prior, len(self._coefficients))
            information, score = trials * fitted * (1 - fitted), events - trials * fitted
            step = _solve_newton_step(self._covariates, information, score, offset, LOGIT_PRIOR_SD)
            self._coefficients += step / max(1, np.abs(step).max())
