"""Random lineages, and the invariant that saving and reading must preserve."""

import numpy as np
import pandas as pd
from hypothesis import strategies as st


@st.composite
def generate_track_tables(draw, ndim=None):
    """Draw a table with gaps, one to three children and shuffled rows. `name` is a row id."""
    random = np.random.default_rng(draw(st.integers(0, 10_000)))
    ndim = ndim or draw(st.sampled_from([2, 3]))
    pending = [(int(random.integers(3)), None) for _ in range(draw(st.integers(2, 4)))]
    rows, track = [], 0
    while pending:
        frame, parent = pending.pop()
        track += int(random.integers(1, 4))
        for _ in range(random.integers(1, 4)):
            rows.append((frame, track, parent))
            frame += int(random.choice([1, 1, 1, 2]))
        if frame < 7:
            pending += [(frame, track)] * int(random.choice([0, 1, 2, 2, 3]))
    table = pd.DataFrame(rows, columns=["frame", "track_id", "parent_id"])
    points = 4.0 * (1 + random.permutation(30 * 30)[: len(table)])
    table["x"], table["y"] = points % 120 + 4, points // 120 * 4 + 4
    if ndim == 3:
        table["z"] = np.arange(len(table)) % 3.0
    table["name"] = np.arange(len(table))
    return table.iloc[random.permutation(len(table))].reset_index(drop=True)


def get_links(movie):
    """Return the links as pairs of (frame, *position), which are independent of track ids."""
    points = [(f, *p) for f, p in zip(movie.frame, movie.positions.round(4).tolist(), strict=True)]
    return {(points[row], points[p] if p >= 0 else None) for row, p in enumerate(movie.previous)}
