"""Convert layers that belong to no movie, whichever plugin made them, to stacks and movies."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import dask.array
import numpy as np
import pandas as pd
from napari.layers import Image, Labels, Layer, Tracks

from napari_cellfate.analysis.model import Analysis
from napari_cellfate.common.errors import CellfateError
from napari_cellfate.gui.layers.factories import ROLE, STACK, get_full_resolution_data
from napari_cellfate.gui.layers.transforms import get_step_sizes, get_unit_factors, get_world_matrix
from napari_cellfate.io.images.frame_files import TIFF_SUFFIXES
from napari_cellfate.io.images.stacks import build_stack, read_stack
from napari_cellfate.io.tracks.timing import discard_default_interval, resolve_frames_and_times
from napari_cellfate.io.units import get_hours_per_unit, get_micrometres_per_unit
from napari_cellfate.movie.build import movie_from_tracks
from napari_cellfate.movie.calibration import Calibration, Stack
from napari_cellfate.movie.movie import Movie
from napari_cellfate.movie.recalibrate import add_notes, recalibrated

SCALE_NOTE = "The layer's scale has no unit, and is taken as µm."
MAX_FRAME_ERROR = 0.25
"""A point of a track must lie within this many frames of one of the image's frames."""


@dataclass(frozen=True, eq=False)
class UnattachedStack:
    """The layers of one image, which may be one for each channel, or of its masks."""

    layers: tuple[Layer, ...]
    stack: Callable[[], Stack]
    """May read a file, so it is called off the GUI thread."""

    @classmethod
    def from_layer(cls, layer: Layer, stack: Stack) -> UnattachedStack:
        return cls((layer,), lambda: stack)

    @property
    def name(self) -> str:
        return " + ".join(layer.name for layer in self.layers)


def find_unattached_stacks(
    layers: Iterable[Layer], analysis: Analysis, *, masks: bool
) -> list[UnattachedStack]:
    """Group the image or `masks` layers outside `analysis`: by shape and source, for images."""
    stacks = (s for e in analysis.entries for s in (e.source.image, e.source.masks) if s)
    attached = [each.data for stack in stacks for each in (stack, stack.source) if each]
    groups: dict[object, list[Layer]] = {}
    for layer in layers:
        if not isinstance(layer, Labels if masks else Image) or layer.ndim < 3:
            continue
        if stack := layer.metadata.get(STACK):
            if not any(stack.data is data for data in attached):
                groups.setdefault(id(stack.data), []).append(layer)
        elif ROLE not in layer.metadata:
            key = id(layer) if masks else (tuple(layer.data.shape), layer.source.path)
            groups.setdefault(key, []).append(layer)
    return [
        UnattachedStack(tuple(group), partial(convert_layers_to_stack, group, masks))
        for group in groups.values()
    ]


def find_unattached_tracks(layers: Iterable[Layer]) -> list[Tracks]:
    """Return the Tracks layers that belong to no movie."""
    return [layer for layer in layers if isinstance(layer, Tracks) and ROLE not in layer.metadata]


def get_builtin_reader_path(layer: Layer) -> Path | None:
    """Return the TIFF file of `layer` if napari's own reader, which drops metadata, opened it."""
    path = Path(layer.source.path or "")
    is_builtin = layer.source.reader_plugin == "napari" and isinstance(layer, Image | Labels)
    return path if is_builtin and path.suffix.lower() in TIFF_SUFFIXES and path.is_file() else None


