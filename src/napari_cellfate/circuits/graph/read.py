"""Read a circuit from files."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from napari_cellfate.circuits.graph.build import circuit_from_tables, parse_pairs
from napari_cellfate.circuits.graph.circuit import Circuit, Pairs
from napari_cellfate.circuits.graph.columns import SYNONYMS, list_id_columns, resolve_column
from napari_cellfate.circuits.graph.matrices import convert_unlabelled_matrix
from napari_cellfate.circuits.graph.settings import CircuitSettings
from napari_cellfate.common.errors import CellfateError
from napari_cellfate.io.paths import translate_read_errors
from napari_cellfate.io.tables.columns import find_column
from napari_cellfate.io.tables.reader import read_table

FEATHER_SUFFIXES = (".feather", ".arrow", ".ftr")
EDGE_COLUMNS = ("source", "target", "weight")


def read_circuit(
    cells: Path | str | pd.DataFrame | None,
    edges: Path | str | None = None,
    settings: CircuitSettings | None = None,
    *,
    synapses: Path | str | None = None,
) -> Circuit:
    """Read a circuit from a table of cells and a file of edges, or from the edges alone.

    Parameters
    ----------
    cells : Path, str, DataFrame or None
        A table with one row for each cell. If `edges` is None, this is the file of edges.
    edges : Path or str, optional
        A table of edges or synapses, a matrix with or without ids (text, NPY or sparse NPZ), or
        GraphML. Tables are text, Excel, Parquet or Feather.
    settings : CircuitSettings, optional
        The columns to use, the relations' directions, a subset and a minimum weight.
    synapses : Path or str, optional
        A table with the `id` of each synapse's cell and its `depth`.

    Returns
    -------
    Circuit
        The validated circuit. Its `notes` say what was assumed or left out.

    Raises
    ------
    CellfateError
        If a file cannot be read, a column is missing or invalid, the ids do not match, or there
        is no link.
    """
    settings = settings or CircuitSettings()
    files = [Path(f).absolute() for f in (cells, edges, synapses) if isinstance(f, Path | str)]
    if edges is None:
        if not isinstance(cells, Path | str):
            raise CellfateError("The cell table holds no edges. Give a file of edges as well.")
        cells, edges = None, cells
    edges, notes = Path(str(edges)), []
    name = "The cell table" if isinstance(cells, pd.DataFrame) else Path(cells or edges).name
    if isinstance(cells, Path | str):
        if _is_graphml(cells) and not _is_graphml(edges):
            raise CellfateError(f"{name} holds its own edges. Give it without {edges.name}.")
        cells = (
            _read_graphml(Path(cells))[0]
            if _is_graphml(cells)
            else _read_cell_table(Path(cells), settings)
        )
    if _is_graphml(edges):
        nodes, edge_table, directed = _read_graphml(edges)
        cells = nodes if cells is None else cells
        settings = settings.replace(
            undirected=settings.undirected or not directed,
            directed=directed and not settings.undirected,
        )
    elif (array := _read_array(edges)) is not None:
        cells, edge_table, note = _convert_array(array, cells, settings, edges.name)
        notes.append(note)
    else:
        edge_table = _read_id_table(edges, settings.source_column, settings.target_column)
        if cells is None and _is_cell_table(edge_table, settings):
            raise CellfateError(f"{name} holds no edges. Give a file of edges as well.")
    circuit = circuit_from_tables(
        cells,
        edge_table,
        settings,
        synapses=None if synapses is None else _read_id_table(Path(synapses)),
        name=name,
        edges_name=edges.name,
    )
    return replace(circuit, files=tuple(files), notes=(*notes, *circuit.notes))


def read_column_names(path: Path) -> list[str]:
    """Return the columns of the table at `path`, or an empty list if it is not a readable table."""
    with suppress(CellfateError):
        if path.suffix.lower() in FEATHER_SUFFIXES:
            return list(_read_id_table(path).columns)
        if not _is_graphml(path):
            return list(read_table(path, preview=True).columns)
    return []


def read_pairs(circuit: Circuit, path: Path | str) -> Pairs:
    """Read a table of cell pairs, for `Circuit.hide`.

    Parameters
    ----------
    circuit : Circuit
        The circuit whose ids and relations the table names.
    path : Path or str
        A table with the columns `source`, `target` and optionally `relation`.

    Returns
    -------
    Pairs
        One pair for each row. A pair without a relation applies to every relation.

    Raises
    ------
    CellfateError
        If a column is missing, or a cell or relation is not in `circuit`.
    """
    return parse_pairs(circuit, _read_id_table(Path(path)), Path(path).name)


def _is_graphml(path: Path | str) -> bool:
    return Path(path).suffix.lower() == ".graphml"


def _is_cell_table(table: pd.DataFrame, settings: CircuitSettings) -> bool:
    has_source = settings.source_column or find_column(table, SYNONYMS["source"])
    return bool(list_id_columns(table)) and not has_source and table.shape[1] < len(table)


def _read_cell_table(path: Path, settings: CircuitSettings) -> pd.DataFrame:
    """Read the cells. One column of numbers without a header is a list of labels."""
    labels = _read_array(path)
    if isinstance(labels, np.ndarray) and labels.size == len(labels):
        return pd.DataFrame({"label": labels.ravel()})
    return _read_id_table(path, settings.id_column)


def _read_id_table(path: Path, *id_columns: str | None) -> pd.DataFrame:
    """Read the table at `path`, keeping `id_columns` and any other ids as the original text."""
    if path.suffix.lower() in FEATHER_SUFFIXES:
        with translate_read_errors(path, "a Feather table"):
            table = pd.read_feather(path)
        return table.reset_index(drop=not any(table.index.names)).rename(columns=str)
    table = read_table(path)
    names = [*filter(None, id_columns)]
    found = [
        find_column(table, s)
        for s in (*([n] for n in names), SYNONYMS["source"], SYNONYMS["target"])
    ]
    # A matrix has its ids in a first column of any name.
    columns = [*filter(None, found), *list_id_columns(table)] or list(table.columns[:1])
    if numeric := list(table[list(dict.fromkeys(columns))].select_dtypes(["number", "bool"])):
        table[numeric] = read_table(path, as_text=True)[numeric]
    return table


def _read_array(path: Path) -> np.ndarray | sparse.sparray | None:
    """Return the array in an NPY or NPZ file, or in text that has only numbers; otherwise None."""
    with translate_read_errors(path, "a numeric array"):
        if path.suffix.lower() == ".npy":
            return np.load(path, allow_pickle=False)
        if path.suffix.lower() == ".npz":
            return sparse.coo_array(sparse.load_npz(path))
        for delimiter in (None, ",", ";") if path.stat().st_size else ():
            load = partial(np.loadtxt, path, delimiter=delimiter, encoding="utf-8-sig", ndmin=2)
            with suppress(ValueError):
                array = load()
                # The ids of an edge list can have more digits than a float.
                return load(dtype=str) if array.shape[1] <= 3 and len(array) > 4 else array
    return None


def _convert_array(
    array: np.ndarray | sparse.sparray,
    cells: pd.DataFrame | None,
    settings: CircuitSettings,
    name: str,
) -> tuple[pd.DataFrame | None, pd.DataFrame, str]:
    """Return the cells, the edges and a note for an `array`, which is an edge list or a matrix."""
    if isinstance(array, np.ndarray) and array.ndim == 2:
        row_count, column_count = array.shape
        if row_count == column_count + 1 and (array[0] == np.arange(column_count)).all():
            array = array[1:]  # The default header of pandas.
        elif column_count in (2, 3) and row_count != column_count:
            columns = EDGE_COLUMNS[:column_count]
            note = f"{name} has no header, and its columns were read as {', '.join(columns)}."
            return cells, pd.DataFrame(array, columns=columns), note
    ids = None
    if cells is not None:
        if cells.shape == (array.shape[0] - 1, 1):
            # A list of labels has no header, so its first label was taken for one.
            cells = pd.DataFrame({"label": [*cells.columns, *cells.iloc[:, 0]]})
        column = resolve_column(cells, "id", settings.id_column, "The cell table")
        if (column := column or next(iter(list_id_columns(cells)), None)) is None:
            column, cells = "id", cells.assign(id=range(len(cells)))
        ids = cells[column]
    order = "numbered from 0" if cells is None else "in the order of the cell table"
    note = f"{name} was read as a matrix with the sources in its rows, and its cells {order}."
    return cells, convert_unlabelled_matrix(array, ids, name), note


def _read_graphml(path: Path) -> tuple[pd.DataFrame, pd.DataFrame, bool]:
    import networkx  # Slow to import, and only this format needs it.

    with translate_read_errors(path, "GraphML"):
        graph = networkx.read_graphml(path)
    nodes = [
        {**graph.graph.get("node_default", {}), **values, "id": node}
        for node, values in graph.nodes(data=True)
    ]
    edges = [
        {**graph.graph.get("edge_default", {}), **values, "source": source, "target": target}
        for source, target, values in graph.edges(data=True)
    ]
    return (
        pd.DataFrame(nodes, columns=None if nodes else ["id"]),
        pd.DataFrame(edges, columns=None if edges else ["source", "target"]),
        graph.is_directed(),
    )
