"""The choice of links from their posterior probabilities, and the confidence in each."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import min_weight_full_bipartite_matching

from napari_cellfate.tracking.linker.hypotheses import Posterior

MIN_LINK_PROBABILITY = 0.45


def choose_links(posterior: Posterior, count: int) -> np.ndarray:
    """Return the indices of the links with the largest total probability, in ascending order.

    Each of the `count` detections gets at most one predecessor and one successor, or two
    successors if it more probably divides than not.
    """
    candidates, probability = posterior.candidates, posterior.move + posterior.daughter
    links = np.flatnonzero(probability > MIN_LINK_PROBABILITY)
    divides = np.bincount(candidates.source, posterior.daughter, count) / 2 > 0.5
    second = links[divides[candidates.source[links]] & (candidates.span[links] == 1)]
    # Each target takes a source's first slot, its second slot, or a start of its own.
    rows = np.r_[candidates.target[links], candidates.target[second], np.arange(count)]
    slots = np.r_[
        candidates.source[links], count + candidates.source[second], 2 * count + np.arange(count)
    ]
    gain = np.r_[probability[links], probability[second], np.full(count, MIN_LINK_PROBABILITY)]
    # Integer costs keep the solver from cycling on rounding errors.
    costs = csr_array((np.rint(1000 * (2 - gain)), (rows, slots)), shape=(count, 3 * count))
    slot = min_weight_full_bipartite_matching(costs)[1]
    source = np.where(slot < 2 * count, slot % count, -1)
    return links[source[candidates.target[links]] == candidates.source[links]]


def compute_confidence(posterior: Posterior, chosen: np.ndarray, count: int) -> np.ndarray:
    """Return the probability that each of the `chosen` links is right.

    Belief propagation misses the doubt in a short loop, so the odds that two links should
    exchange their targets, or three rotate them, are added exactly.
    """
    candidates = posterior.candidates
    source, first, second = candidates.source, candidates.first, candidates.second
    # odds[a, t]: the odds of chosen link a's hypothesis, were its target replaced by t.
    slot = np.full(len(source), -1)
    slot[chosen] = np.arange(len(chosen))
    successors = np.bincount(source[chosen], minlength=count)
    slot_sum = np.bincount(source[chosen], slot[chosen], count).astype(int)
    single = np.flatnonzero(successors[source] == 1)
    kept, other = np.r_[first, second], np.r_[second, first]
    paired = (slot[kept] >= 0) & (successors[source[kept]] == 2)
    kept, other = kept[paired], other[paired]
    rows = np.r_[slot_sum[source[single]], slot_sum[source[kept]] - slot[kept]]
    odds = np.r_[posterior.move_odds[single], np.tile(posterior.division_odds, 2)[paired]]
    owner = np.full(count, -1)
    owner[candidates.target[chosen]] = np.arange(len(chosen))
    columns = owner[candidates.target[np.r_[single, other]]]
    own = np.bincount(rows, odds * (rows == columns), len(chosen))
    rival = (columns >= 0) & (rows != columns) & (own[rows] > 0)
    entries = odds[rival] / own[rows[rival]], (rows[rival], columns[rival])
    ratio = csr_array(entries, shape=(len(chosen),) * 2)
    cycles = (ratio + ratio @ ratio).multiply(ratio.T).sum(axis=1)
    return np.minimum((posterior.move + posterior.daughter)[chosen], 1 / (1 + cycles))
