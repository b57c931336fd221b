"""The likelihood that a mask is the same cell as one in an earlier frame."""

import numpy as np

from napari_cellfate.tracking.linker.detections import Detections
from napari_cellfate.tracking.linker.history import History
from napari_cellfate.tracking.linker.hypotheses import Candidates
from napari_cellfate.tracking.linker.regression import (
    LogisticRegression,
    StudentRegression,
    stack_covariates,
)


class MoveModel:
    """A mixture of steady and abrupt moves, each with a displacement, a size and a shape.

    Mitotic rounding, a segmentation error and the image's edge change all three at once, which
    independent heavy tails would penalise three times.
    """

    def __init__(self, detections: Detections, step: float) -> None:
        self._detections, self.typical_step = detections, step
        shape_sd = detections.shape_sd
        self._steady = (
            StudentRegression([1, 0.5, 0.1, 0.3, 0.3], step, detections.min_step),
            StudentRegression([0, 0.9], 0.2, 0.02),
            StudentRegression([0.7], 0.6 * shape_sd, 0.03),
        )
        self._abrupt = (
            StudentRegression([0], np.hypot(1.5 * step, 0.3), 0.2, heavy_tailed=True),
            StudentRegression([0, 0.7], 0.5, 0.2, heavy_tailed=True),
            StudentRegression([0.4], shape_sd, 0.1, heavy_tailed=True),
        )
        self._abrupt_rate = LogisticRegression(0.05, 3)

    def set_history(self, history: History) -> np.ndarray:
        """Set the covariates, and return each detection's expected displacement."""
        detections = self._detections
        log_size, shape, truncated = (
            detections.log_size,
            detections.shape,
            detections.table.truncated,
        )
        scalar, vector = (detections.count, 1), detections.position.shape
        speed = np.log1p(np.linalg.norm(history.velocity, axis=1) / self.typical_step)
        spread = (1.0, log_size.clip(-2, 2), history.youth[0], history.changed)
        predictors = [*history.flow_predictors, history.velocity]
        step, size, outline = self._steady
        step.set_covariates(
            detections.axes.transpose(0, 2, 1) @ np.stack(predictors, axis=2),
            stack_covariates(
                vector, *spread, *detections.axis_covariates, speed, history.agitation
            ),
        )
        size.set_covariates(
            stack_covariates(scalar, 1.0, log_size, history.growth, history.youth[0]),
            stack_covariates(scalar, *spread),
        )
        outline.set_covariates(shape[..., None], stack_covariates(shape.shape, *spread))
        self._abrupt[0].set_covariates(
            np.zeros((*vector, 1)), stack_covariates(vector, 1.0, *detections.axis_covariates)
        )
        self._abrupt[1].set_covariates(stack_covariates(scalar, 1.0, log_size))
        self._abrupt[2].set_covariates(shape[..., None])
        # The second half of the rows applies to links whose target touches the image's edge.
        covariates = stack_covariates(
            (detections.count,), 1.0, truncated, *spread[1:], history.starts
        )
        covariates = np.tile(covariates, (2, 1))
        covariates[detections.count :, 1] = 1
        self._abrupt_prior = self._abrupt_rate.compute_probability(covariates)
        self.typical_step = float(np.sqrt(np.median(step.variance)))
        return np.einsum("nac,nc->na", detections.axes, step.mean)

    def compute_log_likelihood(self, candidates: Candidates, residual: np.ndarray) -> np.ndarray:
        """Evaluate each link. `residual` is that of `candidates`, along the source's axes."""
        detections, source, target = self._detections, candidates.source, candidates.target
        self._source, self._rate_row = (
            source,
            source + detections.count * detections.table.truncated[target],
        )
        own = detections.log_size[target], detections.shape.take(target, axis=0)
        self._values = (residual + self._steady[0].mean.take(source, axis=0), *own, residual, *own)
        terms = [
            model.compute_log_density(source, values, candidates.span)
            for model, values in zip(self._steady + self._abrupt, self._values, strict=True)
        ]
        steady = sum(terms[:3]) + np.log1p(-self._abrupt_prior)[self._rate_row]
        abrupt = sum(terms[3:]) + np.log(self._abrupt_prior)[self._rate_row]
        ratio = np.exp(np.minimum(abrupt - steady, 200))
        self.abrupt_probability = ratio / (1 + ratio)
        return steady + np.log1p(ratio)

    def update(self, weights: np.ndarray) -> None:
        """Refit to the links last evaluated, given their probabilities `weights`."""
        abrupt = weights * self.abrupt_probability
        for index, model in enumerate(self._steady + self._abrupt):
            model.update(
                self._source, self._values[index], weights - abrupt if index < 3 else abrupt
            )
        count = len(self._abrupt_prior)
        events, trials = (np.bincount(self._rate_row, each, count) for each in (abrupt, weights))
        self._abrupt_rate.update(events, trials)
