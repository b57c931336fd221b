"""Compute a feature's values from its name.

A name is a built-in feature, a measurement, `column:NAME` (a measurement with a built-in name),
`neighbours:COLUMN` (neighbours by state or type), `inside:REGION`, `distance:REGION`, or
`NAME@FRAMES` (any of these with a lag).
"""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from napari_cellfate.common.errors import CellfateError, format_list
from napari_cellfate.common.missing import is_missing
from napari_cellfate.common.runner import Runner
from napari_cellfate.features import neighbours
from napari_cellfate.features.context import FeatureContext, infer_binary_transition
from napari_cellfate.features.regions import (
    compute_region_feature,
    is_region_feature,
    list_region_features,
)
from napari_cellfate.features.registry import FEATURES, available_features, list_builtin_features
from napari_cellfate.features.settings import FeatureSettings
from napari_cellfate.movie.movie import Movie
from napari_cellfate.movie.states import MAX_STATES, States


@dataclass(frozen=True, eq=False)
class Variable:
    """A feature's values. Position has one variable for each axis, `neighbours:` for each state."""

    name: str
    feature: str
    unit: str
    values: Any
    """(detections,) numbers, (detections, rings) counts, or a Categorical."""

    @property
    def missing(self) -> np.ndarray:
        return np.asarray(pd.isna(self.values[:, 0] if self.values.ndim == 2 else self.values))


def compute_variables(context: FeatureContext, name: str) -> list[Variable]:
    """Return the variables of the feature `name`, or raise `CellfateError` if it is unknown."""
    context.runner.check()
    movie = context.movie
    if builtin := FEATURES.get(key := name.casefold().replace("_", "-")):
        values, unit = builtin.compute(context), movie.calibration.format_unit(builtin.unit)
        if isinstance(values, pd.DataFrame):
            return [Variable(part, key, unit, values[part].to_numpy()) for part in values]
        return [Variable(key, key, unit, values)]
    if name not in movie.measurements:
        if lagged := re.fullmatch(r"(.+)@(\d{1,7})", name):
            return _compute_lagged_variables(context, lagged[1], int(lagged[2]))
        if is_region_feature(name):
            return [Variable(name, name, *compute_region_feature(movie, name))]
        if name.startswith("neighbours:"):
            return _count_neighbours_by_state(context, name)
    column = name.removeprefix("column:")
    if column.casefold() not in movie.measurements.columns.str.casefold():
        raise CellfateError(
            f"{movie.name} has no feature or column '{name}'. "
            f"Choose from: {format_list(available_features(movie), 40)}."
        )
    return [Variable(name, name, f"unit of {column}", _read_measurement(movie, column))]


def _read_measurement(movie: Movie, column: str) -> Any:
    """Return `column` as floats, or as a Categorical if it holds text."""
    values = movie.get_measurement(column)
    if not pd.api.types.is_numeric_dtype(values):
        text = values.astype("string").str.strip()
        given = ~is_missing(text)
        values = pd.to_numeric(text, errors="coerce")
        if (non_numeric := given & values.isna()).any():
            if text.nunique() > MAX_STATES:
                raise CellfateError(
                    f"The column '{column}' of {movie.name} is neither numbers nor a few "
                    f"categories: it holds '{text[non_numeric].iloc[0]}'. Correct it, or leave "
                    "it out."
                )
            return States.from_values(text).to_categorical()
    numbers = values.to_numpy(float, na_value=np.nan)
    return np.where(np.isfinite(numbers), numbers, np.nan)


def _count_neighbours_by_state(context: FeatureContext, name: str) -> list[Variable]:
    column, states = name.removeprefix("neighbours:"), context.movie.states
    if states is None or column not in (states.source, "state"):
        context = FeatureContext(
            context.movie.with_states(column), context.settings, context.runner
        )
    known = context.known_states
    unlabelled = ~np.isin(context.movie.frame, context.movie.frame[known >= 0])
    variables = []
    for code, state in enumerate(context.states.names):
        counts = neighbours.count_selected_neighbours(context, known == code)
        counts[unlabelled] = np.nan
        variables.append(
            Variable(f"{name}={state}", name, f"neighbour with {column} {state}", counts)
        )
    return variables


