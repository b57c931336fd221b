"""From the two FUCCI channels to three phases, in a real window."""

import numpy as np
import pandas as pd
import pytest
from gui.plots import drag_plot

import napari_cellfate as cf


def choose_second_marker(states, name):
    chooser = states.second_marker.chooser
    chooser.setCurrentText(name)
    chooser.activated.emit(chooser.currentIndex())


@pytest.mark.slow
def test_two_channels_become_three_ordered_phases(
    dock, load, session, wait_until_idle, data, tmp_path
):
    states = dock("States")
    load(cf.read_movie(data / "fucci" / "PIP-FUCCI_allCells.csv"))
    states.form.editors["marker"].value = "Green"
    wait_until_idle()
    choose_second_marker(states, "Blue")
    wait_until_idle()
    assert states.scatter.isVisible() and not states.histogram.isVisible()
    assert session.movie.states.names[0] == "Green- Blue-"
    for row, name in enumerate(["S", "G1", "S", "G2"]):
        states.combinations.table.item(row, 1).setText(name)
        wait_until_idle()
    states.combinations.table.setCurrentCell(1, 1)
    states.combinations.move_up.click()
    wait_until_idle()
    assert session.movie.states.names == ("G1", "S", "G2")
    called = pd.Series(session.movie.states.to_categorical(), dtype="str")
    reference = session.movie.get_measurement("CyclePhase")
    assert (called == reference)[reference.notna()].mean() > 0.75

    before = session.analysis
    release = drag_plot(states.scatter, states.scatter.lines[0].value(), 200, y=20)
    wait_until_idle()
    assert session.analysis is before
    release()
    wait_until_idle()
    assert session.analysis.state_settings.threshold == pytest.approx(200, abs=2)
    states.scatter.lines[1].setValue(60)
    states.scatter.lines[1].sigPositionChangeFinished.emit(states.scatter.lines[1])
    wait_until_idle()
    assert session.analysis.state_settings.more_markers == ("Blue=60.0",)
    expected = cf.call_states(session.entry.source, session.analysis.state_settings)
    assert np.array_equal(session.movie.states.codes, expected.states.codes)

    states.second_marker.threshold.setText("high")
    states.second_marker.threshold.editingFinished.emit()
    assert "NAME=THRESHOLD" in states.task.error.text()
    choose_second_marker(states, "none")
    wait_until_idle()
    assert session.movie.states.names == ("off", "on") and states.histogram.isVisible()
    session.undo()
    wait_until_idle()
    states.form.editors["column"].value = "CyclePhase"
    wait_until_idle()
    assert session.movie.states.names == ("G1", "S", "G2") and not states.scatter.isVisible()
