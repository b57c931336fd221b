"""The Graph Exchange File Format: a Zarr group of detections and their links."""

import ntpath
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from napari_cellfate.common.errors import CellfateError
from napari_cellfate.common.runner import Runner
from napari_cellfate.io.images.series import UNITLESS_SCALE_NOTE
from napari_cellfate.io.paths import format_export_origin, translate_read_errors
from napari_cellfate.io.settings import ReadSettings
from napari_cellfate.io.tables.columns import find_column
from napari_cellfate.io.tracks.parents import find_rows
from napari_cellfate.io.tracks.timing import apply_frame_step, resolve_frames_and_times
from napari_cellfate.io.tracks.to_table import build_node_table
from napari_cellfate.io.units import get_hours_per_unit, get_micrometres_per_unit
from napari_cellfate.movie.build import STRUCTURAL_COLUMNS, build_movie_from_links, with_untracked
from napari_cellfate.movie.calibration import Calibration
from napari_cellfate.movie.movie import Movie
from napari_cellfate.movie.recalibrate import add_notes

EXTRA_KEY = "napari_cellfate"
"""The entry of the metadata's `extra` for what the format has no field for."""
GROUP_FIELDS = ("condition", "replicate", "treatment_time")
SOLUTION = "solution"
"""The boolean property by which ultrack and tracksdata select among candidate nodes and edges."""
MAX_NAME_LENGTH = 60
"""In characters, of up to 4 bytes each: file systems allow 255 bytes."""


def find_geff_groups(path: Path) -> list[Path]:
    """List `path` if it is a graph, or else the graphs in the first two levels of a Zarr store."""
    if _is_graph(path) or path.suffix.lower() != ".zarr":
        return [path] if _is_graph(path) else []
    members = [member for member in sorted(path.glob("[!.]*")) if member.is_dir()]
    nested = [m for g in members if not _is_graph(g) for m in sorted(g.glob("[!.0-9]*"))]
    return list(filter(_is_graph, members + nested))


def _is_graph(path: Path) -> bool:
    return (path / "nodes/ids").is_dir() and (path / "edges").is_dir()


def read_geff(path: Path, settings: ReadSettings, runner: Runner) -> list[Movie]:
    """Read one movie from each graph at `path`."""
    return [_read_graph(group, settings) for group in find_geff_groups(path)]


def read_export_origin(path: Path) -> str | None:
    """Return the origin that our own graph records, "" if it has none, or None for other graphs."""
    from geff_spec import GeffMetadata

    with translate_read_errors(path, "a GEFF graph"):
        extra = GeffMetadata.read(find_geff_groups(path)[0]).extra.get(EXTRA_KEY)
    return None if extra is None else extra.get("exported_from") or ""


def _read_graph(path: Path, settings: ReadSettings) -> Movie:
    metadata, nodes, edges, notes = _read_tables(path)
    extra = metadata.extra.get(EXTRA_KEY, {})
    time_axes = [axis for axis in metadata.axes or [] if axis.type == "time"]
    space = _assign_space_axes(metadata)
    if len(time_axes) != 1 or not {"x", "y"} <= set(space):
        raise CellfateError(
            f"{path} does not declare a time axis and x and y. Export it with its axes."
        )
    frame_column = find_column(nodes, ["frame"])
    table = _convert_times(nodes, time_axes[0], frame_column, settings, str(path), notes)

    x_axis = space["x"]
    is_unitless = x_axis.scale not in (None, 1) and not (x_axis.scaled_unit or x_axis.unit)
    notes += [UNITLESS_SCALE_NOTE] * is_unitless
    factors, sizes, origin = {}, [], {}
    for letter, axis in sorted(space.items(), reverse=True):
        factors[letter] = get_micrometres_per_unit(axis.scaled_unit or axis.unit) or is_unitless
        step = factors[letter] * (axis.scale or 1)
        origin[letter] = (axis.offset or 0) * (factors[letter] or 1 / (axis.scale or 1))
        table[letter] = nodes[axis.name] * (step or 1) + origin[letter]
        sizes.append(step if axis.scaled_unit or axis.scale not in (None, 1) else 0)
    if all(sizes[-2:]):
        sizes[0] = sizes[0] or factors.get("z") or 1
    pixel_size = extra.get("pixel_size") or (sizes if all(sizes) else ())
    length_unit: Any = "µm" if factors["x"] else "px"
    calibration = Calibration(length_unit, tuple(pixel_size) or None, extra.get("frame_interval"))

    track = (metadata.track_node_props or {}).get("tracklet") or find_column(nodes, ["track id"])
    used = [time_axes[0].name, frame_column, track, *(axis.name for axis in space.values())]
    for column, name in (("track_id", track), ("ending", extra and "ending")):
        if name and name in nodes:
            table[column] = nodes[name]
            used.append(name)
    measurements = nodes.drop(columns=list(set(filter(None, used))))
    measurements = measurements.rename(columns=extra.get("property_names", {}))
    table = table.join(measurements.rename(columns={c: f"{c} (file)" for c in STRUCTURAL_COLUMNS}))

    # A detection with neither a track id nor a link is untracked.
    tracked = np.ones(len(table), bool)
    if "track_id" in table:
        tracked = (table["track_id"].notna() & (table["track_id"] != -1)).to_numpy(bool, copy=True)
        tracked[edges] = True
    source, target = (np.cumsum(tracked) - 1)[edges].T
    movie = build_movie_from_links(
        table[tracked], source, target, name=str(path), calibration=calibration
    )
    offsets = tuple(extra.get("origin") or (origin[axis] for axis in movie.axes))
    return replace(
        add_notes(with_untracked(movie, table[~tracked]), *notes),
        origin=offsets if any(offsets) else None,
        **{name: extra.get(name) for name in GROUP_FIELDS},
    )


