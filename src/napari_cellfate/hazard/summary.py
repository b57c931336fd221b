"""The summary and tables of a fitted model."""

from dataclasses import asdict
from typing import Any

import pandas as pd

from napari_cellfate.common.runner import limit_blas_threads
from napari_cellfate.hazard.diagnostics.held_out import score_held_out_groups
from napari_cellfate.hazard.fitted_model import FittedModel
from napari_cellfate.hazard.inference import contrasts, effects
from napari_cellfate.hazard.inference.hidden_causes import summarise_hidden_causes
from napari_cellfate.hazard.inference.refit import Model
from napari_cellfate.hazard.risk.metadata import count_left_out_rows
from napari_cellfate.hazard.selection.full_model import FullModel


def build_effect_tables(model: Model, full_model: FullModel) -> dict[str, pd.DataFrame]:
    """Return the tables of effects, contrasts and inputs by name; some may be empty."""
    left_out = count_left_out_rows(model.design.specification.movies)
    coefficients = effects.build_coefficient_table(model)
    adjusted = coefficients[~coefficients["selected"] & coefficients["low"].notna()]
    added = effects.build_unselected_table(model, full_model)
    unselected = added if len(added) else adjusted[["feature", "weight", "low", "high", "unit"]]
    return {
        "coefficients": coefficients,
        "kernel": effects.build_kernel_table(model),
        "range": effects.build_range_table(model),
        "smooth": effects.build_smooth_table(model),
        "unselected": unselected.reset_index(drop=True),
        "conditions": contrasts.build_contrast_table(model),
        "by_condition": contrasts.fit_effects_by_condition(model),
        "movies": contrasts.build_movie_table(model),
        "left_out": pd.DataFrame(left_out.items(), columns=["reason", "rows"]),
        "model": FittedModel.from_fit(model).tabulate_arrays(),
        **model.selection.tables,
    }


def build_summary(model: Model, full_model: FullModel) -> dict[str, Any]:
    """Return the JSON values of `summary.json`, except those of the diagnostics."""
    design, specification = model.design, model.design.specification
    movies, selection = specification.movies, model.selection
    evidence = dict(zip(design.features, selection.evidence, strict=True))
    separating = [separation.feature for separation in specification.separations]
    with limit_blas_threads():
        held_out = score_held_out_groups(model)
    return {
        "at_risk": sum(specification.row_counts),
        "events": sum(specification.event_counts),
        "link": design.settings.link,
        "selected": list(dict.fromkeys(separating + model.selected)),
        "candidates": list(dict.fromkeys(design.features + separating)),
        "evidence": {name: each.grade for name, each in evidence.items()}
        | dict.fromkeys(separating, "strong"),
        "doubts": {name: each.doubt for name, each in evidence.items() if each.doubt},
        "scores": {name: each.score for name, each in evidence.items() if each.score >= 0},
        "held_out": held_out,
        **summarise_hidden_causes(design),
        "separations": [asdict(separation) for separation in specification.separations],
        "smooth_features": list(dict.fromkeys(curve.feature for curve in design.spline_spans)),
        "inclusion": dict(zip(design.features, selection.inclusion.tolist(), strict=True)),
        "effects": [asdict(e.record) for e in effects.build_estimands(design, model.top_hats)],
        "event": specification.event.label,
        "origin": specification.event.origin,
        "fate": specification.event.fate,
        "time_unit": specification.geometry.time_unit,
        "length_unit": specification.geometry.length_unit,
        "mean_rate": specification.rate,
        "movies": [movie.name for movie in movies],
        "detections": [movie.detection_count for movie in movies],
        "resampled_unit": "sub-lineages" if design.sub_lineages else "lineages",
        "searched_kernels": [k.name for k in model.replicates.kernels] if model.replicates else [],
        "resampled_groups": len(design.group_movie),
        "left_out": count_left_out_rows(movies),
        "unexplained_endings": sum(movie.unexplained_ending_count for movie in movies),
        "scaled_rows": sum(movie.scaled_row_count for movie in movies),
        "rate_factors": [design.strata["factor"].min(), design.strata["factor"].max()],
        "notes": list(dict.fromkeys(specification.notes + full_model.notes)),
        "model": FittedModel.from_fit(model).to_json(),
    }
