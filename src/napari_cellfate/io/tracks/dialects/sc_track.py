"""SC-Track's table, in which track_id is the family and cell_id the cell."""

from dataclasses import replace

from napari_cellfate.io.tables.columns import find_column, require_column
from napari_cellfate.io.tracks.dialects.base import Dialect, RawTracks


def prepare_tracks(tracks: RawTracks) -> RawTracks:
    """Flag gap-filling rows, which repeat the outline of the cell's previous row."""
    table = tracks.table
    columns = [find_column(table, [f"mask_of_{axis}_points"]) for axis in "xy"]
    if not all(columns):
        return tracks
    cell, frame = (require_column(table, [name], tracks.name) for name in DIALECT.signature[:2])
    previous = table.sort_values(frame).groupby(cell)[columns].shift().reindex(table.index)
    is_dummy = (table[columns] == previous).all(axis=1)
    return replace(tracks, table=table.drop(columns=columns).assign(dummy=is_dummy))


DIALECT = Dialect(
    "SC-Track",
    ("cell_id", "frame_index", "track_id", "parent_id", "center_x", "center_y"),
    {"track": ("cell_id",)},
    prepare=prepare_tracks,
)
