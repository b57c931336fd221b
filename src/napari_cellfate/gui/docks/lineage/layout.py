"""The position of each cell in the lineage tree, and the tree's line segments. Free of Qt."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from napari_cellfate.movie.movie import Movie

LINEAGE_GAP = 0.5
MAX_CELLS = 2500
MAX_SEGMENTS = 8000
"""A view with more cells or segments is subsampled, since a screen cannot resolve them."""


@dataclass(frozen=True, eq=False)
class TreeLayout:
    """Time runs along x. Each leaf has its own y, and a mother has the mean of her daughters'."""

    movie: Movie
    y: np.ndarray
    """(cells,): the vertical position of each cell, in lines."""
    extent: np.ndarray
    """(cells, 2): the range of y that a cell and its descendants occupy."""
    end_times: np.ndarray
    """(detections,): the time of the following detection, where its segment ends."""
    times: np.ndarray
    """The time of each of the movie's `frames`."""

    @classmethod
    def from_movie(cls, movie: Movie) -> Self:
        mother, generation = (movie.cells[name].to_numpy() for name in ("mother", "generation"))
        daughters = movie.cells["daughters"].to_numpy()
        order = np.lexsort((mother, generation))
        founders, *later = np.split(order, np.flatnonzero(np.diff(generation[order])) + 1)
        lines = (daughters == 0).astype(float)
        for cells in reversed(later):
            np.add.at(lines, mother[cells], lines[cells])
        top = np.zeros(len(mother))
        top[founders] = np.cumsum(lines[founders] + LINEAGE_GAP) - lines[founders] - LINEAGE_GAP
        for cells in later:
            before = np.cumsum(lines[cells]) - lines[cells]
            first_sibling = np.searchsorted(mother[cells], mother[cells])
            top[cells] = top[mother[cells]] + before - before[first_sibling]
        y = np.where(daughters == 0, top + 0.5, 0.0)
        for cells in reversed(later):
            np.add.at(y, mother[cells], y[cells] / daughters[mother[cells]])

        end_times = movie.time + movie.calibration.frame_step
        follows = movie.previous >= 0
        end_times[movie.previous[follows]] = movie.time[follows]
        times = movie.time[[movie.get_rows_in_frame(frame)[0] for frame in movie.frames]]
        return cls(movie, y, np.column_stack((top, top + lines)), end_times, times)

    def with_lineages(self, cells: np.ndarray) -> Self:
        """Return a layout in which the whole lineages `cells` are adjacent and start at y = 0."""
        lineage = self.movie.cells["lineage"].to_numpy()
        founders = np.unique(lineage[cells])
        top, bottom = self.extent[founders].T
        heights = bottom - top + LINEAGE_GAP
        shift = np.zeros(len(lineage))
        shift[founders] = np.cumsum(heights) - heights - top
        return replace(self, y=self.y + shift[lineage], extent=self.extent + shift[lineage, None])

    def get_time(self, frame: int) -> float:
        return float(np.interp(frame, self.movie.frames, self.times))

    def find_frame(self, time: float) -> int:
        return int(self.movie.frames[np.abs(self.times - time).argmin()])

    def find_cells_between(self, low: float, high: float) -> np.ndarray:
        """Return the cells whose subtree overlaps the range of y from `low` to `high`."""
        cells = np.flatnonzero((self.extent[:, 1] >= low) & (self.extent[:, 0] <= high))
        if len(cells) > MAX_CELLS:
            # The largest families give the tree its shape.
            sizes = self.extent[cells, 1] - self.extent[cells, 0] + cells * 0.618 % 1
            cells = cells[np.argpartition(-sizes, MAX_CELLS)[:MAX_CELLS]]
        return cells

    def build_branches(
        self, cells: np.ndarray, codes: np.ndarray, *, subsample: bool = True
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return a segment for each run of equal `codes` in `cells`, and each segment's code.

        The segments have the shape (segments, 2, 2): two ends, each with x and y.
        """
        movie = self.movie
        first, counts = movie.first_rows[cells], (movie.last_rows - movie.first_rows + 1)[cells]
        age = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
        rows = np.repeat(first, counts) + age
        starts = (age == 0) | (codes[rows] != codes[rows - 1])
        if subsample and (stride := np.count_nonzero(starts) // MAX_SEGMENTS) > 0:
            starts = (age == 0) | (starts & (np.cumsum(starts) % (stride + 1) == 0))
        begin, end = rows[starts], rows[np.roll(starts, -1)]
        y = self.y[movie.cell[begin]]
        return _stack_segments(movie.time[begin], y, self.end_times[end], y), codes[begin]

    def build_lifespans(self, cells: np.ndarray) -> np.ndarray:
        """Return one segment for each of `cells`, from its first detection to its end."""
        born, ends = self.movie.time[self.movie.first_rows[cells]], self.movie.last_rows[cells]
        return _stack_segments(born, self.y[cells], self.end_times[ends], self.y[cells])

    def build_forks(self, cells: np.ndarray) -> np.ndarray:
        """Return the segments that join each of `cells` to its mother."""
        mothers = self.movie.cells["mother"].to_numpy()[cells]
        cells, mothers = cells[mothers >= 0], mothers[mothers >= 0]
        divided = self.end_times[self.movie.last_rows[mothers]]
        born = self.movie.time[self.movie.first_rows[cells]]
        return _stack_segments(divided, self.y[mothers], born, self.y[cells])

    def locate_detections(self, rows: np.ndarray | None, cells: np.ndarray) -> np.ndarray:
        """Return the (points, 2) time and y of those of the detections `rows` in `cells`."""
        rows = np.empty(0, int) if rows is None else rows[np.isin(self.movie.cell[rows], cells)]
        return np.column_stack((self.movie.time[rows], self.y[self.movie.cell[rows]]))

    def find_row(self, time: float, y: float, tolerance: float) -> int | None:
        """Return the row of the detection drawn at `time` within `tolerance` of `y`, if any."""
        movie = self.movie
        alive = (movie.time[movie.first_rows] <= time) & (time <= self.end_times[movie.last_rows])
        distance = np.where(alive, np.abs(self.y - y), np.inf)
        if distance[cell := int(distance.argmin())] > tolerance:
            return None
        first, last = movie.first_rows[cell], movie.last_rows[cell]
        return int(first + np.searchsorted(movie.time[first : last + 1], time, "right") - 1)


def _stack_segments(x0: np.ndarray, y0: np.ndarray, x1: np.ndarray, y1: np.ndarray) -> np.ndarray:
    return np.column_stack((x0, y0, x1, y1)).reshape(-1, 2, 2)
