import json
import os
import tempfile
import warnings
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from napari_cellfate.common.atomic_write import NameConflictError, OutputExistsError
from napari_cellfate.common.errors import CellfateError, CellfateWarning
from napari_cellfate.common.result import Result
from napari_cellfate.common.work_directory import list_files
from napari_cellfate.io.results import check_result_directory, list_result_files, write_result
from napari_cellfate.io.settings import ReadSettings

RECORD = ".cellfate-results.json"


class ExampleResult(Result):
    exported = ("always", "sometimes")
    sentences = methods = None


def build_result(*names, value=1):
    tables = dict.fromkeys(names, pd.DataFrame({"a": [value]}))
    return ExampleResult(ReadSettings(pixel_size=2), {"p": float("nan")}, tables, "")


def read_tree(directory):
    return {name: (directory / name).read_bytes() for name in list_files(directory)}


def test_a_result_replaces_all_of_an_earlier_one_and_nothing_else(tmp_path):
    (tmp_path / "mine.txt").touch()
    check_result_directory(ExampleResult, tmp_path)
    write_result(build_result("always", "sometimes"), tmp_path)
    with pytest.raises(OutputExistsError):
        check_result_directory(ExampleResult, tmp_path)
    write_result(build_result("always", "internal"), tmp_path, True, extra={"report.html": "µ"})
    names = {RECORD, "mine.txt", "summary.json", "settings.json", "always.csv", "report.html"}
    assert {file.name for file in tmp_path.iterdir()} == names
    assert {file.name for file in list_result_files(tmp_path)} == names - {RECORD, "mine.txt"}
    assert json.loads((tmp_path / "summary.json").read_text()) == {"p": None}
    assert json.loads((tmp_path / "settings.json").read_text())["pixel_size"] == 2


SAVES = st.tuples(
    st.just("save"),
    st.sets(st.sampled_from(ExampleResult.exported)),
    st.sets(st.sampled_from(["a-b", "b-a", "figures/plot.svg"])),
)
USER_FILES = ["notes.txt", "always.csv", "sometimes.csv", "a-b/notes.txt", "figures/plot.svg"]
USER_WRITES = st.tuples(st.just("write"), st.sampled_from([*USER_FILES, "b-a/summary.json"]))


@settings(max_examples=80)
@given(st.lists(st.one_of(SAVES, USER_WRITES), max_size=10))
def test_after_any_saves_the_users_files_are_intact_and_the_rest_equal_a_fresh_save(steps):
    with tempfile.TemporaryDirectory() as root, warnings.catch_warnings(action="ignore"):
        directory, saved, created, edited = Path(root, "out"), {}, {}, {}
        for index, (action, *arguments) in enumerate(steps):
            if action == "write":
                (name,) = arguments
                content = f"user's text {index}".encode()
                (directory / name).parent.mkdir(parents=True, exist_ok=True)
                (directory / name).write_bytes(content)
                (edited if name in saved else created)[name] = content
                continue
            tables, extra_names = arguments
            result = build_result(*tables, value=index)
            extra = {name: str(index) if "." in name else result for name in extra_names}
            write_result(result, Path(root, str(index)), extra=extra)
            fresh, before = read_tree(Path(root, str(index))), read_tree(directory)
            if fresh.keys() & created.keys():
                with pytest.raises(NameConflictError):
                    write_result(result, directory, True, extra=extra)
                assert read_tree(directory) == before
                continue
            write_result(result, directory, True, extra=extra)
            actual = read_tree(directory)
            backups = {name: actual[name] for name in actual.keys() - fresh.keys() - created.keys()}
            assert sorted(backups.values()) == sorted(edited.values())
            saved, created, edited = fresh, created | backups, {}
            assert actual == fresh | created
            assert all(any(path.iterdir()) for path in directory.rglob("*") if path.is_dir())


def test_an_edited_table_is_kept_under_another_name(tmp_path):
    write_result(build_result("always"), tmp_path)
    (tmp_path / "always.csv").write_text("annotated")
    with pytest.warns(CellfateWarning, match=r"always \(edited\).csv"):
        write_result(build_result("always"), tmp_path, True)
    assert (tmp_path / "always (edited).csv").read_text() == "annotated"


def test_a_stale_table_that_is_an_input_stays(tmp_path):
    write_result(build_result("sometimes"), tmp_path)
    write_result(build_result(), tmp_path, True, inputs=[tmp_path / "sometimes.csv"])
    assert (tmp_path / "sometimes.csv").exists()


@pytest.mark.parametrize(
    ("names", "message"), [(["../a.txt"], "must be inside"), (["a/x", "A/x"], "letter case")]
)
def test_extra_names_are_valid_on_every_file_system(tmp_path, names, message):
    with pytest.raises(CellfateError, match=message):
        write_result(build_result(), tmp_path / "out", extra=dict.fromkeys(names, "text"))
    assert not list(tmp_path.iterdir())


def test_a_directory_without_a_record_is_recognised_by_its_summary(tmp_path):
    ours = {
        "summary.json": '{"at_risk": 9, "events": 2, "link": "additive", "selected": []}',
        "settings.json": '{"seed": 0}',
        "kernel.csv": "feature,r_inner,r_outer,weight,low,high\n",
        "chains.csv": "chain,score,types,ari_with_consensus\n",
        "range.csv": "feature,radius,low,high\nedited\n",
    }
    users = {"conditions.csv": "well,drug\n", "report.html": "<title>Mine</title>"}
    for name, text in (ours | users).items():
        (tmp_path / name).write_text(text)
        os.utime(tmp_path / name, (0, 600 * (name == "range.csv")))
    with pytest.raises(OutputExistsError):
        write_result(build_result(), tmp_path)
    with pytest.warns(CellfateWarning):
        write_result(build_result(), tmp_path, True)
    expected = {RECORD, "summary.json", "settings.json", "range (edited).csv", *users}
    assert set(list_files(tmp_path)) == expected


def test_another_programs_summary_is_not_replaced(tmp_path):
    (tmp_path / "summary.json").write_text('{"events": 3}')
    with pytest.raises(NameConflictError, match=r"summary\.json"):
        write_result(build_result(), tmp_path, True)
