"""The declaration of one tracker's table layout."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from napari_cellfate.io.settings import ReadSettings


@dataclass(frozen=True, eq=False)
class RawTracks:
    """A track table with what its sidecar files add, before columns are assigned to roles."""

    table: pd.DataFrame
    name: str
    """The path or name of the table, for messages."""
    settings: ReadSettings
    path: Path | None = None
    sidecars: tuple[Path, ...] = ()
    links: pd.DataFrame | None = None
    """Two columns with the ids of linked detections."""
    graph: dict[Any, list[Any]] = field(default_factory=dict)
    """Maps a track id to the ids of its parents."""
    notes: tuple[str, ...] = ()
    unread_columns: dict[str, str] = field(default_factory=dict)
    """As in `Movie`, for columns that the dialect could read only in part."""


@dataclass(frozen=True)
class Dialect:
    """A table layout, identified by its column names."""

    name: str
    signature: tuple[str, ...]
    """The columns that must all be present."""
    columns: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """Maps a role to the names that replace its `SYNONYMS`. The role `previous` holds the id of
    the preceding detection, and the column in the role `unused` is dropped."""
    first_frame: int = 0
    has_frame_indices: bool = True
    """Whether the frame column is known to count images, so that skipped values are gaps."""
    prepare: Callable[[RawTracks], RawTracks] = lambda tracks: tracks
    """Adds what the tracker writes to its sidecar files, or leaves implicit."""
    list_sidecars: Callable[[Path], list[Path]] = lambda path: []
