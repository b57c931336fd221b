"""Atomic saving that replaces no input, and in a directory only the files of an earlier save."""

import os
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from napari_cellfate.common.errors import CellfateError, CellfateWarning, format_list
from napari_cellfate.common.save_record import (
    compute_checksum,
    get_record_name,
    read_record,
    write_record,
)
from napari_cellfate.common.work_directory import (
    DRAFT,
    PREVIOUS,
    READY,
    create_work_directory,
    list_files,
    recover_killed_saves,
)

Inputs = Iterable[Path | str | None]
SERIES_SUFFIXES = ("", ".tif", ".tiff", ".txt")
"""Files with these suffixes are part of an input directory, such as a series of frames."""


class SaveError(CellfateError):
    """The output path cannot be written. The data to save are not at fault."""


class OutputExistsError(SaveError):
    """The save needs `overwrite`. A dock asks the user, and then repeats the save."""


class NameConflictError(SaveError):
    """An output name belongs to a file that no earlier save wrote, which is never replaced."""


def check_output_file(path: Path | str, *, overwrite: bool = False, inputs: Inputs = ()) -> None:
    """Raise `SaveError` if `path` is unwritable, is one of `inputs`, or needs `overwrite`."""
    path = Path(path).absolute()
    _prepare_directory(path.parent)
    check_inputs_are_kept([path], inputs)
    if path.exists() and not overwrite:
        raise _build_exists_error(path.parent, [path.name])


def check_output_directory(
    directory: Path | str,
    names: Sequence[str],
    kind: str = "files",
    *,
    overwrite: bool = False,
    inputs: Inputs = (),
    remove_stale: bool = False,
) -> dict[str, str]:
    """Raise `SaveError` if `write_directory_atomically` could not write the relative paths `names`.

    Return the recorded digests of the existing files that an earlier save of this `kind` wrote.
    """
    directory = Path(directory).resolve()
    _prepare_directory(directory)
    check_inputs_are_kept([directory / name for name in names], inputs)
    record = read_record(directory, kind)
    # Identities, not names, are compared, because a file system may ignore letter case.
    recorded = {_get_file_id(directory / name) for name in record}
    conflicts = [
        name
        for name in names
        if os.path.lexists(file := directory / name)
        and (file.is_symlink() or _get_file_id(file) not in recorded)
    ]
    if conflicts:
        raise NameConflictError(
            f"{directory} holds {format_list(conflicts)}, which this save would replace, but which "
            "no earlier save of the same kind wrote. Rename or move these files, or choose another "
            "output directory."
        )
    if not overwrite and (superseded := _list_superseded(record, names, remove_stale)):
        raise _build_exists_error(directory, superseded)
    return record


def check_inputs_are_kept(targets: Iterable[Path], inputs: Inputs) -> None:
    """Raise `SaveError` if one of `targets` is, contains or is part of one of `inputs`."""
    for target, source in _find_inputs(targets, inputs).items():
        raise SaveError(
            f"Saving to {target} would replace the input {source}. Choose another name."
        )


@contextmanager
def write_atomically(
    path: Path | str, *, overwrite: bool = False, inputs: Inputs = ()
) -> Iterator[Path]:
    """Yield a draft path with the name of `path`, and rename it to `path` if the block succeeds.

    The block may create a directory there, such as a Zarr store, which replaces `path` as a whole.
    """
    path, inputs = Path(path).parent.resolve() / Path(path).name, list(inputs)
    check_output_file(path, overwrite=overwrite, inputs=inputs)
    with _open_transaction(path.parent) as work:
        draft = work / DRAFT / path.name
        yield draft
        check_output_file(path, overwrite=overwrite, inputs=inputs)
        if path.is_dir():
            _check_store_is_replaceable(path, draft)
        _flush_files(work / DRAFT)
        # Another thread or worker may create the same directory, for a file of its own.
        path.parent.mkdir(parents=True, exist_ok=True)
        if draft.is_dir() and path.exists():
            _commit_draft(work, path.parent, [path.name], [path.name])
        else:
            draft.replace(path)


@contextmanager
def write_directory_atomically(
    directory: Path | str,
    kind: str = "files",
    *,
    overwrite: bool = False,
    inputs: Inputs = (),
    remove_stale: bool = False,
) -> Iterator[Path]:
    """Yield an empty draft directory, and move its files into `directory` if the block succeeds.

    The files are recorded under `kind`. With `overwrite`, they supersede the recorded files and
    subdirectories of the same names, or with `remove_stale` all recorded files. A superseded file
    that was edited after its save is renamed, with a `CellfateWarning`. Other files never change.
    """
    directory, inputs = Path(directory).resolve(), list(inputs)
    _prepare_directory(directory)
    with _open_transaction(directory) as work:
        draft = work / DRAFT
        yield draft
        names = list_files(draft)
        record = check_output_directory(
            directory, names, kind, overwrite=overwrite, inputs=inputs, remove_stale=remove_stale
        )
        superseded = _list_superseded(record, names, remove_stale)
        in_use = _find_inputs((directory / name for name in superseded), inputs)
        superseded = [name for name in superseded if directory / name not in in_use]
        edited = [name for name in superseded if compute_checksum(directory / name) != record[name]]
        retained = {name: record[name] for name in record.keys() - superseded}
        write_record(
            draft, kind, retained | {name: compute_checksum(draft / name) for name in names}
        )
        _flush_files(draft)
        if not directory.exists():
            directory.parent.mkdir(parents=True, exist_ok=True)
            draft.rename(directory)
            return
        backups = {name: _choose_backup_path(directory / name) for name in edited}
        record_name = get_record_name(kind)
        _commit_draft(work, directory, [*superseded, record_name], [record_name, *names], backups)
        _remove_empty_parents(directory, superseded)
    if backups:
        kept = format_list(path.relative_to(directory) for path in backups.values())
        message = f"Files in {directory} that were edited after their save are kept as {kept}."
        warnings.warn(message, CellfateWarning, stacklevel=3)


