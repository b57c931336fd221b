"""Change the pixel size or the frame interval of a movie."""

from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from napari_cellfate.movie.calibration import Calibration, Stack
from napari_cellfate.movie.movie import Movie


def recalibrated(
    movie: Movie,
    pixel_size: float | tuple[float, ...] | None = None,
    frame_interval: float | None = None,
    z_step: float | None = None,
) -> Movie:
    """Return a movie in µm and hours. Each detection stays on its pixel and in its frame.

    Parameters
    ----------
    movie : Movie
        The movie to calibrate. A parameter that is None leaves its calibration unchanged.
    pixel_size : float or tuple of float, optional
        µm per pixel: one value for y and x, or one for each of (z,) y, x.
    frame_interval : float, optional
        Hours per frame. Uneven intervals are scaled in proportion.
    z_step : float, optional
        µm between the slices of a 3D movie.

    Returns
    -------
    Movie
        With a note for each value that replaces a different one.
    """
    if pixel_size or (z_step and movie.calibration.pixel_size and movie.ndim == 3):
        movie = _set_pixel_size(movie, pixel_size, z_step)
    if frame_interval and frame_interval != movie.calibration.frame_interval:
        movie = _set_frame_interval(movie, frame_interval)

    def calibrate_stack(stack: Stack | None) -> Stack | None:
        return stack and replace(stack, calibration=movie.calibration, frame_times=())

    return replace(movie, image=calibrate_stack(movie.image), masks=calibrate_stack(movie.masks))


def add_notes(movie: Movie, *notes: str) -> Movie:
    """Return `movie` with `notes` appended, without duplicates."""
    return replace(movie, notes=tuple(dict.fromkeys((*movie.notes, *notes))))


def transform_positions(movie: Movie, scale: ArrayLike, offset: ArrayLike = 0.0) -> Movie:
    """Return `movie` with each position multiplied by `scale` and then shifted by `offset`."""

    def transform_table(table: pd.DataFrame) -> pd.DataFrame:
        table = table.copy(deep=False)
        for columns in (movie.axes, [f"image_{axis}" for axis in movie.axes]):
            if columns[0] in table:
                table[columns] = table[columns].to_numpy(float) * scale + offset
        return table

    return replace(
        movie,
        detections=transform_table(movie.detections),
        untracked=None if movie.untracked is None else transform_table(movie.untracked),
        regions=tuple(region.transform_grid(scale, offset) for region in movie.regions),
        origin=movie.origin and tuple((np.multiply(movie.origin, scale) + offset).tolist()),
    )


def _set_pixel_size(
    movie: Movie, pixel_size: float | tuple[float, ...] | None, z_step: float | None
) -> Movie:
    previous = movie.calibration.pixel_size
    requested = np.atleast_1d(pixel_size or previous or ()).tolist()
    sizes = (requested * 2)[-2:]
    if movie.ndim == 3:
        depth = z_step or (requested[0] if len(requested) == 3 else previous and previous[0])
        sizes.insert(0, depth or sizes[0])
        if not depth:
            movie = add_notes(
                movie, "Slices are taken to lie one pixel apart; give the z step if not."
            )
    if previous and not np.allclose(previous, sizes, rtol=1e-3):
        new, old = (" × ".join(f"{size:g}" for size in each[::-1]) for each in (sizes, previous))
        movie = add_notes(movie, f"The pixel size of {new} µm replaces the file's {old} µm.")
    if previous or movie.calibration.length_unit == "px":
        movie = transform_positions(
            movie, np.divide(sizes, movie.calibration.get_scale(movie.ndim))
        )
    calibration = Calibration("µm", tuple(sizes), movie.calibration.frame_interval)
    return replace(movie, calibration=calibration)


def _set_frame_interval(movie: Movie, interval: float) -> Movie:
    previous = movie.calibration.frame_interval
    if previous and not np.isclose(previous, interval, rtol=1e-3):
        note = f"The frame interval of {interval:g} h replaces the file's {previous:g} h."
        movie = add_notes(movie, note)
    factor = interval / movie.calibration.frame_step
    return replace(
        movie,
        detections=movie.detections.assign(time=movie.time * factor),
        calibration=replace(movie.calibration, frame_interval=interval),
        treatment_time=movie.treatment_time and movie.treatment_time * factor,
    )
