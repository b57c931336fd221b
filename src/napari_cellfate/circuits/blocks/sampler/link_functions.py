"""How a relation's links depend on distance: the likelihoods, their parameters and their priors.

A pair at distance d has the mean `floor + (top - floor) / (1 + exp((d - reach) / width))`. Two of
these four belong to each pair of types and take their values on a grid; the others are shared. A
shared width grows with the reach, by a `widening` that may be close to zero.

Given enough links, any misfit of the curves is absorbed by spurious types. Two more
hyperparameters prevent that: each point of the grid may shift between its neighbours, and each bin
has a correction that all pairs of types share.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.special import betainc, expit, gammainc, gammaln, logit

from napari_cellfate.circuits.blocks.sampler.grid_gibbs import GridParameter, sample_log_weights

COUNT_LIKELIHOODS = ("degree-corrected", "poisson", "quasi-poisson", "negative-binomial")
REACHES, LEVELS, LEVELS_WITHOUT_DISTANCE = 14, 20, 48
MAX_PROBABILITY = 0.995
PRIOR_SHAPES = np.geomspace(0.05, 6.4, 8)
MIN_MASS = 1e-9
INFINITE_REACH = 1e9
"""A reach beyond which no pair lies, for the model without distance."""
CORRECTION_SCALE, MAX_CORRECTION = 0.1, 8
"""Of the Cauchy prior on each bin's correction to the log odds, or to the log rate."""


