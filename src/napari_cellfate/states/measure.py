"""Measure image channels under the masks or in discs, one frame in memory at a time."""

import zlib
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from napari_cellfate.common.errors import CellfateError, format_list
from napari_cellfate.common.runner import Runner
from napari_cellfate.movie.calibration import Stack
from napari_cellfate.movie.field import estimate_spacing
from napari_cellfate.movie.movie import Movie
from napari_cellfate.states.pixels import (
    compute_disc_means,
    compute_mask_means,
    estimate_background,
)

RADIUS_TO_SPACING = 0.15
MIN_RADIUS_PIXELS = 2.0


def get_channel_columns(channel: str, radius: float | None = None) -> tuple[str, str]:
    """Return the names of the measurements with the mean and the background of `channel`."""
    disc = f", radius {radius:g}" if radius else ""
    return f"{channel} (mean{disc})", f"{channel} (background{disc})"


def list_measured_columns(movie: Movie) -> list[str]:
    """Return the names of the measurements that were taken from the movie's image."""
    channels = movie.image.channels if movie.image else ()
    starts = tuple(name[:-1] for channel in channels for name in get_channel_columns(channel))
    return [name for name in movie.measurements if name.startswith(starts)]


def drop_stale_channels(movie: Movie, previous: Movie) -> Movie:
    """Drop the channels measured in `previous` if the image, masks or pixel size changed."""
    stacks = (movie.image, previous.image), (movie.masks, previous.masks)
    same = all((new and new.data) is (old and old.data) for new, old in stacks)
    if same and movie.calibration.pixel_size == previous.calibration.pixel_size:
        return movie
    kept = movie.measurements.drop(columns=list_measured_columns(previous), errors="ignore")
    return replace(movie, measurements=kept)


def find_channel(movie: Movie, name: str) -> str | None:
    """Return the channel that `name` denotes, in any letter case or as a number from 1."""
    channels = movie.image.channels if movie.image else ()
    numbers = [str(number + 1) for number in range(len(channels))]
    for spellings in (list(channels), [channel.casefold() for channel in channels], numbers):
        for variant in (name, name.casefold()):
            if variant in spellings:
                return channels[spellings.index(variant)]
    return None


def measure_channels(
    movie: Movie,
    channels: Sequence[str] | None = None,
    radius: float | None = None,
    runner: Runner | None = None,
) -> Movie:
    """Add each cell's mean intensity and local background in image channels as measurements.

    Parameters
    ----------
    movie : Movie
        A movie with an image.
    channels : sequence of str, optional
        Channel names, or numbers from 1. By default, all channels.
    radius : float, optional
        Measure in discs of this radius, in the movie's length unit. By default the masks are
        used or, without masks, a radius that follows the cell spacing.
    runner : Runner, optional
        Reports progress and allows cancellation.

    Returns
    -------
    Movie
        With the measurements "NAME (mean)" and "NAME (background)". They are NaN for a cell
        without a mask, and in a frame that is blank or repeats the previous one.

    Raises
    ------
    CellfateError
        If the image or a channel is absent, or the image does not match the masks or tracks.
    """
    image = _require_image(movie)
    names = []
    for requested in image.channels if channels is None else channels:
        if (name := find_channel(movie, requested)) is None:
            raise CellfateError(
                f"{movie.name} has no channel '{requested}'. Choose from: "
                f"{format_list(image.channels)}."
            )
        names.append(name)
    scale = np.array(movie.calibration.get_scale(movie.ndim))
    masked = not radius and has_labelled_masks(movie)
    if not masked:
        _check_discs(movie, image)
    elif movie.masks is not None and movie.masks.shape != image.shape:
        raise CellfateError(
            f"{movie.name}: the masks measure {movie.masks.shape} pixels and the image "
            f"{image.shape}. Choose the masks of this image, or measure in discs (--disc-radius)."
        )
    disc = None if masked else (radius or estimate_disc_radius(movie)) / scale
    frames = movie.frames[movie.frames < image.frames]
    labels = np.asarray(movie.detections.get("label", ()))
    job = partial(_measure_frame, movie, list(map(image.channels.index, names)), labels, disc)
    measured = (
        (runner or Runner())
        .with_local_threads()
        .map(job, frames, f"Measuring {format_list(names)}")
    )

    values = np.full((len(names), 2, len(movie.frame)), np.nan)
    before = np.zeros(len(names), np.int64)
    for frame, (levels, checksums) in zip(frames, measured, strict=True):
        levels[(checksums == before) & (checksums != 0)] = np.nan
        values[:, :, movie.get_rows_in_frame(frame)], before = levels, checksums
    for background in values[:, 1]:
        _fill_unseen_background(movie.frame, background)
    columns = [column for name in names for column in get_channel_columns(name, radius)]
    added = dict(zip(columns, values.reshape(len(columns), -1), strict=True))
    return replace(movie, measurements=movie.measurements.assign(**added))


