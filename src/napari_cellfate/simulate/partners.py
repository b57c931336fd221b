"""A movie in which hidden types prefer different partners."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.spatial import cKDTree

from napari_cellfate.common.runner import Runner
from napari_cellfate.movie.build import build_movie_from_links
from napari_cellfate.movie.calibration import Calibration
from napari_cellfate.movie.movie import Movie
from napari_cellfate.simulate.render import ImageSettings, render

DIAMETER, REACH = 12.0, 17.0
"""In µm: cells repel within the first, and partners attract within the second."""
AREA_PER_CELL = 480.0
FRAME_HOURS, STEPS_PER_FRAME, STEP = 0.5, 100, 1.3
ADHESION = 0.5
NAMES = ("A", "B", "C")
PARTNER = np.array([1, 0, -1])
"""A and B stick to each other, and C to nothing."""
DIVISION_RATE, ONSET_RATE, ONSET_PER_SIGNALLER = 0.003, 0.002, 0.03
"""Per hour. The cells of type C signal to those within `REACH`."""


def partner_movie(
    cells: int = 150, frames: int = 160, seed: int = 0, runner: Runner | None = None
) -> Movie:
    """Simulate diffusing cells whose hidden types prefer different neighbours.

    Types A and B adhere to each other. In the second half of the movie, each neighbour of type C
    raises the hazard of turning on.

    Parameters
    ----------
    cells : int
        The initial number of cells.
    frames : int
        The number of frames.
    seed : int
        The random seed.
    runner : Runner, optional
        Progress and cancellation.

    Returns
    -------
    Movie
        With an image, masks, and the measurements `hidden_type` and `state`.
    """
    rng, runner = np.random.default_rng(seed), runner or Runner()
    side = np.sqrt(cells * AREA_PER_CELL)
    positions: np.ndarray = rng.uniform(0, side, (cells, 2))
    types: np.ndarray = np.arange(cells) % len(NAMES)
    state, previous = np.zeros(cells, int), np.full(cells, -1)
    frame_tables, row_count = [], 0
    for frame in range(frames):
        runner.report("Simulating", frame / frames)
        positions = _simulate_motion(positions, types, side, rng)
        frame_tables.append(
            np.column_stack((np.full(len(types), frame), positions, types, state, previous))
        )
        previous, row_count = row_count + np.arange(len(types)), row_count + len(types)
        if frame >= frames // 2:
            near = cKDTree(positions[types == 2]).query_ball_point(
                positions, REACH, return_length=True
            )
            hazard = ONSET_RATE + ONSET_PER_SIGNALLER * (near - (types == 2))
            state = state | (rng.standard_exponential(len(types)) < hazard * FRAME_HOURS)
        copies = 1 + (rng.random(len(types)) < DIVISION_RATE * FRAME_HOURS)
        positions, types, state, previous = (
            np.repeat(part, copies, axis=0) for part in (positions, types, state, previous)
        )
    columns = ["frame", "y", "x", "hidden_type", "state", "previous"]
    table = pd.DataFrame(np.concatenate(frame_tables), columns=columns).astype(
        {"state": int, "previous": int}
    )
    table["hidden_type"] = np.take(NAMES, table["hidden_type"].astype(int))
    previous = table.pop("previous").to_numpy()
    linked = np.flatnonzero(previous >= 0)
    calibration = Calibration("µm", None, FRAME_HOURS)
    movie = build_movie_from_links(
        table, previous[linked], linked, name="hidden types", calibration=calibration
    )
    rendered = render(
        movie,
        ImageSettings(image_pixel=1.0, nucleus_radius=0.6 * DIAMETER),
        size=(side, side),
        seed=seed,
    )
    return replace(rendered, notes=("Simulated data: A and B stick to each other; C signals.",))


def _simulate_motion(
    positions: np.ndarray, types: np.ndarray, side: float, rng: np.random.Generator
) -> np.ndarray:
    """Return `positions` after one frame of Brownian motion between reflecting walls."""
    for step in range(STEPS_PER_FRAME):
        if step % 10 == 0:
            a, b = cKDTree(positions).query_pairs(REACH + 10 * STEP, output_type="ndarray").T
            attraction = ADHESION * (PARTNER[types[a]] == types[b])
        displacement = positions[a] - positions[b]
        distance = np.hypot(*displacement.T) + 1e-9
        repulsion = np.where(
            distance < DIAMETER, (DIAMETER - distance) / 3, -attraction * (distance < REACH)
        )
        force = (displacement * (repulsion / distance)[:, None]).T
        drift = [np.bincount(a, f, len(types)) - np.bincount(b, f, len(types)) for f in force]
        moved = positions + np.transpose(drift) + rng.normal(0, STEP, positions.shape)
        positions = side - np.abs(side - np.abs(moved))
    return positions
