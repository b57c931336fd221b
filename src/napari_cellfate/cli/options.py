"""Command-line options derived from settings classes."""

import argparse
from collections.abc import Collection
from typing import Any, Literal, get_args, get_origin

from napari_cellfate.common.settings import Settings, get_field_hints, get_value_type


def add_settings(
    parser: argparse.ArgumentParser,
    settings_type: type[Settings],
    title: str,
    skip: Collection[str] = (),
) -> None:
    """Add one option for each field. Fields of two classes on one command need distinct names."""
    group = parser.add_argument_group(title)
    for name, field in settings_type.model_fields.items():
        if name in skip:
            continue
        hint = get_field_hints(field)
        flag = hint["flag"] or ("no-" if field.default is True else "") + name.replace("_", "-")
        text = f"Turn off: {field.description}" if field.default is True else str(field.description)
        if hint["unit"]:
            text += f" [{hint['unit'].format(length='µm or px', time='h or frames')}]"
        if field.default not in (None, (), "") and not isinstance(field.default, bool):
            text += f" (default: {field.default})"
        group.add_argument(
            f"--{flag}",
            dest=name,
            default=argparse.SUPPRESS,
            help=text.replace("%", "%%"),
            **_get_parser_options(get_value_type(field), field.default),
        )


def get_explicit_options(
    arguments: argparse.Namespace, settings_type: type[Settings]
) -> dict[str, Any]:
    """Return the fields of `settings_type` that were given on the command line."""
    return {
        name: value for name, value in vars(arguments).items() if name in settings_type.model_fields
    }


def build_settings[S: Settings](arguments: argparse.Namespace, settings_type: type[S]) -> S:
    """Build `settings_type` from the given options and the defaults."""
    return settings_type(**get_explicit_options(arguments, settings_type))


def _get_parser_options(annotation: Any, default: object) -> dict[str, Any]:
    """Return the `add_argument` keywords that parse a field of type `annotation`."""
    if annotation is bool:
        return {"action": "store_false" if default else "store_true"}
    if get_origin(annotation) is Literal:
        return {"choices": get_args(annotation)}
    if get_origin(annotation) is tuple:
        item = get_args(annotation)[0]
        if item in (int, float):
            return {"nargs": "+", "type": item, "metavar": "N"}
        return {"action": "extend", "type": _split_names, "metavar": "A,B"}
    if annotation is float and default is None:
        return {"type": _parse_optional_number, "metavar": "X"}
    return {"type": annotation, "metavar": {int: "N", float: "X"}.get(annotation, "NAME")}


def _split_names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def _parse_optional_number(text: str) -> float | None:
    """Return the number in `text`, or None for "auto"."""
    try:
        return None if text.casefold() == "auto" else float(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"'{text}' is neither a number nor 'auto'") from None
