"""OME-Zarr 0.4 and 0.5 images, labels and plates, and plain Zarr arrays."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from napari_cellfate.common.errors import CellfateError, format_list
from napari_cellfate.io.images.series import UNITLESS_SCALE_NOTE, Series, build_calibration
from napari_cellfate.io.units import get_hours_per_unit, get_micrometres_per_unit

IMAGE_KEYS = {"multiscales", "plate", "well", "bioformats2raw.layout"}


def _read_ome_attributes(path: Path) -> dict[str, Any]:
    """Return the OME attributes of the Zarr node at `path`, without importing zarr."""
    for name in ("zarr.json", ".zattrs"):
        if (path / name).is_file():
            document = json.loads((path / name).read_bytes())
            attributes = document.get("attributes", document)
            return dict(attributes.get("ome", attributes))
    return {}


def is_zarr_node(path: Path) -> bool:
    """Return whether `path` is a Zarr group or array."""
    return any((path / name).is_file() for name in ("zarr.json", ".zgroup", ".zarray"))


def is_ome_zarr(path: Path) -> bool:
    """Return whether `path` is an OME-Zarr image, label image, well, plate or collection."""
    try:
        return bool(IMAGE_KEYS & set(_read_ome_attributes(path)))
    except ValueError, AttributeError:
        return False


def list_label_images(path: Path) -> list[Path]:
    """List the label images that belong to the OME-Zarr image at `path`."""
    return [
        path / "labels" / name for name in _read_ome_attributes(path / "labels").get("labels", [])
    ]


def read_zarr(path: Path, masks: bool) -> list[Series]:
    """Read each image in the store at `path`, or with `masks` each image's label image."""
    import yaozarrs
    import zarr

    node, attributes = zarr.open(path.absolute(), mode="r"), _read_ome_attributes(path)
    if isinstance(node, zarr.Array):
        return [Series(node, "Q" * (node.ndim - 2) + "YX")]
    if "multiscales" in attributes:
        labels = list_label_images(path) if masks else []
        if len(labels) > 1:
            raise CellfateError(
                f"{path} has several label images. Choose one: {format_list(labels)}."
            )
        return read_zarr(labels[0], False) if labels else [_read_multiscale(path, node, attributes)]
    if "plate" in attributes:
        members = [well["path"] for well in attributes["plate"]["wells"]]
    elif "well" in attributes:
        members = [image["path"] for image in attributes["well"]["images"]]
    elif "bioformats2raw.layout" in attributes:
        members = yaozarrs.bioformats2raw_series(path)
    else:
        raise CellfateError(
            f"{path} is a Zarr group without an OME-Zarr image. Choose one of its members: "
            f"{format_list(sorted(node))}."
        )
    return [series for member in members for series in read_zarr(path / member, masks)]


def _read_multiscale(path: Path, group: Any, attributes: dict[str, Any]) -> Series:
    import yaozarrs

    document = attributes["multiscales"][0]
    version = attributes.get("version") or document.get("version", "0.4")
    if (model := {"0.4": yaozarrs.v04, "0.5": yaozarrs.v05}.get(version)) is None:
        raise CellfateError(f"{path} is OME-Zarr {version}. Convert it to version 0.4 or 0.5.")
    # Only this part is validated, because many writers deviate in the display settings.
    multiscale = yaozarrs.validate_ome_object(document, model.Multiscale)
    levels = tuple(group[dataset.path] for dataset in multiscale.datasets)
    transforms = [
        *multiscale.datasets[0].coordinateTransformations,
        *(multiscale.coordinateTransformations or ()),
    ]
    scale = np.prod([each.scale for each in transforms if each.type == "scale"], axis=0).tolist()
    space = [index for index, axis in enumerate(multiscale.axes) if axis.type == "space"]
    letters = [{"time": "T", "channel": "C"}.get(axis.type, "Q") for axis in multiscale.axes]
    names = "".join(multiscale.axes[index].name for index in space).upper()
    if sorted(names) != list("XYZ"[: len(space)]):
        names = "ZYX"[-len(space) :]
    for index, letter in zip(space, names, strict=True):
        letters[index] = letter
    steps = dict(zip(letters, scale, strict=True))
    units = {
        a: getattr(axis, "unit", None) for a, axis in zip(letters, multiscale.axes, strict=True)
    }
    is_unitless = not units["X"] and (steps["Y"], steps["X"]) != (1, 1)
    sizes = [
        steps[axis] * (get_micrometres_per_unit(units[axis]) or is_unitless)
        for axis in "ZYX"
        if axis in steps
    ]
    interval = steps.get("T", 0) * (get_hours_per_unit(units.get("T")) or 0)
    channels = attributes.get("omero", {}).get("channels", [])
    return Series(
        levels[0],
        "".join(letters),
        build_calibration(sizes, interval),
        tuple(str(channel.get("label", "")) for channel in channels),
        pyramid=levels if len(levels) > 1 else (),
        notes=(UNITLESS_SCALE_NOTE,) * is_unitless,
    )
