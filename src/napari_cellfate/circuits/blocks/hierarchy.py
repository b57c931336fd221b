"""Group types into a tree by their distributions of partners, and recommend one coarse level.

The tree merges the groups with the smallest Ward distance between the square roots of their partner
distributions. Partners are counted by the current groups, so a preference among subtypes stops
mattering once those subtypes are merged. Nodes are numbered as in SciPy: the K types are 0 to
K − 1, and merge m creates node K + m.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import xlogy

from napari_cellfate.circuits.graph.circuit import Circuit
from napari_cellfate.common.runner import Runner

REPLICATES, REPLICATES_OF_LARGE_TREE, LARGE_TREE = 30, 8, 200
MAX_SINGLE_MERGES = 64
"""With more groups than this, a twentieth of them merge in each round."""
MAX_SCORED_CELLS, MAX_CONSECUTIVE_LEVELS, LEVEL_RATIO = 2_000, 40, 1.1


class Hierarchy(NamedTuple):
    """A binary tree over the types."""

    children: np.ndarray
    """(types − 1, 2): the nodes that each merge joins."""
    support: np.ndarray
    """Each merge's mean Jaccard index, in cells, with the most similar node of a bootstrap tree."""
    coarse_count: int
    """The recommended number of groups."""


def build_hierarchy(circuit: Circuit, types: np.ndarray, seed: int, runner: Runner) -> Hierarchy:
    """Build the tree over `types`, which are numbered from 0, with -1 for an untyped cell."""
    cells, rng = np.flatnonzero(types >= 0), np.random.default_rng(seed)
    views, types = [view[cells][:, cells] for view in _list_views(circuit)], types[cells]
    sizes = np.bincount(types)
    if len(sizes) < 2:
        return Hierarchy(np.empty((0, 2), int), np.empty(0), len(sizes))

    def build_tree(weights: np.ndarray) -> np.ndarray:
        runner.check()
        members = _build_membership(types, weights)
        counts = np.array([(members.T @ view @ members).toarray() for view in views], np.float32)
        return _merge_groups(counts, np.bincount(types, weights))

    children, support = build_tree(np.ones(len(types))), np.zeros(len(sizes) - 1)
    leaves = _list_leaves(children)
    replicate_count = REPLICATES if len(sizes) <= LARGE_TREE else REPLICATES_OF_LARGE_TREE
    for _ in range(replicate_count):
        # The Bayesian bootstrap reweights the cells, and so never loses a small type.
        other = _list_leaves(build_tree(rng.standard_exponential(len(types))))
        shared = leaves * sizes.astype(np.float32) @ other.T
        support += (shared / ((leaves @ sizes)[:, None] + other @ sizes - shared)).max(axis=1)
    profiles = [view @ _build_membership(types, np.ones(len(types))) for view in views]
    return Hierarchy(
        children, support / replicate_count, _choose_level(profiles, types, children, runner)
    )


