"""Links and feature sets, compared by the likelihood of held-out lineages."""

from dataclasses import replace

import numpy as np
import pandas as pd

from napari_cellfate.common.runner import Runner
from napari_cellfate.hazard.glm.links.registry import LINKS
from napari_cellfate.hazard.inference.refit import Model
from napari_cellfate.hazard.selection.adaptive_lasso import compute_excess_loss
from napari_cellfate.hazard.selection.adjusted import build_resampling
from napari_cellfate.hazard.selection.full_model import FullModel


def build_comparison_table(model: Model, full_model: FullModel, runner: Runner) -> pd.DataFrame:
    """Cross-validate each link and feature set; `behind` is the log likelihood below the best."""
    design = model.design
    selected = np.isin(design.features, model.selected)
    sets = {"selected": selected, "all features": full_model.estimable, "none": selected & False}
    for name in model.selected:
        sets[f"selected without {name}"] = selected & (np.array(design.features) != name)
    sets = {name: design.include_main_effects(features) for name, features in sets.items()}
    distinct = {features.tobytes(): name for name, features in reversed(sets.items())}
    per_frame = design.settings.per_frame_baseline
    links = {name: link for name, link in LINKS.items() if link.is_log_scale or not per_frame}
    models = [(link, name) for link in links for name in sets if name in distinct.values()]
    fold_weights = build_resampling(design, full_model).draw_folds(0)

    def validate_model(candidate: tuple[str, str]) -> list[float]:
        problem = replace(
            design.build_problem(full_model.quadratic.ridge, runner), link=links[candidate[0]]
        )
        factors = np.where(design.get_column_mask(sets[candidate[1]]), 0, np.inf)
        theta = problem.fit_parameters(factors)
        return [
            problem.evaluate_loss(problem.fit_parameters(factors, theta, 1 - f)[None], f).sum()
            for f in fold_weights
        ]

    losses = np.array(runner.with_local_threads().map(validate_model, models, "Comparing models")).T
    behind, error = compute_excess_loss(losses)
    table = pd.DataFrame(models, columns=["link", "features"])
    table = table.assign(log_likelihood=-losses.sum(axis=0), behind=behind, error=error)
    return table.sort_values("behind", kind="stable", ignore_index=True)