def _read_tables(path: Path) -> tuple[Any, pd.DataFrame, np.ndarray, list[str]]:
    """Return the metadata, the selected nodes, their edges as (n, 2) rows, and any notes."""
    from geff import GeffReader

    with translate_read_errors(path, "a GEFF graph"):
        reader = GeffReader(path)
        declared = reader.metadata.node_props_metadata
        reader.read_node_props([name for name in declared if not declared[name].varlength])
        if SOLUTION in reader.metadata.edge_props_metadata:
            reader.read_edge_props([SOLUTION])
        graph = reader.build()
    ids = pd.Series(graph["node_ids"])
    edges = np.column_stack([find_rows(ids, pd.Series(e), str(path)) for e in graph["edge_ids"].T])
    is_foreign = EXTRA_KEY not in graph["metadata"].extra
    selected = _pop_selection(graph["node_props"] if is_foreign else {}, len(ids))
    is_link = _pop_selection(graph["edge_props"], len(edges)) & selected[edges].all(axis=1)
    columns = {
        name: _convert_property(stored["values"], stored["missing"])
        for name, stored in graph["node_props"].items()
        if stored["values"].ndim == 1
    }
    note = (
        f"{np.sum(~selected):,} candidate detections and {np.sum(~is_link):,} candidate links "
        f"were left out, because their property '{SOLUTION}' is false."
    )
    return (
        graph["metadata"],
        pd.DataFrame(columns)[selected].reset_index(drop=True),
        (np.cumsum(selected) - 1)[edges[is_link]],
        [] if selected.all() and is_link.all() else [note],
    )


def _pop_selection(properties: dict[str, Any], count: int) -> np.ndarray:
    """Remove and return the flags in `SOLUTION`. Without it, all `count` elements are selected."""
    if SOLUTION not in properties or not np.isin(properties[SOLUTION]["values"], (0, 1)).all():
        return np.ones(count, bool)
    stored = properties.pop(SOLUTION)
    values = stored["values"].astype(bool)
    return np.asarray(values if stored["missing"] is None else values & ~stored["missing"])


def _convert_property(values: np.ndarray, missing: np.ndarray | None) -> pd.Series:
    """Return a node property's `values` as a column, with the `missing` entries masked."""
    column = pd.Series(
        values.astype(object) if values.dtype.kind in "UT" else values
    ).infer_objects()
    if missing is None or not missing.any():
        return column
    return (column.convert_dtypes() if values.dtype.kind in "iub" else column).mask(missing)


