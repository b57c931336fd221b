"""A row of a result's checks, each of which opens its details."""

from collections.abc import Sequence
from functools import partial

from qtpy.QtWidgets import QToolButton, QWidget
from superqt import QFlowLayout

from napari_cellfate.common.result import Check
from napari_cellfate.gui.widgets.basic import Column, Text, set_tooltip

STYLES = {
    False: ("⚠", "rgba(230, 159, 0, 110)"),
    True: ("✓", "rgba(0, 158, 115, 70)"),
    None: ("–", "rgba(140, 140, 140, 60)"),
}
"""The symbol and background for each value of `Check.passed`, in the order of display."""


class CheckRow(Column):
    """Checks with the same label share a button, and flagged ones come first."""

    def __init__(self) -> None:
        super().__init__(spacing=4)
        self.buttons: dict[str, QToolButton] = {}
        self.detail, self._row = Text(), QWidget()
        layout = QFlowLayout(self._row)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setHorizontalSpacing(4)
        layout.setVerticalSpacing(3)
        self.add(self._row, self.detail)

    def show_checks(self, checks: Sequence[Check]) -> None:
        for button in self.buttons.values():
            self._row.layout().removeWidget(button)
            button.hide()
            button.deleteLater()
        self.buttons = {}
        self.detail.setText("")
        for check in sorted(checks, key=lambda check: list(STYLES).index(check.passed)):
            if check.label not in self.buttons:
                detail = "\n".join(each.detail for each in checks if each.label == check.label)
                self._add_button(check, detail)
        self.setVisible(bool(checks))

    def _add_button(self, check: Check, detail: str) -> None:
        symbol, colour = STYLES[check.passed]
        button = self.buttons[check.label] = QToolButton()
        button.setText(f"{symbol} {check.label}".replace("&", "&&"))
        button.setCheckable(True)
        button.setStyleSheet(
            f"QToolButton {{ background: {colour}; border: 1px solid transparent; "
            "border-radius: 8px; padding: 1px 3px } QToolButton:checked { border-color: gray }"
        )
        set_tooltip(button, detail)
        button.clicked.connect(partial(self._toggle_detail, button, detail))
        self._row.layout().addWidget(button)
        button.show()

    def _toggle_detail(self, clicked: QToolButton, detail: str, *_: object) -> None:
        for button in self.buttons.values():
            button.setChecked(button is clicked and clicked.isChecked())
        self.detail.setText(detail if clicked.isChecked() else "")
