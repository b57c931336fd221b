"""The inputs that `blocks`, `embed` and `compare` share."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from napari_cellfate.circuits.graph.settings import CircuitSettings
from napari_cellfate.cli.options import add_settings, build_settings

if TYPE_CHECKING:
    from napari_cellfate.circuits.graph.circuit import Circuit


def add_circuit_arguments(parser: argparse.ArgumentParser, predict: bool = True) -> None:
    parser.add_argument(
        "cells",
        type=Path,
        metavar="CELLS",
        help="A table with each cell's id and any position; it may be left out",
    )
    parser.add_argument(
        "edges",
        type=Path,
        nargs="?",
        metavar="EDGES",
        help="A table of edges or synapses, a matrix (text, NPY or NPZ), or GraphML",
    )
    if predict:
        parser.add_argument(
            "--predict",
            type=Path,
            metavar="PAIRS",
            help="A table of source, target and perhaps relation: pairs to hide and to predict",
        )
    add_settings(parser, CircuitSettings, "Circuit")


def get_circuit_paths(arguments: argparse.Namespace) -> list[Path]:
    """Return the input paths, which no output may overwrite."""
    paths = (vars(arguments).get(name) for name in ("cells", "edges", "predict", "synapses"))
    return [path for path in paths if path is not None]


def load_circuit(arguments: argparse.Namespace) -> Circuit:
    """Read the circuit that `arguments` name, and hide the pairs of `--predict`."""
    from napari_cellfate.circuits.graph.read import read_circuit

    circuit = read_circuit(
        arguments.cells,
        arguments.edges,
        build_settings(arguments, CircuitSettings),
        synapses=vars(arguments).get("synapses"),
    )
    return with_pairs_hidden(circuit, arguments)


def with_pairs_hidden(circuit: Circuit, arguments: argparse.Namespace) -> Circuit:
    from napari_cellfate.circuits.graph.read import read_pairs

    pairs = vars(arguments).get("predict")
    return circuit if pairs is None else circuit.hide(read_pairs(circuit, pairs))
