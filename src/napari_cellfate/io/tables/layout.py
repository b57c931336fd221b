"""Locate the header, the row of units and the first data row of a delimited text file."""

import csv
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from napari_cellfate.common.errors import CellfateError
from napari_cellfate.common.missing import MISSING_TOKENS

SEPARATORS = "\t;|, "
MAX_SUBHEADER_ROWS = 3
SNIFF_CHARACTERS = 2**11
NUMBER = re.compile(r"[-+−]?[\d.,\s']*\d[.,]?([eE][-+]?\d+)?")
MALFORMED_NUMBER = re.compile(
    r"[-+]?inf(inity)?|.*\d[.,．]\d+( \w+)?|[<>~≈]? ?\d+( \w+)?", re.IGNORECASE
)
"""A value such as "~5" or "1.5 mm", which is data and not a unit or a heading."""


@dataclass(frozen=True)
class Layout:
    """The structure of a delimited text file."""

    separator: str
    names: list[str]
    units: list[str]
    header_line_count: int
    """The number of lines above the first row of data."""


def detect_layout(lines: list[str], path: Path) -> Layout:
    """Detect the layout from the first `lines` of the file at `path`."""
    separator = _detect_separator(lines)
    rows = _merge_two_level_header(_split_rows(lines, separator))
    # The header has more distinct words than a title, a row of group names or a row of data.
    word_counts = [
        len({cell for cell in row if cell and not NUMBER.fullmatch(cell)})
        + (len(row) > 2 and not row[0] and all(row[1:]))
        for _, row in rows
    ]
    index = word_counts.index(max(word_counts))
    number_count = sum(bool(NUMBER.fullmatch(name)) for name in rows[index][1])
    if not word_counts[index] or number_count > word_counts[index] * 2:
        index, names = 0, rows[0][1]
        if names[0] and all(NUMBER.fullmatch(name) for name in names if name):
            raise CellfateError(
                f"{path} has no header row. Add a first row that names the columns."
            )
    (line_count, names), body = rows[index], rows[index + 1 :]
    units: list[str] = []
    for _ in range(MAX_SUBHEADER_ROWS):
        if not body or not _is_subheader(body[0][1], [row for _, row in body[1:]]):
            break
        line_count, units = body.pop(0)
    width = Counter(len(row) for _, row in body).most_common(1)[0][0] if body else len(names)
    if width == len(names) + 1 and separator != "," and all(row[-1] for _, row in body):
        names = ["", *names]  # R writes no heading for its row names.
    elif not any(names[width:]) and not any(any(row[len(names) :]) for _, row in body):
        names = [*names, *[""] * width][:width]
    return Layout(separator, names, units, line_count)


def _detect_separator(lines: list[str]) -> str:
    lines = [line.replace("\0", "") for line in lines if line.strip()]
    # Spaces also separate words, so they are a candidate only if no line has a single field.
    candidates = SEPARATORS if all(" " in line.strip() for line in lines) else SEPARATORS.strip(" ")
    if set(candidates) & set("".join(lines)) <= {","}:
        return ","
    import clevercsv  # Deferred, because the import takes longer than reading a small file.

    line_count = max(10, SNIFF_CHARACTERS // len(lines[-1]))
    dialect = clevercsv.Sniffer().sniff("".join(lines[:line_count]), list(candidates))
    return (dialect and dialect.delimiter) or ","


def _split_rows(lines: list[str], separator: str) -> list[tuple[int, list[str]]]:
    """Return the cells of each non-empty row, with the number of the row's last line."""
    if separator == " ":
        lines = [line.strip() + "\n" for line in lines]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=separator != "\t")
    rows = ((reader.line_num, [cell.strip() for cell in row]) for row in reader)
    return [(line_number, row) for line_number, row in rows if any(row)] or [(0, [""])]


def _merge_two_level_header(rows: list[tuple[int, list[str]]]) -> list[tuple[int, list[str]]]:
    """Join the first two rows if they name the columns only together, as Mastodon's do."""
    if len(rows) < 2:
        return rows
    (_, upper), (line_number, lower) = rows[:2]
    names = [" ".join(pair).strip() for pair in zip(upper, lower, strict=False)]
    is_two_level = (
        len(upper) == len(lower) == len(set(names))
        and len(set(filter(None, upper))) < len(list(filter(None, upper)))
        and not all(lower[:-1])
        and not any(map(NUMBER.fullmatch, lower))
    )
    return [(line_number, names), *rows[2:]] if is_two_level else rows


def _is_subheader(row: list[str], later_rows: list[list[str]]) -> bool:
    """Return whether `row` has words above numeric columns, and no cell that resembles data."""
    later_rows = [later for later in later_rows if any(map(NUMBER.fullmatch, later))]
    columns = zip(row, zip(*later_rows, strict=False), strict=False)
    filled = [(cell, column) for cell, column in columns if cell.casefold() not in MISSING_TOKENS]
    words = [cell for cell, column in filled if all(map(NUMBER.fullmatch, column[-20:]))]
    return (
        bool(words)
        and not any(map(NUMBER.fullmatch, row))
        and not any(map(MALFORMED_NUMBER.fullmatch, words))
        and not any(cell in column for cell, column in filled)
    )
