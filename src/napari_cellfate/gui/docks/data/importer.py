"""Combine tracks, images and masks, opened in any order, into movies. Runs off the GUI thread."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from napari.layers import Layer
from scipy import ndimage

from napari_cellfate.analysis.model import Analysis, Entry
from napari_cellfate.common.errors import CellfateError
from napari_cellfate.common.runner import Runner
from napari_cellfate.gui.docks.data.unattached_layers import UnattachedStack, find_unattached_stacks
from napari_cellfate.gui.layers.factories import create_image_layers, create_masks_layer
from napari_cellfate.io.ambiguity import AmbiguousInputError
from napari_cellfate.io.formats.registry import LABELS, detect_format
from napari_cellfate.io.images.ome_zarr import list_label_images
from napari_cellfate.io.images.stacks import read_stacks
from napari_cellfate.io.paths import get_movie_name
from napari_cellfate.io.read import apply_read_settings
from napari_cellfate.io.settings import ReadSettings
from napari_cellfate.io.sources import Source, find_sources
from napari_cellfate.io.tracks.roles import UnknownColumnsError
from napari_cellfate.io.tracks.timing import discard_default_interval
from napari_cellfate.movie.calibration import Stack
from napari_cellfate.movie.masks import build_movie_from_masks
from napari_cellfate.movie.movie import LINK_CONFIDENCE, Movie
from napari_cellfate.tracking.link import link_masks
from napari_cellfate.tracking.settings import LinkSettings

MIN_UNIFORM_FRACTION = 0.5
"""Of the foreground pixels of masks, which equal their horizontal neighbour."""
MIN_BOX_FILL_FRACTION = 0.2
"""Of its bounding box, which the median label of masks fills."""
TRACKS_PROMPT = "Now drop the tracks, or press Link masks."


@dataclass(frozen=True)
class AmbiguousFile:
    """A source that was not opened, because the user must choose one of the `error`'s readings."""

    source: Source
    settings: ReadSettings
    error: AmbiguousInputError


