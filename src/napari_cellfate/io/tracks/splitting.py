"""Split a table that holds several movies."""

from typing import Any

import pandas as pd

from napari_cellfate.common.errors import CellfateError, format_list
from napari_cellfate.io.ambiguity import AmbiguousInputError, Reading
from napari_cellfate.io.settings import NO_COLUMN, is_column_name
from napari_cellfate.io.tables.columns import find_column, require_column

GROUP_COLUMNS = ("plate", "well", "field", "fov", "field of view", "site", "position", "scene",
                 "series", "condition", "replicate")  # fmt: skip
"""Columns that can identify movies."""
AMBIGUOUS_COLUMNS = ("site", "position", "condition")
"""Those that also label cells within one movie."""
MIN_TRACKS_PER_MOVIE = 3
MIN_TRACKS_PER_POSITION = 5


def split_movies(
    table: pd.DataFrame, roles: dict[str, str], requested: str | None, is_final: bool, name: str
) -> dict[str, pd.DataFrame]:
    """Map each movie's name to its rows.

    `requested` is the setting `movie_column`. If it is set or `is_final` is true, further columns
    split the table only where track ids would otherwise repeat within a frame.
    """
    keys = [roles["movie"]] if "movie" in roles else []
    if requested and is_column_name(requested) and not keys:
        keys = [require_column(table, [part.strip()], name) for part in requested.split(",")]
    if keys or not requested:
        keys = _add_group_columns(table, roles, keys, is_final or bool(requested), name)
    if not keys:
        return {"": table}
    for key in keys:
        if table[key].isna().any():
            raise CellfateError(
                f"{name} has rows with no '{key}'. Fill it in on every row, or read the file as "
                "one movie (--movie-column none)."
            )
    groups = table.groupby(keys, sort=False, observed=True)
    return {" ".join(map(format_level, levels)): rows for levels, rows in groups}


def format_level(value: Any) -> str:
    """Format `value` as text, without the decimal point of an integral float."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _add_group_columns(
    table: pd.DataFrame, roles: dict[str, str], keys: list[str], is_final: bool, name: str
) -> list[str]:
    """Return `keys` with those of `GROUP_COLUMNS` that separate further movies."""
    track = [roles["track"]] if "track" in roles else []
    frame = roles.get("frame") or roles["time"]
    track_count = table[track[0]].nunique() if track else len(table)
    kinds = {find_column(table, [kind]): kind for kind in GROUP_COLUMNS}
    columns = [c for c in kinds if c and 1 < table[c].nunique() <= len(table) / 2]

    def is_constant(column: str, by: list[str]) -> bool:
        return bool(by) and table.groupby(by, observed=True)[column].nunique().max() == 1

    def count_duplicates(by: list[str]) -> int:
        return int(table.duplicated([*by, *track, frame]).sum()) if track else 0

    added: list[str] = []
    undecided: list[str] = []
    for column in columns:
        by, kind, values = [*keys, *added], kinds[column], table[column]
        if is_constant(column, by):
            continue
        if count_duplicates(by) - count_duplicates([*by, column]) > len(table) / 100:
            added.append(column)
        # A column that changes along a track, or with nearly every track, is a measurement.
        elif not is_final and is_constant(column, by + track or [frame]):
            tracks_per_level = track_count / values.nunique()
            if kind == "position":
                is_numbered = values.drop_duplicates().astype("str").str.contains(r"\d").all()
                is_candidate = is_numbered and tracks_per_level >= MIN_TRACKS_PER_POSITION
            else:
                is_candidate = column in roles.values() or tracks_per_level >= MIN_TRACKS_PER_MOVIE
            if is_candidate:
                (undecided if kind in AMBIGUOUS_COLUMNS else added).append(column)
    keys = [*keys, *added]
    for column in undecided:
        if not is_constant(column, keys):
            raise _build_ambiguity_error(table[column], keys, name)
    return keys


def _build_ambiguity_error(values: pd.Series, keys: list[str], name: str) -> AmbiguousInputError:
    levels = format_list(map(format_level, values.dropna().unique()), 4)
    as_movies, as_labels = ",".join([*keys, str(values.name)]), ",".join(keys) or NO_COLUMN
    first, second = (f'"{text}"' if " " in text else text for text in (as_movies, as_labels))
    return AmbiguousInputError(
        f"{name}: the column '{values.name}' ({levels}) has two readings, because no track id "
        f"repeats across its levels. Either it separates movies (--movie-column {first}), or it "
        f"labels cells that share one field of view, as in a co-culture (--movie-column {second}).",
        (
            Reading("It separates movies", {"movie_column": as_movies}),
            Reading("It labels cells in one movie", {"movie_column": as_labels}),
        ),
    )
