"""Fit the block model, and summarise its chains."""

from collections.abc import Callable
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score, homogeneity_completeness_v_measure

from napari_cellfate.circuits.blocks import tables as tabulate
from napari_cellfate.circuits.blocks.assignment import assign_types, find_cells_with_evidence
from napari_cellfate.circuits.blocks.chains import AnyChain, run_chains, tabulate_trace
from napari_cellfate.circuits.blocks.consensus import renumber_by_size
from napari_cellfate.circuits.blocks.hierarchy import build_hierarchy
from napari_cellfate.circuits.blocks.preparation.annotations import read_annotations
from napari_cellfate.circuits.blocks.preparation.pilots import Preparation, prepare_model
from napari_cellfate.circuits.blocks.result import BlocksResult
from napari_cellfate.circuits.blocks.sampler.chain import Chain
from napari_cellfate.circuits.blocks.sampler.problem import choose_likelihood
from napari_cellfate.circuits.blocks.settings import BlockSettings
from napari_cellfate.circuits.evaluation.holdout import hold_out, score, tabulate_predictions
from napari_cellfate.circuits.graph.circuit import Circuit
from napari_cellfate.common.runner import Runner, limit_blas_threads

AGREEMENT_MARGIN = 0.1
"""Chains agree if the ARI between them is at most this far below the ARI within them."""


def fit_blocks(
    circuit: Circuit,
    settings: BlockSettings | None = None,
    runner: Runner | None = None,
    watch: Callable[[pd.DataFrame], object] | None = None,
) -> BlocksResult:
    """Find cell types from connectivity, and predict the circuit's hidden pairs.

    Parameters
    ----------
    circuit : Circuit
        The cells and their links.
    settings : BlockSettings, optional
        The model and the sampler.
    runner : Runner, optional
        Progress, cancellation and the executor of the chains.
    watch : callable, optional
        Called periodically on the calling thread with the trace so far, a DataFrame with the
        columns `chain`, `iteration`, `score` and `types`.

    Returns
    -------
    BlocksResult
        The consensus types, their certainty, their hierarchy and summary tables.

    Raises
    ------
    CellfateError
        If a column named in `settings` is missing or invalid, or the likelihood or the sampler
        does not suit the circuit.
    """
    settings, runner = settings or BlockSettings(), runner or Runner()
    runner.report("Preparing the model")
    held_out = hold_out(circuit, settings.holdout, settings.seed) if settings.holdout else None
    visible = circuit.hide(held_out.pairs) if held_out else circuit
    with limit_blas_threads():
        preparation = prepare_model(visible, settings, runner)
        chains = run_chains(preparation.plan, runner, watch)
        summary, tables = _describe_types(circuit, visible, preparation, chains, runner)

    predicted = np.sum([chain.predicted for chain in chains], axis=0) / tables["samples"].shape[1]
    if hidden_count := len(circuit.hidden):
        tables["predictions"] = tabulate_predictions(circuit, predicted[:hidden_count])
    if held_out:
        values = predicted[hidden_count + np.arange(len(held_out.pairs)), held_out.pairs.relation]
        tables["held_out"], tables["held_out_curves"] = score(circuit, held_out, values)
    summary["held_out"] = tables["held_out"].to_dict("records") if held_out else []
    return BlocksResult(settings, summary, tables, circuit.fingerprint)


