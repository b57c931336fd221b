"""The Gibbs sweep over cells, the update of each block's parameters, and the blocks' evidence."""

import math

import numpy as np

from napari_cellfate.circuits.blocks.sampler.binning import Graph
from napari_cellfate.circuits.blocks.sampler.compilation import (
    compile_borrowing_callee,
    compile_callee,
)
from napari_cellfate.circuits.blocks.sampler.state import (
    Model,
    State,
    count_labels,
    gather_counts,
    move_cell,
    sample_type,
)
from napari_cellfate.circuits.blocks.sampler.traits import build_trait_table
from napari_cellfate.circuits.blocks.sampler.vector_ops import (
    add_product,
    exponentiate_weights,
    sample_index,
)
from napari_cellfate.common.jit import jit


@jit
def sweep_cells(
    graph: Graph, model: Model, state: State, cells: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Draw the type of each of `cells` in turn, from among the types and the auxiliary ones.

    Returns the probability with which each would change its type.
    """
    change_probabilities = np.empty(len(cells))
    table, trait_table = _build_sweep_tables(graph, model, state, rng)
    sizes, cell_counts = state.sizes, state.cell_counts.reshape(-1)
    slot_count = len(sizes)
    fit, weights = np.empty(slot_count, np.float32), np.empty(slot_count)
    slot_labels = count_labels(graph.labels, state.types, slot_count)
    log_size_prior = np.empty(len(state.types) + 1)
    for size in range(1, len(log_size_prior)):
        log_size_prior[size] = math.log(size + model.concentration / model.max_types)
    for index in range(len(cells)):
        cell = cells[index]
        gather_counts(graph, state, cell)
        fit[:] = 0
        add_product(fit, cell_counts, table)
        old, empty_count = state.types[cell], 0
        for slot in range(slot_count):
            empty_count += sizes[slot] == (slot == old)
        type_count, log_size_prior[0] = slot_count - empty_count, -np.inf
        # Compiled division multiplies by a reciprocal, so 1 − K / K need not be exactly 0.
        if type_count < model.max_types:
            log_size_prior[0] = math.log(
                model.concentration * (1 - type_count / model.max_types) / max(empty_count, 1)
            )
        for slot in range(slot_count):
            weights[slot] = fit[slot] + log_size_prior[sizes[slot] - (slot == old)]
        add_product(weights, graph.traits[cell], trait_table)
        new = sample_type(weights, graph.labels[cell], old, slot_labels, rng.random())
        change_probabilities[index] = 1 - weights[old] / weights.sum()
        if new != old:
            move_cell(graph, state, cell, new)
    return change_probabilities


@compile_callee
def _build_sweep_tables(
    graph: Graph, model: Model, state: State, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Draw the auxiliary types, and tabulate what each count and trait adds in each slot."""
    view_count, slot_count, feature_count = state.cell_counts.shape
    table = np.empty((view_count * slot_count * feature_count, slot_count), np.float32)
    for view in range(view_count):
        relation, mirror = graph.relation[view], graph.mirror[view]
        cumulative = np.cumsum(np.exp(model.log_prior[relation]))
        for other in range(slot_count):
            for slot in range(slot_count):
                if is_canonical(view, mirror, other, slot) and not (
                    state.sizes[slot] and state.sizes[other]
                ):
                    point = np.searchsorted(cumulative, rng.random() * cumulative[-1])
                    state.points[view, other, slot] = state.points[mirror, slot, other] = point
    for view in range(view_count):
        log_likelihood = model.log_likelihood[graph.relation[view]]
        for other in range(slot_count):
            for slot in range(slot_count):
                point, row = (
                    state.points[view, slot, other],
                    (view * slot_count + other) * feature_count,
                )
                for feature in range(feature_count):
                    table[row + feature, slot] = log_likelihood[point, feature]
    return table, build_trait_table(state.trait_sums, model.trait_prior, True, rng)


@compile_borrowing_callee
def is_canonical(view: int, mirror: int, one: int, other: int) -> bool:
    """Return whether this is the canonical one of a block's two stored copies."""
    return view < mirror or (view == mirror and one <= other)


@compile_borrowing_callee
def get_block_counts(
    graph: Graph, state: State, view: int, one: int, other: int, out: np.ndarray
) -> None:
    """Write the counts of block (`one`, `other`) to `out`, counting each pair once."""
    factor = 0.5 if one == other and view == graph.mirror[view] else 1.0
    for feature in range(len(out)):
        out[feature] = factor * state.counts[view, one, other, feature]


@compile_callee
def compute_evidence(
    by_feature: np.ndarray, log_prior: np.ndarray, counts: np.ndarray, weights: np.ndarray
) -> float:
    """Return a block's log marginal likelihood, and write its grid posterior to `weights`."""
    for point in range(len(weights)):
        weights[point] = log_prior[point]
    add_product(weights, counts, by_feature)
    return exponentiate_weights(weights)


@jit
def update_blocks(
    graph: Graph, model: Model, state: State, renewed: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, float]:
    """Slice sample each block's parameters; those of a `renewed` type are drawn afresh.

    Returns, for each relation and grid point, its blocks and their summed counts; and the log
    evidence of the blocks that were drawn afresh.
    """
    blocks, totals = np.zeros(model.log_prior.shape), np.zeros(model.log_likelihood.shape)
    counts, weights = np.empty(state.cell_counts.shape[2]), np.empty(model.log_prior.shape[1])
    used: np.ndarray = np.flatnonzero(state.sizes)
    total = 0.0
    for view in range(len(graph.relation)):
        relation, mirror = graph.relation[view], graph.mirror[view]
        log_likelihood, log_prior = model.log_likelihood[relation], model.log_prior[relation]
        for one in used:
            for other in used:
                if not is_canonical(view, mirror, one, other):
                    continue
                get_block_counts(graph, state, view, one, other, counts)
                if renewed[one] or renewed[other]:
                    total += compute_evidence(
                        model.by_feature[relation], log_prior, counts, weights
                    )
                    point = sample_index(weights, rng.random())
                else:
                    point = state.points[view, one, other]
                    point = _sample_slice(log_likelihood, log_prior, counts, point, model.axes, rng)
                state.points[view, one, other] = state.points[mirror, other, one] = point
                blocks[relation, point] += 1
                for feature in range(len(counts)):
                    totals[relation, point, feature] += counts[feature]
    return blocks, totals, total


@compile_borrowing_callee
def _sample_slice(
    log_likelihood: np.ndarray,
    log_prior: np.ndarray,
    counts: np.ndarray,
    point: int,
    axes: np.ndarray,
    rng: np.random.Generator,
) -> int:
    """Take one slice sampling step along each grid axis, and return the new grid point."""
    density = _compute_density(log_likelihood, log_prior, counts, point)
    stride = len(log_prior)
    for length in axes:
        stride //= length
        height = density + math.log(1 - rng.random())
        index, low, high = point // stride % length, 0, length
        while high - low > 1:
            proposal = low + int(rng.random() * (high - low))
            candidate = point + (proposal - index) * stride
            proposal_density = _compute_density(log_likelihood, log_prior, counts, candidate)
            if proposal_density >= height or proposal == index:
                point, density = candidate, proposal_density
                break
            low, high = (proposal + 1, high) if proposal < index else (low, proposal)
    return point


@compile_borrowing_callee
def _compute_density(
    log_likelihood: np.ndarray, log_prior: np.ndarray, counts: np.ndarray, point: int
) -> float:
    """Return the unnormalised log posterior of grid point `point` given a block's `counts`."""
    total = log_prior[point]
    for feature in range(len(counts)):
        total += counts[feature] * log_likelihood[point, feature]
    return total
