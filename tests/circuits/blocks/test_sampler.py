"""The sampler's kernels against posteriors that are enumerated pair by pair."""

from collections import Counter
from dataclasses import replace
from itertools import combinations_with_replacement, permutations, product

import numba
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import gammaln, logsumexp, softmax

from napari_cellfate.circuits.blocks.inputs import ModelInputs
from napari_cellfate.circuits.blocks.preparation.annotations import read_annotations
from napari_cellfate.circuits.blocks.preparation.weights import apply_powers
from napari_cellfate.circuits.blocks.sampler.arbours import DEGREES_OF_FREEDOM, RESOLUTION, Arbours
from napari_cellfate.circuits.blocks.sampler.binning import Bins, build_binned_graph
from napari_cellfate.circuits.blocks.sampler.chain import (
    MIN_CHANGE_RATE,
    STABLE_CELL_INTERVAL,
    Chain,
)
from napari_cellfate.circuits.blocks.sampler.gibbs import sweep_cells, update_blocks
from napari_cellfate.circuits.blocks.sampler.link_functions import (
    COUNT_LIKELIHOODS,
    Curves,
    compute_link_mean,
)
from napari_cellfate.circuits.blocks.sampler.problem import Problem, choose_likelihood
from napari_cellfate.circuits.blocks.sampler.split_merge import propose_splits_and_merges
from napari_cellfate.circuits.blocks.sampler.state import create_state, recount_blocks, with_slots
from napari_cellfate.circuits.blocks.sampler.vector_ops import exponentiate_weights
from napari_cellfate.circuits.blocks.settings import BlockSettings
from napari_cellfate.circuits.graph.build import circuit_from_tables
from napari_cellfate.circuits.graph.circuit import Pairs
from napari_cellfate.circuits.graph.settings import CircuitSettings
from napari_cellfate.common.runner import Runner
from napari_cellfate.simulate.circuits import planted_circuit

CELLS = 5
TRAIT_PRIOR = (0.5, 3, 0.6, 0.5)
TEMPERATURE = 1.5
"""Spreads the posterior over more partitions, and tests the annealing too."""


@pytest.fixture(scope="module")
def tiny():
    """A directed and an undirected relation, counts, a hidden pair, depths and synapses."""
    cells = pd.DataFrame(
        {"id": range(CELLS), "x": [0, 1, 2.5, 4.2, 7], "depth": [0, 0.6, 0.9, np.nan, 2]}
    ).assign(side=["L", "R", "L", "R", "midline"], label=["p", None, None, "q", None])
    edges = pd.DataFrame(
        [
            (0, 1, 2, "a"),
            (0, 2, 1, "a"),
            (1, 2, 3, "a"),
            (3, 2, 1, "a"),
            (4, 2, 1, "a"),
            (0, 1, 1, "b"),
            (3, 4, 2, "b"),
            (1, 3, 1, "b"),
        ],
        columns=["source", "target", "weight", "relation"],
    )
    synapses = pd.DataFrame({"id": [0, 0, 1, 3, 4], "depth": [1, 2, 1, 2, 2]})
    circuit = circuit_from_tables(
        cells, edges, CircuitSettings(undirected_relation=("b",)), synapses=synapses
    )
    return circuit.hide(Pairs(np.array([3]), np.array([1]), np.array([-1])))


def start_chain(circuit, **settings):
    """Return a chain on the given positions, with the weights as counts if the model has any."""
    settings, runner = BlockSettings(geometry=False, layout=False, **settings), Runner(threads=1)
    inputs = read_annotations(circuit, settings)
    inputs = inputs if settings.distance else inputs.with_coordinates(np.empty((len(circuit), 0)))
    if choose_likelihood(circuit, settings) in COUNT_LIKELIHOODS:
        inputs = replace(inputs, weighted=(True,) * len(circuit.relations))
    else:
        inputs = apply_powers(inputs, circuit, [0.0] * len(circuit.relations), None)
    return Chain(Problem.from_inputs(inputs, settings, runner), 0, runner)


