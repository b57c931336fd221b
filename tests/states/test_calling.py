import itertools
import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from states.lineages import build_lineage, format_states

from napari_cellfate.common.errors import CellfateError
from napari_cellfate.io.read import read_movie
from napari_cellfate.states.calling import call_movie_states, call_states
from napari_cellfate.states.changes import build_cell_table, find_state_changes
from napari_cellfate.states.settings import StateSettings

MARKER = StateSettings(marker="m", threshold=50, hysteresis=20, min_duration=3, bleaching=False)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ({"a": "__^^__^^^^"}, {"a": "______^^^^"}),
        ({"a": "_^^^~~~~___"}, {"a": "_^^^^^^^___"}),
        ({"a": "_^~^^^"}, {"a": "___^^^"}),
        ({"a": "_^?^?^"}, {"a": "_^?^?^"}),
        ({"a": "^___"}, {"a": "____"}),
        ({"a": "___^^"}, {"a": "___??"}),
        ({"a": "__^", "aa": "^^", "ab": "^^^"}, {"a": "__^", "aa": "^^", "ab": "^^^"}),
        ({"a": "__^", "aa": "^^", "ab": "___"}, {"a": "___", "aa": "^^", "ab": "___"}),
        ({"a": "__^", "aa": "^^", "ab": "^"}, {"a": "__^", "aa": "^^", "ab": "^"}),
        ({"a": "^^^", "aa": "_^^", "ab": "~~"}, {"a": "^^^", "aa": "^^^", "ab": "^^"}),
    ],
)
def test_a_change_must_last_through_gaps_and_divisions(cells, expected):
    assert format_states(call_states(build_lineage(**cells), MARKER)) == expected


def test_an_irreversible_state_is_kept_and_inherited():
    movie = build_lineage(a="_^^^___", aa="____", ab="^^^")
    called = call_states(movie, MARKER.replace(irreversible=True))
    assert format_states(called) == {"a": "_^^^^^^", "aa": "^^^^", "ab": "^^^"}


def test_a_falling_marker_is_on_below_the_threshold():
    called = call_states(build_lineage(a="^^^____"), MARKER.replace(falling=True))
    assert format_states(called) == {"a": "___^^^^"}


def test_neighbours_learn_of_a_change_once_it_is_confirmed():
    called = call_states(build_lineage(a="__^^^^______"), MARKER)
    assert format_states(called, "confirmed") == {"a": "____^^^^____"}
    # Neither while a state awaits confirmation, nor in the last three frames.
    assert "".join(map(str, called.states.decidable.astype(int))) == "110011001000"


@given(st.text("_^", min_size=1, max_size=30), st.integers(1, 4))
def test_one_track_agrees_with_a_filter_on_runs(readings, duration):
    state, expected = "_", ""
    runs = [(reading, len(list(run))) for reading, run in itertools.groupby(readings)]
    for index, (reading, length) in enumerate(runs):
        state = reading if length >= duration else state
        expected += ("?" if reading != state and index == len(runs) - 1 else state) * length
    called = call_states(build_lineage(a=readings), MARKER.replace(min_duration=duration))
    assert format_states(called) == {"a": expected}


@given(st.lists(st.text("_~^?", min_size=1, max_size=8), min_size=5, max_size=5), st.data())
def test_confirmed_states_never_look_ahead(readings, draw):
    movie = build_lineage(
        **dict(zip(["a", "aa", "ab", "aaa", "aab"], readings, strict=True)), b="_"
    )
    settings = MARKER.replace(irreversible=draw.draw(st.booleans()))
    early = movie.frame <= draw.draw(st.integers(0, 20))
    other = movie.measurements.assign(m=movie.get_measurement("m").where(early, 90.0))
    one, two = (call_states(m, settings) for m in (movie, replace(movie, measurements=other)))
    assert np.array_equal(one.states.confirmed[early], two.states.confirmed[early])


def test_a_minimum_duration_leaves_the_rate_of_onsets_unbiased():
    random = np.random.default_rng(0)
    # Pulses of at least three frames, between which the chance of an onset is 0.2 in each frame.
    tracks = (
        "".join("_" * (2 + random.geometric(0.2)) + "^^^" for _ in "12345") for _ in range(900)
    )
    movie = build_lineage(**{chr(256 + n): track[:20] for n, track in enumerate(tracks)})
    states = call_states(movie, MARKER).states
    at_risk = states.decidable & (states.codes == 0) & (movie.frame >= 2)
    assert np.roll(states.codes, -1)[at_risk].mean() == pytest.approx(0.2, abs=0.015)


def test_text_states_stand_as_they_are_and_can_be_deflickered():
    movie = build_lineage(a="AAABAABBBCBBCCC")
    assert format_states(call_states(movie, StateSettings(column="text"))) == {
        "a": "AAABAABBBCBBCCC"
    }
    calling = call_movie_states(movie, StateSettings(column="text", min_duration=2))
    assert format_states(calling.movie) == {"a": "AAAAAABBBBBBCCC"}
    counts = {(a, b): (before, after) for a, b, before, after in calling.count_changes().values}
    assert counts == {
        ("A", "B"): (2, 1),
        ("B", "A"): (1, 0),
        ("B", "C"): (2, 1),
        ("C", "B"): (1, 0),
    }


def test_a_fit_that_names_the_column_in_the_same_letters_keeps_the_filter():
    called = call_states(build_lineage(a="AABAA"), StateSettings(column="TEXT", min_duration=2))
    assert format_states(called.with_states("TEXT")) == {"a": "AAAAA"}


def test_states_merge_before_they_are_deflickered():
    settings = StateSettings(column="text", min_duration=3, rename=("b=X", "C = X", "D="))
    assert format_states(call_states(build_lineage(a="AAABCBD"), settings)) == {"a": "AAAXXX?"}


def test_sisters_born_in_a_new_state_are_one_change():
    movie = build_lineage(a="AA?", aa="BB", ab="?B").with_states("text")
    assert find_state_changes(movie, movie.states)[["before", "from", "to"]].values.tolist() == [
        [1, "A", "B"]
    ]
    table = build_cell_table(movie).set_index("cell")
    assert table["in_frame"].fillna(-1).to_dict() == {"a": -1, "aa": 3, "ab": 4}
    assert table.loc["ab", ["becomes", "mother", "founder"]].tolist() == ["B", "a", "a"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"marker": "GFP"}, "no column 'GFP'. Choose from: text, m"),
        ({"marker": "text"}, "holds text"),
        ({"threshold": 3}, "needs a marker"),
        ({"marker": "m", "column": "text"}, "Choose one"),
        ({"column": "text", "rename": ("G1",)}, "OLD=NEW"),
        ({"column": "text", "rename": ("G1=G",)}, "Its states are: _, ^"),
    ],
)
def test_wrong_settings_name_their_cause(settings, message):
    with pytest.raises(CellfateError, match=re.escape(message)):
        call_states(build_lineage(a="__^^"), StateSettings(**settings))


def test_the_erk_reference_count_without_filters(data):
    movie = read_movie(data / "erk" / "arcos_data_2.csv")
    called = call_states(
        movie, StateSettings(marker="m", threshold=21.65, hysteresis=0, min_duration=1)
    )
    assert (find_state_changes(called, called.states)["to"] == "on").sum() == 348
