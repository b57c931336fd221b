"""Open files, samples and layers into the session, through a queue of requests."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from napari.layers import Layer, Tracks
from qtpy.QtCore import QObject, QTimer, Signal

from napari_cellfate.analysis.archive.reader import open_analysis, read_archive_metadata
from napari_cellfate.analysis.archive.writer import SUFFIX
from napari_cellfate.analysis.model import Analysis
from napari_cellfate.common.runner import Runner
from napari_cellfate.gui.docks.data.importer import AmbiguousFile, Importer
from napari_cellfate.gui.docks.data.mapping import ask_columns
from napari_cellfate.gui.docks.data.unattached_layers import (
    UnattachedStack,
    check_same_field,
    convert_layer_to_movie,
    get_builtin_reader_path,
)
from napari_cellfate.gui.jobs import LatestJob
from napari_cellfate.gui.layers.factories import ROLE, STACK
from napari_cellfate.gui.layers.insertion import add_layer_in_steps
from napari_cellfate.gui.recovery import keep_unsaved
from napari_cellfate.gui.session import Session
from napari_cellfate.gui.widgets.dock import open_dock
from napari_cellfate.gui.widgets.form import SettingsForm
from napari_cellfate.gui.widgets.task_bar import TaskBar
from napari_cellfate.io.ambiguity import Reading
from napari_cellfate.io.settings import ReadSettings
from napari_cellfate.movie.calibration import Stack
from napari_cellfate.tracking.settings import LinkSettings


@dataclass
class Request:
    """One queued import."""

    title: str
    work: Callable[[Importer], None]
    used: Sequence[Layer] = ()
    """Other plugins' layers that are hidden once the movie is built from them."""
    paths: list[Path] = field(default_factory=list)
    """The paths to open, which files of the same drop can still join."""


