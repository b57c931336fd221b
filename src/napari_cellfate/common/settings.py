"""Typed, frozen settings, from which the docks' forms, the options and the saved files derive."""

from types import NoneType, UnionType
from typing import Any, Self, Union, get_args, get_origin

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic.fields import FieldInfo

from napari_cellfate.common.errors import CellfateError


class Settings(BaseModel):
    """Fields are bool, int, float, str, a Literal or a tuple of one of these, perhaps None."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def __init__(self, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ValidationError as error:
            raise CellfateError("; ".join(map(_format_validation_error, error.errors()))) from None

    def replace(self, **changes: Any) -> Self:
        """Return a validated copy in which the fields in `changes` have new values."""
        return type(self)(**{**dict(self), **changes})


def declare_option(
    default: Any,
    help: str,
    *,
    unit: str = "",
    label: str = "",
    flag: str = "",
    advanced: bool = False,
    **bounds: Any,
) -> Any:
    """Declare a field of a `Settings` class.

    In `unit`, `{length}` and `{time}` stand for the data's units. `label` and `flag` replace the
    form's label and the command's option, which otherwise come from the field's name. A bool that
    is true by default gets the option `--no-NAME`. `bounds` are pydantic's `ge`, `gt`, `le`, `lt`.
    """
    hints: dict[str, Any] = {"unit": unit, "label": label, "flag": flag, "advanced": advanced}
    return Field(default, description=help, json_schema_extra=hints, **bounds)


def get_field_hints(field: FieldInfo) -> dict[str, Any]:
    """Return the `unit`, `label`, `flag` and `advanced` that `declare_option` gave `field`."""
    assert isinstance(field.json_schema_extra, dict)
    return field.json_schema_extra


def get_value_type(field: FieldInfo) -> Any:
    """Return the type of `field`, without None if it is optional."""
    if get_origin(field.annotation) in (Union, UnionType):
        return next(member for member in get_args(field.annotation) if member is not NoneType)
    return field.annotation


def _format_validation_error(error: Any) -> str:
    """Return a sentence that names the setting and the value of one pydantic `error`."""
    message = error["msg"].removeprefix("Value error, ")
    if not error["loc"]:
        return str(message)
    name = str(error["loc"][0]).replace("_", " ")
    return f"The setting '{name}' cannot be {error['input']!r}: {message[0].lower()}{message[1:]}"
