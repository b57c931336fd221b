"""Contrasts of conditions and treatments, with the replicate or movie as the unit."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from napari_cellfate.hazard.design.term_builder import MIN_EVENTS
from napari_cellfate.hazard.glm.quadratic import build_quadratic_approximation
from napari_cellfate.hazard.glm.solver import NotConverged
from napari_cellfate.hazard.inference.effects import build_estimands, build_wald_table
from napari_cellfate.hazard.inference.refit import Model
from napari_cellfate.hazard.selection.full_model import WEAK_RIDGE

CONTROLS = ("control", "ctrl", "untreated", "vehicle", "dmso", "wt", "wild type", "mock")
NO_CONDITION = "(none)"
MIN_MOVIES = 3


def build_movie_table(model: Model) -> pd.DataFrame:
    """Return one row per movie, with its condition, counts, field and rate multiplier."""
    specification = model.design.specification
    counts = zip(specification.row_counts, specification.event_counts, strict=True)
    table = pd.DataFrame(
        [
            (movie.name, movie.condition, movie.replicate, *count, movie.field, movie.margin)
            for movie, count in zip(specification.movies, counts, strict=True)
        ],
        columns=["movie", "condition", "replicate", "rows", "events", "field", "margin"],
    )
    if table["condition"].notna().any():
        table["condition"] = table["condition"].fillna(NO_CONDITION)
    if (model.design.strata["factor"] != 1).any():
        table["rate_factor"] = [_compute_mean_multiplier(model, [movie]) for movie in table.index]
    return table.dropna(axis=1, how="all")


def _compute_mean_multiplier(model: Model, movies: Sequence[int]) -> float:
    """Return the exposure-weighted mean rate multiplier of `movies`."""
    strata = model.design.strata
    subset = strata[strata["movie"].isin(movies) & (strata["exposure"] > 0)]
    return (
        float(np.average(subset["factor"], weights=subset["exposure"])) if len(subset) else np.nan
    )


def build_contrast_table(model: Model) -> pd.DataFrame:
    """Return contrasts of the movies' baselines, adjusted for the features."""
    design, movies = model.design, build_movie_table(model)
    if design.settings.per_frame_baseline:
        return pd.DataFrame()
    # Each movie's value is a contrast of the strata: a row over them.
    # Under a marker delay, a short stratum can be left without any weighted row.
    strata, basis = design.strata[design.strata["exposure"] > 0], np.diag(design.strata["factor"])
    first, last = (strata.index.to_series().groupby(strata["movie"]).agg(f) for f in ("min", "max"))
    movies = movies.loc[last.index].reindex(columns=["condition", "replicate"])
    movies["condition"] = movies["condition"].astype("str").fillna("all movies")
    level = pd.DataFrame(basis[last], last.index)
    change = (level - basis[first])[first != last]

    names = sorted(movies["condition"].unique(), key=lambda name: name.casefold() not in CONTROLS)
    members = {name: movies.index[movies["condition"] == name] for name in names}
    rows = [
        _compute_contrast(model, f"after vs before, in {name}", [change.loc[treated]], movies)
        for name, subset in members.items()
        if len(treated := subset.intersection(change.index))
    ]
    values, prefix = (change, "change in ") if len(change) == len(level) else (level, "")
    for name in names[1:]:
        sides = [values.loc[members[name]], -values.loc[members[names[0]]]]
        rows.append(_compute_contrast(model, f"{prefix}{name} vs {names[0]}", sides, movies))
    return pd.DataFrame(rows)


def _compute_contrast(
    model: Model, name: str, sides: list[pd.DataFrame], movies: pd.DataFrame
) -> dict[str, object]:
    """Return a t interval for the sum of the means of `sides`: paired if possible, or Welch's."""
    replicates = [movies["replicate"][side.index] for side in sides]
    unit = "movies"
    if all(each.notna().all() and each.nunique() > 1 for each in replicates):
        unit = "replicates"
        sides = [side.groupby(each).mean() for side, each in zip(sides, replicates, strict=True)]
        if len(sides) == 2 and sides[0].index.equals(sides[1].index):
            sides, unit = [sides[0] + sides[1]], "paired replicates"
    # Without its constant, the model leaves each stratum's rate at the average features.
    means, response = model.quadratic.strata[:, :-2].copy(), model.quadratic.strata[:, -2]
    means[:, 0] = 0
    values = [side.to_numpy() @ (response - means @ model.w) for side in sides]
    counts = np.array([len(each) for each in values])
    estimate, margin, p = sum(each.mean() for each in values), np.nan, np.nan
    if counts.min() > 1:
        variances = np.array([each.var(ddof=1) for each in values]) / counts
        weight_gradient = sum(side.to_numpy().mean(axis=0) for side in sides) @ means
        shared = weight_gradient @ model.covariance @ weight_gradient
        error = np.sqrt(variances.sum() + shared)
        variance_of_variance = (
            variances**2 / (counts - 1)
        ).sum() + shared**2 / model.design.effective_groups
        degrees_of_freedom = error**4 / variance_of_variance
        margin, p = (
            stdtrit(degrees_of_freedom, 0.975) * error,
            2 * stdtr(degrees_of_freedom, -abs(estimate) / error),
        )
    design = model.design

    return {
        "contrast": name,
        "weight": estimate * design.unit_scale,
        "low": (estimate - margin) * design.unit_scale,
        "high": (estimate + margin) * design.unit_scale,
        "p": p,
        "unit": design.effect_unit,
        "compared_by": f"{' and '.join(map(str, counts))} {unit}",
    }


def fit_effects_by_condition(model: Model) -> pd.DataFrame:
    """Refit the selected model to the movies of each condition."""
    design, movies, parts = model.design, build_movie_table(model), []
    estimands = [q for q in build_estimands(design, model.top_hats) if q.feature in model.reported]
    if "condition" not in movies or movies["condition"].nunique() < 2 or not estimands:
        return pd.DataFrame()
    ridge = model.problem.ridge.copy()
    ridge[1 : design.column_count] = np.maximum(ridge[1 : design.column_count], WEAK_RIDGE**2)
    for name, subset in movies.groupby("condition", sort=False):
        problem = replace(
            model.problem, source=design.row_store.select_movies(subset.index), ridge=ridge
        )
        try:
            if subset["events"].sum() < MIN_EVENTS:
                raise NotConverged
            theta = problem.fit_parameters(np.where(model.used, 0, np.inf), model.theta, final=True)
        except NotConverged:
            blank = {"feature": [q.record.name for q in estimands], "unit": "not estimable"}
            parts.append(pd.DataFrame({"condition": name, **blank}))
            continue
        quadratic = build_quadratic_approximation(problem, theta)
        members = design.group_movie == subset.index.to_numpy()[:, None]
        unit, count = "lineages", int(members.sum())
        if len(subset) >= MIN_MOVIES:
            quadratic = replace(quadratic, forms=quadratic.sum_forms(members.astype(float)))
            unit, count = "movies", len(subset)
        covariance, critical_value = (
            quadratic.estimate_sandwich_covariance(model.used)[1],
            stdtrit(count - 1, 0.975),
        )
        factor = _compute_mean_multiplier(model, subset.index)
        table = build_wald_table(
            estimands, factor * theta[: design.column_count], factor**2 * covariance, critical_value
        )
        parts.append(table.assign(condition=name, errors_from=f"{count} {unit}"))
    table = pd.concat(parts, ignore_index=True)
    return table[["condition", *table.columns.drop("condition")]]