class Opener(QObject):
    """Runs one import at a time on a worker thread, and commits its result to the session."""

    ambiguous_files_changed = Signal()

    def __init__(
        self, session: Session, task: TaskBar, options: SettingsForm[ReadSettings]
    ) -> None:
        super().__init__(task)
        self._session, self._task, self._options = session, task, options
        self._queue: list[Request] = []
        self._layer_job = LatestJob(session.jobs, self)
        self.ambiguous_files: list[AmbiguousFile] = []
        self.settings_by_path: dict[Path, ReadSettings] = {}
        # Files that are dropped together arrive one by one, and are opened together a moment later.
        self._timer = QTimer(self)
        self._timer.setSingleShot(True)
        self._timer.timeout.connect(self._start)
        task.busy_changed.connect(self._schedule)
        task.cancel_button.clicked.connect(self._queue.clear)

    @property
    def idle(self) -> bool:
        return not (self._queue or self._task.busy or self._layer_job.job)

    def open(self, paths: Sequence[Path], settings: ReadSettings | None = None) -> None:
        """Queue tracks, stacks, directories, sample sheets or a saved analysis."""
        for path in paths:
            if path.suffix.lower() == SUFFIX:
                self.replace(
                    f"Open {path.name}",
                    partial(open_analysis, path),
                    partial(_read_saved_view, path),
                )
            elif settings is None and self._queue and self._queue[-1].paths:
                self._queue[-1].paths.append(path)
            else:
                batch = [path]
                work = partial(Importer.open, paths=batch, settings=settings or self._options.value)
                self._enqueue(Request("Open files", work, paths=[] if settings else batch))

    def resolve_ambiguity(self, readings: tuple[Reading, ...], choice: Reading | None) -> None:
        """Open the ambiguous files that have these `readings` as `choice`; None discards them."""
        files = [file for file in self.ambiguous_files if file.error.readings == readings]
        self.ambiguous_files = [file for file in self.ambiguous_files if file not in files]
        self.ambiguous_files_changed.emit()
        if choice is None:
            return

        def run_import(importer: Importer) -> None:
            movies = []
            for file in files:
                settings = file.settings.replace(**choice.settings)
                movies += importer.read_sources([file.source], settings)
            importer.open_movies(movies)

        self._enqueue(Request("Open files", run_import))

    def replace(
        self,
        title: str,
        build_analysis: Callable[[Runner], Analysis],
        view: Callable[[], dict[str, Any]] = dict,
    ) -> None:
        """Open another analysis instead. `view` gives its movie, frame and cells."""

        def run_import(importer: Importer) -> None:
            before, importer.analysis = importer.analysis, build_analysis(importer.runner)
            keep_unsaved(before, self._session.saved)
            importer.view = view()
            importer.index = importer.view.get("movie", 0)

        self._enqueue(Request(title, run_import))

    def import_layers(
        self,
        tracks: Tracks | None,
        image: UnattachedStack | None,
        masks: UnattachedStack | None,
        new: bool = True,
    ) -> None:
        """Make a `new` movie of layers, or give the current one these as its image and masks."""
        reference_layer = next(
            (unattached.layers[0] for unattached in (image, masks) if unattached), None
        )

        def run_import(importer: Importer) -> None:
            if image and masks:
                check_same_field(image.layers[0], masks.layers[0])
            importer.add_layer_stack("image", image)
            importer.add_layer_stack("masks", masks)
            if tracks is not None:
                importer.add([convert_layer_to_movie(tracks, reference_layer)])
            elif new:
                importer.add_movies_from_masks()
            else:
                importer.attach_pending_stacks(replace_existing=True)

        self._enqueue(Request("Use layers", run_import, [tracks] if tracks else []))

    def link_layers(
        self, image: UnattachedStack | None, masks: UnattachedStack, settings: LinkSettings
    ) -> None:
        """Make a new movie by linking the layer of `masks`."""

        def run_import(importer: Importer) -> None:
            if image:
                check_same_field(image.layers[0], masks.layers[0])
            importer.add_layer_stack("image", image)
            importer.add_layer_stack("masks", masks)
            importer.add_linked_movies(settings)

        self._enqueue(Request("Link the masks", run_import))

    def link_current_movie(self, settings: LinkSettings) -> None:
        """Replace the tracks of the current movie by linking its masks."""
        work = partial(Importer.link_current_movie, settings=settings)
        self._enqueue(Request("Link the masks", work))

    def attach_napari_layer(self, layer: Layer) -> None:
        """Attach a TIFF file that napari opened to the current movie, if missing and compatible."""
        movie, path = self._session.movie, get_builtin_reader_path(layer)
        if movie is None or path is None or (movie.image and movie.masks) or layer.ndim < 3:
            return

        def run_import(importer: Importer) -> None:
            importer.read([path], ReadSettings())
            for stacks in importer.pending_stacks.values():
                importer.layer_stacks |= {
                    one: UnattachedStack.from_layer(layer, one) for one in stacks
                }
            importer.attach_pending_stacks()
            importer.errors.clear()

        self._enqueue(Request(f"Use {layer.name}", run_import))

    def _enqueue(self, request: Request) -> None:
        self._queue.append(request)
        self._schedule()

    def _schedule(self) -> None:
        self._timer.start(0)

    def _start(self) -> None:
        if self._task.busy or self._layer_job.job or not self._queue:
            return
        request, session = self._queue.pop(0), self._session
        before, index, layers = session.analysis, session.index, list(session.viewer.layers)

        def run_import(runner: Runner) -> Importer:
            importer = Importer(before, index, runner, layers)
            request.work(importer)
            return importer

        self._task.run(request.title, run_import, partial(self._finish, request, before))

    def _finish(self, request: Request, before: Analysis, importer: Importer) -> None:
        session = self._session
        if session.analysis is not before:
            # Another dock changed the analysis meanwhile, and its change must not be lost.
            self._queue.insert(0, request)
            return
        if importer.added:
            self._layer_job.run_steps(self._add_layers(importer.added))
        if importer.analysis is before:
            session.show_movie(importer.index)
        else:
            for stack, unattached in importer.attached_stacks:
                self._transfer_layers(stack, unattached, importer)
            for layer in request.used:
                layer.metadata[ROLE], layer.visible = "source", False
            session.commit(importer.analysis, request.title, importer.index)
        if importer.view is not None:
            session.saved = importer.analysis
            self._restore(importer)
        if importer.errors:
            self._task.show_error("\n".join(importer.errors))
        else:
            self._task.show_message(" ".join(importer.notes))
        self.settings_by_path |= importer.settings_by_path
        self.ambiguous_files += importer.ambiguous_files
        self.ambiguous_files_changed.emit()
        for path in importer.unmapped:
            self._task.run_or_show_error(partial(self._map_columns, path))

    def _add_layers(self, layers: list[Layer]) -> Iterator[bool]:
        for layer in layers:
            yield from add_layer_in_steps(self._session, layer, self._session.viewer.add_layer)
        self._schedule()

    def _map_columns(self, path: Path) -> None:
        if (settings := ask_columns(self._task, path)) is not None:
            self.open([path], settings)

    def _transfer_layers(
        self, stack: Stack, unattached: UnattachedStack, importer: Importer
    ) -> None:
        """Reuse the layers of `stack`, or else remove them if it is in a file, or hide them."""
        movie, layers = (
            importer.analysis.entries[importer.index].source,
            self._session.viewer.layers,
        )
        is_image = movie.image is not None and movie.image.data is stack.data
        for layer in (layer for layer in unattached.layers if layer in layers):
            if (
                is_image
                and len(unattached.layers) == len(stack.channels)
                and layer.ndim == movie.ndim + 1
            ):
                layer.metadata.update({ROLE: "image", STACK: stack})
            elif stack.path is not None:
                layers.remove(layer)
            else:
                layer.metadata[ROLE], layer.visible = "source", False

    def _restore(self, importer: Importer) -> None:
        """Restore the frame, the selection and the docks of a saved analysis."""
        session, view = self._session, importer.view or {}
        cell_count = len(session.movie.cells) if session.movie else 0
        session.select(cell for cell in view.get("cells", ()) if 0 <= cell < cell_count)
        session.overlay.first_frame = view.get("frame")
        if importer.analysis.circuit is not None:
            open_dock(session.viewer, "Types")
        if importer.analysis.results.find_active(("hazard", "plan")):
            open_dock(session.viewer, "Hazard")


def _read_saved_view(path: Path) -> dict[str, Any]:
    return dict(read_archive_metadata(path)["view"])
