"""Arrays that read a frame only when napari shows it."""

import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from napari_cellfate.gui.colouring import BACKGROUND, MISSING
from napari_cellfate.movie.calibration import Stack
from napari_cellfate.movie.movie import Movie

CHANNEL_COLOURS = ("gray", "magenta", "green", "cyan", "yellow", "red", "blue")
MAX_LOOKUP_LABEL = 1 << 24
"""Labels up to this value index a lookup table directly; larger ones are renumbered first."""


class FrameArray(ABC):
    """An array with axes time, (z,) y, x. Unlike a dask array, it bypasses napari's cache."""

    def __init__(self, stack: Stack, dtype: Any) -> None:
        self.stack, self.dtype = stack, np.dtype(dtype)
        self.shape = (stack.frames, *stack.shape)
        self.ndim, self.size = len(self.shape), math.prod(self.shape)

    @abstractmethod
    def read_region(self, frame: int, region: tuple[Any, ...]) -> np.ndarray: ...

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> np.ndarray:
        frame_key, *region = key if isinstance(key, tuple) else (key,)
        frames = range(len(self))[frame_key]
        if isinstance(frames, int):
            return self.read_region(frames, tuple(region))
        return np.stack([self.read_region(frame, tuple(region)) for frame in frames])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)


class ChannelArray(FrameArray):
    def __init__(self, stack: Stack, channel: int) -> None:
        super().__init__(stack, stack.data.dtype)
        self.channel = channel

    def read_region(self, frame: int, region: tuple[Any, ...]) -> np.ndarray:
        return np.asarray(self.stack.data[(frame, self.channel, *region)])


class MaskArray(FrameArray):
    """Masks with an integer dtype, although ImageJ saves large labels as floats."""

    def __init__(self, stack: Stack) -> None:
        source_dtype = stack.data.dtype
        super().__init__(
            stack,
            source_dtype if source_dtype.kind in "iu" and source_dtype != np.uint64 else np.int64,
        )

    def read_region(self, frame: int, region: tuple[Any, ...]) -> np.ndarray:
        return np.asarray(self.stack.data[(frame, 0, *region)]).astype(self.dtype, copy=False)


class ColourCodeArray(FrameArray):
    """The masks, each filled with its detection's colour code, or `MISSING` if untracked."""

    def __init__(self, movie: Movie, codes: np.ndarray) -> None:
        assert movie.masks is not None
        super().__init__(movie.masks, np.uint8)
        self.set_movie(movie)
        self._cache: tuple[object, np.ndarray, int] = (None, np.empty(0), 0)
        self.masks, self.codes = MaskArray(movie.masks), codes
        self.outline_width = 0
        """The width in pixels of each mask's outline, or 0 to fill the masks."""

    def set_movie(self, movie: Movie) -> None:
        """Look the labels up in `movie`, which has the same masks. `codes` must follow."""
        self._movie, self._labels = movie, movie.detections["label"].to_numpy()

    def read_region(self, frame: int, region: tuple[Any, ...]) -> np.ndarray:
        key, masks, max_label = self._cache
        if key != (frame, repr(region), self.outline_width):
            masks = self._apply_style(self.masks.read_region(frame, region))
            max_label = int(masks.max(initial=0))
            # Recolouring shows the same frame again.
            self._cache = (frame, repr(region), self.outline_width), masks, max_label
        return self._map_labels(frame, masks, max_label)

    def project_frame(self, frame: int) -> np.ndarray:
        """Return the (y, x) codes of `frame`, from the largest label along z."""
        masks = self.masks[frame].reshape(-1, *self.shape[-2:]).max(axis=0)
        return self._map_labels(frame, self._apply_style(masks), int(masks.max(initial=0)))

    def _apply_style(self, masks: np.ndarray) -> np.ndarray:
        if masks.ndim < 2:
            return masks
        width = self.outline_width
        return _compute_outlines(masks, width) if width else _separate_masks(masks)

    def _map_labels(self, frame: int, masks: np.ndarray, max_label: int) -> np.ndarray:
        rows = self._movie.get_rows_in_frame(frame)
        labels = self._labels[rows]
        if max_label > MAX_LOOKUP_LABEL:
            unique_labels = np.union1d(masks, np.r_[0, labels].astype(masks.dtype))
            masks, labels = (
                np.searchsorted(unique_labels, masks),
                np.searchsorted(unique_labels, labels),
            )
            max_label = len(unique_labels)
        table = np.full(max(max_label, labels.max(initial=0)) + 1, MISSING, np.uint8)
        table[labels] = self.codes[rows]
        table[0] = BACKGROUND
        return _apply_lookup_table(table, masks)


def _separate_masks(masks: np.ndarray) -> np.ndarray:
    """Clear one pixel between masks that touch, since neighbours often share a colour."""
    inside = np.ones(masks.shape, bool)
    inside[..., 1:] = masks[..., 1:] == masks[..., :-1]
    inside[..., 1:] |= masks[..., :-1] == 0
    inside[..., 1:, :] &= (masks[..., 1:, :] == masks[..., :-1, :]) | (masks[..., :-1, :] == 0)
    return masks * inside


def _compute_outlines(masks: np.ndarray, width: int) -> np.ndarray:
    """Return outlines of `width` pixels: outside each mask, or inside where it touches another.

    An inner outline would cover most of a nucleus that is only a few pixels wide.
    """
    outlines = np.zeros_like(masks)
    before, after = np.s_[..., :-width], np.s_[..., width:]
    for labels, output in ((masks, outlines), (masks.swapaxes(-1, -2), outlines.swapaxes(-1, -2))):
        differs = labels[before] != labels[after]
        for own, other in ((before, after), (after, before)):
            edge = differs & (labels[other] != 0)
            own_labels = labels[own][edge]
            output[own][edge] = np.where(own_labels != 0, own_labels, labels[other][edge])
    return outlines


def _apply_lookup_table(table: np.ndarray, masks: np.ndarray) -> np.ndarray:
    """Return `table[masks]`, in chunks: numpy's 64-bit copy of the indices exceeds the cache."""
    flat, codes = masks.reshape(-1), np.empty(masks.size, np.uint8)
    for start in range(0, len(flat), 1 << 16):
        chunk = slice(start, start + (1 << 16))
        np.take(table, flat[chunk], out=codes[chunk], mode="clip")
    return codes.reshape(masks.shape)


def estimate_contrast_limits(frames: ChannelArray) -> tuple[float, float]:
    """Sample both the first and the last frame, since a marker is often dark at the start."""
    middle = (frames.shape[1] // 2,) * (frames.ndim - 3)
    planes = [frames[(frame, *middle)].ravel() for frame in (0, -1)]
    sample = np.concatenate([plane[:: 1 + plane.size // 100_000] for plane in planes]).astype(float)
    low, high = np.quantile(np.nan_to_num(sample, posinf=0, neginf=0), [0.01, 0.9995])
    return float(low), float(high if high > low else low + 1)
