"""Read a marker's values from the channels or measurements of a movie."""

from collections.abc import Iterable
from itertools import islice

import numpy as np
import pandas as pd

from napari_cellfate.common.errors import CellfateError, format_list
from napari_cellfate.common.runner import Runner
from napari_cellfate.movie.movie import Movie
from napari_cellfate.states.measure import (
    estimate_disc_radius,
    find_channel,
    get_channel_columns,
    has_labelled_masks,
    measure_channels,
)
from napari_cellfate.states.settings import StateSettings

MOVIES_FOR_DISC_RADIUS = 3
MAX_ZERO_FRACTION = 0.05
"""If more of the other readings are exactly 0, a frame of zeros is data and not a blank frame."""


def estimate_shared_radius(movies: Iterable[Movie], settings: StateSettings) -> float | None:
    """Return one disc radius for several `movies` without masks, or None if none is needed.

    The default radius follows the cell spacing. If each movie had its own, the larger discs of a
    sparse movie would hold more background, and its cells would appear dimmer.
    """
    if not settings.marker or settings.disc_radius or settings.per_movie:
        return None
    radii = [
        estimate_disc_radius(movie) if _is_measured_in_discs(movie, settings) else None
        for movie in islice(movies, MOVIES_FOR_DISC_RADIUS)
    ]
    if len(radii) < 2 or not any(radii):
        return None
    return float(f"{min(filter(None, radii)):.2g}")


def with_shared_radius(
    settings: StateSettings, movie: Movie, radius: float | None
) -> StateSettings:
    """Return `settings` with `radius` as the disc radius, if `movie` is measured in discs."""
    applies = radius and _is_measured_in_discs(movie, settings)
    return settings.replace(disc_radius=radius) if applies else settings


def with_channels(movie: Movie, settings: StateSettings, runner: Runner | None = None) -> Movie:
    """Measure those channels named in `settings` that `movie` has no measurements of yet."""
    unmeasured = [
        name
        for name in _list_channels(movie, settings)
        if get_channel_columns(name, settings.disc_radius)[0] not in movie.measurements
    ]
    if not unmeasured:
        return movie
    return measure_channels(movie, unmeasured, settings.disc_radius, runner)


def read_marker(movie: Movie, name: str, settings: StateSettings) -> np.ndarray:
    """Return the marker `name` for each detection, before any bleaching correction; NaN is missing.

    The channels of `movie` must have been measured by `with_channels`.
    """
    values = _read_values(movie, name, settings)
    if settings.ratio_to:
        reference = _read_values(movie, settings.ratio_to, settings)
        values /= np.where(reference > 0, reference, np.nan)
    first_frame = 0 if movie.image else movie.frames[0]
    values[(movie.frame - first_frame) % settings.marker_every != 0] = np.nan
    if not np.isfinite(values).any():
        raise CellfateError(
            f"{movie.name} has no value of the marker '{name}'. Check that it is the "
            "right channel or column, and that the masks and the image belong to these tracks."
        )
    return values


def _is_measured_in_discs(movie: Movie, settings: StateSettings) -> bool:
    return bool(_list_channels(movie, settings)) and not has_labelled_masks(movie)


def _list_channels(movie: Movie, settings: StateSettings) -> list[str]:
    names = filter(None, (*settings.marker_thresholds, settings.ratio_to))
    return list(dict.fromkeys(filter(None, (_resolve_channel(movie, name) for name in names))))


def _resolve_channel(movie: Movie, name: str) -> str | None:
    """Return the channel that `name` denotes, or None if a measurement has that name."""
    if name.casefold() in map(str.casefold, movie.measurements.columns):
        return None
    return find_channel(movie, name)


def _read_values(movie: Movie, name: str, settings: StateSettings) -> np.ndarray:
    channel = _resolve_channel(movie, name) or name
    mean, background = get_channel_columns(channel, settings.disc_radius)
    if mean in movie.measurements:
        values = movie.measurements[mean].to_numpy(float, copy=True)
        return values - movie.measurements[background].to_numpy() if settings.background else values
    try:
        column = movie.get_measurement(name)
    except CellfateError as error:
        channels = f"Its channels are: {format_list(movie.image.channels)}." if movie.image else ""
        raise CellfateError(
            f"{error} {channels or 'To measure a channel, add the image.'}"
        ) from None
    numbers = pd.to_numeric(column, errors="coerce").to_numpy(float, copy=True, na_value=np.nan)
    if np.isnan(numbers).all() and column.notna().any():
        raise CellfateError(
            f"{movie.name}: '{name}' holds text, which has no threshold. Use it as a state column."
        )
    numbers[~np.isfinite(numbers)] = np.nan
    numbers[_find_blank_frame_rows(movie, numbers)] = np.nan
    return numbers


def _find_blank_frame_rows(movie: Movie, values: np.ndarray) -> np.ndarray:
    """Return a mask of the rows in frames where all `values` are 0, as in an unacquired image."""
    zero = values == 0
    if not zero.any():
        return zero
    blank = (np.bincount(movie.frame, ~zero & ~np.isnan(values)) == 0)[movie.frame]
    others = values[~blank & ~np.isnan(values)]
    return blank & (len(others) > 0 and np.mean(others == 0) < MAX_ZERO_FRACTION)
