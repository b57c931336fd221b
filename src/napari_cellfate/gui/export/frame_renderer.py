"""Render one frame of a movie, with its legend, time stamp and scale bar, as RGB pixels."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from napari_cellfate.common.number_format import format_number
from napari_cellfate.figures.export import apply_style
from napari_cellfate.gui.colouring import MISSING, Colouring
from napari_cellfate.gui.export.legend import POINTS_PER_INCH, add_legend
from napari_cellfate.gui.export.settings import VideoSettings
from napari_cellfate.gui.layers import geometry
from napari_cellfate.gui.layers.frames import (
    CHANNEL_COLOURS,
    ChannelArray,
    ColourCodeArray,
    estimate_contrast_limits,
)
from napari_cellfate.movie.movie import Movie

WIDTH_INCHES, FONT_SIZE = 8.0, 13
"""The layout is the same at every width in pixels; only the resolution differs."""
HEADER_INCHES, MAX_IMAGE_INCHES = 0.4, 8.0
EVENT_MARKERS = dict(zip(geometry.EVENT_SYMBOLS, "*DX", strict=True))
MIN_MARKER_POINTS = 11
FILL_OPACITY = 0.6
ADDITIVE_COLOURS = {"gray": "white", "green": "lime"}
"""Matplotlib's names for the full-intensity end of napari's colormaps, where they differ."""


@dataclass(frozen=True, eq=False)
class ChannelStyle:
    """How the image channel `index` is displayed."""

    index: int
    contrast_limits: tuple[float, float]
    colours: np.ndarray
    """(levels, 3): RGB from 0 to 1, for equally spaced values between the limits."""


def build_default_styles(movie: Movie) -> list[ChannelStyle]:
    """Return the contrast and colour that each channel of `movie` first has in the viewer."""
    styles = []
    for index in range(len(movie.image.channels) if movie.image else 0):
        assert movie.image is not None
        name = CHANNEL_COLOURS[index % len(CHANNEL_COLOURS)]
        colours = np.linspace((0, 0, 0), to_rgb(ADDITIVE_COLOURS.get(name, name)), 256)
        limits = estimate_contrast_limits(ChannelArray(movie.image, index))
        styles.append(ChannelStyle(index, limits, colours))
    return styles


def format_time_stamp(movie: Movie, frame: int) -> str:
    """Return the time of `frame` as "3 h 20 min", or "Frame 20" if `movie` is uncalibrated."""
    interval = movie.calibration.frame_interval
    if interval is None:
        return f"Frame {frame:,}"
    # A frame without detections has no recorded time, so it is counted from the nearest one.
    nearest = int(movie.frames[np.abs(movie.frames - frame).argmin()])
    hours = movie.time[movie.get_rows_in_frame(nearest)[0]] + (frame - nearest) * interval
    sign, seconds = "−" * bool(hours < 0), abs(hours) * 3600
    if interval * 3600 < 0.999:
        return f"{sign}{seconds:,.3f} s"
    if interval * 60 < 0.999:
        return "{}{:,} min {:02} s".format(sign, *divmod(round(seconds), 60))
    return "{}{:,} h {:02} min".format(sign, *divmod(round(seconds / 60), 60))


def choose_scale_bar_length(field_width: float) -> float:
    """Return the largest of 1, 2 or 5 times a power of ten within a quarter of `field_width`."""
    power = 10.0 ** math.floor(math.log10(field_width / 4))
    return max((step * power for step in (2, 5) if step * power <= field_width / 4), default=power)


class FrameRenderer:
    """Draws frames of `movie` on one reused figure. A z stack is projected by its maximum."""

    def __init__(
        self,
        movie: Movie,
        colouring: Colouring,
        settings: VideoSettings,
        channels: Sequence[ChannelStyle],
    ) -> None:
        self._movie, self._colouring, self._settings = movie, colouring, settings
        self._channels = channels
        diameter = geometry.estimate_cell_diameter(movie, geometry.estimate_display_spacing(movie))
        self._masks = None
        if stack := movie.image or movie.masks:
            self._shape = stack.shape[-2:]
            low, high = np.full(2, -0.5), np.subtract(self._shape, 0.5)
        else:
            self._shape = (1, 1)
            points = geometry.get_pixel_coordinates(movie)[:, -2:]
            low, high = points.min(axis=0) - diameter, points.max(axis=0) + diameter
        if geometry.has_matched_masks(movie) and settings.cell_style != "hidden":
            self._masks = ColourCodeArray(movie, colouring.codes)
            if settings.cell_style == "outlines":
                self._masks.outline_width = geometry.compute_outline_width(self._shape, diameter)
        with apply_style("white", "black"):
            self._build_figure(low, high, diameter)

    def render_frame(self, frame: int) -> np.ndarray:
        """Return `frame` as uint8 RGB of shape (height, width, 3); both sizes are even."""
        movie, colouring = self._movie, self._colouring
        rows = movie.get_rows_in_frame(frame)
        points = geometry.get_pixel_coordinates(movie, rows)[:, :-3:-1]
        self._image.set_data(self._compose_pixels(frame))
        self._time_stamp.set_text(format_time_stamp(movie, frame))
        if self._masks is None and self._settings.cell_style != "hidden":
            self._cells.set_offsets(points)
            colours = colouring.colours[colouring.codes[rows]]
            filled = self._settings.cell_style == "filled"
            self._cells.set(**{"facecolor" if filled else "edgecolor": colours})
        kinds = geometry.classify_events(movie, movie.states.codes if movie.states else None, rows)
        for kind, markers in enumerate(self._events):
            markers.set_data(*points[kinds == kind].T)
        with apply_style("white", "black"):
            self._canvas.draw()
        return np.ascontiguousarray(np.asarray(self._canvas.buffer_rgba())[..., :3])

    def _build_figure(self, low: np.ndarray, high: np.ndarray, diameter: float) -> None:
        """Lay out the header, the field from pixel `low` to `high` (y, x), and the legend."""
        movie, settings = self._movie, self._settings
        width_pixels = settings.width // 2 * 2
        figure = Figure((WIDTH_INCHES, 1), width_pixels / WIDTH_INCHES)
        self._canvas = FigureCanvasAgg(figure)
        markers = list(EVENT_MARKERS.items()) if settings.events else []
        legend_inches = add_legend(
            figure,
            None if settings.cell_style == "hidden" else self._colouring,
            FONT_SIZE,
            missing=movie.untracked is not None or bool((self._colouring.codes == MISSING).any()),
            markers=markers[0 if movie.states else 1 :],
        )
        pixel_size = movie.calibration.get_scale(movie.ndim)[-2:]
        field_height, field_width = (high - low) * pixel_size
        inches_per_unit = min(WIDTH_INCHES / field_width, MAX_IMAGE_INCHES / field_height)
        image_width, image_height = field_width * inches_per_unit, field_height * inches_per_unit
        # H.264 needs an even height.
        height = 2 * math.ceil((legend_inches + image_height + HEADER_INCHES) * figure.dpi / 2)
        figure.set_figheight((height + 0.01) / figure.dpi)
        inches = figure.dpi_scale_trans
        corner = (WIDTH_INCHES - image_width) / 2, legend_inches
        bounds = np.divide((corner, (image_width, image_height)), figure.get_size_inches())
        axes = figure.add_axes(tuple(bounds.ravel()))
        axes.set_axis_off()
        extent = low[1], high[1], high[0], low[0]
        # Only a reduced image needs the slower antialiasing filter.
        interpolation = "nearest" if image_width * figure.dpi >= self._shape[1] else "auto"
        self._image = axes.imshow(
            np.zeros((1, 1, 3)), extent=extent, aspect="auto", interpolation=interpolation
        )
        axes.set_autoscale_on(False)

        size = diameter * pixel_size[1] * inches_per_unit * POINTS_PER_INCH
        self._cells = axes.scatter([], [], size**2, facecolor="none", edgecolor="none")
        style: dict[str, Any] = {"linestyle": "none", "color": "white", "mec": "black", "mew": 0.4}
        # Matplotlib's diamond is as wide as the diagonal of a square of the marker's size.
        sizes = max(geometry.EVENT_DIAMETER * size, MIN_MARKER_POINTS) * np.array(
            [1, 0.5**0.5, 0.8]
        )
        self._events = [
            axes.plot([], [], marker=marker, ms=marker_size, **style)[0]
            for (_, marker), marker_size in zip(markers, sizes, strict=False)
        ]

        y, margin = legend_inches + image_height + HEADER_INCHES / 2, 0.1
        text_style: dict[str, Any] = {"transform": inches, "fontsize": FONT_SIZE, "va": "center"}
        self._time_stamp = figure.text(margin, y, "", **text_style)
        length = choose_scale_bar_length(field_width)
        bar = np.subtract(WIDTH_INCHES - margin, (length * inches_per_unit, 0))
        figure.add_artist(
            Line2D(bar, (y, y), lw=4, color="white", solid_capstyle="butt", transform=inches)
        )
        label = format_number(length, movie.calibration.length_unit)
        figure.text(bar[0] - margin, y, label, ha="right", **text_style)

    def _compose_pixels(self, frame: int) -> np.ndarray:
        """Return the channels of `frame`, blended additively, under the coloured masks."""
        image, pixels = self._movie.image, np.zeros((*self._shape, 3), np.float32)
        for style in self._channels if image and frame < image.frames else ():
            assert image is not None
            plane = image.read_frame(frame, style.index).reshape(-1, *self._shape).max(axis=0)
            (low, high), top_level = style.contrast_limits, len(style.colours) - 1
            fraction = np.nan_to_num((plane.astype(np.float32) - low) / (high - low)).clip(0, 1)
            pixels += style.colours[np.rint(fraction * top_level).astype(np.intp)]
        np.minimum(pixels, 1, out=pixels)
        if self._masks is not None and frame < len(self._masks):
            codes = self._masks.project_frame(frame)
            # The image must not tint an outline, or a scale that is read against the legend.
            opaque = not self._channels or self._masks.outline_width or self._colouring.limits
            opacity, covered = 1 if opaque else FILL_OPACITY, codes > 0
            colours = self._colouring.colours[codes[covered], :3]
            pixels[covered] += opacity * (colours - pixels[covered])
        return np.rint(pixels * 255).astype(np.uint8)
