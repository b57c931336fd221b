"""How well a fit predicts held-out lineages, against a constant rate.

Each fold's weights come from the groups' quadratic forms, so scoring takes one pass over the rows.
The random effects are left out, as they are unknown for a new lineage. Both the model and the
constant keep each stratum's level from all rows, so the gain is that of the features alone.
"""

from typing import Any

import numpy as np

from napari_cellfate.hazard.glm.links.additive import HELD_OUT_FLOOR
from napari_cellfate.hazard.glm.rows import Rows
from napari_cellfate.hazard.inference.refit import Model
from napari_cellfate.hazard.selection.adaptive_lasso import Resampling

CONCORDANCE_ROWS = 50_000
"""About this many rows are ranked against the events."""


def score_held_out_groups(model: Model) -> dict[str, Any]:
    """Return the `gain` in log likelihood per event with its interval, and the `concordance`."""
    design, settings, strata = model.design, model.design.settings, model.design.strata
    resampling = Resampling(
        model.quadratic, design.column_features, model.used, settings.folds, settings.seed
    )
    fold_weights = resampling.draw_folds(0)
    _, hessians, moments = resampling.build_fold_systems(fold_weights)
    used = np.flatnonzero(model.used)
    solutions = np.zeros_like(moments)
    solutions[:, used] = np.linalg.solve(hessians[:, used[:, None], used], moments[:, used, None])[
        ..., 0
    ]
    changes = (solutions[:-1] - solutions[-1]).T
    weights = (model.w[:, None] + changes).astype(np.float32)
    offsets = model.theta[design.column_count :, None] - model.quadratic.strata[:, :-2] @ changes
    group_folds, factors = fold_weights.argmax(axis=0), strata["factor"].to_numpy()

    gains, event_counts = np.zeros((2, len(group_folds)))
    stride, ranked = 1 + int(strata["rows"].sum()) // CONCORDANCE_ROWS, []
    for rows in design.row_store.without_multipliers():
        fold = group_folds[rows.group]
        eta = np.take_along_axis(rows.x @ weights, fold[:, None], 1)[:, 0]
        rate = design.link.compute_relative_rate(eta + offsets[rows.stratum, fold])
        rate *= factors[rows.stratum]
        events = np.flatnonzero(rows.event)
        constant = _estimate_constant_rates(rows, events, len(strata))[rows.stratum]
        gain = (constant - rate) * rows.exposure
        fitted, null = (
            -np.expm1(-np.maximum(each[events], HELD_OUT_FLOOR) * rows.exposure[events])
            for each in (rate, constant)
        )
        gain[events] = np.log(fitted / null)
        gains += np.bincount(rows.group, gain * rows.weight, len(gains))
        event_counts += np.bincount(rows.group[events], rows.weight[events], len(gains))
        is_control = ~rows.event[::stride] & (rows.weight[::stride] > 0)
        cases = events[rows.weight[events] > 0]
        ranked.append(
            (rate[cases] / constant[cases], (rate[::stride] / constant[::stride])[is_control])
        )
    gain = gains.sum() / event_counts.sum()
    error = np.sqrt(len(gains)) * (gains - gain * event_counts).std(ddof=1) / event_counts.sum()
    return {
        "gain": float(gain),
        "low": float(gain - model.critical_value * error),
        "high": float(gain + model.critical_value * error),
        "concordance": compute_concordance(*map(np.concatenate, zip(*ranked, strict=True))),
        "folds": len(fold_weights),
    }


def _estimate_constant_rates(rows: Rows, events: np.ndarray, stratum_count: int) -> np.ndarray:
    """Return each stratum's relative rate, −log(1 − event fraction) / mean exposure."""
    row_counts = np.bincount(rows.stratum, rows.weight, stratum_count) + 1e-9
    exposures = np.bincount(rows.stratum, rows.weight * rows.exposure, stratum_count) + 1e-9
    fractions = np.bincount(rows.stratum[events], rows.weight[events], stratum_count) / row_counts
    return -np.log1p(-fractions.clip(1e-12, 1 - 1e-12)) * row_counts / exposures


def compute_concordance(cases: np.ndarray, controls: np.ndarray) -> float:
    """Return the probability that one of `cases` exceeds one of `controls`; a tie counts half."""
    ordered = np.sort(controls)
    below = np.searchsorted(ordered, cases, "left") + np.searchsorted(ordered, cases, "right")
    return float(below.mean() / (2 * max(len(ordered), 1)))
