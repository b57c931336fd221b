"""The effects of a fit, ranked by their evidence and fold change."""

from typing import Any

import numpy as np
import pandas as pd

from napari_cellfate.common.number_format import format_number
from napari_cellfate.hazard.effect_record import find_candidate
from napari_cellfate.hazard.narrative.phrases import (
    PLURAL_FEATURES,
    Summary,
    Tables,
    get_event_noun,
    get_feature_phrase,
)
from napari_cellfate.hazard.risk.table import UNKNOWN_INDICATORS
from napari_cellfate.hazard.settings import HazardSettings

GRADE_ORDER = {"strong": 0, "borderline": 1, "none": 2}


def rank_effects(settings: HazardSettings, summary: Summary, tables: Tables) -> pd.DataFrame:
    """Return the estimated rows of `coefficients`, with `candidate` and `is_hypothesis` added.

    Any hypothesis comes first, then stronger evidence. Within a grade, rows whose own interval
    excludes zero come first, and then larger fold changes.
    """
    table = tables["coefficients"]
    is_indicator = table["feature"].str.startswith(tuple(UNKNOWN_INDICATORS.values()))
    is_estimated = table["low"].notna() | table["selected"].astype(bool)
    table = table[(table["kind"] != "baseline") & is_estimated & ~is_indicator]
    candidates = [find_candidate(name, summary["candidates"]) for name in table["feature"]]
    is_hypothesis = np.array([settings.is_hypothesis(name) for name in candidates], bool)
    with np.errstate(divide="ignore"):
        size = np.nan_to_num(np.abs(np.log(table["fold_change"].to_numpy(float))))
    spans_zero = ((table["low"] < 0) & (table["high"] > 0)).to_numpy()
    grade = table["evidence"].map(GRADE_ORDER).to_numpy(float)
    order = np.lexsort((-size, spans_zero, grade, ~is_hypothesis))
    table = table.assign(candidate=candidates, is_hypothesis=is_hypothesis)
    return table.iloc[order].reset_index(drop=True)


def is_at_floor(row: Any, value: str = "change") -> bool:
    """Return whether the fold `value` ("change", "low" or "high") of `row` is only a bound."""
    return isinstance(row.fold_floor, str) and value in row.fold_floor.split(",")


def describe_fold_change(row: Any, summary: Summary, *, subject: str = "") -> str:
    """Return a clause such as "the rate of onsets rises 3-fold (…) as age goes from 2 to 9 h"."""
    rises = row.fold_change >= 1
    size, near, far = (
        format_number(value if rises else 1 / value, digits=2)
        for value in (row.fold_change, *(row.fold_low, row.fold_high)[:: 1 if rises else -1])
    )
    change = f"{'rises' if rises else 'falls'} {'more than ' * is_at_floor(row)}{size}-fold"
    if row.fold_low < 1 < row.fold_high:
        change += " (an uncertain size: the 95% interval includes 1)"
    elif not np.isnan(row.fold_low) and not is_at_floor(row, "low" if rises else "high"):
        is_open = is_at_floor(row, "high" if rises else "low")
        change += f" (95% interval {near} {'or more' if is_open else f'to {far}'})"
    subject = subject or f"the rate of {get_event_noun(summary)}"
    return f"{subject} {change} {describe_fold_range(row)}"


def describe_fold_range(row: Any) -> str:
    """Return the clause that states the two values between which `row.fold_change` applies."""
    phrase = get_feature_phrase(row.feature)
    if row.kind == "interaction":
        return f"with the interaction {row.feature}, {row.fold_range}"
    if row.kind == "level":
        return f"as {get_feature_phrase(row.candidate)} changes {row.fold_range}"
    if row.kind == "kernel":
        counts, _, radius = row.fold_range.partition(" within ")
        counted = "neighbours" if row.feature == "density" else phrase
        return f"as the number of {counted} within {radius} goes {counts}"
    return f"as {phrase} {'go' if row.feature in PLURAL_FEATURES else 'goes'} {row.fold_range}"
