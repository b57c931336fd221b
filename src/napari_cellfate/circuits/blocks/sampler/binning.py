"""Bin the distances once, so that a block's likelihood depends only on its counts in each bin."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.spatial import cKDTree

from napari_cellfate.circuits.blocks.inputs import ModelInputs
from napari_cellfate.circuits.graph.circuit import Circuit, decode_pairs
from napari_cellfate.common.jit import jit

BIN_COUNT = 16
SAMPLED_PAIRS = 1_000_000
NEAR_PAIRS_PER_CELL = 200
MIN_NEAR_PAIRS = 2_000_000
MAX_NEAR_PAIRS = 40_000_000
DIGITS = 6


@dataclass(frozen=True, eq=False)
class Bins:
    """Distances in units of `scale`, so that the unit of length changes nothing."""

    scale: float
    edges: np.ndarray
    """The boundaries between bins; the last bin is unbounded."""
    centres: np.ndarray
    """The mean distance of each bin's pairs."""

    def find_indices(self, distances: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.edges * self.scale, distances).astype(np.uint8)


class SparseRows(NamedTuple):
    """Compressed sparse rows: row r has the entries `start[r]` to `start[r + 1]`.

    Each entry is another cell, a feature index, and the value to add to that feature.
    """

    start: np.ndarray
    cell: np.ndarray
    feature: np.ndarray
    value: np.ndarray


class Graph(NamedTuple):
    """The sampler's input. With B bins, features 0 to B count pairs and B to 2B count links.

    A view is one direction of a stratum: a directed stratum has two, outgoing and incoming.
    """

    near: SparseRows
    """The observed pairs. Their `value` is their exposure, or is empty where that is always 1."""
    complete: bool
    """Whether all other pairs were observed too; they are in the last bin, by subtraction."""
    links: SparseRows
    """One row per (view, cell): its links, and negative exposures for its hidden pairs."""
    relation: np.ndarray
    mirror: np.ndarray
    """For each view, the index of the view in the opposite direction."""
    traits: np.ndarray
    """(cells, statistics): see the module `traits`."""
    labels: np.ndarray
    side: np.ndarray
    propensity: np.ndarray
    """(views, cells): each cell's factor in the exposure of its pairs."""
    partner_weight: np.ndarray
    """(views, side codes, cells): the other cell's factor, or 0 if the pair is not in the view."""

    def copy_arrays(self) -> Graph:
        """Return a graph with its own copies of the arrays that a chain modifies."""
        links = self.links
        return self._replace(
            near=self.near._replace(feature=self.near.feature.copy()),
            links=links._replace(feature=links.feature.copy(), value=links.value.copy()),
            traits=self.traits.copy(),
            propensity=self.propensity.copy(),
            partner_weight=self.partner_weight.copy(),
        )


def choose_bins(circuit: Circuit) -> Bins:
    """Choose distance bins that balance links and pairs, with one bin for all distant pairs."""
    single_bin = Bins(1.0, np.empty(0), np.ones(1))
    if not circuit.axes:
        return single_bin
    pairs = _sample_pair_distances(circuit)
    if pairs[0] == pairs[-1]:
        return single_bin
    scale = float(pairs.mean())
    links = np.sort(
        np.concatenate([circuit.compute_distances(r.source, r.target) for r in circuit.relations])
    )
    last_near = len(pairs) - 1
    if circuit.copresence is None:
        max_listed = np.clip(NEAR_PAIRS_PER_CELL * len(circuit), MIN_NEAR_PAIRS, MAX_NEAR_PAIRS)
        last_near = min(
            last_near, int(len(pairs) * max_listed / (len(circuit) * (len(circuit) - 1) / 2))
        )
    # Cells on a lattice tie in distance; an edge just below the tie keeps them all on one side.
    candidates = pairs[: last_near + 1] * (1 - 10.0 ** (1 - DIGITS))
    cumulative = 2 * np.searchsorted(links, candidates) / max(len(links), 1) + np.linspace(
        0, 1, last_near + 1
    )
    # The nearest bins are the narrowest, because there the chance of a link changes most.
    steps = (np.arange(1, BIN_COUNT) / (BIN_COUNT - (last_near < len(pairs) - 1))) ** 1.3
    chosen = candidates[np.searchsorted(cumulative, steps * cumulative[-1])]
    edges = np.unique(_round_significant(chosen[chosen > pairs[0]] / scale))
    bin_index = np.searchsorted(edges * scale, pairs)
    filled = np.unique(bin_index)
    means = np.bincount(bin_index, pairs)[filled] / np.bincount(bin_index)[filled]
    return (
        Bins(scale, edges[filled[1:] - 1], _round_significant(means / scale))
        if len(filled) > 1
        else single_bin
    )


