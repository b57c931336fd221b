"""The rates of moves, divisions, gaps, starts and endings, fitted by expectation maximisation.

Lengths are in radii of the median mask. The initial values here and in the likelihoods are broad
priors: the movie overrules them after a few dozen observations.
"""

import numpy as np
from scipy.special import expit

from napari_cellfate.common.runner import Runner
from napari_cellfate.movie.calibration import Stack
from napari_cellfate.tracking.linker.detections import Detections
from napari_cellfate.tracking.linker.divisions import DivisionModel
from napari_cellfate.tracking.linker.flow import (
    FlowSmoother,
    estimate_local_displacements,
    estimate_shifts,
)
from napari_cellfate.tracking.linker.history import History, compute_history
from napari_cellfate.tracking.linker.hypotheses import (
    Candidates,
    Posterior,
    compute_posterior,
    find_candidates,
    prune_candidates,
)
from napari_cellfate.tracking.linker.moves import MoveModel
from napari_cellfate.tracking.linker.overlap import OverlapModel
from napari_cellfate.tracking.linker.regression import (
    LogisticRegression,
    StudentRegression,
    stack_covariates,
)

GAP_DECAY = 0.3
"""The probability that a mask that is missing from one frame is also missing from the next."""
MIN_GAP_PROBABILITY = 0.02
ITERATION_COUNT = 8
SEARCH_ITERATIONS = (0, 1, 3, 5)
"""These search for candidates; the others reuse those that are not negligible."""
OVERLAP_ITERATIONS = (1, 3, 5)
TEMPERATURE = 1.3
"""Divides the log odds, because the features are not independent as the likelihood assumes."""


def _fit_background(values: np.ndarray, min_scale: float) -> np.ndarray:
    """Return the log density of each row of `values` among all detections."""
    model, rows = (
        StudentRegression([0], values.std() + min_scale, min_scale),
        np.arange(len(values)),
    )
    model.set_covariates(np.ones((*values.shape, 1)))
    for _ in range(3):
        model.update(rows, values, np.ones(len(values)))
    return model.compute_log_density(rows, values)


