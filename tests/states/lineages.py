"""Small lineages written as strings, one character for each frame."""

import numpy as np
import pandas as pd

from napari_cellfate.movie.build import movie_from_tracks

LEVELS = {"_": 10.0, "~": 45.0, "^": 90.0, "?": np.nan}


def build_lineage(**cells):
    """Cell `ab` is a daughter of `a`. The characters are in `text`, and as levels in `m`."""
    rows = []
    for index, (name, readings) in enumerate(cells.items()):
        born = sum(len(cells[name[:length]]) for length in range(1, len(name)))
        for age, reading in enumerate(readings):
            text = None if reading == "?" else reading
            rows.append((born + age, name, name[:-1] or None, index, 0, text, LEVELS.get(reading)))
    columns = ["frame", "track_id", "parent_id", "x", "y", "text", "m"]
    return movie_from_tracks(pd.DataFrame(rows, columns=columns))


def format_states(movie, field="codes"):
    """Each cell's states as a string: _ is off, ^ is on and ? is missing."""
    letters = [{"off": "_", "on": "^"}.get(name, name) for name in movie.states.names] + ["?"]
    text = "".join(letters[int(code)] for code in getattr(movie.states, field))
    return {id: text[start:stop] for id, start, stop in movie.cells[["id", "start", "stop"]].values}
