import threading
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from colonies import build_movie, simulate_small_colony
from scipy.spatial import KDTree
from statsmodels.stats.proportion import proportion_confint

import napari_cellfate as cf
from napari_cellfate.features.own import NO_RELATIVE
from napari_cellfate.figures.export import render_figure
from napari_cellfate.hazard.diagnostics.empirical_rates import build_incidence_table
from napari_cellfate.hazard.risk.table import build_risk_table

NO_HIDDEN_CAUSES = {"random_effects": "none", "marker_delay": 0}
PLAIN = {**NO_HIDDEN_CAUSES, "state": "state", "selection": False, "smooth": ("none",), "border": 0}


def fit_movie(movie, runner=None, **settings):
    return cf.fit_hazard(movie, cf.HazardSettings(**{"state": "state"} | settings), runner)


def index_coefficients(result):
    return result.coefficients.set_index("feature")


def with_measurements(movie, **columns):
    return replace(movie, measurements=movie.measurements.assign(**columns))


@pytest.fixture(scope="module")
def large():
    return simulate_small_colony(founders=400, size=2100, onsets=2000, duration=99)


@pytest.fixture(scope="module")
def default(large):
    return fit_movie(large, compare=True, curves=("speed", "mother-state"))


@pytest.mark.parametrize("per_frame", [False, True])
def test_multiplicative_fit_matches_statsmodels(per_frame):
    movie = simulate_small_colony(duration=40, frame_interval=2)
    settings = cf.HazardSettings(
        **PLAIN,
        features=("age", "position", "density"),
        link="multiplicative",
        ring_width=40,
        rings=3,
        per_frame_baseline=per_frame,
    )
    result, table = cf.fit_hazard(movie, settings), build_risk_table(movie, settings)
    rows, age = table.rows, table.variables["age"].values
    x = pd.DataFrame(table.variables["density"].values.astype(float))
    x = x.assign(age=np.nan_to_num(age), unknown=np.isnan(age) * 1.0)
    x = x.assign(x=table.variables["x"].values, y=table.variables["y"].values)
    kept = rows.groupby("frame")["event"].transform("any") | (not per_frame)
    baselines = pd.get_dummies(rows["frame"][kept] * per_frame, prefix="frame", dtype=float)
    oracle = sm.GLM(
        rows["event"][kept] * 1.0,
        x[kept].join(baselines),
        sm.families.Binomial(sm.families.links.CLogLog()),
        offset=np.log(rows["dt"][kept]),
    )
    lineage = movie.cells["lineage"].to_numpy()[rows["cell"][kept]]
    oracle = oracle.fit(tol=1e-13, cov_type="cluster", cov_kwds={"groups": lineage})
    actual = pd.concat([result.kernel, index_coefficients(result).loc[["age", "x", "y"]]])
    names = [0, 1, 2, "age", "x", "y"]
    np.testing.assert_allclose(actual["weight"], oracle.params[names], rtol=1e-5, atol=1e-8)
    np.testing.assert_allclose((actual["high"] - actual["low"]) / 4, oracle.bse[names], rtol=0.06)


def test_the_kernel_is_recovered_in_real_units(default):
    assert default.selected == ["density"]
    effect = index_coefficients(default).loc["density"]
    assert effect["low"] < 0.0025 < effect["high"] < 0.0032
    assert effect["unit"].startswith("events per h per neighbour within")
    _, low, high = default.ranges["density"]
    assert 50 < low < 70 < high < 90
    rings = default.kernel.query("feature == 'density'")
    np.testing.assert_allclose(rings.query("r_outer <= 70")["weight"], 0.0025, atol=7e-4)
    np.testing.assert_allclose(rings.query("r_inner >= 70")["weight"], 0, atol=3e-4)


@pytest.mark.parametrize(
    ("scenario", "truth"),
    [("constant", []), ("exponential", ["time"]), ("age", ["age"]), ("hill", ["density"])],
)
def test_only_the_true_cause_is_selected(scenario, truth):
    assert (
        fit_movie(simulate_small_colony(scenario=scenario, founders=250, size=1600)).selected
        == truth
    )


def test_the_papers_procedure_finds_rings_inside_the_top_hat(large):
    result = fit_movie(large, method="paper", resamples=10, ring_width=35, rings=4)
    assert result.kernel["weight"][1] > 0.002
    assert result.kernel["weight"][3] == 0
    assert "three non-events" in result.methods()


def test_the_true_link_predicts_best(default):
    table = default.tables["comparison"].set_index(["link", "features"])["behind"]
    assert table["additive", "selected"] < 3
    assert table["additive", "none"] > table["multiplicative", "selected"] > 5


