"""How long the GUI thread is held when a dock is first opened, or a file is first dropped.

Each case runs in a new process with a real event loop. A 5 ms timer samples two clocks: the GUI
thread's CPU time, and wall time, which also counts waits for the GIL and for a busy processor.
"""

import json
import os
import subprocess
import sys
import time
from itertools import pairwise
from pathlib import Path
from typing import Any

from benchmarks.harness import Row

CASES = (
    *("Data", "Tracking", "States", "Hazard", "Process", "Lineage", "Types"),
    *("tracks.csv", "image.ome.tif"),
)
TIMEOUT_SECONDS = 600


def measure_first_use(case: str) -> dict[str, float]:
    """Return the longest gaps between timer ticks, from the user's action to the warm-up's end."""
    import napari
    from qtpy.QtCore import QTimer
    from qtpy.QtWidgets import QApplication

    viewer = napari.Viewer()
    viewer.window.resize(1440, 900)
    samples: list[tuple[float, float]] = []

    def start_action() -> None:
        samples.append((time.thread_time(), time.perf_counter()))
        timer.start(5)
        if "." in case:
            viewer.open(Path(__file__).parents[1] / "sample_data" / case, plugin="napari-cellfate")
        else:
            viewer.window.add_plugin_dock_widget("napari-cellfate", case)

    def record_sample() -> None:
        samples.append((time.thread_time(), time.perf_counter()))
        docks = [dock for dock in viewer.window.dock_widgets.values() if hasattr(dock, "session")]
        if docks and docks[0].session.jobs.idle:
            from napari_cellfate.gui.warm_up import start_warm_up

            if start_warm_up(case).done():
                start_warm_up(case).result()
                QApplication.exit()

    timer = QTimer()
    timer.timeout.connect(record_sample)
    QTimer.singleShot(2000, start_action)
    QTimer.singleShot(1000 * TIMEOUT_SECONDS, lambda: QApplication.exit(1))
    assert QApplication.instance().exec() == 0, f"{case} did not load in {TIMEOUT_SECONDS} s"
    viewer.close()
    cpu, wall = (max(b - a for a, b in pairwise(clock)) for clock in zip(*samples, strict=True))
    return {"cpu": cpu, "wall": wall}


def run_gui_module(*arguments: str) -> Any:
    """Run a module in a new process, under Xvfb if there is no display; parse its last line."""
    screen = [] if os.environ.get("DISPLAY") else ["xvfb-run", "-a", "-s", "-screen 0 1440x900x24"]
    command = [*screen, sys.executable, "-m", *arguments]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    return json.loads(output.splitlines()[-1])


def run_benchmark() -> list[Row]:
    rows = []
    for case in CASES:
        seconds = run_gui_module("benchmarks.first_use", case)
        task = f"Dropping `{case}`" if "." in case else f"Opening the {case} dock"
        note = f"{seconds['wall']:.2f} s of wall time"
        rows.append(Row(task, seconds["cpu"], target="under 0.2 s", note=note))
    return rows


if __name__ == "__main__":
    if sys.argv[1:]:
        print(json.dumps(measure_first_use(sys.argv[1])))
    else:
        print(*run_benchmark(), sep="\n")
