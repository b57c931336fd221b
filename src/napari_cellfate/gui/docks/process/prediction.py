"""The page that predicts from a fit, with a slider that scales one feature."""

from functools import partial
from pathlib import Path

import numpy as np
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QFileDialog, QSlider

from napari_cellfate.analysis.model import Analysis
from napari_cellfate.analysis.saved_fit import REFIT_NOTE, ensure_model, read_fit
from napari_cellfate.common.number_format import format_number
from napari_cellfate.common.runner import Runner
from napari_cellfate.gui.colouring import Colouring
from napari_cellfate.gui.jobs import LatestJob
from napari_cellfate.gui.session import Session
from napari_cellfate.gui.widgets.basic import (
    Chooser,
    Column,
    Rows,
    Text,
    create_button,
    create_row,
    set_tooltip,
)
from napari_cellfate.gui.widgets.form import SettingsForm
from napari_cellfate.gui.widgets.legend import Legend
from napari_cellfate.gui.widgets.result import ResultView
from napari_cellfate.gui.widgets.task_bar import TaskBar
from napari_cellfate.hazard.prediction.predict import list_scalable_features, predict_events
from napari_cellfate.hazard.prediction.result import PredictionResult
from napari_cellfate.hazard.prediction.settings import PredictionSettings
from napari_cellfate.hazard.result import HazardResult
from napari_cellfate.hazard.transitions.result import TransitionsResult
from napari_cellfate.movie.movie import Movie

NO_FEATURE = "no feature"
NO_MODEL = "Fit a model first, in the Hazard dock or under Transitions, or load a saved one."
STEPS_PER_UNIT, MAX_FACTOR = 20, 2
FILE_FILTER = "Saved fits (*.cellfate summary.json)"


