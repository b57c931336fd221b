"""Candidate links and divisions, and their posterior probabilities given their likelihoods."""

from dataclasses import dataclass

import numpy as np

from napari_cellfate.common.jit import jit
from napari_cellfate.tracking.linker.detections import Detections

LINK_CANDIDATES = 8
GAP_CANDIDATES = 3
DIVISION_CANDIDATES = 6
SWEEP_COUNT = 20
NEGLIGIBLE_PROBABILITY = 1e-7
MAX_LOG_ODDS = 30.0
"""Keeps the sums of odds within the precision of float64."""


@dataclass(frozen=True, eq=False)
class Candidates:
    """Links sorted by source, and divisions as pairs of links from one source."""

    source: np.ndarray
    target: np.ndarray
    span: np.ndarray
    """The number of steps from source to target."""
    residual: np.ndarray
    """(links, ndim): the target's position minus the predicted one."""
    first: np.ndarray
    second: np.ndarray
    flow: np.ndarray
    """(detections, ndim): the predicted displacements."""
    overlap: np.ndarray | None = None
    """The pixels that each target shares with its displaced source, where they were counted."""


@dataclass(frozen=True, eq=False)
class Posterior:
    """Marginal probabilities of the `candidates`, and the odds that they were computed from."""

    candidates: Candidates
    move: np.ndarray
    """Per link: the target is the source's only successor."""
    division: np.ndarray
    """Per pair of links."""
    daughter: np.ndarray
    """Per link: the target is one of two successors."""
    move_odds: np.ndarray
    division_odds: np.ndarray


def find_candidates(
    detections: Detections, flow: np.ndarray, gap_sources: np.ndarray, max_gap: int
) -> Candidates:
    """Find the targets nearest to each position plus `flow`; for `gap_sources`, across gaps too."""
    rows, predicted = np.arange(detections.count), detections.position + flow
    parts = []
    for span in range(1, max_gap + 2):
        count = LINK_CANDIDATES if span == 1 else GAP_CANDIDATES
        nearest = detections.find_nearest(predicted, detections.step[rows] + span, count)
        index, rank = np.nonzero(nearest >= 0)
        target = nearest[index, rank]
        residual = detections.position.take(target, axis=0) - predicted.take(index, axis=0)
        parts.append((rows[index], target, np.full(len(index), span), residual))
        kept = gap_sources[rows]
        rows, predicted = rows[kept], predicted[kept] + flow[nearest[kept, 0]]
    columns = list(map(np.concatenate, zip(*parts, strict=True)))
    order = np.argsort(columns[0], kind="stable")
    source, target, spans, residual = (column.take(order, axis=0) for column in columns)
    bounds = np.searchsorted(source, np.arange(detections.count + 1))
    pairs = _select_pairs(bounds, spans, residual, detections.size[target])
    return Candidates(source, target, spans, residual, pairs[0], pairs[1], flow)


def prune_candidates(posterior: Posterior, flow: np.ndarray) -> Candidates:
    """Return the candidates of `posterior` that are not negligible, with residuals from `flow`."""
    old = posterior.candidates
    kept = posterior.move + posterior.daughter > NEGLIGIBLE_PROBABILITY
    links, pairs = np.flatnonzero(kept), posterior.division > NEGLIGIBLE_PROBABILITY
    index, source = np.cumsum(kept) - 1, old.source[links]
    residual = old.residual.take(links, axis=0) + (old.flow - flow).take(source, axis=0)
    first, second = index[old.first[pairs]], index[old.second[pairs]]
    overlap = None if old.overlap is None else old.overlap[links]
    return Candidates(
        source, old.target[links], old.span[links], residual, first, second, flow, overlap
    )


@jit
def _select_pairs(
    bounds: np.ndarray, span: np.ndarray, residual: np.ndarray, size: np.ndarray
) -> np.ndarray:
    """Return, for each source, the compact pairs of links whose centre of mass is nearest."""
    pairs = np.empty((2, DIVISION_CANDIDATES * len(bounds)), np.int64)
    scores, count = np.empty(DIVISION_CANDIDATES), 0
    for source in range(len(bounds) - 1):
        kept = 0
        for first in range(bounds[source], bounds[source + 1]):
            for second in range(first + 1, bounds[source + 1]):
                if span[second] > 1:
                    break
                fraction, score = size[first] / (size[first] + size[second]), 0.0
                for axis in range(residual.shape[1]):
                    difference = residual[first, axis] - residual[second, axis]
                    score += (residual[second, axis] + fraction * difference) ** 2
                    score += (difference / 4) ** 2
                slot = kept if kept < DIVISION_CANDIDATES else int(np.argmax(scores))
                if slot == kept or score < scores[slot]:
                    scores[slot], kept = score, max(kept, slot + 1)
                    pairs[0, count + slot], pairs[1, count + slot] = first, second
        count += kept
    return pairs[:, :count].copy()


def compute_posterior(
    candidates: Candidates, move_log_odds: np.ndarray, division_log_odds: np.ndarray, count: int
) -> Posterior:
    """Compute marginals, given that each of `count` detections has one fate and one origin.

    The log odds compare each hypothesis with its source ending and its targets starting.
    """
    move_odds = np.exp(np.minimum(move_log_odds, MAX_LOG_ODDS))
    division_odds = np.exp(np.minimum(division_log_odds, 2 * MAX_LOG_ODDS))
    first, second = candidates.first, candidates.second
    link_bounds = np.searchsorted(candidates.source, np.arange(count + 1))
    pair_bounds = np.searchsorted(candidates.source[first], np.arange(count + 1))
    move, division = _propagate_beliefs(
        link_bounds, pair_bounds, candidates.target, first, second, move_odds, division_odds
    )
    daughter = np.bincount(np.r_[first, second], np.tile(division, 2), len(move))
    return Posterior(candidates, move, division, daughter, move_odds, division_odds)


@jit
def _propagate_beliefs(
    link_bounds: np.ndarray,
    pair_bounds: np.ndarray,
    target: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
    move_odds: np.ndarray,
    division_odds: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Run loopy belief propagation between sources and targets.

    `claim` is the odds that a source takes a target, were the target free. `vacancy` is the
    probability that no other source takes it.
    """
    count = len(link_bounds) - 1
    claim, vacancy, belief = np.zeros(len(target)), np.ones(len(target)), np.zeros(len(target))
    move, division = np.zeros(len(target)), np.zeros(len(first))
    total_claim = np.zeros(count)
    for sweep in range(SWEEP_COUNT):
        for source in range(count):
            low, high = link_bounds[source], link_bounds[source + 1]
            total = 1.0
            for link in range(low, high):
                vacancy[link] = 1 / (1 + max(total_claim[target[link]] - claim[link], 0.0))
                move[link] = belief[link] = move_odds[link] * vacancy[link]
                total += move[link]
            for pair in range(pair_bounds[source], pair_bounds[source + 1]):
                division[pair] = division_odds[pair] * vacancy[first[pair]] * vacancy[second[pair]]
                belief[first[pair]] += division[pair]
                belief[second[pair]] += division[pair]
                total += division[pair]
            for link in range(low, high):
                updated = belief[link] / (vacancy[link] * max(total - belief[link], 1.0))
                updated = min(updated, 1e13)
                total_claim[target[link]] += updated - claim[link]
                claim[link] = updated
            if sweep == SWEEP_COUNT - 1:
                move[low:high] /= total
                division[pair_bounds[source] : pair_bounds[source + 1]] /= total
    return move, division
