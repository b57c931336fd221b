"""Markers on the visible detections. They hold one frame, so the movie's length costs nothing."""

from typing import Any

import numpy as np
from napari.layers import Points, Vectors

from napari_cellfate.common.palette import SELECTED
from napari_cellfate.gui.layers.factories import get_movie_transform
from napari_cellfate.gui.layers.geometry import get_pixel_coordinates
from napari_cellfate.movie.movie import Movie

CORNER_COUNT = 2
CIRCLE_SEGMENTS = 96


class PointMarkers:
    """A Points layer with capacity for the largest frame, updated in place.

    Two hidden points at the corners of the movie's bounding box keep the sliders' range.
    """

    def __init__(self, movie: Movie, symbols: tuple[str, ...] = ("disc",), **style: Any) -> None:
        points = get_pixel_coordinates(movie)
        capacity = CORNER_COUNT + max(len(symbols), int(np.unique_counts(movie.frame).counts.max()))
        data = np.tile(points.min(axis=0), (capacity, 1))
        # Sliders step from the lowest value, so it must be a whole frame and plane.
        data[:, :-2] = np.floor(data[:, :-2])
        data[1] = np.ceil(points.max(axis=0))
        self.layer = Points(
            data,
            shown=np.zeros(capacity, bool),
            symbol=np.resize(symbols, capacity),
            blending="translucent_no_depth",
            **style,
            **get_movie_transform(movie),
        )
        self.layer.editable = False
        self._size_limits = self.layer.canvas_size_limits
        self._limit_sizes(False)
        self._symbols, self._capacity = self.layer.symbol[: len(symbols)].copy(), capacity

    def show_points(
        self,
        points: np.ndarray,
        colours: np.ndarray | None = None,
        symbol_indices: np.ndarray | None = None,
    ) -> None:
        """Show only `points`, with optional RGBA `colours` and indices into the symbols."""
        layer, used = self.layer, slice(CORNER_COUNT, CORNER_COUNT + len(points))
        if len(layer.data) != self._capacity or not (len(points) or layer.shown.any()):
            return
        layer.data[used] = points
        layer.shown[:] = False
        layer.shown[used] = True
        if colours is not None:
            layer.face_color[used] = colours
        if symbol_indices is not None:
            layer.symbol[used] = self._symbols[symbol_indices]
        self._limit_sizes(len(points) > 0)
        layer.refresh(extent=False, thumbnail=False)

    def _limit_sizes(self, has_points: bool) -> None:
        """Drop the minimum size without points: napari then draws one of size 0 at (0, 0)."""
        limits = self._size_limits[0] * has_points, self._size_limits[1]
        if limits != self.layer.canvas_size_limits:
            self.layer.canvas_size_limits = limits


class Circle:
    """A Vectors layer that is updated in place: new data would make napari slice every layer."""

    def __init__(self, movie: Movie, width: float) -> None:
        data = np.zeros((CIRCLE_SEGMENTS, 2, get_pixel_coordinates(movie, [0]).shape[1]))
        data[:, 0] = np.round(get_pixel_coordinates(movie, [0]))
        self.layer = Vectors(
            data,
            name="interaction range",
            vector_style="line",
            edge_width=width,
            edge_color=SELECTED,
            opacity=1.0,
            blending="translucent_no_depth",
            **get_movie_transform(movie),
        )

    def show(self, centre: np.ndarray, radius: float) -> None:
        """Draw the circle in the y-x plane. `centre` is in pixels, `radius` in the movie's unit."""
        angles = np.linspace(0, 2 * np.pi, CIRCLE_SEGMENTS + 1)
        points = np.tile(centre, (len(angles), 1))
        points[:, -2:] += (
            np.column_stack([np.sin(angles), np.cos(angles)]) * radius / self.layer.scale[-2:]
        )
        self.layer.data[:] = np.stack([points[:-1], np.diff(points, axis=0)], axis=1)
        self.layer.refresh(extent=False, thumbnail=False)

    def hide(self) -> None:
        if self.layer.data[:, 1].any():
            self.layer.data[:, 1] = 0
            self.layer.refresh(extent=False, thumbnail=False)
