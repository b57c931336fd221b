import io
import json
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

from napari_cellfate.circuits.evaluation import holdout
from napari_cellfate.circuits.evaluation.holdout import hold_out, score
from napari_cellfate.circuits.graph.build import circuit_from_tables, parse_pairs
from napari_cellfate.circuits.graph.read import read_circuit
from napari_cellfate.circuits.graph.settings import CircuitSettings
from napari_cellfate.circuits.latent import pairs, selection
from napari_cellfate.circuits.latent.fit import fit_embedding
from napari_cellfate.circuits.latent.result import EmbedResult
from napari_cellfate.circuits.latent.settings import EmbedSettings
from napari_cellfate.common.errors import Cancelled, CellfateError
from napari_cellfate.common.runner import Runner
from napari_cellfate.report.page import report_html
from napari_cellfate.simulate.circuits import planted_circuit
from napari_cellfate.simulate.latent_circuits import asymmetric_circuit, ring_circuit

QUICK = EmbedSettings(kernel="student", dimensions=2, regularisation=0.4, steps=100)
KERNEL_ALONE = QUICK.replace(spaces="one", shared_partners=False)


def fit_held_out(circuit, settings):
    held = hold_out(circuit)
    result = fit_embedding(circuit.hide(held.pairs), settings, Runner(threads=1))
    probability = result.tables["predictions"]["probability"].to_numpy()
    return result, score(circuit, held, probability)[0]["average_precision"][0]


def measure_ring_agreement(circuit, result):
    """1 where the first two axes' angle is the true one, but for turning and mirroring."""
    found = np.arctan2(result.embedding["axis_1"], result.embedding["axis_2"]).to_numpy()
    true = circuit.cells["angle"].to_numpy()
    return max(abs(np.exp(1j * (sign * found - true)).mean()) for sign in (1, -1))


@pytest.mark.parametrize(
    ("kernel", "loss"),
    [("distance", "likelihood"), ("gaussian", "likelihood"), ("student", "triplet")],
)
def test_a_ring_is_recovered(kernel, loss):
    circuit = ring_circuit()
    result, precision = fit_held_out(circuit, KERNEL_ALONE.replace(kernel=kernel, loss=loss))
    assert measure_ring_agreement(circuit, result) > 0.95
    assert precision > 0.85


def test_a_directed_ring_needs_the_asymmetric_kernel():
    circuit = ring_circuit(directed=True)
    result, precision = fit_held_out(circuit, KERNEL_ALONE.replace(kernel="asymmetric"))
    assert measure_ring_agreement(circuit, result) > 0.95
    assert precision > 0.8
    assert fit_held_out(circuit, KERNEL_ALONE)[1] < 0.5


def test_asymmetric_blocks_need_two_spaces():
    circuit, settings = asymmetric_circuit(), KERNEL_ALONE.replace(dimensions=3)
    result, precision = fit_held_out(circuit, settings.replace(spaces="two"))
    for space in ("sending", "receiving"):
        found = KMeans(4, n_init=5, random_state=0).fit_predict(result.embedding.filter(like=space))
        assert adjusted_rand_score(circuit.cells[space], found) == 1
    assert precision > 0.75 > 0.6 > fit_held_out(circuit, settings)[1]


@pytest.mark.parametrize("loss", ["likelihood", "triplet"])
@pytest.mark.parametrize("undirected", [True, False])
def test_the_hidden_pairs_values_change_no_prediction(undirected, loss):
    rng = np.random.default_rng(0)
    cells = pd.DataFrame({"id": range(30), "x": rng.random(30)})
    every = pd.DataFrame(np.transpose(np.triu_indices(30, 1)), columns=["source", "target"])
    every = every.sample(frac=1, random_state=0).assign(weight=rng.integers(1, 9, len(every)))
    asked, known = every[:40], every[40:160]
    mirrors = asked.rename(columns={"source": "target", "target": "source"})
    # Dimensions, regularisation and calibration all come from the validation split here.
    settings = EmbedSettings(
        kernel="student", loss=loss, steps=20, dimensions=2 if loss == "triplet" else None
    )

    def predict_pairs(*more):
        edges = pd.concat([known, *more], ignore_index=True)
        circuit = circuit_from_tables(cells, edges, CircuitSettings(undirected=undirected))
        hidden = circuit.hide(parse_pairs(circuit, asked))
        return fit_embedding(hidden, settings, Runner(threads=1)).tables["predictions"]

    expected = predict_pairs()
    assert expected["probability"].nunique() == 40
    assert predict_pairs(asked.assign(weight=500)).equals(expected)
    assert predict_pairs(mirrors).equals(expected) == undirected


