"""The sparse sampler's block statistics, and its sweep over the cells."""

import math
from typing import NamedTuple

import numpy as np
from scipy import sparse

from napari_cellfate.circuits.blocks.sampler.state import count_labels, sample_type
from napari_cellfate.circuits.blocks.sampler.vector_ops import add_product, add_scaled
from napari_cellfate.circuits.blocks.sparse.problem import SparseProblem
from napari_cellfate.common.jit import jit


class Blocks(NamedTuple):
    """Statistics of groups of cells, in rows, against the types, in columns."""

    counts: np.ndarray
    """(views, groups, types)."""
    exposures: np.ndarray
    """The expected `counts` at a rate of 1."""
    reachable: np.ndarray
    """(views, regions, types): the exposure of a cell with unit propensity."""


def count_blocks(problem: SparseProblem, groups: np.ndarray, types: np.ndarray) -> Blocks:
    """Count the links and exposures from each of `groups` to each of `types`."""

    def sum_propensities(view: int, labels: np.ndarray) -> sparse.csr_array:
        return sparse.csr_array((problem.propensity[view], (labels, problem.region)))

    reachable = np.array(
        [
            (sum_propensities(mirror, types) @ problem.kernels[stratum]).T
            for mirror, stratum in zip(problem.mirror, problem.stratum, strict=True)
        ],
        order="C",
    )
    exposures = np.array([sum_propensities(v, groups) @ table for v, table in enumerate(reachable)])
    counts, links = np.zeros_like(exposures), problem.links
    _add_links(counts, links.indptr, links.indices, links.data, groups, types)
    return Blocks(counts, exposures, reachable)


def sample_types(
    problem: SparseProblem,
    types: np.ndarray,
    blocks: Blocks,
    prior: np.ndarray,
    traits: tuple[np.ndarray, np.ndarray],
    rng: np.random.Generator,
) -> np.ndarray:
    """Draw every cell's type given the current `types` of all others, and return the new types.

    `prior` has the (views, 2) shape and rate of the blocks' gamma prior. `traits` has the cells'
    statistics, and the (statistics, types) table of their log likelihoods.
    """
    shape, rate = prior.T[..., None, None].astype(np.float32)
    means = (blocks.counts + shape) / (blocks.exposures + rate)
    # The mirror view has the same blocks with the partners' types in its rows.
    by_partner = means[problem.mirror]
    links = problem.links
    return _sweep_cells(
        links.indptr,
        links.indices,
        links.data,
        problem.region,
        problem.propensity,
        problem.inputs.labels,
        types,
        np.argsort(types, kind="stable"),
        blocks.counts,
        shape.ravel(),
        np.log(by_partner),
        blocks.reachable @ by_partner,
        *traits,
        rng,
    )


@jit
def _add_links(
    counts: np.ndarray,
    start: np.ndarray,
    partners: np.ndarray,
    values: np.ndarray,
    groups: np.ndarray,
    types: np.ndarray,
) -> None:
    for row in range(len(start) - 1):
        row_counts = counts[row // len(types), groups[row % len(types)]]
        for entry in range(start[row], start[row + 1]):
            row_counts[types[partners[entry]]] += values[entry]


@jit
def _sweep_cells(
    start: np.ndarray,
    partners: np.ndarray,
    values: np.ndarray,
    region: np.ndarray,
    propensity: np.ndarray,
    labels: np.ndarray,
    types: np.ndarray,
    order: np.ndarray,
    counts: np.ndarray,
    shape: np.ndarray,
    log_means: np.ndarray,
    expected: np.ndarray,
    statistics: np.ndarray,
    trait_table: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Visit the cells in `order`, which is by type so that they reuse rows of `log_means`."""
    view_count, type_count, _ = counts.shape
    sizes, slot_labels = np.bincount(types), count_labels(labels, types, type_count)
    log_sizes, new_types = np.log(sizes.astype(np.float64)), types.copy()
    fit, weights = np.empty(type_count, np.float32), np.empty(type_count)
    by_type = np.zeros(type_count, np.float32)
    for cell in order:
        old, correction = types[cell], 0.0
        fit[:] = 0
        for view in range(view_count):
            add_scaled(fit, expected[view, region[cell]], -propensity[view, cell])
            row = view * len(types) + cell
            for entry in range(start[row], start[row + 1]):
                by_type[types[partners[entry]]] += values[entry]
            for entry in range(start[row], start[row + 1]):
                other = types[partners[entry]]
                count = by_type[other]
                if count > 0:
                    add_scaled(fit, log_means[view, other], count)
                    # The cell's own links must not count as evidence for its current type.
                    total = counts[view, old, other] + shape[view]
                    correction += count * math.log(max(total - count, shape[view]) / total)
                    by_type[other] = 0
        for slot in range(type_count):
            weights[slot] = fit[slot] + log_sizes[slot]
        weights[old] += correction + math.log(max(sizes[old] - 1, 0.1) / sizes[old])
        add_product(weights, statistics[cell], trait_table)
        new_types[cell] = sample_type(weights, labels[cell], old, slot_labels, rng.random())
    return new_types
