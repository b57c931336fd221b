"""Find a table's columns under the names, and with the units, that people give them."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

import pandas as pd

from napari_cellfate.common.errors import CellfateError, format_list
from napari_cellfate.io.units import AMBIGUOUS_SYMBOLS, is_unit


@lru_cache(maxsize=2**14)
def normalise_column_name(name: object) -> str:
    """Return `name` in lower case without separators: "Track ID" and "trackId" give "trackid"."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", str(name)).casefold())


@lru_cache(maxsize=2**14)
def split_unit(name: str) -> tuple[str, str]:
    """Split "x (µm)", "x [px]" or "time_min" into a name and a unit, which is "" if absent."""
    text = unicodedata.normalize("NFKC", name).replace("μ", "µ")
    match = re.fullmatch(r"(.+?)[\s_.(\[/]+([^\s_.(\[/]+?)([)\].\s]*)", text)
    if not match or not is_unit(match[2]):
        return name, ""
    is_bracketed = bool(match[3].strip(". "))
    is_accepted = is_bracketed or match[2].lower() not in AMBIGUOUS_SYMBOLS
    return (match[1], match[2]) if is_accepted else (name, "")


def get_column_unit(table: pd.DataFrame, column: str) -> str:
    """Return the unit in the name of `column` or in the row of units, or ""."""
    unit = table.attrs.get("units", {}).get(column, "").strip("()[] ")
    return split_unit(column)[1] or (unit if is_unit(unit) else "")


def find_column(table: pd.DataFrame, synonyms: Iterable[str]) -> str | None:
    """Return the column of `table` that matches the earliest of `synonyms`, or None.

    Letter case, spaces, punctuation and a trailing unit are ignored; `*` matches any text.
    """
    columns = [str(column) for column in table.columns]
    keys = [(column, normalise_column_name(column)) for column in columns]
    keys += [(column, normalise_column_name(split_unit(column)[0])) for column in columns]
    for synonym in synonyms:
        if synonym in columns:
            return synonym
        pattern = re.compile(".*".join(map(normalise_column_name, synonym.split("*"))))
        for column, key in keys:
            if pattern.fullmatch(key):
                return column
    return None


def require_column(table: pd.DataFrame, synonyms: Iterable[str], file: object) -> str:
    """Return `find_column(table, synonyms)`, or raise an error that lists the columns of `file`."""
    names = list(synonyms)
    if (column := find_column(table, names)) is None:
        raise CellfateError(
            f"{file} has no column '{names[0]}'. Its columns are: "
            f"{format_list(table.columns, 30)}. Choose or rename one of them."
        )
    return column
