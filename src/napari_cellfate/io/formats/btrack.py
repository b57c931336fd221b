"""btrack's HDF5 files."""

import operator
import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from napari_cellfate.common.errors import CellfateError
from napari_cellfate.common.runner import Runner
from napari_cellfate.io.paths import translate_read_errors
from napari_cellfate.io.settings import ReadSettings
from napari_cellfate.movie.build import STRUCTURAL_COLUMNS, movie_from_tracks, with_untracked
from napari_cellfate.movie.movie import Movie
from napari_cellfate.movie.recalibrate import add_notes

FATES = {0: "lost", 5: "died", 20: "left"}
"""btrack's codes for a false positive, for apoptosis and for an ending at the border."""
FILTER_PATTERN = re.compile(r"(\w+)([<>]=?|==)(\d+)")
"""The part of a filter expression that btrack evaluates: it ignores any decimal places."""
COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    "==": operator.eq,
    ">=": operator.ge,
    ">": operator.gt,
}


def is_btrack(path: Path) -> bool:
    """Return whether `path` is an HDF5 file with btrack's group of objects."""
    if path.suffix.lower() not in (".h5", ".hdf5", ".hdf"):
        return False
    import h5py

    if not h5py.is_hdf5(path):
        return False
    with translate_read_errors(path, "an HDF5 file"), h5py.File(path) as file:
        return "objects" in file


def read_btrack(path: Path, settings: ReadSettings, runner: Runner) -> list[Movie]:
    """Read the tracks of every object type in `path` as one movie."""
    import h5py

    tracked: list[pd.DataFrame] = []
    untracked, dummy_count, notes = [], 0, []
    with translate_read_errors(path, "a btrack file"), h5py.File(path) as file:
        if not file.get("tracks"):
            raise CellfateError(
                f"{path} holds objects but no tracks. Run the tracker and export them."
            )
        for kind, group in file["objects"].items():
            objects = _read_objects(group)
            if kind in file["tracks"]:
                if expression := file["tracks"][kind].attrs.get("f_expr"):
                    # The tracks index the objects that pass the filter.
                    passes = _evaluate_filter(expression, group, path)
                    objects = objects[passes].reset_index(drop=True)
                    notes.append(
                        f"Objects that fail {expression} were left out: {np.sum(~passes):,}."
                    )
                # Each type of object numbers its tracks from 1.
                offset = max((part["track_id"].max() for part in tracked), default=0)
                links = _read_links(file["tracks"][kind], offset)
                detected = links[links.index >= 0]
                dummy_count += len(links) - len(detected)
                part = objects.loc[detected.index].assign(
                    **{c: detected[c].to_numpy() for c in detected}
                )
                tracked.append(part.assign(object_type=kind) if len(file["tracks"]) > 1 else part)
                objects = objects.drop(detected.index)
            untracked.append(objects)
    movie = with_untracked(
        movie_from_tracks(pd.concat(tracked), name=str(path)), pd.concat(untracked)
    )
    if dummy_count:
        notes.append(f"{dummy_count:,} gap-filling points were left out.")
    return [add_notes(movie, *notes)]


def _evaluate_filter(expression: str, group: Any, path: Path) -> np.ndarray:
    """Flag the objects in `group` that pass an `expression` such as "area>100"."""
    match = FILTER_PATTERN.match(expression)
    values = match and group.get(f"properties/{match[1]}", group.get(match[1]))
    if match is None or values is None:
        raise CellfateError(
            f"{path} was tracked with the filter '{expression}', which cannot be evaluated on its "
            "objects. Export the tracks as a table."
        )
    return np.ravel(COMPARISONS[match[2]](values[:], int(match[3])))


def _read_objects(group: Any) -> pd.DataFrame:
    objects = pd.DataFrame(group["coords"][:, :4], columns=["frame", "x", "y", "z"])
    if "labels" in group:
        objects["state"] = group["labels"][:, 0].astype(np.int64)
    for name, values in group.get("properties", {}).items():
        if values.shape == (len(objects),) and name not in STRUCTURAL_COLUMNS:
            objects[name] = values[:]
    return objects


def _read_links(group: Any, offset: int) -> pd.DataFrame:
    """Tabulate each step of each track, indexed by its object; negative for a gap-filling point."""
    spans = group["map"][:].astype(np.int64)
    track, _, _, parent = group["LBEPR"][:, :4].T.astype(np.int64)
    tracks = pd.DataFrame(
        {
            "track_id": track + offset,
            "parent_id": np.where((parent == track) | (parent <= 0), np.nan, parent + offset),
            "ending": pd.Series(group["fates"][:]).map(FATES) if "fates" in group else None,
        }
    )
    steps = np.concatenate([np.arange(*span) for span in spans])
    rows = tracks.take(np.repeat(np.arange(len(spans)), spans[:, 1] - spans[:, 0]))
    return rows.set_axis(group["tracks"][:][steps])
