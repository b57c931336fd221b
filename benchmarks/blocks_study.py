"""How well the block model finds known types, with default settings and shuffled rows.

python -m benchmarks.blocks_study [STUDY ...] [--seeds N]
"""

import argparse
import time
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pandas as pd
from scipy.spatial.transform import Rotation
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import KNeighborsClassifier

from benchmarks.harness import get_data_directory
from napari_cellfate.circuits.blocks.fit import fit_blocks
from napari_cellfate.circuits.blocks.settings import BlockSettings
from napari_cellfate.circuits.contacts import contact_circuit
from napari_cellfate.circuits.graph.build import circuit_from_tables
from napari_cellfate.circuits.graph.read import read_circuit
from napari_cellfate.circuits.graph.settings import CircuitSettings, ContactSettings
from napari_cellfate.simulate import connectomes, partners

SCORES = ("types", "coarse_types", "ari", "coarse_ari", "accuracy")


def load_connectome(name, seed=0):
    """Read a public circuit, and shuffle and renumber it, because the files are sorted by type."""
    if name in ("left", "right"):
        parts, truth = (
            (f"mushroom-body/{name}_cell_labels", f"mushroom-body/{name}_adjacency"),
            "label",
        )
    else:
        parts, truth = (f"{name}/cells", f"{name}/edges"), "fine_type"
    circuit = read_circuit(*(get_data_directory() / f"{part}.csv" for part in parts))
    order = circuit.cells.sample(frac=1, random_state=seed).index.to_numpy()
    rank = np.argsort(order)
    edges = pd.concat(
        pd.DataFrame(
            {
                "source": rank[r.source],
                "target": rank[r.target],
                "weight": r.weight,
                "relation": r.name,
            }
        )
        for r in circuit.relations
    )
    undirected = tuple(r.name for r in circuit.relations if not r.directed)
    settings = CircuitSettings(undirected_relation=undirected, truth=truth)
    cells = circuit.cells.take(order).assign(id=range(len(order)))
    return circuit_from_tables(cells, edges, settings, name=name)


def compute_ari(circuit, types):
    known = pd.factorize(circuit.known_types)[0]
    return adjusted_rand_score(known[known >= 0], np.asarray(types)[known >= 0])


def fit_and_score(circuit, **settings):
    start = time.process_time()
    summary = fit_blocks(circuit, BlockSettings(**settings)).summary
    scores = {name: summary[name] for name in SCORES if name in summary}
    return scores | {"cpu_seconds": time.process_time() - start}


def drop_columns(circuit, *names):
    return replace(circuit, cells=circuit.cells.drop(columns=list(names)))


def evaluate_retina(seed):
    return fit_and_score(load_connectome("retina", seed), depth="depth", seed=seed)


def evaluate_rotated_retina(seed):
    retina = load_connectome("retina", seed)
    x, y, z = (
        Rotation.random(rng=seed).apply(retina.cells[["x", "y", "depth"]].to_numpy(copy=True)).T
    )
    return fit_and_score(replace(retina, cells=retina.cells.assign(x=x, y=y, z=z)), seed=seed)


def evaluate_retina_without_positions(seed):
    return fit_and_score(drop_columns(load_connectome("retina", seed), "x", "y"), seed=seed)


def evaluate_known_retina(seed):
    """Type half of the cells, and compare with the best of several nearest-neighbour rules."""
    retina = load_connectome("retina", seed)
    truth, adjacency = retina.known_types, retina.partner_graph.toarray().astype(float)
    labels = truth.where(np.random.default_rng(seed).random(len(truth)) < 0.5)
    train, test = labels.notna(), labels.isna() & truth.notna()
    profiles = {"cells": adjacency, "types": adjacency @ pd.get_dummies(labels).to_numpy(float)}
    peers = {
        f"knn_accuracy_by_{name}": max(
            KNeighborsClassifier(count, metric="cosine")
            .fit(x[train], truth[train])
            .score(x[test], truth[test])
            for count in (1, 3, 5, 9)
        )
        for name, x in profiles.items()
    }
    labelled = replace(retina, cells=retina.cells.assign(label=labels))
    return fit_and_score(labelled, depth="depth", known="label", seed=seed) | peers


def evaluate_left_mushroom_body(seed):
    return fit_and_score(load_connectome("left", seed), seed=seed)


def evaluate_right_mushroom_body(seed):
    return fit_and_score(load_connectome("right", seed), seed=seed)


def evaluate_celegans(seed):
    return fit_and_score(load_connectome("celegans", seed), seed=seed)


def evaluate_columns(seed):
    circuit = connectomes.simulate_columns(6, 15, seed)
    plane = fit_and_score(drop_columns(circuit, "z"), seed=seed)
    return fit_and_score(circuit, seed=seed) | {"ari_from_plane": plane["ari"]}


def evaluate_uneven_degrees(seed):
    """Fit five planted types, and then one, with propensities of log SD 0.8."""
    blocks = np.random.default_rng(seed).uniform(0, 0.6, (5, 5)) ** 2
    planted, null = (
        connectomes.simulate_uneven_degrees(500, b, 0.8, seed) for b in (blocks, np.array([[0.1]]))
    )
    return fit_and_score(planted, seed=seed) | {
        "types_of_null": fit_and_score(null, seed=seed)["types"]
    }


def evaluate_movies(seed):
    """Fit contacts in the sample movie's first half, and in one without preferences."""

    def fit_movie():
        movie, frames = partners.partner_movie(seed=seed), ContactSettings(last_frame=79)
        return fit_and_score(contact_circuit(movie, frames, truth="hidden_type"), seed=seed)

    with patch.object(partners, "ADHESION", 0.0):
        type_count = fit_movie()["types"]
    return fit_movie() | {"types_of_null": type_count}


if __name__ == "__main__":
    studies = {
        n.removeprefix("evaluate_"): f
        for n, f in vars().copy().items()
        if n.startswith("evaluate_")
    }
    parser = argparse.ArgumentParser()
    parser.add_argument("studies", nargs="*", choices=studies)
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    for name in arguments.studies or studies:
        table = pd.DataFrame(map(studies[name], range(arguments.seeds)), dtype=float)
        table.loc["mean"] = table.mean()
        print(name, table.round(3).to_string(), sep="\n", flush=True)
