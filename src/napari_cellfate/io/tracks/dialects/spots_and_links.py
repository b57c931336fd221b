"""TrackMate's and Mastodon's tables, in which a track is a family and links give the lineage."""

from dataclasses import replace
from pathlib import Path

from napari_cellfate.common.errors import CellfateError
from napari_cellfate.io.tables.columns import find_column, require_column
from napari_cellfate.io.tables.reader import is_table, read_table
from napari_cellfate.io.tracks.dialects.base import Dialect, RawTracks
from napari_cellfate.io.tracks.sidecars import find_sidecar_files


def list_link_tables(path: Path) -> list[Path]:
    """List the tables of links that are named like the table of spots at `path`."""
    words, replacements = ("allspots", "spots", "spot"), ("edges", "edge", "links", "link")
    return list(filter(is_table, find_sidecar_files(path, words, replacements)))


def prepare_trackmate(tracks: RawTracks) -> RawTracks:
    """Drop invisible spots and add the links."""
    if visibility := find_column(tracks.table, ["VISIBILITY"]):
        tracks = replace(tracks, table=tracks.table[tracks.table[visibility] != 0])
    remedy = "TrackMate's edges table beside it, with 'edges' for 'spots' in the name"
    return _add_links(tracks, "SPOT_{}_ID", ("TRACK_ID", "FRAME"), remedy)


def prepare_mastodon(tracks: RawTracks) -> RawTracks:
    """Add the links."""
    remedy = "Mastodon's Link table beside it, with 'Link' for 'Spot' in the name"
    return _add_links(tracks, "*{} spot id", ("Spot track ID", "Spot frame"), remedy)


def _add_links(tracks: RawTracks, template: str, keys: tuple[str, str], remedy: str) -> RawTracks:
    """Read the link columns named by `template`; without them, `keys` must identify a spot."""
    for file in tracks.sidecars:
        links = read_table(file)
        names = [template.format(end) for end in ("SOURCE", "TARGET")]
        return replace(tracks, links=links[[require_column(links, [n], file) for n in names]])
    columns = [find_column(tracks.table, [key]) for key in keys]
    is_single_movie = not find_column(tracks.table, ["movie"])
    if not all(columns) or (
        is_single_movie and tracks.table.dropna(subset=columns).duplicated(columns).any()
    ):
        raise CellfateError(
            f"{tracks.name}: mothers and daughters share a track id, so the links are needed too. "
            f"Export {remedy}, or open the tracker's XML file."
        )
    return tracks


TRACKMATE = Dialect(
    "TrackMate",
    ("ID", "TRACK_ID", "POSITION_X", "FRAME"),
    prepare=prepare_trackmate,
    list_sidecars=list_link_tables,
)
MASTODON = Dialect(
    "Mastodon",
    ("ID", "Spot frame", "Spot position X"),
    {
        "frame": ("Spot frame",),
        "track": ("Spot track ID", "ID"),
        **{axis: (f"Spot position {axis}",) for axis in "xyz"},
    },
    prepare=prepare_mastodon,
    list_sidecars=list_link_tables,
)
