"""The building blocks of the hidden causes, against dense algebra and brute force."""

import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, optimize, sparse, stats

from napari_cellfate.hazard.hidden.coupling import factorise_components
from napari_cellfate.hazard.hidden.delay_tree import (
    RESET_PROBABILITY,
    RowTree,
    run_downward_pass,
    run_upward_pass,
)
from napari_cellfate.hazard.hidden.inherited_factor import InheritedFactor
from napari_cellfate.hazard.hidden.posterior import SegmentLikelihood, fit_posterior
from napari_cellfate.hazard.hidden.row_links import RowLinks
from napari_cellfate.hazard.hidden.spatial_field import Grid, SpatialField, choose_grids

SEEDS = st.integers(0, 2**32 - 1)


def build_field(rng, extents, count=40):
    bounds = [np.array([np.zeros(len(extent)), extent]) for extent in extents]
    grids = [Grid.from_bounds(each, 1.0) for each in bounds]
    return SpatialField(grids, [rng.random((count, len(e))) * e for e in extents], 1.0)


def build_tree(rng, count=40):
    mother = np.array([rng.integers(-1, cell) if cell else -1 for cell in range(15)])
    return InheritedFactor(mother, np.sort(rng.integers(15, size=count)))


@settings(max_examples=12, deadline=None, derandomize=True)
@given(SEEDS, st.sampled_from([None, [(5, 3)], [(0.1, 6), (3, 3)], [(2, 4, 3)], [(0.2, 2, 5)]]))
def test_factorisations_match_dense_algebra(seed, extents):
    rng = np.random.default_rng(seed)
    component = build_field(rng, extents) if extents else build_tree(rng)
    design = component.design.toarray()
    weights = rng.exponential(size=len(design))
    coefficients, log_determinant = component.compute_prior(rng.uniform((-1, 0.6), (0.5, 1.5)))
    prior = component.build_prior_precision(coefficients).toarray()
    covariance = np.linalg.inv(prior + design.T * weights @ design)
    actual = component.factorise_posterior(coefficients, weights)
    assert log_determinant == pytest.approx(np.linalg.slogdet(prior)[1])
    assert actual.log_determinant == pytest.approx(-np.linalg.slogdet(covariance)[1])
    np.testing.assert_allclose(actual.solve(np.eye(len(prior))), covariance, atol=1e-9)
    np.testing.assert_allclose(actual.variances, np.diag(design @ covariance @ design.T))
    np.testing.assert_allclose(actual.traces, [np.trace(m @ covariance) for m in component.basis])


def test_the_inherited_factor_has_the_stated_variance_and_correlation():
    factor = InheritedFactor(np.array([-1, 0, 0, 1]), np.arange(4))
    coefficients, _ = factor.compute_prior(np.array([np.log(0.5), np.arctanh(0.8)]))
    covariance = np.linalg.inv(factor.build_prior_precision(coefficients).toarray())
    generations_apart = np.array([[0, 1, 1, 2], [1, 0, 2, 1], [1, 2, 0, 3], [2, 1, 3, 0]])
    np.testing.assert_allclose(covariance, 0.25 * 0.8**generations_apart)


def test_interpolation_reproduces_a_plane():
    rng = np.random.default_rng(0)
    grid, positions = (
        Grid.from_bounds(np.array([[0, 0, 0], [2, 7, 4]]), 1.5),
        rng.random((30, 3)) * 2,
    )
    nodes, weights = grid.interpolate_positions(positions)
    values = grid.get_node_positions() @ [1, -2, 3]
    np.testing.assert_allclose((values[nodes] * weights).sum(axis=1), positions @ [1, -2, 3])


@pytest.mark.parametrize("ndim", [2, 3])
def test_the_cost_of_a_grid_is_linear_in_the_rows(ndim):
    def count_operations(row_count):
        bounds = np.array([[0] * ndim, [row_count ** (1 / ndim)] * ndim])
        (grid,) = choose_grids([bounds], 1.0, row_count / 50, row_count)
        return grid.node_count * grid.bandwidth**2

    assert all(count_operations(10**power) <= 120 * 10**power for power in (6, 7, 8))


@pytest.mark.parametrize("lineage_width", [0.1, 1.0])
def test_the_overlap_of_field_and_tree_is_charged_once(lineage_width):
    rng, mother = np.random.default_rng(0), np.r_[np.full(150, -1), np.repeat(np.arange(150), 2)]
    lineage = np.where(mother < 0, np.arange(450), mother)
    positions = 10 * rng.random((150, 2))[lineage] + rng.normal(0, lineage_width / 2, (450, 2))
    tree, weights = InheritedFactor(mother, np.arange(450)), rng.exponential(0.7, 450)
    grid = Grid.from_bounds(np.array([[0, 0], [10, 10]]), 1.0)
    field = SpatialField([grid], [positions], tree.compute_kin_distance(positions, weights))
    hyperparameters = {field: np.log([0.7, 3]), tree: np.log([0.7, 6])}
    design = np.hstack([c.design.toarray() for c in hyperparameters])
    priors = [c.build_prior_precision(c.compute_prior(h)[0]) for c, h in hyperparameters.items()]
    exact = np.linalg.slogdet(sparse.block_diag(priors).toarray() + design.T * weights @ design)[1]

    def sum_log_determinants(hyperparameters):
        return sum(
            f.log_determinant for f in factorise_components(hyperparameters, weights).values()
        )

    separate = sum(sum_log_determinants({c: h}) for c, h in hyperparameters.items())
    assert abs(sum_log_determinants(hyperparameters) - exact) < 0.2 * (separate - exact)


