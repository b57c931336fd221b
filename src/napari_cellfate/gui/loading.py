"""napari's entry points, which import the docks in the background.

napari calls a plugin on the GUI thread, and our libraries take seconds to import. This module must
therefore import nothing but napari, Qt and the standard library.
"""

import pkgutil
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import cache, partial
from typing import Any, ClassVar

import napari
from qtpy.QtCore import QCoreApplication, QEventLoop, QSize, Qt, QThread, QTimer
from qtpy.QtWidgets import QLabel, QWidget

PLUGIN = "napari-cellfate"
POLL_MILLISECONDS, REPAINT_SECONDS = 30, 0.1
DOCK_SIZE = QSize(440, 230)
DOCK_CLASSES = {
    "Data": "napari_cellfate.gui.docks.data.dock:DataDock",
    "Tracking": "napari_cellfate.gui.docks.tracking.dock:TrackingDock",
    "States": "napari_cellfate.gui.docks.states.dock:StatesDock",
    "Hazard": "napari_cellfate.gui.docks.hazard.dock:HazardDock",
    "Process": "napari_cellfate.gui.docks.process.dock:ProcessDock",
    "Lineage": "napari_cellfate.gui.docks.lineage.dock:LineageDock",
    "Types": "napari_cellfate.gui.docks.cell_types.dock:TypesDock",
}
READER = "napari_cellfate.gui.plugin.reader:get_reader"
WARM_UP = "napari_cellfate.gui.warm_up:schedule_warm_up"


@cache
def start_imports() -> Future[list[Any]]:
    """Start importing the docks and the reader on a thread, once for each process.

    An error is not reported here: it recurs when the GUI thread repeats the import.
    """
    executor = ThreadPoolExecutor(1, "cellfate-imports")
    names = (*DOCK_CLASSES.values(), READER, WARM_UP)
    future = executor.submit(lambda: [pkgutil.resolve_name(name) for name in names])
    executor.shutdown(wait=False)
    return future


def request_warm_up(viewer: Any, dock_name: str) -> None:
    """Compile the kernels of the dock `dock_name` in the background, once `viewer` is idle."""
    pkgutil.resolve_name(WARM_UP)(viewer, dock_name)


def get_reader(path: str | list[str]) -> Any:
    """Return the reader for `path`, or None. The window repaints while the imports run."""
    if QThread.currentThread().loopLevel() == 0:
        return pkgutil.resolve_name(READER)(path)
    # Waiting between repaints leaves the GIL to the imports; napari's busy animation would not.
    while not wait([start_imports()], REPAINT_SECONDS).done:
        _repaint_windows()
    reader = pkgutil.resolve_name(READER)(path)
    return reader and partial(_read_with_dock, reader)


def _read_with_dock(reader: Callable[[Any], Any], path: str | list[str]) -> Any:
    """Load the Data dock, which `reader` uses, with a repaint after each step; then read `path`."""
    if (viewer := napari.current_viewer()) is not None:
        _, widget = viewer.window.add_plugin_dock_widget(PLUGIN, "Data")
        while isinstance(widget, DockLoader) and widget.run_next_step():
            _repaint_windows()
        request_warm_up(viewer, "Data")
    return reader(path)


def _repaint_windows() -> None:
    """Process events, but queue user input: napari is still inside its open command."""
    QCoreApplication.processEvents(QEventLoop.ProcessEventsFlag.ExcludeUserInputEvents)


class DockLoader(QLabel):
    """A placeholder that replaces itself by the dock `dock_name` when the imports are done."""

    dock_name: ClassVar[str]

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__("Loading Cell Fate…")
        self.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self._viewer = napari_viewer
        self._dock: QWidget | None = None
        self._steps = self._build_dock()
        self._timer = QTimer(self)
        self._timer.timeout.connect(self._poll_imports)
        self._timer.start(POLL_MILLISECONDS)

    def run_next_step(self) -> bool:
        """Run one step of building the dock, and return whether more remain."""
        return next(self._steps, False)

    def load_dock(self) -> QWidget:
        """Run all remaining steps now, with any imports that they need, and return the dock."""
        while self.run_next_step():
            pass
        return self._dock

    def sizeHint(self) -> QSize:
        return DOCK_SIZE

    def _build_dock(self) -> Iterator[bool]:
        """Build the dock in steps of about 0.1 s, and put it in this widget's frame."""
        self._dock = pkgutil.resolve_name(DOCK_CLASSES[self.dock_name])(self._viewer)
        yield True
        self._timer.stop()
        self.parentWidget().setWidget(self._dock)
        self.setParent(None)
        self.deleteLater()

    def _poll_imports(self) -> None:
        # napari unparents the widget of a dock that the user has closed.
        if self.parentWidget() is None:
            self._timer.stop()
            if self._dock is not None:
                self._dock.deleteLater()
        elif start_imports().done() and not self.run_next_step():
            request_warm_up(self._viewer, self.dock_name)


class DataLoader(DockLoader):
    dock_name = "Data"


class TrackingLoader(DockLoader):
    dock_name = "Tracking"


class StatesLoader(DockLoader):
    dock_name = "States"


class HazardLoader(DockLoader):
    dock_name = "Hazard"


class ProcessLoader(DockLoader):
    dock_name = "Process"


class LineageLoader(DockLoader):
    dock_name = "Lineage"


class TypesLoader(DockLoader):
    dock_name = "Types"
