from dataclasses import replace

import numpy as np
import pytest

from napari_cellfate.cli import main
from napari_cellfate.gui.session import Session
from napari_cellfate.gui.widgets.export_dialog import ExportDialog
from napari_cellfate.io.read import read_movie
from napari_cellfate.io.write import write_tracks
from napari_cellfate.simulate.colony import simulate_colony
from napari_cellfate.simulate.settings import ColonySettings
from napari_cellfate.states.corrections import Correction
from napari_cellfate.states.settings import StateSettings

PLUGIN = "napari-cellfate"


def fill_form(form, **values):
    """Set the editors of `form` one by one, as a user does."""
    for name, value in values.items():
        form.editors[name].value = value
    form.changed.emit()


def get_save_actions(view):
    return {action.text(): action for action in view.save_button.menu().actions()}


@pytest.mark.slow
def test_the_epidermis_gives_the_reference_ratios_and_the_commands_tables(
    viewer, session, dock, wait_until_idle, choose, data, tmp_path
):
    tracks = data / "epidermis" / "tracks.csv"
    for path in (data / "epidermis" / "labels.tif", tracks):
        viewer.open(path, plugin=PLUGIN)
    hazard = dock("Hazard")
    form = hazard.question.form
    assert form.get_field("event") == "division" and "recent-divisions" in form.get_field(
        "features"
    )
    fill_form(form, per_frame_baseline=True, selection=False, rings="1", ring_width="40")
    fill_form(form, field="460 460", border="50")
    for event, feature, count, ratio in (
        ("disappearance", "recent-divisions", "207 disappearances", 0.959),
        ("division", "recent-disappearances", "183 divisions", 1.215),
    ):
        fill_form(form, event=event)
        fill_form(form, features=("recent-divisions", "recent-disappearances"))
        wait_until_idle()
        assert hazard.question.count.text().startswith(f"{count} among 2,147")
        hazard.fit.click()
        wait_until_idle()
        kernel = hazard.view.result.tables["kernel"].set_index("feature")
        assert np.exp(kernel.at[feature, "weight"]) == pytest.approx(ratio, abs=0.02)

    choose(tmp_path / "dock")
    get_save_actions(hazard.view)["Everything, to a folder…"].trigger()
    wait_until_idle()
    options = (
        "--event division --features recent-divisions,recent-disappearances --per-frame-baseline "
        "--no-selection --rings 1 --ring-width 40 --field 460 460 --border 50"
    )
    masks = ["--masks", str(data / "epidermis" / "labels.tif")]
    assert (
        main(["hazard", str(tracks), *masks, *options.split(), "--out", str(tmp_path / "cli")]) == 0
    )
    for name in ("coefficients.csv", "kernel.csv"):
        assert (tmp_path / "dock" / name).read_text() == (tmp_path / "cli" / name).read_text()
    assert (tmp_path / "dock" / "report.html").is_file()


def test_the_sample_from_the_first_fit_to_reopening(
    make_viewer, viewer, session, dock, wait_until_idle, choose, tmp_path
):
    hazard = dock("Hazard")
    assert hazard.empty.isVisible() and not hazard.fit.isVisible()
    viewer.open_sample(PLUGIN, "colony")
    hazard = dock("Hazard")
    assert "onsets among" in hazard.question.count.text()
    hazard.fit.click()
    wait_until_idle()
    result = hazard.view.result
    assert result.summary["selected"] == ["density"]
    assert result.sentences()[0] in hazard.view.sentences.text()
    assert session.colouring.title.startswith("Fitted hazard") and hazard.view.current

    session.show_detection(int(np.nanargmax(result.get_detection_values(0, "hazard"))))
    hazard.scroller.ensureWidgetVisible(hazard.on_image.canvas)
    wait_until_idle()
    assert hazard.on_image.canvas.isVisible()
    ring = viewer.layers["interaction range"]
    radius = np.ptp(ring.data[:, 0, -1]) / 2 * ring.scale[-1]
    assert radius == pytest.approx(result.ranges["density"][0])

    choose(tmp_path / "figure.pdf")
    get_save_actions(hazard.view)["This figure…"].trigger()
    hazard.findChild(ExportDialog).save_button.click()
    wait_until_idle()
    assert (tmp_path / "figure.pdf").read_bytes().startswith(b"%PDF")
    assert "density" in (tmp_path / "figure-data.csv").read_text("utf-8")

    cell = session.movie.cells["id"].iat[0]
    session.commit(session.analysis.with_correction(0, Correction("exclude", cell)), "Exclude")
    wait_until_idle()
    assert hazard.view.stale.isVisible() and session.coloured_by_state and not ring.data[:, 1].any()
    session.undo()
    choose(tmp_path / "all.cellfate")
    dock("Data").save.click()
    wait_until_idle()
    viewer.close()

    viewer = make_viewer()
    viewer.open(tmp_path / "all.cellfate", plugin=PLUGIN)
    session = Session.from_viewer(viewer)
    wait_until_idle(session)
    hazard = viewer.window.dock_widgets[f"Hazard ({PLUGIN})"]
    assert hazard.view.current and hazard.view.result.sentences() == result.sentences()
    assert session.colouring.title.startswith("Fitted hazard")
    assert "interaction range" in viewer.layers


