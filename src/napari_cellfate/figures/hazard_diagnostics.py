"""The figures that check a hazard fit, and its cumulative incidence."""

import numpy as np
import pandas as pd
from matplotlib import rcParams
from matplotlib.figure import Figure

from napari_cellfate.common.palette import MISSING, get_category_colour
from napari_cellfate.figures.hazard_effects import BAND, FITTED, OBSERVED, draw_forest_plot
from napari_cellfate.hazard.result import HazardResult

MAX_LEGEND_ENTRIES = 8


def plot_path(figure: Figure, result: HazardResult) -> None:
    top, bottom = figure.subplots(2, 1, sharex=True, height_ratios=(3, 2))
    table = result.tables["path"]
    largest = table.groupby("feature")["effect"].max().nlargest(MAX_LEGEND_ENTRIES).index
    for index, (name, steps) in enumerate(table.groupby("feature", sort=False)):
        style = "-" if name in result.selected else ":"
        top.plot(
            steps["penalty"],
            steps["effect"],
            style,
            color=get_category_colour(index if name in largest else -1),
            label=f" {name}" * (name in largest),
        )
    figure.legend(loc="outside upper center", ncols=3)
    loss = result.tables["validation"]
    spread = loss["excess_loss"] - loss["error"], loss["excess_loss"] + loss["error"]
    bottom.fill_between(loss["penalty"], *spread, color=MISSING, **BAND)
    bottom.plot(loss["penalty"], loss["excess_loss"], color=rcParams["text.color"])
    for axes in (top, bottom):
        axes.axvline(loss["penalty"][loss["chosen"]].iloc[0], color=MISSING, linestyle="--")
    top.set_ylabel("SD of effect")
    bottom.set_ylabel("Excess loss")
    bottom.set(xscale="log", xlabel="Penalty (dashed: the cross-validated choice)")
    bottom.invert_xaxis()


def plot_inclusion(figure: Figure, result: HazardResult) -> None:
    shares = pd.Series(result.summary["inclusion"], dtype=float)[::-1]
    axes = figure.subplots()
    colours = [OBSERVED if name in result.selected else MISSING for name in shares.index]
    axes.barh(shares.index, shares, color=colours, linewidth=0)
    if result.settings.inclusion:
        axes.axvline(result.settings.inclusion, color=FITTED, linestyle="--")
    axes.set(
        xlim=(0, 1), xlabel=f"Fraction of {result.settings.resamples} resamples that select it"
    )


def plot_calibration(figure: Figure, result: HazardResult) -> None:
    bins, axes = result.tables["calibration"], figure.subplots()
    expected, observed = (100 * bins[count] / bins["rows"] for count in ("expected", "observed"))
    error = 100 * 1.96 * np.sqrt(bins["expected"]) / bins["rows"]
    axes.axline((0, 0), slope=1, color=MISSING, linewidth=0.7)
    axes.vlines(expected, expected - error, expected + error, color=FITTED, label="95% expected")
    axes.plot(expected, observed, "o", color=OBSERVED, label="observed")
    axes.set(xlabel="Predicted events in 100 rows", ylabel="Observed events in 100 rows")
    axes.legend(loc="upper left")


def plot_sisters(figure: Figure, result: HazardResult) -> None:
    pairs, axes = result.tables["sisters"], figure.subplots()
    for shift, column, colour in ((-0.2, "observed", OBSERVED), (0.2, "expected", FITTED)):
        bars = axes.bar(pairs.index + shift, pairs[column], 0.4, color=colour, label=column, lw=0)
        axes.bar_label(bars, fmt="%.0f")
    axes.set_xticks(pairs.index, pairs["sisters"])
    axes.set(
        xlabel="Sister to have the event",
        ylabel=f"Events in {result.summary['sister_pairs']:,} pairs",
    )
    axes.set_title(f"p = {result.summary['sister_p']:.2g} for too many second events")
    axes.margins(y=0.25)
    axes.legend()


def plot_incidence(figure: Figure, result: HazardResult) -> None:
    table, axes = result.tables["incidence"], figure.subplots()
    groups, fates = list(table["group"].unique()), list(table["fate"].unique())
    for (group, fate), curve in table.groupby(["group", "fate"], sort=False):
        colour = groups.index(group) if len(groups) > 1 else fates.index(fate)
        style = "-" if fate == result.summary["fate"] else "--"
        label = f"to state {fate}" if fate not in ("division", "disappearance") else fate
        if len(groups) > 1:
            label = f"{group}: {label}" if len(fates) > 1 else f" {group}"
        at, share = curve["at"], curve["incidence"]
        axes.step(at, share, style, where="post", color=get_category_colour(colour), label=label)
    clock = table["clock"].iloc[0].capitalize()
    axes.set(xlabel=f"{clock} ({result.summary['time_unit']})", ylabel="Cumulative incidence")
    axes.set_ylim(bottom=0)
    axes.legend()


def plot_comparison(figure: Figure, result: HazardResult) -> None:
    table = result.tables["comparison"]
    labels, behind, error = (
        table["link"] + ",\n" + table["features"],
        table["behind"],
        table["error"],
    )
    draw_forest_plot(figure.subplots(), labels, behind, behind - error, behind + error)
    figure.axes[0].set_xlabel("Held-out log likelihood below the best, ± SE")
