from dataclasses import replace

import numpy as np
import pytest
from analysis.examples import MARKER, build_result_stub, render_colony
from states.lineages import build_lineage

from napari_cellfate.analysis.model import Analysis
from napari_cellfate.common.errors import CellfateError
from napari_cellfate.states.corrections import Correction
from napari_cellfate.states.settings import StateSettings


@pytest.fixture(scope="module")
def called():
    return Analysis().with_movies([render_colony(0), render_colony(1)]).with_states(MARKER)


def test_a_result_is_out_of_date_until_a_change_is_taken_back(called):
    fitted = called.with_result(build_result_stub(called))
    cell = called.movies[1].cells["id"][0]
    assert fitted.is_current("hazard") and not fitted.is_current("blocks")
    for changed in (
        fitted.with_correction(1, Correction("set onset", cell, 1, "on")),
        fitted.with_correction(1, Correction("exclude", cell)),
        fitted.with_states(MARKER.replace(threshold=80)),
        fitted.with_drift_subtracted(0),
        fitted.without_movie(0),
        fitted.with_source(0, replace(fitted.entries[0].source, condition="drug")),
    ):
        assert not changed.is_current("hazard")
    corrected = fitted.with_correction(1, Correction("exclude", cell))
    assert corrected.with_corrections(1, []).is_current("hazard")


def test_corrections_outlive_a_new_threshold_and_nothing_is_measured_twice(called):
    cell = called.movies[0].cells["id"][0]
    corrected = called.with_correction(0, Correction("set onset", cell, 1, "on"))
    entry = corrected.with_states(MARKER.replace(threshold=70)).entries[0]
    assert entry.movie.states.codes[:3].tolist() == [0, 1, 1]
    assert entry.calling.movie.states.codes[:3].tolist() == [0, 0, 0]
    assert entry.source is called.entries[0].source
    assert entry.calling.marker is called.entries[0].calling.marker


def test_another_movie_is_called_like_the_others(called):
    again = called.with_movies([render_colony(1)])
    assert np.array_equal(again.movies[2].states.codes, called.movies[1].states.codes)
    assert called.without_movie(0).without_movie(0).state_settings == StateSettings()


def test_other_masks_are_measured_anew(called):
    source = called.entries[0].source
    swapped = replace(source.masks, data=source.masks.data[..., ::-1])
    before, after = (
        analysis.movies[0].get_measurement("marker (mean)")
        for analysis in (called, called.with_source(0, replace(source, masks=swapped)))
    )
    assert after.mean() < 0.8 * before.mean()


def test_an_onset_needs_its_state(called):
    with pytest.raises(CellfateError, match="Choose from: off, on"):
        called.with_correction(0, Correction("set onset", 1, 1, "G2"))


def test_a_changed_measurement_changes_the_fingerprint():
    movie = build_lineage(a="__^^")
    doubled = replace(movie, measurements=movie.measurements.assign(m=lambda table: 2 * table["m"]))
    assert replace(movie).fingerprint == movie.fingerprint != doubled.fingerprint
