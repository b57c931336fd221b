"""One simulated lineage, written in each tracker's layout with shuffled rows and columns."""

import json

import numpy as np
import pandas as pd
import pytest

from napari_cellfate.common.errors import CellfateError
from napari_cellfate.io.read import read_movie, read_movies
from napari_cellfate.io.sources import find_sources
from napari_cellfate.io.write import write_tracks
from napari_cellfate.movie.build import movie_from_tracks
from napari_cellfate.movie.calibration import Calibration

SPANS = {1: (0, 0, 3), 2: (1, 3, 6), 3: (1, 3, 6), 4: (2, 6, 9), 5: (2, 6, 9), 6: (3, 6, 9)}
SPANS |= {7: (3, 6, 8), 8: (0, 0, 9)}
"""Maps a track to its parent, its first frame and the frame after its last."""
X = {1: 40, 2: 20, 3: 60, 4: 10, 5: 30, 6: 50, 7: 70, 8: 100}


@pytest.fixture
def tracks():
    rows = [
        (frame, track, parent, X[track] + frame / 4, 5.0 + track, 1 if track < 8 else 8)
        for track, (parent, first, stop) in SPANS.items()
        for frame in range(first, stop)
    ]
    return pd.DataFrame(rows, columns=["frame", "track", "parent", "x", "y", "family"])


def write_shuffled(path, table):
    table.sample(frac=1, random_state=0).sample(frac=1, axis=1, random_state=1).to_csv(
        path, index=False
    )
    return path


def assert_same_lineage(movie, tracks):
    table = tracks.assign(track_id=tracks["track"], parent_id=tracks["parent"].replace(0, np.nan))
    expected = movie_from_tracks(table)
    assert movie.info()["divisions"] == 3
    assert movie.frame.tolist() == expected.frame.tolist()
    assert movie.previous.tolist() == expected.previous.tolist()
    assert not movie.unread_columns


def convert_to_acdc(tracks):
    names = {"frame": "frame_i", "track": "Cell_ID", "x": "x_centroid", "y": "y_centroid"}
    return tracks[list(names)].rename(columns=names)


def test_cell_acdc_lineage_trees_in_several_positions(tmp_path, tracks):
    table = convert_to_acdc(tracks).assign(parent_ID_tree=tracks["parent"].replace(0, -1))
    table = pd.concat([table.assign(Position_n=f"Position_{n}") for n in (1, 2)])
    movies = read_movies(write_shuffled(tmp_path / "AllPos_acdc_output.csv", table))
    assert {movie.name for movie in movies} == {"Position_1", "Position_2"}
    for movie in movies:
        assert_same_lineage(movie, tracks)


def test_cell_acdc_divisions_are_dated_at_the_separation_of_the_bud(tmp_path):
    # Bud 2 separates in frame 3, bud 3 is washed away after frame 5, and bud 4 stays attached.
    rows = [(f, 1, 0, 0, "mother", -1, 2 + (f >= 3) + (f >= 6)) for f in range(9)]
    rows += [(f, 2, 5, 0, "bud" if f < 3 else "mother", 1, int(f >= 3)) for f in range(1, 9)]
    rows += [(f, 3, 0, 5, "bud", 1, 0) for f in (4, 5)] + [(8, 4, 9, 9, "bud", 2, 0)]
    names = "frame_i Cell_ID x_centroid y_centroid relationship relative_ID generation_num"
    movie = read_movie(
        write_shuffled(tmp_path / "a.csv", pd.DataFrame(rows, columns=names.split()))
    )
    cells = movie.cells
    assert len(movie.frame) == len(rows)
    assert movie.frame[movie.last_rows[cells["daughters"] == 2]].tolist() == [2, 4]
    assert movie.frame[movie.first_rows[cells["excluded"]]].tolist() == [1, 4, 8]
    assert "unknown" not in set(cells["ending"])


