"""The default method: adjusted tests, with the lasso's inclusion frequencies beside them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from napari_cellfate.common.runner import Runner
from napari_cellfate.hazard.design.matrix import Design
from napari_cellfate.hazard.selection.adaptive_lasso import (
    Resampling,
    compute_excess_loss,
    map_resamples,
    select_penalty_index,
)
from napari_cellfate.hazard.selection.evidence import Evidence, grade_features
from napari_cellfate.hazard.selection.full_model import FullModel
from napari_cellfate.hazard.selection.method import SelectionMethod, SelectionResult
from napari_cellfate.hazard.settings import HazardSettings


def build_resampling(design: Design, full_model: FullModel) -> Resampling:
    allowed, settings = design.get_column_mask(full_model.estimable), design.settings
    return Resampling(
        full_model.quadratic, design.column_features, allowed, settings.folds, settings.seed
    )


class AdjustedSelection(SelectionMethod):
    def select_columns(
        self, design: Design, full_model: FullModel, runner: Runner
    ) -> SelectionResult:
        """Grade every feature, and keep all of them in the model as adjustments."""
        settings, resampling = design.settings, build_resampling(design, full_model)
        strengths, path, losses = resampling.validate_path(0)
        step = select_penalty_index(losses)
        tables = build_path_tables(
            design, full_model, strengths, path, *compute_excess_loss(losses), step
        )
        job = resampling.select_features
        inclusion = map_resamples(job, settings.resamples, runner, "Resampling").mean(axis=0)
        evidence = [
            Evidence("borderline", "inclusion", each.score)
            if each.grade == "strong" and fraction < (settings.inclusion or 0) - 1e-9
            else each
            for each, fraction in zip(
                grade_features(design, full_model, runner), inclusion, strict=True
            )
        ]
        reported = design.include_main_effects(np.array([e.grade != "none" for e in evidence]))
        return SelectionResult(resampling.allowed, reported, evidence, inclusion, tables)

    def describe_selection(self, settings: HazardSettings, summary: Mapping[str, Any]) -> str:
        lasso = (
            f"{settings.resamples} bootstrap resamples of {summary['resampled_unit']}, by an "
            f"adaptive lasso with {settings.folds}-fold cross-validation, taking the sparsest "
            "model within 2 of the best held-out log likelihood"
        )
        required = (
            settings.inclusion and f" Strong evidence also required {settings.inclusion:.0%}."
        )
        return (
            "All candidates stayed in the model, those without evidence under a ridge "
            f"penalty. Inclusion frequencies came from {lasso}.{required or ''}"
        )


def build_path_tables(
    design: Design,
    full_model: FullModel,
    strengths: np.ndarray,
    path: np.ndarray,
    excess: np.ndarray,
    error: np.ndarray,
    step: int,
) -> dict[str, pd.DataFrame]:
    """Return the `path` and `validation` tables, with `step` marked as the selected penalty.

    A feature's `effect` is the standard deviation over rows of its contribution to the predictor.
    """
    gram = (
        full_model.quadratic.forms.sum(axis=0)[:-1, :-1] / full_model.quadratic.strata[:, -1].sum()
    )
    if not design.settings.per_frame_baseline and len(design.strata) == 1:
        gram = gram - np.outer(gram[0], gram[0]) / gram[0, 0]
    parts = []
    for index, feature in enumerate(design.features):
        w = path[:, : design.column_count] * (design.column_features == index)
        effect = np.sqrt(np.maximum((w @ gram * w).sum(axis=1), 0)) * design.unit_scale
        parts.append(pd.DataFrame({"penalty": strengths, "feature": feature, "effect": effect}))
    is_selected = np.arange(len(strengths)) == step
    validation = {
        "penalty": strengths,
        "excess_loss": excess,
        "error": error,
        "chosen": is_selected,
    }
    return {"path": pd.concat(parts, ignore_index=True), "validation": pd.DataFrame(validation)}
