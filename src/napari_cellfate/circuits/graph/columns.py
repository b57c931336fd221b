"""Find and parse the columns of a circuit's tables, under the names that the field gives them."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from napari_cellfate.circuits.graph.circuit import normalise_labels
from napari_cellfate.common.errors import CellfateError, format_list
from napari_cellfate.common.missing import is_missing
from napari_cellfate.io.tables.columns import find_column, normalise_column_name, split_unit

NO_COLUMN = "none"
"""As the value of a column option, it turns off the detection of that column."""
SYNONYMS = {
    "id": ("id", "cell_id", "cell", "neuron_id", "neuron", "node", "root_id", "body_id", "name"),
    **{
        role: (
            *(role, end, word, f"{end}synaptic", f"{end}*root_id", f"body*{end}", f"{end}_id"),
            *(f"{role}*id", f"{end}_neuron", f"{end}_cell", f"{end}synaptic*id", f"{end}*body*"),
            *(f"{end}synaptic_neuron", f"{end}_sk*id", f"{end}_cell_id", f"neuron_{number}"),
        )
        for role, end, word, number in (("source", "pre", "from", 1), ("target", "post", "to", 2))
    },
    "weight": (
        *("weight", "count", "synapses", "syn*count", "n_syn", "n*synapses", "num_syn", "syn"),
        *("nbr", "strength", "weight*", "*weight"),
    ),
    "relation": ("relation",),
    "depth": ("depth",),
}
RELATION_SYNONYMS = ("type", "synapse_type", "connection_type", "edge_type", "kind")
"""These name a relation only if the column has few levels and no blank."""
POSITION_NAMES = ("", "position", "soma", "somalocation", "somaposition", "ptposition")
"""In order of preference, as the text around the axis letter or the name of a vector column."""
VECTOR_NAME = re.compile("pos|loc|coord|soma|xyz|cent|point")
NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"


def resolve_column(
    table: pd.DataFrame, role: str, requested: str | None, table_name: str
) -> str | None:
    """Return the `requested` column of `table` or, if that is None, the one named like `role`."""
    if requested is None:
        return find_column(table, SYNONYMS[role])
    column = find_column(table, [requested])
    if column is None and requested.casefold() != NO_COLUMN:
        raise CellfateError(
            f"{table_name} has no column '{requested}'. "
            f"Choose from: {format_list(table.columns, 30)}."
        )
    return column


def require_columns(
    table: pd.DataFrame, requested: dict[str, str | None], table_name: str
) -> list[str]:
    """Return the column of each role in `requested`, or raise an error that lists the columns."""
    columns = {
        role: resolve_column(table, role, name, table_name) for role, name in requested.items()
    }
    if missing := [role for role, column in columns.items() if column is None]:
        raise CellfateError(
            f"{table_name} has no column {format_list(missing)}. Its columns are: "
            f"{format_list(table.columns, 30)}. Rename them {format_list(requested)}, or for "
            "edges choose them with --source-column and --target-column."
        )
    return list(map(str, columns.values()))


def list_id_columns(table: pd.DataFrame) -> list[str]:
    """Return the columns of `table` that are named like a cell id, in order of preference."""
    named = [find_column(table, [synonym]) for synonym in (*SYNONYMS["id"], "*root_id", "body")]
    suffixed = [name for name in table.columns if normalise_column_name(name).endswith("id")]
    return list(dict.fromkeys(filter(None, [*named, *suffixed])))


def parse_numbers(
    values: pd.Series, row_names: Sequence[str] | pd.Series, table_name: str, optional: bool = False
) -> np.ndarray:
    """Parse `values` as finite floats, with NaN for missing values if they are `optional`."""
    parsed = pd.to_numeric(values, errors="coerce").to_numpy(float, na_value=np.nan)
    invalid = ~np.isfinite(parsed) & ~(is_missing(values) & optional)
    if invalid.any():
        first = values[invalid].iloc[0]
        raise CellfateError(
            f"{table_name}: '{values.name}' must be a number, but it is "
            f"{'missing' if pd.isna(first) else repr(str(first))} for "
            f"{format_list(np.asarray(row_names)[invalid])}. Correct these rows, or remove them."
        )
    return parsed


def extract_positions(
    cells: pd.DataFrame, requested: tuple[str, ...], table_name: str
) -> tuple[pd.DataFrame, list[str]]:
    """Return `cells` with its positions as the float columns `x`, `y` and `z`, and notes.

    `requested` names one vector column or up to three scalar ones; if empty, they are detected.
    """
    groups = _find_position_groups(cells)
    chosen = groups[0] if groups else {}
    if requested:
        names = [resolve_column(cells, "x", name, table_name) for name in requested]
        chosen = {axis: name for axis, name in zip("xyz", names, strict=False) if name}
    values = {axis: cells[name] for axis, name in chosen.items()}
    if len(chosen) == 1 and (vectors := _parse_vectors(*values.values())) is not None:
        values = dict(vectors.items())
    parsed = {
        axis: parse_numbers(column, "cell " + cells["id"], table_name, optional=True)
        for axis, column in values.items()
    }
    notes = []
    if chosen and any(normalise_column_name(split_unit(n)[0]) != a for a, n in chosen.items()):
        notes.append(f"Positions are from {format_list(chosen.values())}.")
    unused = [name for group in groups for name in group.values() if name not in chosen.values()]
    if unused and not requested:
        notes.append(
            f"{format_list(unused)} also look like positions, and were not used. To use them, "
            "give --position-columns."
        )
    cells = cells.copy()
    cells.columns = [
        next((axis for axis, name in chosen.items() if name == column), None)
        or (f"{column} (file)" if column in tuple("xyz") else column)
        for column in cells.columns
    ]
    cells = cells.assign(**parsed)
    cells = cells.drop(columns=[axis for axis in parsed if np.isnan(parsed[axis]).all()])
    if missing_count := int(cells.filter(list("xyz")).isna().any(axis=1).sum()):
        notes.append(
            f"{missing_count:,} of the cells have no position. Theirs is estimated from their "
            "partners."
        )
    return cells, notes


def _find_position_groups(cells: pd.DataFrame) -> list[dict[str, str]]:
    """Return each set of position columns as a mapping from axis to name, the preferred first."""
    groups: dict[str, dict[str, str]] = {}
    for column in cells.columns[cells.notna().any()]:
        name = normalise_column_name(split_unit(column)[0])
        if match := re.fullmatch(r"(.*)([xyz])", name) or re.fullmatch(r"([xyz])(.*)", name):
            stem, axis = sorted(match.groups(), key=lambda part: part in tuple("xyz"))
            if name != "xyz":
                groups.setdefault(stem, {}).setdefault(axis, column)
        if VECTOR_NAME.search(name) and _parse_vectors(cells[column]) is not None:
            groups[name] = {"x": column}
    stems = [
        stem
        for stem, group in groups.items()
        if not stem or VECTOR_NAME.search(stem) or {"x", "y"} <= group.keys()
    ]
    stems.sort(key=lambda stem: (*POSITION_NAMES, stem).index(stem))
    return [dict(sorted(groups[stem].items())) for stem in stems]


def _parse_vectors(values: pd.Series) -> pd.DataFrame | None:
    """Parse text such as "[1 2 3]" or "(1, 2)" into `x`, `y` and `z`; None for other columns."""
    if pd.api.types.is_numeric_dtype(values):
        return None
    pattern = rf"^[^\d.+-]*({NUMBER})[^\d.+-]+({NUMBER})(?:[^\d.+-]+({NUMBER}))?[^\d]*$"
    vectors = values.astype("str").str.extract(pattern).set_axis(list("xyz"), axis=1)
    has_digits = values.astype("str").str.contains(r"\d", na=False)
    if not has_digits.any() or vectors["x"][has_digits].isna().mean() > 0.5:
        return None
    # An entry that does not parse keeps its text, so that `parse_numbers` reports it.
    return vectors.assign(x=vectors["x"].fillna(values.where(has_digits))).dropna(axis=1, how="all")


def select_subset(cells: pd.DataFrame, conditions: Iterable[str], table_name: str) -> np.ndarray:
    """Return a mask of the `cells` that meet the conditions `COLUMN=VALUE`.

    A bare value continues the previous column. Values of one column are alternatives.
    """
    allowed: dict[str, list[str]] = {}
    column = None
    for condition in conditions:
        name, separator, value = condition.rpartition("=")
        column = resolve_column(cells, "id", name.strip(), table_name) if separator else column
        if column is None:
            raise CellfateError(f"The subset '{condition}' must have the form COLUMN=VALUE.")
        allowed.setdefault(column, []).append(value.strip().casefold())
    mask = np.ones(len(cells), bool)
    for column, values in allowed.items():
        levels = normalise_labels(cells[column])
        if unknown := sorted({*values} - {*levels.str.casefold()}):
            raise CellfateError(
                f"{table_name} has no cell whose '{column}' is {format_list(unknown)}. "
                f"Choose from: {format_list(levels.dropna().unique(), 30)}."
            )
        mask &= levels.str.casefold().isin(values).to_numpy()
    return mask
