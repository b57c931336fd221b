from dataclasses import replace

import numpy as np
import pytest
from colonies import simulate_small_colony
from scipy import stats

import napari_cellfate as cf

SETTINGS = cf.HazardSettings(state="state", features=("position",), border=0)


def simulate_plate(strengths, replicates=(None,) * 8):
    return [
        replace(
            simulate_small_colony(scenario="constant", strength=strength, seed=k, duration=36),
            name=f"movie {k}",
            condition=("drug", "control")[k % 2],
            replicate=replicates[k],
        )
        for k, strength in enumerate(strengths)
    ]


def test_conditions_are_compared_as_a_t_test_on_the_movies_rates():
    movies = simulate_plate([3, 1, 4, 1.5, 2, 1.2, 3.5, 0.8])
    result = cf.fit_hazard(movies, SETTINGS)
    counts = result.tables["movies"]
    rates = -np.log1p(-counts["events"] / counts["rows"])
    oracle = stats.ttest_ind(rates[::2], rates[1::2], equal_var=False)
    row = result.tables["conditions"].iloc[0]
    assert (row["contrast"], row["compared_by"]) == ("drug vs control", "4 and 4 movies")
    np.testing.assert_allclose(
        row[["low", "high"]].tolist(), oracle.confidence_interval(), rtol=0.02
    )
    assert row["p"] == pytest.approx(oracle.pvalue, rel=0.1)
    assert set(result.tables["incidence"]["group"]) == {"drug", "control"}


def test_replicates_are_the_unit_where_there_are_any():
    result = cf.fit_hazard(simulate_plate([3, 1] * 4, "aaaabbcc"), SETTINGS)
    assert result.tables["conditions"]["compared_by"].item() == "3 paired replicates"


def test_one_movie_on_each_side_gives_no_interval():
    result = cf.fit_hazard(simulate_plate([3, 1]), SETTINGS)
    assert result.tables["conditions"][["low", "p"]].isna().all(axis=None)
    assert any("at least two" in line for line in result.sentences())


def test_a_treatment_is_a_step_from_before_to_after():
    def simulate_treated_movie(seed):
        settings = cf.ColonySettings(founders=150, frame_interval=1, duration=30, seed=seed)
        movie = cf.simulate_colony(settings, rate=lambda cells: 0.01 + 0.03 * (cells.time >= 15))
        return replace(movie, treatment_time=15)

    row = (
        cf.fit_hazard([simulate_treated_movie(k) for k in range(5)], SETTINGS)
        .tables["conditions"]
        .iloc[0]
    )
    assert row["contrast"] == "after vs before, in all movies"
    assert 0.02 < row["low"] < 0.03 < row["high"] < 0.04


def test_each_condition_gets_its_own_effects():
    movies = [
        replace(simulate_small_colony(strength=strength, seed=seed), condition=name)
        for name, strength in (("weak", 0.5), ("strong", 2))
        for seed in range(3)
    ]
    settings = SETTINGS.replace(features=("density",), ring_width=70, rings=1)
    table = cf.fit_hazard(movies, settings).tables["by_condition"].set_index("condition")
    assert table["weight"].to_dict() == pytest.approx({"weak": 0.00125, "strong": 0.005}, rel=0.2)
    assert set(table["errors_from"]) == {"3 movies"}


@pytest.mark.parametrize("weaker", [0.25, 0])
@pytest.mark.slow
def test_a_weaker_control_is_not_put_down_to_the_neighbours_state(weaker):
    movies = [
        replace(simulate_small_colony(strength=strength, seed=seed + 3 * k), condition=name)
        for k, (name, strength) in enumerate((("control", weaker), ("drug", 1)))
        for seed in range(3)
    ]
    result = cf.fit_hazard(movies, cf.HazardSettings(state="state"))
    assert result.selected == ["density"]
    factors = result.tables["movies"].groupby("condition")["rate_factor"].mean()
    assert factors["control"] / factors["drug"] == pytest.approx(weaker, abs=0.07)
    by_condition = result.tables["by_condition"].set_index("condition")
    assert by_condition["weight"]["drug"] == pytest.approx(0.0025, rel=0.25)
    rows = result.tables["rows"]
    fitted, observed = (rows.groupby("movie")[column].sum() for column in ("chance", "event"))
    np.testing.assert_allclose(fitted, observed, rtol=0.15, atol=2)
    shares = rows.filter(like="share:").sum(axis=1)
    np.testing.assert_allclose(shares.clip(0), rows["hazard"], atol=1e-6)
    assert result.tables["conditions"]["low"].item() > 0


def test_movies_that_differ_only_in_baseline_share_their_effects():
    def simulate_movie(baseline, seed):
        settings = cf.ColonySettings(founders=150, size=1200, frame_interval=1, seed=seed)
        return cf.simulate_colony(
            settings, rate=lambda c: baseline + 0.0025 * c.count_neighbours(70)
        )

    movies = [simulate_movie(baseline, seed) for seed, baseline in enumerate([0, 0.03] * 2)]
    result = cf.fit_hazard(movies, cf.HazardSettings(state="state"))
    assert result.selected == ["density"] and "rate_factor" not in result.tables["movies"]
