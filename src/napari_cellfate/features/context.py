"""The rings, field, endings and known states from which features are computed."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np
import pandas as pd

from napari_cellfate.common.errors import CellfateError, format_list
from napari_cellfate.common.jit import jit
from napari_cellfate.common.runner import Runner
from napari_cellfate.features.rings import Points, Rings
from napari_cellfate.features.settings import FeatureSettings
from napari_cellfate.movie.field import (
    Field,
    classify_endings,
    compute_edge_distances,
    estimate_max_step,
    estimate_spacing,
    resolve_field,
)
from napari_cellfate.movie.movie import Movie
from napari_cellfate.movie.states import States

MOVIES_FOR_RINGS = 3
ROUND_NUMBERS = np.array([1, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10])
BINARY_STATES = (("0", "1"), ("false", "true"), ("off", "on"))


def _choose_ring_width(spacings: list[float], relative_width: float) -> float:
    """Return the round number nearest to `relative_width` times the median of `spacings`."""
    width = relative_width * float(np.median(spacings)) if spacings else 1.0
    decade = 10 ** np.floor(np.log10(width))
    nearest = ROUND_NUMBERS[np.abs(np.log(ROUND_NUMBERS * decade / width)).argmin()]
    return float(f"{nearest * decade:.2g}")


def with_common_rings[S: FeatureSettings](settings: S, movies: Iterable[Movie]) -> S:
    """Fill in a missing `ring_width` from the first `MOVIES_FOR_RINGS` of `movies`."""
    if settings.ring_width:
        return settings
    spacings = filter(np.isfinite, map(estimate_spacing, movies))
    first_spacings = list(islice(spacings, MOVIES_FOR_RINGS))
    width = _choose_ring_width(first_spacings, settings.relative_ring_width)
    return settings.replace(ring_width=width)


def infer_binary_transition(states: States) -> tuple[str, str] | None:
    """Return the (from, to) pair implied by names such as 0 and 1, even if only one occurs."""
    names = {name.casefold() for name in states.names}
    return next((pair for pair in BINARY_STATES if names <= set(pair)), None)


@dataclass(frozen=True, eq=False)
class FeatureContext:
    movie: Movie
    settings: FeatureSettings
    runner: Runner

    @classmethod
    def from_movie(
        cls, movie: Movie, settings: FeatureSettings, runner: Runner | None = None
    ) -> FeatureContext:
        stated = movie.with_states(settings.state) if settings.state else movie
        return cls(stated, settings, runner or Runner())

    @cached_property
    def rings(self) -> Rings:
        width = with_common_rings(self.settings, [self.movie]).ring_width
        assert width is not None
        return Rings(width, self.settings.rings)

    @cached_property
    def field(self) -> Field:
        return resolve_field(self.movie, self.settings.field)

    @cached_property
    def edge_distance(self) -> np.ndarray:
        return compute_edge_distances(self.movie, self.field)

    @cached_property
    def leaving_reach(self) -> float:
        """The distance from the edge within which an ending counts as leaving the field."""
        if self.settings.border == 0:
            return -np.inf
        return min(estimate_max_step(self.movie), self.settings.border or np.inf)

    @cached_property
    def endings(self) -> pd.Series:
        return classify_endings(self.movie, self.field, self.leaving_reach)

    @cached_property
    def disappears(self) -> np.ndarray:
        """For each cell: whether it died, or its track ends for no known reason."""
        return self.endings.isin(["died", "unknown"]).to_numpy()

    @cached_property
    def points(self) -> Points:
        return Points(self.movie.frame, self.movie.positions)

    @cached_property
    def all_points(self) -> Points:
        """The detections, followed by the untracked spots and masks."""
        untracked = self.movie.untracked
        if untracked is None or untracked.empty:
            return self.points
        positions = np.vstack((self.movie.positions, untracked[self.movie.axes].to_numpy(float)))
        return Points(np.r_[self.movie.frame, untracked["frame"]], positions)

    @property
    def states(self) -> States:
        if self.movie.states is None:
            raise CellfateError(
                f"{self.movie.name} has no states. Name their column (--state), call them from a "
                "marker (--marker), or choose an event from the lineage (--event)."
            )
        return self.movie.states

    @cached_property
    def known_states(self) -> np.ndarray:
        """The last confirmed state code of each detection, carried through missing frames."""
        confirmed = self.states.confirmed
        return self.inherit_values(confirmed, confirmed >= 0, -1)

    @cached_property
    def _onset_rows(self) -> np.ndarray:
        """The row at which each detection's run of `states.codes` began, within its own cell."""
        codes, cell = self.states.codes, self.movie.cell
        known = np.flatnonzero(codes >= 0)
        starts = np.zeros(len(codes), np.int64)
        changed = np.diff(codes[known], prepend=-1) | np.diff(cell[known], prepend=-1)
        starts[known[changed != 0]] = known[changed != 0]
        return np.maximum.accumulate(starts)

    @cached_property
    def entry_confirmations(self) -> np.ndarray:
        """The rows that confirm a change of state; being first seen in a state is no change."""
        known, previous, codes = self.known_states, self.movie.previous, self.states.codes
        rows = np.flatnonzero((previous >= 0) & (known != known[previous]) & (known[previous] >= 0))
        # A marker's founders start as off, so the former state must also have been observed.
        observed = (codes >= 0) & (codes == self.states.confirmed)
        return rows[self.find_latest_rows(observed)[previous[rows]] >= 0]

    @cached_property
    def entry_rows(self) -> np.ndarray:
        """The row at which each detection's confirmed state began; -1 if that was not seen.

        An onset is dated no earlier than the birth of the cell that confirms it, because its date
        in the mother depends on the sister's later frames.
        """
        confirms = np.zeros(len(self.movie.frame), bool)
        confirms[self.entry_confirmations] = True
        return self.inherit_values(self._onset_rows, confirms, -1)

    @cached_property
    def target(self) -> str:
        """The state that cells enter."""
        binary = infer_binary_transition(self.states)
        target = self.settings.to_state or (binary[1] if binary else None)
        if target is None:
            raise CellfateError(
                f"'{self.states.source}' in {self.movie.name} has the states "
                f"{format_list(self.states.names)}. Say which change is the event (--from A "
                "--to B)."
            )
        return target

    def find_latest_rows(self, selected: np.ndarray) -> np.ndarray:
        """Return each detection's last `selected` row at or before it in its lineage, or -1."""
        return _find_latest_rows(self.movie.previous, np.array(selected))

    def inherit_values(
        self, values: np.ndarray, selected: np.ndarray, missing: float
    ) -> np.ndarray:
        """Return `values` at the rows from `find_latest_rows(selected)`, or else `missing`."""
        source = self.find_latest_rows(selected)
        return np.where(source >= 0, values[source], missing)


@jit
def _find_latest_rows(previous: np.ndarray, selected: np.ndarray) -> np.ndarray:
    latest = np.empty(len(previous), np.int64)
    for row in range(len(previous)):
        latest[row] = row if selected[row] else -1 if previous[row] < 0 else latest[previous[row]]
    return latest
