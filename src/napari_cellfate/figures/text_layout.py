"""Wrap, thin or rotate the text of a drawn figure until none is clipped or overlaps."""

import textwrap
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from matplotlib.axes import Axes
from matplotlib.axis import Axis, XAxis
from matplotlib.category import StrCategoryLocator
from matplotlib.figure import Figure
from matplotlib.legend import Legend
from matplotlib.text import Text
from matplotlib.ticker import FixedLocator, MaxNLocator

MAX_LAYOUT_PASSES = 4
MAX_LINES = 3
"""Text that needs more lines is shortened by an ellipsis. The figure's data hold it in full."""
USABLE_FRACTION = 0.94
"""Of the available length, since SVG and PDF viewers measure text a little differently."""
ROW_LABEL_FRACTION = 0.46
"""The widest that the labels of rows may be, relative to the figure."""
MIN_WRAPPED_EMS = 4.5
"""Labels of columns that are narrower than this are rotated instead of wrapped."""


def fit_text(figure: Figure) -> None:
    """Fit the titles, axis labels, tick labels and legends of `figure`, and lay it out."""
    if (engine := figure.get_layout_engine()) is None:
        return
    width, height = figure.bbox.size
    for text in figure.texts:
        wrap_text(text, height if text.get_rotation() == 90 else width)
    for legend in [*figure.legends, *filter(None, (axes.get_legend() for axes in figure.axes))]:
        _fit_legend(figure, legend)
    for axes in figure.axes:
        if _has_named_ticks(axes.yaxis):
            wrap_tick_labels(axes.yaxis, ROW_LABEL_FRACTION * width, MAX_LINES)
        if _has_named_ticks(axes.xaxis):
            slot = 0.7 * axes.get_position().width * width / max(len(axes.get_xticks()), 1)
            _fit_column_labels(axes, slot)
    if not figure.axes:
        return
    # Wrapping one text changes the room for the others.
    for _ in range(MAX_LAYOUT_PASSES):
        engine.execute(figure)
        for axes in figure.axes:
            locator: Any = axes.get_axes_locator()
            axes.apply_aspect(locator(axes, None) if locator else None)
        before = _list_axes_texts(figure)
        for axes in figure.axes:
            _fit_axes_text(figure, axes)
        if _list_axes_texts(figure) == before:
            return
    engine.execute(figure)


def _list_axes_texts(figure: Figure) -> list[str]:
    axis_list = [axis for axes in figure.axes for axis in (axes.xaxis, axes.yaxis)]
    labels = (text for axis in axis_list for text in (axis.label, *axis.get_majorticklabels()))
    return [text.get_text() for text in (*labels, *(axes.title for axes in figure.axes))]


def wrap_text(text: Text, max_pixels: float, max_lines: int = MAX_LINES) -> None:
    """Break the lines of `text` so that it is at most `max_pixels` long."""
    lines, side = text.get_text().split("\n"), int(text.get_rotation() % 180 == 90)
    line_length = max(map(len, lines))
    while (
        line_length > 2
        and (excess := text.get_window_extent().size[side] / (USABLE_FRACTION * max(max_pixels, 1)))
        > 1
    ):
        line_length = max(2, min(line_length - 1, int(line_length / excess) + 1))
        wrapped = [part for line in lines for part in textwrap.wrap(line, line_length)]
        if len(wrapped) > (limit := max(max_lines, len(lines))):
            per_line = limit // len(lines)
            wrapped = [
                part for line in lines for part in _truncate_line(line, line_length, per_line)
            ]
        text.set_text("\n".join(wrapped))


def _truncate_line(line: str, line_length: int, line_count: int) -> list[str]:
    parts = textwrap.wrap(line, line_length)
    if len(parts) <= line_count:
        return parts
    rest = line
    for part in parts[: line_count - 1]:
        rest = rest.lstrip().removeprefix(part).lstrip()
    # Names often differ only at their end.
    tail = (line_length - 1) // 3
    return [
        *parts[: line_count - 1],
        f"{rest[: line_length - 1 - tail]}…{rest[len(rest) - tail :]}",
    ]


def _has_named_ticks(axis: Axis) -> bool:
    return isinstance(axis.get_major_locator(), FixedLocator | StrCategoryLocator)


def wrap_tick_labels(axis: Axis, max_pixels: float, max_lines: int, minor: bool = False) -> None:
    labels = axis.get_ticklabels(minor)
    before = [label.get_text() for label in labels]
    for label in labels:
        wrap_text(label, max_pixels, max_lines)
    if (after := [label.get_text() for label in labels]) != before:
        axis.set_ticks(axis.get_ticklocs(minor=minor), after, minor=minor)


