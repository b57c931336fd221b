"""Rows of the design matrix, in memory or, for a plate, on disk."""

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from pathlib import Path
from typing import NamedTuple

import numpy as np

GOLDEN_RATIO = (1 + 5**0.5) / 2
MEMORY_BUDGET = 600e6
"""Bytes of rows held in memory; further movies are stored on disk."""


class Rows(NamedTuple):
    x: np.ndarray
    """(rows, columns) float32, standardised; column 0 is the constant."""
    exposure: np.ndarray
    """Δt times the overall rate, so that a fitted rate of 1 is the average."""
    event: np.ndarray
    stratum: np.ndarray
    """Rows of one stratum (a movie, or a frame of one) share a baseline."""
    group: np.ndarray
    """Rows of one group (a lineage, as a rule) are folded and resampled together."""
    weight: np.ndarray
    """float32 factor on the row's log likelihood: 1, except under a marker delay."""
    segment: np.ndarray
    """Rows of one segment share their random effects."""

    def take_rows(self, indices: np.ndarray) -> Rows:
        return Rows(*(values[indices] for values in self))

    def thin_non_events(self, step: int) -> Rows:
        """Keep every event, and every `step`-th other row with `step` times its weight."""
        # The golden ratio's multiples are evenly spread, and alias with no length of track.
        phase = np.arange(len(self.event)) * GOLDEN_RATIO % 1
        rows = self.take_rows(np.flatnonzero(self.event | (phase < 1 / step)))
        return rows._replace(weight=np.where(rows.event, rows.weight, rows.weight * step))

    def with_rate_multipliers(self, factors: np.ndarray) -> Rows:
        """Return a copy whose exposure, and so rate, is multiplied by `factors[stratum]`."""
        return self._replace(exposure=self.exposure * factors[self.stratum])

    @classmethod
    def from_parts(cls, parts: Iterable[Rows]) -> Rows:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


class RowStore:
    """A sequence of one `Rows` per movie. Entries on disk are memory-mapped on access."""

    def __init__(self) -> None:
        self._items: list[Rows | Path] = []
        self._byte_count = 0
        self._factors: np.ndarray | None = None
        self._segment_factors: np.ndarray | None = None
        self._directory: tempfile.TemporaryDirectory[str] | None = None

    def append(self, rows: Rows) -> None:
        self._byte_count += sum(values.nbytes for values in rows)
        if self._byte_count <= MEMORY_BUDGET or not self._items:
            self._items.append(rows)
            return
        self._directory = self._directory or tempfile.TemporaryDirectory(prefix="cellfate-")
        stem = Path(self._directory.name, str(len(self._items)))
        for name, values in rows._asdict().items():
            np.save(f"{stem}-{name}.npy", values)
        self._items.append(stem)

    def select_movies(self, movies: Sequence[int]) -> RowStore:
        part = copy(self)
        part._items = [self._items[movie] for movie in movies]
        return part

    def with_rate_multipliers(self, factors: np.ndarray) -> RowStore:
        view = copy(self)
        view._factors = factors
        return view

    def thin_non_events(self, step: int) -> RowStore:
        """Return a store of each movie's `Rows.thin_non_events`, with the same multipliers."""
        unscaled, thinned = copy(self), RowStore()
        unscaled._factors = unscaled._segment_factors = None
        for rows in unscaled:
            thinned.append(rows.thin_non_events(step))
        thinned._factors, thinned._segment_factors = self._factors, self._segment_factors
        return thinned

    def with_segment_multipliers(self, factors: np.ndarray) -> RowStore:
        """Return a view in which each row's rate is multiplied by `factors[segment]`."""
        view = copy(self)
        view._segment_factors = factors
        return view

    def without_multipliers(self) -> RowStore:
        """Return a view of the rows as they were appended."""
        view = copy(self)
        view._factors = view._segment_factors = None
        return view

    def __len__(self) -> int:
        return len(self._items)

    def __getitem__(self, movie: int) -> Rows:
        rows = self._items[movie]
        if isinstance(rows, Path):
            # Copy-on-write maps count as writable arrays, and so need no second set of kernels.
            rows = Rows(*(np.asarray(np.load(f"{rows}-{name}.npy", "c")) for name in Rows._fields))
        if self._segment_factors is not None:
            rows = rows._replace(exposure=rows.exposure * self._segment_factors[rows.segment])
        return rows if self._factors is None else rows.with_rate_multipliers(self._factors)

    def __iter__(self) -> Iterator[Rows]:
        return map(self.__getitem__, range(len(self)))
