"""Read ImageJ, OME, Micro-Manager and plain TIFF files lazily, and write OME-TIFF."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile

from napari_cellfate.common.errors import CellfateError
from napari_cellfate.common.runner import Runner
from napari_cellfate.io.images.series import (
    FileHandle,
    PlaneArray,
    Series,
    build_calibration,
    convert_pixel_size,
    split_positions,
)
from napari_cellfate.io.units import get_hours_per_unit, get_micrometres_per_unit
from napari_cellfate.movie.calibration import Stack

RESOLUTION_UNITS = {3: "cm", 4: "mm", 5: "um"}
"""By the value of the tag ResolutionUnit. Its default, the inch, is not evidence of calibration."""


def _open_tiff(path: Path) -> tifffile.TiffFile:
    """Open the data set that `path` belongs to, through the file that holds its OME metadata."""
    options: dict[str, Any] = {}
    with tifffile.TiffFile(path) as file:
        xml = file.ome_metadata
        has_images = bool(_list_ome_images(file))
    reference = ElementTree.fromstring(xml).find("{*}BinaryOnly") if xml else None
    name = "" if reference is None else Path(reference.get("MetadataFile", "")).name
    if (master := path.parent / name).is_file():
        has_images = True
        if master.suffix.lower() in (".ome", ".xml"):
            options["omexml"] = master.read_text("utf-8")
        else:
            path = master
    if has_images:
        # Unlike Micro-Manager's index, OME has a series, a calibration and times for each position.
        options["is_mmstack"] = False
    file = tifffile.TiffFile(path, **options)
    file.filehandle.set_lock(True)
    return file


def _list_ome_images(file: tifffile.TiffFile) -> list[ElementTree.Element]:
    xml = file.ome_metadata
    return ElementTree.fromstring(xml).findall("{*}Image") if xml else []


class _TiffArray(PlaneArray):
    """One series of a TIFF data set, or with `index` None all its series along a new axis."""

    def __init__(self, path: Path, handle: FileHandle, index: int | None) -> None:
        self.path, self._handle, self._index = path, handle, index
        series = handle.file.series[index or 0]
        self.shape, self.dtype, self.axes = series.shape, series.dtype, series.axes
        if index is None:
            self.shape, self.axes = (len(handle.file.series), *self.shape), f"Q{self.axes}"
        size = series.keyframe.size
        self.outer_ndim = next(n for n in range(self.ndim) if np.prod(self.shape[n:]) == size)

    def list_file_names(self) -> set[str]:
        """Return the names of the files that hold its planes."""
        series = self._handle.file.series[self._index or 0]
        if not series.is_multifile and series.kind != "ome":
            return {self.path.name}
        return {page.parent.filename for page in series if page is not None}

    def read_plane(self, index: int) -> np.ndarray:
        file = self._handle.file
        with file.filehandle.lock:
            series = file.series[self._index or 0]
            size = series.keyframe.size
            if self._index is None:
                series_index, index = divmod(index, series.size // size)
                series = file.series[series_index]
            # ImageJ lists only the first page of a stack beyond 4 GB.
            if series.is_truncated and series.dataoffset:
                file.filehandle.seek(series.dataoffset + index * size * self.dtype.itemsize)
                return file.filehandle.read_array(file.byteorder + self.dtype.char, size)
            page = series[index]
            if page is None:
                return np.zeros(size, self.dtype)
            if page.parent is not file:
                # A data set can have more files than a process may keep open.
                page.parent.filehandle.open()
                with closing(page.parent.filehandle):
                    return page.asarray(maxworkers=1)
        return page.asarray(maxworkers=1)


def read_tiff(path: Path) -> list[Series]:
    """Read each stage position of the data set that the TIFF file at `path` belongs to."""
    path = path.absolute()
    handle = FileHandle(partial(_open_tiff, path))
    file = handle.file
    if images := _list_ome_images(file):
        by_name = {image.get("Name"): image for image in images}
        if len(images) != len(file.series):  # The files of some positions are missing.
            images = [by_name.get(series.name, images[0]) for series in file.series]
        arrays = [_TiffArray(path, handle, index) for index in range(len(images))]
        return list(map(_describe_ome, arrays, images, strict=True))
    # A script that appends frames one by one leaves each as a series of its own.
    is_appended = len(file.series) > 1 and len({series.shape for series in file.series}) == 1
    array = _TiffArray(path, handle, None if is_appended else 0)
    if file.series[0].kind == "mmstack":
        return _describe_micro_manager(array, file.micromanager_metadata)
    return [_describe_imagej(array, file)]


def list_data_set_files(path: Path) -> set[str]:
    """Return the names of the files in the data set of the TIFF file at `path`."""
    handle = FileHandle(partial(_open_tiff, path))
    arrays = (_TiffArray(path, handle, index) for index in range(len(handle.file.series)))
    return {name for array in arrays for name in array.list_file_names()}


def _describe_imagej(array: _TiffArray, file: tifffile.TiffFile) -> Series:
    """Take the metadata from ImageJ's description, or else from the resolution tags."""
    imagej, page = file.imagej_metadata or {}, file.pages.first
    unit = imagej.get("unit")
    if not get_micrometres_per_unit(unit):
        unit = RESOLUTION_UNITS.get(page.resolutionunit)
    x, y = (1 / resolution if resolution else 0 for resolution in page.resolution)
    sizes = [
        # ImageJ omits a spacing of exactly one unit.
        convert_pixel_size(
            abs(imagej.get("spacing", 1 if imagej else 0)), imagej.get("zunit", unit)
        ),
        convert_pixel_size(y, imagej.get("yunit", unit)),
        convert_pixel_size(x, unit),
    ]
    interval = imagej.get("finterval", 0) * (get_hours_per_unit(imagej.get("tunit", "s")) or 0)
    count, labels = imagej.get("channels", 1), imagej.get("Labels", [])
    names_channels = isinstance(labels, list) and labels[:count] == labels[count : 2 * count]
    channels = tuple(labels[:count]) if names_channels else ()
    return Series(array, array.axes, build_calibration(sizes, interval), channels)


