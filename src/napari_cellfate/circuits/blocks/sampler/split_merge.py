"""Metropolis-Hastings moves that split a type or merge two, with their parameters summed out.

A split starts from two cells and allocates the type's other cells one by one (Dahl's scheme), by
predictions that are updated as the halves grow. A merge replays it for the reverse probability.
"""

import math

import numpy as np

from napari_cellfate.circuits.blocks.sampler.binning import Graph
from napari_cellfate.circuits.blocks.sampler.compilation import (
    compile_borrowing_callee,
    compile_callee,
)
from napari_cellfate.circuits.blocks.sampler.gibbs import compute_evidence, get_block_counts
from napari_cellfate.circuits.blocks.sampler.state import (
    Model,
    State,
    count_labels,
    gather_counts,
    move_cell,
)
from napari_cellfate.circuits.blocks.sampler.traits import compute_trait_evidence, fill_trait_table
from napari_cellfate.circuits.blocks.sampler.vector_ops import add_product
from napari_cellfate.common.jit import jit

GROWTH = 3
"""Predictions are renewed each time the allocated cells have grown by this factor."""


@jit
def propose_splits_and_merges(
    graph: Graph,
    model: Model,
    state: State,
    proposal_count: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Make `proposal_count` proposals, and return a mask of the slots that need new block draws."""
    renewed = np.zeros(len(state.sizes), np.bool_)
    # The literal False would compile `allocate_cells` a second time.
    is_refining = np.bool_(False)
    for _ in range(proposal_count):
        used, free = np.flatnonzero(state.sizes), np.flatnonzero(state.sizes == 0)
        type_count, log_threshold = len(used), math.log(1 - rng.random())
        index = int(rng.random() * type_count)
        one = used[index]
        if rng.random() < _get_split_probability(type_count):
            if state.sizes[one] < 2 or len(free) < 2 or type_count >= model.max_types:
                continue
            cells = _shuffle_cells(np.flatnonzero(state.types == one), rng)
            sides = np.full(len(cells), -1)
            sides[0], sides[1] = 0, 1
            log_proposal = allocate_cells(
                graph, model, state, cells, sides, free[:2], is_refining, rng
            )
            if (
                -compute_merge_odds(graph, model, state, free[0], free[1])
                - _compute_selection_ratio(state, free[0], free[1])
                - log_proposal
                > log_threshold
            ):
                renewed[free[0]] = renewed[free[1]] = True
            else:
                move_cells(graph, state, cells, one)
        elif type_count > 1:
            other = used[(index + 1 + int(rng.random() * (type_count - 1))) % type_count]
            odds = compute_merge_odds(graph, model, state, one, other)
            odds += _compute_selection_ratio(state, one, other)
            # The replay's probability is at most 1, so most merges are rejected without it.
            if odds <= log_threshold or not len(free):
                continue
            cells, sides = _order_with_anchors(state, one, other, rng)
            move_cells(graph, state, cells, one)
            renewed[one] = True
            halves = np.array([other, free[0]])
            odds += allocate_cells(graph, model, state, cells, sides, halves, is_refining, rng)
            if odds > log_threshold:
                move_cells(graph, state, cells, one)
            else:
                renewed[other] = renewed[free[0]] = True
    return renewed


@compile_borrowing_callee
def _count_types(sizes: np.ndarray) -> int:
    """Return the number of occupied slots."""
    count = 0
    for size in sizes:
        count += size > 0
    return count


@compile_borrowing_callee
def _get_split_probability(type_count: int) -> float:
    """Return the probability of proposing a split, which is lower for few, large types."""
    return min(0.2, 0.015 * type_count)


@compile_borrowing_callee
def _compute_selection_ratio(state: State, one: int, other: int) -> float:
    """Return the log ratio of selecting the reverse split to selecting this merge."""
    type_count, a, b = _count_types(state.sizes), state.sizes[one], state.sizes[other]
    split = _get_split_probability(type_count - 1) / ((a + b) * (a + b - 1.0))
    return math.log(split * type_count * a * b / (1 - _get_split_probability(type_count)))


@jit
def compute_merge_odds(graph: Graph, model: Model, state: State, one: int, other: int) -> float:
    """Return the change in log posterior from merging the types `one` and `other`."""
    labels = count_labels(graph.labels, state.types, len(state.sizes))
    if labels[1, one] and labels[1, other] and labels[0, one] != labels[0, other]:
        return -np.inf
    a, b, pseudocount = state.sizes[one], state.sizes[other], model.concentration / model.max_types
    odds = (
        math.lgamma(a + b + pseudocount)
        + math.lgamma(1 + pseudocount)
        - math.lgamma(a + pseudocount)
        - math.lgamma(b + pseudocount)
    )
    odds -= math.log(model.concentration * (1 - (_count_types(state.sizes) - 1) / model.max_types))
    sums, prior = state.trait_sums, model.trait_prior
    first, second = sums[one : one + 1], sums[other : other + 1]
    odds += (
        compute_trait_evidence(first + second, prior)
        - compute_trait_evidence(first, prior)
        - compute_trait_evidence(second, prior)
    )
    _, feature_count, points = model.by_feature.shape
    counts, joined, weights = np.empty(feature_count), np.empty(feature_count), np.empty(points)
    for view in range(len(graph.relation)):
        by_feature, log_prior = (
            model.by_feature[graph.relation[view]],
            model.log_prior[graph.relation[view]],
        )
        for third in range(len(state.sizes)):
            if (
                not state.sizes[third]
                or third == other
                or (third == one and view > graph.mirror[view])
            ):
                continue
            parts = 2 if third != one else 3 if view == graph.mirror[view] else 4
            joined[:] = 0
            for part in range(parts):
                row, column = (one, other, other, one)[part], (third, third, other, other)[part]
                get_block_counts(graph, state, view, row, column, counts)
                odds -= compute_evidence(by_feature, log_prior, counts, weights)
                for feature in range(feature_count):
                    joined[feature] += counts[feature]
            odds += compute_evidence(by_feature, log_prior, joined, weights)
    return odds


@jit
def allocate_cells(
    graph: Graph,
    model: Model,
    state: State,
    cells: np.ndarray,
    sides: np.ndarray,
    halves: np.ndarray,
    refining: bool | np.bool_,
    rng: np.random.Generator,
) -> float:
    """Move `cells` to the two empty slots `halves`: to their `sides`, or at random where -1.

    Returns the log probability of the allocation, given the first two cells. If `refining`, the
    cells are already in `halves`, and the predictions are computed once from that allocation.
    """
    cell_counts = state.cell_counts.reshape(-1)
    contrast, trait_tables = (
        np.empty(len(cell_counts), np.float32),
        np.empty((2, graph.traits.shape[1])),
    )
    log_proposal, renewal = 0.0, 2
    for allocated_count, cell in enumerate(cells):
        gather_counts(graph, state, cell)
        side = sides[allocated_count]
        if allocated_count == renewal:
            renewal = len(cells) if refining else GROWTH * allocated_count
            _compute_contrast(graph, model, state, halves, contrast)
            for half in range(2):
                fill_trait_table(
                    trait_tables[half],
                    state.trait_sums[halves[half]],
                    model.trait_prior,
                    False,
                    rng,
                )
        if allocated_count >= 2:
            fit = np.float32(0)
            for index in range(len(cell_counts)):
                fit += cell_counts[index] * contrast[index]
            odds = fit + math.log(state.sizes[halves[1]] / state.sizes[halves[0]])
            for trait in range(graph.traits.shape[1]):
                odds += graph.traits[cell, trait] * (
                    trait_tables[1, trait] - trait_tables[0, trait]
                )
            if side < 0:
                side = int(rng.random() * (1 + math.exp(-odds)) < 1)
            log_proposal -= np.logaddexp(0.0, -odds if side else odds)
        if state.types[cell] != halves[side]:
            move_cell(graph, state, cell, halves[side])
    return log_proposal


@compile_callee
def _compute_contrast(
    graph: Graph, model: Model, state: State, halves: np.ndarray, out: np.ndarray
) -> None:
    """Write to `out` the log odds for the second of `halves` per unit of each cell count."""
    view_count, slot_count, feature_count = state.cell_counts.shape
    bin_count = feature_count // 2
    counts, predicted, weights = (
        np.empty(feature_count),
        np.empty(feature_count),
        np.empty(model.log_prior.shape[1]),
    )
    out[:] = 0
    for view in range(view_count):
        relation = graph.relation[view]
        probabilities = model.probabilities[relation]
        for third in range(slot_count):
            if not state.sizes[third]:
                continue
            row = (view * slot_count + third) * feature_count
            for half in range(2):
                get_block_counts(graph, state, view, halves[half], third, counts)
                compute_evidence(
                    model.by_feature[relation], model.log_prior[relation], counts, weights
                )
                predicted[:], total = 1e-200, 0.0
                for point in range(len(weights)):
                    weights[point] *= weights[point] > 0.01
                    total += weights[point]
                add_product(predicted, weights, probabilities)
                for index in range(bin_count):
                    out[row + index] += (2 * half - 1) * math.log(predicted[index] / total)
                    out[row + bin_count + index] += (2 * half - 1) * math.log(
                        predicted[bin_count + index] / predicted[index]
                    )


@compile_callee
def _order_with_anchors(
    state: State, one: int, other: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return the cells of both types and their sides: one of each, then the rest shuffled."""
    first = _shuffle_cells(np.flatnonzero(state.types == one), rng)
    second = _shuffle_cells(np.flatnonzero(state.types == other), rng)
    cells, sides = np.concatenate((first, second)), np.empty(len(first) + len(second), np.int64)
    cells[1], cells[len(first)] = cells[len(first)], cells[1]
    _shuffle_cells(cells[2:], rng)
    for index, cell in enumerate(cells):
        sides[index] = state.types[cell] == other
    return cells, sides


@compile_callee
def _shuffle_cells(cells: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Shuffle `cells` in place and return it."""
    for last in range(len(cells) - 1, 0, -1):
        swap = int(rng.random() * (last + 1))
        cells[last], cells[swap] = cells[swap], cells[last]
    return cells


@jit
def move_cells(graph: Graph, state: State, cells: np.ndarray, slot: int) -> None:
    for cell in cells:
        if state.types[cell] != slot:
            gather_counts(graph, state, cell)
            move_cell(graph, state, cell, slot)
