"""The panel with the quality summary, the suspect detections and the stage drift."""

from functools import partial

import numpy as np
from matplotlib.figure import Figure
from qtpy.QtWidgets import QCheckBox

from napari_cellfate.gui.jobs import LatestJob
from napari_cellfate.gui.session import Session
from napari_cellfate.gui.widgets.basic import (
    CollapsibleSection,
    Column,
    Text,
    create_heading,
    format_bullets,
    set_tooltip,
)
from napari_cellfate.gui.widgets.canvas import Canvas
from napari_cellfate.gui.widgets.table import Table
from napari_cellfate.gui.widgets.task_bar import TaskBar
from napari_cellfate.movie.movie import Movie
from napari_cellfate.movie.quality import Quality, check_quality


class QualityPanel(Column):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session, self._job = session, LatestJob(session.jobs, self)
        self._movie: object = None
        self.quality: Quality | None = None
        self.summary, self.notes, self.task = Text(), Text(), TaskBar(session)
        self.suspects = Table(max_rows=5)
        set_tooltip(self.suspects, "Click a row to go to it")
        self.subtract, self.canvas = QCheckBox("Subtract the drift"), Canvas(session, 170)
        set_tooltip(
            self.subtract, "Take the motion that all cells share out of positions and speeds"
        )
        self.drift = CollapsibleSection("Stage drift", self.canvas, self.subtract)
        self.add(create_heading("Quality of the tracks"), self.summary, self.notes, self.suspects)
        self.add(self.drift, self.task)
        self.suspects.chosen.connect(self._on_suspect_chosen)
        self.subtract.clicked.connect(self._toggle_drift_subtraction)
        session.selection_changed.connect(self._highlight_suspect)

    def refresh(self) -> None:
        if (entry := self._session.entry) is None:
            self._job.cancel()
            self._movie = None
            return
        movie = entry.source
        self.subtract.setChecked(entry.drift_subtracted)
        self.notes.setText("\n".join(movie.notes))
        if movie is not self._movie:
            self._movie = movie
            self._show_status("Checking…")
            self._job.run(
                lambda _: _summarise_quality(movie), self._show_quality, self._show_status
            )

    def _show_status(self, text: str) -> None:
        self.quality = None
        self.summary.setText(text)
        self.suspects.hide()
        self.drift.hide()

    def _show_quality(self, result: tuple[Quality, list[str]]) -> None:
        self.quality, sentences = result
        self.summary.setText(format_bullets(sentences))
        self.suspects.show_table(self.quality.suspects.drop(columns="row"))
        self.suspects.setVisible(len(self.quality.suspects) > 0)
        self.canvas.draw(partial(_draw_drift, self.quality))
        self.drift.show()

    def _on_suspect_chosen(self, index: int) -> None:
        assert self.quality is not None
        self._session.show_detection(int(self.quality.suspects["row"].iat[index]))

    def _highlight_suspect(self) -> None:
        """Highlight a suspect of the selected cell."""
        if self.quality is None or self.quality.movie is not self._movie:
            return
        cells = self.quality.movie.cell[self.quality.suspects["row"].to_numpy()]
        selected, current = self._session.selection.cells, self.suspects.currentIndex().row()
        if current < 0 or cells[current] not in selected:
            matches = np.flatnonzero(np.isin(cells, selected))
            self.suspects.mark(int(matches[0]) if len(matches) else None)

    def _toggle_drift_subtraction(self) -> None:
        index, enabled = self._session.index, self.subtract.isChecked()
        title = "Subtract the drift" if enabled else "Keep the drift"
        self.task.change(title, lambda analysis, _: analysis.with_drift_subtracted(index, enabled))


def _summarise_quality(movie: Movie) -> tuple[Quality, list[str]]:
    quality = check_quality(movie)
    return quality, quality.sentences()


def _draw_drift(quality: Quality, figure: Figure) -> None:
    axes = figure.subplots()
    for axis in quality.movie.axes[::-1]:
        axes.plot(quality.drift["frame"], quality.drift[axis], label=axis)
    axes.set(xlabel="Frame", ylabel=f"Shift ({quality.movie.calibration.length_unit})")
    axes.legend()
