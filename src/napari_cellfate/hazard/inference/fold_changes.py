"""Each effect as a ratio of rates over a typical range of its feature, so that effects rank."""

from itertools import compress

import numpy as np
from scipy.optimize import brentq

from napari_cellfate.common.number_format import format_number
from napari_cellfate.hazard.design.matrix import Design
from napari_cellfate.hazard.design.terms import (
    Curve,
    Kernel,
    Levels,
    Product,
    Term,
    sum_inner_rings,
)
from napari_cellfate.hazard.inference.refit import Model
from napari_cellfate.hazard.risk.table import UNKNOWN_INDICATORS

FOLD_COLUMNS = ["fold_change", "fold_low", "fold_high", "fold_floor", "fold_range"]
TYPICAL_QUANTILES = (0.1, 0.9)
CURVE_POINTS = 41
MIN_RELATIVE_RATE = 0.05
"""An additive rate can reach zero. This floor, relative to the mean rate, keeps ratios finite."""
MIN_CURVE_SCORE = 3.0
"""A curve's extremes replace the ends of the range if they add this many standard errors."""


def estimate_fold_change(
    model: Model, term: Term, weight: float, margin: float, name: str
) -> tuple[float, float, float, str, str]:
    """Return the values of `FOLD_COLUMNS` for the coefficient `name`, given its weight ± margin.

    Each of the two rates is the mean over the rows at risk, with their other features as observed.
    """
    design, values = model.design, model.design.specification.samples[term.name].rows
    if isinstance(term, Levels):
        level = name.removeprefix(f"{term.name}=")
        ends = np.array([0, 1]) - term.fractions[term.levels.index(level)]
        extent = f"from {term.reference} to {level}"
        return *_compute_ratios(model, term, weight * ends, margin), extent
    unit = "" if term.unit.startswith("unit of") else term.unit
    if isinstance(term, Kernel):
        radius, ndim = model.top_hats[term].radius, design.specification.geometry.ndim
        whole = int(radius)
        partial = (radius**ndim - whole**ndim) / ((whole + 1) ** ndim - whole**ndim)
        inner, outer = sum_inner_rings(values, whole), sum_inner_rings(values, whole + 1)
        values = inner + partial * (outer - inner)
        length_unit = design.specification.geometry.length_unit
        unit = f"within {format_number(radius * (design.settings.ring_width or 1), length_unit)}"
    ends = _find_typical_range(values[~np.isnan(values)], isinstance(term, Kernel))
    if isinstance(term, Curve):
        ends, effects, margin = _find_curve_extremes(model, term, ends)
    else:
        effects, margin = weight * (ends - np.nanmean(values)), margin * np.ptp(ends)
    unit = "frames" if unit == "frame" else unit
    extent = f"from {format_number(ends[0])} to {format_number(ends[1], unit)}"
    if isinstance(term, Product):
        extent = "from one high and the other low, to both high or both low"
    return *_compute_ratios(model, term, effects, margin), extent


def build_curve_functionals(design: Design, curve: Curve, at: np.ndarray) -> np.ndarray:
    """Return the (points, columns) functionals that give `curve` relative to its mean, in η."""
    slope, spline_span = np.zeros(design.column_count), design.spline_spans[curve]
    if curve.ring_count:
        kernel = next(kernel for kernel in design.kernels if kernel.name == curve.name)
        counts = kernel.mean_counts[: curve.ring_count]
        slope[design.kernels[kernel]] = (
            counts @ kernel.ring_basis[: curve.ring_count] / counts.sum()
        )
    else:
        slope[spline_span.start - 1] = 1 / curve.scale
    functionals = np.outer(at - curve.centre, slope)
    functionals[:, spline_span] = curve.evaluate_spline(at)
    return functionals


def _find_typical_range(values: np.ndarray, is_count: bool) -> np.ndarray:
    """Return the 10th and 90th percentiles, or a wider range if most `values` are equal."""
    ends = np.quantile(values, TYPICAL_QUANTILES, method="nearest").astype(float)
    ends = ends.round() if is_count else ends
    if ends[0] < ends[1]:
        return ends
    if is_count:
        return ends + np.array([0, 1])
    others = values[values != ends[0]]
    return np.sort([ends[0], np.median(others) if len(others) else ends[0] + 1])


