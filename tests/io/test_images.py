import pickle
import sys
from pathlib import Path
from types import SimpleNamespace as Record

import dask.array
import numpy as np
import pytest
import tifffile

from napari_cellfate.common.errors import CellfateError
from napari_cellfate.io.images.stacks import read_stack, read_stacks
from napari_cellfate.io.read import is_track_file
from napari_cellfate.io.write import write_stack
from napari_cellfate.movie.calibration import Calibration

PIXELS = np.arange(3 * 2 * 5 * 6 * 7, dtype=np.uint16).reshape(3, 2, 5, 6, 7)
"""Time, channel, z, y, x."""
FLAT = PIXELS[:, :1, 0]


def has_pixels(array, expected):
    return np.array_equal(np.asarray(array), expected)


def save_tiff(directory, data, **options):
    tifffile.imwrite(directory / "a.tif", data, **options)
    return directory / "a.tif"


@pytest.mark.parametrize("options", [{}, {"truncate": True}, {"compression": "zlib"}])
def test_an_imagej_hyperstack_and_its_copy_as_ome(tmp_path, options):
    metadata = {"axes": "TZCYX", "unit": "micron", "spacing": 2, "finterval": 30, "tunit": "min"}
    file = save_tiff(
        tmp_path,
        PIXELS.swapaxes(1, 2),
        imagej=True,
        resolution=(4, 2),
        metadata=metadata,
        **options,
    )
    write_stack(read_stack(file), tmp_path / "b.ome.tif")
    for stack in (pickle.loads(pickle.dumps(read_stack(file))), read_stack(tmp_path / "b.ome.tif")):
        assert has_pixels(stack.data, PIXELS)
        assert has_pixels(stack.data[2, 1, 3, 1:], PIXELS[2, 1, 3, 1:])
        assert stack.calibration == Calibration("µm", (2, 0.5, 0.25), 0.5)
    assert not is_track_file(file)


@pytest.mark.parametrize(
    ("data", "options", "expected"),
    [
        (FLAT[:, 0], {"photometric": "minisblack"}, FLAT),
        (FLAT[:, 0], {"photometric": "rgb", "planarconfig": "separate"}, FLAT),
        (FLAT[:, 0], {"imagej": True}, FLAT),
        (FLAT[:, 0], {"imagej": True, "metadata": {"axes": "ZYX"}}, FLAT),
        (FLAT[:, 0], {"photometric": "minisblack", "metadata": None, "resolution": (72, 72)}, FLAT),
        (PIXELS[:, :, 0], {}, PIXELS[:, :, 0]),
        (PIXELS[:, 0], {}, PIXELS[:, :1]),
        (np.moveaxis(PIXELS[:, :, 0], 1, -1), {}, PIXELS[:, :, 0]),
        (np.moveaxis(PIXELS[:, 0, :3], 1, -1), {"photometric": "rgb"}, PIXELS[:, 0, :3]),
    ],
)
def test_axes_that_the_file_does_not_name(tmp_path, data, options, expected):
    stack = read_stack(save_tiff(tmp_path, data, **options))
    assert has_pixels(stack.data, expected)
    assert stack.calibration == Calibration()


def test_the_user_can_name_the_axes(tmp_path):
    file = save_tiff(tmp_path, PIXELS[:, :, 0])
    assert has_pixels(read_stack(file, axes="ctyx").data, PIXELS[:, :, 0].swapaxes(0, 1))
    assert read_stack(file, masks=True).shape == (2, 6, 7)
    with pytest.raises(CellfateError, match="--image-axes"):
        read_stack(file, axes="TYX")


def test_frames_appended_one_by_one(tmp_path):
    for frame in FLAT[:, 0]:
        file = save_tiff(tmp_path, frame, append=True)
    assert has_pixels(read_stack(file).data, FLAT)


def test_ome_positions_and_channel_names(tmp_path):
    metadata = {"axes": "TCYX", "Channel": {"Name": ["H2B", "GFP"]}}
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as file:
        for position in range(2):
            file.write(PIXELS[:, :, position], metadata=metadata)
    _, second = read_stacks(tmp_path / "a.ome.tif")
    assert (second.channels, second.position) == (("H2B", "GFP"), 1)
    assert has_pixels(second.data, PIXELS[:, :, 1])


def test_a_directory_of_frames_is_lazy_and_in_numerical_order(tmp_path):
    for number, frame in zip((9, 10, 11), FLAT[:, 0], strict=True):
        tifffile.imwrite(tmp_path / f"well2_t{number}.tif", frame)
    stack = read_stack(tmp_path)
    assert has_pixels(stack.data, FLAT)
    (tmp_path / "well2_t11.tif").write_bytes(b"damaged")
    assert has_pixels(stack.read_frame(1), FLAT[1, 0])
    with pytest.raises(CellfateError, match="t11"):
        stack.read_frame(2)
    for name, cause in (("well2_t13.tif", "lacks the frames"), ("well3_t9.tif", "more than one")):
        (tmp_path / name).touch()
        with pytest.raises(CellfateError, match=cause):
            read_stack(tmp_path)


