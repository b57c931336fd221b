"""The base class of the Process dock's pages."""

from collections.abc import Callable
from typing import Any

from qtpy.QtWidgets import QWidget

from napari_cellfate.common.result import Result
from napari_cellfate.common.runner import Runner
from napari_cellfate.common.settings import Settings
from napari_cellfate.gui.session import Session
from napari_cellfate.gui.widgets.basic import CollapsibleSection, Column, create_button
from napari_cellfate.gui.widgets.form import SettingsForm
from napari_cellfate.gui.widgets.result import ResultView
from napari_cellfate.gui.widgets.task_bar import TaskBar
from napari_cellfate.movie.movie import Movie


class FormPage[S: Settings](Column):
    """A form, a button that calls `analyse(movies, settings, runner)`, and the result."""

    def __init__(
        self,
        session: Session,
        task: TaskBar,
        form: SettingsForm[S],
        analyse: Callable[[list[Movie], S, Runner], Result[Any]],
        kind: str,
        action: tuple[str, str],
    ) -> None:
        """Build the page; `action` is the text and the tooltip of its button."""
        super().__init__()
        self.session, self.task, self.form, self._analyse = session, task, form, analyse
        self._shown_result: object = None
        self.button = create_button(*action, lambda: task.run_or_show_error(self._start_analysis))
        self.inputs = CollapsibleSection("Settings", form, self.button, opened=True)
        self.view = ResultView(session, task, kind)
        self.add(self.inputs, self.view)
        self.view.changed.connect(self._show_result)
        self.view.restore_requested.connect(self._restore_settings)
        task.busy_changed.connect(self.button.setDisabled)

    def refresh(self, movie: Movie) -> None:
        """Offer the columns and units of `movie`."""
        self.form.set_units(movie.calibration)
        self.form.set_choices("state", movie.measurements.columns)

    def insert_below_figure(self, widget: QWidget) -> None:
        layout = self.view.answer.layout()
        layout.insertWidget(layout.indexOf(self.view.answer.figures) + 1, widget)

    def _start_analysis(self) -> None:
        movies, settings, title = self.session.analysis.movies, self.form.value, self.button.text()
        self.task.run(
            title,
            lambda runner: self._analyse(movies, settings, runner),
            lambda result: self.session.commit(self.session.analysis.with_result(result), title),
        )

    def _restore_settings(self, settings: S) -> None:
        self.form.value = settings
        self.inputs.set_open(True)

    def _show_result(self) -> None:
        if self.view.result is not self._shown_result:
            self._shown_result = self.view.result
            self.inputs.set_open(self.view.result is None)
