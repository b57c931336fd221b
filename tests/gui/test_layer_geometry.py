"""Layers are read where napari draws them."""

import numpy as np
import pytest
from napari.layers import Image, Labels, Tracks
from ome_zarr_stores import write_group, write_image

from napari_cellfate.common.errors import CellfateError
from napari_cellfate.gui.docks.data.unattached_layers import (
    check_same_field,
    convert_layer_to_movie,
)
from napari_cellfate.gui.layers.transforms import convert_to_movie_units, get_step_sizes
from napari_cellfate.gui.plugin.writers import write_labels_layer, write_layers, write_tracks_layer
from napari_cellfate.io.images.rasterise import rasterise_detections
from napari_cellfate.io.images.stacks import read_stack
from napari_cellfate.io.read import read_movie
from napari_cellfate.io.write import write_tracks
from napari_cellfate.movie.calibration import Calibration

POINTS = np.array([[0, 4, 6], [1, 5, 6], [2, 5, 8]], float)
"""Frame, y and x in the pixels of the image."""
PIXELS = np.zeros((3, 16, 16), np.uint8)
MINUTES, SWAP = ("min", "um", "um"), np.eye(4)[[0, 2, 1, 3]]
TRANSFORMS = [
    {},
    {"scale": (2, 3, 0.5), "translate": (6, 100, -50)},
    {"rotate": 30, "scale": (1, 2, 2)},
    {"affine": SWAP @ np.diag([3, 2, -2, 1]), "translate": (1, 7, 0)},
]


def build_tracks(points, **options):
    return Tracks(np.column_stack([np.ones(len(points)), points]), **options)


@pytest.mark.parametrize("image_transform", TRANSFORMS)
@pytest.mark.parametrize("tracks_transform", TRANSFORMS)
def test_tracks_are_read_in_the_pixels_that_they_are_drawn_on(image_transform, tracks_transform):
    image, frame = Image(PIXELS, **image_transform), build_tracks(POINTS, **tracks_transform)
    image.translate += (20, 0, 0)  # napari refuses tracks with negative times.
    points = [frame.world_to_data(image.data_to_world(point)) for point in POINTS]
    movie = convert_layer_to_movie(build_tracks(points, **tracks_transform), image)
    assert movie.frame.tolist() == [0, 1, 2]
    assert movie.positions / movie.calibration.get_scale(2) == pytest.approx(POINTS[:, 1:])


def test_tracks_in_other_units_than_the_image():
    image = Image(PIXELS, scale=(3, 0.5, 0.5), units=MINUTES)
    tracks = build_tracks(POINTS * (180, 500, 500), units=("s", "nm", "nm"))
    for reference in (image, None):
        movie = convert_layer_to_movie(tracks, reference)
        assert movie.frame.tolist() == [0, 1, 2]
        assert movie.time == pytest.approx([0, 0.05, 0.1])
        assert movie.positions == pytest.approx(POINTS[:, 1:] / 2)
    assert movie.calibration == Calibration("µm", None, 0.05)
    with pytest.raises(CellfateError, match="between the frames"):
        convert_layer_to_movie(build_tracks(POINTS, scale=(1.5, 1, 1), units=MINUTES), image)


@pytest.mark.parametrize("transform", TRANSFORMS)
def test_a_change_of_units_moves_no_layer(transform):
    for layer in (Image(PIXELS, **transform), build_tracks(POINTS, **transform)):
        layer.units = ("min", "nm", "nm")
        expected = np.divide(layer.data_to_world(POINTS[2]), 1000)
        convert_to_movie_units(layer, Calibration("µm"), get_step_sizes(layer) / (1, 1000, 1000))
        assert layer.data_to_world(POINTS[2])[1:] == pytest.approx(expected[1:])


def test_masks_must_cover_the_field_of_the_image():
    image = Image(PIXELS, scale=(1, 0.5, 0.5), translate=(0, 10, 10))
    check_same_field(image, Labels(PIXELS[:, ::2, ::2], translate=(0, 10.25, 10.25)))
    check_same_field(Image(PIXELS, scale=(1, 0.5, 0.5)), Labels(PIXELS))
    with pytest.raises(CellfateError, match="same field"):
        check_same_field(image, Labels(PIXELS, scale=(1, 0.5, 0.5), translate=(0, 13, 10)))


