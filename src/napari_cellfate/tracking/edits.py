"""Validate lineage edits, and translate each into the links that it changes."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from napari_cellfate.common.errors import CellfateError
from napari_cellfate.movie.lineage_edit import LineageEdit
from napari_cellfate.movie.movie import Movie
from napari_cellfate.states.corrections import Correction
from napari_cellfate.tracking.relink import LinkChanges, Relinked, relink_movie


def edit_lineage(movie: Movie, edits: Iterable[LineageEdit]) -> Movie:
    """Apply manual changes to the links of a movie.

    Parameters
    ----------
    movie : Movie
        The movie to edit. Call its states afterwards, since their filters follow the links.
    edits : iterable of LineageEdit
        Applied in order. A cell keeps its id as long as its first detection starts a cell.

    Returns
    -------
    Movie
        With the edits appended to its `edits`. A track that an edit ends is "lost".

    Raises
    ------
    CellfateError
        If a cell does not exist, or an edit would make a cycle or put a cell in two places.
    """
    for edit in edits:
        movie = apply_edit(movie, edit).movie
    return movie


def apply_edit(movie: Movie, edit: LineageEdit) -> Relinked:
    """Return `movie` after `edit`, with the former row of each detection."""
    return relink_movie(replace(movie, edits=(*movie.edits, edit)), plan_edit(movie, edit))


class _Track:
    """The rows, frames and relatives of one cell."""

    def __init__(self, movie: Movie, cell_id: str) -> None:
        self.movie, self.id, self.index = movie, cell_id, movie.find_cell_index(cell_id)
        self.first, self.last = int(movie.first_rows[self.index]), int(movie.last_rows[self.index])
        self.frames = movie.frame[self.first : self.last + 1]
        self.daughters = np.flatnonzero(movie.cells["mother"].to_numpy() == self.index)
        self.has_mother = movie.previous[self.first] >= 0

    def __str__(self) -> str:
        return f"cell {self.id} (frames {self.frames[0]} to {self.frames[-1]})"

    def find_next_row(self, frame: int) -> int:
        """Return the first row in or after `frame`; past the track's end, `last` + 1."""
        return self.first + int(np.searchsorted(self.frames, frame))

    def find_row(self, frame: int) -> int:
        if frame not in self.frames:
            raise CellfateError(f"There is no detection of {self} in frame {frame}.")
        return self.find_next_row(frame)

    def is_descendant_of(self, other: _Track) -> bool:
        mother, cell = self.movie.cells["mother"].to_numpy(), self.index
        while cell > other.index:
            cell = mother[cell]
        return bool(cell == other.index)


def plan_edit(movie: Movie, edit: LineageEdit) -> LinkChanges:
    """Return the links that `edit` changes, or raise `CellfateError` if it is invalid."""
    track = _Track(movie, edit.cell)
    match edit.action:
        case "cut":
            row = track.find_next_row(edit.frame)
            if row > track.last or movie.previous[row] < 0:
                raise CellfateError(
                    f"There is no link of {track} to cut before frame {edit.frame}."
                )
            return LinkChanges({row: -1})
        case "remove mother":
            if not track.has_mother:
                raise CellfateError(f"Cell {track.id} has no mother to remove.")
            return LinkChanges({track.first: -1})
        case "confirm":
            row = track.find_row(edit.frame)
            return LinkChanges({row: int(movie.previous[row])})
        case "delete":
            row = track.find_row(edit.frame)
            return _plan_deletion(track, range(row, row + 1))
        case "delete track":
            return _plan_deletion(track, range(track.first, track.last + 1))
    other = _Track(movie, edit.other)
    if other.index == track.index:
        raise CellfateError(f"'{edit.action}' needs two cells, but both are cell {track.id}.")
    if edit.action == "swap":
        return _plan_swap(track, other, edit.frame)
    if edit.action == "join":
        return _plan_join(*sorted((track, other), key=lambda each: each.frames[0]))
    return _plan_mother(track, other)


