"""Find the cells that touch, from their masks."""

from collections.abc import Iterable
from functools import partial

import numpy as np
import pandas as pd

from napari_cellfate.common.errors import CellfateError
from napari_cellfate.common.runner import Runner
from napari_cellfate.movie.movie import Movie


def find_touching_labels(mask: np.ndarray) -> np.ndarray:
    """Return (pairs, 2) labels of `mask`, smaller first, that are at most one pixel apart.

    Watershed and membrane segmentations leave a line of background between cells that touch.
    """
    contacts = []
    for axis in range(mask.ndim):
        planes = np.moveaxis(mask, axis, 0)
        for step in (1, 2):
            before, after = planes[:-step], planes[step:]
            touching = (before != after) & (before > 0) & (after > 0)
            if step == 2:
                touching &= planes[1:-1] == 0
            contacts.append(np.column_stack((before[touching], after[touching])))
    pairs = pd.DataFrame(np.sort(np.concatenate(contacts), axis=1))
    return pairs.drop_duplicates().to_numpy(np.int64)


def find_contacts(
    movie: Movie, frames: Iterable[int] | None = None, runner: Runner | None = None
) -> np.ndarray:
    """Return (pairs, 2) rows of `detections` whose masks touch in `frames` (by default, all).

    Untracked masks follow the detections: row `len(detections) + i` is row `i` of `untracked`.
    """
    if movie.masks is None or "label" not in movie.detections:
        raise CellfateError(
            f"{movie.name} has no masks, so contacts cannot be contacts. Add its masks, or "
            "define neighbours by distance."
        )
    requested = [f for f in (movie.frames if frames is None else frames) if f < movie.masks.frames]
    contacts = (
        (runner or Runner())
        .with_local_threads()
        .map(partial(_find_frame_contacts, movie), requested, "Finding contacts")
    )
    return np.concatenate([np.empty((0, 2), np.int64), *contacts])


def _find_frame_contacts(movie: Movie, frame: int) -> np.ndarray:
    assert movie.masks is not None
    rows = movie.get_rows_in_frame(frame)
    labels = movie.detections["label"].to_numpy()[rows]
    if movie.untracked is not None and "label" in movie.untracked:
        untracked_rows = np.flatnonzero(movie.untracked["frame"].to_numpy() == frame)
        rows = np.r_[rows, len(movie.detections) + untracked_rows]
        labels = np.r_[labels, movie.untracked["label"].to_numpy()[untracked_rows]]
    labels, first = np.unique(labels, return_index=True)
    pairs = find_touching_labels(movie.masks.read_frame(frame))
    pairs = pairs[np.isin(pairs, labels).all(axis=1)]
    return rows[first[np.searchsorted(labels, pairs)]]
