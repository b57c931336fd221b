"""Create layers from stacks and movies. These functions may run on any thread."""

from dataclasses import replace
from typing import Any

import numpy as np
from napari.layers import Image, Labels, Layer, Tracks
from napari.utils.colormaps import CyclicLabelColormap

from napari_cellfate.gui.colouring import MISSING, Colouring
from napari_cellfate.gui.layers.frames import (
    CHANNEL_COLOURS,
    ChannelArray,
    ColourCodeArray,
    MaskArray,
    estimate_contrast_limits,
)
from napari_cellfate.gui.layers.geometry import get_pixel_coordinates
from napari_cellfate.gui.layers.transforms import convert_to_movie_units
from napari_cellfate.movie.calibration import Calibration, Stack
from napari_cellfate.movie.movie import Movie

MOVIE, ROLE, STACK = "cellfate_movie", "cellfate_role", "cellfate_stack"
"""Keys of a layer's metadata: its `Movie`, its role in the scene, and its `Stack`."""
TAIL_FRAMES = 8
MISSING_BRIGHTNESS = 0.45


def get_layer_transform(calibration: Calibration, ndim: int) -> dict[str, Any]:
    """Return the scale, units and axis labels for layer data in frames and pixels."""
    unit = "µm" if calibration.length_unit == "µm" or calibration.pixel_size else "pixel"
    return {
        "scale": (1.0, *(1.0, *calibration.get_scale(ndim))[-ndim:]),
        "units": ("pixel", *(unit,) * ndim),
        "axis_labels": ("frame", *"zyx"[-ndim:]),
    }


def apply_calibration(layer: Layer, movie: Movie) -> None:
    """Express `layer`, which shows or was used for `movie`, in the movie's frames and units."""
    transform = get_layer_transform(movie.calibration, layer.ndim - 1)
    scale = np.array(transform.pop("scale"))
    if not isinstance(layer, Tracks) and (stack := movie.image or movie.masks):
        # The layer's pixels may be larger or smaller than the movie's.
        scale[-2:] *= np.divide(stack.shape[-2:], layer.level_shapes[0][: layer.ndim][-2:])
    convert_to_movie_units(layer, movie.calibration, scale)
    for name, value in transform.items():
        setattr(layer, name, value)


def get_full_resolution_data(layer: Layer) -> Any:
    """Return the data of `layer`, or its finest level if it is multiscale."""
    return layer.data[0] if getattr(layer, "multiscale", False) else layer.data


def _list_levels(stack: Stack) -> list[Stack]:
    return [replace(stack, data=level) for level in stack.pyramid] or [stack]


def get_movie_transform(movie: Movie) -> dict[str, Any]:
    return get_layer_transform(movie.calibration, get_pixel_coordinates(movie, [0]).shape[1] - 1)


def create_image_layers(stack: Stack) -> list[Layer]:
    layers = []
    for channel, name in enumerate(stack.channels):
        levels = [ChannelArray(level, channel) for level in _list_levels(stack)]
        layers.append(
            Image(
                levels if stack.pyramid else levels[0],
                name=name,
                rgb=False,
                multiscale=bool(stack.pyramid),
                contrast_limits=estimate_contrast_limits(levels[-1]),
                colormap=CHANNEL_COLOURS[channel % len(CHANNEL_COLOURS)],
                blending="additive" if channel else "translucent_no_depth",
                metadata={ROLE: "image", STACK: stack},
                **get_layer_transform(stack.calibration, len(stack.shape)),
            )
        )
    return layers


def create_masks_layer(stack: Stack) -> Labels:
    """Create a layer of masks that belong to no movie yet, coloured by label."""
    levels = list(map(MaskArray, _list_levels(stack)))
    layer = Labels(
        levels if stack.pyramid else levels[0],
        name=stack.path.stem if stack.path else "masks",
        multiscale=bool(stack.pyramid),
        metadata={ROLE: "masks", STACK: stack},
        **get_layer_transform(stack.calibration, len(stack.shape)),
    )
    layer.editable = False
    return layer


def create_cells_layer(movie: Movie, colouring: Colouring) -> Labels:
    assert movie.masks is not None
    colormap, opacity = get_label_style(movie, colouring)
    layer = Labels(
        ColourCodeArray(movie, colouring.codes),
        name="cells",
        multiscale=False,
        colormap=colormap,
        opacity=opacity,
        **get_layer_transform(movie.calibration, len(movie.masks.shape)),
    )
    layer.editable = False
    return layer


def get_label_style(
    movie: Movie, colouring: Colouring, outlines: bool = False
) -> tuple[CyclicLabelColormap, float]:
    """Return the masks' colormap and opacity.

    The colormap is cyclic, because a direct one would run numba on the GUI thread.
    """
    colours, opacity = colouring.colours.copy(), 1.0
    if movie.image and colouring.limits:
        # A continuous scale is opaque, and missing values are darker than its low end.
        colours[MISSING, :3] *= MISSING_BRIGHTNESS
    elif movie.image and not outlines:
        opacity = 0.8
    return CyclicLabelColormap(colors=colours), opacity


def create_tracks_layer(movie: Movie) -> Tracks:
    """Create a layer in which track `i` is cell `i`: napari's memory grows with the largest id.

    napari sorts by id and frame, which is the movie's own order, so the colours match row by row.
    """
    mother = movie.cells["mother"].to_numpy()
    daughters = np.flatnonzero(mother >= 0)
    return Tracks(
        np.column_stack([movie.cell, get_pixel_coordinates(movie)]),
        graph={int(cell): [int(mother[cell])] for cell in daughters},
        name="tracks",
        tail_length=TAIL_FRAMES,
        tail_width=2,
        # Additive blending washes the colours out over bright cells.
        blending="translucent_no_depth",
        **get_movie_transform(movie),
    )
