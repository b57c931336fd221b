"""The selected cell's marker over time, after that of its ancestors."""

import numpy as np
import pyqtgraph as pg
from qtpy.QtCore import Qt

from napari_cellfate.common.palette import get_category_colour
from napari_cellfate.gui.docks.lineage.timeline import Timeline
from napari_cellfate.gui.session import Session
from napari_cellfate.gui.widgets.basic import set_tooltip
from napari_cellfate.movie.movie import Movie

MAX_POINTS = 1500


class Trace(Timeline):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        set_tooltip(
            self,
            "The selected cell's marker, in the colours of its states, and the threshold. The "
            "plain line before it is its ancestors'",
        )
        self.curve = pg.PlotCurveItem()
        self.dots = pg.ScatterPlotItem(size=5, pen=pg.mkPen(None))
        self._prompt = pg.TextItem("Select a cell to see its trace", anchor=(0.5, 0.5))
        for item in (self.curve, self.dots):
            self.addItem(item)
        self.addItem(self._prompt, ignoreBounds=True)
        self._threshold = self.add_line(0, movable=False)
        for signal in (session.selection_changed, session.analysis_changed, session.theme_changed):
            signal.connect(self.draw)

    def draw(self) -> None:
        entry, cells, theme = self.session.entry, self.session.selection.cells, self.session.theme
        if entry is None:
            return
        movie, marker, threshold = (
            entry.shown,
            entry.calling.marker,
            entry.calling.settings.threshold,
        )
        self._threshold.setVisible(marker is not None and bool(cells))
        self._threshold.pen.setStyle(Qt.PenStyle.DashLine)
        self._prompt.setVisible(not cells)
        names = list(enumerate(movie.states.names)) if movie.states and not marker else []
        self.getAxis("left").setTicks(None if marker and cells else [names])
        self.set_axis_label("left", marker.name if marker else "State")
        if not cells or movie.states is None:
            self.curve.clear()
            self.dots.clear()
            self._prompt.setColor(theme.text)
            self._prompt.setPos(*np.mean(self.viewRange(), axis=1))
            return
        rows = _get_ancestry_rows(movie, cells[0])
        codes = movie.states.codes[rows]
        values = marker.values[rows] if marker else np.where(codes >= 0, codes, np.nan)
        known = np.isfinite(values)
        rows, codes, values = rows[known], codes[known], values[known]
        self.curve.setData(movie.time[rows], values, pen=theme.faint)
        own = np.flatnonzero(movie.cell[rows] == cells[0])
        own = own[:: 1 + len(own) // MAX_POINTS]
        brushes = {
            code: pg.mkBrush(get_category_colour(code)) for code in np.unique(codes).tolist()
        }
        self.dots.setData(
            movie.time[rows[own]], values[own], brush=[brushes[c] for c in codes[own]]
        )
        if marker:
            self._threshold.setValue(threshold)
        shown = np.r_[values, [threshold] if marker else [0, len(names) - 1]]
        self.setYRange(shown.min(), shown.max(), 0.1)


def _get_ancestry_rows(movie: Movie, cell: int) -> np.ndarray:
    """Return the detection rows of `cell` and its ancestors, in order of time."""
    mother, row_ranges = movie.cells["mother"].to_numpy(), []
    while cell >= 0:
        row_ranges.append(np.arange(movie.first_rows[cell], movie.last_rows[cell] + 1))
        cell = mother[cell]
    return np.concatenate(row_ranges[::-1])