def test_cell_acdc_deaths_and_exclusions(tmp_path, tracks):
    track, frame = tracks["track"], tracks["frame"]
    table = convert_to_acdc(tracks).assign(
        parent_ID_tree=tracks["parent"],
        is_cell_dead=((track == 8) & (frame >= 4) | (track == 4) & (frame == 8)).astype(int),
        is_cell_excluded=((track == 5) | (track == 6) & (frame >= 7)).astype(int),
    )
    movie = read_movie(write_shuffled(tmp_path / "a.csv", table))
    cells = movie.cells.assign(last=movie.frame[movie.last_rows]).set_index("id")
    assert cells.loc[[8, 4, 6], "ending"].tolist() == ["died", "died", "lost"]
    assert cells.loc[[8, 4, 6], "last"].tolist() == [3, 7, 6]
    assert cells.index[cells["excluded"]].tolist() == [5]
    assert len(movie.frame) + len(movie.untracked) == len(table)
    write_tracks(movie, tmp_path / "copy.csv")
    assert read_movie(tmp_path / "copy.csv").cells.equals(movie.cells)


def test_sc_track(tmp_path, tracks):
    family = tracks["family"].astype(str) + "_"
    table = pd.DataFrame(
        {
            "frame_index": tracks["frame"],
            "track_id": tracks["family"],
            "cell_id": family + tracks["track"].astype(str),
            "parent_id": family + tracks["parent"].mask(lambda p: p == 0, tracks["track"]).map(str),
            "center_x": tracks["x"],
            "center_y": tracks["y"],
        }
    )
    assert_same_lineage(read_movie(write_shuffled(tmp_path / "track.csv", table)), tracks)


def test_livecyte_lineages_are_inferred_or_reported_as_unknown(tmp_path, tracks):
    names = ["Frame", "Tracking ID", "Position X (µm)", "Position Y (µm)", "Lineage ID"]
    table = tracks.assign(frame=tracks["frame"] + 1).drop(columns="parent").set_axis(names, axis=1)
    movie = read_movie(write_shuffled(tmp_path / "a.csv", table))
    assert_same_lineage(movie, tracks)
    assert movie.calibration.length_unit == "µm"
    movie = read_movie(write_shuffled(tmp_path / "a.csv", table[table["Tracking ID"] != 7]))
    assert movie.unread_columns == {"Lineage ID": "parent"}


def test_mastodon(tmp_path, tracks):
    rows = tracks.reset_index().set_index(["track", "frame"])["index"]
    header = "ID,Spot position,Spot position,Spot frame,Spot track ID\n,X,Y, , \n,(µm),(µm),,\n"
    spots = tracks[["x", "y", "frame", "family"]].to_csv(header=False)
    (tmp_path / "Table-Spot.csv").write_bytes((header + spots).encode("cp1252"))
    with pytest.raises(CellfateError, match="Link table"):
        read_movie(tmp_path / "Table-Spot.csv")
    links = [
        f"{row},{rows.get((track, frame - 1), rows.get((SPANS[track][0], frame - 1)))}.0,{row}.0"
        for (track, frame), row in rows.items()
        if frame
    ]
    header = "ID,Link target IDs,Link target IDs\n,Source spot id,Target spot id\n,,\n"
    (tmp_path / "Table-Link.csv").write_text(header + "\n".join(links))
    (tmp_path / "._Table-Link.csv").write_bytes(b"\0\5\26\7")
    (source,) = find_sources(tmp_path)
    assert_same_lineage(movie := source.read()[0], tracks)
    assert movie.calibration.length_unit == "µm"
    assert tmp_path / "Table-Link.csv" in source.files
    with pytest.raises(CellfateError, match="input"):
        write_tracks(movie, tmp_path / "Table-Link.csv", overwrite=True)


