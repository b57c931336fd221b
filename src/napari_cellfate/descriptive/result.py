"""The result of describing the states."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from napari_cellfate.common.errors import format_list
from napari_cellfate.common.number_format import format_number
from napari_cellfate.common.result import Outline, Result
from napari_cellfate.descriptive.settings import DescriptionSettings

ALL_CELLS = "all cells"
"""The condition of movies that have none."""
MAX_VERDICT_ITEMS = 6


@dataclass(frozen=True, eq=False)
class DescriptionResult(Result[DescriptionSettings]):
    """The result of `describe_states`.

    Attributes
    ----------
    settings : DescriptionSettings
        The settings of the run.
    summary : dict
        The states in their order, the units of time and length, and each condition's independent
        units.
    tables : dict of str to pandas.DataFrame
        `stays`, `fractions`, `dwell`, `dwell_summary`, `incidence`, `rates`, `replicate_rates`,
        `aligned`, `relatives` and `correlations`. One that would be empty is absent.
    """

    kind = "description"
    title = "Description"
    settings_type = DescriptionSettings
    reported = ("dwell_summary", "rates", "correlations")
    exported = (
        *reported,
        *("stays", "fractions", "dwell", "incidence", "replicate_rates", "aligned", "relatives"),
    )

    @property
    def stays(self) -> pd.DataFrame:
        """One row for each stay of a cell in a state."""
        return self.tables["stays"]

    @property
    def question(self) -> str:
        """The question that the result answers."""
        return "How long do cells stay in each state?"

    def build_outline(self) -> Outline:
        """Return the median dwell times, then their intervals and the relatives' correlations."""
        dwell, correlations = map(self._list_rows, ("dwell_summary", "correlations"))
        medians = [
            f"{self._format_time(row.median)} in {_format_group(row)}"
            for row in dwell
            if np.isfinite(row.median)
        ]
        verdict = (
            f"The median stay is {format_list(medians, MAX_VERDICT_ITEMS)}."
            if medians
            else "No median stay is known, as too few stays were seen from entry to exit."
        )
        findings = [self._describe_dwell_time(row) for row in dwell]
        findings += [
            f"In {_format_group(row)}, the dwell times of {row.relation} have a rank correlation "
            f"of {format_number(round(row.correlation, 2))}{_format_interval(row, 2)}, from "
            f"{row.pairs:,} pairs."
            for row in correlations
            if np.isfinite(row.correlation)
        ]
        bookkeeping = [
            f"There are {self.summary['stays']:,} stays. The entry into the state was not seen for "
            f"{self.stays['prior_time'].isna().sum():,}, which have no dwell time.",
            f"Bands and intervals are 95%, from {self._format_units()}.",
            *["Correlations use complete stays, which favours short ones."] * bool(correlations),
            *self.summary.get("state_calling", {}).get("sentences", []),
            *self.summary["notes"],
        ]
        return Outline(verdict, findings, (), bookkeeping)

    def sentences(self) -> list[str]:
        """Return the findings and their caveats as sentences."""
        return self.build_outline().to_sentences()

    def methods(self) -> str:
        """Return a methods paragraph that describes what was run."""
        parts = [
            "Stays in each state were tabulated with napari-cellfate.",
            *self.summary.get("state_calling", {}).get("sentences", []),
            "Dwell times are Kaplan–Meier estimates from the stays whose entry was seen. The end "
            "of a track censored a stay, and a daughter that inherited the state entered the risk "
            "set at her mother's time in it.",
            "Cumulative incidence is the Aalen–Johansen estimate, with disappearance as a "
            "competing exit. A rate is the number of events divided by the time in the state.",
            "For the aligned means, each event was matched with a random cell of the same movie, "
            f"frame and state that was not seen to have it within {self.settings.span} frames.",
            "Correlations are Spearman's, of each cell's first complete stay.",
            f"95% bands are jackknife t intervals over {self._format_units()}.",
            f"The random seed was {self.settings.seed}.",
        ]
        return " ".join(parts)

    def _list_rows(self, name: str) -> list[Any]:
        return list(self.tables.get(name, pd.DataFrame()).itertuples())

    def _format_time(self, value: float) -> str:
        unit = self.summary["time_unit"]
        return format_number(value, "frames" if unit == "frame" and value != 1 else unit)

    def _format_units(self) -> str:
        units = self.summary["interval_units"]
        if len(set(units.values())) == 1:
            return f"{next(iter(units.values()))}{' in each condition' * (len(units) > 1)}"
        return format_list((f"{kind} in {condition}" for condition, kind in units.items()), 20)

    def _describe_dwell_time(self, row: Any) -> str:
        counts = f"{row.complete:,} of {row.stays:,} stays with a seen entry were seen to end"
        if np.isnan(row.median):
            return (
                f"In {_format_group(row)}, the median stay is longer than was observed: {counts}."
            )
        return (
            f"In {_format_group(row)}, the median stay is {self._format_time(row.median)}"
            f"{_format_interval(row, 3)}; {counts}."
        )


def _format_group(row: Any) -> str:
    return str(row.state if row.condition == ALL_CELLS else f"{row.state} ({row.condition})")


def _format_interval(row: Any, digits: int) -> str:
    if np.isnan(row.low):
        return ""
    low = format_number(round(row.low, digits))
    if np.isnan(row.high):
        return f" (95% interval from {low})"
    return f" (95% interval {low} to {format_number(round(row.high, digits))})"
