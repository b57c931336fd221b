import numpy as np
import pytest

from napari_cellfate.common.errors import CellfateError
from napari_cellfate.io.read import is_track_file, read_movies
from napari_cellfate.io.settings import ReadSettings
from napari_cellfate.io.tracks.roles import UnknownColumnsError
from napari_cellfate.movie.calibration import Calibration


@pytest.fixture
def read(tmp_path):
    def read_text(text, name="t.csv", **settings):
        (tmp_path / name).write_text(text.replace(" | ", "\n"), "utf-8")
        found = read_movies(tmp_path / name, ReadSettings(**settings))
        return found[0] if len(found) == 1 else found

    return read_text


def format_family(none, mother=1, other=None):
    return (
        f"frame,track_id,parent_id,x,y | 0,{mother},{none},1,1 | 1,7,{mother},2,2"
        f" | 1,8,{mother},3,3 | 0,9,{none if other is None else other},9,9"
    )


@pytest.mark.parametrize(
    "text",
    [
        *(format_family(none) for none in ("", -1, 0, "NA", "None", "-", "0.0")),
        format_family(-1, mother=0),
        format_family("", mother=0),
        format_family(1, other=9),
        format_family(0, mother=0, other=9),
        format_family("", other=0),
        format_family("", mother=2**62),
        format_family("none", mother="A"),
        "t,Cell name,X,Y | 0,C1,1,1 | 1,C1.1,2,2 | 1,C1.2,3,3 | 0,C10,9,9",
        "t,cell,x,y | 0,1,1,1 | 1,1.1,2,2 | 1,1.2,3,3 | 0,2,9,9",
        "t,id,parent,x,y | 0,1,,1,1 | 1,2,1,2,2 | 1,3,1,3,3 | 0,4,,9,9",
    ],
)
def test_every_way_to_mark_founders_gives_one_lineage(read, text):
    assert read(text).cells["mother"].tolist() == [-1, -1, 0, 0]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (format_family("", other=9), "cycle.*9"),
        (format_family("", other=55), r"missing.*55 \(of track 9\)"),
        (format_family(-1, other=7), "older than their mother: track 9"),
        (format_family(0, mother=0), "also uses 0"),
        (format_family("") + " | 0,9,,5,5", "duplicate detections: track 9 in frame 0"),
        (format_family("") + f" | {10**12},9,,5,5", "from 0 to 10,000,000"),
        (format_family("") + " | 1,9,,far,5", "'x' must be a number.*track 9 in frame 1 has 'far'"),
        (format_family("", mother="1.2345678901e17"), "rounded"),
        ("FRAME,ID,TRACK_ID,POSITION_X,POSITION_Y | 0,1,0,1,1 | 0,2,0,2,2", "edges"),
    ],
)
def test_faults_are_named_with_their_ids(read, text, cause):
    with pytest.raises(CellfateError, match=f"t.csv.*{cause}"):
        read(text)


def test_a_parent_that_changes_along_a_track_is_a_detection(read):
    movie = read(
        "t,id,parent_id,track_id,x,y | 0,1,,1,1,1 | 1,2,1,1,1,1 | 2,3,2,2,1,1 | 2,4,2,3,5,5"
        " | 3,5,3,2,1,1"
    )
    assert movie.cells["mother"].tolist() == [-1, 0, 0]


def test_untracked_rows_are_neighbours_and_rows_with_no_position_are_gaps(read):
    movie = read("frame,track,x,y | 0,1,1,1 | 1,1,, | 2,1,1,1 | 0,-1,5,5 | 0,-1,6,6 | 2,,7,7")
    assert movie.frame.tolist() == [0, 2]
    assert movie.untracked["x"].tolist() == [5, 6, 7]


def test_units_in_the_header_and_given_by_the_user(read):
    text = "Time (min),Track,X [nm],Y [nm] | 0,1,500,0 | 30,1,1000,0 | 60,1,1500,0"
    movie = read(text)
    assert movie.calibration == Calibration("µm", None, 0.5)
    assert (movie.frame.tolist(), movie.positions[:, 1].tolist()) == ([0, 1, 2], [0.5, 1, 1.5])
    movie = read(text, frame_interval=2, pixel_size=0.1)
    assert (movie.time.tolist(), movie.positions[0, 1]) == ([0, 2, 4], 0.5)
    assert "replaces the file's 0.5 h" in movie.notes[0]
    bare = "time,track,x,y | 0,1,4,0 | 30,1,4,0 | 60,1,4,0"
    assert read(bare).time.tolist() == [0, 1, 2]
    movie = read(bare, time_unit="min", pixel_size=0.5)
    assert (movie.time.tolist(), movie.positions[0, 1]) == ([0, 0.5, 1], 2)


def test_a_change_of_pace_makes_no_gaps(read):
    movie = read("time_h,track,x,y | " + " | ".join(f"{t},1,0,0" for t in (0, 1, 2, 3, 9, 15)))
    assert (movie.frame.tolist(), movie.time[-1]) == ([0, 1, 2, 3, 4, 5], 15)


def test_a_column_with_a_reserved_name_is_kept_apart(read):
    movie = read("frame,time,track,x,y,age | 0,7,1,0,0,3 | 1,9,1,0,0,4")
    assert movie.time.tolist() == [0, 1]
    assert movie.measurements.to_dict("list") == {"time (file)": [7, 9], "age": [3, 4]}


