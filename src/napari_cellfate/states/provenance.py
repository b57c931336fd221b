"""The record of how states were called, which travels with them into every result."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from napari_cellfate.common.number_format import format_number
from napari_cellfate.common.result import Result
from napari_cellfate.movie.movie import Movie
from napari_cellfate.states.classification import (
    ThresholdRule,
    format_combination,
)
from napari_cellfate.states.marker_model import MarkerModel
from napari_cellfate.states.settings import StateSettings

type Provenance = dict[str, Any]
"""JSON values: `markers`, `min_duration`, `irreversible`, `per_movie` and `sentences`."""


def build_provenance(
    settings: StateSettings,
    rules: Sequence[ThresholdRule] = (),
    models: Sequence[MarkerModel] = (),
) -> Provenance:
    """Record a calling with `settings`, whose `min_duration` is the one that was applied."""
    markers, sentences = [], []
    for rule, model in zip(rules, models, strict=True):
        markers.append(
            {
                "name": rule.marker,
                "threshold": rule.threshold,
                "hysteresis": rule.hysteresis,
                "resting_level": model.resting,
                "fade": model.baseline.fade,
                "bleaching_corrected": model.corrected,
            }
        )
        sentences += _describe_marker(settings, rule, model)
    named = [
        f"{label} is {name or 'missing'}"
        for pattern, name in settings.combination_names.items()
        if name != (label := format_combination(settings.marker_thresholds, pattern))
    ]
    if named:
        sentences.append(f"{'; '.join(named)}.")
    if rules and settings.disc_radius:
        sentences.append(f"Channels were measured in discs of radius {settings.disc_radius:g}.")
    if settings.rename:
        sentences.append(f"States were renamed: {', '.join(settings.rename)}.")
    duration = settings.min_duration or 1
    if duration > 1:
        sentences.append(f"A change counts if it lasts {duration} measured frames.")
    if settings.irreversible:
        sentences.append("Changes are irreversible.")
    return {
        "markers": markers,
        "min_duration": duration,
        "irreversible": settings.irreversible,
        "per_movie": settings.per_movie,
        "sentences": sentences,
    }


def _describe_marker(settings: StateSettings, rule: ThresholdRule, model: MarkerModel) -> list[str]:
    name = rule.marker + (f" / {settings.ratio_to}" if settings.ratio_to else "")
    subject = f"{rule.marker}+" if settings.more_markers else "on"
    sentences = [
        f"A cell is {subject} when {name} is {'below' if settings.falling else 'above'} the "
        f"threshold {format_number(rule.threshold, digits=5)}, with a hysteresis of "
        f"{format_number(rule.hysteresis)}."
    ]
    if model.baseline.fade:
        sentences.append(
            f"The signal of {name} fades by {model.baseline.fade:.0%}, which was "
            f"{'' if model.corrected else 'not '}corrected as bleaching."
        )
    else:
        sentences.append(f"No bleaching correction was applied to {name}.")
    if not model.bimodal:
        sentences.append(f"{name} has no second peak, so its threshold is uncertain.")
    return sentences


def get_provenance(movie: Movie, column: str | None = None) -> Provenance:
    """Return the record of the states; it is empty if they, or `column`, are used as read."""
    states = movie.states
    return (states.provenance or {}) if states and column in (None, states.source) else {}


def list_reading_notes(movie: Movie) -> list[str]:
    """Return the notes of `movie`, without the sentences that its state calling records."""
    return [note for note in movie.notes if note not in get_provenance(movie).get("sentences", ())]


def summarise_provenance(records: Iterable[tuple[str, Provenance]]) -> Provenance:
    """Merge the records of named movies: one record if all agree, otherwise one for each movie."""
    movies = [{"movie": name, **record} for name, record in records]
    correction_count = sum(movie.pop("corrections", 0) for movie in movies)
    common = {key: value for key, value in movies[0].items() if key != "movie"}
    if all(movie == {"movie": movie["movie"], **common} for movie in movies):
        summary, sentences = common, list(common.get("sentences", ()))
        if len(movies) > 1 and common.get("markers"):
            sentences.append(
                f"All {len(movies)} movies share these thresholds and this bleaching decision."
            )
    else:
        summary = {"per_movie": True, "movies": movies}
        sentences = ["States were called for each movie separately."]
        sentences += [
            f"{movie['movie']}: {' '.join(movie.get('sentences') or ['As read.'])}"
            for movie in movies
        ]
    if correction_count:
        sentences.append(f"Manual corrections of onsets: {correction_count}.")
    return {**summary, "corrections": correction_count, "sentences": sentences} if sentences else {}


def with_state_calling[R: Result[Any]](result: R, records: Iterable[tuple[str, Provenance]]) -> R:
    """Return `result` with the merged `records` as `summary["state_calling"]`, if there are any."""
    if not (summary := summarise_provenance(records)):
        return result
    return replace(result, summary={**result.summary, "state_calling": summary})


def list_provenance(
    movies: Iterable[Movie], column: str | None = None
) -> list[tuple[str, Provenance]]:
    """Return the name and the record of each movie."""
    return [(movie.name, get_provenance(movie, column)) for movie in movies]