def _plan_deletion(track: _Track, rows: range) -> LinkChanges:
    """Link the successors of `rows` to their predecessor, if the cell remains to be linked."""
    movie = track.movie
    if len(rows) == len(movie.frame):
        raise CellfateError(f"Cell {track.id} is all that {movie.name} holds, so it must stay.")
    successors = [rows.stop] if rows.stop <= track.last else movie.first_rows[track.daughters]
    remains = len(rows) < len(track.frames)
    before = int(movie.previous[rows.start]) if remains else -1
    return LinkChanges(dict.fromkeys(map(int, successors), before), rows)


def _plan_join(earlier: _Track, later: _Track) -> LinkChanges:
    if later.frames[0] <= earlier.frames[-1]:
        raise CellfateError(
            f"Joining {earlier} and {later} would put one cell in two places. "
            "Cut one of them first."
        )
    if len(earlier.daughters):
        raise CellfateError(
            f"Cell {earlier.id} divides, so it cannot continue as cell {later.id}. Remove its "
            "daughters' mother first."
        )
    if later.has_mother:
        raise CellfateError(
            f"Cell {later.id} has a mother, so it cannot continue cell {earlier.id}. Remove its "
            "mother first."
        )
    return LinkChanges({later.first: earlier.last})


def _plan_mother(daughter: _Track, mother: _Track) -> LinkChanges:
    if mother.is_descendant_of(daughter):
        raise CellfateError(
            f"Cell {mother.id} descends from cell {daughter.id}, so as its mother it would make "
            "a cycle."
        )
    row = mother.find_next_row(daughter.frames[0]) - 1
    if row < mother.first:
        raise CellfateError(
            f"A mother must be seen before her daughter, but {mother} is not seen before "
            f"{daughter}."
        )
    if row == daughter.movie.previous[daughter.first]:
        raise CellfateError(f"Cell {mother.id} is the mother of cell {daughter.id} already.")
    return LinkChanges({daughter.first: row})


def _plan_swap(first: _Track, second: _Track, frame: int) -> LinkChanges:
    """Exchange the predecessors of both tracks' next rows. A track that has ended takes over."""
    movie, changes = first.movie, {}
    rows = [track.find_next_row(frame) for track in (first, second)]
    befores = [
        track.last if row > track.last else int(movie.previous[row])
        for track, row in zip((first, second), rows, strict=True)
    ]
    for track, row, before in zip((first, second), rows, befores[::-1], strict=True):
        if row <= track.last:
            changes[row] = before
        elif len(track.daughters):
            raise CellfateError(f"Cell {track.id} divides before frame {frame}. Choose a daughter.")
    if any(
        before >= 0 and movie.frame[before] >= movie.frame[row] for row, before in changes.items()
    ):
        raise CellfateError(
            f"Swapping {first} and {second} from frame {frame} would put one cell in two places."
        )
    if all(movie.previous[row] == before for row, before in changes.items()):
        raise CellfateError(f"Swapping {first} and {second} from frame {frame} changes no link.")
    return LinkChanges(changes)


def transfer_corrections(
    corrections: Iterable[Correction], old: Movie, relinked: Relinked
) -> list[Correction]:
    """Give `corrections` of `old` the ids of the cells that now hold their detections.

    A correction is dropped if its detection was deleted, or its ending is no longer one.
    """
    new, transferred = relinked.movie, []
    corrections = list(corrections)
    if not corrections:
        return []
    new_rows = np.full(len(old.frame), -1)
    new_rows[relinked.old_rows] = np.arange(len(new.frame))
    origins = old.cell[relinked.old_rows[new.first_rows]]
    for correction in corrections:
        cell = old.find_cell_index(correction.cell)
        if correction.action in ("exclude", "include"):
            cells = np.flatnonzero(origins == cell)
        elif correction.action == "ending":
            row = new_rows[old.last_rows[cell]]
            cells = np.flatnonzero((new.last_rows == row) & (new.cells["daughters"] == 0))
        else:
            rows = new_rows[old.first_rows[cell] : old.last_rows[cell] + 1]
            rows = rows[rows >= 0]
            rows = rows[np.argsort(np.abs(new.frame[rows] - correction.frame), kind="stable")[:1]]
            cells = new.cell[rows]
            if len(rows) and correction.action == "set onset":
                correction = replace(correction, frame=new.frame[rows[0]])
        transferred += [replace(correction, cell=id_) for id_ in new.cells["id"].iloc[cells]]
    return transferred
