"""Compile the kernels, or load them from numba's cache, before the user needs them."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import Any

from napari.layers import Shapes
from qtpy.QtCore import QCoreApplication, QTimer

import napari_cellfate as cf
from napari_cellfate.common.runner import Runner
from napari_cellfate.gui.session import Session

POLL_MILLISECONDS = 300


def schedule_warm_up(viewer: Any, dock_name: str) -> None:
    """Start the warm-up once `viewer` has no jobs, with which it would compete for the GIL."""
    session = Session.from_viewer(viewer)
    timer = QTimer(session)

    def poll_jobs() -> None:
        if session.jobs.idle:
            timer.stop()
            start_warm_up(dock_name)

    timer.timeout.connect(poll_jobs)
    timer.start(POLL_MILLISECONDS)


def start_warm_up(dock_name: str) -> Future[None]:
    """Start a small task that uses the kernels of the dock `dock_name`, once for each process.

    Its errors are left in the returned future: the user's own work reports any that matter.
    """
    if dock_name == "Tracking":
        return _submit_task(_compile_shape_kernels)
    return _submit_task(_fit_small_circuit if dock_name == "Types" else _fit_small_colony)


@cache
def _submit_task(task: Callable[[Runner], None]) -> Future[None]:
    runner, executor = Runner(threads=1), ThreadPoolExecutor(1, "cellfate-warm-up")
    # The lambda keeps `runner` alive. PySide disconnects a bound method when its object is freed,
    # and doing so on the worker thread can deadlock with the GUI thread.
    QCoreApplication.instance().aboutToQuit.connect(lambda: runner.stop.set())
    future = executor.submit(task, runner)
    executor.shutdown(wait=False)
    return future


def _fit_small_colony(runner: Runner) -> None:
    colony = cf.ColonySettings(size=500, founders=40, frame_interval=1)
    movie = cf.simulate_colony(colony, runner)
    movie = cf.call_states(movie, cf.StateSettings(column="state"))
    cf.fit_hazard(movie, cf.HazardSettings(resamples=10, folds=3), runner)


def _fit_small_circuit(runner: Runner) -> None:
    circuit = cf.planted_circuit(40, [[30, 10], [10, 30]], [[0.8, 0.2], [0.2, 0.8]])
    cf.fit_blocks(circuit, cf.BlockSettings(chains=1, iterations=20), runner)


def _compile_shape_kernels(runner: Runner) -> None:
    """Compile napari's kernels for shapes, which it would otherwise do as a region is drawn."""
    layer, corners = Shapes(ndim=2), [[0, 0], [0, 9], [9, 9], [9, 0]]
    for shape_type in ("polygon", "path", "ellipse"):
        runner.check()
        layer.add([corners], shape_type=shape_type)
