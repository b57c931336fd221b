from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from napari_cellfate.circuits.comparison import fit as compare
from napari_cellfate.circuits.comparison.baselines import predict_by_distance, predict_by_svd
from napari_cellfate.circuits.comparison.fit import compare_models
from napari_cellfate.circuits.comparison.settings import MODELS, CompareSettings
from napari_cellfate.circuits.evaluation.holdout import hold_out, score
from napari_cellfate.circuits.graph.build import circuit_from_tables
from napari_cellfate.common.errors import CellfateError
from napari_cellfate.report.page import report_html
from napari_cellfate.simulate.circuits import planted_circuit
from napari_cellfate.simulate.latent_circuits import asymmetric_circuit, ring_circuit


def test_every_model_is_scored_on_the_same_pairs_and_types_beat_distance(monkeypatch):
    short = {
        n: s.replace(dimensions=2, steps=40, regularisation=1) for n, s in compare.LATENT.items()
    }
    monkeypatch.setattr(compare, "LATENT", short)
    monkeypatch.setattr(compare, "BLOCKS", compare.BLOCKS.replace(chains=1, iterations=30))
    circuit = planted_circuit(100, 40.0, [[0.05, 0.9], [0.9, 0.05]], directed=False)
    # Pairs that are hidden already must not shift anyone's predictions.
    result = compare_models(
        circuit.hide(hold_out(circuit, 0.05, 99).pairs), CompareSettings(splits=2)
    )
    scores, table = result.tables["scores"], result.tables["comparison"].set_index("model")
    assert set(table.index) == {*MODELS, "stack"}
    assert (scores.groupby("split")[["pairs", "links"]].nunique() == 1).all(axis=None)
    precision = table["average_precision"]
    assert (
        precision[["blocks", "latent", "stack"]].min()
        > precision[["distance", "degree"]].max() + 0.15
    )
    assert precision["blocks"] > precision["blocks-no-distance"]
    assert f"{result.summary['best']['links']} predicts held-out links best" in report_html(result)


def test_intervals_and_paired_differences_match_scipy():
    settings = CompareSettings(models=("SVD", "degree", "distance"), splits=4)
    result = compare_models(asymmetric_circuit(), settings)
    splits = result.tables["scores"].pivot(
        index="split", columns="model", values="average_precision"
    )
    table = result.tables["comparison"].set_index("model")
    expected = stats.ttest_1samp(splits["svd"], 0).confidence_interval()
    assert (table.loc["svd", "low"], table.loc["svd", "high"]) == pytest.approx(expected)
    assert stats.ttest_rel(splits["degree"], splits["svd"]).pvalue < 0.05
    assert list(table.loc[["svd", "degree"], "clearly_worse"]) == [False, True]
    assert "Left out, because the cells have no positions: distance." in result.sentences()


@pytest.mark.parametrize("baseline", [predict_by_svd, predict_by_distance])
def test_baselines_are_calibrated_and_blind_to_the_hidden_links(baseline):
    circuit = planted_circuit(200, 30.0, [[0.7]], directed=False)
    held = hold_out(circuit)
    odds = baseline(circuit.hide(held.pairs), held.pairs, 0)
    assert score(circuit, held, odds)[0]["auc"][0] > 0.85
    assert (1 / (1 + np.exp(-odds))).mean() == pytest.approx(held.linked.mean(), rel=0.2)
    emptied = replace(circuit, relations=circuit.hide(held.pairs).relations)
    assert (baseline(emptied.hide(held.pairs), held.pairs, 0) == odds).all()


def test_refusals_name_the_cause():
    with pytest.raises(CellfateError, match="choose from distance, degree"):
        CompareSettings(models=("forest",))
    with pytest.raises(CellfateError, match="no x, y or z"):
        compare_models(ring_circuit(), CompareSettings(models=("distance",)))
    tiny = circuit_from_tables(
        pd.DataFrame({"id": range(3)}), pd.DataFrame({"source": [0], "target": [1]})
    )
    with pytest.raises(CellfateError, match="too small"):
        compare_models(tiny, CompareSettings(models=("svd", "degree")))
