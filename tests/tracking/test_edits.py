from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from random_tracks import generate_track_tables, get_links

import napari_cellfate as cf
from napari_cellfate import LineageEdit
from napari_cellfate.movie.build import build_movie_from_links
from napari_cellfate.movie.lineage_edit import DESCRIPTIONS


def build_movie(spans, **columns):
    """Build a movie from {id: (first frame, stop frame, parent)}, with each track at x = 10 id."""
    rows = [
        (frame, track, parent, 10.0 * track, 1.0 * frame)
        for track, (first, stop, parent) in spans.items()
        for frame in range(first, stop)
    ]
    table = pd.DataFrame(rows, columns=["frame", "track_id", "parent_id", "x", "y"])
    return cf.movie_from_tracks(table.assign(**columns))


@pytest.fixture
def family():
    return build_movie(
        {
            1: (0, 3, None),
            2: (3, 6, 1),
            3: (3, 6, 1),
            4: (0, 6, None),
            5: (4, 6, None),
            6: (0, 2, None),
        }
    )


def describe_cells(movie):
    """Map each id to its mother's id and the original track of each of its detections."""
    ids, tracks = movie.cells["id"].tolist(), movie.detections["track_id"].astype(str)
    return {
        ids[index]: (
            ids[cell.mother] if cell.mother >= 0 else None,
            "".join(tracks[cell.start : cell.stop]),
        )
        for index, cell in enumerate(movie.cells.itertuples())
    }


@pytest.mark.parametrize(
    ("edit", "changed", "removed"),
    [
        (LineageEdit("cut", 4, 2), {4: (None, "44"), 7: (None, "4444")}, []),
        (LineageEdit("join", 5, other=6), {6: (None, "6655")}, [5]),
        (LineageEdit("swap", 2, 5, 4), {2: (1, "224"), 4: (None, "444442")}, []),
        (LineageEdit("swap", 4, 2, 6), {4: (None, "44"), 6: (None, "664444")}, []),
        (
            LineageEdit("swap", 1, 2, 4),
            {1: (None, "114444"), 4: (None, "441"), 2: (4, "222"), 3: (4, "333")},
            [],
        ),
        (
            LineageEdit("set mother", 5, other=4),
            {4: (None, "4444"), 5: (4, "55"), 7: (4, "44")},
            [],
        ),
        (LineageEdit("remove mother", 3), {1: (None, "111222"), 3: (None, "333")}, [2]),
        (LineageEdit("delete", 4, 2), {4: (None, "44444")}, []),
        (LineageEdit("delete", 2, 3), {2: (1, "22")}, []),
        (LineageEdit("delete", 1, 2), {1: (None, "11")}, []),
        (LineageEdit("delete track", 1), {2: (None, "222"), 3: (None, "333")}, [1]),
        (LineageEdit("confirm", 4, 3), {}, []),
    ],
    ids=str,
)
def test_each_action(family, edit, changed, removed):
    expected = {
        key: value
        for key, value in (describe_cells(family) | changed).items()
        if key not in removed
    }
    edited = cf.edit_lineage(family, [edit])
    assert describe_cells(edited) == expected
    assert (edited.fingerprint == family.fingerprint) == (edit.action == "confirm")


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (LineageEdit("set mother", 1, other=2), "Cell 2 descends from cell 1.*cycle"),
        (
            LineageEdit("set mother", 2, other=5),
            r"cell 5 \(frames 4 to 5\) is not seen before cell 2",
        ),
        (LineageEdit("join", 4, other=5), "cell 4 .* cell 5 .* two places"),
        (LineageEdit("join", 1, other=5), "Cell 1 divides"),
        (LineageEdit("join", 6, other=2), "Cell 2 has a mother"),
        (LineageEdit("swap", 2, 3, 3), "changes no link"),
        (LineageEdit("swap", 2, 1, 4), "two places"),
        (LineageEdit("swap", 4, 3, 4), "both are cell 4"),
        (LineageEdit("cut", 4, 0), "no link of cell 4"),
        (LineageEdit("delete", 6, 4), "no detection of cell 6"),
        (LineageEdit("cut", 99, 1), "no cell 99"),
    ],
    ids=str,
)
def test_invalid_edits_are_refused_with_the_ids(family, edit, message):
    with pytest.raises(cf.CellfateError, match=message):
        cf.edit_lineage(family, [edit])


