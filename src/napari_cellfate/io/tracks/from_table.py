"""Convert a table of tracks, in any dialect, to movies."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from napari_cellfate.common.errors import CellfateError, format_list
from napari_cellfate.common.missing import is_missing
from napari_cellfate.io.settings import ReadSettings
from napari_cellfate.io.tables.columns import get_column_unit, normalise_column_name
from napari_cellfate.io.tracks import timing
from napari_cellfate.io.tracks.dialects.base import Dialect, RawTracks
from napari_cellfate.io.tracks.dialects.registry import (
    OWN_TRACKS,
    detect_dialect,
    is_feature_table,
    list_table_sidecars,
)
from napari_cellfate.io.tracks.dialects.track_list import add_listed_parents
from napari_cellfate.io.tracks.endings import apply_status_columns
from napari_cellfate.io.tracks.linking import link_detections
from napari_cellfate.io.tracks.metadata import TableMetadata
from napari_cellfate.io.tracks.roles import (
    UnknownColumnsError,
    assign_column_roles,
    find_missing_roles,
)
from napari_cellfate.io.tracks.splitting import format_level, split_movies
from napari_cellfate.io.tracks.unread_columns import find_lineage_columns, flag_unread_columns
from napari_cellfate.io.units import (
    convert_treatment_time,
    get_hours_per_unit,
    get_micrometres_per_unit,
    is_unit,
)
from napari_cellfate.movie.build import STRUCTURAL_COLUMNS
from napari_cellfate.movie.calibration import Calibration
from napari_cellfate.movie.movie import Movie
from napari_cellfate.movie.recalibrate import add_notes, recalibrated

FEATURE_TABLE_NOTE = "This is a table of features, which holds no lineage. Open the tracks instead."


def movies_from_table(
    table: pd.DataFrame,
    settings: ReadSettings | None = None,
    *,
    name: str = "movie",
    path: Path | None = None,
) -> list[Movie]:
    """Convert a table of tracks to movies, as `read_movies` converts a file.

    Parameters
    ----------
    table : pandas.DataFrame
        One row per detection, in a plain or a tracker's layout.
    settings : ReadSettings, optional
        Column names, units and calibration.
    name : str
        The name of a movie that the table does not name.
    path : Path, optional
        The table's file. If given, the tracker's sidecar files are read too.

    Returns
    -------
    list of Movie
        The movies, in the order of their first rows.

    Raises
    ------
    CellfateError
        If a required column is missing, a value is invalid, or the table is ambiguous.
    """
    settings, movies = settings or ReadSettings(), []
    for movie in build_table_movies(table, settings, name, path):
        movie = flag_unread_columns(apply_status_columns(movie, settings), settings)
        calibrated = recalibrated(
            movie, settings.pixel_size, settings.frame_interval, settings.z_step
        )
        movies.append(replace(calibrated, treatment_time=movie.treatment_time))
    return movies


def build_table_movies(
    table: pd.DataFrame, settings: ReadSettings, name: str, path: Path | None
) -> list[Movie]:
    """Build the movies in `table`, before the steps that all formats share."""
    dialect, file = detect_dialect(table), str(path or name)
    sidecars = tuple(dialect.list_sidecars(path)) if path else ()
    tracks = dialect.prepare(RawTracks(_mask_missing_tokens(table), file, settings, path, sidecars))
    if is_feature_table(table):
        tracks = replace(tracks, notes=(FEATURE_TABLE_NOTE,), unread_columns={"cell_id": "parent"})
    roles = assign_column_roles(tracks.table, dialect.columns, settings, file)
    if missing := find_missing_roles(roles):
        raise UnknownColumnsError(
            f"{file} has no column for {format_list(missing)}. Its columns are: "
            f"{format_list(tracks.table.columns, 30)}. Say which to use "
            f"({', '.join(f'--{role}-column' for role in missing)})."
        )
    if tracks.table.empty:
        raise CellfateError(f"{file} has a header but no rows. Export it again with its tracks.")
    tracks = _renumber_frames(_drop_gap_rows(tracks, roles), roles, dialect)
    has_lineage = tracks.graph or tracks.links is not None or {"parent", "previous"} & set(roles)
    if not has_lineage and not settings.parent_column:
        tracks = add_listed_parents(tracks, roles)
    is_final = dialect is OWN_TRACKS and "movie" in roles
    parts = split_movies(tracks.table, roles, settings.movie_column, is_final, file)
    if len(parts) > 1 and (tracks.graph or tracks.links is not None):
        raise CellfateError(
            f"{file} holds several movies, but the file of links beside it does not say to which "
            "each link belongs. Save each movie in its own files."
        )
    inputs = tuple(list_table_sidecars(path, dialect)) if path else ()
    movies = []
    for label, rows in parts.items():
        location = f"{file} (movie {label})" if len(parts) > 1 else file
        part = replace(tracks, table=rows.reset_index(drop=True), name=location)
        movies.append(
            replace(_build_movie(part, roles, dialect), name=label or name, sidecars=inputs)
        )
    return movies


def _copy_table(table: pd.DataFrame) -> pd.DataFrame:
    """Copy `table`, deeply if it is wide: pandas warns of insertions into over 100 blocks."""
    return table.copy(deep=table.shape[1] > 90)


def _mask_missing_tokens(table: pd.DataFrame) -> pd.DataFrame:
    """Return a copy of `table` with nulls for the missing-value tokens in its text columns."""
    table = _copy_table(table)
    for column in table.select_dtypes(exclude=["number", "bool"]):
        if table[column].dtype != object or pd.api.types.infer_dtype(table[column]) == "string":
            table[column] = table[column].mask(is_missing(table[column]))
    return table


def _drop_gap_rows(tracks: RawTracks, roles: dict[str, str]) -> RawTracks:
    table = tracks.table
    is_gap = table[roles["x"]].isna() & table[roles["y"]].isna()
    if "gap_filling" in roles:
        is_gap |= table[roles["gap_filling"]].isin([1, "True", "true", "TRUE"])
    if not is_gap.any():
        return tracks
    note = f"{is_gap.sum():,} gap-filling points, or rows with no position, were left out."
    return replace(tracks, table=table[~is_gap], notes=(*tracks.notes, note))


def _get_hours_per_time_unit(tracks: RawTracks, roles: dict[str, str]) -> float | None:
    if "time" not in roles:
        return None
    unit = get_column_unit(tracks.table, roles["time"]) or tracks.settings.time_unit
    return get_hours_per_unit(unit or normalise_column_name(roles["time"]).removeprefix("t"))


def _renumber_frames(tracks: RawTracks, roles: dict[str, str], dialect: Dialect) -> RawTracks:
    """Apply `frame_step`, which is required if the frame column may be a time without a unit."""
    column, step = roles.get("frame") or roles["time"], tracks.settings.frame_step
    is_timed = _get_hours_per_time_unit(tracks, roles) is not None
    is_frame = "frame" in roles or (not is_timed and column.casefold() in ("t", "slice"))
    if not is_frame or (not step and (is_timed or dialect.has_frame_indices)):
        return tracks
    frames = timing.apply_frame_step(tracks.table[column], step, tracks.name)
    return replace(tracks, table=tracks.table.assign(**{column: frames}))


def _build_movie(tracks: RawTracks, roles: dict[str, str], dialect: Dialect) -> Movie:
    table, settings, name = tracks.table, tracks.settings, tracks.name
    columns = {role: table[column] for role, column in roles.items()}
    metadata = TableMetadata(table, roles, name)
    frame, time, note = timing.resolve_frames_and_times(
        columns.get("frame"), columns.get("time"), _get_hours_per_time_unit(tracks, roles), name
    )
    if pd.api.types.is_numeric_dtype(frame) and frame.min() >= dialect.first_frame:
        frame = frame - dialect.first_frame
    positions, calibration = _calibrate_positions(columns, metadata, settings)
    standard = {"frame": frame, "time": time, **positions, "ending": columns.get("ending")}
    standard = {key: values for key, values in standard.items() if values is not None}

    # A column stays a measurement unless its role consumes it.
    kept_roles = {"id", "attached"} | {r for r in metadata.levels if len(metadata.levels[r]) > 1}
    kept_roles |= {"time"} if "frame" in roles and time is None else set()
    kept_roles |= set() if is_unit(str(metadata.get_value("unit"))) else {"unit"}
    kept_roles |= set() if calibration.frame_interval else {"interval"}
    measurements = table.drop(columns=[roles[role] for role in roles.keys() - kept_roles])
    measurements = measurements.rename(columns={c: f"{c} (file)" for c in STRUCTURAL_COLUMNS})
    detections = _copy_table(pd.concat([pd.DataFrame(standard), measurements], axis=1))
    movie = link_detections(detections, columns, tracks, calibration)
    if "attached" in roles:
        is_attached = movie.measurements[roles["attached"]].to_numpy()[movie.first_rows]
        movie = replace(movie, cells=movie.cells.assign(excluded=is_attached))
    if "frame" not in roles and (note or time is not None):
        _check_inferred_frames(movie, roles["time"])
    if dialect is not OWN_TRACKS and not settings.frame_interval and not settings.time_unit:
        movie = timing.discard_default_interval(movie)

    start = metadata.get_number("treatment_time", -np.inf)
    if start is not None:
        interval = settings.frame_interval or movie.calibration.frame_interval
        start = convert_treatment_time(start, metadata.get_unit("treatment_time"), interval, name)
    condition, replicate = (
        None if (value := metadata.get_value(role)) is None else format_level(value)
        for role in ("condition", "replicate")
    )
    is_linked = tracks.links is not None or "previous" in roles
    movie = replace(
        movie,
        treatment_time=start,
        condition=condition,
        replicate=replicate,
        unread_columns=tracks.unread_columns | ({} if is_linked else find_lineage_columns(movie)),
    )
    return add_notes(movie, *tracks.notes, *filter(None, [note]))


def _calibrate_positions(
    columns: dict[str, pd.Series], metadata: TableMetadata, settings: ReadSettings
) -> tuple[dict[str, pd.Series], Calibration]:
    """Return the position columns, in µm if their unit or pixel size is known."""
    default_unit = settings.position_unit or metadata.get_unit("x") or metadata.get_value("unit")
    is_physical = get_micrometres_per_unit(default_unit) is not None
    sizes = {axis: metadata.get_pixel_size(axis) for axis in "zyx"}
    pixel_size = tuple(filter(None, sizes.values())) if sizes["y"] and sizes["x"] else None
    positions = {}
    for axis in filter(columns.__contains__, "zyx"):
        unit = settings.position_unit or metadata.get_unit(axis) or default_unit
        factor = get_micrometres_per_unit(unit)
        if pixel_size and not factor:
            factor = sizes[axis] or pixel_size[0]
        is_scaled = factor and pd.api.types.is_numeric_dtype(columns[axis])
        if axis != "z" or columns[axis].notna().any():
            positions[axis] = columns[axis] * factor if is_scaled else columns[axis]
    interval = metadata.get_frame_interval(settings.time_unit)
    return positions, Calibration("µm" if pixel_size or is_physical else "px", pixel_size, interval)


def _check_inferred_frames(movie: Movie, time_column: str) -> None:
    """Refuse frames inferred from times if tracks typically skip frames."""
    steps = np.diff(movie.frame)[np.diff(movie.cell) == 0]
    if len(steps) and np.median(steps) > 1:
        raise CellfateError(
            f"{movie.name}: the cells of one frame differ in '{time_column}', so the frames cannot "
            "be inferred from it. Add a column of frame numbers."
        )
