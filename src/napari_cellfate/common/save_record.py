"""The record of the files that a save wrote in a directory, which the next save may replace."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path

from napari_cellfate.common.unrecorded_saves import find_unrecorded_files


def get_record_name(kind: str) -> str:
    """Return the record's file name. Saves of different `kind` can share a directory."""
    return f".cellfate-{kind}.json"


def compute_checksum(file: Path) -> str:
    """Return the SHA-256 digest of the contents of `file`."""
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def write_record(directory: Path, kind: str, checksums: Mapping[str, str]) -> None:
    """Write the record of `checksums`, which maps relative POSIX paths to digests."""
    text = json.dumps({"sha256": checksums}, indent=2, sort_keys=True)
    (directory / get_record_name(kind)).write_text(text + "\n", "utf-8")


def read_record(directory: Path, kind: str) -> dict[str, str]:
    """Return the digest at saving time of each existing file of the last save of this `kind`.

    `directory` must be resolved. Without a readable record, the files are recognised by their
    contents, and one that was modified after the save has an empty digest.
    """
    try:
        checksums = dict(json.loads((directory / get_record_name(kind)).read_bytes())["sha256"])
    except OSError, ValueError, LookupError, TypeError:
        checksums = {
            name: "" if is_modified else compute_checksum(directory / name)
            for name, is_modified in find_unrecorded_files(directory, kind).items()
        }
    # A save writes no symbolic link, and nothing outside its directory.
    return {
        name: checksum
        for name, checksum in checksums.items()
        if (file := directory / name).is_file()
        and file.resolve() == file
        and file.is_relative_to(directory)
    }
