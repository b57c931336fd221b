"""The default hazard analysis without the diagnostics, which the studies do not score."""

from dataclasses import dataclass, replace
from typing import Any

import napari_cellfate as cf
from napari_cellfate.common.runner import limit_blas_threads
from napari_cellfate.features.context import with_common_rings
from napari_cellfate.hazard.fit import build_risk_tables, fit_candidates
from napari_cellfate.hazard.inference.hidden_causes import summarise_hidden_causes
from napari_cellfate.hazard.inference.refit import Model, refit_model
from napari_cellfate.hazard.selection.registry import METHODS

SERIAL = cf.Runner(threads=1)
NEIGHBOURS = {"density", "state-neighbours", "recent-divisions", "recent-disappearances"}


@dataclass(frozen=True)
class StudyFit:
    selected: set[str]
    summary: dict[str, Any]
    """The entries of a result's summary on the hidden causes, and `events`."""
    model: Model | None


def fit_study(movies: list[cf.Movie], settings: cf.HazardSettings, is_refitted: bool) -> StudyFit:
    """Select features as `fit_hazard` does and, if `is_refitted`, estimate their effects."""
    settings = with_common_rings(settings, movies)
    with limit_blas_threads():
        tables = build_risk_tables(movies, settings, SERIAL)
        design, full_model = fit_candidates(tables, settings, SERIAL)
        # These resamples give only the inclusion frequencies, on which no grade depends.
        quick = replace(design, settings=settings.model_copy(update={"resamples": 1, "folds": 2}))
        selection = METHODS[settings.method].select_columns(quick, full_model, SERIAL)
        model = refit_model(design, full_model, selection, SERIAL) if is_refitted else None
    pairs = zip(design.features, selection.evidence, strict=True)
    selected = {name for name, evidence in pairs if evidence.grade == "strong"}
    selected |= {separation.feature for separation in design.specification.separations}
    events = sum(design.specification.event_counts)
    return StudyFit(selected, summarise_hidden_causes(design) | {"events": events}, model)
