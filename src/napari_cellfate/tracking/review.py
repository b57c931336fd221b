"""Order the suspect detections for review, and suggest a fix for each."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from napari_cellfate.common.errors import CellfateError
from napari_cellfate.movie.field import estimate_max_step
from napari_cellfate.movie.lineage_edit import EditAction, LineageEdit
from napari_cellfate.movie.movie import Movie
from napari_cellfate.movie.quality import REVIEWED, check_quality
from napari_cellfate.states.changes import find_state_changes
from napari_cellfate.tracking.edits import plan_edit

LOST_TRACK = "lost track"
RIVAL_COUNT = 5
MAX_JOIN_FRAMES = 5


def list_suspects(movie: Movie) -> pd.DataFrame:
    """List the detections to review, those that touch an event first.

    Parameters
    ----------
    movie : Movie
        With states, if changes of state are among the events.

    Returns
    -------
    pandas.DataFrame
        The suspects of `check_quality` and the ends of lost tracks, one row per detection:
        `problem`, `cell`, `frame`, `detail`, `row` of the detections, and `event`, which is
        "change of state", "division", "disappearance" or empty.
    """
    lost = movie.last_rows[(movie.cells["ending"] == "lost").to_numpy()]
    if REVIEWED in movie.detections:
        lost = lost[~movie.detections[REVIEWED].to_numpy()[lost]]
    ids = movie.cells["id"].to_numpy()[movie.cell[lost]]
    endings = {
        "problem": LOST_TRACK,
        "cell": ids,
        "frame": movie.frame[lost],
        "detail": "",
        "row": lost,
    }
    suspects = pd.concat([check_quality(movie).suspects, pd.DataFrame(endings)]).drop_duplicates(
        "row"
    )
    events = {
        "change of state": find_state_changes(movie, movie.states)["before"]
        if movie.states
        else [],
        "division": movie.last_rows[movie.cells["daughters"] > 0],
        "disappearance": movie.last_rows[movie.cells["ending"].isin(["died", "unknown"])],
    }
    rows = suspects["row"].to_numpy()
    touches = [
        np.isin(rows, before) | np.isin(movie.previous[rows], before) for before in events.values()
    ]
    rank = np.select(touches, range(len(events)), len(events))
    suspects["event"] = np.array([*events, ""])[rank]
    return suspects.iloc[np.argsort(rank, kind="stable")].reset_index(drop=True)


def suggest_edit(movie: Movie, problem: str, row: int) -> LineageEdit | None:
    """Suggest the edit that most probably mends a suspect, if its links are wrong.

    Parameters
    ----------
    movie : Movie
        The movie that `list_suspects` was given.
    problem : str
        The suspect's `problem`.
    row : int
        The suspect's `row`.

    Returns
    -------
    LineageEdit or None
        A valid edit: the exchange or join with the shortest steps, or else a cut.
    """
    for edit in _propose_edits(movie, problem, row):
        try:
            plan_edit(movie, edit)
        except CellfateError:
            continue
        return edit
    return None


def _propose_edits(movie: Movie, problem: str, row: int) -> Iterator[LineageEdit]:
    """Yield possibly invalid edits, the most probable first."""
    ids, frame, position = movie.cells["id"], movie.frame[row], movie.positions

    def build_edit(action: EditAction, own: int, other: int | None = None) -> LineageEdit:
        other_id = "" if other is None else ids.iloc[movie.cell[other]]
        return LineageEdit(action, ids.iloc[movie.cell[own]], movie.frame[own], other_id)

    def measure_distance(first: np.ndarray | int, second: np.ndarray | int) -> np.ndarray:
        return np.linalg.norm(position[first] - position[second], axis=-1)

    if problem in ("short cycle", "many daughters"):
        daughters = movie.first_rows[movie.cells["mother"] == movie.cell[row]]
        yield build_edit("remove mother", daughters[measure_distance(daughters, row).argmax()])
        return
    reach = 2 * estimate_max_step(movie)
    if problem == LOST_TRACK:
        starts = movie.first_rows[movie.cells["mother"] < 0]
        starts = starts[np.isin(movie.frame[starts] - frame, range(1, MAX_JOIN_FRAMES + 1))]
        distance = measure_distance(starts, row) / np.sqrt(movie.frame[starts] - frame)
        for index in np.argsort(distance)[: np.sum(distance <= reach)]:
            yield build_edit("join", row, starts[index])
        if movie.previous[row] < 0:
            yield build_edit("delete", row)
        return
    if (before := movie.previous[row]) < 0 or problem == "merge":
        return
    # A rival is another detection in this frame, or a track that ends just before it.
    rivals = movie.get_rows_in_frame(frame)
    ended = movie.last_rows[movie.cells["daughters"] == 0]
    ended = ended[movie.frame[ended] == movie.frame[before]]
    origins = np.where(movie.previous[rivals] >= 0, movie.previous[rivals], rivals)
    gained = np.r_[measure_distance(rivals, before), np.zeros(len(ended))]
    given = measure_distance(np.r_[origins, ended], row)
    given[: len(rivals)] *= movie.previous[rivals] >= 0
    removed = np.r_[measure_distance(rivals, origins), np.zeros(len(ended))]
    cost, others = gained**2 + given**2 - removed**2, np.r_[rivals, ended]
    near = np.flatnonzero(np.maximum(gained, given) <= reach)
    for index in near[np.argsort(cost[near])[:RIVAL_COUNT]]:
        yield build_edit("swap", row, others[index])
    yield build_edit("cut", row)
