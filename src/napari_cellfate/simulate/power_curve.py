"""The power of a study as a function of its size, from the test scores of simulated studies.

A score tells more than whether it passed its threshold, so this needs far fewer studies than
counting the successes at each size. A score grows as the square root of the number of movies.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri, stdtrit

MARGIN_OFFSET = 4.0
"""A margin plus this is proportional to √movies: it is the threshold of strong evidence, plus about
0.7 for the search over radii."""
PRIOR_DEGREES_OF_FREEDOM = 10
"""The weight of the theoretical variance of a score, 1, against the observed variance."""


@dataclass(frozen=True)
class PowerCurve:
    """The margin of a study of m movies is normal, with the mean `slope` √m − `MARGIN_OFFSET`."""

    slope: float
    slope_margin: float
    """The half-width of the 95% interval of `slope`."""
    sd: float

    @classmethod
    def from_margins(cls, movie_counts: np.ndarray, margins: np.ndarray) -> PowerCurve:
        """Fit the `Evidence.margin` of each study by least squares."""
        roots, scores = np.sqrt(movie_counts), margins + MARGIN_OFFSET
        slope = max(float(roots @ scores / movie_counts.sum()), 1e-6)
        degrees_of_freedom = len(scores) - 1 + PRIOR_DEGREES_OF_FREEDOM
        squares = ((scores - slope * roots) ** 2).sum() + PRIOR_DEGREES_OF_FREEDOM
        sd = float(np.sqrt(squares / degrees_of_freedom))
        error = sd / np.sqrt(movie_counts.sum())
        return cls(slope, float(stdtrit(degrees_of_freedom, 0.975) * error), sd)

    @property
    def _slopes(self) -> np.ndarray:
        return np.maximum(self.slope + self.slope_margin * np.array([0, -1, 1]), 1e-6)

    def estimate_power(self, movie_count: int) -> np.ndarray:
        """Return the power of `movie_count` movies, and the two ends of its 95% interval."""
        return np.asarray(ndtr((self._slopes * np.sqrt(movie_count) - MARGIN_OFFSET) / self.sd))

    def estimate_movie_count(self, power: float) -> list[int]:
        """Return the fewest movies that reach `power`, and the two ends of their 95% interval."""
        required_score = max(MARGIN_OFFSET + self.sd * ndtri(power), 1e-6)
        return [int(np.ceil((required_score / slope) ** 2)) for slope in self._slopes[[0, 2, 1]]]
