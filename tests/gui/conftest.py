"""A real window, and ways to drive it."""

import gc
import os
import threading

import numpy as np
import pandas as pd
import pytest

from napari_cellfate.analysis.model import Analysis
from napari_cellfate.movie.build import movie_from_tracks

# The user's own napari settings are neither read nor changed.
os.environ["NAPARI_CONFIG"] = ""
# napari would spend 15 s on compiling its own kernels for the few shapes that the tests draw.
os.environ["NAPARI_TRIANGULATION_BACKEND"] = "Pure python"


@pytest.fixture
def make_viewer(qtbot, monkeypatch, tmp_path):
    """Opens windows of 1440 × 900, and checks that closing them leaves none of our threads."""
    import napari

    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "user-data"))
    viewers = []

    def create_viewer():
        viewers.append(napari.Viewer(show=False))
        viewers[-1].window.resize(1440, 900)
        viewers[-1].show()
        # napari collects garbage whenever a layer goes, which is slow with so much imported.
        gc.freeze()
        return viewers[-1]

    yield create_viewer
    for viewer in viewers:
        viewer.close()
    gc.unfreeze()
    assert not [thread for thread in threading.enumerate() if thread.name == "cellfate"]


@pytest.fixture
def viewer(make_viewer):
    return make_viewer()


@pytest.fixture
def session(viewer):
    from napari_cellfate.gui.session import Session

    return Session.from_viewer(viewer)


@pytest.fixture
def wait_until_idle(qtbot, session):
    """Waits until all work has ended and its outcome is shown."""

    def wait_for_jobs(target=session):
        idle_count = 0
        while idle_count < 3:
            qtbot.wait(1)
            idle_count = idle_count + 1 if target.jobs.idle else 0
            qtbot.waitUntil(lambda: target.jobs.idle, timeout=180_000)

    return wait_for_jobs


@pytest.fixture
def dock(viewer, wait_until_idle):
    """Opens a dock by its name in napari.yaml, as the Plugins menu does."""
    from napari_cellfate.gui.widgets.dock import open_dock

    def open_named_dock(name):
        widget = open_dock(viewer, name)
        wait_until_idle()
        return widget

    return open_named_dock


@pytest.fixture
def load(session, wait_until_idle):
    """Makes movies the session's analysis, and waits for their layers."""

    def load_movies(*movies):
        session.commit(Analysis().with_movies(movies), "Open")
        wait_until_idle()

    return load_movies


@pytest.fixture
def choose(monkeypatch):
    """Answers the next file dialogs with these paths."""
    from qtpy.QtWidgets import QFileDialog

    def set_dialog_paths(*paths):
        names = [str(path) for path in paths]
        monkeypatch.setattr(QFileDialog, "getOpenFileNames", lambda *_, **__: (names, ""))
        monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_, **__: (names[0], ""))
        monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_, **__: names[0])

    return set_dialog_paths


@pytest.fixture
def family():
    """Ten frames: cell 1 divides into 2 and 3 after frame 3; 2 turns on in frame 6; 4 stays."""
    spans = {1: (0, 4, 20, 20), 2: (4, 10, 14, 20), 3: (4, 10, 28, 20), 4: (0, 10, 44, 40)}
    table = pd.DataFrame(
        [
            (frame, track, 1 if track in (2, 3) else np.nan, x, y, int(track == 2 and frame >= 6))
            for track, (first, stop, x, y) in spans.items()
            for frame in range(first, stop)
        ],
        columns=["frame", "track_id", "parent_id", "x", "y", "state"],
    )
    table["marker"] = 10.0 + 90 * table["state"]
    return movie_from_tracks(table, name="family").with_states("state")
