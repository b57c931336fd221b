"""Open an analysis in a new viewer."""

from typing import Any

import napari
import numpy as np

from napari_cellfate.analysis.model import Analysis
from napari_cellfate.gui.widgets.dock import open_dock


def create_viewer(analysis: Analysis) -> Any:
    """Return a new viewer that shows `analysis`, with the dock of its results in front."""
    viewer = napari.Viewer(title="Cell Fate")
    # A colony's first frame is nearly empty.
    initial_view = {"frame": int(np.median(analysis.movies[0].frame))} if analysis.movies else {}
    open_dock(viewer, "Data").opener.replace(
        "Open the analysis", lambda _: analysis, lambda: initial_view
    )
    return viewer


def show_analysis(analysis: Analysis) -> None:
    """Show `analysis`, and return when its window is closed."""
    create_viewer(analysis)
    napari.run()
