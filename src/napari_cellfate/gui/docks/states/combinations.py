"""States from two or more markers: the second marker, the scatter plot and the table of names."""

from collections.abc import Sequence
from typing import override

import numpy as np
import pyqtgraph as pg
from qtpy.QtCore import Qt, Signal
from qtpy.QtGui import QWheelEvent
from qtpy.QtWidgets import QLineEdit, QSizePolicy, QTableWidget, QTableWidgetItem

from napari_cellfate.common.number_format import format_number
from napari_cellfate.common.palette import MISSING, get_category_colour
from napari_cellfate.gui.docks.states.histogram import round_threshold
from napari_cellfate.gui.session import Session
from napari_cellfate.gui.widgets.basic import Chooser, Column, Rows, create_button, set_tooltip
from napari_cellfate.gui.widgets.plot import Plot
from napari_cellfate.gui.widgets.table import ROW_HEIGHT
from napari_cellfate.states.calling import Calling
from napari_cellfate.states.classification import build_combination_table, format_combination
from napari_cellfate.states.settings import StateSettings

SCATTER_HEIGHT = 210
MAX_POINTS = 5000
NO_MARKER = "none"


class SecondMarker(Rows):
    """Editors for the first item of `StateSettings.more_markers`."""

    changed = Signal(tuple)
    """The new value of `more_markers`."""

    def __init__(self) -> None:
        chooser = Chooser("With a second marker, each combination of the two is a state")
        threshold = QLineEdit()
        set_tooltip(threshold, "The level above which the second marker is +")
        super().__init__({"Second marker": chooser, "Its threshold (a.u.)": threshold})
        self.chooser, self.threshold = chooser, threshold
        self._further: tuple[str, ...] = ()
        chooser.activated.connect(threshold.clear)
        chooser.activated.connect(self._emit_markers)
        threshold.editingFinished.connect(self._emit_markers)

    def show_settings(
        self, settings: StateSettings, calling: Calling, names: Sequence[str]
    ) -> None:
        """Show the second marker of `settings`, and offer the other `names`."""
        name, threshold = [*settings.marker_thresholds.items(), ("", None), ("", None)][1]
        others = (each for each in (*names, name) if each not in (settings.marker, ""))
        self.chooser.set_options([NO_MARKER, *dict.fromkeys(others)], name or NO_MARKER)
        self.threshold.setText("" if threshold is None else str(threshold))
        self._further = settings.more_markers[1:]
        self.show_row(self.threshold, bool(name))
        if name:
            suggestion = format_number(calling.markers[1].model.threshold, digits=4)
            self.threshold.setPlaceholderText(f"automatic: {suggestion}")

    def _emit_markers(self) -> None:
        name, text = self.chooser.currentText(), self.threshold.text().strip()
        item = f"{name}={text}" if text else name
        self.changed.emit((item, *self._further) if self.chooser.currentIndex() else ())


class MarkerScatter(Plot):
    """The first two markers of each detection in its state's colour, with draggable thresholds."""

    dragged = Signal(str, float)
    dropped = Signal(str, float)
    """The marker's name and its threshold."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.setFixedHeight(SCATTER_HEIGHT)
        set_tooltip(self, "Drag a line to set that marker's threshold")
        self._names, self._spans = ["", ""], [1.0, 1.0]
        self.points = pg.ScatterPlotItem(size=3, pen=None)
        self.addItem(self.points)
        self.lines = [self._add_threshold_line(axis) for axis in range(2)]

    def _add_threshold_line(self, axis: int) -> pg.InfiniteLine:
        line = self.add_line(90 * (1 - axis), movable=True)
        line.setCursor((Qt.CursorShape.SizeHorCursor, Qt.CursorShape.SizeVerCursor)[axis])
        line.addMarker("<|>", 0.9, 9)

        def get_threshold() -> tuple[str, float]:
            return self._names[axis], round_threshold(line.value(), self._spans[axis])

        line.sigDragged.connect(lambda: self.dragged.emit(*get_threshold()))
        line.sigPositionChangeFinished.connect(lambda: self.dropped.emit(*get_threshold()))
        return line

    def show_markers(self, calling: Calling) -> None:
        states = calling.movie.states
        assert states is not None
        rows = np.random.default_rng(0).choice(len(states.codes), MAX_POINTS)
        values = np.array([marker.values[rows] for marker in calling.markers[:2]])
        known = np.isfinite(values).all(axis=0)
        colours = [*map(get_category_colour, range(len(states.names))), MISSING]
        brushes = np.array([pg.mkBrush(colour) for colour in colours])
        self.points.setData(*values[:, known], brush=brushes[states.codes[rows[known]]])
        for axis, (line, rule) in enumerate(zip(self.lines, calling.rules, strict=False)):
            low, high = np.nanquantile(np.r_[values[axis], rule.threshold], [0.001, 0.999])
            low, high = min(low, rule.threshold), max(high, rule.threshold)
            self._names[axis], self._spans[axis] = rule.marker, high - low or 1.0
            self.set_axis_label(("bottom", "left")[axis], rule.marker)
            (self.setXRange, self.setYRange)[axis](low, high, padding=0.03)
            line.setBounds((low, high))
            if not line.moving:
                line.setValue(rule.threshold)

    @override
    def wheelEvent(self, event: QWheelEvent) -> None:
        event.ignore()  # the dock scrolls instead


class CombinationTable(Column):
    """One row for each combination of markers, with an editable state name."""

    changed = Signal(tuple)
    """The new value of `combinations`."""

    def __init__(self) -> None:
        super().__init__()
        self._patterns: list[str] = []
        self.table = QTableWidget(0, 2)
        self.table.setHorizontalHeaderLabels(["markers", "state"])
        self.table.horizontalHeader().setStretchLastSection(True)
        self.table.verticalHeader().hide()
        self.table.verticalHeader().setMinimumSectionSize(ROW_HEIGHT)
        self.table.verticalHeader().setDefaultSectionSize(ROW_HEIGHT)
        self.table.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        set_tooltip(
            self.table,
            "Double-click a state to name it. Rows with one name merge, a row without a name is "
            "missing, and the states keep the order of the rows",
        )
        self.table.itemChanged.connect(lambda: self.changed.emit(tuple(self._list_items())))
        self.move_up = create_button(
            "Move up", "Put the selected row earlier in the order of the states", self._move_row_up
        )
        self.add(self.table, self.move_up)

    def show_settings(self, settings: StateSettings) -> None:
        names = build_combination_table(settings)
        self._patterns = list(names)
        self.table.blockSignals(True)
        self.table.setRowCount(len(names))
        for row, (pattern, name) in enumerate(names.items()):
            label = QTableWidgetItem(format_combination(settings.marker_thresholds, pattern))
            label.setFlags(label.flags() & ~Qt.ItemFlag.ItemIsEditable)
            self.table.setItem(row, 0, label)
            self.table.setItem(row, 1, QTableWidgetItem(name))
        self.table.blockSignals(False)
        self.table.resizeColumnToContents(0)
        header_height = self.table.horizontalHeader().sizeHint().height()
        self.table.setFixedHeight(header_height + ROW_HEIGHT * len(names) + 6)

    def _list_items(self) -> list[str]:
        names = (self.table.item(row, 1).text() for row in range(len(self._patterns)))
        return [f"{name}={pattern}" for name, pattern in zip(names, self._patterns, strict=True)]

    def _move_row_up(self) -> None:
        if (row := self.table.currentRow()) > 0:
            items = self._list_items()
            items.insert(row - 1, items.pop(row))
            self.table.setCurrentCell(row - 1, 1)
            self.changed.emit(tuple(items))
