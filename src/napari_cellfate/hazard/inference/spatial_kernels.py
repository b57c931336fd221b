"""A kernel's shape, by a lasso on the steps between rings; and its range, as the best top hat."""

from dataclasses import dataclass

import numpy as np

from napari_cellfate.hazard.design.terms import Kernel
from napari_cellfate.hazard.glm.quadratic import evaluate_path_loss
from napari_cellfate.hazard.selection.adaptive_lasso import (
    PATH_LENGTH,
    Resampling,
    build_strength_grid,
    solve_fold_paths,
)

MIN_STRENGTH = 0.02
RADII_PER_RING = 10


def select_step_penalty(
    resampling: Resampling, kernels: dict[Kernel, slice], used: np.ndarray, fold_weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the penalties on kernel steps that minimise the held-out loss, and their weights."""
    forms, hessians, moments = resampling.build_fold_systems(fold_weights)
    factors = np.where(used, 0, np.inf)
    scale = np.sqrt(np.diag(hessians[-1]))
    for kernel, span in kernels.items():
        if used[span].all() and kernel.column_count > 1:
            # Geometric mean of equal penalties per step, which oversmooth the inner rings, and
            # equal penalties per standardised disc, which undersmooth them.
            per_count = kernel.ring_basis.max(axis=0)
            factors[span] = scale[span] * np.sqrt(per_count * np.mean(1 / per_count))
    strengths = build_strength_grid(hessians[-1], moments[-1], factors, PATH_LENGTH, MIN_STRENGTH)
    paths = solve_fold_paths(hessians, moments, np.tile(factors, (len(moments), 1)), strengths)
    best = np.argmin(
        sum(evaluate_path_loss(form, path) for form, path in zip(forms, paths, strict=False))
    )
    return factors * strengths[best], paths[-1][best]


@dataclass(frozen=True, eq=False)
class TopHat:
    """One weight for all the neighbours within a radius, and none beyond it."""

    radius: float
    """In ring widths."""
    functional: np.ndarray
    """The linear functional that maps the unpenalised column weights to the top hat's weight."""


def fit_top_hat(
    kernel: Kernel, span: slice, covariance: np.ndarray, w: np.ndarray | None, ndim: int
) -> TopHat:
    """Return the top hat closest in likelihood to `w`, or that over all rings if `w` is None.

    `covariance` is the inverse Hessian. A radius inside a ring includes the corresponding fraction
    of the ring's volume.
    """
    rings = len(kernel.estimable_rings)
    searched = np.arange(RADII_PER_RING, rings * RADII_PER_RING + 1) / RADII_PER_RING
    radii = np.array([float(rings)]) if w is None else searched
    inner = np.arange(rings)
    inside = (radii[:, None] ** ndim - inner**ndim) / ((inner + 1) ** ndim - inner**ndim)
    fitted = np.flatnonzero(np.diag(covariance)[span] > 0)
    columns = span.start + fitted
    shapes = np.linalg.lstsq(kernel.ring_basis[:, fitted], inside.clip(0, 1).T)[0].T
    weighted_shapes = shapes @ np.linalg.inv(covariance[np.ix_(columns, columns)])
    information = np.maximum((weighted_shapes * shapes).sum(axis=1), 1e-300)
    best = 0 if w is None else int(np.argmax((weighted_shapes @ w[columns]) ** 2 / information))
    functional = np.zeros(len(covariance))
    functional[columns] = weighted_shapes[best] / information[best]
    return TopHat(float(radii[best]), functional)
