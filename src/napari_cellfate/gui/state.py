"""The observable state that a viewer's layers and docks present."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from qtpy.QtCore import QObject, Signal

from napari_cellfate.analysis.model import Analysis, Entry
from napari_cellfate.gui.colouring import Colouring
from napari_cellfate.gui.jobs import Jobs
from napari_cellfate.gui.theme import Theme
from napari_cellfate.gui.undo_stack import UndoStack
from napari_cellfate.movie.movie import Movie

MAX_HISTORY_ROWS = 15_000_000
"""Each lineage edit copies a movie's tables, so very large movies keep fewer undo steps."""


@dataclass(frozen=True)
class Selection:
    cells: tuple[int, ...] = ()
    """Rows of the current movie's `cells`."""
    circuit_cells: tuple[int, ...] = ()
    """Rows of the circuit's `cells`."""


class ViewerState(QObject):
    """The analysis, its history, and the selection, colouring and frame. GUI thread only.

    Connect its signals to methods of widgets: Qt then disconnects them when a dock is closed.
    """

    analysis_changed = Signal()
    """`analysis` or `index` changed."""
    movie_changed = Signal()
    """The detections, image or masks changed. Emitted before `analysis_changed`."""
    selection_changed = Signal()
    colouring_changed = Signal()
    frame_changed = Signal(int)
    theme_changed = Signal()
    layers_changed = Signal(object)
    """Carries the layer if one was inserted, and otherwise None."""

    def __init__(self, viewer: Any, window: QObject) -> None:
        super().__init__(window)
        self.viewer = viewer
        self.analysis = Analysis()
        self.saved = self.analysis
        """The analysis as last saved or opened."""
        self.history = UndoStack[Analysis]()
        self.index = 0
        """The index of the current movie."""
        self.selection = Selection()
        self.colouring: Colouring | None = None
        self._state_colouring: Colouring | None = None
        self.frame = 0
        self.jobs = Jobs(self)
        viewer.events.theme.connect(self._on_theme_changed)
        for event in ("inserted", "removed", "renamed"):
            viewer.layers.events[event].connect(self._on_layers_changed)

    @property
    def entry(self) -> Entry | None:
        return self.analysis.entries[self.index] if self.analysis.entries else None

    @property
    def movie(self) -> Movie | None:
        """The current movie as it is fitted: with states, corrections and drift subtraction."""
        return self.entry.movie if self.entry else None

    @property
    def recorded(self) -> Movie | None:
        """The current movie at its positions in the image, without drift subtraction."""
        return self.entry.shown if self.entry else None

    @property
    def coloured_by_state(self) -> bool:
        return self.colouring is self._state_colouring

    @property
    def shows_outlines(self) -> bool:
        """Whether masks are outlines, so that called states can be checked against the image."""
        has_marker = self.movie and self.movie.image and self.analysis.state_settings.marker
        return bool(has_marker and self.colouring and not self.colouring.limits)

    @property
    def theme(self) -> Theme:
        return Theme.from_name(self.viewer.theme)

    def commit(self, analysis: Analysis, title: str, index: int | None = None) -> None:
        """Make `analysis` current as an undoable step named `title`, and show movie `index`."""
        self.history.push_step(title, self.analysis)
        self.history.trim_steps(lambda older: _count_rows([analysis, *older]) <= MAX_HISTORY_ROWS)
        self._set_analysis(analysis, self.index if index is None else index)

    def undo(self) -> None:
        self._set_analysis(self.history.pop_step(self.analysis), self.index)

    def redo(self) -> None:
        self._set_analysis(self.history.pop_step(self.analysis, redo=True), self.index)

    def show_movie(self, index: int) -> None:
        if index != self.index:
            self._set_analysis(self.analysis, index)

    def set_frame(self, frame: int) -> None:
        """Record that the time slider is at `frame`. This does not move the slider."""
        if frame != self.frame:
            self.frame = frame
            self.frame_changed.emit(frame)

    def select(self, cells: Iterable[int] = (), circuit_cells: Iterable[int] = ()) -> None:
        selection = Selection(tuple(map(int, cells)), tuple(map(int, circuit_cells)))
        if selection != self.selection:
            self.selection = selection
            self.selection_changed.emit()

    def set_colouring(self, colouring: Colouring | None = None) -> None:
        """Apply `colouring` until the movie changes. None colours the cells by state."""
        self.colouring = colouring or self._state_colouring
        self.colouring_changed.emit()

    def _set_analysis(self, analysis: Analysis, index: int) -> None:
        movie, recorded, circuit = self.movie, self.recorded, self.analysis.circuit
        self.analysis, self.index = analysis, max(0, min(index, len(analysis.movies) - 1))
        data_changed = not _has_same_data(recorded, self.recorded)
        previous_selection = self.selection
        self.selection = Selection(
            () if data_changed else previous_selection.cells,
            previous_selection.circuit_cells if analysis.circuit is circuit else (),
        )
        if self.movie is not movie:
            self._state_colouring = Colouring.from_states(self.movie) if self.movie else None
            self.colouring = self._state_colouring
        if data_changed:
            self.movie_changed.emit()
        if self.movie is not movie:
            self.colouring_changed.emit()
        self.analysis_changed.emit()
        if self.selection != previous_selection:
            self.selection_changed.emit()

    def _on_layers_changed(self, event: Any) -> None:
        self.layers_changed.emit(event.value if event.type == "inserted" else None)

    def _on_theme_changed(self) -> None:
        self.theme_changed.emit()


def _count_rows(analyses: list[Analysis]) -> int:
    """Count the detections in the distinct tables that only the later of `analyses` hold."""
    current, *older = (
        {id(e.source.detections): len(e.source.detections) for e in a.entries} for a in analyses
    )
    return sum(
        {key: count for each in older for key, count in each.items() if key not in current}.values()
    )


def _has_same_data(first: Movie | None, second: Movie | None) -> bool:
    """Return whether both movies hold the identical detections, image and masks."""
    if first is None or second is None:
        return first is second
    return _has_same_pixels(first, second) and first.detections is second.detections


def _has_same_pixels(first: Movie, second: Movie) -> bool:
    stacks = (first.image, second.image), (first.masks, second.masks)
    return all((a and a.data) is (b and b.data) for a, b in stacks)


def is_edit_of(first: Movie, second: Movie) -> bool:
    """Return whether one movie is the other after one lineage edit."""
    shorter, longer = sorted((first.edits, second.edits), key=len)
    return (
        bool(longer)
        and longer[:-1] == shorter
        and (first.name, first.calibration) == (second.name, second.calibration)
        and _has_same_pixels(first, second)
    )
