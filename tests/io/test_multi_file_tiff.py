"""OME and Micro-Manager data sets that span several files."""

import json
import pickle
import struct

import numpy as np
import pytest
import tifffile

from napari_cellfate.common.errors import CellfateError
from napari_cellfate.io.images.stacks import list_stack_paths, read_stack, read_stacks
from napari_cellfate.movie.calibration import Calibration

OME = '<?xml version="1.0"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" {}</OME>'


def format_ome(uuid, positions):
    """Return OME-XML for `positions`, each a list of (file name, page) for its three frames."""
    images = ""
    for index, planes in enumerate(positions):
        data = "".join(
            f'<TiffData FirstT="{frame}" IFD="{page}" PlaneCount="1">'
            f'<UUID FileName="{name}">urn:{name}</UUID></TiffData>'
            for frame, (name, page) in enumerate(planes)
        )
        images += (
            f'<Image ID="Image:{index}" Name="Pos{index}"><Pixels DimensionOrder="XYCZT" '
            'Type="uint16" SizeX="8" SizeY="8" SizeZ="1" SizeC="1" SizeT="3" '
            f'PhysicalSizeX="{index + 2}" PhysicalSizeY="{index + 2}">{data}</Pixels></Image>'
        )
    return OME.format(f'UUID="urn:{uuid}">{images}')


def write_planes(path, values, description):
    planes = np.multiply.outer(values, np.ones((8, 8))).astype(np.uint16)
    tifffile.imwrite(path, planes, description=description, metadata=None, photometric="minisblack")


def get_values(stack):
    return np.asarray(stack.data)[:, 0, 0, 0].tolist()


def test_one_ome_file_for_each_frame(tmp_path):
    planes = [(f"a_T{frame}.ome.tif", 0) for frame in range(3)]
    for frame, (name, _) in enumerate(planes):
        write_planes(tmp_path / name, [10 * frame + 10], format_ome(name, [planes]))
    for path in (tmp_path, tmp_path / "a_T1.ome.tif"):
        stack = pickle.loads(pickle.dumps(read_stack(path)))
        assert (stack.data.shape, get_values(stack)) == ((3, 1, 8, 8), [10, 20, 30])
    assert list_stack_paths(tmp_path) == [tmp_path]
    write_planes(tmp_path / "a_T3.ome.tif", [40], None)
    with pytest.raises(CellfateError, match="refers to other files"):
        read_stack(tmp_path)


@pytest.mark.parametrize("master", [None, "p0.ome.tif", "p.companion.ome"])
def test_one_ome_file_for_each_position(tmp_path, master):
    names = ["p0.ome.tif", "p1.ome.tif"]
    positions = [[(name, page) for page in range(3)] for name in names]
    (tmp_path / "p.companion.ome").write_text(format_ome("companion", positions))
    for index, name in enumerate(names):
        reference = OME.format(f'UUID="urn:{name}"><BinaryOnly MetadataFile="{master}"/>')
        description = format_ome(name, positions) if master in (None, name) else reference
        write_planes(tmp_path / name, 100 * (index + 1) + np.arange(3), description)
    expected = [[100, 101, 102], [200, 201, 202]]
    assert list(map(get_values, read_stacks(tmp_path))) == expected
    for index, name in enumerate(names):
        (stack,) = read_stacks(tmp_path / name)
        assert (get_values(stack), stack.calibration.pixel_size[0]) == (expected[index], index + 2)
    assert get_values(read_stack(tmp_path / names[0], 1)) == expected[1]


def write_micro_manager(path, position, description):
    """Write three frames in the layout of Micro-Manager's image stack files."""
    summary = {"MicroManagerVersion": "2.0.1", "Frames": 3, "Positions": 2, "Prefix": "m"}
    summary |= {"PixelSize_um": 0.5, "Interval_ms": 900_000}
    summary, text = json.dumps(summary).encode().ljust(200), description.encode() + b"\0"
    first_page, page_size = 40 + len(summary), 162 + 128 + 16
    index_offset = first_page + 3 * page_size
    text_offset = index_offset + 8 + 3 * 20
    content = b"II" + struct.pack("<H", 42)
    content += struct.pack("<9I", first_page, 54773648, index_offset, 0, 0, 0, 0, 2355492, 200)
    content += summary
    index = struct.pack("<2I", 3453623, 3)
    for frame in range(3):
        offset = len(content)
        tags = [(256, 4, 1, 8), (257, 4, 1, 8), (258, 3, 1, 16), (259, 3, 1, 1), (262, 3, 1, 1)]
        tags += [(270, 2, len(text), text_offset), (273, 4, 1, offset + 162), (274, 3, 1, 1)]
        tags += [(277, 3, 1, 1), (278, 4, 1, 8), (279, 4, 1, 128), (296, 3, 1, 1)]
        tags += [(51123, 2, 16, offset + 290)]
        content += struct.pack("<H", 13) + b"".join(struct.pack("<2H2I", *tag) for tag in tags)
        content += struct.pack("<I", offset + page_size if frame < 2 else 0)
        content += np.full(64, 100 * (position + 1) + frame, "<u2").tobytes()
        content += b'{"Frame": 0}   \0'
        index += struct.pack("<5I", 0, 0, frame, position, offset)
    path.write_bytes(content + index + text + bytes(400))


@pytest.mark.parametrize("has_ome", [True, False])
def test_micro_manager_positions_are_separate_movies(tmp_path, has_ome):
    names = [f"m_MMStack_Pos{index}.ome.tif" for index in range(2)]
    positions = [[(name, page) for page in range(3)] for name in names]
    for index, name in enumerate(names):
        description = format_ome(name, positions) if has_ome else "interrupted"
        write_micro_manager(tmp_path / name, index, description)
    expected = [[100, 101, 102], [200, 201, 202]]
    assert [list(map(get_values, read_stacks(tmp_path / name))) for name in names] == [
        [values] for values in expected
    ]
    stacks = read_stacks(tmp_path)
    assert list(map(get_values, stacks)) == expected
    calibration = Calibration("µm", (2, 2)) if has_ome else Calibration("µm", (0.5, 0.5), 0.25)
    assert stacks[0].calibration == calibration