def _describe_types(
    circuit: Circuit,
    visible: Circuit,
    preparation: Preparation,
    chains: list[AnyChain],
    runner: Runner,
) -> tuple[dict[str, Any], dict[str, pd.DataFrame]]:
    """Return the summary and the tables. `visible` is `circuit` without its held-out pairs."""
    runner.report("Finding the consensus")
    settings = preparation.plan.settings
    samples = np.array([sample for chain in chains for sample in chain.samples])
    scores = [row[1] for chain in chains for row in chain.trace[-len(chain.samples) :]]
    best = int(np.argmax(scores))
    best_chain = chains[best // len(chains[0].samples)]
    annotations = read_annotations(visible, settings)
    is_typed = find_cells_with_evidence(annotations)
    assignment = assign_types(samples, annotations.labels, is_typed, settings.types, runner)
    types = assignment.types
    runner.report("Building the hierarchy")
    hierarchy = build_hierarchy(visible, types, settings.seed, runner)

    runner.report("Describing the types")
    cells = tabulate.tabulate_cells(circuit, settings, assignment, hierarchy)
    if preparation.layout is not None:
        cells["layout_x"], cells["layout_y"] = preparation.layout.T
    exported = cells[["id", "type", "coarse_type", "certainty"]].assign(
        best_sample=(renumber_by_size(samples[best]) + 1) * is_typed
    )
    tables = {
        "types": exported,
        "cells": cells,
        "type_summary": tabulate.summarise_types(circuit, settings, cells),
        "hierarchy": tabulate.tabulate_hierarchy(hierarchy, types),
        "type_links": tabulate.tabulate_type_links(circuit, types),
        "matrix": tabulate.tabulate_matrix(circuit, cells),
        "samples": pd.DataFrame(samples.T).rename(columns=str),
        "trace": tabulate_trace(chains),
        "chains": _tabulate_chains(chains, types),
    }
    if settings.known is not None:
        tables["types"] = exported.assign(
            type=cells["name"], type_number=cells["type"], fixed=cells["fixed"]
        )
        tables["type_probabilities"] = tabulate.tabulate_probabilities(
            circuit, settings.known, assignment, cells
        )
    if circuit.synapses is not None and len(circuit.synapses):
        tables["profiles"] = tabulate.tabulate_profiles(circuit.synapses, types)
    summary: dict[str, Any] = {
        "name": circuit.name,
        "cells": len(circuit),
        "relations": [
            {"name": r.name, "directed": r.directed, "links": len(r.keys)}
            for r in circuit.relations
        ],
        "types": int(types.max()) + 1,
        "coarse_types": hierarchy.coarse_count,
        "untyped": int((~is_typed).sum()),
        "sampled_types": np.quantile(samples.max(axis=1) + 1.0, [0.025, 0.975]).round().tolist(),
        "certainty": float(assignment.certainty.sum() / max(is_typed.sum(), 1)),
        "score": scores[best],
        "likelihood": choose_likelihood(circuit, settings),
        "sampler": "sparse",
        "distance_used": bool(preparation.plan.inputs.circuit.axes),
        "distance_bins": 1,
        "arbour_offset": None,
        **preparation.summary,
        "synapses": "profiles" in tables,
        "last_frame": circuit.last_frame,
        **_measure_agreement(chains, is_typed),
        "notes": list(circuit.notes),
    }
    if isinstance(best_chain, Chain):
        tables["link_curves"] = tabulate.tabulate_link_curves(best_chain, types)
        summary["sampler"], summary["distance_bins"] = "exact", len(best_chain.problem.bins.centres)
        summary["arbour_offset"] = best_chain.arbours and best_chain.arbours.compute_median_offset()
    else:
        summary["sweeps"] = max(len(chain.trace) for chain in chains)
    if circuit.truth:
        # The cells whose types were fixed would inflate every score.
        scored = cells[annotations.labels < 0].dropna(subset="known_type")
        tables["confusion"] = tabulate.tabulate_confusion(scored)
        summary |= _score_against_truth(scored)
    return summary, tables


def _tabulate_chains(chains: list[AnyChain], types: np.ndarray) -> pd.DataFrame:
    """Tabulate each chain's final score, type count and ARI with the consensus `types`."""
    table = tabulate_trace(chains).groupby("chain", as_index=False)[["score", "types"]].last()
    indices = [adjusted_rand_score(c.samples[-1][types >= 0], types[types >= 0]) for c in chains]
    return table.assign(ari_with_consensus=indices)


def _measure_agreement(chains: list[AnyChain], is_typed: np.ndarray) -> dict[str, Any]:
    """Compare the ARI between chains with the ARI between samples of one chain."""
    if len(chains) == 1:
        return {"ari_within_chains": None, "ari_between_chains": None, "chains_agree": None}
    first, last = ([chain.samples[index][is_typed] for chain in chains] for index in (0, -1))
    within = float(np.mean(list(map(adjusted_rand_score, first, last, strict=True))))
    between = float(np.mean([adjusted_rand_score(*pair) for pair in combinations(last[:16], 2)]))
    agree = between >= within - AGREEMENT_MARGIN
    return {"ari_within_chains": within, "ari_between_chains": between, "chains_agree": agree}


def _score_against_truth(scored: pd.DataFrame) -> dict[str, Any]:
    """Score the fitted types of the `scored` cells against their `known_type`."""
    if len(scored) < 2:
        return {"known_cells": len(scored)}
    known = pd.factorize(scored["known_type"])[0]
    homogeneity, completeness, _ = homogeneity_completeness_v_measure(known, scored["type"])
    scores = {
        "known_cells": len(scored),
        "known_types": int(known.max()) + 1,
        "ari": adjusted_rand_score(known, scored["type"]),
        "coarse_ari": adjusted_rand_score(known, scored["coarse_type"]),
        "homogeneity": float(homogeneity),
        "completeness": float(completeness),
    }
    if "name" in scored:
        scores["accuracy"] = float((scored["name"] == scored["known_type"]).mean())
    return scores
