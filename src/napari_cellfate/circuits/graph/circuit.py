"""The circuit: cells, their positions, and their links in sparse form."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from napari_cellfate.common.errors import CellfateError, format_list
from napari_cellfate.common.missing import MISSING_TOKENS

ANY_RELATION = -1
IMPUTATION_STEPS = 10


def encode_pairs(source: np.ndarray, target: np.ndarray, directed: bool) -> np.ndarray:
    """Encode each pair as one sortable int64; unless `directed`, (i, j) and (j, i) are equal."""
    if not directed:
        source, target = np.minimum(source, target), np.maximum(source, target)
    return source.astype(np.int64) << 32 | target


def decode_pairs(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the source and target indices that `encode_pairs` stored in `keys`."""
    return keys >> 32, keys & 0xFFFFFFFF


def normalise_labels(values: pd.Series) -> pd.Series:
    """Convert `values` to text, so that 7, 7.0 and " 7" are equal. Blank values become missing."""
    codes, uniques = pd.factorize(values)
    text = pd.Series(uniques).astype("str").str.strip().str.normalize("NFC")
    text = text.str.replace(r"^(-?\d+)\.0*$", r"\1", regex=True)
    return pd.Series(text.mask(text == "").array.take(codes, allow_fill=True), name=values.name)


def look_up_values(keys: np.ndarray, values: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """Return the entry of `values` for each of `queries` in the sorted `keys`, or 0 if absent."""
    if not len(keys):
        return np.zeros(len(queries))
    index = np.minimum(np.searchsorted(keys, queries), len(keys) - 1)
    return np.where(keys[index] == queries, values[index], 0.0)


@dataclass(frozen=True, eq=False)
class Relation:
    """One kind of link. `source` and `target` are cell indices, sorted by `keys`.

    Each pair occurs once and has a positive weight. If not `directed`, `source < target`.
    """

    name: str
    directed: bool
    source: np.ndarray
    target: np.ndarray
    weight: np.ndarray

    @cached_property
    def keys(self) -> np.ndarray:
        return encode_pairs(self.source, self.target, True)

    def get_weights(self, source: np.ndarray, target: np.ndarray) -> np.ndarray:
        """Return the weight of each (`source`, `target`) pair, or 0 where there is no link."""
        return look_up_values(self.keys, self.weight, encode_pairs(source, target, self.directed))

    def select_links(self, mask: np.ndarray) -> Relation:
        """Return the relation with only the links where `mask` is true."""
        return replace(
            self, source=self.source[mask], target=self.target[mask], weight=self.weight[mask]
        )


@dataclass(frozen=True, eq=False)
class Pairs:
    """Pairs of cell indices, each with a relation index or `ANY_RELATION`."""

    source: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))
    target: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))
    relation: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))

    def __len__(self) -> int:
        return len(self.source)

    def __add__(self, other: Pairs) -> Pairs:
        return Pairs(
            *(np.r_[a, b] for a, b in zip(vars(self).values(), vars(other).values(), strict=True))
        )

    def is_in_relation(self, relation: int) -> np.ndarray:
        """Return a mask of the pairs that apply to the relation with index `relation`."""
        return (self.relation == relation) | (self.relation == ANY_RELATION)


@dataclass(frozen=True, eq=False)
class Copresence:
    """The pairs of a time-lapse that were present in a common frame; all others are unobserved.

    They are sorted by `keys`, with `source < target`.
    """

    source: np.ndarray
    target: np.ndarray
    exposure: np.ndarray
    """The number of frames in which both cells were present."""
    distance: np.ndarray
    """Their mean distance in those frames."""
    roaming: np.ndarray
    """The square root of the summed variances of both cells' positions in those frames."""

    @cached_property
    def keys(self) -> np.ndarray:
        return encode_pairs(self.source, self.target, True)


