from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from random_tracks import generate_track_tables, get_links

from napari_cellfate.common.errors import CellfateError
from napari_cellfate.io.images.stacks import read_stack
from napari_cellfate.io.read import read_movie, read_movies
from napari_cellfate.io.write import write_state_masks, write_tracks
from napari_cellfate.movie.build import movie_from_tracks, with_untracked
from napari_cellfate.movie.recalibrate import recalibrated


@st.composite
def generate_movies(draw):
    table = draw(generate_track_tables())
    names = draw(st.sampled_from([["0", "1"], ["G1", "S", None], ["-", "+"], ["=on", "µ off"]]))
    table["phase"] = np.resize(np.array(names, object), len(table))
    table["ending"] = np.where(table["track_id"] % 3, None, "died")
    if draw(st.booleans()):
        table[["track_id", "parent_id"]] = table[["track_id", "parent_id"]].map(
            lambda track: f"cell {track:.0f}", na_action="ignore"
        )
    movie = movie_from_tracks(table).with_states("phase")
    size, interval = draw(st.sampled_from([None, 0.325])), draw(st.sampled_from([None, 1 / 12]))
    return recalibrated(movie, size, interval, size and 2.0)


def assert_same_calibration(read, movie):
    assert read.calibration.length_unit == movie.calibration.length_unit
    assert read.calibration.pixel_size == movie.calibration.pixel_size
    assert read.calibration.frame_step == pytest.approx(movie.calibration.frame_step)


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx", "geff"])
@settings(max_examples=12)
@given(movie=generate_movies(), spots=st.booleans())
def test_lineage_states_and_calibration_survive(tmp_path, suffix, movie, spots):
    movie = replace(movie, condition="drug, 5 µM", replicate="2", treatment_time=1.5)
    if spots:
        movie = with_untracked(movie, movie.detections[:2].assign(x=0.5))
    write_tracks(movie, tmp_path / f"t.{suffix}", overwrite=True)
    read = read_movie(tmp_path / f"t.{suffix}").with_states("state")
    assert get_links(read) == get_links(movie)
    assert read.cells.astype(str).equals(movie.cells.astype(str))
    assert read.states.to_categorical().equals(movie.states.to_categorical())
    assert read.measurements["name"].tolist() == movie.measurements["name"].tolist()
    assert np.allclose(read.time, movie.time)
    assert (read.condition, read.replicate, read.treatment_time) == ("drug, 5 µM", "2", 1.5)
    assert (0 if read.untracked is None else len(read.untracked)) == 2 * spots
    assert_same_calibration(read, movie)


@settings(max_examples=12)
@given(generate_movies())
def test_ctc_keeps_lineage_and_calibration_and_has_no_gap_in_a_track(tmp_path, movie):
    write_tracks(movie, tmp_path / "01_RES", overwrite=True)
    read = read_movie(tmp_path / "01_RES")
    assert get_links(read) == get_links(movie)
    assert_same_calibration(read, movie)
    _, first, last, _ = np.loadtxt(tmp_path / "01_RES/res_track.txt", ndmin=2).T
    assert (last - first + 1).sum() == len(movie.frame)


@pytest.fixture
def merging():
    """Tracks 1 and 2 merge into 3; the frames are uneven, and two cells share a pixel."""
    table = pd.DataFrame({"frame": [0, 0, 1, 2], "track_id": [1, 2, 3, 3], "x": 5, "y": 5.0})
    table = table.assign(time=[0, 0, 1, 5], x=[5, 5.1, 5, 9], state=["a", "b", None, "a"])
    return movie_from_tracks(table, graph={3: [1, 2]}).with_states("state")


@pytest.mark.parametrize("suffix", ["csv", "geff"])
def test_merges_and_uneven_times_survive(tmp_path, merging, suffix):
    write_tracks(merging, tmp_path / f"t.{suffix}")
    read = read_movie(tmp_path / f"t.{suffix}")
    assert read.merges.tolist() == merging.merges.tolist() == [[3, 1]]
    assert read.time.tolist() == [0, 1, 5, 0]
    assert list(read.measurements) == ["state"]


def test_other_programs_accept_the_geff(tmp_path, merging):
    import geff

    write_tracks(merging, tmp_path / "t.geff")
    assert sorted(geff.read(tmp_path / "t.geff", backend="networkx")[0].in_edges(1)) == [
        (0, 1),
        (3, 1),
    ]


def test_several_movies_share_a_table(tmp_path, merging):
    write_tracks([merging, recalibrated(replace(merging, name="b"), 2.0)], tmp_path / "t.csv")
    read = read_movies(tmp_path / "t.csv")
    assert [(m.name, m.positions[0, 0], m.calibration.length_unit) for m in read] == [
        ("movie", 5, "px"),
        ("b", 10, "µm"),
    ]


def test_state_masks_fill_the_masks(tmp_path, merging):
    write_tracks(recalibrated(merging, 0.5), tmp_path / "ctc")
    masked = read_movie(tmp_path / "ctc")
    assert len(masked.frame) == 4
    masked = replace(masked, states=merging.states)
    write_state_masks(masked, tmp_path / "s.ome.tif")
    stack = read_stack(tmp_path / "s.ome.tif")
    for frame, label, value in zip(
        masked.frame, masked.detections["label"], [1, 255, 1, 2], strict=True
    ):
        assert set(stack.read_frame(frame)[masked.masks.read_frame(frame) == label]) == {value}
    assert stack.calibration.pixel_size == (0.5, 0.5)
    assert "1 = a; 2 = b" in tifffile.tiffcomment(tmp_path / "s.ome.tif")


@pytest.mark.parametrize("name", ["t.csv", "t.geff", "ctc"])
def test_a_movie_is_never_saved_over_its_own_file(tmp_path, merging, name):
    write_tracks(merging, tmp_path / name)
    with pytest.raises(CellfateError, match="replace the input"):
        write_tracks(read_movie(tmp_path / name), tmp_path / name, overwrite=True)


@pytest.mark.parametrize("has_record", [True, False])
def test_ctc_replaces_its_own_masks_only(tmp_path, merging, has_record):
    write_tracks(merging, tmp_path)
    (tmp_path / "mask001_handcorrected.tif").write_bytes((tmp_path / "mask001.tif").read_bytes())
    if not has_record:
        (tmp_path / ".cellfate-tracks.json").unlink()
    shorter = movie_from_tracks(pd.DataFrame({"frame": [0, 1], "track_id": 1, "x": 5, "y": 5}))
    write_tracks(shorter, tmp_path, True)
    expected = {"res_track.txt", "mask000.tif", "mask001.tif", "mask001_handcorrected.tif"}
    assert {file.name for file in tmp_path.glob("[!.]*")} == expected


def test_ctc_does_not_replace_another_trackers_result(tmp_path, merging):
    (tmp_path / "res_track.txt").write_text("1 0 0 0\n")
    tifffile.imwrite(tmp_path / "mask000.tif", np.ones((8, 8), np.uint16))
    with pytest.raises(CellfateError, match=r"mask000\.tif, res_track\.txt"):
        write_tracks(merging, tmp_path, True)


def test_state_masks_with_millions_of_frames_are_refused(tmp_path):
    table = pd.DataFrame({"frame": [0, 9_000_000], "track_id": [1, 2], "x": 5, "y": 5, "state": 0})
    with pytest.raises(CellfateError, match="9,000,001 frames"):
        write_state_masks(movie_from_tracks(table).with_states("state"), tmp_path / "s.ome.tif")
