"""Risk tables on disk, as plain arrays, for plates that exceed memory."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic import TypeAdapter

from napari_cellfate.features.compute import Variable
from napari_cellfate.hazard.risk.metadata import MovieMetadata
from napari_cellfate.hazard.risk.table import RiskTable

_METADATA = TypeAdapter(MovieMetadata)


def save_risk_table(table: RiskTable, path: Path) -> None:
    """Write `table` and its competitors to `path` as an .npz file."""
    with path.open("wb") as file:
        np.savez(file, **_encode_table(table, ""))


def save_risk_tables(tables: Mapping[str, RiskTable], path: Path) -> None:
    """Write `tables`, which have no competitors, to one .npz file under their prefixes."""
    encoded = (_encode_table(table, prefix).items() for prefix, table in tables.items())
    with path.open("wb") as file:
        np.savez(file, **dict(chain.from_iterable(encoded)))


def load_risk_table(path: Path, prefix: str = "") -> RiskTable:
    """Read the risk table at `path`, or the one that was saved there under `prefix`."""
    with np.load(path, allow_pickle=False) as arrays:
        return _decode_table(arrays, prefix)


def _encode_table(table: RiskTable, prefix: str) -> dict[str, Any]:
    """Return the arrays and JSON header of `table`, with keys that start with `prefix`."""
    arrays: dict[str, Any] = {f"{prefix}row-{name}": column for name, column in table.rows.items()}
    descriptions = []
    for index, variable in enumerate([*table.variables.values(), *table.extras.values()]):
        values, levels = variable.values, None
        if isinstance(values, pd.Categorical):
            values, levels = values.codes, list(values.categories)
        arrays[f"{prefix}variable-{index}"] = values
        descriptions.append((variable.name, variable.feature, variable.unit, levels))
    for index, competitor in enumerate(table.competitors.values()):
        arrays |= _encode_table(competitor, f"{index}-")
    header = {
        "metadata": asdict(table.metadata),
        "columns": list(table.rows),
        "variables": descriptions,
        "modelled": len(table.variables),
        "fates": table.fates.to_dict("list"),
        "competitors": list(table.competitors),
    }
    arrays[f"{prefix}cell-ids"] = table.cell_ids
    return {**arrays, f"{prefix}header": json.dumps(header), f"{prefix}mother": table.mother}


def _decode_table(arrays: Mapping[str, np.ndarray], prefix: str) -> RiskTable:
    """Rebuild the table that `_encode_table` stored under `prefix`."""
    header, variables = json.loads(str(arrays[f"{prefix}header"])), []
    for index, (name, feature, unit, levels) in enumerate(header["variables"]):
        values = arrays[f"{prefix}variable-{index}"]
        values = values if levels is None else pd.Categorical.from_codes(values, levels)
        variables.append((name, Variable(name, feature, unit, values)))
    return RiskTable(
        _METADATA.validate_python(header["metadata"]),
        pd.DataFrame(
            {name: arrays[f"{prefix}row-{name}"] for name in header["columns"]}, copy=False
        ),
        dict(variables[: header["modelled"]]),
        dict(variables[header["modelled"] :]),
        arrays[f"{prefix}mother"],
        arrays[f"{prefix}cell-ids"],
        pd.DataFrame(header["fates"]),
        {fate: _decode_table(arrays, f"{i}-") for i, fate in enumerate(header["competitors"])},
    )
