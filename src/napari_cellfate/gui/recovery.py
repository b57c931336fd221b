"""Automatic saving of corrections that the user has not saved."""

import uuid
from datetime import datetime
from pathlib import Path

from qtpy.QtCore import QStandardPaths

from napari_cellfate.analysis.archive.writer import SUFFIX, save_analysis
from napari_cellfate.analysis.model import Analysis


def _get_recovery_directory() -> Path:
    data = QStandardPaths.writableLocation(QStandardPaths.StandardLocation.GenericDataLocation)
    return Path(data, "napari-cellfate", "unsaved")


def keep_unsaved(analysis: Analysis, saved: Analysis) -> None:
    """Save `analysis` in the user's data directory if it has corrections that `saved` lacks."""
    saved_corrections = [entry.manual_work for entry in saved.entries]
    if any(
        entry.manual_work and entry.manual_work not in saved_corrections
        for entry in analysis.entries
    ):
        name = f"{datetime.now():%Y-%m-%d %H.%M.%S} {uuid.uuid4().hex[:4]}{SUFFIX}"
        save_analysis(analysis, _get_recovery_directory() / name)


def find_last_unsaved() -> Path | None:
    """Return the most recent file that `keep_unsaved` wrote, if any."""
    return max(_get_recovery_directory().glob(f"*{SUFFIX}"), default=None)
