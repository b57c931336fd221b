"""Add and remove the viewer's layers as the current movie changes."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from napari.layers import Layer, Tracks
from qtpy.QtCore import QObject

from napari_cellfate.gui.jobs import LatestJob
from napari_cellfate.gui.layers import factories
from napari_cellfate.gui.layers.factories import MOVIE, ROLE, STACK, get_full_resolution_data
from napari_cellfate.gui.layers.frames import FrameArray
from napari_cellfate.gui.layers.insertion import add_layer_in_steps, find_canvases
from napari_cellfate.gui.layers.markers import Circle, PointMarkers
from napari_cellfate.gui.layers.painter import ScenePainter
from napari_cellfate.gui.layers.picking import pick_cells, wait_for_click
from napari_cellfate.gui.layers.result_layers import ResultLayers
from napari_cellfate.gui.layers.scene import Scene, build_scene
from napari_cellfate.gui.layers.viewport import Viewport
from napari_cellfate.gui.state import ViewerState, is_edit_of
from napari_cellfate.movie.movie import Movie

MAX_VISIBLE_TRACK_POINTS = 200_000
"""With more detections the tracks start hidden: napari then takes 0.1 s or more for each frame."""


class Overlay(QObject):
    """Owns the layers of the current movie, which it builds off the GUI thread.

    The user may rename or delete any of them; `rebuild` restores them.
    """

    def __init__(self, state: ViewerState) -> None:
        super().__init__(state)
        self._state, self._viewer = state, state.viewer
        self._build_job = LatestJob(state.jobs, self)
        self._layers: list[Layer] = []
        """The layers that show the current movie, bottom first."""
        self.first_frame: int | None = None
        """The frame to show once the layers now being built have been added."""
        self.viewport = Viewport(state)
        self.results = ResultLayers(state, self.viewport, self.remove)
        self._painter = ScenePainter(state, self.viewport)
        self._row_capacity = 0
        """The number of detections for which the markers were allocated."""
        self._stale_tracks: Tracks | None = None
        state.movie_changed.connect(self._on_movie_changed)
        state.analysis_changed.connect(self._update_metadata)
        state.selection_changed.connect(self._add_range_layer)
        self._viewer.layers.events.removing.connect(self._make_canvas_current)
        self._viewer.mouse_drag_callbacks.append(self._on_click)

    def close(self) -> None:
        self.viewport.scene = None
        self._viewer.layers.events.removing.disconnect(self._make_canvas_current)
        self._viewer.mouse_drag_callbacks.remove(self._on_click)

    def _on_movie_changed(self) -> None:
        """Show a lineage edit in the existing layers, and rebuild them for any other change."""
        scene, movie, colouring = self.viewport.scene, self._state.recorded, self._state.colouring
        if not (scene and movie and colouring and is_edit_of(movie, scene.movie)) or (
            len(movie.frame) > self._row_capacity
        ):
            self.rebuild()
            return
        self._build_job.cancel()
        self.results.clear()
        self._stale_tracks = scene.tracks or self._stale_tracks
        scene.movie, scene.tracks = movie, None
        if not isinstance(scene.cells, PointMarkers):
            scene.cells.data.set_movie(movie)
            scene.cells.data.codes = colouring.codes
        self._painter.draw_selection()
        self._replace_stale_tracks()

    def _replace_stale_tracks(self) -> None:
        """Rebuild the Tracks layer after an edit; a hidden one only once it is shown."""
        scene, stale = self.viewport.scene, self._stale_tracks
        if (
            scene
            and not scene.tracks
            and (stale is None or (stale.visible and stale in self._viewer.layers))
        ):
            movie = scene.movie
            self._build_job.run(lambda _: factories.create_tracks_layer(movie), self._add_tracks)

    def rebuild(self) -> None:
        """Replace the layers by those of the current movie, keeping an unchanged image."""
        self._build_job.cancel()
        self._stale_tracks = None
        movie, colouring, previous = (
            self._state.recorded,
            self._state.colouring,
            self.viewport.scene,
        )
        # New layers for the same cells, as after a calibration, stay at their frame.
        same_movie = previous and movie and previous.movie.name == movie.name
        self.viewport.scene, self.first_frame = None, self._state.frame if same_movie else None
        self.results.clear()
        images = self.find_image_layers(movie)
        self.remove([layer for layer in self._layers if layer not in images])
        self._layers = images
        if movie is not None and colouring is not None:
            work = partial(build_scene, movie, colouring, not images)
            self._build_job.run(
                work, lambda scene: self._build_job.run_steps(self._add_scene(scene))
            )

    @property
    def incomplete(self) -> bool:
        """Whether the user has deleted any of the layers."""
        return any(layer not in self._viewer.layers for layer in self._layers)

    def show_range(self, radius: float | None) -> None:
        """Draw a circle of `radius`, in the movie's length unit, around the selected cell."""
        if radius != self._painter.range_radius:
            self._painter.range_radius = radius
            self._add_range_layer()
            self._painter.draw_selection()

    def remove(self, layers: list[Layer]) -> None:
        """Remove those of `layers` that are still in the viewer."""
        if not layers:
            return
        layer_list = self._viewer.layers
        self._make_canvas_current()
        # Outside a batch, napari runs a full garbage collection after each layer.
        with layer_list.batched_update():
            for layer in (layer for layer in layers if layer in layer_list):
                # The user's own layer may be the only copy of its image.
                if STACK in layer.metadata and not isinstance(
                    get_full_resolution_data(layer), FrameArray
                ):
                    layer.visible = False
                else:
                    layer_list.remove(layer)

    def _make_canvas_current(self) -> None:
        """Make the canvas's OpenGL context current before a layer is removed.

        napari frees the layer's buffers in the current context. After a dock has been painted that
        is not the canvas's, and a later frame then crashes.
        """
        for canvas in find_canvases(self._state):
            canvas.makeCurrent()

    def find_image_layers(self, movie: Movie | None) -> list[Layer]:
        if movie is None or movie.image is None:
            return []
        stacks = ((layer, layer.metadata.get(STACK)) for layer in self._viewer.layers)
        return [layer for layer, stack in stacks if stack and stack.data is movie.image.data]

    def _add_scene(self, scene: Scene) -> Iterator[bool]:
        """Add the layers of `scene`, and yield between steps of about 0.1 s."""
        viewer, movie = self._viewer, scene.movie
        for layer in list(viewer.layers):
            # Hidden sources too: napari's sliders and scale bar need all layers to agree.
            if layer in self._layers or layer.metadata.get(ROLE) == "source":
                # A visible layer would be sliced again for each property that is set.
                is_visible, layer.visible = layer.visible, False
                factories.apply_calibration(layer, movie)
                layer.visible = is_visible or layer in self._layers
        yield True
        for layer in (*scene.images, *scene.get_layers().values()):
            yield from add_layer_in_steps(self._state, layer, self._add_layer)
        self.viewport.scene, self._row_capacity = scene, len(movie.frame)
        if (cells := scene.get_layers()["cells"]) in viewer.layers:
            viewer.layers.selection.active = cells
        viewer.reset_view()
        self.viewport.show_frame(self.first_frame or int(movie.frames[0]))
        self._update_metadata()
        self._painter.draw_scene()
        self.results.add_pending()
        self._add_range_layer()
        self._build_job.run(lambda _: factories.create_tracks_layer(movie), self._add_tracks)

    def _add_tracks(self, tracks: Tracks) -> None:
        scene = self.viewport.scene
        assert scene is not None
        scene.tracks = tracks
        tracks.visible = len(scene.movie.frame) <= MAX_VISIBLE_TRACK_POINTS
        if (stale := self._stale_tracks) is not None:
            tracks.visible, tracks.tail_length = stale.visible, stale.tail_length
            self._layers.remove(stale)
            self.remove([stale])
            self._stale_tracks = None
        tracks.events.visible.connect(self._replace_stale_tracks)
        tracks.events.visible.connect(self._painter.update_track_colours)
        self._painter.update_track_colours()
        self._update_metadata()
        self._build_job.run_steps(add_layer_in_steps(self._state, tracks, self._add_layer))

    def _add_range_layer(self) -> None:
        """Add the circle's layer when there is first both a radius and a selected cell."""
        scene = self.viewport.scene
        if scene and not scene.range and self._painter.range_radius and self._state.selection.cells:
            scene.range = Circle(scene.movie, float(scene.selection.layer.size[0]) / 12)
            self._add_layer(scene.range.layer)
            self._update_metadata()
            self._painter.draw_selection()

    def _add_layer(self, layer: Layer) -> None:
        layer_list = self._viewer.layers
        if self._layers and self._layers[0].ndim == layer.ndim:
            layer.translate, layer.affine = self._layers[0].translate, self._layers[0].affine
        selection, selected = layer_list.selection, list(layer_list.selection)
        self._layers.append(layer)
        # napari selects a new layer, and would redraw the layer controls for that and for its undo.
        with selection.events.blocker_all():
            layer_list.append(layer)
            selection.clear()
            selection.update(selected)

    def _update_metadata(self) -> None:
        if (scene := self.viewport.scene) is not None:
            stale = {"tracks": self._stale_tracks} if self._stale_tracks else {}
            for role, layer in (scene.get_layers() | stale).items():
                layer.metadata.update({MOVIE: self._state.recorded, ROLE: role})

    def _on_click(self, viewer: Any, event: Any) -> Iterator[None]:
        """Select the clicked cell, or with Shift toggle it in the selection."""
        if (yield from wait_for_click(viewer, event)) and self.viewport.scene is not None:
            cells = pick_cells(self.viewport, event.position, event.view_direction)
            if "Shift" in event.modifiers:
                cells = sorted({*self._state.selection.cells} ^ {*cells})
            self._state.select(cells)
