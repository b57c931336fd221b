"""Interactions, against statsmodels and against simulated rates."""

from dataclasses import replace

import numpy as np
import pytest
import statsmodels.api as sm
from colonies import simulate_small_colony

import napari_cellfate as cf
from napari_cellfate.hazard.risk.table import build_risk_table

QUICK = {"state": "state", "resamples": 10, "folds": 3, "border": 0}


def simulate_rate(rate):
    settings = cf.ColonySettings(founders=250, size=1300, frame_interval=1, duration=48)
    return cf.simulate_colony(settings, rate=lambda c: rate(c.count_neighbours(60), c.age))


def test_the_weight_matches_statsmodels():
    movie = simulate_small_colony()
    settings = cf.HazardSettings(
        **QUICK,
        features=("Density * time",),
        link="multiplicative",
        selection=False,
        smooth=("none",),
        random_effects="none",
        marker_delay=0,
        ring_width=70,
        rings=1,
    )
    table = build_risk_table(movie, settings)
    density, time = table.variables["density"].values[:, 0], table.variables["time"].values
    x = sm.add_constant(np.column_stack((density, time, density * time)))
    expected = sm.GLM(
        table.rows["event"], x, sm.families.Binomial(sm.families.links.CLogLog())
    ).fit()
    result = cf.fit_hazard(movie, settings)
    row = result.coefficients.set_index("feature").loc["density*time"]
    assert result.summary["candidates"] == ["time", "density", "density*time"]
    assert row["weight"] == pytest.approx(expected.params.iloc[3], rel=1e-3)
    assert row["unit"] == "log hazard ratio per neighbour within 70 µm × h"


def test_a_product_is_selected_with_its_main_effects_unshrunk():
    movie = simulate_rate(lambda density, age: 0.002 + 0.0008 * density * age)
    result = cf.fit_hazard(movie, cf.HazardSettings(**QUICK, features=("density*age",)))
    assert "density*age" in result.selected
    row = result.coefficients.set_index("feature").loc["density*age"]
    assert row["weight"] == pytest.approx(0.0008, rel=0.4)
    assert "density*age" in " ".join(result.sentences())


def test_two_main_effects_are_no_interaction():
    movie = simulate_rate(lambda density, age: 0.004 * density + 0.002 * age)
    result = cf.fit_hazard(movie, cf.HazardSettings(**QUICK, features=("density*age",)))
    assert set(result.selected) == {"density", "age"}


def test_a_category_interacts_through_each_level_and_a_column_keeps_its_name():
    movie = simulate_small_colony()
    side = np.where(movie.detections["x"] < 550, "left", "right")
    movie = replace(movie, measurements=movie.measurements.assign(side=side, **{"a*b": movie.time}))
    settings = cf.HazardSettings(**QUICK, features=("side*density", "a*b"), selection=False)
    kinds = cf.fit_hazard(movie, settings).coefficients.set_index("feature")["kind"]
    assert (kinds["side=right*density"], kinds["a*b"]) == ("interaction", "slope")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"features": ("age*age",)}, "two different features"),
        ({"features": ("age*time*density",)}, "two different features"),
        ({"features": ("age*size",)}, "no feature or column 'size'"),
        ({"features": ("density*time",), "per_frame_baseline": True}, "needs the effect of 'time'"),
        ({"features": ("density*time",), "method": "paper"}, "has no interactions"),
    ],
)
def test_an_impossible_interaction_is_refused(changes, message):
    with pytest.raises(cf.CellfateError, match=message):
        cf.fit_hazard(simulate_small_colony(), cf.HazardSettings(**QUICK, **changes))
