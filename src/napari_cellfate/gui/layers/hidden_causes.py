"""Layers of a hazard fit's hidden causes. These functions may run on any thread."""

import dask.array as da
import numpy as np
import pandas as pd
from napari.layers import Image, Layer, Points
from napari.utils.colormaps import Colormap
from scipy.ndimage import map_coordinates

from napari_cellfate.common.palette import DECISION
from napari_cellfate.gui.layers.factories import ROLE, get_movie_transform
from napari_cellfate.gui.layers.geometry import (
    estimate_cell_diameter,
    estimate_display_spacing,
    get_pixel_coordinates,
)
from napari_cellfate.hazard.result import HazardResult
from napari_cellfate.movie.drift import compute_tissue_positions
from napari_cellfate.movie.movie import Movie

FIELD_NAME = "log2 factor of the place"
VALUES_NAME, DECISIONS_NAME = "fitted values", "likely decisions"
MAX_FIELD_PIXELS = {1: 256, 2: 256, 3: 64}
"""The length of the heat map's longest axis, by the number of spatial axes."""
FIELD_COLOURS = ((0.15, 0.4, 1, 0.6), (0.15, 0.4, 1, 0), (1, 0.2, 0.1, 0), (1, 0.2, 0.1, 0.6))


def select_movie_rows(result: HazardResult, table: str, index: int) -> pd.DataFrame:
    """Return the rows of the hidden-cause `table` for movie `index`; empty if the fit has none."""
    rows = result.tables.get(table, pd.DataFrame(columns=["movie_index"]))
    return rows[rows["movie_index"] == index]


def compute_inherited_factors(result: HazardResult, index: int, movie: Movie) -> np.ndarray:
    """Return the inherited factor of each detection, also where the cell is not at risk."""
    return select_movie_rows(result, "inherited", index)["factor"].to_numpy()[movie.cell]


def compute_decided_probabilities(result: HazardResult, index: int, movie: Movie) -> np.ndarray:
    """Return each detection's probability of having decided, which is 1 once the marker shows."""
    values, states = result.get_detection_values(index, "decided"), movie.states
    if states is not None and result.summary["fate"] in states.names:
        values[states.codes == states.get_code(result.summary["fate"])] = 1
    return values


def create_field_layer(result: HazardResult, index: int, movie: Movie, recorded: Movie) -> Image:
    """Create a lazy heat map of log₂ of the spatial factor, which moves with the tissue.

    `movie` is the one that was fitted, and `recorded` has the same rows at their image positions.
    """
    nodes = select_movie_rows(result, "field", index).sort_values(list(movie.axes))
    node_axes = [np.unique(nodes[axis]) for axis in movie.axes]
    grid = np.log2(nodes["factor"].to_numpy()).reshape([len(axis) for axis in node_axes])
    origin = np.array([axis[0] for axis in node_axes])
    # The grid holds values at its nodes, so an axis with one node is constant.
    node_density = np.array([len(axis) > 1 for axis in node_axes]) / result.summary["spatial_grid"]
    rows = [movie.get_rows_in_frame(frame)[0] for frame in movie.frames]
    shifts = recorded.positions[rows] - compute_tissue_positions(movie)[rows]

    low, high = recorded.positions.min(axis=0), recorded.positions.max(axis=0)
    if stack := recorded.image or recorded.masks:
        # A saved TIFF file has no offset, so the heat map starts where the image does.
        size = np.array(stack.shape[-movie.ndim :]) - 1
        low, high = 0 * low, np.maximum(high, size * recorded.calibration.get_scale(movie.ndim))
    step = float((high - low).max()) / (MAX_FIELD_PIXELS[movie.ndim] - 1)
    shape = tuple(np.round((high - low) / step).astype(int) + 1)
    pixels = low + step * np.moveaxis(np.indices(shape, np.float32), 0, -1)

    def sample_frames(frames: np.ndarray) -> np.ndarray:
        shift = [np.interp(frames[0], movie.frames, column) for column in shifts.T]
        coordinates = np.moveaxis((pixels - shift - origin) * node_density, -1, 0)
        return map_coordinates(grid, coordinates, np.float32, order=1, cval=0)[None]

    data = da.arange(int(movie.frames[-1]) + 1, chunks=1).map_blocks(
        sample_frames,
        chunks=(1, *shape),
        new_axis=list(range(1, movie.ndim + 1)),
        meta=np.empty((0,) * (movie.ndim + 1), np.float32),
    )
    transform, translate = get_movie_transform(recorded), [0.0, *low]
    scale = [1.0, *[step] * movie.ndim]
    if len(transform["scale"]) > data.ndim:  # 2D tracks lie in the middle plane of a z stack
        plane = get_pixel_coordinates(recorded, [0])[0, 1]
        data = data[:, None]
        scale.insert(1, transform["scale"][1])
        translate.insert(1, plane * scale[1])
    limit = float(np.abs(grid).max()) or 1.0
    return Image(
        data,
        name=FIELD_NAME,
        rgb=False,
        multiscale=False,
        contrast_limits=(-limit, limit),
        colormap=Colormap(FIELD_COLOURS, controls=[0, 0.499, 0.501, 1], name="shared place"),
        blending="translucent_no_depth",
        interpolation2d="linear",
        metadata={ROLE: "result"},
        translate=translate,
        **transform | {"scale": scale},
    )


def create_value_layers(result: HazardResult, index: int, recorded: Movie) -> list[Layer]:
    """Create a Points layer of every fitted value as features, and one of the likely decisions."""
    columns = {
        "cell_id": recorded.cells["id"].to_numpy()[recorded.cell],
        **{
            name: result.get_detection_values(index, name)
            for name in ("hazard", "residual", "place")
            if name in result.tables["rows"]
        },
    }
    if "inherited" in result.tables:
        columns["ancestry"] = compute_inherited_factors(result, index, recorded)
    if "decided" in result.tables["rows"]:
        columns["decided"] = compute_decided_probabilities(result, index, recorded)
    style = {
        "size": estimate_cell_diameter(recorded, estimate_display_spacing(recorded)),
        "blending": "translucent_no_depth",
        **get_movie_transform(recorded),
    }
    points = get_pixel_coordinates(recorded)
    # The cells already have the chosen colouring, so this layer is for saving and other plugins.
    values = Points(points, name=VALUES_NAME, features=columns, visible=False, **style)
    layers: list[Layer] = [values]
    if len(decisions := select_movie_rows(result, "decisions", index)):
        marks = Points(
            points[decisions["detection"]],
            name=DECISIONS_NAME,
            features=decisions[["cell_id", "onsets", "probability"]].reset_index(drop=True),
            symbol="triangle_up",
            face_color=DECISION,
            **style,
        )
        layers.append(marks)
    for layer in layers:
        layer.metadata[ROLE], layer.editable = "result", False
    return layers
