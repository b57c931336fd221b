"""Follow docs/tutorial.md in a real window, and redraw every picture in docs/images.

xvfb-run -a -s "-screen 0 1440x900x24" .venv/bin/python scripts/screenshots.py [DIRECTORY [THEME]]

The epidermis tracks are downloaded, unless the directory `CELLFATE_DATA` has them.
"""

import os
import sys
import tempfile
import time
from pathlib import Path

import napari
import numpy as np
from PIL import Image
from qtpy.QtCore import QEvent
from qtpy.QtWidgets import QApplication

import napari_cellfate as cf
from napari_cellfate.datasets.sample import sample_folder
from napari_cellfate.gui.session import Session
from napari_cellfate.gui.widgets.dock import PLUGIN, open_dock

FRAME = 34


class Window:
    def __init__(self, directory: Path, theme: str) -> None:
        self.directory, self.viewer = directory, napari.Viewer()
        self.viewer.theme = theme
        self.viewer.window.resize(1440, 900)
        self.session = Session.from_viewer(self.viewer)

    def wait_until_idle(self) -> None:
        idle_count = 0
        while idle_count < 10:
            QApplication.processEvents()
            QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
            time.sleep(0.01)
            idle_count = idle_count + 1 if self.session.jobs.idle else 0

    def open_dock(self, name: str):
        dock = open_dock(self.viewer, name)
        self.wait_until_idle()
        return dock

    def click_button(self, button) -> None:
        button.click()
        self.wait_until_idle()

    def save_screenshot(self, name: str, widget=None) -> None:
        self.wait_until_idle()
        self.viewer.reset_view()
        self.wait_until_idle()
        path = self.directory / f"{name}.png"
        (widget or self.session.parent()).grab().save(str(path))
        picture = Image.open(path).convert("RGB")
        # A palette would show the heat map's gradients as bands.
        if name != "overview":
            picture = picture.quantize(method=Image.Quantize.FASTOCTREE)
        picture.save(path, optimize=True)


def capture_tutorial(window: Window, results: Path) -> None:
    viewer, session = window.viewer, window.session
    for name in ("image.ome.tif", "masks.ome.tif"):
        viewer.open(sample_folder() / name, plugin=PLUGIN)
    window.wait_until_idle()
    window.click_button(window.open_dock("Data").from_layers.link)
    session.show_frame(FRAME)
    window.save_screenshot("data")

    states = window.open_dock("States")
    states.form.editors["marker"].value = "marker"
    window.wait_until_idle()
    window.click_button(states.form.editors["irreversible"].native)
    window.open_dock("Lineage")
    movie = session.movie
    rows = movie.get_rows_in_frame(FRAME)
    rows = rows[(movie.states.codes[rows] == 1) & (movie.states.codes[rows - 3] == 0)]
    rows = rows[movie.cell[rows] == movie.cell[rows - 3]]
    middle = np.linalg.norm(movie.positions[rows] - movie.positions.mean(axis=0), axis=1).argmin()
    session.select([movie.cell[rows[middle]]])
    window.save_screenshot("states")

    hazard = window.open_dock("Hazard")
    window.save_screenshot("question")
    window.click_button(hazard.fit)
    print(hazard.question.count.text(), *hazard.view.result.sentences(), sep="\n")
    window.save_screenshot("result")
    hazard.view.figure_chooser.setCurrentText("Interaction kernel")
    window.save_screenshot("kernel", hazard.view.answer.figures)

    hazard.question.tabs.setCurrentIndex(1)
    hazard.question.form.editors["hypothesis"].value = "state-neighbours"
    window.click_button(hazard.fit)
    print(hazard.view.sentences.text())
    hazard.view.bar.chooser.setCurrentIndex(0)
    window.wait_until_idle()

    viewer.window.remove_dock_widget(window.open_dock("Lineage").parentWidget())
    hazard.reveal(hazard.on_image)
    window.save_screenshot("why")
    hazard.view.save_everything(results)
    window.wait_until_idle()
    print(*sorted(path.name for path in results.iterdir()))


def capture_patchy_tissue(window: Window) -> None:
    """A tissue in which only the place sets the rate."""
    settings = cf.ColonySettings(
        scenario="constant",
        strength=1.5,
        patches=1.2,
        size=900,
        diameter=14,
        frame_interval=1,
        cycle=16,
    )
    movie = cf.simulate_colony(settings).with_states("state")
    window.session.commit(cf.Analysis().with_movies([movie]), "Open")
    hazard = window.open_dock("Hazard")
    hazard.question.tabs.setCurrentIndex(0)
    window.click_button(hazard.fit)
    print(hazard.view.sentences.text())
    hazard.on_image.colour.setCurrentText("state")
    hazard.on_image.colour.activated.emit(0)
    window.session.show_frame(FRAME + 4)
    for name in ("tracks", "events"):
        window.viewer.layers[name].visible = False
    window.save_screenshot("overview")


def capture_epidermis(window: Window) -> None:
    tracks = Path(os.environ.get("CELLFATE_DATA", ""), "epidermis", "tracks.csv")
    movie = cf.read_movie(tracks) if tracks.is_file() else cf.epidermis()
    window.session.commit(cf.Analysis().with_movies([movie]), "Open")
    hazard = window.open_dock("Hazard")
    hazard.question.tabs.setCurrentIndex(1)
    editors = hazard.question.form.editors
    for feature, event in (
        ("recent-disappearances", "division"),
        ("recent-divisions", "disappearance"),
    ):
        editors["hypothesis"].value, editors["event"].value = feature, event
        window.click_button(hazard.fit)
    comparison = hazard.view.bar.open_comparison()
    window.save_screenshot("epidermis", comparison)
    comparison.close()


def capture_cell_types(window: Window) -> None:
    window.viewer.open_sample(PLUGIN, "layered-circuit")
    window.click_button(window.open_dock("Types").pages[0].find)
    window.save_screenshot("types")


def main(directory: str = "docs/images", theme: str = "dark") -> None:
    with tempfile.TemporaryDirectory() as temporary_directory:
        # Unsaved corrections from the user's own work must not show in the pictures.
        os.environ["XDG_DATA_HOME"] = temporary_directory
        window = Window(Path(directory), theme)
        capture_tutorial(window, Path(temporary_directory, "results"))
        capture_patchy_tissue(window)
        capture_epidermis(window)
        capture_cell_types(window)
        window.viewer.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
