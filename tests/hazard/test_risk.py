from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from colonies import build_movie, simulate_small_colony

import napari_cellfate as cf
from napari_cellfate.hazard.risk import storage
from napari_cellfate.hazard.risk.swaps import find_swapped_rows
from napari_cellfate.hazard.risk.table import build_risk_table

CHANGE = {"state": "state", "from_state": "A", "to_state": "B"}


def list_risk_rows(movie, **settings):
    """(track, frame, Δt, event) of each row at risk, and the table."""
    table = build_risk_table(
        movie, cf.HazardSettings(**{"features": ("time",), "border": 0} | settings)
    )
    track = movie.detections["track_id"].to_numpy()[table.rows["detection"]]
    actual = zip(track, table.rows["frame"], table.rows["dt"], table.rows["event"], strict=True)
    return sorted(actual), table


@pytest.mark.parametrize(
    ("states", "expected"),
    [
        ("AAB", [(0, 1, False), (1, 1, True)]),
        ("AAA", [(0, 1, False), (1, 1, False)]),
        ("BBB", []),
        ("A. B", [(0, 3, True)]),
        ("A..", []),
        ("ABAB", [(0, 1, True), (2, 1, True)]),
        ("ACB", [(0, 1, False)]),
    ],
)
def test_one_cell(states, expected):
    actual, _ = list_risk_rows(build_movie((1, None, 0, states, 0)), **CHANGE)
    assert [row[1:] for row in actual] == expected


@pytest.mark.parametrize("sisters", [("B", "B"), ("A", "B"), (".B", ".")])
def test_daughters_born_in_the_new_state_are_one_event_of_their_mother(sisters):
    movie = build_movie((1, None, 0, "AA", 0), (2, 1, 2, sisters[0], 1), (3, 1, 2, sisters[1], 2))
    actual, _ = list_risk_rows(movie, **CHANGE)
    assert actual == [(1, 0, 1, False), (1, 1, len(sisters[0]), True)]


def test_endings_are_events_competitors_or_censored():
    movie = build_movie(
        (1, None, 0, "A", 0),
        (2, 1, 1, "AA", 1),
        (3, 1, 1, "A", 2),
        (4, None, 1, "A", 3),
        endings={4: "lost"},
    )
    divisions, table = list_risk_rows(movie, event="division")
    assert divisions == [(1, 0, 1, True), (2, 1, 1, False), (3, 1, 1, False)]
    assert dict(table.metadata.left_out) == {"track lost, merged or left the field": 1}
    assert [row[-1] for row in list_risk_rows(movie, event="disappearance")[0]] == [
        False,
        False,
        True,
    ]


def test_rows_left_out_are_counted_by_reason():
    movie = build_movie((1, None, 0, "AA.AAA", 0), (2, None, 0, "AA", 5))
    area = np.where(movie.frame == 3, np.nan, movie.frame)
    movie = replace(
        movie,
        measurements=movie.measurements.assign(area=area),
        cells=movie.cells.assign(excluded=movie.cells["id"] == 2),
    )
    actual, table = list_risk_rows(movie, features=("area", "recent-divisions"), window=1, **CHANGE)
    assert [row[1] for row in actual] == [1, 4]
    assert dict(table.metadata.left_out) == {
        "excluded by the user": 2,
        "state missing": 1,
        "no later known state": 1,
        "area missing": 1,
        "look-back window starts before the movie": 1,
    }


def test_a_minimum_duration_delays_neighbours_and_ends_the_risk_early():
    movie = build_movie((1, None, 0, "AAAABBBBBBB", 0), (2, None, 0, "AAAAAAAAAAA", 1))
    called = cf.call_states(movie, cf.StateSettings(column="state", min_duration=3))
    actual, table = list_risk_rows(
        called, features=("state-neighbours",), ring_width=5, rings=1, **CHANGE
    )
    assert (1, 3, 1, True) in actual
    assert [row[1] for row in actual if row[0] == 2] == [2, 3, 4, 5, 6, 7]
    watcher = table.rows["cell"] == 1
    assert table.variables["state-neighbours"].values[watcher, 0].tolist() == [0, 0, 0, 0, 1, 1]


