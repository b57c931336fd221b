"""The reference figures come from statsmodels, on risk tables that were built independently."""

from dataclasses import replace

import numpy as np
import pytest

import napari_cellfate as cf


def test_erk_activity_spreads_between_neighbours(data):
    movie = cf.read_movie(data / "erk/arcos_data_2.csv")
    movie = replace(movie, measurements=movie.measurements.assign(active=lambda t: t["m"] > 21.65))
    settings = cf.HazardSettings(
        state="active",
        features=("state-neighbours",),
        ring_width=35,
        rings=3,
        border=0,
        link="multiplicative",
        selection=False,
    )
    result = cf.fit_hazard(movie, settings.replace(random_effects="none", marker_delay=0))
    assert (result.summary["at_risk"], result.summary["events"]) == (19_613, 348)
    np.testing.assert_allclose(np.exp(result.kernel["weight"]), [1.51, 1.15, 0.99], atol=0.01)
    default = cf.fit_hazard(movie, cf.HazardSettings(state="active"))
    strong = default.coefficients.set_index("feature").loc[default.selected]
    assert np.log(strong["fold_change"]).abs().idxmax() == "state-neighbours"
    assert strong.loc["state-neighbours", "fold_low"] > 1


def test_the_rate_of_entering_s_phase_rises_and_falls_with_age(data):
    movie = cf.read_movie(data / "fucci/PIP-FUCCI_allCells.csv")
    settings = cf.HazardSettings(state="CyclePhase", from_state="G1", to_state="S")
    assert cf.count_events(movie, settings.replace(border=0))[1] == 80
    result = cf.fit_hazard(movie, settings)
    assert set(result.selected) - {"time"} == {"state-age"}  # G1 is entered at birth
    assert "or more) as time in the state goes from" in result.sentences()[0]
    # The inherited factor also explains the fall, since the slowest cells remain longest.
    plain = cf.fit_hazard(movie, settings.replace(random_effects="none"))
    assert "The rate rises with state-age to a peak" in " ".join(plain.sentences())


def test_bacteria_divide_by_age(data):
    movie = cf.read_movie(data / "bacteria/5_PA14_TL_01_21_s2_c1.csv")
    result = cf.fit_hazard(movie, cf.HazardSettings(event="division"))
    assert result.selected == ["age"]
    assert result.summary["sister_p"] == pytest.approx(0, abs=0.05)


def test_an_exit_is_followed_by_a_division_and_not_the_reverse(data):
    """The reference ratios are unadjusted, so they need only lie inside the intervals."""
    movie = cf.read_movie(data / "epidermis/tracks.csv")
    for event, feature, reference, has_effect in (
        ("division", "recent-disappearances", 1.215, True),
        ("disappearance", "recent-divisions", 0.959, False),
    ):
        result = cf.fit_hazard(movie, cf.HazardSettings(event=event, hypothesis=feature))
        row = result.coefficients.set_index("feature").loc[feature]
        assert row["ratio_low"] < reference < row["ratio_high"]
        assert (row["ratio_low"] > 1) == has_effect
        assert result.sentences()[0].startswith("There is no evidence") != has_effect


def test_a_strong_curve_is_shown_over_a_range_in_which_it_changes(data):
    movie = cf.read_movie(data / "epidermis/tracks.csv")
    result = cf.fit_hazard(movie, cf.HazardSettings(event="division", resamples=10))
    time = result.coefficients.set_index("feature").loc["time"]
    assert time["evidence"] == "strong"
    assert not time["fold_low"] <= 1 <= time["fold_high"]
