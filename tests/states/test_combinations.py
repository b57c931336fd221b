"""States from several markers, and the order of states."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from states.lineages import build_lineage

import napari_cellfate as cf
from napari_cellfate.cli import main

PHASES = cf.StateSettings(
    marker="geminin", more_markers=("cdt1",), combinations=("G1=-+", "S=+-", "S=--", "G2=++")
)


def simulate_cycle_table(cell_count=40):
    """Cdt1 is high in G1 and G2, and geminin from the second frame of S."""
    random, parts = np.random.default_rng(0), []
    for cell in range(cell_count):
        phase = np.repeat(["G1", "S", "G2"], random.integers(4, 12, 3))
        table = pd.DataFrame({"track_id": cell, "frame": range(len(phase)), "phase": phase})
        parts.append(
            table.assign(
                x=random.uniform(0, 300),
                y=random.uniform(0, 300),
                geminin=random.normal(
                    np.where(table["phase"].shift(fill_value="G1") == "G1", 10, 60), 3
                ),
                cdt1=random.normal(np.where(phase == "S", 200, 900), 40),
            )
        )
    return pd.concat(parts, ignore_index=True)


@pytest.fixture(scope="module")
def movie():
    return cf.movie_from_tracks(simulate_cycle_table())


def test_two_markers_give_three_phases_in_the_order_of_the_table(movie):
    states = cf.call_states(movie, PHASES).states
    assert states.names == ("G1", "S", "G2")
    assert list(states.to_categorical()) == list(movie.get_measurement("phase"))
    thresholds = [marker["threshold"] for marker in states.provenance["markers"]]
    assert thresholds == pytest.approx([35, 550], rel=0.05)


def test_unnamed_combinations_are_named_after_the_markers_and_blank_ones_are_missing(movie):
    called = cf.call_states(movie, PHASES.replace(combinations=("=--", "G2=++"), min_duration=1))
    assert called.states.names == ("G2", "geminin- cdt1+", "geminin+ cdt1-")
    assert np.sum(called.states.codes < 0) == len(movie.cells)


def test_a_missing_marker_is_a_missing_state():
    table = simulate_cycle_table(3)
    table.loc[2, "cdt1"] = np.nan
    assert cf.call_states(cf.movie_from_tracks(table), PHASES).states.codes[1:4].tolist() == [
        0,
        -1,
        0,
    ]


def test_the_command_repeats_and_an_analysis_reopens(movie, tmp_path):
    tracks, first, second = (str(tmp_path / name) for name in ("tracks.csv", "first", "second"))
    cf.write_tracks(movie, tracks)
    markers = "--marker geminin --more-markers cdt1=500 --combinations G1=-+,S=+-,S=--,G2=++"
    fit = "--from S --to G2 --features time --no-selection --other-thresholds"
    main(["hazard", tracks, *markers.split(), *fit.split(), "--out", first])
    main(["run", first, tracks, "--out", second])
    summary = json.loads((tmp_path / "second" / "summary.json").read_text())
    assert summary["events"] == 40
    assert summary["state_calling"]["markers"][1]["threshold"] == 500
    assert set(pd.read_csv(tmp_path / "first" / "thresholds.csv")["events"]) == {40}

    analysis = cf.Analysis().with_movies([movie]).with_states(PHASES)
    cf.save_analysis(analysis, tmp_path / "saved.cellfate")
    opened = cf.open_analysis(tmp_path / "saved.cellfate")
    assert opened.state_settings == PHASES
    assert opened.entries[0].calling.rules == analysis.entries[0].calling.rules
    assert opened.movies[0].fingerprint == analysis.movies[0].fingerprint


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"marker": None}, "need a first marker"),
        ({"more_markers": ("geminin",)}, "each of them once"),
        ({"more_markers": ("cdt1=high",)}, "NAME=THRESHOLD"),
        ({"more_markers": ()}, "two or more markers"),
        ({"combinations": ("G1=+",)}, "with 2 signs"),
        ({"combinations": ("G1=-+", "S=-+")}, "only one name"),
    ],
)
def test_invalid_settings_name_their_cause(changes, message):
    with pytest.raises(cf.CellfateError, match=re.escape(message)):
        PHASES.replace(**changes)


def test_a_state_column_is_ordered_by_its_transitions():
    cycle = build_lineage(a="BBAA", aa="CCBCBBA", ab="CBAA")
    assert cycle.with_states("text").states.names == ("C", "B", "A")
    early, late = build_lineage(a="CCBB", b="AB"), build_lineage(a="BA", b="BBA", c="CB")
    for called in cf.call_states([early, late], cf.StateSettings(column="text")):
        assert called.states.names == ("C", "B", "A")
        assert list(called.states.to_categorical()) == list(called.get_measurement("text"))
    assert build_lineage(a="2210").with_states("text").states.names == ("0", "1", "2")
