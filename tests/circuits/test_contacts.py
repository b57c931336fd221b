from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
import pytest

from napari_cellfate.circuits import contacts
from napari_cellfate.circuits.blocks.fit import fit_blocks
from napari_cellfate.circuits.blocks.settings import BlockSettings
from napari_cellfate.circuits.contacts import contact_circuit, with_types
from napari_cellfate.circuits.graph.circuit import Circuit
from napari_cellfate.circuits.graph.settings import ContactSettings
from napari_cellfate.common.errors import CellfateError
from napari_cellfate.hazard.fit import fit_hazard
from napari_cellfate.hazard.settings import HazardSettings
from napari_cellfate.movie.build import movie_from_tracks
from napari_cellfate.movie.contacts import find_touching_labels
from napari_cellfate.simulate.colony import simulate_colony
from napari_cellfate.simulate.partners import REACH, partner_movie
from napari_cellfate.simulate.settings import ColonySettings

BRIEF = BlockSettings(chains=1, iterations=8)


@pytest.fixture(scope="module")
def movie():
    """1 divides into 2 and 3, and 3 into 6 and 7; 4 has a gap; 5 and 8 arrive late."""
    spans = {
        1: range(3),
        2: range(3, 10),
        3: range(3, 7),
        4: [0, 1, 2, 4, 5, 6, 7],
        5: range(4, 10),
    }
    spans |= {6: range(7, 10), 7: range(7, 10), 8: range(8, 10)}
    table = pd.DataFrame(
        [(f, track) for track, frames in spans.items() for f in frames],
        columns=["frame", "track_id"],
    )
    table[["x", "y"]] = np.random.default_rng(0).uniform(0, 10, (len(table), 2))
    return movie_from_tracks(
        table.assign(parent_id=table["track_id"].map({2: 1, 3: 1, 6: 3, 7: 3}), type="mine")
    )


def test_masks_touch_across_a_face_or_a_thin_line():
    mask = np.array([[1, 2, 0, 3, 0, 0, 4], [0, 0, 5, 0, 0, 0, 0], [0, 0, 0, 0, 0, 0, 6]])
    assert sorted(find_touching_labels(mask).tolist()) == [[1, 2], [2, 3], [4, 6]]


def test_roaming_is_the_spread_of_both_cells_while_together(movie):
    circuit = contact_circuit(movie, ContactSettings(contact_distance=6))
    table, met = movie.detections.set_index(["track_id", "frame"])[["x", "y"]], circuit.copresence
    for i, j, roaming in zip(met.source, met.target, met.roaming, strict=True):
        both = pd.concat([table.loc[int(circuit.ids[k])] for k in (i, j)], axis=1).dropna()
        assert roaming == pytest.approx(np.sqrt(both.var(ddof=0).sum()))


def test_exposure_distance_and_counts_match_brute_force(movie):
    circuit = contact_circuit(
        movie, ContactSettings(first_frame=1, last_frame=6, contact_distance=6)
    )
    assert sorted(circuit.ids) == ["1", "2", "3", "4", "5"]
    table = movie.detections.query("1 <= frame <= 6").set_index(["track_id", "frame"])[["x", "y"]]
    for i, j in combinations(range(5), 2):
        apart = np.hypot(
            *(table.loc[int(circuit.ids[i])] - table.loc[int(circuit.ids[j])]).dropna().to_numpy().T
        )
        ends = np.array([j]), np.array([i])
        assert circuit.get_exposures(*ends) == len(apart)
        assert circuit.relations[0].get_weights(*ends) == (apart <= 6).sum()
        assert not len(apart) or circuit.compute_distances(*ends) == pytest.approx(apart.mean())
    assert Circuit.from_tables(circuit.to_tables()).fingerprint == circuit.fingerprint


def test_later_frames_do_not_inform_the_graph(movie):
    later = movie.detections.assign(x=movie.detections["x"] * np.where(movie.frame > 4, 3, 1))
    one, other = (
        contact_circuit(m, ContactSettings(last_frame=4))
        for m in (movie, replace(movie, detections=later))
    )
    assert one.fingerprint == other.fingerprint


def test_a_large_movie_follows_only_the_nearest_pairs(monkeypatch):
    monkeypatch.setattr(contacts, "FOLLOWED_PAIRS", 0)
    y, x = np.indices((30, 30)).reshape(2, -1)
    grid = movie_from_tracks(pd.DataFrame({"frame": 0, "track_id": range(900), "x": x, "y": y}))
    circuit = contact_circuit(grid, ContactSettings(contact_distance=1.1))
    assert (
        len(circuit.copresence.keys) < 900 * 100 and len(circuit.relations[0].keys) == 2 * 30 * 29
    )


def test_types_are_inherited_and_missing_until_they_are_known(movie):
    result = fit_blocks(
        contact_circuit(movie, ContactSettings(last_frame=5, contact_distance=6)), BRIEF
    )
    table = result.tables["cells"]
    table["type"] = table["id"].astype(int)
    result.summary["types"] = 5
    typed = with_types(with_types(movie, result), result)
    values = typed.get_measurement("type")
    assert (values.isna() == (movie.frame <= 5)).all()
    assert list(typed.measurements) == ["type (file)", "type"]
    by_track = values.groupby(movie.detections["track_id"]).last().dropna().to_dict()
    assert by_track == {
        **{n: f"type {n}" for n in (2, 3, 4, 5)},
        6: "type 3",
        7: "type 3",
        8: "unknown",
    }


def test_refusals(movie):
    with pytest.raises(CellfateError, match="no frame is left"):
        with_types(movie, result := fit_blocks(contact_circuit(movie), BRIEF))
    with pytest.raises(CellfateError, match="not from the contacts of other"):
        with_types(replace(movie, name="other"), result)
    with pytest.raises(CellfateError, match="longer contact distance"):
        contact_circuit(movie, ContactSettings(contact_distance=1e-3))
    with pytest.raises(CellfateError, match="from 0 to 9"):
        contact_circuit(movie, ContactSettings(first_frame=50))


@pytest.mark.parametrize("seed", [7, 8])
def test_cells_that_only_wander_are_of_one_type(seed):
    walkers = ColonySettings(size=400, duration=20, cycle=1e4, diffusion=100, seed=seed)
    circuit = contact_circuit(simulate_colony(walkers))
    assert fit_blocks(circuit, BlockSettings(chains=2, iterations=100)).summary["types"] == 1


def test_hidden_types_are_found_and_then_explain_the_onsets():
    movie = partner_movie()
    circuit = contact_circuit(movie, ContactSettings(last_frame=79), truth="hidden_type")
    result = fit_blocks(circuit, BlockSettings(chains=2, iterations=100))
    assert result.summary["ari"] > 0.7
    signaller = result.tables["type_summary"].query("commonest_known_type == 'C'")["type"].iloc[0]
    settings = HazardSettings(
        state="state", features=("neighbours:type",), ring_width=REACH, rings=1, border=0
    )
    weights = (
        fit_hazard([with_types(movie, result)], settings).tables["kernel"].set_index("feature")
    )
    assert f"type {signaller}" in weights["weight"].idxmax()
    assert weights["weight"].max() == pytest.approx(0.03, rel=0.4)
