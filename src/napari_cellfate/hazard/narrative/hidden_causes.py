"""The random effects and the marker delay, as findings and as methods."""

import math
from typing import Any

from napari_cellfate.common.number_format import format_number
from napari_cellfate.hazard.hidden.hyperparameters import MIN_GAIN
from napari_cellfate.hazard.settings import HazardSettings

INTERDECILE_SDS = 2.563
"""The distance between the 10th and 90th percentiles of a normal distribution."""
MIN_SHARED_DECISIONS = 0.1
"""A delay explains clustering only if this fraction of the onsets repeat a relative's decision."""
SAME_EVENT_FEATURES = {
    "division": ("recent-divisions",),
    "disappearance": ("recent-disappearances",),
}
STATE_FEATURES = ("state-neighbours", "unrelated-state-neighbours", "recent-onsets")
VERBS = {"division": "divide", "disappearance": "disappear"}


def describe_hidden_causes(summary: dict[str, Any]) -> list[str]:
    """Return a sentence on the size of each hidden cause that the model has."""
    lines = []
    time_unit = "frames" if summary["time_unit"] == "frame" else summary["time_unit"]
    if sd := summary["spatial_sd"]:
        size = format_number(summary["spatial_range"], summary["length_unit"], digits=2)
        lines.append(
            f"The rate differs {_format_spread(sd)} between places, in patches about {size} across."
        )
    if sd := summary["lineage_sd"]:
        if summary["lineage_correlation"] is None:
            lines.append(
                f"The rate differs {_format_spread(sd)} between cells, for a lasting reason."
            )
        else:
            lines.append(
                f"The rate differs {_format_spread(sd)} between cells, for an inherited reason."
            )
    if delay := summary["marker_delay"]:
        source = "as given"
        if interval := summary["marker_delay_interval"]:
            source = "95% interval {} to {}".format(*map(format_number, interval))
        lines.append(
            f"The marker shows about {format_number(delay, time_unit)} after the decision "
            f"({source}). The effects are those at the decision, from the "
            f"{summary['events_after_delay']:,} events whose decision was made during observation."
        )
    return lines


def list_imitated_features(summary: dict[str, Any]) -> tuple[str, ...]:
    """Return the features that count the same event among a cell's neighbours."""
    return SAME_EVENT_FEATURES.get(summary["event"], STATE_FEATURES)


def explain_clustering(summary: dict[str, Any]) -> str:
    """Return the verdict on neighbours if hidden causes explain their likeness, or else ""."""
    shared = ["a place"] * bool(summary["spatial_sd"])
    if summary["lineage_sd"] and summary["lineage_correlation"] is not None:
        shared.append("an ancestor")
    elif summary.get("shared_decisions", 0) >= MIN_SHARED_DECISIONS:
        shared.append("a decision that their ancestor made")
    evidence = summary["evidence"]
    grades = {evidence[name] for name in list_imitated_features(summary) if name in evidence}
    if not shared or not grades or "strong" in grades:
        return ""
    is_certain = grades == {"none"}
    strength = "no evidence" if is_certain else "only borderline evidence"
    verb = VERBS.get(summary["event"], "change")
    # A feature with strong evidence, such as density, can make neighbours alike as well.
    extent = " partly" * bool(summary["selected"]) if is_certain else ", perhaps"
    return (
        f"Neighbours {verb} together{extent} because they share "
        f"{' and '.join(shared)}; there is {strength} that they influence each other in this."
    )


def _format_spread(sd: float) -> str:
    """Format the ratio of the 90th to the 10th percentile of a log-normal factor."""
    return f"{format_number(math.exp(INTERDECILE_SDS * sd), digits=2)}-fold"


def describe_hidden_cause_methods(settings: HazardSettings, summary: dict[str, Any]) -> list[str]:
    """Return the methods sentences on the hidden causes that were considered."""
    parts = []
    if settings.random_effects == "auto" and settings.allows_hidden_causes:
        kept = [
            f"the {name} (SD {format_number(summary[key], digits=2)})"
            for name, key in (("field", "spatial_sd"), ("inherited factor", "lineage_sd"))
            if summary[key]
        ]
        parts.append(
            "Two random effects on the log rate were considered: a spatial Gaussian Markov "
            "field for each movie, and an inherited factor, first-order autoregressive down the "
            "lineage. Each was kept if it raised a variational bound on the log marginal "
            f"likelihood by {MIN_GAIN:g}: {' and '.join(kept) or 'neither'} "
            f"{'were' if len(kept) > 1 else 'was'}. Tests of neighbour features allowed their "
            "variances to change under the null hypothesis."
        )
    if delay := summary["marker_delay"]:
        source = "given by the user"
        if summary["marker_delay_interval"]:
            source = "estimated by a hidden Markov model on the lineage trees"
        parts.append(
            f"The marker followed the decision by a gamma-distributed delay of shape "
            f"{summary['marker_delay_stages']} and mean "
            f"{format_number(delay, summary['time_unit'])}, {source}. Features were averaged "
            "over that delay along each line of descent, and rows were weighted so that a "
            "decision shared by relatives counted once."
        )
    elif summary["marker_delay_identified"]:
        parts.append("A hidden Markov model on the lineage trees found no delay of the marker.")
    return parts
