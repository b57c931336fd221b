"""Rasterise a value for each detection on its mask, or on a dot if it has none."""

from dataclasses import dataclass, replace
from itertools import count

import numpy as np
import pandas as pd

from napari_cellfate.common.errors import CellfateError
from napari_cellfate.movie.calibration import Stack
from napari_cellfate.movie.labels import read_label_frame
from napari_cellfate.movie.movie import Movie

MAX_FRAME_PIXELS = 2**30


def rasterise_detections(movie: Movie, values: np.ndarray, channel: str) -> Stack:
    """Return a lazy stack with one `channel`, in which each detection has its item of `values`."""
    scale, calibration = movie.calibration.get_scale(movie.ndim), movie.calibration
    if calibration.length_unit == "µm":
        calibration = replace(calibration, pixel_size=scale)
    pixels = np.rint(movie.image_positions / scale).astype(np.int64)
    if stack := movie.masks or movie.image:
        shape = (stack.frames, 1, *stack.shape)
    else:
        shape = (int(movie.frames[-1]) + 1, 1, *(pixels.max(axis=0).clip(0) + 2).tolist())
        if np.mean(pixels < 0) > 0.05 or np.prod(shape[2:], dtype=float) > MAX_FRAME_PIXELS:
            raise CellfateError(
                f"The positions of {movie.name} do not lie on an image: they are negative, or "
                "far too large. Save the tracks as a table or as GEFF."
            )
    pixels = pixels.clip(0, np.subtract(shape[2:], 1))
    return Stack(_RasterArray(movie, values, pixels, shape, values.dtype), (channel,), calibration)


@dataclass(frozen=True, eq=False)
class _RasterArray:
    movie: Movie
    values: np.ndarray
    pixels: np.ndarray
    shape: tuple[int, ...]
    dtype: np.dtype

    def __getitem__(self, key: tuple[int, int]) -> np.ndarray:
        rows, masks = self.movie.get_rows_in_frame(key[0]), self.movie.masks
        owner = np.full(self.shape[2:], -1, np.int32)
        unmasked = np.arange(len(rows))
        if masks is not None and len(rows):
            labels = self.movie.detections["label"].to_numpy()[rows]
            index = pd.Index(labels[labels > 0]).get_indexer(
                read_label_frame(masks, key[0]).ravel()
            )
            owner = np.r_[unmasked[labels > 0], -1].astype(np.int32)[index].reshape(owner.shape)
            unmasked = unmasked[labels == 0]
        _add_dots(owner, unmasked, self.pixels[rows[unmasked]])
        return np.r_[self.values[rows], 0].astype(self.dtype)[owner]


def _add_dots(owner: np.ndarray, detections: np.ndarray, centres: np.ndarray) -> None:
    """Assign to each of `detections` the free pixel nearest its centre, and if free a 3 × 3 dot."""
    for detection, centre in zip(detections, centres, strict=True):
        for radius in count():
            low = (centre - radius).clip(0)
            window = tuple(map(slice, low, centre + radius + 1, strict=True))
            free = low + np.argwhere(owner[window] < 0)
            if len(free):
                break
            if radius > max(owner.shape):
                raise CellfateError(
                    "A frame has more cells than free pixels. Save a table instead."
                )
        centre[:] = free[np.linalg.norm(free - centre, axis=1).argmin()]
        owner[tuple(centre)] = detection
    for detection, (*z, y, x) in zip(detections, centres, strict=True):
        dot = owner[(*z, slice(max(y - 1, 0), y + 2), slice(max(x - 1, 0), x + 2))]
        if dot.size == 9 and np.count_nonzero(dot >= 0) == 1:
            dot[:] = detection
