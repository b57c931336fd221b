"""The layers of one movie, built together off the GUI thread."""

from dataclasses import dataclass

import numpy as np
from napari.layers import Labels, Layer, Tracks

from napari_cellfate.common.palette import SELECTED
from napari_cellfate.common.runner import Runner
from napari_cellfate.gui.colouring import Colouring
from napari_cellfate.gui.layers import factories, geometry
from napari_cellfate.gui.layers.markers import Circle, PointMarkers
from napari_cellfate.movie.movie import Movie

MIN_MARKER_PIXELS, MAX_MARKER_PIXELS = 5, 160
"""The limits of a marker's size on screen. Some OpenGL drivers omit much larger points."""
SELECTION_DIAMETER = 2.0
"""The diameter of the selection ring, as a multiple of the cell's diameter."""


@dataclass(eq=False)
class Scene:
    movie: Movie
    spacing: float
    """The typical distance between neighbouring cells, in the movie's length unit."""
    diameter: float
    """The typical diameter of a cell, in pixels."""
    images: list[Layer]
    cells: Labels | PointMarkers
    events: PointMarkers
    selection: PointMarkers
    colours: np.ndarray
    tracks: Tracks | None = None
    range: Circle | None = None

    def get_layers(self) -> dict[str, Layer]:
        """Return the layers by role, bottom first, without the images."""
        parts = {
            role: getattr(self, role)
            for role in ("cells", "tracks", "events", "selection", "range")
        }
        return {role: getattr(p, "layer", p) for role, p in parts.items() if p is not None}


def build_scene(movie: Movie, colouring: Colouring, with_image: bool, runner: Runner) -> Scene:
    spacing = geometry.estimate_display_spacing(movie)
    diameter = geometry.estimate_cell_diameter(movie, spacing)
    # Fill the movie's cached properties here, so that the GUI thread does not compute them.
    geometry.classify_events(
        movie, np.zeros(len(movie.frame), np.int8), movie.get_rows_in_frame(movie.frames[0])
    )
    images = factories.create_image_layers(movie.image) if movie.image and with_image else []
    runner.check()
    if geometry.has_matched_masks(movie):
        cells: Labels | PointMarkers = factories.create_cells_layer(movie, colouring)
    else:
        cells = PointMarkers(movie, name="cells", size=diameter, border_width=0, opacity=0.85)
    events = PointMarkers(
        movie,
        tuple(geometry.EVENT_SYMBOLS.values()),
        name="events",
        size=geometry.EVENT_DIAMETER * diameter,
        canvas_size_limits=(MIN_MARKER_PIXELS, MAX_MARKER_PIXELS),
        border_width=0,
    )
    selection = PointMarkers(
        movie,
        name="selection",
        size=SELECTION_DIAMETER * diameter,
        canvas_size_limits=(3 * MIN_MARKER_PIXELS, MAX_MARKER_PIXELS),
        face_color="transparent",
        border_color=SELECTED,
        border_width=0.08,
    )
    return Scene(movie, spacing, diameter, images, cells, events, selection, colouring.colours)
