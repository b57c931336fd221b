from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis.extra.numpy import array_shapes, arrays
from skimage.measure import regionprops

from napari_cellfate.analysis.archive.reader import open_analysis
from napari_cellfate.analysis.archive.writer import save_analysis
from napari_cellfate.analysis.model import Analysis
from napari_cellfate.common.errors import CellfateError
from napari_cellfate.io.images.stacks import read_stack
from napari_cellfate.io.write import write_stack
from napari_cellfate.movie.build import movie_from_tracks, with_untracked
from napari_cellfate.movie.calibration import Calibration, Stack
from napari_cellfate.movie.contacts import find_contacts
from napari_cellfate.movie.labels import measure_labels
from napari_cellfate.movie.masks import attach_image, attach_masks, build_movie_from_masks
from napari_cellfate.movie.recalibrate import recalibrated
from napari_cellfate.states.measure import measure_channels

HALF = Calibration("µm", (0.5, 0.5), 0.25)


def build_tissue(renumbered=True, calibration=None):
    """Return the true tracks and the masks of a moving, confluent sheet of 30 cells."""
    random = np.random.default_rng(0)
    grid = np.indices((5, 6)).reshape(2, -1).T * 16 + 8 + random.uniform(-4, 4, (30, 2))
    pixels, frames, rows = np.moveaxis(np.indices((96, 104)), 0, -1), [], []
    for frame in range(5):
        labels = 1 + (random.permutation(30) if renumbered else np.arange(30))
        seeds = grid + np.array([3 * frame, frame])
        frames.append(labels[np.linalg.norm(pixels[..., None, :] - seeds, axis=-1).argmin(-1)])
        centres = {region.label: region.centroid for region in regionprops(frames[-1])}
        rows += [(frame, n, *centres[label], label) for n, label in enumerate(labels)]
    table = pd.DataFrame(rows, columns=["frame", "track_id", "y", "x", "truth"])
    return table, Stack(np.array(frames)[:, None], ("masks",), calibration or Calibration())


def has_true_labels(movie):
    return (movie.detections["label"] == movie.measurements["truth"]).all()


@given(arrays(np.uint8, array_shapes(min_dims=2, max_dims=3, min_side=2)))
def test_regions_match_scikit_image(image):
    labels, centres, sizes = measure_labels(image)
    expected = regionprops(image)
    assert list(zip(labels, sizes, strict=True)) == [(r.label, r.area) for r in expected]
    assert np.allclose(centres.ravel(), np.ravel([region.centroid for region in expected]))


def test_masks_are_matched_by_position_and_the_rest_are_neighbours():
    table, masks = build_tissue()
    spots = table[table["track_id"] == 0]
    movie = with_untracked(movie_from_tracks(table[table["track_id"] > 1]), spots)
    movie = attach_masks(attach_masks(movie, masks), masks)
    assert has_true_labels(movie)
    expected = table[table["track_id"] <= 1].sort_values(["frame", "truth"])
    assert np.allclose(movie.untracked, expected[["frame", "y", "x", "truth"]])


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize("scale", [1, 0.5])
def test_the_unit_and_the_first_frame_are_found_from_the_stack(first, scale):
    table, stack = build_tissue(calibration=HALF)
    given = table.assign(x=table["x"] * scale, y=table["y"] * scale, frame=table["frame"] + first)
    masked = attach_masks(movie_from_tracks(given), stack)
    assert has_true_labels(masked)
    for movie in (masked, attach_image(movie_from_tracks(given), stack)):
        assert movie.calibration == HALF
        assert movie.positions[:, 1].max() == pytest.approx(table["x"].max() / 2)
        assert movie.time.max() == 1


def test_stacks_that_do_not_belong_are_refused():
    table, masks = build_tissue()
    for wrong, attach, cause in [
        (table.rename(columns={"x": "y", "y": "x"}), attach_masks, "swapped"),
        (table.assign(frame=table["frame"] * 2), attach_masks, "only 5 frames"),
        (table.assign(x=table["x"] + 500), attach_masks, "0% of the detections"),
        (table.assign(x=table["x"] + 500), attach_image, "outside"),
        (table.assign(z=table["x"]), attach_image, "3D"),
    ]:
        with pytest.raises(CellfateError, match=cause):
            attach(movie_from_tracks(wrong), masks)
    with pytest.raises(CellfateError, match="--pixel-size"):
        attach_masks(movie_from_tracks(table, calibration=Calibration("µm")), masks)


def test_labels_are_tracks_only_if_they_follow_cells():
    movie = build_movie_from_masks(build_tissue(renumbered=False, calibration=HALF)[1])
    assert (len(movie.cells), movie.calibration) == (30, HALF)
    with pytest.raises(CellfateError, match="not track ids"):
        build_movie_from_masks(build_tissue()[1])


def build_discs(size=1.0, family=False):
    """Return tracks in µm, and an image and masks with pixels of `size` µm.

    Cells 1 and 2 touch. Each cell's intensity is 100 times its id. With `family`, cells 1 to 3
    share a label.
    """
    centres = np.array([[16, 14], [16, 24], [44, 20], [30, 50], [56, 58]], float)
    coordinates = (np.moveaxis(np.indices([round(64 / size)] * 2), 0, -1) + 0.5) * size - 0.5
    frames, rows = [], []
    for frame in range(3):
        distance = np.linalg.norm(coordinates[..., None, :] - centres - (0, frame), axis=-1)
        frames.append(np.where(distance.min(-1) < 5.4, distance.argmin(-1) + 1, 0))
        rows += [(frame, index + 1, y, x + frame) for index, (y, x) in enumerate(centres)]
    ids, calibration = np.array(frames, np.uint16)[:, None], Calibration("µm", (size, size))
    labels = np.where(family & (ids > 0) & (ids <= 3), 1, ids)
    table = pd.DataFrame(rows, columns=["frame", "track_id", "y", "x"])
    return table, Stack(100 * ids, ("GFP",), calibration), Stack(labels, ("masks",), calibration)


