"""The block model's figures of whole types: their matrix, graph, tree and confusion table."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import rcParams
from matplotlib.axis import Axis
from matplotlib.collections import LineCollection
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure

from napari_cellfate.circuits.blocks.grouping import MAX_GRAPH_NODES, Grouping
from napari_cellfate.circuits.blocks.result import BlocksResult
from napari_cellfate.common.palette import MISSING, get_category_colour
from napari_cellfate.figures.catalogue import Panel

TYPE_MATRIX, TREE, GRAPH = "Links between types", "Hierarchy of types", "Graph of types"
CONFUSION = "Types against known types"
MAX_TICK_LABELS, MAX_CONFUSION_SIDE = 24, 200
ARROW_HEAD: dict[str, Any] = {"headwidth": 4}
NO_ARROW_HEAD: dict[str, Any] = {"headwidth": 1, "headlength": 0, "headaxislength": 0}


def build_type_panels(result: BlocksResult) -> dict[str, Panel]:
    """Return the panels that `result` has the tables for."""
    tables, panels = result.tables, {}
    if result.tree is not None and len(result.tree):
        types, coarse = (Grouping(result, result.summary[n]) for n in ("types", "coarse_types"))
        panels[TYPE_MATRIX] = Panel(
            partial(_draw_matrix, grouping=types), tables["type_links"], aspect=0.9
        )
        panels[TREE] = Panel(partial(_draw_tree, grouping=coarse), tables["hierarchy"], aspect=1.0)
        panels[GRAPH] = Panel(
            partial(_draw_graph, grouping=types), tables["type_links"], aspect=0.9
        )
    if len(tables.get("confusion", ())):
        panels[CONFUSION] = Panel(
            partial(_draw_confusion, table=tables["confusion"]), tables["confusion"], aspect=0.9
        )
    return panels


def _label_axis(axis: Axis, names: list[str]) -> None:
    """Label the positions 0, 1, … with `names`, or with evenly spaced ones if they are many."""
    step = -(-len(names) // MAX_TICK_LABELS)
    rotation = 90 if axis.axis_name == "x" else 0  # type: ignore[attr-defined]
    axis.set_ticks(range(0, len(names), step), names[::step], rotation=rotation, fontsize="x-small")


def _draw_matrix(figure: Figure, grouping: Grouping) -> None:
    axes = figure.subplots()
    image = axes.imshow(grouping.compute_matrix(), norm=PowerNorm(0.5, 0), aspect="auto")
    for axis in (axes.xaxis, axes.yaxis):
        _label_axis(axis, [grouping.names[group] for group in grouping.order])
    axes.set(xlabel="To type", ylabel="From type")
    figure.colorbar(image, label="Links per pair")


def _draw_tree(figure: Figure, grouping: Grouping) -> None:
    """Draw the dendrogram in the colours of the coarse types, with the top nodes' support."""
    axes, result = figure.subplots(), grouping.result
    branches, groups = grouping.compute_branches()
    colours = [get_category_colour(group) for group in groups]
    axes.add_collection(LineCollection(list(branches), colors=colours, linewidths=1))
    positions, heights, _ = grouping.compute_dendrogram()
    for row in result.tables["hierarchy"].tail(9)[:-1].itertuples():
        point = heights[row.node - 1], positions[row.node - 1]
        axes.annotate(
            f"{row.support:.2f}", point, (2, 2), textcoords="offset points", fontsize="x-small"
        )
    axes.axvline(float(grouping.compute_height(grouping.count - 0.5)), color=MISSING, linestyle=":")
    names = Grouping(result, result.summary["types"]).names
    _label_axis(axes.yaxis, [names[index] for index in grouping.type_order])
    counts = np.unique(np.geomspace(1, len(names), 5).round().astype(int))
    axes.set_xticks(grouping.compute_height(counts), map(str, counts))
    axes.set(
        xlabel="Number of groups",
        ylabel="Type",
        xlim=(0, 1.05 * heights[-1]),
        ylim=(len(names), -1),
    )
    axes.set_title("Node support, and the coarse level (dotted)")


def _draw_graph(figure: Figure, grouping: Grouping) -> None:
    axes, (nodes, edges) = figure.subplots(), grouping.compute_graph()
    points, sizes = nodes[["x", "y"]].to_numpy(), grouping.sizes[: len(nodes)]
    start, end = points[edges["source"]], points[edges["target"]]
    if len(edges):
        axes.quiver(
            *start.T,
            *(0.92 * (end - start)).T,
            angles="xy",
            scale_units="xy",
            scale=1,
            width=0.004,
            **(ARROW_HEAD if grouping.is_directed else NO_ARROW_HEAD),
            color=MISSING,
            alpha=list(0.25 + 0.75 * edges["fraction"] / edges["fraction"].max()),
        )
    colours = [get_category_colour(group) for group in nodes["group"]]
    axes.scatter(
        points[:, 0],
        points[:, 1],
        s=10 + min(300, 6000 / len(nodes)) * sizes / sizes.max(),
        c=colours,
        linewidths=0,
    )
    for name, point in zip(grouping.result.type_names[:MAX_TICK_LABELS], points, strict=False):
        axes.annotate(
            name, point, ha="center", va="center", fontsize="x-small", color=rcParams["text.color"]
        )
    shown = f", of the {MAX_GRAPH_NODES} largest" * (grouping.count > MAX_GRAPH_NODES)
    axes.set_title(f"Each type's main {'targets' if grouping.is_directed else 'partners'}{shown}")
    axes.margins(0.1)
    axes.set_axis_off()


def _draw_confusion(figure: Figure, table: pd.DataFrame) -> None:
    """Draw the largest known types against the types, ordered so that matches form a diagonal."""
    table = table.assign(label=table.get("name", table["type"]).astype("str"))
    for column in ("known_type", "label"):
        largest = table.groupby(column)["cells"].sum().nlargest(MAX_CONFUSION_SIDE).index
        table = table[table[column].isin(largest)]
    rows = table.groupby("known_type")["cells"].sum().sort_values(ascending=False).index
    matrix = table.pivot(index="known_type", columns="label", values="fraction").fillna(0).loc[rows]
    matrix = matrix.iloc[:, np.argsort(matrix.to_numpy().argmax(axis=0), kind="stable")]
    axes = figure.subplots()
    image = axes.imshow(matrix, vmin=0, vmax=1, aspect="auto", interpolation="nearest")
    _label_axis(axes.xaxis, list(matrix.columns))
    _label_axis(axes.yaxis, list(matrix.index))
    axes.set(xlabel="Type", ylabel="Known type")
    figure.colorbar(image, label="Fraction of the known type")