def _prepare_directory(directory: Path) -> None:
    """Raise `SaveError` unless `directory` can be written, and recover killed saves into it."""
    ancestor = _find_existing_ancestor(directory)
    if not ancestor.is_dir():
        raise SaveError(f"{ancestor} is a file, not a directory. Choose another output path.")
    if not os.access(ancestor, os.W_OK):
        raise SaveError(f"You have no permission to write in {ancestor}. Choose another directory.")
    recover_killed_saves(ancestor)


@contextmanager
def _open_transaction(directory: Path) -> Iterator[Path]:
    """Yield a work directory on the file system of `directory`; raise OS errors as `SaveError`."""
    try:
        with create_work_directory(_find_existing_ancestor(directory)) as work:
            yield work
    except OSError as error:
        raise SaveError(
            f"Could not save in {directory}: {error.strerror or error}. Its files are unchanged. "
            "Free some disk space, close the file in other programs, or choose another directory."
        ) from error


def _commit_draft(
    work: Path,
    directory: Path,
    old_names: list[str],
    new_names: list[str],
    backups: dict[str, Path] | None = None,
) -> None:
    """Move `old_names` out of `directory` and `new_names` in, and roll back if a move fails.

    All old files leave before a new one arrives, so that the files of two saves are never mixed.
    """
    moves = [
        (directory / name, (backups or {}).get(name, work / PREVIOUS / name))
        for name in old_names
        if (directory / name).exists()
    ]
    moves.append((work / DRAFT, work / READY))
    moves += [(work / READY / name, directory / name) for name in new_names]
    completed = []
    try:
        for source, target in moves:
            target.parent.mkdir(parents=True, exist_ok=True)
            source.replace(target)
            completed.append((source, target))
    except BaseException:
        for source, target in reversed(completed):
            target.replace(source)
        _remove_empty_parents(directory, new_names)
        raise


def _list_superseded(record: Iterable[str], names: Iterable[str], remove_stale: bool) -> list[str]:
    """Return the paths in `record` that a save of `names` replaces or removes."""
    roots = {name.split("/")[0].casefold() for name in names}
    return [name for name in record if remove_stale or name.split("/")[0].casefold() in roots]


def _find_inputs(targets: Iterable[Path], inputs: Inputs) -> dict[Path, Path]:
    """Map each of `targets` that is, contains or is part of one of `inputs` to that input."""
    sources = [Path(source).resolve() for source in inputs if source and Path(source).exists()]
    contained = {_get_file_id(path): each for each in sources for path in (each, *each.parents)}
    series = {_get_file_id(source): source for source in sources if source.is_dir()}
    matches = {}
    for target in filter(Path.exists, targets):
        candidates = [contained.get(_get_file_id(target))]
        if series and target.suffix.lower() in SERIES_SUFFIXES:
            candidates += [series.get(_get_file_id(path)) for path in target.resolve().parents]
        if source := next(filter(None, candidates), None):
            matches[target] = source
    return matches


def _get_file_id(path: Path) -> tuple[int, int | str]:
    """Return a key that is equal for all names of a file. Some network drives have no inodes."""
    status = path.stat()
    return status.st_dev, status.st_ino or os.path.normcase(path.resolve())


def _check_store_is_replaceable(store: Path, draft: Path) -> None:
    """Raise `SaveError` unless the directory `store` has only entries that `draft` has too."""
    if not draft.is_dir():
        raise SaveError(f"{store} is a directory. Choose another name.")
    if others := [e.name for e in store.glob("[!.]*") if not (draft / e.name).exists()]:
        raise NameConflictError(
            f"Replacing {store} would delete {format_list(others)}. Choose another name."
        )


def _choose_backup_path(file: Path) -> Path:
    """Return an unused path beside `file`, such as `kernel (edited).csv`."""
    stem, dot, suffixes = file.name.partition(".")
    labels = ("edited" if number == 1 else f"edited {number}" for number in count(1))
    paths = (file.with_name(f"{stem} ({label}){dot}{suffixes}") for label in labels)
    return next(path for path in paths if not os.path.lexists(path))


def _remove_empty_parents(directory: Path, names: Iterable[str]) -> None:
    parents = {parent for name in names for parent in Path(name).parents[:-1]}
    for parent in sorted(parents, reverse=True):
        with suppress(OSError):
            (directory / parent).rmdir()


def _flush_files(directory: Path) -> None:
    for name in list_files(directory):
        with (directory / name).open("rb+") as stream:
            os.fsync(stream.fileno())


def _find_existing_ancestor(path: Path) -> Path:
    return next(ancestor for ancestor in (path, *path.parents) if ancestor.exists())


def _build_exists_error(directory: Path, names: Iterable[str]) -> OutputExistsError:
    return OutputExistsError(
        f"{directory} already holds {format_list(names)}. "
        "Choose another output path, or ask to overwrite (--overwrite)."
    )
