import numpy as np
import pandas as pd
import pytest
from gui.plots import click_plot, drag_plot
from qtpy.QtCore import Qt

from napari_cellfate.gui.colouring import FIRST
from napari_cellfate.gui.docks.lineage.layout import TreeLayout
from napari_cellfate.simulate.colony import simulate_colony
from napari_cellfate.simulate.settings import ColonySettings
from napari_cellfate.states.settings import StateSettings


def simulate_movie():
    settings = ColonySettings(founders=20, size=300, duration=30, frame_interval=1, death_rate=0.02)
    return simulate_colony(settings).with_states("state")


def test_branches_never_cross_and_cover_each_detection_in_its_colour():
    movie = simulate_movie()
    layout, mother = TreeLayout.from_movie(movie), movie.cells["mother"].to_numpy()
    assert np.diff(np.sort(layout.y[movie.cells["daughters"] == 0])).min() >= 1
    inner, outer = layout.extent[mother >= 0], layout.extent[mother[mother >= 0]]
    assert (inner[:, 0] >= outer[:, 0]).all() and (inner[:, 1] <= outer[:, 1]).all()
    segments, codes = layout.build_branches(np.arange(len(mother)), movie.states.codes)
    time, y = movie.time[:, None], layout.y[movie.cell, None]
    covers = (segments[:, 0, 0] <= time) & (time < segments[:, 1, 0]) & (segments[:, 0, 1] == y)
    assert (covers.sum(axis=1) == 1).all()
    assert np.array_equal(codes[covers.argmax(axis=1)], movie.states.codes)


def test_image_tree_and_table_share_a_selection(
    dock, load, session, wait_until_idle, family, choose, tmp_path
):
    lineage = dock("Lineage")
    assert "No movie" in lineage.hint.text()
    load(family)
    session.commit(session.analysis.with_states(StateSettings(marker="marker")), "Call states")
    wait_until_idle()
    tree, cell = lineage.tree, {id: row for row, id in enumerate(family.cells["id"])}
    y = tree.tree.y
    x_on, y_on = tree.curves[FIRST + 1].getData()
    assert (x_on.tolist(), set(y_on)) == ([6, 10], {y[cell[2]]})

    click_plot(tree, 7.5, y[cell[2]])
    assert (session.selection.cells, session.frame) == ((cell[2],), 7)
    assert lineage.table.currentIndex().row() == cell[2]
    assert lineage.trace.curve.getData()[1].tolist() == [10] * 6 + [100] * 4
    click_plot(tree, 2.5, y[cell[4]], Qt.KeyboardModifier.ShiftModifier)
    assert set(session.selection.cells) == {cell[2], cell[4]}

    drag_plot(tree, 7, 2, y=0.2)()
    assert session.frame == 2 == lineage.trace.time_cursor.value()
    lineage.table.chosen.emit(cell[2])
    assert (session.selection.cells, session.frame) == ((cell[2],), 6)

    lineage.colours.feature.setCurrentText("time")
    wait_until_idle()
    assert sum(curve.xData is not None for curve in tree.curves.values()) == 10
    choose(tmp_path / "cells.csv")
    lineage.save_table.click()
    wait_until_idle()
    assert pd.read_csv(tmp_path / "cells.csv").dropna(subset="in_frame")["cell"].tolist() == [2]

    load(simulate_movie())
    lowest = int(tree.tree.y.argmax())
    assert tree.tree.y[lowest] > tree.viewRange()[1][1]
    session.select([lowest])
    assert tree.viewRange()[1][1] == pytest.approx(tree.tree.y[lowest] + 0.5)
