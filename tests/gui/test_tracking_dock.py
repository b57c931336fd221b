from dataclasses import replace

import numpy as np
import pytest
from qtpy.QtCore import Qt
from qtpy.QtTest import QTest

import napari_cellfate as cf
from benchmarks.linking_scenes import build_scene, list_links
from napari_cellfate.features.regions import compute_region_feature

PIXEL, CENTRE, RADIUS, SLOPE = 2.0, 300.0, 100.0, -0.01


def compute_wound_rate(cells):
    return 0.08 * np.exp(SLOPE * (np.linalg.norm(cells.positions - CENTRE, axis=1) - RADIUS))


def press_key(session, key):
    window = session.parent()
    window.activateWindow()
    assert QTest.qWaitForWindowActive(window)
    QTest.keyClick(window.focusWidget() or window, key)


def test_from_masks_to_the_distance_from_a_wound(
    viewer, session, dock, wait_until_idle, monkeypatch
):
    colony = cf.ColonySettings(
        founders=450, size=600, duration=24, frame_interval=1, cycle=60, diameter=18, diffusion=2
    )
    image_settings = cf.ImageSettings(image_pixel=PIXEL, nucleus_radius=6, rise=1)
    truth = cf.render(
        cf.simulate_colony(colony, rate=compute_wound_rate), image_settings, size=(600, 600)
    )
    scene = build_scene(
        np.asarray(truth.masks.data[:, 0]), dict(enumerate(truth.cells["mother"] + 1, 1))
    )
    transform = {"scale": (1, PIXEL, PIXEL), "units": ("h", "µm", "µm")}
    viewer.add_image(np.asarray(truth.image.data[:, 1]), name="marker", **transform)
    chooser = dock("Data").from_layers
    assert chooser.hint.isVisible() and not chooser.link.isVisible()
    viewer.add_labels(scene.masks, name="nuclei", **transform)
    wait_until_idle()
    chooser.link.click()
    wait_until_idle()
    tracking = dock("Tracking")
    linked = list_links(session.movie)
    assert len(linked ^ scene.links) < 0.01 * len(scene.links)
    session.commit(session.analysis.with_states(cf.StateSettings(marker="marker")), "Call states")
    wait_until_idle()

    # Exchange two distant tracks in different states, which the review must find and mend.
    movie, editing, cells_layer = session.movie, tracking.editing, viewer.layers["cells"]
    rows = movie.get_rows_in_frame(12)
    rows = rows[(movie.first_rows[movie.cell[rows]] < rows) & (movie.link_confidence[rows] == 1)]
    on = rows[movie.states.codes[rows - 1] == 1][0]
    off = rows[movie.states.codes[rows] == 0]
    off = off[np.linalg.norm(movie.positions[off] - movie.positions[on], axis=1).argmin()]
    session.show_frame(12)
    session.select(movie.cell[[on, off]])
    press_key(session, Qt.Key.Key_X)
    wait_until_idle()
    assert len(list_links(session.movie) ^ linked) == 4
    assert viewer.layers["cells"] is cells_layer and session.frame == 12
    np.testing.assert_array_equal(viewer.layers["tracks"].data[:, 0], session.movie.cell)
    swapped = session.recorded
    suspicious = replace(swapped, detections=swapped.detections.drop(columns="reviewed"), edits=())
    session.commit(
        cf.Analysis().with_movies([suspicious]).with_states(cf.StateSettings(marker="marker")),
        "Open",
    )
    wait_until_idle()
    for _ in range(5):
        press_key(session, Qt.Key.Key_N)
        if (
            editing.suspects.table["problem"].iloc[editing.suspects.currentIndex().row()] == "jump"
            and session.frame == 12
        ):
            break
    assert editing.suggestion.action == "swap" and len(session.selection.cells) == 2
    press_key(session, Qt.Key.Key_F)
    wait_until_idle()
    assert list_links(session.movie) == linked
    mended = session.analysis
    editing.undo.click()
    assert list_links(session.movie) != linked
    editing.redo.click()
    wait_until_idle()
    assert session.analysis is mended

    tracking.regions.name.setText("wound")
    tracking.regions.draw.click()
    viewer.layers["wound"].add_ellipses(np.array([[CENTRE, CENTRE], [RADIUS, RADIUS]]) / PIXEL)
    tracking.regions.use.click()
    wait_until_idle()
    expected = np.linalg.norm(session.movie.positions - CENTRE, axis=1) - RADIUS
    np.testing.assert_allclose(
        compute_region_feature(session.movie, "distance:wound")[1], expected, atol=0.3
    )

    hazard = dock("Hazard")
    assert "distance:wound" in hazard.question.form.get_field("features")
    hazard.question.form.set_fields(
        link="multiplicative", features=("time", "density", "distance:wound"), resamples=10, folds=3
    )
    hazard.fit.click()
    wait_until_idle()
    result = hazard.view.result
    assert result.summary["selected"] == ["distance:wound"]
    (row,) = result.coefficients.query("feature == 'distance:wound'").itertuples()
    assert row.low < SLOPE < row.high and "per µm" in row.unit
    monkeypatch.setattr("napari_cellfate.report.page.figures_of", lambda _: {})
    assert str(session.movie.edits[0]) in cf.report_html(result)
    session.commit(
        session.analysis.with_edit(0, cf.LineageEdit("cut", session.movie.cells["id"][0], 1)), "Cut"
    )
    assert not session.analysis.is_current("hazard")
    wait_until_idle()


