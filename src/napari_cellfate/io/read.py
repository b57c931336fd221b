"""Read any file or directory of tracks."""

from dataclasses import replace
from pathlib import Path

from napari_cellfate.common.errors import CellfateError
from napari_cellfate.common.runner import Runner
from napari_cellfate.io.formats.registry import FORMATS, LABELS, TABLE, detect_format
from napari_cellfate.io.images.stacks import read_stacks
from napari_cellfate.io.paths import check_path_exists, get_movie_name
from napari_cellfate.io.settings import ReadSettings
from napari_cellfate.io.tables.reader import read_table
from napari_cellfate.io.tracks import timing
from napari_cellfate.io.tracks.dialects.registry import detect_dialect
from napari_cellfate.io.tracks.endings import apply_status_columns
from napari_cellfate.io.tracks.roles import assign_column_roles, find_missing_roles
from napari_cellfate.io.tracks.unread_columns import flag_unread_columns
from napari_cellfate.movie.calibration import Stack
from napari_cellfate.movie.masks import attach_image, attach_masks
from napari_cellfate.movie.movie import Movie
from napari_cellfate.movie.recalibrate import add_notes, recalibrated

type StackLike = Path | str | Stack | None


def is_track_file(path: Path | str) -> bool:
    """Return whether `path` certainly holds tracks. Images and napari's own tables do not."""
    path = Path(path)
    try:
        track_format = detect_format(path) if path.exists() else None
        if track_format is TABLE:
            return not find_missing_columns(path)
        return track_format not in (None, LABELS)
    except CellfateError, OSError:
        return False


def list_sidecar_files(path: Path) -> list[Path]:
    """List the other files that are read with `path`; none if `path` is unreadable."""
    try:
        track_format = detect_format(path) if path.exists() else None
        return track_format.list_sidecars(path) if track_format else []
    except CellfateError, OSError:
        return []


def find_missing_columns(path: Path, settings: ReadSettings | None = None) -> list[str]:
    """Return those of frame, track, x and y that the first rows of the table at `path` lack."""
    settings = settings or ReadSettings()
    table = read_table(path, sheet=settings.sheet, preview=True)
    dialect = detect_dialect(table)
    roles = assign_column_roles(table, dialect.columns, settings, path)
    missing = find_missing_roles(roles)
    # A dialect that links detections derives the frame and the track itself.
    return [] if "previous" in dialect.columns and "x" not in missing else missing


def read_movies(
    path: Path | str,
    settings: ReadSettings | None = None,
    *,
    image: StackLike = None,
    masks: StackLike = None,
    runner: Runner | None = None,
) -> list[Movie]:
    """Read all movies in one file of tracks, or in one tracker's output directory.

    Parameters
    ----------
    path : Path or str
        The tracks, in any supported format.
    settings : ReadSettings, optional
        Column names, units and calibration.
    image, masks : Path or str or Stack, optional
        The image and the label masks, with one stage position per movie.
    runner : Runner, optional
        Receives progress and can cancel the work.

    Returns
    -------
    list of Movie
        The movies. Each one's `notes` state what was assumed or left out.

    Raises
    ------
    CellfateError
        If a file is missing, invalid or ambiguous, or a stack does not fit the tracks.
    """
    path, settings = Path(path), settings or ReadSettings()
    check_path_exists(path)
    if (track_format := detect_format(path)) is None:
        names = "; ".join(candidate.name for candidate in FORMATS)
        raise CellfateError(
            f"{path} is in no format of tracks that can be read. Use one of: {names}."
        )
    runner = runner or Runner()
    runner.report(f"Reading {path.name}")
    movies = track_format.read(path, settings, runner)
    if track_format is not TABLE:
        sidecars = tuple(track_format.list_sidecars(path))
        movies = [replace(movie, sidecars=sidecars) for movie in _assign_names(movies, path)]
        if not settings.frame_interval and track_format.read_export_origin(path) is None:
            movies = list(map(timing.discard_default_interval, movies))
    movies = [
        flag_unread_columns(apply_status_columns(movie, settings), settings) for movie in movies
    ]
    images = _read_stack_per_movie(image, len(movies), settings.image_axes, is_masks=False)
    labels = _read_stack_per_movie(masks, len(movies), None, is_masks=True)
    return [
        apply_read_settings(replace(movie, path=path), settings, *stacks, runner)
        for movie, stacks in zip(movies, zip(images, labels, strict=True), strict=True)
    ]


