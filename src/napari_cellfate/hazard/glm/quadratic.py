"""A quadratic approximation of each group's loss, so that resampling only reweights groups.

It is one step of iteratively reweighted least squares from an exact fit. Selection depends on
weights within a few standard errors of zero, where the approximation is accurate.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from napari_cellfate.common.jit import jit
from napari_cellfate.hazard.glm.likelihood import CHUNK_ROWS, add_gram, compute_predictor
from napari_cellfate.hazard.glm.links.base import Link
from napari_cellfate.hazard.glm.rows import Rows
from napari_cellfate.hazard.glm.solver import Problem


@dataclass(frozen=True, eq=False)
class Quadratic:
    """Loss ½ wᵀ H w − momentᵀ w, with the strata's offsets and random effects profiled out.

    Each form is a (columns + 1, columns + 1) matrix that holds H, with the moment as its last row.
    """

    forms: np.ndarray
    """Shape (groups, columns + 1, columns + 1)."""
    prior: np.ndarray
    """The form contributed by the priors on the strata offsets and the random effects."""
    ridge: np.ndarray
    strata: np.ndarray
    """Shape (strata, columns + 2): weighted column means, mean response and information."""

    @property
    def column_count(self) -> int:
        return len(self.ridge)

    def sum_forms(self, weights: np.ndarray) -> np.ndarray:
        """Return the sum of the forms under `weights`, of shape (..., groups)."""
        forms = self.forms.reshape(len(self.forms), -1)
        flat = _sum_weighted_forms(np.ascontiguousarray(weights.reshape(-1, len(forms))), forms)
        return flat.reshape(*weights.shape[:-1], *self.prior.shape)

    def build_system(self, form: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the Hessian and moment of `form` (one or a stack), including the priors."""
        form, p = form + self.prior, self.column_count
        return form[..., :p, :p] + np.diag(self.ridge + 1e-9), form[..., p, :p].copy()

    def build_total_system(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the Hessian and moment of all groups, including the priors."""
        return self.build_system(self.forms.sum(axis=0))

    def with_ridge(self, ridge: np.ndarray) -> Quadratic:
        return replace(self, ridge=ridge)

    def estimate_sandwich_covariance(self, used: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the weights of the `used` columns and their covariance, clustered by group.

        The prior precision is added to the score variance to account for shrinkage bias.
        """
        hessian, moment = self.build_total_system()
        p, inverse = self.column_count, invert_submatrix(hessian, used)
        w = inverse @ moment
        scores = self.forms[:, p, :p] - self.forms[:, :p, :p] @ w
        group_count = max(int(self.forms.any(axis=(1, 2)).sum()), 2)
        meat = (
            scores.T @ scores * group_count / (group_count - 1)
            + np.diag(self.ridge)
            + self.prior[:p, :p]
        )
        return w, inverse @ meat @ inverse


@jit
def _sum_weighted_forms(weights: np.ndarray, forms: np.ndarray) -> np.ndarray:
    """Return `weights @ forms`, skipping the zeros: a group is in at most one fold."""
    sums = np.zeros((len(weights), forms.shape[1]))
    for group in range(len(forms)):
        for k in range(len(weights)):
            weight = weights[k, group]
            for j in range(forms.shape[1] if weight else 0):
                sums[k, j] += weight * forms[group, j]
    return sums


def invert_submatrix(hessian: np.ndarray, used: np.ndarray) -> np.ndarray:
    """Invert the block of `hessian` given by the mask `used`; other entries are zero."""
    inverse, block = np.zeros_like(hessian), np.ix_(used, used)
    inverse[block] = np.linalg.inv(hessian[block])
    return inverse


def evaluate_path_loss(form: np.ndarray, path: np.ndarray) -> np.ndarray:
    """Return the loss under `form` of each step of `path`, of shape (steps, columns)."""
    p = path.shape[1]
    return ((0.5 * path @ form[:p, :p] - form[p, :p]) * path).sum(axis=1)


class WorkingRows(NamedTuple):
    """The weighted least-squares problem of one movie's rows."""

    rows: Rows
    weight: np.ndarray
    response: np.ndarray
    predictor: np.ndarray
    sensitivity: np.ndarray
    """The change in η that is equivalent to a unit change in the log rate."""
    means: np.ndarray
    """(strata, columns + 1) shrunken means of the columns and the response."""


def iterate_working_rows(
    problem: Problem, theta: np.ndarray, strata: np.ndarray
) -> Iterator[WorkingRows]:
    """Linearise each movie at `theta`, adding its weighted sums to the zeroed array `strata`."""
    shrinkage = problem.ridge[problem.column_count :]
    # No group or stratum spans two movies, so each movie can be finished in turn.
    for rows in problem.source:
        problem.runner.check()
        weight, response, eta = _compute_working_responses(rows, problem.link, theta, strata)
        sensitivity = np.ones(len(eta)) if problem.link.is_log_scale else np.maximum(eta, 0)
        means = strata[:, :-1] / np.maximum(strata[:, -1] + shrinkage, 1e-300)[:, None]
        yield WorkingRows(rows, weight, response, eta, sensitivity, means)


def build_quadratic_approximation(problem: Problem, theta: np.ndarray) -> Quadratic:
    """Expand the loss of `problem` around `theta`."""
    p = problem.column_count
    forms = np.zeros((problem.group_count, p + 1, p + 1))
    strata = np.zeros((len(theta) - p, p + 2))
    absorbed, prior = _profile_random_effects(problem, theta)
    for working in iterate_working_rows(problem, theta, strata):
        order = np.argsort(working.rows.group.astype(np.uint16), kind="stable")
        _add_forms(working, order, absorbed, forms)
    prior += working.means.T @ (working.means * problem.ridge[p:, None])
    strata[:, :-1] /= np.maximum(strata[:, -1:], 1e-300)
    return Quadratic(forms, prior, problem.ridge[:p], strata)


def _profile_random_effects(problem: Problem, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return what the random effects absorb of each column, and the form of their prior.

    The first array has shape (segments, columns + 1), and is empty without random effects.
    """
    p, effects = problem.column_count, problem.random_effects
    if effects is None:
        return np.zeros((0, p + 1), np.float32), np.zeros((p + 1, p + 1))
    sums = np.zeros((len(effects.segment_means), p + 1), np.float32)
    weights = np.zeros(len(sums))
    for working in iterate_working_rows(problem, theta, np.zeros((len(theta) - p, p + 2))):
        add_segment_sums(working, sums, weights)
    # The fitted effects are in the exposures, so they are returned to the response first.
    sums[:, p] += weights * effects.segment_means
    absorbed = effects.fit_segments(sums, weights)
    sums -= weights.astype(np.float32)[:, None] * absorbed
    prior = (absorbed.T @ sums).astype(float)
    prior[p] = prior[:, p]
    absorbed[:, p] -= effects.segment_means
    return absorbed, (prior + prior.T) / 2


@jit
def _compute_working_responses(
    rows: Rows, link: Link, theta: np.ndarray, strata: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each row's IRLS weight, working response and η, and add their sums to `strata`."""
    n, p = rows.x.shape
    w, offsets = theta[:p], theta[p:]
    weight, response, predictor = np.zeros(n), np.zeros(n), np.empty(n)
    for i in range(n):
        eta = predictor[i] = compute_predictor(rows, i, w, offsets)
        information, score = link.compute_information(eta, rows.exposure[i], rows.event[i])
        if information > 1e-200:
            response[i], s = eta + score / information, rows.stratum[i]
            information = weight[i] = information * rows.weight[i]
            for j in range(p):
                strata[s, j] += information * rows.x[i, j]
            strata[s, p] += information * response[i]
            strata[s, p + 1] += information
    return weight, response, predictor


@jit
def add_segment_sums(working: WorkingRows, sums: np.ndarray, weights: np.ndarray) -> None:
    """Add each segment's information on its log rate to `weights`.

    Its cross-information with the centred columns and the response is added to `sums`.
    """
    rows, means = working.rows, working.means
    n, p = rows.x.shape
    for i in range(n):
        scale, segment, s = (
            working.weight[i] * working.sensitivity[i],
            rows.segment[i],
            rows.stratum[i],
        )
        weights[segment] += scale * working.sensitivity[i]
        for j in range(p):
            sums[segment, j] += scale * (rows.x[i, j] - means[s, j])
        sums[segment, p] += scale * (working.response[i] - means[s, p])


@jit
def _add_forms(
    working: WorkingRows, order: np.ndarray, absorbed: np.ndarray, forms: np.ndarray
) -> None:
    """Add each row's centred, weighted outer product to the entry of `forms` for its group."""
    rows, means = working.rows, working.means.astype(np.float32)
    n, p = rows.x.shape
    chunk, filled = np.empty((CHUNK_ROWS, p + 1), np.float32), 0
    for k in range(n):
        i = order[k]
        root, s = np.float32(math.sqrt(working.weight[i])), rows.stratum[i]
        for j in range(p):
            chunk[filled, j] = root * (rows.x[i, j] - means[s, j])
        chunk[filled, p] = root * (working.response[i] - means[s, p])
        if len(absorbed):
            scale, segment = np.float32(root * working.sensitivity[i]), rows.segment[i]
            for j in range(p + 1):
                chunk[filled, j] -= scale * absorbed[segment, j]
        filled += 1 if root > 0 else 0
        if filled == CHUNK_ROWS or k == n - 1 or rows.group[order[k + 1]] != rows.group[i]:
            if filled:
                add_gram(chunk[:filled], forms[rows.group[i]])
            filled = 0
