from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from napari_cellfate.io.read import read_movie
from napari_cellfate.movie.build import movie_from_tracks
from napari_cellfate.states.calling import call_movie_states
from napari_cellfate.states.changes import find_state_changes
from napari_cellfate.states.settings import StateSettings

CELLS, FRAMES = 200, 80
MARKER = StateSettings(marker="m")


def simulate_traces(switching, fade=0.0, resting=20.0, noise=5.0, variation=0.1):
    """Cells that go from `resting` to 100 at a known frame; only the fraction `switching` does."""
    random = np.random.default_rng(1)
    cell, frame = np.divmod(np.arange(CELLS * FRAMES), FRAMES)
    onset = np.where(np.arange(CELLS) < switching * CELLS, random.integers(3, 65, CELLS), FRAMES)
    level = (
        np.where(frame >= onset[cell], 100, resting) * random.lognormal(0, variation, CELLS)[cell]
    )
    values = level * (1 - fade) ** (frame / (FRAMES - 1)) + random.normal(0, noise, len(cell))
    table = {"frame": frame, "track_id": cell, "x": cell, "y": 0, "m": values, "onset": onset[cell]}
    return movie_from_tracks(pd.DataFrame(table))


def compute_onset_errors(calling):
    found = find_state_changes(calling.movie, calling.movie.states).query("to == 'on'")["row"]
    return calling.movie.frame[found] - calling.movie.get_measurement("onset").to_numpy()[found]


@pytest.mark.parametrize("switching", [0.01, 0.5, 1.0])
@pytest.mark.parametrize("fade", [0.0, 0.3, 0.6])
def test_a_growing_fraction_of_bright_cells_is_no_change_of_baseline(switching, fade):
    calling = call_movie_states(simulate_traces(switching, fade, noise=3), MARKER)
    assert calling.marker.model.baseline.fade == pytest.approx(fade, abs=0.05)
    assert compute_onset_errors(calling).tolist() == [0] * round(switching * CELLS)


def test_a_fade_that_blurs_two_close_peaks_into_one_is_found():
    calling = call_movie_states(simulate_traces(0.6, fade=0.35, resting=55, noise=6), MARKER)
    assert calling.marker.model.baseline.fade == pytest.approx(0.35, abs=0.04)
    assert calling.settings.threshold == pytest.approx(77, abs=4)


@pytest.mark.parametrize("fade", [0.0, 0.3])
@pytest.mark.parametrize("lifetime", [0.1, 5, 20])
def test_a_marker_that_cells_lose_is_not_taken_for_bleaching(lifetime, fade):
    movie = simulate_traces(0.9, fade, resting=100, noise=2)
    since = np.maximum(movie.frame + 1 - movie.get_measurement("onset"), 0)
    lost = movie.measurements.assign(m=lambda t: t["m"] * (0.1 + 0.9 * np.exp(-since / lifetime)))
    calling = call_movie_states(replace(movie, measurements=lost), MARKER.replace(falling=True))
    assert calling.marker.model.baseline.fade == pytest.approx(fade, abs=0.1)
    assert len(compute_onset_errors(calling)) == pytest.approx(0.9 * CELLS, rel=0.1)


def test_bright_cells_show_the_fade_where_the_others_are_dark():
    baseline = call_movie_states(
        simulate_traces(0.6, fade=0.4, resting=0), MARKER
    ).marker.model.baseline
    assert (baseline.cells, baseline.fade) == ("bright", pytest.approx(0.4, abs=0.04))


@pytest.mark.parametrize(
    "control", [{}, {"fade": 0.3}, {"resting": 0}, {"variation": 0.3}, {"noise": 0, "variation": 0}]
)
def test_a_movie_without_onsets_gets_none(control):
    calling = call_movie_states(simulate_traces(0, **control), MARKER)
    assert len(compute_onset_errors(calling)) <= 0.01 * CELLS
    assert any(
        "no second peak" in sentence for sentence in calling.movie.states.provenance["sentences"]
    )


def test_more_noise_asks_for_a_longer_duration():
    quiet, noisy = (
        call_movie_states(simulate_traces(0.5, noise=noise), MARKER) for noise in (3, 20)
    )
    assert quiet.settings.min_duration == 2 < noisy.settings.min_duration
    assert np.mean(np.abs(compute_onset_errors(noisy)) <= 2) > 0.85


def test_frames_in_which_a_tracker_measured_nothing_are_missing():
    movie = simulate_traces(0.5)
    imaged = movie.frame % 4 == 0
    blanked = replace(movie, measurements=movie.measurements.assign(m=lambda t: t["m"] * imaged))
    for calling in (
        call_movie_states(blanked, MARKER),
        call_movie_states(movie, MARKER.replace(marker_every=4)),
    ):
        assert np.array_equal(calling.movie.states.codes >= 0, imaged)
        assert set(compute_onset_errors(calling)) == {0, 1, 2, 3}


def test_a_ratio_cancels_what_both_channels_share():
    movie = simulate_traces(0.5, noise=0)
    focus = np.random.default_rng(2).uniform(0.1, 3, len(movie.frame))
    measurements = movie.measurements.assign(m=lambda t: t["m"] * focus, nuclear=focus)
    calling = call_movie_states(
        replace(movie, measurements=measurements), MARKER.replace(ratio_to="nuclear")
    )
    assert calling.marker.values == pytest.approx(movie.get_measurement("m").to_numpy())


def test_erk_keeps_its_onsets_through_a_fade_of_30_percent(data):
    movie = read_movie(data / "erk" / "arcos_data_2.csv")
    faded = replace(movie, measurements=movie.measurements * 0.7 ** (movie.frame[:, None] / 199))
    settings = MARKER.replace(threshold=21.65)

    def count_late_onsets(calling):
        rows = find_state_changes(movie, calling.movie.states).query("to == 'on'")["row"]
        return np.sum(movie.frame[rows] >= 100)

    clean, corrected = call_movie_states(movie, settings), call_movie_states(faded, settings)
    assert clean.marker.model.baseline.fade == 0
    assert corrected.marker.model.baseline.fade == pytest.approx(0.3, abs=0.03)
    assert count_late_onsets(corrected) == pytest.approx(count_late_onsets(clean), rel=0.1)
    assert count_late_onsets(
        call_movie_states(faded, settings.replace(bleaching=False))
    ) < 0.1 * count_late_onsets(clean)
