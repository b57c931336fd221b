"""The sampler's arrays, and the bookkeeping when a cell changes type.

Types live in a fixed number of slots. An empty slot holds parameters drawn from the prior: these
are the auxiliary types of Neal's algorithm 8, reused within a sweep as by Favaro and Teh.
"""

from typing import NamedTuple

import numpy as np

from napari_cellfate.circuits.blocks.sampler.binning import Graph
from napari_cellfate.circuits.blocks.sampler.compilation import compile_borrowing_callee
from napari_cellfate.circuits.blocks.sampler.vector_ops import (
    add_scaled,
    exponentiate_weights,
    sample_index,
)
from napari_cellfate.common.jit import jit


class Model(NamedTuple):
    """The tables and values that depend only on the hyperparameters."""

    log_likelihood: np.ndarray
    """(relations, grid points, features)."""
    by_feature: np.ndarray
    """The same, as (relations, features, grid points)."""
    probabilities: np.ndarray
    """Shaped as `log_likelihood`: the probability of no link by bin, then that of a link."""
    means: np.ndarray
    """(relations, grid points, bins): the link probability or count per unit of exposure."""
    log_prior: np.ndarray
    """(relations, grid points)."""
    axes: np.ndarray
    """The length of each axis of the grid."""
    trait_prior: np.ndarray
    concentration: float
    max_types: float
    """The number of types in the finite model; infinity makes it the Chinese restaurant process."""


class State(NamedTuple):
    """The partition, the block counts and the block parameters of one chain."""

    types: np.ndarray
    """Each cell's slot."""
    sizes: np.ndarray
    counts: np.ndarray
    """(views, slots, slots, features). Without direction, a pair within a type counts twice."""
    trait_sums: np.ndarray
    weight_sums: np.ndarray
    """(views, side codes, slots): the sums of `Graph.partner_weight`."""
    points: np.ndarray
    """(views, slots, slots): each block's parameters, as a point of the grid."""
    cell_counts: np.ndarray
    """(views, slots, features): the counts from the last call of `gather_counts`."""


def create_state(graph: Graph, types: np.ndarray, slot_count: int, feature_count: int) -> State:
    """Allocate a state for the assignment `types`, and count its blocks."""
    view_count = len(graph.relation)
    state = State(
        types.astype(np.uint16),
        np.bincount(types, minlength=slot_count),
        np.zeros((view_count, slot_count, slot_count, feature_count)),
        np.zeros((slot_count, graph.traits.shape[1])),
        np.zeros((*graph.partner_weight.shape[:2], slot_count)),
        np.zeros((view_count, slot_count, slot_count), np.int32),
        np.zeros((view_count, slot_count, feature_count), np.float32),
    )
    recount_blocks(graph, state)
    return state


def with_slots(state: State, slot_count: int) -> State:
    """Return `state` with `slot_count` slots, of which the occupied ones come first."""
    used = np.flatnonzero(state.sizes)
    spare, blocks = (
        (0, slot_count - len(used)),
        np.ix_(np.arange(len(state.cell_counts)), used, used),
    )
    return State(
        (np.cumsum(state.sizes > 0) - 1).astype(np.uint16)[state.types],
        np.pad(state.sizes[used], spare),
        np.pad(state.counts[blocks], ((0, 0), spare, spare, (0, 0))),
        np.pad(state.trait_sums[used], (spare, (0, 0))),
        np.pad(state.weight_sums.take(used, axis=2), ((0, 0), (0, 0), spare)),
        np.pad(state.points[blocks], ((0, 0), spare, spare)),
        np.zeros((len(state.cell_counts), slot_count, state.cell_counts.shape[2]), np.float32),
    )


@jit
def recount_blocks(graph: Graph, state: State) -> None:
    """Recompute the counts and sums of `state` from `graph` and `state.types`."""
    view_count, slot_count, _ = state.cell_counts.shape
    counts = state.counts.reshape(view_count, slot_count, -1)
    cell_counts = state.cell_counts.reshape(view_count, -1)
    counts[:], state.trait_sums[:], state.weight_sums[:] = 0, 0, 0
    for cell in range(len(state.types)):
        _add_to_sums(graph, state, cell, 1.0)
    for cell in range(len(state.types)):
        gather_counts(graph, state, cell)
        for view in range(view_count):
            add_scaled(counts[view, state.types[cell]], cell_counts[view], 1.0)


