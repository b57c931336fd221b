"""Turn tables of cells, edges, synapses and pairs into a validated `Circuit`."""

from dataclasses import replace

import numpy as np
import pandas as pd
from pandas.api.types import is_object_dtype

from napari_cellfate.circuits.graph.circuit import ANY_RELATION, Circuit, Pairs, normalise_labels
from napari_cellfate.circuits.graph.columns import (
    extract_positions,
    list_id_columns,
    parse_numbers,
    require_columns,
    resolve_column,
    select_subset,
)
from napari_cellfate.circuits.graph.matrices import (
    CELL_IDS,
    convert_labelled_matrix,
    is_labelled_matrix,
)
from napari_cellfate.circuits.graph.relations import build_relations, normalise_names
from napari_cellfate.circuits.graph.settings import CircuitSettings
from napari_cellfate.common.errors import CellfateError, format_list

MAX_CELLS = 1_000_000
MIN_MATCHED_FRACTION = 0.1
"""If fewer of the cells, and of the edges' ids, match, the tables do not belong together."""
SUMMARY_ROWS = ("total", "totals", "grand total", "sum", "mean", "average")


def circuit_from_tables(
    cells: pd.DataFrame | None,
    edges: pd.DataFrame,
    settings: CircuitSettings | None = None,
    *,
    synapses: pd.DataFrame | None = None,
    name: str = "The cell table",
    edges_name: str = "The edge table",
) -> Circuit:
    """Build a circuit from tables in memory.

    Parameters
    ----------
    cells : DataFrame or None
        One row for each cell, with an id and optionally a position. If None, the cells are those
        that `edges` names.
    edges : DataFrame
        One row for each edge or synapse, with a source, a target and optionally a weight and a
        relation. Or a matrix with the target ids as its header, and the source ids as its first
        column or index.
    settings : CircuitSettings, optional
        The columns to use, the relations' directions, a subset and a minimum weight.
    synapses : DataFrame, optional
        One row for each synapse, with the `id` of its cell and its `depth`.
    name, edges_name : str
        The names of `cells` and `edges` in messages. `name` also names the circuit.

    Returns
    -------
    Circuit
        The validated circuit. Its `notes` say what was assumed or left out.

    Raises
    ------
    CellfateError
        If a column is missing or invalid, the ids do not match, or there is no link.
    """
    settings = settings or CircuitSettings()
    known_ids: set[str] = set()
    if cells is not None:
        cells = cells.rename(columns=str).reset_index(drop=True)
        for column in _list_id_candidates(cells, settings, name):
            known_ids.update(normalise_labels(cells[column]).dropna())
    if settings.source_column is None and is_labelled_matrix(edges, known_ids):
        edges = convert_labelled_matrix(edges, known_ids, edges_name)
    matrix_ids = edges.attrs.get(CELL_IDS)
    edges = pd.DataFrame(edges).rename(columns=str).reset_index(drop=True)
    requested = {"source": settings.source_column, "target": settings.target_column}
    end_columns = require_columns(edges, requested, edges_name)
    codes, edge_ids = _encode_ids([edges[column] for column in end_columns], edges_name)
    if cells is None:
        cells = pd.DataFrame({"id": list(matrix_ids or edge_ids.unique())})
    cells, notes = _validate_cells(cells, edge_ids, settings, name)
    ids = pd.Index(cells["id"])
    ends, edge_notes = _match_edges(codes, edge_ids, ids, edges_name)
    is_listed = (ends >= 0).all(axis=0)
    relations, relation_notes = build_relations(
        edges.drop(columns=end_columns)[is_listed], ends[:, is_listed], ids, settings, edges_name
    )
    circuit = Circuit(name, cells, relations)
    notes += edge_notes + relation_notes
    if unconnected := list(ids[circuit.degrees == 0]):
        notes.append(
            f"Cells without any link are kept, as unconnected: {format_list(unconnected)}."
        )
    if not circuit.axes:
        notes.append("The cells have no positions.")
    return replace(
        circuit,
        synapses=None if synapses is None else _parse_synapses(synapses, ids, settings),
        truth=None if settings.truth is None else str(circuit.get_column(settings.truth).name),
        notes=tuple(notes),
    )


def parse_pairs(circuit: Circuit, table: pd.DataFrame, name: str = "The pair table") -> Pairs:
    """Convert the columns `source`, `target` and optionally `relation` of `table` to `Pairs`."""
    columns = require_columns(table, {"source": None, "target": None}, name)
    relation = np.full(len(table), ANY_RELATION)
    if column := resolve_column(table, "relation", None, name):
        names = [r.name for r in circuit.relations]
        labels = normalise_labels(table[column]).fillna("")
        relation = pd.Index(normalise_names(names)).get_indexer(normalise_names(labels))
        if unknown_names := list(labels[(relation < 0) & (labels != "")].unique()):
            raise CellfateError(
                f"{name} names the relations {format_list(unknown_names)}. Choose from: "
                f"{format_list(names)}."
            )
    codes, labels = _encode_ids([table[column] for column in columns], name)
    indices = circuit.ids.get_indexer(labels).astype(np.int64)
    if (indices < 0).any():
        raise _describe_unknown_ids(labels[indices < 0], name)
    return Pairs(indices[codes[0]], indices[codes[1]], relation)


