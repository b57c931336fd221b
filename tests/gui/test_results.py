"""The two questions, the list of results and the hidden causes, in a real window."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import tifffile
from qtpy.QtCore import QPoint, Qt
from qtpy.QtWidgets import QInputDialog

import napari_cellfate as cf
from napari_cellfate.gui.layers import hidden_causes
from napari_cellfate.gui.widgets.comparison import ComparisonWindow

PLUGIN = "napari-cellfate"
COLONY = cf.ColonySettings(founders=120, size=700, duration=36, frame_interval=1, strength=2)


def is_unscrolled(dock, widget):
    """Return whether all of `widget` is visible while `dock` is scrolled to its top."""
    viewport = dock.scroller.viewport()
    bottom = widget.mapTo(viewport, widget.rect().bottomLeft()).y()
    is_at_top = dock.scroller.verticalScrollBar().value() == 0
    return widget.isVisible() and is_at_top and bottom < viewport.height()


def click_ranked_row(qtbot, canvas, row):
    """Click the label of `row`, which lies to the left of the axes."""
    figure = canvas.figure
    y = figure.axes[0].transData.transform((1, row))[1] / figure.bbox.height
    qtbot.mouseClick(
        canvas, Qt.MouseButton.LeftButton, pos=QPoint(60, round((1 - y) * canvas.height()))
    )


def test_two_hypotheses_are_asked_kept_compared_and_restored(
    qtbot, session, dock, load, wait_until_idle, monkeypatch
):
    load(cf.simulate_colony(COLONY).with_states("state"))
    hazard = dock("Hazard")
    question, view, bar = hazard.question, hazard.view, hazard.view.bar
    question.tabs.setCurrentIndex(1)
    hazard.fit.click()
    assert "Choose the feature" in hazard.task.error.text()
    for feature in ("density", "speed"):
        question.form.editors["hypothesis"].value = feature
        assert question.settings == cf.HazardSettings(hypothesis=feature)
        hazard.fit.click()
        wait_until_idle()
    names = [f"Does {feature} affect the change 0 → 1?" for feature in ("density", "speed")]
    assert session.analysis.results.names == names and view.answer.title.text() == names[1]
    assert view.sentences.text().startswith("There is no evidence of it.")

    bar.chooser.setCurrentText(names[0])
    wait_until_idle()
    assert view.sentences.text() == session.analysis.get_result(names[0]).sentences()[0]
    assert "The rate of onsets rises" in view.sentences.text()
    assert all(is_unscrolled(hazard, w) for w in (view.sentences, view.canvas, view.answer.checks))
    click_ranked_row(qtbot, view.canvas, 0)
    assert view.figure_chooser.currentText() == "Counted rate: density"
    large = view.answer.figures.open_large_view()
    wait_until_idle()
    assert large.canvas.figure.axes[0].get_xlabel() == view.canvas.figure.axes[0].get_xlabel()
    view.answer.figures.back.click()
    assert view.figure_chooser.currentText() == "Ranked effects"
    view.answer.checks.buttons["Sisters"].click()
    assert view.answer.checks.detail.text().startswith("Sisters")

    bar.commands["Compare side by side…"].trigger()
    wait_until_idle()
    window = hazard.findChild(ComparisonWindow)
    assert [column.answer.title.text() for column in window.columns] == names
    assert "Hypothesis: density | speed" in window.differences.text()

    question.tabs.setCurrentIndex(0)
    assert question.settings == cf.HazardSettings()
    bar.commands["Restore these settings"].trigger()
    assert question.isVisible() and question.settings == view.result.settings

    for new_name in (names[1], "<b>Mine</b>"):
        monkeypatch.setattr(QInputDialog, "getText", lambda *_, name=new_name, **__: (name, True))
        bar.commands["Rename…"].trigger()
        assert ("Another result" in hazard.task.error.text()) == (new_name == names[1])
    bar.commands["Delete"].trigger()
    wait_until_idle()
    assert view.result.settings.hypothesis == "speed"
    session.undo()
    assert session.analysis.results.names == ["<b>Mine</b>", names[1]]


@pytest.fixture(scope="module")
def hidden():
    """An analysis whose fit has a spatial field, an inherited factor and a marker delay."""
    movie = cf.simulate_colony(COLONY.replace(patches=1.2, hidden_factor=1, delay=5))
    analysis = cf.Analysis().with_movies([movie.with_states("state")])
    settings = cf.HazardSettings(features=("time",), marker_delay=5, selection=False, border=0)
    return analysis.with_result(cf.fit_hazard(analysis.movies, settings))


@pytest.mark.parametrize(("offset", "speed"), [(0, 0), (5000, 9)])
def test_the_heat_map_has_the_fitted_factors_and_follows_the_drift(hidden, offset, speed):
    movie, result, frame = hidden.movies[0], hidden.results["hazard"], 20
    moved = movie.detections.assign(x=movie.detections["x"] + offset + speed * movie.frame)
    layer = hidden_causes.create_field_layer(result, 0, movie, replace(movie, detections=moved))
    nodes = result.tables["field"].query("50 < x < 650 and 50 < y < 650")
    positions = nodes[["y", "x"]].to_numpy() + np.array([0, offset + speed * frame])
    pixels = np.round((positions - layer.translate[1:]) / layer.scale[1:]).astype(int)
    expected = np.log2(nodes["factor"])
    assert len(nodes) > 20 and expected.std() > 0.5
    np.testing.assert_allclose(np.asarray(layer.data[frame])[*pixels.T], expected, atol=0.1)


def test_the_hidden_causes_are_shown_and_saved(
    viewer, session, dock, wait_until_idle, hidden, tmp_path
):
    session.commit(hidden, "Open")
    hazard, tree = dock("Hazard"), dock("Lineage").tree
    overlay, result, layers = hazard.on_image, hidden.results["hazard"], viewer.layers
    assert layers.index(hidden_causes.FIELD_NAME) < layers.index("cells")

    def choose_colouring(name):
        overlay.colour.setCurrentText(name)
        overlay.colour.activated.emit(0)
        wait_until_idle()

    choose_colouring("inherited factor")
    expected = result.get_detection_values(0, "ancestry")
    at_risk = np.isfinite(expected)
    np.testing.assert_allclose(session.colouring.values[at_risk], expected[at_risk], rtol=1e-4)
    assert np.prod(session.colouring.limits) == pytest.approx(1) and not len(tree.decisions.data)
    choose_colouring("probability of having decided")
    decisions = result.tables["decisions"]
    session.show_detection(decisions["detection"].iloc[0])
    assert decisions["time"].iloc[0] in tree.decisions.getData()[0]
    assert (session.colouring.values[session.movie.states.codes == 1] == 1).all()

    overlay.add_layers.click()
    wait_until_idle()
    layers.save(str(tmp_path / "layers"), plugin=PLUGIN)
    field = tifffile.imread(tmp_path / "layers" / f"{hidden_causes.FIELD_NAME}.ome.tif")
    np.testing.assert_array_equal(field[7], layers[hidden_causes.FIELD_NAME].data[7])
    values = pd.read_csv(tmp_path / "layers" / "fitted values.csv")
    np.testing.assert_allclose(values["ancestry"][at_risk], expected[at_risk], rtol=1e-4)
    assert len(pd.read_csv(tmp_path / "layers" / "likely decisions.csv")) == len(decisions)

    hazard.view.bar.commands["Delete"].trigger()
    wait_until_idle()
    assert hidden_causes.FIELD_NAME not in layers and "fitted values" not in layers
    assert session.coloured_by_state and hazard.question.isVisible()
