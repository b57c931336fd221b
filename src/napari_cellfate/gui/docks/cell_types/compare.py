"""The page that asks which model predicts connectivity best."""

from functools import partial

from napari_cellfate.circuits.comparison.fit import CompareResult, compare_models
from napari_cellfate.circuits.comparison.settings import MODELS, CompareSettings
from napari_cellfate.common.errors import CellfateError
from napari_cellfate.gui.docks.cell_types.page import Page
from napari_cellfate.gui.docks.cell_types.view import CircuitView
from napari_cellfate.gui.session import Session
from napari_cellfate.gui.widgets.basic import Text, create_button
from napari_cellfate.gui.widgets.form import SettingsForm
from napari_cellfate.gui.widgets.task_bar import TaskBar

ABOUT = (
    "Each model predicts the same held-out pairs. It is fitted anew for every split, so a "
    "thousand cells take a few minutes."
)


class ComparePage(Page):
    title = "Compare"
    kind = CompareResult.kind

    def __init__(self, session: Session, task: TaskBar, view: CircuitView) -> None:
        super().__init__(session, task, view)
        self.form = SettingsForm(CompareSettings, choices=["models"])
        tips = {name: text[0].upper() + text[1:] for name, text in MODELS.items()}
        self.form.set_choices("models", tips)
        self.form.set_fields(models=tuple(MODELS))
        tip = "Find which of the ticked models predicts connectivity best"
        self.compare = create_button(
            "Compare the models", tip, partial(task.run_or_show_error, self._start_fit)
        )
        self.add(Text(ABOUT), self.form, self.compare, self.results)

    def show_result(self) -> None:
        if self.result is not None:
            self.restore_settings(self.result.settings)

    def restore_settings(self, settings: CompareSettings) -> None:
        self.form.value = settings.replace(models=settings.models or tuple(MODELS))

    def _start_fit(self) -> None:
        settings = self.form.value
        if not settings.models:
            raise CellfateError("No model is ticked. Tick those that you want to compare.")
        self.run_fit("Compare", compare_models, settings)
