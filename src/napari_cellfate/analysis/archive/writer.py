"""Save an analysis as one ZIP file of JSON, Parquet and TIFF; docs/saving.md describes it."""

import hashlib
import os
import warnings
from collections.abc import Mapping
from dataclasses import asdict, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np
import pandas as pd

from napari_cellfate.analysis.archive.annotations import encode_annotations
from napari_cellfate.analysis.model import Analysis, Entry
from napari_cellfate.analysis.result_list import NamedResult
from napari_cellfate.common.atomic_write import write_atomically
from napari_cellfate.common.errors import CellfateWarning
from napari_cellfate.common.runner import Runner
from napari_cellfate.io.images.tiff import write_tiff
from napari_cellfate.io.tables.writer import format_json, write_parquet
from napari_cellfate.movie.calibration import Stack
from napari_cellfate.movie.states import States

SUFFIX = ".cellfate"
FORMAT = "napari-cellfate analysis"
VERSION = 2
METADATA_MEMBER = "analysis.json"
SAMPLE_BYTES = 2**20
MAX_STORED_BYTES = 2**32
"""The limit for an image that is in no file. It is read into memory when the analysis opens."""
MISSING_STACK_PREFIX = "Not reopened: "
"""Starts the note about a missing image or masks file. Such a note is not saved."""


def save_analysis(
    analysis: Analysis,
    path: Path | str,
    overwrite: bool = False,
    *,
    view: Mapping[str, Any] | None = None,
    runner: Runner | None = None,
) -> None:
    """Save tracks, states, corrections, settings and results in one file, atomically.

    Images and masks that are in files are referred to by relative path. Others are stored, except
    for an image of more than 4 GB.

    Parameters
    ----------
    analysis : Analysis
        The analysis to save.
    path : Path or str
        The output file, by convention with the suffix `.cellfate`.
    overwrite : bool
        Whether to replace an existing file.
    view : mapping, optional
        JSON values that restore the state of the viewer.
    runner : Runner, optional
        Receives progress and can cancel the save.

    Raises
    ------
    CellfateError
        If `path` is an input, `path` exists and `overwrite` is false, or writing fails.
    """
    path = Path(path)
    with write_atomically(path, overwrite=overwrite, inputs=analysis.inputs) as draft:  # noqa: SIM117
        with ZipFile(draft, "w") as archive:
            writer = _ArchiveWriter(
                archive, path.resolve().parent, draft.parent, runner or Runner()
            )
            archive.writestr(
                METADATA_MEMBER,
                format_json({**writer.write_analysis(analysis), "view": view or {}}),
            )