@pytest.mark.parametrize("sampled", [False, True])
def test_probabilities_are_calibrated_also_from_a_sample_of_pairs(monkeypatch, sampled):
    circuit = planted_circuit(400, 14.0, [[0.1, 0.8], [0.6, 0.1]])
    held = hold_out(circuit, 0.2)
    if sampled:
        monkeypatch.setattr(pairs, "MIN_UNLINKED", 20_000)
        monkeypatch.setattr(holdout, "MAX_PAIRS", 8_000)
    result = fit_embedding(
        circuit.hide(held.pairs), QUICK.replace(kernel="product", regularisation=3, steps=300)
    )
    probability = result.tables["predictions"]["probability"].to_numpy()
    # Some 300 links calibrate and 770 are counted, so chance alone is worth about 5%.
    assert probability.sum() == pytest.approx(held.linked.sum(), rel=0.15)
    bands = pd.Series(probability - held.linked).groupby(np.digitize(probability, [0.05, 0.3, 0.5]))
    assert bands.mean().abs().max() < 0.07
    assert result.summary["known_types"]["nearest_agrees"] > 0.8


def test_threads_executors_and_the_unit_of_length_change_nothing():
    class PicklingExecutor(ThreadPoolExecutor):
        def submit(self, job, item):
            return super().submit(pickle.loads(pickle.dumps(job)), item)

    circuit, settings = planted_circuit(60, 30.0, [[0.6]]), QUICK.replace(steps=20)
    expected = fit_embedding(circuit, settings, Runner(threads=1)).embedding
    with PicklingExecutor(2) as executor:
        assert fit_embedding(circuit, settings, Runner(executor=executor)).embedding.equals(
            expected
        )
    scaled = replace(
        circuit, cells=circuit.cells.assign(x=circuit.cells.x * 1024, y=circuit.cells.y * 1024)
    )
    assert fit_embedding(scaled, settings, Runner(threads=2)).embedding.equals(expected)
    assert not fit_embedding(circuit, settings.replace(seed=1)).embedding.equals(expected)


def test_missing_partners_are_the_removed_links_also_after_saving():
    whole = ring_circuit()
    links = whole.relations[0]
    angles = whole.cells["angle"].to_numpy()
    removed = np.argmax(np.cos(angles[links.source] - angles[links.target]))
    circuit = replace(
        whole, relations=(links.select_links(np.arange(len(links.source)) != removed),)
    )
    cell, partner = circuit.ids[links.source[removed]], circuit.ids[links.target[removed]]
    result = fit_embedding(circuit, QUICK)
    found = result.missing_partners(circuit, cell, 5)
    assert partner in set(found["partner"][:3])
    rows = np.full(5, links.source[removed]), circuit.ids.get_indexer(found["partner"])
    assert not circuit.relations[0].get_weights(*rows).any()
    assert list(found["probability"]) == pytest.approx(
        expit(result.predictor.compute_log_odds(circuit, 0, *rows[::-1]))
    )
    tables = {
        name: pd.read_parquet(io.BytesIO(t.to_parquet())) for name, t in result.tables.items()
    }
    again = EmbedResult(QUICK, json.loads(json.dumps(result.summary)), tables, result.fingerprint)
    assert again.missing_partners(circuit, cell, 5).equals(found)
    assert report_html(again) == report_html(result)
    with pytest.raises(CellfateError, match="not the circuit"):
        result.missing_partners(whole, cell)
    with pytest.raises(CellfateError, match="no cell 'nobody'"):
        result.missing_partners(circuit, "nobody")


@pytest.mark.parametrize("dimensions", [1, 16])
@pytest.mark.parametrize("cells", [2, 5])
def test_a_tiny_circuit_gives_a_warning_and_finite_points(cells, dimensions):
    circuit = circuit_from_tables(
        pd.DataFrame({"id": range(cells), "x": 0.0}), pd.DataFrame({"source": [0], "target": [1]})
    )
    result = fit_embedding(circuit, QUICK.replace(dimensions=dimensions, steps=10))
    assert np.isfinite(result.embedding.iloc[:, 1:]).all(axis=None)
    assert "nor its probabilities can be trusted" in report_html(result)


def test_refusals_name_the_cause(monkeypatch):
    circuit = ring_circuit(20)
    with pytest.raises(CellfateError, match="no directed relation"):
        fit_embedding(circuit, EmbedSettings(spaces="two"))
    with pytest.raises(CellfateError, match="nothing to learn from"):
        fit_embedding(circuit.hide(hold_out(circuit, 1.0).pairs))
    monkeypatch.setattr(selection, "MAX_CELLS", 10)
    with pytest.raises(CellfateError, match="at most 10 cells"):
        fit_embedding(circuit)


def test_a_long_fit_can_be_cancelled():
    runner = Runner()
    threading.Timer(0.3, runner.stop.set).start()
    with pytest.raises(Cancelled):
        fit_embedding(ring_circuit(), QUICK.replace(steps=100_000), runner)


@pytest.mark.slow
def test_the_retinas_layout_emerges_from_its_contacts(data):
    files = data / "retina/cells.csv", data / "retina/edges.csv"
    circuit = read_circuit(*files, CircuitSettings(undirected=True))
    settings = EmbedSettings(
        kernel="rational-quadratic", dimensions=8, distance=False, regularisation=0.4, steps=40
    )
    explained = fit_embedding(circuit, settings).tables["positions"].set_index("position")
    assert explained.loc["x and y together"].min() > 0.8
