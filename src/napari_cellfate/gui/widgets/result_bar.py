"""The list of an analysis's results, with the actions on it."""

from collections.abc import Sequence

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QInputDialog, QMenu, QPushButton, QSizePolicy

from napari_cellfate.gui.session import Session
from napari_cellfate.gui.widgets.basic import Chooser, Column, create_row, set_tooltip
from napari_cellfate.gui.widgets.comparison import ComparisonWindow
from napari_cellfate.gui.widgets.task_bar import TaskBar


def create_menu_button(text: str, tip: str) -> QPushButton:
    button = QPushButton(text)
    set_tooltip(button, tip)
    button.setMenu(QMenu(button))
    button.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Fixed)
    button.setStyleSheet("QPushButton { padding-right: 16px }")
    return button


class ResultBar(Column):
    """Lists the results whose kind is in `kinds`. Every change is an undoable step."""

    restore_requested = Signal(object)
    """Carries the settings of the active result."""

    def __init__(
        self, session: Session, task: TaskBar, kinds: Sequence[str], save_button: QPushButton
    ) -> None:
        super().__init__()
        self._session, self._task, self._kinds = session, task, kinds
        self.chooser = Chooser("Every result is kept. Choose the one to show")
        self.menu_button = create_menu_button("Results", "Compare, rename or delete results")
        self.commands = {}
        """The menu's actions by their text."""
        for text, command in (
            ("Compare side by side…", self.open_comparison),
            ("Restore these settings", self._request_restore),
            ("Rename…", self._ask_name),
            ("Delete", self._delete_result),
        ):
            self.commands[text] = self.menu_button.menu().addAction(text)
            self.commands[text].triggered.connect(lambda *_, command=command: command())
        self.add(create_row(self.chooser, self.menu_button, save_button))
        self.chooser.currentTextChanged.connect(self._activate_result)
        session.analysis_changed.connect(self._refresh_names)
        self._refresh_names()

    def open_comparison(self) -> ComparisonWindow:
        """Show the active result beside the one that was active before it, in list order."""
        results = self._session.analysis.results
        listed = [item.name for item in results.named if item.result.kind in self._kinds]
        recent = [name for name in results.activation_order if name in listed][-2:]
        names = sorted(recent, key=listed.index)
        window = ComparisonWindow(self._session, self._task, (names[0], names[-1]))
        window.show()
        return window

    def _refresh_names(self) -> None:
        results = self._session.analysis.results
        names = [item.name for item in results.named if item.result.kind in self._kinds]
        active = results.find_active(self._kinds)
        self.chooser.set_options(names, active.name if active else None)
        self.chooser.view().setMinimumWidth(min(self.chooser.view().sizeHintForColumn(0) + 30, 700))
        self.menu_button.setText(f"{len(names)} result{'s' * (len(names) != 1)}")
        self.commands["Compare side by side…"].setEnabled(len(names) > 1)

    def _activate_result(self, name: str) -> None:
        self._session.commit(self._session.analysis.with_active_result(name), "Show result")

    def _request_restore(self) -> None:
        result = self._session.analysis.get_result(self.chooser.currentText())
        self.restore_requested.emit(result.settings)

    def _ask_name(self) -> None:
        session, name = self._session, self.chooser.currentText()
        new_name, is_accepted = QInputDialog.getText(self, "Rename result", "Name", text=name)
        if is_accepted and new_name.strip() != name:
            self._task.error.setText("")
            self._task.run_or_show_error(
                lambda: session.commit(
                    session.analysis.with_result_renamed(name, new_name.strip()), "Rename result"
                )
            )

    def _delete_result(self) -> None:
        name = self.chooser.currentText()
        self._session.commit(self._session.analysis.without_result(name), "Delete result")
        self._task.show_message(f"Deleted '{name}'. Undo, in the Data dock, brings it back.")
