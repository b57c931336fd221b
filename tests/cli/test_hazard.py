import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import napari_cellfate as cf
from napari_cellfate.cli import COMMANDS, main

TRACKS = cf.sample_folder() / "tracks.csv"


def run_command(*tokens):
    return main(list(map(str, tokens)))


def test_demo_finds_the_true_cause_and_keeps_earlier_results(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "cellfate-demo").mkdir()
    assert run_command("demo", "--no-viewer") == 0
    summary = json.loads((tmp_path / "cellfate-demo-2/summary.json").read_text())
    assert summary["selected"] == ["density"]
    assert {"at_risk", "events", "link", "sister_p"} < set(summary)
    effects = pd.read_csv(tmp_path / "cellfate-demo-2/coefficients.csv")
    assert list(effects)[:6] == ["feature", "weight", "low", "high", "inclusion", "unit"]
    assert effects.query("feature == 'density'").eval("low < 0.0025 < high").item()


def test_simulate_then_features(tmp_path):
    assert run_command("simulate", "--out", tmp_path, "--founders", 20, "--duration", 20) == 0
    tracks = tmp_path / "tracks.csv"
    options = "--state", "state", "--ring-width", 50, "--rings", 2, "--from", 0, "--seed", 1
    assert run_command("features", tracks, "--out", tmp_path / "f.parquet", *options) == 0
    table = pd.read_parquet(tmp_path / "f.parquet")
    assert len(table) == len(pd.read_csv(tracks))
    assert {"age", "density_50_100", "state-neighbours_0_50", "speed"} < set(table)


@pytest.mark.slow
def test_a_marker_with_other_thresholds(tmp_path):
    images = [f"--{name}={cf.sample_folder()}/{name}.ome.tif" for name in ("image", "masks")]
    options = "--marker", "marker", "--other-thresholds", "--features", "density"
    assert run_command("hazard", TRACKS, *images, *options, "--out", tmp_path) == 0
    table = pd.read_csv(tmp_path / "thresholds.csv")
    assert table["height"].tolist() == [0.7, 0.85, 1, 1.15, 1.3]
    np.testing.assert_allclose(table["weight"], 0.0025, rtol=0.25)
    assert "A cell is on when marker is above" in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("event", "feature", "events", "ratio"),
    [
        ("division", "recent-disappearances", 183, 1.215),
        ("disappearance", "recent-divisions", 207, 0.959),
    ],
)
def test_the_epidermis_references(data, tmp_path, event, feature, events, ratio):
    options = "--field 460 460 --border 50 --ring-width 40 --rings 1 --window 4 --no-selection"
    options += f" --link multiplicative --per-frame-baseline --event {event} --features {feature}"
    assert (
        run_command("hazard", data / "epidermis/tracks.csv", "--out", tmp_path, *options.split())
        == 0
    )
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert (summary["at_risk"], summary["events"]) == (2147, events)
    for name in ("kernel.csv", "coefficients.csv"):
        assert np.exp(pd.read_csv(tmp_path / name)["weight"].item()) == pytest.approx(
            ratio, abs=0.01
        )


@pytest.mark.parametrize(
    ("tokens", "message"),
    [
        (["missing.csv", "--state", "state"], "does not exist"),
        ([TRACKS, "--state", "fate"], "no column 'fate'"),
        ([TRACKS, "--state", "state", "--field", "900"], "two or three"),
        ([TRACKS, "--state", "state", "--scheduler", "nonsense://"], "No Dask scheduler"),
    ],
)
def test_a_users_error_is_one_message(tokens, message, tmp_path, capsys):
    assert run_command("hazard", *tokens, "--out", tmp_path / "out") == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_results_are_not_overwritten_unasked(tmp_path):
    (tmp_path / "summary.json").write_text("mine")
    assert run_command("hazard", TRACKS, "--state", "state", "--out", tmp_path) == 2
    assert (tmp_path / "summary.json").read_text() == "mine"


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_help(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        run_command(command, "--help")
    assert f"cellfate {command}" in capsys.readouterr().out


def test_starting_loads_no_numerical_library():
    script = (
        "import sys, napari_cellfate.cli; print({'numpy', 'napari', 'pydantic'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
