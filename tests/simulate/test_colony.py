"""The simulator against the closed forms of the single-cell master equation."""

import numpy as np
import pytest
from colonies import simulate_small_colony
from scipy import stats

import napari_cellfate as cf

UNDIVIDING = {"founders": 4000, "cycle": 1e6, "size": 1e6, "frame_interval": 0.25, "duration": 60}


@pytest.mark.parametrize(
    ("scenario", "integral"), [("constant", lambda t: 0.01 * t), ("time", lambda t: 1.5e-4 * t**2)]
)
def test_survival(scenario, integral):
    movie = simulate_small_colony(scenario=scenario, **UNDIVIDING)
    survival = 1 - movie.measurements["state"].groupby(movie.time).mean()
    np.testing.assert_allclose(survival, np.exp(-integral(survival.index)), atol=0.02)


def test_spread():
    movie = simulate_small_colony(scenario="constant", **UNDIVIDING)
    moved = movie.positions[movie.last_rows] - movie.positions[movie.first_rows]
    assert stats.kstest(moved.ravel(), stats.norm(0, np.sqrt(2 * 50 * 60)).cdf).pvalue > 0.01


def test_ages_at_division_and_in_the_growing_colony():
    movie = simulate_small_colony(
        scenario="constant", founders=60, duration=70, frame_interval=0.25
    )
    cycle, cells = stats.gamma(25, scale=12 / 25), movie.cells
    born = movie.time[movie.first_rows]
    lived = movie.time[movie.last_rows] - born + 0.25
    early = (cells["mother"] >= 0) & (born < 45)
    assert lived[early].mean() == pytest.approx(12, abs=0.2)
    assert lived[early].std() == pytest.approx(2.4, abs=0.15)

    # Steady growth at the rate g has 2 E[exp(−gT)] = 1, and ages with density 2g exp(−ga) P(T > a).
    growth, age = (2 ** (1 / 25) - 1) * 25 / 12, np.arange(0, 30, 0.25)
    expected = np.cumsum(2 * growth * np.exp(-growth * age) * cycle.sf(age)) * 0.25
    ages = (movie.time - born[movie.cell])[movie.time > 55]
    np.testing.assert_allclose((ages[:, None] <= age).mean(axis=0), expected, atol=0.03)


def test_the_state_is_inherited_unless_tracks_are_swapped():
    for error in (0, 0.2):
        movie = simulate_small_colony(tracking_error=error)
        state, linked = movie.measurements["state"].to_numpy(), movie.previous >= 0
        assert (state[linked] < state[movie.previous[linked]]).any() == (error > 0)
    assert len(simulate_small_colony(tracking_error=0.2).frame) == len(
        simulate_small_colony().frame
    )


def test_a_runaway_colony_is_refused():
    with pytest.raises(cf.CellfateError, match="limit"):
        cf.simulate_colony(cf.ColonySettings(duration=1e9))
