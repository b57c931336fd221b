"""Baseline link predictors.

Each returns the log odds of `pairs`, which have relation indices and are hidden in `circuit`.
"""

import numpy as np
from scipy import sparse
from sklearn.metrics import average_precision_score
from sklearn.utils.extmath import randomized_svd

from napari_cellfate.circuits.evaluation.holdout import hold_out
from napari_cellfate.circuits.evaluation.logistic import fit_logistic, with_intercept
from napari_cellfate.circuits.graph.circuit import Circuit, Pairs, decode_pairs
from napari_cellfate.circuits.latent.pairs import build_batch, choose_knots
from napari_cellfate.circuits.latent.selection import VALIDATION_FRACTION, split_validation

RANKS = (1, 2, 3, 4, 6, 8, 12, 16, 20, 24, 32, 48, 64)


def predict_by_distance(
    circuit: Circuit, pairs: Pairs, seed: int, degrees: bool = False
) -> np.ndarray:
    """Predict by logistic regression on distance and, if `degrees`, on both cells' degrees."""
    known, knots = hold_out(circuit, 1.0, seed), choose_knots(circuit, True)

    def build_features(index: int, subset: Pairs) -> np.ndarray:
        in_relation, relation = subset.relation == index, circuit.relations[index]
        ends = subset.source[in_relation], subset.target[in_relation]
        batch = build_batch(circuit, knots, *ends)
        columns = [
            batch.offset,
            *(np.clip(batch.knot_position - k, 0, 1) for k in range(len(knots) - 1)),
        ]
        if degrees:
            counts = [
                np.bincount(e, minlength=len(circuit)) for e in (relation.source, relation.target)
            ]
            counts = counts if relation.directed else [counts[0] + counts[1]] * 2
            linked = relation.get_weights(*ends) > 0
            logs = [np.log1p(count[end] - linked) for count, end in zip(counts, ends, strict=True)]
            columns += logs if relation.directed else [sum(logs)]
        return with_intercept(*columns)

    odds = np.zeros(len(pairs))
    for index in range(len(circuit.relations)):
        in_relation, design = known.pairs.relation == index, build_features(index, known.pairs)
        prior_mean = np.zeros(design.shape[1])
        values = fit_logistic(
            design, known.linked[in_relation], known.weight[in_relation], prior_mean
        )
        odds[pairs.relation == index] = build_features(index, pairs) @ values
    return odds


def predict_by_svd(circuit: Circuit, pairs: Pairs, seed: int) -> np.ndarray:
    """Predict by a truncated SVD, whose rank and calibration come from validation pairs."""
    validation, odds = split_validation(circuit, seed), np.zeros(len(pairs))
    visible = circuit.hide(validation.pairs)
    for index in range(len(circuit.relations)):
        in_relation = validation.pairs.relation == index
        outcomes = validation.linked[in_relation], validation.weight[in_relation]
        candidates = _reconstruct_pairs(visible, index, validation.pairs, RANKS, seed)
        best = int(
            np.argmax([_compute_average_precision(values, *outcomes) for values in candidates])
        )
        scale = candidates[best].std() + 1e-9 if in_relation.any() else 1.0
        values = fit_logistic(
            with_intercept(candidates[best] / scale), *outcomes, np.r_[0.0, 1.0], 0.01
        )
        (final,) = _reconstruct_pairs(circuit, index, pairs, RANKS[best : best + 1], seed)
        # The last fit has more links than the one that was calibrated, and so larger entries.
        final = final * (1 - VALIDATION_FRACTION) / scale
        odds[pairs.relation == index] = with_intercept(final) @ values
    return odds


def _compute_average_precision(values: np.ndarray, linked: np.ndarray, weight: np.ndarray) -> float:
    if linked.all() or not linked.any():
        return 0.0
    return average_precision_score(linked, values, sample_weight=weight)


def _reconstruct_pairs(
    circuit: Circuit, index: int, pairs: Pairs, ranks: tuple[int, ...], seed: int
) -> list[np.ndarray]:
    """Return the reconstruction at `pairs` for each of `ranks`, imputing hidden pairs' mean."""
    relation, hidden, cell_count = (
        circuit.relations[index],
        circuit.get_hidden_keys(index),
        len(circuit),
    )
    observed = cell_count * (cell_count - 1) / (2 - relation.directed) - len(hidden)
    mean = len(relation.keys) / max(observed, 1)
    entries = np.r_[np.ones(len(relation.keys)), np.full(len(hidden), mean)].astype(np.float32)
    matrix = sparse.csr_array(
        (entries, decode_pairs(np.r_[relation.keys, hidden])), (cell_count, cell_count)
    )
    matrix = matrix if relation.directed else matrix + matrix.T
    left, singular_values, right = randomized_svd(
        matrix, min(ranks[-1], cell_count), random_state=seed % 2**32
    )
    in_relation = pairs.relation == index
    source, target = pairs.source[in_relation], pairs.target[in_relation]
    reconstructions, total = [], np.zeros(len(source))
    for rank in range(ranks[-1]):
        if rank < len(singular_values):
            total = total + singular_values[rank] * left[:, rank][source] * right[rank][target]
        if rank + 1 in ranks:
            reconstructions.append(total)
    return reconstructions
