"""Nikon ND2 and Zeiss CZI files, through the libraries of the `microscopes` extra."""

from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np
import pandas as pd

from napari_cellfate.common.errors import CellfateError
from napari_cellfate.io.images.series import (
    FileHandle,
    PlaneArray,
    Series,
    build_calibration,
    split_positions,
)

ND2_TIME_COLUMN = "Time [s]"


def _import_library(name: str, path: Path) -> Any:
    try:
        return import_module(name)
    except ImportError:
        raise CellfateError(
            f"Reading {path} requires the package {name}. Install it with: pip install {name}"
        ) from None


def read_nd2(path: Path) -> list[Series]:
    """Read each stage position of an ND2 file, with its measured frame times."""
    with _import_library("nd2", path).ND2File(path) as file:
        data, axes, sizes = file.to_dask(), "".join(file.sizes), tuple(file.voxel_size())[::-1]
        loops = [loop.parameters for loop in file.experiment if "TimeLoop" in loop.type]
        periods = [period.periodMs for loop in loops for period in getattr(loop, "periods", [loop])]
        channels = [] if file.is_legacy else file.metadata.channels or []
        events = pd.DataFrame([] if file.is_legacy else file.events())
    # The library reports 1 µm for an axis that is not calibrated.
    flags = channels[0].volume.axesCalibrated[::-1] if channels else np.not_equal(sizes, 1)
    interval = periods[0] / 3_600_000 if len(set(periods)) == 1 else None
    calibration = build_calibration(np.multiply(sizes, flags).tolist(), interval)
    names = tuple(channel.channel.name for channel in channels)
    positions = split_positions(Series(data, axes, calibration, names), "P")
    if not {ND2_TIME_COLUMN, "T Index"} <= set(events):
        return positions
    position_index = events.get("P Index", np.zeros(len(events)))
    return [
        series.with_times(
            (
                events[position_index == index].groupby("T Index")[ND2_TIME_COLUMN].min() / 3600
            ).tolist()
        )
        for index, series in enumerate(positions)
    ]


def _open_czi(path: Path) -> Any:
    file = _import_library("czifile", path).CziFile(path, squeeze=False)
    file.set_lock(True)
    return file


class _CziScene(PlaneArray):
    """One scene of a CZI file, with colour samples as its last axis."""

    def __init__(self, path: Path, handle: FileHandle, scene: int) -> None:
        self.path, self._handle, self._scene = path, handle, scene
        image = handle.file.scenes[scene]
        self.axes, self.shape, self.dtype = image.axes, image.shape, image.dtype
        self.outer_ndim = self.axes.index("Y")
        for axis, size in image.sizes.items():
            if size > 1 and axis not in "TCZYXS":
                raise CellfateError(
                    f"{path} has {size} images along its axis {axis}, besides time, channel and "
                    "depth. Combine them, or save one of them, in ZEN."
                )

    def read_plane(self, index: int) -> np.ndarray:
        image, outer = self._handle.file.scenes[self._scene], slice(self.outer_ndim)
        coordinates = np.add(np.unravel_index(index, self.shape[outer]), image.start[outer])
        selection = dict(zip(self.axes[outer], coordinates, strict=True))
        # Without the scene's bounding box, a mosaic's plane would shrink to the tiles that it has.
        return np.asarray(image(roi=image.bbox, **selection).asarray())


def read_czi(path: Path) -> list[Series]:
    """Read each scene of a CZI file, with its measured frame times."""
    path = path.absolute()
    handle = FileHandle(partial(_open_czi, path))
    file = handle.file
    metadata = Element("empty") if file.xml_element is None else file.xml_element
    sizes = [
        float(metadata.findtext(f"Metadata/Scaling/Items/Distance[@Id='{axis}']/Value") or 0) * 1e6
        for axis in "ZYX"
    ]
    dimensions = "Metadata/Information/Image/Dimensions"
    seconds = float(metadata.findtext(f"{dimensions}/T/Positions/Interval/Increment") or 0)
    calibration = build_calibration(sizes, seconds / 3600)
    names = tuple(c.get("Name", "") for c in metadata.findall(f"{dimensions}/Channels/Channel"))
    # Time stamps are in seconds or in days, so they are used only if the nominal interval agrees.
    stamps = np.ravel([] if file.timestamps is None else file.timestamps)
    are_seconds = seconds and len(stamps) > 1 and np.median(np.diff(stamps)) > seconds / 2
    hours = (stamps / 3600).tolist() if are_seconds else []
    scenes = [_CziScene(path, handle, scene) for scene in file.scenes]
    return [Series(scene, scene.axes, calibration, names).with_times(hours) for scene in scenes]
