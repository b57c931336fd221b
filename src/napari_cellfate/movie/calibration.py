"""Units of length and time, and lazily read image stacks."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np


@dataclass(frozen=True)
class Calibration:
    """The physical meaning of a movie's positions and frames.

    Parameters
    ----------
    length_unit : {"µm", "px"}
        The unit of the detections' positions.
    pixel_size : tuple of float, optional
        µm per pixel along (z,) y, x. If it is set, positions are in µm.
    frame_interval : float, optional
        Hours per frame; the median if the intervals are uneven.
    """

    length_unit: Literal["µm", "px"] = "px"
    pixel_size: tuple[float, ...] | None = None
    frame_interval: float | None = None

    @property
    def time_unit(self) -> Literal["h", "frame"]:
        """The unit of the movie's times."""
        return "frame" if self.frame_interval is None else "h"

    @property
    def frame_step(self) -> float:
        """The duration of one frame, in `time_unit`."""
        return self.frame_interval or 1.0

    def get_scale(self, ndim: int) -> tuple[float, ...]:
        """Return the size of one pixel along each of `ndim` axes, in `length_unit`."""
        return self.pixel_size or (1.0,) * ndim

    def format_unit(self, template: str) -> str:
        """Return `template` with the units in place of `{length}` and `{time}`."""
        return template.format(length=self.length_unit, time=self.time_unit)


@dataclass(frozen=True)
class Alignment:
    """How a stack is derived from its source, so that it shares a movie's frames and pixels."""

    shape: tuple[int, ...]
    """The (z,) y, x shape to which each frame is resampled."""
    first_frame: int = 0
    """The movie's frame for the source's first image. Earlier frames are blank."""
    split_frames: tuple[int, ...] = ()
    """The frames in which several detections share a label, which is split between them."""


@dataclass(frozen=True, eq=False)
class Stack:
    """An image or its masks. Index t of a movie's stack is frame t of the movie."""

    data: Any
    """A lazy or in-memory array with the axes time, channel, (z,) y, x."""
    channels: tuple[str, ...]
    calibration: Calibration = Calibration()
    path: Path | None = None
    position: int = 0
    """The index of the stage position, in a file that holds several."""
    axes: str | None = None
    """The order of the file's axes, if the user specified it."""
    pyramid: tuple[Any, ...] = ()
    """For display, the stored resolution levels from `data` down. A slice reads only its region."""
    frame_times: tuple[float, ...] = ()
    """Each frame's measured time in hours, if the intervals are uneven."""
    first_file_number: int = 0
    """The number in the first file's name, for a directory of consecutively numbered frames."""
    notes: tuple[str, ...] = ()
    """The assumptions made in reading it, which a movie inherits."""
    source: Stack | None = None
    """The stack as it was read, if `alignment` derives this one from it."""
    alignment: Alignment | None = None

    @property
    def frames(self) -> int:
        """The number of frames."""
        return int(self.data.shape[0])

    @property
    def shape(self) -> tuple[int, ...]:
        """The (z,) y, x shape of one frame of one channel."""
        return tuple(self.data.shape[2:])

    def read_frame(self, frame: int, channel: int = 0) -> np.ndarray:
        """Return the pixels of one `frame` and `channel`."""
        pixels = self.data[frame, channel]
        if not hasattr(pixels, "dask"):
            return np.asarray(pixels)
        from dask.local import get_sync

        # The caller's `Runner` reads frames in parallel, so dask needs no scheduler of its own.
        return np.asarray(pixels.compute(scheduler=get_sync))

    def project_z(self) -> Stack:
        """Return the lazy maximum projection of a 3D stack."""
        pyramid = tuple(wrap_frames(level).max(axis=2) for level in self.pyramid)
        return replace(self, data=self.data.max(axis=2), pyramid=pyramid)


def wrap_frames(array: Any) -> Any:
    """Wrap a sliceable (time, channel, (z,) y, x) `array` in dask, with one chunk per frame."""
    import dask.array

    return dask.array.from_array(
        array,
        chunks=(1, 1, *array.shape[2:]),
        name=False,
        fancy=False,
        inline_array=True,
        meta=np.empty((0,) * array.ndim, array.dtype),
    )