def test_shares_add_up_to_the_hazard_and_predictions_to_the_events(default, large):
    rows = default.tables["rows"]
    shares = rows.filter(like="share:").sum(axis=1).clip(lower=0)
    np.testing.assert_allclose(shares, rows["hazard"], atol=1e-6)
    assert rows["chance"].sum() == pytest.approx(default.summary["events"], rel=0.01)
    hazard, cell = default.get_detection_values(0, "hazard"), int(rows["cell"].iloc[5000])
    own = hazard[large.cell == cell]
    np.testing.assert_array_equal(default.explain(0, cell)["hazard"], own[~np.isnan(own)])


def test_rate_curves_hold_jeffreys_intervals(default):

    bins = default.tables["rates"].query("feature == 'density'")
    low, high = proportion_confint(bins["events"], bins["rows"], 0.1, "jeffreys")
    np.testing.assert_allclose(bins[["low90", "high90"]].T, -np.log1p(-np.array([low, high])))
    assert bins["rows"].sum() == default.summary["at_risk"]
    assert {"speed", "mother-state"} < set(default.tables["rates"]["feature"])


def test_residuals_show_a_hot_spot_that_the_model_lacks():
    def compute_rate(cells):
        return np.where(np.linalg.norm(cells.positions - 550, axis=1) < 150, 0.1, 0.01)

    settings = cf.ColonySettings(founders=400, size=1100, frame_interval=1, duration=30)
    movie = cf.simulate_colony(settings, rate=compute_rate)
    residual = fit_movie(
        movie, features=("time",), selection=False, **NO_HIDDEN_CAUSES
    ).get_detection_values(0, "residual")
    distance = np.linalg.norm(movie.positions - 550, axis=1)
    assert np.nanmean(residual[distance < 100]) > 2 > 0 > np.nanmean(residual[distance > 400])


def test_sisters_reveal_a_hidden_factor(default):
    assert default.summary["sister_p"] > 0.01
    hidden = fit_movie(
        simulate_small_colony(scenario="constant", hidden_factor=1.2, founders=400, size=2000),
        **NO_HIDDEN_CAUSES,
    )
    assert hidden.summary["sister_p"] < 0.01
    second = hidden.tables["sisters"].iloc[1]
    assert second["observed"] > 1.5 * second["expected"]


@pytest.mark.parametrize("induction", [0, 0.004])
@pytest.mark.slow
def test_induction_is_told_from_inheritance(induction):
    def compute_rate(cells):
        changed = KDTree(cells.positions[cells.state > 0])
        return 0.01 + induction * changed.query_ball_point(cells.positions, 70, return_length=True)

    settings = cf.ColonySettings(
        founders=500, size=2800, diffusion=25, frame_interval=1, duration=60, hidden_factor=1.2
    )
    result = fit_movie(
        cf.simulate_colony(settings, rate=compute_rate), features=("time", "state-neighbours")
    )
    assert ("state-neighbours" in result.selected) == bool(induction)
    assert result.summary["lineage_sd"] > 0.7
    assert any("share an ancestor" in line for line in result.sentences()) != bool(induction)


def test_sisters_that_divide_independently_do_so_as_often_as_expected():
    pairs = fit_movie(simulate_small_colony(), event="division", features=("age",)).tables[
        "sisters"
    ]
    np.testing.assert_allclose(pairs["observed"], pairs["expected"], rtol=0.1)


def test_incidence_from_a_state_that_recurs_is_by_time_in_it():
    cells = [(k, None, 0, ("b" * (1 + k % 3) + "aaaa") * 3 + "b", 50 * k) for k in range(1, 13)]
    settings = cf.HazardSettings(state="state", from_state="a", to_state="b", border=0)
    table = build_incidence_table(
        [build_risk_table(build_movie(*cells), settings).fates.assign(group="all")]
    )
    assert set(table["clock"]) == {"time in the state"}
    assert table["incidence"].tolist() == [0, 0, 0, 1]


def test_competing_fates_and_their_incidence_match_constant_rates():
    movie = simulate_small_colony(
        scenario="constant", strength=2, death_rate=0.01, founders=600, duration=30
    )
    ending = movie.cells["ending"].replace("unknown", "died")
    movie = replace(movie, cells=movie.cells.assign(ending=ending))
    result = fit_movie(movie, features=("position",), competing=True, border=0)
    rates = result.tables["fates"].query("feature == 'baseline'").set_index("fate")["weight"]
    assert rates.to_dict() == pytest.approx({"1": 0.02, "death": 0.01}, rel=0.15)
    last = result.tables["incidence"].groupby("fate")["incidence"].last()
    expected = {"1": 2 / 3 * -np.expm1(-0.9), "death": 1 / 3 * -np.expm1(-0.9)}
    assert last.to_dict() == pytest.approx(expected, rel=0.15)


