import errno
import os
import re
import subprocess
import sys
import threading
from contextlib import contextmanager
from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from colonies import simulate_small_colony
from distributed import Client, LocalCluster

import napari_cellfate as cf
from napari_cellfate.io.sources import Source

SETTINGS = cf.HazardSettings(state="state")


@pytest.fixture
def directory(tmp_path):
    for seed in range(5):
        cf.write_tracks(
            simulate_small_colony(seed=seed, founders=60, size=800), tmp_path / f"plate/m{seed}.csv"
        )
    return tmp_path / "plate"


def assert_results_equal(first, second):
    for name in ("coefficients", "kernel", "rates"):
        pd.testing.assert_frame_equal(first.tables[name], second.tables[name], check_exact=True)


def test_a_plate_gives_what_its_movies_give_in_memory(directory):
    sources = cf.find_sources(directory)
    movies = [movie for source in sources for movie in source.read()]
    plate, held = cf.fit_plate(sources, SETTINGS), cf.fit_hazard(movies, SETTINGS)
    assert_results_equal(plate, held)
    assert plate.fingerprint == held.fingerprint
    assert plate.selected == ["density"]


@pytest.mark.slow
def test_a_bad_movie_is_named_and_stops_the_run_unless_skipped(directory):
    (directory / "m1.csv").write_text("frame,track_id,x,y,state\n0,1,0,0,0\n0,1,5,5,0\n")
    sources = cf.find_sources(directory)
    with pytest.raises(cf.CellfateError, match=r"movie m1 cannot be used.*duplicate.*--skip-bad"):
        cf.fit_plate(sources, SETTINGS)
    result = cf.fit_plate(sources, SETTINGS, skip_bad=True)
    assert result.summary["movies"] == ["m0", "m2", "m3", "m4"]
    assert "duplicate detections" in cf.report_html(result)


def test_a_plate_reports_the_notes_of_its_movies(directory, monkeypatch):
    read = Source.read
    monkeypatch.setattr(
        Source,
        "read",
        lambda *args: [replace(m, notes=("A row was dropped.",)) for m in read(*args)],
    )
    result = cf.fit_plate(cf.find_sources(directory)[:2], SETTINGS.replace(selection=False))
    assert any(re.fullmatch("m0.*m1: A row was dropped.", line) for line in result.sentences())


def test_a_full_disk_does_not_make_a_movie_bad(directory, monkeypatch):
    def fail_to_store(table, path):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("napari_cellfate.hazard.risk.storage.save_risk_table", fail_to_store)
    with pytest.raises(cf.CellfateError, match=r"^Could not save.*No space left"):
        cf.fit_plate(cf.find_sources(directory), SETTINGS, skip_bad=True)


@pytest.mark.slow
def test_an_interrupted_run_resumes_but_rereads_what_changed(directory, tmp_path, monkeypatch):
    sources, settings = cf.find_sources(directory), SETTINGS.replace(ring_width=20)
    stop, work = threading.Event(), tmp_path / "work"
    runner = cf.Runner(lambda _, done: stop.set() if done >= 0.6 else None, stop, threads=1)
    with pytest.raises(cf.Cancelled):
        cf.fit_plate(sources, settings, work=work, runner=runner)
    cf.write_tracks(
        simulate_small_colony(seed=9, founders=60, size=800), directory / "m0.csv", overwrite=True
    )
    whole, read, original = cf.fit_plate(sources, settings), [], Source.read
    monkeypatch.setattr(Source, "read", lambda s, *a: read.append(s.label) or original(s, *a))
    assert_results_equal(cf.fit_plate(sources, settings, work=work), whole)
    assert sorted(read) == ["m0", "m3", "m4"]


@contextmanager
def start_worker(address):
    command = [sys.executable, "-m", "distributed.cli.dask_worker", address, "--no-nanny"]
    command += ["--nthreads", "1", "--host", "127.0.0.1", "--no-dashboard"]
    with subprocess.Popen(
        command, env=os.environ | {"DASK_LOGGING__DISTRIBUTED": "error"}
    ) as worker:
        try:
            yield worker
        finally:
            worker.kill()


@pytest.fixture(scope="module")
def address():
    """The address of a scheduler on this machine, with one worker in another process."""
    with (
        LocalCluster(0, host="127.0.0.1", dashboard_address=None, processes=True) as scheduler,
        start_worker(scheduler.scheduler_address),
    ):
        yield scheduler.scheduler_address


def wait_for_workers(address, worker_count):
    with Client(address, set_as_default=False) as client:
        client.wait_for_workers(worker_count, timeout=120)


def test_transitions_hidden_causes_and_thresholds_are_the_same_on_a_cluster(address):
    colony = simulate_small_colony(
        founders=80, size=600, duration=24, scenario="constant", strength=4, patches=1.5
    )
    noise = np.random.default_rng(0).normal(0, 5, len(colony.frame))
    marker = 20 + 80 * colony.measurements["state"] + noise
    colony = replace(colony, measurements=colony.measurements.assign(marker=marker))
    states = cf.StateSettings(marker="marker")
    movie = cf.call_states(colony, states)
    settings = cf.HazardSettings(features=("age", "density"), resamples=10, folds=3, border=0)

    def fit_all(runner):
        fits = cf.fit_transitions(movie, settings, runner)
        division = fits.get_fit("off", "division")
        return fits, cf.with_thresholds(division, [movie], states, runner)

    local = fit_all(cf.Runner())
    wait_for_workers(address, 1)
    with cf.cluster(address) as executor:
        spy = Mock(wraps=executor)
        remote = fit_all(cf.Runner(executor=spy))
    assert spy.submit.called and "thresholds" in local[1].tables
    assert local[0].get_fit("off", "on").summary["spatial_sd"] > 0
    for expected, found in zip(local, remote, strict=True):
        assert found.sentences() == expected.sentences()
        for name, table in expected.tables.items():
            pd.testing.assert_frame_equal(found.tables[name], table, check_exact=True)


@pytest.mark.slow
def test_a_cluster_gives_the_same_result_even_if_a_worker_is_killed(directory, address):
    sources = cf.find_sources(directory)
    local = cf.fit_plate(sources, SETTINGS)
    with start_worker(address) as worker, cf.cluster(address) as executor:

        def stop_worker(label, done):
            if label == "Reading the movies" and done > 0:
                worker.kill()

        wait_for_workers(address, 2)
        remote = cf.fit_plate(sources, SETTINGS, runner=cf.Runner(stop_worker, executor=executor))
        assert worker.wait(10) != 0
    assert_results_equal(remote, local)
