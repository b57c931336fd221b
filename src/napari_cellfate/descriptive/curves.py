"""Dwell-time survival and cumulative incidence, from the stays of one state and condition."""

import numpy as np
import pandas as pd

from napari_cellfate.descriptive.jackknife import estimate_with_jackknife, sum_by_unit
from napari_cellfate.descriptive.stays import DISAPPEARANCE, is_complete

MAX_TIMES = 2000
"""More distinct times, as from irregular time stamps, are rounded up to an even grid."""
STATE_CLOCK, MOVIE_CLOCK = "time in the state", "time"


def estimate_dwell_times(stays: pd.DataFrame) -> pd.DataFrame:
    """Return the Kaplan–Meier probability that a cell is still in the state, by time since entry.

    Only stays whose entry was seen count. A daughter that inherits the state joins the risk set at
    her mother's time in it. A disappearance censors.
    """
    stays = stays[stays["prior_time"].notna()]
    fate = np.where(is_complete(stays), 0, -1)
    times, counts = _count_risk_sets(stays, stays["prior_time"], fate, 1)
    survival, low, high = estimate_with_jackknife(counts, _compute_survival, "probability")
    at_risk, events = counts.sum(axis=0).astype(int)
    columns = {"time": times, "at_risk": at_risk, "events": events}
    return pd.DataFrame(columns | {"survival": survival, "low": low, "high": high})


def choose_clock(stays: pd.DataFrame) -> str:
    """Return the time in the state if most `stays` have a seen entry, or else the movie's time."""
    return STATE_CLOCK if stays["prior_time"].notna().mean() > 0.5 else MOVIE_CLOCK


def estimate_incidence(stays: pd.DataFrame, clock: str) -> pd.DataFrame:
    """Return the Aalen–Johansen probability that a line of descent has left by each exit."""
    stays = stays[stays["prior_time"].notna()] if clock == STATE_CLOCK else stays
    is_exit = is_complete(stays) | (stays["exit"] == DISAPPEARANCE)
    fate, fates = pd.factorize(stays["exit"].where(is_exit))
    entry = stays["prior_time" if clock == STATE_CLOCK else "start"]
    times, counts = _count_risk_sets(stays, entry, fate, len(fates))
    values = estimate_with_jackknife(counts, _compute_incidence, "probability")
    totals = counts.sum(axis=0).astype(int)
    columns = {
        "to": np.repeat(np.array(fates, str), len(times)),
        "clock": clock,
        "time": np.tile(times, len(fates)),
        "at_risk": np.tile(totals[0], len(fates)),
        "events": totals[1:].ravel(),
    }
    names = ("incidence", "low", "high")
    return pd.DataFrame(columns | {n: v.ravel() for n, v in zip(names, values, strict=True)})


def _count_risk_sets(
    stays: pd.DataFrame, entry: pd.Series, fate: np.ndarray, fate_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct times, and (units, 1 + fates, times) stays at risk and events.

    A stay is at risk at the times in (entry, entry + duration], and at the first time if it starts
    there. `fate` is -1 for a censored stay.
    """
    bounds = np.round([entry, entry + stays["duration"]], 9)
    times = np.unique(bounds)
    if len(times) > MAX_TIMES:
        times = np.linspace(times[0], times[-1], MAX_TIMES)
    start, stop = np.searchsorted(times, bounds)
    # Rounding to the grid must not empty the interval of an event.
    start = np.where(
        (start == 0) | ((start == stop) & (fate >= 0)), np.minimum(start, stop) - 1, start
    )
    unit, size = stays["unit"], len(times)
    changes = sum_by_unit(unit, start + 1, size + 1) - sum_by_unit(unit, stop + 1, size + 1)
    events = [sum_by_unit(unit, stop, size, fate == index) for index in range(fate_count)]
    return times, np.stack([changes.cumsum(axis=1)[:, :size], *events], axis=1)


def _compute_hazards(counts: np.ndarray) -> np.ndarray:
    return np.asarray(counts[:, 1:] / np.maximum(counts[:, :1], 1))


def _compute_survival(counts: np.ndarray) -> np.ndarray:
    return np.cumprod(1 - _compute_hazards(counts).sum(axis=1), axis=1)


def _compute_incidence(counts: np.ndarray) -> np.ndarray:
    survival = _compute_survival(counts)
    before = np.concatenate((np.ones((len(counts), 1)), survival), axis=1)[:, :-1]
    return np.cumsum(before[:, None] * _compute_hazards(counts), axis=2)


def summarise_dwell_times(curve: pd.DataFrame) -> dict[str, float]:
    """Return the median of a survival `curve`, and the times at which its band crosses a half."""
    names = {"median": "survival", "low": "low", "high": "high"}
    return {key: curve["time"][curve[name] <= 0.5 + 1e-12].min() for key, name in names.items()}
