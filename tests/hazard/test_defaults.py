"""Default candidates that cannot be fitted, perfect predictors, and the methods paragraph."""

from dataclasses import replace

import numpy as np
import pytest
from colonies import simulate_small_colony

import napari_cellfate as cf
from napari_cellfate.hazard.risk import storage
from napari_cellfate.hazard.risk.table import build_risk_table, derive_competitor_settings

DIVISION = cf.HazardSettings(event="division", border=0)
ONSET = cf.HazardSettings(state="state", border=0)


def add_column(movie, **columns):
    return replace(movie, measurements=movie.measurements.assign(**columns))


def count_frames_left(movie):
    """Return the frames until each detection's division; inf if its cell does not divide."""
    frames_left = movie.frame[movie.last_rows][movie.cell] - movie.frame
    return np.where(movie.cells["daughters"].to_numpy()[movie.cell] > 1, frames_left, np.inf)


@pytest.mark.parametrize("selection", [True, False])
@pytest.mark.parametrize("features", [None, DIVISION.default_features])
def test_an_unfittable_default_candidate_is_dropped_with_a_note(features, selection):
    settings = DIVISION.replace(features=features, selection=selection)
    result = cf.fit_hazard(simulate_small_colony(), settings)
    assert "age" in result.selected
    assert "recent-disappearances" not in result.summary["candidates"]
    assert any("'recent-disappearances' is the same" in line for line in result.sentences())


@pytest.mark.parametrize(("others", "selection"), [((), True), (("age",), False)])
def test_an_unfittable_feature_of_a_hypothesis_is_refused(others, selection):
    settings = DIVISION.replace(features=("recent-disappearances", *others), selection=selection)
    with pytest.raises(cf.CellfateError, match="'recent-disappearances' is the same"):
        cf.fit_hazard(simulate_small_colony(), settings)


@pytest.mark.parametrize("link", ["additive", "multiplicative"])
@pytest.mark.parametrize(
    ("features", "headline"),
    [
        (("phase",), "Divisions occur only where phase is G2: there are none"),
        (("phase", "time", "density"), "Divisions occur only where phase is G2: there are none"),
        (("flag", "time"), "Divisions occur only where flag is 1: there are none"),
        (("mitotic", "time"), "Divisions occur only where mitotic is M"),
        (("rounded", "time"), "The event is certain where rounded is 1"),
    ],
)
def test_a_perfect_predictor_is_the_headline(features, headline, link):
    movie = simulate_small_colony(duration=30)
    frames_left = count_frames_left(movie)
    movie = add_column(
        movie,
        phase=np.select([frames_left < 4, frames_left < 8], ["G2", "S"], "G1"),
        flag=1 * (frames_left < 4),
        mitotic=np.where(frames_left == 0, "M", "interphase"),
        rounded=1 * ((frames_left == 0) & (movie.cell % 2 == 0)),
    )
    result = cf.fit_hazard(movie, DIVISION.replace(features=features, link=link, resamples=10))
    assert result.selected[0] == features[0]
    assert result.sentences()[0].startswith(headline)
    assert "reported from its counts" in result.methods()


def test_a_rare_category_without_events_is_no_finding():
    movie = simulate_small_colony()
    rare = (count_frames_left(movie) > 0) & (np.arange(len(movie.frame)) % 1000 == 0)
    movie = add_column(movie, kind=np.where(rare, "rare", "common"))
    result = cf.fit_hazard(movie, DIVISION.replace(features=("kind", "age")))
    assert result.selected == ["age"]


def test_none_is_a_level():
    movie = simulate_small_colony()
    movie = add_column(movie, construct=np.where(movie.cell % 2, "none", "GFP"))
    result = cf.fit_hazard(movie, ONSET.replace(features=("construct",), selection=False))
    assert result.summary["at_risk"] == cf.count_events(movie, ONSET.replace(features=("time",)))[0]
    assert "construct=none" in set(result.coefficients["feature"])


def test_the_methods_describe_only_what_ran():
    movies = [
        replace(simulate_small_colony(seed=seed), condition=condition)
        for seed, condition in enumerate(("control", "drug"))
    ]
    methods = cf.fit_hazard(movies, ONSET).methods()
    assert "within 2 of the best" in methods and "without an interval" in methods
    assert "one-standard-error" not in methods and "t intervals" not in methods


def test_state_calling_is_reported():
    result = cf.fit_hazard(simulate_small_colony(), ONSET)
    sentence = "The threshold was 300."
    called = replace(result, summary=result.summary | {"state_calling": {"sentences": [sentence]}})
    assert sentence in called.sentences() and sentence in called.methods()


def test_a_condition_without_divisions_stays_in_the_incidence():
    movies = [
        replace(simulate_small_colony(death_rate=0.02, cycle=cycle), condition=condition)
        for cycle, condition in ((12, "control"), (1e6, "arrested"))
    ]
    settings = DIVISION.replace(event="disappearance", features=("time",), selection=False)
    incidence = cf.fit_hazard(movies, settings).tables["incidence"]
    assert set(incidence["group"]) == {"control", "arrested"}
    assert set(incidence["clock"]) == {"time"}


def test_stored_competitors_equal_tables_built_alone(tmp_path):
    movie = simulate_small_colony()
    state = movie.measurements["state"] * (1 + movie.cells["lineage"].to_numpy()[movie.cell] % 2)
    movie = add_column(movie, state=state)
    settings = ONSET.replace(from_state="0", to_state="1", competing=True, ring_width=20)
    storage.save_risk_table(build_risk_table(movie, settings), tmp_path / "table")
    table = storage.load_risk_table(tmp_path / "table")
    for fate in ("2", "death", "absent"):
        expected = build_risk_table(movie, derive_competitor_settings(settings, "0", fate))
        actual = table.get_competitor(fate)
        np.testing.assert_array_equal(actual.rows["event"], expected.rows["event"])
        for name, variable in expected.variables.items():
            np.testing.assert_array_equal(actual.variables[name].values, variable.values)
    destination = table.metadata.destinations.index("2")
    competitor_events = table.get_competitor("2").rows["event"]
    np.testing.assert_array_equal(table.rows["destination"] == destination, competitor_events)
    assert set(table.rows["origin"]) == {table.metadata.states.index("0")}


def test_a_few_returns_to_the_first_state_do_not_hide_a_trend_in_time():
    colony = {"founders": 400, "size": 2400, "cycle": 24, "duration": 60, "frame_interval": 1}
    movie = cf.simulate_colony(cf.ColonySettings(**colony, scenario="time", tracking_error=0.3))
    result = cf.fit_hazard(movie, cf.HazardSettings(state="state", resamples=10))
    assert "state-age" in result.summary["candidates"]
    assert result.selected == ["time"]
