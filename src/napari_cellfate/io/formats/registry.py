"""The registry of track formats. A new format is one module and one entry in `FORMATS`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from napari_cellfate.common.runner import Runner
from napari_cellfate.io.formats import (
    btrack,
    ctc,
    geff,
    label_images,
    organoid_tracker,
    table,
    trackmate,
)
from napari_cellfate.io.images.stacks import IMAGE_SUFFIXES
from napari_cellfate.io.settings import ReadSettings
from napari_cellfate.io.tables.reader import TABLE_SUFFIXES, is_table
from napari_cellfate.movie.movie import Movie


@dataclass(frozen=True)
class Format:
    """How to recognise, read and write one format of tracks."""

    name: str
    suffixes: tuple[str, ...]
    """The lower-case endings of the names that it reads, such as ".csv.gz"."""
    matches: Callable[[Path], object]
    """Returns a true value if a file or directory has this format. It must be cheap."""
    read: Callable[[Path, ReadSettings, Runner], list[Movie]]
    write: Callable[[Sequence[Movie], Path, Runner], None] | None = None
    """Writes movies to a draft path. The caller checks for overwrites and commits the draft."""
    write_suffixes: tuple[str, ...] = ()
    """The output suffixes that select this format; "" is a name without a suffix."""
    writes_directory: bool = False
    """Whether `write` adds files to an existing directory, instead of creating its path."""
    writes_multiple_movies: bool = False
    list_sidecars: Callable[[Path], list[Path]] = lambda path: []
    """Lists the other files that `read` uses for a path, which saving must not replace."""
    read_export_origin: Callable[[Path], str | None] = lambda path: None
    """For a file that `write` wrote, returns `format_export_origin` of its movie, or ""."""


TABLE = Format(
    "a track table",
    TABLE_SUFFIXES,
    is_table,
    table.read_track_table,
    table.write_track_table,
    write_suffixes=(".csv", ".tsv", ".parquet", ".xlsx"),
    writes_multiple_movies=True,
    list_sidecars=table.list_sidecars,
    read_export_origin=table.read_export_origin,
)
LABELS = Format(
    "masks whose values are track ids",
    IMAGE_SUFFIXES,
    label_images.is_images,
    label_images.read_label_images,
)
FORMATS = (
    Format("TrackMate or MaMuT XML", (".xml",), trackmate.is_trackmate, trackmate.read_trackmate),
    Format("btrack HDF5", (".h5", ".hdf5", ".hdf"), btrack.is_btrack, btrack.read_btrack),
    Format(
        "GEFF",
        (".geff", ".zarr"),
        geff.find_geff_groups,
        geff.read_geff,
        lambda movies, path, runner: geff.write_geff(movies[0], path),
        write_suffixes=(".geff",),
        read_export_origin=geff.read_export_origin,
    ),
    Format(
        "a Cell Tracking Challenge directory",
        (".txt",),
        ctc.find_track_list,
        ctc.read_ctc,
        lambda movies, path, runner: ctc.write_ctc(movies[0], path, runner),
        write_suffixes=("", ".ctc"),
        writes_directory=True,
        list_sidecars=lambda path: [path.parent] if path.is_file() else [],
    ),
    Format(
        "OrganoidTracker",
        (organoid_tracker.SUFFIX,),
        organoid_tracker.is_organoid_tracker,
        organoid_tracker.read_organoid_tracker,
    ),
    TABLE,
    LABELS,
)
"""In order of precedence: the first format that matches a path reads it."""


def detect_format(path: Path) -> Format | None:
    """Return the first format that matches `path`, or None."""
    return next((candidate for candidate in FORMATS if candidate.matches(path)), None)


def find_output_format(path: Path) -> Format | None:
    """Return the format that the suffix of the output `path` selects, or None."""
    suffix = path.suffix.lower()
    return next((candidate for candidate in FORMATS if suffix in candidate.write_suffixes), None)
