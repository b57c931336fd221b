"""The last step of a prediction: a logistic regression, fitted on validation pairs.

Its features are the model's log odds and, optionally, how many partners the two cells share: a
smooth kernel misses some of the tendency of links to close triangles.
"""

import numpy as np

from napari_cellfate.circuits.evaluation.holdout import HeldOut
from napari_cellfate.circuits.evaluation.logistic import fit_logistic, with_intercept
from napari_cellfate.circuits.graph.circuit import Circuit
from napari_cellfate.common.jit import jit

FEATURES = ("intercept", "low_slope", "high_slope", "shared", "cosine", "rare_shared")
MIN_SLOPE = 0.01
BREAKPOINT = -1.0
"""The log odds above which a second slope applies, because link probabilities saturate."""


def measure_shared_partners(
    circuit: Circuit, source: np.ndarray, target: np.ndarray, visible_fraction: float = 1.0
) -> np.ndarray:
    """Return each pair's shared partner count, cosine index and resource allocation index.

    The shape is (pairs, 3). `visible_fraction` is the fraction of all links that `circuit` has, and
    rescales the features to the whole circuit.
    """
    graph = circuit.partner_graph
    degrees = np.diff(graph.indptr).clip(1)
    count, rare = _count_shared_partners(graph.indptr, graph.indices, 1 / degrees, source, target)
    cosine = count / np.sqrt(degrees[source]) / np.sqrt(degrees[target])
    return np.column_stack(
        [
            np.log1p(count / visible_fraction**2),
            5 * cosine / visible_fraction,
            np.log1p(100 * rare / visible_fraction),
        ]
    )


def build_calibration_features(odds: np.ndarray, *extra: np.ndarray) -> np.ndarray:
    """Build the design matrix: an intercept, a two-slope function of `odds`, and `extra`."""
    high = np.maximum(odds - BREAKPOINT, 0)
    return with_intercept(odds - high, high, *extra)


def fit_calibration(
    validation: HeldOut, odds: np.ndarray, extra: np.ndarray, relation_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return each relation's coefficients, and the calibrated log odds of `validation`."""
    features, calibrated = build_calibration_features(odds, extra), np.zeros(len(odds))
    free = np.zeros(extra.shape[1])
    prior_mean, lower_bound = np.r_[0, 1, 1, free], np.r_[MIN_SLOPE, MIN_SLOPE, free - np.inf]
    coefficients = np.zeros((relation_count, len(prior_mean)))
    for index in range(relation_count):
        in_relation = validation.pairs.relation == index
        outcomes = validation.linked[in_relation], validation.weight[in_relation]
        coefficients[index] = fit_logistic(
            features[in_relation], *outcomes, prior_mean, lower_bound
        )
        calibrated[in_relation] = features[in_relation] @ coefficients[index]
    return coefficients, calibrated


@jit
def _count_shared_partners(
    starts: np.ndarray,
    partners: np.ndarray,
    rarity: np.ndarray,
    source: np.ndarray,
    target: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the count and the summed `rarity` of the partners that each pair shares."""
    count, rare = np.zeros(len(source)), np.zeros(len(source))
    marks, marked = np.zeros(len(rarity)), -1
    for pair in range(len(source)):
        first, second = source[pair], target[pair]
        if second == marked:
            first, second = second, first
        if first != marked:
            if marked >= 0:
                for entry in range(starts[marked], starts[marked + 1]):
                    marks[partners[entry]] = 0
            for entry in range(starts[first], starts[first + 1]):
                marks[partners[entry]] = rarity[partners[entry]]
            marked = first
        for entry in range(starts[second], starts[second + 1]):
            count[pair] += marks[partners[entry]] > 0
            rare[pair] += marks[partners[entry]]
    return count, rare
