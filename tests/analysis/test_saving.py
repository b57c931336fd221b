import errno
import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
import tifffile
from analysis.examples import MARKER, build_result_stub, render_colony
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from states.lineages import build_lineage, format_states

from napari_cellfate.analysis.archive import writer as saving
from napari_cellfate.analysis.archive.reader import (
    RESULTS,
    get_result_type,
    open_analysis,
    read_archive_metadata,
)
from napari_cellfate.analysis.archive.writer import save_analysis
from napari_cellfate.analysis.model import Analysis
from napari_cellfate.circuits.graph.build import circuit_from_tables
from napari_cellfate.common.atomic_write import OutputExistsError
from napari_cellfate.common.errors import CellfateError
from napari_cellfate.io.images.stacks import read_stack
from napari_cellfate.io.read import read_movie
from napari_cellfate.movie.calibration import Calibration
from napari_cellfate.states.corrections import Correction
from napari_cellfate.states.settings import StateSettings


@pytest.fixture(scope="module")
def analysis():
    movie = replace(render_colony(), condition="drug", replicate="2", treatment_time=3.5)
    called = Analysis().with_movies([movie]).with_states(MARKER).with_drift_subtracted(0)
    corrected = called.with_correction(0, Correction("set onset", movie.cells["id"][0], 1, "on"))
    cells = pd.DataFrame({"id": ["a", "b"], "x": [0.0, 1.0]})
    circuit = circuit_from_tables(cells, pd.DataFrame({"source": ["a"], "target": ["b"]}))
    return corrected.with_circuit(circuit).with_result(build_result_stub(corrected))


@pytest.fixture
def saved(analysis, tmp_path):
    save_analysis(analysis, tmp_path / "a.cellfate", view={"frame": 4})
    return tmp_path / "a.cellfate"


def assert_same(one, other):
    assert one.state_settings == other.state_settings
    for a, b in zip(one.entries, other.entries, strict=True):
        assert (a.corrections, a.calling.settings) == (b.corrections, b.calling.settings)
        for field in ("name", "calibration", "notes", "fingerprint", "condition"):
            assert getattr(a.movie, field) == getattr(b.movie, field)
        for table in ("detections", "measurements", "cells"):
            first, second = getattr(a.movie, table), getattr(b.movie, table)
            pd.testing.assert_frame_equal(first, second, check_dtype=False, check_column_type=False)
        assert np.array_equal(a.movie.merges, b.movie.merges)


def test_all_is_as_it_was(analysis, saved):
    opened = open_analysis(saved)
    assert_same(analysis, opened)
    assert opened.is_current("hazard")
    before, after = analysis.results["hazard"], opened.results["hazard"]
    assert (type(after), after.settings, after.summary) == (
        type(before),
        before.settings,
        {"events": 3},
    )
    assert after.tables["coefficients"].equals(before.tables["coefficients"])
    assert opened.circuit.fingerprint == analysis.circuit.fingerprint
    for stack in ("image", "masks"):
        assert_array_equal(*(getattr(a.movies[0], stack).data for a in (analysis, opened)))
    assert read_archive_metadata(saved)["view"] == {"frame": 4}
    assert {Path(name).suffix for name in ZipFile(saved).namelist()} == {
        ".json",
        ".parquet",
        ".tif",
    }


@settings(max_examples=10)
@given(
    st.lists(st.text("_^?", min_size=1, max_size=5), min_size=4, max_size=4),
    st.sampled_from([{}, {"marker": "m"}, {"column": "text", "min_duration": 2}]),
    st.sampled_from([Calibration(), Calibration("µm", (0.1, 0.3), 1 / 3)]),
)
def test_any_lineage_comes_back(tmp_path, readings, states, calibration):
    movie = build_lineage(**dict(zip(["a", "aa", "ab", "ac"], readings, strict=True)), b="_^^")
    movie = replace(movie, calibration=calibration)
    movie = movie if states else replace(movie, measurements=movie.measurements[[]])
    made = Analysis().with_movies([movie]).with_states(StateSettings(**states))
    made = made.with_correction(0, Correction("exclude", "ab"))
    save_analysis(made, tmp_path / "a.cellfate", overwrite=True)
    assert_same(made, open_analysis(tmp_path / "a.cellfate"))


@pytest.mark.parametrize(
    "name", ["formats/trackmate-xml/*_with_fusions*", "formats/ctc/*", "btrack/*.h5", "fucci/*.csv"]
)
def test_real_files_come_back(data, tmp_path, name):
    made = Analysis().with_movies([read_movie(max(data.glob(name), key=Path.is_dir))])
    save_analysis(made, tmp_path / "a.cellfate")
    opened = open_analysis(tmp_path / "a.cellfate")
    assert_same(made, opened)
    assert (opened.movies[0].masks is None) == (made.movies[0].masks is None)