def _find_curve_extremes(
    model: Model, curve: Curve, ends: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """Return two points of `curve`, its effects there, and the margin of their difference.

    They are the `ends`, unless the curve clearly turns between them. If that hides an effect with
    strong evidence, they are the two points whose difference has the highest lower bound.
    """
    at = np.linspace(ends[0], ends[1], CURVE_POINTS)
    functionals = build_curve_functionals(model.design, curve, at) * model.design.unit_scale
    effects = functionals @ model.w
    points = np.array([0, CURVE_POINTS - 1])
    for end, extreme in zip(
        points[np.argsort(effects[points])], np.argsort(effects)[[0, -1]], strict=True
    ):
        error = model.compute_standard_errors(functionals[[extreme]] - functionals[[end]])[0]
        if abs(effects[extreme] - effects[end]) > MIN_CURVE_SCORE * error:
            points[points == end] = extreme
    points.sort()
    pairs = np.transpose(np.triu_indices(CURVE_POINTS, 1))
    differences = functionals[pairs[:, 1]] - functionals[pairs[:, 0]]
    margins = model.critical_value * model.compute_standard_errors(differences)
    lower_bounds = np.abs(differences @ model.w) - margins
    index = int((pairs == points).all(axis=1).argmax())
    if curve.feature in model.selected and lower_bounds[index] < 0 < lower_bounds.max():
        index = int(lower_bounds.argmax())
    return at[pairs[index]], effects[pairs[index]], margins[index]


def _compute_ratios(
    model: Model, term: Term, effects: np.ndarray, margin: float
) -> tuple[float, float, float, str]:
    """Return the ratio of the rates at two `effects`, and its interval.

    They are relative to the mean of `term`, and their difference is known to ± `margin`. The
    last value names those of the three ratios that `MIN_RELATIVE_RATE` limits.
    """
    design, difference = model.design, effects[1] - effects[0]
    differences = (difference + np.array([0, -margin, margin])) / design.unit_scale
    if design.link.is_log_scale:
        change, low, high = np.exp(differences.clip(-700, 700))
        return change, low, high, ""
    others, exposure = _sample_other_effects(model, term)

    def compute_rates(ends: np.ndarray) -> np.ndarray:
        return np.asarray(np.maximum(others + ends[:, None], 0) @ exposure)

    # The interval's ends keep the two rates' weighted mean, since the data fix the overall rate.
    pivot = np.clip(effects[1] / difference, 0, 1) if difference else 0.5
    shares, estimate = np.array([pivot, 1 - pivot]), compute_rates(effects / design.unit_scale)
    mean_rate = max(shares @ estimate, 1e-6)

    def compute_end_rates(end_difference: float) -> np.ndarray:
        ends = np.array([0, end_difference])
        limit = mean_rate + np.abs(others).max() + abs(end_difference) + 1
        shift = brentq(lambda s: shares @ compute_rates(ends + s) - mean_rate, -limit, limit)
        return compute_rates(ends + shift)

    bounds = [compute_end_rates(d) if np.isfinite(d) else [np.nan] * 2 for d in differences[1:]]
    rates = np.maximum(np.column_stack([estimate, *bounds]), MIN_RELATIVE_RATE)
    limited = compress(("change", "low", "high"), (rates == MIN_RELATIVE_RATE).any(axis=0))
    change, low, high = rates[1] / rates[0]
    return change, min(low, change), max(high, change), ",".join(limited)


def _sample_other_effects(model: Model, term: Term) -> tuple[np.ndarray, np.ndarray]:
    """Return η without `term` in a sample of the rows, and their shares of the exposure.

    Rows in which the value of `term` is unknown have no share.
    """
    design = model.design
    w, unknown = model.w.astype(np.float32), np.zeros(design.column_count, np.float32)
    for other, span in design.spans.items():
        if other.name == term.name:
            w[span] = 0
        elif isinstance(other, Levels) and other.name == UNKNOWN_INDICATORS.get(term.name):
            unknown[span] = 1 if other.reference == "no" else -1
    rows = design.sampled_rows
    exposure = rows.exposure * rows.weight * (rows.x @ unknown <= 0) + 1e-12
    return (rows.x @ w).astype(float), exposure / exposure.sum()
