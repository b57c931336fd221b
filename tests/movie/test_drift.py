from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from napari_cellfate.movie.build import movie_from_tracks
from napari_cellfate.movie.drift import estimate_drift, subtract_drift
from napari_cellfate.movie.quality import check_quality


def simulate_random_walks(shift, cells=200):
    random = np.random.default_rng(0)
    paths = random.uniform(0, 500, (cells, 1, 2)) + random.normal(0, 1, (cells, 30, 2)).cumsum(1)
    cell, frame = np.divmod(np.arange(cells * 30), 30)
    y, x = (paths + shift).reshape(-1, 2).T
    return movie_from_tracks(pd.DataFrame({"frame": frame, "track_id": cell, "y": y, "x": x}))


def test_steady_drift_and_a_sudden_shift_are_found_and_subtracted():
    shift = np.column_stack((0.5 * np.arange(30), 60.0 * (np.arange(30) >= 12)))
    still, moved = simulate_random_walks(0), simulate_random_walks(shift)
    assert estimate_drift(moved)[["y", "x"]].to_numpy() == pytest.approx(shift, abs=1.5)
    spots = pd.DataFrame({"frame": [0, 29], "y": [9.0, 23.5], "x": [9.0, 69.0]})
    corrected = subtract_drift(replace(moved, untracked=spots))
    assert corrected.positions == pytest.approx(still.positions, abs=1.5)
    assert corrected.untracked[["y", "x"]].to_numpy() == pytest.approx(9, abs=1.5)
    assert np.array_equal(corrected.detections[["image_y", "image_x"]], moved.positions)
    quality = check_quality(moved)
    assert quality.counts["jump"] == 0
    assert "can be subtracted" in quality.sentences()[-1]
    assert check_quality(still).sentences()[-1] == "There is no clear drift."


def test_a_lone_cell_keeps_its_own_motion():
    movie = simulate_random_walks(0, cells=1)
    assert np.array_equal(subtract_drift(movie).positions, movie.positions)