def convert_layers_to_stack(layers: list[Layer], masks: bool) -> Stack:
    """Return a lazy stack whose channels are `layers`, with the first one's calibration."""
    first = layers[0]
    if stack := first.metadata.get(STACK):
        return stack
    calibration = _build_calibration(first, get_unit_factors(first))
    # Masks come from the layer's data, since the user may have painted on them.
    if not masks and len(layers) == 1 and (path := get_builtin_reader_path(first)):
        stack = read_stack(path)
        if stack.data.size == first.data.size:
            sizes = calibration.pixel_size or stack.calibration.pixel_size
            return replace(
                stack,
                calibration=Calibration(
                    "µm" if sizes else "px",
                    sizes and sizes[-len(stack.shape) :],
                    calibration.frame_interval or stack.calibration.frame_interval,
                ),
            )
    arrays = map(get_full_resolution_data, layers)
    axes = _infer_axes(first)
    stacks = [build_stack(a, axes, calibration, masks=masks, name=first.name) for a in arrays]
    names = [
        layer.name if len(stack.channels) == 1 else f"{layer.name} {channel}"
        for layer, stack in zip(layers, stacks, strict=True)
        for channel in stack.channels
    ]
    data = dask.array.concatenate([stack.data for stack in stacks], axis=1)
    return replace(stacks[0], data=data, channels=tuple(names))


def check_same_field(image: Layer, masks: Layer) -> None:
    """Raise `CellfateError` if the viewer draws `masks` shifted or rotated against `image`."""
    corners = []
    for layer in (image, masks):
        pixels = np.zeros((4, layer.ndim + 1))
        size = np.array(layer.level_shapes[0][: layer.ndim][-2:])
        pixels[:, -3:] = np.column_stack([np.indices((2, 2)).reshape(2, 4).T * size, np.ones(4)])
        factors = np.nan_to_num(get_unit_factors(layer)[-2:], nan=1.0)
        corners.append((pixels @ get_world_matrix(layer).T)[:, -3:-1] * factors)
    # A layer that was added without any transform is assumed to share the other's pixels.
    is_default = (np.array_equal(get_world_matrix(x), np.eye(x.ndim + 1)) for x in (image, masks))
    is_moved = any(np.abs(corner[0]).max() > 0 for corner in corners)
    tolerance = np.ptp(corners[1], axis=0).max() / max(size)
    if (is_moved or not any(is_default)) and not np.allclose(
        corners[0], corners[1], atol=tolerance, rtol=0.01
    ):
        raise CellfateError(
            f"The layers '{image.name}' and '{masks.name}' do not cover the same field in the "
            "viewer. Give them the same position, or crop the image to the masks."
        )


def convert_layer_to_movie(tracks: Tracks, reference: Layer | None) -> Movie:
    """Build a movie from `tracks` where the viewer draws them.

    Frames and positions are those of the image or labels layer `reference`, if there is one, and
    otherwise the world's.
    """
    ndim, factors = tracks.ndim, get_unit_factors(tracks)
    matrix = get_world_matrix(tracks)
    points = tracks.data[:, 1:] @ matrix[:-1, :-1].T + matrix[:-1, -1]
    note = None
    length_unit: Any = "px"
    if reference is None or reference.ndim < ndim:
        reference = tracks
        calibration = _build_calibration(tracks, factors)
        pixels = points[:, 1:] / get_step_sizes(tracks)[1:]
        if not np.isnan(factors[-1]) and (get_step_sizes(tracks)[1:] == 1).all():
            # With a unit and no scale, the data are lengths, and the pixel size is unknown.
            pixels, calibration = pixels * factors[1:], replace(calibration, pixel_size=None)
            length_unit = "µm"
        times, note = _resolve_layer_times(tracks, points[:, 0], factors[0])
        if "time" in times:
            calibration = replace(calibration, frame_interval=None)
    else:
        # The reference's first axis is time; any others before the tracks' own are channels or z.
        axes = [0, *range(reference.ndim - ndim + 1, reference.ndim)]
        reference_factors = get_unit_factors(reference)
        # An axis in "pixels" is drawn without conversion, so it takes the other layer's unit.
        points *= np.nan_to_num(factors / reference_factors[axes], nan=1.0)
        reference_factors[axes] = np.where(
            np.isnan(reference_factors[axes]), factors, reference_factors[axes]
        )
        factors, calibration = reference_factors, _build_calibration(reference, reference_factors)
        inverse = np.linalg.inv(get_world_matrix(reference)[np.ix_([*axes, -1], [*axes, -1])])
        frames, *coordinates = (points @ inverse[:-1, :-1].T + inverse[:-1, -1]).T
        if np.abs(frames - np.rint(frames)).max() > MAX_FRAME_ERROR:
            raise CellfateError(
                f"The times of '{tracks.name}' lie between the frames of '{reference.name}'. "
                "Check the scale and the unit of both layers' first axis."
            )
        pixels, times = np.transpose(coordinates), {"frame": np.rint(frames)}
    table = pd.DataFrame(tracks.features).drop(columns=["parent_id", "time", "z"], errors="ignore")
    table = table.reset_index(drop=True).assign(
        track_id=tracks.data[:, 0].astype(np.int64),
        **times,
        **dict(zip("zyx"[1 - ndim :], pixels.T, strict=True)),
    )
    movie = movie_from_tracks(
        table, name=tracks.name, calibration=Calibration(length_unit), graph=tracks.graph
    )
    notes = [note, calibration.pixel_size and np.isnan(factors[-1]) and SCALE_NOTE]
    movie = add_notes(movie, *(text for text in notes if isinstance(text, str)))
    movie = recalibrated(movie, calibration.pixel_size, calibration.frame_interval)
    return discard_default_interval(movie)


