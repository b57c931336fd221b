"""Background jobs whose callbacks run on the GUI thread.

The threads never call Qt: a timer polls for their outcomes. A dock or a viewer may therefore be
destroyed at any time, which only discards the outcome.
"""

import threading
from collections.abc import Callable, Iterator
from typing import Any

from napari.utils.notifications import show_error
from numba.core import event
from qtpy.QtCore import QObject, QTimer

from napari_cellfate.common.errors import Cancelled, CellfateError
from napari_cellfate.common.jit import CompilationListener
from napari_cellfate.common.runner import Runner

POLL_MILLISECONDS = 15


class Job:
    """A function that runs on its own thread, with its progress and its outcome."""

    def __init__(
        self,
        work: Callable[[Runner], Any],
        done: Callable[[Any], object],
        failed: Callable[[str], object],
    ) -> None:
        self.label, self.fraction = "", 0.0
        self._runner = Runner(self._set_progress)
        self._done, self._failed = done, failed
        self._value: Any = None
        self._error: Exception | None = None
        self.thread = threading.Thread(target=self._run, args=(work,), name="cellfate")

    def cancel(self) -> None:
        """Discard the outcome. The thread ends at the work's next cancellation check."""
        self._runner.stop.set()

    def _set_progress(self, label: str, fraction: float) -> None:
        self.label, self.fraction = label, fraction

    def _run(self, work: Callable[[Runner], Any]) -> None:
        try:
            self._runner.check()
            self._value = work(self._runner)
        except Exception as error:
            self._error = error

    def dispatch_outcome(self) -> None:
        """Call `done` with the value or `failed` with a message, unless the job was cancelled."""
        error = self._error
        if self._runner.stop.is_set() or isinstance(error, Cancelled):
            return
        if error is None:
            self._done(self._value)
        elif isinstance(error, CellfateError | OSError):
            self._failed(str(error))
        elif isinstance(error, MemoryError):
            self._failed("There is not enough memory for this. Close other programs and retry.")
        else:
            self._failed(f"Something went wrong in napari-cellfate: {error!r}")
            raise error


class Jobs(QObject):
    """The running jobs of one viewer."""

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._running: list[Job] = []
        self._closed = False
        self.compiler = CompilationListener()
        event.register("numba:compile", self.compiler)
        self._timer = QTimer(self)
        self._timer.setInterval(POLL_MILLISECONDS)
        self._timer.timeout.connect(self.collect_outcome)

    @property
    def idle(self) -> bool:
        return not self._running

    def start(self, job: Job) -> None:
        if not self._closed:
            self._running.append(job)
            job.thread.start()
            self._timer.start()

    def close(self) -> None:
        """Cancel all jobs and join their threads."""
        self._closed = True
        event.unregister("numba:compile", self.compiler)
        self._timer.stop()
        for job in self._running:
            job.cancel()
        while self._running:
            self._running.pop().thread.join()

    def collect_outcome(self) -> None:
        # One outcome for each tick, so that the window repaints between two.
        finished = next((job for job in self._running if not job.thread.is_alive()), None)
        if finished is not None:
            self._running.remove(finished)
            finished.dispatch_outcome()
        elif not self._running:
            self._timer.stop()


class LatestJob:
    """A slot for one job, which is cancelled by the next job and when `owner` is destroyed."""

    def __init__(self, jobs: Jobs, owner: QObject) -> None:
        self._jobs = jobs
        self.job: Job | None = None
        # Qt would not call a method of an object that it is destroying.
        owner.destroyed.connect(lambda: self.cancel())

    def run(
        self,
        work: Callable[[Runner], Any],
        done: Callable[[Any], object],
        failed: Callable[[str], object] = show_error,
    ) -> None:
        """Call `work(runner)` on a thread, then `done(value)` or `failed(message)` on this one."""
        self.cancel()

        def wrap_callback(callback: Callable[[Any], object]) -> Callable[[Any], None]:
            def finish_job(outcome: Any) -> None:
                self.job = None
                callback(outcome)

            return finish_job

        self.job = Job(work, wrap_callback(done), wrap_callback(failed))
        self._jobs.start(self.job)

    def run_steps(self, steps: Iterator[bool]) -> None:
        """Advance `steps` on this thread, once now and then once for each tick of the timer."""
        if next(steps, False):
            self.run(lambda _: None, lambda _: self.run_steps(steps))

    def cancel(self) -> None:
        if self.job is not None:
            self.job.cancel()
            self.job = None
