"""The Types dock, driven in a real window."""

import numpy as np
import pandas as pd
import pytest
from gui.plots import click_plot
from qtpy.QtCore import QPoint, Qt

from napari_cellfate.analysis.archive.reader import open_analysis
from napari_cellfate.analysis.archive.writer import save_analysis
from napari_cellfate.figures import blocks as plots
from napari_cellfate.gui.colouring import FIRST
from napari_cellfate.gui.docks.cell_types.inputs import CONTACTS, LAYER
from napari_cellfate.simulate.circuits import layered_circuit
from napari_cellfate.simulate.partners import partner_movie


def select_option(chooser, text):
    chooser.setCurrentText(text)
    chooser.activated.emit(chooser.currentIndex())


@pytest.fixture
def files(tmp_path):
    circuit = layered_circuit(150)
    (links,) = circuit.relations
    circuit.cells.to_csv(tmp_path / "cells.csv", index=False)
    pd.DataFrame({"source": links.source, "target": links.target}).to_csv(
        tmp_path / "edges.csv", index=False
    )
    return circuit, tmp_path / "cells.csv", tmp_path / "edges.csv"


def test_from_files_to_types_and_back(
    viewer, session, dock, wait_until_idle, choose, files, qtbot, tmp_path
):
    planted, cells, edges = files
    types = dock("Types")
    page, inputs = types.pages[0], types.inputs
    assert "No circuit is open" in types.about.text() and not page.isVisible()
    for part, path in (("Cells", cells), ("Edges", cells)):
        choose(path)
        inputs.files[part].click()
    wait_until_idle()
    assert "no column source" in types.task.error.text()
    choose(edges)
    inputs.files["Edges"].click()
    wait_until_idle()
    inputs.form.editors["undirected"].value = True
    inputs.form.editors["truth"].value = "known_type"
    wait_until_idle()
    circuit = session.analysis.circuit
    assert not circuit.relations[0].directed and circuit.truth == "known_type"
    points = viewer.layers["circuit cells"]
    np.testing.assert_allclose(points.data[:, 1:], planted.positions)
    assert np.ptp(points.data[:, 0]) == 0

    page.form.set_fields(depth="depth", chains=2, iterations=40, holdout=0.1)
    page.find.click()
    wait_until_idle()
    result = page.result
    assert "adjusted Rand index" in page.results.details.text()
    np.testing.assert_allclose(points.face_color, plots.get_type_colours(result.types), atol=0.01)

    select_option(page.chosen, page.chosen.itemText(2))
    wait_until_idle()
    members = np.flatnonzero(result.types == 2)
    assert session.selection.circuit_cells == tuple(members)
    links = circuit.relations[0]
    touching = np.isin(links.source, members) | np.isin(links.target, members)
    assert len(viewer.layers["links"].data) == touching.sum()
    assert page.results.table.currentIndex().row() == 1
    select_option(page.partner, "3")
    wait_until_idle()
    assert page.results.canvas.figure.axes[0].get_title().startswith("Type 2 to type 3")

    page.results.figure_chooser.setCurrentText(plots.EXTENT)
    wait_until_idle()
    canvas = page.results.canvas
    x, y = (
        canvas.figure.axes[0].transData.transform(planted.positions[7, ::-1])
        / canvas.figure.bbox.size
    )
    qtbot.mouseClick(
        canvas,
        Qt.MouseButton.LeftButton,
        pos=QPoint(round(x * canvas.width()), round((1 - y) * canvas.height())),
    )
    select_option(page.colour, "co-assignment")
    wait_until_idle()
    assert session.selection.circuit_cells == (7,) and "Cell 7 is of type" in page.about.text()
    assert types.view.colouring.limits == (0, 1) and types.view.colouring.codes[7] == 255
    assert types.view.find_cells_at(points.data[9]) == [9]

    viewer.dims.ndisplay = 3
    np.testing.assert_allclose(points.data[:, 0], planted.cells["depth"])
    viewer.layers.remove(points)
    types.restore.click()
    wait_until_idle()
    assert [layer.name for layer in viewer.layers].count("circuit cells") == 1

    save_analysis(session.analysis, tmp_path / "saved.cellfate")
    again = open_analysis(tmp_path / "saved.cellfate")
    assert again.is_current("blocks") and again.results["blocks"].sentences() == result.sentences()

    viewer.dims.ndisplay = 2
    viewer.add_points(planted.positions, name="somata", scale=(2, 2))
    inputs.source.setCurrentText(LAYER)
    inputs.form.set_fields(truth=None)
    select_option(inputs.layer, "somata")
    wait_until_idle()
    np.testing.assert_allclose(session.analysis.circuit.positions, 2 * planted.positions)
    assert page.result is None and "Out of date" in page.results.stale.text()
    assert types.view.colouring is None


