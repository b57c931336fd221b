"""The fitted hidden causes of each row, cell and grid node, and their part in the variation."""

import numpy as np
import pandas as pd

from napari_cellfate.common.runner import Runner
from napari_cellfate.hazard.design.matrix import build_columns
from napari_cellfate.hazard.glm.likelihood import compute_predictors
from napari_cellfate.hazard.hidden.delay_tree import (
    find_likely_decisions,
    run_downward_pass,
    run_upward_pass,
)
from napari_cellfate.hazard.hidden.inherited_factor import InheritedFactor
from napari_cellfate.hazard.hidden.row_links import RowLinks
from napari_cellfate.hazard.hidden.spatial_field import SpatialField
from napari_cellfate.hazard.inference.fold_changes import MIN_RELATIVE_RATE
from napari_cellfate.hazard.inference.refit import Model
from napari_cellfate.hazard.risk.table import RiskTable

VARIATION_ROWS = 20_000
"""About this many rows of each movie give the variance of the features' effects."""


def compute_hidden_columns(
    model: Model, movie: int, table: RiskTable, kept: np.ndarray
) -> dict[str, np.ndarray]:
    """Return those of the following that the model has, for each row of `table`.

    `place` and `ancestry` are factors on the rate. `deciding` is the probability of a decision in
    the row's interval, and `decided` that of one by its end. Rows that are not `kept` are NaN.
    """
    design, effects, values = model.design, model.design.random_effects, {}
    rows = design.row_store[movie]
    for name, kind in (("place", SpatialField), ("ancestry", InheritedFactor)):
        if effects and (component := effects.get_component(kind)):
            values[name] = np.exp(effects.get_segment_means(component)[rows.segment])
    if delay := design.delay.mean:
        # The fitted columns are averages over the delay; a decision depends on the present values.
        x = build_columns(
            table.variables,
            np.flatnonzero(kept),
            design.terms,
            design.settings.rings,
            Runner(threads=1),
        )
        eta = compute_predictors(rows._replace(x=x), model.w, model.theta[design.column_count :])
        tree = RowLinks.from_rows(table.rows[kept], table.mother).tree
        relative = np.maximum(design.link.compute_relative_rate(eta), MIN_RELATIVE_RATE)
        rates = relative * rows.exposure / tree.dt
        decision = run_upward_pass(tree, rates, rates, delay, design.delay.stage_count)[1]
        values["deciding"], values["decided"] = run_downward_pass(tree, decision)
    columns = {name: np.full(len(kept), np.nan, np.float32) for name in values}
    for name, column in columns.items():
        column[kept] = values[name]
    return columns


def build_hidden_tables(
    model: Model, movie: int, table: RiskTable, columns: dict[str, np.ndarray]
) -> dict[str, pd.DataFrame]:
    """Return those of the tables `field`, `inherited` and `decisions` that `columns` allow."""
    effects, tables = model.design.random_effects, {}
    if effects and (field := effects.get_component(SpatialField)):
        positions = field.grids[movie].get_node_positions()
        means = effects.get_node_means(field)[slice(*field.first_nodes[movie : movie + 2])]
        axes = list("zyx"[-positions.shape[1] :])
        tables["field"] = pd.DataFrame(positions, columns=axes).assign(factor=np.exp(means))
    if effects and (factor := effects.get_component(InheritedFactor)):
        first = sum(len(each.mother) for each in effects.segments[:movie])
        means = effects.get_node_means(factor)[first : first + len(table.mother)]
        tables["inherited"] = pd.DataFrame({"cell_id": table.cell_ids, "factor": np.exp(means)})
    if "deciding" in columns:
        kept = ~np.isnan(columns["deciding"])
        rows, deciding = table.rows[kept], columns["deciding"][kept]
        likely = find_likely_decisions(RowLinks.from_rows(rows, table.mother).tree, deciding)
        index, onset_counts = np.unique(likely, return_counts=True)
        decisions = rows.iloc[index][["detection", "frame", "time"]].reset_index(drop=True)
        decisions.insert(0, "cell_id", table.cell_ids[rows["cell"].to_numpy()[index]])
        tables["decisions"] = decisions.assign(onsets=onset_counts, probability=deciding[index])
    for each in tables.values():
        each.insert(0, "movie", table.metadata.name)
        each["movie_index"] = movie
    return tables


def build_variation_table(model: Model) -> pd.DataFrame:
    """Divide the variance of the log rate within movies between features, place and ancestry."""
    design, effects = model.design, model.design.random_effects
    if effects is None:
        return pd.DataFrame()
    owners = [design.features.index(name) for name in model.reported]
    weights = (model.w * np.isin(design.column_features, owners)).astype(np.float32)
    variances, row_counts = [], []
    for rows in (each for each in design.row_store if len(each.x)):
        eta = rows.x[:: 1 + len(rows.x) // VARIATION_ROWS] @ weights
        if not design.link.is_log_scale:
            eta = np.log(np.maximum(1 + eta - eta.mean(), MIN_RELATIVE_RATE))
        variances.append(eta.var(dtype=float))
        row_counts.append(len(rows.x))
    hidden = [effects.compute_variance(kind) for kind in (SpatialField, InheritedFactor)]
    parts = np.array([np.average(variances, weights=row_counts), *hidden])
    sources = ["features", "place", "ancestry"]
    return pd.DataFrame({"source": sources, "variance": parts, "fraction": parts / parts.sum()})
