"""Resolve files, directories and sample sheets to sources, without reading their movies."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from napari_cellfate.common.errors import CellfateError, format_list
from napari_cellfate.common.runner import Runner
from napari_cellfate.io.discovery import find_movie_paths
from napari_cellfate.io.formats.registry import LABELS, detect_format
from napari_cellfate.io.images.stacks import read_stack, read_stacks
from napari_cellfate.io.paths import check_path_exists, get_movie_name, list_visible_entries
from napari_cellfate.io.read import list_sidecar_files, read_movies
from napari_cellfate.io.regions import with_region
from napari_cellfate.io.sample_sheet import is_sample_sheet, read_sample_sheet
from napari_cellfate.io.settings import ReadSettings
from napari_cellfate.io.units import convert_treatment_time
from napari_cellfate.movie.movie import Movie
from napari_cellfate.movie.regions import RegionRole

PATH_FIELDS = ("tracks", "image", "masks", "sheet")


@dataclass(frozen=True)
class Source:
    """One file or directory of tracks. A field that is set replaces the value in the file.

    Parameters
    ----------
    tracks : Path
        The tracks.
    image, masks : Path, optional
        The image and the label masks.
    name, condition, replicate : str, optional
        The movie's name and its groups in the experiment.
    treatment_time : float, optional
        When a treatment began, in `treatment_unit`.
    treatment_unit : str
        If empty, hours, or frames for a movie without a frame interval.
    position : int, optional
        The stage position, from 0, in an image and masks that hold several.
    sheet : Path, optional
        The sample sheet that lists this source.
    regions : tuple of (str, Path, str)
        The name, mask file and role of each region; see `with_region`.
    """

    tracks: Path
    image: Path | None = None
    masks: Path | None = None
    name: str | None = None
    condition: str | None = None
    replicate: str | None = None
    treatment_time: float | None = None
    treatment_unit: str = ""
    position: int | None = None
    sheet: Path | None = None
    regions: tuple[tuple[str, Path, RegionRole], ...] = ()

    @property
    def label(self) -> str:
        """`name`, or else the default name for `tracks`."""
        return self.name or get_movie_name(self.tracks)

    @property
    def files(self) -> list[Path]:
        """The input files with their sidecars, which saving must never replace."""
        paths = [path for field in PATH_FIELDS if (path := getattr(self, field))]
        return paths + [path for _, path, _ in self.regions] + list_sidecar_files(self.tracks)

    def read(
        self, settings: ReadSettings | None = None, runner: Runner | None = None
    ) -> list[Movie]:
        """Read the movies of this source.

        Parameters
        ----------
        settings : ReadSettings, optional
            Column names, units and calibration.
        runner : Runner, optional
            Receives progress and can cancel the work.

        Returns
        -------
        list of Movie
            The movies, with this source's name, groups and treatment time.

        Raises
        ------
        CellfateError
            As `read_movies` does.
        """
        image: Any = self.image
        masks: Any = self.masks
        if self.position is not None:
            axes = settings.image_axes if settings else None
            image = image and read_stack(image, self.position, axes)
            if masks and len(stacks := read_stacks(masks, masks=True)) > max(1, self.position):
                masks = stacks[self.position]
        movies = read_movies(self.tracks, settings, image=image, masks=masks, runner=runner)
        for name, path, role in self.regions:
            movies = [with_region(movie, name, path, role, runner) for movie in movies]
        return [self._apply_fields(movie, len(movies) > 1) for movie in movies]

    def _apply_fields(self, movie: Movie, is_one_of_several: bool) -> Movie:
        name = f"{self.name}: {movie.name}" if is_one_of_several else self.name
        movie = replace(
            movie,
            name=name if name and self.name else movie.name,
            condition=movie.condition if self.condition is None else self.condition,
            replicate=movie.replicate if self.replicate is None else self.replicate,
            sidecars=(*movie.sidecars, *filter(None, [self.sheet])),
        )
        if self.treatment_time is None:
            return movie
        interval = movie.calibration.frame_interval
        start = convert_treatment_time(
            self.treatment_time, self.treatment_unit, interval, movie.name
        )
        return replace(movie, treatment_time=start)

    def to_json(self) -> dict[str, Any]:
        """Return the fields as JSON values."""
        values = {name: str(v) if isinstance(v, Path) else v for name, v in asdict(self).items()}
        return values | {"regions": [list(map(str, region)) for region in self.regions]}

    @classmethod
    def from_json(cls, values: dict[str, Any]) -> Source:
        """Build a source from the result of `to_json`."""
        paths = {field: Path(values[field]) for field in PATH_FIELDS if values.get(field)}
        regions = tuple((name, Path(path), role) for name, path, role in values.get("regions", ()))
        return cls(**{**values, **paths, "regions": regions})


def find_sources(
    paths: Iterable[Path | str] | Path | str, settings: ReadSettings | None = None
) -> list[Source]:
    """Expand files, directories of movies and sample sheets into sources.

    In a directory, sidecar files, results, tables of features and exports of another source are
    skipped.

    Parameters
    ----------
    paths : Path or str, or an iterable of these
        The files, directories and sample sheets.
    settings : ReadSettings, optional
        Column names by which the track tables in a directory are recognised.

    Returns
    -------
    list of Source
        The sources. If there are several, their names are distinct.

    Raises
    ------
    CellfateError
        If a path is missing or holds no tracks, a sheet is invalid, or a file is named twice.
    """
    paths = [paths] if isinstance(paths, Path | str) else paths
    sources = [source for path in paths for source in _expand_path(Path(path).absolute(), settings)]
    counts = Counter(source.tracks.resolve() for source in sources)
    if repeated := [path for path, count in counts.items() if count > 1]:
        raise CellfateError(
            f"{format_list(repeated)} would be counted twice. Name each movie once."
        )
    return sources if len(sources) == 1 else _assign_unique_names(sources)


def _assign_unique_names(sources: list[Source]) -> list[Source]:
    """Prefix repeated names with their parent directories, or else use the full file names."""
    names = [source.label for source in sources]
    for depth in range(max(len(source.tracks.parents) for source in sources)):
        counts = Counter(names)
        names = [
            f"{source.tracks.parents[depth].name}/{name}"
            if counts[name] > 1 and depth < len(source.tracks.parents) - 1
            else name
            for source, name in zip(sources, names, strict=True)
        ]
    if len(set(names)) < len(names):
        counts = Counter(source.label for source in sources)
        names = [s.tracks.name if counts[s.label] > 1 else s.label for s in sources]
    return [replace(source, name=name) for source, name in zip(sources, names, strict=True)]


def _expand_path(path: Path, settings: ReadSettings | None) -> list[Source]:
    check_path_exists(path)
    if not (paths := find_movie_paths(path, settings) if path.is_dir() else [path]):
        raise CellfateError(
            f"{path} holds no file of tracks that can be read. Choose another directory."
        )
    sources = []
    for file in paths:
        sources += _read_sheet_sources(file) if is_sample_sheet(file) else [Source(file)]
    return sources


def _read_sheet_sources(sheet: Path) -> list[Source]:
    rows = read_sample_sheet(sheet)
    for row in rows:
        for field in row.keys() & PATH_FIELDS:
            row[field] = _resolve_sheet_path(row[field], sheet, field == "tracks")
    return [Source(**row, sheet=sheet) for row in rows]


def _resolve_sheet_path(entry: str, sheet: Path, is_tracks: bool) -> Path:
    """Resolve `entry` relative to `sheet`. The name of tracks may lack its suffix."""
    path = sheet.parent / Path(entry.replace("\\", "/")).expanduser()
    matches = [path] if path.exists() else []
    if not matches and is_tracks and path.parent.is_dir():
        entries = list_visible_entries(path.parent)
        matches = [e for e in entries if get_movie_name(e) == path.name and detect_format(e)]
        matches = [file for file in matches if detect_format(file) is not LABELS] or matches
    if len(matches) > 1:
        raise CellfateError(
            f"{sheet}: '{entry}' could be {format_list(matches)}. Give its whole name."
        )
    # A missing file is reported when its movie is read, where the user can choose to skip it.
    path = matches[0] if matches else path
    nested = find_movie_paths(path, None) if is_tracks and path.is_dir() else []
    return nested[0] if len(nested) == 1 else path
