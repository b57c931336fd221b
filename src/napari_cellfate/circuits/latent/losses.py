"""The derivatives of the two losses with respect to the log odds."""

import numpy as np

from napari_cellfate.circuits.latent.pairs import Observed
from napari_cellfate.common.jit import jit

TRIPLETS_PER_LINK = 2
MAX_LOG_ODDS = 20


@jit
def _compute_probabilities(odds: np.ndarray) -> np.ndarray:
    """Return the logistic function of `odds`, to a relative error of 2e-5, in a vectorised loop."""
    cast, probabilities = odds.dtype.type, np.empty_like(odds)
    one, limit = cast(1), cast(MAX_LOG_ODDS)
    for pair in range(len(odds)):
        x = odds[pair] if odds[pair] < limit else limit
        x = (x if x > -limit else -limit) * cast(1 / 32)
        # The (3, 3) Padé approximant of exp(x), raised to the power 32.
        even, odd = one + x * x * cast(1 / 10), x * (cast(1 / 2) + x * x * cast(1 / 120))
        power = (even + odd) / (even - odd)
        for _ in range(5):
            power *= power
        probabilities[pair] = power / (one + power)
    return probabilities


def differentiate_likelihood(batch: Observed, odds: np.ndarray) -> np.ndarray:
    """Return the derivative of −Σ weight · log P(linked) with respect to the log odds `odds`."""
    return batch.weight * (_compute_probabilities(odds) - batch.linked)


def sample_curvature_probe(
    batch: Observed, odds: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Sample residuals whose squared gradient estimates the diagonal Fisher information."""
    probability = _compute_probabilities(odds)
    signs = np.unpackbits(np.frombuffer(rng.bytes(len(odds) // 8 + 1), np.uint8))[: len(odds)]
    return np.sqrt(batch.weight * probability * (1 - probability)) * (
        2 * signs.astype(np.float32) - 1
    )


def draw_triplets(batch: Observed, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of links (i, j) and of random weaker or unlinked pairs (i, k)."""
    stronger, start, count = (np.repeat(part, TRIPLETS_PER_LINK) for part in batch.link_rows)
    weaker = start + (rng.random(len(start)) * count).astype(int)
    strength = batch.linked * batch.weight
    kept = strength[stronger] > strength[weaker]
    return stronger[kept], weaker[kept]


def differentiate_triplets(
    batch: Observed, odds: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Return the derivative of −Σ log(k_ij / (k_ij + k_ik)) over new triplets, per link."""
    stronger, weaker = draw_triplets(batch, rng)
    error_probability = _compute_probabilities(odds[weaker] - odds[stronger]) / TRIPLETS_PER_LINK
    error = np.bincount(weaker, error_probability, len(odds)) - np.bincount(
        stronger, error_probability, len(odds)
    )
    return error.astype(odds.dtype)
