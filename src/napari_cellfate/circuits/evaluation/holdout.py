"""Select held-out pairs, tabulate their predictions, and score them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.metrics import auc, average_precision_score, roc_curve

from napari_cellfate.circuits.graph.circuit import (
    ANY_RELATION,
    Circuit,
    Pairs,
    decode_pairs,
    encode_pairs,
)

MAX_PAIRS = 500_000
CURVE_POINTS = 200


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Held-out pairs and whether each is linked. Fit on `circuit.hide(held_out.pairs)`."""

    pairs: Pairs
    linked: np.ndarray
    weight: np.ndarray
    """The inverse sampling probability: above 1 only for the unlinked pairs of a large graph."""


def hold_out(circuit: Circuit, share: float = 0.1, seed: int = 0) -> HeldOut:
    """Select a random fraction of each relation's observed pairs, excluding hidden ones.

    Above 500,000 pairs, it selects that fraction of the links and a weighted sample of the unlinked
    pairs.

    Parameters
    ----------
    circuit : Circuit
        The circuit to sample.
    share : float
        The fraction of pairs, from 0 to 1.
    seed : int
        The seed of the random selection.

    Returns
    -------
    HeldOut
        `pairs`, for `Circuit.hide`, with `linked` and `weight`, both of shape (pairs,).
    """
    rng = np.random.default_rng(seed)
    pairs, weights = Pairs(), []
    for index, relation in enumerate(circuit.relations):
        pair_count = _count_pairs(circuit, relation.directed)
        requested_count = round(share * pair_count)
        pair_indices = rng.choice(
            pair_count, min(requested_count, MAX_PAIRS), replace=False, shuffle=False
        )
        keys = np.setdiff1d(
            _get_pair_keys(circuit, relation.directed, pair_indices), circuit.get_hidden_keys(index)
        )
        weight = np.ones(len(keys))
        if requested_count > MAX_PAIRS:
            unlinked = np.setdiff1d(keys, relation.keys, assume_unique=True)
            links = relation.keys[rng.random(len(relation.keys)) < share]
            keys = np.r_[links, unlinked]
            weight = np.r_[np.ones(len(links)), np.full(len(unlinked), requested_count / MAX_PAIRS)]
        pairs += Pairs(*decode_pairs(keys), np.full(len(keys), index))
        weights.append(weight)
    return HeldOut(pairs, circuit.is_linked(pairs), np.concatenate(weights))


def _count_pairs(circuit: Circuit, directed: bool) -> int:
    """Return the number of observed pairs of cells."""
    if circuit.copresence is not None:
        return len(circuit.copresence.keys)
    return len(circuit) * (len(circuit) - 1) // (1 if directed else 2)


def _get_pair_keys(circuit: Circuit, directed: bool, pair_indices: np.ndarray) -> np.ndarray:
    """Return the keys of the pairs at `pair_indices` in an enumeration of all observed pairs."""
    if circuit.copresence is not None:
        return circuit.copresence.keys[pair_indices]
    # Pairs (i, i + step mod N) by increasing step; the first half has each unordered pair once.
    step, source = np.divmod(pair_indices, len(circuit))
    return encode_pairs(source, (source + step + 1) % len(circuit), directed)


def tabulate_predictions(circuit: Circuit, probabilities: np.ndarray) -> pd.DataFrame:
    """Tabulate `probabilities`, of shape (hidden pairs, relations), with one row per pair.

    A pair without a relation gets the probability of a link in any, and one column per relation.
    """
    pairs, names = circuit.hidden, [relation.name for relation in circuit.relations]
    probabilities = probabilities * (pairs.source != pairs.target)[:, None]
    table = pd.DataFrame({"source": circuit.ids[pairs.source], "target": circuit.ids[pairs.target]})
    unnamed = pairs.relation == ANY_RELATION
    if not unnamed.all():
        table["relation"] = pd.Categorical.from_codes(pairs.relation, names)
    in_relation = probabilities[np.arange(len(pairs)), pairs.relation]
    if len(names) == 1 or not unnamed.any():
        return table.assign(probability=in_relation)
    table["probability"] = np.where(unnamed, 1 - np.prod(1 - probabilities, axis=1), in_relation)
    return table.assign(**{f"probability_{n}": probabilities[:, i] for i, n in enumerate(names)})


def score(
    circuit: Circuit, held_out: HeldOut, probability: np.ndarray
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Score predictions of held-out pairs, for each relation with both links and non-links.

    Parameters
    ----------
    circuit : Circuit
        The circuit that `held_out` was drawn from.
    held_out : HeldOut
        The result of `hold_out`.
    probability : ndarray of shape (pairs,)
        The prediction for each held-out pair. Only the order of the values matters.

    Returns
    -------
    scores : DataFrame
        The columns `relation`, `pairs`, `links`, `auc` and `average_precision`.
    curves : DataFrame
        The columns `relation`, `false_positive_rate`, `recall` and `precision`.
    """
    scores, curves = [], []
    for index, relation in enumerate(circuit.relations):
        in_relation = held_out.pairs.relation == index
        linked = held_out.linked[in_relation]
        if linked.all() or not linked.any():
            continue
        values, weight = probability[in_relation], held_out.weight[in_relation]
        false_rate, recall, _ = (
            part[1:]
            for part in roc_curve(linked, values, sample_weight=weight, drop_intermediate=False)
        )
        precision = recall / (recall + false_rate * (weight @ ~linked) / (weight @ linked))
        average = average_precision_score(linked, values, sample_weight=weight)
        area = auc(np.r_[0, false_rate], np.r_[0, recall])
        scores.append((relation.name, len(linked), linked.sum(), area, average))
        steps = np.searchsorted(false_rate + recall, np.linspace(0, 2, CURVE_POINTS))
        shown = np.unique(np.minimum(steps, len(recall) - 1))
        curves += [(relation.name, false_rate[i], recall[i], precision[i]) for i in shown]
    return (
        pd.DataFrame(scores, columns=["relation", "pairs", "links", "auc", "average_precision"]),
        pd.DataFrame(curves, columns=["relation", "false_positive_rate", "recall", "precision"]),
    )
