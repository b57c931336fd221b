"""Derive frame numbers and times in hours from whichever of the two a file holds."""

from dataclasses import replace

import numpy as np
import pandas as pd

from napari_cellfate.common.errors import CellfateError, format_list
from napari_cellfate.io.ambiguity import AmbiguousInputError, Reading
from napari_cellfate.movie.calibration import Calibration
from napari_cellfate.movie.movie import Movie
from napari_cellfate.movie.recalibrate import add_notes

MAX_START_FRAME = 100_000
"""Times that would start in a later frame are taken as the time of day or a date."""
DEFAULT_INTERVAL = 1 / 3600
"""In hours. ImageJ and several trackers write it for an image without a frame interval."""
DEFAULT_INTERVAL_NOTE = (
    "The file states exactly 1 s per frame, which is also the default for an uncalibrated image, "
    "so that value was not used. If frames really are 1 s apart, confirm it "
    "(--frame-interval 0.000277778). Otherwise give the true interval (--frame-interval HOURS), "
    "or keep the times in frames."
)


def infer_frames(times: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the frame of each of `times`, and the median time between frames."""
    unique_times, inverse = np.unique(times, return_inverse=True)
    if len(unique_times) < 2:
        return np.zeros(len(times), np.int64), 0.0
    step = float(np.median(np.diff(unique_times)))
    frame_steps = np.maximum(np.rint(np.diff(unique_times) / step), 1).astype(np.int64)
    # A rare long step is a frame without cells; frequent ones are a change of frame rate.
    if np.mean(frame_steps > 1) > 0.1:
        frame_steps[:] = 1
    start = unique_times[0] / step
    is_on_grid = 0 <= start < MAX_START_FRAME and abs(start - round(start)) < 0.1
    return np.cumsum(np.r_[round(start) if is_on_grid else 0, frame_steps])[inverse], step


def parse_timestamps(column: pd.Series) -> pd.Series | None:
    """Convert ISO 8601 dates or h:mm:ss durations to hours, or return None for other values."""
    if pd.api.types.is_numeric_dtype(column):
        return None
    text = column.astype("str")
    if text.str.fullmatch(r"(\d+ days? )?\d+:\d\d:\d\d(\.\d+)?").all():
        return pd.to_timedelta(text) / pd.Timedelta(hours=1)
    if text.str.match(r"\d{4}-\d\d-\d\d").all():
        dates = pd.to_datetime(text, errors="coerce", utc=True, format="ISO8601")
        return (dates - dates.min()) / pd.Timedelta(hours=1)
    return None


def resolve_frames_and_times(
    frame: pd.Series | None, time: pd.Series | None, hours_per_unit: float | None, name: str
) -> tuple[pd.Series, pd.Series | None, str | None]:
    """Return the frames, the times in hours if their unit is known, and a note or None."""
    if time is not None and (hours := parse_timestamps(time)) is not None:
        time, hours_per_unit = hours, 1.0
    if time is not None and (frame is None or hours_per_unit):
        numbers = pd.to_numeric(time, errors="coerce").astype(float)
        if (is_invalid := ~np.isfinite(numbers)).any():
            raise CellfateError(
                f"{name}: '{time.name}' must be a number, but a detection has "
                f"'{time[is_invalid].iloc[0]}' ({is_invalid.sum():,} in all). Correct or remove "
                "these rows."
            )
        time = numbers
    if frame is not None:
        # TrackMate writes a time of 0 throughout for an image without a frame interval.
        if time is not None and hours_per_unit and time.min() < time.max():
            return frame, time * hours_per_unit, None
        return frame, None, None
    assert time is not None
    numbers, step = infer_frames(time.to_numpy())
    frames = pd.Series(numbers, time.index)
    if hours_per_unit:
        return frames, time * hours_per_unit, None
    if (time == time.round()).all() and (step <= 1 or str(time.name).casefold() == "t"):
        return time, None, None
    note = (
        f"The column '{time.name}' states no unit, so each step of {step:g} is one frame. "
        "Give its unit (--time-unit) for rates per hour."
    )
    return frames, None, note


def apply_frame_step(column: pd.Series, frame_step: int | None, name: str) -> pd.Series:
    """Divide the frame numbers in `column` by `frame_step`.

    Raise `AmbiguousInputError` if `frame_step` is None and no two frame numbers are consecutive.
    """
    if not pd.api.types.is_numeric_dtype(column):
        return column
    values = np.sort(column.dropna().unique())
    if frame_step:
        return ((column - values[0] % frame_step) / frame_step).round() if len(values) else column
    if len(values) < 3 or (values % 1).any() or np.diff(values).min() == 1:
        return column
    step = int(np.median(np.diff(values)))
    raise AmbiguousInputError(
        f"{name}: '{column.name}' runs {format_list(map(int, values[:3]))}, … in steps of {step}. "
        f"Either each step is one image, and the movie has {len(values):,} frames "
        f"(--frame-step {step}), or it numbers the images, of which only one in {step} was tracked "
        "(--frame-step 1).",
        (
            Reading(f"Each step of {step} is one image", {"frame_step": step}),
            Reading(f"One image in {step} was tracked", {"frame_step": 1}),
        ),
    )


def is_default_interval(calibration: Calibration) -> bool:
    """Return whether the frame interval of `calibration` is exactly 1 s."""
    return bool(np.isclose(calibration.frame_interval or 0, DEFAULT_INTERVAL, 1e-6, 0))


def discard_default_interval(movie: Movie) -> Movie:
    """Return `movie` with times in frames and a note, if it states exactly 1 s per frame."""
    if not is_default_interval(movie.calibration):
        return movie
    movie = replace(
        movie,
        detections=movie.detections.assign(time=movie.frame.astype(float)),
        calibration=replace(movie.calibration, frame_interval=None),
    )
    return add_notes(movie, DEFAULT_INTERVAL_NOTE)
