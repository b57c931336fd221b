"""Per-stratum multipliers of the whole additive rate, as for a weakly responding control.

An additive baseline cannot describe such a movie, because its effects differ too. Features that
track the events, such as the neighbours' state, would be selected instead.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.special import chdtrc

from napari_cellfate.common.runner import Runner
from napari_cellfate.hazard.design.matrix import Design
from napari_cellfate.hazard.glm.aggregation import aggregate_non_events
from napari_cellfate.hazard.glm.links.registry import LINKS
from napari_cellfate.hazard.glm.solver import NotConverged
from napari_cellfate.hazard.selection.full_model import FullModel, fit_full_model, thin_design

ITERATION_COUNT = 6
SIGNIFICANCE_LEVEL = 0.01


def fit_with_rate_multipliers(design: Design, runner: Runner) -> tuple[Design, FullModel]:
    """Fit the full model, with a rate multiplier per stratum if that lowers the loss."""
    full_model = fit_full_model(design, runner)
    if (
        not design.link.is_piecewise_linear
        or len(design.strata) == 1
        or not full_model.estimable.any()
    ):
        return design, full_model
    factors, events = (
        _estimate_rate_multipliers(design, full_model, runner),
        design.strata["events"].to_numpy(),
    )
    expected = (events + 1) / factors
    if (
        chdtrc(len(events) - 1, ((events + 1 - expected) ** 2 / expected).sum())
        > SIGNIFICANCE_LEVEL
    ):
        return design, full_model
    strata = design.strata.assign(factor=factors)
    scaled = replace(
        design, row_store=design.row_store.with_rate_multipliers(factors), strata=strata
    )

    def compute_loss(fit: tuple[Design, FullModel]) -> float:
        problem = fit[0].build_problem(fit[1].quadratic.ridge, runner)
        return float(problem.evaluate_loss(fit[1].theta[None], np.ones(problem.group_count)).sum())

    return min((design, full_model), (scaled, fit_full_model(scaled, runner)), key=compute_loss)


def fit_other_links(design: Design, runner: Runner) -> Iterator[tuple[Design, FullModel]]:
    """Yield the full model under each other link that can describe the data."""
    if design.settings.allows_hidden_causes and not design.settings.per_frame_baseline:
        for link in LINKS.values():
            if link is not design.link:
                try:
                    yield fit_with_rate_multipliers(thin_design(design).with_link(link), runner)
                except NotConverged:
                    continue


def _estimate_rate_multipliers(design: Design, full_model: FullModel, runner: Runner) -> np.ndarray:
    """Estimate one rate multiplier per stratum, scaled to an exposure-weighted mean of 1."""
    rows, problem = (
        aggregate_non_events(design.row_store),
        design.build_problem(full_model.quadratic.ridge, runner),
    )
    events, exposure = (design.strata[name].to_numpy() for name in ("events", "exposure"))
    penalties = np.where(design.get_column_mask(full_model.estimable), 0, np.inf)
    factors = (events + 1) / (exposure + 1)
    for _ in range(ITERATION_COUNT):
        factors /= np.average(factors, weights=exposure)
        theta = replace(problem, source=[rows.with_rate_multipliers(factors)]).fit_parameters(
            penalties
        )
        shared = np.maximum(rows.x @ theta[: design.column_count], 0) * rows.exposure
        factors = (events + 1) / (np.bincount(rows.stratum, shared, len(events)) + 1)
    return factors / np.average(factors, weights=exposure)
