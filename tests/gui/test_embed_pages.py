"""The Embed and Compare pages of the Types dock, driven in a real window."""

import numpy as np
from gui.plots import LEFT, click_plot, map_to_widget
from qtpy.QtCore import Qt
from qtpy.QtTest import QTest

from napari_cellfate.analysis.archive.reader import open_analysis
from napari_cellfate.analysis.archive.writer import save_analysis
from napari_cellfate.simulate.circuits import layered_circuit


def draw_lasso(plot, corners):
    first, *others = (map_to_widget(plot, *corner) for corner in corners)
    QTest.mousePress(plot.viewport(), LEFT, pos=first)
    for corner in others:
        QTest.mouseMove(plot.viewport(), corner)
    QTest.mouseRelease(plot.viewport(), LEFT, pos=others[-1])


def test_embed_explore_compare_and_reopen(viewer, session, dock, wait_until_idle, tmp_path):
    circuit = layered_circuit(150)
    session.commit(session.analysis.with_circuit(circuit), "Open")
    types = dock("Types")
    _, page, comparing = types.pages
    types.tabs.setCurrentIndex(1)
    page.form.set_fields(kernel="student", dimensions=3, steps=40, spaces="two")
    page.embed.click()
    wait_until_idle()
    assert "no directed relation" in types.task.error.text()
    assert not page.explore.isVisible()

    page.form.set_fields(spaces="auto")
    page.embed.click()
    wait_until_idle()
    points = page.result.embedding[["axis_1", "axis_2"]].to_numpy()
    colours = viewer.layers["circuit cells"].face_color
    assert np.corrcoef(colours[:, 1], points[:, 0])[0, 1] > 0.95

    reach = 2 * np.abs(points).max()
    draw_lasso(page.scatter, [(0, -reach), (reach, -reach), (reach, reach), (0, reach)])
    caught = np.isin(np.arange(150), session.selection.circuit_cells)
    clear = np.abs(points[:, 0]) > 0.1
    assert (caught == (points[:, 0] > 0))[clear].all()
    cell = points[:, 0].argmin()
    click_plot(page.scatter, *points[cell], Qt.KeyboardModifier.ShiftModifier)
    assert set(session.selection.circuit_cells) == {cell, *np.flatnonzero(caught)}

    click_plot(page.scatter, *points[cell])
    wait_until_idle()
    expected = page.result.missing_partners(circuit, circuit.ids[cell])
    assert page.partners.isVisible() and page.partners.table.equals(expected)
    ends = types.view.scene.suggested.data.sum(axis=1)[:, -2:]
    np.testing.assert_allclose(
        ends, circuit.positions[circuit.ids.get_indexer(expected["partner"])], atol=1e-3
    )
    page.partners.chosen.emit(2)
    assert len(types.view.scene.suggested.data) == 1
    session.select((), [5, 7])
    np.testing.assert_allclose(np.transpose(page.scatter.rings.getData()), points[[5, 7]])
    assert not page.partners.isVisible() and not len(types.view.scene.suggested.data)

    types.tabs.setCurrentIndex(2)
    comparing.form.set_fields(models=())
    comparing.compare.click()
    assert "No model is ticked" in types.task.error.text()
    comparing.form.set_fields(models=("distance", "svd"))
    comparing.compare.click()
    wait_until_idle()
    assert "predicts held-out links best" in comparing.results.sentences.text()
    assert set(comparing.results.table.table["model"]) == {"distance", "svd", "stack"}

    save_analysis(session.analysis, tmp_path / "types.cellfate")
    again = open_analysis(tmp_path / "types.cellfate")
    assert (
        again.results["embed"].missing_partners(again.circuit, circuit.ids[cell]).equals(expected)
    )
    assert again.results["compare"].sentences() == comparing.result.sentences()

    types.tabs.setCurrentIndex(1)
    session.commit(session.analysis.with_circuit(layered_circuit(60)), "Open another")
    session.select((), [3])
    wait_until_idle()
    assert not page.explore.isVisible()
