"""TrackMate's XML, which MaMuT and Mastodon write too."""

from collections import defaultdict
from pathlib import Path
from typing import Any
from xml.parsers import expat

import numpy as np
import pandas as pd
import pyarrow as pa

from napari_cellfate.common.errors import CellfateError
from napari_cellfate.common.runner import Runner
from napari_cellfate.io.images.series import convert_pixel_size
from napari_cellfate.io.paths import translate_read_errors
from napari_cellfate.io.settings import ReadSettings
from napari_cellfate.io.tables.dtypes import infer_column_types
from napari_cellfate.io.tracks.parents import find_rows
from napari_cellfate.io.units import get_hours_per_unit, get_micrometres_per_unit
from napari_cellfate.movie.build import build_movie_from_links, movie_from_tracks, with_untracked
from napari_cellfate.movie.calibration import Calibration
from napari_cellfate.movie.movie import Movie

COLUMN_NAMES = {"FRAME": "frame", "POSITION_X": "x", "POSITION_Y": "y", "POSITION_Z": "z"}


def is_trackmate(path: Path) -> bool:
    """Return whether `path` is an XML file with one of TrackMate's root elements."""
    if path.suffix.lower() != ".xml" or not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(2**16).replace(b"\0", b"")
    return b"<TrackMate" in start or b"<Tracks " in start


class _Document:
    """The elements of a file, collected by a streaming parser without building a tree."""

    def __init__(self, path: Path, runner: Runner) -> None:
        self.path = path
        self.edges: list[str] = []
        self.filtered_ids: set[str] = set()
        self.headers: dict[str, dict[str, str]] = {}
        self._spots: dict[tuple[str, ...], list[str]] = defaultdict(list)
        """For each list of attributes, the concatenated values of the spots that have it."""
        self._batches: list[pa.Table] = []
        self._track = "0"
        parser = expat.ParserCreate()
        parser.ordered_attributes = True
        parser.StartElementHandler = self._handle_element
        parser.EntityDeclHandler = self._refuse_entity
        with path.open("rb") as file:
            while block := file.read(2**20):
                runner.report(f"Reading {path.name}", file.tell() / path.stat().st_size)
                parser.Parse(block)
                self._flush_spots()
            parser.Parse(b"", True)
        self._flush_spots()

    def _handle_element(self, tag: str, pairs: list[str]) -> None:
        """Collect one element. `pairs` alternates names and values, which is faster than a dict."""
        if tag == "Edge":
            source, target = pairs.index("SPOT_SOURCE_ID"), pairs.index("SPOT_TARGET_ID")
            self.edges += pairs[source + 1], pairs[target + 1], self._track
        elif tag in ("Spot", "detection"):
            if tag == "detection":
                pairs += "track_id", self._track
            self._spots[tuple(pairs[::2])] += pairs[1::2]
        elif tag == "Track":
            self._track = pairs[pairs.index("TRACK_ID") + 1]
        elif tag == "particle":
            self._track = str(int(self._track) + 1)
        elif tag == "TrackID":
            self.filtered_ids.add(pairs[pairs.index("TRACK_ID") + 1])
        elif tag not in self.headers:
            self.headers[tag] = dict(zip(pairs[::2], pairs[1::2], strict=True))

    def _refuse_entity(self, *declaration: Any) -> None:
        raise CellfateError(
            f"{self.path} declares XML entities, which TrackMate never writes and which can "
            "expand without limit. Save it again from TrackMate."
        )

    def _flush_spots(self) -> None:
        for names, values in self._spots.items():
            texts, step = pa.array(values, pa.string()), len(names)
            columns = [texts.take(np.arange(start, len(texts), step)) for start in range(step)]
            self._batches.append(pa.table(columns, names))
        self._spots.clear()

    def build_spot_table(self) -> pd.DataFrame:
        if not self._batches:
            raise CellfateError(
                f"{self.path} holds no spots. Finish the tracking and save it again."
            )
        texts = pa.concat_tables(self._batches, promote_options="default")
        return infer_column_types(
            dict(zip(texts.column_names, texts.columns, strict=True)), self.path, "", False
        )


def read_trackmate(path: Path, settings: ReadSettings, runner: Runner) -> list[Movie]:
    """Read the tracks that pass the filters in `path`. Other visible spots are untracked."""
    with translate_read_errors(path, "a TrackMate file"):
        document = _Document(path, runner)
        if "Tracks" in document.headers:
            return [_build_particle_movie(document)]
        spots = document.build_spot_table().rename(columns=COLUMN_NAMES)
        edges = np.array(document.edges, np.int64).reshape(-1, 3)
        if "FilteredTracks" in document.headers:
            edges = edges[np.isin(edges[:, 2], np.array(list(document.filtered_ids), np.int64))]
        source, target = (find_rows(spots["ID"], pd.Series(end), str(path)) for end in edges.T[:2])
        track = np.full(len(spots), -1)
        track[source] = track[target] = edges[:, 2]

        model, image = document.headers["Model"], document.headers.get("ImageData", {})
        sizes = [float(image.get(side, 0)) for side in ("voxeldepth", "pixelheight", "pixelwidth")]
        interval = float(image.get("timeinterval", 0))
        if not interval and (last := spots["frame"].idxmax()) >= 0 and spots["frame"][last]:
            interval = spots["POSITION_T"][last] / spots["frame"][last]
        units = model.get("spatialunits"), model.get("timeunits")
        spots, calibration = _calibrate_spots(spots, *units, sizes, interval)

    visible = spots.get("VISIBILITY", 1) != 0
    spots = spots.drop(columns=["POSITION_T", "VISIBILITY"], errors="ignore")
    row = np.cumsum(track >= 0) - 1
    movie = build_movie_from_links(
        spots.assign(track_id=track)[track >= 0],
        row[source],
        row[target],
        name=str(path),
        calibration=calibration,
    )
    return [with_untracked(movie, spots[(track < 0) & visible])]


def _build_particle_movie(document: _Document) -> Movie:
    """Build a movie from the output of "Export tracks to XML file", which has no divisions."""
    header, spots = (
        document.headers["Tracks"],
        document.build_spot_table().rename(columns={"t": "frame"}),
    )
    units = header.get("spaceUnits"), header.get("timeUnits")
    spots, calibration = _calibrate_spots(spots, *units, [0], float(header.get("frameInterval", 0)))
    return movie_from_tracks(spots, name=str(document.path), calibration=calibration)


def _calibrate_spots(
    spots: pd.DataFrame, length: str | None, time: str | None, sizes: list[float], interval: float
) -> tuple[pd.DataFrame, Calibration]:
    factor, step = get_micrometres_per_unit(length), interval * (get_hours_per_unit(time) or 0)
    if factor and factor >= 1e4 and not convert_pixel_size(sizes[-1], length):
        factor = None
    # ImageJ gives an uncalibrated image an interval of one second.
    if not factor and step == get_hours_per_unit("s"):
        step = 0
    # Positions that ImageJ scaled by a print resolution are converted back to pixels.
    scale = [factor] * 3 if factor else [1 / size for size in sizes] if all(sizes) else [1] * 3
    spots = spots.assign(
        **{a: spots[a] * f for a, f in zip("zyx", scale, strict=True) if a in spots}
    )
    pixel_size = tuple(size * factor for size in sizes) if factor and all(sizes) else None
    return spots, Calibration("µm" if factor else "px", pixel_size, step or None)
