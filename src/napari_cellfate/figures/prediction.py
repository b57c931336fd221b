"""The figures of a prediction."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from napari_cellfate.common.palette import MISSING, get_category_colour
from napari_cellfate.figures.catalogue import Panel
from napari_cellfate.hazard.prediction.result import PredictionResult

HISTOGRAM_BINS = 30


def build_figures(result: PredictionResult) -> dict[str, Panel]:
    """Return the response to each scaled feature, and the distribution of the probabilities."""
    panels = {}
    for feature, factor in result.summary["scale"].items():
        response = result.tables["response"]
        response = response[response["feature"] == feature]
        draw = partial(_draw_response, response=response, feature=feature, factor=factor)
        panels[f"Rate if {feature} is scaled"] = Panel(draw, response, aspect=0.6)
    histogram = _count_probabilities(result.predictions)
    draw = partial(_draw_histogram, histogram=histogram, horizon=result.horizon_label)
    return panels | {"Probabilities": Panel(draw, histogram, aspect=0.6)}


def _draw_response(figure: Figure, response: pd.DataFrame, feature: str, factor: float) -> None:
    axes, colour = figure.add_subplot(), get_category_colour(0)
    axes.axhline(1, color=MISSING, linewidth=0.6)
    axes.fill_between("factor", "low", "high", data=response, color=colour, alpha=0.25, linewidth=0)
    axes.plot("factor", "ratio", data=response, color=colour)
    chosen = response[response["factor"] == factor]
    axes.plot(chosen["factor"], chosen["ratio"], "o", color=get_category_colour(1))
    axes.set(xlabel=f"Factor on {feature}", ylabel="Relative mean rate\n(95% band)")
    axes.set_ylim(bottom=0)


def _count_probabilities(predictions: pd.DataFrame) -> pd.DataFrame:
    columns = {"unscaled_probability": "unscaled_rows", "probability": "rows"}
    values = predictions.filter(list(columns))
    edges = np.linspace(0, max(values.to_numpy().max(), 1e-9), HISTOGRAM_BINS + 1)
    counts = {columns[name]: np.histogram(values[name], edges)[0] for name in values.columns}
    return pd.DataFrame({"low": edges[:-1], "high": edges[1:], **counts})


def _draw_histogram(figure: Figure, histogram: pd.DataFrame, horizon: str) -> None:
    axes, edges = figure.add_subplot(), np.r_[0, histogram["high"]]
    axes.stairs(histogram["rows"], edges, fill=True, color=get_category_colour(0), label="scaled")
    if "unscaled_rows" in histogram:
        axes.stairs(
            histogram["unscaled_rows"], edges, color=get_category_colour(1), label="as seen"
        )
        figure.legend(loc="outside upper center", ncols=2)
    axes.set(xlabel=f"Probability within {horizon}", ylabel="Rows at risk")