def _resolve_layer_times(
    tracks: Tracks, world_times: np.ndarray, hours_per_unit: float
) -> tuple[dict[str, pd.Series], str | None]:
    """Return the columns `frame` and, with a unit, `time` for `tracks` alone, and any note."""
    step, stored = get_step_sizes(tracks)[0], tracks.data[:, 1]
    hours = None if np.isnan(hours_per_unit) else hours_per_unit
    # With a unit and no scale, the data are times. Otherwise whole numbers count frames.
    frames = None
    if (stored == np.rint(stored)).all() and (step != 1 or hours is None):
        shift = (world_times / step - stored)[0]
        is_whole = np.isclose(shift, round(shift)) and stored.min() + round(shift) >= 0
        frames = pd.Series(stored + round(shift) * is_whole)
    times = pd.Series(world_times, name="time")
    frames, times, note = resolve_frames_and_times(frames, times, hours, tracks.name)
    return {"frame": frames} if times is None else {"frame": frames, "time": times}, note


def _infer_axes(layer: Layer) -> str | None:
    """Return the axes of `layer` if its labels or units state them, and otherwise None."""
    axes = "".join({"frame": "T"}.get(label, label[:1].upper()) for label in layer.axis_labels)
    if len(set(axes) & set("TCZYX")) == layer.ndim and axes.endswith("YX"):
        return axes + "C" * getattr(layer, "rgb", False)
    is_volume = layer.ndim == 4 and get_micrometres_per_unit(layer.units[1])
    return "TZYX" if is_volume and get_hours_per_unit(layer.units[0]) else None


def _build_calibration(layer: Layer, factors: np.ndarray) -> Calibration:
    """Build a calibration from the steps of `layer`, and `factors` from `get_unit_factors`.

    napari's default unit is the pixel, which users leave in place when they set a scale in µm.
    """
    steps, axes = get_step_sizes(layer), _infer_axes(layer)
    has_time = layer.ndim > 2 and not get_micrometres_per_unit(layer.units[0])
    interval = float(np.nan_to_num(steps[0] * factors[0])) if has_time else 0
    space = (
        [axes.index(a) for a in "ZYX" if a in axes]
        if axes
        else range(layer.ndim > 2, layer.ndim)[-3:]
    )
    if np.isnan(factors[-1]) and (steps[space] == 1).all():
        return Calibration(frame_interval=interval or None)
    sizes = (steps * np.nan_to_num(factors, nan=1.0))[space]
    return Calibration("µm", tuple(float(f"{size:.10g}") for size in sizes), interval or None)
