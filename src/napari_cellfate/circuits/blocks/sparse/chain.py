"""One chain of the sparse sampler.

It starts from k-means on a spectral embedding. During the burn-in it also merges and splits types
wherever that raises the posterior. All cells are resampled at once from the same block statistics,
so the samples approximate the posterior; they are not an exact Gibbs chain.
"""

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import gammaln
from sklearn.metrics import pairwise_distances_argmin

from napari_cellfate.circuits.blocks.gamma_poisson import (
    compute_gamma_evidence,
    estimate_links_per_count,
)
from napari_cellfate.circuits.blocks.mirroring import join_mirror_types
from napari_cellfate.circuits.blocks.sampler.state import count_labels
from napari_cellfate.circuits.blocks.sampler.traits import (
    TraitPrior,
    build_statistics,
    build_trait_table,
    compute_trait_evidence,
    decorrelate_traits,
)
from napari_cellfate.circuits.blocks.settings import MAX_TYPES
from napari_cellfate.circuits.blocks.sparse.blocks import Blocks, count_blocks, sample_types
from napari_cellfate.circuits.blocks.sparse.problem import SparseProblem
from napari_cellfate.common.runner import Runner

ITERATIONS_PER_SWEEP = 5
"""A sweep here counts as this many of `BlockSettings.iterations`."""
CELLS_PER_INITIAL_TYPE, LLOYD_STEPS = 90, 3
MERGE_CANDIDATES, SPLIT_INTERVAL, SPLIT_POWER_STEPS = 2, 4, 6
TOLERANCE = 1e-3
PRIOR_SAMPLE_SIZE = 20_000
MAX_SHAPE = 3.0
"""Of the gamma prior. A narrower prior would let two identical types remain apart at no cost."""


