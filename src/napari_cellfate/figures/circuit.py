"""Figures that any model of a circuit can use."""

import pandas as pd
from matplotlib.figure import Figure

from napari_cellfate.common.palette import get_category_colour


def draw_held_out_curves(figure: Figure, curves: pd.DataFrame, by: str = "relation") -> None:
    """Draw the ROC and precision-recall `curves`, with one line for each value of `by`."""
    roc, precision = figure.subplots(1, 2)
    roc.plot([0, 1], [0, 1], ":", color="0.5", linewidth=1)
    lines, names = [], []
    for index, (name, curve) in enumerate(curves.groupby(by, sort=False)):
        colour = get_category_colour(index)
        lines += roc.plot([0, *curve["false_positive_rate"]], [0, *curve["recall"]], color=colour)
        precision.plot(curve["recall"], curve["precision"], color=colour)
        names.append(str(name))
    square = {"xlim": (-0.02, 1.02), "ylim": (-0.02, 1.02)}
    roc.set(xlabel="False positive rate", ylabel="Recall", **square)
    precision.set(xlabel="Recall", ylabel="Precision", **square)
    figure.legend(lines, names, loc="outside lower center", ncols=2)
