"""What one iteration's posterior says about each detection, as covariates for the next."""

from dataclasses import dataclass

import numpy as np

from napari_cellfate.common.jit import jit
from napari_cellfate.tracking.linker.detections import Detections, sum_by_index
from napari_cellfate.tracking.linker.flow import FlowSmoother
from napari_cellfate.tracking.linker.hypotheses import Posterior

AGE_DECAYS = np.exp(-1 / np.array([1.5, 6.0]))
MIN_PROBABILITY = 1e-4
ABRUPT_WEIGHT = 0.3
"""The weight of an abrupt move in the estimate of the flow."""


@dataclass(frozen=True, eq=False)
class History:
    """Posterior expectations, one per detection."""

    ends: np.ndarray
    divides: np.ndarray
    skips: np.ndarray
    starts: np.ndarray
    changed: np.ndarray
    """The move into this detection was abrupt."""
    growth: np.ndarray
    agitation: np.ndarray
    """The neighbours' mean log residual, relative to that of all detections."""
    youth: list[np.ndarray]
    """Each of `AGE_DECAYS` to the power of the cell's age in frames; 0 for a founder."""
    velocity: np.ndarray
    """(detections, ndim): the previous displacement, relative to the frame's mean."""
    flow_predictors: list[np.ndarray]

    @classmethod
    def from_displacements(
        cls, detections: Detections, smoother: FlowSmoother, displacements: np.ndarray
    ) -> History:
        """Return the history before the first iteration."""
        zeros, vectors = np.zeros(detections.count), np.zeros_like(detections.position)
        predictors = smoother.predict_displacements(displacements, 1.0 * detections.has_next)
        return cls(
            zeros,
            zeros,
            zeros,
            zeros,
            zeros,
            zeros,
            zeros,
            [zeros] * 2,
            vectors,
            [*predictors, vectors],
        )


@jit
def _propagate_youth(
    source: np.ndarray, target: np.ndarray, move: np.ndarray, born: np.ndarray, decay: float
) -> np.ndarray:
    youth = born.copy()
    for link in range(len(source)):
        youth[target[link]] += decay * move[link] * youth[source[link]]
    return youth


def compute_history(
    detections: Detections,
    posterior: Posterior,
    abrupt: np.ndarray,
    shifts: np.ndarray,
    smoother: FlowSmoother,
) -> History:
    """Summarise `posterior`. `abrupt` is each link's probability to be abrupt, if it is a move."""
    count, candidates = detections.count, posterior.candidates
    kept = np.flatnonzero(posterior.move + posterior.daughter > MIN_PROBABILITY)
    source, target, abrupt = candidates.source[kept], candidates.target[kept], abrupt[kept]
    move, daughter = posterior.move[kept], posterior.daughter[kept]
    direct = move * (candidates.span[kept] == 1)

    def sum_links(rows: np.ndarray, values: np.ndarray) -> np.ndarray:
        return np.bincount(rows, values, count).astype(float)

    divides, born = sum_links(source, daughter) / 2, sum_links(target, daughter)
    displacement = detections.position[target] - detections.position[source]
    displacement -= shifts[detections.step[source]]
    weight = direct * (1 - abrupt * (1 - ABRUPT_WEIGHT)) + daughter / 2
    total, moves = sum_links(source, weight), sum_links(source, direct)
    observed = sum_by_index(source, weight[:, None] * displacement, count) / (total[:, None] + 1e-9)
    predictors = smoother.predict_displacements(observed, total)
    velocity = direct[:, None] * (displacement - predictors[0][source])
    log_residual = np.log(
        (candidates.residual[kept] ** 2).sum(axis=1) + detections.pixel[-1] ** 2 / 4
    )
    log_residual -= direct @ log_residual / (direct.sum() + 1e-9)
    own_residual = sum_links(source, direct * log_residual) / (moves + 1e-9)
    expansion = sum_links(source, (move + daughter) * detections.size[target]) - detections.size
    expansion *= detections.has_next
    return History(
        ends=detections.has_next * (1 - sum_links(source, move) - divides).clip(0),
        divides=divides,
        skips=sum_links(source, move - direct),
        starts=(detections.step > 0) * (1 - sum_links(target, move) - born).clip(0),
        changed=sum_links(target, move * abrupt),
        growth=sum_links(
            target, direct * (detections.log_size[target] - detections.log_size[source])
        ),
        agitation=smoother.average_neighbours(own_residual, moves),
        youth=[_propagate_youth(source, target, move, born, decay) for decay in AGE_DECAYS],
        velocity=sum_by_index(target, velocity, count),
        flow_predictors=[*predictors, smoother.compute_push(expansion)],
    )
