"""Splits and merges for the burn-in, where they need not be reversible.

Splits are refined by restricted Gibbs scans, and merges are proposed between similar types and
accepted whenever they raise the posterior. Both succeed far more often than the reversible moves.
"""

import numpy as np

from napari_cellfate.circuits.blocks.gamma_poisson import compute_gamma_evidence
from napari_cellfate.circuits.blocks.sampler.binning import Graph
from napari_cellfate.circuits.blocks.sampler.split_merge import (
    allocate_cells,
    compute_merge_odds,
    move_cells,
)
from napari_cellfate.circuits.blocks.sampler.state import Model, State

SPLIT_RATE, SPLIT_HALF_SIZE = 0.2, 25
"""Among many types, one of n cells is tried with probability rate × n / (n + half size)."""
REFINING_SCANS = 2
TRAIT_SEED_RATE = 0.4
MERGE_COUNT = 6
SHAPE = 0.3
"""Of the gamma prior that ranks merges; below 1, because most blocks are nearly empty."""


def search_partitions(
    graph: Graph, model: Model, state: State, rng: np.random.Generator
) -> np.ndarray:
    """Try some merges and splits, and return a mask of the slots whose blocks need new draws."""
    renewed, sizes = np.zeros(len(state.sizes), bool), state.sizes
    for one, other in _choose_merges(state, rng):
        if (
            sizes[one]
            and sizes[other]
            and compute_merge_odds(graph, model, state, one, other) > -rng.standard_exponential()
        ):
            move_cells(graph, state, np.flatnonzero(state.types == other), one)
            renewed[one] = True
    rate = max(SPLIT_RATE, 1 / np.count_nonzero(sizes))
    is_tried = rng.random(len(sizes)) < rate * (sizes - 1) / (sizes + SPLIT_HALF_SIZE)
    for slot in np.flatnonzero(is_tried).tolist():
        halves = np.flatnonzero(sizes == 0)[:2]
        if len(halves) < 2 or np.count_nonzero(sizes) >= model.max_types:
            break
        cells = rng.permutation(np.flatnonzero(state.types == slot))
        is_seeded = _seed_from_trait(graph, model, state, cells, halves, rng)
        choices = np.r_[0, 1, np.full(len(cells) - 2, -1)]
        for scan in range(is_seeded, 1 + REFINING_SCANS):
            log_proposal = allocate_cells(
                graph, model, state, cells, choices, halves, scan > 0, rng
            )
        if compute_merge_odds(graph, model, state, *halves) + log_proposal < 0:
            renewed[halves] = True
        else:
            move_cells(graph, state, cells, slot)
    return renewed


def _seed_from_trait(
    graph: Graph,
    model: Model,
    state: State,
    cells: np.ndarray,
    halves: np.ndarray,
    rng: np.random.Generator,
) -> bool:
    """Sometimes divide `cells` between `halves` at the mean of one trait, and return whether.

    A trait's variance is unknown in a half of few cells, so sequential allocation overlooks it.
    `cells` is reordered so that its first two are in different halves.
    """
    trait_count = len(model.trait_prior) // 3
    if not trait_count or rng.random() > TRAIT_SEED_RATE:
        return False
    values = graph.traits[cells, 3 * rng.integers(trait_count) + 1]
    is_upper = values > values.mean()
    if is_upper.all() or not is_upper.any():
        return False
    for half, members in zip(halves.tolist(), (cells[~is_upper], cells[is_upper]), strict=True):
        move_cells(graph, state, members, half)
    anchors = [is_upper.argmin(), is_upper.argmax()]
    cells[:] = np.r_[cells[anchors], np.delete(cells, anchors)]
    return True


def _choose_merges(state: State, rng: np.random.Generator) -> list[tuple[int, int]]:
    """Return pairs of slots, ranked by their merge odds under one curve for all pairs of types."""
    used = np.flatnonzero(state.sizes)
    if len(used) < 2:
        return []
    pairs, links = np.split(state.counts[:, used][:, :, used].clip(0), 2, axis=3)
    rates = links.sum(axis=(1, 2)) / (pairs.sum(axis=(1, 2)) + 1e-9)
    observed, expected = (
        np.concatenate(links.sum(axis=3), axis=1),
        np.concatenate(np.einsum("vabf,vf->vab", pairs, rates), axis=1),
    )
    first = rng.choice(len(used), min(len(used), MERGE_COUNT), replace=False)
    apart = compute_gamma_evidence(observed, expected, SHAPE, SHAPE).sum(axis=1)
    merged = compute_gamma_evidence(
        observed[first, None] + observed, expected[first, None] + expected, SHAPE, SHAPE
    )
    odds = merged.sum(axis=2) - apart
    odds[np.arange(len(first)), first] = -np.inf
    ranks = np.minimum(rng.geometric(0.5, len(first)), len(used) - 1) - 1
    second = np.argsort(-odds, axis=1)[np.arange(len(first)), ranks]
    return list(zip(used[first], used[second], strict=True))
