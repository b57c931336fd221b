"""The fitted weights as tables, in the user's units."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import chdtri

from napari_cellfate.common.number_format import format_number
from napari_cellfate.hazard.design.matrix import Design
from napari_cellfate.hazard.design.terms import Curve, Kernel, Levels, Line, Product, Term
from napari_cellfate.hazard.effect_record import EffectRecord
from napari_cellfate.hazard.glm.quadratic import invert_submatrix
from napari_cellfate.hazard.inference.fold_changes import (
    FOLD_COLUMNS,
    build_curve_functionals,
    estimate_fold_change,
)
from napari_cellfate.hazard.inference.refit import Model
from napari_cellfate.hazard.inference.spatial_kernels import TopHat, fit_top_hat
from napari_cellfate.hazard.risk.table import TRACKED_TIMES
from napari_cellfate.hazard.selection.full_model import FullModel

BASELINE = "baseline"
CURVE_POINTS = 60
CURVATURE_LEVEL = 0.005
"""Significance level of the Wald test of a curve. It is strict because the smoothness is estimated
from the same data, which makes the test liberal."""
COEFFICIENT_COLUMNS = ["feature", "weight", "low", "high", "inclusion", "unit", "fold_change"]
KERNEL_COLUMNS = ["feature", "r_inner", "r_outer", "weight", "low", "high"]


@dataclass(frozen=True, eq=False)
class Estimand:
    """One row of the coefficients: a linear function of the standardised weights."""

    record: EffectRecord
    feature: str
    unit: str
    functional: np.ndarray
    term: Term | None = None


def build_estimands(design: Design, top_hats: dict[Kernel, TopHat]) -> list[Estimand]:
    """Return the estimands of every term, omitting kernels that are not in `top_hats`."""
    estimands, basis = [], np.eye(design.column_count) * design.unit_scale

    def add_estimand(term: Term, record: EffectRecord, functional: np.ndarray) -> None:
        unit = record.format_unit(design.effect_unit)
        estimands.append(Estimand(record, term.feature, unit, functional, term))

    unreported = {*TRACKED_TIMES.values(), *(kernel.name for kernel in design.kernels)}
    for term, span in design.spans.items():
        if isinstance(term, Levels):
            for level, row, scale in zip(term.levels, basis[span], term.scale, strict=True):
                record = EffectRecord(f"{term.name}={level}", "level", reference=term.reference)
                add_estimand(term, record, row / scale)
        elif isinstance(term, Kernel) and term in top_hats:
            radius = top_hats[term].radius * (design.settings.ring_width or 1)
            length_unit = design.specification.geometry.length_unit
            extent = f"within {format_number(radius, length_unit, digits=4)}"
            if design.settings.selection and not design.specification.form.nested_rings:
                extent = "in the selected rings"
            record = EffectRecord(term.name, "kernel", f"{term.unit} {extent}")
            add_estimand(term, record, top_hats[term].functional * design.unit_scale)
        elif isinstance(term, Product):
            record = EffectRecord(term.name, "interaction", term.unit)
            add_estimand(term, record, basis[span.start] / term.scale)
        elif isinstance(term, Line) and term.name not in unreported:
            record = EffectRecord(
                term.name, "curve" if isinstance(term, Curve) else "slope", term.unit
            )
            add_estimand(term, record, basis[span.start] / term.scale)
    return estimands


def build_interval_table(
    estimands: list[Estimand], weights: np.ndarray, margins: np.ndarray
) -> pd.DataFrame:
    """Return one row per estimand, with the interval `weights` ± `margins`."""
    columns = {"feature": [estimand.record.name for estimand in estimands], "weight": weights}
    columns |= {"low": weights - margins, "high": weights + margins}
    return pd.DataFrame({**columns, "unit": [estimand.unit for estimand in estimands]}).astype(
        {"feature": str}
    )


def build_wald_table(
    estimands: list[Estimand], w: np.ndarray, covariance: np.ndarray, critical_value: float
) -> pd.DataFrame:
    """Return Wald intervals of `estimands` for the weights `w` and their `covariance`."""
    functionals = np.array([estimand.functional for estimand in estimands]).reshape(
        len(estimands), len(w)
    )
    errors = np.sqrt(np.maximum((functionals @ covariance * functionals).sum(axis=1), 0))
    return build_interval_table(estimands, functionals @ w, critical_value * errors)


def build_coefficient_table(model: Model) -> pd.DataFrame:
    """Return the `coefficients` table. The weight is 0 if not fitted, NaN if not estimable."""
    design, selection = model.design, model.selection
    top_hats = {
        k: TopHat(len(k.estimable_rings), np.zeros(design.column_count)) for k in design.kernels
    } | model.top_hats
    estimands = build_estimands(design, top_hats)
    if not design.settings.per_frame_baseline:
        estimands.insert(0, _build_baseline_estimand(design, model.used))
    functionals = np.array([estimand.functional for estimand in estimands]).reshape(
        len(estimands), design.column_count
    )
    repeated = None
    if model.replicates is not None:
        repeated = model.replicates.fixed @ functionals.T
        for index, kernel in enumerate(model.replicates.kernels):
            row = [estimand.record.name for estimand in estimands].index(kernel.name)
            repeated[:, row] = model.replicates.top_hats[:, index, 1] * design.unit_scale
    weights, margins = model.estimate_functionals(functionals, model.w, repeated)
    is_fitted = (functionals != 0) @ model.used
    if not design.settings.per_frame_baseline:
        weights[0] += np.log(design.specification.rate) if design.link.is_log_scale else 0
        # With several strata the baseline is an average, and has no interval.
        margins[0] = margins[0] if len(design.strata) == 1 else np.nan
    table = build_interval_table(estimands, weights, np.where(is_fitted, margins, np.nan))
    inclusion = dict(zip(design.features, selection.inclusion, strict=True))
    table["inclusion"] = [inclusion.get(estimand.feature, np.nan) for estimand in estimands]
    grades = {name: e.grade for name, e in zip(design.features, selection.evidence, strict=True)}
    table["evidence"] = [grades.get(estimand.feature) for estimand in estimands]
    table["selected"] = is_fitted & ~table["evidence"].isin(["borderline", "none"])
    table["kind"] = [estimand.record.kind for estimand in estimands]
    # A kernel's weight varies with its radius between resamples, but its fold change hardly does.
    fixed = model.estimate_functionals(functionals, model.w)[1]
    folds = {
        index: estimate_fold_change(model, e.term, weights[index], fixed[index], e.record.name)
        for index, e in enumerate(estimands)
        if e.term and is_fitted[index]
    }
    table = table.join(pd.DataFrame(list(folds.values()), list(folds), FOLD_COLUMNS))
    table = pd.concat([table, _build_not_estimable_rows(design)], ignore_index=True)
    if design.link.is_log_scale:
        for ratio, log in (("ratio", "weight"), ("ratio_low", "low"), ("ratio_high", "high")):
            table[ratio] = np.exp(table[log].clip(upper=700)).where(table["kind"] != BASELINE)
    return table[[*COEFFICIENT_COLUMNS, *table.columns.drop(COEFFICIENT_COLUMNS)]]


def _build_baseline_estimand(design: Design, used: np.ndarray) -> Estimand:
    """Return the estimand of the rate at no neighbours, reference levels and mean features."""
    functional = np.eye(design.column_count)[0] - compute_uncentring_shift(design) * used
    rate = f"events per {design.specification.geometry.time_unit}"
    unit = f"log of {rate}" if design.link.is_log_scale else rate
    return Estimand(EffectRecord(BASELINE, "baseline"), "", unit, functional * design.unit_scale)


def compute_uncentring_shift(design: Design) -> np.ndarray:
    """Return the shift that makes each column zero at no neighbours or the reference level."""
    shift = np.zeros(design.column_count)
    for term, span in design.spans.items():
        if isinstance(term, Kernel):
            shift[span] = term.centres
        elif isinstance(term, Levels):
            shift[span] = term.fractions / term.scale
    return shift


def _build_not_estimable_rows(design: Design) -> pd.DataFrame | None:
    names, fitted = [], {term.name for term in design.terms}
    for name, empty in design.specification.eventless.items():
        if isinstance(design.specification.samples[name].rows, pd.Categorical):
            names += [f"{name}={level}" for level in empty]
        elif name not in fitted:
            names.append(name)
    unit = "not estimable: a group has no events"
    rows = {"feature": names, "unit": unit, "selected": False, "kind": "not estimable"}
    return pd.DataFrame(rows) if names else None


def build_kernel_table(model: Model) -> pd.DataFrame:
    """Return each ring's penalised weight and interval, for every neighbour feature."""
    design, parts = model.design, []
    for kernel, span in design.kernels.items():
        functionals = np.zeros((len(kernel.estimable_rings), design.column_count))
        functionals[:, span] = kernel.ring_basis * design.unit_scale
        repeated = model.replicates.penalised @ functionals.T if model.replicates else None
        weight, margin = model.estimate_functionals(functionals, model.penalised, repeated)
        margin[~((functionals != 0) @ model.used)] = np.nan
        weight = np.where(kernel.estimable_rings, weight, np.nan)
        edges = (design.settings.ring_width or 1) * np.arange(len(weight) + 1.0)
        values = kernel.name, edges[:-1], edges[1:], weight, weight - margin, weight + margin
        parts.append(pd.DataFrame(dict(zip(KERNEL_COLUMNS, values, strict=True))))
    return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame(columns=KERNEL_COLUMNS)


