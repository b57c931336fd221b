"""Update the colours and markers of existing layers in place."""

import numpy as np
from qtpy.QtCore import QObject

from napari_cellfate.gui.layers.factories import get_label_style
from napari_cellfate.gui.layers.geometry import classify_events, compute_outline_width
from napari_cellfate.gui.layers.markers import PointMarkers
from napari_cellfate.gui.layers.viewport import Viewport
from napari_cellfate.gui.state import ViewerState


class ScenePainter(QObject):
    """Applies the state's colouring, events and selection to the scene of `viewport`."""

    def __init__(self, state: ViewerState, viewport: Viewport) -> None:
        super().__init__(state)
        self._state, self._viewport = state, viewport
        self.range_radius: float | None = None
        """The radius of the circle around the selected cell, in the movie's length unit."""
        state.analysis_changed.connect(self._draw_events)
        state.colouring_changed.connect(self._apply_colouring)
        state.theme_changed.connect(self._update_event_colour)
        state.selection_changed.connect(self.draw_selection)
        state.viewer.dims.events.point.connect(self._draw_markers)
        state.viewer.dims.events.ndisplay.connect(self._draw_markers)

    def draw_scene(self) -> None:
        self._update_event_colour()
        self._apply_colouring()
        self._draw_markers()

    def update_track_colours(self) -> None:
        scene, colouring = self._viewport.scene, self._state.colouring
        if scene and colouring and scene.tracks and scene.tracks.visible:
            scene.tracks.track_colors = np.take(colouring.colours, colouring.codes, axis=0)

    def draw_selection(self) -> None:
        if (scene := self._viewport.scene) is None:
            return
        rows, points = self._viewport.find_visible_detections()
        points = points[np.isin(scene.movie.cell[rows], self._state.selection.cells)]
        scene.selection.show_points(points)
        if scene.range and self.range_radius and len(points) == 1:
            scene.range.show(points[0], self.range_radius)
        elif scene.range:
            scene.range.hide()

    def _apply_colouring(self) -> None:
        scene, colouring = self._viewport.scene, self._state.colouring
        if scene is None or colouring is None:
            return
        self.update_track_colours()
        cells = scene.cells
        if isinstance(cells, PointMarkers):
            self._draw_cells()
            return
        cells.data.codes = colouring.codes
        outlines = self._state.shows_outlines
        width = compute_outline_width(cells.data.shape, scene.diameter) if outlines else 0
        same_style, cells.data.outline_width = cells.data.outline_width == width, width
        if same_style and np.array_equal(scene.colours, colouring.colours):
            cells.refresh(extent=False)
        else:
            scene.colours = colouring.colours
            cells.colormap, cells.opacity = get_label_style(scene.movie, colouring, outlines)

    def _update_event_colour(self) -> None:
        """Make the event markers white over an image, and otherwise the theme's text colour."""
        if (scene := self._viewport.scene) is not None:
            colour = "white" if scene.movie.image else self._state.theme.text
            # napari widens any border to half the minimum size, which covers a small marker.
            scene.events.layer.face_color = scene.events.layer.border_color = colour

    def _draw_markers(self) -> None:
        self._draw_cells()
        self._draw_events()
        self.draw_selection()

    def _draw_cells(self) -> None:
        scene, colouring = self._viewport.scene, self._state.colouring
        if scene and colouring and isinstance(scene.cells, PointMarkers):
            rows, points = self._viewport.find_visible_detections()
            scene.cells.show_points(points, colouring.colours[colouring.codes[rows]])

    def _draw_events(self) -> None:
        if (scene := self._viewport.scene) and (movie := self._state.movie):
            rows, points = self._viewport.find_visible_detections()
            kinds = classify_events(scene.movie, movie.states.codes if movie.states else None, rows)
            scene.events.show_points(points[kinds >= 0], symbol_indices=kinds[kinds >= 0])
