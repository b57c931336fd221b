"""Read the cell columns that `BlockSettings` names: traits, known types and sides."""

from dataclasses import replace

import numpy as np
import pandas as pd

from napari_cellfate.circuits.blocks.inputs import MIDLINE, ModelInputs
from napari_cellfate.circuits.blocks.settings import BlockSettings
from napari_cellfate.circuits.graph.circuit import Circuit
from napari_cellfate.circuits.graph.columns import parse_numbers
from napari_cellfate.common.errors import CellfateError, format_list

SIDE_CODES = {"left": 0, "l": 0, "lhs": 0, "right": 1, "r": 1, "rhs": 1}


def read_annotations(circuit: Circuit, settings: BlockSettings) -> ModelInputs:
    """Return the inputs with the traits, labels and sides that `settings` name."""
    inputs = ModelInputs.from_circuit(circuit)
    if names := list(dict.fromkeys(filter(None, (settings.depth, *settings.traits)))):
        inputs = replace(inputs, traits=np.column_stack([parse_trait(circuit, n) for n in names]))
    if settings.known is not None:
        labels, names = encode_known_types(circuit, settings.known)
        if not names:
            raise CellfateError(
                f"{circuit.name}: the column '{settings.known}' has no known type. Fill in the "
                "cells that you know, or leave out --known."
            )
        if len(names) > (settings.types or np.inf):
            raise CellfateError(
                f"{circuit.name}: '{settings.known}' has {len(names)} known types, but --types "
                f"allows {settings.types}. Raise it, or leave it out."
            )
        inputs = replace(inputs, labels=labels)
    if settings.side is not None:
        inputs = replace(inputs, sides=_encode_sides(circuit, settings.side))
    return inputs


def parse_trait(circuit: Circuit, column: str) -> np.ndarray:
    """Parse the cells' `column` as numbers, with NaN where it is missing."""
    return parse_numbers(circuit.get_column(column), "cell " + circuit.ids, circuit.name, True)


def encode_known_types(circuit: Circuit, column: str) -> tuple[np.ndarray, list[str]]:
    """Return each cell's code in `column`, which is -1 if it has none, and the codes' names."""
    codes, names = pd.factorize(circuit.get_labels(column), sort=True)
    return codes.astype(np.int64), list(names)


def _encode_sides(circuit: Circuit, column: str) -> np.ndarray:
    """Return the side codes. Beside left and right, any other value is the midline."""
    labels = circuit.get_labels(column).str.casefold()
    levels = sorted(labels.dropna().unique())
    codes = labels.map(SIDE_CODES)
    if codes.nunique() < 2 and len(levels) == 2 and codes.isna().all():
        codes = labels.map(dict(zip(levels, (0, 1), strict=True)))
    if codes.nunique() < 2:
        raise CellfateError(
            f"{circuit.name}: the side column '{column}' needs both left and right, or exactly two "
            f"other values, but it has: {format_list(levels) or 'no value'}."
        )
    return codes.fillna(MIDLINE).to_numpy(np.uint8)
