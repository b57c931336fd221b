import itertools
import threading
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from skimage.measure import regionprops

import napari_cellfate as cf
from benchmarks.linking_scenes import (
    PUBLIC,
    build_scene,
    list_links,
    simulate_epithelium,
    simulate_nuclei,
)
from napari_cellfate.cli import main
from napari_cellfate.hazard.risk.table import RiskTableBuilder
from napari_cellfate.movie.calibration import Stack
from napari_cellfate.tracking import link
from napari_cellfate.tracking.doubt import find_confusable_rows
from napari_cellfate.tracking.linker.assignment import choose_links, compute_confidence
from napari_cellfate.tracking.linker.detections import measure_masks
from napari_cellfate.tracking.linker.hypotheses import Candidates, compute_posterior


def link_array(masks, runner=None, **settings):
    return cf.link_masks(Stack(masks[:, None], ("masks",)), cf.LinkSettings(**settings), runner)


def count_errors(scene, movie=None):
    return len(list_links(movie or link_array(scene.masks)) ^ scene.links)


def draw_squares(frame_count=10):
    """Twelve squares that creep to the right, labelled by their id."""
    masks = np.zeros((frame_count, 100, 140), np.uint16)
    for frame, cell in itertools.product(range(frame_count), range(12)):
        y, x = 15 + 28 * (cell // 4), 12 + 28 * (cell % 4) + frame
        masks[frame, y : y + 10, x : x + 10] = cell + 1
    return masks


@pytest.fixture(scope="module")
def nuclei():
    return simulate_nuclei((250, 250), 25, 2.5, 0.3, 0.03, frame_count=24, seed=11)


@given(st.integers(0, 1000), st.sampled_from([(9, 11), (4, 6, 7)]))
def test_moments_match_scikit_image(seed, shape):
    random = np.random.default_rng(seed)
    image = random.choice([0, 3, 70_000], shape)
    table = measure_masks(Stack(image[None, None], ("masks",)), cf.Runner(threads=1))
    for index, region in enumerate(regionprops(image)):
        assert (table.label[index], table.size[index]) == (region.label, region.area)
        np.testing.assert_allclose(table.centroid[index], region.centroid)
        expected = np.cov(region.coords.T, bias=True) + np.eye(len(shape)) / 12
        np.testing.assert_allclose(table.covariance[index], expected, atol=1e-9)


def build_posterior(source, target, pairs, move_odds, division_odds):
    count, (first, second) = max(target) + 1, np.array(pairs, int).reshape(-1, 2).T.copy()
    spans, unused = np.ones(len(source), int), np.zeros((count, 2))
    candidates = Candidates(
        np.array(source), np.array(target), spans, unused, first, second, unused
    )
    return compute_posterior(candidates, np.log(move_odds), np.log(division_odds), count)


def test_marginals_without_a_loop_are_exact():
    # Source 0 moves to 2 or 3, or divides into both; source 1 competes for 3.
    posterior = build_posterior([0, 0, 1], [2, 3, 3], [(0, 1)], [2.0, 3.0, 5.0], [7.0])
    total = 1 + 2 + 3 + 7 + 5 + 2 * 5
    np.testing.assert_allclose(posterior.move, np.array([2 + 10, 3, 5 + 10]) / total)
    np.testing.assert_allclose(posterior.division, [7 / total])


def test_confidence_includes_the_odds_of_an_exchange():
    posterior = build_posterior([0, 0, 1, 1], [2, 3, 2, 3], [], [3e3, 1e3, 1e3, 1e3], [])
    chosen = choose_links(posterior, 4)
    assert chosen.tolist() == [0, 3]
    np.testing.assert_allclose(compute_confidence(posterior, chosen, 4), 0.75, atol=0.01)


def test_nuclei_with_missed_and_false_masks(nuclei):
    assert count_errors(nuclei) < 0.02 * len(nuclei.links)


def test_3d_without_a_calibration():
    scene = simulate_nuclei((16, 120, 120), 25, 2, frame_count=8, z_step=3, seed=5)
    assert count_errors(scene) < 0.04 * len(scene.links)


def test_an_epithelium_with_stage_jumps_has_its_errors_among_the_doubtful_links():
    scene = simulate_epithelium(0.03, 1.5, 3, 15, seed=7)
    movie = link_array(scene.masks)
    nodes, rows = (
        movie.detections[["frame", "label"]].to_numpy(),
        np.flatnonzero(movie.previous >= 0),
    )
    wrong = np.array(
        [(*nodes[movie.previous[row]], *nodes[row]) not in scene.links for row in rows]
    )
    assert wrong.mean() < 0.04
    assert wrong[movie.link_confidence[rows] < 0.8].mean() > 0.2
    assert wrong[movie.link_confidence[rows] > 0.99].mean() < 0.01


def test_gaps_divisions_and_endings():
    masks = draw_squares(14)
    masks[4:6][masks[4:6] == 1] = 0
    masks[7:][masks[7:] == 6] = 0
    masks[3, 90:94, 60:64] = 20
    for frame in range(8, 14):
        rows, columns = np.nonzero(masks[frame] == 7)
        masks[frame, rows, columns] = 0
        upper = rows < rows.mean()
        masks[frame, rows + np.where(upper, -3, 3), columns] = np.where(upper, 13, 14)
    scene = build_scene(masks, {13: 7, 14: 7})
    movie = link_array(scene.masks)
    assert count_errors(scene, movie) == 0
    endings = dict(zip(movie.frame[movie.last_rows], movie.cells["ending"], strict=True))
    assert (endings[3], endings[7]) == ("lost", "divided")
    assert count_errors(scene, link_array(scene.masks, max_gap=1)) == 1


@pytest.mark.parametrize(("gap_count", "expected"), [(0, "unknown"), (10, "lost")])
def test_an_ending_is_lost_where_masks_are_often_missed(gap_count, expected):
    masks = draw_squares(16)
    for cell in range(1, gap_count + 1):
        masks[cell][masks[cell] == cell] = 0
    masks[8:][masks[8:] == 11] = 0
    movie = link_array(masks)
    endings = dict(zip(movie.frame[movie.last_rows], movie.cells["ending"], strict=True))
    assert endings == {7: expected, 15: "movie ended"}


def test_a_blank_frame_and_a_single_cell():
    masks = draw_squares()
    masks[3:7] = 0
    assert link_array(masks).info()["cells"] == 12
    assert link_array(masks * (masks == 5)).info()["cells"] == 1


@given(st.integers(0, 1000), st.sampled_from([(2, 6, 6), (4, 8, 30), (3, 1, 8, 8), (3, 3, 6, 6)]))
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_tiny_random_masks_give_a_valid_movie(seed, shape):
    random = np.random.default_rng(seed)
    masks = random.integers(0, random.integers(3, 40), shape).repeat(4, axis=-1)
    masks *= random.random(masks.shape) < random.uniform(0.2, 1)
    movie = link_array(np.sort(masks, axis=-1))
    assert len(movie.frame) == sum(len(np.setdiff1d(frame, [0])) for frame in masks)
    assert ((movie.link_confidence >= 0) & (movie.link_confidence <= 1)).all()


def test_the_result_depends_neither_on_labels_nor_on_threads(nuclei, monkeypatch):
    monkeypatch.setattr(link, "WINDOW_DETECTIONS", 100)
    serial = link_array(nuclei.masks, cf.Runner(threads=1))
    assert count_errors(nuclei, serial) < 0.03 * len(nuclei.links)
    relabelled = np.where(nuclei.masks > 0, 2**40 - nuclei.masks.astype(np.int64), 0)
    threaded = link_array(relabelled, cf.Runner(threads=3))
    np.testing.assert_array_equal(serial.positions, threaded.positions)
    np.testing.assert_array_equal(serial.previous, threaded.previous)


def test_frames_are_read_one_at_a_time():
    masks = draw_squares()[:, None]

    class FrameSource:
        shape = masks.shape

        def __getitem__(self, key):
            assert masks[key].ndim == 2
            return masks[key]

    assert cf.link_masks(Stack(FrameSource(), ("masks",))).info()["cells"] == 12


@pytest.mark.parametrize(
    ("masks", "message"),
    [
        (draw_squares(1), "linking needs two"),
        (0 * draw_squares(), "masks in 0 of 10 frames"),
        (255 * (draw_squares() > 0), "the same value"),
        (np.random.default_rng(0).poisson(99, (3, 64, 64)), "not a label image"),
        (np.kron(np.arange(320**2).reshape(1, 320, 320), np.ones((2, 2, 2), int)), "102,399 masks"),
    ],
)
def test_unusable_masks_are_refused(masks, message):
    with pytest.raises(cf.CellfateError, match=message):
        link_array(masks)


def test_progress_rises_within_one_window():
    reports = []
    link_array(draw_squares(), cf.Runner(lambda *report: reports.append(report)))
    fractions = [fraction for label, fraction in reports if label.startswith("Linking")]
    assert len(fractions) > 2 and fractions == sorted(set(fractions))


def test_linking_can_be_cancelled():
    stop = threading.Event()
    runner = cf.Runner(lambda label, _: label.startswith("Linking") and stop.set(), stop, 1)
    with pytest.raises(cf.Cancelled):
        link_array(draw_squares(), runner)


def test_the_command_writes_a_table_that_reads_back(nuclei, tmp_path, capsys):
    masks, tracks = str(tmp_path / "masks.tif"), str(tmp_path / "tracks.csv")
    tifffile.imwrite(masks, nuclei.masks)
    assert main(["link", masks, "--out", tracks, "--pixel-size", "0.5"]) == 0
    table = pd.read_csv(tracks)
    pixels = np.rint(table[["y", "x"]] / 0.5).astype(int)
    assert np.mean(nuclei.masks[table["frame"], pixels["y"], pixels["x"]] == table["label"]) > 0.99
    movie, expected = cf.read_movie(tracks, masks=masks), link_array(nuclei.masks)
    assert list_links(movie) == list_links(expected)
    np.testing.assert_allclose(movie.link_confidence, expected.link_confidence)
    assert movie.cells["ending"].equals(expected.cells["ending"])
    assert not movie.unread_columns
    assert main(["link", masks, "--out", tracks]) == 2
    assert main(["info", masks]) == 2
    assert "cellfate link" in capsys.readouterr().err


def test_a_doubtful_link_near_another_state_is_not_at_risk():
    table = pd.DataFrame(itertools.product(range(4), range(4)), columns=["frame", "track_id"])
    table["x"], table["y"] = np.array([0, 2, 100, 102])[table["track_id"]], 2.0 * table["frame"]
    table["state"] = (table["track_id"] == 1) | ((table["track_id"] == 0) & (table["frame"] > 1))
    table["link_confidence"] = np.where(table["frame"] == 2, 0.7, 1.0)
    movie = cf.movie_from_tracks(table).with_states("state")
    flagged = movie.detections[find_confusable_rows(movie, movie.states.codes == 1)]
    assert flagged[["frame", "track_id"]].to_numpy().tolist() == [[1, 0], [1, 1]]
    certain = replace(movie, measurements=movie.measurements.assign(link_confidence=1.0))
    settings = cf.HazardSettings(features=("time",))
    tables = [RiskTableBuilder(each, settings).build_table(settings) for each in (movie, certain)]
    assert [table.rows["event"].sum() for table in tables] == [0, 1]


def test_epidermis_is_linked_better_than_by_tuned_laptrack(data):
    assert count_errors(PUBLIC["epidermis"]()) < 300
