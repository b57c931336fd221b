"""Directories with one TIFF file for each frame."""

import re
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from napari_cellfate.common.errors import CellfateError, format_list
from napari_cellfate.io.images.series import PlaneArray, Series
from napari_cellfate.io.images.tiff import list_data_set_files, read_tiff
from napari_cellfate.io.paths import list_visible_entries, translate_read_errors

TIFF_SUFFIXES = (".tif", ".tiff", ".btf")


def list_frame_files(directory: Path) -> list[Path]:
    """List the TIFF files in `directory`, in the order of the numbers in their names."""
    files = [f for f in list_visible_entries(directory) if f.suffix.lower() in TIFF_SUFFIXES]
    return sorted(files, key=_parse_numbers)


def is_one_data_set(files: list[Path]) -> bool:
    """Return whether there are several `files`, and the first one's metadata refers to them all."""
    with translate_read_errors(files[0], "an image"):
        return len(files) > 1 and {file.name for file in files} <= list_data_set_files(files[0])


def read_frame_directory(directory: Path) -> list[Series]:
    """Read the TIFF files in `directory` as one data set, or else as the frames of one movie."""
    if not (files := list_frame_files(directory)):
        raise CellfateError(f"{directory} holds no TIFF files. Choose the directory of frames.")
    if is_one_data_set(files):
        return [replace(series, is_in_file=True) for series in read_tiff(files[0])]
    first_number = _check_numbering(files, directory)
    series = _read_single_file(files[0])
    array, axes = _FrameArray(files, series.array), "T" + series.axes.replace("T", "Q")
    return [replace(series, array=array, axes=axes, frame_times=(), first_file_number=first_number)]


def _parse_numbers(file: Path) -> list[int]:
    return [int(digits) for digits in re.findall(r"\d+", file.stem)]


def _check_numbering(files: list[Path], directory: Path) -> int:
    """Require one complete series of `files`. Return its first number if it counts in ones."""
    numbers = zip(*map(_parse_numbers, files), strict=False)
    counters = [values for values in numbers if len(set(values)) > 1]
    if len({re.sub(r"\d+", "", file.stem) for file in files}) > 1 or len(counters) > 1:
        raise CellfateError(
            f"{directory} holds more than one series of files: "
            f"{format_list((file.name for file in files), 4)}. "
            "Put the frames of each movie and channel in a directory of their own."
        )
    if not counters:
        return 0
    steps = np.diff(counters[0])
    for (before, after), step in zip(pairwise(files), steps, strict=True):
        if step > steps.min():
            raise CellfateError(
                f"{directory} lacks the frames between {before.name} and {after.name}. Add them."
            )
    return counters[0][0] if steps.min() == 1 else 0


def _read_single_file(file: Path) -> Series:
    with translate_read_errors(file, "an image"):
        series, *others = read_tiff(file)
        if others or len(series.array.list_file_names()) > 1:
            raise CellfateError(
                f"{file} is not one frame: it has several positions, or refers to other files. "
                "Open the file itself, and not its directory."
            )
    return series


class _FrameArray:
    """The arrays of `files`, each shaped like `first`, stacked along a new leading axis."""

    def __init__(self, files: list[Path], first: PlaneArray) -> None:
        self._files = [file.absolute() for file in files]
        self.shape, self.dtype = (len(files), *first.shape), first.dtype

    def __getitem__(self, key: tuple[Any, ...]) -> np.ndarray:
        if not isinstance(key[0], slice):
            return self._open_frame(self._files[key[0]])[key[1:]]
        return np.stack([self._open_frame(file)[key[1:]] for file in self._files[key[0]]])

    def _open_frame(self, file: Path) -> PlaneArray:
        frame: PlaneArray = _read_single_file(file).array
        if frame.shape != self.shape[1:]:
            raise CellfateError(
                f"{file} has the shape {frame.shape}, and the first frame {self.shape[1:]}. "
                "Keep only the frames of one movie in the directory."
            )
        return frame
