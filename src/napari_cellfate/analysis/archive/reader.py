"""Open a saved analysis."""

import io
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import dask.array as da
import numpy as np
import pandas as pd
import tifffile

from napari_cellfate.analysis.archive.annotations import decode_annotations
from napari_cellfate.analysis.archive.migration import migrate_metadata, migrate_result
from napari_cellfate.analysis.archive.writer import (
    FORMAT,
    METADATA_MEMBER,
    MISSING_STACK_PREFIX,
    VERSION,
    hash_file_sample,
)
from napari_cellfate.analysis.model import Analysis, Entry
from napari_cellfate.analysis.result_list import NamedResult, ResultList
from napari_cellfate.circuits.graph.circuit import Circuit
from napari_cellfate.common.errors import CellfateError
from napari_cellfate.common.result import Result
from napari_cellfate.common.runner import Runner
from napari_cellfate.io.images.stacks import read_stack
from napari_cellfate.movie.alignment import restore_alignment
from napari_cellfate.movie.calibration import Calibration, Stack
from napari_cellfate.movie.movie import Movie
from napari_cellfate.movie.states import States
from napari_cellfate.states.corrections import Correction
from napari_cellfate.states.provenance import list_provenance, with_state_calling
from napari_cellfate.states.restore import restore_calling
from napari_cellfate.states.settings import StateSettings

RESULTS = {
    "hazard": ("hazard.result", "HazardResult"),
    "transitions": ("hazard.transitions.result", "TransitionsResult"),
    "prediction": ("hazard.prediction.result", "PredictionResult"),
    "description": ("descriptive.result", "DescriptionResult"),
    "plan": ("simulate.planner", "PlanResult"),
    "blocks": ("circuits.blocks.result", "BlocksResult"),
    "embed": ("circuits.latent.result", "EmbedResult"),
    "compare": ("circuits.comparison.fit", "CompareResult"),
}
"""The module and class of each kind of result. A file names only the kind, never code."""


def open_analysis(path: Path | str, runner: Runner | None = None) -> Analysis:
    """Open a `.cellfate` file of this or an earlier version.

    Parameters
    ----------
    path : Path or str
        A file that `save_analysis` wrote.
    runner : Runner, optional
        Receives progress and can cancel the work.

    Returns
    -------
    Analysis
        The saved movies, states, corrections and results. If an image or masks file cannot
        be found, the notes of its movie say so.

    Raises
    ------
    CellfateError
        If the file is unreadable, damaged or in a later format.
    """
    with _open_archive(Path(path)) as (archive, contents):
        stacks = [movie[role] or {} for movie in contents["movies"] for role in ("image", "masks")]
        stack_paths = {stack["path"] for stack in stacks if "path" in stack}
        directory = Path(path).resolve().parent
        reader = _ArchiveReader(archive, directory, runner or Runner(), stack_paths)
        circuit = None
        if contents["circuit"] is not None:
            circuit = Circuit.from_tables(reader.read_tables(contents["circuit"]))
            circuit = replace(
                circuit, files=tuple(reader.directory / file for file in circuit.files)
            )
        analysis = Analysis(
            tuple(map(reader.read_entry, contents["movies"])),
            StateSettings(**contents["state_settings"]),
            circuit,
            reader.read_results(contents),
        )
        return _migrate_results(analysis) if contents["version"] == 1 else analysis


def _migrate_results(analysis: Analysis) -> Analysis:
    """Convert and name the results of an `analysis` that was read from format version 1."""
    migrated = replace(analysis, results=ResultList())
    for result in map(migrate_result, analysis.results.values()):
        # Version 1 did not record the state calling of a result.
        is_unrecorded = result.kind == "hazard" and "state_calling" not in result.summary
        if is_unrecorded and analysis.is_current(result):
            result = with_state_calling(result, list_provenance(analysis.movies))
        migrated = migrated.with_result(result)
    return migrated


def read_archive_metadata(path: Path | str) -> dict[str, Any]:
    """Return the settings, summaries and `view` of a saved analysis, without its tables."""
    with _open_archive(Path(path)) as (_, contents):
        return contents


