"""Small widgets. They use plain text, so that a user's column name is never parsed as HTML."""

import html
import re
from collections.abc import Callable, Iterable, Mapping

from qtpy.QtCore import Qt, QTimer, Signal
from qtpy.QtGui import QWheelEvent
from qtpy.QtWidgets import (
    QComboBox,
    QFormLayout,
    QHBoxLayout,
    QLabel,
    QListWidget,
    QListWidgetItem,
    QPushButton,
    QSizePolicy,
    QToolButton,
    QVBoxLayout,
    QWidget,
)

SPACING = 6
LABEL_WIDTH = 150
MAX_VISIBLE_ROWS = 8


def set_tooltip(widget: QWidget | QListWidgetItem, tip: str) -> None:
    """Set `tip` as escaped rich text, since Qt wraps only rich-text tooltips."""
    widget.setToolTip(f"<p>{html.escape(tip)}</p>" if tip else "")


def remove_option_hints(message: str) -> str:
    """Remove command-line hints such as "(--masks)" from `message`."""
    return re.sub(r" \(--[^)]*\)", "", message)


def call_later(owner: QWidget, action: Callable[[], object], milliseconds: int = 0) -> None:
    """Call `action` after `milliseconds`, unless `owner` has been destroyed by then."""
    timer = QTimer(owner)
    timer.setSingleShot(True)
    timer.timeout.connect(action)
    timer.timeout.connect(timer.deleteLater)
    timer.start(milliseconds)


class Text(QLabel):
    """A wrapped, selectable label that is hidden while it is empty."""

    def __init__(self, text: str = "", style: str = "") -> None:
        super().__init__()
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.setWordWrap(True)
        # A long path cannot wrap, and must not widen the dock.
        self.setMinimumWidth(1)
        self.setStyleSheet(f"QLabel {{ {style} }}")
        super().setText(text)
        if not text:
            self.hide()

    def setText(self, text: str) -> None:
        super().setText(text)
        if self.parent() is not None:
            self.setVisible(bool(text))


class BulletList(Text):
    """Sentences with a hanging indent. They are escaped, so that users' names stay text."""

    def __init__(self) -> None:
        super().__init__()
        self.setTextFormat(Qt.TextFormat.RichText)

    def show_sentences(self, sentences: Iterable[str]) -> None:
        rows = "".join(
            f"<tr><td>•&nbsp;</td><td>{html.escape(sentence, quote=False)}</td></tr>"
            for sentence in sentences
        )
        self.setText(rows and f'<table cellspacing="3">{rows}</table>')


def format_bullets(sentences: Iterable[str]) -> str:
    return "\n".join(f"• {sentence}" for sentence in sentences)


def create_heading(text: str) -> Text:
    return Text(text, "font-weight: bold; margin-top: 4px")


def create_warning_label(text: str = "") -> Text:
    """Create a highlighted label for errors and caveats, readable in either theme."""
    return Text(text, "background: rgba(230, 159, 0, 60); border-radius: 3px; padding: 5px")


def create_button(text: str, tip: str, pressed: Callable[[], object]) -> QPushButton:
    button = QPushButton(text)
    set_tooltip(button, tip)
    button.clicked.connect(lambda: pressed())
    return button


def create_row(*widgets: QWidget) -> QWidget:
    """Create a widget that lays out `widgets` horizontally."""
    box = QWidget()
    layout = QHBoxLayout(box)
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(SPACING)
    for widget in widgets:
        layout.addWidget(widget)
    return box


class Column(QWidget):
    """A widget that lays out its children vertically."""

    def __init__(self, *widgets: QWidget, spacing: int = SPACING) -> None:
        super().__init__()
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(spacing)
        self.add(*widgets)

    def add(self, *widgets: QWidget) -> None:
        for widget in widgets:
            self.layout().addWidget(widget)


