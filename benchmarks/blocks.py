"""The block model's speed: on the retina against its peers, and on large sparse graphs."""

import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from unittest.mock import patch

import numpy as np

from benchmarks.blocks_peers import run_graph_tool, run_pairwise_iteration
from benchmarks.blocks_study import compute_ari, load_connectome
from benchmarks.harness import Row
from benchmarks.latent import compare_on_retina
from napari_cellfate.circuits.blocks.fit import fit_blocks
from napari_cellfate.circuits.blocks.preparation.annotations import read_annotations
from napari_cellfate.circuits.blocks.sampler.chain import AUXILIARY_TYPES, Chain
from napari_cellfate.circuits.blocks.sampler.problem import Problem
from napari_cellfate.circuits.blocks.settings import BlockSettings
from napari_cellfate.common.runner import Runner
from napari_cellfate.simulate.circuits import planted_circuit
from napari_cellfate.simulate.connectomes import simulate_brain

WARM, TIMED = 50, 12


def simulate_sparse_circuit(cells, seed=0):
    """Six types, with about twenty links from each cell."""
    rng = np.random.default_rng(seed)
    reach, top = rng.uniform(2, 4.5, (6, 6)), rng.uniform(0.15, 0.95, (6, 6))
    return planted_circuit(cells, reach, top, side=cells**0.5, seed=seed)


def start_plain_chain(circuit, **settings):
    """Return a Bernoulli chain on the given positions, without pilot fits."""
    settings = BlockSettings(propensities=False, iterations=200, **settings)
    problem = Problem.from_inputs(read_annotations(circuit, settings), settings, Runner())
    return Chain(problem, 0, Runner())


def time_iteration(circuit, **settings):
    """A chain past its first iterations, and the CPU time of one of the next."""
    chain = start_plain_chain(circuit, **settings).run_until(WARM, Runner())
    start = time.process_time()
    chain.run_until(WARM + TIMED, Runner())
    return chain, (time.process_time() - start) / TIMED


def time_pairwise_iteration(circuit, types):
    cells, rng = len(circuit), np.random.default_rng(0)
    source, target = np.indices((cells, cells)).reshape(2, -1)
    linked = (circuit.relations[0].get_weights(source, target) > 0).reshape(cells, cells)
    distance = circuit.compute_distances(source, target).reshape(cells, cells)
    types = np.unique(types, return_inverse=True)[1]
    parameters = np.tile([distance.mean() / 2, 0.5], (*[types.max() + 1 + AUXILIARY_TYPES] * 2, 1))
    for _ in range(2):
        start = time.process_time()
        shared = np.array([distance.mean() / 8, 1e-3])
        run_pairwise_iteration(linked, distance, types.copy(), parameters, shared, rng)
    return time.process_time() - start


def time_until_ari(circuit, target):
    """The CPU time until one chain's types score better, with the binning."""
    start = time.process_time()
    chain = start_plain_chain(circuit, depth="depth")
    while (
        compute_ari(circuit, chain.state.types) <= target
        and chain.iteration < chain.settings.iterations
    ):
        chain.run_iteration()
    return time.process_time() - start


def time_brain_fit():
    """Return the CPU time, peak memory, ARI and link count of a default fit, in a new process."""
    circuit = simulate_brain(130_000, 6_400_000, 1_000)
    start = time.process_time()
    ari = fit_blocks(circuit, BlockSettings()).summary["ari"]
    seconds = time.process_time() - start
    # getrusage would report the parent's peak, which a new process inherits.
    kilobytes = Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]
    return seconds, int(kilobytes) / 2**20, ari, len(circuit.relations[0].keys)


def run_benchmark():
    retina = load_connectome("retina")
    # The peer resamples every cell in each iteration, so these two chains do as well.
    with patch(f"{Chain.__module__}.STABLE_CELL_INTERVAL", 1):
        chain, plain = time_iteration(retina, depth="depth", arbours=False, split_merge=False)
        _, full = time_iteration(retina, depth="depth")
    pairwise, peer = time_pairwise_iteration(retina, chain.state.types), "compiled, pair by pair"
    rows = [
        Row("Retina, one iteration", plain, peer, pairwise, "100×", "Gibbs, slice and grid steps"),
        Row("The same, with split-merge and arbour moves", full, peer, pairwise),
    ]
    if found := run_graph_tool(retina):
        seconds, target = found[0], compute_ari(retina, found[1])
        ours = time_until_ari(retina, target)
        rows.append(
            Row(f"Retina, one chain to ARI {target:.2f}", ours, "graph-tool, nested", seconds, "2×")
        )
    options = "--depth", "depth", "--truth", "fine_type"
    rows.append(compare_on_retina("blocks", options, ("--chains", 1, "--iterations", 16)))
    for cells in (5_000, 50_000):
        chain, seconds = time_iteration(circuit := simulate_sparse_circuit(cells))
        note = f"{len(circuit.relations[0].keys):,} links; "
        note += f"ARI {compute_ari(circuit, chain.state.types):.2f}"
        rows.append(Row(f"{cells:,} cells, one iteration", seconds, target="linear", note=note))
    return rows


def run_brain_benchmark():
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        seconds, peak, ari, link_count = pool.submit(time_brain_fit).result()
    task = f"130,000 cells, {link_count:,} links and 1,000 types, in CPU time"
    note = f"Peak memory {peak:.1f} GB; ARI {ari:.2f}"
    return [Row(task, seconds, target="15 min, 8 GB", note=note)]


if __name__ == "__main__":
    # `brain` takes minutes, so it runs only on request.
    print(*(run_brain_benchmark() if "brain" in sys.argv else run_benchmark()), sep="\n")
