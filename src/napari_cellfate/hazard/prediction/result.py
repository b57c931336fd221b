"""The result of a prediction."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from napari_cellfate.common.errors import format_list
from napari_cellfate.common.number_format import format_number
from napari_cellfate.common.result import Check, Outline, Result
from napari_cellfate.hazard.narrative.held_out import describe_held_out_score
from napari_cellfate.hazard.prediction.settings import PredictionSettings

MAX_FLAGGED_FRACTION = 0.05
"""The range check passes if no more of the rows are outside the fitted range."""


@dataclass(frozen=True, eq=False)
class PredictionResult(Result[PredictionSettings]):
    """The result of `predict_events`.

    Attributes
    ----------
    settings : PredictionSettings
        The horizon and the scaled features.
    summary : dict
        The means, the `rate_ratio` under scaling, the counts outside the fitted range, and notes.
    tables : dict of str to pandas.DataFrame
        `predictions` and, under scaling, `response`: the mean rate's ratio at other factors.
    """

    kind = "prediction"
    title = "Prediction"
    settings_type = PredictionSettings
    reported = ("response",)
    exported = ("predictions", "response")

    @property
    def predictions(self) -> pd.DataFrame:
        """The `rate` and `probability` of each detection at risk, after any scaling."""
        return self.tables["predictions"]

    @property
    def question(self) -> str:
        """The question that the result answers."""
        if self.summary["scale"]:
            return f"{self._event_label}: what if {self._format_scale()}?"
        return f"{self._event_label}: which cells, within {self.horizon_label}?"

    @property
    def horizon_label(self) -> str:
        """The horizon with its unit, such as "6 h"."""
        return self._format_time(self.settings.horizon)

    def get_detection_values(
        self, movie: int, what: Literal["probability", "rate"] = "probability"
    ) -> np.ndarray:
        """Return a prediction for each detection of a movie.

        Parameters
        ----------
        movie : int
            The index of the movie in the prediction.
        what : {"probability", "rate"}
            The column of `predictions`.

        Returns
        -------
        numpy.ndarray
            Shape (detections,); NaN where the detection is not at risk.
        """
        rows = self.tables["rows"]
        is_selected = (rows["movie_index"] == movie).to_numpy()
        values = np.full(self.summary["detections"][movie], np.nan)
        values[rows["detection"][is_selected]] = self.predictions[what][is_selected]
        return values

    def build_outline(self) -> Outline:
        """Return the mean prediction or its change, the assumptions, and the checks."""
        summary = self.summary
        probability = _format_percentage(summary["mean_probability"])
        verdict = (
            f"The model gives a cell at risk a mean probability of {probability} within "
            f"{self.horizon_label}."
        )
        if summary["scale"]:
            ratio, low, high = (
                format_number(np.nan if value is None else value, digits=2)
                for value in summary["rate_ratio"].values()
            )
            verdict = (
                f"If {self._format_scale()}, the model expects {ratio} times the rate (95% "
                f"interval {low} to {high}). The mean probability within {self.horizon_label} "
                "goes from "
                f"{_format_percentage(summary['unscaled_mean_probability'])} to {probability}."
            )
        findings = [
            "This is the model's association. It does not show what an intervention would do.",
            *self._describe_assumptions(),
        ]
        rate = format_number(summary["mean_rate"], f"per {summary['time_unit']}")
        bookkeeping = [
            f"There are {summary['at_risk']:,} rows at risk, with a mean rate of {rate}. The model "
            f"was fitted to {format_list(summary['fitted_movies'], 3)}.",
            *summary.get("state_calling", {}).get("sentences", []),
            *summary["notes"],
        ]
        return Outline(verdict, findings, self._list_checks(), bookkeeping)

    def sentences(self) -> list[str]:
        """Return the findings and their caveats as sentences."""
        return self.build_outline().to_sentences()

    def methods(self) -> str:
        """Return a methods paragraph that describes what was run."""
        parts = [
            f"A hazard model of the event {self._event_label}, fitted with napari-cellfate, gave "
            "the rate λ of each cell at risk from the same and earlier frames. The probability "
            f"within {self.horizon_label} was 1 − exp(−∫λ dt).",
            *self._describe_assumptions(),
        ]
        if self.summary["scale"]:
            parts.append(
                "The 95% interval of the ratio of mean rates came from the cluster-robust "
                "covariance of the weights, by the delta method."
            )
        return " ".join(parts)

    @property
    def _event_label(self) -> str:
        event, origin = self.summary["event"], self.summary["origin"]
        return str(
            event if "→" in event else f"{origin} → {event}" if origin else event.capitalize()
        )

    def _format_time(self, value: float) -> str:
        unit = self.summary["time_unit"]
        return format_number(value, "frames" if unit == "frame" and value != 1 else unit)

    def _format_scale(self) -> str:
        factors = self.summary["scale"].items()
        return " and ".join(f"{name} were {format_number(k)} times as high" for name, k in factors)

    def _describe_assumptions(self) -> list[str]:
        summary, clocks = self.summary, self.summary["clocks"]
        advancing = f", apart from {format_list(clocks)}, which advance" if clocks else ""
        lines = [
            f"Over the horizon the features keep their present values{advancing}, and no other "
            "event, such as a division, comes first."
        ]
        if summary["scale"]:
            lines.append("Scaling leaves every other feature as it is, even one that would follow.")
        if summary["random_effect_sd"]:
            lines.append(
                "The fit found that rates differ between places or lineages. Those factors are "
                "known only from later frames, so each prediction is the average over them."
            )
        if delay := summary["marker_delay"]:
            lines.append(
                "The event is the marker's showing. Its rate follows the features of about "
                f"{self._format_time(delay)} earlier."
                + " Those are scaled too."
                * bool(summary["scale"])
            )
        return lines

    def _list_checks(self) -> list[Check]:
        summary = self.summary
        flagged, total = summary["flagged_rows"], summary["at_risk"]
        detail = "Every row is within the range of the fitted data."
        if flagged:
            counts = (f"{name}, {count:,}" for name, count in summary["outside_range"].items())
            detail = (
                f"{flagged:,} of {total:,} rows are outside the range of the fitted data, and so "
                f"are extrapolated: {'; '.join(counts)}."
            )
        overruns = summary["clock_overruns"]
        checks = [
            Check("Range", flagged <= MAX_FLAGGED_FRACTION * total, detail),
            Check("Held-out", summary["held_out"]["low"] > 0, describe_held_out_score(summary)[0]),
        ]
        if overruns:
            detail = (
                f"In {overruns:,} rows the horizon reaches past the longest fitted time or age, "
                "where a trend is continued as a line."
            )
            checks.append(Check("Horizon", overruns <= total / 2, detail))
        if weak := [name for name, grade in summary["evidence"].items() if grade != "strong"]:
            detail = f"The fit has no strong evidence that the rate goes with {format_list(weak)}."
            checks.append(Check("Evidence", False, detail))
        return checks


def _format_percentage(fraction: float) -> str:
    return f"{format_number(100 * fraction, digits=2)}%"
