"""Rebuild a movie's cells after a few links change, without sorting its detections again."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from napari_cellfate.movie.build import find_roots
from napari_cellfate.movie.movie import ENDINGS, Movie
from napari_cellfate.movie.quality import REVIEWED


@dataclass(frozen=True)
class LinkChanges:
    """The effect of one edit on the rows of `Movie.detections`."""

    previous: Mapping[int, int] = field(default_factory=dict)
    """The new predecessor of each of these rows, or -1."""
    deleted: range = range(0)


@dataclass(frozen=True, eq=False)
class Relinked:
    """An edited movie, and where its rows came from."""

    movie: Movie
    old_rows: np.ndarray
    """For each detection, its row before the edit."""


def relink_movie(movie: Movie, changes: LinkChanges) -> Relinked:
    """Apply `changes`, which must be valid, and mark their rows as reviewed.

    The work is on segments: the runs of rows within which no link changes.
    """
    count, deleted = len(movie.frame), changes.deleted
    rows = np.array(list(changes.previous), np.int64)
    predecessors = np.array(list(changes.previous.values()), np.int64)
    bounds = np.unique(
        np.r_[movie.first_rows, rows, predecessors + 1, deleted.start, deleted.stop, count]
    )
    kept = (bounds[:-1] < deleted.start) | (bounds[:-1] >= deleted.stop)
    start, stop = bounds[:-1][kept], bounds[1:][kept]
    before = movie.previous[start]
    before[np.searchsorted(start, rows)] = predecessors
    parent = np.where(before >= 0, np.searchsorted(stop, before + 1), -1)
    successors = np.bincount(parent[parent >= 0], minlength=len(start))
    is_head = (parent < 0) | (successors[parent] > 1)
    root = find_roots(np.where(is_head, np.arange(len(start)), parent))[0]

    # Cells are numbered as when a movie is built: by birth, and then by position.
    heads = np.flatnonzero(is_head)
    keys = (movie.detections[column].to_numpy()[start[heads]] for column in ("x", "y", "frame"))
    heads = heads[np.lexsort(tuple(keys))]
    number = np.empty(len(start), np.int64)
    number[heads] = np.arange(len(heads))
    cell = number[root]
    order = np.lexsort((movie.frame[start], cell))
    lengths = (stop - start)[order]
    ends = np.cumsum(lengths)
    old_rows = np.arange(ends[-1]) + np.repeat(stop[order] - ends, lengths)
    is_tail = np.r_[np.diff(cell[order]) > 0, True]
    tails, cell_stop = order[is_tail], ends[is_tail]

    def find_new_rows(old: np.ndarray) -> np.ndarray:
        segment = np.searchsorted(stop, old, "right")
        return ends[np.argsort(order)[segment]] - (stop[segment] - old)

    merges = movie.merges[~np.isin(movie.merges, deleted).any(axis=1)]
    merges = merges[~np.isin(merges[:, 0], predecessors)]
    mother = np.where(parent[heads] >= 0, cell[parent[heads]], -1)
    lineage, generation = find_roots(np.where(mother >= 0, mother, np.arange(len(mother))))
    old_cell = movie.cell[start[heads]]
    cells = pd.DataFrame(
        {
            "id": _assign_ids(movie, start[heads], deleted),
            "mother": mother,
            "lineage": lineage,
            "generation": generation,
            "daughters": successors[tails],
            "start": np.r_[0, cell_stop[:-1]],
            "stop": cell_stop,
            "ending": _classify_endings(movie, stop[tails] - 1, successors[tails], merges),
            "excluded": movie.cells["excluded"].to_numpy()[old_cell],
        }
    )
    reviewed = np.array(movie.detections.get(REVIEWED, np.zeros(count, bool)))
    reviewed[rows] = True
    detections = _take_rows(
        movie.detections.drop(columns="cell").assign(**{REVIEWED: reviewed}), old_rows
    )
    detections.insert(0, "cell", np.repeat(cell[order], lengths))
    states = movie.states and replace(
        movie.states,
        **{
            name: getattr(movie.states, name)[old_rows]
            for name in ("codes", "confirmed", "decidable")
        },
    )
    edited = replace(
        movie,
        detections=detections,
        measurements=_take_rows(movie.measurements, old_rows),
        cells=cells,
        merges=find_new_rows(merges) if len(merges) else merges,
        states=states,
    )
    return Relinked(edited, old_rows)


def _take_rows(table: pd.DataFrame, rows: np.ndarray) -> pd.DataFrame:
    columns = {name: column.array.take(rows) for name, column in table.items()}
    return pd.DataFrame(columns, pd.RangeIndex(len(rows)), copy=False).astype(table.dtypes)


def _assign_ids(movie: Movie, heads: np.ndarray, deleted: range) -> pd.Series:
    """Keep the id of each cell whose first row, or first remaining row, is among `heads`."""
    old_ids, old_cell = movie.cells["id"], movie.cell[heads]
    first = movie.first_rows[old_cell]
    is_new = heads != np.where(first == deleted.start, deleted.stop, first)
    ids = old_ids.take(old_cell).reset_index(drop=True)
    if pd.api.types.is_numeric_dtype(ids):
        ids = ids.astype(np.result_type(ids.dtype, np.int64)) if ids.dtype.itemsize < 8 else ids
        ids[is_new] = old_ids.max().item() + 1 + np.arange(is_new.sum())
        return ids
    for index in np.flatnonzero(is_new):
        name = f"{ids[index]}+"
        while (old_ids == name).any() or (ids == name).any():
            name += "+"
        ids[index] = name
    return ids


def _classify_endings(
    movie: Movie, last_rows: np.ndarray, successors: np.ndarray, merges: np.ndarray
) -> pd.Categorical:
    """Keep the reason of each ending that remains. A new ending is "lost", so that it censors."""
    old_cell, code = movie.cell[last_rows], ENDINGS.index
    codes = movie.cells["ending"].cat.set_categories(ENDINGS).cat.codes.to_numpy()[old_cell]
    is_new = last_rows != movie.last_rows[old_cell]
    codes[is_new | np.isin(codes, [code("divided"), code("merged")])] = code("lost")
    codes[np.isin(last_rows, merges[:, 0])] = code("merged")
    codes[successors > 1] = code("divided")
    return pd.Categorical.from_codes(codes, ENDINGS)
