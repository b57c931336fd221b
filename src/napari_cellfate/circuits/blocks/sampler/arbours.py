"""Each cell's arbour may be centred some way from its soma, and distances run between the centres.

Without this, a cell that reaches further to one side can only be explained by cutting its partners'
types into left and right halves. The offsets have a Student t prior whose scale the data decide;
where there are none it shrinks away. Pairs whose somata lie in the last bin stay in it.
"""

import math
from typing import NamedTuple

import numpy as np

from napari_cellfate.circuits.blocks.sampler.binning import Bins, Graph
from napari_cellfate.circuits.blocks.sampler.compilation import compile_borrowing_callee
from napari_cellfate.circuits.blocks.sampler.grid_gibbs import sample_log_weights
from napari_cellfate.circuits.blocks.sampler.state import Model, State
from napari_cellfate.common.jit import jit

RESOLUTION = 256
"""Steps up to the middle bin. Integer coordinates make each distance exactly symmetric."""
SCALES = np.geomspace(0.005, 0.5, 60) * RESOLUTION
DEGREES_OF_FREEDOM = 4.0
PROPOSAL_COUNT = 4
MAX_STEPS = 2**16


class Space(NamedTuple):
    somata: np.ndarray
    """(cells, 3), in steps."""
    centres: np.ndarray
    axes: int
    bins: np.ndarray
    """The bin of each distance, in whole steps."""
    link_features: np.ndarray
    """Of `Graph.links`, by the distance between somata."""


