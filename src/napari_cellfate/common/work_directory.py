"""The temporary directory of a save, and recovery from a save whose process was killed."""

import hashlib
import os
import re
import secrets
import shutil
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

DRAFT, PREVIOUS, READY = "draft", "previous", "ready"
"""Subdirectories: the new files, the replaced files, and `DRAFT` once all those have moved out."""
NAME_PATTERN = r"\.saving-(?:(?P<host>[0-9a-f]{8})-(?P<pid>\d{1,9})-)?\w{8}"
"""Version 0.1 wrote no host and process id."""
IDLE_TIMEOUT_SECONDS = 3600
"""A save on another host, whose process cannot be queried, counts as killed after this time."""


@contextmanager
def create_work_directory(parent: Path) -> Iterator[Path]:
    """Yield a temporary directory in `parent`, with empty `DRAFT` and `PREVIOUS` subdirectories."""
    # `tempfile` makes a directory owner-only, and on Windows a renamed file keeps that access list.
    work = parent / f".saving-{_get_host_id()}-{os.getpid()}-{secrets.token_hex(4)}"
    work.mkdir()
    try:
        for name in (DRAFT, PREVIOUS):
            (work / name).mkdir()
        yield work
    finally:
        # Files are left both there and in the draft only if a rollback failed. Keep them.
        if not (list_files(work / PREVIOUS) and any(map(list_files, (work / DRAFT, work / READY)))):
            shutil.rmtree(work, ignore_errors=True)


def recover_killed_saves(directory: Path) -> None:
    """Complete or roll back each killed save in `directory`, and delete its work directory.

    A save that is still running is not touched, and no existing file is replaced.
    """
    for work in directory.glob(".saving-*"):
        # Another process may recover the same save, or the directory may be another account's.
        with suppress(OSError):
            if not _is_abandoned(work):
                continue
            source = work / (READY if (work / READY).is_dir() else PREVIOUS)
            for file in list_files(source):
                if not (target := directory / file).exists():
                    target.parent.mkdir(parents=True, exist_ok=True)
                    (source / file).rename(target)
            shutil.rmtree(work)


def list_files(directory: Path) -> list[str]:
    """Return the sorted POSIX paths, relative to `directory`, of all files below it."""
    files = filter(Path.is_file, directory.rglob("*"))
    return sorted(file.relative_to(directory).as_posix() for file in files)


def _is_abandoned(work: Path) -> bool:
    """Return whether `work` is the work directory of a save that is no longer running."""
    match = re.fullmatch(NAME_PATTERN, work.name)
    entries = {entry.name for entry in work.iterdir()}
    if not match or work.is_symlink() or entries - {DRAFT, PREVIOUS, READY}:
        return False
    if match["host"] == _get_host_id():
        return not psutil.pid_exists(int(match["pid"]))
    last_write = max(path.lstat().st_mtime for path in (work, *work.rglob("*")))
    return time.time() - last_write > IDLE_TIMEOUT_SECONDS


def _get_host_id() -> str:
    return hashlib.sha256(socket.gethostname().encode()).hexdigest()[:8]
