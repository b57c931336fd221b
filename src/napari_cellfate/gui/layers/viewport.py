"""The viewer's sliders and camera, in the coordinates of the current scene."""

import numpy as np

from napari_cellfate.gui.layers.geometry import get_pixel_coordinates
from napari_cellfate.gui.layers.scene import Scene
from napari_cellfate.gui.state import ViewerState


class Viewport:
    """Converts between napari's world coordinates and the movie's frames and pixels."""

    def __init__(self, state: ViewerState) -> None:
        self._state, self._viewer = state, state.viewer
        self.scene: Scene | None = None
        """None while there is no movie, or its layers are being built."""
        self._viewer.dims.events.point.connect(self._update_frame)

    def show_frame(self, frame: int) -> None:
        if self.scene is not None:
            layer = self.scene.selection.layer
            self._viewer.dims.set_point(-layer.ndim, frame * layer.scale[0] + layer.translate[0])
            self._update_frame()

    def centre_detection(self, row: int) -> None:
        """Move the sliders and the camera to detection `row`."""
        if self.scene is not None:
            pixel = get_pixel_coordinates(self.scene.movie, [row])[0]
            world = self.scene.selection.layer.data_to_world(pixel)
            self._viewer.dims.set_point(range(-len(world), 0), world)
            self._viewer.scene.camera.center = world[-self._viewer.dims.ndisplay :]

    def find_visible_detections(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows of the detections in the current slice, and their pixel coordinates."""
        assert self.scene is not None
        movie, dims, position = self.scene.movie, self._viewer.dims, self._get_slider_position()
        rows = movie.get_rows_in_frame(round(position[0]))
        points = get_pixel_coordinates(movie, rows)
        if points.shape[1] == 4 and dims.ndisplay == 2:
            # A cell is visible in each plane within its radius, and without a stack in all planes.
            axis = min({1, 2, 3} - {axis - dims.ndim + 4 for axis in dims.displayed})
            if movie.ndim == 3 and (movie.image or movie.masks):
                radius = max(0.5, self.scene.spacing / 2 / movie.calibration.get_scale(3)[axis - 1])
                near = np.abs(points[:, axis] - position[axis]) <= radius
                rows, points = rows[near], points[near]
            points[:, axis] = position[axis]
        return rows, points

    def _get_slider_position(self) -> np.ndarray:
        assert self.scene is not None
        return np.asarray(self.scene.selection.layer.world_to_data(self._viewer.dims.point))

    def _update_frame(self) -> None:
        if self.scene is not None:
            self._state.set_frame(round(self._get_slider_position()[0]))
