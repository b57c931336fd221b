"""Stays and their curves, against cases worked by hand, statsmodels and scipy."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from colonies import build_movie, simulate_cycle, simulate_small_colony
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import spearmanr, t
from statsmodels.duration.survfunc import CumIncidenceRight, SurvfuncRight

import napari_cellfate as cf


def describe_movies(movies, **settings):
    defaults = {"state": "state", "features": ("time",), "border": 0}
    return cf.describe_states(movies, cf.DescriptionSettings(**defaults | settings))


@pytest.fixture(scope="module")
def cycle():
    return describe_movies(simulate_cycle(0, frame_count=80), state="phase")


def test_stays_of_a_small_lineage():
    movie = build_movie(
        (1, None, 0, "AAB.B", 0),
        (2, 1, 5, "BBAAA", 5),
        (3, 1, 5, "BB", 9),
        (4, None, 0, "A" * 10, 50),
    )
    stays = describe_movies(movie).stays
    columns = ["cell_id", "state", "start", "end", "entry", "prior_time", "exit", "divides"]
    assert stays[columns].fillna(-1).sort_values(["cell_id", "start"]).to_numpy().tolist() == [
        ["1", "A", 0, 2, "unseen", -1, "B", False],
        ["1", "B", 2, 5, "change", 0, "division", True],
        ["2", "B", 5, 7, "inherited", 3, "A", False],
        ["2", "A", 7, 9, "change", 0, "censored", False],
        ["3", "B", 5, 7, "inherited", 3, "disappearance", False],
        ["4", "A", 0, 9, "unseen", -1, "censored", False],
    ]


@given(st.lists(st.text("AB.", min_size=1, max_size=9), min_size=1, max_size=5))
def test_stays_count_every_change_and_all_the_time_between_known_states(histories):
    histories = ["AB", *histories]
    cells = [(index + 1, None, 0, text, 10 * index) for index, text in enumerate(histories)]
    endings = dict.fromkeys(range(1, len(cells) + 1), "lost")
    stays = describe_movies(build_movie(*cells, endings=endings)).stays
    known = [text.replace(".", "") for text in histories]
    assert (stays["exit"] != "censored").sum() == sum(k.count("AB") + k.count("BA") for k in known)
    assert stays["duration"].sum() == sum(max(len(text.strip(".")) - 1, 0) for text in histories)


def test_a_stay_is_censored_where_a_change_could_not_be_confirmed():
    movie = build_movie((1, None, 0, "AAABBBBBBB", 0), (2, None, 0, "A" * 10, 50))
    called = cf.call_states(movie, cf.StateSettings(column="state", min_duration=3))
    assert describe_movies(called).stays["end"].tolist() == [3, 7, 7]


@pytest.mark.parametrize("state", ["G1", "S", "G2"])
def test_dwell_times_match_statsmodels(cycle, state):
    stays = cycle.stays.query("state == @state and entry == 'change'")
    expected = SurvfuncRight(stays["duration"], stays["exit"] != "censored")
    curve = (
        cycle.tables["dwell"].query("state == @state").set_index("time").loc[expected.surv_times]
    )
    assert (stays["exit"] == "censored").sum() > 10
    np.testing.assert_allclose(curve["survival"], expected.surv_prob, atol=1e-12)
    np.testing.assert_array_equal(curve["at_risk"], expected.n_risk)
    middle = np.abs(expected.surv_prob - 0.5).argmin()
    # The cells are independent, so the jackknife over lineages is near Greenwood's formula.
    error = (curve["high"] - curve["low"]).iloc[middle] / 4
    assert error == pytest.approx(expected.surv_prob_se[middle], rel=0.35)
    median = cycle.tables["dwell_summary"].set_index("state")["median"][state]
    assert median == expected.quantile(0.5)


def test_a_daughter_continues_her_mothers_dwell_time():
    rng, cells = np.random.default_rng(0), []
    for index in range(0, 120, 3):
        length = int(rng.integers(1, 6))
        cells.append((index + 1, None, 0, "A" + "B" * length, index))
        for daughter in (2, 3):
            text = ("B" * int(rng.integers(1, 14)) + "A" * 14)[: 13 - length]
            cells.append((index + daughter, index + 1, 1 + length, text, index + daughter))
    result = describe_movies(build_movie(*cells))
    stays = result.stays.query("state == 'B'")
    # statsmodels counts a subject as at risk at its entry time, so entries are made a little later.
    expected = SurvfuncRight(
        stays["prior_time"] + stays["duration"] + 1,
        stays["exit"] == "A",
        stays["prior_time"] + 1.01 - (stays["duration"] == 0),
    )
    curve = result.tables["dwell"].query("state == 'B'").set_index("time")
    assert (stays["entry"] == "inherited").sum() == 80
    np.testing.assert_allclose(curve["survival"][expected.surv_times - 1], expected.surv_prob)


@pytest.mark.filterwarnings("ignore::RuntimeWarning:statsmodels")
def test_incidence_matches_statsmodels():
    rng = np.random.default_rng(1)
    waits, fates, ends = (
        rng.integers(1, 20, 200),
        rng.choice(["C", "D"], 200),
        rng.integers(5, 25, 200),
    )
    texts = [("A" + "B" * w + f * 30)[:e] for w, f, e in zip(waits, fates, ends, strict=True)]
    cells = [(index + 1, None, 0, text, index) for index, text in enumerate(texts)]
    result = describe_movies(build_movie(*cells, endings=dict.fromkeys(range(1, 201), "lost")))
    is_seen = waits + 1 < ends
    expected = CumIncidenceRight(np.minimum(waits, ends - 2), is_seen * (1 + (fates == "D")))
    for index, fate in enumerate("CD"):
        curve = (
            result.tables["incidence"].query(f"state == 'B' and to == '{fate}'").set_index("time")
        )
        np.testing.assert_allclose(curve["incidence"][expected.times], expected.cinc[index])


def test_correlations_match_scipy(cycle):
    pairs = cycle.tables["relatives"].query("state == 'S' and relation == 'mother and daughter'")
    row = (
        cycle.tables["correlations"]
        .set_index(["state", "relation"])
        .loc["S", "mother and daughter"]
    )
    assert row["correlation"] == pytest.approx(
        spearmanr(pairs["duration_1"], pairs["duration_2"])[0]
    )
    assert row["low"] < row["correlation"] < row["high"]


def test_fractions_match_a_direct_count(cycle):
    movie = simulate_cycle(0, frame_count=80)
    expected = pd.crosstab(movie.time, movie.measurements["phase"], normalize="index")
    fractions = cycle.tables["fractions"].pivot_table("fraction", "time", "state")
    np.testing.assert_allclose(fractions, expected[fractions.columns])


def test_bands_and_points_come_from_replicates():
    movies = [
        replace(
            simulate_small_colony(
                scenario="constant", founders=40, duration=24, strength=k, seed=seed
            ),
            name=f"{condition}{seed}",
            condition=condition,
            replicate=f"day {seed}",
        )
        for condition, strengths in (("control", (1, 2, 3)), ("drug", (4, 6, 8)))
        for seed, k in enumerate(strengths)
    ]
    result = describe_movies(iter(movies))
    assert result.summary["interval_units"] == {"control": "3 replicates", "drug": "3 replicates"}
    selection = "condition == 'drug' and to == '1'"
    points = result.tables["replicate_rates"].query(selection)
    counts = [cf.count_events(m, cf.HazardSettings(state="state", border=0)) for m in movies[3:]]
    assert list(zip(points["time_at_risk"], points["events"], strict=True)) == counts
    events, times = points["events"], points["time_at_risk"]
    left_out = np.log((events.sum() - events) / (times.sum() - times))
    margin = t.ppf(0.975, 2) * np.sqrt(2 / 3 * ((left_out - left_out.mean()) ** 2).sum())
    rate = result.tables["rates"].query(selection).iloc[0]
    assert rate["high"] == pytest.approx(events.sum() / times.sum() * np.exp(margin))


def test_alignment_shows_a_rise_before_the_event_only_in_cells_that_have_it():
    movie = simulate_small_colony(scenario="constant", cycle=1000)
    state = movie.measurements["state"].to_numpy()
    is_last_before = np.r_[(np.diff(state) == 1) & (np.diff(movie.cell) == 0), False]
    movie = replace(movie, measurements=movie.measurements.assign(pulse=1.0 * is_last_before))
    aligned = describe_movies(movie, features=("pulse", "time"), span=3).tables["aligned"]
    means = aligned.query("to == '1'").pivot_table("mean", ["feature", "cells"], "lag")
    assert means.loc["pulse", "with the event"].tolist() == [0, 0, 1, 0, 0, 0, 0]
    assert (means.loc["pulse", "matched"] == 0).all()
    assert means.loc["time (h)", -1].nunique() == 1


def test_without_states_a_stay_is_a_cell_cycle():
    result = describe_movies(simulate_small_colony(), state=None)
    row = result.tables["dwell_summary"].iloc[0]
    assert (row["state"], row["median"]) == ("cell cycle", 12)


def test_bad_input_is_refused():
    movie = simulate_cycle(0, frame_count=80)
    with pytest.raises(cf.CellfateError, match="categories"):
        describe_movies(movie, state="phase", features=("phase",))
    with pytest.raises(cf.CellfateError, match="different units"):
        describe_movies([movie, simulate_small_colony()], state=None)
    with pytest.raises(cf.CellfateError, match="no movie"):
        describe_movies([])
