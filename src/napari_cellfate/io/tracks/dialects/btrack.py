"""btrack's export for napari: the tracks, their properties row by row, and the graph."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from napari_cellfate.common.errors import CellfateError
from napari_cellfate.io.paths import translate_read_errors
from napari_cellfate.io.tables.columns import find_column, require_column
from napari_cellfate.io.tables.reader import is_table, read_table
from napari_cellfate.io.tracks.dialects.base import Dialect, RawTracks
from napari_cellfate.io.tracks.sidecars import find_sidecar_files


def list_sidecars(path: Path) -> list[Path]:
    """List the graph and then the tables of properties, or nothing if there is no graph."""
    graphs = [f for f in find_sidecar_files(path, ["tracks"], ["graph"]) if f.suffix == ".json"]
    properties = filter(is_table, find_sidecar_files(path, ["tracks"], ["properties"]))
    return [graphs[0], *properties] if graphs else []


def prepare_tracks(tracks: RawTracks) -> RawTracks:
    """Add the graph and the properties, and flag gap-filling points."""
    if not tracks.sidecars:
        return tracks
    table, (graph_file, *property_files) = tracks.table, tracks.sidecars
    with translate_read_errors(graph_file, "a graph of tracks"):
        saved = json.loads(graph_file.read_bytes())
        graph = {int(child): np.atleast_1d(saved[child]).tolist() for child in saved}
    for file in property_files:
        if len(properties := read_table(file)) != len(table):
            raise CellfateError(
                f"{file} has {len(properties):,} rows and {tracks.name} has {len(table):,}, so "
                "their rows cannot be matched. Export both again, or move the former away."
            )
        table = table.join(properties.drop(columns=[*table, "parent"], errors="ignore"))
    # Detections pass through btrack's files in single precision, and its predictions do not.
    xy = table[[require_column(table, [axis], tracks.name) for axis in "xy"]]
    xy = xy.apply(pd.to_numeric, errors="coerce").to_numpy(float)
    is_dummy = ~np.isclose(xy.astype(np.float32), xy, 1e-14, 0, equal_nan=True).all(axis=1)
    # The prediction for a cell without an observed velocity repeats its position.
    is_dummy[1:] |= (np.diff(xy, axis=0) == 0).all(axis=1) & (xy[1:] % 0.5 != 0).all(axis=1)
    if is_dummy.mean() < 0.1 and not find_column(table, ["dummy"]):
        table = table.assign(dummy=is_dummy)
    return replace(tracks, table=table, graph=graph)


DIALECT = Dialect(
    "btrack",
    ("ID", "t", "x", "y"),
    has_frame_indices=False,  # Plain tables have these names too.
    prepare=prepare_tracks,
    list_sidecars=list_sidecars,
)
