"""Evaluate a fitted model on the rows of one movie."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.polynomial.hermite_e import hermegauss

from napari_cellfate.common.runner import Runner
from napari_cellfate.features.compute import Variable
from napari_cellfate.hazard.design.matrix import build_columns
from napari_cellfate.hazard.design.specification import find_eventless_rows
from napari_cellfate.hazard.design.terms import Term
from napari_cellfate.hazard.fitted_model import FittedModel
from napari_cellfate.hazard.glm.links.base import Link
from napari_cellfate.hazard.hidden.row_links import MIN_COVERAGE
from napari_cellfate.hazard.prediction.rows import PredictionRows
from napari_cellfate.hazard.risk.table import TRACKED_TIMES

CLOCKS = ("time", "age", "state-age", *TRACKED_TIMES.values())
"""The variables whose future is known: each grows by the time that passes."""
MAX_HORIZON_STEPS = 16
QUADRATURE_POINTS = 15
RANGE_TOLERANCE = 0.02
"""A value is outside the fitted range if it exceeds it by this fraction of its width."""
SHORT_HISTORY = "history shorter than the marker delay"


@dataclass(frozen=True, eq=False)
class Predictor:
    """A model and the rows of one movie, whose features are multiplied by `factors`."""

    model: FittedModel
    link: Link
    rows: PredictionRows
    ring_count: int
    factors: Mapping[str, float]
    runner: Runner
    unscaled: Predictor | None = None
    """The same rows without `factors`; None if this is that predictor."""

    def with_factors(self, factors: Mapping[str, float]) -> Predictor:
        return replace(self, factors=factors, unscaled=self) if factors else self

    @cached_property
    def variables(self) -> dict[str, Variable]:
        return {
            name: replace(variable, values=variable.values * self.factors[variable.feature])
            if variable.feature in self.factors and isinstance(variable.values, np.ndarray)
            else variable
            for name, variable in self.rows.variables.items()
        }

    @cached_property
    def rate(self) -> np.ndarray:
        return self._compute_rate(self._eta)

    def compute_rate_interval(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the 95% interval of each row's rate, from the uncertainty of the weights."""
        x = self._columns[0]
        variance = np.einsum("ij,ij->i", x @ self.model.covariance.astype(np.float32), x)
        margin = self.model.description.critical_value * np.sqrt(np.maximum(variance, 0))
        return self._compute_rate(self._eta - margin), self._compute_rate(self._eta + margin)

    def sum_rates(self) -> np.ndarray:
        """Return the sum of the rates, followed by its gradient in the weights."""
        slope = self.rate if self.link.is_log_scale else self._unit_rate * (self._eta > 0)
        return np.r_[self.rate.sum(), slope.astype(np.float32) @ self._columns[0]]

    def compute_probability(self, horizon: float) -> np.ndarray:
        """Return the probability of the event within `horizon`, while only the clocks change.

        It is averaged over the random effects, which are unknown for these cells.
        """
        description = self.model.description
        step_count = int(np.clip(round(horizon / description.frame_interval), 1, MAX_HORIZON_STEPS))
        step = horizon / step_count
        # A fitted rate holds for the frame interval that follows its row.
        offsets = step * np.arange(step_count) + max(step - description.frame_interval, 0) / 2
        terms = [t for t in self.model.terms if any(map(is_clock, t.variable_names))]
        weights = np.concatenate([[0], *(self.model.weights[self.model.spans[t]] for t in terms)])
        weights = weights.astype(np.float32)
        start, cumulative = self._build_columns(terms, self.variables) @ weights, 0 * self.rate
        for offset in offsets:
            advanced = {
                name: replace(variable, values=variable.values + offset)
                if is_clock(name)
                else variable
                for name, variable in self.variables.items()
            }
            change = self._build_columns(terms, advanced) @ weights - start
            change = self.rows.average_columns(change[:, None].copy(), self.model)[0][:, 0]
            cumulative += step * self._compute_rate(self._eta + change)
        sd = description.random_effect_sd
        nodes, masses = hermegauss(QUADRATURE_POINTS if sd else 1)
        pairs = zip(np.exp(sd * nodes - sd**2 / 2), masses / masses.sum(), strict=True)
        return np.sum([mass * -np.expm1(-factor * cumulative) for factor, mass in pairs], axis=0)

    def find_outside_range(self) -> dict[str, np.ndarray]:
        """Return, by variable, the mask of the rows whose value the fit did not cover."""
        description, masks = self.model.description, {}
        for name, variable in self.variables.items():
            if name in description.levels:
                masks[name] = ~variable.values.isin(description.levels[name])
            elif name in description.ranges:
                low, high = description.ranges[name]
                values = (
                    variable.values.sum(axis=1) if variable.values.ndim == 2 else variable.values
                )
                tolerance = RANGE_TOLERANCE * (high - low)
                masks[name] = (values < low - tolerance) | (values > high + tolerance)
        return masks | {SHORT_HISTORY: self._columns[1] < MIN_COVERAGE}

    def count_clock_overruns(self, horizon: float) -> int:
        """Count the rows in which a clock passes its fitted range within `horizon`."""
        description, overruns = self.model.description, np.zeros(len(self.rate), bool)
        for name in filter(is_clock, description.ranges.keys() & self.variables.keys()):
            last_start = self.variables[name].values + horizon - description.frame_interval
            overruns |= last_start > description.ranges[name][1] * (1 + RANGE_TOLERANCE)
        return int(overruns.sum())

    def _build_columns(self, terms: Sequence[Term], variables: dict[str, Variable]) -> np.ndarray:
        rows = np.arange(len(self.rows.detections))
        return build_columns(variables, rows, terms, self.ring_count, self.runner)

    @cached_property
    def _columns(self) -> tuple[np.ndarray, np.ndarray]:
        columns = self._build_columns(self.model.terms, self.variables)
        return self.rows.average_columns(columns, self.model)

    @cached_property
    def _baseline(self) -> tuple[np.ndarray, np.ndarray]:
        """Each row's offset in η, and the rate of its condition."""
        description, movie = self.model.description, self.rows.movie
        is_treated = np.zeros(len(self.rows.detections), int)
        if movie.treatment_time is not None and "treated" not in description.features:
            is_treated[
                movie.time[self.rows.detections] - description.delay >= movie.treatment_time
            ] = 1
        baselines = [self.model.find_baseline(movie.condition, each) for each in (False, True)]
        offset, factor = np.array([(each.offset, each.factor) for each in baselines])[is_treated].T
        is_eventless = find_eventless_rows(description.eventless, self.variables, len(offset))
        return offset, description.mean_rate * factor * ~is_eventless

    @cached_property
    def _eta(self) -> np.ndarray:
        return np.asarray(
            self._columns[0] @ self.model.weights.astype(np.float32) + self._baseline[0]
        )

    @cached_property
    def _unit_rate(self) -> np.ndarray:
        """Each row's rate at a relative rate of 1, with its mean random effect.

        Scaling does not change which cells remain at risk, so the unscaled rates give that mean.
        """
        relative_rate = self.link.compute_relative_rate((self.unscaled or self)._eta)
        multipliers = self.model.description.depletion.compute_multipliers(relative_rate)
        return np.asarray(self._baseline[1] * multipliers)

    def _compute_rate(self, eta: np.ndarray) -> np.ndarray:
        return np.asarray(self._unit_rate * self.link.compute_relative_rate(eta))


def is_clock(variable_name: str) -> bool:
    """Return whether the variable, or the one that it lags, is one of `CLOCKS`."""
    return variable_name.partition("@")[0] in CLOCKS


def format_flags(masks: Mapping[str, np.ndarray]) -> pd.Series:
    """Return the comma-separated names of the `masks` that hold in each row."""
    names, matrix = np.array(list(masks)), np.column_stack(list(masks.values()))
    flagged = np.flatnonzero(matrix.any(axis=1))
    patterns, index = np.unique(matrix[flagged], axis=0, return_inverse=True)
    codes = np.zeros(len(matrix), int)
    codes[flagged] = 1 + index
    return pd.Series(
        pd.array(["", *(",".join(names[each]) for each in patterns)], "str").take(codes)
    )