class LinkModel:
    """The parameters of one window of frames, and the posterior over its links."""

    def __init__(self, masks: Stack, detections: Detections, max_gap: int, runner: Runner) -> None:
        self._masks, self._runner = masks, runner
        self.detections, self._max_gap = detections, max_gap
        self._shifts, self._smoother = estimate_shifts(detections), FlowSmoother(detections)
        self.history = History.from_displacements(
            detections, self._smoother, estimate_local_displacements(detections, self._shifts)
        )
        self.flow = self._shifts[detections.step]
        moved = (detections.position + self.flow)[detections.has_next]
        nearest = detections.find_nearest(moved, detections.step[detections.has_next] + 1, 1)[:, 0]
        step = np.median(np.linalg.norm(detections.position[nearest] - moved, axis=1)) + 0.1
        self._moves, self._divisions = MoveModel(detections, step), DivisionModel(detections, step)
        self._end, self._start = LogisticRegression(0.02, 3), LogisticRegression(0.003, 5)
        self._divide, self._skip = LogisticRegression(0.02), LogisticRegression(0.01, -4)
        self._overlap = OverlapModel(detections)
        self._log_background = np.log(detections.density) + _fit_background(detections.shape, 0.03)
        self._log_background += _fit_background(detections.log_size[:, None], 0.02)

    def _compute_rates(self) -> tuple[np.ndarray, ...]:
        """Return each detection's prior probability to end, divide, skip a frame and start."""
        detections, history, rows = self.detections, self.history, (self.detections.count,)
        reach, truncated = 0.3 + self._moves.typical_step, detections.table.truncated
        incoming = detections.position - self._shifts[detections.step - 1]
        leaving, entering = (
            expit((0.5 - detections.compute_edge_distance(points)) / reach * 1.5)
            for points in (detections.position + self.flow, incoming)
        )
        size = detections.log_size / (1.5 * np.median(np.abs(detections.log_size)) + 0.1)
        size, small = size.clip(-4, 4), size.clip(-4, 0)
        own = (size * ~truncated, small * ~truncated, small * truncated, 2 * detections.exposure)
        elongation = detections.elongation[:, -1] - np.median(detections.elongation[:, -1])
        growth = 2 * history.growth.clip(-1, 1)
        past = (*history.youth, history.starts, history.changed, growth, elongation)
        return (
            self._end.compute_probability(stack_covariates(rows, 1.0, leaving, *own, *past)),
            self._divide.compute_probability(stack_covariates(rows, 1.0, size, *past)),
            self._skip.compute_probability(
                stack_covariates(rows, 1.0, self._overlap.coverage, leaving, own[0])
            ),
            self._start.compute_probability(
                stack_covariates(rows, 1.0, entering, *own, history.ends)
            ),
        )

    def fit_posterior(self) -> Posterior:
        """Alternate between the posterior and the parameters, and return the last posterior."""
        detections, posterior = self.detections, None
        for iteration in range(ITERATION_COUNT):
            self._runner.report("Linking the masks", iteration / ITERATION_COUNT)
            self.flow = self._shifts[detections.step] + self._moves.set_history(self.history)
            if posterior is None or iteration in SEARCH_ITERATIONS:
                gap_sources = self.history.ends + self.history.skips > MIN_GAP_PROBABILITY
                candidates = find_candidates(detections, self.flow, gap_sources, self._max_gap)
            else:
                candidates = prune_candidates(posterior, self.flow)
            if iteration in OVERLAP_ITERATIONS and detections.is_confluent:
                candidates = self._overlap.measure_overlaps(self._masks, candidates, self._runner)
            posterior = compute_posterior(
                candidates, *self._compute_log_odds(candidates), detections.count
            )
            if iteration < ITERATION_COUNT - 1:
                self._update_parameters(posterior)
        assert posterior is not None
        return posterior

    def compute_permanence(self) -> np.ndarray:
        """Return the probability that a cell without a successor is not in a longer gap."""
        end, _, skip, _ = self._compute_rates()
        steps = self.detections.step
        searched = np.clip(steps[-1] - steps - 1, 0, self._max_gap)
        return end / (end + skip * GAP_DECAY**searched)

    def _compute_log_odds(self, candidates: Candidates) -> tuple[np.ndarray, np.ndarray]:
        """Return the log odds of each move and division, against an ending and starts."""
        source, span, first = candidates.source, candidates.span, candidates.first
        residual = self.detections.rotate_vectors(candidates.residual, source)
        end, divide, skip, start = self._compute_rates()
        survival = np.log((1 - end) / end)
        origin = -(np.log(start) + self._log_background)[candidates.target]
        gap_prior = np.log(skip * (1 - GAP_DECAY))[source] + (span - 2) * np.log(GAP_DECAY)
        move = self._moves.compute_log_likelihood(candidates, residual)
        move += origin + (survival + np.log1p(-divide))[source]
        move += np.where(span == 1, np.log1p(-skip)[source], gap_prior)
        division = self._divisions.compute_log_likelihood(candidates, residual)
        division += (
            (survival + np.log(divide))[source[first]] + origin[first] + origin[candidates.second]
        )
        self._overlap.add_log_odds(candidates, move, division)
        return move / TEMPERATURE, division / TEMPERATURE

    def _update_parameters(self, posterior: Posterior) -> None:
        detections, abrupt = self.detections, self._moves.abrupt_probability
        self._moves.update(posterior.move * (posterior.candidates.span == 1))
        self._divisions.update(posterior)
        self._overlap.update(posterior)
        self.history = history = compute_history(
            detections, posterior, abrupt, self._shifts, self._smoother
        )
        continues = detections.has_next - history.ends
        self._end.update(history.ends, detections.has_next)
        self._divide.update(history.divides, continues)
        self._skip.update(history.skips, continues - history.divides)
        self._start.update(history.starts, detections.step > 0)
