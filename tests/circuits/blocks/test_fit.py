import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

from napari_cellfate.circuits.blocks.consensus import compute_certainty, find_consensus
from napari_cellfate.circuits.blocks.fit import fit_blocks
from napari_cellfate.circuits.blocks.settings import BlockSettings
from napari_cellfate.circuits.evaluation.holdout import hold_out
from napari_cellfate.circuits.graph.build import circuit_from_tables
from napari_cellfate.circuits.graph.circuit import Pairs
from napari_cellfate.circuits.graph.read import read_circuit
from napari_cellfate.circuits.graph.settings import CircuitSettings
from napari_cellfate.common.errors import Cancelled, CellfateError
from napari_cellfate.common.runner import Runner
from napari_cellfate.figures.blocks import build_figures
from napari_cellfate.figures.export import render_figure
from napari_cellfate.simulate.circuits import layered_circuit, planted_circuit

QUICK = BlockSettings(chains=2, iterations=80)
BRIEF = BlockSettings(chains=2, iterations=12)


@pytest.fixture(scope="module")
def layered():
    return layered_circuit(150)


def test_spatial_types_are_found_where_the_model_without_distance_fails():
    reach = [[12, 24, 12], [12, 12, 24], [24, 12, 12]]
    circuit = planted_circuit(360, reach, 0.7, side=150)
    assert fit_blocks(circuit, QUICK).summary["ari"] >= 0.95
    assert fit_blocks(circuit, QUICK.replace(distance=False)).summary["ari"] < 0.2


@pytest.mark.parametrize(
    "chance", [lambda d: 0.8 * np.exp(-d / 15), lambda d: 0.6 * np.exp(-d * d / 800)]
)
def test_links_that_depend_on_distance_alone_give_one_type(chance):
    rng = np.random.default_rng(0)
    x, y = rng.uniform(0, 100, (2, 300))
    source, target = np.nonzero(
        rng.random((300, 300)) < chance(np.hypot(x - x[:, None], y - y[:, None]))
    )
    cells = pd.DataFrame({"id": range(300), "x": x, "y": y})
    result = fit_blocks(
        circuit_from_tables(cells, pd.DataFrame({"source": source, "target": target})), QUICK
    )
    assert result.summary["types"] == 1 and "are of one type" in result.sentences()[0]


