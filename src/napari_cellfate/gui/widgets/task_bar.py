"""A progress bar with Cancel, and the labels for a dock's errors and messages."""

from collections.abc import Callable
from typing import Any

from qtpy.QtCore import QTimer, Signal
from qtpy.QtWidgets import QProgressBar

from napari_cellfate.analysis.model import Analysis
from napari_cellfate.common.errors import CellfateError
from napari_cellfate.common.jit import COMPILING
from napari_cellfate.common.runner import Runner
from napari_cellfate.gui.jobs import LatestJob
from napari_cellfate.gui.session import Session
from napari_cellfate.gui.widgets.basic import (
    Column,
    Text,
    create_button,
    create_row,
    create_warning_label,
    remove_option_hints,
)

PROGRESS_STEPS = 1000
TICK_MILLISECONDS = 100


class TaskBar(Column):
    """Runs one job at a time: starting another cancels the previous one."""

    busy_changed = Signal(bool)

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session, self._job_slot, self._title = session, LatestJob(session.jobs, self), ""
        self._label, self._bar = Text(), QProgressBar()
        self._bar.setTextVisible(False)
        self.cancel_button = create_button("Cancel", "Stop, and leave all as it was", self.cancel)
        self._progress = Column(self._label, create_row(self._bar, self.cancel_button))
        self.error, self.note = create_warning_label(), Text()
        self.add(self._progress, self.error, self.note)
        self._progress.hide()
        # Work that ends before the first tick never shows a bar, so nothing flickers.
        self._timer = QTimer(self)
        self._timer.setInterval(TICK_MILLISECONDS)
        self._timer.timeout.connect(self._show_progress)

    @property
    def busy(self) -> bool:
        return self._job_slot.job is not None

    def run(self, title: str, work: Callable[[Runner], Any], done: Callable[[Any], object]) -> None:
        """Call `work(runner)` on a thread, where it must not touch Qt; then `done(value)` here."""

        def on_success(value: Any) -> None:
            self._hide_progress()
            done(value)

        def on_failure(message: str) -> None:
            self._hide_progress()
            self.show_error(message)

        self._title = title
        self.show_message("")
        self._job_slot.run(work, on_success, on_failure)
        self._timer.start()
        self.busy_changed.emit(True)

    def run_to_end(
        self, title: str, work: Callable[[Runner], Any], done: Callable[[Any], object]
    ) -> None:
        """Run a job that cannot be cancelled or superseded, such as saving a file."""
        self.show_message(f"{title}…")
        LatestJob(self._session.jobs, self).run(work, done, self.show_error)

    def change(
        self,
        title: str,
        work: Callable[[Analysis, Runner], Analysis],
        done: Callable[[], object] = lambda: None,
    ) -> None:
        """Replace the analysis with `work(analysis, runner)`, as one step that can be undone."""
        before = self._session.analysis

        def commit_analysis(after: Analysis) -> None:
            if self._session.analysis is before:
                self._session.commit(after, title)
                done()
            else:
                # Another dock changed the analysis meanwhile, and its change must not be lost.
                self.change(title, work, done)

        self.run(title, lambda runner: work(before, runner), commit_analysis)

    def run_or_show_error(self, action: Callable[[], object]) -> None:
        """Call the short `action` on the GUI thread, and show any `CellfateError`."""
        try:
            action()
        except CellfateError as error:
            self.show_error(str(error))

    def cancel(self) -> None:
        if self.busy:
            self.drop()
            self.show_message("Cancelled.")

    def drop(self) -> None:
        """Cancel the running job without a message."""
        if self.busy:
            self._job_slot.cancel()
            self._hide_progress()

    def show_message(self, note: str) -> None:
        self.error.setText("")
        self.note.setText(note)

    def show_error(self, message: str) -> None:
        self.note.setText("")
        self.error.setText(remove_option_hints(message))

    def _hide_progress(self) -> None:
        self._timer.stop()
        self._progress.hide()
        self.busy_changed.emit(False)

    def _show_progress(self) -> None:
        if (job := self._job_slot.job) is None:
            return
        compiling = self._session.jobs.compiler.depth > 0
        self._label.setText(COMPILING if compiling else f"{job.label or self._title}…")
        self._bar.setRange(0, PROGRESS_STEPS if job.fraction else 0)
        self._bar.setValue(round(PROGRESS_STEPS * job.fraction))
        self._progress.show()
