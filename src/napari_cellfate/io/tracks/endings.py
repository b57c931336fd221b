"""Apply the columns that mark dead, lost or excluded cells."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from napari_cellfate.common.errors import CellfateError, format_list
from napari_cellfate.common.missing import is_missing
from napari_cellfate.io.settings import ReadSettings, is_column_name
from napari_cellfate.io.tables.columns import find_column, normalise_column_name, require_column
from napari_cellfate.movie.build import ENDING_SYNONYMS
from napari_cellfate.movie.movie import Movie
from napari_cellfate.movie.recalibrate import add_notes

DEATH_STATUS_NAMES = ("is cell dead",)
"""Cell-ACDC sets this flag in every frame in which a cell is dead."""
EXCLUSION_NAMES = ("excluded", "is excluded", "is cell excluded")
FLAG_VALUES = {
    **dict.fromkeys(("1", "1.0", "true", "yes", "y", "x"), True),
    **dict.fromkeys(("0", "0.0", "false", "no", "n"), False),
}
_ENDING_BY_WORD = {ending: ending for ending in ("died", "lost", "left")} | ENDING_SYNONYMS


def parse_flags(column: pd.Series) -> pd.Series | None:
    """Convert `column` to nullable booleans, or return None if it holds other values."""
    levels = pd.Series(column[~is_missing(column)].unique())
    if len(levels) > len(FLAG_VALUES):
        return None
    flags = levels.astype("str").str.strip().str.lower().map(FLAG_VALUES)
    if flags.isna().any():
        return None
    return column.astype(object).map(dict(zip(levels, flags, strict=True))).astype("boolean")


def apply_status_columns(movie: Movie, settings: ReadSettings) -> Movie:
    """Apply the ending and exclusion columns that `settings` name, or that have a known name."""
    # The readers have already applied a column named "ending".
    if (settings.ending_column or "").casefold() != "ending":
        column = _select_column(movie, settings.ending_column, DEATH_STATUS_NAMES)
        movie = movie if column is None else _apply_endings(movie, column)
    if (column := _select_column(movie, settings.exclude_column, EXCLUSION_NAMES)) is not None:
        movie = _apply_exclusions(movie, column)
    return movie


def _select_column(movie: Movie, requested: str | None, names: tuple[str, ...]) -> str | None:
    if requested is not None and is_column_name(requested):
        return require_column(movie.measurements, [requested], movie.name)
    column = None if requested else find_column(movie.measurements, names)
    return column if column and parse_flags(movie.measurements[column]) is not None else None


def _apply_endings(movie: Movie, column: str) -> Movie:
    values, key = movie.measurements[column], normalise_column_name(column)
    if (flags := parse_flags(values)) is not None:
        flags = ~flags if re.search("alive|viab|surviv", key) else flags
        ending = "lost" if re.search("lost|censor", key) else "died"
        stated = np.where(flags.fillna(False), ending, "")
    else:
        words = values.astype("str").str.strip().str.lower().map(_ENDING_BY_WORD)
        if words.isna().all():
            raise CellfateError(
                f"{movie.name}: the ending column '{column}' must hold 0 and 1, or words such as "
                f"dead, lost and left, but it holds {format_list(values.dropna().unique(), 4)}."
            )
        stated = words.where(words.isin(["died", "lost", "left"]), "").to_numpy(str)
    is_dead = stated == "died"
    dead_counts = _count_trailing_rows(movie, is_dead)
    row_counts = movie.last_rows - movie.first_rows + 1
    # A flag on the last row only, or on all rows of a track, describes the track and not the frame.
    is_per_frame = key in map(normalise_column_name, DEATH_STATUS_NAMES) or bool(
        ((dead_counts > 1) & (dead_counts < row_counts)).any()
    )
    endings = stated[movie.last_rows]
    is_open = (movie.cells["ending"] == "unknown").to_numpy()
    cells = movie.cells.copy()
    cells.loc[is_open & (endings != ""), "ending"] = endings[is_open & (endings != "")]
    movie = replace(movie, cells=cells)
    if is_per_frame:
        movie = _truncate_cells(movie, dead_counts, "died")
    if dead_counts.any():
        movie = add_notes(movie, f"Dead cells, by '{column}': {(dead_counts > 0).sum():,}.")
    return movie if flags is None else _drop_measurement(movie, column)


def _apply_exclusions(movie: Movie, column: str) -> Movie:
    values = movie.measurements[column]
    if (flags := parse_flags(values)) is None:
        raise CellfateError(
            f"{movie.name}: the exclusion column '{column}' must hold 0 and 1, or true and false, "
            f"but it holds {format_list(values.dropna().unique(), 4)}."
        )
    is_flagged = flags.fillna(False).to_numpy(bool)
    flag_counts = np.bincount(movie.cell, is_flagged)
    trailing_counts = _count_trailing_rows(movie, is_flagged)
    # A cell that is excluded from some frame on was at risk until then, so it is censored.
    is_censored = (trailing_counts == flag_counts) & ~is_flagged[movie.first_rows]
    cells = movie.cells.assign(excluded=movie.cells["excluded"] | ~is_censored & (flag_counts > 0))
    movie = _truncate_cells(replace(movie, cells=cells), trailing_counts * is_censored, "lost")
    if is_flagged.any():
        movie = add_notes(movie, f"Excluded cells, by '{column}': {(flag_counts > 0).sum():,}.")
    return _drop_measurement(movie, column)


def _drop_measurement(movie: Movie, column: str) -> Movie:
    return replace(movie, measurements=movie.measurements.drop(columns=column))


def _count_trailing_rows(movie: Movie, is_flagged: np.ndarray) -> np.ndarray:
    """Count each cell's final run of flagged rows; 0 for a cell that divides."""
    last_unflagged = np.maximum.accumulate(np.where(is_flagged, -1, np.arange(len(is_flagged))))
    counts = movie.last_rows - np.maximum(last_unflagged[movie.last_rows], movie.first_rows - 1)
    return np.where(movie.cells["daughters"] > 0, 0, counts)


def _truncate_cells(movie: Movie, counts: np.ndarray, ending: str) -> Movie:
    """Turn each cell's last `counts` rows into untracked spots, and give the cell `ending`.

    A cell that would have no row left is kept whole, and is excluded and lost instead.
    """
    if not counts.any():
        return movie
    is_whole = counts > movie.last_rows - movie.first_rows
    counts = np.where(is_whole, 0, counts)
    is_kept = np.arange(len(movie.cell)) <= (movie.last_rows - counts)[movie.cell]
    stop = np.cumsum(np.bincount(movie.cell[is_kept]))
    cells = movie.cells.assign(start=np.r_[0, stop[:-1]], stop=stop)
    cells.loc[counts > 0, "ending"] = ending
    cells.loc[is_whole & (cells["ending"] != "movie ended"), "ending"] = "lost"
    cells["excluded"] |= is_whole
    spots = movie.detections.loc[~is_kept, ["frame", *movie.axes]]
    return replace(
        movie,
        detections=movie.detections[is_kept].reset_index(drop=True),
        measurements=movie.measurements[is_kept].reset_index(drop=True),
        cells=cells,
        merges=(np.cumsum(is_kept) - 1)[movie.merges[is_kept[movie.merges].all(axis=1)]],
        untracked=pd.concat([movie.untracked, spots], ignore_index=True),
    )
