"""Refit the selected effects with states called at neighbouring thresholds."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import pandas as pd

from napari_cellfate.common.errors import CellfateError
from napari_cellfate.common.runner import Runner
from napari_cellfate.hazard.fit import fit_hazard
from napari_cellfate.hazard.result import HazardResult
from napari_cellfate.hazard.settings import HazardSettings
from napari_cellfate.movie.movie import Movie
from napari_cellfate.states.calling import call_states
from napari_cellfate.states.classification import ThresholdRule, classify_detections
from napari_cellfate.states.corrections import Correction, apply_corrections
from napari_cellfate.states.provenance import get_provenance
from napari_cellfate.states.settings import StateSettings

HEIGHTS = (0.7, 0.85, 1.0, 1.15, 1.3)
"""Distances of the threshold from the resting level, relative to the distance in use."""


def call_at_threshold(movie: Movie, states: StateSettings, height: float) -> Movie:
    """Call the states of a called `movie` again, with each threshold at the relative `height`."""
    provenance, rules = get_provenance(movie), []
    for marker in provenance["markers"]:
        resting = marker["resting_level"]
        threshold = resting + height * (marker["threshold"] - resting)
        rules.append(ThresholdRule(marker["name"], threshold, marker["hysteresis"]))
    called = classify_detections(movie, states, rules, provenance["min_duration"])[0]
    return replace(movie, states=called)


def with_thresholds(
    result: HazardResult,
    movies: Sequence[Movie],
    states: StateSettings,
    runner: Runner | None = None,
    corrections: Sequence[Sequence[Correction]] | None = None,
) -> HazardResult:
    """Refit the selected effects, or all without selection, at neighbouring thresholds.

    Parameters
    ----------
    result : HazardResult
        The fit of `movies`.
    movies : sequence of Movie
        The movies, with states called from a marker.
    states : StateSettings
        The settings with which the states were called.
    runner : Runner, optional
        Reports progress and allows cancellation.
    corrections : sequence of sequence of Correction, optional
        Each movie's corrections, which are applied again at each threshold.

    Returns
    -------
    HazardResult
        `result` with the table `thresholds`, which has one row for each feature and height.

    Raises
    ------
    CellfateError
        If `states` names no marker.
    """
    if states.marker and not all(get_provenance(movie).get("markers") for movie in movies):
        movies = call_states(movies, states, runner)

    def fit_at_height(height: float, settings: HazardSettings) -> HazardResult:
        called = [call_at_threshold(movie, states, height) for movie in movies]
        if corrections:
            called = list(map(apply_corrections, called, corrections, strict=True))
        return fit_hazard(called, settings, runner)

    return refit_at_thresholds(result, states, fit_at_height)


def refit_at_thresholds(
    result: HazardResult,
    states: StateSettings,
    fit: Callable[[float, HazardSettings], HazardResult],
) -> HazardResult:
    """Add the table `thresholds` to `result`, from `fit(height, settings)` for each height."""
    if not states.marker:
        raise CellfateError(
            "Other thresholds need states that are called from a marker (--marker)."
        )
    settings = result.settings
    features = result.selected if settings.selection else result.summary["candidates"]
    if not features:
        return result.with_notes("No other thresholds were tried, since no feature was selected.")
    # Without selection a kernel is averaged over all its rings, so these end at its range.
    reach = max((radius for radius, _, _ in result.ranges.values()), default=0)
    rings = round(reach / (settings.ring_width or 1)) or settings.rings
    fixed = {"selection": False, "compare": False, "competing": False}
    settings = settings.replace(features=features, rings=rings, **fixed)
    parts, notes = [], []
    for height in HEIGHTS:
        try:
            other = fit(height, settings)
        except CellfateError as error:
            notes.append(f"At {height:g} times the threshold's height there is no fit. {error}")
            continue
        effects = other.coefficients.query("kind != 'baseline'")
        parts.append(effects.assign(height=height, events=other.summary["events"]))
    if parts:
        columns = ["feature", "height", "events", "weight", "low", "high", "unit"]
        table = pd.concat(parts)[columns].sort_values("feature", kind="stable", ignore_index=True)
        result = replace(result, tables={**result.tables, "thresholds": table})
    return result.with_notes(*notes)
