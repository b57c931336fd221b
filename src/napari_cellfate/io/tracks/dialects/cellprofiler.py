"""CellProfiler's objects, each of which names its parent by image and object number."""

from dataclasses import replace

import pandas as pd

from napari_cellfate.common.errors import CellfateError
from napari_cellfate.io.tables.columns import find_column, require_column
from napari_cellfate.io.tracks.dialects.base import Dialect, RawTracks


def prepare_tracks(tracks: RawTracks) -> RawTracks:
    """Add the columns `frame`, `id`, `previous` and perhaps `movie`, and rename the axes."""
    table, name = tracks.table, tracks.name
    parent = require_column(table, ["*TrackObjects_ParentObjectNumber*"], name)
    prefix = parent.partition("TrackObjects")[0]
    number = require_column(table, [f"{prefix}Number_Object_Number", "*ObjectNumber"], name)
    if not find_column(table, ["*Location_Center_X", "*AreaShape_Center_X"]):
        raise CellfateError(
            f"{name} holds CellProfiler's links but no positions. Export the objects again with "
            "Location_Center_X and Location_Center_Y."
        )
    group_names, index_names = ["*Group_Number"], ["*Group_Index", "groupInd"]
    group = find_column(table, group_names)
    group_index = find_column(table, index_names) if group else None
    parent_image_column = None
    if image_column := find_column(table, ["ImageNumber"]):
        image = table[image_column]
        parent_image_column = find_column(table, [f"{prefix}TrackObjects_ParentImageNumber*"])
    else:
        keys = [require_column(table, names, name) for names in (group_names, index_names)]
        image = table.groupby(keys).ngroup() + 1
    has_parent = table[parent] > 0
    parent_image = table[parent_image_column] if parent_image_column else image - 1
    if group or tracks.settings.movie_column:
        movie = table[group] if group else pd.Series(1, table.index)
    else:
        movie = _infer_movie_numbers(image, parent_image.where(has_parent, image))
        if movie.max() > 1:
            note = (
                "The table has no Group_Number, so a new movie starts wherever no link crosses "
                f"from one image to a later one: {movie.max()} movies. It can also be read as one "
                "movie (--movie-column none)."
            )
            tracks = replace(tracks, notes=(note,))
    # Image numbers count from 1, and continue from one movie to the next.
    first_image = image.groupby(movie).transform("min").mask(movie == 1, 1)
    stride = table[number].max() + 1
    columns = {
        "frame": table[group_index] - 1 if group_index else image - first_image,
        "id": image * stride + table[number],
        "previous": (parent_image * stride + table[parent]).where(has_parent),
    }
    if movie.nunique() > 1:
        columns["movie"] = movie
    consumed = [parent, parent_image_column, *columns]
    table = table.drop(columns=consumed, errors="ignore").assign(**columns)
    for axis in "xyz":
        names = [f"{prefix}Location_Center_{axis}", f"{prefix}*_Center_{axis}", f"*_Center_{axis}"]
        if column := find_column(table, names):
            table = table.rename(columns={column: axis})
    return replace(tracks, table=table)


def _infer_movie_numbers(image: pd.Series, parent_image: pd.Series) -> pd.Series:
    """Return the index, from 1, of the run of linked images that holds each row."""
    earliest_parent = parent_image.groupby(image).min()[::-1].cummin()[::-1]
    return image.map((earliest_parent == earliest_parent.index).cumsum())


DIALECT = Dialect(
    "CellProfiler",
    ("*TrackObjects_ParentObjectNumber*",),
    {"track": (), "parent": (), "time": (), "previous": ("previous",)},
    prepare=prepare_tracks,
)
