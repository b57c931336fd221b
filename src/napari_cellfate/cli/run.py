"""The `cellfate run` command."""

import argparse
import json
import math
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any

from napari_cellfate.cli import hazard
from napari_cellfate.cli.inputs import find_argument_sources
from napari_cellfate.cli.options import build_settings
from napari_cellfate.common.errors import CellfateError
from napari_cellfate.common.runner import Runner
from napari_cellfate.hazard.settings import HazardSettings
from napari_cellfate.io.settings import ReadSettings
from napari_cellfate.states.preparation import PREPARATION, Preparation
from napari_cellfate.states.settings import StateSettings

if TYPE_CHECKING:
    from napari_cellfate.movie.movie import Movie

CALIBRATION = ("pixel_size", "z_step", "frame_interval")
CALIBRATION_TOLERANCE = 0.01
"""Relative. A typed value is often rounded, as in 0.083 h for 5 min."""
FLAGS = ("subtract_drift", "all_transitions")
"""These are false when absent, and so cannot replace a saved value."""
LENGTH_FIELDS = ("ring_width", "field", "border", "disc_radius")


def configure_parser(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "saved",
        type=Path,
        metavar="SAVED",
        help="A saved analysis, or a directory of hazard results. Options replace its settings",
    )
    hazard.configure_parser(parser)


def run_command(arguments: argparse.Namespace) -> None:
    path = arguments.saved
    saved, unit = _read_result_settings(path) if path.is_dir() else _read_analysis_settings(path)
    merged = merge_saved_options(arguments, saved)
    reuses_lengths = any(saved.get(name) and name not in arguments for name in LENGTH_FIELDS)
    states = build_settings(merged, StateSettings)
    prepare = _UnitCheckedPreparation(
        states, merged.subtract_drift, unit if reuses_lengths else None
    )
    hazard.fit_and_save(merged, build_settings(merged, HazardSettings), prepare)


def merge_saved_options(arguments: argparse.Namespace, saved: dict[str, Any]) -> argparse.Namespace:
    """Return the `saved` options, replaced by the explicit `arguments`."""
    explicit, saved = vars(arguments), dict(saved)
    if "marker" in explicit or "state" in explicit:
        # The saved threshold and names apply only to the saved marker or column.
        saved |= dict.fromkeys(("marker", "column", "state", "threshold", "hysteresis", "ratio_to"))
        saved |= dict.fromkeys(("rename", "more_markers", "combinations"), ())
        saved |= {"column": None if "marker" in explicit else explicit["state"]}
    flags = {name: saved.get(name) or explicit.get(name) for name in FLAGS}
    merged = argparse.Namespace(**saved | explicit | flags)
    if inherited := find_inherited_calibration(arguments, saved):
        _check_inherited_calibration(merged, inherited)
    return merged


def find_inherited_calibration(arguments: argparse.Namespace, saved: dict[str, Any]) -> list[str]:
    """Return the names of the calibration options that are `saved`, and not in `arguments`."""
    return [name for name in CALIBRATION if saved.get(name) and name not in arguments]


def _check_inherited_calibration(arguments: argparse.Namespace, names: list[str]) -> None:
    """Raise `CellfateError` if a movie's files contradict one of the saved settings `names`.

    These settings replace a file's calibration, and were chosen for other movies.
    """
    settings = build_settings(arguments, ReadSettings).replace(**dict.fromkeys(names))
    for source in find_argument_sources(arguments):
        try:
            movies = source.read(settings)
        except CellfateError:
            continue  # The fit reads the source with the saved settings, and reports any error.
        for movie, name in product(movies, names):
            sizes = dict(zip("xyz", reversed(movie.calibration.pixel_size or ()), strict=False))
            own_values = sizes.get("x"), sizes.get("z"), movie.calibration.frame_interval
            own, saved = own_values[CALIBRATION.index(name)], getattr(arguments, name)
            if own and not math.isclose(own, saved, rel_tol=CALIBRATION_TOLERANCE):
                option = "--" + name.replace("_", "-")
                raise CellfateError(
                    f"The saved results used {option} {saved:g}, but the files of {movie.name} "
                    f"state {own:g}. Give the correct value with {option}."
                )


@dataclass(frozen=True)
class _UnitCheckedPreparation(Preparation):
    """Refuses a movie whose length unit differs from `unit`, that of the saved distances."""

    unit: str | None = None

    def __call__(self, movie: Movie, runner: Runner | None = None) -> Movie:
        if self.unit not in (None, movie.calibration.length_unit):
            raise CellfateError(
                f"{movie.name} is measured in {movie.calibration.length_unit}, and the saved "
                f"distances are in {self.unit}. Give its pixel size (--pixel-size), or new "
                "distances (--ring-width)."
            )
        return super().__call__(movie, runner)


def _read_analysis_settings(path: Path) -> tuple[dict[str, Any], str]:
    """Return the settings in a `.cellfate` file by option name, and their length unit."""
    from napari_cellfate.analysis.archive.reader import find_result_metadata, read_archive_metadata

    contents = read_archive_metadata(path)
    fit = find_result_metadata(contents, "hazard") or find_result_metadata(contents, "transitions")
    states, movies = contents["state_settings"], contents["movies"]
    if fit is None or not movies:
        raise CellfateError(f"{path} holds no hazard fit to repeat. Fit, and save it again.")
    if not (states["marker"] or states["column"]) and (read := movies[0]["states"]["read"]):
        states["column"] = read["source"]
    drift = any(movie["drift_subtracted"] for movie in movies)
    flags = {"subtract_drift": drift, "all_transitions": fit["kind"] == "transitions"}
    return {**fit["settings"], **states, **flags}, fit["summary"]["length_unit"]


def _read_result_settings(directory: Path) -> tuple[dict[str, Any], str]:
    """Return the settings in a result directory by option name, and their length unit."""
    try:
        settings, summary, steps = (
            json.loads((directory / name).read_bytes())
            for name in ("settings.json", "summary.json", PREPARATION)
        )
        prepare = Preparation.from_json(steps["preparation"])
        parts = HazardSettings(**settings), ReadSettings(**steps["reading"]), prepare.states
        saved = {name: value for part in parts for name, value in part}
        flags = {"subtract_drift": prepare.subtract_drift, "all_transitions": "fitted" in summary}
        return saved | flags, summary["length_unit"]
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise CellfateError(
            f"{directory} holds no settings to repeat ({error}). Name a directory that "
            "`cellfate hazard` wrote, or a saved analysis."
        ) from error
