"""The adaptive lasso, cross-validated by group, on bootstrap resamples of the groups."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from napari_cellfate.common.runner import Runner
from napari_cellfate.hazard.glm.clusters import assign_folds
from napari_cellfate.hazard.glm.lasso import solve_lasso_path
from napari_cellfate.hazard.glm.quadratic import Quadratic, evaluate_path_loss

PATH_LENGTH = 24
MIN_STRENGTH = 0.5
"""The last penalty of a path: a feature without evidence enters at this many standard errors."""
RESAMPLES_PER_JOB = 10


@dataclass(frozen=True, eq=False)
class Resampling:
    """The inputs of a resample, small enough to send to a cluster worker."""

    quadratic: Quadratic
    column_features: np.ndarray
    allowed: np.ndarray
    """For each column, whether it may enter."""
    folds: int
    seed: int

    def draw_folds(self, resample: int) -> np.ndarray:
        """Return the (folds, groups) weights of bootstrap `resample`; 0 is the original data."""
        rng = np.random.default_rng([self.seed, resample])
        groups = len(self.quadratic.forms)
        weights = np.ones(groups)
        if resample:
            weights = np.bincount(rng.integers(groups, size=groups), minlength=groups).astype(float)
        return assign_folds(weights, self.folds, rng)

    def build_fold_systems(
        self, fold_weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each fold's form, and the Hessians and moments of the training sets and of all."""
        forms = self.quadratic.sum_forms(fold_weights)
        total = forms.sum(axis=0, keepdims=True)
        return forms, *self.quadratic.build_system(np.concatenate((total - forms, total)))

    def compute_penalty_factors(self, hessians: np.ndarray, moments: np.ndarray) -> np.ndarray:
        """Return each system's adaptive lasso factors, which fall with a feature's evidence.

        A plain lasso shrinks a true effect, and correlated features absorb the remainder: in a
        growing colony, density would be selected as a proxy for time.
        """
        used = np.flatnonzero(self.allowed)
        covariance = np.linalg.inv(hessians[:, used[:, None], used])
        w = covariance @ moments[:, used, None]
        degrees_of_freedom = 1 - self.quadratic.ridge[used] * _get_diagonals(covariance)
        factors = np.full(moments.shape, np.inf)
        for feature in np.unique(self.column_features[used]):
            columns = np.flatnonzero(self.column_features[used] == feature)
            information = np.linalg.inv(covariance[:, columns[:, None], columns])
            score = (information @ w[:, columns])[..., 0]
            # The χ² of the whole feature or of its best column, less what chance would give.
            count = np.maximum(degrees_of_freedom[:, columns].sum(axis=1), 1)
            feature_statistic = (w[:, columns, 0] * score).sum(axis=1) - 2 * count
            column_statistic = (score**2 / _get_diagonals(information)).max(axis=1) - 2 * np.log(
                count
            )
            evidence = 1 + np.maximum(np.maximum(feature_statistic, column_statistic), 0)[:, None]
            scale = np.sqrt(_get_diagonals(information))
            factors[:, used[columns]] = scale / evidence if feature >= 0 else 0
        return factors

    def validate_path(self, resample: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the strengths, path and (folds, steps) held-out losses of bootstrap `resample`."""
        forms, hessians, moments = self.build_fold_systems(self.draw_folds(resample))
        factors = self.compute_penalty_factors(hessians, moments)
        strengths = build_strength_grid(
            hessians[-1], moments[-1], factors[-1], PATH_LENGTH, MIN_STRENGTH
        )
        paths = solve_fold_paths(hessians, moments, factors, strengths)
        losses = np.array(
            [evaluate_path_loss(form, path) for form, path in zip(forms, paths, strict=False)]
        )
        return strengths, paths[-1], losses

    def select_features(self, resample: int) -> np.ndarray:
        """Return the mask of the features that bootstrap `resample` selects."""
        _, path, losses = self.validate_path(resample)
        chosen = path[select_penalty_index(losses)] != 0
        return np.isin(np.arange(self.column_features.max() + 1), self.column_features[chosen])


def _get_diagonals(matrices: np.ndarray) -> np.ndarray:
    return np.diagonal(matrices, axis1=1, axis2=2)


def build_strength_grid(
    hessian: np.ndarray, moment: np.ndarray, factors: np.ndarray, steps: int, min_strength: float
) -> np.ndarray:
    """Return `steps` penalties, descending from one that excludes all penalised columns."""
    free, zeros = np.where(factors == 0, 0, np.inf), np.zeros(len(moment))
    gradient = np.abs(
        moment - hessian @ solve_lasso_path(hessian, moment, free, np.ones(1), zeros)[0]
    )
    max_strength = (gradient[factors > 0] / factors[factors > 0]).max(initial=0)
    return np.geomspace(max(2 * max_strength, 10 * min_strength), min_strength, steps)


def solve_fold_paths(
    hessians: np.ndarray, moments: np.ndarray, factors: np.ndarray, strengths: np.ndarray
) -> list[np.ndarray]:
    """Solve the lasso path of each system."""
    start = np.zeros(moments.shape[1])
    build_fold_systems = zip(hessians, moments, factors, strict=True)
    return [
        solve_lasso_path(*build_system, strengths, start) for build_system in build_fold_systems
    ]


def compute_excess_loss(losses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each step's total loss above the minimum, and its standard error.

    `losses` has shape (folds, steps). Differences are paired within folds, because folds differ far
    more than models do.
    """
    excess = losses - losses[:, [losses.sum(axis=0).argmin()]]
    return excess.sum(axis=0), excess.std(axis=0, ddof=1) * np.sqrt(len(losses))


def select_penalty_index(losses: np.ndarray) -> int:
    """Return the first step of (folds, steps) `losses` whose total is within 2 of the minimum.

    A log likelihood difference D has variance 2 D, so D ≤ 2 is within one model-based standard
    error. The empirical error of ten folds is too noisy if a few lineages hold most events.
    """
    total = losses.sum(axis=0)
    return int(np.argmax(total <= total.min() + 2))


def map_resamples(
    job: Callable[[int], np.ndarray], count: int, runner: Runner, label: str
) -> np.ndarray:
    """Call `job(index)` for index 1 to `count` and stack the results along axis 0."""
    batches = np.array_split(np.arange(1, count + 1), -(-count // RESAMPLES_PER_JOB))
    return np.concatenate(
        runner.map(partial(_run_batch, job, runner.create_job_runner()), batches, label)
    )


def _run_batch(
    job: Callable[[int], np.ndarray], runner: Runner, resamples: np.ndarray
) -> np.ndarray:
    return np.array(runner.map(job, map(int, resamples), ""))
