import json
import pickle
from dataclasses import replace

import pandas as pd
import pytest

from napari_cellfate.common.errors import CellfateError
from napari_cellfate.features.compute import compute_features
from napari_cellfate.io.read import read_movie
from napari_cellfate.io.settings import ReadSettings
from napari_cellfate.io.sources import Source, find_sources
from napari_cellfate.io.tables.writer import write_table
from napari_cellfate.io.write import write_tracks
from napari_cellfate.movie.build import movie_from_tracks


@pytest.fixture
def plate(tmp_path):
    def write_tables(*names):
        for name in names:
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text("frame,track_id,x,y\n0,1,2,3\n")
        return tmp_path

    return write_tables


def test_a_directory_skips_notes_but_not_a_damaged_movie(plate):
    directory = plate("a.csv", "b.csv", ".hidden.csv")
    (directory / "notes.csv").write_text("who,what\nme,this\n")
    (directory / "c.csv").touch()
    assert [source.name for source in find_sources(directory)] == ["a", "b", "c"]


def test_movies_with_one_name_are_told_apart_and_none_counts_twice(plate):
    directory = plate("A1/tracks.csv", "A2/tracks.csv")
    sources = find_sources(directory)
    assert [source.read()[0].name for source in sources] == ["A1/tracks", "A2/tracks"]
    with pytest.raises(CellfateError, match="counted twice"):
        find_sources([directory, directory / "A1"])


def test_a_sample_sheet(plate):
    directory = plate("001.csv", "day 2/b.csv", "unlisted.csv")
    (directory / "sheet.csv").write_text(
        "Movie;Condition;Replicate;Treatment time (min)\n"
        "001;Control;01;7,5\nday 2\\b.csv;control;02;\ngone.csv;None;01;30\n"
    )
    first, second, gone = sources = find_sources(directory)
    assert [source.condition for source in sources] == ["Control", "Control", "None"]
    (movie,) = first.read(ReadSettings(frame_interval=1))
    assert (movie.name, movie.replicate, movie.treatment_time) == ("001", "01", 0.125)
    assert second.read()[0].treatment_time is None
    assert Source.from_json(json.loads(json.dumps(first.to_json()))) == first
    assert pickle.loads(pickle.dumps(first)) == first
    with pytest.raises(CellfateError, match=r"gone\.csv does not exist"):
        gone.read()


@pytest.mark.parametrize("in_sheet", [True, False])
@pytest.mark.parametrize(
    ("unit", "interval", "expected"),
    [
        ("(min)", 0.5, 2),
        ("(frames)", 0.5, 60),
        ("", 0.5, 120),
        ("", None, 120),
        ("(min)", None, None),
    ],
)
def test_a_treatment_time_keeps_its_unit(tmp_path, in_sheet, unit, interval, expected):
    own = ("", "") if in_sheet else (f",treatment time {unit}", ",120")
    (tmp_path / "a.csv").write_text(
        f"frame,track_id,x,y{own[0]}\n0,1,0,0{own[1]}\n1,1,0,0{own[1]}\n"
    )
    (tmp_path / "sheet.csv").write_text(f"movie,treatment time {unit}\na.csv,120\n")
    (source,) = find_sources(tmp_path / ("sheet.csv" if in_sheet else "a.csv"))
    settings = ReadSettings(frame_interval=interval)
    if expected is None:
        with pytest.raises(CellfateError, match="no frame interval"):
            source.read(settings)
    else:
        assert source.read(settings)[0].treatment_time == expected


def test_naming_one_axis_keeps_the_other(tmp_path):
    (tmp_path / "a.csv").write_text("frame,track_id,across,y\n0,1,3,4\n")
    (movie,) = find_sources(tmp_path / "a.csv")[0].read(ReadSettings(x_column="across"))
    assert movie.positions.tolist() == [[4, 3]]


@pytest.mark.parametrize("original", ["a.csv", "A1/a.csv"])
def test_our_own_outputs_are_no_further_movies(plate, original):
    directory = plate(original)
    (directory / original).write_text("frame,track_id,x,y\n0,1,2,3\n0,2,9,9\n1,1,2,3\n")
    movie = read_movie(directory / original)
    write_table(compute_features(movie), directory / "features.csv")
    (directory / "movies.csv").write_text("movie,rows,events\na,3,1\n")
    for name in ("copy.csv", "copy.parquet", "copy.geff"):
        write_tracks(movie, directory / name)
    assert [source.tracks for source in find_sources(directory)] == [directory / original]
    assert read_movie(directory / "features.csv").unread_columns


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("a.csv", "copy.csv"),
        ("a.csv", "a.parquet"),
        ("a.parquet", "copy.geff"),
        ("A1/a.csv", "copy.ctc"),
        ("A1/a.geff", "copy"),
    ],
)
def test_a_copy_that_names_no_original_is_refused_but_another_movie_is_not(tmp_path, first, second):
    table = pd.DataFrame({"frame": [0, 0, 1], "track_id": [1, 2, 1], "x": [5, 30, 6], "y": 9})
    write_tracks(movie_from_tracks(table), tmp_path / first)
    write_tracks(movie_from_tracks(table), tmp_path / second)
    with pytest.raises(CellfateError, match="saved copy of"):
        find_sources(tmp_path)
    assert len(find_sources([tmp_path / first, tmp_path / second])) == 2

    write_tracks(movie_from_tracks(table.assign(frame=[0, 1, 1])), tmp_path / second, True)
    assert len(find_sources(tmp_path)) == 2


def test_exports_whose_original_is_elsewhere_are_movies(plate):
    directory = plate("A1/tracks.csv", "A2/tracks.csv")
    for well in ("A1", "A2"):
        movie = replace(read_movie(directory / well / "tracks.csv"), condition=well)
        write_tracks(movie, directory / "out" / well / "tracks.csv")
    assert len(find_sources(directory / "out")) == 2


def test_missing_tokens_in_a_sample_sheet_are_blanks(plate):
    directory = plate("a.csv", "b.csv")
    (directory / "sheet.csv").write_text(
        "movie,image,condition,treatment time\na,N/A,none,-\nb,-,?,2\n"
    )
    fields = [(s.image, s.condition, s.treatment_time) for s in find_sources(directory)]
    assert fields == [(None, "none", None), (None, None, 2)]