@pytest.mark.slow
def test_bad_questions_and_a_plate(
    session, dock, wait_until_idle, load, choose, family, tmp_path, monkeypatch
):
    hazard = dock("Hazard")
    load(replace(family, states=None))
    form = hazard.question.form
    fill_form(form, event="state")
    assert "States dock" in hazard.question.problem.text()
    fill_form(form, event="division", rings="none")
    hazard.fit.click()
    assert "'rings' cannot be 'none'" in hazard.task.error.text()
    fill_form(form, rings="3")
    hazard.fit.click()
    wait_until_idle()
    assert hazard.task.error.isVisible() and not session.analysis.results
    assert "Something went wrong" not in hazard.task.error.text()

    movies = [
        simulate_colony(ColonySettings(size=500, founders=40, frame_interval=1, seed=seed))
        for seed in (1, 2)
    ]
    for name, movie in zip("ab", movies, strict=True):
        write_tracks(movie, tmp_path / "plate" / f"{name}.csv")
    (tmp_path / "plate" / "c.csv").write_text("frame,track_id,x,y\n0,7,1,1\n0,7,2,2\n")
    session.undo()
    load(movies[0].with_states("state"))
    fill_form(form, features=("density",), selection=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    choose(tmp_path / "plate")
    hazard.plate.set_open(True)
    hazard.plate.directory_button.click()
    wait_until_idle()
    assert "c.csv" in hazard.task.error.text()
    hazard.plate.skip_bad.click()
    hazard.plate.directory_button.click()
    wait_until_idle()
    alone = int(hazard.question.count.text().split()[0].replace(",", ""))
    assert hazard.view.result.summary["events"] > alone > 0
    assert hazard.view.bar.chooser.currentText().startswith("Plate: What drives")
    assert not hazard.view.stale.isVisible() and not hazard.on_image.isVisible()
    assert (tmp_path / "plate" / "a.csv") in session.analysis.inputs


@pytest.mark.parametrize(
    ("file", "state", "finding"),
    [
        ("fucci/PIP-FUCCI_allCells.csv", "CyclePhase", "as time in the state goes from"),
        ("bacteria/5_PA14_TL_01_21_s2_c1.csv", None, "as age goes from"),
    ],
)
@pytest.mark.slow
def test_public_tracks_go_through_the_docks_to_a_report(
    viewer, dock, wait_until_idle, choose, data, tmp_path, file, state, finding
):
    viewer.open(data / file, plugin=PLUGIN)
    hazard = dock("Hazard")
    if state:
        dock("States").form.editors["column"].value = state
        wait_until_idle()
        fill_form(hazard.question.form, from_state="G1", to_state="S")
    hazard.fit.click()
    wait_until_idle()
    assert finding in hazard.view.sentences.text()
    choose(tmp_path / "report.html")
    get_save_actions(hazard.view)["The report…"].trigger()
    wait_until_idle()
    assert finding in (tmp_path / "report.html").read_text("utf-8")


def test_changing_the_event_clears_errors_and_keeps_default_features(
    dock, wait_until_idle, load, family
):
    phases = np.array(["G1", "S", "G2"])[family.frame % 3]
    measurements = family.measurements.assign(phase=phases)
    load(replace(family, measurements=measurements).with_states("phase"))
    hazard = dock("Hazard")
    question = hazard.question
    hazard.fit.click()
    wait_until_idle()
    assert "which change" in question.problem.text() and hazard.task.error.text()

    question.form.editors["event"].value = "division"
    wait_until_idle()
    assert not question.problem.text() and not hazard.task.error.text()
    assert "recent-divisions" in question.form.get_field("features")
    assert question.settings.features is None

    # This feature needs a target state even where the event is division.
    fill_form(question.form, features=("state-neighbours",), to_state="S")
    wait_until_idle()
    assert question.form.editors["to_state"].native.isVisible() and not question.problem.text()
    assert (question.settings.features, question.settings.to_state) == (("state-neighbours",), "S")


@pytest.mark.parametrize(
    ("file", "marker"),
    [("erk/arcos_data_2.csv", "m"), ("ecoli-images/laptrack_track_df.csv", None)],
)
@pytest.mark.slow
def test_the_default_features_fit_where_some_cannot_be_estimated(
    session, dock, wait_until_idle, load, data, file, marker
):
    load(read_movie(data / file))
    if marker:
        session.commit(session.analysis.with_states(StateSettings(marker=marker)), "Call states")
    hazard = dock("Hazard")
    hazard.fit.click()
    wait_until_idle()
    assert not hazard.question.problem.text() and not hazard.task.error.text()
    assert hazard.question.count.text().startswith(f"{hazard.view.result.summary['events']:,} ")
