from dataclasses import replace

import numpy as np
import pytest
from gui.plots import drag_plot

from napari_cellfate.gui.colouring import FIRST


def test_call_drag_correct_and_undo(dock, load, session, wait_until_idle, family, choose, tmp_path):
    states = dock("States")
    assert "No movie" in states.hint.text()
    # Cell 4 brightens a little in frame 5.
    faint = (family.detections["track_id"] == 4) & (family.frame >= 5)
    measurements = family.measurements.assign(marker=lambda table: table["marker"] + 20 * faint)
    load(replace(family, states=None, measurements=measurements))
    assert "Choose a marker" in states.sentences.text()
    assert not states.histogram.isVisible()

    states.form.editors["marker"].value = "marker"
    wait_until_idle()
    suggested = states.histogram.line.value()
    assert 40 < suggested < 100
    assert np.array_equal(session.movie.states.codes, family.states.codes)
    assert states.counts.table.values.tolist() == [["off", "on", 1, 1]]

    before = session.analysis
    let_go = drag_plot(states.histogram, suggested, 20, y=0.5)
    wait_until_idle()
    assert session.analysis is before
    assert np.array_equal(session.colouring.codes - FIRST, family.states.codes | faint)
    let_go()
    wait_until_idle()
    assert session.analysis.state_settings.threshold == pytest.approx(20, abs=0.5)
    assert np.array_equal(session.movie.states.codes, family.states.codes | faint)

    states.form.editors["min_duration"].value = "many"
    states.form.editors["min_duration"].native.editingFinished.emit()
    assert "min duration" in states.task.error.text()
    states.correcting.undo.click()
    wait_until_idle()
    assert session.analysis is before and states.histogram.line.value() == suggested

    cell = family.cells["id"].tolist().index(2)
    rows = family.cell == cell
    correcting = states.correcting
    assert not correcting.set_onset.isEnabled()
    session.select([cell])
    session.show_frame(8)
    for pressed, expected in (
        (correcting.set_onset, [0, 0, 0, 0, 1, 1]),
        (correcting.remove_onset, [0] * 6),
        (correcting.undo, [0, 0, 0, 0, 1, 1]),
        (correcting.redo, [0] * 6),
        (correcting.remove_onset, [0] * 6),
    ):
        pressed.click()
        wait_until_idle()
        assert session.movie.states.codes[rows].tolist() == expected
    assert "does not become on" in states.task.error.text()
    for excluded in ([1, 2, 3], []):
        correcting.exclude_lineage.click()
        wait_until_idle()
        assert sorted(session.movie.cells.query("excluded")["id"]) == excluded
    correcting.table.mark(2)
    correcting.table.chosen.emit(2)
    correcting.withdraw.click()
    wait_until_idle()
    assert session.movie.states.codes[rows].tolist() == [0, 0, 0, 0, 1, 1]

    choose(tmp_path / "marker.svg")
    states.save_figure.click()
    wait_until_idle()
    assert "level of the dim cells" in (tmp_path / "marker.svg").read_text()

    states.form.editors["column"].value = "state"
    wait_until_idle()
    assert session.movie.states.names == ("0", "1")
    assert states.form.get_field("marker") is None and not states.histogram.isVisible()

    states.form.editors["rename"].value = "G1=early"
    states.form.editors["rename"].native.editingFinished.emit()
    wait_until_idle()
    assert "none of the states" in states.task.error.text()
    assert states.form.value == session.analysis.state_settings

    lineage = dock("Lineage")
    states.form.editors["marker"].value = "marker"
    for closed in (states, lineage):
        session.viewer.window.remove_dock_widget(closed)
    wait_until_idle()
    session.select([0])
    session.show_frame(1)
    session.undo()
    wait_until_idle()
    assert session.analysis.state_settings.column is None