def assert_true_intensities(movie, tolerance=1e-9):
    means = measure_channels(movie).measurements["GFP (mean)"].to_numpy()
    assert means == pytest.approx(100 * movie.detections["track_id"].to_numpy(), rel=tolerance)


def test_a_shared_label_is_split_between_its_detections():
    table, image, masks = build_discs(family=True)
    movie = attach_image(attach_masks(movie_from_tracks(table), masks), image)
    assert_true_intensities(movie)
    assert movie.untracked is None
    touching = movie.detections["track_id"].to_numpy()[find_contacts(movie)]
    assert np.sort(touching).tolist() == [[1, 2]] * 3


def test_a_component_of_a_shared_label_without_a_detection_is_a_neighbour():
    table, image, masks = build_discs(family=True)
    movie = attach_masks(movie_from_tracks(table[table["track_id"] != 3]), masks)
    assert_true_intensities(attach_image(movie, image))
    assert movie.untracked["y"].tolist() == pytest.approx([44] * 3)


def test_a_detection_without_a_mask_takes_no_part_of_its_neighbours():
    table, _, masks = build_discs()
    intruder = pd.DataFrame({"frame": [0], "track_id": 9, "y": 33.0, "x": 50.0})
    movie = attach_masks(movie_from_tracks(pd.concat([table, intruder])), masks)
    assert (movie.detections["label"] == movie.detections["track_id"] % 9).all()
    assert movie.masks.data is masks.data


@pytest.mark.parametrize("masks_first", [False, True])
@pytest.mark.parametrize("size", [0.5, 2])
@pytest.mark.parametrize("tracked_on", ["image", "masks"])
@pytest.mark.parametrize("unit", ["µm", "px"])
def test_masks_with_another_pixel_size(masks_first, size, tracked_on, unit):
    table, image, _ = build_discs()
    masks = build_discs(size)[2]
    pixel_size = size if tracked_on == "masks" else 1
    table[["y", "x"]] = (table[["y", "x"]] + 0.5) / pixel_size - 0.5
    movie = recalibrated(movie_from_tracks(table), pixel_size if unit == "µm" else None)
    if masks_first:
        movie = attach_image(attach_masks(movie, masks), image)
    else:
        movie = attach_image(attach_masks(movie, masks, image=image), image)
    assert (movie.detections["label"] == movie.detections["track_id"]).all()
    assert (movie.masks.shape, movie.calibration.pixel_size) == (image.shape, (1, 1))
    assert_true_intensities(movie, tolerance=0.2)


def test_binned_masks_without_a_pixel_size_need_the_image():
    table, image, _ = build_discs()
    masks = replace(build_discs(2)[2], calibration=Calibration())
    with pytest.raises(CellfateError, match="2 times as large"):
        attach_masks(movie_from_tracks(table), masks)
    assert_true_intensities(attach_masks(attach_image(movie_from_tracks(table), image), masks), 0.2)


def test_cropped_masks_are_refused():
    table, image, masks = build_discs()
    with pytest.raises(CellfateError, match="do not cover the same field"):
        attach_masks(
            movie_from_tracks(table), replace(masks, data=masks.data[..., :32, :32]), image=image
        )


@pytest.mark.parametrize("size", [0.5, 2])
def test_tracks_made_on_a_resampled_image_are_matched_in_micrometres(size):
    table, image, _ = build_discs()
    movie = movie_from_tracks(table, calibration=Calibration("µm", (size, size)))
    movie = attach_image(movie, image)
    assert movie.calibration.pixel_size == (1, 1)
    assert_true_intensities(movie)


def test_measured_frame_times_and_the_origin_are_applied():
    table, image, masks = build_discs()
    timed = replace(image, calibration=Calibration("µm", (1, 1), 1.5), frame_times=(0, 1, 3))
    movie = replace(movie_from_tracks(table.assign(x=table["x"] + 500)), origin=(0, 500))
    for result in (attach_image(movie, timed), attach_masks(movie, masks, image=timed)):
        assert result.time[:3].tolist() == [0, 1, 3]
        assert_true_intensities(attach_image(result, timed))


def test_split_and_resampled_masks_survive_calibration_and_saving(tmp_path):
    table, image, _ = build_discs()
    write_stack(image, tmp_path / "image.tif")
    write_stack(build_discs(0.5, family=True)[2], tmp_path / "masks.tif")
    movie = attach_image(movie_from_tracks(table), read_stack(tmp_path / "image.tif"))
    movie = recalibrated(attach_masks(movie, read_stack(tmp_path / "masks.tif", masks=True)), 0.3)
    save_analysis(Analysis().with_movies([movie]), tmp_path / "a.cellfate")
    (reopened,) = open_analysis(tmp_path / "a.cellfate").movies
    assert np.array_equal(np.asarray(reopened.masks.data), np.asarray(movie.masks.data))
    assert_true_intensities(reopened, tolerance=0.2)


def test_a_ring_shaped_cell_gets_its_part_of_a_shared_label():
    table, image, masks = build_discs()
    masks.data[masks.data == 3] = 1
    masks.data[1, 0, 43:46, 20:23] = 0
    assert_true_intensities(attach_image(attach_masks(movie_from_tracks(table), masks), image))
