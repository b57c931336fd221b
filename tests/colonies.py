"""Small movies that several test modules share."""

from functools import cache

import numpy as np
import pandas as pd

import napari_cellfate as cf


@cache
def simulate_small_colony(**changes):
    settings = {"founders": 120, "size": 1100, "frame_interval": 1, "duration": 48}
    return cf.simulate_colony(cf.ColonySettings(**settings | changes))


@cache
def simulate_cycle(seed, founder_count=60, frame_count=110):
    """G1 and G2 last a gamma-distributed time and S a geometric one. Cells divide after G2."""
    random, rows = np.random.default_rng(seed), []
    pending = [(-int(random.integers(30)), None) for _ in range(founder_count)]
    for track, (birth, mother) in enumerate(pending, 1):
        lengths = (
            1 + round(random.gamma(8, 1.5)),
            random.geometric(0.08),
            1 + round(random.gamma(8, 1)),
        )
        x, y = random.uniform(0, 1000, 2)
        phases = enumerate(np.repeat(["G1", "S", "G2"], lengths), birth)
        seen = [(t, track, mother, x, y, phase) for t, phase in phases if 0 <= t < frame_count]
        rows += seen
        if birth + sum(lengths) < frame_count:
            pending += [(birth + sum(lengths), track if seen else None)] * 2
    columns = ["frame", "track_id", "parent_id", "x", "y", "phase"]
    return cf.movie_from_tracks(pd.DataFrame(rows, columns=columns))


def build_movie(*cells, **columns):
    """Build a movie from (id, mother, first frame, states, x), with one state letter a frame.

    "." is a missing state and " " a gap. Cells are stationary at y = 0.
    """
    rows = [
        {
            "track_id": name,
            "parent_id": mother,
            "frame": first + step,
            "state": None if state == "." else state,
            "x": x,
            "y": 0.0,
            "ending": columns.get("endings", {}).get(name),
        }
        for name, mother, first, states, x in cells
        for step, state in enumerate(states)
        if state != " "
    ]
    return cf.movie_from_tracks(pd.DataFrame(rows))
