"""Mean intensities under masks and in discs, and the background between cells."""

import numpy as np
import pandas as pd
import scipy

from napari_cellfate.common.jit import jit

MAX_TILES = 6
"""Per side: enough to follow uneven illumination, with tiles far larger than a cell."""
MIN_TILE_PIXELS = 64
SAMPLES_PER_SIDE = 120
MIN_SAMPLES = 30
MIN_FREE_FRACTION = 0.2
"""A tile with a smaller fraction of free pixels is inside the tissue, and is not used."""
EXCLUSION_RADII = 2.0
"""Pixels within this many radii of a point may belong to its cell, so they are no background."""


def compute_mask_means(plane: np.ndarray, masks: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return the mean of `plane` under each of `labels`; NaN for 0 and for an absent label."""
    # Runs of one label along x are far fewer than the pixels.
    flat = masks.ravel()
    starts = np.r_[0, 1 + np.flatnonzero(flat[1:] != flat[:-1])]
    lengths, values = np.diff(starts, append=len(flat)), flat[starts].astype(np.int64)
    starts, lengths, values = starts[values != 0], lengths[values != 0], values[values != 0]
    region, found = pd.factorize(np.r_[values, labels])
    region, requested = region[: len(values)], region[len(values) :]
    sums = np.bincount(
        region, _sum_runs(_convert_to_native(plane).ravel(), starts, lengths), len(found)
    )
    with np.errstate(invalid="ignore"):
        return np.asarray(sums / np.bincount(region, lengths, len(found)))[requested]


def compute_disc_means(
    plane: np.ndarray, centres: np.ndarray, radii: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean at each centre, and a mask of nearby pixels. `radii` are pixels per axis."""
    flat = 3 - plane.ndim
    volume = _convert_to_native(plane).reshape((1,) * flat + plane.shape)
    near = np.zeros(volume.shape, np.uint8)
    # The nearest pixel always counts, however thick the slices are.
    radii = np.maximum(np.r_[[1.0] * flat, radii], 0.9)
    means = _average_discs(volume, np.pad(centres, ((0, 0), (flat, 0))), radii, near)
    return means, near.reshape(plane.shape)


def estimate_background(plane: np.ndarray, occupied: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Interpolate the tile medians of the pixels outside `occupied` to `centres`.

    The result is NaN if fewer than `MIN_SAMPLES` sampled pixels are free.
    """
    size = np.array(plane.shape[-2:])
    tiles = np.clip(size // MIN_TILE_PIXELS, 1, MAX_TILES)
    step = np.maximum(size // SAMPLES_PER_SIDE, 1)
    cropped_size = size // step // tiles * tiles * step
    depth = [slice(None, None, 1 + plane.shape[0] // 8)] * (plane.ndim - 2)
    grid = (*depth, slice(0, cropped_size[0], step[0]), slice(0, cropped_size[1], step[1]))
    sample = plane[grid].astype(np.float32)
    sample[occupied[grid] != 0] = np.nan
    sample = sample.reshape(
        -1, tiles[0], sample.shape[-2] // tiles[0], tiles[1], cropped_size[1] // step[1] // tiles[1]
    )
    sample = np.sort(sample.transpose(1, 3, 0, 2, 4).reshape(*tiles, -1))  # NaN sorts last
    free = np.count_nonzero(~np.isnan(sample), axis=-1)
    if free.sum() < MIN_SAMPLES:
        return np.full(len(centres), np.nan)
    medians = np.take_along_axis(sample, free[..., None] // 2, -1)[..., 0]
    usable = free >= min(MIN_FREE_FRACTION * sample.shape[-1], free.max())
    medians[~usable] = np.median(medians[usable])
    tile_coordinates = centres[:, -2:] * tiles / cropped_size - 0.5
    return np.asarray(
        scipy.ndimage.map_coordinates(medians, tile_coordinates.T, order=1, mode="nearest")
    )


def _convert_to_native(array: np.ndarray) -> np.ndarray:
    """Convert `array` to native byte order and at least single precision, for numba."""
    kind = np.float32 if array.dtype == np.float16 else array.dtype.newbyteorder("=")
    return np.ascontiguousarray(array, kind)


@jit
def _sum_runs(pixels: np.ndarray, starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    sums = np.empty(len(starts))
    for run in range(len(starts)):
        total = 0.0
        for value in pixels[starts[run] : starts[run] + lengths[run]]:
            total += value
        sums[run] = total
    return sums


@jit
def _average_discs(
    volume: np.ndarray, centres: np.ndarray, radii: np.ndarray, near: np.ndarray
) -> np.ndarray:
    means = np.empty(len(centres))
    for cell in range(len(centres)):
        centre, total, count = centres[cell], 0.0, 0.0
        for z in _get_pixel_range(centre[0], radii[0], volume.shape[0]):
            for y in _get_pixel_range(centre[1], radii[1], volume.shape[1]):
                offset_squared = ((z - centre[0]) / radii[0]) ** 2 + (
                    (y - centre[1]) / radii[1]
                ) ** 2
                for x in _get_pixel_range(centre[2], radii[2], volume.shape[2]):
                    squared = offset_squared + ((x - centre[2]) / radii[2]) ** 2
                    if squared <= EXCLUSION_RADII**2:
                        near[z, y, x] = 1
                    if squared <= 1:
                        total += volume[z, y, x]
                        count += 1
        means[cell] = total / count
    return means


@jit
def _get_pixel_range(centre: float, radius: float, size: int) -> range:
    return range(
        max(int(centre - EXCLUSION_RADII * radius), 0),
        min(int(centre + EXCLUSION_RADII * radius) + 1, size),
    )
