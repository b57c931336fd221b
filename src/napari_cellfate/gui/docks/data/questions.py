"""Ask the user to choose between the readings of an ambiguous file."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from qtpy.QtWidgets import QPushButton

from napari_cellfate.analysis.model import Analysis
from napari_cellfate.common.errors import CellfateError
from napari_cellfate.common.runner import Runner
from napari_cellfate.gui.docks.data.importer import with_named_states
from napari_cellfate.gui.docks.data.opener import Opener
from napari_cellfate.gui.session import Session
from napari_cellfate.gui.widgets.basic import (
    Column,
    create_button,
    create_warning_label,
    remove_option_hints,
)
from napari_cellfate.gui.widgets.task_bar import TaskBar
from napari_cellfate.io.read import apply_read_settings, read_movies
from napari_cellfate.io.settings import ReadSettings
from napari_cellfate.io.tracks.timing import DEFAULT_INTERVAL, DEFAULT_INTERVAL_NOTE
from napari_cellfate.movie.movie import Movie
from napari_cellfate.movie.recalibrate import recalibrated
from napari_cellfate.movie.unread import CONTENTS, describe_unread_column

type Answers = Mapping[str, Callable[[], object]]
"""Maps the label of a button to its action."""
READ_AS = {
    "parent": "It holds the mother's track id",
    "ending": "It marks dead or lost cells",
    "exclude": "It marks cells to exclude",
}
TIME_UNITS = {"s": "seconds", "min": "minutes", "h": "hours"}


class QuestionPanel(Column):
    """Shows the first open question: about a refused file, or else about an open movie.

    An answer applies to every file or movie that raises the same question.
    """

    def __init__(self, session: Session, task: TaskBar, opener: Opener) -> None:
        super().__init__()
        self._session, self._task, self._opener = session, task, opener
        self.text = create_warning_label(" ")
        self.buttons: list[QPushButton] = []
        self.add(self.text)
        opener.ambiguous_files_changed.connect(self.refresh)
        task.busy_changed.connect(lambda: self.setEnabled(not task.busy))

    def refresh(self) -> None:
        """Show the current question with one button per answer, or hide the panel."""
        text, answers = self._find_question()
        for button in self.buttons:
            button.hide()
            button.deleteLater()
        self.buttons = [create_button(label, "", action) for label, action in answers.items()]
        self.add(*self.buttons)
        self.text.setText(text)
        self.setVisible(bool(text))

    def _find_question(self) -> tuple[str, Answers]:
        for file in self._opener.ambiguous_files:
            resolve = partial(self._opener.resolve_ambiguity, file.error.readings)
            answers = {r.label: partial(resolve, r) for r in file.error.readings}
            text = remove_option_hints(str(file.error))
            text = text.replace(str(file.source.tracks), file.source.label)
            return text, answers | {"Do not open it": partial(resolve, None)}
        for entry in self._session.analysis.entries:
            movie = entry.source
            for column, role in movie.unread_columns.items():
                text = (
                    f"{movie.name}: '{column}' seems to hold {CONTENTS[role]}, but it was not "
                    "read as such. Division and disappearance cannot be fitted until you decide."
                )
                return text, self._list_column_answers(column, role)
            if _has_unconfirmed_interval(movie):
                text = (
                    f"{movie.name} states exactly 1 s per frame, which is also the default for an "
                    "uncalibrated image. Confirm it, or enter the true frame interval below."
                )
                return text, {
                    "Frames are 1 s apart": partial(self._update_movies, _confirm_interval),
                    "Unknown: keep times in frames": partial(self._update_movies, _ignore_interval),
                }
        return "", {}

    def _list_column_answers(self, column: str, role: str) -> Answers:
        options: dict[str, dict[str, str]] = (
            {f"It is the time, in {word}": {"time_unit": unit} for unit, word in TIME_UNITS.items()}
            if role == "time"
            else {READ_AS[role]: {}}
        )
        answers = {
            label: partial(self._read_again, column, {f"{role}_column": column, **changes})
            for label, changes in options.items()
        }
        dismiss = partial(self._update_movies, partial(_ignore_column, column))
        return {**answers, "It is only a measurement": dismiss}

    def _update_movies(self, update: Callable[[Movie], Movie]) -> None:
        def update_analysis(analysis: Analysis, runner: Runner) -> Analysis:
            for index, entry in enumerate(analysis.entries):
                if (movie := update(entry.source)) is not entry.source:
                    analysis = analysis.with_source(index, movie, runner)
            return analysis

        self._task.change("Answer a question about the file", update_analysis)

    def _read_again(self, column: str, changes: dict[str, str]) -> None:
        known = self._opener.settings_by_path
        movies = [entry.source for entry in self._session.analysis.entries]
        settings = {
            movie.path: known.get(movie.path, ReadSettings()).replace(**changes)
            for movie in movies
            if movie.path and column in movie.unread_columns
        }
        work = partial(_read_movies_again, settings)
        self._task.change(f"Read the column {column}", work, partial(known.update, settings))


def _has_unconfirmed_interval(movie: Movie) -> bool:
    return DEFAULT_INTERVAL_NOTE in movie.notes and not movie.calibration.frame_interval


def _remove_note(movie: Movie, note: str) -> Movie:
    return replace(movie, notes=tuple(other for other in movie.notes if other != note))


def _ignore_interval(movie: Movie) -> Movie:
    return _remove_note(movie, DEFAULT_INTERVAL_NOTE) if _has_unconfirmed_interval(movie) else movie


def _confirm_interval(movie: Movie) -> Movie:
    if not _has_unconfirmed_interval(movie):
        return movie
    return recalibrated(_ignore_interval(movie), frame_interval=DEFAULT_INTERVAL)


def _ignore_column(column: str, movie: Movie) -> Movie:
    if column not in (unread := dict(movie.unread_columns)):
        return movie
    note = describe_unread_column(column, unread.pop(column))
    return replace(_remove_note(movie, note), unread_columns=unread)


def _read_movies_again(
    settings: Mapping[Path, ReadSettings], analysis: Analysis, runner: Runner
) -> Analysis:
    """Read each path in `settings` again. Its movies keep their stacks, calibration and groups."""
    for path, file_settings in settings.items():
        entries = {n: e for n, e in enumerate(analysis.entries) if e.source.path == path}
        movies = read_movies(path, file_settings, runner=runner)
        if len(movies) != len(entries) or any(entry.manual_work for entry in entries.values()):
            raise CellfateError(
                f"The movies of {path.name} were corrected or closed since it was read, so it "
                "cannot be read again in their place. Close them, and open the file again."
            )
        for (index, entry), movie in zip(entries.items(), movies, strict=True):
            old = entry.source
            interval = movie.calibration.frame_interval or old.calibration.frame_interval
            movie = recalibrated(movie, old.calibration.pixel_size, interval)
            movie = apply_read_settings(movie, ReadSettings(), old.image, old.masks, runner)
            fields = ("name", "condition", "replicate", "treatment_time", "sidecars")
            movie = replace(movie, **{name: getattr(old, name) for name in fields})
            analysis = analysis.with_source(index, with_named_states(movie), runner)
    return analysis
