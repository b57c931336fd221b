"""The section of the Hazard dock that estimates the sample size of a study."""

from functools import partial

from napari_cellfate.gui.session import Session
from napari_cellfate.gui.widgets.basic import create_button
from napari_cellfate.gui.widgets.form import FormSection, SettingsForm
from napari_cellfate.gui.widgets.task_bar import TaskBar
from napari_cellfate.movie.calibration import Calibration
from napari_cellfate.simulate.planner import PlanResult, plan_study
from napari_cellfate.simulate.settings import PlanSettings

DESCRIPTION = (
    "Simulates studies of several sizes, to find how many onsets it takes to detect an effect."
)
FIRST_FIELDS = (
    "feature",
    "effect",
    "radius",
    "baseline",
    "tracking_error",
    "founders",
    "size",
    "duration",
)


class PlannerSection(FormSection[PlanSettings]):
    def __init__(self, session: Session, task: TaskBar) -> None:
        self.plan = create_button(
            "Plan", "Simulate and fit the studies", lambda: task.run_or_show_error(self._start)
        )
        super().__init__("Plan a study", DESCRIPTION, _create_form, self.plan)
        self._session, self._task = session, task

    def _start(self) -> None:
        self._task.run("Planning", partial(plan_study, self.form.value), self._commit_result)

    def _commit_result(self, result: PlanResult) -> None:
        self._session.commit(self._session.analysis.with_result(result, external_inputs=()), "Plan")


def _create_form() -> SettingsForm[PlanSettings]:
    form = SettingsForm(PlanSettings, first=FIRST_FIELDS)
    form.set_units(Calibration("µm", None, 1.0))
    return form