@dataclass
class Importer:
    """The state of one import: pending stacks, messages and the resulting analysis."""

    analysis: Analysis
    index: int
    runner: Runner
    layers: Sequence[Layer] = ()
    """The layers in the viewer."""
    pending_stacks: dict[str, list[Stack]] = field(
        default_factory=lambda: {"image": [], "masks": []}
    )
    """Stacks that belong to no movie yet."""
    layer_stacks: dict[Stack, UnattachedStack] = field(default_factory=dict)
    """The pending stacks that are already layers in the viewer."""
    notes: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    added: list[Layer] = field(default_factory=list)
    """The layers to add to the viewer."""
    unmapped: list[Path] = field(default_factory=list)
    """Tables whose columns the user must name."""
    ambiguous_files: list[AmbiguousFile] = field(default_factory=list)
    settings_by_path: dict[Path, ReadSettings] = field(default_factory=dict)
    """The settings with which each file of tracks was read."""
    view: dict[str, Any] | None = None
    """The movie, frame and selection of a saved analysis that was opened."""

    def add_layer_stack(self, part: str, unattached: UnattachedStack | None) -> None:
        """Make `unattached` the pending "image" or "masks", unless one is pending already."""
        if unattached is not None and not self.pending_stacks[part]:
            self.pending_stacks[part] = [unattached.stack()]
            self.layer_stacks[self.pending_stacks[part][0]] = unattached

    @property
    def attached_stacks(self) -> list[tuple[Stack, UnattachedStack]]:
        """The stacks from layers that are now part of a movie."""
        pending = [*self.pending_stacks["image"], *self.pending_stacks["masks"]]
        return [
            (stack, unattached)
            for stack, unattached in self.layer_stacks.items()
            if stack not in pending
        ]

    def open(self, paths: Sequence[Path], settings: ReadSettings) -> None:
        """Open the files, directories and sample sheets at `paths`."""
        self.open_movies(self.read(paths, settings))

    def open_movies(self, movies: list[Movie]) -> None:
        """Add `movies`, with the viewer's image and masks if it has only one of each."""
        if movies or self.pending_stacks["masks"]:
            for part in self.pending_stacks:
                found = find_unattached_stacks(self.layers, self.analysis, masks=part == "masks")
                self.add_layer_stack(part, found[0] if len(found) == 1 else None)
        if movies:
            self.add(movies)
        else:
            self.attach_pending_stacks()
        self._create_pending_layers()

    def read(self, paths: Sequence[Path], settings: ReadSettings) -> list[Movie]:
        """Return the movies at `paths`. Images and masks among them become pending."""
        sources: list[Source] = []
        for path in paths:
            found = find_sources(path, settings)
            if (
                len(found) == 1
                and found[0].sheet is None
                and detect_format(found[0].tracks) is LABELS
            ):
                self._read_stacks(found[0].tracks, settings)
            else:
                sources += found
        return self.read_sources(sources, settings, paths)

    def read_sources(
        self, sources: Sequence[Source], settings: ReadSettings, named_paths: Sequence[Path] = ()
    ) -> list[Movie]:
        """Return the movies of `sources`. Only tables in `named_paths` can become `unmapped`."""
        opened = {
            e.source.path.resolve(): n for n, e in enumerate(self.analysis.entries) if e.source.path
        }
        movies = []
        for number, source in enumerate(sources):
            if (index := opened.get(source.tracks.resolve())) is not None:
                self.index = index
                self.notes.append(f"{source.label} is open already.")
                continue
            self.runner.report(f"Reading {source.label}", number / len(sources))
            try:
                movies += source.read(settings, self.runner)
                self.settings_by_path[source.tracks] = settings
            except AmbiguousInputError as error:
                self.ambiguous_files.append(AmbiguousFile(source, settings, error))
            except UnknownColumnsError:
                if source.tracks not in map(Path.absolute, named_paths):
                    raise
                self.unmapped.append(source.tracks)
        return movies

    def _read_stacks(self, path: Path, settings: ReadSettings) -> None:
        if labels := list_label_images(path):
            self.pending_stacks["image"] += read_stacks(path, settings.image_axes)
            self.pending_stacks["masks"] += [
                s for label in labels for s in read_stacks(label, masks=True)
            ]
            return
        stacks = read_stacks(path, settings.image_axes, masks=True)
        if is_label_stack(stacks[0]):
            self.pending_stacks["masks"] += stacks
        else:
            self.pending_stacks["image"] += read_stacks(path, settings.image_axes)

    def add(self, movies: list[Movie]) -> None:
        """Add `movies`, and attach the pending stacks if there is one per movie."""
        if len(movies) == 1 and self._replace_movie_from_masks(movies[0]):
            return
        for part in ("masks", "image"):
            stacks = self.pending_stacks[part]
            if len(stacks) == len(movies) and all(getattr(m, part) is None for m in movies):
                try:
                    movies = [
                        self._attach_stack(m, part, s) for m, s in zip(movies, stacks, strict=True)
                    ]
                    stacks.clear()
                except CellfateError as error:
                    self.errors.append(f"The tracks were opened without the {part}. {error}")
        names = {entry.source.name for entry in self.analysis.entries}
        movies = [with_named_states(_assign_unique_name(movie, names)) for movie in movies]
        self.index = len(self.analysis.entries)
        try:
            self.analysis = self.analysis.with_movies(movies, self.runner)
        except CellfateError as error:
            raise CellfateError(
                f"{error} All movies of an analysis get their states in the same way: to start "
                "another, close the open movies first."
            ) from error

    def attach_pending_stacks(self, replace_existing: bool = False) -> None:
        """Attach the pending stacks to the current movie, or else build movies from the masks."""
        for part in ("masks", "image"):
            stacks, entries = self.pending_stacks[part], self.analysis.entries
            if not entries or len(stacks) != 1:
                continue
            movie = entries[self.index].source
            if replace_existing or getattr(movie, part) is None:
                try:
                    movie = self._attach_stack(movie, part, stacks[0])
                    self.analysis = self.analysis.with_source(self.index, movie, self.runner)
                    name = stacks[0].path.name if stacks[0].path else "The layer"
                    self.notes.append(f"{name} is now the {part} of {movie.name}.")
                    stacks.clear()
                except CellfateError as error:
                    self.errors.append(str(error))
        if not replace_existing and any(
            masks not in self.layer_stacks for masks in self.pending_stacks["masks"]
        ):
            # Masks that are numbered afresh in each frame wait for their tracks.
            with suppress(CellfateError):
                self.add_movies_from_masks()
                self.errors.clear()

    def add_movies_from_masks(self) -> None:
        """Add one movie per pending stack of masks, whose labels must be track ids."""
        movies = [self._build_from_masks(masks) for masks in self.pending_stacks["masks"]]
        self.add(movies)
        self.pending_stacks["masks"].clear()

    def add_linked_movies(self, settings: LinkSettings) -> None:
        """Add one movie per pending stack of masks, by linking them."""
        movies = [
            link_masks(masks, settings, self.runner) for masks in self.pending_stacks["masks"]
        ]
        self.add(list(map(discard_default_interval, movies)))
        self.pending_stacks["masks"].clear()

    def link_current_movie(self, settings: LinkSettings) -> None:
        """Replace the current movie, which `has_unlinked_masks`, by one with linked masks."""
        old = self.analysis.entries[self.index].source
        assert old.masks is not None
        sizes = old.calibration.pixel_size or (None,)
        calibration = ReadSettings(
            frame_interval=old.calibration.frame_interval,
            pixel_size=sizes[-1],
            z_step=sizes[0] if len(sizes) == 3 else None,
        )
        movie = discard_default_interval(
            link_masks(old.masks, settings, self.runner, name=old.name)
        )
        movie = apply_read_settings(movie, calibration, old.image, None, self.runner)
        groups = {name: getattr(old, name) for name in ("condition", "replicate", "treatment_time")}
        self.analysis = self.analysis.with_source(self.index, replace(movie, **groups), self.runner)

    def _create_pending_layers(self) -> None:
        """Create plain layers for the pending stacks, which tracks opened later can use."""
        images, masks = (
            [s for s in self.pending_stacks[p] if s not in self.layer_stacks]
            for p in self.pending_stacks
        )
        self.added = [layer for image in images for layer in create_image_layers(image)]
        self.added += [create_masks_layer(stack) for stack in masks]
        if self.added and not self.errors:
            self.notes.append(TRACKS_PROMPT)

    def _build_from_masks(self, masks: Stack) -> Movie:
        name = get_movie_name(masks.path) if masks.path else "masks"
        movie = build_movie_from_masks(masks, self.runner, name=name)
        return replace(discard_default_interval(movie), path=masks.path)

    def _attach_stack(self, movie: Movie, part: str, stack: Stack) -> Movie:
        if part == "image":
            return apply_read_settings(movie, ReadSettings(), stack, None, self.runner)
        # Masks seldom carry a calibration, and matching them needs the image's.
        image = movie.image or next(iter(self.pending_stacks["image"]), None)
        if image is not None and movie.image is None:
            # The pending image may belong to another movie.
            with suppress(CellfateError):
                both = apply_read_settings(movie, ReadSettings(), image, stack, self.runner)
                return replace(both, image=None)
        return apply_read_settings(movie, ReadSettings(), None, stack, self.runner)

    def _replace_movie_from_masks(self, movie: Movie) -> bool:
        """Replace the current movie with `movie` if it was built from masks that fit `movie`."""
        if not self.analysis.entries or movie.masks is not None or self.pending_stacks["masks"]:
            return False
        entry = self.analysis.entries[self.index]
        old = entry.source
        if (
            entry.manual_work
            or not old.masks
            or not old.path
            or detect_format(old.path) is not LABELS
        ):
            return False
        try:
            movie = apply_read_settings(movie, ReadSettings(), old.image, old.masks, self.runner)
        except CellfateError:
            return False
        self.analysis = self.analysis.with_source(self.index, with_named_states(movie), self.runner)
        self.attach_pending_stacks()
        return True