def test_images_are_found_after_the_folder_moves_and_missed_clearly(tmp_path):
    movie, project = render_colony(), tmp_path / "project"
    (project / "raw").mkdir(parents=True)
    tifffile.imwrite(project / "raw/cells.tif", np.asarray(movie.image.data).swapaxes(0, 1))
    image = replace(read_stack(project / "raw/cells.tif", axes="CTYX"), channels=("a", "marker"))
    made = Analysis().with_movies([replace(movie, image=image, masks=None)]).with_states(MARKER)
    with pytest.raises(CellfateError, match="would replace the input"):
        save_analysis(made, image.path, overwrite=True)
    save_analysis(made, project / "a.cellfate")
    assert (
        read_archive_metadata(project / "a.cellfate")["movies"][0]["image"]["path"]
        == "raw/cells.tif"
    )
    moved = Path(shutil.move(project, tmp_path / "moved"))
    assert_array_equal(open_analysis(moved / "a.cellfate").movies[0].image.data, movie.image.data)

    (moved / "raw").rename(moved / "away")
    without = open_analysis(moved / "a.cellfate")
    assert "cells.tif" in without.movies[0].notes[-1]
    assert without.movies[0].fingerprint == made.movies[0].fingerprint
    save_analysis(without, moved / "a.cellfate", overwrite=True)
    (moved / "away").rename(moved / "raw")
    again = open_analysis(moved / "a.cellfate").movies[0]
    assert_array_equal(again.image.data, movie.image.data)
    assert again.notes == movie.notes


def test_a_circuit_s_files_stay_protected_after_reopening(analysis, tmp_path):
    (cells := tmp_path / "cells.csv").write_text("id")
    circuit = replace(analysis.circuit, files=(cells,))
    save_analysis(Analysis(circuit=circuit), tmp_path / "a.cellfate")
    with pytest.raises(CellfateError, match="would replace the input"):
        save_analysis(open_analysis(tmp_path / "a.cellfate"), cells, overwrite=True)


def test_nothing_is_overwritten_unasked(saved):
    with pytest.raises(OutputExistsError):
        save_analysis(Analysis(), saved)
    assert open_analysis(saved).entries


def test_a_full_disk_leaves_the_previous_save_whole(analysis, saved, monkeypatch):
    def write_to_full_disk(table, file):
        file.write(b"PAR1")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    before = saved.read_bytes()
    monkeypatch.setattr(saving, "write_parquet", write_to_full_disk)
    with pytest.raises(CellfateError, match="No space left"):
        save_analysis(analysis, saved, overwrite=True)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


KILLED_SAVE_SCRIPT = """
import os, sys
from napari_cellfate.analysis.archive.reader import open_analysis
from napari_cellfate.analysis.archive.writer import save_analysis
from napari_cellfate.common.runner import Runner
analysis = open_analysis(sys.argv[1]).with_corrections(0, [])
exit_halfway = lambda label, done: done > 0.5 and os._exit(9)
save_analysis(analysis, sys.argv[1], overwrite=True, runner=Runner(exit_halfway))
"""


def test_a_killed_save_leaves_the_previous_one_whole(saved):
    before = saved.read_bytes()
    assert (
        subprocess.run([sys.executable, "-c", KILLED_SAVE_SCRIPT, saved], check=False).returncode
        == 9
    )
    assert saved.read_bytes() == before


def rewrite_member(path, member, change):
    with ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, change(content) if name == member else content)
    return path


def test_a_newer_format_is_refused_with_the_remedy(saved):
    rewrite_member(
        saved, "analysis.json", lambda text: json.dumps({**json.loads(text), "version": 3})
    )
    with pytest.raises(CellfateError, match=r"a\.cellfate.*format 3.*Update napari-cellfate"):
        open_analysis(saved)


def test_a_damaged_file_is_named(analysis, saved):
    cells = analysis.movies[0].cells.assign(mother=10**6).to_parquet()
    with pytest.raises(CellfateError, match="cells do not fit"):
        open_analysis(rewrite_member(saved, "movies/0/cells.parquet", lambda _: cells))
    saved.write_bytes(saved.read_bytes()[:-500])
    with pytest.raises(CellfateError, match=r"a\.cellfate is damaged"):
        open_analysis(saved)
    with pytest.raises(CellfateError, match="cannot be opened"):
        open_analysis(saved.with_name("absent.cellfate"))


def test_a_file_in_format_1_still_opens():
    """The file was saved by the first release, and must never be written anew."""
    opened = open_analysis(Path(__file__).with_name("version1.cellfate"))
    (entry,) = opened.entries
    assert opened.state_settings == StateSettings(marker="m", threshold=50)
    assert entry.corrections == (Correction("set onset", "b", 4, "on"),)
    assert format_states(entry.movie) == {"a": "__^^", "aa": "^^^", "ab": "^?^", "b": "____^^^"}
    assert entry.movie.calibration == Calibration("µm", (0.5, 0.5), 0.25)
    assert entry.movie.image.read_frame(6).tolist() == [[24, 25], [26, 27]]
    assert opened.results["hazard"].settings.seed == 7
    assert opened.is_current("hazard")


@pytest.mark.parametrize("kind", RESULTS)
def test_each_kind_of_result_can_be_opened(kind):
    assert get_result_type(kind).kind == kind
