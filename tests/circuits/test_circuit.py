"""Building, reading, hiding and scoring."""

from itertools import combinations, permutations

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score, roc_auc_score

from napari_cellfate.circuits.evaluation import holdout
from napari_cellfate.circuits.evaluation.holdout import hold_out, score, tabulate_predictions
from napari_cellfate.circuits.graph.build import circuit_from_tables, parse_pairs
from napari_cellfate.circuits.graph.circuit import Circuit
from napari_cellfate.circuits.graph.read import read_circuit
from napari_cellfate.circuits.graph.settings import CircuitSettings
from napari_cellfate.common.errors import CellfateError
from napari_cellfate.simulate.circuits import layered_circuit

CELLS = pd.DataFrame({"id": ["a", "b", "c", "d"], "x": [0.0, 1, 2, 3]})


def build_edges(*rows):
    return pd.DataFrame(rows, columns=["source", "target", "weight", "relation"][: len(rows[0])])


def get_links(circuit, index=0):
    relation = circuit.relations[index]
    ends = zip(circuit.ids[relation.source], circuit.ids[relation.target], strict=True)
    return dict(zip(ends, relation.weight, strict=True))


def test_untidy_edges_get_a_stated_treatment():
    table = build_edges(
        ("a", "b", 1), ("a", "b", 2), ("b", "a", 2), ("c", "c", 1), ("c", "a", 1), ("a", "d", 0)
    )
    directed = circuit_from_tables(CELLS, table)
    assert get_links(directed) == {("a", "b"): 3, ("b", "a"): 2, ("c", "a"): 1}
    undirected = circuit_from_tables(CELLS, table, CircuitSettings(undirected=True))
    assert get_links(undirected) == {("a", "b"): 3, ("a", "c"): 1}
    for words in ("itself", "repeated", "both ways", "unconnected: d"):
        assert words in " ".join(undirected.notes)


@pytest.mark.parametrize(
    ("cells", "table", "settings", "message"),
    [
        (CELLS, build_edges(("a", "z")), {}, "not among the cells' ids: z"),
        (CELLS, build_edges(("a", None)), {}, "blank"),
        (CELLS, build_edges(("a", "a")), {}, "no link between two cells"),
        (CELLS, build_edges(("a", "b"))[:0], {}, "no link between two cells"),
        (CELLS, build_edges(("a", "b", -1)), {}, "negative"),
        (CELLS, build_edges(("a", "b", "many")), {}, "'many' for a to b"),
        (
            CELLS,
            build_edges(("a", "b", 1, "gap")),
            {"undirected_relation": ("x",)},
            "Choose from: gap",
        ),
        (CELLS, build_edges(("a", "b")), {"truth": "class"}, "no column 'class'"),
        (CELLS, pd.DataFrame({"one": ["a", "b"], "other": ["b", "c"]}), {}, "no column source"),
        (CELLS.assign(x=[0, "left", 1, 2]), build_edges(("a", "b")), {}, "'left' for cell b"),
        (CELLS.assign(id=list("abca")), build_edges(("a", "b")), {}, "twice: a"),
        (CELLS[:1], build_edges(("a", "a")), {}, "needs 2"),
    ],
)
def test_bad_input_names_its_cause(cells, table, settings, message):
    with pytest.raises(CellfateError, match=message):
        circuit_from_tables(cells, table, CircuitSettings(**settings))


@pytest.mark.parametrize(
    "ids", [["007", "7", "NA"], ["720575940600000001", "720575940600000002", "3"], ["2", "0", "1"]]
)
def test_tables_matrices_and_graphml_agree(tmp_path, ids):
    a, b, c = ids
    (tmp_path / "cells.csv").write_text(
        f"My cells\n\nID;X (µm);Y (µm)\n{a};0,5;1\n{b};2;3\n{c};4;5\n"
    )
    (tmp_path / "edges.tsv").write_text(f"Pre\tPost\tWeight\n{a}\t{b}\t2\n\n{c}\t{a}\t1\n")
    (tmp_path / "matrix.csv").write_text(f",{a},{b},{c}\n{a},0,2,0\n{b},0,0,0\n{c},1,,0\n")
    graph = nx.DiGraph()
    graph.add_nodes_from(
        (n, {"x": x, "y": y}) for n, x, y in zip(ids, (0.5, 2.0, 4.0), (1, 3, 5), strict=True)
    )
    graph.add_weighted_edges_from([(a, b, 2), (c, a, 1)])
    nx.write_graphml(graph, tmp_path / "all.graphml")
    for files in (["cells.csv", "edges.tsv"], ["cells.csv", "matrix.csv"], ["all.graphml"]):
        circuit = read_circuit(*(tmp_path / name for name in files))
        assert get_links(circuit) == {(a, b): 2, (c, a): 1}
        assert circuit.positions.tolist() == [[1, 0.5], [3, 2], [5, 4]]
    nx.write_graphml(graph.to_undirected(), tmp_path / "all.graphml")
    assert not read_circuit(tmp_path / "all.graphml").relations[0].directed


