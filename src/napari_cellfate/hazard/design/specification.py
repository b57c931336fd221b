"""The first pass over the risk tables, which validates them and specifies the model's terms."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from napari_cellfate.common.errors import CellfateError, format_list
from napari_cellfate.common.runner import Runner
from napari_cellfate.features.compute import Variable
from napari_cellfate.features.registry import FEATURES
from napari_cellfate.hazard.design.interactions import build_interactions
from napari_cellfate.hazard.design.samples import (
    VariableSample,
    concatenate_samples,
    sample_variable,
)
from napari_cellfate.hazard.design.separation import Separation, find_separations
from napari_cellfate.hazard.design.term_builder import MIN_EVENTS, ModelForm, TermBuilder
from napari_cellfate.hazard.design.terms import Term
from napari_cellfate.hazard.risk.metadata import (
    Event,
    Geometry,
    MovieMetadata,
    count_left_out_rows,
    describe_left_out_rows,
)
from napari_cellfate.hazard.risk.table import Loader, RiskTable
from napari_cellfate.hazard.settings import HazardSettings

SAMPLE_ROWS = 20_000


class TooFewEvents(CellfateError):
    """The movies have fewer than `MIN_EVENTS` events."""


@dataclass(frozen=True, eq=False)
class Specification:
    """The terms of a model, and the movies to which it applies."""

    settings: HazardSettings
    form: ModelForm
    geometry: Geometry
    event: Event
    movies: tuple[MovieMetadata, ...]
    row_counts: tuple[int, ...]
    """The number of rows at risk in each movie."""
    event_counts: tuple[int, ...]
    rate: float
    """Events per unit of time at risk."""
    samples: Mapping[str, VariableSample]
    terms: tuple[Term, ...]
    eventless: Mapping[str, list[Any]]
    """By variable: the levels or rings without events, or the extreme value of all events.

    The maximum-likelihood rate of the rows without events is zero, which no finite weight gives.
    """
    separations: tuple[Separation, ...]
    notes: tuple[str, ...]

    def find_informative_rows(self, table: RiskTable) -> np.ndarray:
        """Return the mask of the rows of `table` whose fitted rate is neither zero nor infinite."""
        event = table.rows["event"]
        kept = ~find_eventless_rows(self.eventless, table.variables, len(event))
        if self.settings.per_frame_baseline:
            fraction = event[kept].groupby(table.rows["frame"][kept]).transform("mean")
            kept[kept] = (fraction > 0) & (fraction < 1)
        return kept


def find_eventless_rows(
    eventless: Mapping[str, list[Any]], variables: Mapping[str, Variable], row_count: int
) -> np.ndarray:
    """Return the mask of the rows of `variables` that lie in a group of `eventless`."""
    mask = np.zeros(row_count, bool)
    for name in eventless.keys() & variables.keys():
        values, empty = variables[name].values, eventless[name]
        if isinstance(values, pd.Categorical):
            mask |= values.isin(empty)
        else:
            mask |= values[:, empty].any(axis=1) if values.ndim == 2 else values != empty[0]
    return mask


def build_specification(
    tables: Sequence[Loader], settings: HazardSettings, form: ModelForm, runner: Runner
) -> Specification:
    """Validate `tables`, and choose the terms of each feature from a sample of their rows."""
    movies, row_counts, event_counts, parts, exposure = [], [], [], [], 0.0
    modelled: dict[str, None] = {}
    for load in tables:
        runner.check()
        table = load()
        events = np.flatnonzero(table.rows["event"])
        movies.append(table.metadata)
        row_counts.append(len(table.rows))
        event_counts.append(len(events))
        exposure += table.rows["dt"].sum()
        # Sample at random, because a fixed stride could alias with the track length.
        sample_size = min(len(table.rows), max(SAMPLE_ROWS // len(tables), 500))
        rows = np.sort(np.random.default_rng(0).choice(len(table.rows), sample_size, replace=False))
        modelled |= dict.fromkeys(table.variables)
        variables = table.variables | table.extras
        parts.append({name: sample_variable(v, events, rows) for name, v in variables.items()})
    geometry = get_shared_geometry(movies)
    _check_event_count(movies, sum(event_counts), sum(row_counts))
    samples = {
        name: concatenate_samples([part[name] for part in parts if name in part])
        for name in dict.fromkeys(name for part in parts for name in part)
    }
    features: dict[str, list[VariableSample]] = {}
    for name in modelled:
        features.setdefault(samples[name].variable.feature, []).append(samples[name])
    _check_smooth_features(settings, list(features))
    builder = TermBuilder(settings, form, samples)
    separations = [s for name in modelled for s in find_separations(samples[name], sum(row_counts))]
    # The weight of a certain event is infinite, and without its rows there may be no events.
    certain = {separation.name for separation in separations if separation.is_certain}
    # Age precedes other features, so that the founders' weight is named `age-unknown`.
    for feature in sorted(features, key=lambda name: name not in ("time", "age")):
        if finite := [
            sample for sample in features[feature] if sample.variable.name not in certain
        ]:
            builder.add_feature(feature, finite)
    products = build_interactions(settings, builder.terms, samples, geometry.length_unit)
    return Specification(
        settings,
        form,
        geometry,
        movies[0].event,
        tuple(movies),
        tuple(row_counts),
        tuple(event_counts),
        sum(event_counts) / exposure,
        samples | {term.name: sample for term, sample in products.items()},
        (*builder.terms, *products),
        builder.eventless,
        tuple(separations),
        tuple(builder.notes),
    )


def _check_smooth_features(settings: HazardSettings, features: list[str]) -> None:
    known = {name.casefold() for name in (*features, *FEATURES, "none")}
    if unknown := [name for name in settings.smooth or () if name.casefold() not in known]:
        raise CellfateError(
            f"'{unknown[0]}' is to be smooth, but is none of the features: "
            f"{format_list(features, 20)}."
        )


def get_shared_geometry(movies: Sequence[MovieMetadata]) -> Geometry:
    """Return the geometry of `movies`; raise `CellfateError` if they differ in it."""
    units = {(m.geometry.length_unit, m.geometry.time_unit): m.name for m in movies}
    if len(units) > 1:
        cases = (f"{name} is in {length} and {time}" for (length, time), name in units.items())
        raise CellfateError(
            f"The movies have different units: {format_list(cases)}. Give the pixel size and "
            "the frame interval of those that lack them."
        )
    if len(names := {movie.geometry.ndim: movie.name for movie in movies}) > 1:
        raise CellfateError(f"{names[2]} is 2D and {names[3]} is 3D. Fit them separately.")
    return movies[0].geometry


def _check_event_count(movies: list[MovieMetadata], event_count: int, row_count: int) -> None:
    """Raise `CellfateError` if there are fewer than `MIN_EVENTS` events or non-events."""
    if MIN_EVENTS <= event_count <= row_count - MIN_EVENTS:
        return
    if event_count >= MIN_EVENTS:
        raise CellfateError(
            f"Nearly every row at risk is an event ({event_count:,} of {row_count:,}), so no rate "
            "can be estimated. Check the states and the tracks."
        )
    states = dict.fromkeys(state for movie in movies for state in movie.states)
    raise TooFewEvents(
        f"{format_list([movie.name for movie in movies], 3)}: "
        f"{f'too few events ({event_count})' if event_count else 'no events'} of the kind "
        f"'{movies[0].event.label}' in {row_count:,} rows at risk; a fit needs at least "
        f"{MIN_EVENTS}. "
        + (f"The states are {format_list(states)}. " if states else "")
        + "".join(f"{line} " for line in describe_left_out_rows(count_left_out_rows(movies)))
        + "Check the choice of event, or add movies."
    )
