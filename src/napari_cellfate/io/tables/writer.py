"""Write tables as CSV, TSV, Parquet or Excel files, and values as JSON."""

import csv
import io
import math
import re
import traceback
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet
from pydantic_core import to_json

from napari_cellfate.common.atomic_write import (
    Inputs,
    check_output_file,
    write_atomically,
)
from napari_cellfate.common.errors import CellfateError
from napari_cellfate.io.tables.dtypes import FORMULA_PATTERN, MAX_EXACT_INTEGER

MAX_EXCEL_ROWS, MAX_EXCEL_COLUMNS = 1_048_575, 16_384
SIGNED_NUMBER_PATTERN = r"[-+]([\d.]+([eE][-+]?\d+)?)?"
"""A bare sign or a signed number, which a spreadsheet does not evaluate."""


def write_table(
    table: pd.DataFrame, path: Path | str, overwrite: bool = False, *, inputs: Inputs = ()
) -> None:
    """Save a table without its index, atomically.

    In .csv and .tsv files, which are UTF-8, an apostrophe precedes text that a spreadsheet would
    evaluate as a formula.

    Parameters
    ----------
    table : pandas.DataFrame
        The table to save.
    path : Path or str
        The suffix selects the format: .csv, .tsv, .parquet or .xlsx.
    overwrite : bool
        Whether to replace an existing file.
    inputs : iterable of Path or str
        Files that must not be replaced.

    Raises
    ------
    CellfateError
        If the suffix is unknown, `table` exceeds the size of an Excel worksheet, `path` is one of
        `inputs`, `path` exists and `overwrite` is false, or writing fails.
    """
    writer = get_table_writer(Path(path))
    with write_atomically(path, overwrite=overwrite, inputs=inputs) as draft:
        writer(table, draft)


def check_table(path: Path | str, overwrite: bool = False, *, inputs: Inputs = ()) -> None:
    """Raise `CellfateError`, before a computation, if `write_table` would refuse `path`."""
    get_table_writer(Path(path))
    check_output_file(path, overwrite=overwrite, inputs=inputs)


def format_json(value: Any) -> str:
    """Return `value` as strict ASCII JSON, in which NaN and infinity are null."""
    text = to_json(
        value, indent=2, ensure_ascii=True, inf_nan_mode="null", fallback=_convert_for_json
    )
    return text.decode() + "\n"


def _convert_for_json(value: Any) -> Any:
    """Return a read-only mapping as a dict, and a NumPy array or scalar as Python values."""
    return dict(value) if isinstance(value, Mapping) else value.tolist()


def get_table_writer(path: Path) -> Callable[[pd.DataFrame, Path], None]:
    """Return the function that writes a table in the format of the suffix of `path`."""
    writers = {
        ".csv": _write_delimited,
        ".tsv": _write_delimited,
        ".parquet": write_parquet,
        ".xlsx": _write_excel,
    }
    if path.suffix.lower() not in writers:
        raise CellfateError(f"{path}: a table's name must end in one of {', '.join(writers)}.")
    return writers[path.suffix.lower()]


def _to_arrow(table: pd.DataFrame) -> pa.Table:
    """Convert `table` without its index, and its columns of mixed types to text."""
    mixed = [name for name in table if pd.api.types.infer_dtype(table[name]).startswith("mixed")]
    return pa.Table.from_pandas(table.astype(dict.fromkeys(mixed, "str")), preserve_index=False)


def write_parquet(table: pd.DataFrame, path: Path | IO[bytes]) -> None:
    """Write `table` to a path or an open binary file."""
    pa.parquet.write_table(_to_arrow(table), path)


def _escape_formulas(text: Any) -> Any:
    """Prefix an apostrophe to each formula in the Arrow string array `text`."""
    is_formula = pc.match_substring_regex(text, f"^{FORMULA_PATTERN}")
    if not pc.any(is_formula).as_py():
        return text
    is_formula = pc.and_not(
        is_formula, pc.match_substring_regex(text, f"^{SIGNED_NUMBER_PATTERN}$")
    )
    return pc.if_else(is_formula, pc.binary_join_element_wise("'", text, ""), text)


def _write_delimited(table: pd.DataFrame, path: Path) -> None:
    """Write UTF-8 text, with tabs if `path` ends in .tsv and otherwise with commas."""
    separator = "\t" if path.suffix.lower() == ".tsv" else ","
    arrow_table = _to_arrow(table)
    columns, quoting = [], "none"
    for column in arrow_table.columns:
        if pa.types.is_dictionary(column.type):
            column = column.cast(column.type.value_type)
        if column.type in (pa.string(), pa.large_string()):
            column = _escape_formulas(column.cast(pa.string()))
            # A spreadsheet may split at semicolons or tabs too, and so expose a formula.
            if pc.any(pc.match_substring_regex(column, '[,;"\t\r\n]')).as_py():
                quoting = "needed"
        columns.append(column)
    header = io.StringIO()
    names = _escape_formulas(pa.array(arrow_table.column_names, pa.string())).to_pylist()
    style: Any = csv.QUOTE_ALL if re.search("[;\t]", "".join(names)) else csv.QUOTE_MINIMAL
    csv.writer(header, delimiter=separator, lineterminator="\n", quoting=style).writerow(names)
    options = pa.csv.WriteOptions(include_header=False, delimiter=separator, quoting_style=quoting)
    with path.open("wb") as file:
        file.write(header.getvalue().encode())
        pa.csv.write_csv(pa.table(columns, arrow_table.column_names), file, options)


def _write_excel(table: pd.DataFrame, path: Path) -> None:
    """Write one worksheet. Text is never a formula, and an integer that would round is text."""
    import xlsxwriter
    from xlsxwriter.exceptions import FileCreateError

    if len(table) > MAX_EXCEL_ROWS or table.shape[1] > MAX_EXCEL_COLUMNS:
        raise CellfateError(
            f"{path.name} would have {len(table):,} rows and {table.shape[1]:,} columns, and Excel "
            f"holds {MAX_EXCEL_ROWS:,} and {MAX_EXCEL_COLUMNS:,}. Save it as .csv or .parquet."
        )
    arrow_table, content = _to_arrow(table), io.BytesIO()
    workbook = xlsxwriter.Workbook(content, {"constant_memory": True, "tmpdir": path.parent})
    sheet = workbook.add_worksheet()
    sheet.freeze_panes(1, 0)
    rows = zip(*(column.to_pylist() for column in arrow_table.columns), strict=True)
    try:
        for row, values in enumerate([arrow_table.column_names, *rows]):
            for column, value in enumerate(values):
                if isinstance(value, bool):
                    sheet.write_boolean(row, column, value)
                elif isinstance(value, int | float) and abs(value) < (
                    MAX_EXACT_INTEGER if isinstance(value, int) else math.inf
                ):
                    sheet.write_number(row, column, value)
                elif value is not None:
                    sheet.write_string(row, column, str(value))
        workbook.close()
    except FileCreateError as error:
        os_error = error.args[0]
        # Its frames hold an open ZipFile, which must be finalised while `content` is still open.
        traceback.clear_frames(os_error.__traceback__)
        raise os_error from None
    finally:
        # After an error these are still open, and would print a traceback when collected.
        for stream in (sheet.row_data_fh, sheet.fh):
            with suppress(OSError):
                stream.close()
    path.write_bytes(content.getvalue())