def test_movies_and_their_groups(read):
    rows = [f"{m},{c},{m % 2},90,{f},1,{f},0" for m, c in enumerate("aab") for f in (0, 1)]
    header = "Movie,Condition,Replicate,Treatment time (min),frame,track,x,y | "
    movies = read(header + " | ".join(rows), frame_interval=0.5)
    groups = [(m.name, m.condition, m.replicate, m.treatment_time) for m in movies]
    assert groups == [("0", "a", "0", 1.5), ("1", "a", "1", 1.5), ("2", "b", "0", 1.5)]
    wells = read("well,frame,track,x,y | A1,0,1,0,0 | A1,1,1,0,0 | A2,0,1,0,0 | A2,1,1,0,0")
    assert [movie.name for movie in wells] == ["A1", "A2"]


def test_stated_endings(read):
    movie = read("frame,track,x,y,ending | 0,1,0,0,Death | 0,2,1,1,lost | 0,3,2,2, | 1,4,0,0,")
    assert movie.cells["ending"].tolist() == ["died", "lost", "unknown", "movie ended"]


def test_unknown_columns_can_be_named(read, tmp_path):
    text = "when,who,a,b,z | 0,1,2,3,4 | 1,1,2,3,5"
    with pytest.raises(UnknownColumnsError, match="--frame-column"):
        read(text)
    assert not is_track_file(tmp_path / "t.csv")
    names = {"frame_column": "WHEN", "track_column": "who", "x_column": "b", "y_column": "a"}
    assert read(text, z_column="none", **names).positions.tolist() == [[2, 3], [2, 3]]


@pytest.mark.parametrize("column", ["label", "id"])
def test_objects_numbered_afresh_in_each_frame_are_no_tracks(read, column):
    random = np.random.default_rng(0)
    rows = [f"{f},{n},{x}0,0" for f in range(5) for n, x in enumerate(random.permutation(20))]
    with pytest.raises(UnknownColumnsError):
        read(f"frame,{column},x,y | " + " | ".join(rows))


def test_trackmate_edges_give_the_lineage(read, tmp_path):
    (tmp_path / "a_edges.csv").write_text("SPOT_SOURCE_ID,SPOT_TARGET_ID\n5,6\n7,5\n")
    movie = read(
        "ID,TRACK_ID,POSITION_X,POSITION_Y,POSITION_T,FRAME | Spot ID,Track ID,X,Y,T,Frame"
        " | ,,(micron),(micron),(min), | 5,0,1,1,0,0 | 6,0,2,2,6,1 | 7,0,3,3,6,1",
        "a_spots.csv",
    )
    assert movie.cells["mother"].tolist() == [-1, 0, 0]
    assert movie.calibration == Calibration("µm", None, 0.1)


def test_cellprofiler_without_groups_and_with_a_gap(read):
    first, second = read(
        "ImageNumber,ObjectNumber,Location_Center_X,Location_Center_Y,"
        "TrackObjects_ParentImageNumber_50,TrackObjects_ParentObjectNumber_50"
        " | 1,1,1,1,0,0 | 1,2,9,9,0,0 | 2,1,9,9,1,2 | 3,1,1,1,1,1 | 4,1,5,5,0,0 | 5,1,5,5,4,1"
    )
    assert (first.cell.tolist(), first.frame.tolist()) == ([0, 0, 1, 1], [0, 2, 0, 1])
    assert second.frame.tolist() == [0, 1]


def test_xml_entities_and_damage_are_refused(read):
    entities = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(12))
    with pytest.raises(CellfateError, match="entities"):
        read(f'<!DOCTYPE a [<!ENTITY e0 "x">{entities}]><TrackMate>&e12;</TrackMate>', "t.xml")
    with pytest.raises(CellfateError, match=r"t\.xml cannot be read as a TrackMate file"):
        read("<TrackMate><Model>", "t.xml")


def test_trackmate_spots_may_differ_in_their_attributes(read):
    spots = (
        '<Spot ID="1" FRAME="0" POSITION_X="1" POSITION_Y="2" MEAN="5"/>'
        '<Spot POSITION_Y="4" POSITION_X="3" FRAME="1" ID="2"/>'
        '<Spot ID="3" FRAME="2" POSITION_X="5" POSITION_Y="6" MEAN="7"/>'
    )
    edges = (
        '<Edge SPOT_SOURCE_ID="1" SPOT_TARGET_ID="2"/><Edge SPOT_TARGET_ID="3" SPOT_SOURCE_ID="2"/>'
    )
    model = f'<Model>{spots}<Track TRACK_ID="0">{edges}</Track></Model>'
    movie = read(f'<TrackMate>{model}<ImageData timeinterval="5"/></TrackMate>', "t.xml")
    assert len(movie.cells) == 1
    assert movie.positions.tolist() == [[2, 1], [4, 3], [6, 5]]
    assert movie.measurements["MEAN"].fillna(-1).tolist() == [5, -1, 7]


def test_trackmates_simple_xml(read):
    spots = '<particle><detection t="0" x="1" y="2" z="0"/><detection t="1" x="1" y="2" z="0"/>'
    header = '<Tracks spaceUnits="micron" frameInterval="30" timeUnits="min">'
    movie = read(header + f"{spots}</particle>" * 2 + "</Tracks>", "t.xml")
    assert (movie.cell.tolist(), movie.time.tolist()) == ([0, 0, 1, 1], [0, 0.5, 0, 0.5])


def test_a_position_within_the_tissue_does_not_split_the_movie(read):
    rows = [f"{f},{n},{n},0,{n % 2},{n / 7}" for f in range(3) for n in range(8)]
    movie = read("frame,track,x,y,position,field | " + " | ".join(rows))
    assert list(movie.measurements) == ["position", "field"]
