"""The ranked plot of a hazard fit's fold changes."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import NullLocator

from napari_cellfate.common.number_format import format_number
from napari_cellfate.common.palette import MISSING, get_category_colour
from napari_cellfate.figures.text_layout import ROW_LABEL_FRACTION, wrap_tick_labels
from napari_cellfate.hazard.narrative.phrases import get_feature_phrase
from napari_cellfate.hazard.narrative.ranking import is_at_floor

MAX_ROWS = 8
MIN_LIMIT, MAX_LIMIT = 12.0, 100.0
"""The bounds of the axis's upper end. The lower bound gives most fits the same scale."""
EVIDENCE_STYLES = {
    "strong": ("strong", get_category_colour(0), "full"),
    "borderline": ("borderline", get_category_colour(1), "left"),
    "none": ("no evidence", MISSING, "none"),
}
"""The legend entry, colour and marker fill of each grade. The fill survives a print in grey."""


def compute_ranking_aspect(row_count: int) -> float:
    return 0.22 + 0.08 * min(row_count, MAX_ROWS)


def plot_ranking(figure: Figure, effects: pd.DataFrame) -> None:
    """Plot the first `MAX_ROWS` of `effects`, which come from `rank_effects`."""
    axes, shown = figure.subplots(), effects.head(MAX_ROWS)
    is_hypothesis = shown["is_hypothesis"]
    supported = shown[is_hypothesis if is_hypothesis.any() else shown["evidence"] != "none"]
    folds = supported[["fold_change", "fold_low", "fold_high"]].to_numpy(float)
    largest = np.nanmax(np.r_[1, folds.ravel(), 1 / folds.ravel()])
    limit = float(np.clip(1.15 * largest, MIN_LIMIT, MAX_LIMIT))
    axes.axvline(1, color=MISSING, linewidth=0.7)
    for y, row in enumerate(shown.itertuples()):
        _, colour, fill = EVIDENCE_STYLES[row.evidence]
        centre, low, high = np.clip(
            [row.fold_change, row.fold_low, row.fold_high], 1 / limit, limit
        )
        axes.plot([low, high], [y, y], color=colour, linewidth=1.5)
        # An arrowhead marks an end that the axis, or the floor of an additive rate, cuts off.
        rises = row.fold_change >= 1
        if row.fold_low < low or (is_at_floor(row, "low") and row.fold_low < 1):
            axes.plot(low, y, marker=4, color=colour, clip_on=False)
        if row.fold_high > high or (is_at_floor(row, "high") and (rises or row.fold_high > 1)):
            axes.plot(high, y, marker=5, color=colour, clip_on=False)
        axes.plot(centre, y, clip_on=False, **_get_marker_style(colour, fill))
        if row.is_hypothesis:
            axes.axhspan(y - 0.5, y + 0.5, color=MISSING, alpha=0.15, linewidth=0)
    factors = [3, 10] if limit < 30 else [10, 100][: 1 + (limit == MAX_LIMIT)]
    ticks = [*(1 / factor for factor in factors[::-1]), 1, *factors]
    axes.set(xscale="log", xlim=(1 / limit, limit), ylim=(len(shown) - 0.5, -0.5))
    axes.set_xticks(ticks, [f"{t:g}" if t >= 1 else f"1/{1 / t:.0f}" for t in ticks])
    axes.xaxis.set_minor_locator(NullLocator())
    _label_rows(axes, shown)
    for y, row in enumerate(shown.itertuples()):
        if row.evidence != "none":
            transform = axes.get_yaxis_transform()
            axes.annotate(
                _format_fold(row), (1, y), (8, 0), transform, "offset points", va="center"
            )
    axes.spines["left"].set_visible(False)
    interval = ", with 95% interval" * bool(shown["fold_low"].notna().any())
    subset = f" (top {MAX_ROWS} of {len(effects)})" * (len(effects) > MAX_ROWS)
    axes.set_xlabel(f"Fold change in the rate{interval}{subset}")
    handles = [
        Line2D([], [], label=label, **_get_marker_style(colour, fill))
        for grade, (label, colour, fill) in EVIDENCE_STYLES.items()
        if grade in set(shown["evidence"])
    ]
    figure.legend(
        handles=handles, loc="outside upper center", ncols=3, handletextpad=0, borderpad=0
    )


def _get_marker_style(colour: str, fill: str) -> dict[str, Any]:
    background = rcParams["axes.facecolor"]
    return {
        "marker": "o",
        "linestyle": "",
        "markersize": 0.75 * rcParams["font.size"],
        "color": colour,
        "fillstyle": "left" if fill == "left" else "full",
        "markerfacecolor": background if fill == "none" else colour,
        "markerfacecoloralt": background,
    }


def _label_rows(axes: Axes, rows: pd.DataFrame) -> None:
    """Label each of `rows` with its feature and, below that in grey, the range of its values."""
    names = (
        rows["candidate"].where(rows["kind"] == "level", rows["feature"]).map(get_feature_phrase)
    )
    ranges, positions = rows["fold_range"].str.removeprefix("from "), range(len(rows))
    axes.set_yticks(positions, names, va="bottom")
    axes.set_yticks(np.add(positions, 0.05), ranges, minor=True, va="top")
    axes.tick_params("y", which="both", length=0, pad=8)
    axes.tick_params("y", which="minor", labelsize="small", labelcolor=MISSING)
    for minor in (False, True):
        wrap_tick_labels(axes.yaxis, ROW_LABEL_FRACTION * axes.figure.bbox.width, 1, minor)


def _format_fold(row: Any) -> str:
    size = format_number(max(row.fold_change, 1 / row.fold_change), digits=2)
    return f"{'↑' if row.fold_change >= 1 else '↓'} {'>' * is_at_floor(row)}{size}×"
