"""Find changes of state, counted as the hazard model counts events."""

import numpy as np
import pandas as pd

from napari_cellfate.movie.movie import Movie
from napari_cellfate.movie.states import States


def find_previous_known_rows(previous: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Return the nearest earlier `known` row in the lineage of each row, or -1."""
    earlier = previous.copy()
    rows = np.flatnonzero((earlier >= 0) & ~known[earlier])
    while len(rows):
        earlier[rows] = earlier[earlier[rows]]
        rows = rows[(earlier[rows] >= 0) & ~known[earlier[rows]]]
    return earlier


def find_nearest_row(movie: Movie, cell: int, frame: int) -> int:
    """Return the detection of `cell` that is nearest to `frame`."""
    first = movie.first_rows[cell]
    return int(first + np.abs(movie.frame[first : movie.last_rows[cell] + 1] - frame).argmin())


def find_state_changes(movie: Movie, states: States) -> pd.DataFrame:
    """One row for each change: `row` (its onset), `before` (the row before), `from` and `to`.

    Sisters who are both born in a new state are one change.
    """
    codes = states.codes
    earlier = find_previous_known_rows(movie.previous, codes >= 0)
    rows = np.flatnonzero((codes >= 0) & (earlier >= 0) & (codes != codes[earlier]))
    before = earlier[rows]
    table = pd.DataFrame({"row": rows, "before": before})
    table["from"] = pd.Categorical.from_codes(codes[before], list(states.names))
    table["to"] = pd.Categorical.from_codes(codes[rows], list(states.names))
    return table.drop_duplicates(["before", "to"], ignore_index=True)


def count_changes(movie: Movie, before: States, after: States) -> pd.DataFrame:
    """Count each change in two callings; the columns are `from`, `to`, `before` and `after`."""
    counts = {
        name: find_state_changes(movie, states).groupby(["from", "to"], observed=True).size()
        for name, states in (("before", before), ("after", after))
    }
    return pd.DataFrame(counts).fillna(0).astype(int).reset_index()


def build_cell_table(movie: Movie) -> pd.DataFrame:
    """Return one row per cell, with its first change of state, frames, ending and relatives."""
    cells, states = movie.cells, movie.states
    ids = pd.array(cells["id"].astype(str), "str")
    table = pd.DataFrame({"cell": ids})
    if states is not None:
        earlier = find_previous_known_rows(movie.previous, states.codes >= 0)
        onset = (states.codes >= 0) & (earlier >= 0) & (states.codes != states.codes[earlier])
        rows = pd.Series(np.flatnonzero(onset)).groupby(movie.cell[onset]).first()
        table["becomes"] = pd.Series(states.to_categorical()[rows], rows.index)
        table["in_frame"] = pd.Series(movie.frame[rows], rows.index, "Int64")
    return table.assign(
        first_frame=movie.frame[movie.first_rows],
        last_frame=movie.frame[movie.last_rows],
        ending=cells["ending"],
        mother=ids.take(cells["mother"].to_numpy(), allow_fill=True),
        founder=ids.take(cells["lineage"].to_numpy()),
        excluded=cells["excluded"],
    )
