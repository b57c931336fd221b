from dataclasses import replace
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
import tifffile
from npe2 import PluginManifest

from napari_cellfate.analysis.model import Analysis
from napari_cellfate.common.runner import Runner
from napari_cellfate.gui.docks.data import opener
from napari_cellfate.gui.docks.data.importer import Importer, is_label_stack
from napari_cellfate.gui.plugin.launch import create_viewer
from napari_cellfate.gui.plugin.reader import get_reader
from napari_cellfate.gui.plugin.samples import SAMPLES, SCHEME
from napari_cellfate.gui.session import Session
from napari_cellfate.io.images.stacks import read_stack
from napari_cellfate.io.settings import ReadSettings
from napari_cellfate.io.write import write_tracks
from napari_cellfate.states.corrections import Correction

PLUGIN = "napari-cellfate"


@pytest.fixture
def files(family, tmp_path):
    """The family's tracks in pixels, a calibrated two-channel stack, and masks of track ids."""
    masks = np.zeros((10, 60, 64), np.uint16)
    places = zip(
        family.frame, family.positions.astype(int), family.detections["track_id"], strict=True
    )
    for frame, (y, x), track in places:
        masks[frame, y - 4 : y + 5, x - 4 : x + 5] = track
    image = np.random.default_rng(0).poisson(20 + 100 * (masks > 0), (2, 10, 60, 64))
    paths = {name: tmp_path / name for name in ("tracks.csv", "stack.tif", "masks.tif")}
    tifffile.imwrite(paths["masks.tif"], masks)
    tifffile.imwrite(
        paths["stack.tif"],
        image.swapaxes(0, 1).astype(np.uint16),
        imagej=True,
        resolution=(2, 2),
        metadata={"axes": "TCYX", "unit": "um", "finterval": 900},
    )
    table = family.detections[["frame", "track_id", "x", "y"]].assign(state=family.states.codes)
    table["parent_id"] = table["track_id"].map({2: 1, 3: 1})
    table.to_csv(paths["tracks.csv"], index=False)
    return list(paths.values())


def assert_whole(analysis):
    (movie,) = analysis.movies
    assert (movie.info()["cells"], movie.info()["divisions"]) == (4, 1)
    assert (movie.calibration.pixel_size, movie.calibration.frame_interval) == ((0.5, 0.5), 0.25)
    assert len(movie.image.channels) == 2 and (movie.detections["label"] > 0).all()
    assert movie.positions.max(axis=0).tolist() == [20, 22]
    assert movie.states.names == ("0", "1")


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_files_in_any_order_make_one_movie(files, order):
    analysis, layers = Analysis(), []
    for place in order:
        importer = Importer(analysis, 0, Runner(), layers)
        importer.open([files[place]], ReadSettings())
        analysis, layers = importer.analysis, layers + importer.added
        assert not importer.errors
    assert_whole(analysis)


def test_dropped_files_are_shown_as_they_arrive(viewer, session, dock, wait_until_idle, files):
    data = dock("Data")
    assert data.empty.isVisible()
    viewer.open(files[1], plugin=PLUGIN)
    image = list(viewer.layers)
    assert [tuple(layer.scale) for layer in image] == [(1, 0.5, 0.5)] * 2
    assert "Now drop the tracks" in data.task.note.text()
    for path in (files[2], files[0], files[0]):
        viewer.open(path, plugin=PLUGIN)
    assert_whole(session.analysis)
    assert "open already" in data.task.note.text()
    assert list(viewer.layers)[:2] == image and len(viewer.layers) == 6
    data.close_movie.click()
    wait_until_idle()
    assert not viewer.layers


@pytest.mark.slow
def test_layers_of_napari_and_other_plugins_make_a_movie(
    viewer, session, dock, wait_until_idle, files, family
):
    data = dock("Data")
    viewer.open(files[1], plugin="napari")
    viewer.open(files[0], plugin=PLUGIN)
    viewer.open(files[2], plugin="napari")
    wait_until_idle()
    assert_whole(session.analysis)
    assert {layer.ndim for layer in viewer.layers} == {3}
    data.close_movie.click()
    wait_until_idle()

    where = {"scale": (1, 2, 2), "translate": (0, 100, 50)}
    image = viewer.add_image(tifffile.imread(files[1])[:, 0], name="GFP", **where)
    viewer.add_labels(tifffile.imread(files[2]), **where)
    points = np.column_stack(
        [family.detections["track_id"], family.frame, 2 * family.positions + (100, 50)]
    )
    viewer.add_tracks(points, graph={2: [1], 3: [1]}, features=family.measurements)
    wait_until_idle()
    data.from_layers.use.click()
    wait_until_idle()
    movie = session.movie
    assert movie.info() == family.info() and movie.image.channels == ("GFP",)
    assert movie.positions == pytest.approx(2 * family.positions)
    assert (movie.states.codes == family.states.codes).all()
    assert image.visible and viewer.layers["cells"].translate.tolist() == [0, 100, 50]
    assert not data.from_layers.isVisible()
    data.close_movie.click()
    wait_until_idle()
    assert image in viewer.layers


