"""A circuit's layers. They may be built on any thread."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from napari.layers import Layer, Points, Vectors
from scipy.spatial import KDTree

from napari_cellfate.circuits.blocks.preparation.layout import infer_layout
from napari_cellfate.circuits.contacts import find_circuit_rows, find_inherited_rows
from napari_cellfate.circuits.graph.circuit import Circuit
from napari_cellfate.common.palette import CATEGORIES, GOLDEN_RATIO, MISSING, SELECTED
from napari_cellfate.common.runner import Runner
from napari_cellfate.gui.layers.factories import ROLE, get_movie_transform
from napari_cellfate.io.tables.columns import find_column
from napari_cellfate.movie.field import estimate_spacing
from napari_cellfate.movie.movie import Movie

MAX_MEASURED_CELLS = 2_000
CIRCUIT = "circuit"
"""The role of these layers."""


@dataclass(frozen=True, eq=False)
class StandaloneScene:
    """A circuit that is shown on its own."""

    links: Vectors
    suggested: Vectors
    cells: Points
    rings: Points
    positions: np.ndarray
    width: float
    """Of a cell."""


@dataclass(frozen=True, eq=False)
class MovieScene:
    """A movie's contact graph, which is shown on the movie's own cells."""

    links: Vectors
    suggested: Vectors
    movie: Movie
    rows: np.ndarray
    """Of each of the movie's cells in the circuit, or -1."""
    inherited: np.ndarray
    """The same, but a later cell has its ancestor's."""


def get_scene_layers(scene: StandaloneScene | MovieScene) -> list[Layer]:
    return [part for part in vars(scene).values() if isinstance(part, Layer)]


def build_scene(
    circuit: Circuit, movie: Movie | None, runner: Runner
) -> StandaloneScene | MovieScene:
    if movie is not None and circuit.copresence is not None and circuit.name == movie.name:
        transform = get_movie_transform(movie)
        width = np.nan_to_num(estimate_spacing(movie), nan=1) / transform["scale"][-1] / 2
        ids = circuit.cells["id"]
        return MovieScene(
            *_create_link_layers(width, transform),
            movie,
            find_circuit_rows(movie, ids),
            find_inherited_rows(movie, ids),
        )
    positions = _compute_drawn_positions(circuit, runner)
    width = _estimate_cell_width(positions)
    transform = {"axis_labels": tuple("zyx"[-positions.shape[1] :])}
    common_options = {"metadata": {ROLE: CIRCUIT}, "canvas_size_limits": (2, 200), **transform}
    cells = Points(
        positions,
        name="circuit cells",
        size=width,
        face_color=MISSING,
        border_width=0,
        **common_options,
    )
    rings = Points(
        ndim=positions.shape[1],
        name="selected cells",
        size=1.6 * width,
        face_color="transparent",
        border_color=SELECTED,
        border_width=0.15,
        **common_options,
    )
    cells.editable = rings.editable = False
    return StandaloneScene(*_create_link_layers(width, transform), cells, rings, positions, width)


def _estimate_cell_width(positions: np.ndarray) -> float:
    """Return half the median distance to the third nearest cell, in the plane of y and x."""
    points = np.unique(positions[:, -2:], axis=0)
    if len(points) < 2:
        return 1.0
    sample = points[:: 1 + len(points) // MAX_MEASURED_CELLS]
    return float(np.median(KDTree(points).query(sample, [min(4, len(points))])[0])) / 2


def _compute_drawn_positions(circuit: Circuit, runner: Runner) -> np.ndarray:
    """Return the drawn positions: `depth` replaces a missing z, and missing x or y are filled.

    A circuit without positions is drawn in the layout that its links imply.
    """
    positions, count = circuit.positions, len(circuit)
    spread = np.arange(count) * GOLDEN_RATIO % 1
    if not circuit.axes:
        return infer_layout(circuit, 0, runner)[:, 1::-1].copy()
    if len(circuit.axes) < 3 and (column := find_column(circuit.cells, ["depth"])):
        depth = pd.to_numeric(circuit.cells[column], errors="coerce").astype(float)
        if np.isfinite(depth).any():
            depth = depth.where(np.isfinite(depth))
            positions = np.column_stack((depth.fillna(depth.median()), positions))
    return (
        positions
        if positions.shape[1] > 1
        else np.column_stack((spread * np.ptp(positions) / 3, positions))
    )


def _create_link_layers(width: float, transform: dict[str, Any]) -> tuple[Vectors, Vectors]:
    def create_layer(name: str, colour: str, thickness: float) -> Vectors:
        return Vectors(
            np.empty((0, 2, len(transform["axis_labels"]))),
            name=name,
            edge_color=colour,
            edge_width=thickness * width,
            vector_style="line",
            metadata={ROLE: CIRCUIT},
            **transform,
        )

    return create_layer("links", MISSING, 0.1), create_layer("suggested links", CATEGORIES[1], 0.2)
