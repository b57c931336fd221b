"""Circuits whose types are known."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.spatial import cKDTree

from napari_cellfate.circuits.blocks.sampler.link_functions import compute_link_mean
from napari_cellfate.circuits.graph.build import circuit_from_tables
from napari_cellfate.circuits.graph.circuit import Circuit
from napari_cellfate.circuits.graph.settings import CircuitSettings

TAIL_WIDTHS = 8
"""This many widths beyond the longest reach, links are too rare to look for."""
# Name, share of the cells, soma depth, arbour radius, and the depths of its strata; all in µm.
LAYERS = (
    ("outer relay", 0.22, 10, 12, (45,)),
    ("inner relay", 0.22, 14, 12, (70,)),
    ("bistratified", 0.16, 28, 20, (45, 70)),
    ("narrow-field", 0.16, 30, 10, (58, 70)),
    ("wide-field", 0.08, 32, 55, (58,)),
    ("outer output", 0.08, 92, 35, (45,)),
    ("inner output", 0.08, 92, 35, (58, 70)),
)
SYNAPSES_PER_CELL = 30


def planted_circuit(
    cells: int,
    reach: ArrayLike,
    top: ArrayLike,
    *,
    shares: Sequence[float] | None = None,
    side: float = 100.0,
    directed: bool = True,
    seed: int = 0,
) -> Circuit:
    """Simulate the distance-dependent block model, with cells uniform on a square.

    Parameters
    ----------
    cells : int
        The number of cells.
    reach, top : array_like of shape (types, types)
        Each block's half-maximum distance and highest link probability. The width of a curve is a
        sixth of its reach.
    shares : sequence of float, optional
        The probability of each type; by default equal.
    side : float
        The side length of the square.
    directed : bool
        Whether links have a direction.
    seed : int
        The random seed.

    Returns
    -------
    Circuit
        Cells with `x`, `y` and a `known_type` numbered from 0.
    """
    rng = np.random.default_rng(seed)
    reach, top = np.broadcast_arrays(np.atleast_2d(reach), top)
    types = rng.choice(len(reach), cells, p=shares)
    positions = rng.uniform(0, side, (cells, 2))
    pairs = cKDTree(positions).query_pairs(
        reach.max() * (1 + TAIL_WIDTHS / 6), output_type="ndarray"
    )
    source, target = np.r_[pairs, pairs[:, ::-1]].T if directed else pairs.T
    distance, block = (
        np.hypot(*(positions[source] - positions[target]).T),
        (types[source], types[target]),
    )
    probability = compute_link_mean(
        distance, reach=reach[block], width=reach[block] / 6, top=top[block], floor=0
    )
    linked = rng.random(len(probability)) < probability
    return circuit_from_tables(
        pd.DataFrame(
            {"id": range(cells), "x": positions[:, 0], "y": positions[:, 1], "known_type": types}
        ),
        pd.DataFrame({"source": source[linked], "target": target[linked]}),
        CircuitSettings(undirected=not directed, truth="known_type"),
        name="simulated circuit",
    )


def layered_circuit(cells: int = 420, seed: int = 0) -> Circuit:
    """Simulate seven types in three layers, which link where their arbours share a stratum.

    Parameters
    ----------
    cells : int
        The number of cells.
    seed : int
        The random seed.

    Returns
    -------
    Circuit
        Cells with `x`, `y`, a soma `depth` and a `known_type`, and synapses with depths.
    """
    names, shares, depth, radius, strata = zip(*LAYERS, strict=True)
    shared = [[len({*a} & {*b}) / len({*a} | {*b}) for b in strata] for a in strata]
    top = 0.02 + 0.7 * np.array(shared)
    circuit = planted_circuit(
        cells,
        np.add.outer(radius, radius),
        top,
        shares=shares,
        side=10 * cells**0.5,
        directed=False,
        seed=seed,
    )
    rng, types = np.random.default_rng([seed, 1]), circuit.cells["known_type"].to_numpy()
    synapse_cell = np.repeat(np.arange(cells), SYNAPSES_PER_CELL)
    stratum = np.array([np.resize(type_strata, 2) for type_strata in strata])[
        types[synapse_cell], rng.integers(2, size=len(synapse_cell))
    ]
    return replace(
        circuit,
        name="layered circuit",
        cells=circuit.cells.assign(
            known_type=np.take(names, types), depth=rng.normal(np.take(depth, types), 4)
        ),
        synapses=pd.DataFrame({"cell": synapse_cell, "depth": rng.normal(stratum, 4)}),
        notes=("Simulated data.",),
    )
