"""Open images and masks lazily, with the axes time, channel, (z,) y, x."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from napari_cellfate.common.errors import CellfateError
from napari_cellfate.io.images.frame_files import (
    TIFF_SUFFIXES,
    is_one_data_set,
    list_frame_files,
    read_frame_directory,
)
from napari_cellfate.io.images.microscopes import read_czi, read_nd2
from napari_cellfate.io.images.ome_zarr import is_ome_zarr, is_zarr_node, read_zarr
from napari_cellfate.io.images.series import Series
from napari_cellfate.io.images.tiff import read_tiff
from napari_cellfate.io.paths import translate_read_errors
from napari_cellfate.movie.calibration import Calibration, Stack, wrap_frames

FILE_READERS = {**dict.fromkeys(TIFF_SUFFIXES, read_tiff), ".nd2": read_nd2, ".czi": read_czi}
IMAGE_SUFFIXES = (*FILE_READERS, ".zarr")
MAX_CHANNEL_COUNT = 4
"""An unnamed axis that is longer than this is inferred to be z."""
MAX_FRAME_PIXELS = 2**32


def is_image_path(path: Path) -> bool:
    """Return whether `path` is an image file, an OME-Zarr store or a directory of TIFF files."""
    if path.is_dir():
        return is_ome_zarr(path) or bool(list_frame_files(path))
    return path.suffix.lower() in FILE_READERS


def list_stack_paths(directory: Path) -> list[Path]:
    """List the TIFF files in `directory` if each is a movie, and otherwise `directory` itself."""
    if not (files := list_frame_files(directory)):
        return [directory] if is_ome_zarr(directory) else []
    is_movie = not is_one_data_set(files) and read_stack(files[0], masks=True).frames > 1
    return files if is_movie else [directory]


def read_stacks(path: Path | str, axes: str | None = None, *, masks: bool = False) -> list[Stack]:
    """Open each stage position that `path` holds. The parameters are those of `read_stack`."""
    positions = _select_positions(_read_series(Path(path), masks))
    return [_convert_series(s, Path(path), index, axes, masks) for index, s in enumerate(positions)]


def read_stack(
    path: Path | str, position: int = 0, axes: str | None = None, *, masks: bool = False
) -> Stack:
    """Open an image or a label image, without reading its pixels.

    Parameters
    ----------
    path : str or pathlib.Path
        A TIFF, ND2 or CZI file, a Zarr store, or a directory with one TIFF file for each frame.
    position : int
        The index of the stage position, from 0, among those that `path` holds.
    axes : str, optional
        The order of the file's axes, such as "TZYX", if its metadata is wrong.
    masks : bool
        Whether it is a label image. Then an unnamed axis is z, and an OME-Zarr image that has
        labels stands for them.

    Returns
    -------
    Stack
        Its `data` has the shape (time, channel, (z,) y, x).

    Raises
    ------
    CellfateError
        If the file is unreadable, has no such `position`, or does not match `axes`.
    """
    data_set = _read_series(Path(path), masks)
    positions = _select_positions(data_set)
    if position >= len(positions):  # One file stands for a whole data set.
        positions = data_set
    if not 0 <= position < len(positions):
        raise CellfateError(f"{path} has the positions 0 to {len(positions) - 1}. Choose one.")
    return _convert_series(positions[position], Path(path), position, axes, masks)


def build_stack(
    array: Any,
    axes: str | None = None,
    calibration: Calibration | None = None,
    channels: tuple[str, ...] = (),
    *,
    masks: bool = False,
    name: object = "The image",
) -> Stack:
    """Build a lazy stack from any `array`. The meaning of `axes` outside TCZYX is inferred."""
    axes = axes or "Q" * (len(array.shape) - 2) + "YX"
    view = _TransposedArray(array, _resolve_axes(axes, tuple(array.shape), masks, name))
    if np.prod(view.shape[2:], dtype=float) > MAX_FRAME_PIXELS:
        raise CellfateError(
            f"{name} has frames of {view.shape[2:]} pixels, and the limit is "
            f"{MAX_FRAME_PIXELS:,}. Crop or bin it."
        )
    channel_count = view.shape[1]
    if len(set(filter(None, channels))) != channel_count:
        channels = tuple(f"channel {index + 1}" for index in range(channel_count))
    calibration = calibration or Calibration()
    if calibration.pixel_size and view.ndim == 4:
        calibration = replace(calibration, pixel_size=calibration.pixel_size[-2:])
    return Stack(wrap_frames(view), channels, calibration)


def _read_series(path: Path, masks: bool) -> list[Series]:
    with translate_read_errors(path, "an image"):
        if path.is_dir():
            return read_zarr(path, masks) if is_zarr_node(path) else read_frame_directory(path)
        return FILE_READERS.get(path.suffix.lower(), read_tiff)(path)


def _select_positions(data_set: list[Series]) -> list[Series]:
    """Return the positions that the opened file holds itself, or all if it holds none."""
    return [series for series in data_set if series.is_in_file] or data_set


def _convert_series(
    series: Series, path: Path, position: int, axes: str | None, masks: bool
) -> Stack:
    order = _resolve_axes(axes or series.axes, tuple(series.array.shape), masks, path)
    stack = build_stack(
        series.array,
        axes or series.axes,
        series.calibration,
        series.channels,
        masks=masks,
        name=path,
    )
    return replace(
        stack,
        path=path,
        position=position,
        axes=axes,
        pyramid=tuple(_TransposedArray(level, order) for level in series.pyramid),
        frame_times=series.frame_times if len(series.frame_times) == stack.frames else (),
        first_file_number=series.first_file_number,
        notes=series.notes,
    )


def _resolve_axes(axes: str, shape: tuple[int, ...], masks: bool, name: object) -> str:
    """Return each of `axes` as one of TCZYX, or as "." for a singleton axis."""
    error = CellfateError(
        f"{name} has the shape {shape}, which cannot be read as the axes {axes}. Give their order "
        "(--image-axes) with the letters T, C, Z, Y and X."
    )
    axes = axes.upper()
    if len(axes) != len(shape) or axes.count("Y") != 1 or axes.count("X") != 1:
        raise error
    if axes.endswith("QYX") and shape[-1] <= MAX_CHANNEL_COUNT < shape[-3]:
        axes = axes[:-3] + "YXC"
    order = [a if size > 1 or a in "YX" else "." for a, size in zip(axes, shape, strict=True)]
    outer = [index for index in range(axes.index("Y")) if order[index] != "."]
    if "T" not in axes and outer:
        # ImageJ calls the frames of a plain stack slices, and some writers call them channels.
        order[min(outer, key=lambda index: order[index] in "CS")] = "T"
    for index in (index for index, axis in enumerate(order) if axis not in "TZYX."):
        is_long = order[index] not in "CS" and shape[index] > MAX_CHANNEL_COUNT
        others = order[:index] + order[index + 1 :]
        is_depth = (masks and index in outer) or is_long or "C" in others
        order[index] = "Z" if is_depth and "Z" not in others else "C"
    if any(order.count(axis) > 1 for axis in "TCZ"):
        raise error
    return "".join(order)


class _TransposedArray:
    """A view of `array`, whose axes are `order`, with the axes time, channel, (z,) y, x."""

    def __init__(self, array: Any, order: str) -> None:
        self.array, self.order = array, order
        self.axes = "TCZYX" if "Z" in order else "TCYX"
        self.shape = tuple(array.shape[order.index(a)] if a in order else 1 for a in self.axes)
        self.ndim, self.dtype = len(self.shape), np.dtype(array.dtype)

    def __getitem__(self, key: tuple[int | slice, ...]) -> np.ndarray:
        key = (*key, *[slice(None)] * (self.ndim - len(key)))
        slices = [
            item if isinstance(item, slice) else slice(item, item + 1 or None) for item in key
        ]
        source_key = tuple(0 if a == "." else slices[self.axes.index(a)] for a in self.order)
        stored = self.order.replace(".", "")
        block = np.asarray(self.array[source_key]).transpose(
            [stored.index(axis) for axis in self.axes if axis in stored]
        )
        block = np.expand_dims(block, tuple(n for n, a in enumerate(self.axes) if a not in stored))
        return block[tuple(slice(None) if isinstance(item, slice) else 0 for item in key)]
