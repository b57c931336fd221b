"""Fitted hazards, residuals and calibration."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import ndimage

from napari_cellfate.common.runner import Runner
from napari_cellfate.hazard.diagnostics.empirical_rates import (
    build_incidence_table,
    build_rate_axes,
    build_rate_table,
)
from napari_cellfate.hazard.diagnostics.hidden_values import (
    build_hidden_tables,
    build_variation_table,
    compute_hidden_columns,
)
from napari_cellfate.hazard.diagnostics.sister_test import compute_sister_products, run_sister_test
from napari_cellfate.hazard.effect_record import SHARE_PREFIX
from napari_cellfate.hazard.glm.likelihood import compute_predictors
from napari_cellfate.hazard.glm.rows import Rows
from napari_cellfate.hazard.inference.contrasts import NO_CONDITION
from napari_cellfate.hazard.inference.effects import compute_uncentring_shift
from napari_cellfate.hazard.inference.refit import Model
from napari_cellfate.hazard.risk.table import Loader, RiskTable

CALIBRATION_BINS = 10
GRID_SIZE = 24
EVENTS_PER_PATCH = 15
MIN_OWN_DECISION_WEIGHT = 0.995


def compute_diagnostics(
    model: Model, tables: Sequence[Loader], runner: Runner
) -> tuple[dict[str, Any], dict[str, pd.DataFrame]]:
    """Return the summary entries and tables of the diagnostics, in one pass over `tables`."""
    design, axes = model.design, build_rate_axes(model)
    conditions = any(movie.condition for movie in design.specification.movies)

    def diagnose_movie(movie: int) -> tuple[Any, ...]:
        table, rows = tables[movie](), design.row_store[movie]
        kept = design.specification.find_informative_rows(table)
        fitted = _build_fitted_rows(model, table, rows, kept).assign(movie=np.int32(movie))
        probability, at_risk = fitted["chance"].to_numpy(), table.rows[["cell", "event", "frame"]]
        # Under a delay, the early onsets of sisters may be one decision, which the model explains.
        is_own = rows.weight > MIN_OWN_DECISION_WEIGHT
        own = np.flatnonzero(kept)[is_own]
        pairs = compute_sister_products(
            table.mother, at_risk.iloc[own], probability[own], rows.group[is_own]
        )
        hidden = compute_hidden_columns(model, movie, table, kept)
        hidden_tables = build_hidden_tables(model, movie, table, hidden)
        fitted = fitted.assign(**{name: hidden[name] for name in hidden if name != "deciding"})
        group = (table.metadata.condition or NO_CONDITION) if conditions else "all cells"
        sums = [axis.sum_bins(table, probability) for axis in axes]
        return fitted, pairs, table.fates.assign(group=group), sums, hidden_tables

    *frames, fates, sums, hidden = zip(
        *runner.with_local_threads().map(diagnose_movie, range(len(tables)), "Checking the fit"),
        strict=True,
    )
    fitted, pairs = (pd.concat(parts, ignore_index=True) for parts in frames)
    summary, sisters = run_sister_test(pairs)
    return summary, {
        "rows": fitted,
        "sisters": sisters,
        "variation": build_variation_table(model),
        **{name: pd.concat([h[name] for h in hidden], ignore_index=True) for name in hidden[0]},
        "rates": build_rate_table(axes, [np.sum(each, axis=0) for each in zip(*sums, strict=True)]),
        "calibration": _build_calibration_table(fitted),
        "incidence": build_incidence_table(fates),
    }


def _build_fitted_rows(
    model: Model, table: RiskTable, rows: Rows, kept: np.ndarray
) -> pd.DataFrame:
    """Return each row's hazard, event probability, residual and per-feature contributions."""
    design, event = model.design, table.rows["event"].to_numpy()
    eta = compute_predictors(rows, model.w, model.theta[design.column_count :])
    factor = design.strata["factor"].to_numpy()[rows.stratum]
    if design.random_effects:
        factor = factor * design.random_effects.multipliers[rows.segment]
    # The maximum-likelihood rate of an uninformative row is zero or infinite.
    hazard = np.where(event, np.nan, 0)
    hazard[kept] = design.specification.rate * factor * design.link.compute_relative_rate(eta)
    probability = np.where(kept, -np.expm1(-hazard * table.rows["dt"].to_numpy()), event)
    columns = {"time": table.rows["time"], "hazard": hazard, "chance": probability}
    columns["residual"] = _compute_local_residuals(table.rows, probability)
    columns = {name: np.asarray(values, np.float32) for name, values in columns.items()}
    del hazard, probability

    owners = [design.features.index(name) for name in model.reported]
    weights = model.w[:, None] * (design.column_features[:, None] == np.array(owners, int))
    shares = np.full((len(kept), len(owners)), np.nan, np.float32)
    parts = rows.x @ weights.astype(np.float32) + compute_uncentring_shift(design) @ weights
    scale = np.ones(len(eta)) if design.link.is_log_scale else factor * design.unit_scale
    shares[kept] = parts * scale[:, None]
    columns |= {SHARE_PREFIX + name: shares[:, k] for k, name in enumerate(model.reported)}
    baseline = np.full(len(kept), np.nan)
    baseline[kept] = eta * scale
    if design.link.is_log_scale:
        baseline[kept] += np.log(design.specification.rate * factor)
    columns[SHARE_PREFIX + "baseline"] = (baseline - shares.sum(axis=1)).astype(np.float32)
    fitted = pd.DataFrame(columns, copy=False)
    return pd.concat([table.rows[["detection", "cell", "event"]], fitted], axis=1)


