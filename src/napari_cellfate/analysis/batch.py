"""One hazard fit over many files, which are read one by one and kept on disk as risk tables."""

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from napari_cellfate.analysis.plate_cache import CachedSource, PlateReader
from napari_cellfate.common.errors import format_list
from napari_cellfate.common.result import Result
from napari_cellfate.common.runner import Runner
from napari_cellfate.features.context import FeatureContext, with_common_rings
from napari_cellfate.features.settings import FeatureSettings
from napari_cellfate.hazard.fit import fit_tables, prepare_fit
from napari_cellfate.hazard.result import HazardResult
from napari_cellfate.hazard.risk import storage
from napari_cellfate.hazard.risk.table import Loader, RiskTableBuilder, build_risk_table
from napari_cellfate.hazard.settings import HazardSettings
from napari_cellfate.hazard.threshold_sensitivity import (
    call_at_threshold,
    refit_at_thresholds,
    with_thresholds,
)
from napari_cellfate.hazard.transitions.exits import (
    MovieExits,
    Transition,
    count_exits,
    list_transitions,
)
from napari_cellfate.hazard.transitions.fit import fit_transition_tables, fit_transitions
from napari_cellfate.hazard.transitions.result import TransitionsResult
from napari_cellfate.io.settings import ReadSettings
from napari_cellfate.io.sources import Source
from napari_cellfate.movie.movie import Movie
from napari_cellfate.states.preparation import Preparation
from napari_cellfate.states.provenance import get_provenance, list_reading_notes, with_state_calling
from napari_cellfate.states.settings import StateSettings

MAX_NOTES = 20
RISK_FIELDS = {
    *FeatureSettings.model_fields,
    "event",
    "from_state",
    "curves",
    "method",
    "competing",
}
"""The settings that a risk table depends on."""


def fit_plate(
    sources: Sequence[Source],
    settings: HazardSettings | None = None,
    *,
    read: ReadSettings | None = None,
    prepare: Preparation | None = None,
    work: Path | None = None,
    skip_bad: bool = False,
    thresholds: bool = False,
    runner: Runner | None = None,
) -> HazardResult:
    """Fit the movies of all `sources` together, without holding them all in memory.

    All movies share one threshold and one bleaching decision for each marker, unless
    `prepare.states.per_movie` is true.

    Parameters
    ----------
    sources : sequence of Source
        The files of each movie, as from `find_sources`.
    settings : HazardSettings, optional
        The model to fit.
    read : ReadSettings, optional
        How the files are read.
    prepare : Preparation, optional
        How states are called, and whether drift is subtracted.
    work : Path, optional
        The cache directory, from which an interrupted run resumes. A cluster's workers must have
        access to it. By default it is temporary.
    skip_bad : bool, default False
        Whether to skip and list a source that cannot be used, instead of raising an error.
    thresholds : bool, default False
        Whether to refit the selected effects at neighbouring marker thresholds.
    runner : Runner, optional
        Reports progress, allows cancellation and distributes the jobs.

    Returns
    -------
    HazardResult
        The result that `fit_hazard` gives for the same movies.

    Raises
    ------
    CellfateError
        If a source cannot be used and `skip_bad` is false, or if no source can be used.
    """
    settings, runner = settings or HazardSettings(), runner or Runner()
    read, prepare = read or ReadSettings(), prepare or Preparation()
    if len(sources) == 1 and runner.executor is None:
        movies = sources[0].read(read, runner)
        notes = dict.fromkeys(note for movie in movies for note in movie.notes)
        movies = prepare.prepare_movies(movies, runner)
        finish_fit = prepare_fit(movies, settings, runner)
        if thresholds:
            return with_thresholds(finish_fit().with_notes(*notes), movies, prepare.states, runner)
        del movies
        return finish_fit().with_notes(*notes)
    with _open_plate(sources, read, prepare, work, skip_bad) as reader:
        settings = with_common_rings(settings, reader.iterate_movies(runner))
        fit = partial(_fit_sources, reader.with_shared_calibration(runner), runner)
        result = fit(None, settings)
        return refit_at_thresholds(result, prepare.states, fit) if thresholds else result


def fit_plate_transitions(
    sources: Sequence[Source],
    settings: HazardSettings | None = None,
    *,
    read: ReadSettings | None = None,
    prepare: Preparation | None = None,
    work: Path | None = None,
    skip_bad: bool = False,
    runner: Runner | None = None,
) -> TransitionsResult:
    """Fit every transition in the movies of all `sources`, without holding them all in memory.

    Parameters
    ----------
    sources, read, prepare, work, skip_bad, runner
        As for `fit_plate`.
    settings : HazardSettings, optional
        As for `fit_transitions`.

    Returns
    -------
    TransitionsResult
        The result that `fit_transitions` gives for the same movies.

    Raises
    ------
    CellfateError
        If a source cannot be used and `skip_bad` is false, or if there is no transition.
    """
    settings, runner = settings or HazardSettings(), runner or Runner()
    read, prepare = read or ReadSettings(), prepare or Preparation()
    if len(sources) == 1 and runner.executor is None:
        movies = sources[0].read(read, runner)
        notes = dict.fromkeys(note for movie in movies for note in movie.notes)
        return fit_transitions(prepare.prepare_movies(movies, runner), settings, runner).with_notes(
            *notes
        )
    with _open_plate(sources, read, prepare, work, skip_bad) as reader:
        settings = with_common_rings(settings, reader.iterate_movies(runner))
        reader, job_runner = reader.with_shared_calibration(runner), runner.create_job_runner()
        # A movie needs a table even of a transition that only other movies show.
        parameters = "exits", settings.model_dump(include=RISK_FIELDS)
        job = partial(
            reader.process_source, partial(_write_exits, settings), parameters, job_runner
        )
        cached = reader.map_sources(job, runner, "Finding the transitions")
        exits = [saved for source in cached for _, saved in source.movies]
        by_prefix = {
            _format_prefix(each): each.derive_settings(settings)
            for each in list_transitions(exits, settings)
            if not each.obstacle
        }
        write = partial(_write_transition_tables, settings, by_prefix, job_runner)
        job = partial(reader.process_source, write, (parameters, list(by_prefix)), job_runner)
        cached = reader.map_sources(job, runner, "Building the risk tables")

        def list_loaders(transition: Transition) -> list[Loader]:
            paths = (path for source in cached for path, _ in source.movies)
            return [partial(storage.load_risk_table, p, _format_prefix(transition)) for p in paths]

        annotate = partial(_annotate_result, reader, cached)
        return fit_transition_tables(exits, list_loaders, settings, runner, annotate)


