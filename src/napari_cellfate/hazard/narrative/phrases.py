"""The names of events and features in sentences, and the question that a fit answers."""

from typing import Any

import pandas as pd

from napari_cellfate.hazard.risk.metadata import format_event_noun
from napari_cellfate.hazard.settings import HazardSettings

type Summary = dict[str, Any]
type Tables = dict[str, pd.DataFrame]

FEATURE_PHRASES = {
    "time": "time in the movie",
    "state-neighbours": "neighbours in the new state",
    "unrelated-state-neighbours": "unrelated neighbours in the new state",
    "recent-divisions": "neighbours' divisions",
    "recent-disappearances": "neighbours' disappearances",
    "recent-onsets": "neighbours' recent changes",
    "touching": "touching neighbours",
    "nearest-neighbour": "the distance to the nearest cell",
    "border-distance": "the distance to the edge",
    "mother-state": "the mother's state",
    "sister-state": "the sister's state",
    "state-age": "time in the state",
    "earlier-visits": "earlier visits to the state",
    "mother-state-time": "the mother's time in the state",
    "treated": "the treatment",
    **{axis: f"position in {axis}" for axis in "xyz"},
}
"""Plain words for the built-in features whose names need them."""
PLURAL_FEATURES = (
    *("state-neighbours", "unrelated-state-neighbours", "touching", "earlier-visits"),
    *("recent-divisions", "recent-disappearances", "recent-onsets"),
)


def get_feature_phrase(name: str) -> str:
    return FEATURE_PHRASES.get(name, name)


def get_event_noun(summary: Summary) -> str:
    return format_event_noun(summary["event"], summary.get("origin"))


def format_rate_unit(summary: Summary) -> str:
    return f"{get_event_noun(summary)} per {'hour' if summary['time_unit'] == 'h' else 'frame'}"


def format_initial_capital(text: str) -> str:
    """Capitalise the first letter only, since the others may belong to a user's name."""
    return text[:1].upper() + text[1:]


def format_question(settings: HazardSettings, summary: Summary) -> str:
    """Return "What drives …?", or "Does … affect …?" for a hypothesis."""
    event = summary.get("event", settings.event)
    if " → " in event:
        event = f"the change {event}"
    elif origin := summary.get("origin"):
        event = f"{event} in state {origin}"
    if not (name := settings.hypothesis):
        return f"What drives {event}?"
    verb = "Do" if name in PLURAL_FEATURES else "Does"
    return f"{verb} {get_feature_phrase(name)} affect {event}?"
