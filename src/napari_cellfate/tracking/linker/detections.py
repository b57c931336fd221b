"""The position, size and shape of each mask, and nearest-neighbour queries between frames."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy.spatial import cKDTree

from napari_cellfate.common.errors import CellfateError
from napari_cellfate.common.jit import jit
from napari_cellfate.common.runner import Runner
from napari_cellfate.movie.calibration import Stack
from napari_cellfate.movie.labels import read_label_frame

NEIGHBOUR_COUNT = 24
CONFLUENT_COVERAGE = 0.6
PIXEL_VARIANCE = 1 / 12
MAX_MASKS_PER_FRAME = 100_000
"""Linking needs about 7 kB for each mask, in windows of at least ten frames."""


@dataclass(frozen=True, eq=False)
class MaskTable:
    """One row per mask, sorted by frame and label. Lengths are in pixels."""

    frame: np.ndarray
    label: np.ndarray
    size: np.ndarray
    truncated: np.ndarray
    """Whether the mask touches the image's edge in y or x."""
    centroid: np.ndarray
    """(masks, ndim)."""
    covariance: np.ndarray
    """(masks, ndim, ndim)."""

    def select_rows(self, rows: slice) -> MaskTable:
        """Return the table of the masks in `rows`."""
        return MaskTable(*(column[rows] for column in vars(self).values()))


@jit
def encode_runs(volume: np.ndarray) -> np.ndarray:
    """Return (label, z, y, first x, length) for each run of one positive label in `volume`."""
    runs, count = np.empty((1024, 5), np.int64), 0
    depth, height, width = volume.shape
    for z in range(depth):
        for y in range(height):
            if count + width > len(runs):
                runs = np.concatenate((runs, np.empty((len(runs) + width, 5), np.int64)))
            count = _encode_row(volume[z, y], z, y, runs, count)
    return runs[:count]


@jit
def _encode_row(row: np.ndarray, z: int, y: int, runs: np.ndarray, count: int) -> int:
    start = 0
    for x in range(1, len(row) + 1):
        if x == len(row) or row[x] != row[start]:
            if row[start] > 0:
                runs[count, 0], runs[count, 1], runs[count, 2] = row[start], z, y
                runs[count, 3], runs[count, 4] = start, x - start
                count += 1
            start = x
    return count


def read_runs(masks: Stack, frame: int) -> np.ndarray:
    """Return the `encode_runs` array of one `frame` of `masks`."""
    image = read_label_frame(masks, frame)
    image = np.ascontiguousarray(image, image.dtype.newbyteorder("="))
    return encode_runs(image.reshape(-1, *image.shape[-2:]))


def _measure_frame(masks: Stack, frame: int) -> tuple[np.ndarray, ...]:
    runs, ndim = read_runs(masks, frame), len(masks.shape)
    labels, index = np.unique(runs[:, 0], return_inverse=True)
    length, centre = runs[:, 4], runs[:, 4 - ndim : 4].astype(float)
    centre[:, -1] += (length - 1) / 2
    size = np.bincount(index, length, len(labels))
    weight = length / size[index]
    centroid = sum_by_index(index, weight[:, None] * centre, len(labels))
    offset = centre - centroid[index]
    if len(labels) > MAX_MASKS_PER_FRAME:
        raise CellfateError(
            f"Frame {frame} of {masks.path or 'the masks layer'} has {len(labels):,} masks, and "
            f"the limit for linking is {MAX_MASKS_PER_FRAME:,}. Crop the field, or remove debris."
        )
    moments = offset[:, :, None] * offset[:, None, :] + PIXEL_VARIANCE * np.eye(ndim)
    moments[:, -1, -1] += PIXEL_VARIANCE * (length**2 - 1)
    covariance = sum_by_index(index, weight[:, None, None] * moments, len(labels))
    height, width = masks.shape[-2:]
    y, x = runs[:, 2], runs[:, 3]
    at_edge = (y == 0) | (y == height - 1) | (x == 0) | (x + length == width)
    truncated = np.bincount(index, at_edge, len(labels)) > 0
    return np.full(len(labels), frame), labels, size, truncated, centroid, covariance


def measure_masks(masks: Stack, runner: Runner) -> MaskTable:
    """Measure every mask, with one frame in memory per thread."""
    parts = runner.map(partial(_measure_frame, masks), range(masks.frames), "Reading the masks")
    return MaskTable(*map(np.concatenate, zip(*parts, strict=True)))


