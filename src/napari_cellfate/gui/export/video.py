"""Write a movie with its overlay as MP4 or GIF."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from napari_cellfate.common.atomic_write import Inputs, write_atomically
from napari_cellfate.common.errors import CellfateError, format_list
from napari_cellfate.common.runner import Runner
from napari_cellfate.gui.colouring import Colouring
from napari_cellfate.gui.export.frame_renderer import (
    ChannelStyle,
    FrameRenderer,
    build_default_styles,
)
from napari_cellfate.gui.export.settings import VideoSettings
from napari_cellfate.movie.movie import Movie

MAX_VIDEO_FRAMES = 100_000


def write_video(
    movie: Movie,
    path: Path | str,
    settings: VideoSettings | None = None,
    *,
    values: Any = None,
    title: str = "Value",
    overwrite: bool = False,
    runner: Runner | None = None,
) -> None:
    """Write a movie with its coloured cells, a legend, a time stamp and a scale bar.

    No display is needed. A z stack is shown as its maximum projection.

    Parameters
    ----------
    movie : Movie
        The tracks, with any image and masks.
    path : Path or str
        The output file, with the suffix `.mp4` or `.gif`.
    settings : VideoSettings, optional
        The frame range, speed, size and contents.
    values : array_like of shape (detections,), optional
        Numbers or categories to colour the cells by. The default is the movie's states.
    title : str
        The name and unit of `values`, for the legend.
    overwrite : bool
        Whether to replace an existing file.
    runner : Runner, optional
        Receives the progress, and can cancel the export, which then writes nothing.

    Raises
    ------
    CellfateError
        If the suffix is unsupported, the frame range is outside the movie or longer than 100,000
        frames, `values` has the wrong length, or `path` exists and `overwrite` is false.
    """
    if values is None:
        colouring = Colouring.from_states(movie)
    elif np.shape(values) == movie.frame.shape:
        colouring = Colouring.from_values(title, values)
    else:
        raise CellfateError(
            f"values has the shape {np.shape(values)}, but {movie.name} has "
            f"{len(movie.frame):,} detections. Give one value for each detection."
        )
    inputs = [part.path for part in (movie, movie.image, movie.masks) if part]
    channels = build_default_styles(movie)
    settings, runner = settings or VideoSettings(), runner or Runner()
    export_video(movie, colouring, channels, settings, inputs, Path(path), overwrite, runner)


def export_video(
    movie: Movie,
    colouring: Colouring,
    channels: Sequence[ChannelStyle],
    settings: VideoSettings,
    inputs: Inputs,
    path: Path,
    overwrite: bool,
    runner: Runner,
) -> None:
    """Render and encode the frames one at a time, and write `path` atomically."""
    # Imported here, so that opening a dock does not load FFmpeg.
    from napari_cellfate.gui.export.encoder import CODECS, encode_frames

    if path.suffix.lower() not in CODECS:
        raise CellfateError(f"{path.name} cannot hold a movie. Use {format_list(CODECS)}.")
    frames = resolve_frame_range(movie, settings)

    def render_frames() -> Iterator[np.ndarray]:
        renderer = FrameRenderer(movie, colouring, settings, channels)
        for index, frame in enumerate(frames):
            runner.report(f"Rendering frame {index + 1:,} of {len(frames):,}", index / len(frames))
            yield renderer.render_frame(frame)

    with write_atomically(path, overwrite=overwrite, inputs=inputs) as temporary_path:
        encode_frames(render_frames(), temporary_path, settings.frames_per_second)
        runner.check()


def resolve_frame_range(movie: Movie, settings: VideoSettings) -> range:
    """Return the frames to export. Raise `CellfateError` if `movie` does not have them."""
    stack = movie.image or movie.masks
    tracked = int(movie.frames[0]), int(movie.frames[-1])
    low, high = (0, max(stack.frames - 1, tracked[1])) if stack else tracked
    first = tracked[0] if settings.first_frame is None else settings.first_frame
    last = tracked[1] if settings.last_frame is None else settings.last_frame
    if not low <= first <= last <= high:
        raise CellfateError(
            f"The first frame is {first:,} and the last frame is {last:,}, but {movie.name} has "
            f"the frames {low:,} to {high:,}. Choose an increasing range within them."
        )
    if last - first >= MAX_VIDEO_FRAMES:
        raise CellfateError(
            f"The frames {first:,} to {last:,} are more than the limit of {MAX_VIDEO_FRAMES:,} for "
            "one video. Choose a shorter range."
        )
    return range(first, last + 1)
