"""Features of the neighbours: (detections, rings) counts, or one count of touching masks."""

import numpy as np
import pandas as pd

from napari_cellfate.common.errors import CellfateError
from napari_cellfate.features.context import FeatureContext
from napari_cellfate.features.rings import Points, count_in_rings
from napari_cellfate.movie.contacts import find_contacts


def count_all_neighbours(context: FeatureContext) -> np.ndarray:
    counts = count_in_rings(
        context.points, context.all_points, context.rings, runner=context.runner
    )
    counts[:, 0] -= 1
    return counts


def count_selected_neighbours(context: FeatureContext, selected: np.ndarray) -> np.ndarray:
    """Count the neighbours for which the mask `selected` is true, without the cell itself."""
    others = Points(context.movie.frame[selected], context.movie.positions[selected])
    counts = count_in_rings(context.points, others, context.rings, runner=context.runner)
    counts[:, 0] -= selected
    return counts


def count_state_neighbours(context: FeatureContext) -> np.ndarray:
    return count_selected_neighbours(context, _is_in_target(context))


def count_unrelated_state_neighbours(context: FeatureContext) -> np.ndarray:
    movie, selected = context.movie, _is_in_target(context)
    lineage = movie.cells["lineage"].to_numpy()[movie.cell]
    # Passing (frame, lineage) as the frame restricts the count to relatives.
    group = pd.factorize(movie.frame * len(movie.cells) + lineage)[0]
    cells, others = (
        Points(group, movie.positions),
        Points(group[selected], movie.positions[selected]),
    )
    related = count_in_rings(cells, others, context.rings, runner=context.runner)
    related[:, 0] -= selected
    return count_selected_neighbours(context, selected) - related


def count_recent_divisions(context: FeatureContext) -> np.ndarray:
    movie = context.movie
    daughters = movie.first_rows[movie.cells["mother"].to_numpy() >= 0]
    event_frames = pd.Series(movie.frame[daughters]).groupby(movie.previous[daughters]).min()
    return _count_recent_events(context, event_frames.index.to_numpy(), event_frames.to_numpy())


def count_recent_disappearances(context: FeatureContext) -> np.ndarray:
    movie = context.movie
    rows = movie.last_rows[context.disappears]
    event_frames = movie.frames[np.searchsorted(movie.frames, movie.frame[rows], "right")]
    return _count_recent_events(context, rows, event_frames)


def count_recent_onsets(context: FeatureContext) -> np.ndarray:
    before, rows = context.movie.previous, context.entry_confirmations
    rows = rows[_is_in_target(context)[rows]]
    # Sisters born in the new state share one onset, which is their mother's.
    first = np.unique(before[rows], return_index=True)[1]
    return _count_recent_events(context, before[rows[first]], context.movie.frame[rows[first]])


def count_touching_neighbours(context: FeatureContext) -> np.ndarray:
    movie = context.movie
    if movie.masks is None:
        raise CellfateError(
            f"'touching' needs masks, and {movie.name} has none. Add them (--masks)."
        )
    rows = len(movie.frame)
    counts = np.bincount(find_contacts(movie, runner=context.runner).ravel(), minlength=rows)[:rows]
    return np.where(movie.detections["label"] > 0, counts, np.nan)


def _is_in_target(context: FeatureContext) -> np.ndarray:
    code = context.states.get_code(context.target)
    return (context.known_states == code) & (code >= 0)


def _count_recent_events(
    context: FeatureContext, rows: np.ndarray, event_frames: np.ndarray
) -> np.ndarray:
    """Count the events after `rows` that become visible, in `event_frames`, within the window.

    Events of the cell itself and of its ancestors are subtracted.
    """
    movie, window, rings = context.movie, context.settings.window, context.rings
    events = Points(event_frames, movie.positions[rows])
    counts = count_in_rings(context.points, events, rings, window, context.runner)

    event_frame_by_row = np.full(len(movie.frame), -1)
    event_frame_by_row[rows] = event_frames
    earlier = np.where(
        movie.previous >= 0, context.find_latest_rows(event_frame_by_row >= 0)[movie.previous], -1
    )
    cell = np.flatnonzero(earlier >= 0)
    ancestral_event = earlier[cell]
    while (
        recent := (ancestral_event >= 0)
        & (event_frame_by_row[ancestral_event] > movie.frame[cell] - window)
    ).any():
        cell, ancestral_event = cell[recent], ancestral_event[recent]
        ring = rings.index(
            np.linalg.norm(movie.positions[cell] - movie.positions[ancestral_event], axis=1)
        )
        counted = (ring < rings.count) & (event_frame_by_row[ancestral_event] <= movie.frame[cell])
        counts[cell[counted], ring[counted]] -= 1
        ancestral_event = earlier[ancestral_event]
    counts[movie.frame < movie.frames[0] + window] = np.nan
    return counts
