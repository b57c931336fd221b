"""Convert movies to a plain track table, with the calibration in extra columns."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from napari_cellfate.io.tables.columns import find_column, normalise_column_name
from napari_cellfate.io.tracks.parents import normalise_ids
from napari_cellfate.io.tracks.splitting import GROUP_COLUMNS
from napari_cellfate.movie.movie import Movie
from napari_cellfate.movie.states import normalise_state_name

STATED_ENDINGS = ("died", "lost", "left", "merged")
MERGE_COLUMNS = ("merges_into_track", "merges_into_frame")


def build_node_table(movie: Movie) -> pd.DataFrame:
    """Return one row per detection, in the order of `movie`, and then one per untracked spot."""
    cells = movie.cells
    ids = cells["id"].convert_dtypes()
    table = pd.DataFrame(
        {
            "frame": movie.frame,
            "track_id": ids.array.take(movie.cell),
            "parent_id": ids.array.take(cells["mother"].to_numpy()[movie.cell], allow_fill=True),
            **{axis: movie.detections[axis] for axis in movie.axes[::-1]},
            "time": movie.time,
        }
    )
    measurements = movie.measurements
    if movie.states is not None:
        table["state"] = movie.states.to_categorical()
        if "state" in measurements and _has_same_states(measurements["state"], table["state"]):
            measurements = measurements.drop(columns="state")
    if (stated := cells["ending"].isin(STATED_ENDINGS)).any():
        table["ending"] = cells["ending"].where(stated).array.take(movie.cell)
    if cells["excluded"].any():
        table["excluded"] = cells["excluded"].to_numpy()[movie.cell]
    table = _join_columns(table, measurements)
    if movie.untracked is None:
        return table
    spots = movie.untracked[["frame", *movie.axes]]
    times = table.groupby("frame")["time"].first()
    spots = spots.assign(time=np.interp(spots["frame"], times.index, times))
    integer_columns = [
        name for name in table if table[name].dtype.kind in "iub" and name != "frame"
    ]
    table[integer_columns] = table[integer_columns].convert_dtypes()
    return pd.concat([table, spots], ignore_index=True)


def track_table(movies: Movie | Sequence[Movie]) -> pd.DataFrame:
    """Convert movies to a table that `read_movies` reads back without loss.

    Parameters
    ----------
    movies : Movie or sequence of Movie
        The movies. Several are distinguished by a `movie` column.

    Returns
    -------
    pandas.DataFrame
        One row per detection or untracked spot, with the lineage, states, exclusions,
        measurements, calibration and groups.
    """
    if isinstance(movies, Movie) or len(movies) == 1:
        movies = [movies] if isinstance(movies, Movie) else movies
        # A `movie` column states that a measurement such as `site` does not separate movies.
        if not find_column(movies[0].measurements, GROUP_COLUMNS):
            return _build_calibrated_table(movies[0])
    names = [movie.name for movie in movies]
    if len(set(names)) < len(names):
        names = [f"{name} {number + 1}" for number, name in enumerate(names)]
    tables = [
        _join_columns(pd.DataFrame({"movie": name}, table.index), table)
        for name, table in zip(names, map(_build_calibrated_table, movies), strict=True)
    ]
    return pd.concat(tables, ignore_index=True)


def with_merges(movie: Movie) -> Movie:
    """Return `movie` with the merges that `track_table` saved in `MERGE_COLUMNS`."""
    if not set(MERGE_COLUMNS) <= set(movie.measurements):
        return movie
    saved = movie.measurements[list(MERGE_COLUMNS)].dropna()
    own, requested = normalise_ids(movie.detections["track_id"], saved[MERGE_COLUMNS[0]])
    keys = pd.MultiIndex.from_arrays([own, movie.frame])
    target = keys.get_indexer(pd.MultiIndex.from_arrays([requested, saved[MERGE_COLUMNS[1]]]))
    merges = np.column_stack([saved.index, target])[target >= 0]
    return replace(
        movie, merges=merges, measurements=movie.measurements.drop(columns=list(MERGE_COLUMNS))
    )


def _build_calibrated_table(movie: Movie) -> pd.DataFrame:
    table, calibration = build_node_table(movie), movie.calibration
    time = table.pop("time")
    added = pd.DataFrame(index=table.index)
    if len(movie.merges):
        source, target = movie.merges[np.unique(movie.merges[:, 0], return_index=True)[1]].T
        for name, column in zip(MERGE_COLUMNS, ("track_id", "frame"), strict=True):
            added[name] = table[column].convert_dtypes().take(target).set_axis(source)
    if calibration.frame_interval and not np.allclose(
        time, table["frame"] * calibration.frame_step
    ):
        added["time_h"] = time
    sizes = zip("xyz", (calibration.pixel_size or ())[::-1], strict=False)
    metadata = {
        "position_unit": "um" if calibration.length_unit == "µm" else "px",
        **{f"pixel_size_{axis}_um": size for axis, size in sizes},
        "frame_interval_h": calibration.frame_interval,
        "condition": movie.condition,
        "replicate": movie.replicate,
        "treatment_time": movie.treatment_time,
    }
    added = added.assign(**{name: value for name, value in metadata.items() if value is not None})
    both = _join_columns(added, table)
    return both[[*both.columns[added.shape[1] :], *added]]


def _join_columns(primary: pd.DataFrame, secondary: pd.DataFrame) -> pd.DataFrame:
    """Concatenate columns, adding " (file)" to names in `secondary` that `primary` has too."""
    reserved = {normalise_column_name(name) for name in primary}
    names = {}
    for name in secondary:
        names[name] = name
        while normalise_column_name(names[name]) in reserved or (
            names[name] != name and names[name] in secondary
        ):
            names[name] += " (file)"
    return pd.concat([primary, secondary.rename(columns=names)], axis=1)


def _has_same_states(column: pd.Series, states: pd.Series) -> bool:
    pairs = pd.DataFrame({"read": column, "called": states}).drop_duplicates()
    return all(
        normalise_state_name(read) == normalise_state_name(called)
        for read, called in pairs.to_numpy()
    )
