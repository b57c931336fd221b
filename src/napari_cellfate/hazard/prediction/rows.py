"""The rows of a movie for which a model predicts, chosen without any later frame."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from napari_cellfate.common.errors import CellfateError
from napari_cellfate.common.number_format import format_number
from napari_cellfate.common.runner import Runner
from napari_cellfate.features.compute import Variable
from napari_cellfate.features.context import FeatureContext
from napari_cellfate.hazard.design.terms import Kernel
from napari_cellfate.hazard.fitted_model import FittedModel
from napari_cellfate.hazard.hidden.delay_tree import average_over_delay
from napari_cellfate.hazard.risk.edges import EdgeCorrection, remove_thin_axis
from napari_cellfate.hazard.risk.table import RiskTableBuilder
from napari_cellfate.hazard.settings import HazardSettings
from napari_cellfate.movie.field import Field, compute_edge_distances, resolve_field
from napari_cellfate.movie.movie import Movie

INTERVAL_TOLERANCE = 0.2
"""Frame intervals that differ by a smaller fraction count as equal; the fit's includes gaps."""


@dataclass(frozen=True, eq=False)
class PredictionRows:
    """The detections at risk in one movie, with their variables."""

    movie: Movie
    detections: np.ndarray
    variables: dict[str, Variable]
    previous: np.ndarray
    """The latest earlier row of the same stay, through divisions, or -1."""
    notes: tuple[str, ...]

    def average_columns(
        self, values: np.ndarray, model: FittedModel
    ) -> tuple[np.ndarray, np.ndarray]:
        """Average (rows, columns) `values` over the marker delay, as the fit did.

        Also returns the probability that a decision that shows in each row followed its first row.
        """
        delay, stage_count = model.description.delay, model.description.delay_stages
        if not delay:
            return values, np.ones(len(values))
        time, siblings = self.movie.time[self.detections], np.ones(len(values), np.float32)
        averages, _, coverage = average_over_delay(
            self.previous, time - time[self.previous], siblings, values, delay, stage_count
        )
        return averages, coverage


def build_prediction_rows(
    movie: Movie, model: FittedModel, settings: HazardSettings, runner: Runner
) -> PredictionRows:
    """Select the detections whose confirmed state is at risk, including each cell's last.

    `settings` are the fit's. Raises `CellfateError` if `movie` does not suit the `model`.
    """
    description, event = model.description, model.description.event
    _check_geometry(movie, model)
    settings, notes = _convert_window(movie, model, settings)
    if event.is_state_change:
        settings = settings.replace(to_state=event.fate)
    builder = RiskTableBuilder(movie, settings, runner)
    context = builder.context
    try:
        variables, missing = builder.compute_model_variables(description.features, settings)
    except CellfateError as error:
        raise CellfateError(f"The model needs a feature that cannot be computed. {error}") from None
    _check_variable_types(movie, model, variables)
    in_state = np.ones(len(movie.frame), bool)
    if event.origin is not None:
        code = context.states.get_code(event.origin)
        in_state = (context.known_states == code) & (code >= 0)
    at_risk = in_state & ~np.any(
        [*builder.find_user_exclusions().values(), *missing.values()], axis=0
    )

    is_corrected = settings.border is None and any(isinstance(t, Kernel) for t in model.terms)
    margin, corrections = description.margin if settings.border is None else settings.border, []
    for rows, field in _iterate_known_fields(context, at_risk):
        if margin:
            at_risk[rows] = compute_edge_distances(movie, field, rows) >= margin
        rows = rows[at_risk[rows]]
        edges = EdgeCorrection(margin, ~at_risk, field if is_corrected else None)
        clipped, visible_fraction = edges.compute_visibility(context, rows)
        corrections.append((rows[clipped], visible_fraction))
    detections, position = np.flatnonzero(at_risk), np.cumsum(at_risk) - 1
    for name, variable in variables.items():
        variables[name] = replace(variable, values=variable.values[detections])
        for rows, visible_fraction in corrections if variable.values.ndim == 2 else ():
            variables[name].values[position[rows]] /= visible_fraction

    earlier = movie.previous[detections]
    latest = np.where(earlier >= 0, context.find_latest_rows(at_risk | ~in_state)[earlier], -1)
    previous = np.where((latest >= 0) & at_risk[latest], position[latest], -1)
    return PredictionRows(context.movie, detections, variables, previous, notes)


