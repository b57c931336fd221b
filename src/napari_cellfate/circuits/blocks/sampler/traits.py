"""The likelihood of a cell's own measurements given its type: Gaussian traits and synapse depths.

A row of statistics has 1, x and x² for each trait (zeros where it is missing), and then the cell's
synapses in each depth stratum. A `prior` has κ, ν and σ² of each standardised trait's
normal-inverse-χ² prior, and last the weight of each stratum in the Dirichlet prior on a profile.
"""

import math
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import ndtri

from napari_cellfate.circuits.blocks.sampler.compilation import compile_borrowing_callee
from napari_cellfate.circuits.blocks.sampler.grid_gibbs import GridParameter
from napari_cellfate.circuits.graph.circuit import Circuit
from napari_cellfate.common.jit import jit

STRATA = 24
RIDGE = 0.02
"""The fraction added to each pooled within-type variance before traits are decorrelated."""


def standardise_traits(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Scale each column of `values` to mean 0 and variance 1, and drop the constant ones.

    Tied values are spread over their rounding interval: a Gaussian would otherwise have an
    unbounded likelihood for a type that consists of one value.
    """
    columns = [np.empty((len(values), 0))]
    for column in values.T:
        distinct = np.unique(column[~np.isnan(column)])
        if len(distinct) > 1:
            column = column + np.median(np.diff(distinct)) * rng.uniform(-0.5, 0.5, len(column))
            columns.append(np.round((column - np.nanmean(column)) / np.nanstd(column), 6))
    return np.column_stack(columns)


def compute_normal_scores(degrees: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Convert the (directions, cells) `degrees` to (cells, directions) standard normal quantiles.

    One type then fits them exactly, so they help to assign cells but cannot create types.
    """
    ranks = [np.argsort(np.lexsort((rng.random(len(row)), row.round(4)))) for row in degrees]
    scores = ndtri((np.transpose(ranks) + 0.5) / degrees.shape[1])
    return np.where(degrees.any(axis=0)[:, None], scores, np.nan)


def count_synapse_profiles(circuit: Circuit, max_weight: float) -> np.ndarray:
    """Return each cell's synapses by depth stratum, scaled to a total of at most `max_weight`."""
    if circuit.synapses is None or circuit.synapses.empty:
        return np.empty((len(circuit), 0))
    rank = circuit.synapses["depth"].rank(method="min").to_numpy(np.int64) - 1
    index = circuit.synapses["cell"].to_numpy() * STRATA + rank * STRATA // len(rank)
    profile = np.bincount(index, minlength=len(circuit) * STRATA).reshape(-1, STRATA)
    # One cell's synapses lie on one arbour, so they are far from independent.
    return profile * np.minimum(1, max_weight / profile.sum(axis=1, keepdims=True).clip(1))


def build_statistics(traits: np.ndarray, profiles: np.ndarray) -> np.ndarray:
    """Return each cell's row of sufficient statistics."""
    powers = np.where(np.isnan(traits)[..., None], 0, traits[..., None] ** np.arange(3))
    return np.column_stack((powers.reshape(len(traits), -1), profiles))


def decorrelate_traits(traits: np.ndarray, types: np.ndarray) -> np.ndarray:
    """Replace each trait by its residual on the earlier ones, regressed within `types`.

    The likelihood treats traits as independent within a type, and would split a type along any
    correlation. The transformation has a unit Jacobian, so scores remain comparable.
    """
    means = pd.DataFrame(traits).groupby(types).transform("mean").fillna(0).to_numpy()
    deviations = np.nan_to_num(traits - means)
    covariance = deviations.T @ deviations
    factor = np.linalg.cholesky(covariance + np.diag(RIDGE * covariance.diagonal() + 1e-6))
    residuals = np.linalg.solve(factor / factor.diagonal(), (means + deviations).T).T
    return np.where(np.isnan(traits), np.nan, residuals)


class TraitPrior:
    """The hyperparameters of the traits, each on a grid."""

    def __init__(self, trait_count: int) -> None:
        ranges = [(1e-4, 1, 16, 0.1), (1, 4, 3, 2), (1e-4, 1, 24, 0.1)] * trait_count
        self._parameters = [GridParameter.from_range(*r) for r in [*ranges, (0.02, 20, 16, 0.5)]]

    @property
    def values(self) -> np.ndarray:
        return np.array([parameter.value for parameter in self._parameters])

    def sample_values(self, sums: np.ndarray, rng: np.random.Generator) -> None:
        """Take one Gibbs step for each hyperparameter, given each type's summed statistics."""

        def evaluate_density(
            columns: np.ndarray, prior: np.ndarray, at: int, value: float
        ) -> float:
            prior[at] = value
            return compute_trait_evidence(columns, prior)

        last = len(self._parameters) - 1
        for first in range(0, last + 1, 3):
            columns = np.ascontiguousarray(sums[:, first : first + 3 if first < last else None])
            parameters = self._parameters[first : first + 3]
            prior = np.array([parameter.value for parameter in parameters] + [1.0] * (first < last))
            for at, parameter in enumerate(parameters if columns.size else []):
                parameter.sample_value(partial(evaluate_density, columns, prior, at), rng)
                prior[at] = parameter.value


@compile_borrowing_callee
def _compute_posterior(
    sums: np.ndarray, prior: np.ndarray, first: int
) -> tuple[float, float, float, float]:
    """Return the posterior κ, mean, ν and ν σ² of the trait whose columns start at `first`."""
    kappa, total = prior[first] + sums[first], sums[first + 1]
    scatter = prior[first + 1] * prior[first + 2] + max(sums[first + 2] - total**2 / kappa, 0.0)
    return kappa, total / kappa, prior[first + 1] + sums[first], scatter


@jit
def compute_trait_evidence(sums: np.ndarray, prior: np.ndarray) -> float:
    """Return the log marginal likelihood of the types whose statistics are the rows of `sums`."""
    total, profile_start = 0.0, len(prior) - 1
    for row in sums:
        for first in range(0, profile_start, 3):
            kappa, _, nu, scatter = _compute_posterior(row, prior, first)
            prior_nu = prior[first + 1]
            total += math.lgamma(nu / 2) - math.lgamma(prior_nu / 2)
            total += (prior_nu * math.log(prior_nu * prior[first + 2]) - nu * math.log(scatter)) / 2
            total += (math.log(prior[first] / kappa) - row[first] * math.log(math.pi)) / 2
        synapse_count, weight = 0.0, (len(row) - profile_start) * prior[-1]
        for count in row[profile_start:]:
            total += math.lgamma(count + prior[-1]) - math.lgamma(prior[-1])
            synapse_count += count
        if weight:
            total += math.lgamma(weight) - math.lgamma(weight + synapse_count)
    return total


@compile_borrowing_callee
def fill_trait_table(
    table: np.ndarray, sums: np.ndarray, prior: np.ndarray, sample: bool, rng: np.random.Generator
) -> None:
    """Write to `table` the log likelihood per unit of each statistic, in a type with these `sums`.

    If `sample`, the type's parameters are drawn from their posterior, and otherwise predictive.
    """
    profile_start = len(prior) - 1
    for first in range(0, profile_start, 3):
        kappa, mean, nu, scatter = _compute_posterior(sums, prior, first)
        variance = scatter / nu * (1 + 1 / kappa)
        if sample:
            variance = scatter / (2 * rng.standard_gamma(nu / 2))
            mean += math.sqrt(variance / kappa) * rng.standard_normal()
        table[first] = -(math.log(variance) + mean * mean / variance) / 2
        table[first + 1], table[first + 2] = mean / variance, -0.5 / variance
    total = 0.0
    for stratum in range(profile_start, len(sums)):
        weight = sums[stratum] + prior[-1]
        table[stratum] = rng.standard_gamma(weight) + 1e-300 if sample else weight
        total += table[stratum]
    for stratum in range(profile_start, len(sums)):
        table[stratum] = math.log(table[stratum] / total)


@jit
def build_trait_table(
    sums: np.ndarray, prior: np.ndarray, sample: bool, rng: np.random.Generator
) -> np.ndarray:
    """Return the (statistics, types) result of `fill_trait_table` for each row of `sums`."""
    table = np.empty(sums.shape)
    for row in range(len(sums)):
        fill_trait_table(table[row], sums[row], prior, sample, rng)
    return table.T.copy()