class SparseChain:
    """It has the attributes `samples`, `trace` and `predicted` of `sampler.chain.Chain`."""

    def __init__(self, problem: SparseProblem, index: int) -> None:
        self.problem, settings, circuit = problem, problem.settings, problem.inputs.circuit
        self.rng = np.random.default_rng([settings.seed, index])
        self.max_types = settings.types or MAX_TYPES
        self.sweep_count, self.sweep_index = max(4, settings.iterations // ITERATIONS_PER_SWEEP), 0
        self.samples: list[np.ndarray] = []
        self.trace: list[tuple[int, float, int]] = []
        self.predicted = np.zeros((len(circuit.hidden), len(circuit.relations)))
        self.prior = np.full((len(problem.mirror), 2), 0.3)
        """The shape and the rate of each view's gamma prior."""
        self.trait_prior = TraitPrior(problem.traits.shape[1])
        self.statistics = build_statistics(problem.traits, problem.profiles)
        self.types = self._cluster_embedding()

    def run_until(self, until: int, runner: Runner) -> SparseChain:
        """Run the sweeps up to the equivalent of iteration `until`."""
        problem, iterations = self.problem, self.problem.settings.iterations
        while self.sweep_index < until * self.sweep_count // iterations:
            runner.check()
            self.sweep_index += 1
            is_searching = (
                2 < self.sweep_index <= self.sweep_count * 2 // 3 and problem.settings.split_merge
            )
            if (
                is_searching
                and self.sweep_index % SPLIT_INTERVAL == 0
                and problem.inputs.sides.any()
            ):
                self.types = join_mirror_types(problem.inputs, self.types)
            blocks = count_blocks(problem, self.types, self.types)
            self._update_priors(blocks)
            if is_searching:
                is_split = self.sweep_index % SPLIT_INTERVAL == 1
                types = self._split_types(blocks) if is_split else self._merge_types(blocks)
                if types.max() != self.types.max():
                    self.types, blocks = types, count_blocks(problem, types, types)
            self._record_state(blocks, self.sweep_index * iterations // self.sweep_count)
            if is_searching and self._has_converged():
                self.sweep_index = self.sweep_count * 3 // 4
            runner.check()
            if self.sweep_index < self.sweep_count:
                table = build_trait_table(
                    self._sum_traits(self.types), self.trait_prior.values, False, self.rng
                )
                traits = self.statistics, table
                self.types = _renumber_types(
                    sample_types(problem, self.types, blocks, self.prior, traits, self.rng)
                )
        return self

    def _has_converged(self) -> bool:
        """Return whether the last cycle of merges and a split gained almost nothing."""
        scores = [row[1] for row in self.trace]
        return len(scores) > 2 * SPLIT_INTERVAL and (
            scores[-1] - scores[-1 - SPLIT_INTERVAL] < TOLERANCE * (scores[-1] - scores[0])
        )

    def _cluster_embedding(self) -> np.ndarray:
        points = self.problem.embedding
        available = self.max_types // 2 if self.max_types == MAX_TYPES else self.max_types
        count = np.clip(len(points) // CELLS_PER_INITIAL_TYPE + 16, 1, min(available, len(points)))
        centres = points[self.rng.choice(len(points), count, replace=False)]
        for _ in range(LLOYD_STEPS):
            types = _renumber_types(pairwise_distances_argmin(points, centres))
            centres = (
                _build_membership(types) @ points / np.bincount(types)[:, None].astype(np.float32)
            )
        return _renumber_types(self.problem.inputs.constrain_types(types, self.max_types))

    def _sum_traits(self, groups: np.ndarray) -> np.ndarray:
        return _build_membership(groups) @ self.statistics

    def _update_priors(self, blocks: Blocks) -> None:
        """Fit the gamma priors by maximum marginal likelihood, and sample the traits' priors."""
        for view in np.flatnonzero(np.arange(len(self.prior)) <= self.problem.mirror):
            counts, exposures = blocks.counts[view].ravel(), blocks.exposures[view].ravel()
            rows = self.rng.choice(len(counts), min(len(counts), PRIOR_SAMPLE_SIZE), replace=False)
            data = counts[rows].astype(float), exposures[rows].astype(float)
            fitted = minimize(
                lambda logs, *data: -compute_gamma_evidence(*data, *np.exp(logs)).mean(),
                np.log(self.prior[view]),
                data,
                bounds=[(-6, np.log(MAX_SHAPE))] * 2,
                options={"maxiter": 10},
            )
            self.prior[[view, self.problem.mirror[view]]] = np.exp(fitted.x)
        traits = decorrelate_traits(self.problem.traits, self.types)
        self.statistics = build_statistics(traits, self.problem.profiles)
        self.trait_prior.sample_values(self._sum_traits(self.types), self.rng)

    def _score_rows(
        self, counts: np.ndarray, exposures: np.ndarray, trait_sums: np.ndarray, sizes: np.ndarray
    ) -> np.ndarray:
        """Return the terms of the log posterior that involve each group of cells."""
        scores, trait_prior = gammaln(sizes.clip(1)), self.trait_prior.values
        for view, (shape, rate) in enumerate(self.prior):
            # Most blocks have no link, and those need no gamma function.
            scores -= shape * np.log1p(exposures[view] / np.float32(rate)).sum(axis=1, dtype=float)
            rows, columns = np.nonzero(counts[view])
            linked, exposed = (
                part[view, rows, columns].astype(float) for part in (counts, exposures)
            )
            terms = gammaln(linked + shape) - gammaln(shape) - linked * np.log(exposed + rate)
            scores += np.bincount(rows, terms, len(scores))
        return scores + [compute_trait_evidence(row[None], trait_prior) for row in trait_sums]

    def _merge_types(self, blocks: Blocks) -> np.ndarray:
        """Merge disjoint pairs of types with similar partners, where that raises the posterior."""
        types, sizes, sums = self.types, np.bincount(self.types), self._sum_traits(self.types)
        counts, exposures, _ = blocks
        profiles = np.sqrt(np.concatenate(counts, axis=1))
        profiles /= np.linalg.norm(profiles, axis=1, keepdims=True).clip(1e-9)
        similarity = profiles @ profiles.T * self.rng.uniform(0.95, 1, (len(sizes),) * 2)
        np.fill_diagonal(similarity, -1)
        label, label_count = count_labels(self.problem.inputs.labels, types, len(sizes))
        apart, proposals = self._score_rows(counts, exposures, sums, sizes), []
        for others in np.argsort(-similarity, axis=1)[:, : min(MERGE_CANDIDATES, len(sizes) - 1)].T:
            merged = (
                counts + counts[:, others],
                exposures + exposures[:, others],
                sums + sums[others],
            )
            odds = self._score_rows(*merged, sizes + sizes[others]) - apart - apart[others]
            is_allowed = (label == label[others]) | (label_count * label_count[others] == 0)
            proposals += [
                (odds[one], one, others[one]) for one in np.flatnonzero(is_allowed & (odds > 0))
            ]
        destination, is_free = np.arange(len(sizes)), np.ones(len(sizes), bool)
        for _, one, other in sorted(proposals, reverse=True):
            if is_free[one] and is_free[other]:
                destination[other], is_free[[one, other]] = one, False
        return _renumber_types(destination[types])

    def _split_types(self, blocks: Blocks) -> np.ndarray:
        """Split types along the first principal axis of their cells' partner counts."""
        types, sizes, links = self.types, np.bincount(self.types), self.problem.links
        view, cell = np.divmod(np.arange(links.shape[0]), len(types))
        block_rows = np.repeat(
            ((view * len(sizes) + types[cell]) * len(sizes)).astype(np.int32), np.diff(links.indptr)
        )
        by_block = sparse.csr_array(
            (links.data, block_rows + types[links.indices].astype(np.int32), links.indptr),
            (links.shape[0], blocks.counts.size),
        )
        degrees = np.bincount(cell, links.sum(axis=1)) + 1
        scale, scores = 1 / (blocks.counts.ravel() + 3), self.rng.standard_normal(len(types))
        for _ in range(SPLIT_POWER_STEPS):
            scores = (
                np.bincount(cell, by_block @ (scale * (scores[cell].astype(np.float32) @ by_block)))
                / degrees
            )
            scores -= (np.bincount(types, degrees * scores) / np.bincount(types, degrees))[types]
            scores /= np.sqrt(np.bincount(types, scores**2) + 1e-30)[types]
        # One step of 2-means moves the cut between groups of unequal size.
        halves = _renumber_types(2 * types + (scores > 0))
        cuts = (
            np.bincount(types, (np.bincount(halves, scores) / np.bincount(halves) ** 2)[halves]) / 2
        )
        is_upper = scores > cuts[types]
        keys, halves = np.unique(2 * types + is_upper, return_inverse=True)
        apart = self._score_rows(
            *count_blocks(self.problem, halves, types)[:2],
            self._sum_traits(halves),
            np.bincount(halves),
        )
        whole = self._score_rows(blocks.counts, blocks.exposures, self._sum_traits(types), sizes)
        odds = np.bincount(keys // 2, apart) - whole
        is_accepted = (odds > 0) & (np.argsort(np.argsort(-odds)) < self.max_types - len(sizes))
        return _renumber_types(2 * types + (is_upper & is_accepted[types]))

    def _record_state(self, blocks: Blocks, iteration: int) -> None:
        types, sizes = self.types, np.bincount(self.types)
        sums = self._sum_traits(types)
        rows = self._score_rows(blocks.counts, blocks.exposures, sums, sizes).sum()
        # The rows count each block twice, and the other terms once.
        others = gammaln(sizes).sum() + compute_trait_evidence(sums, self.trait_prior.values)
        self.trace.append((iteration, float(rows + others) / 2, len(sizes)))
        if self.sweep_index > self.sweep_count * 3 // 4:
            self.samples.append(types.astype(np.uint16))
            if len(self.predicted):
                self._accumulate_predictions(blocks)

    def _accumulate_predictions(self, blocks: Blocks) -> None:
        problem, circuit = self.problem, self.problem.inputs.circuit

        def compute_means(relation: int, source: np.ndarray, target: np.ndarray) -> np.ndarray:
            means, block = np.zeros(len(source)), (self.types[source], self.types[target])
            for index, stratum in enumerate(problem.inputs.strata):
                if stratum.relation_index == relation:
                    view = np.searchsorted(problem.stratum, index)
                    shape, rate = self.prior[view]
                    means += (
                        problem.propensity[view, source]
                        * problem.propensity[problem.mirror[view], target]
                        * problem.kernels[index, problem.region[source], problem.region[target]]
                        * (blocks.counts[view][block] + shape)
                        / (blocks.exposures[view][block] + rate)
                    )
            return means

        for index, relation in enumerate(circuit.relations):
            rows = slice(None, None, 1 + len(relation.source) // PRIOR_SAMPLE_SIZE)
            link_means = compute_means(index, relation.source[rows], relation.target[rows])
            factor = (
                estimate_links_per_count(relation.weight[rows], link_means)
                if problem.inputs.weighted[index]
                else 1
            )
            means = compute_means(index, circuit.hidden.source, circuit.hidden.target)
            self.predicted[:, index] -= np.expm1(-factor * means)


def _renumber_types(types: np.ndarray) -> np.ndarray:
    """Renumber `types` consecutively from 0."""
    return (np.cumsum(np.bincount(types) > 0) - 1)[types]


def _build_membership(groups: np.ndarray) -> sparse.csr_array:
    """Return the (groups, cells) indicator matrix."""
    return sparse.csr_array((np.ones(len(groups), np.float32), (groups, np.arange(len(groups)))))