@pytest.mark.slow
def test_contacts_type_the_movie(viewer, session, dock, wait_until_idle, load):
    load(movie := partner_movie(45, 24))
    types = dock("Types")
    page, inputs = types.pages[0], types.inputs
    inputs.source.setCurrentText(CONTACTS)
    inputs.contacts.set_fields(last_frame=15)
    inputs.build.click()
    wait_until_idle()
    page.form.set_fields(chains=2, iterations=20)
    page.find.click()
    wait_until_idle()
    first = movie.get_rows_in_frame(0)
    assert (
        session.colouring.codes[first] - FIRST == page.result.types[movie.cell[first]] - 1
    ).all()

    session.select([3])
    wait_until_idle()
    assert session.selection.circuit_cells == (3,)
    starts = viewer.layers["links"].data[:, 0]
    assert len(starts) and (starts[:, 0] == session.frame).all()
    select_option(page.chosen, "1")
    assert session.selection.cells == tuple(np.flatnonzero(page.result.types == 1))

    page.to_hazard.click()
    wait_until_idle()
    assert (session.movie.get_measurement("type").isna() == (movie.frame <= 15)).all()
    assert page.result is not None

    page.form.set_fields(iterations=100_000)
    page.find.click()
    viewer.window.remove_dock_widget(types)
    wait_until_idle()
    assert session.analysis.results["blocks"].settings.iterations == 20


@pytest.mark.slow
def test_edges_alone_are_mapped_laid_out_and_explored(
    viewer, session, dock, wait_until_idle, choose, tmp_path
):
    planted = layered_circuit(150)
    (links,) = planted.relations
    pd.DataFrame({"a": links.source, "b": links.target}).to_csv(tmp_path / "e.csv", index=False)
    types = dock("Types")
    page, inputs, explorer = types.pages[0], types.inputs, types.pages[0].explorer
    choose(tmp_path / "e.csv")
    inputs.files["Edges"].click()
    wait_until_idle()
    assert "Its columns are: a, b" in types.task.error.text()
    for name, column in (("source_column", "a"), ("target_column", "b")):
        inputs.form.editors[name].value = column
        wait_until_idle()
    circuit, points = session.analysis.circuit, viewer.layers["circuit cells"]
    (relation,) = circuit.relations
    drawn = np.linalg.norm(points.data[:, None] - points.data, axis=2)
    assert drawn[relation.source, relation.target].mean() < 0.8 * drawn.mean()

    page.form.set_fields(chains=2, iterations=32)
    page.find.click()
    wait_until_idle()
    result = page.result
    assert points.features["id"].tolist() == list(circuit.ids)
    assert points.features["type"].tolist() == list(result.types) and "certainty" in points.features

    explorer.slider.setValue(2)
    wait_until_idle()
    groups = result.cut_hierarchy(2)
    assert explorer.matrix.matrix.shape == (2, 2)
    np.testing.assert_allclose(points.face_color, plots.get_type_colours(groups), atol=0.01)
    types.reveal(explorer)
    click_plot(explorer.matrix, 0, 1)
    page.isolate.setChecked(True)
    wait_until_idle()
    is_member = groups == explorer.grouping.order[1] + 1
    assert session.selection.circuit_cells == tuple(np.flatnonzero(is_member))
    assert (points.shown == is_member).all()
    assert not set(types.view.find_cells_at(points.data[is_member.argmin()])) - {
        *np.flatnonzero(is_member)
    }

    explorer.coarse.click()
    explorer.enlarge.click()
    explorer.tabs.setCurrentIndex(2)
    wait_until_idle()
    assert explorer.graph.width() > 600
    click_plot(explorer.graph, *explorer.graph.points[0])
    coarse = result.tables["types"]["coarse_type"]
    assert session.selection.circuit_cells == tuple(np.flatnonzero(coarse == 1))
    explorer.tabs.setCurrentIndex(1)
    wait_until_idle()
    assert len(explorer.tree.getAxis("left").list_labels()) == result.summary["types"]
    explorer.dialog.close()
    page.isolate.setChecked(False)
    wait_until_idle()
    assert explorer.panel.parent() is explorer and points.shown.all()