def test_the_default_edge_handling_leaves_counts_unbiased():
    rng, cells = np.random.default_rng(0), 4000
    table = pd.DataFrame(rng.random((cells, 2)) * 400, columns=["x", "y"])
    table = pd.concat([table.assign(track_id=range(cells), frame=f, state=0) for f in (0, 1)])
    settings = {"state": "state", "features": ("density",), "ring_width": 30, "rings": 4}
    truth = cells / 400**2 * np.pi * 30**2 * np.array([1, 3, 5, 7])
    handled, ignored = (
        list_risk_rows(cf.movie_from_tracks(table), **settings, border=border)[1]
        for border in (None, 0)
    )
    np.testing.assert_allclose(handled.variables["density"].values.mean(0), truth, rtol=0.03)
    assert ignored.variables["density"].values.mean(0)[-1] < 0.8 * truth[-1]


def test_a_free_colony_has_no_edge():
    rng, cells = np.random.default_rng(0), 3000
    radius, angle = 200 * rng.random(cells) ** 0.5, rng.random(cells) * 7
    disc = pd.DataFrame({"x": radius * np.cos(angle), "y": radius * np.sin(angle)})
    table = pd.concat([disc.assign(track_id=range(cells), frame=f, state=0) for f in (0, 1)])
    actual, table = list_risk_rows(
        cf.movie_from_tracks(table), state="state", features=("density",), border=None
    )
    assert len(actual) == cells
    assert table.metadata.scaled_row_count == 0


def test_cells_that_walk_out_of_view_do_not_disappear():
    movie = simulate_small_colony(surround=200, founders=300, diffusion=200)
    endings = (movie.cells["ending"] == "unknown").sum()
    _, events = cf.count_events(movie, cf.HazardSettings(event="disappearance"))
    assert endings > 300
    assert events < 0.01 * endings


def test_a_stored_table_is_the_same(tmp_path):
    settings = cf.HazardSettings(state="state", curves=("mother-state",))
    table = build_risk_table(simulate_small_colony(), settings)
    storage.save_risk_table(table, tmp_path / "table")
    loaded = storage.load_risk_table(tmp_path / "table")
    pd.testing.assert_frame_equal(loaded.rows, table.rows)
    assert loaded.metadata == table.metadata
    for group, same in ((table.variables, loaded.variables), (table.extras, loaded.extras)):
        assert list(group) == list(same)
        for name, variable in group.items():
            np.testing.assert_array_equal(
                np.asarray(same[name].values), np.asarray(variable.values)
            )


def find_swaps(movie):
    state = movie.measurements["state"].to_numpy()
    return find_swapped_rows(movie, state == 0, state == 1)


def test_swapped_tracks_are_left_out_instead_of_counted_as_events():
    settings = cf.ColonySettings(founders=300, size=1500, duration=48, frame_interval=1)
    clean, mistracked = (
        cf.simulate_colony(settings.replace(tracking_error=fraction)) for fraction in (0, 0.1)
    )
    assert not find_swaps(clean).any()
    assert find_swaps(mistracked).sum() > 20
    # Both movies have the same cells, so the clean one has the true number of events.
    hazard = cf.HazardSettings(state="state", features=("time",), border=0)
    expected, actual = (cf.count_events(movie, hazard)[1] for movie in (clean, mistracked))
    assert actual == pytest.approx(expected, abs=find_swaps(mistracked).sum() / 5)


@pytest.mark.parametrize("reversal_rate", [0.002, 0.05])
def test_real_reversals_are_not_taken_for_swaps(reversal_rate):
    rng, state, frames = np.random.default_rng(0), np.zeros(1000, bool), []
    cells = pd.DataFrame(rng.random((1000, 2)) * 500, columns=["x", "y"]).assign(
        track_id=range(1000)
    )
    for frame in range(40):
        frames.append(cells.assign(frame=frame, state=state * 1))
        state = state ^ (rng.random(1000) < np.where(state, reversal_rate, 0.03))
    assert not find_swaps(cf.movie_from_tracks(pd.concat(frames))).any()
