"""Pixel overlap between masks in consecutive frames, as evidence beyond their moments."""

from dataclasses import replace

import numpy as np

from napari_cellfate.common.jit import jit
from napari_cellfate.common.runner import Runner
from napari_cellfate.movie.calibration import Stack
from napari_cellfate.tracking.linker.detections import Detections, read_runs
from napari_cellfate.tracking.linker.hypotheses import Candidates, Posterior
from napari_cellfate.tracking.linker.regression import LogisticRegression, stack_covariates

MIN_LOG_ODDS = -3.0
"""Overlap is not evaluated for hypotheses below these log odds."""


@jit
def _intersect_runs(
    runs: np.ndarray,
    next_runs: np.ndarray,
    line_bounds: np.ndarray,
    shift: np.ndarray,
    link_bounds: np.ndarray,
    target: np.ndarray,
    overlap: np.ndarray,
    height: int,
) -> None:
    """Add to each link's `overlap`. The runs' first column holds detection rows, not labels."""
    next_stop = next_runs[:, 3] + next_runs[:, 4]
    for run in range(len(runs)):
        source = runs[run, 0]
        y = runs[run, 2] + shift[source, 1]
        line = (runs[run, 1] + shift[source, 0]) * height + y
        if not (0 <= y < height and 0 <= line < len(line_bounds) - 1):
            continue
        start = runs[run, 3] + shift[source, 2]
        stop, low, high = start + runs[run, 4], line_bounds[line], line_bounds[line + 1]
        for other in range(low + np.searchsorted(next_stop[low:high], start + 1), high):
            if next_runs[other, 3] >= stop:
                break
            for link in range(link_bounds[source], link_bounds[source + 1]):
                if target[link] == next_runs[other, 0]:
                    overlap[link] += min(stop, next_stop[other]) - max(start, next_runs[other, 3])


class OverlapModel:
    """The log odds that overlap adds to a hypothesis, given what the moments already say.

    It is the difference between two logistic regressions of the posterior, with and without it.
    """

    def __init__(self, detections: Detections) -> None:
        self._detections = detections
        self.coverage = np.zeros(detections.count)
        """The fraction of each displaced mask that masks of the next frame cover."""
        self._regressions = [(LogisticRegression(0.1), LogisticRegression(0.1)) for _ in range(2)]
        self._rows: list[np.ndarray] = []
        self._is_fitted = False

    def measure_overlaps(self, masks: Stack, candidates: Candidates, runner: Runner) -> Candidates:
        """Return `candidates` with their `overlap`, reading one frame of `masks` at a time."""
        detections, source, target = self._detections, candidates.source, candidates.target
        shift = np.zeros((detections.count, 3), np.int64)
        shift[:, -detections.ndim :] = np.rint(candidates.flow / detections.pixel)
        link_bounds = np.searchsorted(source, np.arange(detections.count + 1))
        overlap, previous, height = np.zeros(len(source)), None, masks.shape[-2]
        lines = np.arange(np.prod(masks.shape[:-1]) + 1)
        for frame, rows in zip(detections.frames, detections.list_frame_rows(), strict=True):
            runner.check()
            runs = read_runs(masks, frame)
            runs[:, 0] = rows.start + np.searchsorted(detections.table.label[rows], runs[:, 0])
            if previous is not None:
                line_bounds = np.searchsorted(runs[:, 1] * height + runs[:, 2], lines)
                _intersect_runs(
                    previous, runs, line_bounds, shift, link_bounds, target, overlap, height
                )
            previous = runs
        self.coverage = np.bincount(source, overlap, detections.count) / detections.table.size
        return replace(candidates, overlap=overlap)

    def add_log_odds(self, candidates: Candidates, move: np.ndarray, division: np.ndarray) -> None:
        """Add the evidence of overlap to the log odds `move` and `division`, in place."""
        if candidates.overlap is None:
            return
        size, first, second = self._detections.table.size, candidates.first, candidates.second
        of_source, of_target = (
            candidates.overlap / size[rows] for rows in (candidates.source, candidates.target)
        )
        fractions = [
            (of_source, of_target),
            (of_source[first] + of_source[second], np.minimum(of_target[first], of_target[second])),
        ]
        self._rows = [
            np.flatnonzero((candidates.span == 1) & (move > MIN_LOG_ODDS)),
            np.flatnonzero(division > MIN_LOG_ODDS),
        ]
        for log_odds, rows, columns, (full, reduced) in zip(
            (move, division), self._rows, fractions, self._regressions, strict=True
        ):
            # The factors bring the covariates to the scale of the regressions' prior.
            covariates = stack_covariates(
                rows.shape, 1.0, log_odds[rows] / 5, *(5 * each[rows] for each in columns)
            )
            log_odds[rows] += full.compute_logit(covariates) - reduced.compute_logit(
                covariates[:, :2].copy()
            )

    def update(self, posterior: Posterior) -> None:
        """Refit to the hypotheses last evaluated."""
        probabilities = (posterior.move, posterior.division)
        for rows, probability, pair in zip(
            self._rows, probabilities, self._regressions, strict=False
        ):
            for regression in pair:
                regression.update(probability[rows], 1.0, 3 if self._is_fitted else 12)
        self._is_fitted = bool(self._rows)
