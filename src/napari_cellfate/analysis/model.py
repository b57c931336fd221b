"""The movies, settings, corrections and results of one analysis, as an immutable value."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from napari_cellfate.analysis.result_list import NamedResult, ResultList
from napari_cellfate.circuits.graph.circuit import Circuit
from napari_cellfate.common.result import Result
from napari_cellfate.common.runner import Runner
from napari_cellfate.hazard.risk.table import combine_fingerprints
from napari_cellfate.movie.drift import subtract_drift
from napari_cellfate.movie.lineage_edit import LineageEdit
from napari_cellfate.movie.movie import Movie
from napari_cellfate.movie.regions import Region
from napari_cellfate.states.calling import (
    Calling,
    SharedCalibration,
    apply_thresholds,
    calibrate_movies,
    call_movie_states,
)
from napari_cellfate.states.corrections import Correction, apply_corrections, check_correction
from napari_cellfate.states.marker import with_shared_radius
from napari_cellfate.states.measure import drop_stale_channels
from napari_cellfate.states.settings import StateSettings
from napari_cellfate.tracking.edits import apply_edit, transfer_corrections


@dataclass(frozen=True, eq=False)
class Entry:
    """One movie of an analysis, at each stage. All stages have the same rows and cells."""

    source: Movie
    """As read, with its lineage edits, its regions and the channels measured so far."""
    calling: Calling
    corrections: tuple[Correction, ...]
    drift_subtracted: bool
    shown: Movie
    """With the corrected states, at the positions in the image."""
    movie: Movie
    """The movie that is fitted: `shown`, with the drift subtracted if `drift_subtracted`."""

    @property
    def manual_work(self) -> tuple[object, ...]:
        """The corrections, lineage edits and regions, which no input file holds."""
        return (*self.corrections, *self.source.edits, *self.source.regions)

    @classmethod
    def from_source(
        cls, source: Movie, calling: Calling, corrections: Sequence[Correction], drift: bool
    ) -> Self:
        shown = apply_corrections(calling.movie, corrections)
        movie = subtract_drift(shown) if drift else shown
        return cls(source, calling, tuple(corrections), drift, shown, movie)

    def with_calling(self, source: Movie, calling: Calling) -> Self:
        """Return this entry with other states, and its corrections applied to them."""
        return self.from_source(source, calling, self.corrections, self.drift_subtracted)


@dataclass(frozen=True, eq=False)
class Analysis:
    """Movies with their states and corrections, a circuit, and results.

    Each `with_` method returns a new analysis. All movies share one threshold and one bleaching
    decision for each marker, unless `state_settings.per_movie` is true.

    Parameters
    ----------
    entries : tuple of Entry, optional
        One for each movie. Add movies with `with_movies`.
    state_settings : StateSettings, optional
        How the states of all movies are called.
    circuit : Circuit, optional
        The cells and links for cell typing.
    results : mapping of str to Result, optional
        Add results with `with_result`. As an attribute, it gives the active result of each kind,
        as in `results["hazard"]`, and `results.names` lists every result.
    """

    entries: tuple[Entry, ...] = ()
    state_settings: StateSettings = field(default_factory=StateSettings)
    circuit: Circuit | None = None
    results: ResultList = field(default_factory=ResultList)

    def __post_init__(self) -> None:
        if not isinstance(self.results, ResultList):
            named = tuple(NamedResult(name, result) for name, result in self.results.items())
            object.__setattr__(self, "results", ResultList(named, tuple(self.results)))

    @property
    def movies(self) -> list[Movie]:
        """The movies with their corrected states, ready to fit."""
        return [entry.movie for entry in self.entries]

    @property
    def inputs(self) -> list[Path]:
        """The input files, which no save may overwrite."""
        circuit = () if self.circuit is None else self.circuit.files
        movies = (path for entry in self.entries for path in entry.source.input_paths)
        external = (path for item in self.results.named for path in item.external_inputs or ())
        return [*movies, *circuit, *external]

    def with_movies(self, movies: Iterable[Movie], runner: Runner | None = None) -> Self:
        """Add `movies`. A shared suggested threshold is estimated again, from all movies.

        Parameters
        ----------
        movies : iterable of Movie
            The movies to append.
        runner : Runner, optional
            Reports progress and allows cancellation.

        Returns
        -------
        Analysis
            The changed analysis.

        Raises
        ------
        CellfateError
            If a movie lacks the marker or column of `state_settings`.
        """
        added = [Entry(movie, _skip_calling(movie), (), False, movie, movie) for movie in movies]
        entries = (*self.entries, *added)
        return self._update_states(entries, range(len(self.entries), len(entries)), runner)

    def without_movie(self, index: int) -> Self:
        """Remove the movie at `index`. Removing the last one also resets `state_settings`.

        Parameters
        ----------
        index : int
            The position of the movie.

        Returns
        -------
        Analysis
            The changed analysis.
        """
        if entries := self.entries[:index] + self.entries[index + 1 :]:
            return self._update_states(entries, (), None)
        return replace(self, entries=(), state_settings=StateSettings())

    def with_source(self, index: int, movie: Movie, runner: Runner | None = None) -> Self:
        """Replace the movie at `index` by the same tracks with another image or calibration.

        Parameters
        ----------
        index : int
            The position of the movie.
        movie : Movie
            The replacement, to which the corrections are applied again.
        runner : Runner, optional
            Reports progress and allows cancellation.

        Returns
        -------
        Analysis
            The changed analysis.

        Raises
        ------
        CellfateError
            If a movie lacks the marker or column of `state_settings`.
        """
        old = self.entries[index]
        entry = replace(old, source=drop_stale_channels(movie, old.source))
        return self._update_states(self._with_entry(index, entry).entries, (index,), runner)

    def with_states(self, settings: StateSettings, runner: Runner | None = None) -> Self:
        """Call the states of every movie with `settings`, and apply the corrections again.

        Parameters
        ----------
        settings : StateSettings
            The new state settings. A channel that was already measured is not measured again.
        runner : Runner, optional
            Reports progress and allows cancellation.

        Returns
        -------
        Analysis
            The analysis with the new states.

        Raises
        ------
        CellfateError
            If a movie lacks the marker or column.
        """
        changed = replace(self, state_settings=settings)
        calibrated = settings.calibration_key == self.state_settings.calibration_key and all(
            entry.calling.markers and entry.calling.settings.per_movie == settings.per_movie
            for entry in self.entries
        )
        if not calibrated:
            return changed._update_states(self.entries, range(len(self.entries)), runner)
        runner, entries = runner or Runner(), []
        for index, old in enumerate(self.entries):
            runner.report("Calling states", index / len(self.entries))
            movie_settings = settings.replace(disc_radius=old.calling.settings.disc_radius)
            calling = apply_thresholds(old.source, movie_settings, old.calling.markers)
            entries.append(old.with_calling(old.source, calling))
        return replace(changed, entries=tuple(entries))

    def with_correction(self, index: int, correction: Correction) -> Self:
        """Add `correction` to the movie at `index`.

        Parameters
        ----------
        index : int
            The position of the movie.
        correction : Correction
            The correction to append.

        Returns
        -------
        Analysis
            The changed analysis.

        Raises
        ------
        CellfateError
            If the movie lacks the cell, the state, or the onset that is to be removed.
        """
        entry = self.entries[index]
        check_correction(entry.shown, correction)
        return self.with_corrections(index, (*entry.corrections, correction))

    def with_corrections(self, index: int, corrections: Sequence[Correction]) -> Self:
        """Replace all `corrections` of the movie at `index`.

        Parameters
        ----------
        index : int
            The position of the movie.
        corrections : sequence of Correction
            Applied in order. An onset of a state that the movie lacks is skipped.

        Returns
        -------
        Analysis
            The changed analysis.

        Raises
        ------
        CellfateError
            If a cell does not exist, a frame is outside its life, or an ending is invalid.
        """
        old = self.entries[index]
        entry = Entry.from_source(old.source, old.calling, corrections, old.drift_subtracted)
        return self._with_entry(index, entry)

    def with_edit(self, index: int, edit: LineageEdit) -> Self:
        """Edit the lineage of the movie at `index`, and call its states along the new links.

        Parameters
        ----------
        index : int
            The position of the movie.
        edit : LineageEdit
            The edit. Thresholds stay as they are, and corrections follow their detections.

        Returns
        -------
        Analysis

        Raises
        ------
        CellfateError
            If the edit is invalid.
        """
        old = self.entries[index]
        relinked = apply_edit(old.source, edit)
        source, settings, states = relinked.movie, old.calling.settings, old.calling.movie.states
        if old.calling.markers:
            markers = [replace(m, values=m.values[relinked.old_rows]) for m in old.calling.markers]
            requested = self.state_settings.replace(disc_radius=settings.disc_radius)
            calling = apply_thresholds(source, requested, markers)
        else:
            order = states.names if states and not settings.rename else ()
            calling = call_movie_states(source, settings, SharedCalibration(state_order=order))
        corrections = transfer_corrections(old.corrections, old.source, relinked)
        return self._with_entry(
            index, Entry.from_source(source, calling, corrections, old.drift_subtracted)
        )

    def with_regions(self, index: int, regions: Iterable[Region]) -> Self:
        """Replace the regions of the movie at `index`.

        Parameters
        ----------
        index : int
            The position of the movie.
        regions : iterable of Region
            The `regions` of a movie that `with_region` returned.

        Returns
        -------
        Analysis
        """
        old, regions = self.entries[index], tuple(regions)
        calling = replace(old.calling, movie=replace(old.calling.movie, regions=regions))
        return self._with_entry(
            index, old.with_calling(replace(old.source, regions=regions), calling)
        )

    def with_drift_subtracted(self, index: int, subtracted: bool = True) -> Self:
        """Set whether the drift of the movie at `index` is subtracted.

        Parameters
        ----------
        index : int
            The position of the movie.
        subtracted : bool, default True
            Whether fits use the positions without drift.

        Returns
        -------
        Analysis
            The changed analysis.
        """
        old = self.entries[index]
        entry = Entry.from_source(old.source, old.calling, old.corrections, subtracted)
        return self._with_entry(index, entry)

    def with_circuit(self, circuit: Circuit | None) -> Self:
        """Replace the circuit.

        Parameters
        ----------
        circuit : Circuit or None
            The new circuit, or None to remove it.

        Returns
        -------
        Analysis
            The changed analysis.
        """
        return replace(self, circuit=circuit)

    def with_result(
        self,
        result: Result[Any],
        name: str | None = None,
        *,
        external_inputs: Iterable[Path] | None = None,
    ) -> Self:
        """Add `result`, and make it the active one of its kind. Earlier results are kept.

        Parameters
        ----------
        result : Result
            The result of any analysis.
        name : str, optional
            A result that has this name is replaced. By default, the name is the result's
            `question`, with a number if that is taken.
        external_inputs : iterable of Path, optional
            The files of a result that was not computed from this analysis's data, such as a
            plate's. It is never marked as out of date, and no save overwrites the files.

        Returns
        -------
        Analysis
            The changed analysis.

        Raises
        ------
        CellfateError
            If `name` is blank.
        """
        name = self.results.make_unique_name(result.question) if name is None else name
        paths = None if external_inputs is None else tuple(map(Path, external_inputs))
        return replace(self, results=self.results.with_item(NamedResult(name, result, paths)))

    def get_result(self, name: str) -> Result[Any]:
        """Return the result called `name`.

        Parameters
        ----------
        name : str
            One of `results.names`.

        Returns
        -------
        Result
            The result, whether or not it is active.

        Raises
        ------
        CellfateError
            If no result has that name.
        """
        return self.results.get_named(name).result

    def with_active_result(self, name: str) -> Self:
        """Make the result called `name` the one that `results[kind]` gives and the docks show.

        Parameters
        ----------
        name : str
            One of `results.names`.

        Returns
        -------
        Analysis
            The changed analysis.

        Raises
        ------
        CellfateError
            If no result has that name.
        """
        return replace(self, results=self.results.with_active(name))

    def with_result_renamed(self, name: str, new_name: str) -> Self:
        """Rename a result.

        Parameters
        ----------
        name, new_name : str
            The present name and the new one.

        Returns
        -------
        Analysis
            The changed analysis.

        Raises
        ------
        CellfateError
            If no result is called `name`, or `new_name` is blank or belongs to another result.
        """
        return replace(self, results=self.results.with_name(name, new_name))

    def without_result(self, name: str) -> Self:
        """Remove the result called `name`.

        Parameters
        ----------
        name : str
            One of `results.names`.

        Returns
        -------
        Analysis
            The changed analysis.

        Raises
        ------
        CellfateError
            If no result has that name.
        """
        return replace(self, results=self.results.without_name(name))

    def is_current(self, kind: str | Result[Any]) -> bool:
        """Return whether a result exists and was fitted to the present data.

        Parameters
        ----------
        kind : str or Result
            A kind such as "hazard", which stands for its active result, or a result.

        Returns
        -------
        bool
            False if the result is absent or the data have changed since.
        """
        result = self.results.get(kind) if isinstance(kind, str) else kind
        if result is None:
            return False
        if self.circuit is not None and result.fingerprint == self.circuit.fingerprint:
            return True
        return result.fingerprint == combine_fingerprints(m.fingerprint for m in self.movies)

    def _with_entry(self, index: int, entry: Entry) -> Self:
        entries = list(self.entries)
        entries[index] = entry
        return replace(self, entries=tuple(entries))

    def _update_states(
        self, entries: Sequence[Entry], indices: Sequence[int], runner: Runner | None
    ) -> Self:
        """Call the states of the `entries` at `indices`, or of all if they share a calibration."""
        settings, updated = self.state_settings, list(entries)
        if settings.column or (settings.marker and not settings.per_movie):
            indices = range(len(entries))
        sources, shared = calibrate_movies([entries[i].source for i in indices], settings, runner)
        for index, source in zip(indices, sources, strict=True):
            (runner or Runner()).check()
            movie_settings = with_shared_radius(settings, source, shared.disc_radius)
            calling = call_movie_states(source, movie_settings, shared)
            updated[index] = entries[index].with_calling(source, calling)
        return replace(self, entries=tuple(updated))


def _skip_calling(movie: Movie) -> Calling:
    return Calling(movie, StateSettings())
