"""Choice of the terms that the data can support for each feature."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from napari_cellfate.common.errors import CellfateError
from napari_cellfate.features.compute import Variable
from napari_cellfate.features.own import NO_RELATIVE
from napari_cellfate.hazard.design.samples import VariableSample
from napari_cellfate.hazard.design.terms import (
    Curve,
    Kernel,
    Levels,
    Line,
    Term,
    choose_ring_count,
    sum_inner_rings,
)
from napari_cellfate.hazard.glm.links.base import Link
from napari_cellfate.hazard.risk.table import TRACKED_TIMES, UNKNOWN_INDICATORS
from napari_cellfate.hazard.settings import HazardSettings

MIN_EVENTS = 10
EVENTS_PER_KNOT = 12
MAX_KNOTS = 10
MAX_AUXILIARY_KNOTS = 6
"""For curves of neighbour counts and of the founders' time tracked."""
MAX_SHARED_VARIANCE = 0.75
"""If time explains more of the founders' time tracked, both in the model would hide each other."""
MAX_ENTRY_DELAY = 0.1
"""A state is entered at birth if 90% of entries lie within this fraction of the age at events."""


@dataclass(frozen=True)
class ModelForm:
    """The likelihood and the kinds of term that a selection method fits."""

    link: Link
    nested_rings: bool = True
    """Whether kernel columns are nested discs, rather than separate rings."""
    splines: bool = True
    """Whether the features in `settings.smooth` get curves."""


def reject_feature(settings: HazardSettings, feature: str, reason: str) -> str:
    """Return the note for dropping `feature`; raise `CellfateError` if the fit depends on it.

    A default candidate is dropped, unless it is the only feature, or part of a hypothesis that is
    fitted without selection.
    """
    defaults = set(settings.default_features)
    named = set(settings.features or defaults)
    is_optional = len(named) > 1 if settings.selection else named >= defaults
    if feature not in defaults or not is_optional or settings.is_hypothesis(feature):
        raise CellfateError(
            f"The feature '{feature}' {reason}, so its effect cannot be estimated. Leave it out."
        )
    return f"The feature '{feature}' {reason}, so it was left out."


