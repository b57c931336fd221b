"""Infer the types of columns of text: a column is numeric if all its values are numbers."""

from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from napari_cellfate.common.errors import CellfateError
from napari_cellfate.common.missing import find_missing_tokens

FORMULA_PATTERN = r"[=+\-@\t\r]"
"""The first character of text that a spreadsheet would evaluate as a formula."""
ESCAPED_FORMULA_PATTERN = f"^'({FORMULA_PATTERN})"
"""Such text is written with a leading apostrophe."""
MAX_EXACT_INTEGER = 2**53
"""Integers from this magnitude on lose digits as float64."""
SAMPLE_SIZE = 200
"""Tests run on this many values first, because Arrow is slow to fail on a long column."""


def infer_column_types(
    columns: dict[str, pa.ChunkedArray], path: Path, separator: str, as_text: bool
) -> pd.DataFrame:
    """Convert text `columns` to numbers or booleans where possible, unless `as_text` is true."""
    numbers = {} if as_text else {name: _parse_numbers(text) for name, text in columns.items()}
    texts = {name: _trim_text(text) for name, text in columns.items() if numbers.get(name) is None}
    cleaned = {} if as_text else {name: _clean_numeric_text(text) for name, text in texts.items()}
    numbers |= {name: _parse_numbers(text) for name, text in cleaned.items()}
    if any(numbers[name] is None and _find_decimal_marks(text) for name, text in cleaned.items()):
        numbers |= _parse_localised_numbers(columns | cleaned, path, separator)
    result = {}
    for name in columns:
        if (values := numbers.get(name)) is None:
            text = pc.replace_substring_regex(texts[name], ESCAPED_FORMULA_PATTERN, r"\1")
            if not as_text and not text.null_count and _is_full_match(text, "(?i:true|false)"):
                text = text.cast(pa.bool_())
            result[name] = text.to_pandas()
        elif values.type == pa.int64() and values.null_count and _is_inexact_as_float(values):
            result[name] = values.to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get)
        else:
            result[name] = values.to_pandas()
    return pd.DataFrame(result, copy=False)


def _parse_numbers(text: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """Cast `text` to int64 or float64, or return None if a value is not a plain number."""
    sample = (text.drop_null() if text.null_count else text)[:SAMPLE_SIZE]
    for dtype in (pa.int64(), pa.float64()):
        try:
            sample.cast(dtype)
            values = text.cast(dtype)
        except pa.ArrowInvalid:
            continue
        if dtype == pa.float64() and _is_inexact_as_float(values):
            # Ids that overflow int64 stay distinct as text.
            return None if _is_full_match(text, r"-?\d+") else values
        return values
    return None


def _is_inexact_as_float(values: pa.ChunkedArray) -> bool:
    return any(abs(end or 0) >= MAX_EXACT_INTEGER for end in pc.min_max(values).as_py().values())


def _trim_text(text: pa.ChunkedArray) -> pa.ChunkedArray:
    text = pc.utf8_trim_whitespace(text)
    return pc.if_else(pc.equal(text, ""), None, text)


def _clean_numeric_text(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """Replace missing-value tokens with nulls, and Unicode digits and signs with ASCII ones."""
    if not pc.all(pc.string_is_ascii(text), min_count=0).as_py():
        text = pc.replace_substring(pc.utf8_normalize(text, "NFKC"), "−", "-")
    distinct = pc.unique(text).drop_null()
    # Tokens are short and have no digit other than 0, so a sample represents the other values.
    is_candidate = pc.match_substring_regex(distinct, r"^[^1-9]{1,8}$")
    sample = distinct.filter(is_candidate).to_pylist() + distinct[:SAMPLE_SIZE].to_pylist()
    tokens = pa.array(list(find_missing_tokens(sample)), pa.string())
    return pc.if_else(pc.is_in(text, tokens), None, text)


def _is_full_match(text: pa.ChunkedArray, pattern: str) -> bool:
    """Return whether every non-null value of `text` matches `pattern` completely."""
    return all(
        pc.all(pc.match_substring_regex(values, f"^({pattern})$"), min_count=0).as_py()
        for values in (text[:SAMPLE_SIZE], text)
    )


def _find_decimal_marks(text: pa.ChunkedArray) -> str:
    """Return the decimal marks, of "." and ",", with which every value of `text` is a number."""
    return "".join(
        mark
        for mark, group_mark in (".,", ",.")
        if _is_full_match(
            text,
            rf"[-+]?(([1-9]\d{{0,2}}([{group_mark} '’]\d{{3}})+|\d+)([{mark}]\d*)?|[{mark}]\d+)"
            r"([eE][-+]?\d+)?|[-+]?(?i:inf|infinity|nan)",
        )
    )


def _parse_localised_numbers(
    columns: dict[str, pa.ChunkedArray], path: Path, separator: str
) -> dict[str, pa.ChunkedArray | None]:
    """Parse decimal commas and thousands marks. Unambiguous columns decide for the others."""
    marks = {name: _find_decimal_marks(text) for name, text in columns.items()}
    known = {mark for mark in marks.values() if len(mark) == 1}
    default = known.pop() if len(known) == 1 else "," if separator == ";" and not known else ""
    numbers = {}
    for name in filter(marks.get, columns):
        text, mark = columns[name], marks[name] if len(marks[name]) == 1 else default
        if not mark and len(ambiguous := text.filter(pc.match_substring(text, ","))):
            raise CellfateError(
                f"{path}: '{ambiguous[0]}' in the column '{name}' could have a decimal comma or a "
                "thousands comma. Save the numbers with decimal points and no thousands marks."
            )
        text = pc.replace_substring_regex(text, "[. '’]" if mark == "," else "[, '’]", "")
        numbers[name] = _parse_numbers(pc.replace_substring(text, ",", "."))
    return numbers
