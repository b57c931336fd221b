"""Manual corrections, stored apart from the called states so that they can be reapplied."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from napari_cellfate.common.errors import CellfateError, format_list
from napari_cellfate.movie.movie import Movie
from napari_cellfate.movie.states import States

Action = Literal["set onset", "remove onset", "exclude", "include", "ending"]
REASONS = ("died", "lost", "left", "unknown")


@dataclass(frozen=True)
class Correction:
    """One manual correction of a cell.

    Parameters
    ----------
    action : {"set onset", "remove onset", "exclude", "include", "ending"}
        "set onset" moves the adjacent onset of the state `value` to `frame`; without one, the cell
        and its descendants keep that state from `frame` on. "remove onset" removes the onset of
        `value` that is nearest to `frame`. "exclude" and "include" apply to the cell, or to its
        lineage if `value` is "lineage". "ending" sets why the track ends.
    cell : str
        The cell's id.
    frame : int, default 0
        The frame of the onset.
    value : str, default ""
        A state name, "lineage", or an ending: "died", "lost", "left" or "unknown".
    """

    action: Action
    cell: str
    frame: int = 0
    value: str = ""

    def __post_init__(self) -> None:
        object.__setattr__(self, "cell", str(self.cell))
        object.__setattr__(self, "frame", int(self.frame))

    def find_cell_index(self, movie: Movie) -> int:
        """Return the row of `movie.cells` with this id, or raise `CellfateError`."""
        return movie.find_cell_index(self.cell)

    def __str__(self) -> str:
        cell = f"{'The lineage of cell' if self.value == 'lineage' else 'Cell'} {self.cell}"
        return {
            "set onset": f"{cell} becomes {self.value} in frame {self.frame}",
            "remove onset": f"{cell} does not become {self.value} near frame {self.frame}",
            "ending": f"{cell} ends as: {self.value}",
        }.get(self.action, f"{cell} is {self.action}d")


def apply_corrections(movie: Movie, corrections: Sequence[Correction]) -> Movie:
    """Apply manual corrections to a movie.

    Parameters
    ----------
    movie : Movie
        The movie with its called states.
    corrections : sequence of Correction
        Applied in order. An onset of a state that `movie` lacks is skipped.

    Returns
    -------
    Movie
        The movie with corrected states, exclusions and endings.

    Raises
    ------
    CellfateError
        If a cell does not exist, a frame is outside its life, or an ending is invalid.
    """
    if not corrections:
        return movie
    cells = movie.cells
    excluded, ending = cells["excluded"].to_numpy(copy=True), cells["ending"].copy()
    editor = _StateEditor(movie, movie.states) if movie.states else None
    for correction in corrections:
        cell = correction.find_cell_index(movie)
        if correction.action in ("exclude", "include"):
            lineage = cells["lineage"].to_numpy()
            affected = lineage == lineage[cell] if correction.value == "lineage" else cell
            excluded[affected] = correction.action == "exclude"
        elif correction.action == "ending":
            _check_ending(movie, cell, correction)
            ending.iloc[cell] = correction.value
        elif editor and correction.action == "set onset":
            editor.set_onset(cell, correction.frame, editor.states.get_code(correction.value))
        elif editor:
            editor.remove_onset(cell, correction.frame, editor.states.get_code(correction.value))
    cells = cells.assign(excluded=excluded, ending=ending)
    states = editor.states if editor else None
    if states and (count := sum(c.action.endswith("onset") for c in corrections)):
        states = replace(states, provenance={**(states.provenance or {}), "corrections": count})
    return replace(movie, cells=cells, states=states)


def check_correction(movie: Movie, correction: Correction) -> None:
    """Raise `CellfateError` if `movie` lacks the state or the onset that `correction` names."""
    if not correction.action.endswith("onset"):
        return
    states = movie.states
    if not states or (state := states.get_code(correction.value)) < 0:
        remedy = f"Choose from: {format_list(states.names)}" if states else "Call its states first"
        raise CellfateError(f"{movie.name} has no state '{correction.value}'. {remedy}.")
    if correction.action == "remove onset":
        editor = _StateEditor(movie, states)
        editor.remove_onset(correction.find_cell_index(movie), correction.frame, state)
        if np.array_equal(editor.codes, states.codes):
            raise CellfateError(
                f"Cell {correction.cell} does not become {correction.value}. If it was born in "
                "that state, remove the onset in its ancestor."
            )


def _check_ending(movie: Movie, cell: int, correction: Correction) -> None:
    if correction.value not in REASONS:
        raise CellfateError(
            f"A track cannot end as '{correction.value}'. Use {format_list(REASONS)}."
        )
    if (known := movie.cells["ending"].iloc[cell]) in ("divided", "movie ended"):
        raise CellfateError(f"The track of cell {correction.cell} ends as '{known}' already.")


class _StateEditor:
    """Edits runs of one state along lineages, in a copy of the states."""

    def __init__(self, movie: Movie, states: States) -> None:
        self.movie = movie
        self.codes = states.codes.copy()
        confirmed, decidable = states.confirmed.copy(), states.decidable.copy()
        self.states = replace(states, codes=self.codes, confirmed=confirmed, decidable=decidable)

    def set_onset(self, cell: int, frame: int, state: int) -> None:
        if state < 0:
            return
        first, last = self.movie.first_rows[cell], self.movie.last_rows[cell]
        frames = self.movie.frame[first : last + 1]
        if not frames[0] <= frame <= frames[-1]:
            raise CellfateError(
                f"Cell {self.movie.cells['id'].iloc[cell]} lives from frame {frames[0]} to "
                f"{frames[-1]}, so its onset cannot be in frame {frame}."
            )
        row = int(first + np.searchsorted(frames, frame))
        run, before = self._find_preceding_run(row)
        if not run or self.codes[run[0]] != state:
            self._replace_run(row, self.codes[run[0]] if run else self.codes[row], state)
        else:
            former = self.codes[before] if before >= 0 else int(state == 0)
            self._assign_rows(np.array(run), former)
            self._replace_run(row, former, state)
        self._assign_rows(np.array([row]), state)
        if run:
            self.states.decidable[run[0]] = True

    def remove_onset(self, cell: int, frame: int, state: int) -> None:
        rows = np.arange(self.movie.first_rows[cell], self.movie.last_rows[cell] + 1)
        rows = rows[self.codes[rows] >= 0]
        if not len(rows):
            return
        earlier = np.r_[next(self._iterate_earlier_rows(rows[0]), rows[0]), rows[:-1]]
        changed = self.codes[rows] != self.codes[earlier]
        changed &= self.codes[rows] == state
        if changed.any():
            nearest = np.argmin(np.where(changed, np.abs(self.movie.frame[rows] - frame), np.inf))
            row = rows[nearest]
            self._replace_run(row, self.codes[row], self.codes[earlier[nearest]])

    def _iterate_earlier_rows(self, row: int) -> Iterator[int]:
        """Yield the rows with a known state before `row`, through its ancestors."""
        while (row := self.movie.previous[row]) >= 0:
            if self.codes[row] >= 0:
                yield row

    def _find_preceding_run(self, row: int) -> tuple[list[int], int]:
        """Return the run of one state before `row`, latest first, and the row before it or -1."""
        run: list[int] = []
        for earlier in self._iterate_earlier_rows(row):
            if run and self.codes[earlier] != self.codes[run[0]]:
                return run, earlier
            run.append(earlier)
        return run, -1

    def _replace_run(self, row: int, old: int, new: int) -> None:
        """Set the run of state `old` that starts at `row` to `new`, also in descendants."""
        movie, confirmed = self.movie, self.states.confirmed
        mother = movie.cells["mother"].to_numpy()
        starts = [row]
        while starts:
            start = starts.pop()
            rows = np.arange(start, movie.last_rows[movie.cell[start]] + 1)
            rows = rows[self.codes[rows] >= 0]
            # Include rows that await confirmation of `new`, or `confirmed` would alternate.
            awaiting = (self.codes[rows] == new) & (confirmed[rows] == old)
            reached = np.logical_and.accumulate((self.codes[rows] == old) | awaiting)
            self._assign_rows(rows[reached], new)
            if reached.all():
                starts += list(movie.first_rows[mother == movie.cell[start]])

    def _assign_rows(self, rows: np.ndarray, state: int) -> None:
        self.codes[rows] = self.states.confirmed[rows] = state
        self.states.decidable[rows] = True
