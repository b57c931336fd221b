"""A dialog that asks for the settings and the path of an export."""

from collections.abc import Callable
from pathlib import Path

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QDialog, QVBoxLayout

from napari_cellfate.common.errors import CellfateError
from napari_cellfate.common.runner import Runner
from napari_cellfate.common.settings import Settings
from napari_cellfate.gui.widgets.basic import Text, create_button, create_row, create_warning_label
from napari_cellfate.gui.widgets.form import SettingsForm
from napari_cellfate.gui.widgets.saving import ask_new_file, save_with_progress
from napari_cellfate.gui.widgets.task_bar import TaskBar

DIALOG_WIDTH = 380
type Writer = Callable[[Path, bool, Runner], object]


class ExportDialog[S: Settings](QDialog):
    """Asks for `settings` and a path in one of `formats`, and runs the export on `task`.

    `create_writer` is called on the GUI thread with the edited settings. It may raise
    `CellfateError`, which the dialog shows, and its result runs on a background thread.
    """

    def __init__(
        self,
        task: TaskBar,
        noun: str,
        description: str,
        formats: dict[str, str],
        settings: S,
        create_writer: Callable[[S], Writer],
    ) -> None:
        super().__init__(task)
        self._task, self._noun, self._formats = task, noun, formats
        self._create_writer = create_writer
        self.form, self.error = SettingsForm(type(settings)), create_warning_label()
        self.form.value = settings
        self.save_button = create_button("Save…", "Choose the file and export", self._start_export)
        buttons = create_row(self.save_button, create_button("Cancel", "", self.reject))
        layout = QVBoxLayout(self)
        for widget in (Text(description), self.form, self.error, buttons):
            layout.addWidget(widget)
        self.setWindowTitle(f"Save {noun}")
        self.setMinimumWidth(DIALOG_WIDTH)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)

    def _start_export(self) -> None:
        try:
            write = self._create_writer(self.form.value)
        except CellfateError as error:
            self.error.setText(str(error))
            return
        if path := ask_new_file(self, self.windowTitle(), self._noun, self._formats):
            save_with_progress(self._task, f"Saving the {self._noun}", path, write)
            self.accept()
