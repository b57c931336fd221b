"""The registry of table layouts. A new layout is one entry, and a module if it needs code."""

from pathlib import Path

import pandas as pd

from napari_cellfate.io.tables.columns import find_column
from napari_cellfate.io.tracks.dialects import (
    btrack,
    cell_acdc,
    cellprofiler,
    imaris,
    laptrack,
    livecyte,
    mtrackj,
    sc_track,
    spots_and_links,
    track_list,
)
from napari_cellfate.io.tracks.dialects.base import Dialect

OWN_TRACKS = Dialect(
    "napari-cellfate",
    ("frame", "track_id", "parent_id", "x", "y", "position_unit"),
    {
        "parent": ("parent_id",),
        "time": ("time_h",),
        "id": (),
        "gap_filling": (),
        "unused": ("exported_from",),
    },
)
DIALECTS = (
    OWN_TRACKS,
    spots_and_links.TRACKMATE,
    spots_and_links.MASTODON,
    Dialect(
        "ultrack", ("track_id", "parent_track_id", "id", "parent_id"), {"unused": ("parent_id",)}
    ),
    laptrack.DIALECT,
    Dialect(
        "ilastik",
        ("labelimageId", "trackId", "frame"),
        {
            axis: (f"Center_of_the_object_{n}", f"RegionCenter_{n}", f"Object_Center_{n}")
            for n, axis in enumerate("xyz")
        },
    ),
    cellprofiler.DIALECT,
    imaris.DIALECT,
    mtrackj.DIALECT,
    cell_acdc.DIALECT,
    sc_track.DIALECT,
    livecyte.DIALECT,
    Dialect(
        "CellMAPtracer",
        ("CellID", "CellName", "ImageID"),
        {"track": ("CellName",), "frame": ("ImageID",)},
        first_frame=1,
    ),
    Dialect(
        "Manual Tracking",
        ("Track n°", "Slice n°"),
        {"track": ("Track n°",), "frame": ("Slice n°",)},
        first_frame=1,
    ),
    btrack.DIALECT,
)
PLAIN = Dialect("plain", (), has_frame_indices=False)


def detect_dialect(table: pd.DataFrame) -> Dialect:
    """Return the first dialect whose signature columns are all in `table`, or `PLAIN`."""
    matches = (d for d in DIALECTS if all(find_column(table, [name]) for name in d.signature))
    return next(matches, PLAIN)


def list_table_sidecars(path: Path, dialect: Dialect) -> list[Path]:
    """List the files that hold further parts of the table at `path`."""
    return dialect.list_sidecars(path) or track_list.list_track_lists(path)


def is_feature_table(table: pd.DataFrame) -> bool:
    """Return whether `table` starts with the columns that `compute_features` writes."""
    names = [name for name in table.columns[:7] if name != "z"]
    return names[:6] == ["movie", "frame", "track_id", "x", "y", "cell_id"]
