"""The base class of results: the interface for docks, commands, reports and saved files."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import pandas as pd

from napari_cellfate.common.settings import Settings


@dataclass(frozen=True)
class Check:
    """One test of whether a result can be trusted."""

    label: str
    """One or two words, such as "Sisters"."""
    passed: bool | None
    """None if the data do not allow the test."""
    detail: str
    """What was found and, if it is flagged, what to do."""


@dataclass(frozen=True)
class Outline:
    """The sentences of a result, in the order in which the docks and the report show them."""

    verdict: str
    """The answer to the result's `question`, in at most about 40 words."""
    findings: Sequence[str] = ()
    checks: Sequence[Check] = ()
    bookkeeping: Sequence[str] = ()
    """Counts, exclusions and notes, which are folded away."""

    def to_sentences(self) -> list[str]:
        """Return all the text, with the verdict first."""
        details = (check.detail for check in self.checks)
        return [self.verdict, *self.findings, *details, *self.bookkeeping]


@dataclass(frozen=True, eq=False)
class Result[S: Settings](ABC):
    """The settings, summary and tables of one analysis.

    Subclasses add properties and methods but no fields, so that one function saves any result.

    Attributes
    ----------
    settings : Settings
        The settings of the analysis.
    summary : dict
        Plain JSON values, which are saved as `summary.json`.
    tables : dict of str to pandas.DataFrame
        Tidy tables with a default index and text column names.
    fingerprint : str
        A hash of the input data. The result is out of date if the current data's hash differs.
    """

    settings: S
    summary: dict[str, Any]
    tables: dict[str, pd.DataFrame]
    fingerprint: str

    kind: ClassVar[str]
    """The analysis's name, as in the command."""
    title: ClassVar[str]
    settings_type: ClassVar[type[Settings]]
    exported: ClassVar[tuple[str, ...]]
    """The tables, where present, that are written as `NAME.csv`."""
    reported: ClassVar[tuple[str, ...]]
    """The short tables, where present, that docks and the report show."""

    @property
    def question(self) -> str:
        """The question that the result answers, which is its heading and its default name."""
        return self.title

    @property
    def parts(self) -> Mapping[str, Result[Any]]:
        """The results within this one, by the name of the subdirectory in which each is saved."""
        return {}

    def with_notes(self, *notes: str) -> Self:
        """Return a copy with `notes` appended to the summary's notes."""
        all_notes = [*self.summary.get("notes", ()), *notes]
        return replace(self, summary={**self.summary, "notes": all_notes})

    def build_outline(self) -> Outline:
        """Return the verdict, findings, checks and bookkeeping.

        By default, the first of `sentences` is the verdict, and the others are findings.
        """
        verdict, *findings = self.sentences()
        return Outline(verdict, findings)

    @abstractmethod
    def sentences(self) -> list[str]:
        """Return the findings and their caveats as sentences."""

    @abstractmethod
    def methods(self) -> str:
        """Return a methods paragraph that describes the computation that ran."""
