"""Logistic regression on a few features of pairs, for calibration, baselines and stacking."""

import numpy as np
from scipy.optimize import Bounds, minimize

EPSILON = 1e-7


def to_probability(odds: np.ndarray) -> np.ndarray:
    """Convert the log odds `odds` to probabilities."""
    # Several times faster than scipy's expit, and as safe from overflow.
    return 0.5 + 0.5 * np.tanh(0.5 * odds)


def to_log_odds(probability: np.ndarray) -> np.ndarray:
    """Convert `probability` to log odds, clipped to be finite."""
    clipped = np.clip(probability.astype(float), EPSILON**2, 1 - EPSILON)
    return np.log(clipped / (1 - clipped))


def compute_log_loss(odds: np.ndarray, linked: np.ndarray, weight: np.ndarray) -> float:
    """Return the weighted negative Bernoulli log likelihood of `linked` given log odds `odds`."""
    softplus = np.maximum(odds, 0) + np.log1p(np.exp(-np.abs(odds)))
    return float(weight @ (softplus - linked * odds))


def with_intercept(*features: np.ndarray) -> np.ndarray:
    """Stack `features` as columns after a column of ones."""
    return np.column_stack([np.ones(len(features[0])), *features])


def fit_logistic(
    features: np.ndarray,
    linked: np.ndarray,
    weight: np.ndarray,
    prior_mean: np.ndarray,
    lower_bound: float | np.ndarray = -np.inf,
) -> np.ndarray:
    """Return the MAP coefficients under unit normal priors centred on `prior_mean`.

    The first column of `features` is the intercept. The other coefficients are at least
    `lower_bound`.
    """

    def evaluate_objective(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        odds, deviation = features @ coefficients, coefficients - prior_mean
        gradient = (weight * (to_probability(odds) - linked)) @ features + deviation
        return compute_log_loss(odds, linked, weight) + deviation @ deviation / 2, gradient

    bounds = Bounds(np.r_[-np.inf, np.full(len(prior_mean) - 1, lower_bound)], np.inf)
    return minimize(evaluate_objective, prior_mean, jac=True, method="L-BFGS-B", bounds=bounds).x
