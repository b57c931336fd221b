import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_rgb
from qtpy.QtCore import QPoint, Qt
from qtpy.QtWidgets import QApplication

from napari_cellfate.common.palette import CATEGORIES, SELECTED
from napari_cellfate.gui.colouring import BACKGROUND, FIRST, MISSING, Colouring
from napari_cellfate.gui.layers.frames import ColourCodeArray
from napari_cellfate.gui.layers.picking import pick_cells
from napari_cellfate.gui.session import Session
from napari_cellfate.gui.theme import Theme
from napari_cellfate.io.images.stacks import build_stack
from napari_cellfate.movie.build import movie_from_tracks
from napari_cellfate.movie.masks import attach_image, attach_masks
from napari_cellfate.movie.recalibrate import recalibrated
from napari_cellfate.states.settings import StateSettings


def with_masks(movie, first_label=1, dtype="u2"):
    """Attach an image and square masks, with new labels in each frame and one untracked mask."""
    masks = np.zeros((10, 60, 64), dtype)
    masks[:, 50:56, 4:10] = 99
    for row, (frame, (y, x)) in enumerate(
        zip(movie.frame, movie.positions.astype(int), strict=True)
    ):
        masks[frame, y - 4 : y + 5, x - 4 : x + 5] = first_label + row
    movie = attach_masks(movie, build_stack(masks, masks=True))
    return attach_image(movie, build_stack((masks > 0).astype(np.uint8)))


def get_shown_points(layer):
    return layer.data[layer.shown]


def get_canvas_pixel(viewer, world):
    """Return the canvas row and column of the `world` position."""
    camera, size = viewer.scene.camera, np.array(viewer.screenshot(flash=False).shape[:2])
    return np.round((np.array(world) - camera.center[1:]) * camera.zoom + size / 2).astype(int)


@pytest.mark.parametrize(("first_label", "dtype"), [(1, "u2"), (1, "f4"), (4_000_000_000, "u8")])
def test_masks_are_painted_by_the_state_in_each_frame(family, first_label, dtype):
    movie = with_masks(family, first_label, dtype)
    painted = ColourCodeArray(movie, Colouring.from_states(movie).codes)
    assert [painted[frame, :, :][20, 14] for frame in (5, 6)] == [FIRST, FIRST + 1]
    assert painted[6][[20, 52, 0], [28, 6, 0]].tolist() == [FIRST, MISSING, BACKGROUND]
    assert np.asarray(painted).shape == (10, 60, 64)


def test_layers_follow_the_session(qtbot, viewer, session, wait_until_idle, load, family):
    assert Session.from_viewer(viewer) is session
    load(recalibrated(with_masks(family), 0.5, 0.25))
    layers = viewer.layers
    assert [layer.name for layer in layers] == [
        "channel 1",
        "cells",
        "events",
        "selection",
        "tracks",
    ]
    assert {tuple(layer.scale) for layer in layers} == {(1, 0.5, 0.5)}
    assert viewer.dims.axis_labels == ("frame", "y", "x")
    assert sorted(layers["tracks"].graph.values()) == [[0], [0]]

    for frame, event in ((3, [3, 20, 20]), (6, [6, 20, 14])):
        session.show_frame(frame)
        assert get_shown_points(layers["events"]).tolist() == [event]
    assert session.frame == 6

    # A real click selects the cell under it.
    y, x = get_canvas_pixel(viewer, (20 * 0.5, 28 * 0.5))
    canvas = next(
        w
        for w in QApplication.allWidgets()
        if "CanvasBackend" in type(w).__name__ and w.isVisible()
    )
    qtbot.mouseClick(canvas, Qt.MouseButton.LeftButton, pos=QPoint(x, y))
    assert session.movie.cells["id"].take(session.selection.cells).tolist() == [3]
    assert get_shown_points(layers["selection"]).tolist() == [[6, 20, 28]]
    session.overlay.show_range(5.0)
    ring = layers["interaction range"].data[:, 0, 1:]
    assert np.linalg.norm(ring - [20, 28], axis=1) == pytest.approx(10)
    position = tuple(get_canvas_pixel(viewer, (10, 14 + 5)))
    assert viewer.screenshot(flash=False)[position][:3] / 255 == pytest.approx(
        to_rgb(SELECTED), abs=0.1
    )
    session.overlay.show_range(None)
    assert not viewer.screenshot(flash=False)[position][:3].any()

    before = list(layers)
    session.set_colouring(Colouring.from_values("x", session.movie.positions[:, 1]))
    assert layers["cells"].data[6][20, 14] < layers["cells"].data[6][40, 44]
    assert layers["cells"].get_color(MISSING)[0] < session.colouring.colours[MISSING, 0]
    for code in (FIRST, 100, 255):
        assert layers["cells"].get_color(code) == pytest.approx(session.colouring.colours[code])
    assert layers["tracks"].track_colors == pytest.approx(
        session.colouring.colours[session.colouring.codes]
    )
    session.commit(session.analysis.with_drift_subtracted(0), "Subtract")
    assert session.coloured_by_state and list(layers) == before

    layers["tracks"].name = "mine"
    layers.remove("cells")
    layers.remove("selection")
    session.show_detection(0)
    session.undo()
    session.overlay.rebuild()
    wait_until_idle()
    assert [layer.name for layer in layers][1:4] == [
        "cells",
        "events",
        "selection",
    ] and session.frame == 0
    session.undo()
    assert session.movie is None and not [layer for layer in layers if layer.visible]


