"""Cell Tracking Challenge directories: one label image for each frame, and a list of tracks."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from napari_cellfate.common.errors import CellfateError, format_list
from napari_cellfate.common.runner import Runner
from napari_cellfate.io.images.frame_files import list_frame_files
from napari_cellfate.io.images.rasterise import rasterise_detections
from napari_cellfate.io.images.stacks import read_stack
from napari_cellfate.io.images.tiff import write_tiff
from napari_cellfate.io.paths import translate_read_errors
from napari_cellfate.io.settings import ReadSettings
from napari_cellfate.io.tracks.sidecars import build_parent_graph
from napari_cellfate.movie.alignment import align_stack
from napari_cellfate.movie.calibration import Alignment
from napari_cellfate.movie.masks import build_movie_from_masks
from napari_cellfate.movie.movie import Movie
from napari_cellfate.movie.recalibrate import add_notes

TRACK_LIST_NAMES = ("res_track.txt", "man_track.txt", "TRA/man_track.txt")
MAX_FILE_COUNT = 100_000


def find_track_list(path: Path) -> Path | None:
    """Return `path` if it is a track list, or the track list in that directory, or None."""
    if path.is_dir():
        return next((path / name for name in TRACK_LIST_NAMES if (path / name).is_file()), None)
    if path.suffix.lower() != ".txt" or not path.is_file():
        return None
    with path.open("rb") as file:
        return path if re.match(rb"\s*(\d+ +){3}\d+\s*$", file.readline(200)) else None


def read_ctc(path: Path, settings: ReadSettings, runner: Runner) -> list[Movie]:
    """Read the track list at or in `path`, with the positions from the masks beside it."""
    file = find_track_list(path)
    assert file is not None
    if not list_frame_files(file.parent):
        raise CellfateError(
            f"{file} lists Cell Tracking Challenge tracks, but there are no masks beside it, and "
            "so no positions. Put it in the directory with its mask images."
        )
    with translate_read_errors(file, "a list of tracks"):
        label, first_frame, _, parent = np.loadtxt(file, np.int64, ndmin=2, encoding="utf-8-sig").T
    masks = read_stack(file.parent, masks=True)
    # The number in a file's name is its frame, unless the list counts from an earlier one.
    if 0 < masks.first_file_number <= first_frame.min() < MAX_FILE_COUNT:
        masks = align_stack(masks, Alignment(masks.shape, masks.first_file_number))
    graph = build_parent_graph(label[parent > 0], parent[parent > 0])
    movie = build_movie_from_masks(masks, runner, name=str(path), graph=graph)
    if len(absent := np.setdiff1d(label, movie.detections["track_id"])):
        movie = add_notes(
            movie, f"The listed tracks {format_list(absent)} have no masks and were left out."
        )
    return [movie]


def write_ctc(movie: Movie, directory: Path, runner: Runner) -> None:
    """Write `movie` to `directory`. The format allows no gaps, so a child track follows each."""
    if movie.frames[-1] >= MAX_FILE_COUNT:
        raise CellfateError(
            f"{movie.name} would need more than {MAX_FILE_COUNT:,} mask files. Save it as a table."
        )
    starts_track = np.r_[True, (np.diff(movie.cell) != 0) | (np.diff(movie.frame) > 1)]
    label, first = np.cumsum(starts_track), np.flatnonzero(starts_track)
    last, predecessor = np.r_[first[1:], len(label)] - 1, movie.previous[first]
    parent = np.where(predecessor >= 0, label[predecessor], 0)
    tracks = np.column_stack([label[first], movie.frame[first], movie.frame[last], parent])
    np.savetxt(directory / TRACK_LIST_NAMES[0], tracks, "%d")
    masks = rasterise_detections(
        movie, label.astype(np.uint16 if label[-1] < 2**16 else np.uint32), "track"
    )
    digits = max(3, len(str(masks.frames - 1)))

    def write_frame(frame: int) -> None:
        single_frame = replace(masks, data=masks.read_frame(frame)[None, None])
        write_tiff(directory / f"mask{frame:0{digits}}.tif", single_frame)

    runner.with_local_threads().map(write_frame, range(masks.frames), "Saving the masks")
