"""Fit a latent kernel model, and tabulate what it found."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.cluster import hierarchy
from scipy.sparse.csgraph import breadth_first_order
from scipy.spatial import KDTree
from scipy.special import expit

from napari_cellfate.circuits.evaluation.holdout import HeldOut, score, tabulate_predictions
from napari_cellfate.circuits.evaluation.logistic import with_intercept
from napari_cellfate.circuits.graph.circuit import Circuit
from napari_cellfate.circuits.latent.predictor import Predictor
from napari_cellfate.circuits.latent.result import EmbedResult
from napari_cellfate.circuits.latent.selection import RUN_COUNT, select_model
from napari_cellfate.circuits.latent.settings import EmbedSettings
from napari_cellfate.common.runner import Runner

SHOWN_CELLS = 300
CHECKED_CELLS = 2_000
PROBABILITY_EDGES = (0.01, 0.03, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9)


def fit_embedding(
    circuit: Circuit, settings: EmbedSettings | None = None, runner: Runner | None = None
) -> EmbedResult:
    """Fit a point for each cell, so that a latent kernel of two points predicts their link.

    Parameters
    ----------
    circuit : Circuit
        The cells and their links. Its hidden pairs are excluded from the fit and predicted.
    settings : EmbedSettings, optional
        The model; what is left unset is chosen by validation.
    runner : Runner, optional
        Progress, cancellation and the executor of the fits.

    Returns
    -------
    EmbedResult
        The points, with `tables["predictions"]` if `circuit` has hidden pairs.

    Raises
    ------
    CellfateError
        If the circuit has no visible link, exceeds 250,000 cells or 10 million links, or two spaces
        are requested without a directed relation.
    """
    settings, runner = settings or EmbedSettings(), runner or Runner()
    selected = select_model(circuit, settings, runner)
    runner.report("Tabulating the embedding")
    predictor, best = selected.predictor, selected.trials[0]
    points, variance_fractions = _rotate_to_principal_axes(predictor)
    scores, curves = score(circuit, selected.validation, selected.odds)
    prefixes = ("axis",) if predictor.model.spaces == 1 else ("sending", "receiving")
    names = [
        f"{prefix}_{axis + 1}" for prefix in prefixes for axis in range(len(variance_fractions))
    ]
    tables = {
        "embedding": pd.DataFrame({"id": circuit.ids, **dict(zip(names, points.T, strict=True))}),
        "axes": pd.DataFrame(
            {"axis": np.arange(len(variance_fractions)) + 1, "share": variance_fractions}
        ),
        "validation": scores,
        "curves": curves,
        "reliability": _tabulate_reliability(selected.validation, expit(selected.odds)),
        "selection": pd.DataFrame(
            [{**trial.candidate._asdict(), "log_loss": trial.loss} for trial in selected.trials]
        ),
        "connectivity": _tabulate_connectivity(
            circuit, replace(predictor, calibration=None), points
        ),
        **predictor.to_tables(),
    }
    summary: dict[str, Any] = {
        "cells": len(circuit),
        "relations": [
            {"name": r.name, "directed": r.directed, "links": len(r.source)}
            for r in circuit.relations
        ],
        **best.candidate._asdict(),
        "spaces": predictor.model.spaces,
        "steps": selected.steps,
        "positions_used": bool(predictor.knots.any()),
        "validation": scores.to_dict("records"),
        "notes": list(circuit.notes),
    }
    if len(circuit.hidden):
        probabilities = expit(predictor.predict_pairs(circuit, circuit.hidden))
        tables["predictions"] = tabulate_predictions(circuit, probabilities)
    if circuit.axes and not settings.distance and len(circuit) > 2 * points.shape[1] + 2:
        tables["positions"] = _tabulate_position_fit(circuit, points, len(variance_fractions))
        summary["positions"] = tables["positions"].to_dict("records")
    if circuit.truth:
        tables["known"] = pd.DataFrame({"type": circuit.known_types})
        summary["known_types"] = _measure_type_agreement(points, tables["known"]["type"])
    return EmbedResult(settings, summary, tables, circuit.fingerprint)


def _rotate_to_principal_axes(predictor: Predictor) -> tuple[np.ndarray, np.ndarray]:
    """Return the first run's mean points on their principal axes, and the variance fractions.

    Both spaces get the same rotation, which preserves the distances between them.
    """
    model, run = predictor.model, predictor.draws[: len(predictor.draws) // RUN_COUNT]
    mean = np.mean([draw.cells[:, : model.coordinates] for draw in run], axis=0, dtype=float)
    points = mean.reshape(-1, model.dimensions)
    points = points - points.mean(axis=0)
    variances, axes = np.linalg.eigh(points.T @ points)
    points, variances = points @ axes[:, ::-1], variances[::-1].clip(0)
    points *= np.copysign(1, (points**3).sum(axis=0))
    return points.reshape(mean.shape), variances / variances.sum()


def _tabulate_position_fit(circuit: Circuit, points: np.ndarray, dimensions: int) -> pd.DataFrame:
    """Tabulate the R² of each physical axis on all latent axes, and on the first two."""
    centred = circuit.positions - circuit.positions.mean(axis=0)
    varies = np.ptp(centred, axis=0) > 0
    centred = centred[:, varies]
    names = [axis for axis, kept in zip(circuit.axes, varies, strict=True) if kept]
    # Each axis alone, x first, and then all together.
    groups = np.eye(len(names))[::-1]
    table = pd.DataFrame({"position": names[::-1]})
    if len(names) > 1:
        groups = np.vstack([groups, np.ones(len(names))])
        table.loc[len(table)] = " and ".join(names[::-1]) + " together"
    first = np.arange(points.shape[1]) % dimensions < 2
    for name, columns in (("r2", points), ("r2_first_two_axes", points[:, first])):
        design = with_intercept(columns)
        residuals = centred - design @ np.linalg.lstsq(design, centred)[0]
        table[name] = 1 - groups @ residuals.var(axis=0) / (groups @ centred.var(axis=0))
    return table


def _measure_type_agreement(points: np.ndarray, known: pd.Series) -> dict[str, Any] | None:
    """Measure how often the nearest typed neighbour in `points` has the same `known` type."""
    codes, points = pd.factorize(known.dropna())[0], points[known.notna().to_numpy()]
    if len(codes) < 2:
        return None
    queries = np.arange(0, len(codes), -(-len(codes) // CHECKED_CELLS))
    first, second = KDTree(points).query(points[queries], 2)[1].T
    nearest, sizes = np.where(first == queries, second, first), np.bincount(codes)
    return {
        "cells": len(codes),
        "nearest_agrees": float(np.mean(codes[nearest] == codes[queries])),
        "chance": float(sizes @ (sizes - 1) / len(codes) / (len(codes) - 1)),
    }


def _tabulate_reliability(validation: HeldOut, probability: np.ndarray) -> pd.DataFrame:
    """Tabulate the predicted and observed link rates by band of `probability`."""
    band = np.digitize(probability, PROBABILITY_EDGES)
    weighted = {"pairs": 1, "predicted": probability, "observed": validation.linked}
    sums = pd.DataFrame({k: v * validation.weight for k, v in weighted.items()}).groupby(band).sum()
    sums[["predicted", "observed"]] = sums[["predicted", "observed"]].div(sums["pairs"], axis=0)
    return sums.reset_index(drop=True)


def _tabulate_connectivity(
    circuit: Circuit, predictor: Predictor, points: np.ndarray
) -> pd.DataFrame:
    """Tabulate the flattened observed and predicted matrices of at most `SHOWN_CELLS` cells."""
    shown = _select_shown_cells(circuit)
    tree = hierarchy.linkage(points[shown], "ward", optimal_ordering=True)
    shown = shown[hierarchy.leaves_list(tree)]
    source, target = np.repeat(shown, len(shown)), np.tile(shown, len(shown))
    columns = {}
    for index, relation in enumerate(circuit.relations):
        columns[f"observed_{index}"] = relation.get_weights(source, target) > 0
        recovered = expit(predictor.compute_log_odds(circuit, index, source, target)) * (
            source != target
        )
        columns[f"recovered_{index}"] = recovered.astype(np.float32)
    return pd.DataFrame(columns)


def _select_shown_cells(circuit: Circuit) -> np.ndarray:
    """Return all cell indices, or those nearest in the graph to the cell of highest degree."""
    if len(circuit) <= SHOWN_CELLS:
        return np.arange(len(circuit))
    graph = circuit.partner_graph
    reached = breadth_first_order(graph, np.diff(graph.indptr).argmax(), return_predecessors=False)
    if len(reached) <= 5 * SHOWN_CELLS:
        return np.sort(reached)[:: -(-len(reached) // SHOWN_CELLS)]
    return reached[:SHOWN_CELLS]
