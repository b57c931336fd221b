"""A read-only view of a DataFrame of any length."""

from typing import override

import pandas as pd
from qtpy.QtCore import QAbstractTableModel, QModelIndex, Qt, Signal
from qtpy.QtGui import QKeyEvent, QKeySequence
from qtpy.QtWidgets import QApplication, QSizePolicy, QTableView

from napari_cellfate.report.page import format_table_value

ROW_HEIGHT = 20
SAMPLED_ROW_COUNT = 30


class _DataFrameModel(QAbstractTableModel):
    table = pd.DataFrame()

    def rowCount(self, parent: QModelIndex | None = None) -> int:
        return len(self.table)

    def columnCount(self, parent: QModelIndex | None = None) -> int:
        return len(self.table.columns)

    @override
    def data(self, index: QModelIndex, role: int = Qt.ItemDataRole.DisplayRole) -> str | None:
        if role != Qt.ItemDataRole.DisplayRole:
            return None
        return format_table_value(self.table.iat[index.row(), index.column()])

    def headerData(
        self, section: int, orientation: Qt.Orientation, role: int = Qt.ItemDataRole.DisplayRole
    ) -> str | None:
        if role != Qt.ItemDataRole.DisplayRole or orientation != Qt.Orientation.Horizontal:
            return None
        return str(self.table.columns[section]).replace("_", " ")


class Table(QTableView):
    """As tall as its rows, up to `max_rows`. Ctrl+C copies it for a spreadsheet."""

    chosen = Signal(int)
    """The index of the row that the user selected."""

    def __init__(self, max_rows: int = 8) -> None:
        super().__init__()
        self._max_rows, self._model = max_rows, _DataFrameModel(self)
        self.setModel(self._model)
        self.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
        self.setSelectionMode(QTableView.SelectionMode.SingleSelection)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.setHorizontalScrollMode(QTableView.ScrollMode.ScrollPerPixel)
        self.setWordWrap(False)
        self.verticalHeader().hide()
        self.verticalHeader().setMinimumSectionSize(ROW_HEIGHT)
        self.verticalHeader().setDefaultSectionSize(ROW_HEIGHT)
        self.horizontalHeader().setDefaultAlignment(Qt.AlignmentFlag.AlignLeft)
        self.horizontalHeader().setStretchLastSection(True)
        self.horizontalHeader().setResizeContentsPrecision(SAMPLED_ROW_COUNT)
        self.clicked.connect(self._on_row_chosen)

    @property
    def table(self) -> pd.DataFrame:
        return self._model.table

    def show_table(self, table: pd.DataFrame) -> None:
        self._model.beginResetModel()
        self._model.table = table
        self._model.endResetModel()
        self.resizeColumnsToContents()
        margin = self.horizontalHeader().sizeHint().height() + 20
        self.setFixedHeight(margin + ROW_HEIGHT * min(len(table), self._max_rows))

    def mark(self, position: int | None) -> None:
        """Highlight row `position`, or no row, without emitting `chosen`."""
        if position is None:
            self.clearSelection()
        else:
            self.selectRow(position)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.matches(QKeySequence.StandardKey.Copy):
            QApplication.clipboard().setText(self.table.to_csv(sep="\t", index=False))
            return
        before = self.currentIndex().row()
        super().keyPressEvent(event)
        if self.currentIndex().row() != before:
            self._on_row_chosen(self.currentIndex())

    def _on_row_chosen(self, index: QModelIndex) -> None:
        self.chosen.emit(index.row())
