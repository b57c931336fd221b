"""A decline of the baseline is corrected only if it multiplies bright and dim cells alike."""

import numpy as np
import pandas as pd
import pytest

import napari_cellfate as cf
from napari_cellfate.states.provenance import get_provenance

CELL_COUNT, FRAME_COUNT = 150, 80
CELL, FRAME = np.divmod(np.arange(CELL_COUNT * FRAME_COUNT), FRAME_COUNT)
DECAY = np.exp(-FRAME / 60)
BRIGHT = CELL % 3 == 0
PHASE = (FRAME + 25 + CELL % 20) % 90


def estimate_fade(levels, keep=slice(None)):
    random = np.random.default_rng(0)
    values = levels * random.lognormal(0, 0.08, CELL_COUNT)[CELL] + random.normal(0, 1, len(CELL))
    table = pd.DataFrame({"frame": FRAME, "track_id": CELL, "x": CELL, "y": 0, "m": values})
    return get_fade([cf.movie_from_tracks(table[keep])], "m")


def get_fade(movies, marker):
    called = cf.call_states(movies, cf.StateSettings(marker=marker))
    return get_provenance(called[0])["markers"][0]["fade"]


@pytest.mark.parametrize("dim", [0, 8, 30])
def test_a_multiplicative_fade_is_measured(dim):
    assert estimate_fade(np.where(BRIGHT, 150, dim) * DECAY) == pytest.approx(0.73, abs=0.03)


@pytest.mark.parametrize(
    "levels",
    [
        pytest.param(np.where(BRIGHT, 150, 20 + 20 * DECAY), id="only dim cells fall"),
        pytest.param(np.where(BRIGHT, 200 * DECAY + 50, 6), id="only bright cells fall"),
        pytest.param(np.where(BRIGHT, 150, 20) + 30 * DECAY, id="the background falls"),
        pytest.param(20 + 100 * np.exp(-FRAME / 20), id="all cells recover from a response"),
        pytest.param(5 + 3.0 * np.maximum(PHASE - 30, 0), id="a synchronised cycle"),
    ],
)
def test_a_biological_decline_is_not_bleaching(levels):
    assert estimate_fade(levels) == 0


def test_brighter_cells_that_leave_the_field_are_not_bleaching():
    exit_frame = 10 + CELL // 2
    assert estimate_fade(np.where(BRIGHT, 5, 1) * (120 - exit_frame), exit_frame >= FRAME) == 0


@pytest.mark.parametrize("marker", ["Green", "Blue", "Red"])
def test_the_fucci_cycle_is_not_bleaching(data, marker):
    assert get_fade([cf.read_movie(data / "fucci" / "PIP-FUCCI_allCells.csv")], marker) == 0


@pytest.mark.parametrize("frames", [(0, 99), (100, 199), (80, 150), (70, 160), (60, 130)])
def test_the_end_of_an_erk_wave_is_not_bleaching(data, frames):
    movie = cf.read_movie(data / "erk" / "arcos_data_2.csv")
    table = movie.detections[["frame", "track_id", "x", "y"]].join(movie.measurements)
    assert get_fade([cf.movie_from_tracks(table[table["frame"].between(*frames)])], "m") == 0
