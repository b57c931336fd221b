"""Find the movies in a directory, without sidecar files and our own outputs."""

import filecmp
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np

from napari_cellfate.common.errors import CellfateError
from napari_cellfate.common.save_record import get_record_name
from napari_cellfate.io.formats.ctc import find_track_list
from napari_cellfate.io.formats.registry import LABELS, TABLE, detect_format
from napari_cellfate.io.images.frame_files import list_frame_files
from napari_cellfate.io.images.ome_zarr import is_ome_zarr
from napari_cellfate.io.images.stacks import list_stack_paths, read_stack
from napari_cellfate.io.paths import (
    STORE_SUFFIXES,
    format_export_origin,
    get_movie_name,
    list_visible_entries,
)
from napari_cellfate.io.read import find_missing_columns, list_sidecar_files, read_movies
from napari_cellfate.io.results import list_result_files
from napari_cellfate.io.sample_sheet import is_sample_sheet
from napari_cellfate.io.settings import ReadSettings
from napari_cellfate.io.tables.reader import read_table
from napari_cellfate.io.tracks.dialects.registry import PLAIN, detect_dialect, is_feature_table
from napari_cellfate.io.write import RECORD_KIND

TRACKER_EXPORT_SUFFIXES = ("", "_spots", "-spots", "_allspots")
"""What a tracker appends to the name of its own file when it exports a table."""


def find_movie_paths(directory: Path, settings: ReadSettings | None) -> list[Path]:
    """Return the sample sheets in `directory`, else its tracks, nested tracks, or masks."""
    paths = _drop_exports(_scan_directory(directory, settings, set()))
    if len(paths) > 1:
        _check_for_copies(paths, settings)
    return paths


def _scan_directory(
    directory: Path, settings: ReadSettings | None, result_files: set[Path]
) -> list[Path]:
    is_one_movie = detect_format(directory) not in (None, TABLE, LABELS) or is_ome_zarr(directory)
    track_list = find_track_list(directory)
    # A track list without masks can hold the lineage of a table beside it.
    if is_one_movie and (not track_list or list_frame_files(track_list.parent)):
        return [directory]
    result_files = result_files | list_result_files(directory)
    entries = [e for e in list_visible_entries(directory) if e.resolve() not in result_files]
    if sheets := [entry for entry in entries if entry.is_file() and is_sample_sheet(entry)]:
        return sheets
    tracks = _select_track_files(entries, settings)
    if tracks and not all(map(_read_origin, tracks)):
        return tracks
    subdirectories = [e for e in entries if e.is_dir() and not e.is_symlink() and e not in tracks]
    nested = [path for d in subdirectories for path in _scan_directory(d, settings, result_files)]
    nested_tracks = [path for path in nested if detect_format(path) is not LABELS]
    if tracks:
        originals = set(map(_read_origin, tracks)) & set(map(format_export_origin, nested))
        return tracks + nested_tracks if originals else tracks
    if nested:
        return nested_tracks or nested
    stacks = [path for path in list_stack_paths(directory) if not _is_state_masks(path)]
    return [directory] if is_one_movie else stacks


def _select_track_files(entries: list[Path], settings: ReadSettings | None) -> list[Path]:
    formats = {
        entry: detect_format(entry)
        for entry in entries
        if entry.is_file() or entry.suffix.lower() in STORE_SUFFIXES
    }
    native = [entry for entry, found in formats.items() if found not in (None, TABLE, LABELS)]
    # A tracker's own file and the tables that were exported from it are one movie.
    originals = [entry for entry in native if not _read_origin(entry)]
    exported = {get_movie_name(e) + suffix for e in originals for suffix in TRACKER_EXPORT_SUFFIXES}
    tables = [
        entry
        for entry, found in formats.items()
        if found is TABLE
        and get_movie_name(entry) not in exported
        and _is_track_table(entry, settings)
    ]
    sidecars = {file for table in tables for file in list_sidecar_files(table)}
    return sorted({*native, *tables} - sidecars)


