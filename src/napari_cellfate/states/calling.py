"""Call states from markers or from a column, with one calibration for all movies."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import starmap
from typing import overload

import numpy as np
import pandas as pd

from napari_cellfate.common.runner import Runner
from napari_cellfate.movie.movie import Movie
from napari_cellfate.movie.state_order import count_transitions, infer_state_order, sort_states
from napari_cellfate.movie.states import States
from napari_cellfate.states.changes import count_changes
from napari_cellfate.states.classification import (
    ThresholdRule,
    classify_detections,
    get_corrected_column,
    rename_states,
)
from napari_cellfate.states.confirm import confirm_states
from napari_cellfate.states.marker import (
    estimate_shared_radius,
    read_marker,
    with_channels,
    with_shared_radius,
)
from napari_cellfate.states.marker_model import MarkerModel, fit_marker_model
from napari_cellfate.states.provenance import build_provenance, get_provenance
from napari_cellfate.states.sampling import MarkerSample, merge_samples, sample_marker
from napari_cellfate.states.settings import StateSettings


@dataclass(frozen=True, eq=False)
class Marker:
    """One marker in one movie."""

    name: str
    values: np.ndarray
    """(detections,) after background, ratio and bleaching correction; NaN is missing."""
    model: MarkerModel


@dataclass(frozen=True)
class SharedCalibration:
    """What the movies of one analysis or plate have in common."""

    disc_radius: float | None = None
    """The radius for movies without masks, where the settings give none."""
    models: tuple[MarkerModel, ...] = ()
    """One for each marker. If empty, each movie is calibrated from its own readings."""
    state_order: tuple[str, ...] = ()
    """The order of the states in a column. If empty, each movie's transitions determine it."""


@dataclass(frozen=True, eq=False)
class Calling:
    """The states of one movie, and the inputs from which they were called."""

    movie: Movie
    """With the states, and each marker's values as the measurement "NAME (corrected)"."""
    settings: StateSettings
    """With the suggestions filled in, except the hystereses of several markers; see `rules`."""
    markers: tuple[Marker, ...] = ()
    rules: tuple[ThresholdRule, ...] = ()
    unfiltered: States | None = None
    """The states without hysteresis and minimum duration."""

    @property
    def marker(self) -> Marker | None:
        """The first marker."""
        return self.markers[0] if self.markers else None

    def count_changes(self) -> pd.DataFrame:
        """Count each change of state `before` and `after` hysteresis and minimum duration."""
        assert self.unfiltered is not None and self.movie.states is not None
        return count_changes(self.movie, self.unfiltered, self.movie.states)


@overload
def call_states(
    movie: Movie, settings: StateSettings | None = None, runner: Runner | None = None
) -> Movie: ...
@overload
def call_states(
    movie: Sequence[Movie], settings: StateSettings | None = None, runner: Runner | None = None
) -> list[Movie]: ...
def call_states(
    movie: Movie | Sequence[Movie],
    settings: StateSettings | None = None,
    runner: Runner | None = None,
) -> Movie | list[Movie]:
    """Call states from markers or from a column.

    Parameters
    ----------
    movie : Movie or sequence of Movie
        Pass all the movies of an experiment in one call: they then share one threshold, hysteresis
        and bleaching decision for each marker, unless `settings.per_movie` is true.
    settings : StateSettings, optional
        The source of the states and the filters. By default a movie keeps its states.
    runner : Runner, optional
        Reports progress and allows cancellation.

    Returns
    -------
    Movie or list of Movie
        Each movie with its `states`, and with `notes` that give the threshold and the correction.

    Raises
    ------
    CellfateError
        If a movie lacks the marker or column, or the marker has no numeric value.
    """
    if isinstance(movie, Movie):
        return call_states([movie], settings, runner)[0]
    settings = settings or StateSettings()
    measured, shared = calibrate_movies(movie, settings, runner)
    return [apply_calibration(each, settings, shared, runner) for each in measured]


def calibrate_movies(
    movies: Sequence[Movie], settings: StateSettings, runner: Runner | None = None
) -> tuple[list[Movie], SharedCalibration]:
    """Measure the channels of `movies`, and fit one model for each marker to all of them."""
    if settings.column:
        given = ((_read_state_column(movie, settings.column), movie.cell) for movie in movies)
        counts = sum(starmap(count_transitions, given), Counter[tuple[str, str]]())
        return list(movies), SharedCalibration(state_order=infer_state_order(counts))
    runner, radius = runner or Runner(), estimate_shared_radius(movies, settings)
    measured: list[Movie] = []
    pooled: list[MarkerSample] = []
    for index, movie in enumerate(movies):
        runner.report("Calling states", index / len(movies))
        movie_settings = with_shared_radius(settings, movie, radius)
        measured.append(with_channels(movie, movie_settings, runner))
        if not settings.per_movie:
            samples = sample_markers(measured[-1], movie_settings)
            pairs = zip(pooled, samples, strict=True)
            pooled = list(map(merge_samples, pairs)) if pooled else samples
    return measured, SharedCalibration(radius, tuple(fit_marker_model(s, settings) for s in pooled))


