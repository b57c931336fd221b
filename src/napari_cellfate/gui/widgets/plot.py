"""A pyqtgraph plot in napari's theme, for the views that are dragged or follow the time slider."""

import html
from functools import partial

import pyqtgraph as pg
from qtpy.QtCore import QSize

from napari_cellfate.common.number_format import format_number, format_tick
from napari_cellfate.gui.session import Session

FONT_POINTS = 8


class Plot(pg.PlotWidget):
    def __init__(self, session: Session) -> None:
        super().__init__(enableMenu=False)
        self.session = session
        self._reference_lines: list[pg.InfiniteLine] = []
        self.hideButtons()
        self.setMouseEnabled(False, False)
        font = self.font()
        font.setPointSize(FONT_POINTS)
        for side in ("left", "bottom"):
            axis = self.getAxis(side)
            axis.enableAutoSIPrefix(False)
            axis.tickStrings = partial(_format_ticks, axis)
            axis.setTickFont(font)
            axis.label.setFont(font)
        session.theme_changed.connect(self.apply_theme)
        self.apply_theme()

    def add_line(self, angle: int, movable: bool) -> pg.InfiniteLine:
        """Add and return an infinite line at `angle` degrees, in the theme's text colour."""
        line = pg.InfiniteLine(angle=angle, movable=movable)
        line.setZValue(10)
        self.addItem(line, ignoreBounds=True)
        self._reference_lines.append(line)
        self.apply_theme()
        return line

    def set_axis_label(self, side: str, name: str) -> None:
        self.setLabel(side, html.escape(name))

    def apply_theme(self) -> None:
        theme = self.session.theme
        self.setBackground(theme.background)
        for side in ("left", "bottom"):
            self.getAxis(side).setPen(theme.faint)
            self.getAxis(side).setTextPen(theme.text)
        for line in self._reference_lines:
            line.setPen(theme.text, width=2 if line.movable else 1)
            line.setHoverPen(theme.text, width=4)

    def sizeHint(self) -> QSize:
        return QSize(240, 140)


def _format_ticks(axis: pg.AxisItem, values: list[float], scale: float, _: float) -> list[str]:
    if axis.logMode:
        return [format_number(10.0**value * scale) for value in values]
    return [format_tick(value * scale) for value in values]
