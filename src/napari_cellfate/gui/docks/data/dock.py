"""The Data dock."""

from pathlib import Path
from typing import Any

from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QWidget

from napari_cellfate.analysis.archive.writer import SUFFIX, save_analysis
from napari_cellfate.analysis.model import Analysis
from napari_cellfate.gui.docks.data.checks import QualityPanel
from napari_cellfate.gui.docks.data.details import DetailsForm
from napari_cellfate.gui.docks.data.from_layers import LayerChooser
from napari_cellfate.gui.docks.data.opener import Opener
from napari_cellfate.gui.docks.data.questions import QuestionPanel
from napari_cellfate.gui.loading import request_warm_up
from napari_cellfate.gui.recovery import find_last_unsaved, keep_unsaved
from napari_cellfate.gui.widgets.basic import (
    Chooser,
    Column,
    Rows,
    Text,
    create_button,
    create_row,
    create_warning_label,
)
from napari_cellfate.gui.widgets.colour_picker import Colours
from napari_cellfate.gui.widgets.dock import NO_MOVIE, Dock, open_dock
from napari_cellfate.gui.widgets.form import SettingsForm
from napari_cellfate.gui.widgets.history import HistoryButton
from napari_cellfate.gui.widgets.saving import (
    ask_confirmation,
    ask_directory,
    ask_files,
    ask_new_file,
    save_file,
)
from napari_cellfate.io.settings import ReadSettings
from napari_cellfate.movie.movie import Movie

NEXT_DOCKS = {
    "Tracking": "Review and correct the tracks, and add regions",
    "States": "Call states from a marker or a column, and correct them",
    "Hazard": "Find what drives a change of state, a division or a disappearance",
    "Process": "Describe the states, fit all transitions, and predict",
    "Lineage": "Show the lineage tree",
    "Types": "Find cell types from connectivity",
}
READ_OPTIONS = ("position_unit", "time_unit", "sheet", "image_axes")
MOVIE_TIP = "The movie on show. Fits use all the open movies"


