"""What every image reader returns: a lazy array with its metadata, for one stage position."""

import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from napari_cellfate.io.paths import translate_read_errors
from napari_cellfate.io.units import get_micrometres_per_unit
from napari_cellfate.movie.calibration import Calibration

MAX_PRINT_PIXEL_SIZE = 40.0
"""In µm. A larger pixel, stated in inches or centimetres, is a print resolution such as 72 dpi."""
MAX_TIME_JITTER = 0.01
"""In frames. Measured times that are this close to an even grid are treated as even."""
UNITLESS_SCALE_NOTE = "The file's scale has no unit, and is taken as µm."


@dataclass(frozen=True, eq=False)
class Series:
    """One stage position, in the file's own order of axes."""

    array: Any
    axes: str
    """One letter for each axis of `array`. The meaning of a letter outside TCZYX is inferred."""
    calibration: Calibration = field(default_factory=Calibration)
    channels: tuple[str, ...] = ()
    frame_times: tuple[float, ...] = ()
    pyramid: tuple[Any, ...] = ()
    first_file_number: int = 0
    notes: tuple[str, ...] = ()
    is_in_file: bool = True
    """False for a position that the file only refers to, in a data set of several files."""

    def with_times(self, hours: Sequence[float]) -> Series:
        """Return the series with its measured frame times, if they are complete and increasing."""
        frame_count = self.array.shape[self.axes.index("T")] if "T" in self.axes else 0
        steps = np.diff(hours)
        if len(hours) != frame_count or frame_count < 2 or not (steps > 0).all():
            return self
        times, interval = np.subtract(hours, hours[0]), float(steps.mean())
        if np.abs(times / interval - np.arange(frame_count)).max() > MAX_TIME_JITTER:
            self = replace(self, frame_times=tuple(times.tolist()))
            interval = float(np.median(steps))
        calibration = replace(self.calibration, frame_interval=float(f"{interval:.12g}"))
        return replace(self, calibration=calibration)


def split_positions(series: Series, letter: str) -> list[Series]:
    """Return one series for each index of the axis `letter` of a dask array, if it has one."""
    if letter not in series.axes:
        return [series]
    arrays = np.moveaxis(series.array, series.axes.index(letter), 0)
    return [replace(series, array=a, axes=series.axes.replace(letter, "")) for a in arrays]


def build_calibration(sizes: Sequence[float | None], interval: float | None) -> Calibration:
    """Build a calibration from (z,) y, x `sizes` in µm and `interval` in hours; 0 is unknown."""
    known = tuple(float(f"{size:.7g}") for size in sizes if size) if all(sizes[-2:]) else ()
    return Calibration("µm" if known else "px", known or None, interval or None)


def convert_pixel_size(size: float, unit: object) -> float | None:
    """Convert a pixel `size` in `unit` to µm. Return None for no length, or a print resolution."""
    factor = get_micrometres_per_unit(unit)
    if not factor or (factor >= 1e4 and size * factor > MAX_PRINT_PIXEL_SIZE):
        return None
    return size * factor


class PlaneArray(ABC):
    """A lazy array whose leading axes enumerate separately stored planes."""

    path: Path
    shape: tuple[int, ...]
    dtype: np.dtype
    outer_ndim: int
    """The number of leading axes."""

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @abstractmethod
    def read_plane(self, index: int) -> np.ndarray:
        """Return the plane at `index` in the flattened leading axes."""

    def __getitem__(self, key: tuple[int | slice, ...]) -> np.ndarray:
        outer, inner = self.shape[: self.outer_ndim], self.shape[self.outer_ndim :]
        indices = np.arange(np.prod(outer, dtype=int)).reshape(outer)[key[: self.outer_ndim]]
        with translate_read_errors(self.path, "an image"):
            planes = [self.read_plane(int(index)).reshape(inner) for index in np.ravel(indices)]
        block = planes[0] if len(planes) == 1 else np.array(planes, self.dtype)
        block = block.reshape(np.shape(indices) + inner)
        return block[(slice(None),) * np.ndim(indices) + key[self.outer_ndim :]]


class FileHandle:
    """Opens a file on first use and closes it when collected. Pickling drops the open file."""

    def __init__(self, opener: Callable[[], Any]) -> None:
        self._opener = opener
        self._file: Any = None

    @property
    def file(self) -> Any:
        if self._file is None:
            self._file = self._opener()
            weakref.finalize(self, self._file.close)
        return self._file

    def __reduce__(self) -> tuple[Any, ...]:
        return FileHandle, (self._opener,)
