"""The lineage tree as a figure for publication, with the table of its data. Free of Qt."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from napari_cellfate.common.atomic_write import write_atomically
from napari_cellfate.common.errors import CellfateError
from napari_cellfate.common.number_format import format_tick
from napari_cellfate.common.palette import DECISION
from napari_cellfate.common.runner import Runner
from napari_cellfate.figures.export import DATA_SUFFIX, MM_PER_INCH, render_figure
from napari_cellfate.gui.colouring import DECISION_LABEL, MISSING, Colouring
from napari_cellfate.gui.docks.lineage.layout import TreeLayout
from napari_cellfate.gui.export.legend import POINTS_PER_INCH, add_legend
from napari_cellfate.gui.export.settings import TreeSettings
from napari_cellfate.io.tables.writer import write_table

MAX_EXPORTED_SEGMENTS = 100_000
MM_PER_LINE, MAX_DEFAULT_HEIGHT_MM = 2.0, 240.0
FORK_COLOUR, THIN_POINTS, MAX_BRANCH_POINTS = "#6E7781", 0.4, 2.5


def select_cells(
    layout: TreeLayout, lineages: str, y_range: tuple[float, float], selected: Sequence[int]
) -> np.ndarray:
    """Return all cells of the `lineages` that are "selected", "in view" of `y_range`, or "all"."""
    founders = layout.movie.cells["lineage"].to_numpy()
    if lineages == "selected":
        if not selected:
            raise CellfateError("No cell is selected. Click a cell, or choose other lineages.")
        return np.flatnonzero(np.isin(founders, founders[list(selected)]))
    low, high = y_range if lineages == "in view" else (-np.inf, np.inf)
    extent = layout.extent[founders]
    return np.flatnonzero((extent[:, 1] > low) & (extent[:, 0] < high))


def write_tree(
    layout: TreeLayout,
    cells: np.ndarray,
    colouring: Colouring,
    settings: TreeSettings,
    inputs: Sequence[Path],
    path: Path,
    overwrite: bool,
    runner: Runner,
) -> None:
    """Write the tree of `cells` to `path`, and its data beside it as `NAME-data.csv`."""
    layout = layout.with_lineages(cells)
    text_mm = 7 * settings.font_size * MM_PER_INCH / POINTS_PER_INCH
    tree_mm = max(20, MM_PER_LINE * layout.extent[cells, 1].max())
    height = settings.height or min(tree_mm + text_mm, MAX_DEFAULT_HEIGHT_MM)
    drawing = partial(
        plot_tree, layout=layout, cells=cells, colouring=colouring, font_size=settings.font_size
    )
    with write_atomically(path, overwrite=overwrite, inputs=inputs) as temporary_path:
        inches = settings.width / MM_PER_INCH, height / MM_PER_INCH
        temporary_path.write_bytes(render_figure(drawing, path.suffix, inches))
        runner.check()
        table = build_tree_table(layout, cells, colouring)
        write_table(table, path.with_name(path.stem + DATA_SUFFIX), overwrite, inputs=inputs)


def plot_tree(
    figure: Figure, layout: TreeLayout, cells: np.ndarray, colouring: Colouring, font_size: float
) -> None:
    """Draw every segment of `cells`. Excluded cells and missing values are thin and grey."""
    movie = layout.movie
    excluded = movie.cells["excluded"].to_numpy()[cells]
    segments, codes = layout.build_branches(cells[~excluded], colouring.codes, subsample=False)
    if len(segments) > MAX_EXPORTED_SEGMENTS:
        raise CellfateError(
            f"These lineages have {len(segments):,} segments, and a figure holds at most "
            f"{MAX_EXPORTED_SEGMENTS:,}. Export only the selected lineages, or those in view."
        )
    missing = codes == MISSING
    decisions = layout.locate_detections(colouring.decisions, cells)
    legend_inches = add_legend(
        figure,
        colouring,
        font_size,
        missing=bool(missing.any()),
        markers=[(DECISION_LABEL, "^")] * bool(len(decisions)),
        marker_colour=DECISION,
    )
    tree_inches = figure.get_figheight() - legend_inches - 4 * font_size / POINTS_PER_INCH
    if tree_inches <= 0:
        raise CellfateError(
            "The text fills the figure. Increase its height or reduce the font size."
        )
    bottom = legend_inches / figure.get_figheight()
    figure.set_layout_engine("constrained", rect=(0, bottom, 1, 1 - bottom))
    axes, line_count = figure.subplots(), layout.extent[cells, 1].max()
    width = min(0.6 * tree_inches * POINTS_PER_INCH / line_count, MAX_BRANCH_POINTS)
    thin = np.concatenate([layout.build_forks(cells), layout.build_lifespans(cells[excluded])])
    for lines, colours, widths in (
        (thin, FORK_COLOUR, min(THIN_POINTS, width)),
        (segments, colouring.colours[codes], np.where(missing, width / 3, width)),
    ):
        axes.add_collection(
            LineCollection(
                list(lines), colors=colours, lw=widths, capstyle="butt", antialiased=False
            )
        )
    axes.plot(*decisions.T, "^", color=DECISION, markersize=0.6 * font_size, markeredgewidth=0)
    axes.margins(x=0.01)
    axes.set(ylim=(line_count, 0), yticks=[])
    axes.spines["left"].set_visible(False)
    axes.set_xlabel(movie.calibration.format_unit("Time ({time})"), fontsize=font_size)
    axes.tick_params(labelsize=font_size)
    bin_count = int(np.clip(figure.get_figwidth() * POINTS_PER_INCH / (5 * font_size), 2, 9))
    axes.xaxis.set_major_locator(MaxNLocator(bin_count, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter(lambda value, _: format_tick(value))


def build_tree_table(layout: TreeLayout, cells: np.ndarray, colouring: Colouring) -> pd.DataFrame:
    """Return one row for each detection of `cells`, with its segment and its coloured value."""
    movie = layout.movie
    rows = np.flatnonzero(np.isin(movie.cell, cells))
    cell, ids = movie.cell[rows], movie.cells["id"].convert_dtypes().array
    unit = movie.calibration.time_unit
    table = pd.DataFrame(
        {
            "cell": ids.take(cell),
            "mother": ids.take(movie.cells["mother"].to_numpy()[cell], allow_fill=True),
            "excluded": movie.cells["excluded"].to_numpy()[cell],
            "frame": movie.frame[rows],
            f"start ({unit})": movie.time[rows],
            f"end ({unit})": layout.end_times[rows],
            "tree_position": layout.y[cell],
        }
    )
    if colouring.decisions is not None:
        table[DECISION_LABEL] = np.isin(rows, colouring.decisions)
    name = f"{colouring.title} (colour)" if colouring.title in table else colouring.title
    return table.assign(**{name: colouring.values[rows]})