class Rows(QWidget):
    """A form of labelled editors, with the same label width as every other form."""

    def __init__(self, editors: Mapping[str, QWidget] | None = None) -> None:
        super().__init__()
        form = QFormLayout(self)
        form.setContentsMargins(0, 0, 0, 0)
        form.setVerticalSpacing(3)
        form.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
        for title, editor in (editors or {}).items():
            self.add(title, editor)

    def add(self, title: str, editor: QWidget) -> Text:
        """Add a row and return its label, which has the editor's tooltip."""
        label = Text(title)
        label.setFixedWidth(LABEL_WIDTH)
        label.setMinimumHeight(22)
        label.setToolTip(editor.toolTip())
        self.layout().addRow(label, editor)
        return label

    def show_row(self, editor: QWidget, shown: bool) -> None:
        self.layout().setRowVisible(editor, shown)


class CollapsibleSection(Column):
    """A titled section that opens on a click."""

    def __init__(self, title: str, *widgets: QWidget, opened: bool = False) -> None:
        super().__init__(spacing=2)
        self._title = title
        self._button = QToolButton()
        self._button.setCheckable(True)
        self._button.setStyleSheet(
            "QToolButton { border: none; background: none; font-weight: bold; padding: 2px 0 }"
        )
        self.body = Column(*widgets)
        self.add(self._button, self.body)
        self._button.clicked.connect(self.set_open)
        self.set_open(opened)

    def set_open(self, opened: bool) -> None:
        self._button.setChecked(opened)
        self._button.setText(f"{'▾' if opened else '▸'} {self._title}")
        self.body.setVisible(opened)


def configure_combo_box(box: QComboBox) -> None:
    """Stop long options from widening the dock, and the mouse wheel from changing the value."""

    def ignore_wheel_event(event: QWheelEvent) -> None:
        event.ignore()

    box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
    box.setMinimumContentsLength(6)
    box.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
    box.wheelEvent = ignore_wheel_event


class Chooser(QComboBox):
    """A combo box of names. `set_options` does not emit `currentTextChanged`."""

    def __init__(self, tip: str) -> None:
        super().__init__()
        configure_combo_box(self)
        set_tooltip(self, tip)

    def set_options(self, names: Iterable[str], chosen: str | None = None) -> None:
        """Replace the options and select `chosen`, or else keep the selection if possible."""
        names, chosen = list(names), chosen or self.currentText()
        self.blockSignals(True)
        if names != [self.itemText(index) for index in range(self.count())]:
            self.clear()
            self.addItems(names)
        self.setCurrentIndex(names.index(chosen) if chosen in names else 0)
        self.blockSignals(False)


class CheckList(QListWidget):
    """A list of names with a check box for each."""

    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.setSelectionMode(QListWidget.SelectionMode.NoSelection)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.setStyleSheet("QListWidget::item { padding: 0; margin: 0; height: 18px }")
        self.itemChanged.connect(lambda _: self.changed.emit())

    @property
    def value(self) -> tuple[str, ...]:
        return tuple(i.text() for i in self._get_items() if i.checkState() == Qt.CheckState.Checked)

    @value.setter
    def value(self, names: Iterable[str]) -> None:
        checked_names = set(names)
        for item in self._get_items():
            checked = item.text() in checked_names
            item.setCheckState(Qt.CheckState.Checked if checked else Qt.CheckState.Unchecked)

    def set_options(self, tips: dict[str, str]) -> None:
        """Replace the options by the keys of `tips`, whose values are the tooltips."""
        checked_names = self.value
        self.clear()
        for name, tip in tips.items():
            item = QListWidgetItem(name)
            set_tooltip(item, tip)
            self.addItem(item)
        self.value = checked_names
        self.setFixedHeight(18 * max(1, min(len(tips), MAX_VISIBLE_ROWS)) + 8)

    def _get_items(self) -> list[QListWidgetItem]:
        return [self.item(index) for index in range(self.count())]
