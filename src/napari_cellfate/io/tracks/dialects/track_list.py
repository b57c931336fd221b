"""A Cell Tracking Challenge track list that holds the lineage of a table beside it."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from napari_cellfate.io.paths import translate_read_errors
from napari_cellfate.io.tracks.dialects.base import RawTracks
from napari_cellfate.io.tracks.sidecars import build_parent_graph

TRACK_LIST_NAMES = ("res_track.txt", "man_track.txt", "TRA/man_track.txt")


def list_track_lists(path: Path) -> list[Path]:
    """List the track lists beside the table at `path`."""
    files = (path.parent / name for name in TRACK_LIST_NAMES)
    return [file for file in files if file != path and file.is_file()]


def add_listed_parents(tracks: RawTracks, roles: dict[str, str]) -> RawTracks:
    """Add the parents from the first track list whose spans contain the table's tracks."""
    files = list_track_lists(tracks.path) if tracks.path else []
    rows = tracks.table[[roles["track"], roles.get("frame") or roles["time"]]]
    rows = rows.apply(pd.to_numeric, errors="coerce").dropna().set_axis(["track", "frame"], axis=1)
    spans = rows[rows["track"] >= 0].groupby("track")["frame"].agg(["min", "max"])
    for file in files:
        with translate_read_errors(file, "a list of tracks"):
            listed = pd.read_csv(file, sep=r"\s+", names=["first", "last", "parent"], dtype=int)
            listed = listed.reindex(spans.index)
        # The table may count frames from 1.
        if len(spans) and any(
            ((spans["min"] - shift >= listed["first"]) & (spans["max"] - shift <= listed["last"]))
            .to_numpy()
            .all()
            for shift in (0, 1)
        ):
            parents = listed["parent"][listed["parent"] > 0]
            graph = build_parent_graph(parents.index, parents)
            note = f"The lineage was read from {file.name}."
            return replace(tracks, graph=graph, notes=(*tracks.notes, note))
    if not files:
        return tracks
    note = f"The ids or frames in {files[0].name} do not match the table's, so it was not used."
    return replace(tracks, notes=(*tracks.notes, note), unread_columns={files[0].name: "parent"})
