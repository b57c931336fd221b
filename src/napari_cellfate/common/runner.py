"""Progress reporting, cancellation and parallel jobs for long computations."""

import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_COMPLETED, Executor, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

from napari_cellfate.common.errors import Cancelled

POLL_SECONDS = 0.1


@dataclass(frozen=True)
class Runner:
    """The progress callback, cancellation flag and executor of a long computation.

    Results depend on neither `threads` nor `executor`.

    Parameters
    ----------
    progress : callable, optional
        Called as `progress(label, fraction)` from any thread, with the fraction done from 0 to 1.
    stop : threading.Event
        Once it is set, the computation raises `Cancelled`.
    threads : int
        The number of threads for independent jobs. The default is the process's CPU count.
    executor : concurrent.futures.Executor, optional
        Runs the jobs instead of the threads. `cluster` provides one.
    """

    progress: Callable[[str, float], None] | None = None
    stop: threading.Event = field(default_factory=threading.Event)
    threads: int = field(default_factory=lambda: os.process_cpu_count() or 1)
    executor: Executor | None = None

    def check(self) -> None:
        """Raise `Cancelled` if `stop` is set."""
        if self.stop.is_set():
            raise Cancelled

    def report(self, label: str, fraction: float = 0.0) -> None:
        """Call `check`, and then pass `label` and `fraction` to `progress`."""
        self.check()
        if self.progress:
            self.progress(label, fraction)

    def with_local_threads(self) -> Runner:
        """Return a copy without `executor`, for jobs that write into shared arrays."""
        return Runner(self.progress, self.stop, self.threads)

    def create_job_runner(self) -> Runner:
        """Return a single-threaded runner for use inside a job, which shares only `stop`."""
        return Runner(stop=self.stop, threads=1)

    def __reduce__(self) -> tuple[Any, ...]:
        # A callback or an event cannot be pickled, so a cluster worker gets a runner without them.
        return _create_serial_runner, ()

    def map[Item, Value](
        self, job: Callable[[Item], Value], items: Iterable[Item], label: str
    ) -> list[Value]:
        """Return `job(item)` for each of `items`, in order, and report progress under `label`."""
        job_inputs = list(items)
        self.report(label)
        with ExitStack() as stack:
            stack.enter_context(limit_blas_threads())
            if self.executor is None and min(self.threads, len(job_inputs)) <= 1:
                values = []
                for item in job_inputs:
                    values.append(job(item))
                    self.report(label, len(values) / len(job_inputs))
                return values
            executor = self.executor or stack.enter_context(ThreadPoolExecutor(self.threads))
            futures = [executor.submit(job, item) for item in job_inputs]
            pending = set(futures)
            try:
                while pending:
                    done, pending = wait(pending, POLL_SECONDS, FIRST_COMPLETED)
                    for future in done:
                        future.result()
                    self.report(label, 1 - len(pending) / len(job_inputs))
            finally:
                for future in pending:
                    future.cancel()
            return [future.result() for future in futures]


def _create_serial_runner() -> Runner:
    return Runner(threads=1)


def limit_blas_threads() -> AbstractContextManager[Any]:
    """Limit BLAS to one thread: more would compete with the jobs, and reorder sums."""
    return _get_thread_pool_controller().limit(limits=1, user_api="blas")


@cache
def _get_thread_pool_controller() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (the controller sees only the libraries already loaded)

    return ThreadpoolController()