@dataclass(frozen=True, eq=False)
class Circuit:
    """Immutable cells and links. Build one with `circuit_from_tables` or `read_circuit`.

    Parameters
    ----------
    name : str
        The circuit's name in messages and results.
    cells : DataFrame
        `id` (unique text), any of `z`, `y`, `x` (NaN where missing), and the user's other columns.
    relations : tuple of Relation
        The links of each kind.
    hidden : Pairs
        Pairs that a fit treats as unobserved and predicts. `hide` has removed their links.
    copresence : Copresence, optional
        The observed pairs of a time-lapse. If None, all pairs not hidden have exposure 1.
    synapses : DataFrame, optional
        Each synapse's `cell`, which is a row of `cells`, and its `depth`.
    truth : str, optional
        The column of known types, for scoring only.
    last_frame : int, optional
        For a time-lapse's contacts, the last frame that they were counted in.
    notes : tuple of str
        Messages for the user about how the input was read.
    files : tuple of Path
        The input files, which no output may overwrite.
    """

    name: str
    cells: pd.DataFrame
    relations: tuple[Relation, ...]
    hidden: Pairs = field(default_factory=Pairs)
    copresence: Copresence | None = None
    synapses: pd.DataFrame | None = None
    truth: str | None = None
    last_frame: int | None = None
    notes: tuple[str, ...] = ()
    files: tuple[Path, ...] = ()

    def __len__(self) -> int:
        return len(self.cells)

    @cached_property
    def ids(self) -> pd.Index:
        return pd.Index(self.cells["id"])

    @property
    def axes(self) -> list[str]:
        return [axis for axis in "zyx" if axis in self.cells]

    @cached_property
    def positions(self) -> np.ndarray:
        """(cells, axes), in the order of `axes`. There may be no axes.

        A missing coordinate is the mean of the cell's partners', so it uses no hidden link.
        """
        positions = np.array(self.cells[self.axes].to_numpy(np.float64), order="C")
        is_missing = np.isnan(positions)
        if is_missing.any():
            centre, degrees = np.nanmean(positions, axis=0), self.partner_graph.sum(axis=1)[:, None]
            positions = np.where(is_missing, centre, positions)
            for _ in range(IMPUTATION_STEPS):
                means = centre + self.partner_graph @ (positions - centre) / degrees.clip(1)
                positions[is_missing] = means[is_missing]
        return positions

    @cached_property
    def partner_graph(self) -> sparse.csr_array:
        """The boolean adjacency matrix of all relations, ignoring direction."""
        ends = np.hstack([(r.source, r.target) for r in self.relations]).astype(np.int32)
        source, target = np.hstack([ends, ends[::-1]])
        return sparse.csr_array((np.ones(len(source), bool), (source, target)), (len(self),) * 2)

    @property
    def degrees(self) -> np.ndarray:
        """Each cell's number of links, over all relations and both directions."""
        ends = np.concatenate([end for r in self.relations for end in (r.source, r.target)])
        return np.bincount(ends, minlength=len(self))

    def compute_distances(self, source: np.ndarray, target: np.ndarray) -> np.ndarray:
        """Return the distance of each pair; in a time-lapse, its mean over their common frames."""
        squared = np.zeros(len(source))
        for coordinate in self.positions.T:
            squared += (coordinate[source] - coordinate[target]) ** 2
        if self.copresence is None:
            return np.sqrt(squared)
        mean = look_up_values(
            self.copresence.keys, self.copresence.distance, encode_pairs(source, target, False)
        )
        return np.where(mean > 0, mean, np.sqrt(squared))

    def get_exposures(self, source: np.ndarray, target: np.ndarray) -> np.ndarray:
        """Return the exposure of each pair: 1, or in a time-lapse their number of common frames."""
        if self.copresence is None:
            return np.ones(len(source))
        return look_up_values(
            self.copresence.keys, self.copresence.exposure, encode_pairs(source, target, False)
        )

    def get_column(self, name: str) -> pd.Series:
        """Return the column `name` of `cells`, ignoring letter case."""
        names = list(self.cells.columns)
        matches = [name] if name in names else [n for n in names if n.casefold() == name.casefold()]
        if len(matches) != 1:
            raise CellfateError(
                f"{self.name} has no column '{name}'. Choose from: {format_list(names, 30)}."
            )
        return self.cells[matches[0]]

    @property
    def known_types(self) -> pd.Series:
        """The result of `get_labels` for the column `truth`."""
        return self.get_labels(str(self.truth))

    def get_labels(self, column: str) -> pd.Series:
        """Return the cells' `column` as text, missing where it is blank or "unknown"."""
        labels = normalise_labels(self.get_column(column))
        return labels.mask(labels.str.casefold().isin({*MISSING_TOKENS, "none", "unknown"}))

    def get_hidden_keys(self, relation: int) -> np.ndarray:
        """Return the sorted, unique keys of the hidden pairs of the relation with this index."""
        pairs = self.hidden
        kept = pairs.is_in_relation(relation) & (pairs.source != pairs.target)
        directed = self.relations[relation].directed
        return np.unique(encode_pairs(pairs.source[kept], pairs.target[kept], directed))

    def hide(self, pairs: Pairs) -> Circuit:
        """Return a circuit in which `pairs` are unobserved, so that a fit predicts them.

        Parameters
        ----------
        pairs : Pairs
            From `read_pairs` or `hold_out`. In an undirected relation, both directions are hidden.

        Returns
        -------
        Circuit
            A copy without the links of `pairs`.
        """
        marked = replace(self, hidden=self.hidden + pairs)
        relations = tuple(
            relation.select_links(
                ~np.isin(relation.keys, marked.get_hidden_keys(index), assume_unique=True)
            )
            for index, relation in enumerate(self.relations)
        )
        return replace(marked, relations=relations)

    def is_linked(self, pairs: Pairs) -> np.ndarray:
        """Return a mask of the `pairs` that have a link."""
        linked = np.zeros(len(pairs), bool)
        for index, relation in enumerate(self.relations):
            linked |= pairs.is_in_relation(index) & (
                relation.get_weights(pairs.source, pairs.target) > 0
            )
        return linked

    def to_tables(self) -> dict[str, pd.DataFrame]:
        """Serialise the circuit as tables with default indices, for `from_tables`."""
        links = [
            pd.DataFrame(
                {"relation": index, "source": r.source, "target": r.target, "weight": r.weight}
            )
            for index, r in enumerate(self.relations)
        ]
        metadata = {"name": self.name, "truth": self.truth, "last_frame": self.last_frame}
        tables = {
            "about": pd.DataFrame([metadata]),
            "notes": pd.DataFrame({"note": pd.array(self.notes, "str")}),
            "files": pd.DataFrame({"file": pd.array(list(map(str, self.files)), "str")}),
            "cells": self.cells,
            "relations": pd.DataFrame(
                [{"name": r.name, "directed": r.directed} for r in self.relations]
            ),
            "links": pd.concat(links, ignore_index=True),
            "hidden": pd.DataFrame(vars(self.hidden)),
        }
        if self.copresence is not None:
            names = Copresence.__annotations__
            tables["together"] = pd.DataFrame({n: getattr(self.copresence, n) for n in names})
        if self.synapses is not None:
            tables["synapses"] = self.synapses
        return tables

    @classmethod
    def from_tables(cls, tables: Mapping[str, pd.DataFrame]) -> Circuit:
        """Deserialise the result of `to_tables`."""
        metadata, links = tables["about"].iloc[0], tables["links"]
        relations = tuple(
            Relation(
                name,
                bool(directed),
                **_get_column_arrays(links[links["relation"] == index].drop(columns="relation")),
            )
            for index, (name, directed) in enumerate(tables["relations"].to_numpy())
        )
        return cls(
            metadata["name"],
            tables["cells"],
            relations,
            Pairs(**_get_column_arrays(tables["hidden"])),
            Copresence(**_get_column_arrays(tables["together"])) if "together" in tables else None,
            tables.get("synapses"),
            None if pd.isna(metadata["truth"]) else metadata["truth"],
            None if pd.isna(metadata["last_frame"]) else int(metadata["last_frame"]),
            tuple(tables["notes"]["note"]),
            tuple(map(Path, tables["files"]["file"])),
        )

    @cached_property
    def fingerprint(self) -> str:
        """A hash of all data that a fit depends on."""
        digest = hashlib.sha256(repr((self.truth, self.last_frame)).encode())
        for name, table in self.to_tables().items():
            if name not in ("about", "notes", "files"):
                digest.update(repr(list(table.columns)).encode())
                digest.update(pd.util.hash_pandas_object(table, index=False).to_numpy().data)
        return digest.hexdigest()


def _get_column_arrays(table: pd.DataFrame) -> dict[str, np.ndarray]:
    return {name: table[name].to_numpy() for name in table}
