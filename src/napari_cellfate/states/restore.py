"""Rebuild the calling of a saved movie without changing its saved states."""

from dataclasses import replace
from typing import Any

from pydantic import TypeAdapter

from napari_cellfate.movie.movie import Movie
from napari_cellfate.movie.states import States
from napari_cellfate.states.bleaching import DecayCurve, fit_baseline
from napari_cellfate.states.calling import Calling, SharedCalibration, call_movie_states
from napari_cellfate.states.marker import read_marker
from napari_cellfate.states.marker_model import MarkerModel, estimate_variation, fit_marker_model
from napari_cellfate.states.provenance import get_provenance
from napari_cellfate.states.sampling import sample_marker
from napari_cellfate.states.settings import StateSettings

FIRST_RELEASE_NOTE = (
    "These states were saved by an earlier version, which calibrated each movie separately and "
    "took any steady decline of the baseline for bleaching."
)


def restore_calling(
    source: Movie,
    settings: StateSettings,
    states: States | None,
    saved_models: list[dict[str, Any]] | None,
) -> Calling:
    """Return the calling of `source` with its saved `states`.

    `saved_models` is None in a file of the first release. Its model is then estimated as that
    release did: from this movie alone, and without `is_bleaching`.
    """
    notes = []
    models = TypeAdapter(list[MarkerModel]).validate_python(saved_models or [])
    if saved_models is None and settings.marker:
        values = read_marker(source, settings.marker, settings)
        sample = sample_marker(source, values)
        dynamic = estimate_variation(sample.readings, DecayCurve())[1]
        baseline = fit_baseline(values, source.time, dynamic, settings.falling)
        models, notes = [fit_marker_model(sample, settings, baseline)], [FIRST_RELEASE_NOTE]
        settings = settings.replace(per_movie=True)
    calling = call_movie_states(source, settings, SharedCalibration(models=tuple(models)))
    if states and not states.provenance and (record := get_provenance(calling.movie)):
        states = replace(states, provenance={**record, "sentences": record["sentences"] + notes})
    return replace(calling, movie=replace(calling.movie, states=states))