def cut_tree(children: np.ndarray, group_count: int) -> np.ndarray:
    """Return each type's group when there are `group_count`, numbered by their lowest types."""
    type_count = len(children) + 1
    root = np.arange(2 * type_count - 1)
    for merge in range(type_count - group_count - 1, -1, -1):
        root[children[merge]] = root[type_count + merge]
    _, first, inverse = np.unique(root[:type_count], return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[inverse]


def order_leaves(children: np.ndarray) -> np.ndarray:
    """Return the types in an order in which every node's types are consecutive."""
    type_count, order = len(children) + 1, []
    stack = [2 * type_count - 2]
    while stack:
        if (node := stack.pop()) < type_count:
            order.append(node)
        else:
            stack += list(children[node - type_count, ::-1])
    return np.array(order)


def _list_views(circuit: Circuit) -> list[sparse.csr_array]:
    """Return one matrix for each direction of each relation, with damped weights of mean 1."""
    views = []
    for relation in circuit.relations:
        weights = np.sqrt(relation.weight)
        weights = weights * len(weights) / (weights.sum() or 1)
        matrix = sparse.csr_array(
            (weights, (relation.source, relation.target)), (len(circuit),) * 2
        )
        views += [matrix, matrix.T.tocsr()] if relation.directed else [matrix + matrix.T]
    return views


def _build_membership(groups: np.ndarray, weights: np.ndarray | None = None) -> sparse.csr_array:
    """Return the (items, groups) matrix with each item's weight, by default 1, in its group."""
    weights = np.ones(len(groups), np.float32) if weights is None else weights
    return sparse.csr_array((weights, (np.arange(len(groups)), groups)))


def _merge_groups(counts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return the `children` of the tree for these (views, types, types) `counts`."""
    nodes, type_count = np.arange(len(sizes)), len(sizes)
    children: list[tuple[int, int]] = []
    while len(nodes) > 1:
        profiles = np.concatenate(counts, axis=1)
        profiles = np.sqrt(profiles / (profiles.sum(axis=1, keepdims=True) + 1e-9))
        costs = (1 - profiles @ profiles.T) / np.add.outer(1 / sizes, 1 / sizes)
        np.fill_diagonal(costs, np.inf)
        nearest, is_kept = costs.argmin(axis=1), np.ones(len(nodes), bool)
        merge_count = 1 if len(nodes) <= MAX_SINGLE_MERGES else len(nodes) // 20
        is_free = is_kept.copy()
        for row in np.argsort(costs.min(axis=1), kind="stable")[: 2 * merge_count - 1]:
            one, other = sorted((row, nearest[row]))
            if is_free[one] and is_free[other]:
                children.append((nodes[one], nodes[other]))
                counts[:, one] += counts[:, other]
                counts[:, :, one] += counts[:, :, other]
                sizes[one] += sizes[other]
                nodes[one] = type_count + len(children) - 1
                is_free[one] = is_free[other] = is_kept[other] = False
        counts = counts.compress(is_kept, axis=1).compress(is_kept, axis=2)
        sizes, nodes = sizes[is_kept], nodes[is_kept]
    return np.array(children)


def _list_leaves(children: np.ndarray) -> np.ndarray:
    """Return the (merges, types) indicator of the types under each merge."""
    type_count = len(children) + 1
    leaves = np.eye(2 * type_count - 1, type_count, dtype=np.float32)
    for merge, (one, other) in enumerate(children):
        leaves[type_count + merge] = leaves[one] + leaves[other]
    return leaves[type_count:]


def _choose_level(
    profiles: list[sparse.csr_array], types: np.ndarray, children: np.ndarray, runner: Runner
) -> int:
    """Return the number of groups that are both well separated and informative.

    It maximises the cells' mean silhouette times the mutual information between the groups at
    the two ends of a link. `profiles` has each view's (cells, types) counts.
    """
    type_count, scores = len(children) + 1, {}
    geometric = MAX_CONSECUTIVE_LEVELS * LEVEL_RATIO ** np.arange(100)
    levels = np.unique(np.r_[2:MAX_CONSECUTIVE_LEVELS, geometric].clip(max=type_count).astype(int))
    for level in map(int, levels):
        runner.check()
        group_of_type = cut_tree(children, level)
        counts = sparse.hstack([p @ _build_membership(group_of_type) for p in profiles], "csr")
        groups = group_of_type[types]
        joint = (_build_membership(groups).T @ counts).toarray()
        information = sum(
            sign * xlogy(part, part).sum()
            for sign, part in ((1, joint), (-1, joint.sum(0)), (-1, joint.sum(1)), (1, joint.sum()))
        )
        scores[level] = information * _measure_silhouette(counts, groups)
    best = max(scores, key=scores.__getitem__)
    return best if scores[best] > 0 else type_count


def _measure_silhouette(counts: sparse.csr_array, groups: np.ndarray) -> float:
    """Return the mean silhouette of the rows of `counts`, under the RMS Hellinger distance."""
    points = (sparse.diags_array(1 / (counts.sum(axis=1) + 1e-9)) @ counts).sqrt()
    sizes, rows = (
        np.bincount(groups),
        np.arange(0, len(groups), 1 + len(groups) // MAX_SCORED_CELLS),
    )
    centres = (_build_membership(groups).T @ points).toarray() / sizes[:, None]
    # The points are unit vectors, so their mean squared distance from a group is linear in them.
    squared = (2 - 2 * (points[rows] @ centres.T)).clip(0)
    index, own_sizes = (np.arange(len(rows)), groups[rows]), sizes[groups[rows]]
    inside = np.sqrt(squared[index] * own_sizes / (own_sizes - 1).clip(1))
    squared[index] = np.inf
    outside = np.sqrt(squared.min(axis=1))
    return float(
        np.mean((own_sizes > 1) * (outside - inside) / (np.maximum(inside, outside) + 1e-9))
    )
