"""The state diagram: a box for each state, and a labelled arrow for each transition.

Every label has its own band of the figure, so none can overlap. An arrow to the next state points
down; an exit points right; any other change is routed through a lane at the right edge.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from napari_cellfate.common.number_format import format_number
from napari_cellfate.common.palette import MISSING, get_category_colour
from napari_cellfate.figures.catalogue import Panel
from napari_cellfate.figures.text_layout import wrap_text
from napari_cellfate.hazard.narrative.phrases import get_feature_phrase
from napari_cellfate.hazard.transitions.result import TransitionsResult, format_transition

MAX_ARROWS = 14
"""The most frequent transitions are drawn. The figure's data list them all."""
# Heights are in lines of text, and widths are fractions of the figure.
FITTED_HEIGHT, UNFITTED_HEIGHT, ENTRY_HEIGHT, MIN_BOX_HEIGHT, GAP = 2.7, 1.5, 0.7, 2.0, 0.6
LINE_SPACING = 1.25
LINES_PER_WIDTH = 26
BOX_LEFT, BOX_RIGHT, LABEL_LEFT, LANE_WIDTH = 0.01, 0.2, 0.23, 0.02
SINK_EMS = 8.6


@dataclass(frozen=True)
class _Arrow:
    row: dict[Any, Any]
    """One row of `transitions`."""
    top: float
    bottom: float
    is_vertical: bool


@dataclass(frozen=True)
class _Layout:
    boxes: dict[str, tuple[float, float]]
    arrows: list[_Arrow]
    entries: dict[tuple[str, str], float]
    """The height at which each routed arrow enters its destination."""
    omitted_count: int
    height: float


def build_figures(result: TransitionsResult) -> dict[str, Panel]:
    """Return the diagram. A click on an arrow links to its fit, by a label such as "G1 → S"."""
    layout = _build_layout(result)

    def find_link(axes: Axes, x: float, y: float) -> str | None:
        arrows = (a for a in layout.arrows if a.top <= y < a.bottom and a.row["directory"])
        return next(
            (format_transition(a.row) for a in arrows if a.is_vertical or x > BOX_RIGHT), None
        )

    draw = partial(_draw_diagram, result=result, layout=layout)
    aspect = max(layout.height / LINES_PER_WIDTH, 0.35)
    return {"State diagram": Panel(draw, result.transitions, find_link, aspect)}


def _build_layout(result: TransitionsResult) -> _Layout:
    table = result.transitions
    rows = table.nlargest(MAX_ARROWS, ["events", "observed"]).sort_index().to_dict("records")
    changes = [row for row in rows if row["event"] == "state"]
    involved = {row["from"] for row in rows} | {row["to"] for row in changes}
    states = [name for name in result.summary["states"] if name in involved]
    vertical = [r for r in changes if states.index(r["to"]) == states.index(r["from"]) + 1]
    boxes, arrows, entries, y = {}, [], {}, GAP / 2

    def add_arrow(row: dict[Any, Any], top: float, min_height: float = 0) -> float:
        height = max(FITTED_HEIGHT if row["directory"] else UNFITTED_HEIGHT, min_height)
        arrows.append(_Arrow(row, top, top + height, row in vertical))
        return top + height

    for state in states:
        top = y
        for row in changes:
            if row["to"] == state and row not in vertical:
                entries[row["from"], state], y = y + ENTRY_HEIGHT / 2, y + ENTRY_HEIGHT
        for row in rows:
            if row["from"] == state and row not in vertical:
                y = add_arrow(row, y)
        boxes[state] = top, (y := max(y + GAP / 2, top + MIN_BOX_HEIGHT))
        step = next((row for row in vertical if row["from"] == state), None)
        y = add_arrow(step, y, FITTED_HEIGHT + GAP) if step else y + GAP
    omitted_count = len(table) - len(rows)
    return _Layout(boxes, arrows, entries, omitted_count, y + UNFITTED_HEIGHT * bool(omitted_count))


