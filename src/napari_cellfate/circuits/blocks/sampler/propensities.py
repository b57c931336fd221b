"""Per-cell sending and receiving propensities, and the latent counts of unweighted links.

A pair's Poisson mean is its block's curve times the propensities of its two cells. A propensity is
proportional to the cell's degree whatever its type (Karrer and Newman 2011), so no type is needed
to explain a degree. An unweighted link is a latent count of at least 1, which lets the link
probability of two highly connected cells saturate (Peixoto 2020).
"""

import numpy as np
import pandas as pd

from napari_cellfate.circuits.blocks.inputs import ModelInputs
from napari_cellfate.circuits.blocks.sampler.binning import Graph
from napari_cellfate.circuits.blocks.sampler.state import Model, State, gather_counts
from napari_cellfate.common.jit import jit

PSEUDOCOUNT = 0.5
"""Added to each degree, so that a cell without links can still have one predicted."""


class Propensities:
    """Updates the propensities and the latent counts of any copy of one graph, in place."""

    def __init__(self, inputs: ModelInputs, graph: Graph, pooled_state: State) -> None:
        """`graph` has unit propensities, and `pooled_state` has all its cells in one type."""
        cell_count, links = len(graph.side), graph.links
        self._bin_count = pooled_state.counts.shape[3] // 2
        relation = np.array([stratum.relation_index for stratum in inputs.strata])[graph.relation]
        is_incoming = np.arange(len(relation)) > graph.mirror
        self._direction = np.unique(2 * relation + is_incoming, return_inverse=True)[1]
        """Of each view. The two sides' strata of a relation share their propensities."""
        self._includes = graph.partner_weight > 0

        entries = np.flatnonzero(links.feature >= self._bin_count)
        view, cell = np.divmod(np.searchsorted(links.start, entries, "right") - 1, cell_count)
        row, mirror_row = (
            view * cell_count + cell,
            graph.mirror[view] * cell_count + links.cell[entries],
        )
        order = np.lexsort((np.maximum(row, mirror_row), np.minimum(row, mirror_row)))
        self._entries = entries[order].reshape(-1, 2).T
        """(2, links): the two entries of `graph.links` that hold each link."""
        self._view, self._source = view[order[::2]], cell[order[::2]]
        self._relation = relation[self._view]
        self._is_latent = ~np.array(inputs.weighted)[self._relation]

        pairs, counts = np.split(pooled_state.counts, 2, axis=3)
        rates = (counts + 1e-9) / (pairs + 1e-9)
        observed, self._baseline = self._sum_degrees(graph, pooled_state, rates)
        self._observed, self.degrees = observed, observed / self._baseline
        """(directions, cells): each degree relative to that expected from position alone."""
        self._set_values(graph, (observed + PSEUDOCOUNT) / self._baseline)

    def update_values(
        self, graph: Graph, model: Model, state: State, rng: np.random.Generator, refit: bool
    ) -> None:
        """Sample the latent counts and, if `refit`, estimate the propensities given the types.

        `state.counts` is stale afterwards.
        """
        rates, exposures = self._get_link_rates(graph, model, state)
        means = (rates * exposures)[self._is_latent]
        # Given a first event at a truncated exponential time, the later events are Poisson.
        remaining = means + np.log1p(rng.random(len(means)) * np.expm1(-means))
        graph.links.value[self._entries[:, self._is_latent]] = 1 + rng.poisson(remaining.clip(0))
        if not refit:
            return
        block_rates = model.means[graph.relation[:, None, None], state.points]
        observed, expected = self._sum_degrees(graph, state, block_rates)
        # Within a type the estimates allow for its own reach, which matters at the tissue's edge.
        # Their sum is that of the degrees, so that merging two types needs no rescaling.
        values = (observed + PSEUDOCOUNT) / expected
        for row, degrees in zip(values, (observed + PSEUDOCOUNT) / self._baseline, strict=True):
            row *= (
                np.bincount(state.types, degrees)[state.types]
                / np.bincount(state.types, row)[state.types]
            )
        self._set_values(graph, values)

    def compute_score(self, graph: Graph, model: Model, state: State) -> float:
        """Return the terms that turn the evidence of the counts into that of the observed links."""
        rates, exposures = self._get_link_rates(graph, model, state)
        counts, means = graph.links.value[self._entries[0]], rates * exposures
        latent = np.log(-np.expm1(-means)) + means - counts * np.log(rates)
        return float(np.where(self._is_latent, latent, counts * np.log(exposures)).sum())

    def measure_saturation(self, graph: Graph) -> float:
        """Return the mean latent count of the unweighted links, or 1 if there are none."""
        return float(np.r_[graph.links.value[self._entries[0, self._is_latent]], 1].mean())

    def estimate_penalty(self, graph: Graph, state: State) -> float:
        """Return how far the score falls if the propensities are integrated out, not maximised.

        This is the Laplace approximation under a log-normal prior within each type.
        """
        logs = np.log(graph.propensity[np.unique(self._direction, return_index=True)[1]])
        variances = pd.DataFrame(logs.T).groupby(state.types).transform("var").fillna(0).to_numpy()
        return float(np.log(np.maximum(self._observed * variances.T, 1)).sum() + logs.size) / 2

    def get_weighted_links(
        self, graph: Graph, model: Model, state: State, relation: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the count and the fitted mean of each link of the circuit's `relation`."""
        means, mask = (
            np.prod(self._get_link_rates(graph, model, state), axis=0),
            self._relation == relation,
        )
        return graph.links.value[self._entries[0, mask]], means[mask]

    def _get_link_rates(
        self, graph: Graph, model: Model, state: State
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each link's value of its block's curve, and the product of its propensities."""
        view, source, target = self._view, self._source, graph.links.cell[self._entries[0]]
        points = state.points[view, state.types[source], state.types[target]]
        bins = graph.links.feature[self._entries[0]] - self._bin_count
        exposures = graph.propensity[view, source] * graph.propensity[graph.mirror[view], target]
        return model.means[graph.relation[view], points, bins], exposures

    def _sum_degrees(self, graph: Graph, state: State, rates: np.ndarray) -> np.ndarray:
        """Return the (2, directions, cells) observed degrees, and those expected per propensity."""
        by_view = _sum_view_degrees(graph, state, rates.astype(np.float32))
        sums = np.zeros((2, self._direction.max() + 1, len(graph.side)))
        for view, direction in enumerate(self._direction):
            sums[:, direction] += by_view[:, view]
        # A cell that is far from all others would get an unbounded propensity.
        means = np.array([np.bincount(state.types, row)[state.types] for row in sums[1]])
        sums[1] = np.maximum(sums[1], 0.1 * means / state.sizes[state.types] + 1e-9)
        return sums

    def _set_values(self, graph: Graph, values: np.ndarray) -> None:
        graph.propensity[:] = (values / values.mean(axis=1, keepdims=True))[self._direction]
        graph.partner_weight[:] = self._includes * graph.propensity[graph.mirror, None]


@jit
def _sum_view_degrees(graph: Graph, state: State, rates: np.ndarray) -> np.ndarray:
    """Return the (2, views, cells) observed and expected degrees, under the blocks' `rates`."""
    view_count, slot_count, _, bin_count = rates.shape
    sums, counts = np.zeros((2, view_count, len(state.types))), state.cell_counts
    for cell in range(len(state.types)):
        gather_counts(graph, state, cell)
        for view in range(view_count):
            observed, expected, type_rates = (
                np.float32(0),
                np.float32(0),
                rates[view, state.types[cell]],
            )
            for other in range(slot_count):
                for index in range(bin_count):
                    observed += counts[view, other, bin_count + index]
                    expected += counts[view, other, index] * type_rates[other, index]
            sums[0, view, cell], sums[1, view, cell] = (
                observed,
                expected / graph.propensity[view, cell],
            )
    return sums