class DataDock(Dock):
    """Opens, calibrates, checks and saves the movies of the analysis."""

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        session = self.session
        self.options = SettingsForm(
            ReadSettings,
            skip=ReadSettings.model_fields.keys() - READ_OPTIONS,
            blanks=dict.fromkeys(READ_OPTIONS, "from the file"),
            fold="How to read the next files",
        )
        self.opener = Opener(session, self.task, self.options)
        self.open_files = create_button(
            "Open files…",
            "Tracks, an image, masks, a sample sheet or a saved analysis",
            lambda: self.opener.open(ask_files(self, "Open")),
        )
        self.open_folder = create_button(
            "Open folder…",
            "A folder of movies, of frames, or of one tracker's output",
            self._open_directory,
        )
        self.save = create_button(
            "Save analysis…", "Save tracks, states, corrections, settings and results", self._save
        )
        self.questions = QuestionPanel(session, self.task, self.opener)
        self.undo, self.redo = HistoryButton(session), HistoryButton(session, redo=True)
        self.restore = create_button("Restore", "Open that analysis", self._restore)
        self.discard = create_button("Discard", "Delete that analysis", self._discard)
        self._unsaved_text = create_warning_label(" ")
        self.unsaved = Column(self._unsaved_text, create_row(self.restore, self.discard))
        self.empty, self.from_layers = Text(NO_MOVIE), LayerChooser(session, self.opener)

        self.movies = Chooser(MOVIE_TIP)
        self.movies.currentIndexChanged.connect(session.show_movie)
        self.stacks = Text()
        self.close_movie = create_button(
            "Close movie", "Take this movie out of the analysis", self._close
        )
        self.close_all = create_button("Close all", "Start a new, empty analysis", self._close_all)
        self.show_layers = create_button(
            "Restore layers", "Bring back the layers that were deleted", session.overlay.rebuild
        )
        self.details, self.colours = DetailsForm(session), Colours(session)
        self.checks = QualityPanel(session)
        self._movie_panel = Column(
            Rows({"Movie": self.movies}),
            self.stacks,
            create_row(self.close_movie, self.close_all, self.show_layers),
            self.details,
            self.colours,
            self.checks,
        )
        self.next = {name: self._create_next_button(name, tip) for name, tip in NEXT_DOCKS.items()}
        self.add(
            create_row(self.open_files, self.open_folder, self.save),
            create_row(self.undo, self.redo),
            self.questions,
            self.unsaved,
            self.empty,
            self.from_layers,
            self._movie_panel,
            self.options,
        )
        # Below the scrolled part, so that the next steps are always visible.
        self.layout().insertWidget(1, create_row(*self.next.values()))

        # A layer's source is set after it is announced, so the event loop inspects it later.
        self._added_layers: list[Any] = []
        self._layer_timer = QTimer(self)
        self._layer_timer.setSingleShot(True)
        self._layer_timer.timeout.connect(self._inspect_layers)
        session.layers_changed.connect(self._on_layers_changed)
        self.task.busy_changed.connect(self._update_save_button)
        self._show_unsaved()
        self._inspect_layers()
        self.refresh()

    def refresh(self) -> None:
        session, movie = self.session, self.session.movie
        self.empty.setVisible(movie is None)
        self._movie_panel.setVisible(movie is not None)
        self.movies.set_options(
            (m.name for m in session.analysis.movies), movie.name if movie else None
        )
        self.stacks.setText(_describe_stacks(movie) if movie else "")
        self.close_all.setVisible(len(session.analysis.entries) > 1)
        for part in (self.questions, self.from_layers, self.details, self.checks):
            part.refresh()
        self._update_save_button()

    def _create_next_button(self, name: str, tip: str) -> QWidget:
        viewer = self.session.viewer

        def show_dock() -> None:
            open_dock(viewer, name)
            request_warm_up(viewer, name)

        return create_button(name, tip, show_dock)

    def _update_save_button(self) -> None:
        analysis = self.session.analysis
        self.save.setEnabled(not self.task.busy and bool(analysis.entries or analysis.circuit))

    def _on_layers_changed(self, added: object) -> None:
        self._added_layers += [added] if added is not None else []
        self._layer_timer.start(0)

    def _inspect_layers(self) -> None:
        self.from_layers.refresh()
        self.show_layers.setVisible(self.session.overlay.incomplete)
        while self._added_layers:
            self.opener.attach_napari_layer(self._added_layers.pop(0))

    def _open_directory(self) -> None:
        if directory := ask_directory(self, "Open a folder"):
            self.opener.open([directory])

    def _close(self) -> None:
        index, saved = self.session.index, self.session.saved

        def remove_movie(analysis: Analysis, _: object) -> Analysis:
            if analysis.entries[index].manual_work:
                keep_unsaved(analysis, saved)
            return analysis.without_movie(index)

        self.task.change("Close movie", remove_movie)

    def _close_all(self) -> None:
        self.opener.replace("Close all", lambda _: Analysis())

    def _save(self) -> None:
        session, analysis = self.session, self.session.analysis
        view = {"movie": session.index, "frame": session.frame, "cells": session.selection.cells}
        directory = next((path.parent for path in analysis.inputs), Path())
        path = ask_new_file(
            self, "Save analysis", str(directory / "analysis"), {"Analysis": SUFFIX}
        )

        def mark_saved() -> None:
            session.saved = analysis

        save_file(
            self.task,
            path,
            lambda target, overwrite: save_analysis(analysis, target, overwrite, view=view),
            mark_saved,
        )

    def _show_unsaved(self) -> None:
        self._unsaved_path = find_last_unsaved()
        self.unsaved.setVisible(self._unsaved_path is not None)
        if self._unsaved_path:
            day, time, _ = self._unsaved_path.stem.split(" ", 2)
            self._unsaved_text.setText(
                f"An analysis with unsaved corrections was kept on {day} at "
                f"{time[:5].replace('.', ':')}."
            )

    def _restore(self) -> None:
        assert self._unsaved_path is not None
        self.opener.open([self._unsaved_path])
        self.unsaved.hide()

    def _discard(self) -> None:
        if self._unsaved_path and ask_confirmation(
            self, "Delete these unsaved corrections for good?"
        ):
            self._unsaved_path.unlink(missing_ok=True)
            self._show_unsaved()


def _describe_stacks(movie: Movie) -> str:
    image = f"Image: {', '.join(movie.image.channels)}." if movie.image else "No image."
    masks = movie.masks and (movie.masks.path.name if movie.masks.path else "from a layer")
    hint = "" if movie.image and movie.masks else " Drop a file on the viewer to add it."
    return f"{image} {f'Masks: {masks}.' if masks else 'No masks.'}{hint}"
