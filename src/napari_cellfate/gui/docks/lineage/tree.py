"""The lineage tree. Only the part in view is drawn, as one curve for each colour."""

from typing import Any

import numpy as np
import pyqtgraph as pg
from qtpy.QtCore import Qt
from qtpy.QtGui import QColor, QWheelEvent
from qtpy.QtWidgets import QScrollBar

from napari_cellfate.common.palette import DECISION, SELECTED
from napari_cellfate.gui.colouring import FIRST, MISSING
from napari_cellfate.gui.docks.lineage.layout import TreeLayout
from napari_cellfate.gui.docks.lineage.timeline import Timeline
from napari_cellfate.gui.session import Session
from napari_cellfate.gui.widgets.basic import set_tooltip

LINES_IN_VIEW = 24
MIN_LINES = 4
MAX_LINES = 4000
CODES_PER_SHADE = 12
"""A continuous scale is drawn in coarser steps than in the image, to need fewer curves."""
CLICK_TOLERANCE_PIXELS = 6
ZOOM_PER_NOTCH = 1.3
SCROLL_PER_NOTCH = 0.15


class Tree(Timeline):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        set_tooltip(
            self,
            "Click a branch to go to that cell; with Shift, to add it. Scroll to see other "
            "lineages; with Ctrl, to zoom. Drag the cursor to move in time. Excluded cells are "
            "drawn thin",
        )
        self.hideAxis("left")
        self.invertY()
        self.disableAutoRange()
        self.scroll_bar = QScrollBar(Qt.Orientation.Vertical)
        self.scroll_bar.valueChanged.connect(self._on_scrolled)
        self._top, self._line_count = 0.0, float(LINES_IN_VIEW)
        self._forks, self._selection, self._excluded = (
            self._add_curve(1),
            self._add_curve(0),
            self._add_curve(2),
        )
        self._borders = self._add_curve(1)
        """Behind the branches, so that a pale colour is visible on the light theme."""
        self.curves: dict[int, pg.PlotCurveItem] = {}
        """The curves by colour code."""
        self.decisions = pg.ScatterPlotItem(symbol="t1", size=10, brush=DECISION, pen="k")
        self.decisions.setZValue(3)
        self.addItem(self.decisions, ignoreBounds=True)
        self.scene().sigMouseClicked.connect(self._on_clicked)
        self.getViewBox().sigResized.connect(self.draw)
        session.colouring_changed.connect(self.draw)
        session.theme_changed.connect(self.draw)
        session.selection_changed.connect(self._reveal_selection)

    def show_layout(self, tree: TreeLayout | None) -> None:
        super().show_layout(tree)
        self._set_visible_range(0, LINES_IN_VIEW)
        self._reveal_selection()

    def draw(self) -> None:
        tree, colouring, movie = self.tree, self.session.colouring, self.session.recorded
        if not (tree and colouring and movie and movie.detections is tree.movie.detections):
            return
        cells = tree.find_cells_between(self._top, self._top + self._line_count)
        excluded = movie.cells["excluded"].to_numpy()[cells]
        segments, codes = tree.build_branches(cells[~excluded], colouring.codes)
        if colouring.limits:
            coarse = FIRST + (codes - FIRST) // CODES_PER_SHADE * CODES_PER_SHADE
            codes = np.where(codes >= FIRST, coarse, codes)
        width = int(np.clip(0.6 * self.getViewBox().height() / self._line_count, 1, 5))
        for code in self.curves.keys() - set(codes.tolist()):
            self.curves[code].clear()
        for code in np.unique(codes).tolist():
            if code not in self.curves:
                self.curves[code] = self._add_curve(2)
            colour = QColor.fromRgbF(*colouring.colours[code].tolist())
            # Grey is as bright as a low value, so a missing one is also thinner.
            line_width = max(1, width // 3) if code == MISSING else width
            _set_segments(self.curves[code], segments[codes == code], colour, line_width)
        faint = self.session.theme.faint
        pale_background = QColor(self.session.theme.background).lightnessF() > 0.5
        bordered = (codes >= FIRST) & bool(colouring.limits and pale_background and width > 1)
        _set_segments(self._borders, segments[bordered], faint, width + 1)
        _set_segments(self._forks, tree.build_forks(cells), faint, 1)
        _set_segments(self._excluded, tree.build_lifespans(cells[excluded]), faint, 1)
        self.decisions.setData(*tree.locate_detections(colouring.decisions, cells).T)
        selected = np.array(self.session.selection.cells, int)
        halo = QColor(SELECTED)
        halo.setAlphaF(0.45)
        _set_segments(self._selection, tree.build_lifespans(selected), halo, width + 8)

    def wheelEvent(self, event: QWheelEvent) -> None:
        notches = event.angleDelta().y() / 120
        if event.modifiers() & Qt.KeyboardModifier.ControlModifier:
            fraction = event.position().y() / max(self.getViewBox().height(), 1)
            lines = float(np.clip(self._line_count / ZOOM_PER_NOTCH**notches, MIN_LINES, MAX_LINES))
            self._set_visible_range(self._top + fraction * (self._line_count - lines), lines)
        else:
            self._set_visible_range(
                self._top - notches * SCROLL_PER_NOTCH * self._line_count, self._line_count
            )

    def _add_curve(self, depth: int) -> pg.PlotCurveItem:
        curve = pg.PlotCurveItem(connect="pairs", skipFiniteCheck=True)
        curve.setSegmentedLineMode("on")
        curve.setZValue(depth)
        self.addItem(curve, ignoreBounds=True)
        return curve

    def _set_visible_range(self, top: float, lines: float) -> None:
        if self.tree is None:
            return
        total = float(self.tree.extent[:, 1].max())
        self._line_count = min(lines, total, MAX_LINES)
        self._top = float(np.clip(top, 0, total - self._line_count))
        self.setYRange(self._top, self._top + self._line_count, 0)
        bar = self.scroll_bar
        bar.blockSignals(True)
        bar.setRange(0, int(np.ceil(total - self._line_count)))
        bar.setPageStep(int(self._line_count))
        bar.setValue(round(self._top))
        bar.blockSignals(False)
        self.draw()

    def _on_scrolled(self, top: int) -> None:
        self._set_visible_range(top, self._line_count)

    def _reveal_selection(self) -> None:
        """Scroll to the selected cell if it is not visible, with its whole lineage if that fits."""
        tree, cells, movie = self.tree, self.session.selection.cells, self.session.recorded
        if not (tree and cells and movie and movie.detections is tree.movie.detections):
            self.draw()
            return
        top = self._top
        if not (
            (top <= tree.y[list(cells)]) & (tree.y[list(cells)] <= top + self._line_count)
        ).any():
            low, high = tree.extent[movie.cells["lineage"].iloc[cells[0]]]
            middle = (low + high) / 2 if high - low <= self._line_count else tree.y[cells[0]]
            top = middle - self._line_count / 2
        self._set_visible_range(top, self._line_count)

    def _on_clicked(self, click: Any) -> None:
        box = self.getViewBox()
        if self.tree is None or click.button() != Qt.MouseButton.LeftButton:
            return
        position = box.mapSceneToView(click.scenePos())
        tolerance = max(0.5, CLICK_TOLERANCE_PIXELS * self._line_count / box.height())
        row = self.tree.find_row(position.x(), position.y(), tolerance)
        if row is None:
            self.session.select()
        elif click.modifiers() & Qt.KeyboardModifier.ShiftModifier:
            cell = int(self.tree.movie.cell[row])
            self.session.select(sorted({*self.session.selection.cells} ^ {cell}))
        else:
            self.session.show_detection(row)


def _set_segments(curve: pg.PlotCurveItem, segments: np.ndarray, colour: Any, width: int) -> None:
    pen = pg.mkPen(colour, width=width)
    pen.setCapStyle(Qt.PenCapStyle.FlatCap)
    points = segments.reshape(-1, 2)
    curve.setData(points[:, 0], points[:, 1], pen=pen, connect="pairs", skipFiniteCheck=True)
