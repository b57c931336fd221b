"""The verdict of a hazard fit, and the order of its sentences."""

from typing import Any

import numpy as np
import pandas as pd

from napari_cellfate.common.errors import format_list
from napari_cellfate.common.number_format import format_number
from napari_cellfate.common.result import Outline
from napari_cellfate.hazard.narrative import findings
from napari_cellfate.hazard.narrative.checks import list_bookkeeping, list_checks
from napari_cellfate.hazard.narrative.hidden_causes import (
    describe_hidden_causes,
    explain_clustering,
    list_imitated_features,
)
from napari_cellfate.hazard.narrative.phrases import (
    Summary,
    Tables,
    format_initial_capital,
    get_event_noun,
    get_feature_phrase,
)
from napari_cellfate.hazard.narrative.ranking import (
    describe_fold_change,
    describe_fold_range,
    rank_effects,
)
from napari_cellfate.hazard.settings import HazardSettings

DOUBTS = {
    "weak": "the evidence is weak",
    "link": "the evidence depends on whether effects add or multiply",
    "other features": "it cannot be told apart from other features",
    "random effects": "a shared place or ancestry explains it about as well",
    "inclusion": "too few resamples select it",
}
ASSOCIATION_CAVEAT = "These are associations. They do not show what causes what."


def build_hazard_outline(settings: HazardSettings, summary: Summary, tables: Tables) -> Outline:
    """Return the verdict, findings, checks and bookkeeping. Only strong evidence is a finding."""
    effects = rank_effects(settings, summary, tables)
    strong = effects[(effects["evidence"] == "strong") & effects["selected"].astype(bool)]
    separations = findings.describe_separations(summary)
    clustering, contrasts = (
        explain_clustering(summary),
        findings.describe_contrasts(summary, tables),
    )
    if settings.hypothesis:
        verdict = _describe_hypothesis(settings, effects, summary, tables)
    elif separations:
        verdict = separations[0]
    elif len(strong):
        verdict = _describe_strongest(strong, summary, tables)
    elif clustering:
        verdict = clustering
    else:
        verdict = f"No feature goes reliably with the rate of {get_event_noun(summary)}."
    # The comparison of two conditions is the purpose of such an experiment.
    if len(contrasts) == 1 and not settings.hypothesis:
        verdict = f"{verdict} {contrasts.pop()}"
    stated = effects if not (settings.selection or settings.hypothesis) else strong
    stated = pd.concat([effects[effects["is_hypothesis"]], stated]).drop_duplicates("feature")
    lines = [*separations, clustering, *contrasts]
    lines += describe_hidden_causes(summary)
    lines += findings.describe_ranges(settings, summary, tables)
    for row in stated.itertuples():
        fold = ""
        # The verdict has the first row. A curve that turns may have no net change to state.
        has_change = row.fold_low > 1 or row.fold_high < 1
        if row.evidence == "strong" and row.Index > 0 and has_change:
            fold = f"{describe_fold_change(row, summary, subject='The rate')}. "
        lines.append(fold + findings.describe_effect(row, summary, tables))
    if "rate_factor" in tables["movies"]:
        low, high = map(format_number, summary["rate_factors"])
        lines.append(
            f"The effects are averages. Rates and effects range from {low} to {high} times these, "
            "between movies or across a treatment."
        )
    lines = [line for line in lines if line not in verdict]
    return Outline(
        verdict,
        [*lines, *_describe_other_candidates(settings, summary), ASSOCIATION_CAVEAT],
        list_checks(settings, summary, tables),
        list_bookkeeping(settings, summary, tables),
    )


def _describe_size(row: Any, summary: Summary, tables: Tables) -> str:
    """Return the fold change of `row` with any turning point, or else its weight."""
    if np.isnan(row.fold_change):
        return findings.describe_effect(row, summary, tables)
    text = f"{format_initial_capital(describe_fold_change(row, summary))}."
    if turn := findings.find_turning_point(row, summary, tables):
        text += f" It is {'highest' if turn[0] == 'peak' else 'lowest'} near {turn[1]}."
    return text


def _describe_strongest(strong: pd.DataFrame, summary: Summary, tables: Tables) -> str:
    first, *_ = strong.itertuples()
    others = dict.fromkeys(name for name in strong["candidate"] if name != first.candidate)
    phrases = " and ".join(format_list(map(get_feature_phrase, others)).rsplit(", ", 1))
    return _describe_size(first, summary, tables) + f" It also goes with {phrases}." * bool(others)


def _describe_hypothesis(
    settings: HazardSettings, effects: pd.DataFrame, summary: Summary, tables: Tables
) -> str:
    separations = findings.describe_separations(summary, settings.is_hypothesis)
    if separations:
        return f"Yes, they are associated. {separations[0]}"
    row = next(effects[effects["is_hypothesis"]].itertuples(), None)
    if row is None:
        return f"The effect of {settings.hypothesis} could not be estimated. See the checks."
    if row.evidence == "strong":
        return f"Yes, they are associated. {_describe_size(row, summary, tables)}"
    if row.evidence == "borderline":
        doubt = DOUBTS[summary["doubts"].get(row.candidate, "weak")]
        return f"Possibly, but {doubt}. {_describe_size(row, summary, tables)}"
    is_imitated = row.candidate in list_imitated_features(summary) and not summary["selected"]
    if is_imitated and (text := explain_clustering(summary)):
        return f"There is no evidence of it. {text}"
    low, high = (format_number(value, digits=2) for value in (row.fold_low, row.fold_high))
    return (
        f"There is no evidence of it. The rate of {get_event_noun(summary)} is multiplied by "
        f"between {low} and {high} (95% interval) {describe_fold_range(row)}."
    )


def _describe_other_candidates(settings: HazardSettings, summary: Summary) -> list[str]:
    """Return the sentences on the candidates without strong evidence, or on the confounders."""
    if settings.hypothesis:
        confounders = [name for name in summary["candidates"] if not settings.is_hypothesis(name)]
        return [f"The test is adjusted for {format_list(confounders, 20) or 'no other feature'}."]
    if not settings.selection:
        return []
    doubts = summary["doubts"]
    lines = [
        f"Borderline, and so no finding: {name}, as {DOUBTS[doubt]}."
        for name, doubt in doubts.items()
    ]
    if rest := [n for n in summary["candidates"] if n not in [*summary["selected"], *doubts]]:
        names = format_list(rest, 20)
        lines.append(f"No evidence for: {names}. That is no proof that they do not matter.")
    return lines