class PredictionPage(Column):
    def __init__(self, session: Session, task: TaskBar) -> None:
        super().__init__()
        self._session, self._task = session, task
        self._fits: dict[str, HazardResult] = {}
        self._loaded_fits: dict[str, HazardResult] = {}
        self._coloured: tuple[object, object] = None, None
        """The result and the movie that the cells were last coloured by."""
        self._colouring_job = LatestJob(session.jobs, self)
        self.hint, self.model = Text(NO_MODEL), Chooser("The fit that makes the prediction")
        self.load = create_button(
            "Load…",
            "Use the fit in a saved analysis, or beside a result's summary.json",
            self._ask_fit,
        )
        self.form = SettingsForm(PredictionSettings, skip=["scale", "state", "field", "border"])
        self.feature = Chooser("The feature to multiply, in every cell")
        self.slider, self.readout = QSlider(Qt.Orientation.Horizontal), Text()
        self.slider.setRange(0, MAX_FACTOR * STEPS_PER_UNIT)
        self.slider.setValue(STEPS_PER_UNIT)
        self.slider.setPageStep(STEPS_PER_UNIT // 4)
        self.slider.setTracking(False)
        set_tooltip(self.slider, f"The factor on the feature, from 0 to {MAX_FACTOR}")
        self.button = create_button(
            "Predict", "Colour each cell by its probability of the event", self._start_prediction
        )
        scaling = Rows({"What if we scale": create_row(self.feature, self.slider)})
        self._controls = Column(self.form, scaling, self.readout, self.button)
        self.view, self.legend = ResultView(session, task, PredictionResult.kind), Legend(session)
        self.add(self.hint, Rows({"Model": create_row(self.model, self.load)}), self._controls)
        self.add(self.legend, self.view)
        self.model.currentTextChanged.connect(self._list_features)
        self.feature.currentTextChanged.connect(self._on_scale_changed)
        self.slider.valueChanged.connect(self._on_scale_changed)
        self.slider.sliderMoved.connect(self._show_readout)
        self.view.changed.connect(self._show_result)
        self.view.restore_requested.connect(self._restore_settings)

    def refresh(self, movie: Movie) -> None:
        """Offer the analysis's fits, with the units of `movie`."""
        self.form.set_units(movie.calibration)
        self._fits = _list_fits(self._session.analysis) | self._loaded_fits
        self.model.set_options(self._fits)
        self.hint.setVisible(not self._fits)
        self._controls.setVisible(bool(self._fits))
        self._list_features()

    def load_fit(self, path: Path) -> None:
        """Read the fit in the analysis `path`, or in the directory of the file `path`."""
        source = path.parent if path.suffix == ".json" else path

        def add_fit(fit: HazardResult) -> None:
            name = f"{source.name} (loaded)"
            self._loaded_fits[name] = self._fits[name] = fit
            self.model.set_options(self._fits, name)
            if (movie := self._session.movie) is not None:
                self.refresh(movie)

        self._task.run("Loading the fit", partial(read_fit, source, None, None), add_fit)

    def _ask_fit(self) -> None:
        if paths := QFileDialog.getOpenFileNames(self, "Load a fit", "", FILE_FILTER)[0]:
            self.load_fit(Path(paths[0]))

    def _list_features(self) -> None:
        fit = self._fits.get(self.model.currentText())
        self.feature.set_options([NO_FEATURE, *(list_scalable_features(fit) if fit else ())])
        self._show_readout()

    def _on_scale_changed(self) -> None:
        self._show_readout()
        self._start_prediction()

    def _start_prediction(self) -> None:
        self._task.run_or_show_error(self._predict_events)

    def _predict_events(self) -> None:
        session, name, feature = self._session, self.model.currentText(), self.feature.currentText()
        scale = [f"{feature}={self.slider.value() / STEPS_PER_UNIT:g}"] * (feature != NO_FEATURE)
        analysis, saved = session.analysis, self._fits[name]
        settings = self.form.value.replace(scale=scale)

        def compute_prediction(runner: Runner) -> PredictionResult:
            fit = ensure_model(saved, analysis, runner)
            result = predict_events(fit, analysis.movies, settings, runner)
            return result if fit is saved else result.with_notes(REFIT_NOTE)

        def commit_prediction(result: PredictionResult) -> None:
            # One name for each model, so that moving the slider does not fill the list.
            session.commit(
                session.analysis.with_result(result, _format_result_name(name)), "Predict"
            )

        self._task.run("Predicting", compute_prediction, commit_prediction)

    def _show_readout(self) -> None:
        """Show the slider's factor, with the change that the shown result gives for it."""
        feature, result = self.feature.currentText(), self.view.result
        factor = self.slider.sliderPosition() / STEPS_PER_UNIT
        self.slider.setEnabled(feature != NO_FEATURE)
        text = f"{feature} × {factor:g}" * (feature != NO_FEATURE)
        is_own = self.view.bar.chooser.currentText() == _format_result_name(
            self.model.currentText()
        )
        if is_own and result is not None and feature in result.summary["scale"]:
            curve = result.tables["response"].query("feature == @feature")
            ratio, low, high = (
                format_number(np.interp(factor, curve["factor"], curve[column]), digits=2)
                for column in ("ratio", "low", "high")
            )
            text += f": {ratio} times the rate (95% interval {low} to {high})"
        self.readout.setText(text)

    def _restore_settings(self, settings: PredictionSettings) -> None:
        self.form.value = settings
        feature, factor = next(iter(settings.factors.items()), (NO_FEATURE, 1))
        self.feature.set_options(map(self.feature.itemText, range(self.feature.count())), feature)
        self.slider.blockSignals(True)
        self.slider.setValue(round(factor * STEPS_PER_UNIT))
        self.slider.blockSignals(False)
        self._show_readout()

    def _show_result(self) -> None:
        result = self.view.result if self.view.current else None
        session, (coloured_result, coloured_movie) = self._session, self._coloured
        self._show_readout()
        self.legend.setVisible(result is not None)
        if result is coloured_result and session.movie is coloured_movie:
            return
        self._coloured = result, session.movie
        self._colouring_job.cancel()
        if isinstance(result, PredictionResult):
            index = session.index
            self._colouring_job.run(
                lambda _: _build_colouring(result, index), session.set_colouring
            )
        elif coloured_result is not None:
            session.set_colouring(None)


def _list_fits(analysis: Analysis) -> dict[str, HazardResult]:
    """Return the hazard fits of `analysis` by name, with the most recently shown first."""
    fits = {}
    for name in reversed(analysis.results.activation_order):
        result = analysis.get_result(name)
        if isinstance(result, HazardResult):
            fits[name] = result
        elif isinstance(result, TransitionsResult):
            fits |= {f"{label}, from '{name}'": fit for label, fit in result.fits_by_label.items()}
    return fits


def _format_result_name(model_name: str) -> str:
    return f"Prediction: {model_name}"


def _build_colouring(result: PredictionResult, movie_index: int) -> Colouring:
    """Colour by probability, on a scale that does not move with the slider."""
    unscaled = result.predictions.get("unscaled_probability", result.predictions["probability"])
    limits = 0.0, float(unscaled.quantile(0.99)) or 1.0
    values = result.get_detection_values(movie_index)
    return Colouring.from_values(
        f"Probability within {result.horizon_label}", values, limits=limits
    )
