import json

import numpy as np
import tifffile

from napari_cellfate.cli import main

TRACKS = "frame,track_id,parent_id,x,y\n0,1,,2,2\n1,2,1,2,2\n1,3,1,6,6\n2,3,1,6,6\n"


def test_json_has_the_counts_of_all_the_movies(tmp_path, capsys):
    for name in "ab":
        (tmp_path / f"{name}.csv").write_text(TRACKS)
    assert main(["info", str(tmp_path), "--json"]) == 0
    counts = {"detections": 8, "cells": 6, "divisions": 2, "frames": 3, "ndim": 2}
    assert json.loads(capsys.readouterr().out) == counts


def test_the_summary_has_the_quality_and_the_units(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.csv").write_text(TRACKS)
    masks = np.zeros((5, 9, 9), np.uint8)
    masks[:, 1:4, 1:4] = 5
    tifffile.imwrite("m.tif", masks)
    assert main(["info", "a.csv", "--masks", "m.tif", "--pixel-size", "0.5"]) == 0
    output = capsys.readouterr().out
    assert "50.0% of the detections match a mask" in output
    assert "0.5 × 0.5 µm" in output


def test_a_users_error_is_one_line_and_status_two(tmp_path, capsys):
    (tmp_path / "a.csv").write_text(TRACKS.replace("x,y", "a,b"))
    assert main(["info", str(tmp_path / "a.csv")]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert "a.csv has no column for x, y" in line
