"""Track tables, in any dialect."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from napari_cellfate.common.runner import Runner
from napari_cellfate.io.paths import format_export_origin, get_movie_name
from napari_cellfate.io.settings import ReadSettings
from napari_cellfate.io.tables.reader import read_table
from napari_cellfate.io.tables.writer import write_table
from napari_cellfate.io.tracks.dialects.registry import (
    OWN_TRACKS,
    detect_dialect,
    list_table_sidecars,
)
from napari_cellfate.io.tracks.from_table import build_table_movies
from napari_cellfate.io.tracks.to_table import track_table
from napari_cellfate.movie.movie import Movie

ORIGIN_COLUMN = "exported_from"


def read_track_table(path: Path, settings: ReadSettings, runner: Runner) -> list[Movie]:
    """Read the movies in the table at `path`, with the tracker's sidecar files."""
    table = read_table(path, sheet=settings.sheet)
    runner.check()
    movies = build_table_movies(table, settings, get_movie_name(path), path)
    del table
    pa.default_memory_pool().release_unused()
    return movies


def write_track_table(movies: Sequence[Movie], path: Path, runner: Runner) -> None:
    """Write `movies` as one table, in the file format that the suffix of `path` selects."""
    table, origins = track_table(movies), [format_export_origin(movie.path) for movie in movies]
    if any(origins):
        counts = [len(m.frame) + (0 if m.untracked is None else len(m.untracked)) for m in movies]
        table[ORIGIN_COLUMN] = np.repeat(np.array(origins, object), counts)
    write_table(table, path)


def list_sidecars(path: Path) -> list[Path]:
    """List the files that hold further parts of the table at `path`."""
    return list_table_sidecars(path, detect_dialect(read_table(path, preview=True)))


def read_export_origin(path: Path) -> str | None:
    """Return the origin that our own table records, "" if it has none, or None for other tables."""
    table = read_table(path, preview=True)
    if detect_dialect(table) is not OWN_TRACKS:
        return None
    return next(iter(table[ORIGIN_COLUMN].dropna()), "") if ORIGIN_COLUMN in table else ""
