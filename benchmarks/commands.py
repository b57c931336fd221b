"""Whole commands beside the released version, in CPU time. Each is a new process."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

from benchmarks.harness import Row, get_peer_python
from benchmarks.rings import RINGS, count_by_pairs

RELEASE_COMMIT = "ecedfcb"
CELLFATE = Path(sys.executable).parent / "cellfate"
WRITE_MOVIES = """
import sys
import napari_cellfate as cf
directory, count, founders = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
detections = 0
for seed in range(count):
    settings = cf.ColonySettings(founders=founders, size=106 * founders**0.5, seed=seed)
    table = cf.track_table(cf.simulate_colony(settings)).round(2)
    cf.write_table(table, f"{directory}/{seed:02}.csv")
    detections += len(table)
print(detections)
"""


def install_release() -> Path:
    """Return the `cellfate` command of the released version, in an environment of its own."""
    source = f"napari-cellfate @ git+{Path(__file__).parents[1].as_uri()}@{RELEASE_COMMIT}"
    return get_peer_python("release", source).with_name("cellfate")


def time_command(
    *tokens: object, command: Path = CELLFATE, **environment: str
) -> tuple[float, float]:
    """Run `command` with `tokens`, and return its CPU seconds and its peak memory in GB."""
    with subprocess.Popen(
        [command, *map(str, tokens)], stdout=subprocess.DEVNULL, env=os.environ | environment
    ) as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, tokens
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 2**20


def compare_with_release(task: str, target: str, *tokens: object, **environment: str) -> Row:
    """Run the same command in both versions, each into a new output directory."""
    results = []
    for command in (CELLFATE, install_release()):
        with tempfile.TemporaryDirectory() as directory:
            output = Path(directory, "out")
            results.append(time_command(*tokens, "--out", output, command=command, **environment))
    (seconds, memory), (release_seconds, release_memory) = results
    note = f"Peak memory {memory:.2f} GB, against {release_memory:.2f} GB"
    return Row(task, seconds, "0.1", release_seconds, target, note)


def time_tree_counting(path: Path, ring_width: float) -> float:
    """Return the CPU seconds that cKDTree needs to count ten rings in the table at `path`."""
    scale = RINGS.width / ring_width
    frames = [scale * rows[["y", "x"]].to_numpy() for _, rows in pd.read_csv(path).groupby("frame")]
    start = time.process_time()
    count_by_pairs(frames)
    return time.process_time() - start


def write_movies(directory: Path, count: int, founders: int) -> str:
    """Write `count` simulated movies in `directory`, and return a note of their size."""
    # Another process writes them, since a child's peak memory starts at its parent's.
    script = [sys.executable, "-c", WRITE_MOVIES, directory, str(count), str(founders)]
    return f"{int(subprocess.check_output(script)):,} detections"


def run_benchmark() -> list[Row]:
    demo, state = ("demo", "--no-viewer"), ("--state", "state")
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        compare_with_release("Fill the compilation caches", "", *demo)
        rows = [
            Row("`cellfate --help`", time_command("--help")[0], target="0.3 s"),
            compare_with_release("`cellfate demo`, compiling", "", *demo, NUMBA_CACHE_DIR=name),
            compare_with_release("`cellfate demo`, once compiled", "2×", *demo),
        ]
        for label, count, founders, target in (
            ("one movie", 1, 900, "1×"),
            ("one movie", 1, 9000, "12 times the above, in half the memory of 0.1"),
            ("96 movies", 96, 97, "4 GB"),
        ):
            size = write_movies(directory := root / str(founders), count, founders)
            task = f"`cellfate hazard`, CSV to report, {label}, {size}"
            rows.append(compare_with_release(task, target, "hazard", directory, *state))
        rows.append(compare_with_release("`cellfate plan`", "6×", "plan"))
        path, rings = root / "900" / "00.csv", ("--ring-width", 30, "--rings", 10)
        density = "features", path, "--features", "density", *rings, "--out", root / "f.parquet"
        task = "`cellfate features`, density, a million detections"
        seconds = time_command(*density)[0]
        return [*rows, Row(task, seconds, "cKDTree", time_tree_counting(path, 30), "7×")]


if __name__ == "__main__":
    print(*run_benchmark(), sep="\n")
