"""One Markov chain over types, block parameters and hyperparameters."""

from copy import deepcopy

import numpy as np
from scipy.special import gammaln

from napari_cellfate.circuits.blocks.gamma_poisson import estimate_links_per_count
from napari_cellfate.circuits.blocks.mirroring import join_mirror_types
from napari_cellfate.circuits.blocks.sampler.arbours import Arbours
from napari_cellfate.circuits.blocks.sampler.gibbs import sweep_cells, update_blocks
from napari_cellfate.circuits.blocks.sampler.grid_gibbs import sample_log_weights
from napari_cellfate.circuits.blocks.sampler.initialisation import (
    cluster_few_types,
    cluster_many_types,
)
from napari_cellfate.circuits.blocks.sampler.problem import Problem
from napari_cellfate.circuits.blocks.sampler.search import search_partitions
from napari_cellfate.circuits.blocks.sampler.split_merge import propose_splits_and_merges
from napari_cellfate.circuits.blocks.sampler.state import (
    Model,
    State,
    create_state,
    recount_blocks,
    with_slots,
)
from napari_cellfate.circuits.blocks.sampler.traits import (
    TraitPrior,
    build_statistics,
    compute_trait_evidence,
    decorrelate_traits,
)
from napari_cellfate.common.runner import Runner

FEW_TYPES, MANY_TYPES = (2, 3, 4, 6, 9), 64
MIN_ITERATIONS_FOR_COMPETITOR = 16
PILOT_SWEEPS = 4
AUXILIARY_TYPES = 10
PROPOSAL_COUNT = 5
SAMPLE_COUNT = 25
CELL_PARAMETER_INTERVAL = 4
HYPERPARAMETER_INTERVAL, SETTLED_HYPERPARAMETER_INTERVAL = 2, 4
"""Iterations between updates, during the burn-in and after it."""
STABLE_CELL_INTERVAL, MIN_CHANGE_RATE = 4, 0.01
"""A cell that changes type at a lower rate is resampled only once in this many iterations."""
CHANGE_RATE_DECAY = 0.3
CONCENTRATIONS = np.geomspace(0.05, 200, 40)
MIN_RICH_TYPES = max(FEW_TYPES) + 1
"""If a pilot finds more types than any start from few types has, those starts are not tried."""
MIN_CELLS_FOR_PILOT_START = 5_000
SHARPENING = ((3 / 16, 0.5), (9 / 32, 0.7))
"""In a rich circuit, the temperature until each fraction of the iterations.

Below 1 it splits more types than the posterior would. Merging the surplus afterwards is easy,
whereas splitting is not once the arbour centres have adapted to a merged type.
"""


def start_chain(problem: Problem, index: int, runner: Runner) -> Chain:
    """Start the chain with this `index`, with a competitor unless the pilot found many types."""
    chain = Chain(problem, index, runner)
    if not chain.is_rich and problem.settings.iterations >= MIN_ITERATIONS_FOR_COMPETITOR:
        chain.competitor = Chain(problem, index, runner, few=True)
    return chain


