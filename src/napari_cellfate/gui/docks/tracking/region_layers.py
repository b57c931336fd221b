"""Convert Shapes and Labels layers to regions, where the viewer draws them."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise

import numpy as np
from napari.layers import Labels, Layer, Shapes
from PIL import Image, ImageDraw
from skimage import draw

from napari_cellfate.common.errors import CellfateError
from napari_cellfate.common.runner import Runner
from napari_cellfate.gui.layers.factories import get_full_resolution_data
from napari_cellfate.gui.layers.transforms import get_unit_factors, get_world_matrix
from napari_cellfate.movie.movie import Movie
from napari_cellfate.movie.regions import Region, RegionRole, build_region

GRID_SIZE = 2048
"""Shapes are rasterised with this many pixels along the longer side of their bounding box."""
ELLIPSE_ANGLES = np.linspace(0, 2 * np.pi, 256)

type RegionBuilder = Callable[[Runner], Region]


def prepare_region(
    layer: Layer, cells: Layer, movie: Movie, name: str, role: RegionRole
) -> RegionBuilder:
    """Read the geometry of `layer`, and return the work that is left for a worker thread.

    `cells` is a layer of `movie`, whose data coordinates are its frames and pixels.
    """
    if layer.ndim > cells.ndim:
        raise CellfateError(
            f"'{layer.name}' has {layer.ndim} axes, but {movie.name} has {cells.ndim}."
        )
    # napari aligns the last axes. This matrix maps the layer's data to the movie's last axes.
    axes = np.arange(cells.ndim - layer.ndim, cells.ndim + 1)
    units = np.nan_to_num(get_unit_factors(layer) / get_unit_factors(cells)[axes[:-1]], nan=1.0)
    world = np.r_[units, 1][:, None] * get_world_matrix(layer)
    matrix = np.linalg.inv(get_world_matrix(cells)[np.ix_(axes, axes)]) @ world
    stack = movie.image or movie.masks
    if isinstance(layer, Labels):
        data = get_full_resolution_data(layer)
        # A layer without a transform is assumed to share the pixels of an image of its size.
        if (
            stack
            and data.shape[-2:] == stack.shape[-2:]
            and np.array_equal(world, np.eye(len(axes)))
        ):
            matrix = world
    pixel = np.r_[np.ones(cells.ndim), movie.calibration.get_scale(movie.ndim), 1]
    matrix = pixel[-len(axes) :, None] * matrix
    has_time = layer.ndim == cells.ndim
    if isinstance(layer, Shapes):
        shapes = [
            (kind, vertices @ matrix[:-1, :-1].T + matrix[:-1, -1])
            for kind, vertices in zip(layer.shape_type, layer.data, strict=True)
        ]
        return partial(_rasterise_shapes, name, role, shapes, has_time)
    spacing, origin = np.diag(matrix)[:-1], matrix[:-1, -1]
    if not np.allclose(matrix[:-1, :-1], np.diag(spacing)):
        raise CellfateError(
            f"'{layer.name}' is rotated against the movie. Paint it on the movie's own grid."
        )
    ndim = min(movie.ndim, layer.ndim - has_time)

    def read_drawings(runner: Runner) -> Iterator[tuple[int, np.ndarray]]:
        for index in range(len(data) if has_time else 1):
            runner.report("Reading the region", index / len(data))
            mask = np.asarray(data[index] if has_time else data) != 0
            frame = max(0, round(index * spacing[0] + origin[0])) if has_time else 0
            yield frame, mask.any(axis=0) if mask.ndim > ndim else mask

    return lambda runner: build_region(
        name, role, read_drawings(runner), origin[-ndim:], spacing[-ndim:]
    )


def _rasterise_shapes(
    name: str,
    role: RegionRole,
    shapes: list[tuple[str, np.ndarray]],
    has_time: bool,
    runner: Runner,
) -> Region:
    """Fill the y and x of `shapes`, whose vertices are in frames and the movie's length unit."""
    if not shapes:
        raise CellfateError(f"The region '{name}' is empty. Draw a shape first.")
    outlines: dict[int, list[tuple[str, np.ndarray]]] = {}
    for kind, vertices in shapes:
        points = vertices[:, -2:]
        if kind == "ellipse":
            # napari stores the corners of the bounding rectangle.
            semi_axes = (points[[1, 3]] - points[0]) / 2
            points = (
                points.mean(axis=0)
                + np.c_[np.cos(ELLIPSE_ANGLES), np.sin(ELLIPSE_ANGLES)] @ semi_axes
            )
        outlines.setdefault(max(0, round(vertices[0, 0])) if has_time else 0, []).append(
            (kind, points)
        )
    every_point = np.vstack([points for drawn in outlines.values() for _, points in drawn])
    spacing = (np.ptp(every_point, axis=0).max() or 1.0) / GRID_SIZE
    origin = every_point.min(axis=0) - 2 * spacing
    shape = tuple(((every_point.max(axis=0) - origin) / spacing + 4).astype(int).tolist())

    def draw_frame(frame: int) -> tuple[int, np.ndarray]:
        runner.check()
        mask = np.zeros(shape, bool)
        for kind, points in outlines[frame]:
            pixels = (points - origin) / spacing
            if kind in ("line", "path"):
                for start, stop in pairwise(pixels):
                    mask[draw.line_nd(start, stop, endpoint=True)] = True
            else:
                canvas = Image.new("1", shape[::-1])
                ImageDraw.Draw(canvas).polygon(pixels[:, ::-1].round().ravel().tolist(), fill=1)
                mask |= np.asarray(canvas)
        return frame, mask

    return build_region(name, role, map(draw_frame, sorted(outlines)), origin, spacing)
