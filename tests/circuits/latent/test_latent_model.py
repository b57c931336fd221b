"""The model's gradients and the sampling of pairs, against brute force."""

from dataclasses import replace
from typing import get_args

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st

from napari_cellfate.circuits.evaluation.holdout import hold_out
from napari_cellfate.circuits.evaluation.logistic import fit_logistic, with_intercept
from napari_cellfate.circuits.graph.build import circuit_from_tables
from napari_cellfate.circuits.graph.circuit import Copresence
from napari_cellfate.circuits.graph.settings import CircuitSettings
from napari_cellfate.circuits.latent import losses, pairs
from napari_cellfate.circuits.latent.calibration import measure_shared_partners
from napari_cellfate.circuits.latent.kernels import LATENT_KERNELS
from napari_cellfate.circuits.latent.model import Model, Parameters
from napari_cellfate.circuits.latent.optimiser import TrainingData
from napari_cellfate.circuits.latent.settings import EmbedSettings


def build_two_relations(cells=9, edges=60, seed=0):
    rng = np.random.default_rng(seed)
    source, target = rng.integers(cells, size=(2, edges))
    links = {
        "source": [0, 0, *source],
        "target": [1, 1, *target],
        "weight": rng.integers(1, 5, edges + 2),
        "relation": ["a", "b", *rng.choice(["a", "b"], edges)],
    }
    return circuit_from_tables(
        pd.DataFrame({"id": range(cells), "x": rng.random(cells)}),
        pd.DataFrame(links),
        CircuitSettings(undirected_relation=("b",)),
    )


def concatenate_field(batches, name):
    return np.concatenate([getattr(batch, name) for batch in batches])


def compute_likelihood_loss(batch, odds):
    return batch.weight @ (np.logaddexp(0, odds) - batch.linked * odds)


def compute_ranking_loss(batch, odds):
    stronger, weaker = losses.draw_triplets(batch, np.random.default_rng(0))
    kernel = np.exp(odds)
    chance = kernel[stronger] / (kernel[stronger] + kernel[weaker])
    return -np.log(chance).sum() / losses.TRIPLETS_PER_LINK


LOSSES = {
    "likelihood": (compute_likelihood_loss, losses.differentiate_likelihood),
    "triplet": (
        compute_ranking_loss,
        lambda batch, odds: losses.differentiate_triplets(batch, odds, np.random.default_rng(0)),
    ),
}


@pytest.mark.parametrize("kernel", ["student", "product"])
def test_matrix_products_give_the_gradient_of_the_loop_over_pairs(kernel, monkeypatch):
    circuit, gradients = build_two_relations(), []
    for density in (0, np.inf):
        monkeypatch.setattr(pairs, "MIN_TILE_DENSITY", density)
        data = TrainingData.from_circuit(circuit, EmbedSettings())
        assert (data.batches[0][0].tile is None) == (density > 0)
        model, rng = (
            Model(kernel, 3, 2, True, data.directed, len(data.knots)),
            np.random.default_rng(0),
        )
        shapes = [part.shape for part in model.allocate_parameters(len(circuit))]
        values = Parameters(*(rng.standard_normal(shape, np.float32) for shape in shapes))
        gradients.append(
            model.compute_gradient(values, data.batches, losses.differentiate_likelihood)
        )
    for tiled, looped in zip(*gradients, strict=True):
        np.testing.assert_allclose(tiled, looped, atol=1e-3)


def test_every_kernel_can_be_chosen():
    assert set(get_args(EmbedSettings.model_fields["kernel"].annotation)) == {
        "auto",
        *LATENT_KERNELS,
    }


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(("spaces", "cell_terms"), [(1, False), (2, True)])
@pytest.mark.parametrize("kernel", LATENT_KERNELS)
def test_gradients_match_finite_differences(kernel, spaces, cell_terms, loss):
    data = TrainingData.from_circuit(build_two_relations(), EmbedSettings(loss=loss))
    model = Model(kernel, 2, spaces, cell_terms, data.directed, len(data.knots))
    rng, (compute_loss, residual) = np.random.default_rng(1), LOSSES[loss]
    values = Parameters(*(rng.normal(0, 0.7, part.shape) for part in model.allocate_parameters(9)))

    def compute_total():
        return sum(
            compute_loss(batch, model.compute_log_odds(values, index, batch))
            for index, batches in enumerate(data.batches)
            for batch in batches
        )

    for part, gradient in zip(
        values, model.compute_gradient(values, data.batches, residual), strict=True
    ):
        for index in np.ndindex(part.shape):
            part[index] += 1e-5
            above = compute_total()
            part[index] -= 2e-5
            assert gradient[index] == pytest.approx((above - compute_total()) / 2e-5, abs=1e-4)
            part[index] += 1e-5


