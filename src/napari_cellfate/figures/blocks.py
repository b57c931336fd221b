"""The block model's figures."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import LinearSegmentedColormap, to_rgba_array
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from napari_cellfate.circuits.blocks.result import BlocksResult, sort_cells
from napari_cellfate.circuits.blocks.sampler.link_functions import COUNT_LIKELIHOODS
from napari_cellfate.common.palette import GOLDEN_RATIO, SELECTED, get_category_colour
from napari_cellfate.figures.catalogue import Panel
from napari_cellfate.figures.circuit import draw_held_out_curves
from napari_cellfate.figures.type_hierarchy import build_type_panels

MAX_COMPARED_CELLS = 600
"""The co-assignment matrix of a larger circuit shows this many evenly spread cells."""
MAX_SHOWN_CELLS = 20_000
MATRIX, COASSIGNMENT, EXTENT = "Connectivity by type", "Co-assignment", "Where the types lie"
CURVE, DEPTHS = "Links and distance", "Depth by type"


def build_figures(result: BlocksResult) -> dict[str, Panel]:
    tables, cells = result.tables, result.tables["cells"]
    panels = {
        MATRIX: Panel(partial(draw_connectivity, result=result), tables["matrix"], aspect=0.9)
    }
    panels |= build_type_panels(result)
    panels[COASSIGNMENT] = Panel(
        partial(draw_coassignment, result=result),
        partial(_tabulate_coassignment, result),
        aspect=0.8,
    )
    if result.summary["distance_bins"] > 1 and len(tables["link_curves"]):
        draw = partial(draw_link_curve, result=result, types=find_most_linked_pair(result))
        panels[CURVE] = Panel(draw, tables["link_curves"])
    if len(get_plotted_axes(cells)) > 1:
        panels[EXTENT] = Panel(partial(draw_positions, result=result), cells)
    if "depth" in cells or "profiles" in tables:
        panels[DEPTHS] = Panel(partial(draw_depths, result=result), tables.get("profiles", cells))
    if len(curves := tables.get("held_out_curves", pd.DataFrame())):
        panels["Held-out links"] = Panel(partial(draw_held_out_curves, curves=curves), curves)
    return panels | {
        "Score trace": Panel(partial(draw_trace, table=tables["trace"]), tables["trace"])
    }


def find_most_linked_pair(result: BlocksResult) -> tuple[int, int]:
    """Return the two types with the most links between them."""
    links = result.tables["link_curves"].groupby(["source_type", "target_type"])["links"].sum()
    source, target = links.idxmax()
    return int(source), int(target)


def get_type_colours(types: np.ndarray) -> np.ndarray:
    """Return the RGBA colour of each of `types`, which are numbered from 1; 0 is grey."""
    return to_rgba_array([get_category_colour(index) for index in range(-1, types.max())])[types]


def draw_connectivity(figure: Figure, result: BlocksResult, selected: tuple[int, ...] = ()) -> None:
    groups = result.tables["matrix"].groupby("relation", sort=False)
    columns = min(len(groups), 2)
    shades = LinearSegmentedColormap.from_list(
        "", [rcParams["axes.facecolor"], rcParams["text.color"]]
    )
    for index, (name, pixels) in enumerate(groups, 1):
        axes = figure.add_subplot(-(-len(groups) // columns), columns, index)
        side = round(1 / pixels["size"].iloc[0])
        image = np.zeros((side, side))
        image[*np.rint(pixels[["row", "column"]].to_numpy().T * side).astype(int)] = pixels["links"]
        # A sparse matrix would fade to nothing once its pixels are averaged for the screen.
        top = np.quantile(pixels["links"], 0.9) * min(1, 0.15 + 4 * len(pixels) / side**2)
        _draw_sorted_matrix(
            axes, result, selected, image, cmap=shades, vmax=top, interpolation_stage="data"
        )
        axes.set(title=str(name), xlabel="To cell", ylabel="From cell")


def _tabulate_coassignment(result: BlocksResult) -> pd.DataFrame:
    """Return the co-assignment matrix of evenly spread cells, with their ids as the header."""
    order = sort_cells(result.tables["cells"])
    shown = order[
        np.linspace(0, len(order) - 1, min(len(order), MAX_COMPARED_CELLS)).round().astype(int)
    ]
    return pd.DataFrame(
        result.coassignment(shown, shown), columns=result.tables["cells"]["id"].take(shown).tolist()
    )


def draw_coassignment(figure: Figure, result: BlocksResult, selected: tuple[int, ...] = ()) -> None:
    axes = figure.subplots()
    _draw_sorted_matrix(axes, result, selected, _tabulate_coassignment(result).to_numpy(), vmax=1)
    axes.set(xlabel="Cell", ylabel="Cell")
    figure.colorbar(axes.images[0], label="Probability of the same type", shrink=0.8)


def _draw_sorted_matrix(
    axes: Axes, result: BlocksResult, selected: tuple[int, ...], image: np.ndarray, **style: Any
) -> None:
    """Draw `image`, whose axes count cells in `sort_cells` order, beside strips of type colours."""
    cell_count, strip = len(result.types), len(result.types) * 0.035
    axes.imshow(image, extent=(0, cell_count, cell_count, 0), vmin=0, **style)
    colours = get_type_colours(np.sort(result.types)[:: 1 + cell_count // 2000])
    axes.imshow(colours[None], extent=(0, cell_count, -strip / 4, -strip), interpolation="nearest")
    axes.imshow(
        colours[:, None], extent=(-strip, -strip / 4, cell_count, 0), interpolation="nearest"
    )
    if selected:
        marked = np.isin(sort_cells(result.tables["cells"]), selected)
        starts, stops = (
            np.flatnonzero(np.diff(marked, prepend=False, append=False)).reshape(-1, 2).T
        )
        rows = [
            [(0, a), (cell_count, a), (cell_count, b), (0, b)]
            for a, b in zip(starts, stops, strict=True)
        ]
        axes.add_collection(PolyCollection(rows, color=SELECTED, alpha=0.35, linewidth=0.8))
    axes.set(
        xlim=(-strip, cell_count), ylim=(cell_count, -strip), xticks=[], yticks=[], frame_on=False
    )


def draw_link_curve(figure: Figure, result: BlocksResult, types: tuple[int, int]) -> None:
    """Draw the fitted and observed link rates between two `types`, with standard errors."""
    axes, curves = figure.subplots(), result.tables["link_curves"]
    counted = result.summary["likelihood"] in COUNT_LIKELIHOODS
    for name, rows in curves.groupby("relation", sort=False):
        is_directed = (rows["source_type"] > rows["target_type"]).any()
        source, target = types if is_directed else sorted(types)
        rows_of_type = rows[(rows["source_type"] == source) & (rows["target_type"] == target)]
        (line,) = axes.plot(rows_of_type["distance"], rows_of_type["fitted"], label=f" {name}")
        observed = rows_of_type[rows_of_type["pairs"] > 0]
        mean = observed["links"] / observed["pairs"]
        error = np.sqrt(mean * (1 if counted else (1 - mean).clip(0)) / observed["pairs"])
        axes.errorbar(
            observed["distance"],
            mean,
            error,
            fmt="o",
            markersize=3,
            linewidth=0.8,
            color=line.get_color(),
        )
    names = result.type_names
    per_frame = result.summary["last_frame"] is not None
    axes.set(
        title=f"Type {names[types[0] - 1]} to type {names[types[1] - 1]}: fit (line), data (dots)",
        xlabel="Mean distance" if per_frame else "Distance",
        ylabel="Fraction of frames in contact"
        if per_frame
        else "Count per unit propensity"
        if result.summary["likelihood"] == "degree-corrected"
        else "Mean count"
        if counted
        else "Link probability",
    )
    axes.set_ylim(bottom=0)
    if curves["relation"].nunique() > 1:
        axes.legend()


def get_plotted_axes(cells: pd.DataFrame) -> list[str]:
    """Return the two columns that `draw_positions` plots."""
    return [name for name in ("x", "y", "z", "layout_x", "layout_y", "type") if name in cells][:2]


def draw_positions(figure: Figure, result: BlocksResult, selected: tuple[int, ...] = ()) -> None:
    axes, cells = figure.subplots(), result.tables["cells"]
    horizontal, vertical = get_plotted_axes(cells)
    shown = cells[:: 1 + len(cells) // MAX_SHOWN_CELLS]
    size = float(np.clip(6000 / len(shown), 1, 20))
    colours = get_type_colours(shown["type"].to_numpy())
    axes.scatter(
        shown[horizontal],
        shown[vertical],
        size,
        colours,
        linewidths=0,
        rasterized=len(shown) > 2000,
    )
    highlighted = cells.iloc[list(selected[:MAX_SHOWN_CELLS])]
    axes.scatter(
        highlighted[horizontal],
        highlighted[vertical],
        3 * size,
        "none",
        edgecolors=SELECTED,
        linewidths=0.8,
    )
    axes.set(xlabel=horizontal.replace("_", " "), ylabel=vertical.replace("_", " "))
    axes.invert_yaxis()
    if vertical != "type":
        axes.set_aspect("equal", "datalim")


def draw_depths(figure: Figure, result: BlocksResult) -> None:
    axes, cells = figure.subplots(), result.tables["cells"]
    marks = []
    if "profiles" in result.tables:
        marks.append("synapses (shapes)")
        for number, rows_of_type in result.tables["profiles"].groupby("type"):
            half = 0.45 * rows_of_type["synapses"] / max(rows_of_type["synapses"].max(), 1)
            colour = get_category_colour(number - 1)
            axes.fill_betweenx(
                rows_of_type["depth"],
                number - half,
                number + half,
                color=colour,
                alpha=0.5,
                linewidth=0,
            )
    if "depth" in cells:
        marks.append("somata (dots)")
        shown = cells[:: 1 + len(cells) // MAX_SHOWN_CELLS]
        spread = (np.arange(len(shown)) * GOLDEN_RATIO % 1 - 0.5) / 2
        colours = get_type_colours(shown["type"].to_numpy())
        axes.scatter(
            shown["type"] + spread,
            shown["depth"],
            5,
            colours,
            linewidths=0,
            rasterized=len(shown) > 2000,
        )
    axes.set(xlabel="Type", ylabel="Depth", title=" and ".join(marks).capitalize())
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.invert_yaxis()


def draw_trace(figure: Figure, table: pd.DataFrame) -> None:
    """Draw each chain's score and type count, omitting the first tenth of the iterations."""
    score, types = figure.subplots(2, 1, sharex=True, height_ratios=(2, 1))
    late = table[table["iteration"] >= table["iteration"].max() / 10]
    for _, chain in late.groupby("chain"):
        score.plot(chain["iteration"], chain["score"], linewidth=1)
        types.plot(chain["iteration"], chain["types"], linewidth=1)
    score.set(ylabel="Log posterior")
    score.ticklabel_format(axis="y", useOffset=False, style="plain")
    types.set(xlabel="Iteration", ylabel="Types")
    types.yaxis.set_major_locator(MaxNLocator(3, integer=True, min_n_ticks=1))
