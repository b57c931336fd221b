"""The links between rows at risk along each line of descent."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from napari_cellfate.common.jit import jit
from napari_cellfate.hazard.hidden.delay_tree import RowTree, average_over_delay

MIN_COVERAGE = 0.95
"""A row is fitted only if a decision that shows in it was made, with at least this probability,
while the cell or an ancestor was observed at risk."""


@dataclass(frozen=True, eq=False)
class RowLinks:
    """Each array has one entry for each row."""

    tree: RowTree
    """Links between rows whose intervals adjoin."""
    previous: np.ndarray
    """As in `tree`, but also across rows that were left out, such as those near the edge."""
    elapsed: np.ndarray
    sibling_count: np.ndarray

    @classmethod
    def from_rows(cls, rows: pd.DataFrame, mother: np.ndarray) -> RowLinks:
        """Link the `rows` of a risk table, given the index of each cell's `mother`."""
        cell, time, dt = (rows[name].to_numpy() for name in ("cell", "time", "dt"))
        previous = _find_previous_rows(cell, mother.astype(np.int64))
        elapsed = time - time[previous]
        adjoins = (previous >= 0) & (elapsed <= dt[previous] * (1 + 1e-6))
        # After an event, a cell that returns to the first state starts afresh.
        previous[~adjoins & (rows["destination"].to_numpy()[previous] >= 0)] = -1
        is_newborn = (previous >= 0) & (cell != cell[previous])
        daughter_count = np.bincount(mother[mother >= 0], minlength=len(mother))
        event = rows["event"].to_numpy(copy=True)
        tree = RowTree(np.where(adjoins, previous, -1), is_newborn & adjoins, dt.copy(), event)
        sibling_count = np.where(is_newborn, daughter_count[mother[cell]], 1).astype(np.float32)
        return cls(tree, previous, elapsed, sibling_count)

    def average_columns(
        self, values: np.ndarray, delay: float, stage_count: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return (rows, columns) `values` as they were at the decision, and each row's weight.

        The weight counts a decision once, however many descendants show it. It is zero where the
        decision may precede the first observed row.
        """
        averages, shares, coverage = average_over_delay(
            self.previous, self.elapsed, self.sibling_count, values, delay, stage_count
        )
        return averages, (shares * (coverage >= MIN_COVERAGE)).astype(np.float32)


@jit
def _find_previous_rows(cell: np.ndarray, mother: np.ndarray) -> np.ndarray:
    """Return the latest earlier row of each row's cell or of its ancestors, or -1."""
    latest, previous, row = np.full(len(mother), -1), np.empty(len(cell), np.int64), 0
    for index in range(len(mother)):
        if mother[index] >= 0:
            latest[index] = latest[mother[index]]
        while row < len(cell) and cell[row] == index:
            previous[row], latest[index] = latest[index], row
            row += 1
    return previous
