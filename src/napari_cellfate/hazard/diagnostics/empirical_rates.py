"""Empirical rates against each feature, and cumulative incidence."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import betaincinv

from napari_cellfate.hazard.design.terms import sum_inner_rings
from napari_cellfate.hazard.inference.refit import Model
from napari_cellfate.hazard.risk.table import TRACKED_TIMES, UNKNOWN_INDICATORS, RiskTable

MAX_BINS = 14
EVENTS_PER_BIN = 8
JEFFREYS_TAIL = 0.05
"""The paper's 5% and 95% quantiles, which make a 90% interval."""


@dataclass(frozen=True, eq=False)
class Axis:
    """The bins of one variable."""

    name: str
    unit: str
    rings: int
    """The number of inner rings that are summed for a neighbour feature; otherwise 0."""
    cuts: np.ndarray
    levels: pd.Index | None

    def sum_bins(self, table: RiskTable, probability: np.ndarray) -> np.ndarray:
        """Return (5, bins) sums of rows, events, Δt, fitted `probability` and the variable."""
        bins = len(self.cuts) + 1 if self.levels is None else len(self.levels)
        variable = (table.variables | table.extras).get(self.name)
        if variable is None:
            return np.zeros((5, bins))
        if self.levels is None:
            values = _get_numeric_values(variable.values, self.rings)
            index = np.where(np.isnan(values), bins, np.searchsorted(self.cuts, values, "right"))
        else:
            values = variable.values.set_categories(self.levels).codes
            index = np.where(values < 0, bins, values)
        summed = (None, table.rows["event"], table.rows["dt"], probability, values)
        return np.array([np.bincount(index, each, bins + 1)[:bins] for each in summed])


def _get_numeric_values(values: Any, rings: int) -> np.ndarray:
    return np.asarray(sum_inner_rings(values, rings) if rings else values)


def build_rate_axes(model: Model) -> list[Axis]:
    """Return quantile bins, or levels, for every variable of `model`."""
    design, axes = model.design, []
    radii = {kernel.name: top_hat.radius for kernel, top_hat in model.top_hats.items()}
    for name, variable_sample in design.specification.samples.items():
        unit, rows = variable_sample.variable.unit, variable_sample.rows
        if name in (*UNKNOWN_INDICATORS.values(), *TRACKED_TIMES.values()):
            continue
        if isinstance(rows, pd.Categorical):
            axes.append(Axis(name, "", 0, np.empty(0), rows.categories))
            continue
        rings = round(radii.get(name, rows.shape[1])) if rows.ndim == 2 else 0
        if rings:
            unit = design.format_count_unit(rings)
        values = _get_numeric_values(rows, rings)
        if len(values := values[~np.isnan(values)]):
            bins = np.clip(len(variable_sample.events) // EVENTS_PER_BIN, 3, MAX_BINS)
            cuts = np.quantile(values, np.arange(1, bins) / bins, method="higher")
            # The value after the smallest is a cut too, so that a common zero has its own bin.
            above = values[values > values.min()]
            cuts = np.where(cuts > values.min(), cuts, above.min(initial=np.inf))
            axes.append(
                Axis(name, unit.removeprefix(f"unit of {name}"), rings, np.unique(cuts), None)
            )
    return axes


def build_rate_table(axes: list[Axis], sums: list[np.ndarray]) -> pd.DataFrame:
    """Return binned rates with Jeffreys intervals.

    For k events in n rows, the event probability has the posterior Beta(k + ½, n − k + ½).
    """
    parts = []
    for axis, totals in zip(axes, sums, strict=True):
        occupied = totals[0] > 0
        n, k, dt, fitted, value = totals[:, occupied]
        low, high = betaincinv(k + 0.5, n - k + 0.5, [[JEFFREYS_TAIL], [1 - JEFFREYS_TAIL]])
        probabilities = {
            "rate": (k + 0.5) / (n + 1),
            "low90": low,
            "high90": high,
            "fitted": fitted / n,
        }
        rates = {
            key: -np.log1p(-p.clip(max=1 - 1e-12)) * n / dt for key, p in probabilities.items()
        }
        level = "" if axis.levels is None else axis.levels[occupied].astype(str)
        labels = {"feature": axis.name, "unit": axis.unit, "at": value / n, "level": level}
        parts.append(
            pd.DataFrame({**labels, "rows": n.astype(int), "events": k.astype(int), **rates})
        )
    return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame()


def build_incidence_table(movies: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Return the Aalen–Johansen cumulative incidence of each fate, for each `group`.

    It is the probability that a line of descent, followed from the start, has that fate first.
    `movies` holds each movie's fate counts. The clock is movie time unless all share another.
    """
    clocks = set.intersection(*(set(counts["clock"]) for counts in movies if len(counts)))
    fates = pd.concat(movies, ignore_index=True)
    fates = fates[fates["clock"] == min(clocks - {"time"}, default="time")]
    parts = []
    for group, group_counts in fates.groupby("group", sort=False):
        counts = group_counts.pivot_table("rows", "at", "fate", "sum", fill_value=0)
        probabilities = counts.div(counts.sum(axis=1), axis=0).drop(columns="", errors="ignore")
        survival = (1 - probabilities.sum(axis=1)).cumprod().shift(fill_value=1)
        incidence = (
            probabilities.mul(survival, axis=0).cumsum().stack().rename("incidence").reset_index()
        )
        parts.append(incidence.assign(group=group, clock=group_counts["clock"].iloc[0]))
    table = pd.concat(parts, ignore_index=True)
    return table[["group", "clock", "at", "fate", "incidence"]]
