"""The score on held-out lineages, against exact refits and against new movies."""

import numpy as np
import pytest
import statsmodels.api as sm
from colonies import simulate_small_colony
from sklearn.metrics import roc_auc_score

import napari_cellfate as cf
from napari_cellfate.hazard.diagnostics.held_out import compute_concordance
from napari_cellfate.hazard.risk.table import build_risk_table

QUICK = {"state": "state", "resamples": 10, "border": 0}


def test_the_gain_matches_cross_validation_with_statsmodels():
    movie = simulate_small_colony()
    settings = cf.HazardSettings(
        **QUICK,
        features=("density",),
        ring_width=35,
        rings=3,
        selection=False,
        link="multiplicative",
        random_effects="none",
        marker_delay=0,
    )
    table = build_risk_table(movie, settings)
    event, x = table.rows["event"].to_numpy(), sm.add_constant(table.variables["density"].values)
    fold = movie.cells["lineage"].to_numpy()[table.rows["cell"]] % 10
    family, probability = sm.families.Binomial(sm.families.links.CLogLog()), np.empty(len(event))
    for index in range(10):
        fit = sm.GLM(event[fold != index], x[fold != index], family).fit()
        probability[fold == index] = fit.predict(x[fold == index])
    fitted, constant = (
        np.log(np.where(event, p, 1 - p)).sum() for p in (probability, event.mean())
    )

    score = cf.fit_hazard(movie, settings).summary["held_out"]
    assert score["gain"] == pytest.approx((fitted - constant) / event.sum(), rel=0.1)
    assert score["concordance"] == pytest.approx(roc_auc_score(event, probability), abs=0.015)
    assert 0 < score["low"] < score["gain"] < score["high"]


def test_an_inherited_factor_gives_no_gain_on_other_lineages():
    movie = simulate_small_colony(scenario="constant", hidden_factor=1.2, strength=2)
    result = cf.fit_hazard(movie, cf.HazardSettings(**QUICK, features=("position", "density")))
    assert result.summary["lineage_sd"] > 0.5
    assert result.summary["held_out"]["low"] < 0
    assert "no better than a constant rate" in " ".join(result.sentences())


def test_ties_count_half_in_the_concordance():
    assert compute_concordance(np.array([1.0, 2.0]), np.array([0.0, 1.0, 3.0])) == 3.5 / 6
