"""Fits with both random effects, beside R's mgcv::bam. CPU times, on one thread.

It needs `Rscript` with mgcv on the PATH.
"""

import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

import napari_cellfate as cf
from benchmarks.harness import Row
from napari_cellfate.common.runner import limit_blas_threads
from napari_cellfate.hazard.fit import build_risk_tables, fit_candidates

SERIAL = cf.Runner(threads=1)
RADIUS = 50.0
TRUE_MODEL = cf.HazardSettings(
    state="state",
    features=("time", "density"),
    link="multiplicative",
    selection=False,
    smooth=("none",),
    ring_width=RADIUS,
    rings=1,
    border=0,
    marker_delay=0,
)


def compute_rate(cells) -> np.ndarray:
    return 0.008 * np.exp(0.01 * cells.time + 0.08 * cells.count_neighbours(RADIUS))


def simulate_movie(founder_count: int) -> cf.Movie:
    """Simulate 60 hourly frames with patches and a factor for each lineage."""
    settings = cf.ColonySettings(
        founders=founder_count,
        size=77 * founder_count**0.5,
        cycle=20,
        diffusion=12.5,
        frame_interval=1,
        duration=60,
        hidden_factor=0.7,
        patches=0.7,
        patch_size=400,
    )
    return cf.simulate_colony(settings, SERIAL, compute_rate)


def measure_cpu_time(work: Callable[[], object], repeats: int = 3) -> float:
    times = []
    for _ in range(repeats):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def time_true_model(movie: cf.Movie) -> float:
    tables = build_risk_tables([movie], TRUE_MODEL, SERIAL)
    with limit_blas_threads():
        return measure_cpu_time(partial(fit_candidates, tables, TRUE_MODEL, SERIAL))


def run_peer(movie: cf.Movie) -> list[float]:
    """Return bam's CPU time, the weight and error of time and of density, and the lineage SD."""
    table = build_risk_tables([movie], TRUE_MODEL, SERIAL)[0]()
    rows = table.rows[["time", "x", "y"]].assign(
        event=table.rows["event"] * 1,
        density=table.variables["density"].values[:, 0],
        lineage=movie.cells["lineage"].to_numpy()[table.rows["cell"]],
    )
    threads = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
    with tempfile.TemporaryDirectory() as directory:
        rows.to_csv(path := Path(directory, "rows.csv"), index=False)
        command = ["Rscript", Path(__file__).with_name("mixed_peer.R"), path]
        return list(map(float, subprocess.check_output(command, env=os.environ | threads).split()))


def run_benchmark() -> list[Row]:
    movie = simulate_movie(1000)
    peer_seconds, *peer_effects, peer_sd = run_peer(movie)
    result = cf.fit_hazard(movie, TRUE_MODEL, SERIAL)
    effects = result.coefficients.set_index("feature")
    pairs = zip(("time", "density"), peer_effects[::2], peer_effects[1::2], strict=True)
    agreement = "; ".join(
        f"{name} {effects.loc[name, 'weight']:.4f} ± "
        f"{(effects.loc[name, 'high'] - effects.loc[name, 'low']) / 3.92:.4f} against "
        f"{weight:.4f} ± {error:.4f}"
        for name, weight, error in pairs
    )
    agreement += f"; lineage SD {result.summary['lineage_sd']:.2f} against {peer_sd:.2f}"
    default = partial(cf.fit_hazard, movie, cf.HazardSettings(state="state"), SERIAL)
    summary, seconds = default().summary, time_true_model(movie)
    kept = f"Spatial SD {summary['spatial_sd']:.2f}, lineage SD {summary['lineage_sd']:.2f}"
    size = f"1,000 lineages, {result.summary['at_risk']:,} rows"
    larger = time_true_model(simulate_movie(10_000))
    return [
        Row(
            f"One fit with both random effects, {size}",
            seconds,
            "bam",
            peer_seconds,
            "20×",
            agreement,
        ),
        Row("The same, 10,000 lineages", larger, note=f"{larger / seconds:.1f} times as long"),
        Row(
            "The whole default analysis, 1,000 lineages",
            measure_cpu_time(default, 2),
            "bam",
            peer_seconds,
            "5×",
            kept,
        ),
    ]


if __name__ == "__main__":
    print(*run_benchmark(), sep="\n")