def hash_file_sample(path: Path) -> str | None:
    """Return a digest of the middle mebibyte of the file `path`, or None if it is not a file."""
    if not path.is_file():
        return None
    with path.open("rb") as stream:
        stream.seek(max(0, (path.stat().st_size - SAMPLE_BYTES) // 2))
        return hashlib.sha256(stream.read(SAMPLE_BYTES)).hexdigest()


class _ArchiveWriter:
    """Each method writes its tables into the archive, and returns the JSON that names them."""

    def __init__(
        self, archive: ZipFile, directory: Path, work_directory: Path, runner: Runner
    ) -> None:
        self.archive, self.directory, self.work_directory, self.runner = (
            archive,
            directory,
            work_directory,
            runner,
        )

    def write_analysis(self, analysis: Analysis) -> dict[str, Any]:
        if (circuit := analysis.circuit) is not None:
            circuit = replace(
                circuit, files=tuple(Path(self.format_path(f)) for f in circuit.files)
            )
        return {
            "format": FORMAT,
            "version": VERSION,
            "written_by": version("napari-cellfate"),
            "state_settings": analysis.state_settings.model_dump(),
            "movies": [
                self.write_entry(entry, f"movies/{n}") for n, entry in enumerate(analysis.entries)
            ],
            "circuit": None
            if circuit is None
            else self.write_tables(circuit.to_tables(), "circuit"),
            "results": [
                self.write_result(item, f"results/{n}")
                for n, item in enumerate(analysis.results.named)
            ],
            "activation_order": analysis.results.activation_order,
        }

    def write_result(self, item: NamedResult, prefix: str) -> dict[str, Any]:
        result, inputs = item.result, item.external_inputs
        return {
            "name": item.name,
            "kind": result.kind,
            "settings": result.settings.model_dump(),
            "summary": result.summary,
            "tables": self.write_tables(result.tables, prefix),
            "fingerprint": result.fingerprint,
            "external_inputs": inputs and [self.format_path(path) for path in inputs],
        }

    def write_entry(self, entry: Entry, prefix: str) -> dict[str, Any]:
        movie = entry.source
        tables = {
            "detections": movie.detections,
            "measurements": movie.measurements,
            "cells": movie.cells,
            "merges": pd.DataFrame(movie.merges, columns=["from", "to"]),
            **({} if movie.untracked is None else {"untracked": movie.untracked}),
        }
        stages = {"read": movie, "called": entry.calling.movie, "corrected": entry.shown}
        return {
            "name": movie.name,
            "path": movie.path and self.format_path(movie.path),
            "sidecars": [self.format_path(path) for path in movie.sidecars],
            "unread_columns": movie.unread_columns,
            "calibration": asdict(movie.calibration),
            "condition": movie.condition,
            "replicate": movie.replicate,
            "treatment_time": movie.treatment_time,
            "origin": movie.origin,
            **encode_annotations(movie),
            "notes": [note for note in movie.notes if not note.startswith(MISSING_STACK_PREFIX)],
            "tables": self.write_tables(tables, prefix),
            "image": movie.image and self.write_stack(movie.image, f"{prefix}/image.tif"),
            "masks": movie.masks and self.write_stack(movie.masks, f"{prefix}/masks.tif"),
            "states": {
                name: stage.states
                and self.write_states(stage.states, f"{prefix}/states/{name}.parquet")
                for name, stage in stages.items()
            },
            "state_settings": entry.calling.settings.model_dump(),
            "marker_models": [asdict(marker.model) for marker in entry.calling.markers],
            "corrections": [asdict(correction) for correction in entry.corrections],
            "drift_subtracted": entry.drift_subtracted,
        }

    def write_states(self, states: States, member: str) -> dict[str, Any]:
        arrays = {name: getattr(states, name) for name in ("codes", "confirmed", "decidable")}
        table = self.write_table(pd.DataFrame(arrays), member)
        return {
            "source": states.source,
            "names": states.names,
            "table": table,
            "provenance": states.provenance,
        }

    def write_stack(self, stack: Stack, member: str) -> dict[str, Any]:
        metadata: dict[str, Any] = {
            "channels": stack.channels,
            "calibration": asdict(stack.calibration),
            "shape": stack.data.shape,
        }
        if stack.path is not None:
            location = {"path": self.format_path(stack.path), "position": stack.position}
            if stack.source and stack.alignment:
                metadata |= {"shape": stack.source.data.shape, "alignment": asdict(stack.alignment)}
            return {
                **metadata,
                **location,
                "axes": stack.axes,
                "sample": hash_file_sample(stack.path),
            }
        byte_count = np.prod(stack.data.shape, dtype=float) * stack.data.dtype.itemsize
        # Masks may be the only copy of a segmentation, and they compress well.
        if byte_count > MAX_STORED_BYTES and not member.endswith("masks.tif"):
            message = (
                f"An image of {byte_count / 2**30:,.1f} GB is in no file, and too large to store. "
                "Its measurements are saved. To keep it too, save it as a file and attach that."
            )
            warnings.warn(message, CellfateWarning, stacklevel=1)
            return metadata

        # TIFF is written with seeks, which a member of an archive does not allow.
        file = self.work_directory / Path(member).name
        write_tiff(file, stack, self.runner)
        self.archive.write(file, member)
        file.unlink()
        return {**metadata, "member": member}

    def write_tables(self, tables: Mapping[str, pd.DataFrame], prefix: str) -> dict[str, str]:
        return {name: self.write_table(t, f"{prefix}/{name}.parquet") for name, t in tables.items()}

    def write_table(self, table: pd.DataFrame, member: str) -> str:
        self.runner.report("Saving")
        with self.archive.open(member, "w", force_zip64=True) as file:
            write_parquet(table, file)
        return member

    def format_path(self, path: Path) -> str:
        """Return `path` in POSIX form, relative to the archive's directory if possible."""
        path = path.resolve()
        # No relative path leads to another drive.
        same_drive = path.anchor == self.directory.anchor
        return (Path(os.path.relpath(path, self.directory)) if same_drive else path).as_posix()
