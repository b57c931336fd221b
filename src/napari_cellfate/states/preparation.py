"""The steps between reading a movie and fitting it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self

from napari_cellfate.common.runner import Runner
from napari_cellfate.states.settings import StateSettings

if TYPE_CHECKING:
    from napari_cellfate.movie.movie import Movie
    from napari_cellfate.states.calling import SharedCalibration

PREPARATION = "preparation.json"
"""The file of a result directory that holds the reading and preparation settings."""


@dataclass(frozen=True)
class Preparation:
    """A function from movie to movie that can be saved, or sent to another machine.

    Parameters
    ----------
    states : StateSettings, optional
        How states are called.
    subtract_drift : bool, default False
        Whether the motion that all cells share is subtracted.
    shared : SharedCalibration, optional
        The calibration of a whole plate. `prepare_movies` and `fit_plate` set it.
    """

    states: StateSettings = field(default_factory=StateSettings)
    subtract_drift: bool = False
    shared: SharedCalibration | None = field(default=None, kw_only=True, repr=False)

    def __call__(self, movie: Movie, runner: Runner | None = None) -> Movie:
        """Return `movie` with its states called and, on request, its drift subtracted."""
        # Imported here, so that a command's help does not wait for the numerical libraries.
        from napari_cellfate.movie.drift import subtract_drift
        from napari_cellfate.states.calling import SharedCalibration, apply_calibration

        movie = apply_calibration(movie, self.states, self.shared or SharedCalibration(), runner)
        return subtract_drift(movie) if self.subtract_drift else movie

    def prepare_movies(self, movies: Sequence[Movie], runner: Runner | None = None) -> list[Movie]:
        """Prepare `movies` with one threshold and one bleaching decision for each marker."""
        from napari_cellfate.states.calling import calibrate_movies

        measured, shared = calibrate_movies(movies, self.states, runner)
        return [replace(self, shared=shared)(movie, runner) for movie in measured]

    def to_json(self) -> dict[str, Any]:
        """Return `states` and `subtract_drift` as JSON values."""
        states = self.states.model_dump(mode="json")
        return {"states": states, "subtract_drift": self.subtract_drift}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Self:
        """Build a preparation from the output of `to_json`."""
        return cls(StateSettings(**saved.get("states", {})), bool(saved.get("subtract_drift")))
