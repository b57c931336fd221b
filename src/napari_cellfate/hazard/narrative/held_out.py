"""The accuracy of a fit on held-out lineages, as a finding and as a method."""

from collections.abc import Mapping
from typing import Any

from napari_cellfate.common.number_format import format_number


def describe_held_out_score(summary: Mapping[str, Any]) -> list[str]:
    """Return the sentence on `summary["held_out"]`, which format version 1 did not save."""
    if not (score := summary.get("held_out")):
        return []
    verdict = "better than" if score["low"] > 0 else "no better than"
    gain, low, high = (format_number(score[key], digits=2) for key in ("gain", "low", "high"))
    return [
        f"On held-out {summary['resampled_unit']} the model predicts {verdict} a constant rate: "
        f"it gains {gain} in log likelihood per event (95% interval {low} to {high}), and ranks "
        f"a row with an event above one without in {score['concordance']:.0%} of pairs."
    ]


def describe_held_out_method(summary: Mapping[str, Any]) -> list[str]:
    """Return the methods sentence on `summary["held_out"]`."""
    if not (score := summary.get("held_out")):
        return []
    return [
        f"Predictive accuracy was the log likelihood in {score['folds']}-fold cross-validation by "
        f"{summary['resampled_unit']}, without random effects, against a constant rate for each "
        "baseline; each fold's weights were one Newton step from the full fit."
    ]
