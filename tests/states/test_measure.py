from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage.measure import regionprops_table

from napari_cellfate.common.errors import CellfateError
from napari_cellfate.movie.build import movie_from_tracks
from napari_cellfate.movie.calibration import Calibration, Stack
from napari_cellfate.states.calling import call_states
from napari_cellfate.states.measure import measure_channels
from napari_cellfate.states.pixels import (
    compute_disc_means,
    compute_mask_means,
    estimate_background,
)
from napari_cellfate.states.settings import StateSettings


@given(st.integers(0, 99), st.sampled_from([(9, 14), (3, 5, 8)]), st.sampled_from(["<u2", ">u2"]))
def test_mask_means_are_those_of_scikit_image(seed, shape, dtype):
    random = np.random.default_rng(seed)
    plane = random.integers(0, 65_536, shape).astype(dtype)
    masks = random.choice([0, 3, 4, 9, 60_000], shape).astype(dtype)
    known = regionprops_table(masks.astype(int), plane.astype(float), ["label", "intensity_mean"])
    means = dict(zip(known["label"], known["intensity_mean"], strict=True))
    labels = np.array([60_000, 3, 0, 5, 3, 9])
    expected = [means.get(label, np.nan) for label in labels]
    assert compute_mask_means(plane, masks, labels) == pytest.approx(expected, nan_ok=True)


@given(st.integers(0, 99), st.sampled_from([(20, 24), (6, 20, 24)]))
def test_disc_means_agree_with_brute_force_up_to_the_edge(seed, shape):
    random = np.random.default_rng(seed)
    plane = random.integers(0, 999, shape).astype(np.uint16)
    centres = random.uniform(0, np.array(shape) - 1, (5, len(shape)))
    radii = np.array([1.5, 4.0, 3.0][-len(shape) :])
    pixels = np.moveaxis(np.indices(shape), 0, -1)
    expected = [plane[(((pixels - c) / radii) ** 2).sum(-1) <= 1].mean() for c in centres]
    assert compute_disc_means(plane, centres, radii)[0] == pytest.approx(expected)


def test_the_background_follows_uneven_light_and_ignores_cells():
    y, x = np.indices((400, 500))
    occupied = (y % 20 < 13) & (x % 20 < 16)
    centres = np.array([[100.0, 100], [200, 400], [300, 250]])
    light = 100 + 0.2 * x + 0.1 * y
    found = estimate_background(light + 500 * occupied, occupied, centres)
    assert found == pytest.approx(100 + centres @ [0.1, 0.2], abs=2)
    assert np.isnan(estimate_background(light, np.ones_like(occupied), centres)).all()


@pytest.fixture
def movie():
    """Two squares on a background of 100; the second brightens in frame 4. Pixels are 0.5 µm."""
    frame, cell = np.divmod(np.arange(16), 2)
    table = pd.DataFrame({"frame": frame, "track_id": cell, "x": 6 + 12 * cell, "y": 6})
    made = movie_from_tracks(table, calibration=Calibration("µm", (0.5, 0.5)))
    masks = np.zeros((8, 1, 48, 48), np.uint16)
    masks[..., 8:17, 8:17], masks[..., 8:17, 32:41] = 1, 2
    image = 100 + 20 * (masks > 0) + np.random.default_rng(0).integers(-2, 3, (8, 2, 48, 48))
    image[4:, 1] += 80 * (masks[4:, 0] == 2)
    return replace(
        made,
        detections=made.detections.assign(label=made.cell + 1),
        image=Stack(image.astype(np.uint16), ("H2B", "GFP")),
        masks=Stack(masks, ("masks",)),
    )


@pytest.mark.parametrize("name", ["GFP", "gfp", "2"])
@pytest.mark.parametrize("how", ["masks", "radius", "no masks"])
def test_a_channel_becomes_states(movie, name, how):
    movie = replace(movie, masks=None) if how == "no masks" else movie
    settings = StateSettings(marker=name, disc_radius=2 if how == "radius" else None)
    called = call_states(movie, settings)
    assert called.states.codes.tolist() == [0] * 12 + [1] * 4
    levels = called.get_measurement(f"{name} (corrected)").to_numpy()
    assert levels == pytest.approx([20] * 12 + [100] * 4, abs=1.5)


def test_a_confluent_frame_takes_the_background_of_the_others(movie):
    for confluent_frames, expected in ((slice(6, None), 100), (slice(None), 0)):
        masks = movie.masks.data[confluent_frames]
        masks[masks == 0] = 9
        background = measure_channels(movie).get_measurement("GFP (background)")
        assert background.to_numpy() == pytest.approx(expected, abs=1)


def test_blank_and_repeated_frames_are_missing_not_dark(movie):
    movie.image.data[1, 1] = 0
    movie.image.data[5:7, 1] = movie.image.data[4, 1]
    measured = measure_channels(movie).measurements
    assert set(movie.frame[measured["GFP (mean)"].isna()]) == {1, 5, 6}
    assert measured["H2B (mean)"].notna().all()


def test_what_cannot_be_measured_is_refused(movie):
    far = movie.detections.assign(x=movie.detections["x"] + 100)
    for wrong, message in [
        (replace(movie, image=None), "no image"),
        (replace(movie, masks=Stack(movie.masks.data[..., :40], ("masks",))), "masks measure"),
        (replace(movie, masks=None, detections=far), "outside the image"),
        (replace(movie, masks=None, calibration=Calibration("µm")), "--pixel-size"),
    ]:
        with pytest.raises(CellfateError, match=message):
            measure_channels(wrong)
    with pytest.raises(CellfateError, match="Its channels are: H2B, GFP"):
        call_states(movie, StateSettings(marker="RFP"))
