"""Find the intervals in which a wrong link could appear as a change of state."""

import numpy as np
from scipy.spatial import cKDTree

from napari_cellfate.movie.field import estimate_max_step
from napari_cellfate.movie.movie import Movie

MIN_CERTAINTY = 0.995
REACH_IN_MAX_STEPS = 1.5


def find_confusable_rows(movie: Movie, in_other_state: np.ndarray) -> np.ndarray:
    """Flag the detections whose next link is doubtful and could belong to a cell `in_other_state`.

    The test uses the states before the link, and never after it, so it does not select on the
    outcome. Without it, exchanged tracks would make changes of state look like effects of density.
    """
    confusable = np.zeros(len(movie.frame), bool)
    doubtful = np.flatnonzero(movie.link_confidence < MIN_CERTAINTY)
    if not len(doubtful) or not in_other_state.any():
        return confusable
    reach, source = REACH_IN_MAX_STEPS * estimate_max_step(movie), movie.previous[doubtful]
    # A frame coordinate keeps each search within one frame.
    points = np.column_stack([movie.positions, movie.frame * (2 * reach + 1)])
    queries = np.column_stack([movie.positions[doubtful], points[source, -1]])
    distance = cKDTree(points[in_other_state]).query(queries, distance_upper_bound=reach)[0]
    confusable[source[np.isfinite(distance)]] = True
    return confusable
