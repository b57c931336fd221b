"""Whole fits of tissues whose hidden causes have another form than the model's."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest

import napari_cellfate as cf
from benchmarks.hazard_study import COLONY
from benchmarks.tissues import SPARSE, Causes, simulate_tissue
from napari_cellfate.cli import main

PLAIN = {"random_effects": "none", "marker_delay": 0}
PATCHES = Causes(patches=True)
DELAYED = Causes(baseline=0.002, density=0.004, delay=12)


@cache
def simulate_movie(causes, seed=0, tissue=SPARSE):
    return simulate_tissue(tissue, causes, seed)


def fit_movies(movies, **settings):
    return cf.fit_hazard(movies, cf.HazardSettings(state="state", resamples=10, **settings))


@cache
def fit_causes(causes, **settings):
    return fit_movies(simulate_movie(causes), **settings)


def correlate_with_truth(result, movie, name, index=0):
    fitted, truth = (
        np.log(result.get_detection_values(index, name)),
        movie.measurements["log_factor"],
    )
    return pd.Series(fitted).corr(truth)


@pytest.mark.parametrize("link", ["additive", "multiplicative"])
def test_patches_are_found_instead_of_a_neighbour_effect(link):
    assert "state-neighbours" in fit_causes(PATCHES, link=link, **PLAIN).selected
    result = fit_causes(PATCHES, link=link)
    assert result.selected == []
    assert 0.5 < result.summary["spatial_sd"] < 1.1
    assert correlate_with_truth(result, simulate_movie(PATCHES), "place") > 0.45
    assert "because they share a place" in " ".join(result.sentences())
    variation = result.tables["variation"].set_index("source")["fraction"]
    assert variation.idxmax() == "place"
    assert variation.sum() == pytest.approx(1)


def test_the_field_follows_a_drifting_tissue():
    movie = simulate_movie(PATCHES)
    drifted = movie.detections.assign(x=movie.detections["x"] + 20 * movie.frame)
    result = fit_movies(replace(movie, detections=drifted), border=0, features=("time",))
    assert correlate_with_truth(result, movie, "place") > 0.45


def test_each_movie_in_3d_has_its_own_field():
    tissue = replace(SPARSE, founder_count=500, size=400, patch_size=200, step_sd=2, ndim=3)
    movies = [simulate_movie(PATCHES, seed, tissue) for seed in (1, 2)]
    result = fit_movies(movies, selection=False, features=("time",))
    assert list(result.tables["field"]) == ["movie", "z", "y", "x", "factor", "movie_index"]
    for index, movie in enumerate(movies):
        assert correlate_with_truth(result, movie, "place", index) > 0.6


def test_an_inherited_trait_is_found_on_the_tree():
    causes = Causes(trait=True)
    movie = simulate_movie(causes, tissue=replace(SPARSE, founder_count=900, size=2300))
    result = fit_movies(movie)
    assert result.selected == []
    assert 0.45 < result.summary["lineage_sd"] < 1.0
    assert correlate_with_truth(result, movie, "ancestry") > 0.3
    assert result.tables["inherited"]["cell_id"].tolist() == movie.cells["id"].tolist()


@pytest.mark.parametrize("patches", [False, True])
def test_signalling_survives_the_random_effects(patches):
    result = fit_causes(Causes(baseline=0.008, signal=0.006, patches=patches))
    assert result.selected == ["state-neighbours"]
    assert (result.summary["spatial_sd"] > 0) == patches


def test_a_field_under_the_wrong_link_does_not_absorb_signalling():
    movie = simulate_tissue(SPARSE, Causes(baseline=0.008, signal=0.0042), 1002)
    result = fit_movies([movie])
    assert result.selected == ["state-neighbours"]
    assert result.summary["spatial_sd"] == 0


def test_a_rate_that_rises_with_age_is_no_marker_delay():
    movie = cf.simulate_colony(cf.ColonySettings(**COLONY, scenario="age"))
    result = fit_movies(movie, features=("age",), random_effects="none")
    assert result.summary["marker_delay"] == 0
    assert result.coefficients["weight"].iloc[1] == pytest.approx(0.003, rel=0.1)


def test_a_late_marker_does_not_hide_the_effect_of_density():
    def get_weight(result):
        return result.coefficients.set_index("feature").loc["density", "weight"]

    disc = {"ring_width": SPARSE.radius, "rings": 1, "selection": False, "features": ("density",)}
    movies = [simulate_movie(DELAYED, seed) for seed in range(4)]
    assert get_weight(fit_movies(movies, **disc, **PLAIN)) < 0.003
    assert get_weight(fit_movies(movies, **disc)) == pytest.approx(0.004, rel=0.2)
    result = fit_causes(DELAYED)
    assert result.summary["marker_delay"] == pytest.approx(12, rel=0.15)
    assert result.selected == ["density"]
    assert "hidden Markov model" in result.methods()


def test_decisions_are_located_before_the_marker_shows():
    result, movie = fit_causes(DELAYED), simulate_movie(DELAYED)
    decided = pd.Series(result.get_detection_values(0, "decided"))
    truth = movie.measurements["decided"] > 0
    assert decided[truth].mean() > 0.7 > 0.15 > decided[~truth].mean()
    decisions = result.tables["decisions"]
    assert decisions["onsets"].sum() == result.summary["events"]
    assert decisions["onsets"].max() > 1


def test_a_movie_shorter_than_the_delay_is_left_out_of_the_contrast():
    tissues = [SPARSE] * 4 + [replace(SPARSE, frame_count=10)]
    movies = [
        replace(simulate_movie(DELAYED, seed, tissue), condition=("control", "drug")[seed % 2])
        for seed, tissue in enumerate(tissues)
    ]
    result = fit_movies(movies, features=("time",), selection=False, marker_delay=12)
    contrast = result.tables["conditions"].iloc[0]
    assert contrast["compared_by"] == "2 and 2 movies"
    assert contrast["low"] < 0 < contrast["high"]


def test_a_plate_has_the_hidden_causes_of_its_movies_in_memory(tmp_path):
    for seed in range(2):
        cf.write_tracks(simulate_movie(replace(PATCHES, delay=6), seed), tmp_path / f"{seed}.csv")
    sources = cf.find_sources(tmp_path)
    settings = cf.HazardSettings(state="state", features=("time",), selection=False)
    plate = cf.fit_plate(sources, settings)
    held = cf.fit_hazard([movie for source in sources for movie in source.read()], settings)
    assert plate.summary["marker_delay"] == held.summary["marker_delay"] > 4
    pd.testing.assert_frame_equal(plate.tables["field"], held.tables["field"])


def test_the_plain_model_reports_no_hidden_cause():
    result = fit_causes(PATCHES, link="additive", **PLAIN)
    assert [result.summary[k] for k in ("spatial_sd", "lineage_sd", "marker_delay")] == [0, 0, 0]
    with pytest.raises(cf.CellfateError, match="no 'place' values"):
        result.get_detection_values(0, "place")


def test_grades_depend_on_neither_the_seed_nor_the_link():
    movie = simulate_movie(Causes(baseline=0.008, density=0.002))
    fits = [fit_movies(movie), fit_movies(movie, seed=1, link="multiplicative")]
    assert fits[0].summary["evidence"] == fits[1].summary["evidence"]
    assert fits[0].summary["scores"] == pytest.approx(fits[1].summary["scores"])
    assert fits[0].summary["evidence"]["density"] == "strong"


@pytest.mark.parametrize("link", ["additive", "multiplicative"])
def test_a_fold_change_is_the_ratio_of_the_two_groups_rates(link):
    movie = simulate_movie(Causes(trait=True))
    is_high = (movie.measurements["log_factor"] > 0).to_numpy()
    movie = replace(
        movie, measurements=movie.measurements.assign(trait=np.where(is_high, "b", "a"))
    )
    result = fit_movies(movie, features=("trait",), selection=False, link=link, **PLAIN)
    rows = result.tables["rows"]
    rates = -np.log1p(-rows["event"].groupby(is_high[rows["detection"]]).mean())
    effect = result.coefficients.iloc[1]
    assert effect["fold_change"] == pytest.approx(rates[True] / rates[False], rel=0.03)
    assert effect["fold_low"] < 5 < effect["fold_high"]
    assert effect["fold_range"] == "from a to b"


def test_a_fold_change_beside_a_timer_is_averaged_over_the_cells_at_risk():
    """The additive rate is zero at the mean clock, so a ratio at the means would not exist."""

    def compute_rate(clock, is_treated):
        return np.maximum(0.02 * (clock - 22) + 0.06 * is_treated, 0)

    rng, (cell, frame) = np.random.default_rng(0), np.divmod(np.arange(1500 * 36), 36)
    is_treated = cell % 2
    fired = rng.standard_exponential(len(cell)) < compute_rate(frame, is_treated)
    state = (pd.Series(fired).groupby(cell).cumsum() - fired > 0).astype(int)
    columns = {"track_id": cell + 1, "frame": frame, "x": cell % 40, "y": cell // 40}
    table = pd.DataFrame(columns | {"state": state, "clock": frame})
    movies = cf.movies_from_table(table.assign(dose=np.where(is_treated, "b", "a")))
    result = fit_movies(movies, features=("clock", "dose"), selection=False, border=0, **PLAIN)
    at_risk = frame[(state == 0) & (frame < 35)]
    expected = compute_rate(at_risk, 1).mean() / compute_rate(at_risk, 0).mean()
    effect = result.coefficients.set_index("feature").loc["dose=b"]
    assert effect["fold_change"] == pytest.approx(expected, rel=0.15)
    assert effect["fold_low"] < expected < effect["fold_high"]


def test_a_range_that_reaches_the_outer_ring_is_not_reported():
    result = fit_causes(Causes(baseline=0.002, density=0.004), ring_width=10, rings=4)
    assert "density" in result.selected
    assert not result.ranges
    assert "The range of density is unknown" in " ".join(result.sentences())


def test_a_delay_that_leaves_no_onset_or_that_has_no_marker_is_refused():
    with pytest.raises(cf.CellfateError, match="shorter delay"):
        fit_causes(PATCHES, marker_delay=200)
    with pytest.raises(cf.CellfateError, match="only to a change of state"):
        cf.HazardSettings(event="division", marker_delay=3)


@pytest.mark.slow
def test_the_command_takes_the_simulators_delay(tmp_path):
    colony = ["--scenario", "constant", "--frame-interval", "1", "--delay", "6", "--patches", "1"]
    assert main(["simulate", "--out", str(tmp_path), *colony]) == 0
    fit = ["--state", "state", "--marker-delay", "auto", "--resamples", "10"]
    assert main(["hazard", str(tmp_path / "tracks.csv"), *fit, "--out", str(tmp_path / "r")]) == 0
    summary = pd.read_json(tmp_path / "r" / "summary.json", typ="series")
    assert summary["marker_delay"] == pytest.approx(6, rel=0.2)
    assert summary["spatial_sd"] > 0.5
    assert {"field.csv", "decisions.csv"} <= {path.name for path in (tmp_path / "r").iterdir()}


@pytest.mark.parametrize("link", ["additive", "multiplicative"])
def test_additive_signalling_is_found_under_either_link(link):
    movie = simulate_movie(Causes(baseline=0.008, signal=0.0042), seed=2009)
    assert fit_movies(movie, link=link).selected == ["state-neighbours"]


def test_a_sharp_pulse_in_time_is_not_taken_for_an_inherited_factor():
    colony = COLONY | {"founders": 1300, "duration": 72}
    result = fit_movies(
        cf.simulate_colony(cf.ColonySettings(**colony, scenario="pulse", seed=1010))
    )
    assert result.selected == ["time"]
    assert result.summary["lineage_sd"] == 0
