"""Circuits in the layouts that connectome portals publish. Every value is invented."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from napari_cellfate.circuits.graph.build import circuit_from_tables
from napari_cellfate.circuits.graph.circuit import Pairs
from napari_cellfate.circuits.graph.read import read_circuit
from napari_cellfate.circuits.graph.settings import CircuitSettings
from napari_cellfate.common.errors import CellfateError

A, B, C = (f"72057594060000000{number}" for number in "123")
ROOT_EDGES = (
    f"pre_root_id,post_root_id,neuropil,syn_count\n{A},{B},ME,5\n{A},{B},LO,6\n{B},{C},ME,9"
)
MATRIX = np.array([[0, 2, 0, 0], [0, 0, 3, 0], [1, 0, 0, 0], [0, 0, 0, 0]])
MATRIX_LINKS = {("0", "1"): 2, ("1", "2"): 3, ("2", "0"): 1}


@pytest.fixture
def read_text(tmp_path):
    def read_files(cells, edges, **settings):
        for name, text in (("cells", cells), ("edges", edges)):
            (tmp_path / f"{name}.csv").write_text(f"{text}\n")
        cells_path = tmp_path / "cells.csv" if cells else None
        return read_circuit(cells_path, tmp_path / "edges.csv", CircuitSettings(**settings))

    return read_files


def get_links(circuit, index=0):
    relation = circuit.relations[index]
    ends = zip(circuit.ids[relation.source], circuit.ids[relation.target], strict=True)
    return dict(zip(ends, relation.weight, strict=True))


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("root_id,position,supervoxel_id", "{id},[{x}  {y} {z}],{x}"),
        ("bodyId,type,somaLocation", '{id},KC,"[{x}, {y}, {z}]"'),
        ("bodyId,somaLocation", '{id},"{{x: {x}.0, y: {y}, z: {z}e0}}"'),
        ("id,pt_root_id,pt_position", "{x},{id},[{x} {y} {z}]"),
        ("root_id,pt_position_x,pt_position_y,pt_position_z", "{id},{x},{y},{z}"),
        ("skeleton,centroid x (nm),centroid y (nm),centroid z (nm)", "{id},{x},{y},{z}"),
        ("root_id,pos_x,pos_y,soma_x,soma_y,soma_z,index", "{id},0,0,{x},{y},{z},1"),
    ],
)
def test_ids_and_positions_are_found_under_any_name(read_text, header, row):
    rows = [row.format(id=id, x=x, y=x + 1, z=x + 2) for id, x in ((A, 1), (B, 4), (C, 7))]
    circuit = read_text("\n".join([header, *rows]), ROOT_EDGES)
    assert get_links(circuit) == {(A, B): 11, (B, C): 9}
    assert circuit.cells[["x", "y", "z"]].to_numpy().ravel().tolist() == list(range(1, 10))
    notes = " ".join(circuit.notes)
    assert "neuropil were not used" in notes and ("pos_x" in notes) == ("pos_x" in header)


@pytest.mark.parametrize(
    ("edges", "weights"),
    [
        ("body_pre,body_post,weight\n1,2,5\n2,3,7", [5, 7]),
        ("bodyId_pre,bodyId_post,roi,weight\n1,2,EB,5\n1,2,PB,2\n2,3,EB,7", [7, 7]),
        ("pre,post,n_syn\n1,2,50\n2,3,70", [50, 70]),
        (
            "id,pre_pt_supervoxel_id,pre_pt_root_id,post_pt_root_id,size\n"
            "1,8,1,2,500\n2,8,1,2,40\n3,9,2,3,600",
            [2, 1],
        ),
        ("1 2 4\n2 3 1\n1 2 1\n1 2 1\n1 2 1", [7, 1]),
    ],
)
@pytest.mark.parametrize("cells", ["bodyId,type\n1,A\n2,A\n3,B", None])
def test_edges_are_read_with_or_without_cells(read_text, cells, edges, weights):
    assert get_links(read_text(cells, edges)) == dict(
        zip([("1", "2"), ("2", "3")], weights, strict=True)
    )


def test_a_type_column_gives_relations_and_gap_junctions_have_no_direction(read_text):
    edges = "Source,Target,Weight,Type\nA,B,5,chemical\nA,B,2,electrical\nB,A,2,electrical"
    circuit = read_text(None, edges)
    assert [(r.name, r.directed) for r in circuit.relations] == [
        ("chemical", True),
        ("electrical", False),
    ]
    assert (get_links(circuit, 0), get_links(circuit, 1)) == ({("A", "B"): 5}, {("A", "B"): 2})
    assert all(r.directed for r in read_text(None, edges, directed=True).relations)
    assert get_links(read_text(None, edges, relation_column="none"))["A", "B"] == 7


def test_symmetric_and_triangular_matrices_are_undirected_but_layers_are_not():
    random = np.random.default_rng(0).random((90, 90)) < 0.2
    layer = np.arange(90) // 30
    for matrix, directed in (
        (random, True),
        (random | random.T, False),
        (np.triu(random), False),
        (random & (layer[:, None] < layer), True),
    ):
        circuit = circuit_from_tables(pd.DataFrame({"id": range(90)}), pd.DataFrame(1 * matrix))
        assert circuit.relations[0].directed == directed


@pytest.mark.parametrize(
    ("ids", "matrix", "expected"),
    [
        ("pre post", ",pre,post\npre,0,1\npost,3,0", {("pre", "post"): 1, ("post", "pre"): 3}),
        ("A B C D", ",A,B,C,D\nA,0,1,0,0\nB,0,0,0,4", {("A", "B"): 1, ("B", "D"): 4}),
        ("A B C", ",A,B\nA,0,1\nB,0,0\nC,4,0", {("A", "B"): 1, ("C", "A"): 4}),
        ("A B C D", ",C,D\nA,2,\nB,,5", {("A", "C"): 2, ("B", "D"): 5}),
    ],
)
def test_labelled_matrices_need_not_be_square(read_text, ids, matrix, expected):
    for cells in ("\n".join(["id", *ids.split()]), None):
        circuit = read_text(cells, matrix)
        assert get_links(circuit) == expected and sorted(circuit.ids) == sorted(ids.split())


def test_matrices_without_ids_follow_the_rows_of_the_cells(tmp_path):
    np.save(tmp_path / "matrix.npy", MATRIX)
    sparse.save_npz(tmp_path / "matrix.npz", sparse.csr_array(MATRIX))
    np.savetxt(tmp_path / "spaces.csv", MATRIX, "%d")
    np.savetxt(tmp_path / "commas.csv.gz", MATRIX, delimiter=",")
    pd.DataFrame(MATRIX).to_csv(tmp_path / "numbered.csv", index=False)
    paths = list(tmp_path.iterdir())
    (tmp_path / "labels.csv").write_text("K\nK\nP\nO\n")
    for path in paths:
        assert get_links(read_circuit(path)) == MATRIX_LINKS and len(read_circuit(path)) == 4
        circuit = read_circuit(tmp_path / "labels.csv", path, CircuitSettings(truth="label"))
        assert get_links(circuit) == MATRIX_LINKS and list(circuit.known_types) == list("KKPO")
        assert get_links(read_circuit(pd.DataFrame({"id": list("dcba")}), path))["d", "c"] == 2
        with pytest.raises(CellfateError, match="4 cells without ids, but the cell table has 2"):
            read_circuit(pd.DataFrame({"id": ["a", "b"]}), path)


def test_an_array_of_objects_is_refused_and_not_unpickled(tmp_path):
    np.save(tmp_path / "objects.npy", np.array([[None]]))
    with pytest.raises(CellfateError, match="cannot be read as a numeric array"):
        read_circuit(tmp_path / "objects.npy")


def test_feather_keeps_long_ids_and_list_positions(tmp_path):
    ids = [int(A), int(B)]
    pd.DataFrame({"bodyId": ids, "somaLocation": [[1, 2, 3], None]}).to_feather(
        tmp_path / "c.feather"
    )
    pd.DataFrame({"body_pre": ids[:1], "body_post": ids[1:]}).to_feather(tmp_path / "e.feather")
    circuit = read_circuit(tmp_path / "c.feather", tmp_path / "e.feather")
    assert get_links(circuit) == {(A, B): 1} and circuit.positions[0].tolist() == [3, 2, 1]
    assert circuit.fingerprint


def test_a_missing_position_comes_from_the_visible_partners(read_text):
    circuit = read_text(f"root_id,soma_x,soma_y\n{A},0,2\n{B},,\n{C},8,4", ROOT_EDGES)
    assert circuit.positions[1].tolist() == [3, 4] and "1 of the cells" in " ".join(circuit.notes)
    hidden = circuit.hide(Pairs(np.array([1]), np.array([2]), np.array([0])))
    assert hidden.positions[1].tolist() == [2, 0]


def test_subsets_and_minimum_weights_are_counted(read_text):
    cells = f"root_id,side,class\n{A},left,KC\n{B},Left,PN\n{C},right,PN"
    for circuit in (
        read_text(f"root_id\n{A}\n{B}", ROOT_EDGES),
        read_text(cells, ROOT_EDGES, subset=("side=left", "class=KC", "PN")),
    ):
        assert get_links(circuit) == {(A, B): 11}
        assert "1 of 3 edges were left out" in " ".join(circuit.notes)
    assert get_links(read_text(cells, ROOT_EDGES, min_weight=10)) == {(A, B): 11}
    for settings, message in (
        ({"subset": ("side=up",)}, "Choose from: left"),
        ({"subset": ("left",)}, "COLUMN=VALUE"),
        ({"min_weight": 50}, "Lower --min-weight"),
        ({"id_column": "class", "subset": ("side=left",)}, "twice|not among"),
    ):
        with pytest.raises(CellfateError, match=message):
            read_text(cells, ROOT_EDGES, **settings)


def test_any_column_can_be_chosen(read_text):
    circuit = read_text(
        "label,key,u,v,x\np,007,1,2,9\nq,7,3,4,9",
        "a,b,area,weight\n007,7,2.5,1",
        id_column="key",
        position_columns=("u", "v"),
        source_column="a",
        target_column="b",
        weight_column="area",
    )
    assert get_links(circuit) == {("007", "7"): 2.5}
    assert circuit.positions.tolist() == [[2, 1], [4, 3]]


def test_a_cell_with_several_annotations_keeps_the_first(read_text):
    cells = f"root_id,position,supervoxel_id\n{A},[1 2],5\n{A},[3 4],6\n{B},[5 6],7"
    assert read_text(cells, ROOT_EDGES).cells["x"].tolist() == [1, 5]


def test_the_mushroom_body_opens_as_published(data):
    files = (data / f"mushroom-body/left_{name}.csv" for name in ("cell_labels", "adjacency"))
    circuit = read_circuit(*files, CircuitSettings(truth="label"))
    assert circuit.known_types.value_counts().to_dict() == {"K": 101, "P": 58, "O": 29, "I": 21}