@compile_borrowing_callee
def gather_counts(graph: Graph, state: State, cell: int) -> None:
    """Count the pairs and links of `cell` with each type, into `state.cell_counts`."""
    cell_counts, types, near, links = state.cell_counts, state.types, graph.near, graph.links
    view_count, slot_count, feature_count = cell_counts.shape
    flat = cell_counts.reshape(view_count, -1)
    width, last = np.uint64(feature_count), feature_count // 2 - 1
    entries = slice(near.start[cell], near.start[cell + 1])
    neighbours, bins, exposures = near.cell[entries], near.feature[entries], near.value[entries]
    for view in range(view_count):
        counts, propensity = flat[view], graph.propensity[view, cell]
        weights = graph.partner_weight[view, graph.side[cell]]
        counts[:] = 0
        if graph.complete:
            for entry in range(len(neighbours)):
                other = neighbours[entry]
                counts[types[other] * width + bins[entry]] += propensity * weights[other]
            sums = state.weight_sums[view, graph.side[cell]]
            for slot in range(slot_count):
                listed = np.float32(slot == types[cell]) * propensity * weights[cell]
                for feature in range(last):
                    listed += cell_counts[view, slot, feature]
                cell_counts[view, slot, last] = propensity * sums[slot] - listed
        else:
            for entry in range(len(neighbours)):
                other = neighbours[entry]
                counts[types[other] * width + bins[entry]] += exposures[entry] * weights[other]
        row = view * len(types) + cell
        entries = slice(links.start[row], links.start[row + 1])
        others, features, values = links.cell[entries], links.feature[entries], links.value[entries]
        for entry in range(len(others)):
            other, value = others[entry], values[entry]
            if value < 0:
                value *= propensity * weights[other]
            counts[types[other] * width + features[entry]] += value


@compile_borrowing_callee
def move_cell(graph: Graph, state: State, cell: int, new: int) -> None:
    """Move `cell` to the slot `new`. `gather_counts` must have been called for it last."""
    old, counts, cell_counts = state.types[cell], state.counts, state.cell_counts
    view_count, slot_count, _ = cell_counts.shape
    for view in range(view_count):
        mirror = graph.mirror[view]
        for other in range(slot_count):
            if state.sizes[other]:
                values = cell_counts[view, other]
                add_scaled(counts[view, old, other], values, -1.0)
                add_scaled(counts[mirror, other, old], values, -1.0)
                add_scaled(counts[view, new, other], values, 1.0)
                add_scaled(counts[mirror, other, new], values, 1.0)
    _add_to_sums(graph, state, cell, -1.0)
    state.sizes[old] -= 1
    state.sizes[new] += 1
    state.types[cell] = new
    _add_to_sums(graph, state, cell, 1.0)


@compile_borrowing_callee
def _add_to_sums(graph: Graph, state: State, cell: int, sign: float) -> None:
    """Add the traits and partner weights of `cell`, times `sign`, to the sums of its type."""
    slot = state.types[cell]
    for statistic in range(graph.traits.shape[1]):
        state.trait_sums[slot, statistic] += sign * graph.traits[cell, statistic]
    for view in range(len(state.weight_sums)):
        for side in range(state.weight_sums.shape[1]):
            state.weight_sums[view, side, slot] += sign * graph.partner_weight[view, side, cell]


@jit
def count_labels(labels: np.ndarray, types: np.ndarray, slot_count: int) -> np.ndarray:
    """Return the (2, slots) known class of each slot, and the number of its labelled cells."""
    table = np.zeros((2, slot_count), np.int64)
    for cell in range(len(types)):
        if labels[cell] >= 0:
            table[0, types[cell]] = labels[cell]
            table[1, types[cell]] += 1
    return table


@compile_borrowing_callee
def sample_type(
    log_weights: np.ndarray, label: int, old: int, slot_labels: np.ndarray, uniform: float
) -> int:
    """Sample a slot that holds no class but `label`, and update `slot_labels` for the move.

    `slot_labels` is the result of `count_labels`. `log_weights` is exponentiated in place.
    """
    if label >= 0:
        slot_labels[1, old] -= 1
        for slot in range(len(log_weights)):
            if slot_labels[1, slot] and slot_labels[0, slot] != label:
                log_weights[slot] = -np.inf
    exponentiate_weights(log_weights)
    new = sample_index(log_weights, uniform)
    if label >= 0:
        slot_labels[0, new] = label
        slot_labels[1, new] += 1
    return new
