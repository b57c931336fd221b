"""The approximation of Strasser et al. 2015 to the additive link.

The non-event indicator is treated as a Poisson count with mean exp(−exposure × η).
"""

import math

import numpy as np

from napari_cellfate.hazard.glm.links.base import Link


class PoissonApproximation(Link):
    formula = "max(w·F, 0)"

    def compute_relative_rate(self, eta: np.ndarray) -> np.ndarray:
        return np.maximum(eta, 0.0)

    def compute_loss(
        self, eta: float, exposure: float, event: bool, smoothing_width: float
    ) -> tuple[float, float, float]:
        mean, observed = math.exp(-exposure * eta), 0.0 if event else exposure
        return mean + observed * eta, observed - exposure * mean, exposure * exposure * mean

    def compute_information(self, eta: float, exposure: float, event: bool) -> tuple[float, float]:
        _, slope, curvature = self.compute_loss(eta, exposure, event, 0.0)
        return curvature, -slope
