"""Predictors of a cell's displacement: the stage's drift and the motion of the other cells."""

import numpy as np
from scipy import fft
from scipy.sparse import csr_array

from napari_cellfate.common.jit import jit
from napari_cellfate.tracking.linker.detections import Detections

VOTE_TOLERANCE = 0.5
VOTE_SHARPNESS = 3.0
VOTER_COUNT = 12
VOTE_CANDIDATES = 5
MIN_CELLS_FOR_DRIFT = 8
MAX_GRID_SIZE = 2**18
MAX_MISMATCH_RATIO = 0.85
"""A shift is accepted if it reduces the mismatch between the frames to this fraction."""
BANDWIDTH_RANKS = (1, 5, 15)
"""Each smoothing kernel is as wide as the distance to the neighbour of this rank."""


def _compute_mismatch(detections: Detections, step: int, shift: np.ndarray) -> float:
    """Return the median distance, in position, size and shape, to the best match in `step` + 1."""
    rows = np.arange(*detections.bounds[step : step + 2])
    moved = detections.position[rows] + shift
    nearest = detections.find_nearest(moved, detections.step[rows] + 1, 3)
    cost = ((detections.position[nearest] - moved[:, None]) ** 2).sum(axis=2)
    cost += (detections.log_size[nearest] - detections.log_size[rows, None]) ** 2
    cost += ((detections.shape[nearest] - detections.shape[rows, None]) ** 2).sum(axis=2)
    return float(np.sqrt(np.median(cost.min(axis=1))))


def estimate_shifts(detections: Detections) -> np.ndarray:
    """Return the (steps, ndim) shift to the next frame, from the centroids' cross-correlation.

    The shift is 0 where no peak stands out. The flow's regression finds the small shifts.
    """
    shifts = np.zeros((len(detections.frames), detections.ndim))
    counts = np.diff(detections.bounds)
    if np.median(counts) < MIN_CELLS_FOR_DRIFT:
        return shifts
    spacing = np.median(detections.neighbour_distance[:, 1])
    padded = 1.3 * detections.extent
    bin_width = max(spacing / 4, (padded.prod() / MAX_GRID_SIZE) ** (1 / detections.ndim))
    shape = [fft.next_fast_len(int(side / bin_width) + 2, real=True) for side in padded]
    lags = np.stack(np.meshgrid(*(fft.fftfreq(n, 1 / n) for n in shape), indexing="ij"), axis=-1)
    squared = (lags**2).sum(axis=-1)
    narrow, wide = np.exp(-squared / 2), np.exp(-squared / 18)
    band_pass = fft.rfftn(narrow / narrow.sum() - wide / wide.sum())
    lags, previous = lags.reshape(-1, detections.ndim), None
    for step, rows in enumerate(detections.list_frame_rows()):
        bins = np.ravel_multi_index(
            tuple((detections.position[rows] / bin_width).astype(int).T), shape
        )
        spectrum = fft.rfftn(np.bincount(bins, minlength=len(lags)).reshape(shape))
        if previous is not None and min(counts[step - 1 : step + 1]) >= MIN_CELLS_FOR_DRIFT:
            correlation = fft.irfftn(spectrum * previous.conj() * band_pass, shape)
            peak = int(correlation.argmax())
            if squared.flat[peak] > 2:
                shift = lags[peak] * bin_width
                mismatch = [
                    _compute_mismatch(detections, step - 1, each) for each in (shift, 0 * shift)
                ]
                shifts[step - 1] = shift * (mismatch[0] < MAX_MISMATCH_RATIO * mismatch[1])
        previous = spectrum
    return shifts


@jit
def _vote_displacements(
    displacement: np.ndarray, similarity: np.ndarray, neighbours: np.ndarray, tolerance: float
) -> np.ndarray:
    """Score each (detection, candidate) by how well its neighbours find the same displacement."""
    votes = similarity.copy()
    for row in range(len(votes)):
        for candidate in range(votes.shape[1]):
            for neighbour in neighbours[row]:
                best = 0.0
                for other in range(votes.shape[1] if neighbour >= 0 else 0):
                    distance = 0.0
                    for axis in range(displacement.shape[2]):
                        distance += (
                            displacement[row, candidate, axis]
                            - displacement[neighbour, other, axis]
                        ) ** 2
                    best = max(best, similarity[neighbour, other] / (1 + distance / tolerance**2))
                votes[row, candidate] += best
    return votes


