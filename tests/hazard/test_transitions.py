"""All transitions at once: counts, equality with single fits, plates, and saving."""

import json
from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from colonies import build_movie, simulate_cycle

import napari_cellfate as cf
from napari_cellfate.cli import main
from napari_cellfate.hazard.risk import table as risk_table

QUICK = cf.HazardSettings(state="phase", resamples=10, folds=3, border=0)
SIMPLE = QUICK.replace(features=("state-age",), random_effects="none", marker_delay=0)
OPTIONS = "--state phase --resamples 10 --folds 3 --border 0 --features state-age"


@pytest.fixture(scope="module")
def movie():
    return simulate_cycle(0, frame_count=70)


@pytest.fixture(scope="module")
def result(movie):
    return cf.fit_transitions(movie, QUICK)


def test_counts_are_exact_and_only_the_timers_have_state_age(movie, result):
    phase = movie.measurements["phase"].to_numpy()
    steps = Counter(zip(phase[:-1], phase[1:], np.diff(movie.cell) == 0, strict=True))
    divisions = movie.info()["divisions"]
    assert result.transitions[["from", "to", "observed", "selected"]].to_numpy().tolist() == [
        ["G1", "S", steps["G1", "S", True], "state-age"],
        ["S", "G2", steps["S", "G2", True], ""],
        ["G2", "G1", divisions, "state-age"],
        ["G2", "division", divisions, "state-age"],
    ]
    # The recent- features of a division have no full window in the first four frames.
    early = (movie.frame[movie.last_rows[movie.cells["daughters"] > 0]] < 4).sum()
    left_out = result.transitions["observed"] - result.transitions["events"]
    assert left_out.tolist() == [0, 0, 0, early]
    assert result.transitions["at_division"].tolist() == [0, 0, divisions, 0]
    assert "onset" not in " ".join(result.get_fit("g1", "s").sentences())


@pytest.mark.parametrize(
    ("fate", "changes"), [("G1", {"to_state": "G1"}), ("division", {"event": "division"})]
)
def test_each_fit_equals_the_single_fit(movie, result, fate, changes):
    expected = cf.fit_hazard(movie, QUICK.replace(from_state="G2", **changes))
    fit = result.get_fit("G2", fate)
    assert (fit.settings, fit.sentences()) == (expected.settings, expected.sentences())
    for name, table in expected.tables.items():
        pd.testing.assert_frame_equal(fit.tables[name], table)


def test_each_feature_is_computed_once(movie, monkeypatch):
    calls, compute = Counter(), risk_table.compute_variables

    def count_calls(context, name):
        calls[name] += 1
        return compute(context, name)

    monkeypatch.setattr(risk_table, "compute_variables", count_calls)
    cf.fit_transitions(movie, SIMPLE.replace(features=("density", "state-age"), selection=False))
    assert calls == {"density": 1, "state-age": 1}


def test_a_rare_transition_is_listed_and_not_fitted():
    movie = build_movie(
        (1, None, 0, "AABBA", 0), (2, None, 0, "AAB", 50), (3, None, 0, "AAAAA", 99)
    )
    result = cf.fit_transitions(movie, SIMPLE.replace(state="state"))
    assert result.transitions[["from", "to", "events", "at_risk"]].to_numpy().tolist() == [
        ["A", "B", 2, 8],
        ["B", "A", 1, 2],
        ["B", "disappearance", 1, 3],
    ]
    assert result.sentences()[0] == "No transition could be fitted."
    with pytest.raises(cf.CellfateError, match=r"not fitted. Too few events"):
        result.get_fit("A", "B")
    with pytest.raises(cf.CellfateError, match=r"was not seen. Choose from: A → B"):
        result.get_fit("A", "division")
    with pytest.raises(cf.CellfateError, match="no transition to fit"):
        cf.fit_transitions(movie, QUICK.replace(state="state", event="division"))


def test_state_names_become_safe_and_distinct_directories(movie, tmp_path):
    names = {"G1": "../a", "S": "b/", "G2": "b?"}
    renamed = replace(movie, measurements=movie.measurements.replace(names))
    result = cf.fit_transitions(renamed, SIMPLE.replace(selection=False))
    cf.write_result(result, tmp_path / "out")
    written = {path.parent.name for path in (tmp_path / "out").glob("*/coefficients.csv")}
    assert written == set(result.transitions["directory"]) and len(written) == 4


def test_the_result_reopens_whole(movie, result, tmp_path):
    cf.save_analysis(
        cf.Analysis().with_movies([movie]).with_result(result), tmp_path / "a.cellfate"
    )
    reopened = cf.open_analysis(tmp_path / "a.cellfate").results["transitions"]
    pd.testing.assert_frame_equal(reopened.transitions, result.transitions)
    assert [fit.sentences() for fit in reopened.parts.values()] == [
        fit.sentences() for fit in result.parts.values()
    ]
    assert cf.read_fit(tmp_path / "a.cellfate", transition="s-to-g2").summary["event"] == "S → G2"


@pytest.mark.slow
def test_the_command_on_a_plate_matches_the_api(tmp_path, capsys):
    paths = [tmp_path / f"well{index}.csv" for index in range(2)]
    # The second movie lacks G2, which the first has.
    for path, states in zip(paths, ({}, {"G2": "S"}), strict=True):
        table = cf.track_table(simulate_cycle(len(states), 40, 50))
        table.replace({"phase": states}).to_csv(path, index=False)
    out, options = tmp_path / "out", f"{OPTIONS} --random-effects none --marker-delay 0 --to G2"
    arguments = ["hazard", *map(str, paths), "--all-transitions", "--out", str(out)]
    assert main([*arguments, *options.split()]) == 0
    expected = cf.fit_transitions(list(map(cf.read_movie, paths)), SIMPLE.replace(to_state="G2"))
    columns = ["from", "to", "events", "at_risk", "rate"]
    pd.testing.assert_frame_equal(
        pd.read_csv(out / "transitions.csv")[columns], expected.transitions[columns]
    )
    weights = pd.read_csv(out / "S-to-G2/coefficients.csv")["weight"]
    np.testing.assert_allclose(weights, expected.get_fit("S", "G2").coefficients["weight"])
    assert (out / "S-to-G2/report.html").exists()

    assert main(["run", str(out), str(paths[0]), "--out", str(tmp_path / "again")]) == 0
    assert json.loads((tmp_path / "again/summary.json").read_text())["fitted"] == ["S-to-G2"]
    predict = ["predict", str(out), str(paths[0]), "--horizon", "2", "--out", str(tmp_path / "p")]
    assert main(predict) == 2
    assert "Choose one (--transition) from: S-to-G2" in capsys.readouterr().err
    assert main([*predict, "--transition", "S-to-G2"]) == 0
