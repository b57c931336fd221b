"""The Process dock."""

from typing import Any

from qtpy.QtWidgets import QTabBar

from napari_cellfate.descriptive.describe import describe_states
from napari_cellfate.descriptive.result import DescriptionResult
from napari_cellfate.descriptive.settings import DescriptionSettings
from napari_cellfate.gui.docks.process.page import FormPage
from napari_cellfate.gui.docks.process.prediction import PredictionPage
from napari_cellfate.gui.docks.process.transitions import BLANKS, TransitionsPage
from napari_cellfate.gui.widgets.dock import NO_MOVIE, Dock
from napari_cellfate.gui.widgets.form import SettingsForm


class ProcessDock(Dock):
    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        session, task = self.session, self.task
        blanks = BLANKS | {"features": "the markers, or density"}
        form = SettingsForm(
            DescriptionSettings, choices=["state"], skip=["to_state"], blanks=blanks
        )
        action = "Describe the states", "Find dwell times, fractions, incidence, rates and more"
        self.description = FormPage(
            session, task, form, describe_states, DescriptionResult.kind, action
        )
        self.transitions = TransitionsPage(session, task)
        self.prediction = PredictionPage(session, task)
        self._pages = self.description, self.transitions, self.prediction
        self.tabs = QTabBar()
        for title in ("Describe", "Transitions", "Predict"):
            self.tabs.addTab(title)
        self.tabs.currentChanged.connect(self._show_page)
        self.add(self.tabs, *self._pages)
        self._show_page(0)
        self.refresh()

    def refresh(self) -> None:
        movie = self.session.movie
        self.set_empty("" if movie else NO_MOVIE)
        for page in self._pages if movie else ():
            assert movie is not None
            page.refresh(movie)

    def _show_page(self, index: int) -> None:
        self.task.error.setText("")
        for page in self._pages:
            page.setVisible(page is self._pages[index])