def enumerate_partitions():
    return sorted({normalise_labels(labels) for labels in product(range(CELLS), repeat=CELLS)})


def normalise_labels(labels):
    first = {}
    return tuple(first.setdefault(label, len(first)) for label in labels)


@numba.njit
def sample_partitions(graph, model, state, gibbs, tries, draws, rng):
    """Return (draws, cells) types. A Python loop would spend its time passing the arguments."""
    samples = np.empty((draws, CELLS), np.int64)
    for draw in range(draws):
        if gibbs:
            sweep_cells(graph, model, state, np.arange(CELLS), rng)
        renewed = propose_splits_and_merges(graph, model, state, tries, rng)
        update_blocks(graph, model, state, renewed, rng)
        for cell in range(CELLS):
            samples[draw, cell] = state.types[cell]
    return samples


def compute_exact_posterior(chain):
    circuit, bins, model = chain.problem.inputs.circuit, chain.problem.bins, chain.model
    strata, graph = chain.problem.inputs.strata, chain.graph
    terms = {}
    for index, ((relation, _, includes), curves) in enumerate(
        zip(strata, chain.curves, strict=True)
    ):
        view = list(graph.relation).index(index)
        for i, j in permutations(range(CELLS), 2):
            if (i, j) == (3, 1) or (not relation.directed and (i > j or (i, j) == (1, 3))):
                continue
            if not includes[graph.side[i], graph.side[j]]:
                continue
            ends, parameters = (np.array([i]), np.array([j])), curves.get_parameters()
            mean = compute_link_mean(
                bins.centres[bins.find_indices(circuit.compute_distances(*ends))], **parameters
            ).ravel()
            mean = mean * graph.propensity[view, i] * graph.propensity[graph.mirror[view], j]
            count, shape = relation.get_weights(*ends)[0], parameters.get("shape", 1)
            terms[index, i, j] = {
                "poisson": stats.poisson.logpmf(count, mean),
                "degree-corrected": stats.poisson.logpmf(count, mean),
                "negative-binomial": stats.nbinom.logpmf(count, shape, shape / (shape + mean)),
            }.get(curves.likelihood, stats.bernoulli.logpmf(count > 0, mean))

    def compute_log_posterior(types):
        labelled = {(k, label) for k, label in zip(types, graph.labels, strict=True) if label >= 0}
        if len(labelled) > len(dict(labelled)):
            return -np.inf
        blocks = {}
        for (index, i, j), term in terms.items():
            pair = (types[i], types[j])
            key = index, pair if strata[index].relation.directed else tuple(sorted(pair))
            blocks[key] = blocks.get(key, model.log_prior[index]) + term / TEMPERATURE
        total, sizes = (
            sum(np.logaddexp.reduce(block) for block in blocks.values()),
            np.bincount(types),
        )
        if np.isinf(model.max_types):
            total += gammaln(sizes).sum() + len(sizes) * np.log(model.concentration)
        elif len(sizes) > model.max_types:
            return -np.inf
        else:
            pseudocount, labellings = (
                model.concentration / model.max_types,
                -gammaln(model.max_types - len(sizes) + 1),
            )
            total += (gammaln(sizes + pseudocount) - gammaln(pseudocount)).sum() + labellings
        kappa, nu, variance, stratum = TRAIT_PRIOR
        width = len(model.trait_prior) - 1
        for rows in (graph.traits[np.equal(types, k)] for k in range(len(sizes))):
            for first in range(0, width, 3):
                if len(values := rows[rows[:, first] > 0, first + 1]):
                    scale = variance * (np.eye(len(values)) + 1 / kappa)
                    total += stats.multivariate_t(np.zeros(len(values)), scale, nu).logpdf(values)
            urn = np.full(rows.shape[1] - width, stratum)
            for draw in np.repeat(np.arange(len(urn)), rows[:, width:].sum(axis=0).astype(int)):
                total += np.log(urn[draw] / urn.sum())
                urn[draw] += 1
        return total

    return softmax([compute_log_posterior(types) for types in enumerate_partitions()])