def _fit_column_labels(axes: Axes, slot: float) -> None:
    labels = axes.get_xticklabels()
    if not labels or max(label.get_window_extent().width for label in labels) <= slot:
        return
    if slot >= MIN_WRAPPED_EMS * _get_em_pixels(labels[0]):
        wrap_tick_labels(axes.xaxis, slot, MAX_LINES)
    else:
        axes.tick_params("x", labelrotation=90)
        wrap_tick_labels(axes.xaxis, 0.3 * axes.figure.bbox.height, 1)


def _get_em_pixels(text: Text) -> float:
    figure = text.get_figure(root=True)
    assert figure is not None
    return float(text.get_fontsize()) * figure.dpi / 72


def _fit_axes_text(figure: Figure, axes: Axes) -> None:
    box, is_alone = axes.bbox, len(figure.axes) == 1
    centre_x, centre_y = box.get_points().mean(axis=0)
    width = 2 * min(centre_x, figure.bbox.width - centre_x) if is_alone else box.width
    height = 2 * min(centre_y, figure.bbox.height - centre_y) if is_alone else box.height
    # A colour bar's label is longer than the bar.
    if axes.get_label() == "<colorbar>":
        width, height = 0.8 * figure.bbox.width, 0.8 * figure.bbox.height
    wrap_text(axes.title, width)
    wrap_text(axes.xaxis.label, width)
    wrap_text(axes.yaxis.label, height)
    for axis in (axes.xaxis, axes.yaxis):
        _thin_ticks(axis)


def _thin_ticks(axis: Axis) -> None:
    """Shorten or remove the tick labels of `axis` until neighbours have a gap between them."""
    if not _has_crowded_labels(axis):
        return
    locator = axis.get_major_locator()
    if isinstance(locator, MaxNLocator):
        for bin_count in range(len(list(_iterate_visible_labels(axis))) - 1, 0, -1):
            locator.set_params(nbins=bin_count, min_n_ticks=1 + (bin_count > 1))
            if not _has_crowded_labels(axis):
                return
    if _has_named_ticks(axis) and not isinstance(axis, XAxis):
        for line_count in range(MAX_LINES - 1, 0, -1):
            labels = [label.get_text().split("\n") for label in axis.get_majorticklabels()]
            texts = [
                "\n".join(lines[:line_count]).rstrip("…") + "…" * (len(lines) > line_count)
                for lines in labels
            ]
            axis.set_ticks(axis.get_majorticklocs(), texts)
            if not _has_crowded_labels(axis):
                return
    start, stop = axis.get_view_interval()
    while _has_crowded_labels(axis):
        texts = [label.get_text() for label in axis.get_majorticklabels()]
        axis.set_ticks(axis.get_majorticklocs()[::2], texts[::2])
        axis.set_view_interval(start, stop, ignore=True)


def _iterate_visible_labels(axis: Axis) -> Iterator[Text]:
    low, high = sorted(axis.get_view_interval())
    labels = axis.get_majorticklabels()
    for location, label in zip(axis.get_majorticklocs(), labels, strict=False):
        if low <= location <= high and label.get_text():
            yield label


def _has_crowded_labels(axis: Axis) -> bool:
    labels = list(_iterate_visible_labels(axis))
    if len(labels) < 2:
        return False
    is_horizontal = isinstance(axis, XAxis)
    gap = 0.4 * _get_em_pixels(labels[0]) * is_horizontal
    boxes = (label.get_window_extent() for label in labels)
    spans = sorted(tuple(box.intervalx if is_horizontal else box.intervaly) for box in boxes)
    return any(before[1] + gap > after[0] for before, after in pairwise(spans))


def _fit_legend(figure: Figure, legend: Legend) -> None:
    """Move a `legend` that is too large below the axes, with fewer columns or shorter lines."""
    width, height = figure.bbox.size
    size = legend.get_window_extent().size
    if legend.isaxes:
        if size[0] <= 0.5 * width and size[1] <= 0.35 * height:
            return
    elif size[0] <= USABLE_FRACTION * width:
        return
    handles = [handle for handle in legend.legend_handles if handle is not None]
    labels, title = [text.get_text() for text in legend.texts], legend.get_title().get_text()
    legend.remove()
    min_column_count = 1 + (len(labels) > 4)
    for column_count in range(min(len(labels), 4), min_column_count - 1, -1):
        legend = figure.legend(
            handles, labels, title=title or None, loc="outside lower center", ncols=column_count
        )
        if legend.get_window_extent().width <= USABLE_FRACTION * width:
            return
        if column_count > min_column_count:
            legend.remove()
    for text in legend.texts:
        wrap_text(text, width / min_column_count - 5 * _get_em_pixels(text), 1)
