"""Figures of a marker's histogram and of its baseline over time."""

from collections.abc import Sequence

import numpy as np
from matplotlib import rcParams
from matplotlib.figure import Figure

from napari_cellfate.common.palette import MISSING, get_category_colour
from napari_cellfate.states.calling import Calling

BIN_COUNT = 80
SAMPLE_SIZE = 200_000


def compute_marker_histogram(values: np.ndarray, threshold: float) -> tuple[np.ndarray, np.ndarray]:
    """Return counts and bin edges over a range that includes `threshold` and omits outliers."""
    values = values[np.isfinite(values)]
    low, high = np.quantile(values[:: 1 + len(values) // SAMPLE_SIZE], [0.0005, 0.9995])
    return np.histogram(values, BIN_COUNT, (min(low, threshold), max(high, threshold)))


def plot_histogram(figure: Figure, calling: Calling) -> None:
    marker, threshold = calling.marker, calling.settings.threshold
    assert marker is not None and threshold is not None
    counts, edges = compute_marker_histogram(marker.values, threshold)
    centres = (edges[1:] + edges[:-1]) / 2
    colours = [get_category_colour(int(on)) for on in marker.model.sign * (centres - threshold) > 0]
    axes = figure.subplots()
    axes.bar(centres, counts, np.diff(edges), color=colours, log=True)
    axes.axvline(threshold, color=rcParams["text.color"], label=f"threshold {threshold:.4g}")
    axes.set(xlabel=marker.name, ylabel="Detections")
    axes.legend()


def plot_baselines(figure: Figure, callings: Sequence[Calling], current: int = 0) -> None:
    """Plot the uncorrected baselines, which coincide if shared, and the `current` fitted curve."""
    axes = figure.subplots()
    for index, calling in enumerate(callings):
        assert calling.marker is not None
        baseline = calling.marker.model.baseline
        times = np.array(baseline.times)
        if index != current:
            axes.plot(times, baseline.levels, color=MISSING, linewidth=0.7, zorder=1)
            continue
        colour = get_category_colour(int(baseline.cells == "bright"))
        label = f"level of the {baseline.cells} cells"
        axes.plot(times, baseline.levels, "o", color=colour, markersize=3, label=label)
        fade = f"fade of {baseline.fade:.0%}" if baseline.fade else "no bleaching"
        fitted = baseline.curve.compute_level(times)
        axes.plot(times, fitted, color=rcParams["text.color"], label=fade)
        axes.set(
            xlabel=calling.movie.calibration.format_unit("Time ({time})"),
            ylabel=calling.marker.name,
        )
    axes.axhline(0, linewidth=0)  # extends the axis to zero
    axes.legend()


def plot_overview(figure: Figure, callings: Sequence[Calling], current: int = 0) -> None:
    """Plot the histogram of the `current` movie beside the baselines."""
    left, right = figure.subfigures(1, 2, squeeze=False)[0]
    plot_histogram(left, callings[current])
    plot_baselines(right, callings, current)
