"""Lazy views of a stack in a movie's frames and pixels.

A movie's image and masks share one pixel grid, and each detection has its own label, so the code
that measures, draws or saves masks needs no geometry of its own.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from napari_cellfate.movie.calibration import Alignment, Stack, wrap_frames
from napari_cellfate.movie.labels import read_label_frame, split_shared_labels
from napari_cellfate.movie.movie import Movie
from napari_cellfate.movie.recalibrate import recalibrated


def convert_to_pixels(movie: Movie, positions: np.ndarray, zoom: np.ndarray) -> np.ndarray:
    """Convert `positions` to the pixels of a stack that are `zoom` times as large as `movie`'s.

    Both grids cover the same field, and a pixel's coordinate is its centre. Rounding makes the
    result independent of the floating-point error that a recalibration adds.
    """
    pixels = positions / movie.calibration.get_scale(movie.ndim)
    return np.round((pixels + 0.5) / zoom - 0.5, 6)


def align_stack(source: Stack, alignment: Alignment, movie: Movie | None = None) -> Stack:
    """Return the lazy view of `source` under `alignment`. Splitting labels requires `movie`."""
    if alignment == Alignment(source.shape):
        return source
    data, times, padding = source.data, source.frame_times, alignment.first_frame
    if padding:
        import dask.array

        shape = (padding, *data.shape[1:])
        blank = dask.array.zeros(shape, dtype=data.dtype, chunks=(1, 1, *source.shape))
        data = dask.array.concatenate([blank, data])
        times = times and (np.nan,) * padding + times
    if alignment.split_frames or alignment.shape != source.shape:
        data = wrap_frames(_AlignedLabels(replace(source, data=data), alignment, movie))
    return replace(
        source, data=data, pyramid=(), frame_times=times, source=source, alignment=alignment
    )


def restore_alignment(movie: Movie, role: str, saved: dict[str, Any] | None) -> Movie:
    """Apply the `saved` fields of an `Alignment` to the "image" or "masks" (`role`) of `movie`."""
    source: Stack | None = getattr(movie, role)
    if source is None or saved is None:
        return movie
    alignment = Alignment(tuple(saved["shape"]), saved["first_frame"], tuple(saved["split_frames"]))
    sizes, zoom = movie.calibration.pixel_size, np.divide(alignment.shape, source.shape)
    calibration = replace(movie.calibration, pixel_size=sizes and tuple((zoom * sizes).tolist()))
    stacks: Any = {role: align_stack(replace(source, calibration=calibration), alignment, movie)}
    return recalibrated(replace(movie, **stacks))


class _AlignedLabels:
    """Masks with shared labels split, and then resampled by nearest neighbour."""

    def __init__(self, masks: Stack, alignment: Alignment, movie: Movie | None) -> None:
        self._masks, zoom = masks, np.divide(alignment.shape, masks.shape)
        self.shape = (masks.frames, 1, *alignment.shape)
        self.ndim, self.dtype = len(self.shape), np.dtype(np.int64)
        self._indices = [
            ((np.arange(size) + 0.5) / factor).astype(np.intp)
            for size, factor in zip(alignment.shape, zoom, strict=True)
        ]
        self._points = {}
        if movie is not None:
            self._scale = zoom * movie.calibration.get_scale(movie.ndim)
            pixels = convert_to_pixels(movie, movie.image_positions, zoom)
            self._points = {f: pixels[movie.get_rows_in_frame(f)] for f in alignment.split_frames}

    def __getitem__(self, key: tuple[int | slice, ...]) -> np.ndarray:
        frames = np.arange(self.shape[0])[key[0]]
        block = np.array([self._read_frame(int(frame)) for frame in np.ravel(frames)], self.dtype)
        return block.reshape(np.shape(frames) + self.shape[1:])[
            (slice(None),) * np.ndim(frames) + key[1:]
        ]

    def _read_frame(self, frame: int) -> np.ndarray:
        image = read_label_frame(self._masks, frame)
        if frame in self._points:
            image = split_shared_labels(image, self._points[frame], self._scale)
        return image if image.shape == self.shape[2:] else image[np.ix_(*self._indices)]
