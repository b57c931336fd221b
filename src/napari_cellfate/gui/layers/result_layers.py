"""Keep the layers of a result in the viewer while its movie is shown."""

from collections.abc import Callable, Sequence

import numpy as np
from napari.layers import Image, Layer

from napari_cellfate.gui.layers.viewport import Viewport
from napari_cellfate.gui.state import ViewerState


class ResultLayers:
    """Groups of layers by key. A group waits until the movie's own layers have been added."""

    def __init__(
        self, state: ViewerState, viewport: Viewport, remove: Callable[[list[Layer]], None]
    ) -> None:
        self._layer_list, self._viewport, self._remove = state.viewer.layers, viewport, remove
        self._groups: dict[str, list[Layer]] = {}
        self._pending: list[Layer] = []

    def show_group(self, key: str, layers: Sequence[Layer] = ()) -> None:
        """Replace the group `key` by `layers`, which are in the coordinates of the movie."""
        previous, self._groups[key] = self._groups.get(key, []), list(layers)
        self._pending = [layer for layer in self._pending if layer not in previous] + list(layers)
        self._remove(previous)
        self.add_pending()

    def clear(self) -> None:
        for key in self._groups:
            self.show_group(key)

    def add_pending(self) -> None:
        """Add the waiting layers: images below the cells, and the others on top."""
        if (scene := self._viewport.scene) is None:
            return
        cells, layer_list = scene.get_layers()["cells"], self._layer_list
        active, pending, self._pending = layer_list.selection.active, self._pending, []
        for layer in pending:
            layer.translate = np.add(layer.translate, cells.translate)
            layer.affine = cells.affine
            is_below = isinstance(layer, Image) and cells in layer_list
            layer_list.insert(layer_list.index(cells) if is_below else len(layer_list), layer)
            layer_list.selection.active = active