def sum_by_index(index: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    """Sum the rows of `values` that share an `index`, into `count` rows."""
    columns = values.reshape(len(values), int(np.prod(values.shape[1:]))).T
    sums = np.column_stack([np.bincount(index, column, count) for column in columns])
    return sums.reshape(count, *values.shape[1:]).astype(float)


class Detections:
    """Masks in isotropic coordinates, whose unit is the radius of the median mask.

    `step` numbers the frames that hold a mask, so a blank frame is no gap. `pixel_aspect` is the
    relative length of a pixel along each axis.
    """

    def __init__(self, table: MaskTable, shape: tuple[int, ...], pixel_aspect: np.ndarray) -> None:
        self.table, self.count, self.ndim = table, len(table.frame), len(shape)
        self.frames, self.step = np.unique(table.frame, return_inverse=True)
        self.bounds = np.searchsorted(self.step, np.arange(len(self.frames) + 1))
        self.ball_volume = np.pi if self.ndim == 2 else 4 * np.pi / 3
        volume = np.median(table.size) * pixel_aspect.prod()
        self.pixel = pixel_aspect / (volume / self.ball_volume) ** (1 / self.ndim)
        self.extent = self.pixel * shape
        self.position = (table.centroid + 0.5) * self.pixel
        self.size = table.size / np.median(table.size)
        self.log_size = np.log(self.size)

        variances, self.axes = np.linalg.eigh(table.covariance * np.outer(self.pixel, self.pixel))
        self.elongation = np.log(variances) - np.log(variances).mean(axis=1, keepdims=True)
        # The traceless logarithm of the covariance, in an orthonormal basis of such matrices.
        tensor = np.einsum("nac,nc,nbc->nab", self.axes, self.elongation, self.axes)
        components = [(tensor[:, -1, -1] - tensor[:, -2, -2]) / 2, tensor[:, -1, -2]]
        if self.ndim == 3:
            components += [tensor[:, 0, 1], tensor[:, 0, 2], np.sqrt(0.75) * tensor[:, 0, 0]]
        self.shape = np.column_stack(components)
        self.shape_sd, self.min_step = self.shape.std() + 0.03, 0.3 * self.pixel[-1]
        self.has_next = self.step < self.step[-1]
        # A step's variance along a principal axis depends on its length, and in 3D its tilt.
        self.axis_covariates = [self.elongation, self.axes[:, 0] ** 2][: self.ndim - 1]
        self._trees = [cKDTree(self.position[rows]) for rows in self.list_frame_rows()]

    def list_frame_rows(self) -> list[slice]:
        """Return the rows of each step."""
        return list(map(slice, self.bounds[:-1], self.bounds[1:], strict=True))

    def find_nearest(self, points: np.ndarray, step: np.ndarray, count: int) -> np.ndarray:
        """Return the (points, count) rows nearest to `points` in their sorted `step`, or -1."""
        nearest = np.full((len(points), count), -1)
        limits = np.searchsorted(step, np.arange(len(self.frames) + 1))
        for tree, offset, low, high in zip(
            self._trees, self.bounds, limits, limits[1:], strict=False
        ):
            if high > low:
                available = min(count, tree.n)
                found = tree.query(points[low:high], available)[1]
                nearest[low:high, :available] = offset + found.reshape(-1, available)
        return nearest

    @cached_property
    def neighbours(self) -> np.ndarray:
        """(detections, NEIGHBOUR_COUNT) rows in the same frame, nearest first, or -1."""
        return self.find_nearest(self.position, self.step, NEIGHBOUR_COUNT + 1)[:, 1:]

    @cached_property
    def neighbour_distance(self) -> np.ndarray:
        """The distance to each of `neighbours`, or infinity."""
        distance = np.linalg.norm(self.position[self.neighbours] - self.position[:, None], axis=2)
        return np.where(self.neighbours >= 0, np.maximum(distance, 1e-3), np.inf)

    @cached_property
    def density(self) -> np.ndarray:
        """Detections per unit volume, from the sixth neighbour and at least the frame's mean."""
        local = 6 / (self.ball_volume * self.neighbour_distance[:, 5] ** self.ndim)
        return np.maximum(local, np.diff(self.bounds)[self.step] / self.extent.prod())

    @cached_property
    def is_confluent(self) -> bool:
        """Whether the masks around a typical cell cover most of the space."""
        sizes = self.size[self.neighbours[:, :6]].mean(axis=1)
        return bool(np.median(self.density * self.ball_volume * sizes) > CONFLUENT_COVERAGE)

    @cached_property
    def exposure(self) -> np.ndarray:
        """The length of the mean direction to 8 neighbours: 0 in a tissue, 0.6 at its rim."""
        offsets = self.position[self.neighbours[:, :8]] - self.position[:, None]
        return np.linalg.norm((offsets / self.neighbour_distance[:, :8, None]).mean(axis=1), axis=1)

    def compute_edge_distance(self, points: np.ndarray) -> np.ndarray:
        """Return the distance of `points` to the image's edge in y and x, negative outside."""
        return np.minimum(points, self.extent - points)[:, -2:].min(axis=1)

    def rotate_vectors(self, vectors: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Express each of `vectors` along the principal axes of the mask in `rows`."""
        return np.einsum("na,nac->nc", vectors, self.axes.take(rows, axis=0))
