"""Read a table as people save it: any separator, a title above, a row of units below."""

import bz2
import codecs
import gzip
import io
import lzma
import re
from collections.abc import Callable
from functools import reduce
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet
from charset_normalizer import from_bytes

from napari_cellfate.common.errors import CellfateError
from napari_cellfate.io.paths import strip_compression_suffix, translate_read_errors
from napari_cellfate.io.tables.dtypes import ESCAPED_FORMULA_PATTERN, infer_column_types
from napari_cellfate.io.tables.excel import is_workbook, read_sheet_as_csv
from napari_cellfate.io.tables.layout import SEPARATORS, Layout, detect_layout

TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".tab")
EXCEL_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
PARQUET_SUFFIXES = (".parquet", ".pq")
OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
TABLE_SUFFIXES = (
    *(suffix + compression for suffix in TEXT_SUFFIXES for compression in ("", *OPENERS)),
    *EXCEL_SUFFIXES,
    *PARQUET_SUFFIXES,
)
ENCODINGS = ["ascii", "utf_8", "utf_16", "cp1252"]
"""In order of precedence. Nearly any UTF-8 text is also valid cp1252."""
MAX_TEXT_BYTES = 2 * 2**30
FIRST_READ_BYTES = 2**27
"""The size of a file is checked against `MAX_TEXT_BYTES` only if it is longer than this."""
HEAD_BYTES = 2**18
HEAD_LINE_COUNT = 100


def read_table(
    path: Path | str, *, sheet: str | None = None, as_text: bool = False, preview: bool = False
) -> pd.DataFrame:
    """Read a CSV or TSV file (compressed too), an Excel sheet or a Parquet file.

    Parameters
    ----------
    path : Path or str
        The file.
    sheet : str, optional
        The sheet of a workbook. By default, the only sheet that holds data.
    as_text : bool
        Keep every value as the text in the file.
    preview : bool
        Read only the first 256 kB of a text file, or the first rows of a Parquet file.

    Returns
    -------
    pandas.DataFrame
        The table. ``attrs["units"]`` maps column names to a row of units under the header.

    Raises
    ------
    CellfateError
        If the file is missing, damaged, ambiguous or larger than the limit.
    """
    path = Path(path)
    with translate_read_errors(path, "a table"):
        if path.suffix.lower() in PARQUET_SUFFIXES:
            table = _read_parquet_head(path) if preview else pd.read_parquet(path)
            table = table.reset_index(drop=not any(table.index.names)).rename(columns=str)
            return table.astype("str") if as_text else table
        if path.suffix.lower() in EXCEL_SUFFIXES and is_workbook(path):
            text = read_sheet_as_csv(path, sheet)
        else:
            text = _read_as_utf8(path, HEAD_BYTES if preview else None)
        return _parse_table(text, path, as_text)


def is_table(path: Path) -> bool:
    """Return whether the name of `path` has a table suffix."""
    return strip_compression_suffix(path).suffix.lower() in TABLE_SUFFIXES


def _read_parquet_head(path: Path) -> pd.DataFrame:
    with pa.parquet.ParquetFile(path) as file:
        batches = islice(file.iter_batches(HEAD_LINE_COUNT), 1)
        return pa.Table.from_batches(batches, file.schema_arrow).to_pandas()


def _read_as_utf8(path: Path, max_bytes: int | None) -> bytes:
    """Return the text of `path`, or the complete lines in its first `max_bytes`, in UTF-8."""
    with OPENERS.get(path.suffix.lower(), open)(path, "rb") as file:
        raw = file.read(max_bytes or FIRST_READ_BYTES)
        if not max_bytes and len(raw) == FIRST_READ_BYTES:
            # Seeking measures a compressed file without holding it in memory.
            file.seek(MAX_TEXT_BYTES)
            if file.read(1):
                raise CellfateError(
                    f"{path} holds more than {MAX_TEXT_BYTES >> 30} GB of text. Save it as "
                    "Parquet, or each movie in its own file."
                )
            file.seek(0)
            raw = file.read()
    if len(raw) == max_bytes and (end := raw.rfind(b"\n")) > 0:
        raw = raw[: end + (2 if raw.startswith(codecs.BOM_UTF16_LE) else 1)]
    matches = from_bytes(raw, cp_isolation=ENCODINGS, threshold=10, enable_fallback=False)
    decoded = min(matches, key=lambda match: ENCODINGS.index(match.encoding), default=None)
    if decoded is None:
        raise CellfateError(f"{path} is not text that can be read. Save it as CSV in UTF-8.")
    return str(decoded).removeprefix("\ufeff").encode()


def _parse_table(text: bytes, path: Path, as_text: bool) -> pd.DataFrame:
    head = io.StringIO(text[:HEAD_BYTES].decode(errors="ignore"), newline="")
    lines = head.readlines()[:HEAD_LINE_COUNT]
    if not any(line.strip() for line in lines):
        raise CellfateError(f"{path} is empty. Export it again.")
    layout = detect_layout(lines, path)
    header_size = len("".join(lines[: layout.header_line_count]).encode())
    cells = _split_cells(memoryview(text)[header_size:], layout, b'"' in text, path)
    if all(column.null_count for column in cells.columns):
        cells = cells.filter(reduce(pc.or_, map(pc.is_valid, cells.columns)))
    names = [re.sub(ESCAPED_FORMULA_PATTERN, r"\1", name) for name in layout.names]
    columns: dict[str, pa.ChunkedArray] = {}
    for index, (name, values) in enumerate(zip(names, cells.columns, strict=True)):
        if name in columns and not values.equals(columns[name]):
            raise CellfateError(f"{path} has two columns named '{name}'. Rename one of them.")
        if name or values.null_count < len(values):
            columns[name or f"column {index + 1}"] = values
    table = infer_column_types(columns, path, layout.separator, as_text)
    # Arrow's allocator would otherwise keep the memory of the text, which NumPy cannot reuse.
    del cells, columns, values
    pa.default_memory_pool().release_unused()
    table = table.dropna(how="all").reset_index(drop=True)
    table.attrs["units"] = dict(zip(names, layout.units, strict=False))
    return table


def _split_cells(body: Any, layout: Layout, has_quotes: bool, path: Path) -> pa.Table:
    """Split the data rows in `body` into columns of text. Blank rows and comments are skipped."""
    if layout.separator == " ":
        body = re.sub(rb"(?m)^ +| +(?=[ \r\n]|\Z)", b"", body)
    ragged_rows = []

    def handle_invalid_row(row: Any) -> str:
        if row.text.strip(f'{SEPARATORS}`"') and not row.text.startswith("#"):
            ragged_rows.append(row)
            return "error"
        return "skip"

    keys = [str(index) for index in range(len(layout.names))]
    try:
        return pa.csv.read_csv(
            pa.BufferReader(pa.py_buffer(body or b"\n")),
            pa.csv.ReadOptions(column_names=keys, use_threads=False, block_size=2**24),
            pa.csv.ParseOptions(
                delimiter=layout.separator,
                newlines_in_values=has_quotes,
                invalid_row_handler=handle_invalid_row,
            ),
            pa.csv.ConvertOptions(
                column_types=dict.fromkeys(keys, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
                check_utf8=False,
            ),
        )
    except pa.ArrowInvalid:
        if not ragged_rows:
            raise
        row = ragged_rows[0]
        raise CellfateError(
            f"{path}: the row '{row.text[:80]}' has {row.actual_columns} values, but the table has "
            f"{row.expected_columns} columns. Correct or remove it; if it is the last, check that "
            "the file was not cut short."
        ) from None
