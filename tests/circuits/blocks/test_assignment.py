"""Known types, traits, untyped cells and the hierarchy."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.cluster import hierarchy
from sklearn.metrics import adjusted_rand_score

from napari_cellfate.circuits.blocks.fit import fit_blocks
from napari_cellfate.circuits.blocks.grouping import Grouping
from napari_cellfate.circuits.blocks.hierarchy import build_hierarchy, cut_tree, order_leaves
from napari_cellfate.circuits.blocks.settings import BlockSettings
from napari_cellfate.circuits.graph.read import read_circuit
from napari_cellfate.circuits.graph.settings import CircuitSettings
from napari_cellfate.common.errors import CellfateError
from napari_cellfate.common.runner import Runner
from napari_cellfate.report.page import report_html
from napari_cellfate.simulate.connectomes import simulate_uneven_degrees

QUICK = BlockSettings(chains=2, iterations=48, layout=False)
FLAT = 0.03 + 0.3 * np.eye(4)


def with_columns(circuit, **columns):
    return replace(circuit, cells=circuit.cells.assign(**columns))


@pytest.fixture(scope="module")
def flat():
    return simulate_uneven_degrees(200, FLAT, 0.2)


def test_known_types_are_kept_and_extended_and_others_are_new(flat):
    truth = flat.cells["known_type"]
    # The class "wide" spans two types, and type 3 has no label.
    names = truth.map({0: "wide", 1: "wide", 2: "narrow"})
    labels = names.where(np.arange(200) % 3 == 0)
    circuit = replace(with_columns(flat, label=labels, name=names), truth="name")
    result = fit_blocks(circuit, QUICK.replace(known="label"))
    table = result.tables["types"]
    assert table["type"].tolist() == names.fillna("new 1").tolist()
    assert table["fixed"].equals(labels.notna())
    probabilities = result.tables["type_probabilities"].groupby("id")["probability"].sum()
    assert len(probabilities) == labels.isna().sum() and np.allclose(probabilities, 1)
    assert result.summary["known_cells"] == (names.notna() & labels.isna()).sum()
    confusion = result.tables["confusion"]
    assert (confusion["known_type"] == confusion["name"]).all() and result.summary["accuracy"] == 1
    assert "Types against known types" in report_html(result)
    with pytest.raises(CellfateError, match="has 2 known types, but --types allows 1"):
        fit_blocks(circuit, QUICK.replace(known="label", types=1))


def test_a_wrong_label_stays_fixed(flat):
    labels = flat.cells["known_type"].astype("str").where(np.arange(200) < 100)
    labels[0] = str((int(labels[0]) + 1) % 4)
    result = fit_blocks(with_columns(flat, label=labels), QUICK.replace(known="label"))
    assert result.tables["types"]["type"][:100].tolist() == labels[:100].tolist()
    assert result.summary["accuracy"] > 0.97


@pytest.mark.parametrize("shift", [0, 8])
def test_traits_separate_types_but_their_correlation_does_not(shift):
    circuit, rng = simulate_uneven_degrees(300, np.array([[0.1]]), 0.2), np.random.default_rng(0)
    known, size = np.arange(300) % 2 * (shift > 0), rng.normal(size=300)
    traits = {
        "length": size,
        "volume": 3 * size + rng.normal(0, 0.3, 300),
        "gene": np.where(np.arange(300) < 3, np.nan, rng.normal(shift * known)),
        "branches": rng.binomial(4, 0.5, 300),
    }
    result = fit_blocks(with_columns(circuit, **traits), QUICK.replace(traits=tuple(traits)))
    assert adjusted_rand_score(known[3:], result.types[3:]) > 0.97


def test_cells_without_evidence_are_untyped(flat):
    (links,) = flat.relations
    circuit = replace(
        flat, relations=(links.select_links(np.minimum(links.source, links.target) > 4),)
    )
    depth = np.where(
        np.arange(200) < 3, np.nan, np.random.default_rng(0).normal(flat.cells["known_type"], 0.1)
    )
    result = fit_blocks(with_columns(circuit, depth=depth), QUICK.replace(depth="depth"))
    table = result.tables["types"]
    assert not table.loc[:2, ["type", "coarse_type", "certainty"]].any(axis=None)
    assert adjusted_rand_score(flat.cells["known_type"][3:], table["type"][3:]) == 1
    assert result.summary["types"] == 4 and "untyped, with type 0 (3)" in report_html(result)


def test_nested_types_give_their_classes_as_the_coarse_level(flat):
    classes = np.arange(9) // 3
    nested = simulate_uneven_degrees(
        450, 0.01 + 0.15 * (classes == classes[:, None]) + 0.15 * np.eye(9), 0.3
    )
    for circuit, expected in ((nested, classes), (flat, np.arange(4))):
        tree = build_hierarchy(circuit, circuit.cells["known_type"].to_numpy(), 0, Runner())
        assert (cut_tree(tree.children, tree.coarse_count) == expected).all()
    tree = build_hierarchy(nested, nested.cells["known_type"].to_numpy(), 0, Runner())
    # Merges 3 to 5 complete the classes, and the others join equally similar groups.
    assert tree.support[3:6].min() > 0.99 > tree.support[:3].mean()


@given(st.integers(2, 20), st.integers(0, 99))
def test_cuts_and_leaf_order_match_scipy(type_count, seed):
    rng = np.random.default_rng(seed)
    linkage, count = hierarchy.ward(rng.random((type_count, 2))), rng.integers(type_count) + 1
    children = linkage[:, :2].astype(int)
    expected = hierarchy.fcluster(linkage, count, "maxclust")
    assert adjusted_rand_score(cut_tree(children, count), expected) == 1
    assert (order_leaves(children) == hierarchy.leaves_list(linkage)).all()


def test_a_level_counts_the_links_of_its_cells(flat):
    result, (links,) = fit_blocks(flat, QUICK), flat.relations
    groups = result.cut_hierarchy(3)
    expected = pd.crosstab(groups[links.source], groups[links.target]).to_numpy()
    assert (Grouping(result, 3).count_links() == expected).all()
    with pytest.raises(CellfateError, match="must be 1 to 4"):
        result.cut_hierarchy(5)


def test_the_mushroom_bodys_classes_are_its_coarse_types(data):
    files = (data / f"mushroom-body/left_{name}.csv" for name in ("cell_labels", "adjacency"))
    circuit = read_circuit(*files, CircuitSettings(truth="label"))
    assert fit_blocks(circuit, BlockSettings(chains=3)).summary["coarse_ari"] > 0.65
