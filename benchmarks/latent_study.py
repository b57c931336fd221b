"""How well latent kernel models recover known structure and predict held-out links.

python -m benchmarks.latent_study [synthetic] [layout] [links]
"""

import sys

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

from benchmarks.harness import get_data_directory
from napari_cellfate.circuits.comparison.baselines import predict_by_svd
from napari_cellfate.circuits.evaluation.holdout import hold_out, score
from napari_cellfate.circuits.graph.read import read_circuit
from napari_cellfate.circuits.graph.settings import CircuitSettings
from napari_cellfate.circuits.latent.fit import fit_embedding
from napari_cellfate.circuits.latent.settings import EmbedSettings
from napari_cellfate.simulate.latent_circuits import asymmetric_circuit, ring_circuit

CONNECTOMES = {
    "retina": CircuitSettings(undirected=True),
    "celegans": CircuitSettings(undirected_relation=("electrical",)),
    "zebrafish": CircuitSettings(),
}
SPLITS = (0, 1, 2)


def load_connectome(name):
    directory = get_data_directory() / name
    return read_circuit(directory / "cells.csv", directory / "edges.csv", CONNECTOMES[name])


def fit_held_out(circuit, settings=None, seed=0):
    """The fit without a tenth of the pairs, and its scores on them."""
    held = hold_out(circuit, 0.1, seed)
    result = fit_embedding(circuit.hide(held.pairs), settings)
    probability = result.tables["predictions"]["probability"].to_numpy()
    scores = score(circuit, held, probability)[0]
    expected = np.bincount(held.pairs.relation, held.weight * probability)
    return result, scores.assign(predicted_over_observed=expected / scores["links"])


def measure_angle_error(circuit, result):
    """The median error in degrees of the first two axes' angle, after turning and mirroring."""
    found = np.arctan2(*result.embedding.iloc[:, 1:3].to_numpy().T)
    turns = [np.exp(1j * (sign * found - circuit.cells["angle"].to_numpy())) for sign in (1, -1)]
    return min(np.median(np.abs(np.angle(turn / turn.mean(), deg=True))) for turn in turns)


def measure_class_agreement(circuit, result):
    """The worse ARI of the two spaces' clusters against the true classes."""
    return min(
        adjusted_rand_score(
            circuit.cells[space],
            KMeans(4, n_init=5, random_state=0).fit_predict(result.embedding.filter(like=space)),
        )
        for space in ("sending", "receiving")
    )


def evaluate_synthetic():
    circuits = {
        "ring": ring_circuit(),
        "directed ring": ring_circuit(directed=True),
        "asymmetric blocks": asymmetric_circuit(),
    }
    cases = [
        *(
            ("ring", kernel, "one", "likelihood")
            for kernel in ("distance", "gaussian", "rational-quadratic")
        ),
        *(("ring", "student", "one", loss) for loss in ("likelihood", "triplet")),
        *(("directed ring", k, "one", "likelihood") for k in ("student", "shell", "asymmetric")),
        ("directed ring", "asymmetric", "one", "triplet"),
        *(("asymmetric blocks", "student", s, "likelihood") for s in ("one", "two")),
    ]
    rows = []
    for name, kernel, spaces, loss in cases:
        form = {"kernel": kernel, "spaces": spaces, "loss": loss}
        size, circuit = 2 if "ring" in name else 3, circuits[name]
        settings = EmbedSettings(**form, dimensions=size, shared_partners=False, steps=400)
        result, scores = fit_held_out(circuit, settings)
        row = {"circuit": name, **form, "average_precision": scores["average_precision"].item()}
        if "ring" in name:
            row["angle_error"] = measure_angle_error(circuit, result)
        elif spaces == "two":
            row["ari"] = measure_class_agreement(circuit, result)
        rows.append(row)
    return pd.DataFrame(rows)


def evaluate_layout():
    """The retina's in-plane positions, from its contacts alone, and from its partners."""
    retina = load_connectome("retina")
    graph = retina.partner_graph
    partners = graph @ retina.positions / graph.sum(axis=1)[:, None]
    r2 = np.corrcoef(partners.T, retina.positions.T).diagonal(2) ** 2
    tables = [pd.DataFrame({"position": retina.axes, "r2": r2, "fit": "partners' mean position"})]
    for loss in ("likelihood", "triplet"):
        settings = EmbedSettings(
            kernel="rational-quadratic", dimensions=8, distance=False, loss=loss
        )
        tables.append(fit_embedding(retina, settings).tables["positions"].assign(fit=loss))
    return pd.concat(tables)


def evaluate_links():
    """The default model and the validated SVD on the same held-out pairs: means over splits."""
    tables = []
    for name in CONNECTOMES:
        circuit = load_connectome(name)
        for seed in SPLITS:
            held = hold_out(circuit, 0.1, seed)
            svd = score(circuit, held, predict_by_svd(circuit.hide(held.pairs), held.pairs, 0))[0]
            latent = fit_held_out(circuit, seed=seed)[1]
            tables += [t.assign(data=name, model=m) for m, t in (("svd", svd), ("latent", latent))]
    groups = pd.concat(tables).groupby(["data", "relation", "model"], sort=False)
    return groups.agg(
        average_precision=("average_precision", "mean"),
        sd=("average_precision", "std"),
        auc=("auc", "mean"),
        predicted_over_observed=("predicted_over_observed", "mean"),
    ).reset_index()


if __name__ == "__main__":
    for study in (evaluate_synthetic, evaluate_layout, evaluate_links):
        if study.__name__.removeprefix("evaluate_") in sys.argv[1:] or not sys.argv[1:]:
            print(study().round(4).to_string(index=False), end="\n\n", flush=True)