def _compute_local_residuals(rows: pd.DataFrame, probability: np.ndarray) -> np.ndarray:
    """Return observed minus expected events, smoothed in space and time, as z-scores."""
    voxel = np.zeros(len(rows), np.intp)
    for axis in ("time", "y", "x") if len(rows) else ():
        values = rows[axis].to_numpy()
        index = (values - values.min()) * (GRID_SIZE / (np.ptp(values) or 1))
        voxel = voxel * GRID_SIZE + np.minimum(index.astype(np.intp), GRID_SIZE - 1)
    excess, variance = (
        np.bincount(voxel, each, GRID_SIZE**3).reshape((GRID_SIZE,) * 3).astype(float)
        for each in (rows["event"].to_numpy() - probability, probability * (1 - probability))
    )
    # A Gaussian of width σ covers (4π σ²)^1.5 boxes, and its square is one of width σ / √2.
    voxel_count = GRID_SIZE**3 * EVENTS_PER_PATCH / max(probability.sum(), 1)
    width = float(np.clip(voxel_count ** (1 / 3) / np.sqrt(4 * np.pi), 1, GRID_SIZE / 4))
    excess = ndimage.gaussian_filter(excess, width, mode="constant")
    variance = ndimage.gaussian_filter(variance, width / np.sqrt(2), mode="constant")
    covered = (4 * np.pi * width**2) ** 1.5
    # Add the variance of one event, to bound the residual where no event is expected.
    return np.asarray((excess / np.sqrt(variance / covered + 1 / covered**2)).ravel()[voxel])


def _build_calibration_table(fitted: pd.DataFrame) -> pd.DataFrame:
    """Bin the rows by fitted probability, with equal expected event counts per bin."""
    probability = fitted["chance"].to_numpy()
    sample = np.sort(probability[:: 1 + len(probability) // 100_000]).astype(float)
    bins = int(np.clip(probability.sum() // 8, 2, CALIBRATION_BINS))
    cuts = sample[np.searchsorted(np.cumsum(sample), sample.sum() * np.arange(1, bins) / bins)]
    index = np.searchsorted(cuts.astype(np.float32), probability, "right")
    rows, observed, expected = (np.bincount(index, v) for v in (None, fitted["event"], probability))
    table = pd.DataFrame({"rows": rows, "observed": observed.astype(int), "expected": expected})
    return table[rows > 0].reset_index(drop=True)
