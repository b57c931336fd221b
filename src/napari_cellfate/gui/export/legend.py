"""The legend of a `Colouring` in a Matplotlib figure."""

import textwrap
from collections.abc import Sequence

import numpy as np
from matplotlib.artist import Artist
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.offsetbox import AnchoredOffsetbox, DrawingArea, HPacker, TextArea, VPacker
from matplotlib.patches import Rectangle

from napari_cellfate.common.number_format import format_limits
from napari_cellfate.gui.colouring import FIRST, MAX_LEGEND_NAMES, MISSING, Colouring

POINTS_PER_INCH = 72
SCALE_STEPS = 32
CHARACTER_WIDTH = 0.62
"""A generous mean width of a character, as a fraction of the font size."""


def add_legend(
    figure: Figure,
    colouring: Colouring | None,
    font_size: float,
    *,
    missing: bool,
    markers: Sequence[tuple[str, str]] = (),
    marker_colour: str = "white",
) -> float:
    """Add a legend at the bottom of `figure`, wrapped to its width; return its height in inches.

    `missing` adds the entry "no value", and each of `markers` is a name and a Matplotlib marker.
    """
    max_width = figure.get_figwidth() * POINTS_PER_INCH - font_size
    line_length = max(8, int(max_width / (CHARACTER_WIDTH * font_size)) - 3)

    def create_label(text: str) -> TextArea:
        return TextArea(textwrap.fill(text, line_length), textprops={"fontsize": font_size})

    def create_swatch(colours: np.ndarray, width: float = font_size) -> DrawingArea:
        area, step = DrawingArea(width, font_size), width / len(colours)
        for index, colour in enumerate(colours):
            # Each step extends under the following ones, so that no seam shows between them.
            size = width - index * step, font_size
            area.add_artist(Rectangle((index * step, 0), *size, facecolor=colour, linewidth=0))
        return area

    def pack_row(children: list[Artist], gap: float = 0.4) -> HPacker:
        return HPacker(children=children, align="center", pad=0, sep=gap * font_size)

    entries: list[Artist] = []
    if colouring is not None:
        colours = colouring.colours
        entries.append(create_label(f"{colouring.title}:"))
        if colouring.limits:
            low, high = map(create_label, format_limits(*colouring.limits))
            codes = np.linspace(FIRST, len(colours) - 1, SCALE_STEPS).astype(int)
            entries.append(pack_row([low, create_swatch(colours[codes], 6 * font_size), high]))
        named_codes = list(enumerate(colouring.names[:MAX_LEGEND_NAMES], FIRST))
        for code, name in named_codes + [(MISSING, "no value")] * missing:
            entries.append(pack_row([create_swatch(colours[[code]]), create_label(name)]))
        if (omitted := len(colouring.names) - MAX_LEGEND_NAMES) > 0:
            entries.append(create_label(f"and {omitted:,} more"))
    for name, marker in markers:
        area, centre = DrawingArea(font_size, font_size), [font_size / 2]
        area.add_artist(
            Line2D(centre, centre, marker=marker, ms=font_size, mew=0, color=marker_colour)
        )
        entries.append(pack_row([area, create_label(name)]))
    if not entries:
        return 0.0

    rows: list[list[Artist]] = []
    remaining = 0.0
    for entry in entries:
        entry.set_figure(figure)
        width = entry.get_window_extent().width * POINTS_PER_INCH / figure.dpi
        if width > remaining:
            rows.append([])
            remaining = max_width
        rows[-1].append(entry)
        remaining -= width + font_size
    lines: list[Artist] = [pack_row(row, gap=1) for row in rows]
    box = AnchoredOffsetbox(
        "lower left",
        child=VPacker(children=lines, align="left", pad=0, sep=0.4 * font_size),
        pad=0.5,
        borderpad=0,
        frameon=False,
        prop=FontProperties(size=font_size),
        bbox_to_anchor=(0, 0),
        bbox_transform=figure.transFigure,
    )
    figure.add_artist(box)
    return float(box.get_window_extent().height / figure.dpi)