def build_likelihood(events, expected):
    x, rigid = np.zeros((len(events), 1), np.float32), np.eye(1)
    return SegmentLikelihood(events, expected, 0 * expected, x, rigid, rigid)


def test_the_bound_is_just_below_the_marginal_likelihood():
    events, expected, sd = np.array([0.0, 1, 2, 6]), np.array([1.0, 0.5, 2, 3]), 0.6
    exact = sum(
        np.log(
            integrate.quad(
                lambda u, n=n, e=e: np.exp(n * u - e * np.exp(u)) * stats.norm.pdf(u, 0, sd), -6, 6
            )[0]
        )
        for n, e in zip(events, expected, strict=True)
    )
    founders = InheritedFactor(np.full(4, -1), np.arange(4))
    likelihood, hyperparameters = build_likelihood(events, expected), np.array([np.log(sd), 1])
    posterior = fit_posterior(likelihood, {founders: hyperparameters})
    posterior = fit_posterior(likelihood, posterior.hyperparameters, posterior)
    assert exact - 0.02 < posterior.bound < exact


def test_the_gradient_matches_differences_of_the_bound():
    rng = np.random.default_rng(1)
    components = build_field(rng, [(5, 4)]), build_tree(rng)
    likelihood = build_likelihood(rng.poisson(1.5, 40) * 1.0, np.full(40, 1.5))

    def converge_posterior(values):
        posterior = None
        for _ in range(12):
            hyperparameters = dict(zip(components, values.reshape(2, 2), strict=True))
            posterior = fit_posterior(likelihood, hyperparameters, posterior)
        return posterior

    at = np.array([-0.5, 0.8, -0.7, 1.2])
    expected = optimize.approx_fprime(at, lambda values: converge_posterior(values).bound, 1e-5)
    actual = np.concatenate([converge_posterior(at).compute_gradient(c) for c in components])
    np.testing.assert_allclose(actual, expected, atol=2e-3)


def build_transition_matrix(rate, dt, delay, stage_count):
    """Return the transitions between undecided (0), the stages, and visible (last)."""
    matrix, mean = np.zeros((stage_count + 2,) * 2), stage_count * dt / delay
    for stage in range(1, stage_count + 1):
        matrix[stage, stage:-1] = stats.poisson.pmf(np.arange(stage_count + 1 - stage), mean)
        arrival = integrate.quad(lambda t, j=stage: stats.poisson.pmf(j - 1, mean * t), 0, 1)[0]
        matrix[0, stage] = -np.expm1(-rate * dt) * arrival
    matrix[0, 0] = np.exp(-rate * dt)
    matrix[:, -1] = 1 - matrix.sum(axis=1)
    return matrix


@settings(max_examples=10, deadline=None, derandomize=True)
@given(SEEDS)
def test_the_tree_likelihood_matches_enumeration(seed):
    rng, stage_count = np.random.default_rng(seed), 2
    # A mother of two rows, with daughters of two rows and one.
    previous, is_newborn = np.array([-1, 0, 1, 2, 1]), np.array([0, 0, 1, 0, 1], bool)
    event = np.array([0, 0, 0, *rng.integers(2, size=2)], bool)
    dt, rates, entry_rates = rng.uniform(0.3, 1.5, (3, 5))
    delay = rng.uniform(0.5, 4)
    transitions = [
        build_transition_matrix(*r, delay, stage_count) for r in zip(rates, dt, strict=True)
    ]
    started = -np.expm1(-entry_rates[0] * delay)
    initial = np.r_[1 - started, np.full(stage_count, started / stage_count)]
    inherited = (1 - RESET_PROBABILITY) * np.eye(stage_count + 1)
    inherited[:, 0] += RESET_PROBABILITY
    hidden, total, mother_decided = range(stage_count + 1), 0.0, 0.0
    for ends in itertools.product(*([stage_count + 1] if e else hidden for e in event)):
        probability = 1.0
        for row, parent in enumerate(previous):
            links = inherited if is_newborn[row] else np.eye(stage_count + 1)
            start = initial if parent < 0 else links[ends[parent]]
            probability *= start @ transitions[row][:-1, ends[row]]
        total += probability
        mother_decided += probability * (ends[1] > 0)
    tree = RowTree(previous, is_newborn, dt, event)
    log_likelihood, decision = run_upward_pass(tree, rates, entry_rates, delay, stage_count)
    assert log_likelihood.sum() == pytest.approx(np.log(total))
    assert run_downward_pass(tree, decision)[1][1] == pytest.approx(mother_decided / total)


def test_averages_over_the_delay_follow_the_gamma_distribution():
    time = np.r_[0:40, 40:80, 40:80].astype(float)
    rows = pd.DataFrame({"cell": np.repeat([0, 1, 2], 40), "time": time, "dt": 1.0})
    links = RowLinks.from_rows(rows.assign(destination=-1, event=False), np.array([-1, 0, 0]))
    step = (time >= 35).astype(np.float32)[:, None]
    averages, weights = links.average_columns(step, 10.0, 4)
    delay = stats.gamma(4, scale=2.5)
    np.testing.assert_allclose(averages[:, 0], delay.cdf(time - 34), atol=1e-3)
    expected = np.where(time < 40, 1, (1 + delay.cdf(time - 39)) / 2)
    np.testing.assert_allclose(weights, expected * (delay.cdf(time) >= 0.95), atol=1e-3)