def _is_track_table(path: Path, settings: ReadSettings | None) -> bool:
    """Return false for notes, summaries and side tables. A damaged table stays, to be reported."""
    try:
        table = read_table(path, sheet=settings.sheet if settings else None, preview=True)
        if is_feature_table(table):
            return False
        missing_count = len(find_missing_columns(path, settings))
        return missing_count <= (2 if detect_dialect(table) is PLAIN else 1)
    except CellfateError:
        return path.suffix.lower() != ".txt"


def _is_state_masks(path: Path) -> bool:
    """Return whether `write_state_masks` wrote `path`."""
    try:
        return ".ome." in path.name.lower() and read_stack(path).channels == ("state",)
    except CellfateError:
        return False


def _read_origin(path: Path) -> str | None:
    try:
        track_format = detect_format(path)
        return track_format.read_export_origin(path) if track_format else None
    except CellfateError:
        return None


def _drop_exports(paths: list[Path]) -> list[Path]:
    """Drop each of our own exports whose original is also among `paths`."""
    origins = {path: _read_origin(path) for path in paths} if len(paths) > 1 else {}

    def has_original(export: Path, origin: str) -> bool:
        sibling = export.with_name(origin.rpartition("/")[2] or export.name)
        return any(
            origins[path] != origin and (path == sibling or format_export_origin(path) == origin)
            for path in paths
        )

    return [path for path in paths if not ((o := origins.get(path)) and has_original(path, o))]


def _check_for_copies(paths: list[Path], settings: ReadSettings | None) -> None:
    """Raise `CellfateError` if a save of ours that names no original seems to copy another path.

    In one format, a copy has the same bytes. In another, it has the same number of detections in
    each frame: positions do not survive a save as masks.
    """
    saved = {path for path in paths if _is_saved_as_masks(path) or _read_origin(path) is not None}
    count_detections = cache(lambda path: _count_detections(path, settings))
    kinds = {path: _get_storage_kind(path) for path in paths}
    sizes = {path: path.stat().st_size for path in paths if path.is_file()}
    for copy, other in product(sorted(saved), paths):
        if copy == other:
            continue
        if kinds[copy] == kinds[other]:
            has_same_size = copy in sizes and sizes[copy] == sizes.get(other)
            is_copy = has_same_size and filecmp.cmp(copy, other, shallow=False)
        else:
            is_copy = bool(count_detections(copy)) and count_detections(copy) == count_detections(
                other
            )
        if is_copy:
            raise CellfateError(
                f"{copy} seems to be a saved copy of {other}, so its cells would be counted twice. "
                "Move one of them to another directory. If they are different movies, name each "
                "file, or list them in a sample sheet."
            )


def _is_saved_as_masks(path: Path) -> bool:
    """Return whether `write_tracks` wrote `path` as a Cell Tracking Challenge directory."""
    return (path / get_record_name(RECORD_KIND)).is_file()


def _get_storage_kind(path: Path) -> str:
    """Return a key that is equal for paths which were written in the same format and manner."""
    if find_track_list(path):
        return "our masks" if _is_saved_as_masks(path) else "masks"
    return path.suffix.lower()


def _count_detections(path: Path, settings: ReadSettings | None) -> list[list[int]]:
    """Return the detection count of each frame for each movie at `path`; [] if it is unreadable."""
    try:
        if _is_saved_as_masks(path) and (track_list := find_track_list(path)):
            # The list is complete even where one cell's dot hides another's.
            _, first, last, _ = np.loadtxt(track_list, np.int64, ndmin=2).T
            frames = [np.concatenate(list(map(np.arange, first, last + 1, strict=True)))]
        else:
            frames = [movie.frame for movie in read_movies(path, settings)]
    except CellfateError, ValueError:
        return []
    return [np.unique_counts(frame).counts.tolist() for frame in frames]
