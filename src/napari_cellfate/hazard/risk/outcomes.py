"""Which detections are at risk, and what happens to each in (t, t + Δt]."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from napari_cellfate.common.errors import CellfateError, format_list
from napari_cellfate.features.context import FeatureContext, infer_binary_transition
from napari_cellfate.hazard.risk.metadata import Event
from napari_cellfate.hazard.risk.swaps import find_swapped_rows
from napari_cellfate.hazard.settings import HazardSettings
from napari_cellfate.movie.states import normalise_state_name
from napari_cellfate.movie.unread import check_endings_known
from napari_cellfate.tracking.doubt import find_confusable_rows

DEATH = "death"


@dataclass(frozen=True, eq=False)
class Outcomes:
    """The outcome of each detection; every array has shape (detections,)."""

    event: Event
    fates: list[str]
    """The event, then its competitors."""
    fate: np.ndarray
    """An index into `fates`, or -1 where nothing happens."""
    dt: np.ndarray
    candidate: np.ndarray
    """The mask of detections in the origin state, or in an unknown state."""
    exclusions: dict[str, np.ndarray]
    """Masks of the candidates that are not at risk, keyed by reason."""


def compute_outcomes(context: FeatureContext, settings: HazardSettings) -> Outcomes:
    """Return the outcomes for the event that `settings` defines."""
    return (
        _compute_state_outcomes(context, settings)
        if settings.event == "state"
        else _compute_ending_outcomes(context, settings)
    )


def _compute_step_durations(
    context: FeatureContext, later: np.ndarray, before: np.ndarray
) -> np.ndarray:
    """Return the time from each row in `before` to its first row in `later`; inf for others."""
    time = context.movie.time
    dt = np.full(len(time), np.inf)
    np.minimum.at(dt, before, time[later] - time[before])
    return dt


def _compute_state_outcomes(context: FeatureContext, settings: HazardSettings) -> Outcomes:
    movie, states = context.movie, context.states
    origin, target = _resolve_origin(context, settings), settings.to_state or context.target
    if normalise_state_name(origin).casefold() == normalise_state_name(target).casefold():
        raise CellfateError(f"The event needs two different states, but both are '{origin}'.")
    start, end = states.get_code(origin), states.get_code(target)
    others = [code for code in range(len(states.names)) if code not in (start, end)]
    fate_by_state = np.full(len(states.names) + 1, -1, np.int8)
    fate_by_state[[end, *others]] = np.arange(len(others) + 1)

    known = states.codes >= 0
    later = np.flatnonzero(known & (movie.previous >= 0))
    before = context.find_latest_rows(known)[movie.previous[later]]
    later, before = later[before >= 0], before[before >= 0]
    dt = _compute_step_durations(context, later, before)
    fate = np.full(len(dt), -1, np.int8)
    # The event is assigned last, so it takes precedence if the daughters differ in state.
    for fate_index in range(len(others), -1, -1):
        changed = fate_by_state[states.codes[later]] == fate_index
        fate[before[changed]] = fate_index
        dt[before[changed]] = movie.time[later[changed]] - movie.time[before[changed]]
    fate[movie.last_rows[(context.endings == "died").to_numpy()]] = len(others) + 1

    exclusions = {
        "state missing": ~known,
        "no later known state": np.isinf(dt),
        "too near the end of observation to confirm a change": ~states.decidable,
        "a doubtful link near a cell in another state": find_confusable_rows(
            movie, known & (states.codes != start)
        ),
        "a track that seems swapped with a neighbour's": find_swapped_rows(
            movie, states.codes == start, states.codes == end
        ),
    }
    fates = [target, *(states.names[code] for code in others), DEATH]
    candidate = ~known | (states.codes == start)
    return Outcomes(Event(origin, target, True), fates, fate, dt, candidate, exclusions)


def _resolve_origin(context: FeatureContext, settings: HazardSettings) -> str:
    """Return `settings.from_state`, or infer it if there is only one other state."""
    if settings.from_state:
        return settings.from_state
    target = normalise_state_name(settings.to_state or context.target).casefold()
    names = infer_binary_transition(context.states) or context.states.names
    others = [name for name in names if name.casefold() != target]
    if len(others) > 1:
        raise CellfateError(
            f"'{context.states.source}' in {context.movie.name} has the states "
            f"{format_list(context.states.names)}. Say which change is the event (--from A --to B)."
        )
    return others[0] if others else "any other state"


def _compute_ending_outcomes(context: FeatureContext, settings: HazardSettings) -> Outcomes:
    movie = context.movie
    check_endings_known(movie, settings.event)
    later = np.flatnonzero(movie.previous >= 0)
    dt = _compute_step_durations(context, later, movie.previous[later])
    disappeared = movie.last_rows[context.disappears]
    times = pd.Series(movie.time).groupby(movie.frame).min().to_numpy()
    dt[disappeared] = (
        times[np.searchsorted(movie.frames, movie.frame[disappeared], "right")]
        - movie.time[disappeared]
    )

    fates = ["division", "disappearance"][:: 1 if settings.event == "division" else -1]
    fate = np.full(len(dt), -1, np.int8)
    fate[movie.last_rows[(context.endings == "divided").to_numpy()]] = fates.index("division")
    fate[disappeared] = fates.index("disappearance")
    exclusions = {"track lost, merged or left the field": np.isinf(dt)}
    candidate = movie.frame < movie.frames[-1]
    if settings.from_state:
        exclusions["state missing"] = context.known_states < 0
        candidate &= np.isin(
            context.known_states, (-1, context.states.get_code(settings.from_state))
        )
    event = Event(settings.from_state, settings.event, False)
    return Outcomes(event, fates, fate, dt, candidate, exclusions)