def _encode_ids(columns: list[pd.Series], name: str) -> tuple[np.ndarray, pd.Series]:
    """Return (columns, rows) codes into a series of normalised ids, which may have repeats."""
    codes: list[np.ndarray] = []
    labels: list[pd.Series] = []
    for column in columns:
        column_codes, uniques = pd.factorize(column, use_na_sentinel=False)
        codes.append(column_codes + sum(len(part) for part in labels))
        labels.append(normalise_labels(pd.Series(uniques)))
        if labels[-1].isna().any():
            raise CellfateError(
                f"{name} has rows whose '{column.name}' is blank. Fill these in, or remove them."
            )
    return np.array(codes), pd.concat(labels, ignore_index=True)


def _describe_unknown_ids(labels: pd.Series, name: str) -> CellfateError:
    return CellfateError(
        f"{name} names cells that are not among the cells' ids: {format_list(labels.unique())}. "
        "Add these cells or remove their rows, or choose the id column with --id-column."
    )


def _match_edges(
    codes: np.ndarray, edge_ids: pd.Series, ids: pd.Index, name: str
) -> tuple[np.ndarray, list[str]]:
    """Return the (2, edges) indices in `ids`, with -1 for unlisted cells, and a note on those."""
    indices = ids.get_indexer(edge_ids).astype(np.int64)
    ends, unknown = indices[codes], edge_ids[indices < 0]
    if unknown.empty:
        return ends, []
    is_omitted, matched_count = (ends < 0).any(axis=0), edge_ids[indices >= 0].nunique()
    if is_omitted.all() or matched_count < MIN_MATCHED_FRACTION * min(len(ids), edge_ids.nunique()):
        raise _describe_unknown_ids(unknown, name)
    note = (
        f"{is_omitted.sum():,} of {len(is_omitted):,} edges were left out, because they name "
        f"cells that are not listed: {format_list(unknown.unique(), 4)}."
    )
    return ends, [note]


def _list_id_candidates(cells: pd.DataFrame, settings: CircuitSettings, name: str) -> list[str]:
    if settings.id_column is not None:
        return require_columns(cells, {"id": settings.id_column}, name)
    return list(dict.fromkeys([*list_id_columns(cells), *cells.columns[:1]]))


def _validate_cells(
    cells: pd.DataFrame, edge_ids: pd.Series, settings: CircuitSettings, name: str
) -> tuple[pd.DataFrame, list[str]]:
    """Return the selected cells with the standard columns `id`, `x`, `y` and `z`, and notes."""
    # A table may have several kinds of id, and the cells' is the one that the edges use.
    match_counts = {
        column: edge_ids.isin(normalise_labels(cells[column])).sum()
        for column in _list_id_candidates(cells, settings, name)
    }
    if not (any(match_counts.values()) or list_id_columns(cells) or settings.id_column):
        raise CellfateError(
            f"{name} has no column id. Its columns are: {format_list(cells.columns, 30)}. "
            "Choose one with --id-column."
        )
    column, notes = max(match_counts, key=match_counts.__getitem__), []
    id_column_count = len(list_id_columns(cells))
    has_row_ids = any(
        cells[c].is_unique
        for c in list_id_columns(cells)
        if c != column and c.casefold().endswith("id")
    )
    if column != "id":
        cells = cells.rename(columns={"id": "id (file)", column: "id"})
    if id_column_count > 1 and column.casefold() != "id":
        notes.append(f"The cells' ids are from the column '{column}'.")
    # Lists and dictionaries, as Feather and Parquet can hold, become text.
    cells = cells.astype({c: "str" for c in cells.columns if is_object_dtype(cells[c])})
    ids = cells["id"] = normalise_labels(cells["id"])
    if ids.isna().any():
        raise CellfateError(f"{name} has cells without an id. Give each one, or remove these rows.")
    if len(ids) and ids.iloc[-1].casefold().rstrip(":") in SUMMARY_ROWS:
        raise CellfateError(
            f"{name} ends with a row '{ids.iloc[-1]}', which is no cell. Remove it."
        )
    if repeated := format_list(ids[ids.duplicated()].unique()):
        # Rows with ids of their own are annotations, of which one cell can have several.
        if not has_row_ids:
            raise CellfateError(f"{name} lists cells twice: {repeated}. Give each cell one row.")
        notes.append(f"Only the first row was used of the cells that have several: {repeated}.")
        cells = cells[~ids.duplicated()].reset_index(drop=True)
    if settings.subset:
        mask = select_subset(cells, settings.subset, name)
        notes.append(
            f"The subset {', '.join(settings.subset)} has {mask.sum():,} of {len(mask):,} cells."
        )
        cells = cells[mask].reset_index(drop=True)
    if not 2 <= len(cells) <= MAX_CELLS:
        raise CellfateError(
            f"{name} holds {len(cells):,} cells, but a circuit needs 2 to {MAX_CELLS:,}."
        )
    cells, position_notes = extract_positions(cells, settings.position_columns, name)
    return cells, notes + position_notes


def _parse_synapses(table: pd.DataFrame, ids: pd.Index, settings: CircuitSettings) -> pd.DataFrame:
    """Return each synapse's `cell` index and `depth`, without those outside any subset."""
    name = "The synapse table"
    id_column, depth_column = require_columns(table, {"id": None, "depth": None}, name)
    (codes,), labels = _encode_ids([table[id_column]], name)
    indices = ids.get_indexer(labels).astype(np.int64)
    if (indices < 0).any() and not settings.subset:
        raise _describe_unknown_ids(labels[indices < 0], name)
    depth = parse_numbers(table[depth_column], ("cell " + labels).take(codes), name)
    synapses = pd.DataFrame({"cell": indices[codes], "depth": depth})
    return synapses[synapses["cell"] >= 0].reset_index(drop=True)