def _convert_times(
    nodes: pd.DataFrame,
    axis: Any,
    frame_column: str | None,
    settings: ReadSettings,
    name: str,
    notes: list[str],
) -> pd.DataFrame:
    """Return `frame`, and `time` in hours if `axis` has a unit. Append any note to `notes`."""
    stored, frame = nodes[axis.name], nodes.get(frame_column)
    hours = get_hours_per_unit(axis.scaled_unit or axis.unit or settings.time_unit)
    is_index = axis.unit == "frame" or (axis.scaled_unit and not get_hours_per_unit(axis.unit))
    if frame is None and is_index:
        frame = stored
    if frame is None and not hours and axis.name.casefold() == "t":
        stored = apply_frame_step(stored, settings.frame_step, name)
    frame, time, note = resolve_frames_and_times(
        frame, stored, hours and hours * (axis.scale or 1), name
    )
    notes += filter(None, [note])
    if time is None:
        return pd.DataFrame({"frame": frame})
    return pd.DataFrame({"frame": frame, "time": time + (axis.offset or 0) * (hours or 0)})


def _assign_space_axes(metadata: Any) -> dict[str, Any]:
    """Map x, y and z to axes: by the display hints, else by name, else in the order z, y, x."""
    by_name = {axis.name: axis for axis in metadata.axes or [] if axis.type == "space"}
    hints = metadata.display_hints
    candidates = [
        hints and [hints.display_horizontal, hints.display_vertical, hints.display_depth],
        [find_column(pd.DataFrame(columns=list(by_name)), [a, f"*{a}", f"{a}*"]) for a in "xyz"],
        list(by_name)[::-1],
    ]
    for names in filter(None, candidates):
        axes = {a: by_name[name] for a, name in zip("xyz", names, strict=False) if name in by_name}
        if len({axis.name for axis in axes.values()}) == len(axes) == len(by_name):
            return axes
    return {}


def write_geff(movie: Movie, path: Path) -> None:
    """Write `movie` to `path` as one graph, in calibrated units."""
    from geff.core_io import write_arrays
    from geff_spec import Axis, DisplayHint, GeffMetadata

    calibration = movie.calibration
    nodes = build_node_table(movie).drop(columns="parent_id")
    time_axis = Axis(name="time", type="time", unit="hour")
    if calibration.frame_interval is None:
        time_axis = Axis(name="frame", type="time", unit="frame")
        del nodes["time"]
    length_unit = "micrometer" if calibration.length_unit == "µm" else "pixel"
    names = _assign_directory_names(nodes)
    extra = {
        **asdict(calibration),
        **{name: getattr(movie, name) for name in (*GROUP_FIELDS, "origin")},
        "exported_from": format_export_origin(movie.path),
        "property_names": {stored: name for stored, name in names.items() if stored != name},
    }
    metadata = GeffMetadata(
        directed=True,
        axes=[time_axis, *(Axis(name=a, type="space", unit=length_unit) for a in movie.axes)],
        node_props_metadata={},
        edge_props_metadata={},
        display_hints=DisplayHint(
            display_horizontal="x",
            display_vertical="y",
            display_depth="z" if movie.ndim == 3 else None,
        ),
        extra={EXTRA_KEY: extra},
    )
    target = np.flatnonzero(movie.previous >= 0)
    edges = np.r_[np.column_stack([movie.previous[target], target]), movie.merges]
    properties = {stored: _encode_property(nodes[name]) for stored, name in names.items()}
    write_arrays(path, np.arange(len(nodes)), properties, edges, {}, metadata)


def _assign_directory_names(columns: Iterable[str]) -> dict[str, str]:
    """Map a directory name to each of `columns`, valid and distinct on every file system."""
    names: dict[str, str] = {}
    taken = {"zarr.json"}
    for column in columns:
        stem = unicodedata.normalize("NFC", column)[:MAX_NAME_LENGTH]
        stem = re.sub(r'[/\\:*?"<>|\x00-\x1f]|^\.|[. ]$|^$', "_", stem)
        name = stem = f"_{stem}" if ntpath.isreserved(stem) else stem
        while name.casefold() in taken:
            name = f"{stem}_{len(taken)}" if name == stem else f"{name}_"
        taken.add(name.casefold())
        names[name] = column
    return names


def _encode_property(column: pd.Series) -> Any:
    missing = column.isna().to_numpy()
    if pd.api.types.is_numeric_dtype(column):
        dtype = getattr(column.dtype, "numpy_dtype", column.dtype)
        values = column.to_numpy(dtype, na_value=np.nan if dtype.kind == "f" else dtype.type(0))
    else:
        values = column.astype("str").fillna("").to_numpy().astype(str)
    return {"values": values, "missing": missing if missing.any() else None}
