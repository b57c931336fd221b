"""Spectral initialisation of the chains.

In a sparse graph, random types have nearly equal parameters, so Gibbs sampling does not separate
them. The leading singular vectors of the residual links break that symmetry.
"""

from typing import Any

import numpy as np
from scipy.cluster.vq import vq
from scipy.sparse import csr_array

from napari_cellfate.circuits.blocks.sampler.binning import Graph
from napari_cellfate.circuits.blocks.sampler.grid_gibbs import sample_log_weights
from napari_cellfate.common.runner import Runner

RANK, POWER_STEPS, LLOYD_STEPS = 16, 20, 10


def embed_residuals(graph: Graph, totals: np.ndarray, runner: Runner) -> np.ndarray:
    """Embed the links that distance does not explain, with shape (cells, at most `RANK`).

    `totals` has the (views, features) counts over all cells.
    """
    cell_count, bin_count, near, links = (
        len(graph.traits),
        totals.shape[1] // 2,
        graph.near,
        graph.links,
    )
    rates = (totals[:, bin_count:] / totals[:, :bin_count].clip(1e-9)).astype(np.float32)
    far = rates[:, -1] * graph.complete
    view = np.repeat(np.arange(len(rates)), np.diff(links.start[::cell_count]))
    row = np.repeat(np.arange(len(links.start) - 1), np.diff(links.start))
    cell = row % cell_count
    exposures = (
        graph.propensity[view, cell] * graph.partner_weight[view, graph.side[cell], links.cell]
    )
    # A hidden pair has a negative exposure, which cancels its expected count.
    values = links.value * np.where(
        links.feature >= bin_count, 1, -rates[view, links.feature % bin_count] * exposures
    )
    observed = csr_array(
        (values, links.cell.view(np.int32), links.start.astype(np.int32)),
        (len(rates) * cell_count, cell_count),
    )
    degree = csr_array(
        (values * (links.feature >= bin_count), observed.indices, observed.indptr), observed.shape
    ).sum(axis=1)
    degree = degree.reshape(-1, cell_count, 1)
    # Without this, the vectors would single out the cells with the most links.
    scale = ((degree + degree.mean(axis=1, keepdims=True) + 1e-9) ** -0.5).astype(np.float32)
    parts = []
    for index in np.unique(graph.relation):
        first = np.searchsorted(graph.relation, index)
        expected = (rates[first] - far[first])[near.feature] * (
            near.value if len(near.value) else 1
        )
        parts.append(
            csr_array(
                (expected, near.cell.view(np.int32), near.start.astype(np.int32)),
                (cell_count, cell_count),
            )
        )
    seen = [observed[view * cell_count : (view + 1) * cell_count] for view in range(len(rates))]

    def multiply_residual(view: int, vectors: np.ndarray) -> np.ndarray:
        vectors = vectors * scale[graph.mirror[view]]
        residuals = seen[view] @ vectors
        for side, weights in enumerate(graph.partner_weight[view]):
            weighted = weights[:, None] * vectors
            expected = parts[graph.relation[view]] @ weighted + far[view] * weighted.sum(axis=0)
            residuals -= expected * (graph.propensity[view] * (graph.side == side))[:, None]
        return residuals * scale[view]

    vectors: Any = np.random.default_rng(0).standard_normal(
        (cell_count, min(RANK, cell_count)), np.float32
    )
    for _ in range(POWER_STEPS):
        runner.check()
        basis = np.linalg.qr(vectors)[0]
        vectors = sum(
            multiply_residual(view, multiply_residual(mirror, basis))
            for view, mirror in enumerate(graph.mirror)
        )
    directions, singular_values, _ = np.linalg.svd(vectors, full_matrices=False)
    # Noise has singular values not far below the signal's, and a high power sets the two apart.
    return directions * (singular_values / max(singular_values[0], 1e-30)) ** 2


def cluster_few_types(
    embedding: np.ndarray, type_count: int, rng: np.random.Generator
) -> np.ndarray:
    """Cluster the directions of `embedding` in its first `type_count - 1` dimensions."""
    embedding = embedding[:, : type_count - 1 or 1]
    for axis in (0, 1):
        embedding = embedding / np.linalg.norm(embedding, axis=axis, keepdims=True).clip(1e-12)
    centres, squared_distances = [], np.full(len(embedding), 4.0)
    for _ in range(type_count):
        # The first centres are spread out, as in k-means++.
        centres.append(embedding[sample_log_weights(2 * np.log(squared_distances + 1e-9), rng)])
        squared_distances = np.minimum(
            squared_distances, np.square(embedding - centres[-1]).sum(axis=1)
        )
    return _run_k_means(embedding, centres)


def cluster_many_types(
    embedding: np.ndarray, type_count: int, rng: np.random.Generator
) -> np.ndarray:
    """Cluster `embedding` by k-means from `type_count` random cells."""
    return _run_k_means(
        embedding, list(embedding[rng.choice(len(embedding), type_count, replace=False)])
    )


def _run_k_means(embedding: np.ndarray, centres: list[np.ndarray]) -> np.ndarray:
    for _ in range(LLOYD_STEPS):
        labels = np.unique(
            vq(embedding, np.array(centres, embedding.dtype))[0], return_inverse=True
        )[1]
        centres = list(
            (
                np.array([np.bincount(labels, coordinate) for coordinate in embedding.T])
                / np.bincount(labels)
            ).T
        )
    return labels