def find_result_metadata(contents: Mapping[str, Any], kind: str) -> dict[str, Any] | None:
    """Return the entry of the active result of `kind` in the metadata `contents`, if any."""
    by_name = {saved["name"]: saved for saved in contents["results"] if saved["kind"] == kind}
    names = reversed(contents["activation_order"])
    return next((by_name[name] for name in names if name in by_name), None)


def get_result_type(kind: str) -> type[Result[Any]]:
    """Import and return the result class for `kind`."""
    if kind not in RESULTS:
        raise CellfateError(f"It holds a '{kind}' result. Update napari-cellfate to open it.")
    module, name = RESULTS[kind]
    return getattr(import_module(f"napari_cellfate.{module}"), name)


@contextmanager
def _open_archive(path: Path) -> Iterator[tuple[ZipFile, dict[str, Any]]]:
    """Yield the archive and its metadata, and raise any error in the block as `CellfateError`."""
    try:
        with ZipFile(path) as archive:
            contents = json.loads(archive.read(METADATA_MEMBER))
            if contents["format"] != FORMAT:
                raise BadZipFile("it has another format")
            if contents["version"] > VERSION:
                raise CellfateError(
                    f"It was saved by a newer napari-cellfate, in format {contents['version']}, "
                    f"and this one reads up to format {VERSION}. Update napari-cellfate."
                )
            yield archive, migrate_metadata(contents)
    except CellfateError as error:
        raise CellfateError(f"{path}: {error}") from None
    except OSError as error:
        raise CellfateError(f"{path} cannot be opened: {error.strerror or error}.") from error
    except (BadZipFile, LookupError, ValueError, TypeError, AttributeError) as error:
        raise CellfateError(
            f"{path} is damaged, or is not a saved analysis ({error}). Open another copy."
        ) from error


