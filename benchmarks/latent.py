"""CPU time against quality for the latent kernel model, beside a validated truncated SVD."""

import sys
import time
from concurrent.futures import ProcessPoolExecutor

from benchmarks.commands import compare_with_release
from benchmarks.harness import Row, get_data_directory
from benchmarks.latent_study import CONNECTOMES, fit_held_out, load_connectome
from napari_cellfate.circuits.comparison.baselines import predict_by_svd
from napari_cellfate.circuits.evaluation.holdout import hold_out, score
from napari_cellfate.circuits.latent.settings import EmbedSettings
from napari_cellfate.simulate.circuits import planted_circuit
from napari_cellfate.simulate.latent_circuits import ring_circuit

QUICK = EmbedSettings(kernel="product", dimensions=16, regularisation=5, steps=40)
LARGE_CELLS = 50_000
TOPS = [[0.1, 0.9, 0.1], [0.1, 0.1, 0.9], [0.9, 0.1, 0.1]]


def compare_on_retina(command, options, warm_up_options):
    """Time `command` in both versions, after a short run has filled their compilation caches."""
    paths = [get_data_directory() / "retina" / name for name in ("cells.csv", "edges.csv")]
    tokens = command, *paths, "--undirected", *options
    compare_with_release("", "", *tokens, *warm_up_options)
    return compare_with_release(f"`cellfate {command}`, retina, default settings", "2×", *tokens)


def compare_with_svd(task, circuit, settings):
    start = time.process_time()
    ours = fit_held_out(circuit, settings)[1]
    middle = time.process_time()
    held = hold_out(circuit)
    theirs = score(circuit, held, predict_by_svd(circuit.hide(held.pairs), held.pairs, 0))[0]
    peer_seconds = time.process_time() - middle
    ours, theirs = (table["average_precision"][0] for table in (ours, theirs))
    note = f"Held-out average precision {ours:.3f}, against {theirs:.3f}"
    return Row(task, middle - start, "Truncated SVD", peer_seconds, note=note)


def time_fit(circuit, settings):
    """The time, the average precision and this process's peak memory."""
    import resource

    start = time.process_time()
    scores = fit_held_out(circuit, settings)[1]
    seconds, peak = time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return (
        seconds,
        scores["average_precision"][0],
        peak / (1e9 if sys.platform == "darwin" else 1e6),
    )


def time_large_fit(task, settings):
    # A process each, so that the peak memory is the fit's and not the simulation's.
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as apart:
        side = LARGE_CELLS**0.5
        circuit = apart.submit(planted_circuit, LARGE_CELLS, 4.0, TOPS, side=side).result()
        seconds, precision, gigabytes = apart.submit(time_fit, circuit, settings).result()
    task += f": {LARGE_CELLS:,} cells, {len(circuit.relations[0].source):,} links"
    note = f"Peak memory {gigabytes:.2f} GB; held-out average precision {precision:.3f}"
    return Row(task, seconds, target="under 2 GB", note=note)


def run_benchmark():
    fit_held_out(ring_circuit(), QUICK)
    rows = [
        compare_on_retina("embed", (), ("--dimensions", 2, "--kernel", "product", "--steps", 10))
    ]
    for name in CONNECTOMES:
        circuit = load_connectome(name)
        rows.append(compare_with_svd(f"Embed, default: {name}", circuit, None))
        rows.append(compare_with_svd(f"Embed, one model and 40 steps: {name}", circuit, QUICK))
    return [*rows, time_large_fit("Embed, one model and 40 steps", QUICK)]


if __name__ == "__main__":
    # `large` fits the large circuit with the default settings, which takes minutes.
    print(
        *([time_large_fit("Embed, default", None)] if "large" in sys.argv else run_benchmark()),
        sep="\n",
    )
