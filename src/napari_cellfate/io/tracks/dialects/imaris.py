"""Imaris's statistics, which are exported as one file each."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from napari_cellfate.common.errors import CellfateError, format_list
from napari_cellfate.io.paths import list_visible_entries
from napari_cellfate.io.tables.columns import find_column, require_column
from napari_cellfate.io.tables.reader import is_table, read_table
from napari_cellfate.io.tracks.dialects.base import Dialect, RawTracks


def list_sidecars(path: Path) -> list[Path]:
    """List the per-detection statistics that have the same prefix as the Position file `path`."""
    prefix, separator, _ = path.name.rpartition("Position")
    files = list_visible_entries(path.parent) if separator else []
    prefixes = {f.name.rpartition("Position")[0] for f in files if f.stem.endswith("_Position")}
    excluded = [other for other in prefixes if len(other) > len(prefix)]
    excluded += [f"{prefix}Track", f"{prefix}Overall"]
    return [
        file
        for file in filter(is_table, files)
        if file != path and file.name.startswith(prefix) and not file.name.startswith((*excluded,))
    ]


def prepare_tracks(tracks: RawTracks) -> RawTracks:
    """Join the statistics to the positions by `ID`."""
    table = tracks.table
    if not find_column(table, ["Position X"]):
        raise CellfateError(
            f"{tracks.name} holds an Imaris statistic without positions. Open the file whose name "
            "ends in Position; the statistics beside it are read with it."
        )
    prefix = Path(tracks.name).name.rpartition("Position")[0]
    ids, columns, unreadable = table[require_column(table, ["ID"], tracks.name)], {}, []
    for file in tracks.sidecars:
        try:
            statistic = read_table(file)
        except CellfateError:
            unreadable.append(file.name)
            continue
        if {"ID", "Unit"} <= set(statistic) and statistic["ID"].is_unique:
            values = statistic.set_index("ID").loc[:, :"Unit"].iloc[:, :-1]
            title = file.stem.removeprefix(prefix).replace("_", " ")
            for column in values:
                name = title if values.shape[1] == 1 else column
                if name == "Time":
                    name = f"elapsed time [{statistic['Unit'].iloc[0]}]"
                if name not in table:
                    columns[name] = ids.map(values[column])
    note = f"These statistics could not be read: {format_list(unreadable)}."
    table = pd.concat([table, pd.DataFrame(columns)], axis=1)
    return replace(tracks, table=table, notes=(note,) if unreadable else ())


DIALECT = Dialect(
    "Imaris",
    ("TrackID", "ID", "Unit", "Category"),
    {"frame": ("Time Index", "Time", "Birth"), "time": ("elapsed time",)},
    first_frame=1,
    prepare=prepare_tracks,
    list_sidecars=list_sidecars,
)
