"""Livecyte's feature table, which gives each track a lineage but no parent."""

from dataclasses import replace

import pandas as pd
import scipy
from scipy.spatial.distance import cdist

from napari_cellfate.io.settings import is_column_name
from napari_cellfate.io.tables.columns import find_column, require_column
from napari_cellfate.io.tracks.dialects.base import Dialect, RawTracks
from napari_cellfate.io.tracks.roles import SYNONYMS
from napari_cellfate.io.tracks.sidecars import build_parent_graph


def prepare_tracks(tracks: RawTracks) -> RawTracks:
    """Link each later track of a lineage to a track of that lineage that has just ended."""
    table = tracks.table
    if is_column_name(tracks.settings.parent_column) or find_column(table, SYNONYMS["parent"]):
        return tracks
    columns = [require_column(table, [name], tracks.name) for name in DIALECT.signature]
    rows = table[columns].set_axis(["frame", "track", "lineage", "x", "y"], axis=1)
    rows = rows.apply(pd.to_numeric, errors="coerce").dropna().sort_values("frame")
    firsts, lasts = (rows.drop_duplicates("track", keep=end) for end in ("first", "last"))
    daughters = firsts[firsts["frame"] > firsts.groupby("lineage")["frame"].transform("min")]
    mothers_by_lineage = dict(list(lasts.groupby("lineage")))
    graph: dict[float, list[float]] = {}
    for (lineage, frame), born in daughters.groupby(["lineage", "frame"]):
        mothers = mothers_by_lineage[lineage]
        mothers = mothers[mothers["frame"] == frame - 1]
        if len(born) % 2 == 0 and len(born) <= 2 * len(mothers):
            # Each mother can take two daughters; simultaneous divisions are resolved by distance.
            mothers = pd.concat([mothers, mothers])
            _, chosen = scipy.optimize.linear_sum_assignment(
                cdist(born[["x", "y"]], mothers[["x", "y"]])
            )
            if (mother_ids := mothers["track"].iloc[chosen]).nunique() * 2 == len(born):
                graph |= build_parent_graph(born["track"], mother_ids)
    note = (
        f"Livecyte states no parents. They were inferred from '{columns[2]}' and the frames for "
        f"{len(graph):,} of the {len(daughters):,} tracks that start within a lineage."
    )
    return replace(
        tracks,
        graph=graph,
        notes=(note,) if len(daughters) else (),
        unread_columns={columns[2]: "parent"} if len(graph) < len(daughters) else {},
    )


DIALECT = Dialect(
    "Livecyte",
    ("Frame", "Tracking ID", "Lineage ID", "Position X", "Position Y"),
    first_frame=1,
    prepare=prepare_tracks,
)