def test_depths_and_synapses_separate_types_that_link_alike():
    circuit = planted_circuit(160, np.full((4, 4), 20), 0.5)
    rng, known = np.random.default_rng(1), circuit.cells["known_type"].to_numpy()
    owner = np.repeat(np.arange(160), 20)
    synapses = pd.DataFrame({"cell": owner, "depth": rng.normal(known[owner] // 2, 0.2)})
    cells = circuit.cells.assign(depth=rng.normal(known % 2, 0.08))
    circuit = replace(circuit, cells=cells, synapses=synapses)
    assert fit_blocks(circuit, QUICK.replace(depth="depth")).summary["ari"] > 0.95


@pytest.mark.parametrize("likelihood", ["poisson", "negative-binomial"])
def test_counts_separate_types_that_all_link(likelihood):
    rng, known = np.random.default_rng(0), np.arange(40) % 2
    counts = pd.DataFrame(rng.poisson(np.where(known == known[:, None], 14, 8)))
    circuit = circuit_from_tables(pd.DataFrame({"id": range(40)}), counts)
    result = fit_blocks(circuit, QUICK.replace(likelihood=likelihood))
    assert adjusted_rand_score(known, result.types) == 1
    np.testing.assert_allclose(result.tables["link_curves"]["fitted"], [14, 8, 8, 14], rtol=0.08)
    with pytest.raises(CellfateError, match="not whole numbers"):
        fit_blocks(circuit_from_tables(circuit.cells, counts / 3), result.settings)


def test_finite_and_annealed_models(layered):
    result = fit_blocks(layered, QUICK.replace(types=3, temperature=16))
    assert result.summary["types"] == 3 and result.tables["trace"]["types"].max() == 3
    assert "finite (3 types)" in result.methods() and "annealed from 16" in result.methods()


def test_the_unit_of_length_changes_nothing(layered):
    nanometres = replace(
        layered,
        cells=layered.cells.assign(
            **{name: 1000 * layered.cells[name] for name in ("x", "y", "depth")}
        ),
        synapses=layered.synapses.assign(depth=1000 * layered.synapses["depth"]),
    )
    one, other = (fit_blocks(c, BRIEF.replace(depth="depth")) for c in (layered, nanometres))
    pd.testing.assert_frame_equal(one.tables["samples"], other.tables["samples"])
    assert other.summary["arbour_offset"] == pytest.approx(1000 * one.summary["arbour_offset"])


def test_threads_and_executors_change_nothing(layered):
    class PicklingExecutor(ThreadPoolExecutor):
        def submit(self, *job):
            return super().submit(*pickle.loads(pickle.dumps(job)))

    with PicklingExecutor(2) as pool:
        runners = Runner(threads=1), Runner(threads=3), Runner(executor=pool)
        traces = [fit_blocks(layered, BRIEF, runner).tables["trace"] for runner in runners]
    assert traces[0].equals(traces[1]) and traces[0].equals(traces[2])


def test_predictions_are_calibrated_and_blind_to_the_hidden_pairs(layered):
    held = hold_out(layered, 0.2)
    mirrored = Pairs(held.pairs.target, held.pairs.source, held.pairs.relation)
    (links,) = layered.hide(held.pairs).relations
    edges = pd.DataFrame(
        {
            "source": np.r_[links.source, mirrored.source[~held.linked]],
            "target": np.r_[links.target, mirrored.target[~held.linked]],
        }
    )
    flipped = circuit_from_tables(layered.cells, edges, CircuitSettings(undirected=True))
    one, other = (
        fit_blocks(circuit, QUICK).tables["predictions"]["probability"]
        for circuit in (
            layered.hide(held.pairs),
            replace(flipped, synapses=layered.synapses).hide(mirrored),
        )
    )
    assert one.equals(other)
    assert one.sum() == pytest.approx(held.linked.sum(), rel=0.15)


def test_the_trace_is_watched_and_the_fit_can_be_cancelled(layered):
    stop, seen = threading.Event(), []

    def record_trace(trace):
        seen.append(trace["iteration"].max())
        stop.set()

    with pytest.raises(Cancelled):
        fit_blocks(layered, QUICK, Runner(stop=stop), record_trace)
    assert seen == [4]


@pytest.mark.parametrize("x", [[0, 1], [3, 3, 3], [0, 0, 1], [0, 1, 1e12, 2, 3]])
def test_tiny_and_degenerate_circuits_fit_and_draw(x):
    cells = pd.DataFrame({"id": range(len(x)), "x": x, "depth": 1.0})
    circuit = circuit_from_tables(cells, pd.DataFrame({"source": [0], "target": [1]}))
    hidden = circuit.hide(Pairs(np.array([0]), np.array([1]), np.array([0])))
    for case in (circuit, hidden):
        result = fit_blocks(case, BlockSettings(depth="depth", chains=1, iterations=4, holdout=0.1))
        assert np.isfinite(result.summary["score"]) and len(result.types) == len(x)
    assert 0 < result.tables["predictions"]["probability"][0] < 1
    assert all(render_figure(drawing, "svg") for drawing in build_figures(result).values())


def test_consensus_and_certainty_match_the_coassignment_matrix():
    rng, truth = np.random.default_rng(0), np.repeat([0, 1, 2], [14, 10, 6])
    noisy = np.where(rng.random((40, 30)) < 0.2, rng.integers(3, size=(40, 30)), truth)
    samples = np.array([rng.permutation(3)[sample] for sample in noisy], np.uint8)
    assert (find_consensus(samples, Runner()) == truth).all()
    together = (samples[:, :, None] == samples[:, None]).mean(axis=0)
    peers = (truth[:, None] == truth) & ~np.eye(30, dtype=bool)
    np.testing.assert_allclose(
        compute_certainty(samples, truth), (together * peers).sum(1) / peers.sum(1)
    )


def test_the_consensus_has_no_more_types_than_the_samples():
    # Ten pairs of cells each move between two of the five types, so no type has a pair in 60%.
    rng, core = np.random.default_rng(0), np.repeat(np.arange(5), 10)
    choices = np.array(list(combinations(range(5), 2)))
    halves = [rng.permutation(40) % 2 for _ in choices]
    pairs = np.column_stack([types[half] for types, half in zip(choices, halves, strict=True)])
    samples = np.column_stack((np.tile(core, (40, 1)), pairs.repeat(2, axis=1))).astype(np.uint16)
    types = find_consensus(samples, Runner())
    assert types.max() == 4
    assert adjusted_rand_score(core, types[:50]) == 1
    assert (types[50::2, None] == types[10 * choices]).any(axis=1).all()


def test_a_type_of_one_sample_does_not_collect_the_uncertain_cells():
    rng, core = np.random.default_rng(0), np.repeat(np.arange(3), 20)
    samples = np.column_stack((np.tile(core, (60, 1)), rng.integers(3, size=(60, 8))))
    samples[0, -1] = 3
    types = find_consensus(samples.astype(np.uint16), Runner())
    assert types.max() == 2
    assert adjusted_rand_score(core, types[:60]) == 1


@pytest.mark.slow
def test_retina(data):
    settings = CircuitSettings(undirected=True, truth="fine_type")
    cells = pd.read_csv(data / "retina/cells.csv").sample(frac=1, random_state=0)
    circuit = read_circuit(cells, data / "retina/edges.csv", settings)
    assert fit_blocks(circuit, QUICK.replace(depth="depth")).summary["ari"] > 0.6
