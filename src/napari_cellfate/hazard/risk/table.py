"""The risk table of one movie: a row for each detection at risk, with its outcome and features."""

import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from napari_cellfate.common.runner import Runner
from napari_cellfate.features import own
from napari_cellfate.features.compute import Variable, compute_variables
from napari_cellfate.features.context import FeatureContext, with_common_rings
from napari_cellfate.features.regions import find_region_exclusions, list_region_features
from napari_cellfate.hazard.risk.edges import EdgeCorrection, describe_field
from napari_cellfate.hazard.risk.fate_counts import count_fates
from napari_cellfate.hazard.risk.feature_names import list_main_features
from napari_cellfate.hazard.risk.metadata import Geometry, MovieMetadata
from napari_cellfate.hazard.risk.outcomes import DEATH, compute_outcomes
from napari_cellfate.hazard.settings import HazardSettings
from napari_cellfate.movie.drift import compute_tissue_positions
from napari_cellfate.movie.field import estimate_spacing
from napari_cellfate.movie.movie import Movie

UNKNOWN_INDICATORS = {name: f"{name}-unknown" for name in ("age", "state-age", "mother-state-time")}
"""Rows where one of these features is unknown stay at risk, and get an indicator of this name."""
TRACKED_TIMES = {name: f"time tracked, where {name} is unknown" for name in ("age", "state-age")}
DESTINATION_FEATURES = ("state-neighbours", "unrelated-state-neighbours", "recent-onsets")
"""The features whose values depend on the destination state."""


@dataclass(frozen=True, eq=False)
class RiskTable:
    """The rows at risk of one event in one movie."""

    metadata: MovieMetadata
    rows: pd.DataFrame
    """`detection`, `cell`, `frame`, `time`, (`z`,) `y`, `x`, `dt`, `origin`, `destination`,
    and `event`.

    `origin` indexes `metadata.states` (−1 if unknown) and `destination` indexes
    `metadata.destinations` (−1 if nothing happens). `event` is `destination == 0`. Positions are
    relative to the tissue, if that drifts.
    """
    variables: dict[str, Variable]
    """The model's variables, by name."""
    extras: dict[str, Variable]
    """The variables that are used only for empirical rate curves."""
    mother: np.ndarray
    """The index of each cell's mother, or −1."""
    cell_ids: np.ndarray
    """The id of each cell, as a number or as text."""
    fates: pd.DataFrame
    """`clock`, `at`, `fate` ("" for none) and `rows`: the counts for cumulative incidence."""
    competitors: Mapping[str, RiskTable] = field(default_factory=dict)
    """The table of each competing fate, if `settings.competing`."""

    def get_positions(self) -> np.ndarray:
        """Return the (rows, ndim) positions."""
        axes = list("zyx"[-self.metadata.geometry.ndim :])
        return np.ascontiguousarray(self.rows[axes].to_numpy())

    def get_competitor(self, fate: str) -> RiskTable:
        """Return the table of `fate`; it has no events if this movie lacks that state."""
        if fate in self.competitors:
            return self.competitors[fate]
        variables = {
            name: replace(variable, values=0 * variable.values)
            if is_destination_feature(variable.feature)
            else variable
            for name, variable in self.variables.items()
        }
        metadata = replace(self.metadata, event=replace(self.metadata.event, fate=fate))
        rows = self.rows.assign(event=False)
        return replace(self, metadata=metadata, rows=rows, variables=variables)


type Loader = Callable[[], RiskTable]
"""Returns a risk table, from memory or from disk, on each call."""


def combine_fingerprints(fingerprints: Iterable[str]) -> str:
    """Return one hash of the `fingerprints` of several movies."""
    return hashlib.sha256("".join(fingerprints).encode()).hexdigest()