def _describe_ome(array: _TiffArray, image: ElementTree.Element) -> Series:
    """Take the metadata from an OME `image` element, preferring measured times to the nominal."""

    def convert_time(element: ElementTree.Element, name: str) -> float:
        return float(element.get(name, 0)) * (
            get_hours_per_unit(element.get(f"{name}Unit", "s")) or 0
        )

    pixels = image.find("{*}Pixels")
    assert pixels is not None
    sizes = [
        convert_pixel_size(float(pixels.get(name, 0)), pixels.get(f"{name}Unit", "um"))
        for name in ("PhysicalSizeZ", "PhysicalSizeY", "PhysicalSizeX")
    ]
    times: dict[int, float] = {}
    for plane in pixels.findall("{*}Plane[@DeltaT]"):
        frame = int(plane.get("TheT", 0))
        times[frame] = min(times.get(frame, np.inf), convert_time(plane, "DeltaT"))
    frames, hours = sorted(times), [times[frame] for frame in sorted(times)]
    interval = convert_time(pixels, "TimeIncrement")
    if not interval and len(times) > 1:
        interval = max(float(np.median(np.diff(hours) / np.diff(frames))), 0)
    channels = tuple(channel.get("Name", "") for channel in pixels.findall("{*}Channel"))
    series = Series(array, array.axes, build_calibration(sizes, interval), channels)
    return replace(series.with_times(hours), is_in_file=array.path.name in array.list_file_names())


def _describe_micro_manager(array: _TiffArray, metadata: dict[str, Any]) -> list[Series]:
    """Take the metadata from Micro-Manager's summary: an interrupted acquisition has no OME."""
    import dask.array

    summary, size = metadata["Summary"], metadata["Summary"].get("PixelSize_um")
    calibration = build_calibration(
        [abs(summary.get("z-step_um") or 0), size, size], summary.get("Interval_ms", 0) / 3_600_000
    )
    chunks = (1,) * array.outer_ndim + array.shape[array.outer_ndim :]
    data = dask.array.from_array(array, chunks, name=False, meta=np.empty(0, array.dtype))
    series = Series(data, array.axes, calibration, tuple(summary.get("ChNames", ())))
    in_file = metadata["IndexMap"][:, 3]
    return [
        replace(position, is_in_file=index in in_file)
        for index, position in enumerate(split_positions(series, "R"))
    ]


def write_tiff(
    path: Path, stack: Stack, runner: Runner | None = None, description: str = ""
) -> None:
    """Write `stack` to `path` as OME-TIFF, with one frame in memory at a time."""
    shape, calibration = stack.data.shape, stack.calibration
    # OME has no 64-bit integers.
    dtype = np.dtype(
        {"int64": "int32", "uint64": "uint32"}.get(stack.data.dtype.name, stack.data.dtype)
    )

    def generate_planes() -> Iterator[np.ndarray]:
        for frame, channel in np.ndindex(shape[:2]):
            if runner:
                runner.report(f"Saving {path.name}", frame / stack.frames)
            pixels = stack.read_frame(frame, channel)
            narrowed = pixels.astype(dtype, copy=False)
            if narrowed is not pixels and (narrowed != pixels).any():
                raise CellfateError(f"{path.name} would need 64-bit values, which OME-TIFF lacks.")
            yield from narrowed.reshape(-1, *shape[-2:])

    metadata: dict[str, Any] = {
        "axes": "TCZYX" if len(shape) == 5 else "TCYX",
        "Channel": {"Name": list(stack.channels)},
    }
    for axis, size in zip("XYZ", (calibration.pixel_size or ())[::-1], strict=False):
        metadata[f"PhysicalSize{axis}"] = size
    if calibration.frame_interval:
        metadata["TimeIncrement"] = calibration.frame_interval * 3600
    if stack.frame_times:
        seconds = np.repeat(stack.frame_times, np.prod(shape[1:-2])) * 3600
        metadata["Plane"] = {"DeltaT": seconds.tolist()}
    if description:
        metadata["Description"] = description
    is_large = np.prod(shape, dtype=float) * dtype.itemsize > 2**31
    with tifffile.TiffWriter(path, bigtiff=bool(is_large), ome=True) as file:
        file.write(
            generate_planes(),
            shape=shape,
            dtype=dtype,
            photometric="minisblack",
            compression="zlib",
            compressionargs={"level": 1},
            metadata=metadata,
        )
