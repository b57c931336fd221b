"""Parse sample sheets: tables with one row per movie."""

from pathlib import Path
from typing import Any

import pandas as pd

from napari_cellfate.common.errors import CellfateError
from napari_cellfate.common.missing import is_missing
from napari_cellfate.io.formats.registry import TABLE, detect_format
from napari_cellfate.io.read import find_missing_columns
from napari_cellfate.io.tables.columns import find_column, get_column_unit
from napari_cellfate.io.tables.reader import read_table

FIELD_SYNONYMS = {
    "tracks": ("tracks", "tracks file", "file", "path", "file name", "movie"),
    "name": ("name", "movie name", "movie"),
    "image": ("image", "images", "image file"),
    "masks": ("masks", "mask", "labels", "masks file"),
    "position": ("image position",),
    "condition": ("condition", "treatment", "group"),
    "replicate": ("replicate",),
    "treatment_time": ("treatment time",),
}
"""Maps a field of `Source` to the names of its column."""
RESULT_COLUMNS = ("events", "threshold", "reason")
"""Our own per-movie result tables have one of these beside `movie`."""
MAX_SHEET_BYTES = 2**20


def is_sample_sheet(path: Path) -> bool:
    """Return whether `path` is a small table that lists files and holds no positions."""
    try:
        if detect_format(path) is not TABLE or path.stat().st_size > MAX_SHEET_BYTES:
            return False
        table = read_table(path, as_text=True)
        column = find_column(table, FIELD_SYNONYMS["tracks"])
        if column is None or (column == "movie" and set(RESULT_COLUMNS) & set(table)):
            return False
        return len(find_missing_columns(path)) >= 3
    except CellfateError:
        return False


def read_sample_sheet(path: Path) -> list[dict[str, Any]]:
    """Return the `Source` fields that each row states. File names are returned as text."""
    texts, numbers = read_table(path, as_text=True), read_table(path)
    columns: dict[str, str] = {}
    for field, names in FIELD_SYNONYMS.items():
        if column := find_column(texts.drop(columns=list(columns.values())), names):
            columns[field] = column
    if texts.empty or is_missing(texts[columns["tracks"]]).any():
        raise CellfateError(f"{path} must name a file under '{columns['tracks']}' on every row.")
    rows: list[dict[str, Any]] = [{} for _ in texts.index]
    for field, column in columns.items():
        values = texts[column][~is_missing(texts[column])]
        if field in ("condition", "replicate"):
            # "Control" and "control" are one condition, and 1 and 1.0 one replicate.
            values = values.str.normalize("NFC").str.replace(r"\s+", " ", regex=True)
            values = values.str.replace(r"^(\d+)[.,]0+$", r"\1", regex=True)
            values = values.groupby(values.str.casefold()).transform("first")
        elif field in ("position", "treatment_time"):
            values = _parse_numbers(numbers[column].reindex(values.index), field, path)
        for index, value in zip(values.index, values.tolist(), strict=True):
            rows[index][field] = value
    unit = get_column_unit(texts, columns["treatment_time"]) if "treatment_time" in columns else ""
    return [{**row, "treatment_unit": unit} for row in rows]


def _parse_numbers(values: pd.Series, field: str, path: Path) -> pd.Series:
    """Return treatment times as floats, or positions as indices from 0."""
    values = values[values.astype("str").str.lower() != "none"].dropna()
    numbers = pd.to_numeric(values, errors="coerce").astype(float)
    is_valid, expected = numbers.abs() < float("inf"), "a number"
    if field == "position":
        is_valid, expected = (numbers >= 1) & (numbers % 1 == 0), "a whole number from 1"
    if not is_valid.all():
        raise CellfateError(
            f"{path}: '{values.name}' must be {expected}, not '{values[~is_valid].iloc[0]}'. "
            "Correct it."
        )
    return numbers.astype(int) - 1 if field == "position" else numbers
