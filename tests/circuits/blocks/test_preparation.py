"""The choices of geometry, layout, weights, propensities and sides."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist
from scipy.spatial.transform import Rotation

from napari_cellfate.circuits.blocks.fit import fit_blocks
from napari_cellfate.circuits.blocks.gamma_poisson import estimate_links_per_count
from napari_cellfate.circuits.blocks.preparation.geometry import (
    estimate_geometry,
    reflect_positions,
)
from napari_cellfate.circuits.blocks.settings import BlockSettings
from napari_cellfate.circuits.graph.build import circuit_from_tables
from napari_cellfate.circuits.graph.settings import CircuitSettings
from napari_cellfate.common.errors import CellfateError
from napari_cellfate.simulate.connectomes import (
    simulate_columns,
    simulate_two_sides,
    simulate_uneven_degrees,
)

QUICK = BlockSettings(chains=2, iterations=48)
BLOCKS = np.array([[0.3, 0.03, 0.1], [0.03, 0.3, 0.03], [0.2, 0.1, 0.03]])


def with_columns(circuit, **columns):
    return replace(circuit, cells=circuit.cells.assign(**columns))


@pytest.fixture(scope="module")
def columns():
    return simulate_columns(6, 14)


@pytest.fixture(scope="module")
def tilted(columns):
    """The columns in a rotated volume with anisotropic voxels."""
    voxels = columns.positions @ Rotation.random(rng=1).as_matrix() * [10, 1, 1]
    return with_columns(columns, **dict(zip("zyx", voxels.T, strict=True)))


def test_the_metric_recovers_in_plane_distances(columns, tilted):
    metric = estimate_geometry(
        tilted, tilted.positions, columns.cells["known_type"].to_numpy()
    ).governing
    learnt, true = pdist(tilted.positions @ metric), pdist(columns.cells[["x", "y"]])
    assert metric.shape == (3, 2) and np.corrcoef(learnt, true)[0, 1] > 0.98


@pytest.mark.slow
def test_a_tilted_volume_is_typed_like_its_plane(tilted):
    result = fit_blocks(tilted, QUICK)
    assert result.summary["ari"] > 0.95
    assert (result.summary["governing_directions"], result.summary["marking_directions"]) == (2, 1)


@pytest.mark.slow
def test_positions_that_predict_nothing_give_way_to_a_layout(columns):
    x, y, z = np.random.default_rng(0).random((3, len(columns)))
    result = fit_blocks(with_columns(columns, x=x, y=y, z=z), QUICK)
    assert "the positions do not predict links" in " ".join(result.sentences())
    assert result.summary["layout_axes"] and result.summary["ari"] > 0.9


@pytest.mark.parametrize("blocks", [BLOCKS, np.array([[0.15]])])
@pytest.mark.slow
def test_log_normal_degrees_split_no_type(blocks):
    circuit = simulate_uneven_degrees(300, blocks, 0.7)
    summary = fit_blocks(circuit, QUICK).summary
    assert (summary["types"], summary["layout_axes"]) == (len(blocks), 0) and summary["ari"] > 0.95
    assert fit_blocks(circuit, QUICK.replace(propensities=False, layout=False)).summary["ari"] < 0.7


@pytest.mark.parametrize("is_informative", [True, False])
def test_weights_are_used_only_where_they_separate_types(is_informative):
    rng, known = np.random.default_rng(0), np.arange(120) % 2
    is_same = known == known[:, None]
    linked = rng.random(is_same.shape) < (0.3 if is_informative else np.where(is_same, 0.4, 0.1))
    weights = rng.lognormal(1.5 * is_same * is_informative, 0.5 if is_informative else 1.2)
    cells = pd.DataFrame({"id": range(120), "known": known})
    circuit = circuit_from_tables(
        cells, pd.DataFrame(linked * weights), CircuitSettings(truth="known")
    )
    summary = fit_blocks(circuit, QUICK.replace(layout=False, holdout=0.1)).summary
    assert summary["ari"] == 1 and bool(summary["weight_powers"][0]) == is_informative


def test_links_per_count_inverts_a_compound_poisson_model():
    rng = np.random.default_rng(0)
    means = rng.gamma(0.5, 2, 200_000)
    counts = 4.0 * rng.poisson(means / 4)
    factor = estimate_links_per_count(counts[counts > 0], means[counts > 0])
    assert factor == pytest.approx(1 / 4, rel=0.03)


def test_mirror_image_cells_share_a_type():
    circuit, settings = simulate_two_sides(300, 5), QUICK.replace(layout=False)
    assert fit_blocks(circuit, settings.replace(side="side")).summary["ari"] > 0.95
    assert fit_blocks(circuit, settings).summary["ari"] < 0.75
    with pytest.raises(CellfateError, match="needs both left and right"):
        fit_blocks(circuit, settings.replace(side="known_type"))


def test_positions_are_reflected_only_across_a_separating_plane():
    left, sides = np.random.default_rng(0).uniform(-5, -1, (40, 3)), np.repeat([0, 1], 40)
    positions = np.r_[left, left * [1, -1, 1]]
    np.testing.assert_allclose(reflect_positions(positions, sides), np.r_[left, left])
    assert reflect_positions(positions, np.arange(80) % 2) is positions
