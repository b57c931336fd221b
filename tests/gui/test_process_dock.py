"""The Process dock in a real window: FUCCI's phases, ERK's refractory period, and a prediction."""

import numpy as np
import pandas as pd
import pytest
from colonies import simulate_small_colony
from gui.test_hazard_dock import fill_form
from gui.test_states_combinations import choose_second_marker
from qtpy.QtCore import QPoint, Qt

import napari_cellfate as cf

QUICK = {"resamples": "10", "folds": "3"}


def click_link(qtbot, canvas, panel, label):
    """Click a point of `canvas` that `panel` links to `label`."""
    axes = canvas.figure.axes[0]
    heights = [
        y for y in np.linspace(*axes.get_ylim(), 200) if panel.find_link(axes, 0.5, y) == label
    ]
    _, y = axes.transLimits.transform((0.5, np.median(heights)))
    position = QPoint(canvas.width() // 2, round((1 - y) * canvas.height()))
    qtbot.mouseClick(canvas, Qt.MouseButton.LeftButton, pos=position)


@pytest.mark.slow
def test_fucci_goes_from_two_channels_to_dwell_times_and_a_diagram(
    qtbot, dock, load, session, wait_until_idle, data, tmp_path
):
    states = dock("States")
    load(cf.read_movie(data / "fucci" / "PIP-FUCCI_allCells.csv"))
    states.form.editors["marker"].value = "Green"
    wait_until_idle()
    choose_second_marker(states, "Blue")
    wait_until_idle()
    for row, name in enumerate(["S", "G1", "S", "G2"]):
        states.combinations.table.item(row, 1).setText(name)
        wait_until_idle()
    states.combinations.table.setCurrentCell(1, 1)
    states.combinations.move_up.click()
    wait_until_idle()

    process = dock("Process")
    process.description.button.click()
    wait_until_idle()
    view = process.description.view
    assert view.figure_chooser.currentText() == "Dwell times" and view.canvas.figure is not None
    for name, table in cf.describe_states(session.movie).tables.items():
        pd.testing.assert_frame_equal(view.result.tables[name], table)
    assert "Green (corrected) around G1 → S" in view.answer.figures.panels

    process.tabs.setCurrentIndex(1)
    fill_form(process.transitions.form, **QUICK)
    process.transitions.button.click()
    wait_until_idle()
    view = process.transitions.view
    assert view.result.summary["states"] == ["G1", "S", "G2"]
    click_link(qtbot, view.canvas, view.answer.figures.panel, "G1 → S")
    wait_until_idle()
    assert dock("Hazard").view.result is view.result.get_fit("G1", "S")
    session.commit(session.analysis.with_result(view.result.get_fit("G2", "division")), "Fit")
    wait_until_idle()
    form = dock("Hazard").question
    dock("Hazard").view.bar.commands["Restore these settings"].trigger()
    assert (form.settings.from_state, form.settings.event) == ("G2", "division")

    cf.save_analysis(session.analysis, tmp_path / "fucci.cellfate")
    reopened = cf.open_analysis(tmp_path / "fucci.cellfate")
    for kind in ("description", "transitions", "hazard"):
        assert reopened.is_current(kind)
        assert reopened.results[kind].sentences() == session.analysis.results[kind].sentences()


def test_erk_has_a_fit_of_each_direction_with_time_in_the_state(
    dock, load, session, wait_until_idle, data
):
    load(cf.read_movie(data / "erk" / "arcos_data_2.csv"))
    fill_form(dock("States").form, marker="m")
    wait_until_idle()
    process = dock("Process")
    process.tabs.setCurrentIndex(1)
    fill_form(process.transitions.form, **QUICK)
    process.transitions.button.click()
    wait_until_idle()
    fits = process.transitions.view.result.fits_by_label
    assert "onset" not in fits["on → off"].sentences()[0]
    assert "state-age" in fits["off → on"].summary["smooth_features"]
    process.transitions.open_button.click()
    wait_until_idle()
    assert dock("Hazard").view.result is fits["off → on"]


def test_the_slider_scales_a_feature_and_recolours_the_cells(
    dock, load, session, wait_until_idle, choose, tmp_path
):
    settings = cf.HazardSettings(state="state", features=("age", "density"), resamples=10, folds=3)
    fit = cf.fit_hazard(simulate_small_colony(), settings)
    cf.write_result(fit, tmp_path / "fit")
    process = dock("Process")
    load(simulate_small_colony(seed=1, duration=30))
    process.tabs.setCurrentIndex(2)
    page = process.prediction
    assert page.hint.isVisible() and not page.button.isVisible()
    choose(tmp_path / "fit" / "summary.json")
    page.load.click()
    wait_until_idle()
    fill_form(page.form, horizon="-1")
    page.button.click()
    assert "horizon" in process.task.error.text()
    fill_form(page.form, horizon="6")
    page.feature.setCurrentText("density")
    wait_until_idle()
    limits = session.colouring.limits

    page.slider.setSliderDown(True)
    page.slider.setSliderPosition(10)
    readout = page.readout.text()
    assert not process.task.busy and readout.startswith("density × 0.5: 0.")
    page.slider.setSliderDown(False)
    wait_until_idle()
    scaling = cf.PredictionSettings(horizon=6, scale=("density=0.5",))
    expected = cf.predict_events(fit, session.movie, scaling)
    pd.testing.assert_frame_equal(page.view.result.predictions, expected.predictions)
    np.testing.assert_array_equal(session.colouring.values, expected.get_detection_values(0))
    assert (page.readout.text(), session.colouring.limits) == (readout, limits)
    assert len(session.analysis.results.names) == 1
    session.commit(session.analysis.without_result(session.analysis.results.names[0]), "Delete")
    wait_until_idle()
    assert session.coloured_by_state
