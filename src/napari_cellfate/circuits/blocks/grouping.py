"""One level of a result's type hierarchy, with the geometry that its figures and views share."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import laplacian, shortest_path
from scipy.spatial.distance import cdist

from napari_cellfate.circuits.blocks.hierarchy import cut_tree, order_leaves
from napari_cellfate.circuits.blocks.result import BlocksResult

MAX_GRAPH_NODES, EDGES_PER_NODE = 150, 2
LAYOUT_STEPS = 200


@dataclass(frozen=True, eq=False)
class Grouping:
    """The types of `result` in `count` groups, which are numbered from 0."""

    result: BlocksResult
    count: int

    @cached_property
    def group_of_type(self) -> np.ndarray:
        tree = self.result.tree
        return np.arange(self.count) if tree is None else cut_tree(tree, self.count)

    @cached_property
    def group_of_cell(self) -> np.ndarray:
        """-1 for an untyped cell."""
        return np.r_[-1, self.group_of_type][self.result.types]

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.group_of_cell + 1)[1:]

    @cached_property
    def names(self) -> list[str]:
        """Each type's name with its commonest known type, or each group's number."""
        if self.count < len(self.group_of_type):
            return [f"group {number}" for number in range(1, self.count + 1)]
        table = self.result.tables["type_summary"]
        if "name" in table or "commonest_known_type" not in table:
            return self.result.type_names
        pairs = zip(self.result.type_names, table["commonest_known_type"], strict=True)
        return [name if pd.isna(known) else f"{name} ({known})" for name, known in pairs]

    @cached_property
    def type_order(self) -> np.ndarray:
        """The types in the order of the tree's leaves."""
        tree = self.result.tree
        return np.arange(self.count) if tree is None else order_leaves(tree)

    @cached_property
    def order(self) -> np.ndarray:
        """The groups in the order of the tree's leaves."""
        return pd.unique(self.group_of_type[self.type_order])

    @property
    def is_directed(self) -> bool:
        """Whether any relation has a direction."""
        return any(relation["directed"] for relation in self.result.summary["relations"])

    def count_links(self, relation: str | None = None) -> np.ndarray:
        """Return the (groups, groups) links from each row's group, in `relation` or in all."""
        counts, table = np.zeros((self.count, self.count)), self.result.tables["type_links"]
        for entry in self.result.summary["relations"]:
            if relation in (None, entry["name"]):
                rows = table[table["relation"] == entry["name"]]
                ends = self.group_of_type[rows[["source_type", "target_type"]].to_numpy(int).T - 1]
                for source, target in [ends] if entry["directed"] else [ends, ends[::-1]]:
                    np.add.at(counts, (source, target), rows["links"].to_numpy())
        return counts

    def compute_matrix(self, relation: str | None = None) -> np.ndarray:
        """Return the links per pair of cells, with rows and columns in `order`."""
        pair_counts = (np.outer(self.sizes, self.sizes) - np.diag(self.sizes)).clip(1)
        return (self.count_links(relation) / pair_counts)[np.ix_(self.order, self.order)]

    def compute_graph(self, relation: str | None = None) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Return nodes (`group`, `x`, `y`) and edges (`source`, `target`, `fraction`).

        The nodes are the first `MAX_GRAPH_NODES` groups. Each has edges to its main targets, and
        `fraction` is the part of its links that an edge stands for.
        """
        counts = self.count_links(relation)[:MAX_GRAPH_NODES]
        fractions = (counts / counts.sum(axis=1, keepdims=True).clip(1))[:, :MAX_GRAPH_NODES]
        np.fill_diagonal(fractions, 0)
        ranks = np.argsort(np.argsort(-fractions, axis=1), axis=1)
        source, target = np.nonzero((ranks < EDGES_PER_NODE) & (fractions > 0))
        # Path lengths between all pairs keep the nodes apart, which springs on edges do not.
        lengths = 1 / (np.sqrt(fractions + fractions.T) + 0.15)
        x, y = _minimise_stress(shortest_path(lengths)).T
        return (
            pd.DataFrame({"group": range(len(x)), "x": x, "y": y}),
            pd.DataFrame(
                {"source": source, "target": target, "fraction": fractions[source, target]}
            ),
        )

    def compute_dendrogram(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each node's position among the leaves, its height, and its group or -1."""
        tree, type_count = self.result.tree, len(self.group_of_type)
        assert tree is not None
        positions, groups = [*np.argsort(self.type_order)], [*self.group_of_type]
        for one, other in tree:
            positions.append((positions[one] + positions[other]) / 2)
            groups.append(groups[one] if groups[one] == groups[other] else -1)
        group_counts = np.r_[np.full(type_count, type_count), np.arange(type_count - 1, 0, -1)]
        return np.array(positions), self.compute_height(group_counts), np.array(groups)

    def compute_height(self, group_counts: np.ndarray | float) -> np.ndarray:
        """Return the height in the dendrogram at which `group_counts` groups remain."""
        return np.log(len(self.group_of_type) / group_counts)

    def compute_branches(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the (branches, 3, 2) corners as (height, position), and each branch's group."""
        positions, heights, groups = self.compute_dendrogram()
        assert self.result.tree is not None
        child = self.result.tree.ravel()
        parent = len(self.group_of_type) + np.arange(len(child)) // 2
        corners = [(child, child), (parent, child), (parent, parent)]
        points = np.array([(heights[x], positions[y]) for x, y in corners]).transpose(2, 0, 1)
        return points, groups[child]


def _minimise_stress(distances: np.ndarray) -> np.ndarray:
    """Return (nodes, 2) points within ±1 that reproduce `distances` up to a common factor.

    Stress majorisation lowers the Kamada-Kawai energy, starting from points on a circle.
    """
    angles = np.linspace(0, 2 * np.pi, len(distances), endpoint=False)
    points = np.column_stack((np.cos(angles), np.sin(angles)))
    reciprocals = np.divide(1, distances, out=np.zeros_like(distances), where=distances > 0)
    inverse = np.linalg.pinv(laplacian(reciprocals**2), 1e-9, hermitian=True)
    for _ in range(LAYOUT_STEPS):
        points = inverse @ (laplacian(reciprocals / cdist(points, points).clip(1e-9)) @ points)
    return points / (np.abs(points).max() or 1)
