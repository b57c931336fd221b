"""The standardised design matrix of all movies."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from napari_cellfate.common.errors import CellfateError
from napari_cellfate.common.runner import Runner
from napari_cellfate.features.compute import Variable
from napari_cellfate.hazard.design.interactions import list_main_effects
from napari_cellfate.hazard.design.marker_delay import resolve_delay
from napari_cellfate.hazard.design.specification import (
    Specification,
    TooFewEvents,
    build_specification,
)
from napari_cellfate.hazard.design.term_builder import MIN_EVENTS, ModelForm
from napari_cellfate.hazard.design.terms import Curve, Kernel, Term, get_column_spans
from napari_cellfate.hazard.glm.clusters import assign_lineage_groups, compute_effective_count
from napari_cellfate.hazard.glm.links.base import Link
from napari_cellfate.hazard.glm.rows import Rows, RowStore
from napari_cellfate.hazard.glm.solver import Problem
from napari_cellfate.hazard.hidden.delay import MarkerDelay
from napari_cellfate.hazard.hidden.random_effects import RandomEffects
from napari_cellfate.hazard.hidden.row_links import RowLinks
from napari_cellfate.hazard.hidden.segments import Segments, split_into_segments
from napari_cellfate.hazard.risk.table import Loader, RiskTable
from napari_cellfate.hazard.settings import HazardSettings

MAX_COLUMNS = 300
MIN_GROUPS = 5
MOVIE_PRECISION = 1.0
"""Prior precision of a movie's baseline, equivalent to one event. It is weak so that differences
between movies are not attributed to seeding density.
"""
FIXED_PRECISION = 1e12
FILL_ROWS = 8192
SAMPLED_ROWS = 4000


@dataclass(frozen=True, eq=False)
class Design:
    """The standardised rows of a model, with their terms, strata and groups."""

    settings: HazardSettings
    specification: Specification
    row_store: RowStore
    strata: pd.DataFrame
    """`movie`, `part` (the frame, or 1 after a treatment), `rows`, `events`, `exposure`, and the
    `factor` on its rate."""
    group_movie: np.ndarray
    """The movie of each group."""
    effective_groups: float
    sub_lineages: bool
    segments: tuple[Segments, ...]
    delay: MarkerDelay
    """If its mean is positive, the columns are averaged over the time of the decision."""
    random_effects: RandomEffects | None = None
    """Their multipliers are included in the exposures of `row_store`."""

    @property
    def terms(self) -> Sequence[Term]:
        return self.specification.terms

    @cached_property
    def spans(self) -> dict[Term, slice]:
        """The column slice of each term."""
        return get_column_spans(self.terms)

    @property
    def column_count(self) -> int:
        return 1 + sum(term.column_count for term in self.terms)

    @cached_property
    def features(self) -> list[str]:
        return list(dict.fromkeys(term.feature for term in self.terms))

    @cached_property
    def column_features(self) -> np.ndarray:
        """Each column's index in `features`; -1 for the constant."""
        owners = [self.features.index(term.feature) for term in self.terms]
        return np.r_[-1, np.repeat(owners, [term.column_count for term in self.terms])].astype(int)

    @cached_property
    def main_effects(self) -> np.ndarray:
        """A (features, features) mask whose row i marks the main effects of interaction i."""
        return list_main_effects(self.terms, self.features)

    def include_main_effects(self, features: np.ndarray) -> np.ndarray:
        """Return the mask `features`, together with the main effects of its interactions."""
        return np.asarray(features | features @ self.main_effects)

    @cached_property
    def kernels(self) -> dict[Kernel, slice]:
        return {term: span for term, span in self.spans.items() if isinstance(term, Kernel)}

    @cached_property
    def spline_spans(self) -> dict[Curve, slice]:
        """The slice of the nonlinear columns of each curve."""
        curves = ((term, span) for term, span in self.spans.items() if isinstance(term, Curve))
        return {term: slice(span.stop - len(term.roughness), span.stop) for term, span in curves}

    @cached_property
    def sampled_rows(self) -> Rows:
        """About `SAMPLED_ROWS` rows, evenly spaced over all movies."""
        step = max(int(self.strata["rows"].sum()) // SAMPLED_ROWS, 1)
        return Rows.from_parts(
            rows.take_rows(np.arange(0, len(rows.x), step)) for rows in self.row_store
        )

    @property
    def link(self) -> Link:
        return self.specification.form.link

    @property
    def effect_unit(self) -> str:
        return self.link.format_effect_unit(self.specification.geometry.time_unit)

    @property
    def unit_scale(self) -> float:
        """The factor from η to events per unit of time, or to a log hazard ratio."""
        return 1.0 if self.link.is_log_scale else self.specification.rate

    def format_count_unit(self, rings: int) -> str:
        """Return the unit of a neighbour count summed over the first `rings` rings."""
        reach = rings * (self.settings.ring_width or 1)
        return f"count within {reach:g} {self.specification.geometry.length_unit}"

    def get_column_mask(self, features: np.ndarray) -> np.ndarray:
        """Return the column mask for the feature mask `features`, including any intercept."""
        return np.r_[features, not self.settings.per_frame_baseline][self.column_features].astype(
            bool
        )

    def build_problem(self, ridge: np.ndarray, runner: Runner) -> Problem:
        """Return the optimisation problem with the prior precision `ridge` on the columns."""
        if self.settings.per_frame_baseline:
            precision = 0.0
        else:
            precision = MOVIE_PRECISION if len(self.strata) > 1 else FIXED_PRECISION
        priors = np.r_[ridge, np.full(len(self.strata), precision)]
        return Problem(
            self.row_store,
            self.link,
            len(self.group_movie),
            priors,
            self.column_count,
            runner,
            self.random_effects,
        )

    def with_random_effects(self, effects: RandomEffects) -> Design:
        row_store = self.row_store.with_segment_multipliers(effects.multipliers)
        return replace(self, row_store=row_store, random_effects=effects)

    def with_link(self, link: Link) -> Design:
        form = replace(self.specification.form, link=link)
        return replace(self, specification=replace(self.specification, form=form))


def build_design(
    tables: Sequence[Loader], settings: HazardSettings, form: ModelForm, runner: Runner
) -> Design:
    """Choose the terms and fill the design matrix, loading one of `tables` at a time."""
    specification = build_specification(tables, settings, form, runner)
    columns = 1 + sum(term.column_count for term in specification.terms)
    if columns > MAX_COLUMNS:
        raise CellfateError(
            f"The model has {columns} weights, and the limit is {MAX_COLUMNS}. "
            "Use fewer features or rings."
        )
    row_store, any_split = RowStore(), False
    strata: list[pd.DataFrame] = []
    sizes: list[np.ndarray] = []
    segments: list[Segments] = []
    delay, fitted_event_count = resolve_delay(tables, settings, runner), 0
    for movie, load in enumerate(tables):
        runner.report("Preparing the fit", movie / len(tables))
        table = load()
        kept = np.flatnonzero(specification.find_informative_rows(table))
        cell, event = table.rows["cell"].to_numpy()[kept], table.rows["event"].to_numpy()[kept]
        exposure = table.rows["dt"].to_numpy()[kept] * specification.rate
        groups, was_split = assign_lineage_groups(
            table.mother, np.bincount(cell, None, len(table.mother)), len(tables)
        )
        stratum, parts = pd.factorize(
            _get_stratum_keys(table, settings, delay.mean)[kept], sort=True
        )
        x = build_columns(table.variables, kept, specification.terms, settings.rings, runner)
        positions, weight = table.get_positions()[kept], np.ones(len(kept), np.float32)
        if delay.mean:
            links = RowLinks.from_rows(table.rows.iloc[kept], table.mother)
            x, weight = links.average_columns(x, delay.mean, delay.stage_count)
            positions = links.average_columns(positions, delay.mean, delay.stage_count)[0]
        segment, movie_segments = split_into_segments(
            cell, positions, weight * exposure, table.mother, table.metadata.spacing
        )
        stratum32 = (stratum + sum(map(len, strata))).astype(np.int32)
        group = groups[cell] + np.int32(sum(map(len, sizes)))
        segment += sum(len(each.cell) for each in segments)
        row_store.append(Rows(x, exposure, event, stratum32, group, weight, segment))
        segments.append(movie_segments)
        fitted_event_count += int(np.count_nonzero(weight[event]))
        counts: dict[str, Any] = {
            "rows": None,
            "events": weight * event,
            "exposure": weight * exposure,
        }
        totals = {name: np.bincount(stratum, values, len(parts)) for name, values in counts.items()}
        strata.append(pd.DataFrame({"movie": movie, "part": parts, **totals, "factor": 1.0}))
        sizes.append(np.bincount(groups[cell]))
        any_split |= was_split
    group_movie = np.repeat(np.arange(len(sizes)), [len(each) for each in sizes])
    if len(group_movie) < MIN_GROUPS:
        raise CellfateError(
            f"Only {len(group_movie)} cells are at risk, and intervals need at least "
            f"{MIN_GROUPS}. Add more cells or movies."
        )
    if delay.mean and fitted_event_count < MIN_EVENTS:
        raise TooFewEvents(
            f"With a marker delay of {delay.mean:.3g} {specification.geometry.time_unit}, only "
            f"{fitted_event_count} events follow a decision that was made during observation; a "
            f"fit needs at least {MIN_EVENTS}. Use longer movies, or a shorter delay "
            "(--marker-delay)."
        )
    effective = compute_effective_count(np.concatenate(sizes))
    all_strata = pd.concat(strata, ignore_index=True)
    return Design(
        settings,
        specification,
        row_store,
        all_strata,
        group_movie,
        effective,
        any_split,
        tuple(segments),
        delay,
    )


def _get_stratum_keys(table: RiskTable, settings: HazardSettings, delay: float) -> np.ndarray:
    """Return each row's stratum within its movie: the frame, or 1 after a treatment, or 0."""
    if settings.per_frame_baseline:
        return table.rows["frame"].to_numpy()
    start = table.metadata.treatment_time
    if start is None or "treated" in table.variables:
        return np.zeros(len(table.rows), int)
    # A treatment acts on the decision, which precedes the marker by `delay`.
    return (table.rows["time"].to_numpy() - delay >= start).astype(int)


def build_columns(
    variables: Mapping[str, Variable],
    kept: np.ndarray,
    terms: Sequence[Term],
    rings: int,
    runner: Runner,
) -> np.ndarray:
    """Return the intercept and the columns of `terms`, for the `kept` rows of `variables`."""
    x = np.empty((len(kept), 1 + sum(term.column_count for term in terms)), np.float32)

    def fill_chunk(start: int) -> None:
        rows, out = kept[start : start + FILL_ROWS], x[start : start + FILL_ROWS]
        out[:, 0], column = 1, 1
        for term in terms:
            # A movie without cells of some type has none as neighbours.
            is_present = all(name in variables for name in term.variable_names)
            values = term.read_values(variables, rows) if is_present else np.zeros((1, rings))
            term.fill_columns(values, out[:, column : column + term.column_count])
            column += term.column_count

    runner.with_local_threads().map(fill_chunk, range(0, len(x), FILL_ROWS), "Preparing the fit")
    return x