def test_hiding_takes_mirrors_only_without_direction():
    table = build_edges(
        *((*pair, 1, name) for pair in ("ab", "ba", "cd") for name in ("gap", "Chemical"))
    )
    circuit = circuit_from_tables(CELLS, table, CircuitSettings(undirected_relation=("GAP",)))
    hidden = circuit.hide(parse_pairs(circuit, build_edges(("b", "a"), ("c", "c"))))
    assert list(get_links(hidden, 0)) == [("a", "b"), ("c", "d")] and list(
        get_links(hidden, 1)
    ) == [("c", "d")]
    predicted = tabulate_predictions(hidden, np.full((2, 2), 0.5))
    assert predicted["probability"].tolist() == [0.75, 0] and "probability_gap" in predicted
    one = circuit.hide(parse_pairs(circuit, build_edges(("b", "a", 1, "gap"))))
    assert len(get_links(one, 0)) == 3 and len(get_links(one, 1)) == 1


def test_tables_round_trip():
    circuit = layered_circuit(60)
    hidden = circuit.hide(hold_out(circuit).pairs)
    again = Circuit.from_tables(hidden.to_tables())
    assert again.fingerprint == hidden.fingerprint != circuit.fingerprint
    assert (again.name, again.notes, again.truth) == (circuit.name, circuit.notes, circuit.truth)


@given(st.integers(2, 12), st.booleans())
def test_holding_out_everything_gives_each_pair_once(cells, undirected):
    circuit = circuit_from_tables(
        pd.DataFrame({"id": range(cells)}),
        build_edges((0, 1)),
        CircuitSettings(undirected=undirected),
    )
    pairs = hold_out(circuit, 1.0).pairs
    every = (combinations if undirected else permutations)(range(cells), 2)
    assert list(zip(pairs.source, pairs.target, strict=True)) == list(every)


def test_scores_match_scikit_learn_and_survive_sampling(monkeypatch):
    circuit = layered_circuit(300)

    def score_distances():
        held = hold_out(circuit, 0.5)
        guess = -circuit.compute_distances(held.pairs.source, held.pairs.target).round(-1)
        return held, guess, score(circuit, held, guess)[0].iloc[0]

    held, guess, whole = score_distances()
    assert whole["auc"] == pytest.approx(roc_auc_score(held.linked, guess))
    assert whole["average_precision"] == pytest.approx(average_precision_score(held.linked, guess))
    monkeypatch.setattr(holdout, "MAX_PAIRS", 6000)
    sampled = score_distances()[2]
    assert sampled["pairs"] < whole["pairs"] / 2
    assert sampled["average_precision"] == pytest.approx(whole["average_precision"], abs=0.04)


def read_text(tmp_path, cells, edges):
    for name, text in (("cells", cells), ("edges", edges)):
        (tmp_path / f"{name}.csv").write_text(text, "utf-8")
    return read_circuit(tmp_path / "cells.csv", tmp_path / "edges.csv")


@pytest.mark.parametrize("first", ["c,a,about 5.5", "c,a,inf", "c,a,5 mV", "a,c,many"])
def test_a_bad_first_edge_is_not_taken_for_a_row_of_units(tmp_path, first):
    with pytest.raises(CellfateError, match="'weight' must be a number"):
        read_text(tmp_path, "id\na\nb\nc\n", f"source,target,weight\n{first}\na,b,1\nb,c,2\n")


def test_spellings_of_one_relation_and_one_id_are_the_same(tmp_path):
    edges = "source,target,weight,relation\ne\u0301,a,５．５,gap\na,b,1,Gap.\nb,\u00e9,2,ｇａｐ\n"
    (relation,) = read_text(tmp_path, "id\na\nb\n\u00e9\n", edges).relations
    assert (relation.name, sorted(relation.weight)) == ("gap", [1, 2, 5.5])


def test_a_row_of_totals_is_no_cell(tmp_path):
    with pytest.raises(CellfateError, match="ends with a row 'Total'"):
        read_text(tmp_path, "id,x\na,1\nb,2\nTotal,3\n", "source,target\na,b\n")