class _ArchiveReader:
    """Each method reads the members that a part of the metadata names."""

    def __init__(
        self, archive: ZipFile, directory: Path, runner: Runner, stack_paths: set[str]
    ) -> None:
        self.stack_paths = stack_paths
        self.archive, self.directory, self.runner = archive, directory, runner

    def read_entry(self, saved: dict[str, Any]) -> Entry:
        tables, notes = self.read_tables(saved["tables"]), list(saved["notes"])
        detections = tables["detections"]
        source = Movie(
            saved["name"],
            detections,
            tables["measurements"].reindex(detections.index),
            tables["cells"],
            _parse_calibration(saved["calibration"]),
            untracked=tables.get("untracked"),
            merges=tables["merges"].to_numpy(np.int64),
            image=saved["image"] and self.read_stack(saved["image"], "image", notes),
            masks=saved["masks"] and self.read_stack(saved["masks"], "masks", notes),
            states=self.read_states(saved["states"]["read"], len(detections)),
            condition=saved["condition"],
            replicate=saved["replicate"],
            treatment_time=saved["treatment_time"],
            path=saved["path"] and (self.directory / saved["path"]).resolve(),
            notes=tuple(notes),
            sidecars=tuple((self.directory / path).resolve() for path in saved.get("sidecars", ())),
            unread_columns=dict(saved.get("unread_columns", {})),
            origin=tuple(saved.get("origin") or ()) or None,
            **decode_annotations(saved),
        )
        _check_rows(source)
        for role in ("image", "masks"):
            source = restore_alignment(source, role, (saved[role] or {}).get("alignment"))
        called = self.read_states(saved["states"]["called"], len(detections))
        settings = StateSettings(**saved["state_settings"])
        calling = restore_calling(source, settings, called, saved.get("marker_models"))
        corrections = [Correction(**correction) for correction in saved["corrections"]]
        return Entry.from_source(source, calling, corrections, saved["drift_subtracted"])

    def read_states(self, saved: dict[str, Any] | None, row_count: int) -> States | None:
        if saved is None:
            return None
        table = self.read_table(saved["table"])
        codes = table[["codes", "confirmed"]].to_numpy()
        if len(table) != row_count or codes.min() < -1 or codes.max() >= len(saved["names"]):
            raise BadZipFile("its states do not fit its detections")
        arrays = {name: table[name].to_numpy(copy=True) for name in table}
        return States(
            saved["source"], tuple(saved["names"]), **arrays, provenance=saved.get("provenance")
        )

    def read_stack(self, saved: dict[str, Any], role: str, notes: list[str]) -> Stack | None:
        metadata = tuple(saved["channels"]), _parse_calibration(saved["calibration"])
        shape = tuple(saved["shape"])
        if "member" in saved:
            self.runner.report("Opening images")
            pixels = tifffile.imread(io.BytesIO(self.archive.read(saved["member"])))
            return Stack(pixels.reshape(shape), *metadata)
        path, position, axes = None, saved.get("position", 0), saved.get("axes")
        problem = "It was in no file, and too large to store."
        if "path" in saved:
            path = self.find_stack_file(saved)
            try:
                found = read_stack(path, position, axes, masks=role == "masks")
                if found.data.ndim > len(shape):  # 2D tracks on a z stack
                    found = found.project_z()
                if tuple(found.data.shape) == shape:
                    return replace(found, channels=metadata[0], calibration=metadata[1])
                problem = f"{path} now has the shape {found.data.shape}, and had {shape}."
            except CellfateError as error:
                problem = f"{error} Put it beside the saved analysis, and open that again."
        notes.append(f"{MISSING_STACK_PREFIX}the {role}. {problem}")
        if role == "masks":
            return None
        # A blank image keeps the field of view for the next fit, and the path for the next save.
        blank = da.zeros(shape, chunks=(1, 1, *shape[2:]), dtype=np.uint8)
        return Stack(blank, *metadata, path=path, position=position, axes=axes)

    def find_stack_file(self, saved: dict[str, Any]) -> Path:
        """Return the saved path or, if that is missing, the same file beside the archive."""
        path = (self.directory / saved["path"]).resolve()
        moved = self.directory / path.name
        if path.exists() or not moved.exists():
            return path
        # The wells of a plate often have images of one name and shape.
        if saved.get("sample"):
            return moved if hash_file_sample(moved) == saved["sample"] else path
        return moved if sum(Path(p).name == path.name for p in self.stack_paths) == 1 else path

    def read_results(self, contents: dict[str, Any]) -> ResultList:
        results = ResultList()
        for saved in contents["results"]:
            results = results.with_item(self.read_result(saved))
        for name in contents["activation_order"]:
            results = results.with_active(name)
        return results

    def read_result(self, saved: dict[str, Any]) -> NamedResult:
        result_type = get_result_type(saved["kind"])
        settings = result_type.settings_type(**saved["settings"])
        tables, inputs = self.read_tables(saved["tables"]), saved["external_inputs"]
        return NamedResult(
            saved["name"],
            result_type(settings, saved["summary"], tables, saved["fingerprint"]),
            None if inputs is None else tuple((self.directory / p).resolve() for p in inputs),
        )

    def read_tables(self, members: Mapping[str, str]) -> dict[str, pd.DataFrame]:
        return {name: self.read_table(member) for name, member in members.items()}

    def read_table(self, member: str) -> pd.DataFrame:
        self.runner.report("Opening")
        return pd.read_parquet(io.BytesIO(self.archive.read(member)))


def _parse_calibration(saved: dict[str, Any]) -> Calibration:
    sizes = saved["pixel_size"]
    return Calibration(saved["length_unit"], sizes and tuple(sizes), saved["frame_interval"])


def _check_rows(movie: Movie) -> None:
    """Raise `BadZipFile` if a row index is out of range: compiled code does not check them."""
    lengths = movie.last_rows - movie.first_rows + 1
    mother, cells = movie.cells["mother"].to_numpy(), np.arange(len(lengths))
    if not (
        np.array_equal(movie.first_rows, np.cumsum(lengths) - lengths)
        and lengths.min() > 0
        and lengths.sum() == len(movie.cell)
        and np.array_equal(np.repeat(cells, lengths), movie.cell)
        and ((mother >= -1) & (mother < cells)).all()
    ):
        raise BadZipFile("its cells do not fit its detections")