def read_movie(
    path: Path | str,
    settings: ReadSettings | None = None,
    *,
    image: StackLike = None,
    masks: StackLike = None,
    runner: Runner | None = None,
) -> Movie:
    """Read a file of tracks that holds exactly one movie.

    Parameters
    ----------
    path : Path or str
        The tracks, in any supported format.
    settings : ReadSettings, optional
        Column names, units and calibration.
    image, masks : Path or str or Stack, optional
        The movie's image and label masks.
    runner : Runner, optional
        Receives progress and can cancel the work.

    Returns
    -------
    Movie
        The movie. Its `notes` state what was assumed or left out.

    Raises
    ------
    CellfateError
        As `read_movies` does, and if the file holds several movies.
    """
    movies = read_movies(path, settings, image=image, masks=masks, runner=runner)
    if len(movies) > 1:
        raise CellfateError(f"{path} holds {len(movies)} movies. Read them with read_movies.")
    return movies[0]


def apply_read_settings(
    movie: Movie,
    settings: ReadSettings,
    image: Stack | None = None,
    masks: Stack | None = None,
    runner: Runner | None = None,
) -> Movie:
    """Return `movie` with the calibration in `settings`, and with `masks` and `image` attached."""
    sizes = [part.calibration.pixel_size for part in (movie, image, masks) if part is not None]
    file_size = next(filter(None, sizes), ())
    z_step = settings.z_step or (file_size[0] if len(file_size) == 3 else None)
    pixel_size = settings.pixel_size or (file_size if settings.position_unit == "px" else None)
    treatment_time = movie.treatment_time
    movie = recalibrated(movie, pixel_size, settings.frame_interval, z_step)
    stacks = [stack for stack in (image, masks) if stack is not None]
    if not movie.calibration.frame_interval and any(map(_has_default_interval, stacks)):
        movie = add_notes(movie, timing.DEFAULT_INTERVAL_NOTE)
    image, masks = (
        stack and _discard_overridden_calibration(stack, settings) for stack in (image, masks)
    )
    if masks is not None:
        movie = attach_masks(movie, masks, runner, image=image)
    if image is not None:
        movie = attach_image(movie, image)
    if settings.z_step:
        movie = recalibrated(movie, z_step=settings.z_step)
    return replace(movie, treatment_time=treatment_time)


def _has_default_interval(stack: Stack) -> bool:
    """Return whether `stack` has exactly 1 s a frame, the default of an uncalibrated image."""
    return not stack.frame_times and timing.is_default_interval(stack.calibration)


def _discard_overridden_calibration(stack: Stack, settings: ReadSettings) -> Stack:
    """Remove a pixel size that `settings` replace, and an interval of exactly 1 s."""
    calibration = stack.calibration
    if settings.pixel_size:
        calibration = replace(calibration, pixel_size=None)
    if _has_default_interval(stack):
        calibration = replace(calibration, frame_interval=None)
    return replace(stack, calibration=calibration)


def _assign_names(movies: list[Movie], path: Path) -> list[Movie]:
    """Name one movie after `path`, and several after their own paths or else by number."""
    names = [get_movie_name(Path(movie.name) if len(movies) > 1 else path) for movie in movies]
    if len(set(names)) < len(names):
        names = [f"{get_movie_name(path)} {number + 1}" for number in range(len(movies))]
    return [replace(movie, name=name) for movie, name in zip(movies, names, strict=True)]


def _read_stack_per_movie(
    stack: StackLike, movie_count: int, axes: str | None, is_masks: bool
) -> list[Stack | None]:
    if stack is None:
        return [None] * movie_count
    stacks = [stack] if isinstance(stack, Stack) else read_stacks(stack, axes, masks=is_masks)
    if len(stacks) != movie_count:
        raise CellfateError(
            f"{stacks[0].path or 'The stack'} holds {len(stacks)} positions, and the tracks "
            f"{movie_count} movies. List each movie with its image and position in a sample sheet."
        )
    return list(stacks)
