"""Features of a cell's past states. Each returns one value per detection; NaN is unknown.

They follow the confirmed states, so none depends on a later frame.
"""

import numpy as np

from napari_cellfate.features.context import FeatureContext


def compute_state_age(context: FeatureContext) -> np.ndarray:
    """Return the time since the cell or an ancestor was seen to enter its present state."""
    entry, time = context.entry_rows, context.movie.time
    return np.where(entry >= 0, time - time[entry], np.nan)


def count_earlier_visits(context: FeatureContext) -> np.ndarray:
    """Count the ended stays of the cell and its ancestors in the present state, as observed."""
    movie, known = context.movie, context.known_states
    exits = context.entry_confirmations
    visits = np.where(known >= 0, 0.0, np.nan)
    generation = movie.cells["generation"].to_numpy()
    mother = movie.cells["mother"].to_numpy()
    by_generation = np.split(np.argsort(generation), np.cumsum(np.bincount(generation))[:-1])
    for code in np.unique(known[movie.previous[exits]]):
        ends = np.zeros(len(known))
        ends[exits] = known[movie.previous[exits]] == code
        running = np.cumsum(ends)
        within_cell = running - (running - ends)[movie.first_rows][movie.cell]
        inherited = np.zeros(len(mother))
        for cells in by_generation[1:]:
            inherited[cells] = (
                inherited[mother[cells]] + within_cell[movie.last_rows[mother[cells]]]
            )
        visits = np.where(known == code, within_cell + inherited[movie.cell], visits)
    return visits


def compute_mother_state_time(context: FeatureContext) -> np.ndarray:
    """Return the time that the mother spent in the cell's present state, during her own life.

    It is unknown without a mother, and if the mother is a founder whose entry was not seen.
    """
    movie, known = context.movie, context.known_states
    mother = movie.cells["mother"].to_numpy()
    # The interval after each row; a mother's last one ends when her first daughter appears.
    later = np.flatnonzero(movie.previous >= 0)
    earlier, interval = movie.previous[later], np.full(len(known), np.inf)
    np.minimum.at(interval, earlier, movie.time[later] - movie.time[earlier])
    interval[np.isinf(interval)] = 0
    interval[(mother[movie.cell] < 0) & (context.entry_rows < 0)] = np.nan
    mother_by_row, times = mother[movie.cell], np.full(len(known), np.nan)
    for code in range(len(context.states.names)):
        totals = np.bincount(movie.cell, np.where(known == code, interval, 0))
        # A founder may have passed through the state before the movie began.
        totals[(mother < 0) & (totals == 0)] = np.nan
        rows = (known == code) & (mother_by_row >= 0)
        times[rows] = totals[mother_by_row[rows]]
    return times
