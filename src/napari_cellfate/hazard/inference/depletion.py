"""The mean random effect of the cells that are still at risk, given their fitted rate.

Where the rate is high, the cells with a high multiplier have their event first. Those that remain
have a lower mean multiplier, which a prediction without the fitted random effects must include.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize_scalar

from napari_cellfate.hazard.glm.likelihood import compute_predictors
from napari_cellfate.hazard.inference.refit import Model

RELATIVE_RATE_LIMITS = (0.05, 20.0)
MAX_EXPONENT = 0.5
BIN_COUNT = 64


@dataclass(frozen=True)
class Depletion:
    """The mean multiplier is `factor` × r^`exponent`, at the relative rate r."""

    factor: float = 1.0
    exponent: float = 0.0

    def compute_multipliers(self, relative_rate: np.ndarray) -> np.ndarray:
        return np.asarray(
            self.factor * np.clip(relative_rate, *RELATIVE_RATE_LIMITS) ** self.exponent
        )


def estimate_depletion(model: Model) -> Depletion:
    """Fit the power law to the fitted multipliers, by a Poisson likelihood on binned rates."""
    design = model.design
    if design.random_effects is None:
        return Depletion()
    lowest, highest = np.log(RELATIVE_RATE_LIMITS)
    log_rates = np.linspace(lowest, highest, BIN_COUNT)
    plain, multiplied = np.zeros((2, BIN_COUNT))
    for rows in design.row_store:
        eta = compute_predictors(rows, model.w, model.theta[design.column_count :])
        rate = design.link.compute_relative_rate(eta)
        position = np.log(np.clip(rate, *RELATIVE_RATE_LIMITS)) - log_rates[0]
        index = (position / (log_rates[1] - log_rates[0]) + 0.5).astype(np.intp)
        expected = rate * rows.exposure * rows.weight
        multiplied += np.bincount(index, expected, BIN_COUNT)
        plain += np.bincount(
            index, expected / design.random_effects.multipliers[rows.segment], BIN_COUNT
        )

    def compute_factor(exponent: float) -> float:
        return float(multiplied.sum() / (plain @ np.exp(exponent * log_rates)))

    def compute_loss(exponent: float) -> float:
        return -float(multiplied @ (np.log(compute_factor(exponent)) + exponent * log_rates))

    exponent = float(minimize_scalar(compute_loss, bounds=(-MAX_EXPONENT, MAX_EXPONENT)).x)
    return Depletion(compute_factor(exponent), exponent)
