import json

import numpy as np
import pandas as pd

from napari_cellfate.cli import main
from napari_cellfate.io.write import write_tracks
from napari_cellfate.simulate.circuits import layered_circuit
from napari_cellfate.simulate.partners import partner_movie

QUICK = ["--chains", "2", "--iterations", "40"]


def test_types_and_predictions(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    circuit = layered_circuit(150)
    (links,) = circuit.relations
    circuit.cells.to_csv("cells.csv", index=False)
    circuit.synapses.rename(columns={"cell": "id"}).to_csv("synapses.csv", index=False)
    pd.DataFrame({"source": links.source, "target": links.target}).to_csv("edges.csv", index=False)
    pairs = pd.DataFrame({"source": [links.target[0], 5], "target": [links.source[0], 5]})
    pairs.to_csv("pairs.csv", index=False)
    words = "blocks cells.csv edges.csv --out out --undirected --depth depth --truth known_type"
    words += " --predict pairs.csv --synapses synapses.csv --holdout 0.1"
    assert main([*words.split(), *QUICK]) == 0
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    assert summary["ari"] > 0.9 and summary["held_out"][0]["auc"] > 0.9
    assert (pd.read_csv("out/types.csv")["id"] == np.arange(150)).all()
    predicted = pd.read_csv("out/predictions.csv")
    assert predicted[["source", "target"]].equals(pairs) and predicted["probability"][0] > 0.01
    assert "Held-out links" in (tmp_path / "out/report.html").read_text("utf-8")

    for extra, message in (
        ("", "already holds"),
        ("--last-frame 3", "Add --contacts"),
        ("--overwrite --depth known_type", "must be a number"),
    ):
        assert main([*words.split(), *extra.split()]) == 2
        assert message in capsys.readouterr().err


def test_contacts_give_tracks_that_hazard_can_use(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_tracks(partner_movie(120, 60), "tracks.csv")
    assert (
        main(["blocks", "tracks.csv", "--contacts", "--last-frame", "29", "--out", "types", *QUICK])
        == 0
    )
    typed = pd.read_csv("types/typed-tracks.csv")
    assert (typed["type"].isna() == (typed["frame"] <= 29)).all()
    words = "hazard types/typed-tracks.csv --state state --features neighbours:type --border 0"
    assert main([*words.split(), "--out", "fit"]) == 0
    waiting = ((typed["frame"] > 29) & (typed["frame"] < 59) & (typed["state"] == 0)).sum()
    assert (
        0.9 * waiting
        <= json.loads((tmp_path / "fit/summary.json").read_text())["at_risk"]
        <= waiting
    )