def test_czi_scenes():
    """Zeiss's pylibCZIrw wrote the file from PIXELS: two depths for each scene, from time 2."""
    first, second = read_stacks(Path(__file__).with_name("scenes.czi"))
    assert has_pixels(first.data, PIXELS[:, :, :2])
    assert has_pixels(second.data[1, 0, 1, 2:4], PIXELS[1, 0, 3, 2:4])
    assert has_pixels(pickle.loads(pickle.dumps(second.data)), PIXELS[:, :, 2:4])
    assert (second.channels, second.calibration.pixel_size) == (("H2B", "GFP"), (2, 0.5, 0.5))


def test_nd2_positions(tmp_path, monkeypatch):
    """No library writes ND2, so a fake has the shape of the nd2 package's reader."""

    events = []

    class File:
        is_legacy, pixel_size = False, (0.25, 0.5, 1)

        def __init__(self, path):
            self.sizes = dict(zip("TCPYX", PIXELS.shape, strict=True))
            self.experiment = [Record(type="TimeLoop", parameters=Record(periodMs=1_800_000))]
            volume = Record(axesCalibrated=(True, True, False))
            channels = [Record(channel=Record(name=name), volume=volume) for name in "ab"]
            self.metadata = Record(channels=channels)
            self.voxel_size = lambda: self.pixel_size
            self.events = lambda: events
            self.to_dask = lambda: dask.array.from_array(PIXELS)

        def __enter__(self):
            return self

        def __exit__(self, *error):
            return None

    (tmp_path / "a.nd2").touch()
    monkeypatch.setitem(sys.modules, "nd2", Record(ND2File=File))
    stack = read_stack(tmp_path / "a.nd2", 4)
    assert has_pixels(stack.data, PIXELS[:, :, 4])
    assert stack.calibration == Calibration("µm", (0.5, 0.25), 0.5)
    events += [
        {"Time [s]": seconds + position, "T Index": frame, "P Index": position}
        for frame, seconds in enumerate([10, 3610, 10810])
        for position in range(5)
    ]
    events.append({"Time [s]": 2.0, "Events": "Stimulation"})
    stack = read_stack(tmp_path / "a.nd2", 4)
    assert stack.frame_times == pytest.approx((0, 1, 3))
    assert stack.calibration.frame_interval == pytest.approx(1.5)
    monkeypatch.setattr(File, "is_legacy", True)
    monkeypatch.setattr(File, "pixel_size", (1, 1, 1))
    assert read_stack(tmp_path / "a.nd2").calibration.pixel_size is None
    monkeypatch.setitem(sys.modules, "nd2", None)
    with pytest.raises(CellfateError, match="pip install nd2"):
        read_stack(tmp_path / "a.nd2")


def test_a_czi_with_a_further_axis_is_refused(tmp_path, monkeypatch):
    sizes = {"H": 3, "T": 2, "Y": 4, "X": 4, "S": 1}
    scene = Record(axes="".join(sizes), shape=tuple(sizes.values()), dtype="u2", sizes=sizes)
    file = Record(scenes={0: scene}, xml_element=None, timestamps=None, set_lock=id, close=list)
    monkeypatch.setitem(sys.modules, "czifile", Record(CziFile=lambda path, squeeze: file))
    (tmp_path / "a.czi").touch()
    with pytest.raises(CellfateError, match="3 images along its axis H"):
        read_stack(tmp_path / "a.czi")


@pytest.mark.parametrize(
    ("metadata", "resolution", "expected"),
    [
        ({"unit": "micron", "yunit": "nm"}, (2, 0.002), (0.5, 0.5)),
        ({"unit": "cm"}, (20_000, 20_000), (0.5, 0.5)),
        ({"unit": "inch"}, (300, 300), None),
        ({"unit": "cm"}, (28.35, 28.35), None),
    ],
)
def test_imagej_units(tmp_path, metadata, resolution, expected):
    file = save_tiff(tmp_path, FLAT, imagej=True, resolution=resolution, metadata=metadata)
    assert read_stack(file).calibration.pixel_size == expected


def test_ome_units_and_measured_times_survive_a_copy(tmp_path):
    metadata = {"axes": "TCYX", "TimeIncrement": 0.5, "TimeIncrementUnit": "d"}
    for axis in "XY":
        metadata |= {f"PhysicalSize{axis}": 6.5e-5, f"PhysicalSize{axis}Unit": "cm"}
    file = save_tiff(tmp_path, FLAT, ome=True, metadata=metadata)
    assert read_stack(file).calibration == Calibration("µm", (0.65, 0.65), 12)
    metadata["Plane"] = {"DeltaT": [5, 65, 245], "DeltaTUnit": ["min"] * 3}
    write_stack(
        read_stack(save_tiff(tmp_path, FLAT, ome=True, metadata=metadata)), tmp_path / "b.tif"
    )
    assert read_stack(tmp_path / "b.tif").frame_times == pytest.approx((0, 1, 4))


def test_appledouble_files_are_not_frames(tmp_path):
    for number, frame in enumerate(FLAT[:, 0]):
        tifffile.imwrite(tmp_path / f"t{number}.tif", frame)
        (tmp_path / f"._t{number}.tif").write_bytes(b"resource fork")
    assert has_pixels(read_stack(tmp_path).data, FLAT)


def test_imagej_omits_a_z_step_of_one_unit(tmp_path):
    metadata = {"axes": "TZYX", "unit": "micron"}
    file = save_tiff(tmp_path, PIXELS[:, 0], imagej=True, resolution=(4, 4), metadata=metadata)
    assert read_stack(file).calibration.pixel_size == (1, 0.25, 0.25)