def count_events(
    movies: Movie | Sequence[Movie], settings: HazardSettings, runner: Runner | None = None
) -> tuple[int, int]:
    """Count the rows at risk and the events that a fit would have.

    Parameters
    ----------
    movies : Movie or sequence of Movie
        The tracked movies.
    settings : HazardSettings
        The event, features and edge handling.
    runner : Runner, optional
        Reports progress and allows cancellation.

    Returns
    -------
    tuple of int
        The number of rows at risk and the number of events.

    Raises
    ------
    CellfateError
        If a movie lacks the states or a feature that `settings` names.
    """
    movies = [movies] if isinstance(movies, Movie) else movies
    settings = with_common_rings(settings, movies).replace(competing=False)
    events = [build_risk_table(movie, settings, runner).rows["event"] for movie in movies]
    return sum(map(len, events)), int(sum(event.sum() for event in events))


def build_risk_table(
    movie: Movie, settings: HazardSettings, runner: Runner | None = None
) -> RiskTable:
    """Build the risk table of `movie`, with those of the competing fates if requested."""
    builder = RiskTableBuilder(movie, settings, runner, is_caching=settings.competing)
    table = builder.build_table(settings)
    origin = table.metadata.event.origin
    competitors = {
        fate: builder.build_table(derive_competitor_settings(settings, origin, fate))
        for fate in (table.metadata.destinations[1:] if settings.competing else ())
    }
    return replace(table, competitors=competitors)


def derive_competitor_settings(
    settings: HazardSettings, origin: str | None, fate: str
) -> HazardSettings:
    """Return `settings` with the competing `fate` from the state `origin` as the event."""
    settings = settings.replace(from_state=origin, competing=False, compare=False, curves=())
    if settings.event == "state" and fate != DEATH:
        return settings.replace(to_state=fate)
    return settings.replace(event="disappearance" if fate == DEATH else fate, marker_delay=None)