@pytest.mark.parametrize(
    ("gibbs", "tries", "settings"),
    [
        (True, 0, {"likelihood": "ceiling"}),
        (True, 3, {"likelihood": "ceiling"}),
        (False, 20, {"likelihood": "ceiling"}),
        (True, 3, {}),
        (True, 3, {"side": "side", "known": "label"}),
        (False, 20, {"side": "side", "known": "label"}),
        (True, 3, {"likelihood": "logistic", "types": 3}),
        (False, 20, {"likelihood": "poisson", "types": 3}),
        (True, 3, {"likelihood": "negative-binomial"}),
        (True, 3, {"distance": False, "likelihood": "ceiling"}),
    ],
)
def test_partition_frequencies_match_the_exact_posterior(tiny, gibbs, tries, settings):
    chain = start_chain(tiny, depth="depth", **settings)
    chain.temperature = TEMPERATURE
    chain.model = model = chain._build_model()._replace(
        trait_prior=np.r_[TRAIT_PRIOR[:3] * chain.problem.traits.shape[1], TRAIT_PRIOR[3]],
        concentration=1.3,
    )
    graph, state, rng = chain.graph, with_slots(chain.state, 8), chain.rng
    draws = 14_000 if gibbs else 4_000
    samples = sample_partitions(graph, model, state, gibbs, tries, draws, rng)
    seen = Counter(map(normalise_labels, map(tuple, samples.tolist())))
    exact, found = (
        compute_exact_posterior(chain),
        np.array([seen[types] / draws for types in enumerate_partitions()]),
    )
    assert (exact > 0.01).sum() >= 6
    assert np.abs(found - exact).sum() / 2 < (0.04 if gibbs else 0.06)
    assert np.allclose(
        state.counts,
        create_state(graph, state.types.astype(int), 8, state.cell_counts.shape[2]).counts,
        atol=0.01,
    )


def test_a_sweep_of_the_finite_model_adds_no_type_at_its_limit():
    circuit = planted_circuit(300, 60.0, [[0.95, 0.01], [0.01, 0.95]])
    chain, cells = start_chain(circuit, likelihood="ceiling"), np.arange(300)
    for max_types in range(2, 14):
        # Every occupied block predicts links in nearly no pair, so a new type fits far better.
        state = create_state(chain.graph, cells % max_types, 24, chain.state.cell_counts.shape[2])
        model = chain.model._replace(max_types=float(max_types))
        sweep_cells(chain.graph, model, state, cells[:1], chain.rng)
        assert np.count_nonzero(state.sizes) == max_types


