"""Prediction: equality with the fit, no look-ahead, horizons, scaling, and saved models."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from colonies import simulate_cycle, simulate_small_colony

import napari_cellfate as cf
from napari_cellfate.cli import main
from napari_cellfate.hazard.risk.table import build_risk_table

QUICK = cf.HazardSettings(state="state", resamples=10, folds=3)
PLAIN = QUICK.replace(random_effects="none", marker_delay=0, border=0)
DISC = PLAIN.replace(features=("density",), selection=False, ring_width=70, rings=1)
FEATURES = ("time", "age", "position", "density", "state-neighbours", "density*age")


def predict_movie(fit, movie, **settings):
    return cf.predict_events(fit, movie, cf.PredictionSettings(**settings))


def rebuild_movie(table):
    return cf.movie_from_tracks(table, calibration=simulate_small_colony().calibration)


@pytest.fixture(scope="module")
def disc_fit():
    return cf.fit_hazard(simulate_small_colony(), DISC)


@pytest.mark.parametrize(
    "changes",
    [{}, {"link": "multiplicative"}, {"marker_delay": 4}, {"border": None, "field": (1100, 1100)}],
)
def test_the_rate_is_the_fitted_hazard(changes):
    movie = simulate_small_colony()
    fit = cf.fit_hazard(movie, PLAIN.replace(features=FEATURES, **changes))
    fitted = fit.get_detection_values(0, "hazard")
    result = predict_movie(fit, movie)
    predicted, is_fitted = result.get_detection_values(0, "rate"), np.isfinite(fitted)
    np.testing.assert_allclose(predicted[is_fitted], fitted[is_fitted], rtol=1e-3, atol=1e-6)
    # Only the last frame, whose outcome is unknown, is added.
    assert set(movie.frame[np.isfinite(predicted) & ~is_fitted]) == {movie.frames[-1]}
    table = result.predictions
    np.testing.assert_allclose(table["probability"], -np.expm1(-table["rate"]), atol=1e-7)


def test_no_later_frame_is_used_even_with_hidden_causes_and_an_estimated_field():
    movie = simulate_small_colony(hidden_factor=1.0)
    fit = cf.fit_hazard(movie, QUICK.replace(marker_delay=3))
    assert fit.summary["lineage_sd"] > 0 and fit.summary["model"]["margin"] > 0
    table = cf.track_table(movie)
    whole, start = (
        predict_movie(fit, rebuild_movie(each), horizon=5).predictions
        for each in (table, table[table["frame"] <= 25])
    )
    whole, start = (t[t["frame"] <= 25].sort_values(["track_id", "frame"]) for t in (whole, start))
    columns = ["track_id", "frame", "rate", "probability"]
    np.testing.assert_allclose(
        start[columns].astype(float), whole[columns].astype(float), atol=1e-7
    )


def test_rates_allow_for_the_depletion_of_susceptible_cells():
    movie = simulate_small_colony(hidden_factor=1.0)
    fit = cf.fit_hazard(movie, DISC.replace(random_effects="auto"))
    predicted, fitted = (
        predict_movie(fit, movie).get_detection_values(0, "rate"),
        fit.get_detection_values(0, "hazard"),
    )
    crowded = np.isfinite(fitted) & (predicted > np.nanmedian(predicted))
    assert fit.summary["model"]["depletion"]["exponent"] < 0
    assert predicted[crowded].sum() == pytest.approx(fitted[crowded].sum(), rel=0.03)


def test_clocks_advance_over_the_horizon():
    settings = PLAIN.replace(state="phase", from_state="G1", to_state="S", features=("state-age",))
    fit = cf.fit_hazard(simulate_cycle(0), settings.replace(link="multiplicative"))
    movie = simulate_cycle(1)
    result = predict_movie(fit, movie, horizon=6)
    probability, phase = result.get_detection_values(0), movie.measurements["phase"].to_numpy()
    newborn = movie.first_rows[movie.cells["mother"] >= 0]
    rows = newborn[movie.frame[newborn] < 90] + 5
    rows = rows[phase[rows] == "G1"]
    observed = (phase[rows + 6] != "G1").mean()
    assert probability[rows].mean() == pytest.approx(observed, abs=0.05)
    frozen = -np.expm1(-6 * result.get_detection_values(0, "rate")[rows].mean())
    assert frozen < observed - 0.15


def test_scaling_matches_statsmodels():
    movie, settings = simulate_small_colony(), DISC.replace(link="multiplicative")
    table = build_risk_table(movie, settings)
    x = sm.add_constant(table.variables["density"].values.astype(float))
    glm = sm.GLM(table.rows["event"], x, sm.families.Binomial(sm.families.links.CLogLog()))
    expected = glm.fit(
        cov_type="cluster",
        cov_kwds={"groups": movie.cells["lineage"][table.rows["cell"]].to_numpy()},
    )
    result = predict_movie(cf.fit_hazard(movie, settings), movie, scale=("Density=0.5",))
    counts = cf.compute_features(movie, settings)["density_0_70"][
        result.tables["rows"]["detection"]
    ]
    slopes = [expected.params.iloc[1], *expected.conf_int().iloc[1][::-1]]
    ratios = [np.exp(0.5 * w * counts).sum() / np.exp(w * counts).sum() for w in slopes]
    np.testing.assert_allclose(list(result.summary["rate_ratio"].values()), ratios, rtol=0.02)
    predictions = result.predictions
    assert predictions["rate"].sum() / predictions["unscaled_rate"].sum() == pytest.approx(
        ratios[0], 1e-3
    )
    assert result.tables["response"].set_index("factor").loc[1, "low"] == pytest.approx(1)
    assert "association" in " ".join(result.sentences())


def test_values_outside_the_fitted_range_are_flagged(disc_fit):
    movie = simulate_small_colony()
    counts = cf.compute_features(movie, DISC)["density_0_70"].to_numpy()
    result = predict_movie(disc_fit, movie, scale=("density=4",))
    limit = 1.02 * disc_fit.summary["model"]["ranges"]["density"][1]
    expected = np.where(4 * counts[result.tables["rows"]["detection"]] > limit, "density", "")
    assert result.predictions["outside_range"].tolist() == expected.tolist()
    assert not result.build_outline().checks[0].passed


def test_a_movie_has_the_baseline_of_its_condition():
    movies = [
        replace(simulate_small_colony(scenario="constant", strength=k), name=name, condition=name)
        for name, k in (("control", 1), ("drug", 4))
    ]
    fit = cf.fit_hazard(movies, DISC)
    results = [
        predict_movie(fit, replace(movies[0], condition=c)) for c in ("control", "drug", "new")
    ]
    control, drug, unknown = (result.summary["mean_rate"] for result in results)
    assert (control, drug) == pytest.approx((0.01, 0.04), rel=0.2)
    assert control < unknown < drug
    assert "none of the fitted conditions" in results[2].summary["notes"][-1]


def test_an_unsuitable_movie_or_request_is_refused(disc_fit):
    movie = simulate_small_colony()
    with pytest.raises(
        cf.CellfateError, match=r"'px' in .* 'µm' in the model. Give its pixel size"
    ):
        predict_movie(
            disc_fit,
            cf.movie_from_tracks(cf.track_table(movie).drop(columns="time", errors="ignore")),
        )
    with pytest.raises(cf.CellfateError, match=r"'age' cannot be scaled.*: density"):
        predict_movie(disc_fit, movie, scale=("age=2",))
    for item in ("density", "density=-1", "density=nan", "=2"):
        with pytest.raises(cf.CellfateError, match="FEATURE=K"):
            cf.PredictionSettings(scale=(item,))
    measured = replace(movie, measurements=movie.measurements.assign(area=movie.time))
    fit = cf.fit_hazard(measured, DISC.replace(features=("area",)))
    with pytest.raises(cf.CellfateError, match=r"needs a feature.*no feature or column 'area'"):
        predict_movie(fit, movie)
    with pytest.raises(cf.CellfateError, match="'area' holds text"):
        predict_movie(fit, replace(movie, measurements=movie.measurements.assign(area="big")))
    per_frame = cf.fit_hazard(movie, DISC.replace(per_frame_baseline=True, link="multiplicative"))
    with pytest.raises(cf.CellfateError, match="--per-frame-baseline"):
        predict_movie(per_frame, movie)


def test_the_command_a_directory_and_an_analysis_agree(tmp_path, capsys):
    tracks, out, saved = tmp_path / "tracks.csv", tmp_path / "fit", tmp_path / "a.cellfate"
    cf.write_tracks(simulate_small_colony(), tracks)
    movie = cf.read_movie(tracks)
    fit = cf.fit_hazard(movie, PLAIN.replace(features=FEATURES))
    expected = predict_movie(fit, movie, horizon=3, scale=("density=0.5",))
    cf.write_result(fit, out)
    cf.save_analysis(
        cf.Analysis().with_movies([movie]).with_result(expected).with_result(fit), saved
    )
    assert cf.open_analysis(saved).results["prediction"].sentences() == expected.sentences()
    options = [str(tracks), "--horizon", "3", "--scale", "density=0.5", "--overwrite", "--out"]
    for source in (out, saved):
        assert main(["predict", str(source), *options, str(tmp_path / "p")]) == 0
        table = pd.read_csv(tmp_path / "p/predictions.csv")
        assert list(table)[:4] == ["track_id", "frame", "rate", "probability"]
        np.testing.assert_allclose(
            table.iloc[:, :4], expected.predictions.iloc[:, :4].astype(float)
        )

    assert main(["predict", str(out), *options, str(out)]) == 2
    assert (out / "model.csv").exists()
    (out / "model.csv").write_text("".join((out / "model.csv").read_text().splitlines(True)[:50]))
    assert main(["predict", str(out), *options, str(tmp_path / "p")]) == 2
    assert "saved model cannot be read" in capsys.readouterr().err
    summary = json.loads((out / "summary.json").read_text())
    del summary["model"]
    (out / "summary.json").write_text(json.dumps(summary))
    assert main(["predict", str(out), *options, str(tmp_path / "p")]) == 2
    assert "Version 0.1 made this fit" in capsys.readouterr().err


def test_a_saved_fit_without_a_model_is_repeated_on_the_saved_movie(disc_fit, tmp_path):
    summary = {key: value for key, value in disc_fit.summary.items() if key != "model"}
    analysis = cf.Analysis().with_movies([simulate_small_colony()])
    cf.save_analysis(
        analysis.with_result(replace(disc_fit, summary=summary)), tmp_path / "a.cellfate"
    )
    pd.testing.assert_frame_equal(
        cf.read_fit(tmp_path / "a.cellfate").tables["model"], disc_fit.tables["model"]
    )
