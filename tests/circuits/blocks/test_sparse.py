"""The sampler for large circuits."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from napari_cellfate.circuits.blocks.chains import Plan
from napari_cellfate.circuits.blocks.fit import fit_blocks
from napari_cellfate.circuits.blocks.preparation.annotations import read_annotations
from napari_cellfate.circuits.blocks.settings import BlockSettings
from napari_cellfate.circuits.blocks.sparse.blocks import count_blocks
from napari_cellfate.circuits.blocks.sparse.problem import DISTANCE_BINS, PSEUDOCOUNT
from napari_cellfate.circuits.evaluation.holdout import hold_out
from napari_cellfate.common.errors import CellfateError
from napari_cellfate.common.runner import Runner
from napari_cellfate.report.page import report_html
from napari_cellfate.simulate.circuits import layered_circuit
from napari_cellfate.simulate.connectomes import (
    simulate_brain,
    simulate_columns,
    simulate_two_sides,
    simulate_uneven_degrees,
)

SPARSE = BlockSettings(sampler="sparse", chains=2, layout=False)


def test_block_statistics_match_sums_over_pairs():
    circuit = simulate_columns(5, 4)
    problem = Plan(read_annotations(circuit, SPARSE), SPARSE).build_problem(Runner())
    types, (links,) = circuit.cells["known_type"].to_numpy(), circuit.relations
    members, adjacency = np.eye(4)[types], np.zeros((100, 100))
    adjacency[links.source, links.target] = 1
    means = np.outer(*problem.propensity) * problem.kernels[0][problem.region][:, problem.region]
    counts, exposures, _ = count_blocks(problem, types, types)
    for actual, pairs in ((counts, adjacency), (exposures, means)):
        expected = members.T @ pairs @ members
        np.testing.assert_allclose(actual, [expected, expected.T], rtol=1e-4)
    assert means.sum() == pytest.approx(adjacency.sum(), abs=DISTANCE_BINS * PSEUDOCOUNT)


@pytest.mark.slow
def test_hundreds_of_types_are_found_by_default():
    result = fit_blocks(
        simulate_brain(9_000, 350_000, 300, None), BlockSettings(chains=1, layout=False)
    )
    assert result.summary["sampler"] == "sparse"
    assert result.summary["types"] > 255 and result.summary["ari"] > 0.9


@pytest.mark.parametrize(
    ("circuit", "settings"),
    [
        (simulate_uneven_degrees(1500, np.array([[0.02]]), 0.7), {}),
        (simulate_columns(12, 8), {}),
        (simulate_two_sides(600, 5), {"side": "side"}),
    ],
)
def test_degree_distance_and_side_split_no_type(circuit, settings):
    assert fit_blocks(circuit, SPARSE.replace(**settings)).summary["ari"] > 0.9


def test_types_with_their_own_reaches_are_not_mixed():
    """One curve for all types may split these, so only homogeneity is expected."""
    assert (
        fit_blocks(layered_circuit(400), SPARSE.replace(depth="depth")).summary["homogeneity"] > 0.9
    )


@pytest.mark.parametrize(("reach", "is_sparse"), [(0.13, False), (0.3, True)])
def test_long_links_choose_the_sparse_sampler(reach, is_sparse):
    circuit, settings = simulate_brain(4_500, 20_000, 3, reach), BlockSettings()
    assert Plan(read_annotations(circuit, settings), settings).is_sparse == is_sparse


@pytest.mark.slow
def test_labels_predictions_and_executors():
    class PicklingExecutor(ThreadPoolExecutor):
        def submit(self, *job):
            return super().submit(*pickle.loads(pickle.dumps(job)))

    circuit = simulate_brain(1_000, 20_000, 15)
    labels = circuit.cells["known_type"].where(np.arange(1_000) % 4 == 0)
    circuit, held_out = (
        replace(circuit, cells=circuit.cells.assign(label=labels)),
        hold_out(circuit, 0.03),
    )
    hidden, settings = circuit.hide(held_out.pairs), SPARSE.replace(known="label")
    result = fit_blocks(hidden, settings, Runner(threads=1))
    assert result.summary["accuracy"] > 0.95 and "spectral k-means" in report_html(result)
    probability = result.tables["predictions"]["probability"]
    assert probability.sum() == pytest.approx(held_out.linked.sum(), rel=0.15)
    with PicklingExecutor(2) as pool:
        assert (
            fit_blocks(hidden, settings, Runner(executor=pool))
            .tables["types"]
            .equals(result.tables["types"])
        )
    with pytest.raises(CellfateError, match="sparse sampler needs the auto likelihood"):
        fit_blocks(circuit, SPARSE.replace(likelihood="ceiling"))
