from dataclasses import replace

import numpy as np
import pytest

import napari_cellfate as cf
from napari_cellfate.hazard.inference.fold_changes import MIN_RELATIVE_RATE

COLONY = cf.ColonySettings(founders=120, size=700, duration=36, frame_interval=1, strength=2)


@pytest.fixture(scope="module")
def movie():
    return cf.simulate_colony(COLONY).with_states("state")


@pytest.fixture(scope="module")
def result(movie):
    return cf.fit_hazard(movie, cf.HazardSettings(resamples=10))


def edit_density(result, summary=(), **values):
    table = result.coefficients.set_index("feature")
    for column, value in values.items():
        table.loc["density", column] = value
    tables = result.tables | {"coefficients": table.reset_index()}
    return replace(result, tables=tables, summary=result.summary | dict(summary))


@pytest.mark.parametrize(
    ("folds", "floor", "expected"),
    [
        ((4, 2, 8), "", "rises 4-fold (95% interval 2 to 8)"),
        ((0.25, 0.1, 0.5), "", "falls 4-fold (95% interval 2 to 10)"),
        ((9, 3, 40), "high", "rises 9-fold (95% interval 3 or more)"),
        ((30, 5, 40), "change,high", "rises more than 30-fold (95% interval 5 or more)"),
        ((0.04, 0.03, 0.05), "change,low,high", "falls more than 25-fold"),
    ],
)
def test_the_verdict_leads_with_the_fold_change(result, folds, floor, expected):
    columns = dict(zip(("fold_change", "fold_low", "fold_high"), folds, strict=True))
    edited = edit_density(result, **columns, fold_floor=floor, fold_range="from 1 to 7 within 9 µm")
    assert edited.sentences()[0] == (
        f"The rate of onsets {expected} as the number of neighbours within 9 µm goes from 1 to 7."
    )


def test_only_strong_evidence_is_a_finding(result):
    evidence = result.summary["evidence"] | {"density": "borderline", "state-neighbours": "none"}
    summary = {"selected": [], "evidence": evidence, "doubts": {"density": "weak"}}
    summary |= {"lineage_sd": 0, "spatial_sd": 0, "marker_delay": 0}
    weak = edit_density(result, summary, evidence="borderline", selected=False)
    assert weak.sentences()[0] == "No feature goes reliably with the rate of onsets."
    assert "Borderline, and so no finding: density" in " ".join(weak.sentences())
    patchy = replace(weak, summary=weak.summary | {"spatial_sd": 0.8, "spatial_range": 120})
    assert patchy.sentences()[0].startswith("Neighbours change together because they share a place")


def test_a_rate_that_reaches_zero_gives_only_a_bound(movie):
    """No cell divides when young, so no finite ratio of the additive rates is right."""
    settings = cf.HazardSettings(event="division", features=("age",), random_effects="none")
    fit = cf.fit_hazard(movie, settings.replace(selection=False))
    row = fit.coefficients.set_index("feature").loc["age"]
    assert "change" in row["fold_floor"] and row["fold_change"] > 1 / MIN_RELATIVE_RATE
    assert fit.sentences()[0].startswith("The rate of divisions rises more than")


def test_a_hypothesis_is_adjusted_for_the_usual_confounders(movie):
    fit = cf.fit_hazard(movie, cf.HazardSettings(hypothesis="State_Neighbours"))
    assert {*fit.summary["candidates"]} == {
        "state-neighbours",
        "time",
        "age",
        "position",
        "density",
    }
    # Only density drives the simulation, and crowded cells also have more changed neighbours.
    assert fit.sentences()[0].startswith("There is no evidence of it.")
    alone = fit.settings.replace(features=("state-neighbours",), random_effects="none")
    weights = [
        each.coefficients.set_index("feature").at["state-neighbours", "weight"]
        for each in (fit, cf.fit_hazard(movie, alone))
    ]
    assert weights[0] < weights[1]
    assert not fit.settings.selection and "The hypothesis concerned" in fit.methods()


def test_a_hypothesis_that_cannot_be_estimated_is_refused(movie):
    constant = replace(movie, measurements=movie.measurements.assign(dose=np.ones(len(movie.cell))))
    with pytest.raises(cf.CellfateError, match="'dose' is the same in every row"):
        cf.fit_hazard(constant, cf.HazardSettings(hypothesis="dose"))
