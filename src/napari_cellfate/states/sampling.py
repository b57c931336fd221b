"""A bounded sample of a marker's readings, which can be merged across movies.

The sample holds the readings with the smallest hashes of their own content. It therefore depends
neither on the order of the rows nor on how the lineages are distributed over movies.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce

import numpy as np
import pandas as pd

from napari_cellfate.movie.movie import Movie
from napari_cellfate.states.levels import MAX_VALUES

SAMPLE_SIZE = MAX_VALUES - 1
READING = np.dtype(
    [
        ("hash", np.uint64),
        *((name, float) for name in ("time", "value", "previous_time", "previous_value")),
        *((name, float) for name in ("paired_time", "paired_value")),
    ]
)
"""A reading, the same cell's previous reading (or NaN), and a random reading of that cell."""


@dataclass(frozen=True, eq=False)
class MarkerSample:
    readings: np.ndarray
    """At most `SAMPLE_SIZE` records of dtype `READING`, sorted by hash."""
    reading_count: int
    """The number of readings before sampling."""
    cell_count: int


def sample_marker(movie: Movie, values: np.ndarray) -> MarkerSample:
    """Sample the finite entries of `values`, which has one entry for each detection."""
    known = np.isfinite(values)
    values, time, cell = values[known], movie.time[known], movie.cell[known]
    content = pd.DataFrame({"value": values, "time": time, "x": movie.image_positions[known, -1]})
    hashes = pd.util.hash_pandas_object(content, index=False).to_numpy()
    rows = _select_smallest(hashes)
    first, stop = (np.searchsorted(cell, cell[rows], side) for side in ("left", "right"))
    paired = first + (hashes[rows] % (stop - first).astype(np.uint64)).astype(np.int64)
    previous = (np.where(rows > first, column[rows - 1], np.nan) for column in (time, values))
    columns = [hashes[rows], time[rows], values[rows], *previous, time[paired], values[paired]]
    readings = np.asarray(np.rec.fromarrays(columns, dtype=READING))
    return MarkerSample(readings, len(values), len(movie.cells))


def merge_samples(samples: Iterable[MarkerSample]) -> MarkerSample:
    """Return the sample of all the movies together, holding two samples in memory at a time."""
    return reduce(_merge_pair, samples)


def _merge_pair(first: MarkerSample, second: MarkerSample) -> MarkerSample:
    readings = np.concatenate((first.readings, second.readings))
    return MarkerSample(
        readings[_select_smallest(readings["hash"])],
        first.reading_count + second.reading_count,
        first.cell_count + second.cell_count,
    )


def _select_smallest(hashes: np.ndarray) -> np.ndarray:
    """Return the indices of the `SAMPLE_SIZE` smallest hashes, in ascending order of hash."""
    rows = np.argpartition(hashes, min(SAMPLE_SIZE, len(hashes)) - 1)[:SAMPLE_SIZE]
    return rows[np.argsort(hashes[rows])]
