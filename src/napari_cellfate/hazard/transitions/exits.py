"""Find the ways in which cells leave each state, and the settings that fit each of them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from napari_cellfate.common.errors import CellfateError, format_list
from napari_cellfate.features.context import FeatureContext
from napari_cellfate.hazard.risk.table import is_destination_feature
from napari_cellfate.hazard.settings import HazardSettings
from napari_cellfate.movie.states import normalise_state_name
from napari_cellfate.movie.unread import check_endings_known
from napari_cellfate.states.changes import find_state_changes

ENDINGS = ("division", "disappearance")
MAX_TRANSITIONS = 100

type MovieExits = dict[str, Any]
"""JSON values: `states`, `exits` (one record for each) and `obstacle`."""


@dataclass(frozen=True)
class Transition:
    """One arrow of the state diagram."""

    origin: str
    fate: str
    """The destination state, "division" or "disappearance"."""
    event: Literal["state", "division", "disappearance"]
    observed: int
    """The number of times that it was seen, before any row was left out."""
    at_division: int
    """For a change of state, how many of those first show in a newborn daughter."""
    obstacle: str = ""
    """Why no risk table can be built."""

    def derive_settings(self, settings: HazardSettings) -> HazardSettings:
        """Return the `settings` of a single fit of this transition."""
        changes = {"from_state": self.origin, "event": self.event, "competing": False}
        if self.event == "state":
            return settings.replace(to_state=self.fate, **changes)
        features, curves = (
            tuple(name for name in names or () if not is_destination_feature(name))
            for names in (settings.features, settings.curves)
        )
        return settings.replace(
            to_state=None, marker_delay=None, features=features or None, curves=curves, **changes
        )


def count_exits(context: FeatureContext) -> MovieExits:
    """Count each change of state, and the divisions and disappearances in each state."""
    movie, states = context.movie, context.states
    is_included = ~movie.cells["excluded"].to_numpy()
    changes = find_state_changes(movie, states)
    cell = movie.cell[changes["before"]]
    changes = changes.assign(at_division=cell != movie.cell[changes["row"]])[is_included[cell]]
    counts = changes.groupby(["from", "to"], observed=True)["at_division"].agg(["size", "sum"])
    exits = [(*pair, "state", int(size), int(born)) for pair, size, born in counts.itertuples()]
    last_states = context.known_states[movie.last_rows]
    masks = (context.endings == "divided").to_numpy(), context.disappears
    for ending, mask in zip(ENDINGS, masks, strict=True):
        totals = np.bincount(last_states[mask & is_included & (last_states >= 0)])
        exits += [(states.names[c], ending, ending, int(totals[c]), 0) for c in totals.nonzero()[0]]
    try:
        check_endings_known(movie, "division or disappearance")
    except CellfateError as error:
        return {"states": list(states.names), "exits": exits, "obstacle": str(error)}
    return {"states": list(states.names), "exits": exits, "obstacle": ""}


def merge_state_names(movies: Iterable[MovieExits]) -> list[str]:
    """Return the states of all `movies`, in the order of the movie that has the most."""
    names: dict[str, str] = {}
    for movie in sorted(movies, key=lambda movie: -len(movie["states"])):
        for name in movie["states"]:
            names.setdefault(name.casefold(), name)
    return list(names.values())


def list_transitions(movies: Sequence[MovieExits], settings: HazardSettings) -> list[Transition]:
    """Return the transitions that `movies` show and `settings` allow, in the order of the states.

    Raises `CellfateError` if there is none, or more than `MAX_TRANSITIONS`.
    """
    states = merge_state_names(movies)
    order = {name.casefold(): index for index, name in enumerate(states)}
    records = [
        (
            order[origin.casefold()],
            order[fate.casefold()] if event == "state" else len(states) + ENDINGS.index(event),
            event,
            *counts,
        )
        for movie in movies
        for origin, fate, event, *counts in movie["exits"]
        if _is_requested(origin, settings.from_state)
        and _is_requested(fate, settings.to_state)
        and settings.event in ("state", event)
    ]
    table = pd.DataFrame(records, columns=["origin", "fate", "event", "observed", "at_division"])
    totals = table.groupby(["origin", "fate", "event"]).sum()
    if totals.empty:
        raise CellfateError(
            "No cell leaves its state in the requested way, so there is no transition to fit. "
            f"The states are {format_list(states)}. Check the states, --from, --to and --event."
        )
    if len(totals) > MAX_TRANSITIONS:
        raise CellfateError(
            f"There are {len(totals):,} different transitions, and the limit is {MAX_TRANSITIONS}. "
            "Merge states (--rename), or fit the exits of one state (--from)."
        )
    obstacle, fates = max(movie["obstacle"] for movie in movies), [*states, *ENDINGS]
    return [
        Transition(states[origin], fates[fate], event, seen, born, obstacle * (event != "state"))
        for (origin, fate, event), seen, born in totals.itertuples()
    ]


def _is_requested(name: str, requested: str | None) -> bool:
    return requested is None or normalise_state_name(requested).casefold() == name.casefold()
