"""The table of stays: one row for each run of one cell in one state."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from napari_cellfate.features.context import FeatureContext
from napari_cellfate.features.regions import find_region_exclusions
from napari_cellfate.movie.states import States
from napari_cellfate.states.changes import find_previous_known_rows

DIVISION, DISAPPEARANCE, CENSORED = "division", "disappearance", "censored"
CELL_CYCLE = "cell cycle"
"""The one state of a movie without states. A cell enters it at birth and leaves it by dividing."""


@dataclass(frozen=True, eq=False)
class Stays:
    """The stays of one movie, with their links to its detections."""

    table: pd.DataFrame
    """The public columns, and `cell_index`, `last_row` and `next_row` (the row after, or -1)."""
    row_stays: np.ndarray
    """The stay of each detection; -1 where the state is missing."""


def get_states(context: FeatureContext) -> States:
    """Return the movie's states, or the single state `CELL_CYCLE` if it has none."""
    if context.movie.states is not None:
        return context.movie.states
    codes = np.zeros(len(context.movie.frame), np.int8)
    return States("", (CELL_CYCLE,), codes, codes, np.ones(len(codes), bool))


def find_stays(context: FeatureContext) -> Stays:
    """Split each cell's detections into stays.

    A stay starts in its first frame, and ends in the first frame of whatever follows. A censored
    stay ends in its last frame or, if earlier, where a change could no longer be confirmed.
    """
    movie, states = context.movie, get_states(context)
    codes, time = states.codes, movie.time
    known = np.flatnonzero(codes >= 0)
    starts = (np.diff(codes[known], prepend=-1) | np.diff(movie.cell[known], prepend=-1)) != 0
    first, last = known[starts], known[np.roll(starts, -1)]
    row_stays = np.full(len(codes), -1)
    row_stays[known] = np.cumsum(starts) - 1
    cell, state = movie.cell[first], codes[first]

    before = find_previous_known_rows(movie.previous, codes >= 0)[first]
    is_seen = before >= 0
    is_change = is_seen & ((codes[before] != state) | (movie.states is None))
    entry = np.select([is_change, is_seen], ["change", "inherited"], "unseen")
    is_entry = np.zeros(len(codes), bool)
    is_entry[first[is_change]] = True
    entry_time = context.inherit_values(time, is_entry, np.nan)[first]

    # A daughter in another state is assigned last, so she takes precedence over her sister.
    next_row = np.full(len(first), -1)
    for successors in (is_seen & ~is_change, is_change):
        next_row[row_stays[before[successors]]] = first[successors]
    is_final = np.r_[cell[1:] != cell[:-1], True][: len(cell)]
    divides = is_final & (context.endings == "divided").to_numpy()[cell]
    disappears = is_final & context.disappears[cell]
    changes = (next_row >= 0) & (codes[next_row] != state)
    names = np.array(states.names, object)
    exit_ = np.select(
        [changes, divides, disappears], [names[codes[next_row]], DIVISION, DISAPPEARANCE], CENSORED
    )

    end = np.where(next_row >= 0, time[next_row], time[last])
    frame_times = pd.Series(time).groupby(movie.frame).min().to_numpy()
    ends_track = (divides | disappears) & (next_row < 0)
    end[ends_track] = frame_times[
        np.searchsorted(movie.frames, movie.frame[movie.last_rows[cell[ends_track]]], "right")
    ]
    last_decidable = np.full(len(first), -np.inf)
    decidable = known[states.decidable[known]]
    np.maximum.at(last_decidable, row_stays[decidable], time[decidable])
    undecided = known[(exit_ == CENSORED)[row_stays[known]]]
    undecided = undecided[time[undecided] > last_decidable[row_stays[undecided]]]
    np.minimum.at(end, row_stays[undecided], time[undecided])

    ids = movie.cells["id"].to_numpy()
    table = pd.DataFrame(
        {
            "movie": movie.name,
            "cell_id": ids[cell].astype(str),
            "lineage_id": ids[movie.cells["lineage"].to_numpy()[cell]].astype(str),
            "state": names[state].astype(str),
            "first_frame": movie.frame[first],
            "last_frame": movie.frame[last],
            "start": time[first],
            "end": end,
            "duration": (end - time[first]).round(9),
            "entry": entry,
            "prior_time": (time[first] - entry_time).round(9),
            "exit": exit_.astype(str),
            "divides": divides,
            "cell_index": cell,
            "last_row": last,
            "next_row": next_row,
        }
    )
    is_excluded = np.any(
        [*find_region_exclusions(movie).values(), movie.cells["excluded"].to_numpy()[movie.cell]],
        axis=0,
    )
    # Only the first frame decides, because longer stays have more time to enter a region.
    is_included = ~is_excluded[first]
    renumbered = np.r_[np.where(is_included, np.cumsum(is_included) - 1, -1), -1]
    return Stays(table[is_included].reset_index(drop=True), renumbered[row_stays])


def is_complete(stays: pd.DataFrame) -> pd.Series:
    """Return whether each of `stays` ends by leaving its state, as a dwell time does."""
    is_cycle_end = (stays["state"] == CELL_CYCLE) & stays["divides"]
    return ~stays["exit"].isin([DIVISION, DISAPPEARANCE, CENSORED]) | is_cycle_end


def list_events(stays: pd.DataFrame) -> pd.DataFrame:
    """Return the `stays` that end in an event, with its name in `to`.

    A division whose daughters are in another state is two events, and so appears twice.
    """
    exits = stays[~stays["exit"].isin([DIVISION, CENSORED])]
    parts = exits.assign(to=exits["exit"]), stays[stays["divides"]].assign(to=DIVISION)
    return pd.concat(parts)
