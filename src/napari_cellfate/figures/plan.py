"""The figure of a study plan."""

from functools import partial

from matplotlib.figure import Figure

from napari_cellfate.common.palette import MISSING, get_category_colour
from napari_cellfate.figures.catalogue import Panel
from napari_cellfate.simulate.planner import PlanResult


def build_figures(result: PlanResult) -> dict[str, Panel]:
    return {"Power": Panel(partial(plot_power, result=result), result.tables["power"])}


def plot_power(figure: Figure, result: PlanResult) -> None:
    table, axes = result.tables["power"], figure.subplots()
    axes.vlines(table["onsets"], table["low"], table["high"], color=get_category_colour(0))
    axes.plot(table["onsets"], table["power"], "o-", color=get_category_colour(0))
    axes.axhline(result.settings.power, color=MISSING, linestyle="--")
    axes.set(xlabel="Onsets in the study", ylabel="Chance of finding the effect", ylim=(0, 1.03))
    axes.set_xlim(left=0)
