import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from napari_cellfate.analysis.archive.writer import save_analysis
from napari_cellfate.analysis.model import Analysis
from napari_cellfate.cli import main
from napari_cellfate.hazard.fit import fit_hazard
from napari_cellfate.hazard.settings import HazardSettings
from napari_cellfate.io.write import write_tracks
from napari_cellfate.simulate.colony import simulate_colony
from napari_cellfate.simulate.settings import ColonySettings
from napari_cellfate.states.settings import StateSettings

COLONY = ColonySettings(founders=60, size=500, duration=20, frame_interval=1)
STATES = StateSettings(marker="GFP", threshold=55, min_duration=3)
FIT = HazardSettings(features=("density",), selection=False, ring_width=35, rings=2, seed=5)


@pytest.fixture(scope="module")
def movie():
    movie = simulate_colony(COLONY)
    noise = np.random.default_rng(0).normal(0, 12, len(movie.frame))
    measurements = pd.DataFrame({"GFP": 20 + 80 * movie.get_measurement("state") + noise})
    return replace(movie, measurements=measurements, states=None)


@pytest.fixture(autouse=True)
def working_directory(movie, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("napari_cellfate.report.page.report_html", lambda result: "")
    write_tracks(movie, "tracks.csv")


def read_weights(directory):
    return pd.read_csv(f"{directory}/kernel.csv")["weight"].to_numpy()


def test_the_command_and_a_saved_analysis_and_its_results_all_agree(movie, tmp_path, capsys):
    analysis = Analysis().with_movies([movie]).with_states(STATES).with_drift_subtracted(0)
    save_analysis(analysis, "unfitted.cellfate")
    result = fit_hazard(analysis.movies, FIT)
    save_analysis(analysis.with_result(result), "first.cellfate")
    options = "--marker GFP --threshold 55 --min-duration 3 --subtract-drift --features density"
    options += " --no-selection --ring-width 35 --rings 2 --seed 5"
    for tokens in (
        f"hazard tracks.csv {options} --out typed",
        "run first.cellfate tracks.csv --out saved",
        "run typed tracks.csv --out again",
    ):
        assert main(tokens.split()) == 0
        assert read_weights(tokens.split()[-1]) == pytest.approx(result.tables["kernel"]["weight"])

    assert main(["run", "again", "tracks.csv", "--threshold", "95", "--out", "higher"]) == 0
    events = json.loads((tmp_path / "higher/summary.json").read_text())["events"]
    assert 0 < events != result.summary["events"]

    movie.detections[["frame", "track_id", "x", "y"]].join(movie.measurements).to_csv("pixels.csv")
    for tokens, message in (
        ("run first.cellfate pixels.csv", "saved distances are in µm"),
        ("run unfitted.cellfate tracks.csv", "no hazard fit"),
        ("run . tracks.csv", "no settings to repeat"),
        ("run tracks.csv tracks.csv", "not a saved analysis"),
        ("hazard tracks.csv --marker RFP", "Choose from: GFP"),
    ):
        assert main([*tokens.split(), "--out", "refused"]) == 2
        assert message in capsys.readouterr().err


def test_a_saved_calibration_does_not_silently_replace_a_movies_own(movie, capsys):
    movie.detections[["frame", "track_id", "x", "y"]].join(movie.measurements).to_csv("pixels.csv")
    options = "--marker GFP --threshold 55 --features time --no-selection --frame-interval 0.5"
    assert main(f"hazard pixels.csv {options} --position-unit um --out first".split()) == 0
    assert main(["run", "first", "pixels.csv", "--out", "uncalibrated"]) == 0
    assert main(["run", "first", "tracks.csv", "--out", "second"]) == 2
    assert "--frame-interval 0.5, but the files of" in capsys.readouterr().err
    assert main(["run", "first", "tracks.csv", "--frame-interval=1", "--out", "second"]) == 0