def test_triplets_share_a_source_and_follow_the_weights():
    circuit = build_two_relations()
    (batch,) = TrainingData.from_circuit(
        circuit, EmbedSettings(loss="triplet", distance=False)
    ).batches[0]
    stronger, weaker = losses.draw_triplets(batch, np.random.default_rng(0))
    weights = circuit.relations[0].get_weights(batch.source, batch.target)
    assert (batch.source[stronger] == batch.source[weaker]).all()
    assert (weights[stronger] > weights[weaker]).all()
    assert (weights[weaker] > 0).any()


@given(st.integers(3, 12), st.integers(0, 1), st.integers(0, 99))
def test_a_small_circuit_trains_on_each_visible_pair_once(cells, index, seed):
    circuit = build_two_relations(cells, 20, seed)
    held = hold_out(circuit, 0.3, seed).pairs
    data = TrainingData.from_circuit(circuit.hide(held), EmbedSettings())
    batches = data.batches[index]
    own = held.relation == index
    expected = {(i, j) for i in range(cells) for j in range(cells) if (i < j if index else i != j)}
    expected -= set(zip(held.source[own], held.target[own], strict=True))
    source, target = (
        np.argsort(data.rank)[concatenate_field(batches, end)] for end in ("source", "target")
    )
    found = [tuple(sorted(pair)) if index else pair for pair in zip(source, target, strict=True)]
    assert sorted(found) == sorted(expected)
    assert (
        concatenate_field(batches, "linked")
        == (circuit.relations[index].get_weights(source, target) > 0)
    ).all()
    assert not concatenate_field(batches, "offset").any()


@pytest.mark.parametrize("distance", [True, False])
@pytest.mark.parametrize("index", [0, 1])
def test_a_sample_of_unlinked_pairs_stands_for_them_all(monkeypatch, index, distance):
    monkeypatch.setattr(pairs, "MIN_UNLINKED", 20_000)
    circuit = build_two_relations(600, 2000)
    batches = TrainingData.from_circuit(circuit, EmbedSettings(distance=distance)).batches[index]
    linked, links = concatenate_field(batches, "linked") > 0, len(circuit.relations[index].source)
    assert linked.sum() == links
    assert (~linked).sum() == pytest.approx(20_000, rel=0.05)
    stands_for = np.exp(concatenate_field(batches, "offset")[~linked]).sum()
    assert stands_for == pytest.approx(600 * 599 / (1 + index) - links, rel=0.04)


def test_cells_that_never_met_are_not_unlinked_and_time_together_is_the_exposure():
    edges = pd.DataFrame({"source": [0], "target": [1]})
    circuit = circuit_from_tables(
        pd.DataFrame({"id": range(4)}), edges, CircuitSettings(undirected=True)
    )
    met = Copresence(
        np.array([0, 2]), np.array([1, 3]), np.array([5.0, 20.0]), np.array([1.0, 2.0]), np.zeros(2)
    )
    (batch,) = TrainingData.from_circuit(replace(circuit, copresence=met), EmbedSettings()).batches[
        0
    ]
    assert (list(batch.source), list(batch.target), list(batch.linked)) == ([0, 2], [1, 3], [1, 0])
    assert np.exp(batch.offset) == pytest.approx([5, 20])


def test_shared_partners_match_matrix_products():
    circuit = build_two_relations(20, 80)
    source, target = np.random.default_rng(0).integers(20, size=(2, 300))
    graph = np.zeros((20, 20))
    for relation in circuit.relations:
        graph[relation.source, relation.target] = graph[relation.target, relation.source] = 1
    count, _, rare = measure_shared_partners(circuit, source, target).T
    assert np.expm1(count) == pytest.approx((graph @ graph)[source, target])
    assert np.expm1(rare) / 100 == pytest.approx((graph / graph.sum(0) @ graph)[source, target])


def test_logistic_regression_matches_statsmodels():
    rng = np.random.default_rng(0)
    features, weight = with_intercept(*rng.normal(size=(2, 5000))), rng.integers(1, 9, 5000)
    linked = rng.logistic(size=5000) < features @ [-1, 2, 0.5]
    expected = sm.GLM(linked, features, sm.families.Binomial(), freq_weights=weight).fit().params
    assert fit_logistic(features, linked, weight, np.zeros(3)) == pytest.approx(expected, abs=0.005)