class RiskTableBuilder:
    """Builds the tables of several events in one movie, and computes each feature only once."""

    def __init__(
        self,
        movie: Movie,
        settings: HazardSettings,
        runner: Runner | None = None,
        is_caching: bool = True,
    ) -> None:
        """Without `is_caching`, a feature's values for all detections are freed after each use."""
        self._is_caching = is_caching
        self.context = FeatureContext.from_movie(movie, settings, runner)
        self._fingerprint = movie.fingerprint
        self._positions = compute_tissue_positions(movie).astype(np.float32)
        self._spacing = float(np.nan_to_num(estimate_spacing(movie)))
        self._cache: dict[tuple[str, str | None], list[Variable]] = {}

    def build_table(self, settings: HazardSettings) -> RiskTable:
        """Build the table of the event in `settings`, whose rings and field match the context's."""
        context, movie = self.context, self.context.movie
        context.runner.report("Building the risk table")
        outcome = compute_outcomes(context, settings)
        features = settings.features or (
            *settings.default_features,
            *list_region_features(movie, defaults=True),
        )
        variables, missing = self.compute_model_variables(features, settings)
        exclusions = self.find_user_exclusions() | outcome.exclusions | missing
        at_risk, left_out = outcome.candidate.copy(), {}
        for reason, mask in exclusions.items():
            left_out[reason] = int((at_risk & mask).sum())
            at_risk &= ~mask

        has_rings = any(variable.values.ndim == 2 for variable in variables.values())
        edges = EdgeCorrection.from_context(context, settings, at_risk, has_rings)
        left_out["too near the field's edge"] = int((at_risk & edges.margin_rows).sum())
        rows = np.flatnonzero(at_risk & ~edges.margin_rows)
        extras = self._compute_variables(settings.curves, settings)
        extras = {name: variable for name, variable in extras.items() if name not in variables}
        clipped, visible_fraction = edges.compute_visibility(context, rows)
        for group in (variables, extras):
            for name, variable in group.items():
                group[name] = replace(variable, values=variable.values.take(rows, axis=0))
                if variable.values.ndim == 2:
                    group[name].values[clipped] /= visible_fraction

        columns = {
            "detection": rows.astype(np.int32),
            "cell": movie.cell[rows].astype(np.int32),
            "frame": movie.frame[rows].astype(np.int32),
            "time": movie.time[rows],
            **dict(zip(movie.axes, self._positions[rows].T, strict=True)),
            "dt": outcome.dt[rows],
            "origin": context.known_states[rows] if movie.states else np.int8(-1),
            "destination": outcome.fate[rows],
            "event": outcome.fate[rows] == 0,
        }
        calibration = movie.calibration
        metadata = MovieMetadata(
            name=movie.name,
            fingerprint=self._fingerprint,
            condition=movie.condition,
            replicate=movie.replicate,
            treatment_time=movie.treatment_time,
            geometry=Geometry(calibration.length_unit, calibration.time_unit, movie.ndim),
            event=outcome.event,
            states=tuple(movie.states.names) if movie.states else (),
            destinations=tuple(outcome.fates),
            detection_count=len(movie.frame),
            left_out=tuple((reason, count) for reason, count in left_out.items() if count),
            unexplained_ending_count=int((context.endings == "unknown").sum()),
            field=describe_field(context.field, movie),
            margin=edges.margin,
            spacing=self._spacing,
            scaled_row_count=len(clipped),
        )
        mother, ids = movie.cells["mother"].to_numpy(), movie.cells["id"].to_numpy()
        ids = ids.astype(str) if ids.dtype == object else ids
        fates = count_fates(context, settings, outcome, rows)
        return RiskTable(
            metadata, pd.DataFrame(columns, copy=False), variables, extras, mother, ids, fates
        )

    def find_user_exclusions(self) -> dict[str, np.ndarray]:
        """Return the masks of the detections that the user excluded, by reason."""
        movie = self.context.movie
        by_cell = {"excluded by the user": movie.cells["excluded"].to_numpy()[movie.cell]}
        return by_cell | find_region_exclusions(movie)

    def compute_model_variables(
        self, features: Iterable[str], settings: HazardSettings
    ) -> tuple[dict[str, Variable], dict[str, np.ndarray]]:
        """Return the variables of `features`, and masks of the detections that lack one."""
        columns = self.context.movie.measurements.columns
        variables = self._compute_variables(list_main_features(features, columns), settings)
        missing = {
            _describe_missing_reason(variable): variable.missing
            for name, variable in variables.items()
            if name not in UNKNOWN_INDICATORS
        }
        for name in UNKNOWN_INDICATORS:
            if name in variables:
                variables |= _build_unknown_variables(self.context, variables[name])
        return variables, missing

    def _compute_variables(
        self, features: Iterable[str], settings: HazardSettings
    ) -> dict[str, Variable]:
        """Return the variables of `features` for all detections, from the cache if possible."""
        variables: dict[str, Variable] = {}
        for feature in features:
            context = self.context
            if is_destination_feature(feature) and settings.to_state != context.settings.to_state:
                context = replace(context, settings=settings)
            key = feature, context.settings.to_state
            computed = self._cache.get(key) or compute_variables(context, feature)
            if self._is_caching:
                self._cache[key] = computed
            variables |= {variable.name: variable for variable in computed}
        return variables


def is_destination_feature(feature: str) -> bool:
    """Return whether `feature`, or a part of that interaction, depends on the destination."""
    parts = feature.casefold().replace("_", "-").split("*")
    return any(part.strip().partition("@")[0] in DESTINATION_FEATURES for part in parts)


def _describe_missing_reason(variable: Variable) -> str:
    if variable.feature.startswith("recent-"):
        return "look-back window starts before the movie" + " or the track" * ("@" in variable.name)
    return f"{variable.feature} missing"


def _build_unknown_variables(context: FeatureContext, known: Variable) -> dict[str, Variable]:
    """Return an indicator of the rows where `known` is unknown, and the time tracked in them."""
    feature, unknown = known.feature, known.missing
    level = pd.Categorical.from_codes(unknown.astype(np.int8), ["no", "yes"])
    variables = [Variable(UNKNOWN_INDICATORS[feature], feature, "", level)]
    if feature in TRACKED_TIMES:
        tracked = np.where(unknown, own.compute_lineage_time_tracked(context), np.nan)
        variables.append(Variable(TRACKED_TIMES[feature], feature, known.unit, tracked))
    return {variable.name: variable for variable in variables}