def _fill_unseen_background(frame: np.ndarray, background: np.ndarray) -> None:
    """Interpolate NaN in `background` from the frames that have one, or set it to 0 if none has.

    A background that dropped to 0 when the cells became confluent would make them all brighter.
    """
    if (unseen := np.isnan(background)).any():
        levels = pd.Series(background[~unseen]).groupby(frame[~unseen]).median()
        background[unseen] = np.interp(frame[unseen], levels.index, levels) if len(levels) else 0


def _require_image(movie: Movie) -> Stack:
    if movie.image is None:
        raise CellfateError(f"{movie.name} has no image to measure. Add one (--image).")
    if len(movie.image.shape) != movie.ndim:
        raise CellfateError(
            f"{movie.name} has {movie.ndim}D tracks and a {len(movie.image.shape)}D image. "
            "Choose the image that was tracked, such as its projection."
        )
    return movie.image


def _check_discs(movie: Movie, image: Stack) -> None:
    if movie.calibration.length_unit != "px" and not movie.calibration.pixel_size:
        raise CellfateError(
            f"{movie.name} has positions in µm, but the size of its pixels is unknown, so the "
            "cells cannot be found in the image. Give the pixel size (--pixel-size)."
        )
    pixels = movie.image_positions / movie.calibration.get_scale(movie.ndim)
    if (outside := np.mean(((pixels < -1) | (pixels > image.shape)).any(axis=1))) > 0.25:
        raise CellfateError(
            f"{movie.name}: {outside:.0%} of the detections lie outside the image. Check the "
            "pixel size, and that x and y are not swapped."
        )


def has_labelled_masks(movie: Movie) -> bool:
    return movie.masks is not None and "label" in movie.detections


def estimate_disc_radius(movie: Movie) -> float:
    """Return the default disc radius, in the movie's length unit."""
    pixel = movie.calibration.get_scale(movie.ndim)[-1]
    return float(np.fmax(RADIUS_TO_SPACING * estimate_spacing(movie), MIN_RADIUS_PIXELS * pixel))


def _measure_frame(
    movie: Movie, channels: list[int], labels: np.ndarray, disc: np.ndarray | None, frame: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return (channel, mean or background, cell) levels, and a checksum of each noisy plane."""
    assert movie.image is not None
    rows = movie.get_rows_in_frame(frame)
    levels = np.full((len(channels), 2, len(rows)), np.nan)
    checksums = np.zeros(len(channels), np.int64)
    centres = movie.image_positions[rows] / movie.calibration.get_scale(movie.ndim)
    if disc is None:
        assert movie.masks is not None
        if frame >= movie.masks.frames:
            return levels, checksums
        occupied = movie.masks.read_frame(frame)
    for index, channel in enumerate(channels):
        plane = movie.image.read_frame(frame, channel)
        sampled_rows = plane[..., :: 1 + plane.shape[-2] // 16, :]
        if sampled_rows.min() == sampled_rows.max() and plane.min() == plane.max():
            continue
        if disc is None:
            means = compute_mask_means(plane, occupied, labels[rows])
        else:
            means, occupied = compute_disc_means(plane, centres, disc)
        levels[index] = means, estimate_background(plane, occupied, centres)
        # Without noise, identical frames may be a static scene and not a copy.
        if np.mean(sampled_rows[..., 1:] != sampled_rows[..., :-1]) > 0.5:
            checksums[index] = zlib.crc32(sampled_rows.tobytes())
    return levels, checksums