def test_saving_keeps_the_transforms(tmp_path):
    transform = {"scale": (3, 0.5, 0.5), "translate": (6, 100, 50), "units": MINUTES}
    tracks = build_tracks(POINTS, name="tracks", **transform).as_layer_data_tuple()
    write_tracks_layer(str(tmp_path / "t.csv"), *tracks[:2])
    movie = read_movie(tmp_path / "t.csv")
    assert movie.positions == pytest.approx(POINTS[:, 1:] / 2 + (100, 50))
    assert (movie.frame.tolist(), movie.time.tolist()) == (
        [2, 3, 4],
        pytest.approx([0.1, 0.15, 0.2]),
    )

    image = Image(PIXELS, name="image", **transform).as_layer_data_tuple()
    write_layers(str(tmp_path / "all"), [tracks, image])
    movie = read_movie(tmp_path / "all/tracks.csv", image=tmp_path / "all/image.ome.tif")
    assert movie.positions == pytest.approx(POINTS[:, 1:] / 2)
    assert movie.frame.tolist() == [0, 1, 2]

    labels = Labels(PIXELS[0], scale=(0.5, 0.25)).as_layer_data_tuple()
    write_labels_layer(str(tmp_path / "l.ome.tif"), *labels[:2])
    assert read_stack(tmp_path / "l.ome.tif").calibration == Calibration("µm", (0.5, 0.25))


def test_the_overlay_follows_a_rotated_image_in_other_units(viewer, session, dock, wait_until_idle):
    data = dock("Data")
    transform = {"scale": (3, 500, 500), "translate": (0, 4000, 0), "rotate": 30}
    image = viewer.add_image(PIXELS, units=("min", "nm", "nm"), **transform)
    points = np.array([image.data_to_world(point) for point in POINTS]) / (1, 1000, 1000)
    source = viewer.add_layer(build_tracks(points, name="source", units=MINUTES))
    wait_until_idle()
    data.from_layers.use.click()
    wait_until_idle()
    assert session.movie.positions == pytest.approx(POINTS[:, 1:] / 2)
    expected = pytest.approx([2, *points[2, 1:]])
    assert source.data_to_world(points[2]) == expected
    for layer in (image, viewer.layers["tracks"]):
        assert layer.data_to_world(POINTS[2]) == expected


def test_ome_zarr_is_shown_multiscale_with_its_labels(
    viewer, session, dock, wait_until_idle, family, tmp_path
):
    dots = rasterise_detections(family, (family.cell + 5).astype(np.uint8), "masks")
    labels = np.array([dots.read_frame(frame) for frame in range(10)])
    noise = np.random.default_rng(0).integers(0, 200, labels.shape, np.uint8)
    path = write_image(tmp_path / "a.ome.zarr", "0.5", noise, "tyx", [30, 500, 500])
    write_group(path / "labels", "0.5", labels=["cells"])
    write_image(path / "labels/cells", "0.5", labels, "tyx", [30, 500, 500])
    write_tracks(family, tmp_path / "t.csv")
    data = dock("Data")
    for file in (path, tmp_path / "t.csv"):
        viewer.open(file, plugin="napari-cellfate")
    wait_until_idle()
    image = viewer.layers["channel 1"]
    assert image.multiscale and tuple(image.scale) == (1, 0.5, 0.5)
    assert np.array_equal(image.data[1][3], noise[3, ::2, ::2])
    assert session.movie.info() == family.info() and session.movie.detections["label"].all()
    data.close_movie.click()
    wait_until_idle()
    assert not viewer.layers


def test_one_second_a_frame_is_uncalibrated():
    image = Image(PIXELS, units=("s", "um", "um"))
    movie = convert_layer_to_movie(build_tracks(POINTS), image)
    assert (movie.calibration.frame_interval, movie.time.tolist()) == (None, [0, 1, 2])