class Arbours:
    def __init__(self, positions: np.ndarray, bins: Bins, graph: Graph) -> None:
        self.step = bins.scale * bins.centres[len(bins.centres) // 2] / RESOLUTION
        somata = np.zeros((len(positions), 3), np.float32)
        somata[:, : positions.shape[1]] = np.rint((positions - positions.min(axis=0)) / self.step)
        steps = np.arange(min(MAX_STEPS, 2 + bins.edges[-1] * bins.scale // self.step))
        binned = bins.find_indices((steps + 0.5) * self.step)
        self.space = Space(somata, somata.copy(), positions.shape[1], binned, graph.links.feature)
        self.scale = 0.1 * RESOLUTION

    def compute_median_offset(self) -> float:
        """Return the median distance of an arbour centre from its soma, in the positions' unit."""
        return float(
            np.median(np.linalg.norm(self.space.centres - self.space.somata, axis=1)) * self.step
        )

    def _compute_log_prior(self, scales: np.ndarray) -> np.ndarray:
        """Return the log prior of the current offsets under each of `scales`."""
        squared = np.square(self.space.centres - self.space.somata).sum(axis=1, dtype=float)
        axes = self.space.axes
        tails = np.log1p(squared / (DEGREES_OF_FREEDOM * scales[:, None] ** 2)).sum(axis=1)
        return -(DEGREES_OF_FREEDOM + axes) / 2 * tails - axes * len(squared) * np.log(scales)

    def update_centres(
        self, graph: Graph, model: Model, state: State, rng: np.random.Generator
    ) -> None:
        """Move the centres and update the bins of `graph`. `state.counts` is stale afterwards."""
        _sample_centres(graph, model, state, self.space, self.scale, rng)
        _rebin_graph(graph, self.space, state.cell_counts.shape[2] // 2)
        self.scale = float(SCALES[sample_log_weights(self._compute_log_prior(SCALES), rng)])

    def find_pair_bins(
        self, source: np.ndarray, target: np.ndarray, by_somata: np.ndarray, last: int
    ) -> np.ndarray:
        """Return each pair's bin by arbour centres; pairs whose `by_somata` is `last` keep it."""
        steps = np.linalg.norm(self.space.centres[source] - self.space.centres[target], axis=1)
        return np.where(
            by_somata == last, last, self.space.bins.take(steps.astype(int), mode="clip")
        )


@compile_borrowing_callee
def _gather_centres(centres: np.ndarray, others: np.ndarray, out: np.ndarray) -> None:
    """Copy the `centres` of the cells `others` into the columns of `out`."""
    for entry in range(len(others)):
        other = others[entry]
        out[0, entry], out[1, entry], out[2, entry] = (
            centres[other, 0],
            centres[other, 1],
            centres[other, 2],
        )


@compile_borrowing_callee
def _measure_steps(points: np.ndarray, centre: np.ndarray, max_steps: int, out: np.ndarray) -> None:
    """Write the distance of each of `points` from `centre` to `out`, in integer steps."""
    a, b, c, limit = centre[0], centre[1], centre[2], np.float32(max_steps)
    for entry in range(len(out)):
        p, q, r = points[0, entry] - a, points[1, entry] - b, points[2, entry] - c
        out[entry] = np.int32(min(np.sqrt(p * p + q * q + r * r), limit))


@compile_borrowing_callee
def _get_buffer_length(graph: Graph) -> int:
    """Return the buffer length needed for the near pairs and links of any cell in `graph`."""
    length = 0
    for start in (graph.near.start, graph.links.start):
        longest = 0
        for row in range(len(start) - 1):
            longest = max(longest, start[row + 1] - start[row])
        length += longest
    return length * len(graph.relation)


@compile_borrowing_callee
def _list_terms(
    graph: Graph,
    state: State,
    space: Space,
    cell: int,
    others: np.ndarray,
    rows: np.ndarray,
    weights: np.ndarray,
) -> int:
    """List the likelihood terms that depend on the centre of `cell`, and return their number.

    Each has another cell in `others`, the index of its first bin in the flattened (views, slots,
    features) table in `rows`, and a factor in `weights`.
    """
    view_count, slot_count, feature_count = state.cell_counts.shape
    near, links, types, bin_count = graph.near, graph.links, state.types, feature_count // 2
    # An unsigned index needs no check for a negative value.
    count = np.uint64(0)
    for view in range(view_count):
        propensity = graph.propensity[view, cell]
        partner_weights = graph.partner_weight[view, graph.side[cell]]
        for other in near.cell[near.start[cell] : near.start[cell + 1]]:
            others[count], rows[count] = other, (view * slot_count + types[other]) * feature_count
            weights[count] = propensity * partner_weights[other]
            count += np.uint64(partner_weights[other] > 0)
        row = view * len(types) + cell
        for entry in range(links.start[row], links.start[row + 1]):
            feature, other = space.link_features[entry], links.cell[entry]
            others[count], rows[count] = other, (view * slot_count + types[other]) * feature_count
            weights[count] = links.value[entry]
            if feature >= bin_count:
                rows[count] += bin_count
            else:
                weights[count] *= propensity * partner_weights[other]
            count += np.uint64(feature != bin_count - 1 and feature != feature_count - 1)
    return int(np.int64(count))


@jit
def _sample_centres(
    graph: Graph,
    model: Model,
    state: State,
    space: Space,
    scale: float,
    rng: np.random.Generator,
) -> None:
    """Take `PROPOSAL_COUNT` random-walk Metropolis steps for each cell's centre."""
    view_count, slot_count, feature_count = state.cell_counts.shape
    table = np.empty((slot_count, view_count * slot_count * feature_count), np.float32)
    for view in range(view_count):
        log_likelihood = model.log_likelihood[graph.relation[view]]
        for one in range(slot_count):
            for other in range(slot_count):
                point, row = state.points[view, one, other], view * slot_count + other
                for feature in range(feature_count):
                    table[one, row * feature_count + feature] = log_likelihood[point, feature]
    length, binned, centres = _get_buffer_length(graph), space.bins, space.centres
    points, weights = np.empty((3, length), np.float32), np.empty(length, np.float32)
    others, rows = np.empty(length, np.uint32), np.empty(length, np.uint32)
    step_counts, proposal = np.empty(length, np.uint32), np.empty(3, np.float32)
    proposal[:] = 0
    for cell in range(len(centres)):
        entry_count = _list_terms(graph, state, space, cell, others, rows, weights)
        _gather_centres(centres, others[:entry_count], points)
        values, current = table[state.types[cell]], -np.inf
        for attempt in range(1 + PROPOSAL_COUNT):
            # Steps of many sizes serve both wide and narrow arbours.
            step, squared = (attempt > 0) * 2 * scale * math.exp(-2.5 * rng.random()), 0.0
            for axis in range(space.axes):
                proposal[axis] = centres[cell, axis] + np.rint(step * rng.standard_normal())
                squared += (proposal[axis] - space.somata[cell, axis]) ** 2
            _measure_steps(points, proposal, len(binned) - 1, step_counts[:entry_count])
            fit = np.float32(0)
            for entry in range(entry_count):
                fit += weights[entry] * values[rows[entry] + binned[step_counts[entry]]]
            density = fit - (DEGREES_OF_FREEDOM + space.axes) / 2 * math.log1p(
                squared / (DEGREES_OF_FREEDOM * scale**2)
            )
            if density - current > math.log(1 - rng.random()):
                current = float(density)
                for axis in range(3):
                    centres[cell, axis] = proposal[axis]


@jit
def _rebin_graph(graph: Graph, space: Space, bin_count: int) -> None:
    """Recompute the bins of the near pairs and links of `graph` from the arbour centres."""
    near, links, centres = graph.near, graph.links, space.centres
    buffer_length, binned = _get_buffer_length(graph), space.bins
    points, step_counts = (
        np.empty((3, buffer_length), np.float32),
        np.empty(buffer_length, np.uint32),
    )
    for cell in range(len(centres)):
        entries = slice(near.start[cell], near.start[cell + 1])
        features = near.feature[entries]
        _gather_centres(centres, near.cell[entries], points)
        _measure_steps(points, centres[cell], len(binned) - 1, step_counts[: len(features)])
        for entry in range(len(features)):
            features[entry] = binned[step_counts[entry]]
    for row in range(len(links.start) - 1):
        entries = slice(links.start[row], links.start[row + 1])
        features, first = links.feature[entries], space.link_features[entries]
        _gather_centres(centres, links.cell[entries], points)
        _measure_steps(
            points, centres[row % len(centres)], len(binned) - 1, step_counts[: len(features)]
        )
        for entry in range(len(features)):
            if first[entry] != bin_count - 1 and first[entry] != 2 * bin_count - 1:
                features[entry] = binned[step_counts[entry]] + bin_count * (
                    first[entry] >= bin_count
                )
