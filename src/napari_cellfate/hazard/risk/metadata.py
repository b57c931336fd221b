"""Immutable descriptions of a risk table's movie and event."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from napari_cellfate.features.context import BINARY_STATES


@dataclass(frozen=True)
class Geometry:
    """The units and dimensionality, which all movies of a fit must share."""

    length_unit: str
    time_unit: str
    ndim: int


@dataclass(frozen=True)
class Event:
    """The event that a risk table describes."""

    origin: str | None
    """The state at risk, or None for every state."""
    fate: str
    """The destination state, "division" or "disappearance"."""
    is_state_change: bool

    @property
    def label(self) -> str:
        """The event as text, such as "G1 → S"."""
        return f"{self.origin} → {self.fate}" if self.is_state_change else self.fate


def format_event_noun(label: str, origin: str | None = None) -> str:
    """Return the plural noun for the event `label`, such as "G1 → S changes" or "divisions".

    Only a change from off to on, 0 to 1 or false to true is an onset.
    """
    if " → " not in label:
        return f"{label}s in state {origin}" if origin else f"{label}s"
    return "onsets" if tuple(label.casefold().split(" → ")) in BINARY_STATES else f"{label} changes"


@dataclass(frozen=True)
class MovieMetadata:
    """The identity and counts of one movie's risk table."""

    name: str
    fingerprint: str
    condition: str | None
    replicate: str | None
    treatment_time: float | None
    geometry: Geometry
    event: Event
    states: tuple[str, ...]
    """The state names, which the `origin` codes of the rows index."""
    destinations: tuple[str, ...]
    """The event's fate and then the competing fates, which the `destination` codes index."""
    detection_count: int
    left_out: tuple[tuple[str, int], ...]
    """The reason and row count of each exclusion."""
    unexplained_ending_count: int
    field: str
    """A description of the field of view."""
    margin: float
    spacing: float
    """The typical distance between neighbours, or 0 if cells are always alone."""
    scaled_row_count: int
    """The number of rows whose ring counts were corrected for the field's edge."""


def count_left_out_rows(movies: Iterable[MovieMetadata]) -> dict[str, int]:
    """Return the number of excluded rows in `movies`, by reason."""
    return dict(sum((Counter(dict(movie.left_out)) for movie in movies), Counter[str]()))


def describe_left_out_rows(counts: dict[str, int]) -> list[str]:
    """Return a sentence that lists `counts` by reason, or no sentence if it is empty."""
    reasons = "; ".join(f"{reason}, {count:,}" for reason, count in counts.items())
    return [f"Rows left out: {reasons}."] if counts else []