def _iterate_known_fields(
    context: FeatureContext, at_risk: np.ndarray
) -> Iterator[tuple[np.ndarray, Field]]:
    """Yield the rows `at_risk` in blocks of 1, 2, 4, ... frames, with the field as known by then.

    An edge that is estimated from the cells would otherwise depend on later frames.
    """
    movie = context.movie
    start, length = int(movie.frames[0]), 1
    while start <= movie.frames[-1]:
        rows = np.flatnonzero(at_risk & (movie.frame >= start) & (movie.frame < start + length))
        if len(rows):
            field = resolve_field(movie, context.settings.field, last_frame=start)
            if context.settings.border is None:
                seen = movie.positions[movie.frame <= start]
                field = remove_thin_axis(field, seen, context.rings.reach)
            yield rows, field
        start, length = start + length, 2 * length


def _check_geometry(movie: Movie, model: FittedModel) -> None:
    geometry, calibration = model.description.geometry, movie.calibration
    cases = (
        ("Distances", geometry.length_unit, calibration.length_unit, "pixel size (--pixel-size)"),
        ("Times", geometry.time_unit, calibration.time_unit, "frame interval (--frame-interval)"),
    )
    for quantity, fitted_unit, unit, option in cases:
        if unit != fitted_unit:
            remedy = f"Give its {option}" if unit in ("px", "frame") else f"Refit with the {option}"
            raise CellfateError(
                f"{quantity} are in the unit '{unit}' in {movie.name}, and '{fitted_unit}' in the "
                f"model. {remedy}."
            )
    if movie.ndim != geometry.ndim:
        raise CellfateError(
            f"{movie.name} is {movie.ndim}D, and the model is {geometry.ndim}D. Use a model of "
            f"{movie.ndim}D movies."
        )


def _convert_window(
    movie: Movie, model: FittedModel, settings: HazardSettings
) -> tuple[HazardSettings, tuple[str, ...]]:
    """Return `settings` with a window of the same duration in the frames of `movie`, and a note."""
    linked = np.flatnonzero(movie.previous >= 0)
    if not len(linked):
        return settings, ()
    fitted, features = model.description.frame_interval, model.description.features
    interval = float((movie.time[linked] - movie.time[movie.previous[linked]]).mean())
    if abs(interval / fitted - 1) <= INTERVAL_TOLERANCE:
        return settings, ()
    unit = model.description.geometry.time_unit
    difference = (
        f"{movie.name} has a frame every {format_number(interval, unit)}, and the model's movies "
        f"every {format_number(fitted, unit)}"
    )
    if lagged := [name for name in features if name.rpartition("@")[2].isdigit() and "@" in name]:
        raise CellfateError(
            f"{difference}, so the lag of '{lagged[0]}' is another time. Refit without it."
        )
    if not any(name.startswith("recent-") for name in features):
        return settings, ()
    window = max(1, round(settings.window * fitted / interval))
    return settings.replace(window=window), (f"{difference}, so its window is {window} frames.",)


def _check_variable_types(movie: Movie, model: FittedModel, variables: dict[str, Variable]) -> None:
    description = model.description
    for name in variables.keys() & {*description.ranges, *description.levels}:
        is_text = isinstance(variables[name].values, pd.Categorical)
        if is_text != (name in description.levels):
            kinds = ("numbers", "text")
            raise CellfateError(
                f"'{name}' holds {kinds[is_text]} in {movie.name}, and {kinds[not is_text]} in the "
                "model. Correct the column."
            )
