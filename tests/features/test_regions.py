from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st

import napari_cellfate as cf
from napari_cellfate.cli import main
from napari_cellfate.hazard.risk.table import build_risk_table
from napari_cellfate.movie.calibration import Stack


def draw_ball(shape, centre, radius, spacing=1.0):
    return (
        np.linalg.norm(np.moveaxis(np.indices(shape), 0, -1) * spacing - centre, axis=-1) <= radius
    )


def build_movie(points, frame_count=1):
    table = pd.DataFrame(np.tile(points, (frame_count, 1)), columns=list("zyx"[-len(points[0]) :]))
    table["frame"], table["track_id"] = np.divmod(table.index, len(points))
    return cf.movie_from_tracks(table)


def compute_feature(movie, name):
    return cf.compute_features(movie, cf.FeatureSettings(features=(name,)))[name].to_numpy()


@given(st.integers(0, 1000), st.sampled_from([(0.5, 0.5), (2.0, 0.5, 0.5)]))
def test_the_distance_to_a_ball_is_signed_and_calibrated(seed, spacing):
    shape = (np.array([30, 30, 30]) / spacing[-1] if len(spacing) == 2 else 30 / np.array(spacing))[
        : len(spacing)
    ].astype(int)
    pixels = np.random.default_rng(seed).uniform(0, shape - 1, (30, len(shape)))
    mask = draw_ball(shape, 14, 8, spacing)
    early = cf.recalibrated(cf.with_region(build_movie(pixels), "wound", mask), spacing)
    late = cf.with_region(cf.recalibrated(build_movie(pixels), spacing), "wound", mask)
    expected = np.linalg.norm(late.positions - 14, axis=1) - 8
    clear = np.abs(expected) > max(spacing)
    for movie in (early, late):
        np.testing.assert_allclose(
            compute_feature(movie, "distance:wound"), expected, atol=max(spacing)
        )
        np.testing.assert_array_equal(
            compute_feature(movie, "inside:WOUND")[clear], expected[clear] < 0
        )


@pytest.mark.parametrize(
    ("widths", "expected"),
    [
        ([0, 0, 4, 0, 0], [5.5] * 5),
        ([0, 4, 3, 2, 0], [np.nan, 5.5, 6.5, 7.5, np.nan]),
        ([0, 4, 0, 2, 0], [np.nan, 5.5, 5.5, 7.5, 7.5]),
    ],
)
def test_a_region_in_time_whose_image_border_is_no_edge(widths, expected):
    masks = np.array([np.tile(np.arange(12) < width, (12, 1)) for width in widths])
    movie = cf.with_region(build_movie([[1.0, 9.0]], 5), "wound", masks)
    np.testing.assert_allclose(compute_feature(movie, "distance:wound"), expected)


def test_a_smaller_mask_covers_the_image():
    movie = replace(build_movie([[10.0, 30.0]]), image=Stack(np.zeros((1, 1, 40, 40)), ("a",)))
    movie = cf.with_region(movie, "left", np.tile(np.arange(10) < 5, (10, 1)))
    np.testing.assert_allclose(compute_feature(movie, "distance:left"), 10.5, atol=0.2)


@pytest.mark.parametrize(
    ("name", "mask", "message"),
    [
        ("wound", np.zeros((40, 40), int), "is empty"),
        ("wound", np.ones((3, 40, 40), int), "has 3 frames"),
        ("wound", np.ones((8, 8), int), "lie outside the image"),
        ("a,b", np.ones((40, 40), int), "without ','"),
    ],
)
def test_unusable_regions_are_refused(name, mask, message):
    with pytest.raises(cf.CellfateError, match=message):
        cf.with_region(build_movie([[20.0, 30.0]], 5), name, mask)


@pytest.fixture(scope="module")
def well():
    """A lattice of cells that fills a round well of radius 90."""
    lattice = np.argwhere(draw_ball((50, 50), 100, 90, 4.0)) * 4.0
    return build_movie(lattice + np.random.default_rng(0).uniform(-1.5, 1.5, lattice.shape), 2)


def test_an_outline_removes_the_false_drop_in_density_at_the_wall(well):
    settings = cf.HazardSettings(event="division", features=("density",), ring_width=10, rings=4)
    outlined = cf.with_region(well, "well", draw_ball((201, 201), 100, 90.5), "outline")
    radius = np.linalg.norm(well.positions - 100, axis=1)
    np.testing.assert_allclose(compute_feature(outlined, "border-distance"), 90.5 - radius, atol=1)
    ratios = []
    for movie in (well, outlined):
        table = build_risk_table(movie, settings)
        counts = table.variables["density"].values.sum(axis=1)
        ratios.append(
            counts[radius[table.rows["detection"]] > 70].mean() / (np.pi * 40**2 / 16 - 1)
        )
    assert ratios[0] < 0.9
    assert ratios[1] == pytest.approx(1, abs=0.02)


def test_excluded_cells_are_still_neighbours(well):
    settings = cf.HazardSettings(event="division", features=("density",), ring_width=10, border=0)
    excluded = cf.with_region(well, "fold", draw_ball((201, 201), 100, 30), "exclude")
    before, after = (build_risk_table(movie, settings) for movie in (well, excluded))
    kept = before.rows["detection"].isin(after.rows["detection"]).to_numpy()
    radius = np.linalg.norm(well.positions[before.rows["detection"]] - 100, axis=1)
    assert radius[~kept].max() < 31 and radius[kept].min() > 29
    np.testing.assert_array_equal(
        before.variables["density"].values[kept], after.variables["density"].values
    )
    assert dict(after.metadata.left_out)["inside the region fold"] == (~kept).sum()
    assert excluded.fingerprint != well.fingerprint


@pytest.mark.slow
def test_the_command_recovers_a_gradient_from_a_mask_file(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    slope = -0.01
    for seed in (0, 1):
        settings = cf.ColonySettings(
            founders=400, size=600, duration=24, frame_interval=1, cycle=100, seed=seed
        )
        movie = cf.simulate_colony(
            settings,
            rate=lambda cells: (
                0.1 * np.exp(slope * (np.linalg.norm(cells.positions - 300, axis=1) - 100))
            ),
        )
        cf.write_table(cf.track_table(movie), f"{seed}.csv")
    tifffile.imwrite("wound.tif", 255 * draw_ball((300, 300), 300, 100, 2.0).astype(np.uint8))
    command = [
        "hazard",
        "0.csv",
        "1.csv",
        "--state",
        "state",
        "--link",
        "multiplicative",
        "--out",
        "fit",
    ]
    assert main([*command, "--region", "wound.tif"]) == 2
    assert "has no pixel size" in capsys.readouterr().err
    assert (
        main([*command, "--region", "wound.tif", "--pixel-size", "2", "--random-effects", "none"])
        == 0
    )
    (row,) = pd.read_csv("fit/coefficients.csv").query("feature == 'distance:wound'").itertuples()
    assert row.weight == pytest.approx(slope, rel=0.15)
    assert "per µm" in row.unit
