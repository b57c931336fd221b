"""Cell-ACDC's output, with its annotations of budding or of symmetric division."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from napari_cellfate.io.tables.columns import find_column, require_column
from napari_cellfate.io.tracks.dialects.base import Dialect, RawTracks

POSITION_COLUMNS = ("experiment_folderpath", "experiment_foldername", "Position_n")


def prepare_tracks(tracks: RawTracks) -> RawTracks:
    """Add the movie's name, and link the detections according to the lineage annotations."""
    table = tracks.table
    keys = list(filter(None, (find_column(table, [name]) for name in POSITION_COLUMNS)))
    keys = [key for key in keys if table[key].nunique() > 1]
    if len(keys) == 3 and table.groupby(keys[1])[keys[0]].nunique().max() == 1:
        del keys[0]
    if keys and not find_column(table, ["movie"]):
        names = table[keys].astype("str")
        table = table.assign(movie=names[keys[0]].str.cat(names[keys[1:]], sep=" "))
    x_column = find_column(table, ["x_centroid", "centroid-1"])
    if tracks.settings.parent_column or tracks.settings.track_column or not x_column:
        return replace(tracks, table=table)
    tracks = _drop_unannotated_frames(replace(tracks, table=table.dropna(subset=x_column)), keys)
    table = tracks.table.reset_index(drop=True)

    def get_numbers(name: str) -> pd.Series:
        values = table.get(find_column(table, [name]), pd.Series(np.nan, table.index))
        return pd.to_numeric(values, errors="coerce").astype(float)

    rows = pd.DataFrame({"frame": get_numbers("frame_i"), "cell": get_numbers("Cell_ID")})
    if rows.isna().any(axis=None):
        return replace(tracks, table=table)
    rows = rows.assign(movie=table.groupby(keys).ngroup() if keys else 0, row=table.index)
    rows = rows.sort_values("frame", kind="stable")
    previous = rows.groupby(["movie", "cell"])["row"].shift()
    relationship = table.get(find_column(table, ["relationship"]), pd.Series("", table.index))
    is_bud = (relationship.astype("str").str.lower() == "bud") & (get_numbers("relative_ID") > 0)
    if is_bud.any():
        rows = rows.assign(mother=get_numbers("relative_ID"), is_bud=is_bud)
        rows["generation"] = get_numbers("generation_num")
        births = _find_separations(rows, previous)
    else:
        parents = get_numbers("parent_ID_tree")
        rows["mother"] = parents.where((parents > 0) & (parents != rows["cell"].sort_index()))
        rows["mother"] = rows.groupby(["movie", "cell"])["mother"].transform("first")
        births = rows[previous.isna()].dropna(subset="mother")
    mother_rows = _find_mother_rows(births, rows, "backward")["row"].dropna()
    previous[mother_rows.index] = mother_rows
    if births.empty and not is_bud.any():
        return replace(tracks, table=table)
    table = table.assign(**{"detection id": table.index, "previous detection id": previous})
    if is_bud.any():
        # The end of a bud's rows is no disappearance.
        endings = pd.Series("lost", table.index).where(is_bud)
        table = table.assign(**{"bud ending": endings})
        is_bud[mother_rows.index] = False
        note = (
            "Divisions are dated at the separation of the bud. Until then, "
            "a bud is a neighbour but is not at risk."
        )
        table = table.assign(**{"is attached bud": is_bud})
        return replace(tracks, table=table, notes=(*tracks.notes, note))
    return replace(tracks, table=table)


def _drop_unannotated_frames(tracks: RawTracks, keys: list[str]) -> RawTracks:
    """Drop each movie's frames after its last lineage annotation, whose divisions are unknown."""
    table = tracks.table
    names = (find_column(table, [name]) for name in ("relationship", "parent_ID_tree"))
    is_annotated = table[list(filter(None, names))].notna().any(axis=1)
    frame = table[require_column(table, ["frame_i"], tracks.name)]
    if is_annotated.all() or not is_annotated.any() or not pd.api.types.is_numeric_dtype(frame):
        return tracks
    movie = table.groupby(keys).ngroup() if keys else np.zeros(len(table))
    is_kept = frame <= frame.where(is_annotated).groupby(movie).transform("max")
    note = (
        f"{(~is_kept).sum():,} rows after the last frame with lineage annotations were left out. "
        "All frames can be read without the lineage (--parent-column none)."
    )
    return tracks if is_kept.all() else replace(tracks, table=table[is_kept], notes=(note,))


def _find_separations(rows: pd.DataFrame, previous: pd.Series) -> pd.DataFrame:
    """Return the row in which each bud becomes a cell, with the id of its `mother`."""
    last_bud_rows = rows[rows["is_bud"]].drop_duplicates(["movie", "cell"], keep="last")
    mothers = previous.map(last_bud_rows["mother"]).dropna()
    separated = rows.loc[mothers.index].assign(mother=mothers)
    # A bud that is washed away at separation is dated at its last row instead.
    vanished = last_bud_rows[~last_bud_rows.index.isin(previous)]
    before, after = (_find_mother_rows(vanished, rows, way) for way in ("backward", "forward"))
    has_divided = after["generation"] > before["generation"]
    return pd.concat([separated, vanished[has_divided.reindex(vanished.index)]])


def _find_mother_rows(daughters: pd.DataFrame, rows: pd.DataFrame, direction: Any) -> pd.DataFrame:
    """Return the mother's nearest earlier or later row for each of `daughters`, indexed by row."""
    keys = daughters[["movie", "mother", "frame", "row"]].sort_values("frame")
    keys = keys.rename(columns={"mother": "cell", "row": "daughter"})
    found = pd.merge_asof(
        keys, rows, "frame", by=["movie", "cell"], direction=direction, allow_exact_matches=False
    )
    return found.set_index("daughter")


DIALECT = Dialect(
    "Cell-ACDC",
    ("frame_i", "Cell_ID"),
    {
        "frame": ("frame_i",),
        "track": ("Cell_ID",),
        "id": ("detection id",),
        "previous": ("previous detection id",),
        "ending": ("bud ending",),
        "attached": ("is attached bud",),
    },
    prepare=prepare_tracks,
)
