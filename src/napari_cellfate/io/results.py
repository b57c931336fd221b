"""Write the result of an analysis as a directory of JSON and CSV files."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from napari_cellfate.common.atomic_write import (
    Inputs,
    check_inputs_are_kept,
    check_output_directory,
    write_directory_atomically,
)
from napari_cellfate.common.errors import CellfateError, format_list
from napari_cellfate.common.result import Result
from napari_cellfate.common.save_record import read_record
from napari_cellfate.io.tables.writer import format_json, get_table_writer

RECORD_KIND = "results"
"""All analyses share one record, so that a directory never mixes the tables of two results."""
SUMMARY, SETTINGS = "summary.json", "settings.json"

type FileContent = str | bytes | pd.DataFrame


def write_result(
    result: Result[Any],
    folder: Path | str,
    overwrite: bool = False,
    *,
    extra: Mapping[str, FileContent | Result[Any]] | None = None,
    inputs: Inputs = (),
) -> None:
    """Save `summary.json`, `settings.json` and the exported tables of a result, atomically.

    Parameters
    ----------
    result : Result
        The result of any analysis. Each fit of a `TransitionsResult` gets a subdirectory.
    folder : Path or str
        The output directory, which is created if necessary and may hold other files.
    overwrite : bool
        Whether to replace the files of a result that was saved there earlier. Those that were
        edited since are renamed, with a warning. No other file is replaced or deleted.
    extra : mapping, optional
        Further contents by relative path, with "/" as the separator. Text is written as UTF-8,
        a DataFrame in the format of the path's suffix, and a result as a subdirectory.
    inputs : iterable of Path or str
        Files that must not be replaced or deleted.

    Raises
    ------
    CellfateError
        If `folder` holds a result and `overwrite` is false, an output name belongs to an input
        or to a file that no result wrote, a path in `extra` is invalid, or writing fails.
    """
    files = _collect_files(result)
    for name, content in (extra or {}).items():
        if isinstance(content, Result):
            files |= _collect_files(content, f"{name}/")
        else:
            files[name] = content
    _check_relative_paths(list(files))
    with write_directory_atomically(
        folder, RECORD_KIND, overwrite=overwrite, inputs=inputs, remove_stale=True
    ) as draft:
        for name, content in files.items():
            file = draft / name
            file.parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, pd.DataFrame):
                get_table_writer(file)(content, file)
            else:
                file.write_bytes(content.encode() if isinstance(content, str) else content)


def check_result_directory(
    result_type: type[Result[Any]],
    directory: Path,
    overwrite: bool = False,
    *,
    extra: tuple[str, ...] = (),
    inputs: Inputs = (),
) -> None:
    """Raise, before a fit, the errors of `write_result` that do not depend on the fit's tables.

    `extra` names the further files that the result may have.
    """
    optional_names = [*(f"{name}.csv" for name in result_type.exported), *extra]
    inputs = list(inputs)
    check_inputs_are_kept([directory / name for name in optional_names], inputs)
    check_output_directory(
        directory,
        [SUMMARY, SETTINGS],
        RECORD_KIND,
        overwrite=overwrite,
        inputs=inputs,
        remove_stale=True,
    )


def list_result_files(directory: Path) -> set[Path]:
    """Return the resolved paths of the files that a saved result wrote in `directory`."""
    directory = directory.resolve()
    return {directory / name for name in read_record(directory, RECORD_KIND)}


def _collect_files(result: Result[Any], prefix: str = "") -> dict[str, FileContent]:
    """Return the contents of the files of `result`, by their names preceded by `prefix`."""
    names = [name for name in result.exported if name in result.tables]
    files: dict[str, FileContent] = {
        prefix + SUMMARY: format_json(result.summary),
        prefix + SETTINGS: format_json(result.settings.model_dump()),
        **{f"{prefix}{name}.csv": result.tables[name] for name in names},
    }
    for name, part in result.parts.items():
        files |= _collect_files(part, f"{prefix}{name}/")
    return files


def _check_relative_paths(names: list[str]) -> None:
    """Raise `CellfateError` if a path leaves the directory, or two differ only in letter case."""
    if outside := [name for name in names if Path(name).anchor or ".." in Path(name).parts]:
        raise CellfateError(f"extra: {format_list(outside)} must be inside the output directory.")
    counts = Counter(map(str.casefold, names))
    if duplicates := [name for name in names if counts[name.casefold()] > 1]:
        raise CellfateError(
            f"The output names {format_list(duplicates)} differ only in letter case, so Windows "
            "and macOS would store them as one file. Rename one."
        )
