from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from states.lineages import build_lineage

import napari_cellfate as cf

HISTORY = ("state-age", "earlier-visits", "mother-state-time")
MARKER = cf.StateSettings(marker="m", threshold=50, hysteresis=20, min_duration=2, bleaching=False)
NAMES = ["a", "aa", "ab", "aaa", "aab"]
nan = np.nan


def tabulate_history(movie, features=HISTORY, **options):
    table = cf.compute_features(movie, cf.FeatureSettings(features=features, **options))
    return table.set_index(["track_id", "frame"])


def test_history_follows_the_lineage_and_an_unseen_entry_is_unknown():
    table = tabulate_history(build_lineage(a="AABBBC", aa="CAAB", ab="A?AB"), state="text")
    expected = {
        "state-age": [nan, nan, 0, 1, 2, 0, 1, 0, 1, 0, 0, 1, 2, 0],
        "earlier-visits": [0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 1, 1, 1],
        "mother-state-time": [*[nan] * 6, 1, nan, nan, 3, nan, nan, nan, 3],
    }
    for name, values in expected.items():
        np.testing.assert_array_equal(table[name], values, name)


def test_a_confirmed_state_is_as_old_as_its_onset():
    table = tabulate_history(cf.call_states(build_lineage(a="__^^^^", b="^^^^"), MARKER))
    np.testing.assert_array_equal(table["state-age"]["a"], [nan, nan, nan, 1, 2, 3])
    assert table["state-age"]["b"].isna().all()


def test_a_cell_that_is_on_from_its_first_frame_is_no_recent_onset():
    movie = cf.call_states(build_lineage(a="??^^^^^", b="_______"), MARKER)
    table = tabulate_history(movie, ("recent-onsets",), ring_width=5, rings=1, window=2)
    assert table["recent-onsets_0_5"].sum() == 0


@settings(max_examples=40, deadline=None)
@given(st.lists(st.text("ABC", min_size=1, max_size=5), min_size=5, max_size=5))
def test_history_agrees_with_a_walk_along_each_line_of_descent(texts):
    cells = dict(zip(NAMES, texts, strict=True))
    table = tabulate_history(build_lineage(**cells), state="text")
    for (cell, frame), row in table.iterrows():
        past = "".join(cells[cell[:n]] for n in range(1, len(cell) + 1))[: frame + 1]
        state, before = past[-1], past.rstrip(past[-1])
        age = len(past) - len(before) - 1 if before else nan
        visits = sum(a == state != b for a, b in zip(before, past[1:], strict=False))
        mother = cells.get(cell[:-1], "")
        unseen = len(cell) == 1 or (len(cell) == 2 and mother.find(state) <= 0)
        expected = [age, visits, nan if unseen else mother.count(state)]
        assert row[list(HISTORY)].tolist() == pytest.approx(expected, nan_ok=True)


@settings(max_examples=60, deadline=None)
@given(
    st.lists(st.text("_~^?", min_size=1, max_size=6), min_size=5, max_size=5),
    st.integers(0, 12),
    st.sampled_from([10.0, 90.0]),
    st.integers(1, 3),
)
def test_history_from_a_marker_never_looks_ahead(texts, cut, later_value, duration):
    movie = build_lineage(**dict(zip(NAMES, texts, strict=True)), b="_")
    values = movie.get_measurement("m").where(movie.frame <= cut, later_value)
    changed = replace(movie, measurements=movie.measurements.assign(m=values))
    first, second = (
        tabulate_history(cf.call_states(each, MARKER.replace(min_duration=duration)))
        for each in (movie, changed)
    )
    pd.testing.assert_frame_equal(
        *(t.query(f"frame <= {cut}")[list(HISTORY)] for t in (first, second))
    )
