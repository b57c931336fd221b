from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from napari_cellfate.movie.build import movie_from_tracks
from napari_cellfate.movie.field import classify_endings, estimate_max_step, resolve_field

LOW, HIGH, FRAME_COUNT = 200, 700, 20


@cache
def simulate_crop(seed):
    """Return random walks in a large tissue, each cut where it first leaves a square field."""
    random = np.random.default_rng(seed)
    steps = random.normal(0, 3, (900, FRAME_COUNT, 2))
    paths = random.uniform(100, 800, (900, 1, 2)) + steps.cumsum(axis=1)
    is_inside = np.logical_and.accumulate(((paths > LOW) & (paths < HIGH)).all(axis=2), axis=1)
    track, frame = np.nonzero(is_inside)
    y, x = paths[is_inside].T
    return pd.DataFrame({"frame": frame, "track_id": track, "y": y, "x": x})


def get_endings(table):
    movie = movie_from_tracks(table)
    endings = classify_endings(movie, resolve_field(movie), estimate_max_step(movie))
    return dict(zip(movie.cells["id"], endings, strict=True))


def test_cells_that_leave_a_crop_do_not_disappear():
    field = resolve_field(movie_from_tracks(simulate_crop(0)))
    assert np.r_[field.low, field.high] == pytest.approx([LOW, LOW, HIGH, HIGH], abs=1)
    assert set(get_endings(simulate_crop(0)).values()) == {"left", "movie ended"}


@given(st.integers(0, 3), st.integers(0, 30), st.floats(-1e4, 1e4), st.floats(0, 900))
@example(0, 5, 0, 0)
@example(1, 5, 198, 400)
@example(2, 25, 400, 400)
def test_one_stray_detection_changes_no_other_cells_outcome(seed, frame, x, y):
    table = simulate_crop(seed)
    table = table[(table["track_id"] % 7 > 0) | (table["frame"] < 10)]  # True disappearances.
    stray = pd.DataFrame({"frame": [frame], "track_id": -5, "y": y, "x": x})
    endings = get_endings(pd.concat([table, stray]))
    del endings[-5]
    assert endings == get_endings(table)


def test_tracked_debris_and_a_wrong_link_do_not_move_the_edge():
    table = simulate_crop(0)
    debris = pd.DataFrame({"frame": range(FRAME_COUNT), "track_id": -5, "y": 0.0, "x": 0.0})
    corrupted = pd.concat([table, debris], ignore_index=True)
    corrupted.loc[100, "x"] = 900
    field, expected = (resolve_field(movie_from_tracks(t)) for t in (corrupted, table))
    assert (field.low.tolist(), field.high.tolist()) == (
        expected.low.tolist(),
        expected.high.tolist(),
    )


def test_a_given_field_starts_at_the_origin():
    movie = replace(movie_from_tracks(simulate_crop(0)), origin=(LOW, LOW))
    field = resolve_field(movie, (500, 500))
    assert (field.low.tolist(), field.high.tolist()) == ([LOW, LOW], [HIGH, HIGH])
