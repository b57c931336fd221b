"""What the block model is timed against: graph-tool, and a sampler that bins nothing."""

import json
import math
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from napari_cellfate.common.jit import jit

ENVIRONMENT = Path(__file__).parent.parent / ".venv-graph-tool"
GRAPH_TOOL = """
import json, sys, time
import numpy as np, graph_tool.all as gt
gt.openmp_set_num_threads(1); gt.seed_rng(1); np.random.seed(1)
graph = gt.Graph(int(sys.argv[2]), directed=False)
graph.add_edge_list(np.load(sys.argv[1]))
start = time.process_time()
state = gt.minimize_nested_blockmodel_dl(graph)
print(json.dumps([time.process_time() - start, [int(block) for block in state.get_bs()[0]]]))
"""


def run_graph_tool(circuit):
    """Seconds on one core, and types, of its nested model; None if it cannot be installed."""
    python = ENVIRONMENT / "bin" / "python"
    if not python.exists():
        if not shutil.which("micromamba"):
            return None
        create = ["micromamba", "create", "-qy", "-p", ENVIRONMENT, "-c", "conda-forge"]
        subprocess.run([*create, "graph-tool-base"], check=True)
    with tempfile.TemporaryDirectory() as directory:
        edges = Path(directory, "edges.npy")
        np.save(edges, np.hstack([(r.source, r.target) for r in circuit.relations]).T)
        command = [python, "-W", "ignore", "-c", GRAPH_TOOL, edges, str(len(circuit))]
        seconds, types = json.loads(subprocess.check_output(command))
    return seconds, np.array(types)


@jit
def _score_pair(linked, distance, reach, top, width, floor):
    probability = floor + (top - floor) / (1 + math.exp((distance - reach) / width))
    return math.log(probability if linked else 1 - probability)


@jit
def _score_block(linked, distance, rows, columns, own, shared):
    total = 0.0
    for i in rows:
        for j in columns:
            if i < j or rows[0] != columns[0]:
                total += _score_pair(
                    linked[i, j], distance[i, j], own[0], own[1], shared[0], shared[1]
                )
    return total


@jit
def run_pairwise_iteration(linked, distance, types, parameters, shared, rng):
    """Gibbs with ten auxiliary types, slice sampling, and a grid step for the width and floor.

    `parameters` is (slots, slots, 2), a reach and a top; its last ten slots start empty. The grid
    step tries three values of each, as ours does.
    """
    slots, limits = len(parameters), np.array([distance.max(), 1.0])
    for cell in range(len(types)):
        sizes = np.bincount(types, minlength=slots)
        sizes[types[cell]] -= 1
        weights = np.log(np.maximum(sizes, 0.1))
        for slot in range(slots):
            for other in range(len(types)):
                if other != cell:
                    reach, top = (
                        parameters[slot, types[other], 0],
                        parameters[slot, types[other], 1],
                    )
                    weights[slot] += _score_pair(
                        linked[cell, other], distance[cell, other], reach, top, shared[0], shared[1]
                    )
        types[cell] = np.argmax(weights - np.log(rng.standard_exponential(slots)))
    members = [np.flatnonzero(types == slot) for slot in range(slots)]
    blocks = [
        (a, b) for a in range(slots) for b in range(a + 1) if len(members[a]) * len(members[b])
    ]
    for a, b in blocks:
        own = parameters[a, b]
        density = _score_block(linked, distance, members[a], members[b], own, shared)
        for axis in range(2):
            height, start, low, high = (
                density - rng.standard_exponential(),
                own[axis],
                0.0,
                limits[axis],
            )
            while True:
                own[axis] = rng.uniform(low, high)
                density = _score_block(linked, distance, members[a], members[b], own, shared)
                if density > height:
                    break
                low, high = (own[axis], high) if own[axis] < start else (low, own[axis])
        parameters[b, a] = own
    for axis in range(2):
        grid, weights = shared[axis] * np.array([0.95, 1.0, 1.05]), np.zeros(3)
        for point in range(3):
            shared[axis] = grid[point]
            for a, b in blocks:
                weights[point] += _score_block(
                    linked, distance, members[a], members[b], parameters[a, b], shared
                )
        shared[axis] = grid[np.argmax(weights - np.log(rng.standard_exponential(3)))]
