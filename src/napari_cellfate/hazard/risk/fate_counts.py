"""The counts from which cumulative incidence is estimated."""

import numpy as np
import pandas as pd

from napari_cellfate.features import own
from napari_cellfate.features.context import FeatureContext
from napari_cellfate.hazard.risk.outcomes import Outcomes
from napari_cellfate.hazard.settings import HazardSettings


def count_fates(
    context: FeatureContext, settings: HazardSettings, outcome: Outcomes, rows: np.ndarray
) -> pd.DataFrame:
    """Count `rows` by fate and time, on each `clock` that applies to the movie.

    The clocks are movie time, and also age for division and disappearance, or time in state for
    recurrent states.
    """
    clocks = {"time": context.movie.time}
    if settings.event == "state":
        # A dying cell has no next state and so no row at risk, but death is a competing fate.
        dying = outcome.candidate & (outcome.fate == len(outcome.fates) - 1)
        rows = np.r_[rows, np.flatnonzero(dying & (context.states.codes >= 0))]
        time_in_state = _compute_time_in_state(context, outcome.candidate)
        if np.isfinite(time_in_state[rows]).sum() > len(rows) / 2:
            clocks["time in the state"] = time_in_state
    elif (context.movie.cells["mother"] >= 0).any():
        clocks["age"] = own.compute_age(context)
    fates, parts = np.array([*outcome.fates, ""]), []
    for clock, values in clocks.items():
        known = rows[~np.isnan(values[rows])]
        codes, times = pd.factorize(values[known].round(9))
        counts = np.bincount(codes * len(fates) + outcome.fate[known] % len(fates))
        at, fate = np.divmod(np.flatnonzero(counts), len(fates))
        columns = {"at": times[at], "fate": fates[fate], "rows": counts[counts > 0], "clock": clock}
        parts.append(pd.DataFrame(columns))
    return pd.concat(parts, ignore_index=True) if len(parts) > 1 else parts[0]


def _compute_time_in_state(context: FeatureContext, candidate: np.ndarray) -> np.ndarray:
    """Return the time since the cell or an ancestor entered the state; NaN if unobserved."""
    movie, known = context.movie, context.states.codes >= 0
    before = np.where(movie.previous >= 0, context.find_latest_rows(known)[movie.previous], -1)
    entered = known & candidate & (before >= 0) & ~candidate[before]
    entry = context.find_latest_rows(entered) if entered.any() else np.full(len(known), -1)
    return np.where(entry >= 0, movie.time - movie.time[entry], np.nan)
