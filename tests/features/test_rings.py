import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

import napari_cellfate as cf
from napari_cellfate.features.rings import Points, Rings, compute_visible_fraction, count_in_rings
from napari_cellfate.movie.field import Field


def count_by_brute_force(cells, others, rings, window):
    lag = cells.frame[:, None] - others.frame
    distance = np.where(
        (lag >= 0) & (lag < window), cdist(cells.positions, others.positions), np.inf
    )
    discs = (distance[..., None] <= rings.edges[1:]).sum(axis=1)
    return np.diff(discs, prepend=0)


@given(
    seed=st.integers(0, 10**6),
    ndim=st.sampled_from([2, 3]),
    count=st.integers(1, 25),
    width=st.sampled_from([0.5, 1, 5, 35, 1000]),
    window=st.integers(1, 3),
    whole=st.booleans(),
    same=st.booleans(),
)
def test_counts_match_brute_force(seed, ndim, count, width, window, whole, same):
    rng = np.random.default_rng(seed)

    def draw_points(spread):
        positions = rng.normal(0, spread, (rng.integers(1, 600), ndim))
        return Points(rng.integers(0, 4, len(positions)), positions.round() if whole else positions)

    cells = draw_points(60)
    others, rings = cells if same else draw_points(20), Rings(width, count)
    expected = count_by_brute_force(cells, others, rings, window)
    np.testing.assert_array_equal(count_in_rings(cells, others, rings, window), expected)


def test_a_ring_may_hold_more_than_a_packed_counter():
    points = Points(np.zeros(4500, int), np.zeros((4500, 2)))
    assert (count_in_rings(points, points, Rings(1, 2)) == [4500, 0]).all()


def test_rings_that_hold_the_whole_movie_are_refused():
    points = Points(np.zeros(50_000, int), np.random.default_rng(0).random((50_000, 2)))
    with pytest.raises(cf.CellfateError, match="limit is 5,000"):
        count_in_rings(points, points, Rings(1, 10))


@pytest.mark.parametrize(
    ("position", "expected"),
    [
        ([50, 50], 1),
        ([0, 50], 1 / 2),
        ([0, 0], 1 / 4),
        ([5, 50], 1 - np.arccos(0.5) / np.pi),
        ([5, 50, 50], 3 / 4),
    ],
)
def test_visible_share_matches_geometry(position, expected):
    field = Field(np.zeros(len(position)), np.full(len(position), 100.0), "given")
    share = compute_visible_fraction(np.array([position], float), Rings(20, 1), field)
    assert share.item() == pytest.approx(expected, abs=0.02)
