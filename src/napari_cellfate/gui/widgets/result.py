"""A view of any result, with the list of results above it and its tables below."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from qtpy.QtCore import Signal

from napari_cellfate.common.result import Result
from napari_cellfate.figures.catalogue import Drawing
from napari_cellfate.figures.export import render_panel_files
from napari_cellfate.gui.jobs import LatestJob
from napari_cellfate.gui.session import Session
from napari_cellfate.gui.widgets.answer_view import Answer, AnswerView
from napari_cellfate.gui.widgets.basic import (
    BulletList,
    Chooser,
    CollapsibleSection,
    Column,
)
from napari_cellfate.gui.widgets.result_bar import ResultBar, create_menu_button
from napari_cellfate.gui.widgets.saving import (
    ask_directory,
    ask_new_file,
    save_bytes,
    save_file,
    save_table,
)
from napari_cellfate.gui.widgets.table import Table
from napari_cellfate.gui.widgets.task_bar import TaskBar
from napari_cellfate.io.results import write_result
from napari_cellfate.report.page import report_html


class ResultView(Column):
    """Shows the session's active result of one or several kinds, and is hidden without one.

    Without a `kind`, it shows the result that is passed to `show_external_result`.
    """

    changed = Signal()
    """`result` or `current` changed."""
    restore_requested = Signal(object)
    """Carries the settings that the user asks to put back into the form."""

    def __init__(self, session: Session, task: TaskBar, kind: str | Sequence[str] = ()) -> None:
        super().__init__()
        self._session, self._task = session, task
        self._kinds = (kind,) if isinstance(kind, str) else tuple(kind)
        self._load_job = LatestJob(session.jobs, self)
        self.result: Result[Any] | None = None
        self.current = False
        """Whether the result matches the data, so that its rows index the detections."""
        self._files: Sequence[Path] = ()
        self.answer = answer = AnswerView(session, task)
        self.stale, self.sentences, self.details = answer.stale, answer.verdict, answer.findings
        self.figure_chooser, self.canvas = answer.figures.chooser, answer.figures.canvas
        self.bookkeeping = BulletList()
        self.table_chooser, self.table = Chooser("The table to show; Ctrl+C copies it"), Table()
        self.table_chooser.currentTextChanged.connect(self._show_table)
        self.tables = CollapsibleSection(
            "Tables and bookkeeping", self.bookkeeping, self.table_chooser, self.table
        )
        self.save_button = create_menu_button("Save", "Save the tables, figures or report")
        for text, action in (
            ("Everything, to a folder…", self._ask_everything),
            ("The report…", self._ask_report),
            ("This figure…", answer.figures.open_export_dialog),
            ("This table…", self._ask_table),
        ):
            self.save_button.menu().addAction(text).triggered.connect(action)
        if self._kinds:
            self.bar = ResultBar(session, task, self._kinds, self.save_button)
            self.bar.restore_requested.connect(self.restore_requested)
            self.add(self.bar, answer, self.tables)
        else:
            self.add(answer, self.tables, self.save_button)
        self.hide()
        if self._kinds:
            session.analysis_changed.connect(self._refresh_result)
            self._refresh_result()

    def show_external_result(self, result: Result[Any], inputs: Sequence[Path] = ()) -> None:
        """Show a `result` that is not in the session's list, from the files `inputs`."""
        self._files = inputs
        self._load_result(result, lambda: True, is_external=True)

    def redraw(self, title: str, drawing: Drawing) -> None:
        """Replace the figure `title` by `drawing`, both on screen and for saving."""
        self.answer.figures.replace_drawing(title, drawing)

    def _refresh_result(self) -> None:
        analysis, shown = self._session.analysis, self.result
        self.current = False
        if (item := analysis.results.find_active(self._kinds)) is None:
            self._load_job.cancel()
            self.result = None
            self.hide()
            if shown is not None:
                self.changed.emit()
            return
        is_external = item.external_inputs is not None
        self._load_result(item.result, lambda: analysis.is_current(item.result), is_external)

    def _load_result(
        self, result: Result[Any], is_current: Callable[[], bool], is_external: bool
    ) -> None:
        shown = self.result

        def compute_contents(_: object) -> tuple[bool, Answer | None]:
            return is_current(), None if result is shown else Answer.from_result(result)

        def show_contents(contents: tuple[bool, Answer | None]) -> None:
            self.current, answer = contents
            self.answer.set_stale(not (self.current or is_external))
            if answer is not None:
                self._show_answer(result, answer)
            self.show()
            self.changed.emit()

        self._load_job.run(compute_contents, show_contents, self._task.show_error)

    def _show_answer(self, result: Result[Any], answer: Answer) -> None:
        self.result = result
        self.answer.show_answer(answer)
        self.bookkeeping.show_sentences(answer.outline.bookkeeping)
        names = dict.fromkeys((*result.reported, *result.exported))
        self.table_chooser.set_options(name for name in names if name in result.tables)
        self._show_table()

    def _show_table(self) -> None:
        if self.result is not None and (name := self.table_chooser.currentText()):
            self.table.show_table(self.result.tables[name])
        for widget in (self.table_chooser, self.table):
            widget.setVisible(self.table_chooser.count() > 0)

    def save_everything(self, directory: Path | None) -> None:
        """Write the command's files, the report and each figure with its data to `directory`."""
        result, panels = self.result, dict(self.answer.figures.panels)
        inputs = self._get_input_paths()
        assert result is not None

        def write_files(path: Path, overwrite: bool) -> None:
            extra: dict[str, Any] = {"report.html": report_html(result)}
            extra |= {f"figures/{name}": data for name, data in render_panel_files(panels).items()}
            write_result(result, path, overwrite, extra=extra, inputs=inputs)

        save_file(self._task, directory, write_files)

    def _ask_everything(self) -> None:
        self.save_everything(ask_directory(self, "Save the tables, figures and report in"))

    def _ask_report(self) -> None:
        result, path = self.result, ask_new_file(self, "Save report", "report", {"HTML": ".html"})
        assert result is not None
        save_bytes(
            self._task, path, lambda _: report_html(result).encode(), self._get_input_paths()
        )

    def _ask_table(self) -> None:
        save_table(
            self._task, self.table.table, self.table_chooser.currentText(), self._get_input_paths()
        )

    def _get_input_paths(self) -> list[Path]:
        return [*self._session.analysis.inputs, *self._files]
