"""The model of Strasser et al. 2015: diffusing, dividing cells that pass their state on."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.spatial import cKDTree

from napari_cellfate.common.errors import CellfateError
from napari_cellfate.common.runner import Runner
from napari_cellfate.movie.build import build_movie_from_links
from napari_cellfate.movie.calibration import Calibration
from napari_cellfate.movie.movie import Movie
from napari_cellfate.simulate.scenarios import SCENARIOS, Population, Rate
from napari_cellfate.simulate.settings import ColonySettings

MAX_DETECTIONS = 20_000_000
DELAY_STAGES = 8
PATCH_WAVES = 64
MAX_FRAMES = 100_000
POSITION_JITTER = 1e-9
"""Separates newborn sisters even if the diffusion coefficient is zero."""


def simulate_colony(
    settings: ColonySettings | None = None, runner: Runner | None = None, rate: Rate | None = None
) -> Movie:
    """Simulate a tracked colony of diffusing, dividing cells that change state.

    Parameters
    ----------
    settings : ColonySettings, optional
        The colony, the scenario and the seed.
    runner : Runner, optional
        Reports progress and allows cancellation.
    rate : callable, optional
        Replaces the scenario. It maps the `Population` of a frame to the rate per hour, as a
        scalar or an array of shape (cells,).

    Returns
    -------
    Movie
        The tracks, with the measurement `state`, 0 or 1.

    Raises
    ------
    CellfateError
        If the movie would exceed 100,000 frames or 20 million detections.
    """
    settings, runner = settings or ColonySettings(), runner or Runner()
    rate = rate or SCENARIOS[settings.scenario]
    step = settings.frame_interval
    frames = round(settings.duration / step) + 1
    if frames > MAX_FRAMES:
        raise CellfateError(f"That is {frames:,} frames, and the limit is {MAX_FRAMES:,}.")
    colony = _Colony(settings)
    observations: list[tuple[np.ndarray, ...]] = []
    rows = onsets = simulated = 0
    for frame in range(frames):
        runner.report("Simulating", frame / frames)
        visible = ((colony.positions >= 0) & (colony.positions <= colony.field)).all(axis=1)
        count = int(visible.sum())
        observations.append((np.full(count, frame), *colony.get_visible_cells(visible)))
        colony.row = np.where(visible, rows + np.cumsum(visible) - 1, -1)
        rows, simulated = rows + count, simulated + len(visible)
        if simulated > MAX_DETECTIONS:
            raise CellfateError(
                f"The colony passes the limit of {MAX_DETECTIONS:,} detections after "
                f"{frame * step:g} h. Shorten the movie or seed fewer cells."
            )
        if not len(visible) or (settings.onsets and onsets >= settings.onsets):
            break
        onsets += int(colony.switch_states(rate, frame * step)[visible].sum())
        colony.advance_frame()

    frame_of, positions, state, previous = map(np.concatenate, zip(*observations, strict=True))
    table = pd.DataFrame(positions, columns=list("zyx"[-positions.shape[1] :]))
    table["frame"], table["state"] = frame_of, state
    _swap_tracks(previous, frame_of, positions, settings.tracking_error, colony.rng)
    linked = np.flatnonzero(previous >= 0)
    calibration = Calibration("µm", None, step)
    movie = build_movie_from_links(
        table, previous[linked], linked, name="simulated", calibration=calibration
    )
    return replace(movie, notes=(f"Simulated data: the {settings.scenario} scenario.",))


class _Colony:
    """The living cells, in a box with reflecting boundaries."""

    def __init__(self, settings: ColonySettings) -> None:
        self.settings = settings
        self.rng = rng = np.random.default_rng(settings.seed)
        axes = slice(0 if settings.depth else 1, None)
        self.field = np.array([settings.depth, settings.size, settings.size])[axes]
        self.low = -np.array([0, settings.surround, settings.surround])[axes]
        self.span = self.field - 2 * self.low
        n = settings.founders
        self.positions = self.low + self.span * rng.random((n, len(self.span)))
        self.cycle = self._sample_cycle_lengths(n)
        self.age = self.cycle * rng.random(n)
        self.state = np.zeros(n, np.int8)
        standard_deviation = settings.hidden_factor
        self.factor = settings.strength * rng.lognormal(
            -(standard_deviation**2) / 2, standard_deviation, n
        )
        self.row = np.full(n, -1)
        self.stage = np.zeros(n, np.int64)
        """0 while undecided; the state changes once it passes `DELAY_STAGES`."""
        # A sum of random plane waves, with a correlation of 1/e at half the patch size.
        patch_rng = np.random.default_rng([settings.seed, 1])
        self.waves = patch_rng.normal(
            0, 8**0.5 / settings.patch_size, (len(self.span), PATCH_WAVES)
        )
        self.phases = patch_rng.uniform(0, 2 * np.pi, PATCH_WAVES)
        for _ in range(10):
            self._move_cells(0.0)

    def get_visible_cells(self, visible: np.ndarray) -> tuple[np.ndarray, ...]:
        return self.positions[visible], self.state[visible], self.row[visible]

    def switch_states(self, rate: Rate, time: float) -> np.ndarray:
        """Sample the state changes of one frame interval, and return the mask of changed cells."""
        settings, step = self.settings, self.settings.frame_interval
        cells = Population(time, self.age, self.positions, self.state)
        hazard = rate(cells)
        if settings.signal:
            hazard = hazard + settings.signal * cells.count_changed_neighbours(
                settings.signal_radius
            )
        if sd := settings.patches:
            field = np.cos(self.positions @ self.waves + self.phases).sum(axis=1)
            hazard = hazard * np.exp(sd * field * np.sqrt(2 / PATCH_WAVES) - sd**2 / 2)
        waiting = self.rng.standard_exponential(len(self.age))
        switched = decides = (self.stage == 0) & (waiting < self.factor * hazard * step)
        elapsed = step * ((self.stage > 0) + decides / 2)
        self.stage = self.stage + decides
        if settings.delay:
            self.stage += self.rng.poisson(DELAY_STAGES * elapsed / settings.delay)
            switched = (self.state == 0) & (self.stage > DELAY_STAGES)
        self.state = self.state | switched
        return switched

    def advance_frame(self) -> None:
        """Apply ageing, death, division and movement for one frame interval."""
        settings, step = self.settings, self.settings.frame_interval
        self.age = self.age + step
        divides = self.age + step / 2 >= self.cycle
        survives = self.rng.standard_exponential(len(self.age)) >= settings.death_rate * step
        source = np.repeat(np.arange(len(self.age)), survives * (1 + divides))
        for name in ("positions", "cycle", "age", "state", "stage", "factor", "row"):
            setattr(self, name, getattr(self, name)[source])
        born = divides[source]
        self.age[born], self.cycle[born] = 0, self._sample_cycle_lengths(int(born.sum()))
        self._move_cells(np.sqrt(2 * settings.diffusion * step))

    def _sample_cycle_lengths(self, count: int) -> np.ndarray:
        shape = self.settings.cycle_spread**-2
        return self.rng.gamma(shape, self.settings.cycle / shape, count)

    def _move_cells(self, standard_deviation: float) -> None:
        """Add Gaussian steps of `standard_deviation`, resolve overlaps and reflect at the walls."""
        moved = self.positions + self.rng.normal(
            0, standard_deviation + POSITION_JITTER, self.positions.shape
        )
        for _ in range(3 if self.settings.diameter else 0):
            a, b = cKDTree(moved).query_pairs(self.settings.diameter, output_type="ndarray").T
            offset = moved[a] - moved[b]
            displacement = (
                offset * (self.settings.diameter / np.linalg.norm(offset, axis=1)[:, None] - 1) / 2
            )
            np.add.at(moved, a, displacement)
            np.add.at(moved, b, -displacement)
        self.positions = (
            self.low + self.span - np.abs((moved - self.low) % (2 * self.span) - self.span)
        )


def _swap_tracks(
    previous: np.ndarray,
    frame: np.ndarray,
    positions: np.ndarray,
    error_fraction: float,
    rng: np.random.Generator,
) -> None:
    """Exchange the links into random detections and their nearest neighbours, in place."""
    linked = np.flatnonzero(previous >= 0)
    successors = np.bincount(previous[linked], minlength=len(previous))
    cells = len(previous) - (successors == 1).sum()
    # One swap affects two cells.
    swaps = min(rng.binomial(cells, error_fraction / 2), len(linked))
    for row in rng.choice(linked, swaps, replace=False):
        start, stop = np.searchsorted(frame, [frame[row], frame[row] + 1])
        distance = ((positions[start:stop] - positions[row]) ** 2).sum(axis=1)
        distance[row - start] = np.inf
        other = start + int(distance.argmin())
        previous[[row, other]] = previous[[other, row]]
