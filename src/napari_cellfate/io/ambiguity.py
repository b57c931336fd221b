"""The error for a file that has several valid readings."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from napari_cellfate.common.errors import CellfateError


@dataclass(frozen=True)
class Reading:
    """One way to read an ambiguous file."""

    label: str
    settings: Mapping[str, Any]
    """The `ReadSettings` fields that select it."""


class AmbiguousInputError(CellfateError):
    """The message names each of the `readings` with its option, and the Data dock offers them."""

    def __init__(self, message: str, readings: tuple[Reading, ...] = ()) -> None:
        super().__init__(message)
        self.readings = readings