def _compute_lagged_variables(context: FeatureContext, name: str, lag: int) -> list[Variable]:
    """Return the feature `name` of the cell or its ancestor, `lag` frames earlier."""
    movie = context.movie
    row = np.arange(len(movie.frame))
    pending = row.copy()
    while len(pending := pending[movie.frame[row[pending]] > movie.frame[pending] - lag]):
        row[pending] = movie.previous[row[pending]]
        pending = pending[row[pending] >= 0]
    variables = []
    for current in compute_variables(context, name):
        values = current.values[row]
        values[row < 0] = np.nan
        unit = f"{current.unit} {lag} frames before"
        variables.append(
            Variable(f"{current.name}@{lag}", f"{current.feature}@{lag}", unit, values)
        )
    return variables


def compute_features(
    movie: Movie, settings: FeatureSettings | None = None, runner: Runner | None = None
) -> pd.DataFrame:
    """Compute the features of every detection in a movie.

    Parameters
    ----------
    movie : Movie
        The tracked cells, with states if a feature requires them.
    settings : FeatureSettings, optional
        The features and rings. By default, all built-in features and all measurements.
    runner : Runner, optional
        Reports progress and allows cancellation.

    Returns
    -------
    pandas.DataFrame
        One row per detection: identifiers, position and state, then the features. A ring's column
        is named `NAME_INNER_OUTER` and holds the count without any edge correction.

    Raises
    ------
    CellfateError
        If a feature is unknown, or requires states or masks that `movie` lacks.
    """
    context = FeatureContext.from_movie(movie, settings or FeatureSettings(), runner)
    movie, ids = context.movie, context.movie.cells["id"].to_numpy()
    columns: dict[str, Any] = {"movie": pd.Series(movie.name, movie.detections.index, "category")}
    columns |= {key: movie.detections[key] for key in ("frame", "track_id", *movie.axes[::-1])}
    columns["cell_id"] = ids[movie.cell]
    if movie.states is not None:
        columns["state"] = movie.states.to_categorical()
    edges = context.rings.edges
    for name in context.settings.features or _list_default_features(context):
        for variable in compute_variables(context, name):
            if variable.values.ndim == 1:
                columns[variable.name] = variable.values
                continue
            for k, counts in enumerate(np.ascontiguousarray(variable.values.T)):
                columns[f"{variable.name}_{edges[k]:g}_{edges[k + 1]:g}"] = counts
    if not context.settings.features:
        for column, values in movie.measurements.items():
            if movie.states is None or not column == movie.states.source == "state":
                columns[f"column:{column}" if column in columns else column] = values
    return pd.DataFrame(columns, copy=False)


def _list_default_features(context: FeatureContext) -> list[str]:
    states = context.movie.states
    lacks_target = states is not None and not (
        context.settings.to_state or infer_binary_transition(states)
    )
    needs_target = ("state-neighbours", "unrelated-state-neighbours", "recent-onsets")
    names = [
        n for n in list_builtin_features(context.movie) if not (lacks_target and n in needs_target)
    ]
    names += list_region_features(context.movie)
    return [*names, "neighbours:state"] if lacks_target else names


def compute_display_values(
    movie: Movie, name: str, settings: FeatureSettings | None = None, runner: Runner | None = None
) -> dict[str, Any]:
    """Return the feature `name` for display, keyed by title and unit, with rings summed."""
    context = FeatureContext.from_movie(movie, settings or FeatureSettings(), runner)
    length = movie.calibration.length_unit
    variables = {}
    for variable in compute_variables(context, name):
        if variable.values.ndim == 2:
            title = f"{variable.name} within {context.rings.reach:g} {length}"
            variables[title] = variable.values.sum(axis=1)
        else:
            has_unit = variable.feature in FEATURES or variable.unit == length
            plain = not has_unit or variable.unit in ("", variable.name)
            variables[variable.name if plain else f"{variable.name} ({variable.unit})"] = (
                variable.values
            )
    return variables
