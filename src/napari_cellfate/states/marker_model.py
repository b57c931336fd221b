"""The bleaching correction, levels and noise of a marker, estimated from one or more movies."""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_ndtr

from napari_cellfate.states.bleaching import Baseline, DecayCurve, fit_baseline, is_bleaching
from napari_cellfate.states.levels import estimate_robust_sd, find_levels
from napari_cellfate.states.sampling import MarkerSample
from napari_cellfate.states.settings import StateSettings

HYSTERESIS_TO_NOISE = 3.0
DYNAMIC_TO_NOISE = 2.5
"""A marker is dynamic if its standard deviation within cells is this multiple of the noise."""
FALSE_ONSETS_PER_CELL = 0.001
DURATION_RANGE = 2, 6
"""The bounds of the suggested minimum duration, in measured frames."""


@dataclass(frozen=True)
class MarkerModel:
    """What the data determine about a marker. Levels are in its units, after any correction."""

    baseline: Baseline
    corrected: bool
    """Whether the curve of `baseline` is divided out."""
    sign: int
    """1 if on is above the threshold, -1 if it is below."""
    threshold: float
    """The suggested threshold."""
    resting: float
    resting_sd: float
    bimodal: bool
    noise: float
    """The standard deviation of one reading, from the differences between consecutive ones."""
    readings_per_cell: float

    def correct_values(self, values: np.ndarray, time: np.ndarray) -> np.ndarray:
        return values / self.baseline.curve.compute_remaining(time) if self.corrected else values

    def suggest_hysteresis(self, threshold: float) -> float:
        return min(HYSTERESIS_TO_NOISE * self.noise, self._compute_margin(threshold) / 2)

    def suggest_duration(self, threshold: float) -> int:
        """Return the shortest run past `threshold` that a resting cell's noise rarely produces."""
        margin = self._compute_margin(threshold)
        if not margin or not self.noise:
            return DURATION_RANGE[0]
        sd = max(self.noise, self.resting_sd if self.bimodal else 0.0)
        duration = np.log(FALSE_ONSETS_PER_CELL / self.readings_per_cell) / log_ndtr(-margin / sd)
        return int(np.clip(np.ceil(duration), *DURATION_RANGE))

    def _compute_margin(self, threshold: float) -> float:
        return max(self.sign * (threshold - self.resting), 0.0)


def fit_marker_model(
    sample: MarkerSample, settings: StateSettings, baseline: Baseline | None = None
) -> MarkerModel:
    """Estimate the model from `sample`. A given `baseline` is accepted without a test."""
    readings = sample.readings
    if baseline is None:
        dynamic = estimate_variation(readings, DecayCurve())[1]
        baseline = fit_baseline(readings["value"], readings["time"], dynamic, settings.falling)
        if not is_bleaching(baseline, readings, dynamic, settings.falling):
            baseline = baseline.with_constant_curve()
    corrected = settings.bleaching and baseline.fade > 0
    curve, sign = baseline.curve if corrected else DecayCurve(), -1 if settings.falling else 1
    noise, dynamic = estimate_variation(readings, curve)
    values = readings["value"] / curve.compute_remaining(readings["time"])
    levels = find_levels(sign * values, dynamic)
    return MarkerModel(
        baseline,
        corrected,
        sign,
        sign * levels.threshold,
        sign * levels.resting,
        levels.resting_sd,
        levels.bimodal,
        noise,
        sample.reading_count / sample.cell_count,
    )


def estimate_variation(readings: np.ndarray, curve: DecayCurve) -> tuple[float, bool]:
    """Return the noise of the readings divided by `curve`, and whether the marker is dynamic."""
    values, previous, paired = (
        readings[f"{prefix}value"] / curve.compute_remaining(readings[f"{prefix}time"])
        for prefix in ("", "previous_", "paired_")
    )
    noise = estimate_robust_sd((values - previous)[np.isfinite(previous)]) / np.sqrt(2)
    within_cell_sd = np.sqrt(np.mean((values - paired) ** 2) / 2)
    return float(noise), bool(within_cell_sd > DYNAMIC_TO_NOISE * noise)