class Chain:
    """A chain that starts from many types, which suits a dense circuit, or from `few`.

    A `competitor` runs beside it for a quarter of the iterations. Then only the one with the
    higher score continues.
    """

    def __init__(self, problem: Problem, index: int, runner: Runner, few: bool = False) -> None:
        self.problem, self.settings = problem, problem.settings
        self.rng = np.random.default_rng([self.settings.seed, index, few])
        self.curves = deepcopy(problem.curves)
        self.trait_prior = TraitPrior(problem.traits.shape[1])
        self.concentration, self.max_types = 1.0, float(self.settings.types or np.inf)
        self.iteration = 0
        self.samples: list[np.ndarray] = []
        """Each cell's type, at the iterations that end the trace."""
        self.trace: list[tuple[int, float, int]] = []
        """Iteration, log posterior (up to a constant) and number of types."""
        circuit = problem.inputs.circuit
        self.predicted = np.zeros((len(circuit.hidden), len(circuit.relations)))
        """The link probabilities of the hidden pairs, summed over the samples."""
        self.graph, self.arbours = problem.graph.copy_arrays(), None
        if self.settings.arbours and len(problem.bins.edges) and circuit.copresence is None:
            self.arbours = Arbours(circuit.positions, problem.bins, problem.graph)
        pilot_types = problem.pilot_types
        self.is_rich = pilot_types is not None and pilot_types.max() + 1 >= MIN_RICH_TYPES
        self.temperature = self._get_temperature()
        self.model = self._build_model()
        self.competitor: Chain | None = None
        self.change_rates = np.ones(len(circuit))
        """Each cell's highest recent probability of changing type, which decays with each draw."""
        self._initialise_state(few, runner)

    @property
    def saturation(self) -> float:
        """The mean latent count of an unweighted link, which is 1 without propensities."""
        propensities = self.problem.propensities
        return propensities.measure_saturation(self.graph) if propensities else 1.0

    def estimate_evidence(self) -> float:
        """Return the last score, made comparable between models with and without propensities."""
        score, propensities = self.trace[-1][1], self.problem.propensities
        if propensities is None:
            return score
        end = 3 * self.problem.traits.shape[1]
        start = end - 3 * len(propensities.degrees)
        # The degrees are not data beside the links, so their terms as traits are removed.
        sums, prior = self.state.trait_sums[:, start:end].copy(), self.model.trait_prior[start:]
        return (
            score
            - compute_trait_evidence(sums, prior)
            - propensities.estimate_penalty(self.graph, self.state)
        )

    def _get_temperature(self) -> float:
        progress = self.iteration / self.settings.iterations
        # Known classes already give a fine start.
        is_sharpened = self.is_rich and self.settings.split_merge and self.graph.labels.max() < 0
        if self.settings.temperature > 1 or not is_sharpened:
            return self.settings.temperature ** max(0, 1 - 4 * progress)
        return next((temperature for end, temperature in SHARPENING if progress < end), 1.0)

    def _initialise_state(self, few: bool, runner: Runner) -> None:
        """Start from many types or, if `few`, from the best of `FEW_TYPES` after pilot sweeps."""
        cell_count, feature_count, best = (
            len(self.graph.traits),
            2 * len(self.problem.bins.centres),
            -np.inf,
        )
        counts = FEW_TYPES if few else [min(MANY_TYPES, 2 + cell_count // 6)]
        for count in map(int, np.unique(np.minimum(counts, min(self.max_types, cell_count)))):
            types = (cluster_few_types if few else cluster_many_types)(
                self.problem.embedding, count, self.rng
            )
            if not few and len(self.graph.links.cell) >= cell_count * MANY_TYPES:
                # With so many links random types soon differ, and they favour no region.
                types = self.rng.permutation(cell_count) % count
            if not few and cell_count > MIN_CELLS_FOR_PILOT_START and self.is_rich:
                assert self.problem.pilot_types is not None
                types = self.problem.pilot_types
            types = self.problem.inputs.constrain_types(types, self.max_types)
            state = create_state(self.graph, types, types.max() + 1, feature_count)
            for sweep_index in range(1 + few * PILOT_SWEEPS):
                runner.check()
                if sweep_index:
                    sweep_cells(self.graph, self.model, state, np.arange(cell_count), self.rng)
                evidence = update_blocks(self.graph, self.model, state, state.sizes > 0, self.rng)[
                    2
                ]
            if (score := self._compute_score(state, evidence)) > best:
                best, self.state = (
                    score,
                    with_slots(state, _choose_slot_count(len(np.unique(state.types)))),
                )

    def run_until(self, until: int, runner: Runner) -> Chain:
        """Run up to iteration `until`, and return this chain or its higher-scoring competitor."""
        while self.iteration < until:
            runner.check()
            self.run_iteration()
            if self.competitor:
                self.competitor.run_iteration()
                if self.iteration == self.settings.iterations // 4:
                    competitor, self.competitor = self.competitor, None
                    if competitor.trace[-1][1] > self.trace[-1][1]:
                        return competitor.run_until(until, runner)
        return self

    def run_iteration(self) -> None:
        """Run one iteration. Samples are kept in the second half of the chain."""
        graph, total = self.graph, self.settings.iterations
        settling, searching = self.iteration < total // 16, self.iteration < total * 3 // 8
        burning, scored = (
            self.iteration < total // 2,
            (total - self.iteration - 1) % max(1, total // (2 * SAMPLE_COUNT)) == 0,
        )

        if self.iteration in (total // 8, total // 4) and self.iteration and graph.side.any():
            self._join_mirror_types()
        self._sweep_cells(adapt=burning)
        renewed = np.zeros(len(self.state.sizes), bool)
        if self.iteration % CELL_PARAMETER_INTERVAL == 0:
            renewed |= self._update_cell_parameters(adapt=burning)
        if self.settings.split_merge and searching and not settling:
            changed = search_partitions(graph, self.model, self.state, self.rng)
            self.change_rates[changed[self.state.types]] += MIN_CHANGE_RATE
            renewed |= changed
        elif self.settings.split_merge and not settling:
            renewed |= propose_splits_and_merges(
                graph, self.model, self.state, PROPOSAL_COUNT, self.rng
            )
        blocks, counts, evidence = update_blocks(
            graph, self.model, self.state, renewed | scored, self.rng
        )
        sizes = self.state.sizes[self.state.sizes > 0]
        self.iteration += 1
        if scored:
            self._record_iteration(evidence, sizes, keep=not burning)
        interval = HYPERPARAMETER_INTERVAL if burning else SETTLED_HYPERPARAMETER_INTERVAL
        if settling or self.iteration % interval == 0:
            # Priors fitted to the initial, nearly random types would keep them indistinguishable.
            if not settling:
                self._update_priors(blocks, sizes)
            for index, curves in enumerate(self.curves):
                curves.update_shared(blocks[index], counts[index], self.temperature, self.rng)
            self.temperature = self._get_temperature()
            self.model = self._build_model()
        # Resizing depends on the state and is not reversible, so it is avoided after burn-in.
        slots, required_slots = len(self.state.sizes), _choose_slot_count(len(sizes))
        if required_slots != slots and (burning or slots - len(sizes) < 3):
            self.state = with_slots(self.state, required_slots)

    def _sweep_cells(self, adapt: bool) -> None:
        """Resample the unstable cells and, in rotation, some of the stable ones.

        Only if `adapt` are the `change_rates` updated. After the burn-in, the choice of cells is
        thus independent of the state, which preserves the posterior.
        """
        rates = self.change_rates
        is_due = (np.arange(len(rates)) + self.iteration) % STABLE_CELL_INTERVAL == 0
        cells = np.flatnonzero(is_due | (rates >= MIN_CHANGE_RATE))
        probabilities = sweep_cells(self.graph, self.model, self.state, cells, self.rng)
        if adapt:
            rates[cells] = np.maximum(probabilities, CHANGE_RATE_DECAY * rates[cells])

    def _join_mirror_types(self) -> None:
        types = np.unique(self.state.types, return_inverse=True)[1]
        types, shape = join_mirror_types(self.problem.inputs, types), self.state.cell_counts.shape
        self.state = create_state(self.graph, types, *shape[1:])
        update_blocks(self.graph, self.model, self.state, self.state.sizes > 0, self.rng)

    def _update_cell_parameters(self, adapt: bool) -> bool:
        """Sample the arbour centres and latent counts, and return whether all blocks are stale.

        If `adapt`, which only the burn-in allows, the propensities and the decorrelation of the
        traits are also estimated from the current types.
        """
        graph, state, problem = self.graph, self.state, self.problem
        if self.arbours:
            self.arbours.update_centres(graph, self.model, state, self.rng)
        if problem.propensities:
            problem.propensities.update_values(graph, self.model, state, self.rng, adapt)
        if adapt and problem.traits.shape[1] > 1:
            traits, width = (
                decorrelate_traits(problem.traits, state.types),
                3 * problem.traits.shape[1],
            )
            graph.traits[:] = build_statistics(traits, graph.traits[:, width:])
        recount_blocks(graph, state)
        return adapt and problem.propensities is not None

    def _compute_score(self, state: State, evidence: float) -> float:
        """Return the log posterior given the arbour centres, up to a constant."""
        partition = self._compute_partition_prior(
            state.sizes[state.sizes > 0], np.array([self.concentration])
        )
        score = (
            evidence
            + partition[0]
            + compute_trait_evidence(state.trait_sums, self.model.trait_prior)
        )
        if propensities := self.problem.propensities:
            score += propensities.compute_score(self.graph, self.model, state)
        return float(score + sum(curves.compute_score() for curves in self.curves))

    def _record_iteration(self, evidence: float, sizes: np.ndarray, keep: bool) -> None:
        self.trace.append((self.iteration, self._compute_score(self.state, evidence), len(sizes)))
        if keep:
            index = (np.cumsum(self.state.sizes > 0) - 1).astype(np.uint16)
            self.samples.append(index[self.state.types])
            if len(self.predicted):
                self._accumulate_predictions()

    def _accumulate_predictions(self) -> None:
        inputs, graph, propensities = self.problem.inputs, self.graph, self.problem.propensities
        source, target = inputs.circuit.hidden.source, inputs.circuit.hidden.target
        bins, exposure = self.problem.hidden
        if self.arbours:
            bins = self.arbours.find_pair_bins(source, target, bins, len(self.problem.bins.edges))
        ends = self.state.types[source], self.state.types[target]
        log_absence = np.zeros(self.predicted.shape)
        for index, (_, relation, _) in enumerate(inputs.strata):
            view = np.searchsorted(graph.relation, index)
            # Multiplying the two propensities first keeps an undirected pair exactly symmetric.
            weights = (
                graph.propensity[view, source]
                * graph.partner_weight[view, graph.side[source], target]
            )
            terms = self.model.log_likelihood[index, self.state.points[view][ends], bins]
            log_absence[:, relation] += exposure * weights * terms
        for relation in np.flatnonzero(inputs.weighted).tolist() if propensities else ():
            assert propensities is not None
            log_absence[:, relation] *= estimate_links_per_count(
                *propensities.get_weighted_links(graph, self.model, self.state, relation)
            )
        self.predicted -= np.expm1(log_absence)

    def _update_priors(self, blocks: np.ndarray, sizes: np.ndarray) -> None:
        for curves, used in zip(self.curves, blocks, strict=True):
            curves.update_priors(used, self.rng)
        chosen = sample_log_weights(self._compute_partition_prior(sizes, CONCENTRATIONS), self.rng)
        self.concentration = float(CONCENTRATIONS[chosen])
        self.trait_prior.sample_values(self.state.trait_sums[self.state.sizes > 0], self.rng)

    def _compute_partition_prior(self, sizes: np.ndarray, concentration: np.ndarray) -> np.ndarray:
        """Return the log prior of a partition with these `sizes`, for each `concentration`."""
        pseudocount = concentration[:, None] / self.max_types
        founding = np.log(concentration[:, None] * (1 - np.arange(len(sizes)) / self.max_types))
        joining = gammaln(sizes + pseudocount) - gammaln(1 + pseudocount)
        return (
            (founding + joining).sum(axis=1)
            + gammaln(concentration)
            - gammaln(concentration + sizes.sum())
        )

    def _build_model(self) -> Model:
        log_prior = np.array([curves.compute_log_prior() for curves in self.curves])
        table = (
            np.array([c.compute_log_likelihood(c.get_parameters()) for c in self.curves])
            / self.temperature
        )
        pair, link = np.split(table, 2, axis=2)
        return Model(
            table,
            np.ascontiguousarray(table.transpose(0, 2, 1)),
            np.exp(np.concatenate((pair, pair + link), axis=2)),
            np.array([c.compute_means(c.get_parameters()) for c in self.curves]),
            log_prior,
            np.array([len(axis.values) for axis in self.curves[0].axes]),
            self.trait_prior.values,
            self.concentration,
            self.max_types,
        )


def _choose_slot_count(type_count: int) -> int:
    """Return a slot count for `type_count` and the auxiliary types, as a multiple of 8."""
    return -(-(type_count + AUXILIARY_TYPES) // 8) * 8
