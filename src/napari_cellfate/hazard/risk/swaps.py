"""Find changes of state that are really two neighbours whose tracks were swapped.

A swap between cells in different states shows as an event in one cell and the reverse change in its
nearest neighbour, in the same frame. It happens only beside a cell in the new state, so a fit would
read it as signalling.
"""

import numpy as np
from scipy.spatial import cKDTree
from scipy.special import bdtrc

from napari_cellfate.movie.movie import Movie

MAX_REVERSALS_PER_EVENT = 0.25
"""With more, the state is reversible, and opposite changes in neighbours may well be real."""
MIN_EXCESS = 5.0
"""Pairs are taken as swaps if there are this many times more than chance would give."""
SIGNIFICANCE_LEVEL = 0.001


def find_swapped_rows(movie: Movie, in_origin: np.ndarray, in_target: np.ndarray) -> np.ndarray:
    """Return the mask of the detections whose next step is an event that a swap explains.

    `in_origin` and `in_target` mark the detections in each of the two states.
    """
    swapped, is_linked = np.zeros(len(movie.frame), bool), movie.previous >= 0
    was_in_origin = is_linked & in_origin[movie.previous]
    is_event = was_in_origin & in_target
    is_reversal = is_linked & in_target[movie.previous] & in_origin
    reversal_count, event_count = int(is_reversal.sum()), int(is_event.sum())
    if not 0 < reversal_count <= MAX_REVERSALS_PER_EVENT * event_count:
        return swapped
    changed, nearest = _find_nearest_neighbours(movie, is_event | is_reversal, is_reversal)
    is_pair = np.where(is_event[changed], is_reversal[nearest], is_event[nearest])
    events = np.unique(np.where(is_event[changed], changed, nearest)[is_pair])
    # A reversal is paired by chance if its nearest neighbour, or a cell whose nearest neighbour it
    # is, has an event at the rate of that frame.
    frames = movie.frame[is_reversal]
    rates = np.bincount(movie.frame, is_event)[frames] / np.maximum(
        np.bincount(movie.frame, was_in_origin)[frames], 1
    )
    chance = min(2 * float(rates.mean()), 1.0)
    if (
        len(events) >= MIN_EXCESS * chance * reversal_count
        and bdtrc(len(events) - 1, max(reversal_count, len(events)), chance) < SIGNIFICANCE_LEVEL
    ):
        swapped[movie.previous[events]] = True
    return swapped


def _find_nearest_neighbours(
    movie: Movie, is_query: np.ndarray, marks_frame: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the `is_query` rows and their nearest neighbours, in the frames of `marks_frame`."""
    rows = np.flatnonzero(np.isin(movie.frame, movie.frame[marks_frame]))
    rows = rows[np.argsort(movie.frame[rows], kind="stable")]
    pairs = [np.empty((2, 0), int)]
    for present in np.split(rows, np.flatnonzero(np.diff(movie.frame[rows])) + 1):
        if len(present) > 1:
            queries = present[is_query[present]]
            tree = cKDTree(movie.positions[present], balanced_tree=False, compact_nodes=False)
            nearest = tree.query(movie.positions[queries], [2])[1][:, 0]
            pairs.append(np.array([queries, present[nearest]]))
    queries, nearest = np.concatenate(pairs, axis=1)
    return queries, nearest
