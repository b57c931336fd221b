"""Two results side by side."""

from typing import Any

from qtpy.QtCore import QSize, Qt
from qtpy.QtWidgets import QDialog, QFrame, QHBoxLayout, QScrollArea, QVBoxLayout, QWidget

from napari_cellfate.analysis.model import Analysis
from napari_cellfate.common.result import Result
from napari_cellfate.gui.jobs import LatestJob
from napari_cellfate.gui.session import Session
from napari_cellfate.gui.widgets.answer_view import Answer, AnswerView
from napari_cellfate.gui.widgets.basic import Chooser, Column, Text
from napari_cellfate.gui.widgets.task_bar import TaskBar
from napari_cellfate.report.page import list_settings

WINDOW_SIZE = QSize(1040, 800)
COLUMN_GAP = 24


class ComparisonColumn(Column):
    def __init__(self, session: Session, task: TaskBar, analysis: Analysis, name: str) -> None:
        super().__init__()
        self._analysis, self._task, self._load_job = analysis, task, LatestJob(session.jobs, self)
        self.chooser, self.answer = Chooser("The result to show"), AnswerView(session, task)
        self.chooser.set_options(analysis.results.names, name)
        self.add(self.chooser, self.answer)
        self.layout().addStretch(1)
        self.chooser.currentTextChanged.connect(self._load_answer)
        self._load_answer(name)

    @property
    def result(self) -> Result[Any]:
        return self._analysis.get_result(self.chooser.currentText())

    def _load_answer(self, name: str) -> None:
        item, analysis = self._analysis.results.get_named(name), self._analysis

        def compute_contents(_: object) -> tuple[Answer, bool]:
            is_stale = item.external_inputs is None and not analysis.is_current(item.result)
            return Answer.from_result(item.result), is_stale

        def show_contents(contents: tuple[Answer, bool]) -> None:
            self.answer.show_answer(contents[0])
            self.answer.set_stale(contents[1])

        self._load_job.run(compute_contents, show_contents, self._task.show_error)


class ComparisonWindow(QDialog):
    """Shows the results `names` of the analysis as it is when the window opens."""

    def __init__(self, session: Session, task: TaskBar, names: tuple[str, str]) -> None:
        super().__init__(task)
        self.columns = [ComparisonColumn(session, task, session.analysis, name) for name in names]
        self.differences, page, scroller = Text(), QWidget(), QScrollArea()
        row = QHBoxLayout(page)
        row.setSpacing(COLUMN_GAP)
        for column in self.columns:
            row.addWidget(column, 1)
            column.chooser.currentTextChanged.connect(self._show_differences)
        scroller.setWidgetResizable(True)
        scroller.setFrameShape(QFrame.Shape.NoFrame)
        scroller.setWidget(page)
        layout = QVBoxLayout(self)
        layout.addWidget(scroller, 1)
        layout.addWidget(self.differences)
        self.setWindowTitle("Compare results")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.resize(WINDOW_SIZE)
        self._show_differences()

    def _show_differences(self) -> None:
        left, right = (column.result for column in self.columns)
        if type(left) is not type(right):
            self.differences.setText("")
            return
        rows = (list_settings(result.settings, result.summary) for result in (left, right))
        pairs = zip(*rows, strict=True)
        changes = [f"{label}: {a} | {b}" for (label, a, _), (_, b, _) in pairs if a != b]
        text = f"Settings that differ (left | right). {'; '.join(changes)}."
        self.differences.setText(text if changes else "The settings are the same.")