def sample_markers(movie: Movie, settings: StateSettings) -> list[MarkerSample]:
    """Return one sample for each marker of a measured `movie`."""
    names = settings.marker_thresholds
    return [sample_marker(movie, read_marker(movie, name, settings)) for name in names]


def apply_calibration(
    movie: Movie, settings: StateSettings, shared: SharedCalibration, runner: Runner | None = None
) -> Movie:
    """Measure `movie` if necessary, call its states, and describe the calling in its notes."""
    settings = with_shared_radius(settings, movie, shared.disc_radius)
    called = call_movie_states(with_channels(movie, settings, runner), settings, shared).movie
    outdated = get_provenance(movie).get("sentences", ())
    notes = [note for note in movie.notes if note not in outdated]
    return replace(called, notes=(*notes, *get_provenance(called).get("sentences", ())))


def call_movie_states(
    movie: Movie, settings: StateSettings, shared: SharedCalibration | None = None
) -> Calling:
    """Call the states of a measured `movie`. Without `shared`, calibrate it alone."""
    shared = shared or SharedCalibration()
    if not settings.marker:
        return _filter_given_states(movie, settings, shared.state_order)
    models = shared.models or [
        fit_marker_model(s, settings) for s in sample_markers(movie, settings)
    ]
    markers = [
        Marker(name, model.correct_values(read_marker(movie, name, settings), movie.time), model)
        for name, model in zip(settings.marker_thresholds, models, strict=True)
    ]
    return apply_thresholds(movie, settings, markers)


def apply_thresholds(movie: Movie, settings: StateSettings, markers: Sequence[Marker]) -> Calling:
    """Call states from corrected `markers`. Their models supply what `settings` leaves open."""
    rules, durations = [], []
    for marker, threshold in zip(markers, settings.marker_thresholds.values(), strict=True):
        threshold = marker.model.threshold if threshold is None else threshold
        hysteresis = settings.hysteresis
        if hysteresis is None:
            hysteresis = marker.model.suggest_hysteresis(threshold)
        rules.append(ThresholdRule(marker.name, threshold, hysteresis))
        durations.append(marker.model.suggest_duration(threshold))
    duration = settings.min_duration or max(durations)
    applied = settings.with_marker_thresholds({rule.marker: rule.threshold for rule in rules})
    hysteresis = rules[0].hysteresis if len(rules) == 1 else settings.hysteresis
    applied = applied.replace(hysteresis=hysteresis, min_duration=duration)
    columns = {get_corrected_column(marker.name): marker.values for marker in markers}
    movie = replace(movie, measurements=movie.measurements.assign(**columns))
    states, unfiltered = classify_detections(movie, settings, rules, duration)
    provenance = build_provenance(applied, rules, [marker.model for marker in markers])
    movie = replace(movie, states=replace(states, provenance=provenance))
    return Calling(movie, applied, tuple(markers), tuple(rules), unfiltered)


def _read_state_column(movie: Movie, column: str) -> States:
    # The source keeps the user's spelling, so that a fit with that spelling uses these states.
    return States.from_values(movie.get_measurement(column).rename(column))


def _filter_given_states(movie: Movie, settings: StateSettings, order: Sequence[str]) -> Calling:
    """Rename and confirm the states in `settings.column`, or else those that `movie` has."""
    given = movie.states
    if settings.column:
        given = _read_state_column(movie, settings.column)
        given = sort_states(given, order or infer_state_order(count_transitions(given, movie.cell)))
    if given is None:
        return Calling(movie, settings)
    states = given = rename_states(given, settings.rename, movie.name)
    duration = settings.min_duration or 1
    if duration > 1 or settings.irreversible:
        states = confirm_states(
            movie, given.codes, given.source, given.names, duration, settings.irreversible
        )
    if sentences := (provenance := build_provenance(settings))["sentences"]:
        earlier = given.provenance or {}
        provenance["markers"] = earlier.get("markers", [])
        provenance["sentences"] = [*earlier.get("sentences", ()), *sentences]
        states = replace(states, provenance=provenance)
    return Calling(replace(movie, states=states), settings, unfiltered=given)
