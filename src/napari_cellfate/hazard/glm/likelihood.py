"""Negative log likelihoods and their derivatives, summed over rows. η = w·x + offset[stratum]."""

import math

import numpy as np

from napari_cellfate.common.jit import jit
from napari_cellfate.hazard.glm.links.base import Link
from napari_cellfate.hazard.glm.rows import Rows

CHUNK_ROWS = 256
"""Rows that are gathered for one matrix product."""


@jit
def compute_predictor(rows: Rows, i: int, w: np.ndarray, offsets: np.ndarray) -> float:
    eta = 0.0
    for j in range(len(w)):
        eta += rows.x[i, j] * w[j]
    return float(eta + offsets[rows.stratum[i]])


@jit
def compute_predictors(rows: Rows, w: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    eta = np.empty(len(rows.event))
    for i in range(len(eta)):
        eta[i] = compute_predictor(rows, i, w, offsets)
    return eta


@jit
def add_loss(
    rows: Rows,
    weights: np.ndarray,
    link: Link,
    smoothing_width: float,
    theta: np.ndarray,
    gradient: np.ndarray,
    curvature: np.ndarray,
) -> float:
    """Return the loss, and add to its `gradient`, with each group of rows counted `weights` times.

    `theta` is the weights and then the strata's offsets. `curvature`, unless it is empty, is
    (columns + strata, columns + 1): the Hessian's first columns, then the strata's diagonal.
    """
    p = rows.x.shape[1]
    w, offsets = theta[:p], theta[p:]
    total, filled = 0.0, 0
    summed = np.zeros(p)
    chunk = np.empty((CHUNK_ROWS if len(curvature) else 0, p))
    for i in range(len(rows.event)):
        weight = weights[rows.group[i]] * rows.weight[i]
        if weight == 0:
            continue
        eta = compute_predictor(rows, i, w, offsets)
        loss, slope, second_derivative = link.compute_loss(
            eta, rows.exposure[i], rows.event[i], smoothing_width
        )
        total += weight * loss
        if slope == 0:
            continue
        slope, second_derivative, stratum = (
            weight * slope,
            weight * second_derivative,
            p + rows.stratum[i],
        )
        gradient[stratum] += slope
        for j in range(p):
            summed[j] += slope * rows.x[i, j]
        if len(curvature) and second_derivative > 0:
            root = math.sqrt(second_derivative)
            for j in range(p):
                chunk[filled, j] = root * rows.x[i, j]
                curvature[stratum, j] += second_derivative * rows.x[i, j]
            curvature[stratum, p] += second_derivative
            filled += 1
            if filled == CHUNK_ROWS:
                add_gram(chunk, curvature)
                filled = 0
    if filled:
        add_gram(chunk[:filled], curvature)
    for j in range(p):
        gradient[j] += summed[j]
    return total


@jit
def add_gram(chunk: np.ndarray, into: np.ndarray) -> None:
    """Add chunkᵀ chunk to the leading block of `into`."""
    gram = np.dot(chunk.T, chunk)
    for j in range(len(gram)):
        for k in range(len(gram)):
            into[j, k] += gram[j, k]


@jit
def compute_held_out_loss(
    rows: Rows, weights: np.ndarray, link: Link, thetas: np.ndarray
) -> np.ndarray:
    """Return the (thetas, groups) losses of `rows`, multiplied by the group `weights`."""
    p = rows.x.shape[1]
    losses = np.zeros((len(thetas), len(weights)))
    for i in range(len(rows.event)):
        group = rows.group[i]
        for k in range(len(thetas) if weights[group] * rows.weight[i] else 0):
            eta = compute_predictor(rows, i, thetas[k, :p], thetas[k, p:])
            loss = link.compute_held_out_loss(eta, rows.exposure[i], rows.event[i])
            losses[k, group] += weights[group] * rows.weight[i] * loss
    return losses
