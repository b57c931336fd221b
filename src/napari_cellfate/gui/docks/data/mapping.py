"""Ask which column of a table holds what, beside a preview of it."""

from pathlib import Path

import pandas as pd
from qtpy.QtWidgets import QDialog, QDialogButtonBox, QVBoxLayout, QWidget

from napari_cellfate.common.errors import CellfateError
from napari_cellfate.gui.widgets.basic import Text, create_warning_label
from napari_cellfate.gui.widgets.form import SettingsForm
from napari_cellfate.gui.widgets.table import Table
from napari_cellfate.io.settings import NO_COLUMN, ReadSettings
from napari_cellfate.io.tables.reader import read_table
from napari_cellfate.io.tracks.dialects.registry import detect_dialect
from napari_cellfate.io.tracks.roles import USER_ROLES, assign_column_roles, find_missing_roles

PREVIEW_ROWS = 6
FIELDS = {role: f"{role}_column" for role in USER_ROLES}
HIDDEN_FIELDS = ("sheet", "image_axes", "frame_step", "ending_column", "exclude_column")
WIDTH = 640


def ask_columns(parent: QWidget, path: Path) -> ReadSettings | None:
    """Ask for the column roles of the table at `path`; return None if the user cancels."""
    dialog = MappingDialog(parent, path, read_table(path, preview=True))
    settings = dialog.build_settings() if dialog.exec() else None
    dialog.deleteLater()
    return settings


class MappingDialog(QDialog):
    """A preview of a table above one chooser per column role."""

    def __init__(self, parent: QWidget, path: Path, table: pd.DataFrame) -> None:
        super().__init__(parent)
        self.setWindowTitle("Choose the columns")
        self.preview = Table(PREVIEW_ROWS)
        self.preview.show_table(table.head(PREVIEW_ROWS).astype("str"))
        names = list(FIELDS.values())
        self.form = SettingsForm(
            ReadSettings,
            choices=names,
            skip=[name for name in ReadSettings.model_fields if name not in names],
            first=names,
            blanks=dict.fromkeys(names, NO_COLUMN),
            fold="Columns",
        )
        self.form.advanced.set_open(True)
        self.units = SettingsForm(ReadSettings, skip=[*names, *HIDDEN_FIELDS])
        for name in names:
            self.form.set_choices(name, table.columns)
        self._detected = assign_column_roles(
            table, detect_dialect(table).columns, ReadSettings(), path
        )
        self.form.set_fields(**{name: self._detected.get(role) for role, name in FIELDS.items()})
        self.problem = create_warning_label()
        buttons = QDialogButtonBox.StandardButton
        box = QDialogButtonBox(buttons.Open | buttons.Cancel)
        self.open_button = box.button(buttons.Open)
        box.accepted.connect(self._accept_if_valid)
        box.rejected.connect(self.reject)

        layout = QVBoxLayout(self)
        layout.addWidget(Text(f"Which column of {path.name} holds what? Its first rows are:"))
        for widget in (self.preview, self.form, self.units, self.problem):
            layout.addWidget(widget)
        layout.addStretch(1)
        layout.addWidget(box)
        self.setMinimumWidth(WIDTH)
        self.form.changed.connect(self._validate_roles)
        self._validate_roles()

    def build_settings(self) -> ReadSettings:
        """Return the chosen settings. A detected role that the user cleared has no column."""
        columns = {
            name: self.form.get_field(name) or (NO_COLUMN if role in self._detected else None)
            for role, name in FIELDS.items()
        }
        return self.units.value.replace(**columns)

    def _validate_roles(self) -> None:
        roles = {
            role: column for role, name in FIELDS.items() if (column := self.form.get_field(name))
        }
        columns, problem = list(roles.values()), ""
        if missing := find_missing_roles(roles):
            problem = f"Still to choose: {', '.join(missing)}."
        elif repeated := [column for column in columns if columns.count(column) > 1]:
            problem = f"The column '{repeated[0]}' is chosen twice."
        self.problem.setText(problem)
        self.open_button.setEnabled(not problem)

    def _accept_if_valid(self) -> None:
        try:
            self.build_settings()
        except CellfateError as error:
            self.problem.setText(str(error))
        else:
            self.accept()
