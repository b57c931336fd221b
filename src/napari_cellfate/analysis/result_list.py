"""The named results of an analysis."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any

from napari_cellfate.common.errors import CellfateError, format_list
from napari_cellfate.common.result import Result


@dataclass(frozen=True, eq=False)
class NamedResult:
    """One item of a `ResultList`."""

    name: str
    result: Result[Any]
    external_inputs: tuple[Path, ...] | None = None
    """The input files of a result that was not computed from the analysis's own data, such as a
    plate's. It is empty for a study plan, and None for an ordinary fit."""


@dataclass(frozen=True, eq=False)
class ResultList(Mapping[str, Result[Any]]):
    """Every result of an analysis. As a mapping, it gives the active result of each kind.

    The active result of a kind is the one that was added or activated last.
    """

    named: tuple[NamedResult, ...] = ()
    """All results, in the order in which they were added."""
    activation_order: tuple[str, ...] = ()
    """The names of all results, with the most recently activated last."""

    def __getitem__(self, kind: str) -> Result[Any]:
        if (active := self.find_active([kind])) is None:
            raise KeyError(kind)
        return active.result

    def __iter__(self) -> Iterator[str]:
        kinds = (self.get_named(name).result.kind for name in reversed(self.activation_order))
        return reversed(dict.fromkeys(kinds))

    def __len__(self) -> int:
        return len({item.result.kind for item in self.named})

    @property
    def names(self) -> list[str]:
        """The names of all results, in the order in which they were added."""
        return [item.name for item in self.named]

    def get_named(self, name: str) -> NamedResult:
        """Return the item called `name`, or raise `CellfateError`."""
        for item in self.named:
            if item.name == name:
                return item
        raise CellfateError(
            f"No result is named '{name}'. The names are: {format_list(self.names) or 'none'}."
        )

    def find_active(self, kinds: Collection[str]) -> NamedResult | None:
        """Return the most recently activated item whose kind is in `kinds`, if there is one."""
        items = map(self.get_named, reversed(self.activation_order))
        return next((item for item in items if item.result.kind in kinds), None)

    def make_unique_name(self, stem: str) -> str:
        """Return `stem` or, if a result has that name, "`stem` (2)" and so on."""
        candidates = (stem if number == 1 else f"{stem} ({number})" for number in count(1))
        return next(name for name in candidates if name not in self.names)

    def with_item(self, item: NamedResult) -> ResultList:
        """Add and activate `item`. It takes the position of any result with the same name."""
        _check_name(item.name)
        by_name = {other.name: other for other in self.named} | {item.name: item}
        return replace(self, named=tuple(by_name.values())).with_active(item.name)

    def with_active(self, name: str) -> ResultList:
        """Make the result `name` the active one of its kind."""
        others = (other for other in self.activation_order if other != name)
        return replace(self, activation_order=(*others, self.get_named(name).name))

    def with_name(self, name: str, new_name: str) -> ResultList:
        """Rename the result `name`. Raise `CellfateError` if `new_name` is blank or taken."""
        renamed = self.get_named(name)
        _check_name(new_name)
        if new_name != name and new_name in self.names:
            raise CellfateError(f"Another result is named '{new_name}'. Choose another name.")
        return ResultList(
            tuple(replace(i, name=new_name) if i is renamed else i for i in self.named),
            tuple(new_name if other == name else other for other in self.activation_order),
        )

    def without_name(self, name: str) -> ResultList:
        """Remove the result `name`."""
        removed = self.get_named(name)
        return ResultList(
            tuple(item for item in self.named if item is not removed),
            tuple(other for other in self.activation_order if other != name),
        )


def _check_name(name: str) -> None:
    if not name.strip():
        raise CellfateError("The name of a result cannot be blank.")
