"""Apply a minimum duration to changes of state, along lineages and through divisions."""

import numpy as np

from napari_cellfate.common.jit import jit
from napari_cellfate.movie.movie import Movie
from napari_cellfate.movie.states import States

MISSING = -1
AMBIGUOUS = -2
"""A reading inside the hysteresis band, which agrees with whichever state the cell is in."""
PENDING, CONFIRMED, REJECTED = 0, 1, 2
"""The outcome of a run of readings. If sisters disagree, the larger value applies."""


def confirm_states(
    movie: Movie,
    readings: np.ndarray,
    source: str,
    names: tuple[str, ...],
    duration: int,
    irreversible: bool,
    initial: int = MISSING,
) -> States:
    """Build states from one of `readings` per detection; founders start in state `initial`.

    A change is dated at the first of `duration` consecutive readings. It extends into the mother
    only if no daughter contradicts it, and is missing if the track ends before confirmation.
    """
    readings = readings.astype(np.int8)
    known, run, candidate = _find_candidate_runs(
        readings, movie.previous, duration, irreversible, initial
    )
    codes, following = _assign_onset_dates(
        readings, movie.previous, known, run, candidate, duration
    )
    confirmed = np.where(readings == MISSING, np.int8(MISSING), known)
    # A state that later frames confirm must last until then, so its rows are not at risk.
    decidable = (codes == confirmed) & ((following >= duration) | (duration == 1))
    return States(source, names, codes, confirmed, decidable)


@jit
def _find_candidate_runs(
    readings: np.ndarray, previous: np.ndarray, duration: int, irreversible: bool, initial: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each row's confirmed state, and the length and state of its candidate run."""
    known, candidate = np.empty_like(readings), np.empty_like(readings)
    run = np.empty(len(readings), np.int64)
    visited = np.empty_like(run)  # one bit for each state that the lineage has left
    for row in range(len(readings)):
        before, reading = previous[row], readings[row]
        state, length, candidate_state, visited_bits = initial, 0, MISSING, 0
        if before >= 0:
            state, candidate_state, visited_bits = known[before], candidate[before], visited[before]
            length = run[before] % duration
        if reading != MISSING:
            if reading in (AMBIGUOUS, state) or (irreversible and (visited_bits >> reading) & 1):
                length = 0
            else:
                length, candidate_state = (length + 1 if reading == candidate_state else 1), reading
            if length == duration:
                visited_bits |= (1 << state) if state >= 0 else 0
                state = candidate_state
        known[row], run[row], candidate[row], visited[row] = (
            state,
            length,
            candidate_state,
            visited_bits,
        )
    return known, run, candidate


@jit
def _assign_onset_dates(
    readings: np.ndarray,
    previous: np.ndarray,
    known: np.ndarray,
    run: np.ndarray,
    candidate: np.ndarray,
    duration: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the codes with changes dated at their onsets, and the count of later readings."""
    outcome, following = np.zeros_like(readings), np.zeros_like(run)
    for row in range(len(readings) - 1, -1, -1):
        before, read = previous[row], int(readings[row] != MISSING)
        if run[row] == duration:
            outcome[row] = CONFIRMED
        if before >= 0:
            continues = run[row] == run[before] + read and candidate[row] == candidate[before]
            outcome[before] = max(outcome[before], outcome[row] if continues else REJECTED)
            following[before] = max(following[before], following[row] + read)
    codes = known.copy()
    for row in range(len(readings)):
        before, read = previous[row], int(readings[row] != MISSING)
        if run[row] > read and outcome[row] == PENDING and outcome[before] == CONFIRMED:
            outcome[row] = CONFIRMED  # the sister confirmed the mother's run
        if not read or (run[row] and outcome[row] == PENDING):
            codes[row] = MISSING
        elif run[row] and outcome[row] == CONFIRMED:
            codes[row] = candidate[row]
    return codes, following
