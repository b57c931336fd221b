"""The result of fitting every transition."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import pandas as pd

from napari_cellfate.common.errors import CellfateError, format_list
from napari_cellfate.common.number_format import format_number
from napari_cellfate.common.result import Outline, Result
from napari_cellfate.hazard.narrative.phrases import get_feature_phrase
from napari_cellfate.hazard.result import HazardResult
from napari_cellfate.hazard.settings import HazardSettings
from napari_cellfate.io.tables.writer import format_json
from napari_cellfate.movie.states import normalise_state_name

MAX_VERDICT_TRANSITIONS = 4


@dataclass(frozen=True, eq=False)
class TransitionsResult(Result[HazardSettings]):
    """The result of `fit_transitions`.

    Attributes
    ----------
    settings : HazardSettings
        The settings that the transitions share.
    summary : dict
        The states in their order, the names of the fits, the units and the notes.
    tables : dict of str to pandas.DataFrame
        `transitions`, and the tables of the fits, which `get_fit` unpacks.
    """

    kind = "transitions"
    title = "Transitions"
    settings_type = HazardSettings
    reported = ("transitions", "skipped", "lineage_edits")
    exported = reported
    columns: ClassVar = (
        *("from", "to", "events", "at_risk", "selected", "borderline", "rate"),
        *("observed", "at_division", "event", "directory", "reason"),
    )

    @property
    def transitions(self) -> pd.DataFrame:
        """Each transition's counts, mean rate and selected features, or why it was not fitted."""
        return self.tables["transitions"]

    @property
    def question(self) -> str:
        """The question that the result answers."""
        return "What drives each transition?"

    @cached_property
    def parts(self) -> Mapping[str, HazardResult]:
        """Each fit by the name of its subdirectory, such as "G1-to-S"."""
        fits = {}
        for index, (name, settings, summary) in enumerate(self.tables["fits"].to_numpy()):
            prefix = f"fit{index}."
            tables = {
                k.removeprefix(prefix): t for k, t in self.tables.items() if k.startswith(prefix)
            }
            fits[name] = HazardResult(
                HazardSettings(**json.loads(settings)),
                json.loads(summary),
                tables,
                self.fingerprint,
            )
        return fits

    @property
    def fits_by_label(self) -> dict[str, HazardResult]:
        """Each fit by its transition, such as "G1 → S"."""
        rows = (row for row in self._list_rows() if row["directory"])
        return {format_transition(row): self.parts[row["directory"]] for row in rows}

    def get_fit(self, origin: str, fate: str) -> HazardResult:
        """Return the fit of one transition.

        Parameters
        ----------
        origin : str
            The state that cells leave.
        fate : str
            The state that they enter, "division" or "disappearance".

        Returns
        -------
        HazardResult
            The same result as a single `fit_hazard` of that transition.

        Raises
        ------
        CellfateError
            If the transition was not seen, or was not fitted.
        """
        requested = f"{normalise_state_name(origin)} → {normalise_state_name(fate)}"
        rows = {format_transition(row).casefold(): row for row in self._list_rows()}
        if (row := rows.get(requested.casefold())) is None:
            labels = format_list(map(format_transition, rows.values()), 20)
            raise CellfateError(f"The transition {requested} was not seen. Choose from: {labels}.")
        if not row["directory"]:
            raise CellfateError(f"The transition {requested} was not fitted. {row['reason']}")
        return self.parts[row["directory"]]

    def build_outline(self) -> Outline:
        """Return the drivers in brief, then each transition, then those that were not fitted."""
        rows = self._list_rows()
        fitted = [row for row in rows if row["directory"]]
        unfitted = [
            f"{format_transition(row)} was not fitted (events: {row['events']:,}). {row['reason']}"
            for row in rows
            if not row["directory"]
        ]
        skipped = self.tables["skipped"]["movie"] if "skipped" in self.tables else ()
        bookkeeping = [
            *unfitted,
            *self.summary.get("state_calling", {}).get("sentences", []),
            *self.summary["notes"],
            *(f"Skipped, because it could not be used: {name}." for name in skipped),
            "A rate is the events divided by the time at risk. Each fit has its own checks.",
            "These are associations. They do not show what causes what.",
        ]
        findings = [self._describe_transition(row) for row in fitted]
        return Outline(_describe_drivers(fitted), findings, (), bookkeeping)

    def sentences(self) -> list[str]:
        """Return the findings and their caveats as sentences."""
        return self.build_outline().to_sentences()

    def methods(self) -> str:
        """Return a methods paragraph; each fit's `methods` has the details of its model."""
        return (
            f"Each of the {self.summary['transitions']} observed exits from the states "
            f"{', '.join(self.summary['states'])} had its own cause-specific hazard, for which the "
            "other exits were non-events. Those with at least 10 events were fitted with "
            f"napari-cellfate, under the {self.settings.link} link; no correction was made for "
            "the number of transitions. The report of each fit describes its model."
        )

    def _list_rows(self) -> list[dict[Any, Any]]:
        return self.transitions.to_dict("records")

    def _describe_transition(self, row: Mapping[str, Any]) -> str:
        rate = format_number(row["rate"], f"per {self.summary['time_unit']}")
        text = f"{format_transition(row)}: {row['events']:,} events, {rate}"
        if 2 * row["at_division"] > row["observed"]:
            text += f", of which {row['at_division'] / row['observed']:.0%} come with a division"
        drivers = _format_features(row["selected"])
        text += (
            f". Its rate goes with {drivers}." if drivers else ". No feature goes with its rate."
        )
        return text + f" Borderline: {_format_features(row['borderline'])}." * bool(
            row["borderline"]
        )


def pack_fits(fits: Mapping[str, HazardResult]) -> dict[str, pd.DataFrame]:
    """Return the tables from which `TransitionsResult.parts` rebuilds `fits`."""
    records = [
        (name, format_json(fit.settings.model_dump()), format_json(fit.summary))
        for name, fit in fits.items()
    ]
    return {"fits": pd.DataFrame(records, columns=["name", "settings", "summary"], dtype=str)} | {
        f"fit{index}.{name}": table
        for index, fit in enumerate(fits.values())
        for name, table in fit.tables.items()
    }


def format_transition(row: Mapping[str, Any]) -> str:
    """Return the label of one `row` of `transitions`, such as "G1 → S"."""
    return f"{row['from']} → {row['to']}"


def _format_features(names: str) -> str:
    *others, last = map(get_feature_phrase, names.split(","))
    return f"{', '.join(others)} and {last}" if others else last


def _describe_drivers(fitted: list[dict[Any, Any]]) -> str:
    """Return the verdict: the selected features of the most frequent `fitted` transitions."""
    if not fitted:
        return "No transition could be fitted."
    driven = [row for row in fitted if row["selected"]]
    if not driven:
        return "No feature goes reliably with the rate of any transition."
    shown = sorted(driven, key=lambda row: -row["events"])[:MAX_VERDICT_TRANSITIONS]
    cases = [
        f"{format_transition(row)} goes with {_format_features(row['selected'])}"
        for row in driven
        if row in shown
    ]
    others = len(driven) - len(shown)
    return "; ".join(cases) + "." + f" Features also go with {others} more." * bool(others)