def _draw_diagram(figure: Figure, result: TransitionsResult, layout: _Layout) -> None:
    figure.set_layout_engine("none")
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, 1), ylim=(layout.height, 0), xticks=[], yticks=[])
    axes.set_axis_off()
    width_points, height_points = figure.get_size_inches() * 72
    font_size = min(mpl.rcParams["font.size"], height_points / layout.height / LINE_SPACING)

    def draw_text(
        x: float, y: float, text: str, width: float, lines: int = 1, **style: Any
    ) -> None:
        label = axes.text(x, y, text, fontsize=font_size, va="center", **style)
        wrap_text(label, width * figure.bbox.width, lines)

    box_width, states = BOX_RIGHT - BOX_LEFT, result.summary["states"]
    for state, (top, bottom) in layout.boxes.items():
        colour = get_category_colour(states.index(state))
        style: dict[str, Any] = {"facecolor": (colour, 0.35), "edgecolor": colour}
        axes.add_patch(Rectangle((BOX_LEFT, top), box_width, bottom - top, **style))
        centre = BOX_LEFT + box_width / 2, (top + bottom) / 2
        draw_text(*centre, state, box_width, min(int(bottom - top), 3), ha="center")
    lanes = {pair: 0.99 - LANE_WIDTH * index for index, pair in enumerate(layout.entries)}
    right = 0.99 - LANE_WIDTH * len(lanes)
    for arrow in layout.arrows:
        row, is_fitted = arrow.row, bool(arrow.row["directory"])
        y = (
            (arrow.top + arrow.bottom) / 2
            if is_fitted or arrow.is_vertical
            else arrow.bottom - 0.25
        )
        label_right = right
        if arrow.is_vertical:
            x = BOX_LEFT + box_width / 2
            points = [(x, arrow.top), (x, arrow.bottom)]
        elif row["event"] == "state":
            lane, entry = lanes[row["from"], row["to"]], layout.entries[row["from"], row["to"]]
            points = [(BOX_RIGHT, y), (lane, y), (lane, entry), (BOX_RIGHT, entry)]
        else:
            label_right = right - min(SINK_EMS * font_size / width_points, 0.3)
            points = [(BOX_RIGHT, y), (label_right, y)]
            sink_y = min(y, arrow.bottom - 0.55)
            draw_text(label_right + 0.005, sink_y, row["to"], right - label_right, style="italic")
        _draw_arrow(axes, points, is_fitted, font_size)
        counts, drivers = _format_labels(row, result.summary["time_unit"])
        draw_text(LABEL_LEFT, y - 0.55, counts, label_right - LABEL_LEFT - 0.02)
        if is_fitted:
            slant = "normal" if row["selected"] else "italic"
            draw_text(LABEL_LEFT, y + 0.6, drivers, label_right - LABEL_LEFT - 0.02, style=slant)
    if layout.omitted_count:
        note = f"{layout.omitted_count} rarer transitions are in the table."
        draw_text(BOX_LEFT, layout.height - UNFITTED_HEIGHT / 2, note, 0.98)


def _draw_arrow(
    axes: Axes, points: list[tuple[float, float]], is_fitted: bool, font_size: float
) -> None:
    style: dict[str, Any] = {"color": mpl.rcParams["text.color"], "linewidth": 1.1}
    if not is_fitted:
        style = {"color": MISSING, "linewidth": 0.6}
    axes.plot(*zip(*points[:-1], strict=True), solid_capstyle="projecting", **style)
    head = {"arrowstyle": "-|>", "shrinkA": 0, "shrinkB": 0, "mutation_scale": font_size}
    axes.annotate("", points[-1], points[-2], arrowprops=head | style)


def _format_labels(row: dict[Any, Any], time_unit: str) -> tuple[str, str]:
    """Return the line with the count and rate of a transition, and the line with its drivers."""
    counts = f"{row['events']:,} event{'s' * (row['events'] != 1)}"
    if row["event"] == "state":
        at_division = " at division" * (2 * row["at_division"] > row["observed"])
        counts = f"{row['events']:,} to {row['to']}{at_division}"
    if not row["directory"]:
        return f"{counts}, not fitted", ""
    rate = f"{format_number(row['rate'], digits=2)}/{time_unit}"
    drivers = ", ".join(map(get_feature_phrase, row["selected"].split(",")))
    unselected = "only borderline drivers" if row["borderline"] else "no driver found"
    return f"{counts}, {rate}", drivers or unselected
