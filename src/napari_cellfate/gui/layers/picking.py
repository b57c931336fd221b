"""Find the cell under a mouse click."""

from collections.abc import Generator
from typing import Any

import numpy as np
from napari.layers import Labels

from napari_cellfate.gui.layers.viewport import Viewport

CLICK_TOLERANCE_PIXELS = 4


def wait_for_click(viewer: Any, event: Any) -> Generator[None, None, bool]:
    """Yield until the button is released; return whether it was a left click in pan mode."""
    start, active = np.array(event.pos), viewer.layers.selection.active
    yield
    while event.type == "mouse_move":
        yield
    panning = active is None or active.mode == "pan_zoom"
    stationary = np.abs(event.pos - start).max() <= CLICK_TOLERANCE_PIXELS
    return bool(event.button == 1 and panning and stationary)


def pick_cells(viewport: Viewport, position: Any, direction: Any = None) -> list[int]:
    """Return the cell at the world `position` as a list of at most one row.

    The mask under `position` has priority over the nearest detection. In the 3D view, distances
    are measured from the ray through `position` along `direction`.
    """
    scene = viewport.scene
    assert scene is not None
    movie, layer = scene.movie, scene.selection.layer
    rows, points = viewport.find_visible_detections()
    if not len(rows):
        return []
    clicked = np.asarray(layer.world_to_data(position))
    if isinstance(scene.cells, Labels) and direction is None:
        pixel, masks = np.round(clicked).astype(int), scene.cells.data.masks
        if len(pixel) == masks.ndim and (pixel >= 0).all() and (pixel < masks.shape).all():
            label = masks[tuple(pixel)]
            frame_rows = movie.get_rows_in_frame(pixel[0])
            matches = frame_rows[movie.detections["label"].to_numpy()[frame_rows] == int(label)]
            if label and len(matches):
                return [int(movie.cell[matches[0]])]
    offsets = ((points - clicked) * layer.scale)[:, 1:]
    if direction is not None:
        ray = np.asarray(direction)[-offsets.shape[1] :]
        offsets -= np.outer(offsets @ ray, ray)
    distances = np.linalg.norm(offsets, axis=1)
    nearest = int(distances.argmin())
    return [int(movie.cell[rows[nearest]])] if distances[nearest] < scene.spacing else []
