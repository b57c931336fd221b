"""Link the rows of one movie's table by edges, preceding detections, or tracks and parents."""

import numpy as np
import pandas as pd

from napari_cellfate.common.errors import CellfateError
from napari_cellfate.io.tables.columns import normalise_column_name
from napari_cellfate.io.tracks import parents
from napari_cellfate.io.tracks.dialects.base import RawTracks
from napari_cellfate.io.tracks.roles import UnknownColumnsError
from napari_cellfate.io.tracks.to_table import with_merges
from napari_cellfate.movie.build import build_movie_from_links, movie_from_tracks, with_untracked
from napari_cellfate.movie.calibration import Calibration
from napari_cellfate.movie.labels import has_persistent_ids
from napari_cellfate.movie.movie import Movie

OBJECT_NUMBER_NAMES = ("id", "cell", "cellid", "cellnumber")
"""Names of a track column that may only number the objects of each frame."""


def link_detections(
    table: pd.DataFrame, columns: dict[str, pd.Series], tracks: RawTracks, calibration: Calibration
) -> Movie:
    """Build a movie from `table`, which has standard names, and the id `columns` by role."""
    name = tracks.name
    roles = [role for role in ("track", "parent", "id", "previous") if role in columns]
    ids = dict(
        zip(roles, parents.normalise_ids(*(columns[r] for r in roles), file=name), strict=True)
    )
    untracked = table[:0]
    if "track" in ids:
        is_tracked = ids["track"].notna().to_numpy() & ~parents.match_id(ids["track"], -1)
        if not is_tracked.all():
            table, untracked = table[is_tracked], table[~is_tracked]
            ids = {role: values[is_tracked] for role, values in ids.items()}
        is_integer = pd.api.types.is_integer_dtype(ids["track"])
        table = table.assign(track_id=ids["track"].to_numpy() if is_integer else ids["track"])
    if {"track", "parent", "id"} <= set(ids) and parents.is_parent_a_detection(
        ids["track"], ids["parent"], ids["id"]
    ):
        ids["previous"] = ids["parent"]
    if tracks.links is not None:
        own, *ends = parents.normalise_ids(
            columns["id"][table.index], *map(tracks.links.get, tracks.links)
        )
        if not (is_present := ends[0].isin(own) | ends[1].isin(own)).any():
            raise CellfateError(
                f"The edges beside {name} link none of its spots. Export both again."
            )
        source, target = (parents.find_rows(own, end[is_present], name) for end in ends)
        movie = build_movie_from_links(table, source, target, name=name, calibration=calibration)
    elif "previous" in ids:
        previous = ids["previous"]
        is_first = previous.isna().to_numpy() | parents.match_id(previous, -1)
        is_first |= parents.match_id(previous, 0) & ~parents.match_id(ids["id"], 0).any()
        source = parents.find_rows(ids["id"], previous[~is_first], name)
        target = np.flatnonzero(~is_first)
        movie = build_movie_from_links(table, source, target, name=name, calibration=calibration)
    else:
        if "parent" in ids and len(table):
            frame = pd.to_numeric(table["frame"], errors="coerce").to_numpy(float)
            table["parent_id"] = parents.mask_founder_parents(
                ids["track"], ids["parent"], frame, name
            )
        elif (inferred := parents.infer_parents_from_names(ids["track"])) is not None:
            table["parent_id"] = inferred
        movie = movie_from_tracks(table, name=name, calibration=calibration, graph=tracks.graph)
        if "parent_id" not in table and not tracks.graph and not tracks.settings.track_column:
            _check_track_ids(movie, str(columns["track"].name))
    return with_untracked(with_merges(movie), untracked)


def _check_track_ids(movie: Movie, column: str) -> None:
    """Raise `UnknownColumnsError` if `column` only numbers the objects of each frame."""
    if normalise_column_name(column) not in OBJECT_NUMBER_NAMES or len(movie.frames) < 3:
        return
    ids = movie.detections["track_id"].to_numpy()
    if not has_persistent_ids(movie.frame, ids, movie.positions, presumed=True):
        raise UnknownColumnsError(
            f"{movie.name}: the column '{column}' does not follow cells from frame to frame, so it "
            "is no track id. Link the masks (cellfate link), or name the column that holds the "
            "track (--track-column)."
        )
