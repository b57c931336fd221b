import subprocess
import sys
from concurrent.futures import Future

import pytest
from qtpy.QtCore import QEventLoop, QTimer

from napari_cellfate.gui import loading, warm_up
from napari_cellfate.gui.docks.lineage.dock import LineageDock
from napari_cellfate.gui.loading import PLUGIN, DockLoader
from napari_cellfate.io.write import write_tracks


@pytest.fixture
def imports(monkeypatch):
    """A future that stands for the background imports. Warm-ups are recorded, not run."""
    future = Future()
    future.warm_ups = []
    monkeypatch.setattr(loading, "start_imports", lambda: future)
    monkeypatch.setattr(warm_up, "start_warm_up", future.warm_ups.append)
    return future


def test_the_entry_points_import_no_numerical_library():
    code = "import sys, napari_cellfate.gui.loading; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"pandas", "scipy", "numba", "matplotlib", "pyqtgraph"} & set(modules)


def test_a_placeholder_becomes_the_dock_unless_it_is_closed(qtbot, viewer, imports):
    frame, _ = viewer.window.add_plugin_dock_widget(PLUGIN, "Lineage")
    _, closed = viewer.window.add_plugin_dock_widget(PLUGIN, "Hazard")
    qtbot.wait(100)
    assert isinstance(frame.widget(), DockLoader)
    viewer.window.remove_dock_widget(closed)
    imports.set_result([])
    qtbot.waitUntil(lambda: isinstance(frame.widget(), LineageDock), timeout=60_000)
    qtbot.waitUntil(frame.widget().hint.isVisible, timeout=60_000)
    qtbot.waitUntil(lambda: bool(imports.warm_ups), timeout=60_000)
    assert imports.warm_ups == ["Lineage"] and len(viewer.window.dock_widgets) == 1


def test_a_file_that_is_dropped_during_the_imports_opens(
    qtbot, viewer, session, wait_until_idle, imports, family, tmp_path
):
    write_tracks(family, tmp_path / "tracks.csv")
    loop = QEventLoop()

    def drop_file():
        QTimer.singleShot(0, lambda: imports.set_result([]))
        try:
            viewer.open(tmp_path / "tracks.csv", plugin=PLUGIN)
        finally:
            loop.quit()

    QTimer.singleShot(0, drop_file)
    loop.exec()
    wait_until_idle()
    qtbot.waitUntil(lambda: bool(imports.warm_ups), timeout=60_000)
    assert session.movie.info() == family.info() and set(imports.warm_ups) == {"Data"}


@pytest.mark.parametrize("dock_name", ["Hazard", "Types", "Tracking"])
def test_the_warm_up_tasks_succeed(qapp, dock_name):
    assert warm_up.start_warm_up(dock_name).exception() is None