def test_a_table_takes_its_lineage_from_a_track_list_that_fits(tmp_path, tracks):
    lines = [f"{n} {first} {stop - 1} {parent}" for n, (parent, first, stop) in SPANS.items()]
    (tmp_path / "man_track.txt").write_text("\n".join(lines))
    table = tracks[["frame", "track", "x", "y"]]
    path = write_shuffled(tmp_path / "regionprops.csv", table)
    (source,) = find_sources(tmp_path)
    assert_same_lineage(source.read()[0], tracks)
    assert tmp_path / "man_track.txt" in source.files
    write_shuffled(path, table.assign(track=9 - table["track"]))
    assert read_movie(path).unread_columns == {"man_track.txt": "parent"}


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_organoid_tracker(tmp_path, tracks, version):
    points = {
        track: [[x, y, track % 2] for x, y in rows[["x", "y"]].to_numpy().tolist()]
        for track, rows in tracks.groupby("track")
    }
    positions, runs, nodes, links = [], [], [], []
    for track, (parent, first, stop) in SPANS.items():
        before = points[parent][-1:] if parent else []
        runs.append({"time_point_start": first, "coords_xyz_px": points[track]})
        runs[-1]["coords_xyz_px_before"] = before
        path = [
            dict(zip(("_time_point_number", "x", "y", "z"), (frame, *xyz), strict=True))
            for frame, xyz in enumerate(before + points[track], first - len(before))
        ]
        links += [{"source": path[n], "target": path[n + 1]} for n in range(len(path) - 1)]
        for frame, xyz in enumerate(points[track], first):
            ending = "dead" if track == 7 and frame == stop - 1 else None
            positions.append({"time_point": frame, "coords_xyz_px": [xyz]})
            positions[-1]["position_meta"] = {"ending": [ending]}
            nodes.append({"id": path[frame - stop], "ending": ending})
    document = {
        "v1": {"positions": {"0": [[1, 1, 1]]}, "links": {"nodes": nodes, "links": links}},
        "v2": {"positions": [*positions, {"time_point": 0, "coords_xyz_px": [[1, 1, 1]]}]},
    }[version] | {"version": version, "tracks": runs}
    document["image_resolution"] = {"x_um": 0.5, "y_um": 0.5, "z_um": 3, "t_m": 15}
    (tmp_path / "a.aut").write_text(json.dumps(document))
    movie = read_movie(tmp_path / "a.aut")
    assert_same_lineage(movie, tracks)
    assert movie.calibration == Calibration("µm", (3, 0.5, 0.5), 0.25)
    assert movie.positions[0].tolist() == [3, 3, 20]
    assert (len(movie.untracked), (movie.cells["ending"] == "died").sum()) == (1, 1)


def test_mtrackj_ids_restart_in_each_cluster(tmp_path):
    rows = [f"{1 + n // 3},1,{1 + n % 3},{n},0,{60 * n}" for n in range(6)]
    (tmp_path / "a.csv").write_text("\n".join(["CID,TID,PID,x [um],y [um],t [sec]", *rows]))
    assert read_movie(tmp_path / "a.csv").cell.tolist() == [0, 0, 0, 1, 1, 1]


@pytest.mark.parametrize(
    ("rows", "frames"),
    [
        ("3,1,5,5,0,0 4,1,6,5,3,1 5,1,7,5,4,1", [2, 3, 4]),
        ("1,1,5,5,0,0 2,1,6,5,1,1 3,1,60,50,0,0 4,1,7,5,2,1 4,2,61,50,3,1", [0, 1, 3, 2, 3]),
    ],
)
def test_cellprofiler_frames_follow_the_image_numbers(tmp_path, rows, frames):
    header = "ImageNumber,ObjectNumber,Location_Center_X,Location_Center_Y,"
    header += "TrackObjects_ParentImageNumber_9,TrackObjects_ParentObjectNumber_9"
    (tmp_path / "a.csv").write_text("\n".join([header, *rows.split()]))
    movie = read_movie(tmp_path / "a.csv")
    assert (movie.frame.tolist(), movie.unread_columns) == (frames, {})


def test_a_mother_may_keep_its_id_through_a_single_division(tmp_path):
    text = "frame,track,parent,x,y 0,1,,0,0 1,1,,0,0 1,2,1,5,5 2,1,,0,0"
    (tmp_path / "a.csv").write_text(text.replace(" ", "\n"))
    assert read_movie(tmp_path / "a.csv").cells["mother"].tolist() == [-1, 0, 0]


@pytest.mark.filterwarnings("error::pandas.errors.PerformanceWarning")
def test_a_wide_table_gives_no_warning(tmp_path, tracks):
    table = tracks.join(pd.DataFrame(0.5, tracks.index, [f"m{n}" for n in range(150)]))
    assert_same_lineage(read_movie(write_shuffled(tmp_path / "a.csv", table)), tracks)


def test_cell_acdc_frames_without_annotations_are_left_out(tmp_path, tracks):
    parents = tracks["parent"].where(tracks["frame"] < 5)
    table = convert_to_acdc(tracks).assign(parent_ID_tree=parents)
    path = write_shuffled(tmp_path / "a.csv", table)
    assert read_movie(path).info().items() >= {"frames": 5, "divisions": 1}.items()
