"""The likelihood that two masks are the daughters of one in the previous frame."""

import numpy as np

from napari_cellfate.tracking.linker.detections import Detections
from napari_cellfate.tracking.linker.hypotheses import Candidates, Posterior
from napari_cellfate.tracking.linker.regression import (
    MIN_WEIGHT,
    StudentRegression,
    stack_covariates,
)

ALIGNMENTS = (0.0, 0.5, 1.0, 2.0, 3.0)
"""Exponents of the mother's shape in the angular distribution of her division axis."""


class DivisionModel:
    """The daughters' centre of mass, separation, axis, total size, asymmetry and shapes."""

    def __init__(self, detections: Detections, step: float) -> None:
        self._detections, self._alignment = detections, 0.5
        self._pair_models = (
            StudentRegression([0], np.hypot(step, 0.3), detections.min_step, heavy_tailed=True),
            StudentRegression([0.5, 1 / detections.ndim], 0.45, 0.1, heavy_tailed=True),
            StudentRegression([0.25, 0.9], 0.4, 0.03, heavy_tailed=True),
            StudentRegression([0], 0.3, 0.05, heavy_tailed=True),
        )
        self._shape = StudentRegression([0.2], detections.shape_sd, 0.03, heavy_tailed=True)
        scalar, vector = (detections.count, 1), detections.position.shape
        by_size = stack_covariates(scalar, 1.0, detections.log_size)
        centre, separation, total_size, asymmetry = self._pair_models
        centre.set_covariates(
            np.zeros((*vector, 1)), stack_covariates(vector, 1.0, *detections.axis_covariates)
        )
        separation.set_covariates(by_size)
        total_size.set_covariates(by_size)
        asymmetry.set_covariates(np.zeros((*scalar, 1)))
        self._shape.set_covariates(detections.shape[..., None])

    def _compute_axis_log_density(self, pairs: np.ndarray | slice, alignment: float) -> np.ndarray:
        """Evaluate the angular central Gaussian at the division axes of `pairs`."""
        detections = self._detections
        precision = np.exp(-alignment * detections.elongation.take(self._mother[pairs], axis=0))
        quadratic = np.einsum("na,na->n", self._squared_axis[pairs], precision)
        return -detections.ndim / 2 * np.log(quadratic) - np.log(
            detections.ndim * detections.ball_volume
        )

    def compute_log_likelihood(self, candidates: Candidates, residual: np.ndarray) -> np.ndarray:
        """Evaluate each pair of links. `residual` is each link's, along its source's axes."""
        detections, first, second = self._detections, candidates.first, candidates.second
        size_a, size_b = (detections.size[candidates.target[links]] for links in (first, second))
        base = residual.take(second, axis=0)
        axis, self._mother = residual.take(first, axis=0) - base, candidates.source[first]
        length = np.sqrt(np.einsum("na,na->n", axis, axis)) + 1e-6
        self._squared_axis = (axis**2 + 1e-12) / length[:, None] ** 2
        centre = base + (size_a / (size_a + size_b))[:, None] * axis
        self._values = centre, np.log(length), np.log(size_a + size_b), np.log(size_a / size_b)
        self._target_shape = detections.shape.take(candidates.target, axis=0)
        shape = self._shape.compute_log_density(candidates.source, self._target_shape)
        # The 2 counts both orders of the sisters, and the length's power is the polar Jacobian.
        total = np.log(2) - detections.ndim * self._values[1] + shape[first] + shape[second]
        for model, values in zip(self._pair_models, self._values, strict=True):
            total += model.compute_log_density(self._mother, values)
        return total + self._compute_axis_log_density(slice(None), self._alignment)

    def update(self, posterior: Posterior) -> None:
        """Refit to the pairs last evaluated, except those that the image's edge truncates."""
        candidates, truncated = posterior.candidates, self._detections.table.truncated
        whole = ~(truncated[candidates.source] | truncated[candidates.target])
        weights = posterior.division * (whole[candidates.first] & whole[candidates.second])
        for model, values in zip(self._pair_models, self._values, strict=True):
            model.update(self._mother, values, weights)
        self._shape.update(candidates.source, self._target_shape, posterior.daughter * whole)
        likely = np.flatnonzero(weights > MIN_WEIGHT)
        scores = [
            weights[likely] @ self._compute_axis_log_density(likely, value) - (value - 0.5) ** 2 / 2
            for value in ALIGNMENTS
        ]
        self._alignment = ALIGNMENTS[int(np.argmax(scores))]
