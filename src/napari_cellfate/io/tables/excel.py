"""Convert one sheet of an Excel or OpenDocument workbook to CSV text."""

import csv
import io
import re
import zipfile
from functools import reduce
from pathlib import Path
from typing import Any

import python_calamine

from napari_cellfate.common.errors import CellfateError, format_list

MAX_CELL_COUNT = 50_000_000
MAX_MEMBER_BYTES = 2 * 2**30


def is_workbook(path: Path) -> bool:
    """Return whether `path` starts with a ZIP or OLE signature. ImageJ saves text as .xls."""
    with path.open("rb") as file:
        return file.read(2) in (b"PK", b"\xd0\xcf")


def read_sheet_as_csv(path: Path, sheet: str | None) -> bytes:
    """Return the named `sheet`, or else the only sheet of data, as CSV in UTF-8."""
    _check_sheet_sizes(path)
    with python_calamine.CalamineWorkbook.from_path(path) as workbook:
        names = workbook.sheet_names
        if sheet and sheet not in names:
            raise CellfateError(
                f"{path} has no sheet '{sheet}'. Choose from: {format_list(names)}."
            )
        sheets = {
            name: workbook.get_sheet_by_name(name, load_merged_cells=False)
            for name in ([sheet] if sheet else names)
        }
        largest = max(sheets.values(), key=lambda grid: grid.height * grid.width)
        # A sheet of notes or a summary is narrower or far shorter than the data.
        candidates = [
            name
            for name, grid in sheets.items()
            if grid.height > 1
            and (
                grid.width == largest.width or (grid.width > 2 and grid.height > largest.height / 2)
            )
        ]
        if len(candidates) > 1:
            raise CellfateError(
                f"{path} has tables on several sheets: {format_list(candidates)}. Name one "
                "(--sheet), or save each in its own file."
            )
        text = io.StringIO()
        csv.writer(text).writerows(map(_convert_integral_float, row) for row in largest.iter_rows())
        return text.getvalue().encode()


def _check_sheet_sizes(path: Path) -> None:
    """Refuse a sheet whose declared range is too large, because it is read as a dense grid."""
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            with archive.open(member) as file:
                last_cell = re.search(rb'dimension ref="\w+:([A-Z]+)(\d+)"', file.read(4096))
            letters, row_count = last_cell.groups() if last_cell else (b"", b"0")
            column_count = reduce(lambda number, letter: number * 26 + letter - 64, letters, 0)
            cell_count = column_count * int(row_count)
            if cell_count > MAX_CELL_COUNT or member.file_size > MAX_MEMBER_BYTES:
                raise CellfateError(
                    f"{path} has a sheet of more than {MAX_CELL_COUNT:,} cells. Delete any stray "
                    "rows and columns beyond the table, or save it as CSV."
                )


def _convert_integral_float(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() else value
