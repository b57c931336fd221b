"""Simulated tissues whose hidden causes do not have the form that the hazard model fits.

Patches have sharp edges, the gradient is radial, the inherited trait has two states, and the marker
accumulates with noise until it crosses a threshold. Lengths are in µm and times in hours.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.spatial import cKDTree

from napari_cellfate.movie.build import build_movie_from_links
from napari_cellfate.movie.calibration import Calibration
from napari_cellfate.movie.movie import Movie

LOG_RATE_SD = 0.7
TRAIT_FRACTION, TRAIT_RATIO, TRAIT_SWITCH_PROBABILITY = 0.3, 5.0, 0.05
MARKER_SHAPE = 2.0
"""The shape of the marker's hourly increment, which has a gamma distribution."""
PRODUCTION_SD = 0.15


@dataclass(frozen=True)
class Tissue:
    founder_count: int
    size: float
    cycle: float
    step_sd: float
    """Of the hourly displacement along each axis."""
    patch_size: float
    radius: float
    """The distance over which neighbours act."""
    diameter: float = 0.0
    death_rate: float = 0.0
    frame_count: int = 61
    ndim: int = 2


SPARSE = Tissue(330, 1400, cycle=20, step_sd=5, patch_size=120, radius=50)
DENSE = Tissue(1600, 500, 30, 0.5, patch_size=60, radius=20, diameter=11, death_rate=np.log(2) / 30)


@dataclass(frozen=True)
class Causes:
    baseline: float = 0.016
    density: float = 0.0
    """The rate that each neighbour adds."""
    signal: float = 0.0
    """The rate that each neighbour with the marker adds."""
    patches: bool = False
    gradient: bool = False
    trait: bool = False
    delay: float = 0.0
    """The mean time from the decision to the marker."""


def simulate_tissue(tissue: Tissue, causes: Causes, seed: int) -> Movie:
    """Return a movie with the measurements `state`, `decided` and `log_factor`."""
    rng, count = np.random.default_rng([seed, 13]), tissue.founder_count
    tile_count = round((tissue.size / tissue.patch_size) ** tissue.ndim)
    tiles = cKDTree(rng.random((tile_count, tissue.ndim)) * tissue.size)
    tile_values = LOG_RATE_SD * rng.choice([-1, 1], tile_count)
    source = rng.random(tissue.ndim) * tissue.size
    distances = np.linalg.norm(tiles.data - source, axis=1)

    def draw_cycles(count):
        return rng.gamma(25, tissue.cycle / 25, count)

    def draw_production(count):
        return 1 / rng.lognormal(-(PRODUCTION_SD**2) / 2, PRODUCTION_SD, count)

    positions = rng.random((count, tissue.ndim)) * tissue.size
    for _ in range(8):
        positions = move_cells(positions, tissue, rng)
    cells = {
        "time_left": draw_cycles(count) * rng.random(count),
        "production": draw_production(count),
        "trait": rng.random(count) < TRAIT_FRACTION,
        "decided": np.zeros(count, bool),
        "marker": np.zeros(count),
        "previous": np.full(count, -1),
    }
    # The marker overshoots its threshold by half an increment's scale on average.
    threshold = causes.delay - 0.5 / MARKER_SHAPE if causes.delay else 0.0
    frames, row_count = [], 0
    for frame in range(tissue.frame_count):
        count, visible = len(positions), cells["decided"] & (cells["marker"] >= threshold)
        log_factor = causes.trait * np.log(TRAIT_RATIO) * (cells["trait"] - TRAIT_FRACTION)
        if causes.patches:
            log_factor += tile_values[tiles.query(positions)[1]]
        if causes.gradient:
            distance = np.linalg.norm(positions - source, axis=1)
            log_factor -= LOG_RATE_SD * (distance - distances.mean()) / distances.std()
        recorded = np.full(count, frame), visible, cells["decided"], log_factor, cells["previous"]
        frames.append((positions, *recorded))
        cells["previous"], row_count = row_count + np.arange(count), row_count + count

        rate = np.full(count, causes.baseline)
        if causes.density or causes.signal:
            pairs = cKDTree(positions).query_pairs(tissue.radius, output_type="ndarray")
            effects = causes.density + causes.signal * visible[pairs[:, ::-1].ravel()]
            rate += np.bincount(pairs.ravel(), effects, count)
        waiting = rng.standard_exponential(count) / np.maximum(rate * np.exp(log_factor), 1e-12)
        accumulating = np.where(cells["decided"], 1, np.maximum(1 - waiting, 0))
        increment = rng.gamma(MARKER_SHAPE * accumulating, 1 / MARKER_SHAPE)
        cells["marker"] = cells["marker"] + cells["production"] * increment
        cells["decided"] = cells["decided"] | (waiting < 1)

        cells["time_left"] = cells["time_left"] - 1
        survives = rng.standard_exponential(count) >= tissue.death_rate
        index = np.repeat(np.arange(count), survives * (1 + (cells["time_left"] <= 0)))
        cells = {name: values[index] for name, values in cells.items()}
        born = np.flatnonzero(cells["time_left"] <= 0)
        cells["time_left"][born] = draw_cycles(len(born))
        cells["production"][born] = draw_production(len(born))
        cells["trait"][born] ^= rng.random(len(born)) < TRAIT_SWITCH_PROBABILITY
        positions = move_cells(positions[index], tissue, rng)

    positions, *columns, previous = map(np.concatenate, zip(*frames, strict=True))
    table = pd.DataFrame(positions, columns=list("zyx"[-tissue.ndim :]))
    for name, values in zip(("frame", "state", "decided", "log_factor"), columns, strict=True):
        table[name] = values * 1
    linked = np.flatnonzero(previous >= 0)
    calibration = Calibration("µm", None, 1.0)
    return build_movie_from_links(table, previous[linked], linked, calibration=calibration)


def move_cells(positions: np.ndarray, tissue: Tissue, rng: np.random.Generator) -> np.ndarray:
    """Take one random step, push overlapping cells apart, and reflect at the walls."""
    moved = positions + rng.normal(0, tissue.step_sd, positions.shape)
    if tissue.diameter:
        tree = cKDTree(moved, balanced_tree=False)
        first, second = tree.query_pairs(tissue.diameter, output_type="ndarray").T
        apart = moved[first] - moved[second]
        push = apart * (tissue.diameter / np.linalg.norm(apart, axis=1)[:, None] - 1) / 3
        for axis in range(tissue.ndim):
            moved[:, axis] += np.bincount(first, push[:, axis], len(moved))
            moved[:, axis] -= np.bincount(second, push[:, axis], len(moved))
    return tissue.size - np.abs(moved % (2 * tissue.size) - tissue.size)
