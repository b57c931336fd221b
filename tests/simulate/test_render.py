import numpy as np
import pytest

from benchmarks.onsets_study import COLONY, run_trial
from napari_cellfate.simulate.colony import simulate_colony
from napari_cellfate.simulate.render import ImageSettings, render


@pytest.mark.parametrize("depth", [0, 30])
def test_masks_lie_on_their_cells_and_images_repeat(depth):
    colony = simulate_colony(COLONY.replace(founders=8, size=150, duration=4, depth=depth))
    movie = render(colony, ImageSettings(nucleus_radius=5))
    rows = movie.get_rows_in_frame(5)
    pixels = np.rint(movie.positions[rows] / movie.calibration.pixel_size).astype(int)
    assert np.array_equal(
        movie.masks.read_frame(5)[tuple(pixels.T)], movie.detections["label"][rows]
    )
    assert np.array_equal(movie.image.read_frame(5, 1), np.asarray(movie.image.data)[5, 1])
    assert not np.array_equal(movie.image.read_frame(5), render(colony, seed=1).image.read_frame(5))


def test_the_nuclei_fade_as_asked():
    colony = simulate_colony(COLONY.replace(founders=30, size=300, duration=2))
    settings = ImageSettings(fade=0.4, flicker=0, variation=0, background_level=0, noise=0)
    image = render(colony, settings).image
    assert image.read_frame(image.frames - 1).max() / image.read_frame(0).max() == pytest.approx(
        0.6, abs=0.01
    )


def test_default_settings_call_onsets_from_noisy_bleaching_images():
    counts = run_trial("default images", seed=1)
    assert counts["onsets"] > 100
    assert counts["in time"] >= 0.95 * counts["onsets"]
    assert counts["false"] < 0.01 * counts["unchanged"]
