"""The figures of a latent kernel model."""

from functools import partial
from math import isqrt

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from napari_cellfate.circuits.latent.result import EmbedResult
from napari_cellfate.common.palette import get_category_colour
from napari_cellfate.figures.catalogue import Panel
from napari_cellfate.figures.circuit import draw_held_out_curves

MAX_VECTOR_POINTS = 2_000
MAX_LEGEND_ENTRIES = 12


def build_figures(result: EmbedResult) -> dict[str, Panel]:
    tables = result.tables
    panels = {"The embedding": Panel(partial(_draw_embedding, result=result), result.embedding)}
    for index, relation in enumerate(result.summary["relations"]):
        panels[f"Observed and recovered connectivity: {relation['name']}"] = Panel(
            partial(_draw_connectivity, result=result, index=index),
            tables["connectivity"][[f"observed_{index}", f"recovered_{index}"]],
        )
    panels["Variance along each axis"] = Panel(
        partial(_draw_variance, table=tables["axes"]), tables["axes"]
    )
    if len(tables["curves"]):
        panels["Validation curves"] = Panel(
            partial(draw_held_out_curves, curves=tables["curves"]), tables["curves"]
        )
        panels["Calibration"] = Panel(
            partial(_draw_reliability, table=tables["reliability"]), tables["reliability"]
        )
    return panels


def _draw_embedding(figure: Figure, result: EmbedResult) -> None:
    """Draw the first two axes of each space, coloured by known type."""
    points, variance_fractions = result.embedding, result.tables["axes"]["share"]
    spaces = [name.removesuffix("_1") for name in points if name.endswith("_1")]
    codes, names = result.encode_known_types()
    colours = np.array([get_category_colour(code) for code in range(-1, max(len(names), 1))])[
        codes + 1
    ]
    panels = figure.subplots(1, len(spaces), sharex=True, sharey=True, squeeze=False)[0]
    for axes, space in zip(panels, spaces, strict=True):
        horizontal = points[f"{space}_1"]
        axes.scatter(
            horizontal,
            points.get(f"{space}_2", 0 * horizontal),
            c=colours,
            s=np.clip(8000 / len(points), 1, 20),
            linewidths=0,
            rasterized=len(points) > MAX_VECTOR_POINTS,
        )
        axes.set(xlabel=f"Axis 1 ({variance_fractions[0]:.0%})", aspect="equal")
        axes.set_title(space.capitalize() if len(spaces) > 1 else "")
    if len(variance_fractions) > 1:
        panels[0].set_ylabel(f"Axis 2 ({variance_fractions[1]:.0%})")
    if 0 < len(names) <= MAX_LEGEND_ENTRIES:
        handles = [
            panels[0].scatter([], [], color=colour, s=15)
            for colour in map(get_category_colour, range(len(names)))
        ]
        figure.legend(handles, names, loc="outside lower center", ncols=4)
    elif names:
        figure.suptitle(f"Colours show {len(names)} known types")


def _draw_connectivity(figure: Figure, result: EmbedResult, index: int) -> None:
    table = result.tables["connectivity"]
    shown, cells = isqrt(len(table)), result.summary["cells"]
    panels = figure.subplots(1, 2)
    for axes, name in zip(panels, ("observed", "recovered"), strict=True):
        matrix = table[f"{name}_{index}"].to_numpy(float).reshape(shown, shown)
        image = axes.imshow(matrix, norm=PowerNorm(0.5, 0, 1), interpolation="antialiased")
        axes.set(title=name.capitalize(), xticks=[], yticks=[], xlabel="Target")
    panels[0].set_ylabel("Source")
    bar = figure.colorbar(image, ax=panels, location="bottom", shrink=0.6, aspect=30)
    bar.set_ticks([0, 0.05, 0.2, 0.5, 1], labels=["0", "0.05", "0.2", "0.5", "1"])
    bar.set_label("Probability of a link")
    which = f"All {cells:,}" if shown == cells else f"{shown} of {cells:,}"
    figure.suptitle(f"{which} cells, sorted by their points")


def _draw_variance(figure: Figure, table: pd.DataFrame) -> None:
    axes = figure.subplots()
    axes.bar(table["axis"], table["share"])
    axes.set(
        xlabel="Principal axis", ylabel="Fraction of the variance", xlim=(0.4, len(table) + 0.6)
    )
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.yaxis.set_major_formatter(PercentFormatter(1))


def _draw_reliability(figure: Figure, table: pd.DataFrame) -> None:
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], ":", color=mpl.rcParams["text.color"], linewidth=0.8)
    error = np.sqrt(table["predicted"] * (1 - table["predicted"]) / table["pairs"])
    axes.errorbar(
        table["predicted"], table["observed"], error, fmt="o", markersize=4, clip_on=False
    )
    axes.set(
        xlabel="Predicted probability", ylabel="Fraction linked, ± standard error", aspect="equal"
    )
    axes.set_title("Validation pairs")
