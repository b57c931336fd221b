"""Save a movie's tracks, state masks or images in the format that the output suffix selects."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from napari_cellfate.common.atomic_write import write_atomically, write_directory_atomically
from napari_cellfate.common.errors import CellfateError, format_list
from napari_cellfate.common.runner import Runner
from napari_cellfate.io.formats.registry import FORMATS, find_output_format
from napari_cellfate.io.images.rasterise import rasterise_detections
from napari_cellfate.io.images.tiff import write_tiff
from napari_cellfate.movie.calibration import Stack
from napari_cellfate.movie.movie import Movie

RECORD_KIND = "tracks"
NO_STATE = 255
MAX_MASK_FRAMES = 100_000
MAX_MASK_PIXELS = 2**38
"""Limits for a movie without an image or masks, whose extent one stray detection can inflate."""


def list_input_paths(*movies: Movie) -> list[Path | None]:
    """Return the files that `movies` were read from."""
    return [path for movie in movies for path in movie.input_paths]


def write_tracks(
    movies: Movie | Sequence[Movie],
    path: Path | str,
    overwrite: bool = False,
    runner: Runner | None = None,
) -> None:
    """Save tracks with their lineage, atomically.

    Parameters
    ----------
    movies : Movie or sequence of Movie
        The movies to save. Only a table can hold more than one.
    path : Path or str
        The suffix selects the format: a table (.csv, .tsv, .parquet, .xlsx), GEFF (.geff), or a
        Cell Tracking Challenge directory (.ctc or no suffix).
    overwrite : bool
        Whether to replace an existing file or GEFF store. In a Cell Tracking Challenge directory,
        only the files of an earlier `write_tracks` are replaced.
    runner : Runner, optional
        Receives progress and can cancel the save.

    Raises
    ------
    CellfateError
        If the suffix is unknown, the format cannot hold `movies`, `path` is an input of `movies`,
        `path` exists and `overwrite` is false, or writing fails.
    """
    path, movies = Path(path), [movies] if isinstance(movies, Movie) else movies
    output_format = find_output_format(path)
    if output_format is None or output_format.write is None:
        suffixes = [suffix for each in FORMATS for suffix in each.write_suffixes if suffix]
        raise CellfateError(f"{path}: the name must end in one of {format_list(suffixes, 20)}.")
    if len(movies) > 1 and not output_format.writes_multiple_movies:
        raise CellfateError(
            f"{path} can hold only one movie. Save each separately, or all as a table."
        )
    inputs = list_input_paths(*movies)
    if output_format.writes_directory:
        transaction = write_directory_atomically(
            path, RECORD_KIND, overwrite=overwrite, inputs=inputs, remove_stale=True
        )
    else:
        transaction = write_atomically(path, overwrite=overwrite, inputs=inputs)
    with transaction as draft:
        output_format.write(movies, draft, runner or Runner())


def write_state_masks(
    movie: Movie, path: Path | str, overwrite: bool = False, runner: Runner | None = None
) -> None:
    """Save an 8-bit OME-TIFF in which the pixels of each cell hold its state.

    The background is 0, the states are numbered from 1, and a missing state is 255. A detection
    without a mask is drawn as a dot.

    Parameters
    ----------
    movie : Movie
        A movie with states.
    path : Path or str
        The output file.
    overwrite : bool
        Whether to replace an existing file.
    runner : Runner, optional
        Receives progress and can cancel the save.

    Raises
    ------
    CellfateError
        If `movie` has no states, has no image and would need more than 100,000 frames or 2**38
        pixels, `path` is an input, `path` exists and `overwrite` is false, or writing fails.
    """
    if movie.states is None:
        raise CellfateError(f"{movie.name} has no states to save. Call them first.")
    codes = movie.states.codes.astype(np.int64)
    values = np.where(codes < 0, NO_STATE, codes + 1).astype(np.uint8)
    stack = rasterise_detections(movie, values, "state")
    if not (movie.image or movie.masks) and (
        stack.frames > MAX_MASK_FRAMES or np.prod(stack.data.shape, dtype=float) > MAX_MASK_PIXELS
    ):
        raise CellfateError(
            f"The state masks of {movie.name} would need {stack.frames:,} frames of "
            f"{' × '.join(map(str, stack.shape))} pixels. The limits are {MAX_MASK_FRAMES:,} "
            f"frames and {MAX_MASK_PIXELS:,} pixels in all. Check the frame numbers and "
            "positions, or save a table."
        )
    legend = [f"{code + 1} = {name}" for code, name in enumerate(movie.states.names)]
    description = "; ".join(["0 = background", *legend, f"{NO_STATE} = no state"])
    with write_atomically(path, overwrite=overwrite, inputs=movie.input_paths) as draft:
        write_tiff(draft, stack, runner, description)


def write_stack(
    stack: Stack, path: Path | str, overwrite: bool = False, runner: Runner | None = None
) -> None:
    """Save an image or masks as OME-TIFF with its calibration, one frame at a time.

    Parameters
    ----------
    stack : Stack
        Pixels of shape (frames, channels, [z,] y, x), such as `movie.image`.
    path : Path or str
        The output file.
    overwrite : bool
        Whether to replace an existing file.
    runner : Runner, optional
        Receives progress and can cancel the save.

    Raises
    ------
    CellfateError
        If `path` is the file of `stack`, `path` exists and `overwrite` is false, a value needs
        64 bits, or writing fails.
    """
    with write_atomically(path, overwrite=overwrite, inputs=[stack.path]) as draft:
        write_tiff(draft, stack, runner)
