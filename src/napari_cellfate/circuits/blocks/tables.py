"""Tables that describe the reported types. In them, types are numbered from 1, and 0 is untyped."""

import numpy as np
import pandas as pd

from napari_cellfate.circuits.blocks.assignment import Assignment
from napari_cellfate.circuits.blocks.hierarchy import Hierarchy, cut_tree
from napari_cellfate.circuits.blocks.preparation.annotations import encode_known_types, parse_trait
from napari_cellfate.circuits.blocks.result import NEW, UNTYPED_NAME, sort_cells
from napari_cellfate.circuits.blocks.sampler.chain import Chain
from napari_cellfate.circuits.blocks.sampler.state import create_state
from napari_cellfate.circuits.blocks.settings import BlockSettings
from napari_cellfate.circuits.graph.circuit import Circuit

MAX_PIXELS = 1000
PROFILE_BINS = 40
DESCRIBED_TYPES = 128
"""Link curves are fitted for this many of the largest types."""


def tabulate_cells(
    circuit: Circuit, settings: BlockSettings, assignment: Assignment, hierarchy: Hierarchy
) -> pd.DataFrame:
    """Tabulate each cell's id, position, types, certainty, and the columns that inform them."""
    types, groups = assignment.types, cut_tree(hierarchy.children, hierarchy.coarse_count)
    table = circuit.cells[["id", *circuit.axes]].assign(
        type=types + 1, coarse_type=np.r_[groups + 1, 0][types], certainty=assignment.certainty
    )
    if settings.known is not None:
        labels, names = encode_known_types(circuit, settings.known)
        new_names = (
            name
            for n in range(1, len(table) + len(names) + 1)
            if (name := f"{NEW} {n}") not in names
        )
        type_names = [names[code] if code >= 0 else next(new_names) for code in assignment.classes]
        table["name"], table["fixed"] = np.array([*type_names, UNTYPED_NAME])[types], labels >= 0
    if settings.depth is not None:
        table["depth"] = parse_trait(circuit, settings.depth)
    if circuit.truth is not None:
        table["known_type"] = circuit.known_types
    return table


def summarise_types(circuit: Circuit, settings: BlockSettings, cells: pd.DataFrame) -> pd.DataFrame:
    """Tabulate each type; `extent` is the RMS distance of its cells from their centroid."""
    cells = cells.assign(links=circuit.degrees)
    traits = {f"mean_{name}": parse_trait(circuit, name) for name in settings.traits}
    groups = cells.assign(**traits)[cells["type"] > 0].groupby("type")
    table = groups.agg(
        **({"name": ("name", "first")} if "name" in cells else {}),
        coarse_type=("coarse_type", "first"),
        cells=("id", "size"),
        certainty=("certainty", "mean"),
        links_per_cell=("links", "mean"),
        **{name: (name, "mean") for name in traits},
    )
    if "depth" in cells:
        table["depth"], table["depth_sd"] = groups["depth"].mean(), groups["depth"].std()
    if circuit.axes:
        table["extent"] = np.sqrt(groups[circuit.axes].var(ddof=0).sum(axis=1))
    if "known_type" in cells:
        counts = cells.value_counts(["type", "known_type"]).reset_index()
        table["commonest_known_type"] = counts.groupby("type")["known_type"].first()
    return table.reset_index()


def tabulate_hierarchy(hierarchy: Hierarchy, types: np.ndarray) -> pd.DataFrame:
    """Tabulate each merge. Nodes 1 to K are the types, and `groups` remain after the merge."""
    sizes, merge = list(np.bincount(types[types >= 0])), np.arange(len(hierarchy.children))
    for one, other in hierarchy.children:
        sizes.append(sizes[one] + sizes[other])
    return pd.DataFrame(
        {
            "node": len(merge) + 2 + merge,
            "left": hierarchy.children[:, 0] + 1,
            "right": hierarchy.children[:, 1] + 1,
            "groups": len(merge) - merge,
            "cells": np.array(sizes[len(merge) + 1 :], int),
            "support": hierarchy.support,
        }
    )


def tabulate_probabilities(
    circuit: Circuit, known: str, assignment: Assignment, cells: pd.DataFrame
) -> pd.DataFrame:
    """Tabulate the positive probabilities of the known types, for each cell that was not fixed."""
    assert assignment.probabilities is not None
    entries, names = assignment.probabilities.tocoo(), encode_known_types(circuit, known)[1]
    order = np.lexsort((-entries.data, entries.row))
    order = order[(~cells["fixed"] & (cells["type"] > 0)).to_numpy()[entries.row[order]]]
    return pd.DataFrame(
        {
            "id": circuit.ids[entries.row[order]],
            "type": np.array([*names, NEW])[entries.col[order]],
            "probability": entries.data[order],
        }
    )


