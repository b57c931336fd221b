"""OrganoidTracker's .aut files, in versions 1 and 2."""

import json
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from napari_cellfate.common.errors import CellfateError
from napari_cellfate.common.runner import Runner
from napari_cellfate.io.paths import translate_read_errors
from napari_cellfate.io.settings import ReadSettings
from napari_cellfate.movie.build import STRUCTURAL_COLUMNS, build_movie_from_links, with_untracked
from napari_cellfate.movie.calibration import Calibration
from napari_cellfate.movie.movie import Movie
from napari_cellfate.movie.recalibrate import add_notes

SUFFIX = ".aut"
ENDINGS = {
    "out_of_view": "left",
    **dict.fromkeys(("dead", "shed", "shed_outside", "stimulated_shed"), "died"),
}
type Position = tuple[float, ...]
"""(time point, x, y, z), in pixels. The format has no ids, so this identifies a detection."""
type Nodes = dict[Position, dict[str, Any]]
type Links = list[tuple[Position, Position]]


def is_organoid_tracker(path: Path) -> bool:
    """Return whether `path` has OrganoidTracker's suffix."""
    return path.suffix.lower() == SUFFIX


def read_organoid_tracker(path: Path, settings: ReadSettings, runner: Runner) -> list[Movie]:
    """Read the movie at `path`. Positions without a link are untracked."""
    with translate_read_errors(path, "an OrganoidTracker file"):
        document = json.loads(path.read_bytes())
        if (version := document.get("version", "v1")) not in PARSERS:
            raise CellfateError(f"{path} has version {version}; versions v1 and v2 can be read.")
        nodes, links = PARSERS[version](document)
        runner.check()
        # OrganoidTracker itself takes positions within 0.01 pixels as equal.
        rows = {_round_position(position): row for row, position in enumerate(nodes)}
        ends = np.array([[rows[_round_position(end)] for end in link] for link in links], np.int64)
        table, calibration = _build_table(nodes, document)
    is_linked = np.isin(np.arange(len(table)), ends)
    source, target = (np.cumsum(is_linked) - 1)[ends.reshape(-1, 2).T]
    movie = build_movie_from_links(
        table[is_linked], source, target, name=str(path), calibration=calibration
    )
    movie = with_untracked(movie, table[~is_linked])
    if any(offset[axis] for offset in document.get("image_offsets", ()) for axis in "xyz"):
        note = "The positions include OrganoidTracker's image offsets, and may not fit the images."
        movie = add_notes(movie, note)
    return [movie]


def _round_position(position: Position) -> Position:
    return tuple(round(value, 2) for value in position)


def _parse_version_1(document: dict[str, Any]) -> tuple[Nodes, Links]:
    """Parse positions by time point, and links in D3's node-link format."""

    def parse_position(entry: dict[str, float]) -> Position:
        return tuple(entry[key] for key in ("_time_point_number", "x", "y", "z"))

    nodes: Nodes = {
        (int(time_point), *values[:3]): {}
        for time_point, positions in document.get("shapes", document.get("positions", {})).items()
        for values in positions
    }
    graph = document.get("links", {})
    for node in graph.get("nodes", ()):
        nodes[parse_position(node.pop("id"))] = node
    edges = graph.get("links", ())
    return nodes, [(parse_position(e["source"]), parse_position(e["target"])) for e in edges]


def _parse_version_2(document: dict[str, Any]) -> tuple[Nodes, Links]:
    """Parse positions with metadata by time point, and tracks as runs of coordinates."""
    nodes: Nodes = {}
    for entry in document.get("positions", ()):
        metadata = entry.get("position_meta", {})
        for index, xyz in enumerate(entry["coords_xyz_px"]):
            nodes[entry["time_point"], *xyz] = {key: metadata[key][index] for key in metadata}
    links: Links = []
    for track in document.get("tracks", ()):
        start = track["time_point_start"]
        positions = [(frame, *xyz) for frame, xyz in enumerate(track["coords_xyz_px"], start)]
        links += pairwise(positions)
        links += [((start - 1, *p), positions[0]) for p in track.get("coords_xyz_px_before", ())]
    return nodes, links


PARSERS = {"v1": _parse_version_1, "v2": _parse_version_2}


def _build_table(nodes: Nodes, document: dict[str, Any]) -> tuple[pd.DataFrame, Calibration]:
    """Return one calibrated row per node, with its scalar metadata as measurements."""
    table = pd.DataFrame(list(nodes), columns=["frame", "x", "y", "z"])
    resolution = document.get("image_resolution", {})
    sizes = tuple(resolution.get(f"{axis}_um", 0) for axis in "zyx")
    if is_calibrated := all(sizes):
        table[["z", "y", "x"]] = table[["z", "y", "x"]] * list(sizes)
    interval = resolution.get("t_m", 0) / 60 or None
    if timings := document.get("image_timings"):
        minutes = pd.Series(timings["timings_m"])
        times = (table["frame"] - timings["min_time_point"]).map(minutes) / 60
        if times.notna().all():
            table["time"], interval = times, None
    metadata = pd.DataFrame(
        [{key: v for key, v in values.items() if np.isscalar(v)} for values in nodes.values()]
    )
    if "ending" in metadata:
        table["ending"] = metadata.pop("ending").map(ENDINGS)
    table = table.join(metadata.rename(columns={c: f"{c} (file)" for c in STRUCTURAL_COLUMNS}))
    return table, Calibration("µm", sizes, interval) if is_calibrated else Calibration(
        frame_interval=interval
    )