def test_refusals_and_the_selection_buttons(session, dock, load, family, wait_until_idle):
    load(family)
    tracking = dock("Tracking")
    buttons = tracking.editing.buttons
    assert not any(button.isEnabled() for button in buttons.values())
    session.select([family.find_cell_index("2"), family.find_cell_index("4")])
    buttons["join"].click()
    wait_until_idle()
    assert "cell 4" in tracking.task.error.text() and "two places" in tracking.task.error.text()
    buttons["set mother"].click()
    wait_until_idle()
    assert list(map(str, session.movie.edits)) == ["Make cell 4 the mother of cell 2"]
    buttons["delete track"].click()
    wait_until_idle()
    session.undo()
    session.undo()
    wait_until_idle()
    assert session.movie.fingerprint == family.fingerprint


@pytest.mark.parametrize("kind", ["labels", "line"])
@pytest.mark.slow
def test_a_moving_edge_from_a_layer(viewer, session, dock, load, family, wait_until_idle, kind):
    load(cf.recalibrated(family, 0.5))
    regions = dock("Tracking").regions
    if kind == "labels":
        masks = np.arange(60) < (1 + np.arange(10))[:, None, None] + np.zeros((60, 1))
        viewer.add_labels(masks.astype(int), name="edge", scale=(1, 0.5, 0.5))
    else:
        lines = [[[frame, y, (frame + 0.5) / 2] for y in (0, 30)] for frame in range(10)]
        viewer.add_shapes(np.array(lines), shape_type="line", name="edge")
    regions.use.click()
    wait_until_idle()
    movie = session.movie
    expected = movie.positions[:, 1] - (movie.frame + 0.5) / 2
    np.testing.assert_allclose(
        compute_region_feature(movie, "distance:edge")[1], expected, atol=0.05
    )
    regions.remove.click()
    wait_until_idle()
    assert not session.movie.regions


@pytest.mark.slow
def test_masks_whose_values_are_track_ids_can_be_linked(viewer, session, dock, wait_until_idle):
    for name in ("image.ome.tif", "masks.ome.tif"):
        viewer.open(cf.sample_folder() / name, plugin="napari-cellfate")
    chooser, before = dock("Data").from_layers, session.movie
    assert chooser.link.isVisible() and not before.cells["daughters"].any()
    chooser.link.click()
    wait_until_idle()
    (movie,) = session.analysis.movies
    assert (movie.name, movie.calibration) == (before.name, before.calibration)
    assert movie.image.data is before.image.data and not chooser.isVisible()
    np.testing.assert_allclose(np.sort(movie.positions, 0), np.sort(before.positions, 0), atol=0.01)
    assert movie.cells["daughters"].any() and "link_confidence" in movie.measurements
