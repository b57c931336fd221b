"""Normalise ids, and interpret the conventions by which a table names parents."""

import numpy as np
import pandas as pd

from napari_cellfate.common.errors import CellfateError, format_list
from napari_cellfate.common.missing import MISSING_TOKENS
from napari_cellfate.io.tables.dtypes import MAX_EXACT_INTEGER


def normalise_ids(*columns: pd.Series, file: object = "The table") -> list[pd.Series]:
    """Convert `columns` of ids to one type, so that 7, 7.0 and "7" are the same id."""
    converted = [_convert_integral_ids(column, file) for column in columns]
    if all(pd.api.types.is_integer_dtype(column) for column in converted):
        return converted
    return [_format_ids(column) for column in converted]


def _format_ids(column: pd.Series) -> pd.Series:
    """Format ids as text. Missing-value tokens and "none" become null."""
    codes, ids = pd.factorize(column)
    text = pd.Series(ids).astype("str").str.replace(r"^(\d+)\.0$", r"\1", regex=True)
    text = text.mask(text.str.lower().isin({*MISSING_TOKENS, "none"}))
    return pd.Series(text.array.take(codes, allow_fill=True), column.index, name=column.name)


def _convert_integral_ids(column: pd.Series, file: object) -> pd.Series:
    """Convert `column` to nullable integers if it holds only integral floats or nulls."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(object).infer_objects()
    if column.isna().all():
        return pd.Series(pd.NA, column.index, "Int64")
    if pd.api.types.is_float_dtype(column):
        values = column.to_numpy(float, na_value=np.nan)
        known = values[~np.isnan(values)]
        if (np.abs(known) >= MAX_EXACT_INTEGER).any():
            raise CellfateError(
                f"{file} has ids in the column '{column.name}' so long that they were rounded when "
                "they were saved. Export them again as text or as whole numbers."
            )
        if (known == np.round(known)).all():
            integers = np.nan_to_num(values).astype(np.int64)
            return pd.Series(pd.arrays.IntegerArray(integers, np.isnan(values)), column.index)
    return column


def match_id(ids: pd.Series, number: int) -> np.ndarray:
    """Return a boolean mask of the `ids`, numeric or text, that equal `number`."""
    value = number if pd.api.types.is_numeric_dtype(ids) else str(number)
    return (ids == value).to_numpy(bool, na_value=False)


def mask_founder_parents(
    track: pd.Series, parent: pd.Series, frame: np.ndarray, name: str
) -> pd.Series:
    """Return `parent` with nulls for founders, whether these have -1, 0 or their own id."""
    is_founder, has_parent_zero = match_id(parent, -1), match_id(parent, 0)
    is_own_parent = (parent == track).to_numpy(bool, na_value=False)
    is_stated = parent.notna().to_numpy()
    has_blank = not is_stated.all() and track[is_stated].nunique() < track.nunique()
    has_sentinel = is_founder.any() or has_blank
    if not (is_track_zero := match_id(track, 0)).any():
        if not has_sentinel or (has_parent_zero & (frame == frame.min())).any():
            is_founder = is_founder | has_parent_zero
            has_sentinel = has_sentinel or has_parent_zero.any()
    elif is_own_parent[is_track_zero].any():
        last_frame = frame[is_track_zero].max()
        if (has_parent_zero & ~is_track_zero & (frame <= last_frame)).any():
            children = track[has_parent_zero].to_numpy()
            starts = pd.Series(frame[has_parent_zero]).groupby(children).min()
            if len(ambiguous := starts.index[starts == last_frame + 1]):
                raise CellfateError(
                    f"{name} has a track 0 and also uses 0 for 'no parent', so tracks "
                    f"{format_list(ambiguous)} may or may not be its daughters. Use -1 or an "
                    "empty cell for 'no parent'."
                )
            is_founder, has_sentinel = is_founder | has_parent_zero, True
    # Where founders have a sentinel, a track that is its own parent is a real cycle.
    return parent.mask(is_founder if has_sentinel else is_founder | is_own_parent)


def infer_parents_from_names(track: pd.Series) -> pd.Series | None:
    """Return C1.1 as the parent of C1.1.2, or None if the `track` names are not of this form."""
    if pd.api.types.is_numeric_dtype(track):
        return None
    codes, names = pd.factorize(track)
    parts = pd.Series(names).str.rpartition(".")
    parent = parts[0].mask(parts[1] == "")
    return parent.take(codes).set_axis(track.index) if parent.isin(names).any() else None


def is_parent_a_detection(track: pd.Series, parent: pd.Series, ids: pd.Series) -> bool:
    """Return whether `parent` changes along a track, and so refers to the detection `ids`."""
    is_stated = parent.notna().to_numpy() & ~match_id(parent, -1) & ~match_id(parent, 0)
    pairs = pd.DataFrame({"track": track[is_stated], "parent": parent[is_stated]})
    return ids.is_unique and not pairs.drop_duplicates()["track"].is_unique


def find_rows(ids: pd.Series, requested: pd.Series, name: str) -> np.ndarray:
    """Return the position in `ids` of each `requested` detection id."""
    if not ids.is_unique:
        raise CellfateError(
            f"{name} has several detections with the ids "
            f"{format_list(ids[ids.duplicated()].unique())}. If the file holds several movies, "
            "name the column that identifies them (--movie-column)."
        )
    rows = pd.Index(ids).get_indexer(pd.Index(requested))
    if (rows < 0).any():
        raise CellfateError(
            f"{name} has links to detections that are missing from it: "
            f"{format_list(requested[rows < 0].unique())}. Export all its detections."
        )
    return rows