def iterate_prepared_movies(
    sources: Sequence[Source], read: ReadSettings, prepare: Preparation, runner: Runner
) -> Iterator[Movie]:
    """Yield the movies of `sources` one source at a time, with one calibration of their markers."""
    if len(sources) == 1:
        yield from prepare.prepare_movies(sources[0].read(read, runner), runner)
        return
    with _open_plate(sources, read, prepare, None, False) as reader:
        calibrated = reader.with_shared_calibration(runner)
        for source in sources:
            yield from calibrated.iterate_prepared_movies(source, runner)


@contextmanager
def _open_plate(
    sources: Sequence[Source],
    read: ReadSettings,
    prepare: Preparation,
    work: Path | None,
    skip_bad: bool,
) -> Iterator[PlateReader]:
    """Yield a reader whose cache is in `work`, or else in a temporary directory."""
    with ExitStack() as stack:
        work = work or Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="cellfate-")))
        input_files = {file for source in sources for file in source.files}
        yield PlateReader(sources, input_files, read, prepare, work.absolute(), skip_bad)


def _fit_sources(
    reader: PlateReader, runner: Runner, height: float | None, settings: HazardSettings
) -> HazardResult:
    """Build or reuse each movie's risk table, at the relative threshold `height`, and fit them."""
    job_runner = runner.create_job_runner()
    write = partial(_write_risk_table, reader.prepare.states, height, settings, job_runner)
    parameters = height, settings.model_dump(include=RISK_FIELDS)
    job = partial(reader.process_source, write, parameters, job_runner)
    cached = reader.map_sources(job, runner, "Reading the movies")
    loaders = [partial(storage.load_risk_table, p) for source in cached for p, _ in source.movies]
    return _annotate_result(reader, cached, fit_tables(loaders, settings, runner))


def _annotate_result[R: Result[Any]](
    reader: PlateReader, cached: list[CachedSource], result: R
) -> R:
    """Add the skipped sources, the notes from reading and the state calling to `result`."""
    movies = [movie for source in cached for movie in source.movies]
    pairs = zip(reader.sources, cached, strict=True)
    if skipped := [(source.label, each.error) for source, each in pairs if each.error]:
        table = pd.DataFrame(skipped, columns=["movie", "reason"])
        result = replace(result, tables={**result.tables, "skipped": table})
    result = result.with_notes(*_merge_notes(saved for _, saved in movies))
    return with_state_calling(result, [(saved["name"], saved["provenance"]) for _, saved in movies])


def _merge_notes(metadata: Iterable[dict[str, Any]]) -> list[str]:
    """Return each distinct note from reading once, after the names of the movies that have it."""
    names: dict[str, list[str]] = {}
    for movie in metadata:
        for note in movie["notes"]:
            names.setdefault(note, []).append(movie["name"])
    notes = [f"{format_list(movies, 3)}: {note}" for note, movies in names.items()]
    if len(notes) > MAX_NOTES:
        notes[MAX_NOTES:] = [f"`cellfate info` gives {len(notes) - MAX_NOTES} further notes."]
    return notes


def _write_risk_table(
    states: StateSettings,
    height: float | None,
    settings: HazardSettings,
    runner: Runner,
    movie: Movie,
    path: Path,
) -> dict[str, Any]:
    called = movie if height is None else call_at_threshold(movie, states, height)
    storage.save_risk_table(build_risk_table(called, settings, runner), path)
    return _describe_movie(movie, settings) | {"provenance": get_provenance(called, settings.state)}


def _write_exits(settings: HazardSettings, movie: Movie, path: Path) -> MovieExits:
    path.touch()
    return count_exits(FeatureContext.from_movie(movie, settings))


def _write_transition_tables(
    settings: HazardSettings,
    by_prefix: dict[str, HazardSettings],
    runner: Runner,
    movie: Movie,
    path: Path,
) -> dict[str, Any]:
    builder = RiskTableBuilder(movie, settings, runner)
    storage.save_risk_tables({k: builder.build_table(each) for k, each in by_prefix.items()}, path)
    return _describe_movie(movie, settings)


def _format_prefix(transition: Transition) -> str:
    """Return a prefix for the arrays of `transition` that holds only letters and digits."""
    return repr((transition.origin, transition.fate, transition.event)).encode().hex() + "-"


def _describe_movie(movie: Movie, settings: HazardSettings) -> dict[str, Any]:
    notes = list_reading_notes(movie)
    return {"name": movie.name, "provenance": get_provenance(movie, settings.state), "notes": notes}
