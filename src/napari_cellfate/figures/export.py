"""The style of all figures, and their export to files without pyplot or a display."""

import io
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib as mpl
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from napari_cellfate.common.atomic_write import Inputs, write_atomically
from napari_cellfate.common.errors import CellfateError, format_list
from napari_cellfate.common.palette import CATEGORIES, SEQUENTIAL
from napari_cellfate.common.settings import Settings, declare_option
from napari_cellfate.figures.catalogue import Drawing, Panel
from napari_cellfate.figures.plain_text import RC_LOCK, draw_with_plain_text
from napari_cellfate.io.tables.writer import write_table

# Without dates, the same figure gives the same bytes.
FORMATS: dict[str, dict[str, Any]] = {
    "svg": {"Date": None},
    "pdf": {"CreationDate": None},
    "png": {},
}
FOREGROUND = "#1F2328"
BACKGROUND = "#FFFFFF"
INCHES = (7.0, 4.2)
DOTS_PER_INCH = 200
FONT_SIZE = 9.0
MM_PER_INCH = 25.4
MAX_STEM_LENGTH = 60
DATA_SUFFIX = "-data.csv"


class FigureSettings(Settings):
    """The size and font size of an exported figure.

    Parameters
    ----------
    width : float
        The width in mm. The default is one column of a journal.
    height : float, optional
        The height in mm. By default it follows the width and the contents.
    font_size : float
        The size of the text in points.
    """

    width: float = declare_option(85, "The width of the figure", unit="mm", ge=40, le=1000)
    height: float | None = declare_option(
        None, "The height; by default it follows the contents", unit="mm", ge=30, le=2000
    )
    font_size: float = declare_option(7, "The size of the text", unit="pt", ge=4, le=36)


@contextmanager
def apply_style(
    foreground: str = FOREGROUND, background: str = BACKGROUND, font_size: float = FONT_SIZE
) -> Iterator[None]:
    """Replace the user's `rcParams` with the project's style, in the given two colours."""
    foreground_keys = (
        "text.color",
        "axes.labelcolor",
        "axes.edgecolor",
        "xtick.color",
        "ytick.color",
    )
    parameters: dict[Any, Any] = {
        **{name: value for name, value in mpl.rcParamsDefault.items() if name != "backend"},
        **dict.fromkeys((*foreground_keys, "grid.color", "patch.edgecolor"), foreground),
        **dict.fromkeys(("figure.facecolor", "axes.facecolor"), background),
        "axes.prop_cycle": cycler(color=CATEGORIES),
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.titlesize": "medium",
        "figure.titlesize": "medium",
        "figure.labelsize": "medium",
        "font.size": font_size,
        "grid.alpha": 0.15,
        "image.cmap": SEQUENTIAL,
        "legend.fontsize": "medium",
        "legend.frameon": False,
        # A name with dollar signs is a name, not a formula.
        "text.parse_math": False,
        # Text stays editable in a drawing program.
        "svg.fonttype": "none",
        "pdf.fonttype": 42,
        "svg.hashsalt": "cellfate",
    }
    with RC_LOCK, mpl.rc_context(parameters):
        yield


def draw_figure(
    figure: Figure,
    drawing: Drawing,
    foreground: str = FOREGROUND,
    background: str = BACKGROUND,
    font_size: float = FONT_SIZE,
) -> None:
    """Clear `figure` and call `drawing` on it. The style persists when a canvas repaints it."""
    with apply_style(foreground, background, font_size):
        figure.clear()
        figure.set_facecolor(background)
        figure.set_layout_engine("constrained")
        draw_with_plain_text(drawing, figure)


def render_figure(
    drawing: Drawing,
    format: str = "svg",
    inches: tuple[float, float] = INCHES,
    font_size: float = FONT_SIZE,
) -> bytes:
    """Return the contents of an SVG, PDF or PNG file. `format` may be a file's suffix."""
    kind = format.lower().removeprefix(".")
    if kind not in FORMATS:
        raise CellfateError(f"A figure cannot be saved as '{format}'. Use {format_list(FORMATS)}.")
    contents = io.BytesIO()
    with apply_style(font_size=font_size):
        figure = Figure(figsize=inches)
        draw_figure(figure, drawing, font_size=font_size)
        if isinstance(drawing, Panel):
            # It is laid out already, and with an engine `savefig` would draw it twice.
            figure.set_layout_engine(None)
        figure.savefig(contents, format=kind, dpi=DOTS_PER_INCH, metadata=FORMATS[kind])
    return contents.getvalue()


def get_panel_inches(panel: Panel, settings: FigureSettings) -> tuple[float, float]:
    """Return the width and height of `panel`. A wide figure is only as tall as its text needs."""
    reference = FigureSettings()
    text_width = reference.width * settings.font_size / reference.font_size
    height = settings.height or panel.aspect * max(text_width, (settings.width * text_width) ** 0.5)
    return settings.width / MM_PER_INCH, height / MM_PER_INCH


def render_panel(panel: Panel, settings: FigureSettings, format: str = "svg") -> bytes:
    return render_figure(panel, format, get_panel_inches(panel, settings), settings.font_size)


def render_panel_files(panels: Mapping[str, Panel]) -> dict[str, bytes | pd.DataFrame]:
    """Return an SVG file of one column's width for each of `panels`, and its data, by name."""
    files: dict[str, bytes | pd.DataFrame] = {}
    for title, panel in panels.items():
        stem = re.sub(r"\W+", "-", title.lower()).strip("-")[:MAX_STEM_LENGTH]
        while f"{stem}.svg" in files:
            stem += "_"
        files[f"{stem}.svg"] = render_panel(panel, FigureSettings())
        if (table := panel.get_data()) is not None:
            files[stem + DATA_SUFFIX] = table
    return files


def write_figure(
    panel: Drawing,
    path: Path | str,
    settings: FigureSettings | None = None,
    overwrite: bool = False,
    *,
    inputs: Inputs = (),
) -> None:
    """Save a figure with editable text, and its data beside it as `NAME-data.csv`.

    Parameters
    ----------
    panel : callable
        One of the values of `figures_of`.
    path : Path or str
        The output file, with the suffix `.pdf`, `.svg` or `.png`.
    settings : FigureSettings, optional
        The width, height and font size.
    overwrite : bool
        Whether to replace existing files.
    inputs : iterable of Path or str
        Files that must not be replaced.

    Raises
    ------
    CellfateError
        If the suffix is unknown, a file is an input, or it exists and `overwrite` is false.
    """
    panel, path, inputs = Panel.from_drawing(panel), Path(path), list(inputs)
    with write_atomically(path, overwrite=overwrite, inputs=inputs) as draft:
        draft.write_bytes(render_panel(panel, settings or FigureSettings(), path.suffix))
        if (table := panel.get_data()) is not None:
            write_table(table, path.with_name(path.stem + DATA_SUFFIX), overwrite, inputs=inputs)
