"""The findings of a hazard fit as sentences. They state associations, never causes."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np
import pandas as pd

from napari_cellfate.common.number_format import format_number
from napari_cellfate.hazard.design.separation import Separation
from napari_cellfate.hazard.effect_record import get_effect_record
from napari_cellfate.hazard.glm.links.registry import LINKS
from napari_cellfate.hazard.narrative.phrases import (
    Summary,
    Tables,
    format_initial_capital,
    format_rate_unit,
    get_event_noun,
)
from napari_cellfate.hazard.settings import HazardSettings

WEAK_EVIDENCE = {
    "borderline": " The evidence is borderline.",
    "none": " There is no evidence of an effect.",
}


def describe_separations(summary: Summary, is_included: Callable[[str], bool] = bool) -> list[str]:
    """Return a sentence for each perfect predictor whose feature `is_included`."""
    separations = (Separation(**fields) for fields in summary["separations"])
    return [_describe_separation(s, summary) for s in separations if is_included(s.feature)]


def _describe_separation(separation: Separation, summary: Summary) -> str:
    condition = f"{separation.name} is {' or '.join(separation.values)}"
    expected = f"where the average rate would give {format_number(separation.expected_events)}"
    if separation.is_certain:
        return (
            f"The event is certain where {condition}: it follows all {separation.row_count:,} "
            f"such rows, {expected}. The other effects are not adjusted for {separation.name}."
        )
    noun = get_event_noun(summary)
    subject = f"The {noun}" if "→" in noun else format_initial_capital(noun)
    return (
        f"{subject} occur only where {condition}: there are none in "
        f"the other {separation.row_count:,} rows, {expected}."
    )


def _describe_change(row: Any, summary: Summary) -> str:
    """Return the predicate that states the `weight`, `low` and `high` of `row`."""
    values = np.array([row.weight, row.low, row.high])
    if LINKS[summary["link"]].is_log_scale:
        values = np.exp(values.clip(max=700))
        digits = int(np.clip(1 - np.floor(np.log10(abs(values[0] - 1) + 1e-12)), 2, 6))
        weight, low, high = (f"{value:.{digits}f}" for value in values)
        change = f"goes with {weight} times the rate of {get_event_noun(summary)}"
    else:
        verb, values = ("adds", values) if row.weight >= 0 else ("removes", -values[[0, 2, 1]])
        weight, low, high = map(format_number, values)
        change = f"{verb} {weight} {format_rate_unit(summary)}"
    return change + ("" if np.isnan(row.low) else f" (95% interval {low} to {high})")


def describe_effect(row: Any, summary: Summary, tables: Tables) -> str:
    """Return the sentence on the weight of the coefficient `row`, with any weak evidence."""
    return _describe_weight(row, summary, tables) + WEAK_EVIDENCE.get(row.evidence, "")


def _describe_weight(row: Any, summary: Summary, tables: Tables) -> str:
    record = get_effect_record(summary, row.feature)
    if record.kind == "level":
        return f"{record.name}, against {record.reference}, {_describe_change(row, summary)}."
    step = record.step
    if record.kind == "interaction":
        combination = "product" if LINKS[summary["link"]].is_log_scale else "sum"
        return (
            f"Beyond the {combination} of their own effects, the interaction {record.name} "
            f"{_describe_change(row, summary)} for each {step}, measured from their means."
        )
    curve = _get_curve(row.feature, tables)
    if record.kind == "kernel" and len(curve):
        return (
            f"On average, each {step} {_describe_change(row, summary)}, but the response is curved."
        )
    if record.kind == "kernel" or row.feature.partition("@")[0] in step:
        return f"Each {step} {_describe_change(row, summary)}."
    line = f"{'hour' if step == 'h' else step} of {row.feature} {_describe_change(row, summary)}."
    if curve.empty:
        return f"Each {line}"
    match find_turning_point(row, summary, tables):
        case ("peak", location):
            return f"The rate rises with {row.feature} to a peak near {location}, then falls."
        case ("low", location):
            return f"The rate falls with {row.feature} to a low near {location}, then rises."
    return f"On average, each {line}"


def _get_curve(feature: str, tables: Tables) -> pd.DataFrame:
    """Return the points of the curve of `feature`, or none unless it differs from a line."""
    smooth = tables.get("smooth", pd.DataFrame(columns=["feature", "curved"]))
    return smooth[(smooth["feature"] == feature) & smooth["curved"]].reset_index(drop=True)


def find_turning_point(
    row: Any, summary: Summary, tables: Tables
) -> tuple[Literal["peak", "low"], str] | None:
    """Return the kind and location of an extremum that differs from the curve on both sides."""
    if row.kind != "curve" or (curve := _get_curve(row.feature, tables)).empty:
        return None
    step = get_effect_record(summary, row.feature).step
    unit = "frames" if step == "frame" else step.partition("unit of")[0]
    peak, low = curve["effect"].idxmax(), curve["effect"].idxmin()
    for index in (peak, low):
        differs = (curve["high"] < curve["low"][index]) | (curve["low"] > curve["high"][index])
        if differs[:index].any() and differs[index:].any():
            return "peak" if index == peak else "low", format_number(curve["at"][index], unit)
    return None


def describe_ranges(settings: HazardSettings, summary: Summary, tables: Tables) -> list[str]:
    """Return a sentence for each interaction range whose interval ends inside the outer ring."""
    outer_radius, unit = (settings.ring_width or 1) * settings.rings, summary["length_unit"]
    ranges = tables.get("range", pd.DataFrame(columns=["feature", "high"]))
    return [
        f"The range of {row.feature} is about {format_number(row.radius, unit)} "
        f"(95% interval {format_number(row.low)} to {format_number(row.high)})."
        for row in ranges[ranges["high"] < outer_radius].itertuples()
    ]


def describe_contrasts(summary: Summary, tables: Tables) -> list[str]:
    """Return a sentence for each contrast between conditions, or across a treatment."""
    lines = []
    for row in tables.get("conditions", pd.DataFrame()).itertuples():
        values, higher = np.array([row.weight, row.low, row.high]), row.weight >= 0
        values = values if higher else -values[[0, 2, 1]]
        is_ratio = LINKS[summary["link"]].is_log_scale
        size, low, high = (
            format_number(np.exp(min(value, 700)) if is_ratio else value, digits=2)
            for value in values
        )
        direction = "higher" if higher else "lower"
        if is_ratio:
            change = f"{size}-fold {direction}"
        else:
            fraction, unit = values[0] / summary["mean_rate"], summary["time_unit"]
            change = f"{direction} by {fraction:.0%} of its mean, or {size} per {unit}"
        if np.isnan(row.low):
            evidence = f", from {row.compared_by}. An interval needs at least two on each side"
        else:
            evidence = f" (95% interval {low} to {high}; {row.compared_by})"
        if row.low < 0 < row.high:
            evidence += ", which may be chance"
        lines.append(f"For {row.contrast}, at equal features, the rate is {change}{evidence}.")
    return lines
