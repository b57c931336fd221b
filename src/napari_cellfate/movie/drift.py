"""Stage drift: the motion that all the cells of a frame share."""

from dataclasses import replace

import numpy as np
import pandas as pd

from napari_cellfate.movie.movie import Movie

MIN_CELL_COUNT = 3
"""With fewer, the cells' own motion cannot be separated from the stage's."""
MIN_DRIFT_IN_NULL_SDS = 2.5


def estimate_drift(movie: Movie) -> pd.DataFrame:
    """Tabulate the shift since the first frame: `frame`, each axis, and `chance`.

    The shift is the cumulative median step of the cells in consecutive frames. `chance` is its
    root-mean-square length if the cells moved independently.
    """
    steps, variances = np.zeros((2, len(movie.frames), movie.ndim))
    for index in range(1, len(steps)):
        rows = movie.get_rows_in_frame(movie.frames[index])
        is_adjacent = movie.frame[rows - 1] == movie.frames[index - 1]
        rows = rows[is_adjacent & (movie.cell[rows - 1] == movie.cell[rows]) & (rows > 0)]
        if len(rows) >= MIN_CELL_COUNT:
            moves = movie.positions.take(rows, axis=0) - movie.positions.take(rows - 1, axis=0)
            moves = np.sort(moves.T.copy())
            steps[index] = (moves[:, len(rows) // 2] + moves[:, (len(rows) - 1) // 2]) / 2
            # The variance of a median is π/2 times that of a mean.
            variances[index] = np.pi / 2 * moves.var(axis=1, ddof=1) / len(rows)
    shifts = dict(zip(movie.axes, steps.cumsum(axis=0).T, strict=True))
    chance = np.sqrt(variances.sum(axis=1).cumsum())
    return pd.DataFrame({"frame": movie.frames, **shifts, "chance": chance})


def is_drifting(shift: pd.DataFrame) -> bool:
    """Return whether the `shift` from `estimate_drift` is more than independent motion gives."""
    length = np.linalg.norm(shift.to_numpy()[:, 1:-1], axis=1)
    return bool(length.max() > MIN_DRIFT_IN_NULL_SDS * shift["chance"].max())


def compute_tissue_positions(movie: Movie) -> np.ndarray:
    """Return the (detections, ndim) positions relative to the tissue, less any clear drift."""
    if not is_drifting(shift := estimate_drift(movie)):
        return movie.positions
    return (
        movie.positions - shift[movie.axes].to_numpy()[np.searchsorted(movie.frames, movie.frame)]
    )


def subtract_drift(movie: Movie) -> Movie:
    """Subtract the stage drift from a movie's positions.

    Parameters
    ----------
    movie : Movie
        Its drift is the cumulative median step of its cells.

    Returns
    -------
    Movie
        The field of view moves with the stage, so the original positions are kept in the columns
        (`image_z`,) `image_y` and `image_x`.
    """
    shift = estimate_drift(movie)

    def shift_table(table: pd.DataFrame) -> pd.DataFrame:
        columns = {}
        for axis in movie.axes:
            columns[f"image_{axis}"] = table.get(f"image_{axis}", table[axis])
            columns[axis] = table[axis] - np.interp(table["frame"], shift["frame"], shift[axis])
        return table.assign(**columns)

    return replace(
        movie,
        detections=shift_table(movie.detections),
        untracked=None if movie.untracked is None else shift_table(movie.untracked),
        notes=(*movie.notes, "The motion that all cells share was subtracted as stage drift."),
    )
