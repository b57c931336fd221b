"""A scatter plot of cells, in which a click picks one and a lasso many."""

from collections.abc import Sequence

import numpy as np
import pyqtgraph as pg
from matplotlib.path import Path
from qtpy.QtCore import QPointF, Qt, Signal
from qtpy.QtGui import QMouseEvent

from napari_cellfate.common import palette
from napari_cellfate.gui.colouring import Colouring
from napari_cellfate.gui.session import Session
from napari_cellfate.gui.widgets.basic import set_tooltip
from napari_cellfate.gui.widgets.plot import Plot

HEIGHT = 280
MAX_DRAWN_CELLS = 5_000
"""Of more cells an even sample is drawn, but a lasso catches them all."""
CLICK_PIXELS = 6


class Scatter(Plot):
    picked = Signal(object)
    """The rows of the cells that the user now wants selected."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.setFixedHeight(HEIGHT)
        self.setAspectLocked(True)
        set_tooltip(self, "Click a cell, or draw round several. Hold Shift to add to the selection")
        self.points = np.empty((0, 2))
        self._lasso_pixels: list[QPointF] = []
        self.cells = pg.ScatterPlotItem(pen=None)
        self.rings = pg.ScatterPlotItem(pen=pg.mkPen(palette.SELECTED, width=1.5), brush=None)
        self._lasso = pg.PlotCurveItem(pen=pg.mkPen(palette.SELECTED))
        self.addItem(self.cells)
        for item in (self.rings, self._lasso):
            self.addItem(item, ignoreBounds=True)

    def show_cells(self, points: np.ndarray, colouring: Colouring) -> None:
        self.points = points
        brushes = np.array(
            [pg.mkBrush(pg.mkColor(tuple(c))) for c in (255 * colouring.colours).astype(int)]
        )
        size = float(np.clip(150 / len(points) ** 0.5, 3, 7))
        self.cells.setData(
            pos=_subsample_rows(points), brush=brushes[_subsample_rows(colouring.codes)], size=size
        )
        self.rings.setSize(size + 3)

    def highlight_cells(self, rows: Sequence[int]) -> None:
        self.rings.setData(pos=_subsample_rows(self.points[list(rows)]))

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if event.button() == Qt.MouseButton.LeftButton and len(self.points):
            self._lasso_pixels = [event.position()]

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self._lasso_pixels:
            self._lasso_pixels.append(event.position())
            self._lasso.setData(*self._map_to_data([*self._lasso_pixels, self._lasso_pixels[0]]).T)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        lasso_pixels, self._lasso_pixels = self._lasso_pixels, []
        if not lasso_pixels:
            return
        self._lasso.setData([], [])
        outline, tolerance = (
            self._map_to_data(lasso_pixels),
            CLICK_PIXELS * self.getViewBox().viewPixelSize()[0],
        )
        if np.ptp(outline, axis=0).max() > tolerance:
            rows = np.flatnonzero(Path(outline).contains_points(self.points))
        else:
            distances = np.hypot(*(self.points - outline[0]).T)
            rows = np.flatnonzero(distances <= min(distances.min(), tolerance))[:1]
        if event.modifiers() & Qt.KeyboardModifier.ShiftModifier:
            rows = np.union1d(rows, np.array(self.session.selection.circuit_cells, int))
        self.picked.emit(rows.tolist())

    def _map_to_data(self, pixels: list[QPointF]) -> np.ndarray:
        positions = (self.getViewBox().mapSceneToView(self.mapToScene(p.toPoint())) for p in pixels)
        return np.array([(position.x(), position.y()) for position in positions])


def _subsample_rows(values: np.ndarray) -> np.ndarray:
    return values[:: 1 + len(values) // MAX_DRAWN_CELLS]
