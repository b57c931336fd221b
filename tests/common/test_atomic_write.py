import errno
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from napari_cellfate.common.atomic_write import (
    OutputExistsError,
    check_output_file,
    write_atomically,
    write_directory_atomically,
)
from napari_cellfate.common.errors import CellfateError
from napari_cellfate.common.save_record import compute_checksum, write_record
from napari_cellfate.common.work_directory import list_files


def read_files(directory):
    return {file.name: file.read_text() for file in directory.glob("[!.]*") if file.is_file()}


def save_files(directory, text, names="ab", **options):
    with write_directory_atomically(directory, **options) as draft:
        for name in names:
            (draft / name).write_text(text)


def test_a_directory_takes_new_files_beside_others_but_overwrites_only_when_asked(tmp_path):
    save_files(tmp_path / "new/deep", "old")
    save_files(tmp_path / "new/deep", "other", "c", kind="other")
    with pytest.raises(OutputExistsError, match="a, b"):
        save_files(tmp_path / "new/deep", "new")
    save_files(tmp_path / "new/deep", "new", "a", overwrite=True, remove_stale=True)
    assert read_files(tmp_path / "new/deep") == {"a": "new", "c": "other"}
    assert len(list(tmp_path.rglob("[!.]*"))) == 4


def test_an_input_is_never_replaced_under_any_name(tmp_path):
    (tmp_path / "frames").mkdir()
    source = tmp_path / "frames/t0.tif"
    source.write_text("data")
    (tmp_path / "link").symlink_to(tmp_path / "frames")
    for target, given in [
        (source, source),
        (tmp_path / "link/t0.tif", source),
        (source.parent, source),
        (source, source.parent),
    ]:
        with pytest.raises(CellfateError, match="replace the input"):
            check_output_file(target, overwrite=True, inputs=[None, given])


def test_a_file_does_not_replace_a_directory(tmp_path):
    save_files(tmp_path / "directory", "kept")
    with pytest.raises(CellfateError, match="no earlier save"):
        save_files(tmp_path, "text", ["directory"], overwrite=True)
    with (
        pytest.raises(CellfateError, match="is a directory"),
        write_atomically(tmp_path / "directory", overwrite=True) as draft,
    ):
        draft.write_text("text")
    assert read_files(tmp_path / "directory") == {"a": "kept", "b": "kept"}


def test_a_full_disk_leaves_the_previous_file(tmp_path):
    (tmp_path / "a").write_text("old")
    with (
        pytest.raises(CellfateError, match="No space"),
        write_atomically(tmp_path / "a", overwrite=True) as draft,
    ):
        draft.write_text("half")
        raise OSError(errno.ENOSPC, "No space left on device")
    assert [(f.name, f.read_text()) for f in tmp_path.iterdir()] == [("a", "old")]


@pytest.mark.parametrize("failing", range(7))
def test_a_move_that_fails_is_undone(tmp_path, monkeypatch, failing):
    save_files(tmp_path, "old")
    calls, move = iter(range(99)), Path.replace

    def replace_or_fail(start, end):
        if next(calls) == failing:
            raise PermissionError(errno.EACCES, "In use")
        return move(start, end)

    monkeypatch.setattr(Path, "replace", replace_or_fail)
    with pytest.raises(CellfateError, match="In use"):
        save_files(tmp_path, "new", overwrite=True)
    assert read_files(tmp_path) == {"a": "old", "b": "old"}


KILLABLE_SAVE = """
import itertools, pathlib, sys, time
from napari_cellfate.common.atomic_write import write_directory_atomically

calls, replace = itertools.count(), pathlib.Path.replace

def replace_or_hang(source, target):
    if next(calls) == int(sys.argv[2]):
        print(flush=True)
        time.sleep(60)
    return replace(source, target)

pathlib.Path.replace = replace_or_hang
with write_directory_atomically(sys.argv[1], overwrite=True) as draft:
    for name in "ab":
        (draft / name).write_text("new")
"""


@pytest.mark.parametrize("move_index", range(7))
def test_a_killed_save_is_recovered_but_a_running_one_is_not_touched(tmp_path, move_index):
    save_files(tmp_path, "old")
    command = [sys.executable, "-c", KILLABLE_SAVE, tmp_path, str(move_index)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as child:
        assert child.stdout.readline()
        before = list_files(tmp_path)
        check_output_file(tmp_path / "other")
        after = list_files(tmp_path)
        child.kill()
    assert after == before
    assert len(set(read_files(tmp_path).values())) <= 1
    check_output_file(tmp_path / "other")
    assert read_files(tmp_path) == dict.fromkeys("ab", "old" if move_index < 4 else "new")
    assert not list(tmp_path.glob(".saving-*"))
    save_files(tmp_path, "last", overwrite=True)
    assert read_files(tmp_path) == dict.fromkeys("ab", "last")


def test_a_work_directory_from_another_host_or_version_is_deleted_only_when_idle(tmp_path):
    names = [".saving-00000000-1-abcdefgh/draft", ".saving-ab_12345/draft", ".saving-my_notes/text"]
    for name in names:
        (tmp_path / name).mkdir(parents=True)
    check_output_file(tmp_path / "a")
    assert len(list(tmp_path.iterdir())) == 3
    for path in tmp_path.rglob("*"):
        os.utime(path, (0, 0))
    check_output_file(tmp_path / "a")
    assert [path.name for path in tmp_path.iterdir()] == [".saving-my_notes"]


def test_no_directory_of_a_save_is_owner_only(tmp_path):
    (tmp_path / "reference").mkdir()
    with write_directory_atomically(tmp_path / "out") as draft:
        modes = {path.stat().st_mode for path in (draft, draft.parent)}
    assert modes == {(tmp_path / "reference").stat().st_mode}


def test_a_record_cannot_name_a_file_outside_its_directory(tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "data").write_text("kept")
    (tmp_path / "out/link").symlink_to(tmp_path)
    names = ["../data", str(tmp_path / "data"), "link/data"]
    write_record(
        tmp_path / "out", "files", dict.fromkeys(names, compute_checksum(tmp_path / "data"))
    )
    save_files(tmp_path / "out", "new", overwrite=True, remove_stale=True)
    assert read_files(tmp_path) == {"data": "kept"}


def test_a_store_that_holds_another_file_is_not_replaced(tmp_path):
    save_files(tmp_path / "t.geff", "kept", ["nodes", "notes.txt"])
    with (
        pytest.raises(CellfateError, match=r"would delete notes\.txt"),
        write_atomically(tmp_path / "t.geff", overwrite=True) as draft,
    ):
        (draft / "nodes").mkdir(parents=True)
    assert read_files(tmp_path / "t.geff") == {"nodes": "kept", "notes.txt": "kept"}


def test_saves_that_race_to_make_a_directory_all_arrive(tmp_path, monkeypatch):
    together, mkdir = threading.Barrier(2, timeout=30), Path.mkdir

    def create_directory_together(path, *arguments, **options):
        if options.get("parents"):
            together.wait()
        mkdir(path, *arguments, **options)

    def save_file(name):
        with write_atomically(tmp_path / "new" / name) as draft:
            draft.write_text(name)

    monkeypatch.setattr(Path, "mkdir", create_directory_together)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(save_file, "ab"))
    assert {file.name: file.read_text() for file in tmp_path.glob("*/*")} == {"a": "a", "b": "b"}
