"""The positions, size and events of detections, as the viewer and exported movies draw them."""

from typing import Any

import numpy as np

from napari_cellfate.gui.layers.frames import MaskArray
from napari_cellfate.movie.field import estimate_spacing
from napari_cellfate.movie.movie import Movie

EVENT_SYMBOLS = {"change of state": "star", "division": "diamond", "track ends": "x"}
POINT_DIAMETER = 0.45
"""The diameter of a cell without a mask, as a fraction of the spacing between cells."""
EVENT_DIAMETER = 0.9
"""The diameter of an event marker, as a fraction of the cell's diameter."""
OUTLINE_REFERENCE_PIXELS = 600
"""The typical size of the image on screen, at which an outline should be one pixel wide."""


def get_pixel_coordinates(movie: Movie, rows: Any = slice(None)) -> np.ndarray:
    """Return the frame and pixel position of `rows`. 2D tracks lie in a z stack's middle plane."""
    positions = movie.positions[rows] / movie.calibration.get_scale(movie.ndim)
    if (stack := movie.image or movie.masks) is not None and len(stack.shape) > movie.ndim:
        positions = np.insert(positions, 0, stack.shape[0] // 2, axis=1)
    return np.column_stack([movie.frame[rows], positions])


def has_matched_masks(movie: Movie) -> bool:
    return movie.masks is not None and "label" in movie.detections


def estimate_display_spacing(movie: Movie) -> float:
    """Return the distance between neighbours, or a twentieth of the extent if there are none."""
    spacing = estimate_spacing(movie)
    return spacing if np.isfinite(spacing) else float(np.ptp(movie.positions)) / 20 or 1.0


def estimate_cell_diameter(movie: Movie, spacing: float) -> float:
    """Return a typical cell's diameter in pixels: from the masks, or else from `spacing`.

    It is that of a disc with the median area of the masks in one plane of the median frame.
    """
    if movie.masks is not None and has_matched_masks(movie):
        row = np.argsort(movie.frame)[len(movie.frame) // 2]
        masks = MaskArray(movie.masks)
        index = np.round(get_pixel_coordinates(movie, [row])[0, : masks.ndim - 2]).astype(int)
        plane = masks[tuple(np.clip(index, 0, np.subtract(masks.shape[:-2], 1)).tolist())]
        if len(areas := np.unique_counts(plane[plane > 0]).counts):
            return float(2 * np.sqrt(np.median(areas) / np.pi))
    return POINT_DIAMETER * spacing / movie.calibration.get_scale(movie.ndim)[-1]


def compute_outline_width(shape: tuple[int, ...], diameter: float) -> int:
    """Return an outline width in pixels that is visible in a whole image of `shape`."""
    return max(1, round(min(max(shape[-2:]) / OUTLINE_REFERENCE_PIXELS, diameter / 8)))


def classify_events(movie: Movie, states: np.ndarray | None, rows: np.ndarray) -> np.ndarray:
    """Return the index in `EVENT_SYMBOLS` of the event at each of `rows`, or -1 for none."""
    kinds = np.full(len(rows), -1)
    cells = movie.cell[rows]
    last = np.flatnonzero(movie.last_rows[cells] == rows)
    ending = movie.cells["ending"].take(cells[last])
    kinds[last[(ending != "movie ended").to_numpy()]] = 2
    kinds[last[(ending == "divided").to_numpy()]] = 1
    if states is not None:
        previous_rows = movie.previous[rows]
        state, previous_state = states[rows], states[previous_rows]
        kinds[
            (previous_rows >= 0) & (state != previous_state) & (state >= 0) & (previous_state >= 0)
        ] = 0
    return kinds
