import threading
from typing import Literal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from qtpy.QtCore import QPoint, Qt

from napari_cellfate.common.errors import CellfateError
from napari_cellfate.common.settings import Settings, declare_option
from napari_cellfate.gui.colouring import FIRST, MISSING, Colouring
from napari_cellfate.gui.widgets import saving
from napari_cellfate.gui.widgets.canvas import Canvas
from napari_cellfate.gui.widgets.dock import Dock
from napari_cellfate.gui.widgets.form import SettingsForm
from napari_cellfate.gui.widgets.legend import Legend
from napari_cellfate.gui.widgets.table import Table
from napari_cellfate.io.tables.writer import write_table
from napari_cellfate.movie.calibration import Calibration


class ExampleSettings(Settings):
    radius: float | None = declare_option(None, "How far", unit="{length}", gt=0)
    count: int = declare_option(3, "How many")
    link: Literal["add", "multiply"] = declare_option("add", "How")
    column: str | None = declare_option(None, "Which")
    names: tuple[str, ...] = declare_option((), "Which ones")
    size: tuple[float, ...] | None = declare_option(None, "How large", advanced=True)
    smooth: bool = declare_option(True, "Whether", advanced=True)
    seed: int = declare_option(0, "Not shown")


def test_a_form_gives_back_any_settings_and_names_a_wrong_field(qtbot):
    form = SettingsForm(ExampleSettings, choices=("column", "names"), skip=("seed",))
    qtbot.addWidget(form)
    edits = []
    form.changed.connect(lambda: edits.append(1))
    assert form.value == ExampleSettings()
    assert form.editors["radius"].native.placeholderText() == "automatic"
    assert form.advanced.body.isHidden()

    form.set_choices("column", ["a", "b"])
    form.set_choices("names", ["a", "b"])
    settings = ExampleSettings(
        radius=1.25e-7,
        link="multiply",
        column="b",
        names=("b", "c"),
        size=(4, 5.5),
        smooth=False,
        seed=7,
    )
    form.value = settings
    assert form.value == settings
    form.set_choices("column", ["a"])
    assert form.value.column is None
    assert not edits

    form.set_units(Calibration("µm"))
    assert "Radius (µm)" in [
        label.text() for label in form.findChildren(type(form._rows["size"][2]))
    ]
    form.editors["size"].value = "460 × 300"
    assert form.value.size == (460, 300)
    form.editors["smooth"].native.click()
    assert edits == [1]
    form.editors["radius"].value = "wide"
    with pytest.raises(CellfateError, match="'radius' cannot be 'wide'"):
        _ = form.value


@given(
    st.lists(st.floats(-1e12, 1e12) | st.sampled_from([np.nan, np.inf]), min_size=1), st.booleans()
)
def test_colours_keep_the_order_of_values_and_set_missing_ones_apart(values, centred):
    values = np.array(values)
    colouring = Colouring.from_values("value", values, centred=centred)
    known = np.isfinite(values)
    assert (colouring.codes[~known] == MISSING).all()
    shades = colouring.codes[known][np.argsort(values[known])].astype(int)
    assert (shades >= FIRST).all() and (np.diff(shades) >= 0).all()
    assert colouring.codes.max() < len(colouring.colours)


def test_text_is_coloured_as_categories():
    colouring = Colouring.from_values("phase", pd.Series(["S", "G1", None, "s"]))
    assert colouring.names == ("G1", "S")
    assert colouring.codes.tolist() == [FIRST + 1, FIRST, MISSING, FIRST + 1]


class EmptyDock(Dock):
    pass


def test_work_reports_fails_plainly_and_ends_with_its_dock(
    qtbot, viewer, session, wait_until_idle, load, family
):
    dock = EmptyDock(viewer)
    viewer.window.add_dock_widget(dock)
    task, outcomes = dock.task, []

    def raise_user_error(runner):
        raise CellfateError("<b>No</b> events.")

    def run_until_cancelled(runner):
        while not runner.stop.wait(0.005):
            runner.report("Resampling", 0.5)

    task.run("Working", lambda runner: threading.current_thread(), outcomes.append)
    wait_until_idle()
    assert outcomes.pop() is not threading.main_thread()
    task.run("Working", raise_user_error, outcomes.append)
    wait_until_idle()
    assert task.error.text() == "<b>No</b> events." and task.error.isVisible()
    assert task.error.textFormat() == Qt.TextFormat.PlainText

    task.run("Working", run_until_cancelled, outcomes.append)
    qtbot.waitUntil(task.cancel_button.isVisible)
    task.cancel_button.click()
    assert not task.busy
    wait_until_idle()

    # A change made while another is being computed is not lost.
    load(family)
    task.change("Subtract", lambda analysis, _: analysis.with_drift_subtracted(0))
    session.commit(session.analysis.with_movies([family]), "Add")
    wait_until_idle()
    assert [entry.drift_subtracted for entry in session.analysis.entries] == [True, False]

    task.run("Working", run_until_cancelled, outcomes.append)
    viewer.window.remove_dock_widget(dock)
    wait_until_idle()
    other = EmptyDock(viewer)
    viewer.window.add_dock_widget(other)
    other.task.run("Working", run_until_cancelled, outcomes.append)
    viewer.close()
    assert not [thread for thread in threading.enumerate() if thread.name == "cellfate"]
    assert outcomes == []


def test_plots_tables_legend_and_saving(
    qtbot, viewer, session, wait_until_idle, load, family, tmp_path, monkeypatch
):
    dock = EmptyDock(viewer)
    canvas, table, legend = Canvas(session), Table(), Legend(session)
    dock.add(canvas, table, legend)
    viewer.window.add_dock_widget(dock)
    canvas.draw(lambda figure: figure.subplots().plot([0, 10], [0, 10]))
    shades = []
    for theme in ("dark", "light"):
        viewer.theme = theme
        canvas.repaint()
        wait_until_idle()
        shades.append(canvas.grab().toImage().pixelColor(1, 1).name())
        assert shades[-1] == session.theme.background
    assert shades[0] != shades[1]
    x, y = canvas.figure.axes[0].transData.transform((5, 8))
    with qtbot.waitSignal(canvas.clicked) as click:
        qtbot.mouseClick(
            canvas, Qt.MouseButton.LeftButton, pos=QPoint(int(x), canvas.height() - int(y))
        )
    assert click.args[1:] == pytest.approx([5, 8], abs=0.2)

    table.show_table(pd.DataFrame({"weight": [0.0123456, np.nan]}))
    assert table.model().index(0, 0).data() == "0.0123"
    load(family)
    session.set_colouring(
        Colouring.from_categories("<i>", np.zeros(len(family.frame), int), ["a<b"])
    )
    assert "&lt;i&gt;" in legend.text() and "a&lt;b" in legend.text()

    path = tmp_path / "table.csv"
    path.write_text("mine")
    for agreed, start in ((False, "mine"), (True, "weight")):
        monkeypatch.setattr(saving, "ask_confirmation", lambda *_, agreed=agreed: agreed)
        saving.save_file(dock.task, path, lambda to, again: write_table(table.table, to, again))
        wait_until_idle()
        assert path.read_text().startswith(start)
