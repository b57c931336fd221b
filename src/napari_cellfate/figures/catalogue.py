"""The figures of any result, for docks, exports and the report.

The module that is named after a result's `kind` provides them, in `build_figures(result)`,
which returns a `Panel` or a plain `Drawing` for each title. The first figure shows the answer.
"""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from napari_cellfate.common.result import Result
from napari_cellfate.figures.plain_text import draw_with_plain_text
from napari_cellfate.figures.text_layout import fit_text

type Drawing = Callable[[Figure], None]
"""Draws on an empty figure with constrained layout, in the colours of the current `rcParams`."""


@dataclass(frozen=True, eq=False)
class Panel:
    """A `Drawing` with the data that it shows."""

    draw: Drawing
    data: pd.DataFrame | Callable[[], pd.DataFrame] | None = None
    """The plotted values, or a function that computes them. They are saved beside the figure."""
    find_link: Callable[[Axes, float, float], str | None] | None = None
    """Returns the title of the figure that a click at (x, y), in the axes' data, opens."""
    aspect: float = 0.7
    """The preferred ratio of height to width, in a dock or a column of 85 mm."""

    @classmethod
    def from_drawing(cls, drawing: Drawing) -> Panel:
        return drawing if isinstance(drawing, Panel) else cls(drawing)

    def __call__(self, figure: Figure) -> None:
        for step in (self.draw, fit_text):
            draw_with_plain_text(step, figure)

    def get_data(self) -> pd.DataFrame | None:
        return self.data() if callable(self.data) else self.data


def figures_of(result: Result[Any]) -> dict[str, Panel]:
    """Return a function that draws each figure of a result.

    Parameters
    ----------
    result : Result
        The result of any analysis.

    Returns
    -------
    dict of str to callable
        For each title, a function that draws on an empty `matplotlib.figure.Figure`. Its
        method `get_data` returns the plotted values as a table.
    """
    drawings = import_module(f"{__package__}.{result.kind}").build_figures(result)
    return {title: Panel.from_drawing(drawing) for title, drawing in drawings.items()}
