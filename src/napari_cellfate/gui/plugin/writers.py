"""File > Save Layers, for our layers and for any Tracks layer, which napari cannot save itself."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from napari.layers import Layer
from qtpy.QtCore import QThread
from qtpy.QtWidgets import QApplication

from napari_cellfate.common.atomic_write import OutputExistsError, write_directory_atomically
from napari_cellfate.common.errors import CellfateError
from napari_cellfate.gui.docks.data.unattached_layers import (
    convert_layer_to_movie,
    convert_layers_to_stack,
)
from napari_cellfate.gui.layers.factories import MOVIE, ROLE, STACK
from napari_cellfate.gui.widgets.saving import ask_confirmation
from napari_cellfate.io.write import write_stack, write_state_masks, write_tracks
from napari_cellfate.movie.movie import Movie

type LayerData = tuple[Any, dict[str, Any], str]
DERIVED_ROLES = ("events", "selection", "range")
"""Layers that hold only the markers in view, which are derived from the tracks and states."""


@dataclass(frozen=True)
class _OutputFile:
    """One file of a save."""

    suffix: str
    write: Callable[[Path, bool], object]
    """Takes the path, and whether to overwrite it."""
    inputs: tuple[Path | None, ...] = ()


@contextmanager
def _translate_errors() -> Iterator[None]:
    """Re-raise `CellfateError` as `OSError`: napari takes a `ValueError` for a missing writer."""
    try:
        yield
    except CellfateError as error:
        raise OSError(str(error)) from error


@_translate_errors()
def write_tracks_layer(path: str, data: Any, attributes: dict[str, Any]) -> list[str]:
    """Write a Tracks layer in the format that the suffix of `path` selects."""
    output = _prepare_tracks((data, attributes, "tracks"), Path(path).suffix)
    return _write_with_confirmation(path, output.write)


@_translate_errors()
def write_labels_layer(path: str, data: Any, attributes: dict[str, Any]) -> list[str]:
    """Write a Labels layer to `path` as OME-TIFF."""
    return _write_with_confirmation(path, _prepare_stack((data, attributes, "labels")).write)


@_translate_errors()
def write_layers(path: str, layers: list[LayerData]) -> list[str]:
    """Write one file for each of `layers`, atomically.

    If `path` has a suffix, the tracks go there and the rest beside them; else it is a directory.
    """
    target, seen = Path(path), set()
    outputs: dict[str, _OutputFile] = {}
    directory, prefix = (target.parent, f"{target.stem}-") if target.suffix else (target, "")
    # A TIFF file has no position, so the tracks are saved relative to the image beside them.
    stacks = (layer for kind in ("image", "labels") for layer in layers if layer[2] == kind)
    reference = next(stacks, None)
    for layer in layers:
        _, attributes, kind = layer
        metadata = attributes["metadata"]
        # The channels of one image are separate layers, and the dots duplicate the tracks.
        identity = id(metadata.get(STACK, attributes))
        is_derived = metadata.get(ROLE) in DERIVED_ROLES or (MOVIE in metadata and kind == "points")
        if is_derived or identity in seen:
            continue
        seen.add(identity)
        stem = attributes["name"]
        if kind == "tracks":
            output = _prepare_tracks(layer, target.suffix or ".csv", reference)
        elif kind in ("image", "labels"):
            output = _prepare_stack(layer)
            stem = {"image": "image", "cells": "states"}.get(metadata.get(ROLE), stem)
        else:
            output = _OutputFile(".csv", partial(_write_with_napari, layer))
        stem = prefix + re.sub(r"[^\w\- ]", "_", stem)
        if kind == "tracks" and target.suffix and target.name not in outputs:
            stem = target.stem
        while (stem + output.suffix).casefold() in map(str.casefold, outputs):
            stem += "_"
        outputs[stem + output.suffix] = output

    def write_outputs(_: Path, overwrite: bool) -> None:
        inputs = [file for output in outputs.values() for file in output.inputs]
        with write_directory_atomically(directory, overwrite=overwrite, inputs=inputs) as draft:
            for name, output in outputs.items():
                output.write(draft / name, False)

    _write_with_confirmation(path, write_outputs)
    return [str(directory / name) for name in outputs]


def _write_with_confirmation(path: str, write: Callable[[Path, bool], object]) -> list[str]:
    """Call `write`, and ask before overwriting: napari may add a suffix after its own question."""
    try:
        write(Path(path), False)
    except OutputExistsError:
        window = QApplication.activeWindow()
        if window is None or not QThread.currentThread().loopLevel():
            raise
        if not ask_confirmation(window, f"Replace what was saved earlier as {path}?"):
            raise CellfateError("Nothing was saved.") from None
        write(Path(path), True)
    return [path]


def _prepare_tracks(
    layer: LayerData, suffix: str, reference: LayerData | None = None
) -> _OutputFile:
    movie: Movie = layer[1]["metadata"].get(MOVIE) or convert_layer_to_movie(
        Layer.create(*layer), reference and Layer.create(*reference)
    )
    return _OutputFile(suffix, partial(write_tracks, movie), tuple(movie.input_paths))


def _prepare_stack(layer: LayerData) -> _OutputFile:
    metadata = layer[1]["metadata"]
    movie = metadata.get(MOVIE) if metadata.get(ROLE) == "cells" else None
    if movie and movie.states:
        return _OutputFile(".ome.tif", partial(write_state_masks, movie), tuple(movie.input_paths))
    is_labels = layer[2] == "labels"
    stack = movie.masks if movie else convert_layers_to_stack([Layer.create(*layer)], is_labels)
    return _OutputFile(".ome.tif", partial(write_stack, stack), (stack.path,))


def _write_with_napari(layer: LayerData, path: Path, overwrite: bool) -> None:
    if not Layer.create(*layer).save(str(path)):
        raise CellfateError(f"napari cannot save the layer '{layer[1]['name']}'. Leave it out.")
