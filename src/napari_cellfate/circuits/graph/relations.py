"""Turn the rows of an edge table into relations."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from napari_cellfate.circuits.graph.circuit import (
    Relation,
    decode_pairs,
    encode_pairs,
    look_up_values,
    normalise_labels,
)
from napari_cellfate.circuits.graph.columns import RELATION_SYNONYMS, parse_numbers, resolve_column
from napari_cellfate.circuits.graph.settings import CircuitSettings
from napari_cellfate.common.errors import CellfateError, format_list
from napari_cellfate.io.tables.columns import find_column

MAX_RELATIONS = 16
UNDIRECTED_NAME = re.compile(r"electrical.*|gap([ _-]?junctions?)?|contacts?")
MIN_LINKS_FOR_DIRECTION = 200
"""With fewer links, a symmetric or triangular relation could be directed by coincidence."""


def build_relations(
    edges: pd.DataFrame, ends: np.ndarray, ids: pd.Index, settings: CircuitSettings, name: str
) -> tuple[tuple[Relation, ...], list[str]]:
    """Return the relations, and notes on how they were read.

    `ends` has the (2, edges) indices in `ids` of the sources and targets, and `edges` has the
    table's other columns.
    """
    weight_column, relation_column, notes = _choose_columns(edges, settings, name)
    source, target = ends
    weight = (
        np.ones(len(edges))
        if weight_column is None
        else _parse_weights(edges[weight_column], ends, ids, name)
    )
    if loop_count := int(((source == target) & (weight > 0)).sum()):
        notes.append(f"Links from a cell to itself were left out ({loop_count:,}).")
    codes, names = _encode_relations(edges, relation_column, name)
    keys, undirected = (list(normalise_names(n)) for n in (names, settings.undirected_relation))
    if unknown_names := [key for key in undirected if key not in keys]:
        raise CellfateError(
            f"{name} has no relation {format_list(unknown_names)}. "
            f"Choose from: {format_list(names)}."
        )
    relations, is_link = [], (source != target) & (weight > 0)
    for code in np.unique(codes[is_link]):
        rows = is_link & (codes == code)
        pairs, inverse = np.unique(
            encode_pairs(source[rows], target[rows], True), return_inverse=True
        )
        if repeat_count := int(rows.sum()) - len(pairs):
            notes.append(
                f"In '{names[code]}', the weights of repeated edges were added ({repeat_count:,})."
            )
        relation = Relation(
            names[code], True, *decode_pairs(pairs), np.bincount(inverse, weight[rows])
        )
        if settings.undirected or keys[code] in undirected:
            relation = _remove_direction(relation, notes)
        elif not settings.directed and (reason := _explain_no_direction(relation, keys[code], ids)):
            notes.append(
                f"'{relation.name}' is read as undirected, because {reason}. If it has a "
                "direction, give --directed, or tick 'Always directed' in the dock."
            )
            relation = _remove_direction(relation, [])
        is_strong = relation.weight >= (settings.min_weight or 0)
        if not is_strong.all():
            notes.append(
                f"In '{relation.name}', links with a weight under {settings.min_weight:g} were "
                f"left out ({(~is_strong).sum():,} of {len(is_strong):,})."
            )
        if is_strong.any():
            relations.append(relation.select_links(is_strong))
    if not relations:
        remedy = "Lower --min-weight." if is_link.any() else "Export the edges again."
        raise CellfateError(f"{name} holds no link between two cells. {remedy}")
    return tuple(relations), notes


def normalise_names(names: Sequence[str] | pd.Series) -> pd.Series:
    """Return `names` without differences of letter case, Unicode form or a final full stop."""
    codes, spellings = pd.factorize(pd.Series(names, dtype="str"))
    return pd.Series(spellings.str.normalize("NFKC").str.casefold().str.rstrip(".").take(codes))


def _choose_columns(
    edges: pd.DataFrame, settings: CircuitSettings, name: str
) -> tuple[str | None, str | None, list[str]]:
    """Return the weight and relation columns, and a note on every column that is not used."""
    edges, notes = edges.dropna(axis=1, how="all"), []
    weight = resolve_column(edges, "weight", settings.weight_column, name)
    relation = resolve_column(edges, "relation", settings.relation_column, name)
    if relation is None and settings.relation_column is None:
        column = find_column(edges, RELATION_SYNONYMS)
        if column and edges[column].notna().all() and edges[column].nunique() <= MAX_RELATIONS:
            relation = column
    for role, column in (("Weights", weight), ("Relations", relation)):
        if column is not None and f"{column.casefold()}s" != role.casefold():
            notes.append(f"{role} are from the column '{column}'.")
    if unused := [column for column in edges.columns if column not in (weight, relation)]:
        notes.append(
            f"The edges' columns {format_list(unused, 30)} were not used"
            + (", and each row counts as 1" if weight is None else "")
            + ". To use one, give --weight-column or --relation-column."
        )
    return weight, relation, notes


def _parse_weights(values: pd.Series, ends: np.ndarray, ids: pd.Index, name: str) -> np.ndarray:
    weights = pd.to_numeric(values, errors="coerce").to_numpy(float, na_value=np.nan)
    # Naming every edge of a large table would take longer than reading it.
    invalid = ~np.isfinite(weights)
    parse_numbers(values[invalid], ids[ends[0, invalid]] + " to " + ids[ends[1, invalid]], name)
    if (weights < 0).any():
        raise CellfateError(
            f"{name} has negative weights. Make the sign a 'relation', such as excitatory and "
            "inhibitory, and keep the weights positive."
        )
    return weights


def _encode_relations(
    edges: pd.DataFrame, column: str | None, name: str
) -> tuple[np.ndarray, list[str]]:
    """Return each edge's relation code, and the relations' names in alphabetical order."""
    if column is None:
        return np.zeros(len(edges), int), ["links"]
    labels = normalise_labels(edges[column])
    if labels.isna().any():
        raise CellfateError(f"{name} has edges without a relation. Fill these in, or remove them.")
    codes, keys = pd.factorize(normalise_names(labels), sort=True)
    if len(keys) > MAX_RELATIONS:
        raise CellfateError(
            f"{name} has {len(keys):,} relations in '{column}', and the limit is {MAX_RELATIONS}. "
            "Group them, or give --relation-column none."
        )
    return codes, list(labels.groupby(codes).first())


def _explain_no_direction(relation: Relation, key: str, ids: pd.Index) -> str | None:
    """Return the evidence that `relation` is an undirected one listed as edges, if there is any.

    Read as directed, such a relation would count each pair twice, or type cells by row order.
    """
    source, target = relation.source, relation.target
    mirror_weights = look_up_values(
        relation.keys, relation.weight, encode_pairs(target, source, True)
    )
    is_symmetric, is_one_way = (mirror_weights == relation.weight).all(), not mirror_weights.any()
    if UNDIRECTED_NAME.fullmatch(key) and (is_symmetric or is_one_way):
        return "of its name"
    if len(source) < MIN_LINKS_FOR_DIRECTION:
        return None
    if is_symmetric:
        return "every edge is listed both ways with the same weight"
    orders = np.arange(len(ids)), ids.argsort(), np.argsort(pd.to_numeric(ids, errors="coerce"))
    for order in orders if is_one_way else ():
        rank = np.argsort(order)
        gaps = (rank[target] - rank[source]) / len(ids)
        # A feed-forward circuit in layer order is triangular too, but it lacks links between
        # nearby rows. A tenth of all pairs are within 0.05 of each other.
        if abs(np.sign(gaps).mean()) == 1 and (np.abs(gaps) < 0.05).mean() > 0.07:
            return "its edges fill only one triangle of the matrix"
    return None


def _remove_direction(relation: Relation, notes: list[str]) -> Relation:
    """Return `relation` undirected. A pair that is listed both ways keeps the larger weight."""
    keys, inverse = np.unique(
        encode_pairs(relation.source, relation.target, False), return_inverse=True
    )
    weight = np.zeros(len(keys))
    np.maximum.at(weight, inverse, relation.weight)
    if mirror_count := len(inverse) - len(keys):
        notes.append(
            f"In '{relation.name}', pairs listed both ways count once, with the larger weight "
            f"({mirror_count:,})."
        )
    return Relation(relation.name, False, *decode_pairs(keys), weight)
