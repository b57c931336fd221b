"""Named regions of a movie, such as a wound, a niche or the tissue's outline."""

import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import cKDTree

from napari_cellfate.common.errors import CellfateError, format_list

RegionRole = Literal["feature", "exclude", "outline"]


@dataclass(frozen=True)
class Region:
    """A binary mask on a regular grid in the movie's coordinates. Add one with `with_region`.

    A 2D region of a 3D movie extends through z. The edge of the grid is no edge of the region.

    Parameters
    ----------
    name : str
        The name in the features `inside:NAME` and `distance:NAME`.
    role : {"feature", "exclude", "outline"}
        Every region gives both features. "exclude" also takes the cells inside out of risk, and
        "outline" makes the region's edge the edge of the field.
    shape : tuple of int
        The grid's (z,) y, x size.
    origin, spacing : tuple of float
        The centre of the first pixel and the size of a pixel, in the movie's length unit.
    frames : tuple of int
        The ascending frames at which the mask changes. The first is 0.
    masks : tuple of bytes
        For each of `frames`, the mask's bits, compressed with zlib.

    Raises
    ------
    CellfateError
        If `name` or `role` is invalid.
    """

    name: str
    role: RegionRole
    shape: tuple[int, ...]
    origin: tuple[float, ...]
    spacing: tuple[float, ...]
    frames: tuple[int, ...]
    masks: tuple[bytes, ...]

    def __post_init__(self) -> None:
        if not self.name or self.name != self.name.strip() or set(self.name) & set(",@"):
            raise CellfateError(f"A region needs a name without ',' or '@', but has '{self.name}'.")
        if self.role not in (roles := get_args(RegionRole)):
            raise CellfateError(f"A region's role is {format_list(roles)}, but not '{self.role}'.")

    def __str__(self) -> str:
        timing = "static" if len(self.frames) == 1 else f"changes in {len(self.frames) - 1} frames"
        return f"{self.name} ({self.role}; {timing})"

    def read_mask(self, index: int) -> np.ndarray:
        """Return the boolean mask that holds from `frames[index]` on."""
        size = int(np.prod(self.shape))
        packed = np.frombuffer(
            zlib.decompressobj().decompress(self.masks[index], size // 8 + 1), np.uint8
        )
        return np.unpackbits(packed, count=size).view(bool).reshape(self.shape)

    def _iterate_masks(self, frame: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield each mask that applies to some of `frame`, with those indices."""
        index = np.searchsorted(self.frames, frame, "right") - 1
        order = np.argsort(index, kind="stable")
        used, starts = np.unique(index[order], return_index=True)
        for each, rows in zip(used, np.split(order, starts[1:]), strict=False):
            yield self.read_mask(each), rows

    def _look_up(self, mask: np.ndarray, points: np.ndarray) -> np.ndarray:
        pixels = np.rint((points[..., -mask.ndim :] - self.origin) / self.spacing)
        pixels = pixels.clip(0, np.subtract(self.shape, 1)).astype(np.intp)
        return mask[tuple(np.moveaxis(pixels, -1, 0))]

    def compute_inside(self, frame: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Return whether `points` (n, ..., ndim) are inside the region in their `frame` (n,)."""
        inside = np.zeros(points.shape[:-1], bool)
        for mask, rows in self._iterate_masks(frame):
            inside[rows] = self._look_up(mask, points[rows])
        return inside

    def compute_distance(self, frame: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Return the distance of `points` to the edge: negative inside, infinite if it has none."""
        distance = np.empty(len(points))
        for mask, rows in self._iterate_masks(frame):
            # The edge runs halfway between each pair of adjacent pixels that differ.
            steps = np.eye(mask.ndim) / 2
            edge = np.vstack(
                [np.argwhere(np.diff(mask, axis=a)) + steps[a] for a in range(mask.ndim)]
            )
            tree = cKDTree(edge * self.spacing + self.origin, compact_nodes=False)
            sign = np.where(self._look_up(mask, points[rows]), -1, 1)
            distance[rows] = sign * tree.query(points[rows, -mask.ndim :])[0]
        return distance

    def transform_grid(self, scale: ArrayLike, offset: ArrayLike) -> Region:
        """Return this region with each position multiplied by `scale` and shifted by `offset`."""
        scale, offset = (np.atleast_1d(each)[-len(self.shape) :] for each in (scale, offset))
        origin, spacing = scale * self.origin + offset, scale * self.spacing
        return replace(self, origin=tuple(origin.tolist()), spacing=tuple(spacing.tolist()))


def build_region(
    name: str,
    role: RegionRole,
    drawings: Iterable[tuple[int, np.ndarray]],
    origin: ArrayLike,
    spacing: ArrayLike,
) -> Region:
    """Build a region from (frame, mask) `drawings` of one shape, in ascending frames.

    A single drawing holds throughout. Drawings in consecutive frames hold in those frames only.
    Otherwise the region appears with the first, and each holds until the next.
    """
    packed, shape = {}, ()
    for frame, mask in drawings:
        if mask.any():
            packed[int(frame)], shape = zlib.compress(np.packbits(mask != 0).tobytes()), mask.shape
    if not packed:
        raise CellfateError(f"The region '{name}' is empty. Draw it, or choose another mask.")
    first, last = min(packed), max(packed)
    empty = zlib.compress(np.packbits(np.zeros(shape, bool)).tobytes())
    if first == last:
        packed = {0: packed[first]}
    elif last - first + 1 == len(packed):
        packed[last + 1] = empty
    changes: dict[int, bytes] = {}
    for frame, bits in ({0: empty} | packed).items():
        if not changes or bits != next(reversed(changes.values())):
            changes[frame] = bits
    origin, spacing = (
        tuple(np.broadcast_to(v, len(shape)).astype(float).tolist()) for v in (origin, spacing)
    )
    return Region(name, role, shape, origin, spacing, tuple(changes), tuple(changes.values()))