def test_a_cut_censors_and_text_ids_stay_unique():
    table = pd.DataFrame(
        {"frame": [0, 1, 2, 3, 0], "track_id": [*"aaaa", "a+"], "x": range(5), "y": 0}
    )
    cells = cf.edit_lineage(cf.movie_from_tracks(table), [LineageEdit("cut", "a", 2)]).cells
    assert dict(cells[["id", "ending"]].to_numpy()) == {
        "a": "lost",
        "a+": "unknown",
        "a++": "movie ended",
    }


def draw_edit(movie, random):
    cell, other = random.choice(movie.cells["id"], 2)
    return LineageEdit(
        str(random.choice(list(DESCRIPTIONS))), cell, random.choice(movie.frames), other
    )


def assert_valid_lineage(movie):
    """Compare with a movie that is built afresh from the same links."""
    linked = np.flatnonzero(movie.previous >= 0)
    assert (movie.frame[movie.previous[linked]] < movie.frame[linked]).all()
    rebuilt = build_movie_from_links(
        movie.detections[["frame", *movie.axes]], movie.previous[linked], linked
    )
    structure = ["mother", "lineage", "generation", "daughters", "start", "stop"]
    pd.testing.assert_frame_equal(movie.cells[structure], rebuilt.cells[structure])
    np.testing.assert_array_equal(movie.cell, rebuilt.cell)
    assert movie.cells["id"].is_unique
    assert ((movie.cells["ending"] == "divided") == (movie.cells["daughters"] > 0)).all()


@given(generate_track_tables(), st.integers(0, 10_000))
def test_random_edits_keep_a_valid_lineage(table, seed):
    random, movie = np.random.default_rng(seed), cf.movie_from_tracks(table)
    original, links = movie, get_links(movie)
    for _ in range(25):
        try:
            movie = cf.edit_lineage(movie, [draw_edit(movie, random)])
        except cf.CellfateError:
            continue
        assert_valid_lineage(movie)
        np.testing.assert_array_equal(
            table.set_index("name")["x"][movie.measurements["name"]], movie.detections["x"]
        )
    assert get_links(original) == links
    assert cf.edit_lineage(original, movie.edits).fingerprint == movie.fingerprint


def test_merges_follow_their_rows_until_the_track_is_joined():
    table = cf.track_table(
        build_movie(
            {1: (0, 2, None), 2: (0, 2, None), 3: (2, 5, None), 4: (3, 5, None), 5: (0, 5, None)}
        )
    )
    movie = cf.movie_from_tracks(table[["frame", "track_id", "x", "y"]], graph={3: [1, 2]})
    edited = cf.edit_lineage(movie, [LineageEdit("swap", 5, 3, 2)])
    np.testing.assert_array_equal(edited.positions[edited.merges], movie.positions[movie.merges])
    assert (edited.cells["ending"] == "merged").sum() == 1
    assert not len(cf.edit_lineage(movie, [LineageEdit("join", 1, other=4)]).merges)


def test_suspects_at_events_come_first_and_the_suggestion_mends_a_swap():
    truth = build_movie(dict.fromkeys(range(1, 6), (0, 8, None)))
    truth = replace(truth, measurements=pd.DataFrame({"state": truth.detections["track_id"] == 2}))
    swapped = cf.edit_lineage(truth, [LineageEdit("swap", 2, 4, 3)])
    table = cf.track_table(swapped)
    table["link_confidence"] = np.select(
        [table["frame"] == 4, (table["frame"] == 2) & (table["x"] == 50)], [0.7, 0.5], 1
    )
    movie = cf.movie_from_tracks(table).with_states("state")
    suspects = cf.list_suspects(movie)
    assert suspects["event"].tolist() == ["change of state"] * 2 + [""] * 4
    edit = cf.suggest_edit(movie, *suspects.loc[0, ["problem", "row"]])
    mended = cf.edit_lineage(movie, [edit])
    assert get_links(mended) == get_links(truth)
    assert len(cf.list_suspects(mended)) == 4


def test_a_lost_track_is_offered_its_continuation():
    movie = cf.edit_lineage(
        build_movie({1: (0, 8, None), 2: (0, 8, None)}), [LineageEdit("cut", 2, 4)]
    )
    (suspect,) = cf.list_suspects(movie).itertuples()
    assert cf.suggest_edit(movie, suspect.problem, suspect.row) == LineageEdit("join", 2, 3, 3)
