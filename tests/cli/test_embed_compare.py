import json

import pandas as pd
import pytest

from napari_cellfate.cli import main
from napari_cellfate.simulate.latent_circuits import ring_circuit

QUICK = ["--kernel", "student", "--dimensions", "2", "--steps", "40"]


@pytest.fixture
def files(tmp_path):
    circuit = ring_circuit(60)
    links, ids = circuit.relations[0], "c" + circuit.ids
    circuit.cells.assign(id=ids).to_csv(tmp_path / "cells.csv", index=False)
    edges = pd.DataFrame({"source": ids[links.source], "target": ids[links.target]})
    edges.to_csv(tmp_path / "edges.csv", index=False)
    far = ids[[circuit.cells["angle"].idxmin(), (circuit.cells["angle"] - 3).abs().idxmin()]]
    pd.DataFrame([edges.iloc[0].tolist(), far], columns=edges.columns).to_csv(
        tmp_path / "pairs.csv", index=False
    )
    return [
        str(tmp_path / "cells.csv"),
        str(tmp_path / "edges.csv"),
        "--undirected",
        "--out",
        str(tmp_path / "out"),
    ]


def test_embed_writes_points_predictions_and_a_report(files, tmp_path, capsys):
    assert main(["embed", *files, *QUICK, "--predict", str(tmp_path / "pairs.csv")]) == 0
    out = tmp_path / "out"
    embedding = pd.read_csv(out / "embedding.csv")
    assert list(embedding) == ["id", "axis_1", "axis_2"]
    assert list(embedding["id"]) == [f"c{row}" for row in range(60)]
    near, far = pd.read_csv(out / "predictions.csv")["probability"]
    assert near > 10 * far
    assert json.loads((out / "summary.json").read_text())["dimensions"] == 2
    assert "Each of 60 cells has a point" in (out / "report.html").read_text(encoding="utf-8")
    assert main(["embed", *files, *QUICK]) == 2
    assert "overwrite" in capsys.readouterr().err


def test_compare_names_the_best_model(files, tmp_path, capsys):
    assert main(["compare", *files, "--models", "svd,degree"]) == 0
    assert "svd predicts held-out links best" in capsys.readouterr().out
    assert set(pd.read_csv(tmp_path / "out/comparison.csv")["model"]) == {"svd", "degree", "stack"}