def estimate_local_displacements(detections: Detections, shifts: np.ndarray) -> np.ndarray:
    """Return each detection's displacement beyond `shifts`, by a vote among its neighbours.

    This starts the flow in the right basin where cells move by more than half their spacing.
    """
    moved = detections.position + shifts[detections.step]
    nearest = detections.find_nearest(moved, detections.step + 1, VOTE_CANDIDATES)
    displacement = (detections.position[nearest] - moved[:, None]) * (nearest >= 0)[..., None]
    mismatch = (detections.log_size[nearest] - detections.log_size[:, None]) ** 2
    mismatch += ((detections.shape[nearest] - detections.shape[:, None]) ** 2).sum(axis=2)
    similarity = (nearest >= 0) / (1 + mismatch / (np.median(mismatch[nearest >= 0]) + 0.01))
    votes = _vote_displacements(
        displacement, similarity, detections.neighbours[:, :VOTER_COUNT].copy(), VOTE_TOLERANCE
    )
    weight = np.exp(VOTE_SHARPNESS * (votes - votes.max(axis=1, keepdims=True)))
    weight /= weight.sum(axis=1, keepdims=True)
    return np.einsum("nk,nka->na", weight, displacement)


class FlowSmoother:
    """Leave-one-out predictions of each detection's displacement from the others in its frame."""

    def __init__(self, detections: Detections) -> None:
        self._detections = detections
        distance, neighbours = detections.neighbour_distance, detections.neighbours
        row_starts = np.arange(detections.count + 1) * neighbours.shape[1]
        self._kernels = []
        for rank in BANDWIDTH_RANKS:
            finite = distance[np.isfinite(distance[:, rank]), rank]
            weights = np.exp(-((distance / (np.median(finite) if len(finite) else 1.0)) ** 2))
            entries = weights.ravel(), np.maximum(neighbours, 0).ravel(), row_starts
            self._kernels.append(csr_array(entries, shape=(detections.count,) * 2))
        centred = detections.position - self._average_frames(detections.position)
        self._affine = np.column_stack([np.ones(detections.count), centred / centred.std().clip(1)])

    def _sum_frames(self, values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, self._detections.bounds[:-1])

    def _average_frames(self, values: np.ndarray) -> np.ndarray:
        detections = self._detections
        return (self._sum_frames(values) / np.diff(detections.bounds)[:, None])[detections.step]

    def average_neighbours(self, values: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """Return the weighted mean of the neighbours' `values`, shrunk towards 0."""
        kernel = self._kernels[-1]
        return kernel @ (values * weight) / (kernel @ weight + 1)

    def compute_push(self, expansion: np.ndarray) -> np.ndarray:
        """Return the displacement that the neighbours' changes of size `expansion` would cause."""
        kernel, position = self._kernels[0], self._detections.position
        return position * (kernel @ expansion)[:, None] - kernel @ (position * expansion[:, None])

    def predict_displacements(self, observed: np.ndarray, weight: np.ndarray) -> list[np.ndarray]:
        """Return the frame's mean, then what an affine map and each kernel add to it.

        `observed` is (detections, ndim), and `weight` the probability that it has a successor.
        """
        step, basis = self._detections.step, self._affine
        weighted, weight = observed * weight[:, None], weight[:, None]
        mean = (self._sum_frames(weighted)[step] - weighted) / (
            self._sum_frames(weight)[step] - weight + 1
        )
        gram = self._sum_frames((basis * weight)[:, :, None] * basis[:, None])
        projection = np.einsum(
            "nab,nb->na", np.linalg.inv(gram + np.eye(basis.shape[1]))[step], basis
        )
        moments = self._sum_frames(basis[:, :, None] * weighted[:, None])[step]
        leverage = np.einsum("na,na->n", projection, basis)[:, None] * weight
        affine = (np.einsum("na,nac->nc", projection, moments) - leverage * observed) / (
            1 - leverage
        )
        residual = weighted - weight * affine
        local = [kernel @ residual / (kernel @ weight + 0.3) for kernel in self._kernels]
        return [mean, affine - mean, *local]
