"""Preprocess a circuit for the sparse sampler.

A pair's Poisson mean is the product of its cells' propensities, a rate for its two types, and a
function of the distance between its cells' regions. Sums over all pairs are then products of
(regions, types) matrices, and nothing but the links is stored for pairs of cells.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse
from scipy.spatial import KDTree, distance

from napari_cellfate.circuits.blocks.inputs import ModelInputs
from napari_cellfate.circuits.blocks.sampler.propensities import PSEUDOCOUNT
from napari_cellfate.circuits.blocks.sampler.traits import (
    compute_normal_scores,
    count_synapse_profiles,
    standardise_traits,
)
from napari_cellfate.circuits.blocks.settings import BlockSettings
from napari_cellfate.common.runner import Runner

MAX_REGIONS, MIN_REGION_SIZE = 1024, 12
DISTANCE_BINS, FITTING_STEPS = 32, 5
RANK_RANGE, CELLS_PER_RANK, POWER_STEPS = (32, 96), 250, 8


@dataclass(frozen=True, eq=False)
class SparseProblem:
    """The preprocessed data that all chains share. Views are as in `sampler.binning.Graph`."""

    inputs: ModelInputs
    settings: BlockSettings
    links: sparse.csr_array
    """(views × cells, cells): the counts of each view, stacked."""
    stratum: np.ndarray
    mirror: np.ndarray
    region: np.ndarray
    kernels: np.ndarray
    """(strata, regions, regions): the mean count of a pair with unit propensities."""
    propensity: np.ndarray
    """(views, cells)."""
    traits: np.ndarray
    profiles: np.ndarray
    embedding: np.ndarray

    @classmethod
    def from_inputs(
        cls, inputs: ModelInputs, settings: BlockSettings, runner: Runner
    ) -> SparseProblem:
        circuit, rng = inputs.circuit, np.random.default_rng(0)
        region, bins, region_sides = _assign_regions(circuit.positions, inputs.sides)
        views: list[sparse.csr_array] = []
        stratum, mirror, kernels, propensities = [], [], [], []
        for index, (relation, _, includes) in enumerate(inputs.strata):
            ends = relation.source.astype(np.int32), relation.target.astype(np.int32)
            matrix = sparse.csr_array(
                (relation.weight.astype(np.float32), ends), (len(circuit),) * 2
            )
            matrix = matrix if relation.directed else matrix + matrix.T
            kernel, values = _fit_null_model(
                matrix, region, bins, includes[region_sides][:, region_sides]
            )
            view_count = 1 + relation.directed
            mirror += [len(views) + view_count - 1, len(views)][:view_count]
            views += [matrix, matrix.T.tocsr()][:view_count]
            stratum += [index] * view_count
            propensities += values[:view_count]
            kernels.append(kernel)
        propensity = np.array(propensities, np.float32)
        degrees = propensity * (np.array([view.sum(axis=1) for view in views]) > 0)
        traits = standardise_traits(inputs.traits, rng), compute_normal_scores(degrees, rng)
        graph = (
            np.array(stratum),
            np.array(mirror),
            region,
            np.array(kernels, np.float32),
            propensity,
        )
        return cls(
            inputs,
            settings,
            sparse.vstack(views, "csr"),
            *graph,
            np.column_stack(traits),
            count_synapse_profiles(circuit, settings.synapse_weight),
            _embed_residuals(views, *graph, runner),
        )


def _assign_regions(
    positions: np.ndarray, sides: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each cell's region, the distance bin of each pair of regions, and their sides."""
    leaf, centres = np.zeros(len(positions), int), np.zeros((1, 1))
    if positions.size:
        # A power of two makes the regions the nodes at one depth of the balanced tree.
        count = 2 ** int(np.log2(np.clip(len(positions) / MIN_REGION_SIZE, 1, MAX_REGIONS)))
        leaf = np.argsort(KDTree(positions, leafsize=4).indices) * count // len(positions)
        centres = np.column_stack(
            [np.bincount(leaf, axis) / np.bincount(leaf) for axis in positions.T]
        )
    keys, region = np.unique(3 * leaf + sides, return_inverse=True)
    distances = distance.cdist(centres[keys // 3], centres[keys // 3])
    edges = np.quantile(distances, np.geomspace(1 / len(centres), 1, DISTANCE_BINS))
    return region, np.searchsorted(edges, distances), keys % 3


def _fit_null_model(
    matrix: sparse.csr_array, region: np.ndarray, bins: np.ndarray, includes: np.ndarray
) -> tuple[np.ndarray, list[np.ndarray]]:
    """Return the regions' kernel and the sending and receiving propensities, without types."""
    entries, kernel = matrix.tocoo(), includes.astype(float)
    counts = np.bincount(
        bins[region[entries.row], region[entries.col]], entries.data, bins.max() + 1
    )
    degrees = [matrix.sum(axis=axis) + PSEUDOCOUNT for axis in (1, 0)]
    sums = [np.bincount(region, degree) for degree in degrees]
    for _ in range(FITTING_STEPS):
        values = [d / (kernel @ s + 1e-9)[region] for d, s in zip(degrees, sums[::-1], strict=True)]
        values = [v / v.mean() for v in values]
        sums = [np.bincount(region, v) for v in values]
        exposures = np.bincount(bins.ravel(), (np.outer(*sums) * includes).ravel())
        kernel = ((counts + PSEUDOCOUNT) / (exposures + 1))[bins] * includes
    return kernel, values


def _embed_residuals(
    views: list[sparse.csr_array],
    stratum: np.ndarray,
    mirror: np.ndarray,
    region: np.ndarray,
    kernels: np.ndarray,
    propensity: np.ndarray,
    runner: Runner,
) -> np.ndarray:
    """Return unit vectors from the leading singular vectors of the links less the null model."""
    cell_count = len(region)
    degrees = np.array([view.sum(axis=1) for view in views])
    scale = (degrees + 0.3 * degrees.mean(axis=1, keepdims=True) + 1e-9) ** -0.5
    by_region = [sparse.csr_array((p, (region, np.arange(cell_count)))) for p in propensity]

    def multiply_residual(view: int, vectors: np.ndarray) -> np.ndarray:
        vectors = vectors * scale[mirror[view], :, None]
        product = views[view] @ vectors
        product -= by_region[view].T @ (
            kernels[stratum[view]] @ (by_region[mirror[view]] @ vectors)
        )
        return product * scale[view, :, None]

    rank = min(int(np.clip(cell_count // CELLS_PER_RANK, *RANK_RANGE)), cell_count)
    vectors = np.random.default_rng(0).standard_normal((cell_count, rank), np.float32)
    for step in range(POWER_STEPS):
        runner.check()
        basis = linalg.qr(vectors, mode="economic", check_finite=False)[0]
        vectors = np.sum(
            [multiply_residual(v, multiply_residual(m, basis)) for v, m in enumerate(mirror)],
            axis=0,
        )
        if not step:
            # Centring the bulk of the spectrum on 0 makes the iteration converge faster.
            shift = np.vdot(basis, vectors) / rank
        vectors -= shift * basis
    values, axes = np.linalg.eigh(basis.T @ vectors)
    embedding = vectors @ (axes * values.clip(0))
    return embedding / np.linalg.norm(embedding, axis=1, keepdims=True).clip(1e-20)