@dataclass(frozen=True, eq=False)
class Axis:
    """A parameter of each pair of types, with its prior under each value of its hyperparameters."""

    name: str
    values: np.ndarray
    log_priors: np.ndarray

    @classmethod
    def with_exponential_prior(cls, name: str, values: np.ndarray) -> Axis:
        means = np.geomspace(values[len(values) // 4], values[-1], 16)[:, None]
        return cls._from_cdf(name, values, -np.expm1(-_compute_midpoints(values) / means))

    @classmethod
    def with_level_prior(cls, values: np.ndarray, counts: bool) -> Axis:
        """Build the axis `top`, with a gamma prior if `counts` and otherwise a beta prior."""
        grid = np.meshgrid(PRIOR_SHAPES, np.geomspace(values[2], 0.9 * values[-1], 17))
        shape, mean = (part.reshape(-1, 1) for part in grid)
        if counts:
            return cls._from_cdf(
                "top", values, gammainc(shape, shape * _compute_midpoints(values) / mean)
            )
        return cls._from_cdf(
            "top", values, betainc(shape, shape * (1 - mean) / mean, _compute_midpoints(values))
        )

    @classmethod
    def _from_cdf(cls, name: str, values: np.ndarray, cdf: np.ndarray) -> Axis:
        mass = np.diff(cdf, prepend=0, append=1).clip(MIN_MASS)
        return cls(name, values, np.log(mass / mass.sum(axis=1, keepdims=True)))

    def interpolate_values(self, indices: np.ndarray) -> np.ndarray:
        """Return the values at fractional `indices`, as a column."""
        return np.interp(indices, np.arange(len(self.values)), self.values)[:, None]


def _compute_midpoints(values: np.ndarray) -> np.ndarray:
    return (values[1:] + values[:-1]) / 2


def compute_link_mean(
    distance: np.ndarray,
    *,
    reach: Any,
    width: Any,
    top: Any,
    floor: Any,
    widening: float = 0,
    **_: Any,
) -> np.ndarray:
    """Return the link probability, or the expected count, per unit of exposure at `distance`."""
    return floor + (top - floor) * expit(
        (reach - distance) / (width + widening * np.maximum(reach, 0))
    )


class Curves:
    """One relation's family of curves. Every grid comes from the data's own distances and rates."""

    def __init__(
        self,
        likelihood: str,
        centres: np.ndarray,
        totals: np.ndarray,
        counts: np.ndarray,
        exposures: np.ndarray,
    ) -> None:
        """`totals` has the pairs and links by bin; `counts` and `exposures` describe each link."""
        self.likelihood, self.centres = likelihood, centres
        pairs, links = totals.reshape(2, -1)
        density = (links.sum() + 0.5) / (pairs.sum() + 1)
        peak = max(density, float(np.max(links / (pairs + 1))))
        levels = LEVELS if len(centres) > 1 else LEVELS_WITHOUT_DISTANCE
        if likelihood == "degree-corrected":
            tops = np.geomspace(peak / 100, min(1000 * peak, 10 + 20 * peak), levels)
        elif likelihood in COUNT_LIKELIHOODS:
            highest = np.quantile(np.r_[counts / exposures, 0], 0.99) + 4 * peak
            tops = np.geomspace(peak / 50, highest, levels)
        else:
            highest = min(MAX_PROBABILITY, 300 * peak)
            tops = expit(np.linspace(logit(peak / 50), logit(highest), levels))

        self.shared: dict[str, GridParameter] = {}
        self.fixed: dict[str, float] = {}
        if likelihood == "negative-binomial":
            self._links, self._repeats = np.unique([counts, exposures], axis=1, return_counts=True)
            self.shared["shape"] = GridParameter.from_range(
                1e-4, 100, 100, 10 / np.r_[exposures, 1].mean()
            )
        second = Axis.with_level_prior(tops, likelihood in COUNT_LIKELIHOODS)
        if len(centres) == 1:
            self.fixed = {"width": 1.0, "floor": 0.0}
            first = Axis("reach", np.array([INFINITE_REACH]), np.zeros((1, 1)))
        else:
            within = np.linspace(0, len(centres) - 1.5, REACHES - 2)
            reaches = np.interp(within, range(len(centres)), centres)
            first = Axis.with_exponential_prior(
                "reach", np.r_[-centres[1], reaches, 2 * centres[-1]]
            )
            widths = centres[1] / 16, centres[-1]
            self.shared["floor"] = GridParameter.from_range(
                density / 1000, min(density, 0.5), 40, density / 100
            )
            if likelihood == "logistic":
                finer = np.interp(np.arange(0, levels - 0.9, 0.25), range(levels), tops)
                self.shared["top"] = GridParameter(finer, 3 * levels)
                second = Axis.with_exponential_prior("width", np.geomspace(*widths, levels))
            else:
                typical = max(float(np.average(centres, weights=links + 1e-9)), centres[1])
                self.shared["width"] = GridParameter.from_range(*widths, 100, typical / 8)
                self.shared["widening"] = GridParameter.from_range(0.005, 1, 80, 0.1)
        self.axes = first, second
        self.priors = [len(axis.log_priors) // 2 for axis in self.axes]
        self.grid_indices = np.indices([len(axis.values) for axis in self.axes]).reshape(2, -1)
        self.shifts = np.zeros(self.grid_indices.shape)
        """Of each point along each axis, in steps of the grid; their prior is uniform on ±1."""
        self.corrections = np.zeros(len(centres))

    def get_parameters(
        self, points: Any = slice(None), shifts: np.ndarray | None = None
    ) -> dict[str, Any]:
        """Return the curve parameters, by name, at these `points` of the grid."""
        indices = (self.grid_indices + (self.shifts if shifts is None else shifts))[:, points]
        block_parameters = {
            axis.name: axis.interpolate_values(index)
            for axis, index in zip(self.axes, indices, strict=True)
        }
        shared = {name: gridded.value for name, gridded in self.shared.items()}
        return {**self.fixed, **block_parameters, **shared, "corrections": self.corrections}

    def compute_means(self, parameters: dict[str, Any]) -> np.ndarray:
        """Return the mean of each (point, bin)."""
        uncorrected = compute_link_mean(self.centres, **parameters)
        corrected = uncorrected * np.exp(parameters["corrections"])
        return (
            corrected
            if self.likelihood in COUNT_LIKELIHOODS
            else corrected / (1 - uncorrected + corrected)
        )

    def compute_log_prior(self) -> np.ndarray:
        """Return the log prior probability of each grid point."""
        first, second = self.axes
        return np.add.outer(
            first.log_priors[self.priors[0]], second.log_priors[self.priors[1]]
        ).ravel()

    def compute_log_likelihood(self, parameters: dict[str, Any]) -> np.ndarray:
        """Return the (points, features) log likelihood per pair, then per link, in each bin."""
        mean = self.compute_means(parameters)
        if self.likelihood in ("degree-corrected", "poisson", "quasi-poisson"):
            pair, link = -mean, np.log(mean)
        elif self.likelihood == "negative-binomial":
            shape = parameters["shape"]
            pair, link = -shape * np.log1p(mean / shape), -np.log1p(shape / mean)
        else:
            pair = np.log1p(-mean)
            link = np.log(mean) - pair
        return np.concatenate((pair, link), axis=1)

    def compute_constant(self, parameters: dict[str, Any]) -> float:
        """Return the log likelihood terms that depend on `parameters` but not on the types."""
        if self.likelihood != "negative-binomial":
            return 0.0
        count, shape = self._links[0], self._links[1] * parameters["shape"]
        return float(self._repeats @ (gammaln(count + shape) - gammaln(shape) - gammaln(count + 1)))

    def compute_score(self) -> float:
        """Return the hyperparameters' terms of the log posterior."""
        return self.compute_constant(self.get_parameters()) + float(
            _compute_log_cauchy(self.corrections).sum()
        )

    def update_priors(self, blocks: np.ndarray, rng: np.random.Generator) -> None:
        """Draw each axis's prior, given the number of blocks at each point."""
        for index, (axis, indices) in enumerate(zip(self.axes, self.grid_indices, strict=True)):
            self.priors[index] = sample_log_weights(
                axis.log_priors @ np.bincount(indices, blocks), rng
            )

    def update_shared(
        self, blocks: np.ndarray, counts: np.ndarray, temperature: float, rng: np.random.Generator
    ) -> None:
        """Draw the shared parameters, given each point's blocks and their summed counts."""
        points, bin_count = np.flatnonzero(blocks), len(self.centres)
        used, links = counts[points] / temperature, counts[:, bin_count:].clip(0) / temperature

        def evaluate_shifts(shifts: np.ndarray) -> np.ndarray:
            fit = np.zeros(len(blocks))
            fit[points] = (
                self.compute_log_likelihood(self.get_parameters(points, shifts)) * used
            ).sum(axis=1)
            return np.where((np.abs(shifts) <= 1).all(axis=0), fit, -np.inf)

        def evaluate_corrections(corrections: np.ndarray) -> np.ndarray:
            terms = self.compute_log_likelihood(parameters | {"corrections": corrections}) * used
            return terms.reshape(-1, bin_count).sum(axis=0) + _compute_log_cauchy(corrections)

        def evaluate_shared(name: str, value: float) -> float:
            changed = parameters | {name: value}
            return (
                np.vdot(self.compute_log_likelihood(changed), used)
                + self.compute_constant(changed) / temperature
            )

        self.shifts = np.where(blocks > 0, self.shifts, rng.uniform(-1, 1, self.shifts.shape))
        self.shifts = _sample_metropolis(
            self.shifts, evaluate_shifts, 4 / np.sqrt(16 + links.sum(axis=1)), rng
        )
        parameters = self.get_parameters(points)
        if bin_count > 1:
            steps = 2 / np.sqrt(16 + links.sum(axis=0))
            parameters["corrections"] = self.corrections = _sample_metropolis(
                self.corrections, evaluate_corrections, steps, rng
            )
        for name, gridded in self.shared.items():
            gridded.sample_value(partial(evaluate_shared, name), rng)
            parameters[name] = gridded.value


def _compute_log_cauchy(corrections: np.ndarray) -> np.ndarray:
    inside = np.abs(corrections) < MAX_CORRECTION
    return np.where(inside, -np.log1p((corrections / CORRECTION_SCALE) ** 2), -np.inf)


def _sample_metropolis(
    values: np.ndarray,
    log_density: Callable[[np.ndarray], np.ndarray],
    steps: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Take Metropolis steps of three sizes for conditionally independent `values`."""
    current = log_density(values)
    for size in (3.0, 1.0, 0.5):
        proposal = values + size * steps * rng.standard_normal(values.shape)
        density = log_density(proposal)
        accepted = density - current > -rng.standard_exponential(len(current))
        values, current = np.where(accepted, proposal, values), np.where(accepted, density, current)
    return values