@dataclass(eq=False)
class TermBuilder:
    """Accumulates the `terms`, `eventless` values and `notes` of a `Specification`."""

    settings: HazardSettings
    form: ModelForm
    samples: dict[str, VariableSample]
    terms: list[Term] = field(default_factory=list)
    eventless: dict[str, list[Any]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def add_feature(self, feature: str, samples: list[VariableSample]) -> None:
        """Add the terms of `feature`, whose variables are `samples`, or reject it."""
        if feature == "time" and self.settings.per_frame_baseline:
            self.notes.append("The baseline for each frame takes the place of time.")
            return
        if feature == "age" and np.isnan(self.samples["age"].events).all():
            reason = "is not known for any cell with an event, as no birth was seen"
            self.notes.append(reject_feature(self.settings, feature, reason))
            return
        if feature == "age" and self._is_age_redundant():
            self.notes.append("Cells enter this state at birth, so 'state-age' stands for 'age'.")
            return
        if feature in UNKNOWN_INDICATORS and feature != "age":
            if self._count_known_events(feature) < MIN_EVENTS:
                reason = f"is known for fewer than {MIN_EVENTS} events, as few entries were seen"
                note = reject_feature(self.settings, feature, reason)
                self.notes += [note] if np.isfinite(self.samples[feature].rows).any() else []
                return
            if self._has_level(np.isnan(self.samples[feature].events)):
                samples = [self.samples[feature]]  # another feature models the same unknown rows
        terms = [term for sample in samples for term in self._build_terms(sample)]
        if not terms and not any(sample.variable.name in self.eventless for sample in samples):
            reason = "is the same in every row at risk"
            self.notes.append(reject_feature(self.settings, feature, reason))
        self.terms += terms

    def _count_known_events(self, feature: str) -> int:
        return int(np.isfinite(self.samples[feature].events).sum())

    def _is_age_redundant(self) -> bool:
        """Return whether the default `age` duplicates `state-age`, which would hide them both."""
        defaults = set(self.settings.default_features)
        if "state-age" not in defaults or not defaults <= set(self.settings.features or defaults):
            return False
        age, state_age = self.samples["age"].events, self.samples["state-age"].events
        difference = (age - state_age)[np.isfinite(age - state_age)]
        if len(difference) < max(MIN_EVENTS, self._count_known_events("age") / 2):
            return False
        return bool(np.quantile(np.abs(difference), 0.9) <= MAX_ENTRY_DELAY * np.nanmean(age))

    def _is_smooth(self, variable: Variable) -> bool:
        return self.form.splines and self.settings.is_smooth(variable.feature)

    def _build_terms(self, variable_sample: VariableSample) -> list[Term]:
        if isinstance(variable_sample.rows, pd.Categorical):
            term: Term | None = self._build_level_term(variable_sample)
        elif variable_sample.rows.ndim == 2:
            return self._build_kernel_terms(variable_sample)
        else:
            term = self._build_numeric_term(
                variable_sample.variable, variable_sample.events, variable_sample.rows
            )
        return [term] if term else []

    def _build_kernel_terms(self, variable_sample: VariableSample) -> list[Term]:
        """Return the kernel over the estimable rings, and a curve of the count if it is smooth."""
        variable, events, rows = (
            variable_sample.variable,
            variable_sample.events,
            variable_sample.rows,
        )
        pooled = np.concatenate((events, rows))
        estimable_rings = np.ptp(pooled, axis=0) > 0
        if not self.settings.selection and (empty := estimable_rings & ~events.any(axis=0)).any():
            self.eventless[variable.name], estimable_rings = (
                list(np.flatnonzero(empty)),
                estimable_rings & ~empty,
            )
        if not estimable_rings.any():
            return []
        sample = rows if np.ptp(rows[:, estimable_rings], axis=0).all() else pooled
        terms: list[Term] = [
            Kernel.from_sample(variable, sample, estimable_rings, self.form.nested_rings)
        ]
        if self._is_smooth(variable):
            rings = choose_ring_count(events, sample, estimable_rings)
            events, rows = (
                sum_inner_rings(values, rings).astype(float) for values in (events, rows)
            )
            if isinstance(curve := self._build_numeric_term(variable, events, rows, rings), Curve):
                terms.append(curve)
        return terms

    def _build_numeric_term(
        self, variable: Variable, events: np.ndarray, rows: np.ndarray, rings: int = 0
    ) -> Line | None:
        """Return a line or curve for the sampled values, or None if no slope is estimable."""
        events, rows = events[~np.isnan(events)], rows[~np.isnan(rows)]
        pooled = np.r_[events, rows]
        if not len(events) or np.ptp(pooled) <= 1e-12 * np.abs(pooled).max():
            return None
        if not np.ptp(events) and events[0] in (pooled.min(), pooled.max()):
            if variable.feature not in UNKNOWN_INDICATORS and not rings:
                self.eventless[variable.name] = [events[0]]
            return None
        sample = rows if len(rows) and np.ptp(rows) else pooled
        line = Line(variable.name, variable.feature, variable.unit, sample.mean(), sample.std())
        curved, founders = self._is_smooth(variable), variable.name in TRACKED_TIMES.values()
        if founders and not (curved and self._has_founder_curve(variable, len(events))):
            return None
        max_knots = MAX_AUXILIARY_KNOTS if founders or rings else MAX_KNOTS
        count = min(3 + len(events) // EVENTS_PER_KNOT, max_knots, len(np.unique(pooled)))
        if not curved or count < 3:
            return line
        # Blend event quantiles with an even grid, so that no long interval lacks a knot.
        steps = np.linspace(0, 1, count)
        knots = 0.7 * np.quantile(events, steps) + 0.3 * (pooled.min() + np.ptp(pooled) * steps)
        knots[[0, -1]] = pooled.min(), pooled.max()
        return Curve.from_knots(line, sample, knots, rings)

    def _has_founder_curve(self, tracked: Variable, event_count: int) -> bool:
        """Return whether the time `tracked` has enough events, and does not duplicate `time`."""
        if min(event_count, self._count_known_events(tracked.feature)) < MIN_EVENTS:
            return False
        if not any(term.name == "time" for term in self.terms):
            return True
        time, values = (self.samples[name].shared_rows for name in ("time", tracked.name))
        is_known = np.isfinite(values)
        if not is_known.any():
            return True
        column, time = np.where(is_known, values - values[is_known].mean(), 0), time - time.mean()
        return bool((column @ time) ** 2 <= MAX_SHARED_VARIANCE * (column @ column) * (time @ time))

    def _build_level_term(self, variable_sample: VariableSample) -> Levels | None:
        """Return indicators of the levels that have events, or None if fewer than two do."""
        variable = variable_sample.variable
        events = pd.Series(variable_sample.events).value_counts(sort=False)
        rows = pd.Series(variable_sample.rows).value_counts(sort=False) + events
        if empty := list(rows.index[(events == 0) & (rows > 0)]):
            self.eventless[variable.name] = empty
        fitted_counts = rows[events > 0]
        if NO_RELATIVE in fitted_counts.index and self._has_level(
            variable_sample.events == NO_RELATIVE
        ):
            # This level is the founders, who already have a weight from another feature.
            fitted_counts = fitted_counts.drop(NO_RELATIVE)
        if len(fitted_counts) < 2:
            return None
        reference = "no" if variable.name in UNKNOWN_INDICATORS.values() else fitted_counts.index[0]
        fractions = (fitted_counts / rows[events > 0].sum()).drop(reference)
        names = variable.name, variable.feature, variable.unit
        return Levels(*names, reference, list(fractions.index), fractions.to_numpy())

    def _has_level(self, events: np.ndarray) -> bool:
        """Return whether a level that is already in the model has exactly the mask `events`."""
        return any(
            np.array_equal(self.samples[term.name].events == level, events)
            for term in self.terms
            if isinstance(term, Levels)
            for level in term.levels
        )
