"""All movies of an analysis share one threshold and one bleaching decision."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from analysis.examples import MARKER as CHANNEL
from analysis.examples import render_colony
from hypothesis import given, settings
from hypothesis import strategies as st

import napari_cellfate as cf
from napari_cellfate.cli import main
from napari_cellfate.states import sampling
from napari_cellfate.states.provenance import get_provenance

MARKER = cf.StateSettings(marker="GFP")
# Sisters in these tables change in the same frame, which would be fitted as a long marker delay.
FIT = cf.HazardSettings(features=("time",), selection=False, marker_delay=0)


def simulate_table(seed=0, on_fraction=0.0, onset_rate=0.02, fade=0.0, lineages=60, frames=40):
    """Each founder divides once. `on` is the true state, and GFP is 100 or 500 before the fade."""
    random, rows = np.random.default_rng(seed), []
    for lineage in range(lineages):
        onset = 0 if random.random() < on_fraction else random.geometric(onset_rate)
        start, division = random.integers(0, 5), random.integers(10, frames - 10)
        x, y, mother = *random.uniform(0, 500, 2), 3 * lineage + 1
        rows += [(lineage, t, mother, None, x, y, t >= onset) for t in range(start, division)]
        for k in (1, 2):
            life = range(division, frames)
            rows += [(lineage, t, mother + k, mother, x + k, y, t >= onset) for t in life]
    columns = ["lineage", "frame", "track_id", "parent_id", "x", "y", "on"]
    table = pd.DataFrame(rows, columns=columns)
    level = np.where(table["on"], 500, 100) * (1 - fade) ** (table["frame"] / (frames - 1))
    return table.assign(GFP=level + random.normal(0, 10, len(table)))


@pytest.fixture(scope="module")
def tables():
    return {"a": simulate_table(0), "b": simulate_table(1, on_fraction=1)}


@pytest.fixture
def movies(tables):
    return [cf.movie_from_tracks(table, name=name) for name, table in tables.items()]


@pytest.fixture
def plate(tables, tmp_path):
    (tmp_path / "plate").mkdir()
    for name, table in tables.items():
        table.to_csv(tmp_path / f"plate/{name}.csv", index=False)
    return tmp_path / "plate"


def tabulate_states(movies):
    arrays = ("codes", "confirmed", "decidable")
    parts = [m.detections.assign(**{a: getattr(m.states, a) for a in arrays}) for m in movies]
    return pd.concat(parts).set_index(["track_id", "frame"])[list(arrays)].sort_index()


def get_threshold(movie):
    return get_provenance(movie)["markers"][0]["threshold"]


@settings(max_examples=12, deadline=None, derandomize=True)
@given(
    st.integers(0, 99), st.sampled_from([0, 0.4]), st.integers(2, 6), st.sampled_from([900, 9999])
)
def test_splitting_a_movie_by_lineage_changes_no_state(seed, fade, part_count, sample_size):
    table = simulate_table(seed, on_fraction=0.2, fade=fade, lineages=30)
    part = np.random.default_rng(seed).integers(part_count, size=30)[table["lineage"]]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sampling, "SAMPLE_SIZE", sample_size)
        whole = cf.call_states(cf.movie_from_tracks(table), MARKER)
        parts = cf.call_states([cf.movie_from_tracks(t) for _, t in table.groupby(part)], MARKER)
    pd.testing.assert_frame_equal(tabulate_states(parts), tabulate_states([whole]))
    assert all(get_provenance(movie) == get_provenance(whole) for movie in parts)
    assert get_provenance(whole)["markers"][0]["fade"] == pytest.approx(fade, abs=0.05)


def test_a_movie_in_which_every_cell_is_on_is_called_on(movies):
    analysis = cf.Analysis().with_movies(movies[1:]).with_states(MARKER).with_movies(movies[:1])
    for called in (
        cf.call_states(movies, MARKER),
        cf.Preparation(MARKER).prepare_movies(movies),
        analysis.movies[::-1],
    ):
        assert (called[1].states.codes == 1).all()
        assert get_threshold(called[0]) == get_threshold(called[1]) == pytest.approx(300, abs=5)
    assert get_threshold(analysis.without_movie(1).movies[0]) > 500


def test_separate_thresholds_are_reported_for_each_movie(movies, plate):
    separate = MARKER.replace(per_movie=True)
    called = cf.call_states(movies, separate)
    assert get_threshold(called[0]) < 310 < 500 < get_threshold(called[1])
    result = cf.fit_plate(cf.find_sources(plate), FIT, prepare=cf.Preparation(separate))
    recorded = result.summary["state_calling"]["movies"]
    assert [m["markers"][0]["threshold"] for m in recorded] == list(map(get_threshold, called))


def test_a_plate_read_movie_by_movie_has_the_states_of_one_in_memory(plate):
    sources, prepare = cf.find_sources(plate), cf.Preparation(MARKER)
    called = cf.call_states([movie for source in sources for movie in source.read()], MARKER)
    expected = cf.with_thresholds(cf.fit_hazard(called, FIT), called, MARKER)
    result = cf.fit_plate(sources, FIT, prepare=prepare, thresholds=True)
    assert result.fingerprint == expected.fingerprint
    assert result.summary["state_calling"]["markers"] == get_provenance(called[0])["markers"]
    pd.testing.assert_frame_equal(result.tables["thresholds"], expected.tables["thresholds"])
    assert result.tables["thresholds"]["events"].nunique() == 1


def test_a_fit_states_the_threshold_the_correction_and_manual_corrections():
    movie = cf.call_states(
        cf.movie_from_tracks(simulate_table(fade=0.4)), MARKER.replace(threshold=280)
    )
    movie = cf.apply_corrections(movie, [cf.Correction("set onset", 2, 35, "on")])
    result = cf.fit_hazard(movie, FIT)
    fade = result.summary["state_calling"]["markers"][0]["fade"]
    assert fade == pytest.approx(0.4, abs=0.02)
    for text in (" ".join(result.sentences()), result.methods(), cf.report_html(result)):
        assert "threshold 280" in text and f"{fade:.0%}, which was corrected as bleaching" in text
        assert "Manual corrections of onsets: 1" in text
    assert "state_calling" not in cf.fit_hazard(movie, FIT.replace(state="on")).summary


def test_the_commands_share_and_state_the_threshold(plate, tmp_path, capsys):
    options = ["--marker", "GFP", "--features", "time"]
    main(["features", str(plate), *options, "--out", str(tmp_path / "features.csv")])
    assert "above the threshold" in capsys.readouterr().out
    assert set(pd.read_csv(tmp_path / "features.csv").query("movie == 'b'")["state"]) == {"on"}
    options += ["--no-selection", "--marker-delay", "0"]
    main(["hazard", str(plate), *options, "--out", str(tmp_path / "first")])
    main(["run", str(tmp_path / "first"), str(plate), "--out", str(tmp_path / "second")])
    for name in ("first", "second"):
        summary = json.loads((tmp_path / name / "summary.json").read_text())
        assert summary["state_calling"]["markers"][0]["threshold"] == pytest.approx(300, abs=5)


def test_a_saved_analysis_keeps_its_shared_calibration(tmp_path):
    movies = [cf.movie_from_tracks(simulate_table(k, k, fade=0.4), name=str(k)) for k in (0, 1)]
    analysis = cf.Analysis().with_movies(movies).with_states(MARKER)
    cf.save_analysis(analysis, tmp_path / "saved.cellfate")
    opened = cf.open_analysis(tmp_path / "saved.cellfate")
    for before, after in zip(analysis.entries, opened.entries, strict=True):
        assert after.calling.marker.model == before.calling.marker.model
        assert after.calling.marker.model.corrected
        assert after.movie.fingerprint == before.movie.fingerprint
        assert get_provenance(after.movie) == get_provenance(before.movie)


def test_movies_without_masks_are_measured_in_discs_of_one_radius():
    dense, sparse = (replace(render_colony(size=size), masks=None) for size in (120, 300))
    called = cf.call_states([dense, sparse], CHANNEL)
    columns = [[name for name in movie.measurements if "(mean" in name] for movie in called]
    assert columns[0] == columns[1] and "radius" in columns[0][0]


def test_a_plate_measures_each_image_once(tmp_path, monkeypatch):
    sources = []
    for seed in range(2):
        movie, tracks, image = (
            render_colony(seed),
            tmp_path / f"{seed}.csv",
            tmp_path / f"{seed}.ome.tif",
        )
        cf.write_tracks(movie, tracks)
        cf.write_stack(movie.image, image)
        sources.append(cf.Source(tracks, image=image))
    measured, measure = [], cf.measure_channels
    monkeypatch.setattr(
        "napari_cellfate.states.marker.measure_channels",
        lambda movie, *rest: measured.append(movie.name) or measure(movie, *rest),
    )
    result = cf.fit_plate(sources, FIT, prepare=cf.Preparation(CHANNEL))
    assert sorted(measured) == ["0", "1"]
    called = cf.call_states([source.read()[0] for source in sources], CHANNEL)
    assert result.fingerprint == cf.fit_hazard(called, FIT).fingerprint
