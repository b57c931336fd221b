"""The multiplicative (complementary log-log) link: μ = exposure × exp(η)."""

import math

import numpy as np

from napari_cellfate.hazard.glm.links.base import Link, compute_bernoulli_loss

MAX_PREDICTOR = 50.0
"""η is clipped to this value to prevent overflow."""


class MultiplicativeLink(Link):
    formula = "exp(w·F)"
    is_log_scale = True

    def compute_relative_rate(self, eta: np.ndarray) -> np.ndarray:
        return np.exp(np.minimum(eta, MAX_PREDICTOR))

    def compute_loss(
        self, eta: float, exposure: float, event: bool, smoothing_width: float
    ) -> tuple[float, float, float]:
        mu = exposure * math.exp(min(eta, MAX_PREDICTOR))
        return compute_bernoulli_loss(mu, mu, mu, event)

    def compute_information(self, eta: float, exposure: float, event: bool) -> tuple[float, float]:
        mu = exposure * math.exp(min(eta, MAX_PREDICTOR))
        probability = -math.expm1(-mu)
        information = mu * mu * (1 - probability) / probability
        return information, mu * (1.0 * event - probability) / probability
