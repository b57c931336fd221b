"""Nothing in a table is guessed or dropped silently."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from napari_cellfate.analysis.archive.reader import open_analysis
from napari_cellfate.analysis.archive.writer import save_analysis
from napari_cellfate.analysis.model import Analysis
from napari_cellfate.common.errors import CellfateError
from napari_cellfate.common.missing import MISSING_TOKENS
from napari_cellfate.hazard.fit import fit_hazard
from napari_cellfate.hazard.settings import HazardSettings
from napari_cellfate.io.ambiguity import AmbiguousInputError
from napari_cellfate.io.read import read_movie, read_movies
from napari_cellfate.io.settings import ReadSettings
from napari_cellfate.io.tracks.from_table import movies_from_table
from napari_cellfate.io.tracks.timing import DEFAULT_INTERVAL_NOTE
from napari_cellfate.io.write import write_tracks
from napari_cellfate.movie.calibration import Calibration, Stack

SPANS = [(0, 3), (3, 6), (3, 6), *[(0, 6)] * 9]
TABLE = pd.DataFrame(
    [(f, n + 1, 10.0 * n, f % 2) for n, span in enumerate(SPANS) for f in range(*span)],
    columns=["frame", "track_id", "x", "y"],
)
TRACK, FRAME = TABLE["track_id"], TABLE["frame"]
IS_DAUGHTER = TRACK.isin([2, 3])


def convert_table(table, **settings):
    (movie,) = movies_from_table(table, ReadSettings(**settings))
    return movie


def read_every_way(table):
    with pytest.raises(AmbiguousInputError) as raised:
        movies_from_table(table)
    for reading in raised.value.readings:
        for name, value in reading.settings.items():
            assert f"--{name.replace('_', '-')} {value}" in str(raised.value)
    return [movies_from_table(table, ReadSettings(**r.settings)) for r in raised.value.readings]


@pytest.mark.parametrize("name", ["t", "frame"])
def test_frames_in_steps_have_two_readings(name):
    table = TABLE.assign(frame=5 * FRAME).rename(columns={"frame": name})
    (images,), (indices,) = read_every_way(table)
    assert (images.info()["frames"], indices.info()["frames"]) == (6, 26)


@pytest.mark.parametrize("name", ["site", "Condition", "position"])
def test_a_column_that_may_label_cells_or_movies_has_two_readings(tmp_path, name):
    table = TABLE.assign(**{name: np.where(TRACK % 2, "a1", "a2")})
    separate, (mosaic,) = read_every_way(table)
    assert [movie.name for movie in separate] == ["a1", "a2"]
    assert mosaic.measurements[name].nunique() == 2
    write_tracks(mosaic, tmp_path / "mosaic.csv")
    assert len(read_movie(tmp_path / "mosaic.csv").frame) == len(TABLE)
    repeated_ids = pd.concat([TABLE.assign(**{name: level}) for level in "ab"])
    assert len(movies_from_table(repeated_ids)) == 2
    assert len(movies_from_table(table.assign(well=table[name]))) == 2


def test_a_blank_well_does_not_merge_the_movies():
    with pytest.raises(CellfateError, match="rows with no 'well'"):
        movies_from_table(TABLE.assign(well=(TRACK % 2).mask(TRACK == 5)))


def test_exactly_one_second_per_frame_needs_confirmation(tmp_path):
    TABLE.assign(time_s=FRAME).to_csv(tmp_path / "a.csv")
    movie = read_movie(tmp_path / "a.csv")
    assert (movie.calibration.frame_interval, movie.time.max()) == (None, 5)
    assert movie.notes == (DEFAULT_INTERVAL_NOTE,)
    confirmed = read_movie(tmp_path / "a.csv", ReadSettings(frame_interval=1 / 3600))
    for name in ("copy.csv", "copy.geff"):
        write_tracks(confirmed, tmp_path / name)
        assert read_movie(tmp_path / name).calibration.frame_interval == pytest.approx(1 / 3600)
    TABLE.to_csv(tmp_path / "a.csv")
    image = Stack(np.ones((6, 1, 8, 128)), ("a",), Calibration(frame_interval=1 / 3600))
    movie = read_movie(tmp_path / "a.csv", image=image)
    assert movie.calibration.frame_interval is None and DEFAULT_INTERVAL_NOTE in movie.notes


@pytest.mark.parametrize(
    ("name", "values", "role"),
    [
        ("motherCellNo", IS_DAUGHTER * 1, "parent"),
        ("daughter_1", (TRACK == 1) * 2, "parent"),
        ("Lineage", TRACK.mask(IS_DAUGHTER, 1), "parent"),
        ("generation", IS_DAUGHTER * 1, "parent"),
        ("fate", np.where(TRACK == 1, "divided", "end"), "parent"),
        ("is_dead", (TRACK == 5) & (FRAME > 2), "ending"),
        ("alive", TRACK != 5, "ending"),
        ("status", np.where(TRACK == 5, "Apoptotic", "ok"), "ending"),
        ("discard", TRACK == 5, "exclude"),
        ("acquisition time", FRAME**2, "time"),
        ("lineage", np.where(TRACK % 2, "neural", "epidermal"), None),
        ("parent_label_x", -1, None),
        ("is_dead", False, None),
        ("death marker", FRAME + TRACK, None),
        ("time since treatment", 2 * FRAME, None),
    ],
)
def test_unread_columns_are_recorded_until_their_role_is_set(name, values, role):
    table = TABLE.assign(**{name: values})
    movie = convert_table(table)
    assert movie.unread_columns == ({name: role} if role else {})
    if role:
        assert f"'{name}'" in movie.notes[0]
        assert not convert_table(table, **{f"{role}_column": "none"}).unread_columns


@pytest.mark.parametrize("event", ["division", "disappearance"])
def test_an_unread_lineage_stops_a_fit_of_endings_also_after_saving(tmp_path, event):
    analysis = Analysis().with_movies([convert_table(TABLE.assign(ancestor=IS_DAUGHTER * 1))])
    save_analysis(analysis, tmp_path / "a.cellfate")
    with pytest.raises(CellfateError, match=r"'ancestor'.*--parent-column"):
        fit_hazard(open_analysis(tmp_path / "a.cellfate").movies, HazardSettings(event=event))


@pytest.mark.parametrize(
    ("values", "last_frame"),
    [
        (np.where((TRACK == 5) & (FRAME > 2), "dead", "G1"), 2),
        ((TRACK == 5) & (FRAME > 2), 2),
        ((TRACK == 1) & (FRAME == 2), 2),
        (TRACK == 1, 2),
    ],
)
def test_a_named_ending_column_ends_the_cell(values, last_frame):
    movie = convert_table(TABLE.assign(flag=values), ending_column="flag")
    assert movie.frame[movie.last_rows[movie.cells["ending"] == "died"]].tolist() == [last_frame]


def test_timestamps_give_the_times():
    stamps = (pd.Timestamp("2024-03-01 23:00") + pd.to_timedelta(FRAME**2, "h")).astype(str)
    movie = convert_table(TABLE.assign(time=stamps))
    assert np.unique(movie.time).tolist() == [0, 1, 4, 9, 16, 25]


def test_settings_calibrate_a_data_frame_as_they_do_a_file(tmp_path):
    TABLE.to_csv(tmp_path / "a.csv", index=False)
    settings = ReadSettings(pixel_size=0.5, frame_interval=2)
    (movie,) = movies_from_table(TABLE, settings)
    assert movie.calibration == Calibration("µm", (0.5, 0.5), 2)
    assert movie.detections.equals(read_movie(tmp_path / "a.csv", settings).detections)


@given(
    token=st.sampled_from(sorted(MISSING_TOKENS)),
    case=st.sampled_from([str.upper, str.lower, " {} ".format]),
    column=st.sampled_from(["state", "flag", "size", "parent_id", "track_id", "ending"]),
    rows=st.lists(st.sampled_from(TABLE.index[TRACK > 3].tolist()), min_size=1, max_size=5),
)
def test_a_missing_token_equals_a_blank(tmp_path, token, case, column, rows):
    table = TABLE.assign(state=np.where(FRAME > 2, "S", "G1"), flag=FRAME > 3, size=FRAME / 4)
    table = table.assign(parent_id=np.where(IS_DAUGHTER, "1", ""), ending="lost").astype(str)
    movies = []
    for value in ("", case(token)):
        table.loc[rows, column] = value
        table.to_csv(tmp_path / "a.csv", index=False)
        movies += read_movies(tmp_path / "a.csv")
    blank, marked = (movie.with_states("state") for movie in movies)
    assert marked.fingerprint == blank.fingerprint
    assert marked.measurements.equals(blank.measurements)


def test_none_is_a_state_and_a_minus_sign_is_one_beside_a_plus(tmp_path):
    levels = {"a": ("none", "GFP"), "b": ("-", "+")}
    table = TABLE.assign(**{name: np.where(FRAME < 3, *pair) for name, pair in levels.items()})
    table.to_csv(tmp_path / "a.csv")
    for name, pair in levels.items():
        assert set(read_movie(tmp_path / "a.csv").with_states(name).states.names) == set(pair)


def test_uneven_times_stay_unread_until_they_have_a_unit():
    table = TABLE.assign(clock=FRAME**2)
    assert convert_table(table, time_column="clock").unread_columns == {"clock": "time"}
    movie = convert_table(table, time_column="clock", time_unit="h")
    assert (movie.unread_columns, movie.time.max()) == ({}, 25)
