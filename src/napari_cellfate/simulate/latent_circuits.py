"""Small circuits without positions, whose latent structure is known."""

import numpy as np
import pandas as pd

from napari_cellfate.circuits.graph.build import circuit_from_tables
from napari_cellfate.circuits.graph.circuit import Circuit
from napari_cellfate.circuits.graph.settings import CircuitSettings

RING_WIDTH = 0.35
RING_SHIFT = 1.2


def ring_circuit(cells: int = 120, directed: bool = False, seed: int = 0) -> Circuit:
    """Simulate cells on a ring that link to those at a similar hidden angle.

    Parameters
    ----------
    cells : int
        The number of cells.
    directed : bool
        If true, cells link to those 1.2 radians ahead.
    seed : int
        The random seed.

    Returns
    -------
    Circuit
        Cells with the column `angle` and no positions.
    """
    rng = np.random.default_rng(seed)
    angle = rng.permutation(cells) * 2 * np.pi / cells
    angle_difference = np.angle(np.exp(1j * (angle - angle[:, None] - directed * RING_SHIFT)))
    probability = 0.95 * np.exp(-((angle_difference / RING_WIDTH) ** 4) / 2)
    return _sample_circuit(probability, directed, rng, "Ring", angle=angle)


def asymmetric_circuit(cells: int = 120, seed: int = 0) -> Circuit:
    """Simulate links from each sending class to the receiving class with the same number.

    Parameters
    ----------
    cells : int
        The number of cells.
    seed : int
        The random seed.

    Returns
    -------
    Circuit
        Cells with the independent columns `sending` and `receiving`, of four classes each.
    """
    rng = np.random.default_rng(seed)
    sending, receiving = rng.integers(4, size=(2, cells))
    probability = np.where(sending[:, None] == receiving, 0.8, 0.02)
    return _sample_circuit(
        probability, True, rng, "Asymmetric blocks", sending=sending, receiving=receiving
    )


def _sample_circuit(
    probability: np.ndarray,
    directed: bool,
    rng: np.random.Generator,
    name: str,
    **truth: np.ndarray,
) -> Circuit:
    """Sample a circuit from the (cells, cells) matrix `probability`."""
    source, target = np.nonzero(rng.random(probability.shape) < probability)
    kept = source != target if directed else source < target
    return circuit_from_tables(
        pd.DataFrame({"id": np.arange(len(probability)), **truth}),
        pd.DataFrame({"source": source[kept], "target": target[kept]}),
        CircuitSettings(undirected=not directed),
        name=f"{name} (simulated)",
    )
