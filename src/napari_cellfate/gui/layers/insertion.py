"""Add a layer in short steps, between which the event loop handles input."""

from collections.abc import Callable, Iterator

from napari.layers import Layer
from qtpy.QtOpenGLWidgets import QOpenGLWidget

from napari_cellfate.gui.state import ViewerState


def find_canvases(state: ViewerState) -> list[QOpenGLWidget]:
    return list(state.parent().findChildren(QOpenGLWidget))


def add_layer_in_steps(
    state: ViewerState, layer: Layer, insert: Callable[[Layer], object]
) -> Iterator[bool]:
    """Call `insert(layer)`, for `LatestJob.run_steps`.

    The steps are the creation of the sliders, the insertion of the layer while it is hidden, and
    its first paint, which compiles its shaders. Each takes napari about 0.1 s.
    """
    if not state.viewer.layers:
        state.viewer.dims.ndim = layer.ndim
        yield True
    is_visible, layer.visible = layer.visible, False
    insert(layer)
    yield True
    layer.visible = is_visible
    for canvas in find_canvases(state):
        canvas.repaint()
    yield True
