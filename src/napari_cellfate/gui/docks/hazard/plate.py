"""Fit more movies than memory holds, straight from a directory or a sample sheet."""

import hashlib
import shutil
from functools import partial
from pathlib import Path

from qtpy.QtCore import QStandardPaths
from qtpy.QtWidgets import QCheckBox

from napari_cellfate.analysis.batch import fit_plate
from napari_cellfate.common.runner import Runner
from napari_cellfate.gui.docks.hazard.model_form import ModelForm
from napari_cellfate.gui.session import Session
from napari_cellfate.gui.widgets.basic import create_button, create_row, set_tooltip
from napari_cellfate.gui.widgets.form import FormSection, SettingsForm
from napari_cellfate.gui.widgets.saving import ask_directory, ask_files
from napari_cellfate.gui.widgets.task_bar import TaskBar
from napari_cellfate.hazard.result import HazardResult
from napari_cellfate.io.settings import ReadSettings
from napari_cellfate.io.sources import find_sources
from napari_cellfate.states.preparation import Preparation

DESCRIPTION = (
    "Repeats the state calling and the question above on many movies, one by one, without opening "
    "them. A run that is cancelled resumes from the movies it has finished."
)


class PlateSection(FormSection[ReadSettings]):
    def __init__(self, session: Session, task: TaskBar, question: ModelForm) -> None:
        self.skip_bad = QCheckBox("Skip movies that cannot be read")
        set_tooltip(self.skip_bad, "Otherwise the first one stops the run. The report lists them")
        self.directory_button = create_button(
            "Fit a folder…", "A folder of track files", self._ask_directory
        )
        self.sheet = create_button(
            "Fit a sample sheet…",
            "A table with the columns movie, condition and replicate; or several track files",
            lambda: self.fit(ask_files(self, "Sample sheet")),
        )
        buttons = create_row(self.directory_button, self.sheet)
        super().__init__("Fit a whole plate", DESCRIPTION, _create_form, self.skip_bad, buttons)
        self._session, self._task, self._question = session, task, question

    def _ask_directory(self) -> None:
        if directory := ask_directory(self, "Folder of movies"):
            self.fit([directory])

    def fit(self, paths: list[Path]) -> None:
        if paths:
            self._task.run_or_show_error(partial(self._start, paths))

    def _start(self, paths: list[Path]) -> None:
        entry, states = self._session.entry, self._session.analysis.state_settings
        assert entry is not None
        settings, read, skip_bad = (
            self._question.settings,
            self.form.value,
            self.skip_bad.isChecked(),
        )
        if entry.movie.states and not (states.marker or states.column):
            states = states.replace(column=entry.movie.states.source)
        prepare = Preparation(states, entry.drift_subtracted)
        cache = QStandardPaths.writableLocation(
            QStandardPaths.StandardLocation.GenericCacheLocation
        )
        cache_directory = Path(
            cache, "napari-cellfate", hashlib.sha256(repr(paths).encode()).hexdigest()[:16]
        )

        def fit_sources(runner: Runner) -> tuple[HazardResult, list[Path]]:
            sources = find_sources(paths, read)
            result = fit_plate(
                sources,
                settings,
                read=read,
                prepare=prepare,
                work=cache_directory,
                skip_bad=skip_bad,
                runner=runner,
            )
            shutil.rmtree(cache_directory, ignore_errors=True)
            return result, [file for source in sources for file in source.files]

        self._task.run("Fitting the plate", fit_sources, self._commit_result)

    def _commit_result(self, outcome: tuple[HazardResult, list[Path]]) -> None:
        (result, files), analysis = outcome, self._session.analysis
        name = analysis.results.make_unique_name(f"Plate: {result.question}")
        self._session.commit(analysis.with_result(result, name, external_inputs=files), "Fit plate")


def _create_form() -> SettingsForm[ReadSettings]:
    blanks = dict.fromkeys(ReadSettings.model_fields, "from the files")
    return SettingsForm(ReadSettings, blanks=blanks, fold="Calibration, columns and axes")
