"""The summary values of the random effects and the marker delay."""

from typing import Any

import numpy as np

from napari_cellfate.hazard.design.matrix import Design
from napari_cellfate.hazard.hidden.inherited_factor import InheritedFactor
from napari_cellfate.hazard.hidden.spatial_field import SpatialField


def summarise_hidden_causes(design: Design) -> dict[str, Any]:
    """Return the size of each hidden cause, which is 0 where the model does without it."""
    effects, delay = design.random_effects, design.delay
    summary: dict[str, Any] = {"spatial_sd": 0.0, "lineage_sd": 0.0, "marker_delay": delay.mean}
    summary["marker_delay_identified"] = delay.is_identified
    if delay.mean:
        summary["marker_delay_interval"] = [delay.low, delay.high] if delay.low else None
        summary["marker_delay_stages"] = delay.stage_count
        summary["events_after_delay"] = sum(
            int(np.count_nonzero(rows.weight[rows.event])) for rows in design.row_store
        )
        decision_count = float(design.strata["events"].sum())
        summary["shared_decisions"] = 1 - decision_count / summary["events_after_delay"]
    if effects and (field := effects.get_component(SpatialField)):
        spacing = field.grids[0].spacing
        summary["spatial_sd"] = effects.compute_variance(SpatialField) ** 0.5
        summary["spatial_range"] = float(
            spacing * np.exp(effects.posterior.hyperparameters[field][1])
        )
        summary["spatial_grid"] = float(spacing)
    if effects and (factor := effects.get_component(InheritedFactor)):
        summary["lineage_sd"] = effects.compute_variance(InheritedFactor) ** 0.5
        correlation = float(np.tanh(effects.posterior.hyperparameters[factor][1]))
        summary["lineage_correlation"] = correlation if factor.daughter_count else None
    return summary
