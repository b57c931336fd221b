from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from colonies import build_movie, simulate_small_colony

import napari_cellfate as cf
from napari_cellfate.movie.calibration import Stack

FAMILY = (
    (1, None, 0, "00", 0.0),
    (2, 1, 2, "0011", 3.0),
    (3, 1, 2, "0000", -4.0),
    (4, None, 0, "000", 15.0),
    (5, None, 0, "111111", 8.0),
)
RINGS = {"state": "state", "ring_width": 10, "rings": 2, "window": 2, "border": 0}


def tabulate_features(movie, **settings):
    table = cf.compute_features(movie, cf.FeatureSettings(**RINGS | settings))
    return table.set_index(["track_id", "frame"])


def test_own_features():
    table = tabulate_features(build_movie(*FAMILY))
    assert table["age"][2].tolist() == [0, 1, 2, 3]
    assert table["age"][1].isna().all()
    assert table["generation"][3].tolist() == [1] * 4
    assert table["nearest-neighbour"][2].tolist() == [5] * 4
    assert table["sister-state"][3].tolist() == ["0", "0", "1", "1"]
    assert table["mother-state"][2, 2] == "0"
    assert table["mother-state"][1, 0] == table["sister-state"][1, 0] == "(none)"


def test_speed_and_displacement_allow_for_gaps():
    rows = {"track_id": 1, "frame": [0, 1, 3], "x": [0, 3, 3], "y": [0, 4, 10]}
    movie = cf.movie_from_tracks(pd.DataFrame(rows), calibration=cf.Calibration("µm", None, 0.5))
    table = tabulate_features(movie, state=None, field=(20, 20))
    np.testing.assert_allclose(table["speed"], [np.nan, 10, 6])
    np.testing.assert_allclose(table["displacement"], [0, 5, np.hypot(3, 10)])
    np.testing.assert_allclose(table["border-distance"], [0, 3, 3])


def test_a_cell_and_her_mother_are_not_her_neighbours():
    table = tabulate_features(build_movie(*FAMILY))
    assert table.loc[(2, 2), ["density_0_10", "density_10_20"]].tolist() == [2, 1]
    assert table["state-neighbours_0_10"][2].tolist() == [1, 1, 1, 1]
    assert table["recent-divisions_0_10"][2].tolist() == [0, 0, 0, 0]
    assert table["recent-onsets_0_10"][2].tolist() == [0, 0, 0, 0]
    assert table["recent-onsets_0_10"][3].tolist() == [0, 0, 1, 1]


def test_unrelated_neighbours_are_those_of_other_lineages():
    table = tabulate_features(build_movie(*FAMILY))
    assert table["state-neighbours_0_10"][3].tolist() == [0, 0, 1, 1]
    assert table["unrelated-state-neighbours_0_10"][3].tolist() == [0, 0, 0, 0]
    assert table["unrelated-state-neighbours_10_20"][3].tolist() == [1, 1, 1, 1]
    assert table["unrelated-state-neighbours_0_10"][2].tolist() == [1, 1, 1, 1]
    assert table["unrelated-state-neighbours_0_10"][5].tolist() == [0, 0, 0, 0, 1, 1]


def test_recent_events_count_from_the_frame_that_shows_them():
    table = tabulate_features(build_movie(*FAMILY))
    nan = np.nan
    np.testing.assert_array_equal(table["recent-divisions_0_10"][5], [nan, nan, 1, 1, 0, 0])
    np.testing.assert_array_equal(table["recent-disappearances_0_10"][5], [nan, nan, 0, 1, 1, 0])
    lost = tabulate_features(build_movie(*FAMILY, endings={4: "lost"}))
    assert lost["recent-disappearances_0_10"].sum() == 0


def test_untracked_spots_are_neighbours():
    movie = replace(
        build_movie(*FAMILY), untracked=pd.DataFrame({"frame": [0], "y": [1.0], "x": [0.0]})
    )
    assert tabulate_features(movie)["density_0_10"][1].tolist() == [2, 1]


def test_neighbours_by_state_add_up_and_lags_follow_the_lineage():
    table = tabulate_features(
        build_movie(*FAMILY), features=("density", "neighbours:state", "density@2")
    )
    by_state = table["neighbours:state=0_0_10"] + table["neighbours:state=1_0_10"]
    assert by_state.tolist() == table["density_0_10"].tolist()
    assert table["density@2_0_10"][2].tolist() == [1, 1, 2, 2]
    assert table["density@2_0_10"][1].isna().all()


def test_a_measurement_never_replaces_a_feature():
    movie = build_movie(*FAMILY)
    movie = replace(movie, measurements=movie.measurements.assign(age=99.0))
    table = tabulate_features(movie)
    assert table["age"].max() == 3
    assert (table["column:age"] == 99).all()
    assert "column:age" in cf.available_features(movie)


def test_a_wrong_name_lists_the_right_ones():
    with pytest.raises(cf.CellfateError, match=r"no feature or column 'densty'.*density"):
        tabulate_features(build_movie(*FAMILY), features=("densty",))


def test_touching_counts_masks_in_contact():
    masks = np.zeros((6, 1, 5, 30), np.uint8)
    masks[..., :2], masks[..., 2:10], masks[..., 14:17] = 1, 2, 3
    movie = build_movie(*((k, None, 0, "000000", x) for k, x in enumerate([1.0, 5.0, 15.0], 1)))

    table = tabulate_features(
        cf.attach_masks(movie, Stack(masks, ("masks",))), features=("touching",)
    )
    assert table["touching"].groupby("track_id").max().tolist() == [1, 1, 0]


@pytest.mark.parametrize("depth", [0, 200])
def test_no_feature_looks_ahead(depth):
    movie, cut = simulate_small_colony(death_rate=0.01, depth=depth), 30
    table = cf.track_table(movie)
    later = table["frame"] > cut
    rng, axes = np.random.default_rng(0), ["x", "y"]
    changed = table.copy()
    changed.loc[later, axes] = rng.permutation(table.loc[later, axes].to_numpy())
    changed.loc[later, "state"] = 1 - table.loc[later, "state"]
    # Cells first seen later vanish too, so their mothers disappear instead of dividing.
    changed = changed[changed.groupby("track_id")["frame"].transform("min") <= cut]
    names = (*cf.available_features(movie.with_states("state")), "neighbours:state", "density@3")
    settings = {"ring_width": 30, "field": (1100, 1100, 200), "features": names}
    before, after = (
        tabulate_features(cf.movies_from_table(each)[0], **settings)
        .sort_index()
        .query(f"frame <= {cut}")
        for each in (table, changed)
    )
    assert before["recent-disappearances_0_30"].sum() > 0
    pd.testing.assert_frame_equal(before, after)
