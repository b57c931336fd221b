"""The question, verdict, figure, checks and findings of one result."""

from dataclasses import dataclass
from typing import Any, Self

from napari_cellfate.common.result import Outline, Result
from napari_cellfate.figures.catalogue import Panel, figures_of
from napari_cellfate.gui.session import Session
from napari_cellfate.gui.widgets.basic import BulletList, Column, Text, create_warning_label
from napari_cellfate.gui.widgets.check_row import CheckRow
from napari_cellfate.gui.widgets.figure_view import FigureView
from napari_cellfate.gui.widgets.task_bar import TaskBar

OUT_OF_DATE = "Out of date: the data have changed since this was computed. Run it again."
TITLE_STYLE = "font-size: 15px; font-weight: bold"
VERDICT_STYLE = (
    "background: rgba(86, 180, 233, 45); border-left: 3px solid #56B4E9; border-radius: 0; "
    "padding: 6px"
)


@dataclass(frozen=True)
class Answer:
    """The contents of an `AnswerView`, which are computed off the GUI thread."""

    question: str
    outline: Outline
    panels: dict[str, Panel]

    @classmethod
    def from_result(cls, result: Result[Any]) -> Self:
        return cls(result.question, result.build_outline(), figures_of(result))


class AnswerView(Column):
    def __init__(self, session: Session, task: TaskBar) -> None:
        super().__init__()
        self.title, self.stale = Text(style=TITLE_STYLE), create_warning_label()
        self.verdict, self.findings = Text(style=VERDICT_STYLE), BulletList()
        self.figures, self.checks = FigureView(session, task), CheckRow()
        self.add(self.title, self.stale, self.verdict, self.figures, self.checks, self.findings)

    def show_answer(self, answer: Answer) -> None:
        self.title.setText(answer.question)
        self.verdict.setText(answer.outline.verdict)
        self.figures.show_panels(answer.panels)
        self.checks.show_checks(answer.outline.checks)
        self.findings.show_sentences(answer.outline.findings)

    def set_stale(self, is_stale: bool) -> None:
        self.stale.setText(OUT_OF_DATE * is_stale)