def test_results_do_not_depend_on_threads_or_row_order():
    table = cf.track_table(simulate_small_colony())
    first = fit_movie(cf.movies_from_table(table), cf.Runner(threads=1))
    second = fit_movie(
        cf.movies_from_table(table.sample(frac=1, random_state=0)), cf.Runner(threads=4)
    )
    for name in ("coefficients", "kernel", "validation"):
        pd.testing.assert_frame_equal(first.tables[name], second.tables[name], check_exact=True)


def test_a_fit_can_be_cancelled():
    stop = threading.Event()
    runner = cf.Runner(lambda label, _: stop.set() if label == "Resampling" else None, stop)
    with pytest.raises(cf.Cancelled):
        fit_movie(simulate_small_colony(), runner)


def test_every_figure_and_sentence_comes_out(default):
    figures = cf.figures_of(default)
    assert {"Interaction kernel", "Regularisation path", "Sisters"} < set(figures)
    assert all(render_figure(drawing).startswith(b"<?xml") for drawing in figures.values())
    assert default.sentences()[0].startswith("The rate of onsets rises")
    assert any(line.startswith("Each neighbour within") for line in default.sentences())
    assert "association" in default.methods()


def test_a_selected_kernel_whose_interval_spans_zero_is_pointed_out(default):
    suspects = replace(
        default, tables={**default.tables, "coefficients": default.coefficients.assign(low=-1.0)}
    )
    warning = "Selected, but with an interval that includes no effect: density."
    assert warning in suspects.sentences()
    assert warning not in default.sentences()


@pytest.mark.parametrize("link", ["additive", "multiplicative"])
def test_a_group_without_events_is_not_estimable(link):
    movie = simulate_small_colony()
    quiet = (compute_onset_oracle(movie) < 1) & (np.arange(len(movie.frame)) % 5000 == 0)
    kind = np.where(quiet, "quiet", np.where(movie.cell % 2, "odd", "even"))
    movie = with_measurements(movie, kind=kind, flag=quiet * 1)
    table = index_coefficients(fit_movie(movie, **PLAIN, features=("kind", "flag"), link=link))
    assert table["weight"][["kind=quiet", "flag"]].isna().all()
    assert table["low"]["kind=odd"] < table["high"]["kind=odd"]


def compute_onset_oracle(movie):
    state = movie.measurements["state"].to_numpy()
    soon = np.zeros(len(state))
    np.maximum.at(soon, movie.previous[movie.previous >= 0], state[movie.previous >= 0])
    return soon + np.random.default_rng(0).random(len(soon)) / 2


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"state": "stat"}, "no column 'stat'. Choose from: state"),
        ({"state": None}, "has no states"),
        ({"state": "noise"}, "measurement and not a state"),
        ({"state": "one"}, "no events of the kind '0 → 1'"),
        ({"to_state": "2", "from_state": "0"}, "no events.*The states are 0, 1"),
        ({"features": ("one",)}, "'one' is the same in every row"),
        ({"features": ("time", "twice")}, "'twice' is collinear with 'time'"),
        ({"features": ("oracle",), "link": "multiplicative"}, "did not converge"),
        ({"features": ("oracle",)}, "did not converge"),
        ({"field": (100, 100)}, "outside the field"),
        ({"rings": 0}, "'rings' cannot be 0"),
        ({"per_frame_baseline": True, "link": "additive"}, "needs the multiplicative link"),
    ],
)
def test_bad_input_gets_a_plain_message(settings, message):
    movie = simulate_small_colony()
    noise = np.random.default_rng(0).random(len(movie.frame))
    movie = with_measurements(
        movie, one=1, twice=2 * movie.time + 1, noise=noise, oracle=compute_onset_oracle(movie)
    )
    with pytest.raises(cf.CellfateError, match=message):
        fit_movie(movie, **settings)


def test_too_few_events_and_mixed_units_are_refused():
    with pytest.raises(cf.CellfateError, match=r"too few events \(1\)"):
        fit_movie(build_movie((1, None, 0, "0001", 0), (2, None, 0, "0000", 1)), border=0)
    with pytest.raises(cf.CellfateError, match="different units"):
        fit_movie(
            [
                simulate_small_colony(),
                replace(simulate_small_colony(seed=1), calibration=cf.Calibration()),
            ]
        )


@pytest.mark.parametrize("features", ["age,mother-state,sister-state", "mother-state,age"])
def test_founders_get_one_weight_however_many_features_lack_their_relatives(features):
    result = fit_movie(
        simulate_small_colony(), event="division", features=features.split(","), selection=False
    )
    names = list(index_coefficients(result).index)
    assert "age-unknown=yes" in names and "mother-state=1" in names
    assert not any(name.endswith(NO_RELATIVE) for name in names)


def test_a_misspelt_smooth_feature_is_refused():
    with pytest.raises(cf.CellfateError, match="'tiem' is to be smooth"):
        fit_movie(simulate_small_colony(), smooth=("tiem",))
