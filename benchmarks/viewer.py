"""How long the window is held, with a million detections over a lazy 2048² stack.

Each time is that of the GUI thread's own processor use, so it leaves out the painting, which a
graphics card does and a virtual screen only imitates.
"""

import json
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import pandas as pd
import tifffile

from benchmarks.first_use import run_gui_module
from benchmarks.harness import Row
from napari_cellfate.analysis.model import Analysis
from napari_cellfate.io.images.stacks import read_stack
from napari_cellfate.movie.build import movie_from_tracks
from napari_cellfate.movie.movie import Movie
from napari_cellfate.states.corrections import Correction

SIDE, CELLS_PER_SIDE, FRAMES, CYCLE = 2048, 100, 100, 25
INTERACTIVE_TARGET, LOADING_TARGET = "under 0.05 s", "under 0.5 s"


def create_large_movie(directory: Path) -> Movie:
    """10,000 cells on a grid in each of 100 frames. One in four divides in each cycle."""
    rng, pitch = np.random.default_rng(0), SIDE // CELLS_PER_SIDE
    frame, site = np.divmod(np.arange(FRAMES * CELLS_PER_SIDE**2), CELLS_PER_SIDE**2)
    cycle = (frame + site // 4 % CYCLE) // CYCLE
    track = cycle * CELLS_PER_SIDE**2 + site
    mother = np.where((cycle > 0) & (site % 4 < 2), track - CELLS_PER_SIDE**2 - site % 4, np.nan)
    y, x = np.add(np.divmod(site, CELLS_PER_SIDE), 0.5) * pitch + rng.normal(0, 1, (2, len(site)))
    on = frame > rng.uniform(0, 3 * FRAMES, track.max() + 1)[track]
    columns = {"frame": frame, "track_id": track, "parent_id": mother, "x": x, "y": y, "site": site}
    movie = movie_from_tracks(pd.DataFrame({**columns, "state": on})).with_states("state")

    along = np.minimum(np.arange(SIDE) // pitch, CELLS_PER_SIDE - 1)
    masks = (1 + along[:, None] * CELLS_PER_SIDE + along).astype(np.uint16)
    image = rng.poisson(100, masks.shape).astype(np.uint16)
    for name, plane in (("masks", masks), ("image", image)):
        planes = (plane for _ in range(FRAMES))
        tifffile.imwrite(
            directory / f"{name}.tif", planes, shape=(FRAMES, SIDE, SIDE), dtype=np.uint16
        )
    return replace(
        movie,
        detections=movie.detections.assign(label=movie.measurements["site"] + 1),
        image=read_stack(directory / "image.tif"),
        masks=read_stack(directory / "masks.tif", masks=True),
    )


def _measure_here() -> list[Row]:
    import napari
    from qtpy.QtWidgets import QApplication

    from napari_cellfate.gui.colouring import Colouring
    from napari_cellfate.gui.session import Session
    from napari_cellfate.gui.widgets.dock import open_dock

    viewer = napari.Viewer()
    viewer.window.resize(1440, 900)
    session = Session.from_viewer(viewer)
    docks = {name: open_dock(viewer, name) for name in ("Data", "States", "Lineage", "Hazard")}
    durations: list[float] = []

    def time_action(action: Callable[[], object]) -> float:
        start = time.thread_time()
        action()
        return time.thread_time() - start

    def wait_until_idle() -> float:
        """The longest that any one outcome held the thread, until all work has ended."""
        durations.clear()
        for _ in range(3):
            QApplication.processEvents()
            while not session.jobs.idle:
                time.sleep(0.005)
                durations.append(time_action(session.jobs.collect_outcome))
        return max(durations, default=0.0)

    def measure_median_time(actions: Iterable[Callable[[], object]]) -> float:
        return float(np.median([max(time_action(action), wait_until_idle()) for action in actions]))

    def measure_frame_step() -> float:
        return measure_median_time(
            lambda f=frame: viewer.dims.set_point(0, f) for frame in range(40, 47)
        )

    def measure_cancellation(seconds: float) -> float:
        hazard = docks["Hazard"]
        hazard.fit.click()
        time.sleep(seconds)
        start = time.perf_counter()
        hazard.task.cancel()
        while not session.jobs.idle:
            time.sleep(0.005)
            session.jobs.collect_outcome()
        return time.perf_counter() - start

    rows = []
    session.overlay.show_range(50.0)
    with tempfile.TemporaryDirectory() as directory:
        with_masks = create_large_movie(Path(directory))
        for movie, kind in ((with_masks, "masks"), (replace(with_masks, masks=None), "points")):
            analysis = Analysis().with_movies([movie])
            opening = max(
                time_action(lambda a=analysis: session.commit(a, "Open")), wait_until_idle()
            )
            session.show_frame(40)
            colourings = [Colouring.from_values("x", movie.positions[:, 1]), None] * 3
            corrected = analysis.with_correction(0, Correction("set onset", 5, 3, "true"))
            times = {
                "show a movie": opening,
                "select a cell": measure_median_time(
                    lambda c=c: session.select([c])
                    for c in movie.cell[movie.get_rows_in_frame(40)[:5]]
                ),
                "step a frame": measure_frame_step(),
                "recolour": measure_median_time(
                    lambda c=c: session.set_colouring(c) for c in colourings
                ),
                "show a correction": measure_median_time(
                    [lambda a=corrected: session.commit(a, "Correct")]
                ),
            }
            for task, seconds in times.items():
                target = LOADING_TARGET if task.startswith("show") else INTERACTIVE_TARGET
                note = "includes napari's reading and slicing of the image" * (
                    task == "step a frame"
                )
                rows.append(
                    Row(
                        f"Viewer, 1M detections as {kind}: {task}",
                        seconds,
                        target=target,
                        note=note,
                    )
                )

        docks["Hazard"].fit.click()
        showing = wait_until_idle()
        assert docks["Hazard"].view.current, docks["Hazard"].task.error.text()
        rows.append(Row("Viewer, 1M detections: show a fit", showing, target=LOADING_TARGET))
        stopped = max(measure_cancellation(seconds) for seconds in (0.3, 0.7, 1.5, 2.5))
        rows.append(
            Row("Viewer: from Cancel until a fit's thread ends", stopped, target="under 1 s")
        )
        session.saved = session.analysis  # Or closing would keep it in the user's data directory.
        viewer.close()
    return rows


def run_benchmark() -> list[Row]:
    return [Row(**fields) for fields in run_gui_module("benchmarks.viewer", "--here")]


if __name__ == "__main__":
    if "--here" in sys.argv:
        print(json.dumps([asdict(row) for row in _measure_here()]))
    else:
        print(*run_benchmark(), sep="\n")
