"""The training pairs: every link, and all unlinked pairs or a sample of them."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.spatial import KDTree

from napari_cellfate.circuits.graph.circuit import Circuit, decode_pairs, encode_pairs

UNLINKED_PER_LINK = 3
MIN_UNLINKED = 500_000
BATCH_SIZE = 32_768
KNOT_QUANTILES = (0, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99)
MIN_TILE_DENSITY = 0.2
"""If a batch fills this fraction of its tile, matrix products are faster than a loop over pairs."""


class Tile(NamedTuple):
    """The smallest rectangle of the cells × cells matrix that contains a batch's pairs."""

    rows: slice
    columns: slice
    indices: np.ndarray
    """Each pair's index in the flattened tile."""


@dataclass(frozen=True, eq=False)
class Batch:
    """Pairs of one relation, few enough for their scores to stay in the processor's cache."""

    source: np.ndarray
    target: np.ndarray
    knot_position: np.ndarray
    """The physical distance on the scale of the knots: 2.5 is half way from knot 2 to knot 3."""
    offset: np.ndarray
    """The fixed term of the log odds, from exposure and sampling."""


@dataclass(frozen=True, eq=False)
class Observed(Batch):
    """Sorted by source, with all of a source's pairs in one batch."""

    linked: np.ndarray
    weight: np.ndarray
    """In the likelihood: 1 without a link, and more for a stronger link than for a weaker one."""

    @cached_property
    def tile(self) -> Tile | None:
        """The tile of the pairs, or None if they fill less than `MIN_TILE_DENSITY` of it."""
        rows, columns = (slice(int(a.min()), int(a.max()) + 1) for a in (self.source, self.target))
        width = columns.stop - columns.start
        if len(self.source) < MIN_TILE_DENSITY * (rows.stop - rows.start) * width:
            return None
        return Tile(rows, columns, (self.source - rows.start) * width + self.target - columns.start)

    @cached_property
    def link_rows(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each link's index, and the start and count of the pairs with its source."""
        links = np.flatnonzero(self.linked)
        start, stop = (
            np.searchsorted(self.source, self.source[links], s) for s in ("left", "right")
        )
        return links, start, stop - start


def choose_knots(circuit: Circuit, used: bool) -> np.ndarray:
    """Return the knots of the distance curve; two zeros, a constant curve, unless `used`."""
    lengths = np.concatenate(
        [circuit.compute_distances(r.source, r.target) for r in circuit.relations]
    )
    if not used or not lengths.any():
        return np.zeros(2)
    knots = np.quantile(lengths, KNOT_QUANTILES)
    knots = np.r_[knots, 2 * lengths.max()]
    return np.r_[0, knots[1:][np.diff(knots) > 1e-6 * knots[-1]]]


def build_batch(
    circuit: Circuit, knots: np.ndarray, source: np.ndarray, target: np.ndarray
) -> Batch:
    """Build the batch of the pairs (`source`, `target`)."""
    knot_position = np.zeros(len(source))
    if knots[-1] > 0:
        knot_position = np.interp(
            circuit.compute_distances(source, target), knots, np.arange(len(knots))
        )
    # Cells that were never seen together get the odds of a single frame.
    offset = np.log(np.maximum(circuit.get_exposures(source, target), 1))
    knot_position = np.minimum(knot_position, len(knots) - 1.001)
    return Batch(
        *(a.astype(np.uint32) for a in (source, target)),
        *(a.astype(np.float32) for a in (knot_position, offset)),
    )


def build_training_batches(
    circuit: Circuit,
    index: int,
    knots: np.ndarray,
    rank: np.ndarray,
    rng: np.random.Generator,
    mirrored: bool,
) -> list[Observed]:
    """Build the batches of relation `index`, with cells renumbered by `rank`.

    If `mirrored`, an undirected pair is listed in both directions. Sampling unlinked pairs with
    probability π multiplies the odds by 1/π, so the offset −log π keeps the likelihood exact
    (case-control sampling).
    """
    relation = circuit.relations[index]
    requested_count = max(MIN_UNLINKED, UNLINKED_PER_LINK * len(relation.source))
    order = np.argsort(rank)
    if circuit.copresence is None:
        probabilities = _compute_sampling_probabilities(
            len(circuit), requested_count / (1 + relation.directed), knots[-1] > 0
        )
        keys = _sample_pairs(order, probabilities, relation.directed, rng)
    else:
        probabilities = np.full(
            len(circuit), min(1, requested_count / len(circuit.copresence.keys))
        )
        keys = circuit.copresence.keys[rng.random(len(circuit.copresence.keys)) < probabilities[0]]
    keys = _deduplicate_keys(np.r_[keys, relation.keys])
    keys = keys[~np.isin(keys, circuit.get_hidden_keys(index), assume_unique=True)]
    source, target = decode_pairs(keys)
    keys = encode_pairs(rank[source], rank[target], relation.directed)
    if mirrored and not relation.directed:
        keys = np.r_[keys, encode_pairs(*decode_pairs(keys)[::-1], True)]
    keys.sort()
    median_weight = np.median(relation.weight) if len(relation.weight) else 1.0
    cuts = np.unique(np.searchsorted(keys, keys[::BATCH_SIZE] >> 32 << 32))
    batches = []
    for part in np.split(keys, cuts)[1:]:
        source, target = decode_pairs(part)
        batch = build_batch(circuit, knots, order[source], order[target])
        batch.source[:], batch.target[:] = source, target
        batch.offset[:] -= np.log(probabilities[np.abs(source - target)])
        strength = relation.get_weights(order[source], order[target])
        weight = np.where(strength > 0, np.log2(1 + strength / median_weight), 1)
        linked = (strength > 0).astype(np.float32)
        batches.append(Observed(**vars(batch), linked=linked, weight=weight.astype(np.float32)))
    return batches


def rank_spatially(circuit: Circuit, spatial: bool) -> np.ndarray:
    """Return each cell's index in an order with spatial locality, if `spatial`."""
    if not spatial or not circuit.axes:
        return np.arange(len(circuit))
    return np.argsort(KDTree(circuit.positions, leafsize=2).indices)


def _compute_sampling_probabilities(
    cell_count: int, requested_count: float, spatial: bool
) -> np.ndarray:
    """Return the probability of sampling a pair, by the difference of its cells' ranks.

    If `spatial`, near pairs are favoured, because distant ones are unlinked whatever their types.
    """
    gaps = np.arange(cell_count)
    pairs = np.r_[0, cell_count - gaps[1:]]
    if pairs.sum() <= requested_count:
        return np.ones(cell_count)
    shape = 1 / np.maximum(gaps, 1) if spatial else np.ones(cell_count)
    scale = brentq(lambda s: pairs @ np.minimum(1, s * shape) - requested_count, 0, cell_count)
    return np.minimum(1, scale * shape)


def _sample_pairs(
    order: np.ndarray, probabilities: np.ndarray, directed: bool, rng: np.random.Generator
) -> np.ndarray:
    """Sample pair keys with `probabilities` by rank difference; keys may repeat."""
    gaps = np.arange(1, len(order))
    pairs, certain = len(order) - gaps, probabilities[1:] >= 1
    # Poisson draws at the rate −log(1 − π) hit each pair at least once with probability π.
    rates = -np.log1p(-np.where(certain, 0, probabilities[1:])) * pairs
    keys = []
    for step in (1, -1) if directed else (1,):
        gap = np.repeat(gaps, rng.poisson(rates))
        first = np.concatenate([rng.integers(len(order) - gap), *map(np.arange, pairs[certain])])
        gap = np.r_[gap, np.repeat(gaps[certain], pairs[certain])]
        source, target = (order[first], order[first + gap])[::step]
        keys.append(encode_pairs(source, target, directed))
    return np.concatenate(keys)


def _deduplicate_keys(keys: np.ndarray) -> np.ndarray:
    """Sort `keys` in place and return the unique ones."""
    # On millions of keys, sorting is many times faster than the hashing in np.unique.
    keys.sort()
    return keys[np.diff(keys, prepend=-1) > 0]