def build_range_table(model: Model) -> pd.DataFrame:
    """Return each strong kernel's range, with a margin of at least half a ring width.

    A range whose interval reaches the outer ring is only a lower bound, and is left out.
    """
    width, replicates, rows = model.design.settings.ring_width or 1, model.replicates, []
    for index, kernel in enumerate(replicates.kernels if replicates else ()):
        assert replicates is not None
        radius = model.top_hats[kernel].radius
        margin = max(model.critical_value * replicates.top_hats[:, index, 0].std(ddof=1), 0.5)
        if kernel.feature in model.selected and radius + margin < len(kernel.estimable_rings):
            rows.append(
                (kernel.name, *width * np.array([radius, max(radius - margin, 0), radius + margin]))
            )
    return pd.DataFrame(rows, columns=["feature", "radius", "low", "high"])


def build_smooth_table(model: Model) -> pd.DataFrame:
    """Return each reported curve relative to its mean, and whether it is significantly `curved`."""
    design, parts = model.design, []
    inverse = invert_submatrix(model.quadratic.build_total_system()[0], model.used)
    for curve, spline_span in design.spline_spans.items():
        if curve.feature not in model.reported or curve.name in TRACKED_TIMES.values():
            continue
        at = np.linspace(curve.low, curve.high, CURVE_POINTS)
        unit = design.format_count_unit(curve.ring_count) if curve.ring_count else curve.unit
        functionals = build_curve_functionals(design, curve, at) * design.unit_scale
        effect, margin = model.estimate_functionals(functionals, model.w)
        values = {"at": at, "effect": effect, "low": effect - margin, "high": effect + margin}
        wald = model.w[spline_span] @ np.linalg.solve(
            inverse[spline_span, spline_span], model.w[spline_span]
        )
        shrinkage = (model.quadratic.ridge * np.diag(inverse))[spline_span]
        degrees_of_freedom = max((1 - shrinkage).sum(), 1)
        values["curved"] = wald > chdtri(degrees_of_freedom, CURVATURE_LEVEL)
        parts.append(pd.DataFrame({"feature": curve.name, "unit": unit, **values}))
    return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame()


def build_unselected_table(model: Model, full_model: FullModel) -> pd.DataFrame:
    """Return the effect of each feature that `model` lacks, when it alone is added."""
    design, parts = model.design, []
    ndim = design.specification.geometry.ndim
    quadratic = model.quadratic.with_ridge(full_model.quadratic.ridge)
    for index, feature in enumerate(design.features):
        if full_model.estimable[index] and index not in design.column_features[model.used]:
            used = model.used | (design.column_features == index)
            inverse = invert_submatrix(quadratic.build_total_system()[0], used)
            kernels = {k: span for k, span in design.kernels.items() if k.feature == feature}
            top_hats = {k: fit_top_hat(k, span, inverse, None, ndim) for k, span in kernels.items()}
            estimands = [
                estimand
                for estimand in build_estimands(design, top_hats)
                if estimand.feature == feature
            ]
            parts.append(
                build_wald_table(
                    estimands, *quadratic.estimate_sandwich_covariance(used), model.critical_value
                )
            )
    return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame()
