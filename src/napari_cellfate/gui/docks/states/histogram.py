"""The marker's histogram, with a threshold to drag."""

import numpy as np
import pyqtgraph as pg
from qtpy.QtCore import Qt, Signal
from qtpy.QtGui import QColor, QWheelEvent

from napari_cellfate.common.palette import get_category_colour
from napari_cellfate.gui.session import Session
from napari_cellfate.gui.widgets.basic import set_tooltip
from napari_cellfate.gui.widgets.plot import Plot
from napari_cellfate.states.calling import Calling

HEIGHT = 135
THRESHOLD_STEPS = 500
"""A dragged threshold is rounded to a power of ten near this fraction of the axis range."""


def round_threshold(threshold: float, axis_span: float) -> float:
    return round(float(threshold), -int(np.floor(np.log10(axis_span / THRESHOLD_STEPS))))


class Histogram(Plot):
    dragged = Signal(str, float)
    dropped = Signal(str, float)
    """The marker's name and its threshold."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.setFixedHeight(HEIGHT)
        set_tooltip(
            self,
            "Drag the line to set the threshold. In the shaded band, the hysteresis, a cell "
            "keeps the state that it has",
        )
        self._edges, self._heights = np.arange(2.0), np.zeros(1)
        self._name, self._sign, self._hysteresis = "", 1, 0.0
        self._bars = [pg.BarGraphItem(x=[], height=[], width=1, pen=pg.mkPen(None)) for _ in "01"]
        self._band = pg.LinearRegionItem(
            movable=False, brush=QColor(128, 128, 128, 70), pen=pg.mkPen(None)
        )
        for code, bars in enumerate(self._bars):
            bars.setOpts(brush=get_category_colour(code))
            self.addItem(bars)
        self.addItem(self._band, ignoreBounds=True)
        self.line = self.add_line(90, movable=True)
        self.line.setCursor(Qt.CursorShape.SizeHorCursor)
        self.line.addMarker("<|>", 0.9, 9)
        self.line.sigPositionChanged.connect(self._update_colours)
        self.line.sigDragged.connect(lambda: self.dragged.emit(*self._get_threshold()))
        self.line.sigPositionChangeFinished.connect(
            lambda: self.dropped.emit(*self._get_threshold())
        )
        self.set_axis_label("left", "Detections")

    def show_marker(self, calling: Calling, counts: np.ndarray, edges: np.ndarray) -> None:
        assert calling.marker is not None
        self._name = calling.marker.name
        self._sign, self._hysteresis = calling.marker.model.sign, calling.rules[0].hysteresis
        # On a logarithmic scale a few bright cells show beside a million dim ones.
        self._edges, self._heights = edges, np.log10(np.maximum(3 * counts, 1))
        powers = range(int(np.log10(counts.max())) + 1)
        self.getAxis("left").setTicks([[(np.log10(3) + p, f"{10**p:,}") for p in powers]])
        self.set_axis_label("bottom", calling.marker.name)
        self.setRange(xRange=edges[[0, -1]], yRange=(0, self._heights.max()), padding=0.02)
        self.line.setBounds(tuple(edges[[0, -1]]))
        if not self.line.moving:
            self.line.setValue(calling.settings.threshold)
        self._update_colours()

    def wheelEvent(self, event: QWheelEvent) -> None:
        event.ignore()  # the dock scrolls instead

    def _get_threshold(self) -> tuple[str, float]:
        return self._name, round_threshold(self.line.value(), np.ptp(self._edges))

    def _update_colours(self) -> None:
        threshold, edges = self.line.value(), self._edges
        centres = (edges[1:] + edges[:-1]) / 2
        on = self._sign * (centres - threshold) > 0
        for bars, shown in zip(self._bars, (~on, on), strict=True):
            bars.setOpts(x=centres, height=self._heights * shown, width=edges[1] - edges[0])
        self._band.setRegion((threshold - self._sign * self._hysteresis, threshold))
