"""Selection as in Strasser et al. 2015: a Poisson lasso on samples with three non-events per event.

Each ring is a feature of its own, time and age are straight lines, and rows are resampled and
folded one by one, whatever their lineage.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from napari_cellfate.common.runner import Runner
from napari_cellfate.hazard.design.matrix import FIXED_PRECISION, Design
from napari_cellfate.hazard.design.term_builder import ModelForm
from napari_cellfate.hazard.glm.links.base import Link
from napari_cellfate.hazard.glm.links.poisson import PoissonApproximation
from napari_cellfate.hazard.glm.rows import Rows
from napari_cellfate.hazard.glm.solver import Problem, Solver
from napari_cellfate.hazard.selection.adaptive_lasso import map_resamples
from napari_cellfate.hazard.selection.adjusted import build_path_tables
from napari_cellfate.hazard.selection.evidence import Evidence
from napari_cellfate.hazard.selection.full_model import FullModel
from napari_cellfate.hazard.selection.method import SelectionMethod, SelectionResult
from napari_cellfate.hazard.settings import HazardSettings

NON_EVENTS_PER_EVENT = 3
DEFAULT_INCLUSION = 0.9
BORDERLINE_INCLUSION = 0.5
POOL_PER_EVENT = 60
"""Non-events are drawn from a random pool of at most this many for each event."""
PATH_LENGTH = 20


@dataclass(frozen=True, eq=False)
class _Sampler:
    events: Rows
    non_events: Rows
    factors: np.ndarray
    folds: int
    seed: int

    def validate_sample(
        self, resample: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, int]:
        """Return the strengths, path, excess loss, its standard error and the selected step."""
        rng = np.random.default_rng([self.seed, resample])
        count = len(self.events.event)
        events = self.events.take_rows(rng.integers(count, size=count))
        drawn = rng.integers(len(self.non_events.event), size=NON_EVENTS_PER_EVENT * count)
        rows = Rows.from_parts([events, self.non_events.take_rows(drawn)])
        fold = (rng.permutation(len(rows.event)) % self.folds).astype(np.int32)
        rows = rows._replace(stratum=np.zeros_like(fold), group=fold)
        columns = len(self.factors)
        problem = Problem(
            [rows],
            PoissonApproximation(),
            self.folds,
            np.r_[np.zeros(columns), FIXED_PRECISION],
            columns,
        )

        factors = self.factors * rows.x.std(axis=0, dtype=float).clip(1e-6)
        null = problem.fit_parameters(np.where(factors > 0, np.inf, 0))
        gradient = (rows.exposure * (np.exp(-rows.exposure * null[0]) - ~rows.event)) @ rows.x
        strengths = (np.abs(gradient[1:]) / factors[1:]).max() * np.geomspace(
            1.01, 0.01, PATH_LENGTH
        )
        solver = Solver(problem)
        losses = np.array(
            [
                problem.evaluate_loss(
                    solver.solve_path(factors, strengths, 1 - fold_weights, null), fold_weights
                ).sum(axis=1)
                for fold_weights in np.eye(self.folds)
            ]
        )
        total = losses.sum(axis=0)
        error = np.full(PATH_LENGTH, losses[:, total.argmin()].std(ddof=1) * np.sqrt(self.folds))
        path, excess = solver.solve_path(factors, strengths, None, null), total - total.min()
        return strengths, path, excess, error, int(np.argmax(excess <= error))


def _select_columns(sampler: _Sampler, resample: int) -> np.ndarray:
    """Return the mask of the columns that the one-standard-error rule keeps in `resample`."""
    _, path, _, _, step = sampler.validate_sample(resample)
    return np.asarray(path[step, : len(sampler.factors)] != 0)


class StrasserSelection(SelectionMethod):
    objective = "the Poisson approximation"

    def get_model_form(self, link: Link) -> ModelForm:
        return ModelForm(PoissonApproximation(), nested_rings=False, splines=False)

    def select_columns(
        self, design: Design, full_model: FullModel, runner: Runner
    ) -> SelectionResult:
        """Select the columns whose inclusion frequency reaches `settings.inclusion`."""
        settings, rng = design.settings, np.random.default_rng(design.settings.seed)
        fraction = POOL_PER_EVENT * design.strata["events"].sum() / design.strata["rows"].sum()
        events, non_events = [], []
        for rows in design.row_store:
            events.append(rows.take_rows(rows.event))
            non_events.append(
                rows.take_rows(~rows.event & (rng.random(len(rows.event)) < fraction))
            )
        factors = np.where(
            design.get_column_mask(full_model.estimable), design.column_features >= 0, np.inf
        )
        sampler = _Sampler(
            Rows.from_parts(events),
            Rows.from_parts(non_events),
            factors,
            settings.folds,
            settings.seed,
        )
        included = map_resamples(
            partial(_select_columns, sampler), settings.resamples, runner, "Resampling"
        )
        features = range(len(design.features))
        inclusion = [included[:, design.column_features == f].any(axis=1).mean() for f in features]
        used = included.mean(axis=0) >= (settings.inclusion or DEFAULT_INCLUSION) - 1e-9
        selected = np.isin(features, design.column_features[used])
        evidence = [
            Evidence("strong")
            if is_selected
            else Evidence("borderline", "inclusion")
            if fraction >= BORDERLINE_INCLUSION
            else Evidence("none")
            for is_selected, fraction in zip(selected, inclusion, strict=True)
        ]
        tables = build_path_tables(design, full_model, *sampler.validate_sample(0))
        return SelectionResult(used, selected, evidence, np.array(inclusion), tables)

    def describe_selection(self, settings: HazardSettings, summary: Mapping[str, Any]) -> str:
        return (
            f"As in that paper, features and rings were selected in {settings.resamples} bootstrap "
            "samples with three non-events for each event, by a Poisson lasso with "
            f"{settings.folds}-fold cross-validation and the one-standard-error rule. Those "
            f"selected in at least {settings.inclusion or DEFAULT_INCLUSION:.0%} were refitted on "
            "all rows."
        )
