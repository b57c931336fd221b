"""laptrack's table of tracks, with its tables of splits and merges."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from napari_cellfate.io.tables.columns import find_column, require_column
from napari_cellfate.io.tables.reader import is_table, read_table
from napari_cellfate.io.tracks.dialects.base import Dialect, RawTracks
from napari_cellfate.io.tracks.sidecars import build_parent_graph, find_sidecar_files


def list_sidecars(path: Path) -> list[Path]:
    """List the tables of splits and merges that are named like `path`."""
    replacements = ("split", "splits", "merge", "merges")
    return list(filter(is_table, find_sidecar_files(path, ("tracks", "track"), replacements)))


def prepare_tracks(tracks: RawTracks) -> RawTracks:
    """Add the parents of each track."""
    # pandas writes an empty frame as at most four bytes.
    tables = [read_table(file) for file in tracks.sidecars if file.stat().st_size > 4]
    if not tables:
        note = "No table of splits lies beside laptrack's tracks, so no divisions were read."
        return tracks if find_column(tracks.table, ["parent*"]) else replace(tracks, notes=(note,))
    pairs = pd.concat(tables)
    names = [require_column(pairs, [f"{end}_track_id"], tracks.name) for end in ("child", "parent")]
    return replace(tracks, graph=build_parent_graph(*(pairs[name] for name in names)))


DIALECT = Dialect(
    "laptrack",
    ("tree_id", "track_id", "frame"),
    prepare=prepare_tracks,
    list_sidecars=list_sidecars,
)