def _round_significant(values: np.ndarray) -> np.ndarray:
    """Round `values` to `DIGITS` decimals in scientific notation."""
    return np.array([float(f"{value:.{DIGITS}e}") for value in values])


def _sample_pair_distances(circuit: Circuit) -> np.ndarray:
    """Return the sorted distances of all observed pairs, or of a sample in a large circuit."""
    cell_count = len(circuit)
    if circuit.copresence is not None:
        return np.sort(circuit.copresence.distance)
    if cell_count * cell_count <= 2 * SAMPLED_PAIRS:
        return np.sort(circuit.compute_distances(*np.triu_indices(cell_count, 1)))
    rng = np.random.default_rng(0)
    source = rng.integers(cell_count, size=SAMPLED_PAIRS)
    target = (source + rng.integers(1, cell_count, SAMPLED_PAIRS)) % cell_count
    return np.sort(circuit.compute_distances(source, target))


def build_binned_graph(inputs: ModelInputs, bins: Bins) -> Graph:
    """Build the sampler's graph, with unit propensities and without traits."""
    circuit, cell_count = inputs.circuit, len(inputs.circuit)
    sources, targets, features, values, mirrors = [], [], [], [], []
    relations: list[int] = []
    for index, (relation, relation_index, _) in enumerate(inputs.strata):
        hidden = decode_pairs(circuit.get_hidden_keys(relation_index))
        source, target = np.r_[relation.source, hidden[0]], np.r_[relation.target, hidden[1]]
        feature = bins.find_indices(circuit.compute_distances(source, target))
        feature[: len(relation.source)] += len(bins.centres)
        out, back = len(relations), len(relations) + relation.directed
        sources += [source + out * cell_count, target + back * cell_count]
        targets += [target, source]
        features += [feature] * 2
        values += [np.r_[relation.weight, -circuit.get_exposures(*hidden)]] * 2
        relations += [index] * (1 + relation.directed)
        mirrors += [back, out][: 1 + relation.directed]
    joined = (np.concatenate(part) for part in (sources, targets, features, values))
    return Graph(
        _list_near_pairs(circuit, bins),
        circuit.copresence is None,
        _build_sparse_rows(len(relations) * cell_count, *joined),
        np.array(relations),
        np.array(mirrors),
        np.empty((cell_count, 0)),
        inputs.labels,
        inputs.sides,
        np.ones((len(relations), cell_count), np.float32),
        np.array([inputs.strata[i].includes[:, inputs.sides] for i in relations], np.float32),
    )


def _list_near_pairs(circuit: Circuit, bins: Bins) -> SparseRows:
    """List the pairs that are not in the last bin, or in a time-lapse all observed pairs."""
    exposure = np.empty(0)
    if (copresence := circuit.copresence) is not None:
        ends = np.array([copresence.source, copresence.target], np.int32)
        feature, exposure = bins.find_indices(copresence.distance), copresence.exposure
    elif len(bins.edges):
        tree = cKDTree(circuit.positions)
        ends = tree.query_pairs(bins.edges[-1] * bins.scale, output_type="ndarray").T.astype(
            np.int32
        )
        parts = np.array_split(ends, 1 + ends.shape[1] // SAMPLED_PAIRS, axis=1)
        feature = np.concatenate(
            [bins.find_indices(circuit.compute_distances(*part)) for part in parts]
        )
    else:
        ends, feature = np.empty((2, 0), np.int32), np.empty(0, np.uint8)
    source, target = np.r_[ends[0], ends[1]], np.r_[ends[1], ends[0]]
    return _build_sparse_rows(
        len(circuit), source, target, np.tile(feature, 2), np.tile(exposure, 2)
    )


def _build_sparse_rows(
    row_count: int, row: np.ndarray, cell: np.ndarray, feature: np.ndarray, value: np.ndarray
) -> SparseRows:
    """Group the entries by `row` into compressed sparse rows."""
    start = np.r_[0, np.cumsum(np.bincount(row, minlength=row_count))]
    order = _sort_by_row(row.astype(np.int32, copy=False), start[:-1].copy())
    sorted_value = value.astype(np.float32)[order[: len(value)]]
    return SparseRows(start, cell.astype(np.uint32)[order], feature[order], sorted_value)


@jit
def _sort_by_row(row: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Return the order that sorts `row`, by a counting sort from each row's `offsets`."""
    order = np.empty(len(row), np.int32)
    for entry in range(len(row)):
        order[offsets[row[entry]]] = entry
        offsets[row[entry]] += 1
    return order
