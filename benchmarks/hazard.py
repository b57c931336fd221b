"""The lasso paths, beside glum and adelie. One thread each."""

import json
import os
import subprocess
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

import napari_cellfate as cf
from benchmarks.harness import Row, get_peer_python, measure_best_time
from napari_cellfate.common.runner import limit_blas_threads
from napari_cellfate.hazard.design.matrix import Design, build_design
from napari_cellfate.hazard.glm.links.base import Link
from napari_cellfate.hazard.glm.links.registry import LINKS
from napari_cellfate.hazard.glm.solver import Solver
from napari_cellfate.hazard.risk.table import build_risk_table
from napari_cellfate.hazard.selection.registry import METHODS

ADDITIVE, MULTIPLICATIVE = LINKS["additive"], LINKS["multiplicative"]
SERIAL = cf.Runner(threads=1)


def simulate_movie(onsets: int, founders: int) -> cf.Movie:
    size = 106 * founders**0.5
    settings = {"onsets": onsets, "founders": founders, "size": size, "seed": onsets}
    return cf.simulate_colony(cf.ColonySettings(frame_interval=0.1, duration=99, **settings))


def build_paper_design(movie: cf.Movie, rings: int) -> Design:
    """Build a design with four linear features and `rings` separate rings, on every row."""
    features = ("time", "generation", "position", "density")
    settings = cf.HazardSettings(
        state="state", features=features, method="paper", ring_width=10, rings=rings, border=0
    )
    table = build_risk_table(movie, settings)
    return build_design(
        [lambda: table], settings, METHODS["paper"].get_model_form(ADDITIVE), SERIAL
    )


def time_fastest_peer(x: np.ndarray, y: np.ndarray, steps: int) -> tuple[str, float]:
    threads = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
    # adelie has no build for a later Python.
    python = get_peer_python("peers", "glum", "adelie", version="3.12")
    script = Path(__file__).parent / "glm_peers.py"
    with tempfile.TemporaryDirectory() as directory:
        np.savez(table := Path(directory, "table.npz"), x=x, y=y)
        command = [python, "-P", script, table, str(steps), "2"]
        seconds = json.loads(subprocess.check_output(command, env=os.environ | threads))
    return min(seconds.items(), key=lambda item: item[1])


def solve_path(design: Design, link: Link) -> np.ndarray:
    """Solve a 50-step path from the dense table, without any cached state."""
    problem, rows = (
        replace(design.build_problem(np.zeros(design.column_count), SERIAL), link=link),
        design.row_store[0],
    )
    gradient = (rows.event - rows.exposure).astype(np.float32) @ rows.x
    strengths = np.abs(gradient[1:]).max() * np.geomspace(1, 0.01, 50)
    return Solver(problem).solve_path(np.r_[0.0, np.ones(design.column_count - 1)], strengths)


def run_benchmark() -> list[Row]:
    design = build_paper_design(simulate_movie(1700, 120), 16)
    rows, results = design.row_store[0], []
    size = f"{len(rows.x):,} rows × {design.column_count - 1} features, {rows.event.sum():,} events"
    for name, link, y, target in (
        ("Additive", ADDITIVE, ~rows.event, "30×"),
        ("Multiplicative", MULTIPLICATIVE, rows.event, "2×"),
    ):
        with limit_blas_threads():
            seconds = measure_best_time(partial(solve_path, design, link), 5)
        peer = time_fastest_peer(rows.x[:, 1:], y, 50)
        note = f"The peer fits Poisson to the {'non-' * (link == ADDITIVE)}event indicator"
        results.append(Row(f"{name} 50-step path, {size}", seconds, *peer, target, note))
    return results


if __name__ == "__main__":
    print(*run_benchmark(), sep="\n")
