"""The registry of built-in features, used by the docks, the command and the fit."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from napari_cellfate.features import history, neighbours, own
from napari_cellfate.features.context import FeatureContext
from napari_cellfate.features.regions import list_region_features
from napari_cellfate.movie.movie import Movie


@dataclass(frozen=True)
class Feature:
    compute: Callable[[FeatureContext], Any]
    """Returns an array, a Categorical or a table, with one row for each detection."""
    unit: str
    """The feature's unit; `{length}` and `{time}` are replaced by the movie's units."""
    description: str
    needs: Literal["", "states", "masks", "treatment_time"] = ""
    """The attribute of `Movie` that must not be None."""
    rings: bool = False


def _define_ring_feature(
    compute: Callable[[FeatureContext], Any], unit: str, description: str, needs: Any = ""
) -> Feature:
    return Feature(compute, unit, description, needs, rings=True)


FEATURES = {
    "time": Feature(own.get_time, "{time}", "Time since frame 0"),
    "age": Feature(own.compute_age, "{time}", "Time since birth; unknown for a founder"),
    "position": Feature(own.get_position, "{length}", "Position along each axis"),
    "density": _define_ring_feature(
        neighbours.count_all_neighbours, "neighbour", "All neighbours, tracked or not"
    ),
    "state-neighbours": _define_ring_feature(
        neighbours.count_state_neighbours,
        "neighbour in the new state",
        "Neighbours already in the new state",
        "states",
    ),
    "unrelated-state-neighbours": _define_ring_feature(
        neighbours.count_unrelated_state_neighbours,
        "unrelated neighbour in the new state",
        "Neighbours already in the new state, from other lineages only",
        "states",
    ),
    "recent-divisions": _define_ring_feature(
        neighbours.count_recent_divisions,
        "recent division",
        "Neighbours' divisions within the window",
    ),
    "recent-disappearances": _define_ring_feature(
        neighbours.count_recent_disappearances,
        "recent disappearance",
        "Neighbours' disappearances within the window",
    ),
    "recent-onsets": _define_ring_feature(
        neighbours.count_recent_onsets,
        "recent onset",
        "Neighbours that entered the new state within the window",
        "states",
    ),
    "touching": Feature(
        neighbours.count_touching_neighbours, "touching neighbour", "Masks in contact", "masks"
    ),
    "nearest-neighbour": Feature(
        own.compute_nearest_distance, "{length}", "Distance to the nearest cell"
    ),
    "border-distance": Feature(
        own.compute_border_distance, "{length}", "Distance to the field's edge"
    ),
    "speed": Feature(own.compute_speed, "{length}/{time}", "Speed over the last step"),
    "displacement": Feature(
        own.compute_displacement, "{length}", "Distance from where it was first seen"
    ),
    "generation": Feature(own.get_generation, "generation", "Divisions since the founder"),
    "mother-state": Feature(own.get_mother_state, "", "The mother's last state", "states"),
    "sister-state": Feature(own.get_sister_state, "", "The sister's state, as last seen", "states"),
    "state-age": Feature(
        history.compute_state_age,
        "{time}",
        "Time since the cell or its ancestor entered its state; unknown if that was not seen",
        "states",
    ),
    "earlier-visits": Feature(
        history.count_earlier_visits,
        "visit",
        "Earlier stays of the cell and its ancestors in this state, since the founder was seen",
        "states",
    ),
    "mother-state-time": Feature(
        history.compute_mother_state_time,
        "{time}",
        "The time that the mother spent in this state; unknown if it was not seen in full",
        "states",
    ),
    "treated": Feature(
        own.compute_treated_flag, "treatment", "1 from the treatment's start", "treatment_time"
    ),
}


def list_builtin_features(movie: Movie) -> list[str]:
    """Return the names of the built-in features whose requirements `movie` meets."""
    return [
        name
        for name, feature in FEATURES.items()
        if not feature.needs or getattr(movie, feature.needs) is not None
    ]


def get_column_feature_name(column: str) -> str:
    """Return the feature name of a measurement, prefixed if a built-in feature has that name."""
    return f"column:{column}" if column.casefold() in (*FEATURES, "x", "y", "z") else column


def available_features(movie: Movie) -> list[str]:
    """List the features that can be computed for a movie.

    Parameters
    ----------
    movie : Movie
        Its states, masks and treatment time determine which built-in features apply.

    Returns
    -------
    list of str
        The built-in features, followed by those of the regions and the measurements.
    """
    return [
        *list_builtin_features(movie),
        *list_region_features(movie),
        *map(get_column_feature_name, movie.measurements.columns),
    ]