def has_unlinked_masks(entry: Entry | None) -> bool:
    """Return whether the tracks of `entry` are only its masks' values, which hold no lineage."""
    if entry is None or entry.manual_work or not (movie := entry.source).masks:
        return False
    is_from_masks = movie.path is not None and movie.path == movie.masks.path
    is_linked = LINK_CONFIDENCE in movie.measurements or movie.cells["daughters"].any()
    return is_from_masks and not is_linked


def is_label_stack(stack: Stack) -> bool:
    """Return whether the middle frame of `stack` has integers in uniform, compact regions."""
    if len(stack.channels) > 1:
        return False
    image = stack.read_frame(stack.frames // 2)
    is_foreground = image != 0
    if not is_foreground.any() or (image < 0).any() or (image != np.round(image)).any():
        return False
    if (image[..., 1:] == image[..., :-1])[is_foreground[..., 1:]].mean() < MIN_UNIFORM_FRACTION:
        return False
    regions = np.zeros(image.shape, np.int32)
    _, numbers, sizes = np.unique(image[is_foreground], return_inverse=True, return_counts=True)
    regions[is_foreground] = numbers + 1
    boxes = [regions[box].size for box in ndimage.find_objects(regions)]
    return bool(np.median(sizes / boxes) > MIN_BOX_FILL_FRACTION)


def with_named_states(movie: Movie) -> Movie:
    """Return `movie` with its column "state" as the states, if that is categorical."""
    try:
        return (
            movie if movie.states else movie.with_states(str(movie.get_measurement("state").name))
        )
    except CellfateError:
        return movie


def _assign_unique_name(movie: Movie, used_names: set[str]) -> Movie:
    name, number = movie.name, 1
    while name in used_names:
        number += 1
        name = f"{movie.name} ({number})"
    used_names.add(name)
    return replace(movie, name=name)
