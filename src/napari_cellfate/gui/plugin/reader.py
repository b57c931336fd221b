"""The reader that napari calls for drag and drop, File > Open, and File > Open Sample."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import napari
from qtpy.QtCore import QCoreApplication, QEventLoop, QThread

from napari_cellfate.analysis.archive.reader import open_analysis
from napari_cellfate.analysis.archive.writer import SUFFIX
from napari_cellfate.analysis.model import Analysis
from napari_cellfate.common.errors import CellfateError
from napari_cellfate.common.runner import Runner
from napari_cellfate.gui.colouring import Colouring
from napari_cellfate.gui.docks.data.importer import Importer
from napari_cellfate.gui.layers import factories as layers
from napari_cellfate.gui.plugin.samples import SAMPLES, SCHEME
from napari_cellfate.gui.widgets.dock import open_dock
from napari_cellfate.io.formats.registry import detect_format
from napari_cellfate.io.images.frame_files import TIFF_SUFFIXES
from napari_cellfate.io.images.ome_zarr import is_ome_zarr
from napari_cellfate.io.images.stacks import read_stack
from napari_cellfate.io.read import is_track_file
from napari_cellfate.io.settings import ReadSettings

NO_LAYERS = [(None,)]
"""The return value by which a reader tells napari that it has handled the file itself."""


def get_reader(path: str | list[str]) -> Callable[[Any], list[Any]] | None:
    """Return `read_path` if this plugin reads `path`, and otherwise None."""
    names = [path] if isinstance(path, str) else path
    return read_path if len(names) == 1 and _is_supported(names[0]) else None


def _is_supported(name: str) -> bool:
    """Return whether to read `name`. Single images and napari's own tables are left to napari."""
    path = Path(name)
    if name.startswith(SCHEME) or path.suffix.lower() == SUFFIX:
        return True
    try:
        if path.suffix.lower() in TIFF_SUFFIXES or is_ome_zarr(path):
            return read_stack(path).frames > 1
        if path.suffix.lower() in (".zarr", ".xml", ".h5", ".hdf5", ".hdf"):
            return is_track_file(path)
        if path.is_dir():
            return any(entry.is_dir() or detect_format(entry) for entry in path.iterdir())
        with path.open("rb") as file:
            return b"axis-0" not in file.readline(1000) or is_track_file(path)
    except CellfateError, OSError:
        return False


def read_path(path: str | list[str]) -> list[Any]:
    """Open `path` in the Data dock, or without a viewer return its layer data."""
    name = path if isinstance(path, str) else path[0]
    sample = SAMPLES[name.removeprefix(SCHEME)] if name.startswith(SCHEME) else None
    if (viewer := napari.current_viewer()) is None:
        return _build_layer_data(sample, Path(name))
    dock = open_dock(viewer, "Data")
    if sample:
        dock.opener.replace("Open the sample", sample)
    else:
        dock.opener.open([Path(name)])
    # A script has no event loop running, and expects its layers when `viewer.open` returns.
    while QThread.currentThread().loopLevel() == 0 and not (
        dock.opener.idle and dock.session.jobs.idle
    ):
        QCoreApplication.processEvents(QEventLoop.ProcessEventsFlag.WaitForMoreEvents)
    return NO_LAYERS


def _build_layer_data(sample: Callable[[Runner], Analysis] | None, path: Path) -> list[Any]:
    """Return the layer data of `sample` or `path`, for a caller without a viewer."""
    importer = Importer(Analysis(), 0, Runner())
    if sample or path.suffix.lower() == SUFFIX:
        importer.analysis = sample(importer.runner) if sample else open_analysis(path)
    else:
        importer.open([path], ReadSettings())
        for file in importer.ambiguous_files:
            raise file.error
    for movie in (entry.shown for entry in importer.analysis.entries):
        importer.added += layers.create_image_layers(movie.image) if movie.image else []
        if movie.masks:
            importer.added.append(layers.create_cells_layer(movie, Colouring.from_states(movie)))
        importer.added.append(layers.create_tracks_layer(movie))
        importer.added[-1].metadata |= {layers.MOVIE: movie, layers.ROLE: "tracks"}
    return [layer.as_layer_data_tuple() for layer in importer.added] or NO_LAYERS