def test_stable_cells_are_resampled_in_rotation_and_fixed_after_the_burn_in(monkeypatch):
    circuit = planted_circuit(60, 60.0, [[0.9, 0.05], [0.05, 0.9]])
    chain = start_chain(circuit, likelihood="ceiling", iterations=40).run_until(20, Runner())
    rates, swept = chain.change_rates.copy(), []

    def record_sweep(graph, model, state, cells, rng):
        swept.extend(cells)
        return sweep_cells(graph, model, state, cells, rng)

    monkeypatch.setattr(f"{Chain.__module__}.sweep_cells", record_sweep)
    chain.run_until(40, Runner())
    assert (chain.change_rates == rates).all()
    assert (rates < MIN_CHANGE_RATE).any()
    expected = np.where(rates < MIN_CHANGE_RATE, 20 // STABLE_CELL_INTERVAL, 20)
    assert (np.bincount(swept) == expected).all()


@pytest.mark.parametrize("cells", [400, 4000])
def test_binned_likelihood_is_close_to_the_unbinned(cells):
    """At 4,000 cells the far pairs are counted by subtraction."""
    reach, top = np.array([[8.0, 14], [14, 20]]), np.array([[0.8, 0.3], [0.3, 0.5]])
    circuit = planted_circuit(cells, reach, top, side=6 * cells**0.5, directed=False)
    problem, types = (
        start_chain(circuit, propensities=False).problem,
        circuit.cells["known_type"].to_numpy(),
    )
    bins = problem.bins
    counts = create_state(problem.graph, types, 2, 2 * len(bins.centres)).counts[0]
    assert (len(problem.graph.near.cell) < cells * (cells - 1) / 3) == (cells == 4000)
    binned = unbinned = 0.0
    for a, b in combinations_with_replacement(range(2), 2):
        i, j = np.nonzero(np.outer(types == a, types == b))
        i, j = (i[i < j], j[i < j]) if a == b else (i, j)
        distance, linked = circuit.compute_distances(i, j), circuit.relations[0].get_weights(i, j)
        pairs, links = counts[a, b].reshape(2, -1) / (1 + (a == b))
        assert (pairs == np.bincount(bins.find_indices(distance), minlength=len(pairs))).all()
        assert (links == np.bincount(bins.find_indices(distance), linked, len(pairs))).all()
        curve = {"reach": reach[a, b], "width": reach[a, b] / 6, "top": top[a, b], "floor": 1e-8}
        chance = compute_link_mean(distance, **curve)
        unbinned += np.log(np.where(linked, chance, 1 - chance)).sum()
        chance = compute_link_mean(bins.centres * bins.scale, **curve)
        binned += links @ np.log(chance) + (pairs - links) @ np.log1p(-chance)
    assert binned == pytest.approx(unbinned, rel=0.06)


def test_arbour_centres_follow_their_exact_posterior():
    cells, edges = (
        pd.DataFrame({"id": [0, 1], "x": [0, 1.6]}),
        pd.DataFrame({"source": [0], "target": [1]}),
    )
    circuit = circuit_from_tables(cells, edges)
    bins = Bins(1.0, np.array([1.0, 2, 3]), np.array([0.5, 1.5, 2.5, 5]))
    graph = build_binned_graph(ModelInputs.from_circuit(circuit), bins)
    chance = np.array([0.5, 0.05, 0.9, 0.3])
    table = np.r_[np.log1p(-chance), np.log(chance / (1 - chance))][None, None]
    model = start_chain(circuit, propensities=False).model._replace(log_likelihood=table)
    state, rng = create_state(graph, np.zeros(2, int), 1, 8), np.random.default_rng(0)
    arbours = Arbours(
        circuit.positions,
        bins,
        graph._replace(links=graph.links._replace(feature=graph.links.feature.copy())),
    )
    seen = np.zeros(4)
    for _ in range(6000):
        arbours.scale = 0.3 * RESOLUTION
        arbours.update_centres(graph, model, state, rng)
        recount_blocks(graph, state)
        seen += state.counts[0, 0, 0, 4:]
    offsets = 0.3 * 2.5 * rng.standard_t(DEGREES_OF_FREEDOM, (2, 200_000))
    exact = (
        np.bincount(bins.find_indices(np.abs(1.6 + offsets[0] - offsets[1])))
        * chance
        * (1 - chance)
    )
    np.testing.assert_allclose(seen / seen.sum(), exact / exact.sum(), atol=0.03)


def test_hyperparameters_fit_a_curve_outside_the_family():
    centres, rng = np.linspace(0.1, 2, 12), np.random.default_rng(0)
    truth, pairs = 0.05 + 0.5 * np.exp(-((centres - 0.8) ** 2) / 0.2), np.full(12, 1e5)
    totals = np.r_[pairs, pairs * truth]
    curves = Curves("ceiling", centres, totals, np.ones(1), np.ones(1))
    blocks = np.eye(curves.grid_indices.shape[1])[
        (curves.compute_log_likelihood(curves.get_parameters()) @ totals).argmax()
    ]
    for _ in range(400):
        curves.update_shared(blocks, np.outer(blocks, totals), 1.0, rng)
    np.testing.assert_allclose(
        blocks @ curves.compute_means(curves.get_parameters()), truth, atol=0.01
    )


def test_the_fast_exponential_is_accurate():
    values = np.random.default_rng(0).uniform(-1030, -1000, 281)
    weights = values.copy()
    assert exponentiate_weights(weights) == pytest.approx(logsumexp(values), abs=1e-7)
    np.testing.assert_allclose(weights, np.exp(values - values.max()), atol=1e-8)
