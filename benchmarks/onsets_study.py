"""How well onsets are called from simulated images alone, with default settings.

The caller gets the images, the masks and the tracks, and nothing of the true state. A cell
has a true onset where its marker, free of noise and bleaching, passes half-way from off to on.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from napari_cellfate.movie.movie import Movie
from napari_cellfate.movie.states import States
from napari_cellfate.simulate.colony import simulate_colony
from napari_cellfate.simulate.render import ImageSettings, compute_true_marker, render
from napari_cellfate.simulate.settings import ColonySettings
from napari_cellfate.states.calling import call_states
from napari_cellfate.states.changes import find_state_changes
from napari_cellfate.states.settings import StateSettings

TOLERANCE = 2
COLONY = ColonySettings(founders=90, size=800, duration=36, frame_interval=0.5, diameter=14)
CASES = {
    "default images": {},
    "no masks": {},
    "marker in every second frame": {},
    "three times the noise": {"noise": 3},
    "twice the flicker": {"flicker": 0.2},
    "60% bleaching": {"fade": 0.6},
    "dark when off": {"resting": 0},
    "only twice as bright when on": {"resting": 0.5},
    "a rise over 10 frames": {"rise": 10},
    "no onsets": {},
}


def score_onsets(called: Movie, crossed: np.ndarray) -> dict[str, int]:
    """Count true onsets, those called in time, unchanged cells, and those given an onset.

    Each true onset is followed along its line of descent, so one that is called just across a
    division is found. Those in the last frames, where the caller must wait, count as missed.
    """
    codes = crossed.astype(np.int8)
    true = find_state_changes(called, States("truth", ("off", "on"), codes, codes, crossed))
    found = find_state_changes(called, called.states).query("to == 'on'")
    near = _find_close_pairs(called, true["before"].to_numpy(), found["before"].to_numpy())
    unchanged = np.bincount(called.cell, crossed) == 0
    false = np.unique(called.cell[found["row"][~near.any(axis=0)]])
    return {
        "onsets": len(true),
        "in time": int(near.any(axis=1).sum()),
        "in the last frame": int((called.frame[true["row"]] == called.frames[-1]).sum()),
        "unchanged": int(unchanged.sum()),
        "false": int(unchanged[false].sum()),
    }


def _find_close_pairs(movie: Movie, one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Which pairs of rows lie on one line of descent, at most `TOLERANCE` frames apart."""
    close, earlier_one, earlier_other = one[:, None] == other, one, other
    for _ in range(TOLERANCE):
        earlier_one, earlier_other = (
            np.where(rows >= 0, movie.previous[rows], -1) for rows in (earlier_one, earlier_other)
        )
        close |= (earlier_one[:, None] == other) | (one[:, None] == earlier_other)
    return close


def run_trial(case: str, seed: int, colony: ColonySettings = COLONY) -> dict[str, int]:
    settings = ImageSettings(**CASES[case])
    truth = simulate_colony(colony.replace(seed=seed, strength=float(case != "no onsets")))
    movie = replace(render(truth, settings, seed=seed), states=None)
    movie = replace(movie, measurements=movie.measurements[[]])
    if case == "no masks":
        movie = replace(movie, masks=None)
    if case == "marker in every second frame":
        imaged = np.arange(movie.image.frames)[:, None, None, None] % 2 == 0
        movie = replace(movie, image=replace(movie.image, data=movie.image.data * imaged))
    crossed = (
        compute_true_marker(truth, settings.replace(variation=0))
        > (1 + settings.resting) / 2 + 1e-9
    )
    return score_onsets(call_states(movie, StateSettings(marker="marker")), crossed)


def main() -> None:
    rows = [{"case": case, **run_trial(case, seed)} for case in CASES for seed in (11, 12, 13)]
    rows.append({"case": "default colony", **run_trial("default images", 11, ColonySettings())})
    table = pd.DataFrame(rows).groupby("case", sort=False).sum()
    table["in time, %"] = 100 * table["in time"] / table["onsets"]
    table["false, %"] = 100 * table["false"] / table["unchanged"]
    print(table.round(2).to_string())


if __name__ == "__main__":
    main()
