"""A form derived from a `Settings` class."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import Any, Literal, get_args, get_origin, override

from magicgui.widgets import CheckBox, ComboBox, LineEdit
from pydantic.fields import FieldInfo
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QWidget

from napari_cellfate.common.settings import Settings, get_field_hints, get_value_type
from napari_cellfate.gui.widgets.basic import (
    CheckList,
    CollapsibleSection,
    Column,
    Rows,
    Text,
    configure_combo_box,
    set_tooltip,
)
from napari_cellfate.movie.calibration import Calibration


class SettingsForm[S: Settings](Column):
    """One row for each field, with the advanced ones folded away.

    The fields in `choices` get their options from `set_choices`. Those in `skip` have no row, and
    keep what `value` was last given. `blanks` names an optional field's None, if not "automatic".
    The fields in `first` come first, in that order. `option_labels` gives, by field, the text to
    show for each of its options.
    """

    changed = Signal()
    """The user changed a field. Setting `value` or the choices is silent."""

    def __init__(
        self,
        kind: type[S],
        *,
        choices: Collection[str] = (),
        skip: Collection[str] = (),
        first: Iterable[str] = (),
        blanks: Mapping[str, str] | None = None,
        fold: str = "Advanced",
        option_labels: Mapping[str, Mapping[str, str]] | None = None,
    ) -> None:
        super().__init__()
        self._kind, self._changed_suppressed = kind, False
        self._option_labels, self._labels = option_labels or {}, dict[str, str]()
        self._fields = {
            name: kind.model_fields[name]
            for name in (*first, *kind.model_fields)
            if name not in skip
        }
        self._blanks = {name: (blanks or {}).get(name, "automatic") for name in self._fields}
        self._options: dict[str, dict[str, str]] = {name: {} for name in choices}
        self._assigned = {name: field.default for name, field in kind.model_fields.items()}
        self._rows: dict[str, tuple[Rows, QWidget, Text]] = {}
        self.editors = {
            name: self._create_editor(name, field) for name, field in self._fields.items()
        }
        """The editors by field name. Each has a `value` attribute."""

        plain, advanced = Rows(), Rows()
        for name, field in self._fields.items():
            self._add_row(advanced if get_field_hints(field)["advanced"] else plain, name)
        self.advanced = CollapsibleSection(fold, advanced)
        self.add(plain, self.advanced)
        self.advanced.setVisible(advanced.layout().rowCount() > 0)
        self.set_units(Calibration())
        self.set_fields(**self._assigned)

    @property
    def value(self) -> S:
        """The validated settings. Raises `CellfateError`, naming the field, if one is invalid."""
        return self._kind(
            **{**self._assigned, **{name: self.get_field(name) for name in self._fields}}
        )

    @value.setter
    def value(self, settings: S) -> None:
        self.set_fields(**dict(settings))

    def get_field(self, name: str) -> Any:
        """Return the field `name` without validation: a number is still its text."""
        editor, field = self.editors[name], self._fields[name]
        value, kind = editor.value, get_value_type(field)
        if isinstance(editor, LineEdit):
            value = value.strip()
            if get_origin(kind) is tuple:
                separator = r"[\s,;×]+" if get_args(kind)[0] in (int, float) else r"\s*,\s*"
                value = tuple(part for part in re.split(separator, value) if part)
        if value in ("", (), None):
            return None if _is_optional(field) else field.default if value != () else ()
        return value

    def set_fields(self, **values: Any) -> None:
        self._assigned.update(values)
        with self._suppress_changed():
            for name in values.keys() & self._fields.keys():
                editor, value = self.editors[name], values[name]
                if name in self._options:
                    self._show_options(name, value)
                elif isinstance(editor, LineEdit):
                    editor.value = _format_value(value)
                else:
                    editor.value = value

    def set_choices(self, name: str, options: Iterable[str] | Mapping[str, str]) -> None:
        """Replace the options of field `name`, and deselect any value that is not among them.

        A mapping gives each option a tooltip.
        """
        tooltips = dict(options) if isinstance(options, Mapping) else dict.fromkeys(options, "")
        if tooltips == self._options[name]:
            return
        self._options[name], value = tooltips, self.editors[name].value
        if isinstance(value, tuple):
            value = tuple(option for option in value if option in tooltips)
        elif value not in tooltips:
            value = None
        with self._suppress_changed():
            self._show_options(name, value)

    def set_units(self, calibration: Calibration) -> None:
        for name, field in self._fields.items():
            title = get_field_hints(field)["label"] or name.replace("_", " ")
            title = self._labels.get(name, title[0].upper() + title[1:])
            unit = calibration.format_unit(get_field_hints(field)["unit"])
            self._rows[name][2].setText(f"{title} ({unit})" if unit else title)

    def set_labels(self, **labels: str) -> None:
        """Replace the labels of fields that have no unit."""
        self._labels |= labels
        for name, label in labels.items():
            self._rows[name][2].setText(label)

    def _list_choices(self, name: str, options: Iterable[Any]) -> list[tuple[str, Any]]:
        labels = self._option_labels.get(name, {})
        return [(labels.get(option, str(option)), option) for option in options]

    def show_field(self, name: str, shown: bool) -> None:
        """Hide a field that the other settings make irrelevant. It keeps its value."""
        rows, native, _ = self._rows[name]
        rows.show_row(native, shown)

    def _create_editor(self, name: str, field: FieldInfo) -> Any:
        kind = get_value_type(field)
        blank = [(self._blanks[name], None)] if _is_optional(field) else []
        if get_origin(kind) is tuple and get_origin(get_args(kind)[0]) is Literal:
            self._options[name] = dict.fromkeys(get_args(get_args(kind)[0]), "")
        if name in self._options:
            return CheckList() if get_origin(kind) is tuple else ComboBox(choices=blank)
        if get_origin(kind) is Literal:
            return ComboBox(choices=blank + self._list_choices(name, get_args(kind)))
        if kind is bool:
            return ComboBox(choices=[*blank, ("yes", True), ("no", False)]) if blank else CheckBox()
        # A spin box would round small numbers, and change when the dock is scrolled past it.
        editor = LineEdit()
        editor.native.setPlaceholderText(
            self._blanks[name] if blank else _format_value(field.default)
        )
        return editor

    def _add_row(self, rows: Rows, name: str) -> None:
        editor = self.editors[name]
        native = getattr(editor, "native", editor)
        if isinstance(editor, ComboBox):
            configure_combo_box(native)
        set_tooltip(native, str(self._fields[name].description))
        self._rows[name] = rows, native, rows.add(name, native)
        (native.editingFinished if isinstance(editor, LineEdit) else editor.changed).connect(
            self._on_edited
        )

    def _show_options(self, name: str, value: Any) -> None:
        """Fill the editor of field `name` and select `value`, adding it if it is not an option."""
        editor = self.editors[name]
        chosen = value if isinstance(value, tuple) else (value,) if value else ()
        tooltips = self._options[name] | {
            option: "" for option in chosen if option not in self._options[name]
        }
        if isinstance(editor, CheckList):
            editor.set_options(tooltips)
            editor.value = chosen
            return
        blank = [(self._blanks[name], None)] if _is_optional(self._fields[name]) else []
        # magicgui keeps the old order of the choices that stay.
        editor.choices = []
        editor.choices = blank + self._list_choices(name, tooltips)
        if chosen:
            editor.value = value

    def _on_edited(self) -> None:
        if not self._changed_suppressed:
            self.changed.emit()

    @contextmanager
    def _suppress_changed(self) -> Iterator[None]:
        self._changed_suppressed = True
        try:
            yield
        finally:
            self._changed_suppressed = False


class FormSection[S: Settings](CollapsibleSection):
    """A closed section with a description and a form, which is built when it is first needed."""

    def __init__(
        self,
        title: str,
        description: str,
        create_form: Callable[[], SettingsForm[S]],
        *widgets: QWidget,
    ) -> None:
        super().__init__(title, Text(description), *widgets)
        self._create_form = create_form

    @cached_property
    def form(self) -> SettingsForm[S]:
        form = self._create_form()
        self.body.layout().insertWidget(1, form)
        return form

    @override
    def set_open(self, opened: bool) -> None:
        if opened:
            self.form.show()
        super().set_open(opened)


def _is_optional(field: FieldInfo) -> bool:
    return get_value_type(field) != field.annotation


def _format_value(value: Any) -> str:
    if isinstance(value, tuple):
        return ", ".join(map(_format_value, value))
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return "" if value is None else str(value)
