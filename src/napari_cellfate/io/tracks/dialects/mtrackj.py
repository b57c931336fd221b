"""MTrackJ's table of points, in which track ids restart in each cluster."""

from dataclasses import replace

from napari_cellfate.io.tables.columns import find_column, require_column
from napari_cellfate.io.tracks.dialects.base import Dialect, RawTracks
from napari_cellfate.io.tracks.roles import SYNONYMS


def prepare_tracks(tracks: RawTracks) -> RawTracks:
    """Prefix the track and parent ids with the cluster id, if track ids repeat across clusters."""
    table = tracks.table
    cluster, track = find_column(table, ["CID"]), require_column(table, ["TID"], tracks.name)
    if not cluster or table.groupby(track)[cluster].nunique().max() == 1:
        return tracks
    prefix = table[cluster].convert_dtypes().astype("str") + "-"
    ids = {
        column: (prefix + table[column].convert_dtypes().astype("str")).mask(
            table[column].isin([0, -1])
        )
        for column in filter(None, [track, find_column(table, SYNONYMS["parent"])])
    }
    return replace(tracks, table=table.assign(**ids))


DIALECT = Dialect(
    "MTrackJ",
    ("TID", "PID"),
    {"track": ("TID",), "time": ("t", "tmin", "tsec")},
    prepare=prepare_tracks,
)
