"""Read the movies of a plate one source at a time, and cache each stage on disk."""

import hashlib
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from napari_cellfate.common.atomic_write import SaveError, write_atomically
from napari_cellfate.common.errors import CellfateError
from napari_cellfate.common.runner import Runner
from napari_cellfate.io.settings import ReadSettings
from napari_cellfate.io.sources import Source
from napari_cellfate.movie.movie import Movie
from napari_cellfate.states.calling import SharedCalibration, sample_markers
from napari_cellfate.states.marker import estimate_shared_radius, with_channels, with_shared_radius
from napari_cellfate.states.marker_model import fit_marker_model
from napari_cellfate.states.preparation import Preparation
from napari_cellfate.states.sampling import MarkerSample, merge_samples

type MovieWriter = Callable[[Movie, Path], dict[str, Any]]
"""Writes one movie's arrays to the path, and returns JSON metadata."""


@dataclass(frozen=True)
class CachedSource:
    movies: list[tuple[Path, dict[str, Any]]]
    """The file and the metadata of each movie in the source."""
    error: str = ""
    """Why the source was skipped."""


@dataclass(frozen=True)
class PlateReader:
    """Reads and prepares the movies of `sources`. Its jobs can run on a cluster."""

    sources: Sequence[Source]
    input_files: set[Path]
    read: ReadSettings
    prepare: Preparation
    directory: Path
    skip_bad: bool

    def iterate_movies(self, runner: Runner) -> Iterator[Movie]:
        """Yield the movies as read, lazily."""
        for source in self.sources:
            with self._handle_source_errors(source, []):
                yield from source.read(self.read, runner)

    def with_shared_calibration(self, runner: Runner) -> PlateReader:
        """Measure and sample every movie's markers, and fit one model to each merged sample."""
        settings = self.prepare.states
        if not settings.marker or settings.per_movie:
            return self
        radius = estimate_shared_radius(self.iterate_movies(runner), settings)
        reader = replace(self, prepare=replace(self.prepare, shared=SharedCalibration(radius)))
        job = partial(reader._measure_source, runner.create_job_runner())
        cached = reader.map_sources(job, runner, "Measuring the markers")
        movies = [movie for source in cached for movie in source.movies]
        models = tuple(
            fit_marker_model(merge_samples(_load_sample(*m, index) for m in movies), settings)
            for index in range(len(settings.marker_thresholds))
        )
        shared = SharedCalibration(radius, models)
        return replace(self, prepare=replace(self.prepare, shared=shared))

    def map_sources(
        self, job: Callable[[Source], CachedSource], runner: Runner, label: str
    ) -> list[CachedSource]:
        """Run `job` on each source, and check that it left at least one readable file."""
        cached = runner.map(job, self.sources, label)
        if not (paths := [path for source in cached for path, _ in source.movies]):
            raise CellfateError(f"None of the movies can be used. {cached[0].error}")
        if not paths[0].exists():
            raise CellfateError(
                f"The cluster's workers do not share the folder {self.directory}. Choose another."
            )
        return cached

    def process_source(
        self, write: MovieWriter, parameters: object, runner: Runner, source: Source
    ) -> CachedSource:
        """Pass each prepared movie to `write`, unless its output for `parameters` is cached."""
        parameters = parameters, self.prepare.to_json(), repr(self.prepare.shared)
        prepare = partial(self.iterate_prepared_movies, source, runner)
        return self._write_cache(source, parameters, prepare, write)

    def iterate_prepared_movies(self, source: Source, runner: Runner) -> Iterator[Movie]:
        """Yield the movies of `source` with their states, from the cached measurements."""
        measured = self._measure_source(runner, source) if self.prepare.shared else CachedSource([])
        for index, movie in enumerate(source.read(self.read, runner)):
            if measured.movies:
                movie = _restore_measurements(movie, *measured.movies[index])
            yield self.prepare(movie, runner)

    def _measure_source(self, runner: Runner, source: Source) -> CachedSource:
        """Cache the marker samples and measured channels, so that each image is read once."""
        assert self.prepare.shared is not None
        radius = self.prepare.shared.disc_radius

        def write_samples(movie: Movie, path: Path) -> dict[str, Any]:
            settings = with_shared_radius(self.prepare.states, movie, radius)
            measured = with_channels(movie, settings, runner)
            added = measured.measurements.drop(columns=movie.measurements.columns)
            samples = sample_markers(measured, settings)
            with path.open("wb") as file:
                np.savez(file, *(s.readings for s in samples), measured=added.to_numpy(float))
            counts = [(sample.reading_count, sample.cell_count) for sample in samples]
            return {"columns": list(added), "counts": counts}

        parameters = self.prepare.states.calibration_key, radius
        read = partial(source.read, self.read, runner)
        return self._write_cache(source, parameters, read, write_samples)

    def _write_cache(
        self,
        source: Source,
        parameters: object,
        load: Callable[[], Iterator[Movie] | list[Movie]],
        write: MovieWriter,
    ) -> CachedSource:
        """Write the movies from `load`, then a manifest whose presence marks them as complete."""
        errors: list[str] = []
        with self._handle_source_errors(source, errors):
            key = self._compute_key(source, parameters)
            if not (manifest := self.directory / f"{key}.json").exists():
                metadata = {}
                for index, movie in enumerate(load()):
                    name = f"{key}-{index}.npz"
                    with write_atomically(self.directory / name, overwrite=True) as draft:
                        metadata[name] = write(movie, draft)
                with write_atomically(manifest, overwrite=True) as draft:
                    draft.write_text(json.dumps(metadata))
            saved = json.loads(manifest.read_text())
            return CachedSource([(self.directory / name, saved[name]) for name in saved])
        return CachedSource([], errors[0])

    def _compute_key(self, source: Source, parameters: object) -> str:
        """Hash the version, the source's file times, the read settings and `parameters`."""
        # Any file beside the tracks that is not another movie's may hold their links.
        adjacent = filter(Path.is_file, set(source.tracks.parent.glob("*")) - self.input_files)
        related = [*(file for file in source.files if file != source.sheet), *adjacent]
        files = {file for path in related for file in (path, *path.rglob("*")) if file.is_file()}
        stamps = sorted((str(f), f.stat().st_size, f.stat().st_mtime_ns) for f in files)
        parts = version("napari-cellfate"), stamps, source.to_json(), self.read.model_dump()
        text = json.dumps((*parts, parameters), sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:24]

    @contextmanager
    def _handle_source_errors(self, source: Source, errors: list[str]) -> Iterator[None]:
        """Append an input error to `errors` if `skip_bad`, or else raise it with the source."""
        try:
            yield
        except SaveError:
            raise
        except (CellfateError, FileNotFoundError) as error:
            if not self.skip_bad:
                raise CellfateError(
                    f"The movie {source.label} cannot be used. {error} To go on without it, skip "
                    "bad movies (--skip-bad)."
                ) from None
            errors.append(str(error))


def _load_sample(path: Path, metadata: dict[str, Any], marker_index: int) -> MarkerSample:
    with np.load(path, allow_pickle=False) as arrays:
        return MarkerSample(arrays[f"arr_{marker_index}"], *metadata["counts"][marker_index])


def _restore_measurements(movie: Movie, path: Path, metadata: dict[str, Any]) -> Movie:
    with np.load(path, allow_pickle=False) as arrays:
        columns = dict(zip(metadata["columns"], arrays["measured"].T, strict=True))
    return replace(movie, measurements=movie.measurements.assign(**columns))
