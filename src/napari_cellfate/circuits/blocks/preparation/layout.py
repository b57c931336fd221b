"""Infer coordinates from the links alone, with the latent kernel model."""

import numpy as np

from napari_cellfate.circuits.graph.circuit import Circuit
from napari_cellfate.circuits.latent.model import Model
from napari_cellfate.circuits.latent.optimiser import TrainingData, train_model
from napari_cellfate.circuits.latent.settings import EmbedSettings
from napari_cellfate.common.runner import Runner, limit_blas_threads

DIMENSIONS = 8
"""The extra axes absorb the types' preferences, and let the map unfold without local minima."""
KERNEL, REGULARISATION, STEPS = "rational-quadratic", 0.4, 40


def infer_layout(circuit: Circuit, seed: int, runner: Runner) -> np.ndarray:
    """Return (cells, 3) coordinates in order of variance, near each other where cells link."""
    data = TrainingData.from_circuit(circuit, EmbedSettings(distance=False, seed=seed))
    model = Model(KERNEL, DIMENSIONS, 1, True, data.directed, len(data.knots))
    with limit_blas_threads():
        draws = train_model(
            model,
            data,
            regularisation=REGULARISATION,
            loss="likelihood",
            steps=STEPS,
            seed=(seed,),
            runner=runner,
        )
    points = np.mean([draw.cells[:, :DIMENSIONS] for draw in draws], axis=0, dtype=float)
    points -= points.mean(axis=0)
    return points @ np.linalg.eigh(points.T @ points)[1][:, :-4:-1]