def test_check_calibrate_colour_save_and_reopen(
    qtbot, make_viewer, viewer, session, dock, wait_until_idle, choose, files, tmp_path
):
    table = pd.read_csv(files[0])
    table[~((table["track_id"] == 4) & (table["frame"] == 5))].to_csv(files[0], index=False)
    data = dock("Data")
    choose(files[0], files[2])
    data.open_files.click()
    wait_until_idle()
    assert "1 gap" in data.checks.summary.text()
    data.checks.suspects.clicked.emit(data.checks.suspects.model().index(0, 0))
    assert session.frame == 6 and session.movie.cells["id"][session.selection.cells[0]] == 4

    for name, text in (("pixel_size", "2"), ("condition", "drug")):
        editor = data.details.form.editors[name].native
        editor.setText(text)
        editor.editingFinished.emit()
    wait_until_idle()
    assert (session.movie.calibration.pixel_size, session.movie.condition) == ((2, 2), "drug")
    assert tuple(viewer.layers["cells"].scale) == (1, 2, 2) and session.frame == 6
    data.colours.feature.setCurrentText("age")
    wait_until_idle()
    assert session.colouring.title.startswith("age") and session.colouring.limits == (0, 5)
    data.checks.subtract.click()
    wait_until_idle()
    assert session.entry.drift_subtracted and data.colours.feature.currentText() == "state"
    data.undo.click()
    assert not data.checks.subtract.isChecked()

    session.select([1])
    choose(tmp_path / "saved")
    data.save.click()
    wait_until_idle()
    saved = session.movie.fingerprint
    session.commit(
        session.analysis.with_correction(0, Correction("set onset", 2, 8, "1")), "Correct"
    )
    corrected = session.movie.fingerprint
    viewer.close()

    viewer = make_viewer()
    viewer.open(tmp_path / "saved.cellfate", plugin=PLUGIN)
    session, (data,) = Session.from_viewer(viewer), viewer.window.dock_widgets.values()
    assert (session.movie.fingerprint, session.frame, session.selection.cells) == (saved, 6, (1,))
    assert data.details.form.get_field("condition") == "drug" and session.movie.masks is not None
    assert data.unsaved.isVisible()
    data.restore.click()
    wait_until_idle(session)
    assert session.movie.fingerprint == corrected


def test_sample_sheets_unknown_tables_and_bad_files(
    session, dock, wait_until_idle, choose, family, files, tmp_path, monkeypatch
):
    data, plate = dock("Data"), tmp_path / "plate"
    for name in "ab":
        write_tracks(replace(family, name=name), plate / f"{name}.csv")
    (plate / "sheet.csv").write_text("movie,condition\na.csv,control\nb.csv,drug\n")
    choose(plate)
    data.open_folder.click()
    wait_until_idle()
    assert [movie.condition for movie in session.analysis.movies] == ["control", "drug"]
    data.movies.setCurrentIndex(1)
    assert session.index == 1 and data.details.form.get_field("condition") == "drug"
    data.close_all.click()
    wait_until_idle()

    pd.read_csv(files[0]).rename(columns={"x": "across"}).to_csv(files[0], index=False)
    monkeypatch.setattr(
        opener, "ask_columns", lambda *_: ReadSettings(x_column="across", y_column="y")
    )
    data.opener.open([files[0]])
    wait_until_idle()
    assert session.movie.info() == family.info()

    before = session.analysis
    (tmp_path / "twice.csv").write_text("frame,track_id,x,y\n0,7,1,1\n0,7,2,2\n")
    data.opener.open([tmp_path / "twice.csv"])
    wait_until_idle()
    assert "track 7 in frame 0" in data.task.error.text() and session.analysis is before


def test_napari_keeps_its_own_files(files, tmp_path):
    (tmp_path / "points.csv").write_text("index,axis-0,axis-1\n0,1,2\n")
    tifffile.imwrite(tmp_path / "picture.tif", np.zeros((8, 8, 3), np.uint8))
    (tmp_path / "image.zarr").mkdir()
    for name in ("points.csv", "picture.tif", "image.zarr"):
        assert get_reader(str(tmp_path / name)) is None
    assert all(get_reader(str(path)) for path in files)


def test_an_analysis_opens_in_a_new_viewer(qtbot, family):
    viewer = create_viewer(Analysis().with_movies([family]))
    session = Session.from_viewer(viewer)
    qtbot.waitUntil(lambda: "tracks" in viewer.layers, timeout=60_000)
    assert session.movie.fingerprint == family.fingerprint and session.frame == 5
    viewer.close()


def test_the_menu_offers_every_sample():
    samples = PluginManifest.from_distribution(PLUGIN).contributions.sample_data
    assert [sample.uri for sample in samples] == [SCHEME + key for key in SAMPLES]


def test_without_a_window_the_reader_gives_plain_layers(files):
    ((points, _, kind),) = get_reader(str(files[0]))(str(files[0]))
    assert kind == "tracks" and points.shape == (26, 4)


def test_masks_are_told_from_images(data):
    stacks = [
        path
        for name in ("epidermis", "ecoli-images", "nuclei-images")
        for path in (data / name).glob("*.tif")
    ]
    assert len(stacks) >= 5
    for path in stacks:
        expected = "label" in path.name or "mask" in path.name
        assert is_label_stack(read_stack(path, masks=True)) == expected, path
