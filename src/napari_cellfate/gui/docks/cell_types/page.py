"""What the pages of the Types dock have in common."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, ClassVar

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QWidget

from napari_cellfate.circuits.graph.circuit import Circuit
from napari_cellfate.common.result import Result
from napari_cellfate.common.settings import Settings
from napari_cellfate.gui.docks.cell_types.view import CircuitView
from napari_cellfate.gui.session import Session
from napari_cellfate.gui.widgets.basic import Column
from napari_cellfate.gui.widgets.form import SettingsForm
from napari_cellfate.gui.widgets.result import ResultView
from napari_cellfate.gui.widgets.task_bar import TaskBar


class Page(Column):
    """One model. A subclass adds its widgets, among them `results`, and is listed in `PAGES`."""

    title: ClassVar[str]
    kind: ClassVar[str]
    """Of its result."""
    form: SettingsForm[Any]
    fitted = Signal(QWidget)
    """With `results`, once they show another fit."""

    def __init__(self, session: Session, task: TaskBar, view: CircuitView) -> None:
        super().__init__()
        self.session, self.task, self.view = session, task, view
        self.results = ResultView(session, task, self.kind)
        self._revealed: Result[Any] | None = None
        self.in_front = False
        """Only the page in front colours the cells and draws extra links."""
        self.results.changed.connect(self._on_result)
        self.results.restore_requested.connect(self.restore_settings)
        session.selection_changed.connect(self._on_selection)

    @property
    def result(self) -> Any:
        """None unless there is one whose rows are those of the circuit."""
        return self.results.result if self.results.current else None

    def run_fit(self, title: str, model: Callable[..., Result[Any]], settings: Settings) -> None:
        """Run `model(circuit, settings, runner)` on a thread, and keep its result."""
        circuit = self.session.analysis.circuit
        assert circuit is not None

        def commit_result(result: Result[Any]) -> None:
            self.session.commit(self.session.analysis.with_result(result), title)

        self.task.run(title, partial(model, circuit, settings), commit_result)

    def select_cells(self, rows: Iterable[int]) -> None:
        """Select these cells of the circuit."""
        self.session.select(self.session.selection.cells, rows)

    def restore_settings(self, settings: Any) -> None:
        """Put a result's `settings` in the form."""
        self.form.value = settings

    def show_circuit(self, circuit: Circuit) -> None:
        """Offer the columns of a new circuit."""

    def show_result(self) -> None:
        """Update the page after `result` changes or the page becomes current."""

    def show_selection(self) -> None:
        """Update the current page after the selected cells change."""

    def _on_result(self) -> None:
        if self.in_front:
            self.show_result()
            if (result := self.results.result) is not None and result is not self._revealed:
                self._revealed = result
                self.fitted.emit(self.results)

    def _on_selection(self) -> None:
        if self.in_front:
            self.show_selection()
