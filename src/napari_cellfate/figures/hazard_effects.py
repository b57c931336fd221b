"""The figures of a hazard fit's effects, with one feature in each."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from napari_cellfate.common.number_format import format_number
from napari_cellfate.common.palette import MISSING, get_category_colour
from napari_cellfate.hazard.effect_record import SHARE_PREFIX
from napari_cellfate.hazard.glm.links.registry import LINKS
from napari_cellfate.hazard.narrative.phrases import (
    format_initial_capital,
    format_rate_unit,
    get_feature_phrase,
)
from napari_cellfate.hazard.result import HazardResult

OBSERVED, FITTED = get_category_colour(0), get_category_colour(1)
BAND: dict[str, Any] = {"alpha": 0.25, "linewidth": 0}
SOURCE_LABELS = {"features": "measured features", "place": "shared place", "ancestry": "ancestry"}


def format_effect_unit(result: HazardResult) -> str:
    return LINKS[result.settings.link].format_effect_unit(result.summary["time_unit"])


def _draw_zero_line(axes: Axes) -> None:
    axes.axhline(0, color=MISSING, linewidth=0.7)


def _describe_interval(rows: pd.DataFrame, noun: str = "interval") -> str:
    """Return the words for the intervals of `rows`, or none if they have none to draw."""
    return f", with 95% {noun}" * bool(rows["low"].notna().any())


def _format_feature_label(rows: pd.DataFrame) -> str:
    name, unit = rows["feature"].iloc[0], rows["unit"].iloc[0].removeprefix("count ")
    label = format_initial_capital(phrase) if (phrase := get_feature_phrase(name)) != name else name
    label = "Neighbours" if name == "density" else label
    unit = "frames" if unit == "frame" else unit.partition("unit of")[0]
    return f"{label} ({unit})" if unit else label


def plot_variation(figure: Figure, result: HazardResult) -> None:
    table, axes = result.tables["variation"][::-1], figure.subplots()
    colours = [get_category_colour(index) for index in table.index]
    bars = axes.barh(
        table["source"].replace(SOURCE_LABELS), 100 * table["fraction"], color=colours, linewidth=0
    )
    axes.bar_label(bars, fmt="%.0f%%", padding=3)
    axes.set(
        xlim=(0, 115),
        xticks=range(0, 101, 25),
        xlabel="Variance of the log rate (%)",
    )


def plot_kernel(figure: Figure, result: HazardResult, rows: pd.DataFrame) -> None:
    axes, name, edges = figure.subplots(), rows["feature"].iloc[0], np.r_[0, rows["r_outer"]]
    low, high = (rows[side].fillna(rows["weight"]) for side in ("low", "high"))
    axes.stairs(high, edges, baseline=low, fill=True, color=OBSERVED, **BAND)
    axes.stairs(rows["weight"], edges, baseline=None, color=OBSERVED, linewidth=2)
    _draw_zero_line(axes)
    if name in result.ranges:
        radius, low_radius, high_radius = result.ranges[name]
        axes.axvspan(low_radius, high_radius, color=FITTED, **BAND)
        label = f"range of {format_number(radius, result.summary['length_unit'])}, 95% interval"
        axes.axvline(radius, color=FITTED, linestyle="--", label=label)
        figure.legend(loc="outside lower right")
    axes.set(
        title=f"{get_feature_phrase(name)}{_describe_interval(rows, 'band')}",
        xlabel=f"Distance ({result.summary['length_unit']})",
        ylabel=f"Effect of each neighbour\n({format_effect_unit(result)})",
    )


def plot_smooth(figure: Figure, result: HazardResult, rows: pd.DataFrame) -> None:
    axes = figure.subplots()
    axes.fill_between(rows["at"], rows["low"], rows["high"], color=FITTED, **BAND)
    axes.plot(rows["at"], rows["effect"], color=FITTED)
    _draw_zero_line(axes)
    axes.set(
        title=f"Adjusted effect{_describe_interval(rows, 'band')}",
        xlabel=_format_feature_label(rows),
        ylabel=f"Difference from the mean\n({format_effect_unit(result)})",
    )


def plot_rates(figure: Figure, result: HazardResult, rows: pd.DataFrame) -> None:
    axes, has_levels = figure.subplots(), rows["level"].str.len().any()
    at = np.arange(len(rows)) if has_levels else rows["at"]
    axes.vlines(at, rows["low90"], rows["high90"], color=OBSERVED, linewidth=1)
    axes.plot(at, rows["rate"], ".", color=OBSERVED, label="unadjusted, 90% interval")
    axes.plot(at, rows["fitted"], "_" if has_levels else "-", color=FITTED, ms=14, label="fitted")
    if has_levels:
        axes.set_xticks(at, rows["level"])
        axes.set_xlim(-0.5, len(rows) - 0.5)
    ylabel = format_initial_capital(format_rate_unit(result.summary))
    axes.set(xlabel=_format_feature_label(rows), ylabel=ylabel)
    axes.set_ylim(bottom=0)
    figure.legend(loc="outside upper center", ncols=2)


def draw_forest_plot(axes: Axes, labels: pd.Series, value: pd.Series, low: Any, high: Any) -> None:
    rows = -np.arange(len(labels))
    axes.axvline(0, color=MISSING, linewidth=0.7)
    axes.hlines(rows, low, high, color=OBSERVED)
    axes.plot(value, rows, "o", color=OBSERVED)
    axes.set_yticks(rows, labels)
    axes.set_ylim(0.5 - len(labels), 0.5)
    axes.xaxis.set_major_locator(MaxNLocator(4))


def plot_conditions(figure: Figure, result: HazardResult) -> None:
    table, axes = result.tables["conditions"], figure.subplots()
    labels = table["contrast"] + "\n" + table["compared_by"]
    draw_forest_plot(axes, labels, table["weight"], table["low"], table["high"])
    axes.set_xlabel(f"Difference{_describe_interval(table)} ({format_effect_unit(result)})")


def plot_thresholds(figure: Figure, result: HazardResult, rows: pd.DataFrame) -> None:
    axes = figure.subplots()
    axes.vlines(rows["height"], rows["low"], rows["high"], color=OBSERVED)
    axes.plot(rows["height"], rows["weight"], "o", color=OBSERVED)
    _draw_zero_line(axes)
    axes.set(
        title=f"{rows['feature'].iloc[0]}{_describe_interval(rows)}",
        xlabel="Relative height of the threshold",
        ylabel=f"Weight ({format_effect_unit(result)})",
    )


def plot_cell_hazard(figure: Figure, result: HazardResult, movie: int, cell: int) -> None:
    """Plot the hazard of `cell` in `movie` over time, with the contribution of each feature."""
    rows = result.explain(movie, cell)
    if rows.empty:
        figure.text(0.5, 0.5, "This cell is never at risk in the fit.", ha="center")
        return
    axes, additive = figure.subplots(), not LINKS[result.settings.link].is_log_scale
    marker = "." if len(rows) < 30 else ""
    for index, name in enumerate([*result.summary["candidates"], "baseline"]):
        if SHARE_PREFIX + name in rows:
            colour = MISSING if name == "baseline" else get_category_colour(index)
            share = rows[SHARE_PREFIX + name] if additive else np.exp(rows[SHARE_PREFIX + name])
            if additive or name != "baseline":
                axes.plot(rows["time"], share, color=colour, marker=marker, label=name)
    total = rows["hazard"] if additive else rows["hazard"] / np.exp(rows[SHARE_PREFIX + "baseline"])
    axes.plot(rows["time"], total, "--", color=rcParams["text.color"], marker=marker, label="total")
    for time in rows["time"][rows["event"]]:
        axes.axvline(time, color=FITTED, linewidth=1, linestyle=":")
    label = f"Events {result.rate_unit}" if additive else "Hazard ratio"
    axes.set(xlabel=f"Time ({result.summary['time_unit']}); dotted: its event", ylabel=label)
    figure.legend(loc="outside upper center", ncols=3)
