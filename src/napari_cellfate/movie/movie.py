"""The immutable `Movie`, from which layers, features and fits are derived."""

import hashlib
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from napari_cellfate.common.errors import CellfateError, format_list
from napari_cellfate.movie.calibration import Calibration, Stack
from napari_cellfate.movie.lineage_edit import LineageEdit
from napari_cellfate.movie.regions import Region
from napari_cellfate.movie.state_order import count_transitions, infer_state_order, sort_states
from napari_cellfate.movie.states import States

ENDINGS = ("divided", "movie ended", "died", "lost", "left", "merged", "unknown")
LINK_CONFIDENCE = "link_confidence"
"""The measurement with the probability that the link into each detection is right."""


@dataclass(frozen=True, eq=False)
class Movie:
    """Tracked cells in one field of view. Build one with `movie_from_tracks` or `read_movie`.

    A movie and its tables are never modified in place: `dataclasses.replace` makes another.

    Parameters
    ----------
    name : str
        The name in results and messages.
    detections : pandas.DataFrame
        One row for each cell in each frame, sorted by cell and then frame. Columns: `cell` (a row
        of `cells`), `frame`, `time`, (`z`,) `y`, `x` in calibrated units, `track_id` as in the
        file, and with masks `label`, the value of its mask or 0.
    measurements : pandas.DataFrame
        The user's other columns, with the same rows as `detections`.
    cells : pandas.DataFrame
        One row for each cell, mothers before their daughters. Columns: `id` (unique, and the
        file's where possible), `mother` (a row, or -1), `lineage` (the founder's row),
        `generation`, `daughters` (their number), `start` and `stop` (its rows of `detections`,
        `stop` exclusive), `ending` (one of `ENDINGS`) and `excluded` (by the user: a neighbour,
        but never at risk).
    calibration : Calibration
        The units of positions and times.
    untracked : pandas.DataFrame, optional
        Spots and masks outside any track: `frame`, (`z`,) `y`, `x`, and for masks `label`. They
        count as neighbours and are never at risk.
    merges : numpy.ndarray, shape (n, 2)
        The (source, target) rows of links into a detection that already has a predecessor.
    image, masks : Stack, optional
        They share one pixel grid, whose pixel size is that of `calibration`.
    states : States, optional
        The state of each detection.
    condition, replicate : str, optional
        The experimental groups that the movie belongs to.
    treatment_time : float, optional
        When a treatment began, in the movie's unit of time.
    path : pathlib.Path, optional
        The file that the tracks were read from.
    notes : tuple of str
        The assumptions and omissions made in reading the file.
    sidecars : tuple of pathlib.Path
        The other files that were read with `path`, such as TrackMate's table of edges.
    unread_columns : dict of str to str
        Maps each column that seems to hold a lineage, endings, exclusions or times, but was not
        read as such, to that role. Division and disappearance are not fitted while there is one.
    origin : tuple of float, optional
        The (z,) y, x position of the tracked image's first pixel, if the file states an offset.
        It is subtracted from the positions when an image or masks are attached.
    regions : tuple of Region
        Named regions, such as a wound.
    edits : tuple of LineageEdit
        The manual edits that the tables already include, oldest first.
    """

    name: str
    detections: pd.DataFrame
    measurements: pd.DataFrame
    cells: pd.DataFrame
    calibration: Calibration = field(default_factory=Calibration)
    untracked: pd.DataFrame | None = None
    merges: np.ndarray = field(default_factory=lambda: np.empty((0, 2), np.int64))
    image: Stack | None = None
    masks: Stack | None = None
    states: States | None = None
    condition: str | None = None
    replicate: str | None = None
    treatment_time: float | None = None
    path: Path | None = None
    notes: tuple[str, ...] = ()
    sidecars: tuple[Path, ...] = ()
    unread_columns: dict[str, str] = field(default_factory=dict)
    origin: tuple[float, ...] | None = None
    regions: tuple[Region, ...] = ()
    edits: tuple[LineageEdit, ...] = ()

    @property
    def input_paths(self) -> list[Path]:
        """The files that it was read from, which saving must never replace."""
        stacks = [stack.path for stack in (self.image, self.masks) if stack]
        return [path for path in (self.path, *self.sidecars, *stacks) if path]

    @property
    def outline(self) -> Region | None:
        """The region that is the tissue's outline."""
        return next((region for region in self.regions if region.role == "outline"), None)

    @property
    def axes(self) -> list[str]:
        """The names of the spatial axes: (z,) y, x."""
        return ["z", "y", "x"] if "z" in self.detections else ["y", "x"]

    @property
    def ndim(self) -> int:
        """The number of spatial axes."""
        return len(self.axes)

    @cached_property
    def positions(self) -> np.ndarray:
        """The positions (detections, ndim), in the order of `axes`."""
        return np.ascontiguousarray(self.detections[self.axes].to_numpy(np.float64))

    @cached_property
    def image_positions(self) -> np.ndarray:
        """The positions in the image, which differ from `positions` if drift was subtracted."""
        if "image_x" not in self.detections:
            return self.positions
        return self.detections[[f"image_{axis}" for axis in self.axes]].to_numpy(np.float64)

    @cached_property
    def frame(self) -> np.ndarray:
        """Each detection's frame."""
        return self.detections["frame"].to_numpy()

    @cached_property
    def time(self) -> np.ndarray:
        """Each detection's time, in the calibration's unit."""
        return self.detections["time"].to_numpy()

    @cached_property
    def cell(self) -> np.ndarray:
        """Each detection's row of `cells`."""
        return self.detections["cell"].to_numpy()

    @cached_property
    def first_rows(self) -> np.ndarray:
        """Each cell's first row of `detections`."""
        return self.cells["start"].to_numpy()

    @cached_property
    def last_rows(self) -> np.ndarray:
        """Each cell's last row of `detections`."""
        return self.cells["stop"].to_numpy() - 1

    @cached_property
    def previous(self) -> np.ndarray:
        """The row of each detection's predecessor: its own cell's, its mother's last, or -1.

        It is always a smaller row, so one forward pass propagates a value along a lineage.
        """
        previous = np.arange(-1, len(self.detections) - 1)
        mother = self.cells["mother"].to_numpy()
        previous[self.first_rows] = np.where(mother >= 0, self.last_rows[mother], -1)
        return previous

    @cached_property
    def link_confidence(self) -> np.ndarray:
        """The probability that `previous` is right; 1 where the tracks do not state it."""
        if LINK_CONFIDENCE not in self.measurements:
            return np.broadcast_to(1.0, len(self.frame))
        stated = pd.to_numeric(self.measurements[LINK_CONFIDENCE], errors="coerce")
        return np.where(self.previous >= 0, stated.astype(float).fillna(1.0), 1.0)

    @cached_property
    def _frame_index(self) -> tuple[np.ndarray, np.ndarray]:
        """The rows in the order of their frames, and each frame's start in that order."""
        # NumPy sorts 16-bit integers by radix, which is several times faster.
        narrow = self.frame.astype(np.min_scalar_type(self.frame.max(initial=0)))
        order = np.argsort(narrow, kind="stable").astype(np.int32)
        return order, np.r_[0, np.bincount(self.frame).cumsum()]

    def get_rows_in_frame(self, frame: int) -> np.ndarray:
        """Return the rows of `detections` in `frame`."""
        order, starts = self._frame_index
        start, stop = starts[np.clip([frame, frame + 1], 0, len(starts) - 1)]
        return order[start:stop].astype(np.int64)

    @cached_property
    def frames(self) -> np.ndarray:
        """The frames that hold a detection, in order."""
        return np.sort(pd.unique(self.frame))

    def find_cell_index(self, cell_id: str) -> int:
        """Return the row of `cells` with the id `cell_id`, or raise `CellfateError`."""
        ids = self.cells["id"]
        is_integer = pd.api.types.is_integer_dtype(ids) and cell_id.removeprefix("-").isdecimal()
        found = ids == int(cell_id) if is_integer else ids.astype(str) == cell_id
        if not found.any():
            raise CellfateError(f"{self.name} has no cell {cell_id} to correct.")
        return int(found.argmax())

    def get_measurement(self, name: str) -> pd.Series:
        """Return the measurement `name`, in any letter case, or raise `CellfateError`."""
        names = list(self.measurements.columns)
        matches = [name] if name in names else [n for n in names if n.casefold() == name.casefold()]
        if len(matches) != 1:
            raise CellfateError(
                f"{self.name} has no column '{name}'. "
                + (
                    f"Choose from: {format_list(names, 30)}."
                    if names
                    else "It holds only the tracks."
                )
            )
        return self.measurements[matches[0]]

    def with_states(self, column: str) -> Movie:
        """Return the movie with a measurement as its states.

        Parameters
        ----------
        column : str
            The name of the measurement. States that already come from it are kept.

        Returns
        -------
        Movie

        Raises
        ------
        CellfateError
            If there is no such measurement, or it has too many distinct values.
        """
        if self.states is not None and self.states.source == column:
            return self
        states = States.from_values(self.get_measurement(column))
        order = infer_state_order(count_transitions(states, self.cell))
        return replace(self, states=sort_states(states, order))

    def info(self) -> dict[str, int]:
        """Count the movie's contents.

        Returns
        -------
        dict of str to int
            `detections`, `cells`, `divisions`, `frames` (from the first to the last) and `ndim`.
        """
        return {
            "detections": len(self.detections),
            "cells": len(self.cells),
            "divisions": int((self.cells["daughters"] > 0).sum()),
            "frames": int(self.frames[-1] - self.frames[0] + 1),
            "ndim": self.ndim,
        }

    @cached_property
    def fingerprint(self) -> str:
        """A hash of all inputs to a fit. Measurements change by whole columns, and are sampled."""
        groups = (self.condition, self.replicate, self.treatment_time, *map(repr, self.regions))
        digest = hashlib.sha256(repr(groups).encode())
        cells = self.cells
        parts = [self.positions, self.time, self.cell, cells["mother"], cells["excluded"]]
        parts.append(cells["ending"].cat.codes)
        if self.states is not None:
            parts += [self.states.codes, self.states.confirmed, self.states.decidable]
        sample = self.measurements[:: 1 + len(self.measurements) // 2000]
        parts += [pd.util.hash_pandas_object(sample[name], index=False) for name in sample]
        for part in parts:
            digest.update(np.ascontiguousarray(part).data)
        return digest.hexdigest()
