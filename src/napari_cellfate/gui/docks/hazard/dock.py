"""The Hazard dock."""

from functools import partial
from typing import Any
from weakref import WeakSet

from napari_cellfate.analysis.archive.migration import PLAIN_MODEL
from napari_cellfate.gui.docks.hazard.model_form import ModelForm
from napari_cellfate.gui.docks.hazard.planner import PlannerSection
from napari_cellfate.gui.docks.hazard.plate import PlateSection
from napari_cellfate.gui.docks.hazard.result_overlay import ResultOverlay
from napari_cellfate.gui.widgets.basic import CollapsibleSection, Text, create_button
from napari_cellfate.gui.widgets.dock import NO_MOVIE, Dock
from napari_cellfate.gui.widgets.result import ResultView
from napari_cellfate.hazard.fit import fit_hazard
from napari_cellfate.hazard.result import HazardResult
from napari_cellfate.hazard.settings import HazardSettings
from napari_cellfate.hazard.threshold_sensitivity import with_thresholds
from napari_cellfate.simulate.planner import PlanResult
from napari_cellfate.simulate.settings import PlanSettings

OLD_DEFAULTS = (*PLAIN_MODEL, "inclusion")


class HazardDock(Dock):
    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        session, task = self.session, self.task
        self._shown_result: object = None
        self._seen_results = WeakSet[Any]()
        """An analysis with none of these has just been opened, and its settings fill the form."""
        self.empty, self.question = Text(NO_MOVIE), ModelForm(session)
        self.fit = create_button(
            "Fit",
            "Find which features go with the event",
            lambda: task.run_or_show_error(self._fit),
        )
        self.view, self.on_image = (
            ResultView(session, task, (HazardResult.kind, PlanResult.kind)),
            ResultOverlay(session),
        )
        self.thresholds = create_button(
            "Try neighbouring thresholds",
            "Fit again with the marker's threshold a little lower and a little higher",
            self._fit_other_thresholds,
        )
        self.plate, self.planner = (
            PlateSection(session, task, self.question),
            PlannerSection(session, task),
        )
        self.inputs = CollapsibleSection("Ask a question", self.question, self.fit, opened=True)
        self.add(
            self.empty,
            self.inputs,
            self.view,
            self.thresholds,
            self.on_image,
            self.plate,
            self.planner,
        )
        self.view.changed.connect(self._show_result)
        self.view.restore_requested.connect(self._restore_settings)
        task.busy_changed.connect(self._enable_buttons)
        # An error from the last fit describes settings that no longer apply.
        self.question.form.changed.connect(lambda: task.error.setText(""))
        self.refresh()
        self._show_result()

    def refresh(self) -> None:
        opened = self.session.movie is not None
        self.empty.setVisible(not opened)
        self.inputs.setVisible(opened)
        self.plate.setVisible(opened)
        self.question.refresh()
        result = self.session.analysis.results.get(HazardResult.kind)
        results = [item.result for item in self.session.analysis.results.named]
        if result is not None and opened and self._seen_results.isdisjoint(results):
            settings = result.settings
            if "recorded_methods" in result.summary:
                # An earlier version had no hidden causes, which a new fit must not do without.
                settings = settings.replace(
                    **{k: getattr(HazardSettings(), k) for k in OLD_DEFAULTS}
                )
            self.question.show_settings(settings)
        self._seen_results.update(results)
        self.on_image.clear_if_movie_changed()

    def _enable_buttons(self, busy: bool) -> None:
        for button in (
            self.fit,
            self.thresholds,
            self.plate.directory_button,
            self.plate.sheet,
            self.planner.plan,
        ):
            button.setEnabled(not busy)

    def _fit(self) -> None:
        work = partial(fit_hazard, self.session.analysis.movies, self.question.settings)
        self.task.run("Fitting", work, self._commit_result)

    def _fit_other_thresholds(self) -> None:
        analysis, result = self.session.analysis, self.view.result
        assert isinstance(result, HazardResult)
        work = partial(
            with_thresholds,
            result,
            analysis.movies,
            analysis.state_settings,
            corrections=[entry.corrections for entry in analysis.entries],
        )
        name = self.view.bar.chooser.currentText()
        self.task.run("Fitting at other thresholds", work, partial(self._commit_result, name=name))

    def _commit_result(self, result: HazardResult, name: str | None = None) -> None:
        self._seen_results.add(result)
        self.session.commit(self.session.analysis.with_result(result, name), "Fit")

    def _restore_settings(self, settings: HazardSettings | PlanSettings) -> None:
        if isinstance(settings, PlanSettings):
            self.planner.form.value = settings
        else:
            self.question.show_settings(settings)
        section = self.planner if isinstance(settings, PlanSettings) else self.inputs
        section.set_open(True)
        self.reveal(section)

    def _show_result(self) -> None:
        shown = self.view.result
        result = shown if self.view.current and isinstance(shown, HazardResult) else None
        called = bool(self.session.analysis.state_settings.marker)
        self.thresholds.setVisible(bool(result and called and result.settings.event == "state"))
        if shown is not self._shown_result:
            # The form is folded away, so that the whole answer is visible without scrolling.
            self._shown_result = shown
            self.inputs.set_open(shown is None)
            self.scroller.verticalScrollBar().setValue(0)
        self.on_image.show_result(result)
