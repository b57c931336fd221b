"""The commands replace only their own files."""

import os
import subprocess
import sys

import pytest

from napari_cellfate.cli import main
from napari_cellfate.common.work_directory import list_files

SIMULATE = "simulate --founders 30 --size 300 --duration 20 --frame-interval 1 --out d"
HAZARD = "hazard d/tracks.csv --state state --features density --no-selection --out d"


@pytest.fixture
def directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("napari_cellfate.report.page.report_html", lambda result: "")
    assert main(SIMULATE.split()) == 0
    return tmp_path / "d"


def test_hazard_keeps_the_users_files_and_the_simulation(directory, capsys):
    names = ["conditions.csv", "fates.csv", ".progress/notes.txt"]
    (directory / ".progress").mkdir()
    for name in names:
        (directory / name).write_text("mine")
    assert main(HAZARD.split()) == 0
    assert main(HAZARD.split()) == 2
    (directory / "kernel.csv").write_text("mine")
    assert main([*HAZARD.split(), "--overwrite"]) == 0
    assert "cellfate: Files in" in capsys.readouterr().err
    assert {(directory / name).read_text() for name in [*names, "kernel (edited).csv"]} == {"mine"}
    assert (directory / "simulation.json").exists()


def test_a_name_conflict_after_the_fit_loses_neither_file_nor_fit(directory, capsys):
    (directory / "kernel.csv").write_text("mine")
    assert main([*HAZARD.split(), "--overwrite"]) == 2
    assert "kernel.csv" in capsys.readouterr().err
    assert (directory / "kernel.csv").read_text() == "mine"
    assert (directory / "hazard/kernel.csv").exists()


@pytest.mark.parametrize("has_record", [True, False])
def test_simulate_removes_its_own_images_only(directory, has_record):
    def simulate_again(*options):
        if not has_record:
            (directory / ".cellfate-simulation.json").unlink(missing_ok=True)
        return main([*SIMULATE.split(), "--overwrite", "--duration", "2", *options])

    expected = list_files(directory)
    assert (simulate_again("--images"), simulate_again()) == (0, 0)
    assert list_files(directory) == expected
    (directory / "image.ome.tif").write_text("mine")
    assert (simulate_again(), simulate_again("--images")) == (0, 2)
    assert (directory / "image.ome.tif").read_text() == "mine"


def test_redirected_output_is_utf8_under_any_code_page(tmp_path):
    (tmp_path / "t.csv").write_text("frame,track_id,x,y,Δ→\n0,1,1,1,1\n1,1,2,2,1\n", "utf-8-sig")
    script = "import sys; from napari_cellfate.cli import main; sys.exit(main())"
    command = [sys.executable, "-c", script, "info", tmp_path / "t.csv"]
    output = subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert "Δ→" in output.decode("utf-8")


def test_features_neither_replaces_a_sidecar_nor_becomes_a_movie(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    spots = "".join(f"ID{i},{i},0,{i},{i},0,{i}\n" for i in range(3))
    header = "LABEL,ID,TRACK_ID,POSITION_X,POSITION_Y,POSITION_Z,FRAME\n"
    edges = "TRACK_ID,SPOT_SOURCE_ID,SPOT_TARGET_ID\n0,0,1\n0,1,2\n"
    (tmp_path / "spots.csv").write_text(header + spots)
    (tmp_path / "edges.csv").write_text(edges)
    command = ["features", "spots.csv", "--features", "age", "--overwrite", "--out"]
    assert (main([*command, "edges.csv"]), main([*command, "features.csv"])) == (2, 0)
    assert (tmp_path / "edges.csv").read_text() == edges
    assert main(["info", ".", "--json"]) == 0
    assert '"detections": 3,' in capsys.readouterr().out
