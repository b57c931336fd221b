"""Poisson count formulas that both samplers use."""

import numpy as np
from scipy.optimize import brentq
from scipy.special import gammaln

LOG_FACTOR_RANGE = (-12.0, 6.0)


def compute_gamma_evidence(
    counts: np.ndarray, exposures: np.ndarray, shape: float, rate: float
) -> np.ndarray:
    """Return the log evidence of each of `counts` under a gamma prior on its Poisson rate.

    Terms that are the same for every partition are left out.
    """
    constant = shape * np.log(rate) - gammaln(shape)
    return constant + gammaln(counts + shape) - (counts + shape) * np.log(exposures + rate)


def estimate_links_per_count(counts: np.ndarray, means: np.ndarray) -> float:
    """Return c such that a pair with the mean count μ is linked with probability 1 − exp(−c μ).

    `counts` and `means` describe the observed links. The expected number of links is a sum over
    all pairs, which the links estimate with the importance weights `counts / means`.
    """

    def compute_excess(log_factor: float) -> float:
        return counts @ (-np.expm1(-np.exp(log_factor) * means) / means) - len(counts)

    low, high = LOG_FACTOR_RANGE
    if compute_excess(low) >= 0:
        return 1.0
    return np.exp(high if compute_excess(high) <= 0 else brentq(compute_excess, low, high))
