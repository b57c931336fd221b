"""The result row and the helpers of the timed benchmarks."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Row:
    """One line of docs/performance.md. A module's `run_benchmark()` returns a list of these."""

    task: str
    seconds: float
    peer: str = ""
    peer_seconds: float | None = None
    target: str = ""
    note: str = ""


def measure_best_time(work: Callable[[], object], repeats: int = 3) -> float:
    """Return the shortest wall time of `work`, after one call that compiles and fills the caches.

    It runs at least `repeats` times and for at least two seconds, to outlast a short system load.
    """
    work()
    times = []
    while len(times) < repeats or sum(times) < 2:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def get_data_directory() -> Path:
    """Return the directory of public data sets, from `CELLFATE_DATA`."""
    directory = os.environ.get("CELLFATE_DATA")
    if not directory:
        raise SystemExit("Set CELLFATE_DATA to the directory of public data sets.")
    return Path(directory)


def get_peer_python(name: str, *packages: str, version: str = sys.executable) -> Path:
    """Return the interpreter of a separate environment with `packages`, creating it if needed."""
    root = Path(__file__).parents[1]
    environment = root / f".venv-{name}"
    python = environment / "bin" / "python"
    if not python.exists():
        uv = [root / ".venv-uv" / "bin" / "uv", "--quiet", "--no-config"]
        subprocess.run([*uv, "venv", "--python", version, environment], check=True)
        subprocess.run([*uv, "pip", "install", "--python", python, *packages], check=True)
    return python
