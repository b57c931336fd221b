"""Convert the contents of an archive in format version 1 to the current format."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np
import pandas as pd

from napari_cellfate.common.result import Result
from napari_cellfate.hazard.effect_record import EffectRecord, find_candidate
from napari_cellfate.hazard.glm.links.registry import LINKS
from napari_cellfate.hazard.inference.fold_changes import FOLD_COLUMNS
from napari_cellfate.hazard.selection.evidence import BORDERLINE_SCORE, STRONG_SCORE
from napari_cellfate.hazard.settings import HazardSettings

PLAIN_MODEL = {"random_effects": "none", "marker_delay": 0}
"""The settings that describe every hazard fit of version 1, which had no hidden causes."""
INHERITANCE_CAVEAT = (
    "The effect of state-neighbours may be inheritance, as relatives lie near each other"
)


def migrate_metadata(contents: dict[str, Any]) -> dict[str, Any]:
    """Return `analysis.json` in the current layout. Its `version` stays that of the file.

    Version 1 held one unnamed result of each kind, which is named after that kind here.
    """
    if contents["version"] > 1:
        return contents
    results = [
        {**saved, "name": kind, "kind": kind, "external_inputs": None}
        | ({"settings": PLAIN_MODEL | saved["settings"]} if kind == "hazard" else {})
        for kind, saved in contents["results"].items()
    ]
    return {**contents, "results": results, "activation_order": list(contents["results"])}


def migrate_result(result: Result[Any]) -> Result[Any]:
    """Return a result of version 1 with the summary keys and columns of a current one.

    No saved value changes. Fold changes need the fitted data, and so are NaN.
    """
    summary, settings = result.summary, result.settings
    if result.kind != "hazard" or "evidence" in summary or "candidates" not in summary:
        return result
    coefficients = result.tables["coefficients"]
    grades = _grade_coefficients(coefficients, settings)
    owners = coefficients["feature"].map(lambda name: find_candidate(name, summary["candidates"]))
    evidence = dict.fromkeys(summary["candidates"], "none")
    for grade in ("borderline", "strong"):
        evidence |= {name: grade for name in owners[grades == grade] if name in evidence}
    if settings.selection:
        evidence |= dict.fromkeys(summary["selected"], "strong")
    effect_unit = LINKS[settings.link].format_effect_unit(summary["time_unit"])
    added = {
        "evidence": evidence,
        "doubts": {name: "weak" for name, grade in evidence.items() if grade == "borderline"},
        "scores": {},
        "spatial_sd": 0.0,
        "lineage_sd": 0.0,
        "marker_delay": 0.0,
        "marker_delay_identified": False,
        "separations": [],
        "smooth_features": _list_smooth_features(settings, summary["candidates"]),
        "searched_kernels": list(result.tables.get("range", {}).get("feature", [])),
        "effects": _build_effect_records(coefficients, effect_unit),
        "recorded_methods": _describe_estimation(settings, summary, "range" in result.tables),
    }
    notes = [_describe_grades(settings), *_describe_inheritance(settings, summary)]
    columns = dict.fromkeys(FOLD_COLUMNS, np.nan) | {"evidence": grades}
    return replace(
        result,
        summary=added | summary | {"notes": [*summary["notes"], *notes]},
        tables=result.tables | {"coefficients": coefficients.assign(**columns)},
    )


def _grade_coefficients(coefficients: pd.DataFrame, settings: HazardSettings) -> pd.Series:
    """Grade each row by whether it was selected or, without selection, by its Wald score."""
    if settings.selection:
        grades = np.where(coefficients["selected"].astype(bool), "strong", "none")
    else:
        margin = (coefficients["high"] - coefficients["low"]) / 2
        scores = BORDERLINE_SCORE * coefficients["weight"].abs() / margin
        conditions = [scores >= STRONG_SCORE, scores >= BORDERLINE_SCORE]
        grades = np.select(conditions, ["strong", "borderline"], "none")
    return pd.Series(grades, coefficients.index).mask(coefficients["kind"] == "baseline")


def _describe_grades(settings: HazardSettings) -> str:
    meaning = "that the feature was selected" if settings.selection else "a Wald p below 0.001"
    return (
        "Version 0.1 made this fit, and computed neither fold changes nor adjusted evidence: "
        f"'strong' means {meaning}. Fit again to get both."
    )


def _list_smooth_features(settings: HazardSettings, candidates: list[str]) -> list[str]:
    """Return the `candidates` to which version 1 fitted a spline."""
    if settings.method == "paper":
        return []
    return [name for name in candidates if name != "state-age" and settings.is_smooth(name)]


def _build_effect_records(coefficients: pd.DataFrame, effect_unit: str) -> list[dict[str, Any]]:
    """Parse the `unit` column into the fields of `EffectRecord`."""
    rows = coefficients[~coefficients["kind"].isin(["baseline", "not estimable"])]
    return [
        asdict(
            EffectRecord(name, kind, reference=unit.partition(", against ")[2])
            if kind == "level"
            else EffectRecord(name, kind, unit.removeprefix(f"{effect_unit} per "))
        )
        for name, kind, unit in rows[["feature", "kind", "unit"]].itertuples(index=False)
    ]


def _describe_inheritance(settings: HazardSettings, summary: dict[str, Any]) -> list[str]:
    """Return the outcome of the second selection, among neighbours from other lineages."""
    if "unrelated_inclusion" not in summary:
        return []
    if (fraction := summary["unrelated_inclusion"]) is None:
        return [f"{INHERITANCE_CAVEAT}. Neighbours from other lineages are too few to tell."]
    selected = f"neighbours from other lineages alone are selected in {fraction:.0%} of resamples."
    if fraction >= settings.inclusion:
        return [f"The effect of state-neighbours is more than inheritance: {selected}"]
    return [f"{INHERITANCE_CAVEAT}: {selected}"]


def _describe_estimation(
    settings: HazardSettings, summary: dict[str, Any], has_ranges: bool
) -> list[str]:
    """Return the methods sentences on the selection and the intervals of version 1."""
    validated = f"{settings.folds}-fold cross-validation and the one-standard-error rule"
    kept = f"Those selected in at least {settings.inclusion:.0%} were refitted on all rows"
    is_lasso = settings.selection and settings.method == "exact"
    if is_lasso:
        likelihood = "the exact" if summary["resampled_exactly"] else "a quadratic expansion of the"
        selection = (
            f"Features were selected in {settings.resamples} bootstrap resamples of "
            f"{summary['resampled_unit']}, by an adaptive lasso on {likelihood} likelihood, with "
            f"{validated}. {kept}, by exact likelihood."
            + " Kernels were penalised on the differences between rings, and the range is the "
            "radius of the best-fitting top hat." * has_ranges
        )
    elif settings.selection:
        selection = (
            f"As in that paper, features and rings were selected in {settings.resamples} bootstrap "
            f"samples with three non-events for each event, by a Poisson lasso with {validated}. "
            f"{kept}."
        )
    else:
        objective = "the Poisson approximation" if settings.method == "paper" else "likelihood"
        selection = f"All the features were fitted, without selection, by maximising {objective}."
    intervals = (
        f"95% intervals use standard errors clustered in {summary['resampled_groups']} groups of "
        f"{summary['resampled_unit']}"
        f"{', widened by repeating the selection in each resample' * is_lasso}."
    )
    repeated = summary.get("unrelated_inclusion") is not None
    return [
        selection,
        intervals,
        *["The selection was repeated with the state of unrelated neighbours only."] * repeated,
    ]