def test_points_show_the_cells_in_view(viewer, session, load, family):
    load(family)
    session.show_frame(7)
    assert viewer.dims.range[0][:2] == (0, 9)
    for position, colour in (((20, 14), CATEGORIES[1]), ((20, 28), CATEGORIES[0])):
        viewer.layers["tracks"].visible = False
        pixel = viewer.screenshot(flash=False)[tuple(get_canvas_pixel(viewer, position))][:3] / 255
        assert pixel == pytest.approx(0.85 * np.array(to_rgb(colour)), abs=0.05)

    table = pd.DataFrame({"track_id": [1, 2] * 3, "frame": np.repeat([5, 6, 7], 2)})
    deep = movie_from_tracks(table.assign(x=[5, 9] * 3, y=[5, 7] * 3, z=[2.3, 40.2] * 3))
    load(attach_image(deep, build_stack(np.zeros((8, 44, 12, 12), np.uint8), "TZYX")))
    session.show_detection(4)
    assert session.frame == 6
    assert get_shown_points(viewer.layers["cells"])[:, [0, 2, 3]].tolist() == [[6, 7, 9]]
    viewer.dims.ndisplay = 3
    assert get_shown_points(viewer.layers["cells"])[:, 1].tolist() == [2.3, 40.2]
    assert pick_cells(session.overlay.viewport, (6, 100, 5, 5), (0, 1, 0, 0)) == [0]


def test_masks_are_outlines_while_states_come_from_a_marker(
    viewer, session, load, wait_until_idle, family
):
    load(with_masks(family))
    cells = viewer.layers["cells"]
    # The masks are squares of 9 × 9 pixels.
    assert viewer.layers["events"].size[0] == pytest.approx(0.9 * 2 * np.sqrt(81 / np.pi))
    assert cells.data[0][40, 40:49].all()
    session.commit(session.analysis.with_states(StateSettings(marker="marker")), "Call states")
    wait_until_idle()
    assert cells.data[0][40, 38:51].tolist() == [0, FIRST, *[0] * 9, FIRST, 0]
    centre = viewer.screenshot(flash=False)[tuple(get_canvas_pixel(viewer, (40, 44)))]
    assert centre[:3].tolist() == [255, 255, 255]
    session.set_colouring(Colouring.from_values("x", family.positions[:, 1]))
    assert cells.data[0][40, 40:49].all()


def test_the_sequential_scale_brightens_and_contrasts_with_the_dark_theme():
    def compute_luminance(rgb):
        """Return the relative luminance, as WCAG 2 defines it."""
        linear = np.where(rgb <= 0.04045, rgb / 12.92, ((rgb + 0.055) / 1.055) ** 2.4)
        return linear @ [0.2126, 0.7152, 0.0722]

    scale = compute_luminance(Colouring.from_values("x", [0.0, 1.0]).colours[FIRST:, :3])
    background = compute_luminance(np.array(to_rgb(Theme.from_name("dark").background)))
    assert (np.diff(scale[::8]) > 0).all() and (scale[0] + 0.05) / (background + 0.05) >= 3