def tabulate_confusion(scored: pd.DataFrame) -> pd.DataFrame:
    """Count the `scored` cells of each known type in each fitted type."""
    columns = ["known_type", "type", *(["name"] if "name" in scored else [])]
    table = scored.groupby(columns).size().reset_index(name="cells")
    return table.assign(
        fraction=table["cells"] / table.groupby("known_type")["cells"].transform("sum")
    )


def tabulate_type_links(circuit: Circuit, types: np.ndarray) -> pd.DataFrame:
    """Count the links and sum the weights between types. An undirected pair is listed once."""
    parts = []
    for relation in circuit.relations:
        ends = np.array([types[relation.source], types[relation.target]]) + 1
        source, target = ends if relation.directed else np.sort(ends, axis=0)
        links = pd.DataFrame(
            {"source_type": source, "target_type": target, "weight": relation.weight}
        )
        table = (
            links[ends.all(axis=0)]
            .groupby(["source_type", "target_type"])["weight"]
            .agg(links="size", weight="sum")
            .reset_index()
        )
        table.insert(0, "relation", relation.name)
        parts.append(table)
    return pd.concat(parts, ignore_index=True)


def tabulate_link_curves(chain: Chain, types: np.ndarray) -> pd.DataFrame:
    """Tabulate the pairs (or exposure), links and fitted mean by pair of types and distance.

    The fitted mean is the posterior mean given `types` and the last hyperparameters of `chain`.
    """
    bins, type_count = chain.problem.bins, min(int(types.max()) + 1, DESCRIBED_TYPES)
    bin_count, slots = (
        len(bins.centres),
        np.where(types < 0, type_count, types.clip(max=type_count)),
    )
    state, model = create_state(chain.graph, slots, type_count + 1, 2 * bin_count), chain.model
    distances = bins.centres * bins.scale if bin_count > 1 else [np.nan]
    parts = []
    for index, (relation, _, _) in enumerate(chain.problem.inputs.strata):
        source, target = np.nonzero(np.tri(type_count).T + relation.directed)
        counts = state.counts[np.searchsorted(chain.graph.relation, index), source, target]
        # Sums of propensities leave rounding errors in the empty bins.
        counts = counts.round(3).clip(0)
        counts[(source == target) & (not relation.directed)] /= 2
        posterior = counts @ model.by_feature[index] + model.log_prior[index]
        weights = np.exp(posterior - posterior.max(axis=1, initial=-np.inf, keepdims=True))
        columns = {
            "relation": relation.name,
            "source_type": np.repeat(source + 1, bin_count),
            "target_type": np.repeat(target + 1, bin_count),
            "distance": np.tile(distances, len(source)),
            "pairs": counts[:, :bin_count].ravel(),
            "links": counts[:, bin_count:].ravel(),
            "fitted": (weights @ model.means[index] / weights.sum(axis=1, keepdims=True)).ravel(),
        }
        parts.append(pd.DataFrame(columns))
    return pd.concat(parts, ignore_index=True)


def tabulate_matrix(circuit: Circuit, cells: pd.DataFrame) -> pd.DataFrame:
    """Count the links in each pixel of the adjacency matrix sorted by type."""
    side = len(circuit) if len(circuit) <= MAX_PIXELS else MAX_PIXELS // 2
    pixel = np.argsort(sort_cells(cells)) * side // len(circuit)
    parts = []
    for relation in circuit.relations:
        counts = np.bincount(
            pixel[relation.source] * side + pixel[relation.target], minlength=side**2
        ).reshape(side, side)
        counts = counts if relation.directed else counts + counts.T
        row, column = np.nonzero(counts)
        edges = {"row": row / side, "column": column / side, "size": 1 / side}
        parts.append(
            pd.DataFrame({"relation": relation.name, **edges, "links": counts[row, column]})
        )
    return pd.concat(parts, ignore_index=True)


def tabulate_profiles(synapses: pd.DataFrame, types: np.ndarray) -> pd.DataFrame:
    """Count each type's synapses by depth."""
    numbers = np.arange(types.max() + 2)
    counts, _, edges = np.histogram2d(
        types[synapses["cell"]], synapses["depth"], [numbers, PROFILE_BINS]
    )
    return pd.DataFrame(
        {
            "type": np.repeat(numbers[1:], PROFILE_BINS),
            "depth": np.tile((edges[1:] + edges[:-1]) / 2, len(counts)),
            "synapses": counts.ravel().astype(int),
        }
    )
