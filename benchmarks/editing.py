"""Times a lineage edit in a movie of a million detections, until the viewer shows it.

python -m benchmarks.editing
"""

import json
import sys
import time

import numpy as np
import pandas as pd

import napari_cellfate as cf
from benchmarks.first_use import run_gui_module
from benchmarks.harness import Row

FRAME_COUNT, CELL_COUNT, TRACK_LENGTH = 200, 5000, 25
SETTLE_SECONDS = 0.7


def build_analysis() -> cf.Analysis:
    """Return 40,000 short tracks with states that are called from a marker."""
    random = np.random.default_rng(0)
    slot, frame = np.divmod(np.arange(FRAME_COUNT * CELL_COUNT), FRAME_COUNT)
    table = pd.DataFrame(random.uniform(0, 2000, (CELL_COUNT, 2))[slot], columns=["y", "x"])
    table += random.normal(0, 1, table.shape)
    table["frame"], table["track_id"] = frame, table.index // TRACK_LENGTH
    table["marker"] = random.normal(20, 3, len(table)) + 60 * (frame > slot % 400)
    analysis = cf.Analysis().with_movies([cf.movie_from_tracks(table)])
    return analysis.with_states(cf.StateSettings(marker="marker"))


def measure_edits() -> list[tuple[float, float]]:
    """Return the wall time and the process's CPU time of each of six swaps."""
    import napari
    from qtpy.QtWidgets import QApplication

    from napari_cellfate.gui.session import Session
    from napari_cellfate.gui.widgets.dock import open_dock

    durations = []
    viewer = napari.Viewer()
    session, editing = Session.from_viewer(viewer), open_dock(viewer, "Tracking").editing
    session.commit(build_analysis(), "Open")

    def wait_until_idle() -> None:
        """Let all jobs and paints end, so that an edit's time includes no earlier work."""
        deadline = time.perf_counter() + SETTLE_SECONDS
        while not session.jobs.idle or time.perf_counter() < deadline:
            QApplication.processEvents()
            time.sleep(0.01)

    for repeat in range(6):
        wait_until_idle()
        session.show_frame(10)
        session.select([repeat, 100 + repeat])
        wait_until_idle()
        before, wall, cpu = session.analysis, time.perf_counter(), time.process_time()
        editing.buttons["swap"].click()
        while session.analysis is before:
            QApplication.processEvents()
            time.sleep(0.002)
        durations.append((time.perf_counter() - wall, time.process_time() - cpu))
    session.saved = session.analysis  # Or closing would keep it in the user's data directory.
    viewer.close()
    return durations


def run_benchmark() -> list[Row]:
    wall, cpu = np.median(run_gui_module("benchmarks.editing", "--here"), axis=0)
    task = "Swap two tracks among 1M detections, call the states again and show them"
    return [Row(task, float(wall), target="under 0.3 s", note=f"{cpu:.2f} s of CPU time")]


if __name__ == "__main__":
    print(json.dumps(measure_edits()) if "--here" in sys.argv else run_benchmark()[0])
