"""Features of the cell itself. Each returns one value per detection; NaN is unknown."""

import numpy as np
import pandas as pd
from scipy.spatial import cKDTree

from napari_cellfate.features.context import FeatureContext

NO_RELATIVE = "(none)"


def get_time(context: FeatureContext) -> np.ndarray:
    return context.movie.time


def compute_time_tracked(context: FeatureContext) -> np.ndarray:
    movie = context.movie
    return movie.time - movie.time[movie.first_rows][movie.cell]


def compute_lineage_time_tracked(context: FeatureContext) -> np.ndarray:
    """Return the time since the founder of each detection's lineage was first seen."""
    movie = context.movie
    return movie.time - movie.time[movie.first_rows[movie.cells["lineage"]]][movie.cell]


def compute_age(context: FeatureContext) -> np.ndarray:
    has_mother = context.movie.cells["mother"].to_numpy() >= 0
    return np.where(has_mother[context.movie.cell], compute_time_tracked(context), np.nan)


def get_position(context: FeatureContext) -> pd.DataFrame:
    return context.movie.detections[context.movie.axes[::-1]]


def get_generation(context: FeatureContext) -> np.ndarray:
    return context.movie.cells["generation"].to_numpy(float)[context.movie.cell]


def compute_speed(context: FeatureContext) -> np.ndarray:
    """Return the speed over the preceding step, which is NaN for a cell's first detection."""
    movie = context.movie
    steps = np.linalg.norm(np.diff(movie.positions, axis=0), axis=1)
    within = np.diff(movie.cell) == 0
    return np.r_[np.nan, steps / np.where(within, np.diff(movie.time), np.nan)]


def compute_displacement(context: FeatureContext) -> np.ndarray:
    movie = context.movie
    return np.linalg.norm(movie.positions - movie.positions[movie.first_rows][movie.cell], axis=1)


def compute_nearest_distance(context: FeatureContext) -> np.ndarray:
    points = context.all_points
    distances = np.empty(len(points.frame))
    order = np.argsort(points.frame, kind="stable")

    def measure_frame(rows: np.ndarray) -> None:
        positions = points.positions[rows]
        distances[rows] = cKDTree(positions, balanced_tree=False).query(positions, [2])[0][:, 0]

    frames = np.split(order, np.flatnonzero(np.diff(points.frame[order])) + 1)
    context.runner.with_local_threads().map(measure_frame, frames, "Finding nearest neighbours")
    return _replace_infinities(distances[: len(context.movie.frame)])


def compute_border_distance(context: FeatureContext) -> np.ndarray:
    return _replace_infinities(context.edge_distance)


def compute_treated_flag(context: FeatureContext) -> np.ndarray:
    start = context.movie.treatment_time
    return (context.movie.time >= (np.inf if start is None else start)).astype(float)


def get_mother_state(context: FeatureContext) -> pd.Categorical:
    movie = context.movie
    return _get_row_states(context, movie.previous[movie.first_rows][movie.cell])


def get_sister_state(context: FeatureContext) -> pd.Categorical:
    """Return the sister's last confirmed state at or before each detection's frame."""
    movie = context.movie
    sister = np.full(len(movie.cells), -1)
    first, second = find_sister_pairs(movie.cells["mother"].to_numpy())
    sister[first], sister[second] = second, first
    stride = int(movie.frames[-1]) + 1
    sister_cell = sister[movie.cell]
    row = np.searchsorted(
        movie.cell * stride + movie.frame, sister_cell * stride + movie.frame, "right"
    )
    return _get_row_states(
        context, np.where((sister_cell >= 0) & (movie.cell[row - 1] == sister_cell), row - 1, -1)
    )


def find_sister_pairs(mother: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of the daughters of each two-daughter division, given each `mother`."""
    has_mother = np.flatnonzero(mother >= 0)
    sisters = has_mother[np.bincount(mother[has_mother])[mother[has_mother]] == 2]
    sisters = sisters[np.argsort(mother[sisters], kind="stable")]
    return sisters[::2], sisters[1::2]


def _get_row_states(context: FeatureContext, rows: np.ndarray) -> pd.Categorical:
    names = [*context.states.names, NO_RELATIVE]
    codes = np.where(rows >= 0, context.known_states[rows], len(names) - 1)
    return pd.Categorical.from_codes(codes, names)


def _replace_infinities(values: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(values), values, np.nan)
