"""Classify detections from corrected marker values, or filter states that are given."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from napari_cellfate.common.errors import CellfateError, format_list
from napari_cellfate.movie.movie import Movie
from napari_cellfate.movie.states import States
from napari_cellfate.states.confirm import AMBIGUOUS, MISSING, confirm_states
from napari_cellfate.states.settings import StateSettings

BINARY_NAMES = ("off", "on")


@dataclass(frozen=True)
class ThresholdRule:
    """A marker turns on past `threshold`, and off once it is `hysteresis` back from it."""

    marker: str
    threshold: float
    hysteresis: float


def get_corrected_column(marker: str) -> str:
    """Return the name of the measurement that holds the final values of `marker`."""
    return f"{marker} (corrected)"


def classify_detections(
    movie: Movie, settings: StateSettings, rules: Sequence[ThresholdRule], duration: int
) -> tuple[States, States]:
    """Return the states of `movie`, and those without hysteresis and minimum `duration`.

    The measurements of `movie` must include the corrected column of each rule's marker.
    """
    sign = -1 if settings.falling else 1
    plain, readings = [], []
    for rule in rules:
        values = movie.measurements[get_corrected_column(rule.marker)].to_numpy()
        excess = sign * (values - rule.threshold)
        codes = (excess > 0).astype(np.int8)
        codes[np.isnan(excess)] = MISSING
        plain.append(codes)
        in_band = (codes == 0) & (-excess < rule.hysteresis)
        readings.append(np.where(in_band, np.int8(AMBIGUOUS), codes))
    source = ", ".join(rule.marker for rule in rules)
    names: tuple[str, ...] = BINARY_NAMES
    unfiltered, reading, initial = plain[0], readings[0], 0
    if len(rules) > 1:
        table = build_combination_table(settings)
        names, initial = tuple(dict.fromkeys(filter(None, table.values()))), MISSING
        # Hysteresis applies to each marker, and the minimum duration to the named combination.
        resolved = [confirm_states(movie, r, "", BINARY_NAMES, 1, False, 0).codes for r in readings]
        unfiltered, reading = (_combine_codes(codes, table, names) for codes in (plain, resolved))
    states = confirm_states(movie, reading, source, names, duration, settings.irreversible, initial)
    raw = States(source, names, unfiltered, unfiltered, np.ones(len(unfiltered), bool))
    return (
        rename_states(states, settings.rename, movie.name),
        rename_states(raw, settings.rename, movie.name),
    )


def build_combination_table(settings: StateSettings) -> dict[str, str]:
    """Map each pattern of signs, such as "+-", to its state name; "" is a missing state.

    The patterns in `settings.combinations` come first, in their order. The others are named after
    the markers, as in "Green+ Red-".
    """
    markers, table = settings.marker_thresholds, dict(settings.combination_names)
    for signs in product("-+", repeat=len(markers)):
        table.setdefault("".join(signs), format_combination(markers, signs))
    return table


def format_combination(markers: Iterable[str], signs: Iterable[str]) -> str:
    """Write each marker with its sign, as in "Green+ Red-"."""
    return " ".join(marker + sign for marker, sign in zip(markers, signs, strict=True))


def _combine_codes(
    codes: Sequence[np.ndarray], table: Mapping[str, str], names: tuple[str, ...]
) -> np.ndarray:
    """Return the index in `names` of each detection's combination of binary `codes`."""
    lookup = np.full((3,) * len(codes), MISSING, np.int8)  # index -1 is a missing marker
    for pattern, name in table.items():
        if name:
            lookup[tuple(map("-+".index, pattern))] = names.index(name)
    return lookup[tuple(codes)]


def rename_states(states: States, pairs: tuple[str, ...], movie_name: str) -> States:
    """Apply the OLD=NEW `pairs`. At least one must match; the rest may be other movies' states."""
    if not pairs:
        return states
    new = {states.get_code(old): name.strip() for old, _, name in (p.partition("=") for p in pairs)}
    if set(new) == {-1} and len(states.names) > 1:
        raise CellfateError(
            f"{movie_name} has none of the states to rename ({format_list(pairs)}). Its states "
            f"are: {format_list(states.names, 30)}."
        )
    renamed = [new.get(code, name) for code, name in enumerate(states.names)]
    names = tuple(dict.fromkeys(filter(None, renamed)))
    lookup = np.array([*(names.index(name) if name else MISSING for name in renamed), -1], np.int8)
    codes, confirmed = lookup[states.codes], lookup[states.confirmed]
    return replace(states, names=names, codes=codes, confirmed=confirmed)
