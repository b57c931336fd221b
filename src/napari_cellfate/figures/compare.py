"""The figures of a comparison of connectivity models."""

from functools import partial

import matplotlib as mpl
import pandas as pd
from matplotlib.figure import Figure

from napari_cellfate.circuits.comparison.fit import CompareResult
from napari_cellfate.common.palette import get_category_colour
from napari_cellfate.figures.catalogue import Panel
from napari_cellfate.figures.circuit import draw_held_out_curves


def build_figures(result: CompareResult) -> dict[str, Panel]:
    panels_by_title: dict[str, Panel] = {}
    for relation, table in result.tables["comparison"].groupby("relation", sort=False):
        scores, curves = (result.tables[name] for name in ("scores", "curves"))
        scores, curves = (rows[rows["relation"] == relation] for rows in (scores, curves))
        panels_by_title[f"Held-out scores: {relation}"] = Panel(
            partial(_draw_scores, table=table, scores=scores), scores
        )
        if len(curves):
            panels_by_title[f"ROC and precision-recall: {relation}"] = Panel(
                partial(draw_held_out_curves, curves=curves, by="model"), curves
            )
    return panels_by_title


def _draw_scores(figure: Figure, table: pd.DataFrame, scores: pd.DataFrame) -> None:
    """Draw each model's split scores and interval, in the colour of its curves."""
    rows = {name: row for row, name in enumerate(table["model"])}
    colours = {name: get_category_colour(i) for i, name in enumerate(scores["model"].unique())}
    panels = figure.subplots(1, 2, sharey=True)
    measures = ("average_precision", "", "Average precision"), ("auc", "auc_", "AUC")
    for axes, (column, prefix, label) in zip(panels, measures, strict=True):
        colour = list(table["model"].map(colours))
        axes.hlines(
            list(rows.values()), table[f"{prefix}low"], table[f"{prefix}high"], colour, linewidth=4
        )
        text_colour = mpl.rcParams["text.color"]
        axes.scatter(
            scores[column],
            scores["model"].map(rows),
            s=5,
            color=text_colour,
            linewidths=0,
            zorder=3,
        )
        axes.set_xlabel(label)
        axes.grid(axis="y")
    panels[0].set_yticks(list(rows.values()), list(rows))
    panels[0].invert_yaxis()
    figure.suptitle("Splits (dots) and 95% intervals of the mean")
