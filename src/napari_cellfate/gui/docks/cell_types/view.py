"""Keeps the circuit's layers in step with the session."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from napari.layers import Vectors
from qtpy.QtCore import QObject, Signal

from napari_cellfate.circuits.graph.circuit import Circuit
from napari_cellfate.gui.colouring import MISSING, Colouring
from napari_cellfate.gui.docks.cell_types.layers import (
    MovieScene,
    StandaloneScene,
    build_scene,
    get_scene_layers,
)
from napari_cellfate.gui.jobs import LatestJob
from napari_cellfate.gui.layers.geometry import get_pixel_coordinates
from napari_cellfate.gui.layers.picking import wait_for_click
from napari_cellfate.gui.session import Session
from napari_cellfate.gui.state import Selection

MAX_LINKS = 4000
"""Of a selection with more, an even sample is drawn."""
OPAQUE_LINKS = 300
NO_PAIRS = np.empty((2, 0), int)


class CircuitView(QObject):
    """One for each session, so the layers still answer while the dock is closed.

    The user may rename or delete any of them; `rebuild_layers` brings them back.
    """

    colouring_changed = Signal()

    @classmethod
    def from_session(cls, session: Session) -> Self:
        return next((c for c in session.children() if isinstance(c, cls)), None) or cls(session)

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._session, self._viewer = session, session.viewer
        self._building, self._finding = LatestJob(session.jobs, self), LatestJob(session.jobs, self)
        self._circuit: Circuit | None = None
        self._links = self._suggested = NO_PAIRS
        self._selection = session.selection
        self._flattened: object = None
        self._on_movie: Colouring | None = None
        self._shown: np.ndarray | None = None
        self._features: pd.DataFrame | None = None
        self.scene: StandaloneScene | MovieScene | None = None
        self.colouring: Colouring | None = None
        session.movie_changed.connect(self._on_movie_changed)
        session.analysis_changed.connect(self._on_circuit_changed)
        session.selection_changed.connect(self._on_selection_changed)
        for event in ("point", "ndisplay", "order"):
            self._viewer.dims.events[event].connect(self._on_dims_changed)
        self._viewer.mouse_drag_callbacks.append(self._on_click)
        self._on_circuit_changed()

    def set_colouring(self, colouring: Colouring | None, shown: np.ndarray | None = None) -> None:
        """Colour the circuit's cells, and hide those outside any mask `shown`, with their links."""
        if colouring is not self.colouring:
            self.colouring, self._shown = colouring, shown
            self._apply_colours()
            self._draw_links()
            self.colouring_changed.emit()

    def set_features(self, features: pd.DataFrame | None) -> None:
        """Show `features`, with one row for each cell, beside the ids in the cells' layer."""
        self._features = features
        if isinstance(self.scene, StandaloneScene) and self._circuit is not None:
            self.scene.cells.features = pd.concat([self._circuit.cells[["id"]], features], axis=1)

    def suggest_links(self, source: Any = (), target: Any = ()) -> None:
        """Draw links that a model proposes, between rows of the cells; given nothing, none."""
        self._suggested = np.array([source, target], int)
        self._draw_links()

    def rebuild_layers(self) -> None:
        self._building.cancel()
        old, self.scene = self.scene, None
        self._session.overlay.remove(get_scene_layers(old) if old else [])
        circuit, movie = self._circuit, self._session.recorded
        if circuit is not None:
            self._building.run(partial(build_scene, circuit, movie), self._show_scene)

    def _on_circuit_changed(self) -> None:
        if self._session.analysis.circuit is not self._circuit:
            self.set_colouring(None)
            self._finding.cancel()
            self._circuit = self._session.analysis.circuit
            self._links, self._suggested, self._features = NO_PAIRS, NO_PAIRS, None
            self.rebuild_layers()

    def _on_movie_changed(self) -> None:
        if self._circuit is not None and self._circuit.copresence is not None:
            self.rebuild_layers()

    def _show_scene(self, scene: StandaloneScene | MovieScene) -> None:
        self.scene, self._flattened = scene, None
        if isinstance(scene, StandaloneScene):
            for layer in (scene.cells, scene.rings):
                self._viewer.add_layer(layer)
            self._viewer.layers.selection.active = scene.cells
            self._on_dims_changed()
            self._viewer.reset_view()
            self.set_features(self._features)
        self._apply_colours()
        self._on_selection_changed()

    def _apply_colours(self) -> None:
        scene, colouring = self.scene, self.colouring
        if isinstance(scene, StandaloneScene):
            plain = Colouring.from_categories("", np.array([-1]), [""])
            scene.cells.face_color = (colouring or plain).colours[(colouring or plain).codes]
            scene.cells.shown = True if self._shown is None else self._shown
        elif scene is not None and colouring is not None:
            codes = np.where(True if self._shown is None else self._shown, colouring.codes, MISSING)
            codes = np.r_[codes, MISSING].astype(np.uint8)[scene.inherited][scene.movie.cell]
            self._on_movie = replace(colouring, codes=codes)
            self._session.set_colouring(self._on_movie)
        elif self._on_movie is not None and self._session.colouring is self._on_movie:
            self._session.set_colouring(None)

    def _on_selection_changed(self) -> None:
        before, now = self._selection, self._session.selection
        self._selection = now
        if isinstance(scene := self.scene, MovieScene) and now != before:
            # The same cells are selected in the movie and in its contact graph.
            if now.circuit_cells == before.circuit_cells:
                rows = np.unique(scene.rows[list(now.cells)])
                self._selection = Selection(now.cells, tuple(map(int, rows[rows >= 0])))
            elif now.cells == before.cells:
                cells = np.flatnonzero(np.isin(scene.rows, now.circuit_cells))
                self._selection = Selection(tuple(map(int, cells)), now.circuit_cells)
            self._session.select(self._selection.cells, self._selection.circuit_cells)
        circuit, selected = self._circuit, self._selection.circuit_cells
        if circuit is not None and circuit is self._session.analysis.circuit:
            self._finding.run(lambda _: _find_links(circuit, selected), self._show_links)

    def _show_links(self, links: np.ndarray) -> None:
        self._links = links
        self._draw_links()

    def _on_dims_changed(self) -> None:
        if isinstance(self.scene, MovieScene):
            self._draw_links()
        elif self.scene is not None and (plane := self._get_slice_plane()) != self._flattened:
            self._flattened = plane
            self.scene.cells.data = self._get_drawn_positions()
            self._draw_links()

    def _get_slice_plane(self) -> list[tuple[int, float]]:
        """Return the circuit's axes that are not displayed, each with its slider position."""
        assert isinstance(self.scene, StandaloneScene)
        dims, ndim = self._viewer.dims, self.scene.positions.shape[1]
        hidden = (axis - dims.ndim for axis in dims.not_displayed)
        return [(axis, float(dims.point[axis])) for axis in hidden if axis >= -ndim]

    def _get_drawn_positions(self) -> np.ndarray:
        """Where each cell is drawn, or NaN. In 2D a circuit is seen from above, not sliced."""
        scene, session = self.scene, self._session
        assert scene is not None and self._circuit is not None
        if isinstance(scene, StandaloneScene):
            positions = scene.positions.copy()
            for axis, point in self._get_slice_plane():
                positions[:, axis] = point
            return positions
        detections = scene.movie.get_rows_in_frame(session.frame)
        positions = np.full((len(self._circuit) + 1, scene.links.ndim), np.nan)
        positions[scene.rows[scene.movie.cell[detections]]] = get_pixel_coordinates(
            scene.movie, detections
        )
        return positions

    def _draw_links(self) -> None:
        if (scene := self.scene) is None:
            return
        positions = self._get_drawn_positions()
        if isinstance(scene, StandaloneScene):
            scene.rings.data = positions[list(self._session.selection.circuit_cells)]
            scene.rings.selected_data = set()
        for layer, pairs in ((scene.links, self._links), (scene.suggested, self._suggested)):
            if self._shown is not None:
                pairs = pairs[:, self._shown[pairs].all(axis=0)]
            vectors = np.stack(
                (positions[pairs[0]], positions[pairs[1]] - positions[pairs[0]]), axis=1
            )
            self._set_vectors(layer, vectors[np.isfinite(vectors).all(axis=(1, 2))])

    def _set_vectors(self, layer: Vectors, vectors: np.ndarray) -> None:
        """Insert a layer of links below the circuits' cells, once it is not empty."""
        if len(vectors) or len(layer.data):
            layer.data = vectors
            # Thousands of opaque links would hide the cells.
            layer.opacity = float(np.clip(OPAQUE_LINKS / max(len(vectors), 1), 0.15, 0.9))
        shown = self._viewer.layers
        if len(vectors) and layer not in shown:
            cells, active = getattr(self.scene, "cells", None), shown.selection.active
            shown.insert(shown.index(cells) if cells in shown else len(shown), layer)
            shown.selection.active = active

    def _on_click(self, viewer: Any, event: Any) -> Iterator[None]:
        if (
            (yield from wait_for_click(viewer, event))
            and isinstance(scene := self.scene, StandaloneScene)
            and scene.cells.visible
            and scene.cells in viewer.layers
        ):
            kept = self._session.selection.circuit_cells if "Shift" in event.modifiers else ()
            found = self.find_cells_at(event.position, event.view_direction)
            self._session.select(self._session.selection.cells, sorted({*kept} ^ {*found}))

    def find_cells_at(self, position: Any, direction: Any = None) -> list[int]:
        """Return the cell at the world `position`, if any; in 3D, along `direction`."""
        assert isinstance(self.scene, StandaloneScene)
        offsets = self._get_drawn_positions() - self.scene.cells.world_to_data(position)
        squared = np.square(offsets).sum(axis=1)
        if direction is not None:
            squared -= np.square(offsets @ np.asarray(direction)[-offsets.shape[1] :])
        squared[~self.scene.cells.shown] = np.inf
        return [int(squared.argmin())] if squared.min() < self.scene.width**2 else []


def _find_links(circuit: Circuit, cells: tuple[int, ...]) -> np.ndarray:
    """Return the (2, links) sources and targets of the links of `cells`."""
    chosen = np.zeros(len(circuit), bool)
    chosen[list(cells)] = True
    ends = np.hstack([(relation.source, relation.target) for relation in circuit.relations])
    ends = ends[:, chosen[ends].any(axis=0)]
    return ends[:, :: 1 + ends.shape[1] // MAX_LINKS]
