"""The additive link: μ = exposure × max(η, 0)."""

import math

import numpy as np

from napari_cellfate.hazard.glm.links.base import Link, compute_bernoulli_loss

VARIANCE_FLOOR = 0.15
"""Lower bound on the rate in a row's IRLS weight, 1 / rate, so rows near zero do not dominate."""
HELD_OUT_FLOOR = 0.02
"""Lower bound on the relative rate of a held-out event, which keeps its loss finite."""


class AdditiveLink(Link):
    formula = "max(w·F, 0)"
    is_piecewise_linear = True
    null_predictor = 1.0

    def compute_relative_rate(self, eta: np.ndarray) -> np.ndarray:
        return np.maximum(eta, 0.0)

    def compute_loss(
        self, eta: float, exposure: float, event: bool, smoothing_width: float
    ) -> tuple[float, float, float]:
        """Smooth the kink over |η| < `smoothing_width`, so Newton's method has curvature there."""
        if event or eta >= smoothing_width:
            return compute_bernoulli_loss(exposure * eta, exposure, 0.0, event)
        if eta <= -smoothing_width:
            return 0.0, 0.0, 0.0
        slope = exposure * (eta + smoothing_width) / (2 * smoothing_width)
        return slope * (eta + smoothing_width) / 2, slope, exposure / (2 * smoothing_width)

    def compute_information(self, eta: float, exposure: float, event: bool) -> tuple[float, float]:
        """Return the information and score; both are zero where the rate is clipped to zero."""
        if eta < -VARIANCE_FLOOR:
            return 0.0, 0.0
        rate = max(eta, VARIANCE_FLOOR)
        probability = -math.expm1(-exposure * rate)
        fitted = -math.expm1(-exposure * eta) if eta > 0 else exposure * eta
        information = exposure * exposure * (1 - probability) / probability
        return information, exposure * (1.0 * event - fitted) / probability

    def compute_held_out_loss(self, eta: float, exposure: float, event: bool) -> float:
        return self.compute_loss(max(eta, HELD_OUT_FLOOR) if event else eta, exposure, event, 0.0)[
            0
        ]
