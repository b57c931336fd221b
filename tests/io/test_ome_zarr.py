import pickle

import numpy as np
import pytest
import zarr
from ome_zarr_stores import write_group, write_image

from napari_cellfate.common.errors import CellfateError
from napari_cellfate.io.images.stacks import read_stack, read_stacks
from napari_cellfate.io.read import read_movie
from napari_cellfate.movie.calibration import Calibration

PIXELS = np.arange(3 * 2 * 5 * 8 * 8, dtype=np.uint16).reshape(3, 2, 5, 8, 8)
versions = pytest.mark.parametrize("version", ["0.4", "0.5"])


@versions
def test_an_image_with_its_pyramid_units_and_channels(tmp_path, version):
    omero = {"channels": [{"label": "H2B"}, {"label": "GFP"}]}
    path = write_image(
        tmp_path / "a.zarr", version, PIXELS, "tczyx", [30, 1, 2000, 500, 250], omero=omero
    )
    stack = pickle.loads(pickle.dumps(read_stack(path)))
    assert np.array_equal(np.asarray(stack.data), PIXELS)
    assert np.array_equal(stack.pyramid[1][()], PIXELS[..., ::2, ::2])
    assert (stack.channels, stack.calibration) == (
        ("H2B", "GFP"),
        Calibration("µm", (2, 0.5, 0.25), 0.5),
    )


@versions
def test_labels_are_the_masks_of_their_image(tmp_path, version):
    labels = np.zeros((3, 16, 16), np.uint8)
    labels[:, 2:6, 2:6], labels[:, 10:14, 8:12] = 3, 7
    path = write_image(tmp_path / "a.ome.zarr", version, labels * 9, "tyx", [30, 500, 500])
    write_group(path / "labels", version, labels=["nuclei"])
    write_image(path / "labels/nuclei", version, labels, "tyx", [30, 500, 500])
    for tracks in (path, path / "labels/nuclei"):
        movie = read_movie(tracks, image=path)
        assert (movie.cells["id"].tolist(), movie.image.read_frame(0).max()) == ([3, 7], 63)


@versions
def test_each_field_of_a_plate_is_a_position(tmp_path, version):
    write_group(tmp_path, version, plate={"wells": [{"path": "A/1"}, {"path": "A/2"}]})
    for index in range(2):
        write_group(tmp_path / f"A/{index + 1}", version, well={"images": [{"path": "0"}]})
        write_image(tmp_path / f"A/{index + 1}/0", version, PIXELS[:, index, 0], "tyx", [1, 1, 1])
    assert [stack.read_frame(0)[0, 0] for stack in read_stacks(tmp_path)] == [0, 320]


def test_a_bioformats2raw_collection(tmp_path):
    write_group(tmp_path, "0.4", **{"bioformats2raw.layout": 3})
    write_image(tmp_path / "0", "0.4", PIXELS[:, 0, 0], "tyx", [1, 1, 1])
    assert read_stack(tmp_path).data.shape == (3, 1, 8, 8)


def test_plain_arrays_are_read_and_other_groups_refused(tmp_path):
    zarr.create_group(tmp_path / "a.zarr").create_array("segments", data=PIXELS[:, 0, 0])
    assert np.array_equal(read_stack(tmp_path / "a.zarr/segments").read_frame(2), PIXELS[2, 0, 0])
    with pytest.raises(CellfateError, match="its members: segments"):
        read_stack(tmp_path / "a.zarr")
    with pytest.raises(CellfateError, match=r"OME-Zarr 0\.9\. Convert"):
        read_stack(write_image(tmp_path / "b.zarr", "0.9", PIXELS[:, 0, 0], "tyx", [1, 1, 1]))
