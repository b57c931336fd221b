"""Circuits with the features of real connectomes: uneven degrees, columns, two sides and scale."""

import numpy as np
import pandas as pd
from scipy.spatial import cKDTree

from napari_cellfate.circuits.graph.build import circuit_from_tables
from napari_cellfate.circuits.graph.circuit import Circuit
from napari_cellfate.circuits.graph.settings import CircuitSettings


def simulate_uneven_degrees(
    cell_count: int, probabilities: np.ndarray, sigma: float, seed: int = 0
) -> Circuit:
    """Simulate block `probabilities` times log-normal propensities of log SD `sigma`, up to 1."""
    rng = np.random.default_rng(seed)
    types = rng.integers(len(probabilities), size=cell_count)
    sending, receiving = rng.lognormal(-(sigma**2) / 2, sigma, (2, cell_count))
    means = probabilities[types][:, types] * np.outer(sending, receiving)
    return _build_circuit(types, *np.nonzero(rng.random(means.shape) < means))


def simulate_columns(width: int = 8, type_count: int = 15, seed: int = 0) -> Circuit:
    """Simulate `width`² columns with one cell of each type, in a volume as deep as it is wide.

    Links depend on the distance in `x` and `y`, and each type has its own `z`.
    """
    rng = np.random.default_rng(seed)
    column, types = np.divmod(np.arange(width**2 * type_count), type_count)
    plane = np.column_stack(np.divmod(column, width)) + rng.normal(0, 0.15, (len(types), 2))
    depth = rng.normal(rng.uniform(0, width, type_count)[types], 0.04 * width)
    shape = type_count, type_count
    top, reach = (
        rng.uniform(0.3, 0.9, shape) * (rng.random(shape) < 0.25),
        rng.uniform(0.5, 1.5, shape),
    )
    pairs = cKDTree(plane).query_pairs(5, output_type="ndarray")
    source, target = np.r_[pairs, pairs[:, ::-1]].T
    block, squared = (
        (types[source], types[target]),
        np.square(plane[source] - plane[target]).sum(axis=1),
    )
    is_linked = rng.random(len(source)) < (top[block] + 0.01) * np.exp(
        -squared / (2 * reach[block] ** 2)
    )
    return _build_circuit(
        types, source[is_linked], target[is_linked], x=plane[:, 0], y=plane[:, 1], z=depth
    )


def simulate_two_sides(cell_count: int = 400, type_count: int = 8, seed: int = 0) -> Circuit:
    """Simulate mirror-image halves, with the column `side`, whose links are mostly ipsilateral."""
    rng = np.random.default_rng(seed)
    types, side = rng.integers(type_count, size=cell_count), np.arange(cell_count) % 2
    shape = type_count, type_count
    tables = np.array(
        [0.01 + 0.4 * (rng.random(shape) < 0.3), 0.001 + 0.2 * (rng.random(shape) < 0.08)]
    )
    means = tables[side[:, None] ^ side, types[:, None], types]
    source, target = np.nonzero(rng.random(means.shape) < means)
    return _build_circuit(types, source, target, side=np.take(["left", "right"], side))


def simulate_brain(
    cell_count: int, link_count: int, type_count: int, reach: float | None = 0.2, seed: int = 0
) -> Circuit:
    """Simulate a large sparse circuit, in time proportional to `link_count`.

    Types have log-normal sizes and cells log-normal propensities. Each type sends 85% of its links
    to ten partner types, and the rest at random. Cells are uniform in the unit cube, and links fall
    off as a Gaussian of SD `reach`; if that is None, the cells have no positions.
    """
    rng = np.random.default_rng(seed)
    abundance = rng.lognormal(0, 0.5, type_count)
    types = np.sort(rng.choice(type_count, cell_count, p=abundance / abundance.sum()))
    sending, receiving = rng.lognormal(0, 0.5, (2, cell_count))
    positions, cumulative = rng.random((cell_count, 3)), np.r_[0, np.cumsum(receiving)]
    bounds = cumulative[np.searchsorted(types, np.arange(type_count + 1))]
    partners = rng.integers(type_count, size=(type_count, 10))
    source = np.repeat(np.arange(cell_count), rng.multinomial(link_count, sending / sending.sum()))
    partner = partners[types[source], rng.choice(10, link_count, p=np.arange(3, 13) / 75)]
    is_specific = rng.random(link_count) < 0.85
    low = np.where(is_specific, bounds[partner], 0)
    span = np.where(is_specific, bounds[partner + 1], cumulative[-1]) - low
    target, pending = np.zeros(link_count, int), np.arange(link_count)
    for _ in range(100):
        # Rejection sampling; the few links that remain after the last round keep a random length.
        quantiles = low[pending] + span[pending] * rng.random(len(pending))
        target[pending] = (np.searchsorted(cumulative, quantiles, "right") - 1).clip(
            max=cell_count - 1
        )
        squared = np.square(positions[source[pending]] - positions[target[pending]]).sum(axis=1)
        pending = pending[
            squared > 2 * (reach or np.inf) ** 2 * rng.standard_exponential(len(pending))
        ]
    order = rng.permutation(cell_count)
    rank, columns = np.argsort(order), dict(zip("xyz", positions[order].T, strict=True))
    return _build_circuit(types[order], rank[source], rank[target], **(columns if reach else {}))


def _build_circuit(
    types: np.ndarray, source: np.ndarray, target: np.ndarray, **columns: np.ndarray
) -> Circuit:
    return circuit_from_tables(
        pd.DataFrame({"id": np.arange(len(types)), "known_type": types, **columns}),
        pd.DataFrame({"source": source, "target": target}),
        CircuitSettings(truth="known_type"),
        name="simulated circuit",
    )
