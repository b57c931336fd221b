"""Join one-sided types with their mirror images.

A sampler cannot do this one pair at a time: while their partners are one-sided too, the links say
nothing about which left type belongs with which right one. So all pairs are matched at once, by
alternating between an assignment and the similarity of the partners under that assignment.
"""

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from scipy.special import entr, softmax

from napari_cellfate.circuits.blocks.inputs import ModelInputs

MIN_ONE_SIDED_FRACTION = 0.85
MATCHING_STEPS = 8
SIGNATURE_WEIGHT = 0.1
MIN_SIMILARITY = 0.6
"""The Bhattacharyya coefficient of two partner distributions, above which a match is joined."""


def join_mirror_types(inputs: ModelInputs, types: np.ndarray) -> np.ndarray:
    """Return `types`, numbered from 0, with matching left and right types merged."""
    sizes = np.bincount(types)
    left, right = (
        np.flatnonzero(np.bincount(types, inputs.sides == side) > MIN_ONE_SIDED_FRACTION * sizes)
        for side in (0, 1)
    )
    if not len(left) or not len(right):
        return types
    counts = _count_links(inputs, types)
    profiles = np.sqrt(counts / counts.sum(axis=(0, 2), keepdims=True).clip(1e-9))
    signatures = _compute_signatures(inputs, types, counts)
    distances = cdist(signatures[left], signatures[right], "sqeuclidean") / signatures.shape[1]
    matching = softmax(-distances / (np.median(distances.min(axis=1)) + 1e-3), axis=1)
    for _ in range(MATCHING_STEPS):
        mirror = np.eye(len(sizes), dtype=np.float32)
        mirror[left, left] = mirror[right, right] = 0
        mirror[np.ix_(left, right)], mirror[np.ix_(right, left)] = matching, matching.T
        similarity = np.sum([view[left] @ mirror @ view[right].T for view in profiles], axis=0)
        rows, columns = linear_sum_assignment(SIGNATURE_WEIGHT * distances - similarity)
        matching = np.zeros_like(matching)
        matching[rows, columns] = 1
    labels = pd.Series(inputs.labels).groupby(types).max().to_numpy()
    one, other = left[rows], right[columns]
    is_allowed = (labels[one] == labels[other]) | (np.minimum(labels[one], labels[other]) < 0)
    is_joined, destination = (
        is_allowed & (similarity[rows, columns] > MIN_SIMILARITY),
        np.arange(len(sizes)),
    )
    destination[other[is_joined]] = one[is_joined]
    return np.unique(destination[types], return_inverse=True)[1]


def _count_links(inputs: ModelInputs, types: np.ndarray) -> np.ndarray:
    """Return the (views, types, types) counts of each direction of each stratum."""
    views: list[np.ndarray] = []
    type_count = types.max() + 1
    for relation, _, _ in inputs.strata:
        blocks = types[relation.source] * type_count + types[relation.target]
        counts = np.bincount(blocks, relation.weight, type_count**2).reshape(type_count, -1)
        views += [counts, counts.T] if relation.directed else [counts + counts.T]
    return np.array(views, np.float32)


def _compute_signatures(inputs: ModelInputs, types: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return standardised features of each type that do not depend on how types are matched."""
    sizes, totals = np.bincount(types), counts.sum(axis=2)
    entropies = entr(counts / totals[..., None].clip(1e-9)).sum(axis=2)
    values = pd.DataFrame(np.column_stack((inputs.traits, inputs.circuit.positions)))
    features = np.column_stack(
        (np.log(sizes), np.log1p(totals / sizes).T, entropies.T, values.groupby(types).mean())
    )
    table = pd.DataFrame(features)
    return ((table - table.mean()) / (table.std() + 1e-9)).fillna(0).to_numpy()
