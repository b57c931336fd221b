"""The page that fits every transition and shows the state diagram."""

from napari_cellfate.gui.docks.process.page import FormPage
from napari_cellfate.gui.session import Session
from napari_cellfate.gui.widgets.basic import Chooser, create_button, create_row
from napari_cellfate.gui.widgets.dock import open_dock
from napari_cellfate.gui.widgets.form import SettingsForm
from napari_cellfate.gui.widgets.task_bar import TaskBar
from napari_cellfate.hazard.settings import HazardSettings
from napari_cellfate.hazard.transitions.fit import fit_transitions
from napari_cellfate.hazard.transitions.result import TransitionsResult

HIDDEN_FIELDS = ("event", "from_state", "to_state", "hypothesis", "competing", "compare")
BLANKS = {"state": "as in the States dock", "features": "the usual ones"}


class TransitionsPage(FormPage[HazardSettings]):
    def __init__(self, session: Session, task: TaskBar) -> None:
        form = SettingsForm(HazardSettings, choices=["state"], skip=HIDDEN_FIELDS, blanks=BLANKS)
        action = "Fit all transitions", "Fit every change of state, division and disappearance"
        super().__init__(session, task, form, fit_transitions, TransitionsResult.kind, action)
        self.arrow = Chooser("A fitted transition")
        self.open_button = create_button(
            "Open its fit",
            "Show this transition's fit in the Hazard dock, as a click on its arrow does",
            lambda: self.open_fit(self.arrow.currentText()),
        )
        self._arrow_row = create_row(self.arrow, self.open_button)
        self.insert_below_figure(self._arrow_row)
        self.view.canvas.link_clicked.connect(self.open_fit)
        self.view.changed.connect(self._list_arrows)

    def open_fit(self, label: str) -> None:
        """Add the fit of the transition `label` to the results, and show it in the Hazard dock."""
        result, session = self.view.result, self.session
        assert isinstance(result, TransitionsResult)
        name = f"{label}, from '{self.view.bar.chooser.currentText()}'"
        session.commit(session.analysis.with_result(result.fits_by_label[label], name), "Open fit")
        open_dock(session.viewer, "Hazard")

    def _list_arrows(self) -> None:
        result = self.view.result
        self.arrow.set_options(
            result.fits_by_label if isinstance(result, TransitionsResult) else ()
        )
        self._arrow_row.setVisible(self.arrow.count() > 0)
