"""The block model's result."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from napari_cellfate.circuits.blocks.hierarchy import cut_tree
from napari_cellfate.circuits.blocks.narrative import build_outline, describe_methods
from napari_cellfate.circuits.blocks.settings import BlockSettings
from napari_cellfate.common.errors import CellfateError
from napari_cellfate.common.result import Outline, Result

NEW, UNTYPED_NAME = "new", "untyped"


def sort_cells(cells: pd.DataFrame) -> np.ndarray:
    """Return the row indices of `cells` sorted by type and then by position."""
    return np.lexsort(
        [cells[name] for name in ("layout_x", "z", "y", "x", "type") if name in cells]
    )


class BlocksResult(Result[BlockSettings]):
    """The result of `fit_blocks`. Types are numbered from 1 by decreasing size; 0 is untyped."""

    kind = "blocks"
    title = "Cell types"
    settings_type = BlockSettings
    exported = (
        *("types", "type_summary", "hierarchy", "type_links", "type_probabilities", "confusion"),
        *("link_curves", "predictions", "held_out", "chains"),
    )
    reported = ("type_summary", "held_out", "chains")

    @property
    def types(self) -> np.ndarray:
        """Each cell's type number in the consensus."""
        return self.tables["cells"]["type"].to_numpy()

    @property
    def type_names(self) -> list[str]:
        """Each type's name if some types were known, and otherwise its number as text."""
        table = self.tables["type_summary"]
        return list(table.get("name", table["type"]).astype("str"))

    @property
    def tree(self) -> np.ndarray | None:
        """The (merges, 2) nodes, from 0, that each merge joins, if the result has a hierarchy."""
        if "hierarchy" not in self.tables or not self.summary["types"]:
            return None
        return self.tables["hierarchy"][["left", "right"]].to_numpy(int) - 1

    def cut_hierarchy(self, group_count: int) -> np.ndarray:
        """Return each cell's group at the level of the hierarchy that has `group_count` groups.

        Parameters
        ----------
        group_count : int
            From 1 to the number of types. `summary["coarse_types"]` gives `coarse_type`.

        Returns
        -------
        ndarray of shape (cells,)
            Groups numbered from 1, and 0 for an untyped cell.

        Raises
        ------
        CellfateError
            If `group_count` is out of range, or the result has no hierarchy.
        """
        if (tree := self.tree) is None:
            raise CellfateError("This result has no hierarchy. Fit the types again.")
        if not 1 <= group_count <= len(tree) + 1:
            raise CellfateError(f"group_count is {group_count}, but must be 1 to {len(tree) + 1}.")
        return np.r_[0, cut_tree(tree, group_count) + 1][self.types]

    def coassignment(self, rows: ArrayLike, columns: ArrayLike | None = None) -> np.ndarray:
        """Return the posterior probability that two cells have the same type.

        Parameters
        ----------
        rows : array_like of int
            Indices of cells in the circuit.
        columns : array_like of int, optional
            Indices of the cells to compare them with; by default all.

        Returns
        -------
        ndarray of shape (rows, columns)
            The fraction of samples in which the two cells share a type.
        """
        samples = self.tables["samples"].to_numpy()
        first = samples[np.atleast_1d(rows)].T
        second = (samples if columns is None else samples[np.atleast_1d(columns)]).T
        match_counts = np.zeros((first.shape[1], second.shape[1]), np.int32)
        for one, other in zip(first, second, strict=True):
            match_counts += one[:, None] == other
        return match_counts / len(first)

    @property
    def question(self) -> str:
        """The question that the result answers."""
        return f"Which cell types explain the links of {self.summary['name']}?"

    def build_outline(self) -> Outline:
        """Return the verdict, findings, checks and notes."""
        return build_outline(self.summary, self.tables)

    def sentences(self) -> list[str]:
        """Return the findings and their caveats as sentences."""
        return self.build_outline().to_sentences()

    def methods(self) -> str:
        """Return a methods paragraph that describes the computation that ran."""
        return describe_methods(self.settings, self.summary, self.tables["samples"].shape[1])
