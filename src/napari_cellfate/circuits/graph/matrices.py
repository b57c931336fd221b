"""Convert adjacency matrices to edge tables. Rows are sources, and columns are targets."""

import numpy as np
import pandas as pd
from scipy import sparse

from napari_cellfate.circuits.graph.circuit import normalise_labels
from napari_cellfate.circuits.graph.columns import SYNONYMS, parse_numbers
from napari_cellfate.common.errors import CellfateError
from napari_cellfate.io.tables.columns import find_column

CELL_IDS = "cell_ids"
"""The key in an edge table's `attrs` for the ids of its matrix, including unconnected cells."""


def is_labelled_matrix(table: pd.DataFrame, known_ids: set[str]) -> bool:
    """Return whether the header of `table` names cells; `known_ids` are from any cell table."""
    if table.shape[1] < 2 or table.empty:
        return False
    header = normalise_labels(pd.Series(table.columns))
    row_labels = {*normalise_labels(table.iloc[: 2 * len(header), 0])}
    if not isinstance(table.index, pd.RangeIndex):
        row_labels |= {*normalise_labels(pd.Series(table.index[: 2 * len(header)]))}
    if header[1:].isin(known_ids | row_labels).mean() > 0.5:
        return True
    # Rows and columns may be different cells, and then only an unnamed corner marks a matrix.
    is_corner_blank = header[0] in ("column 1", "Unnamed: 0")
    return is_corner_blank and not any(find_column(table, SYNONYMS[r]) for r in ("source", "id"))


def convert_labelled_matrix(matrix: pd.DataFrame, known_ids: set[str], name: str) -> pd.DataFrame:
    """Return the edges of `matrix`, whose source ids are its first column, index or header."""
    if isinstance(matrix.index, pd.RangeIndex):
        corner = normalise_labels(pd.Series(matrix.columns[:1]))[0]
        if corner in known_ids and matrix.shape[0] == matrix.shape[1]:
            matrix = matrix.set_axis(matrix.columns)
        else:
            matrix = matrix.set_index(matrix.columns[0])
    sources, targets = (normalise_labels(pd.Series(labels)) for labels in matrix.axes)
    row_names = "row " + sources
    values = np.column_stack([parse_numbers(v, row_names, name, True) for _, v in matrix.items()])
    return _list_entries(np.nan_to_num(values), sources, targets)


def convert_unlabelled_matrix(
    matrix: np.ndarray | sparse.sparray, ids: pd.Series | None, name: str
) -> pd.DataFrame:
    """Return the edges of a square `matrix`, whose cells have these `ids` or their row numbers."""
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise CellfateError(
            f"{name} has no header and the shape {matrix.shape}, so it is neither a square matrix "
            "nor a list of edges. Add the target ids as a first row, and the source ids as a "
            "first column."
        )
    ids = pd.Series(range(matrix.shape[0])) if ids is None else ids
    if len(ids) != matrix.shape[0]:
        raise CellfateError(
            f"{name} is a matrix of {matrix.shape[0]:,} cells without ids, but the cell table has "
            f"{len(ids):,} rows. Give one row for each row of the matrix, in the same order."
        )
    return _list_entries(matrix if sparse.issparse(matrix) else np.nan_to_num(matrix), ids, ids)


def _list_entries(
    matrix: np.ndarray | sparse.sparray, sources: pd.Series, targets: pd.Series
) -> pd.DataFrame:
    entries = sparse.coo_array(matrix.astype(float, copy=False))
    edges = pd.DataFrame(
        {
            "source": sources.array.take(entries.row),
            "target": targets.array.take(entries.col),
            "weight": entries.data,
        }
    )
    edges.attrs[CELL_IDS] = tuple(dict.fromkeys([*sources, *targets]))
    return edges
