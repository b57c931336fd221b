import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize
from sklearn.linear_model import Lasso

from napari_cellfate.hazard.glm import rows as rows_module
from napari_cellfate.hazard.glm.lasso import solve_lasso_path
from napari_cellfate.hazard.glm.links.poisson import PoissonApproximation
from napari_cellfate.hazard.glm.links.registry import LINKS
from napari_cellfate.hazard.glm.rows import Rows, RowStore
from napari_cellfate.hazard.glm.solver import Problem, Solver

ADDITIVE, MULTIPLICATIVE = LINKS["additive"], LINKS["multiplicative"]
GROUPS = 20


def simulate_rows(truth, seed=0, size=20_000, link=ADDITIVE):
    rng = np.random.default_rng(seed)
    x = np.c_[np.ones(size), rng.poisson(1.5, (size, len(truth) - 1))].astype(np.float32)
    exposure = rng.choice([0.03, 0.06], size)
    rate = np.maximum(x @ truth, 0) if link == ADDITIVE else np.exp(x @ truth)
    event = rng.random(size) < -np.expm1(-exposure * rate)
    return Rows(
        x,
        exposure,
        event,
        np.zeros(size, np.int32),
        rng.integers(GROUPS, size=size, dtype=np.int32),
        np.ones(size, np.float32),
        np.zeros(size, np.int32),
    )


def build_problem(source, columns, link=ADDITIVE):
    return Problem(source, link, GROUPS, np.r_[np.zeros(columns), 1e12], columns)


def compute_reference_loss(w, rows, link=ADDITIVE, weights=1):
    eta = rows.x @ w
    mu = rows.exposure * (np.maximum(eta, 0) if link == ADDITIVE else np.exp(eta))
    return (weights * np.where(rows.event, -np.log(-np.expm1(-mu) + 1e-300), mu)).sum()


@pytest.mark.parametrize(
    "truth",
    [[0.5, 0.3, 0.1], [0, 0.6, 0], [1.5, -0.7, 0.2]],
    ids=["positive", "zero baseline", "inhibitory neighbour"],
)
def test_additive_fit_matches_an_optimiser_on_all_rows(truth):
    rows = simulate_rows(np.array(truth))
    w = build_problem([rows], 3).fit_parameters(np.zeros(3), final=True)[:3]
    options = {"xatol": 1e-8, "fatol": 1e-10, "maxiter": 5000}
    best = minimize(compute_reference_loss, [1, 0, 0], (rows,), "Nelder-Mead", options=options)
    best = minimize(compute_reference_loss, best.x, (rows,), "Nelder-Mead", options=options)
    assert compute_reference_loss(w, rows) <= best.fun + 2e-3
    np.testing.assert_allclose(w, best.x, atol=2e-4)
    np.testing.assert_allclose(w, truth, atol=0.2)


@pytest.mark.parametrize("link", [ADDITIVE, MULTIPLICATIVE])
def test_each_step_of_a_weighted_path_is_optimal(link):
    rows = simulate_rows(np.array([0.8, -0.4, 0.3, 0]), link=link, size=8000)
    weights = np.random.default_rng(1).poisson(1, GROUPS).astype(float)
    factors, strengths = np.array([0, 1, 2, 1.0]), np.geomspace(500, 1, 12)
    path = Solver(build_problem([rows], 4, link)).solve_path(factors, strengths, weights)[:, :4]
    assert not path[0, 1:].any()
    for w, strength in zip(path[2::3], strengths[2::3], strict=True):

        def compute_objective(v, strength=strength):
            return compute_reference_loss(
                v, rows, link, weights[rows.group]
            ) + strength * factors @ abs(v)

        assert (
            compute_objective(w) < minimize(compute_objective, w, method="Nelder-Mead").fun + 0.05
        )


def test_rows_on_disk_give_the_same_fit(monkeypatch):
    monkeypatch.setattr(rows_module, "MEMORY_BUDGET", 0)
    parts, row_store = (
        [simulate_rows(np.array([1.5, -0.7]), seed, 4000) for seed in range(3)],
        RowStore(),
    )
    for part in parts:
        row_store.append(part)
    in_memory, spilled = (
        build_problem(s, 2).fit_parameters(np.zeros(2), final=True) for s in (parts, row_store)
    )
    np.testing.assert_array_equal(in_memory, spilled)


@given(seed=st.integers(0, 10**6), columns=st.integers(1, 12))
def test_lasso_matches_scikit_learn(seed, columns):
    rng = np.random.default_rng(seed)
    x, y = rng.normal(size=(60, columns)).cumsum(axis=1), rng.normal(size=60)
    strengths = np.array([20, 5, 0.5])
    path = solve_lasso_path(x.T @ x, x.T @ y, np.ones(columns), strengths, rng.normal(size=columns))
    for w, strength in zip(path, strengths, strict=True):
        oracle = Lasso(strength / 60, fit_intercept=False, tol=1e-13, max_iter=10**6).fit(x, y)
        np.testing.assert_allclose(w, oracle.coef_, atol=1e-6)


@given(
    link=st.sampled_from([*LINKS.values(), PoissonApproximation()]),
    eta=st.floats(0.01, 2),
    exposure=st.floats(0.001, 1),
    event=st.booleans(),
)
def test_derivatives_match_finite_differences(link, eta, exposure, event):
    below, at, above = (
        link.compute_loss(eta + h, exposure, event, 3.0) for h in (-1e-6, 0.0, 1e-6)
    )
    assert at[1] == pytest.approx((above[0] - below[0]) / 2e-6, rel=1e-4, abs=1e-8)
    assert at[2] == pytest.approx((above[1] - below[1]) / 2e-6, rel=1e-4, abs=1e-8)


def test_thinning_keeps_the_events_and_the_total_exposure():
    rows = simulate_rows(np.array([1.0, 0.5]))
    thinned = rows.thin_non_events(5)
    assert thinned.event.sum() == rows.event.sum()
    assert len(thinned.event) < 0.3 * len(rows.event)
    assert thinned.weight @ thinned.exposure == pytest.approx(rows.exposure.sum(), rel=0.02)


@pytest.mark.parametrize("link", [ADDITIVE, MULTIPLICATIVE])
def test_a_row_of_weight_two_counts_as_two_rows(link):
    rows = simulate_rows(np.array([0.3, 0.2]), link=link)
    doubled = np.arange(len(rows.event)) % 3 == 0
    weighted = rows._replace(weight=rows.weight + doubled)
    repeated = Rows.from_parts([rows, rows.take_rows(doubled)])
    fits = [
        build_problem([each], 2, link).fit_parameters(np.zeros(2), final=True)
        for each in (weighted, repeated)
    ]
    np.testing.assert_allclose(*fits, atol=1e-5)
