"""The methods paragraph of a hazard fit."""

import pandas as pd

from napari_cellfate.common.errors import format_list
from napari_cellfate.common.number_format import format_number
from napari_cellfate.hazard.design.separation import SEPARATION_LEVEL
from napari_cellfate.hazard.glm.links.registry import LINKS
from napari_cellfate.hazard.narrative.checks import get_state_calling_sentences
from napari_cellfate.hazard.narrative.held_out import describe_held_out_method
from napari_cellfate.hazard.narrative.hidden_causes import describe_hidden_cause_methods
from napari_cellfate.hazard.narrative.phrases import Summary, Tables
from napari_cellfate.hazard.selection.registry import METHODS
from napari_cellfate.hazard.settings import HazardSettings


def describe_methods(settings: HazardSettings, summary: Summary, tables: Tables) -> str:
    """Return a paragraph that describes the steps that produced `summary` and `tables`."""
    length = summary["length_unit"]
    form = METHODS[settings.method].get_model_form(LINKS[settings.link])
    parts = [
        f"The association between the rate of the event ({summary['event']}) and each cell's "
        f"features ({', '.join(summary['candidates']) or 'none'}) was estimated with "
        "napari-cellfate, after Strasser et al. (2015, BMC Syst Biol 9:61).",
        f"The data were {summary['at_risk']:,} cell-frames at risk, with {summary['events']:,} "
        f"events, from {len(summary['movies'])} movie{'s' * (len(summary['movies']) > 1)}. "
        "Features used the same and earlier frames only. The probability of an event in an "
        f"interval Δt was 1 − exp(−λΔt), with λ = {form.link.formula}.",
    ]
    if settings.hypothesis:
        parts.append(
            f"The hypothesis concerned {settings.hypothesis}; any other features were confounders."
        )
    parts += get_state_calling_sentences(summary)
    if separations := summary["separations"]:
        names = format_list(dict.fromkeys(separation["name"] for separation in separations))
        parts.append(
            f"A category with no events, or with only events, was reported from its counts if a "
            f"constant rate gave it a probability below {SEPARATION_LEVEL:g} ({names})."
        )
    if (tables["coefficients"]["kind"] == "not estimable").any():
        parts.append("Rows in a category without events were excluded from the regression.")
    if len(tables["kernel"]):
        parts.append(
            f"Neighbours were counted in {settings.rings} ring{'s' * (settings.rings > 1)} of "
            f"{settings.ring_width:g} {length}."
        )
    if any(name.startswith("recent-") for name in summary["candidates"]):
        parts.append(f"Recent events were those of the last {settings.window} frames.")
    if margin := tables["movies"]["margin"].max():
        bound = "up to " * (tables["movies"]["margin"].nunique() > 1)
        parts.append(
            f"Cells within {bound}{format_number(margin, length)} of the edge were not at risk."
        )
    if summary["scaled_rows"]:
        parts.append("Counts in rings that crossed the edge were divided by the fraction in view.")
    if curved := summary["smooth_features"]:
        parts.append(
            f"Natural cubic splines, shrunk towards a line by marginal likelihood, described "
            f"the response to {', '.join(curved)}."
        )
    if settings.per_frame_baseline:
        parts.append("Each frame of each movie had its own baseline.")
    elif len(summary["movies"]) > 1:
        parts.append("Each movie had its own baseline, weakly shrunk towards a common one.")
    if "rate_factor" in tables["movies"]:
        parts.append("The rate of each movie, before and after any treatment, had its own factor.")
    parts += describe_hidden_cause_methods(settings, summary)
    # A result of an earlier version carries the description of its own procedure.
    parts += summary.get("recorded_methods") or _describe_estimation(settings, summary, tables)
    if (tables["coefficients"]["kind"] == "interaction").any():
        parts.append(
            "An interaction was the product of two centred features. It was tested under this "
            "link only, with both main effects in the model."
        )
    parts += describe_held_out_method(summary)
    if "conditions" in tables:
        parts += _describe_contrast_methods(tables["conditions"])
    if summary["sister_p"] is not None:
        parts.append(
            f"Resemblance within {summary['sister_pairs']:,} pairs of sisters was tested, "
            "one-sided, from the products of their martingale residuals."
        )
    return " ".join([*parts, f"The random seed was {settings.seed}."])


def _describe_estimation(settings: HazardSettings, summary: Summary, tables: Tables) -> list[str]:
    """Return the sentences on the selection, the evidence and the intervals."""
    method, unit, parts = METHODS[settings.method], summary["resampled_unit"], []
    if any(pd.notna(fraction) for fraction in summary["inclusion"].values()):
        parts.append(method.describe_selection(settings, summary))
    else:
        parts.append(
            f"All the features were fitted, without selection, by maximising {method.objective}."
        )
    if summary["scores"]:
        parts.append(_describe_evidence(settings))
    if "range" in tables or summary["searched_kernels"]:
        parts.append(
            "Kernels were penalised on the differences between rings, and the range is the radius "
            "of the best-fitting top hat."
        )
    if tables["coefficients"]["low"].notna().any():
        parts.append(
            f"95% intervals use standard errors clustered in {summary['resampled_groups']} groups "
            f"of {unit}"
            + ", widened for kernels by repeating the search for their shape in each resample"
            * bool(summary["searched_kernels"])
            + "."
        )
    return parts


def _describe_evidence(settings: HazardSettings) -> str:
    """Return the sentences on how the evidence for each feature was graded."""
    both_links = settings.allows_hidden_causes and not settings.per_frame_baseline
    others = "the other features with p < 0.05" if settings.selection else "all other features"
    return (
        "Each feature had a Wald test (with few events, also a score test), adjusted for "
        f"{others} and for any search over radii and curves"
        + ", under both the additive and the multiplicative link, whose normal scores were "
        "combined by their geometric mean"
        * both_links
        + ". Evidence was called strong at p < 0.001"
        + ", if p < 0.01 under each link" * both_links
        + " and p < 0.05 given all candidates" * settings.selection
        + ", and otherwise borderline at p < 0.05."
    )


def _describe_contrast_methods(contrasts: pd.DataFrame) -> list[str]:
    """Return one sentence for the `contrasts` with a t interval, and one for those without."""
    templates = {
        True: "Conditions were compared by t intervals on the baselines of {}.",
        False: "Differences between the baselines of {} were estimated without an interval.",
    }
    return [
        templates[bool(has_interval)].format(format_list(rows["compared_by"].unique()))
        for has_interval, rows in contrasts.groupby(contrasts["low"].notna())
    ]
