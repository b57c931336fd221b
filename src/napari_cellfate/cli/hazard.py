"""The `cellfate hazard` command."""

import argparse
import shutil
from functools import partial
from typing import Any

from napari_cellfate.cli.inputs import add_inputs, find_argument_sources
from napari_cellfate.cli.marker import add_marker_options, build_preparation
from napari_cellfate.cli.options import add_settings, build_settings
from napari_cellfate.cli.running import add_output, add_scheduler, run_and_save
from napari_cellfate.common.errors import CellfateError
from napari_cellfate.hazard.settings import HazardSettings
from napari_cellfate.io.settings import ReadSettings
from napari_cellfate.states.preparation import PREPARATION, Preparation

PROGRESS_DIRECTORY = ".cellfate-progress"
"""A subdirectory of the output that caches each movie's risk table until the result is saved."""


def configure_parser(parser: argparse.ArgumentParser) -> None:
    add_batch_options(parser)
    parser.add_argument(
        "--all-transitions",
        action="store_true",
        help="Fit every change of state, and division and disappearance from each state. --from, "
        "--to and --event restrict them",
    )
    add_settings(parser, HazardSettings, "the fit")
    add_marker_options(parser)


def add_batch_options(parser: argparse.ArgumentParser) -> None:
    add_inputs(parser)
    add_output(parser)
    add_scheduler(parser)
    parser.add_argument(
        "--skip-bad", action="store_true", help="Continue without movies that cannot be used"
    )
    parser.add_argument(
        "--other-thresholds",
        action="store_true",
        help="Also find the effects at neighbouring thresholds of the marker",
    )


def run_command(arguments: argparse.Namespace) -> None:
    fit_and_save(arguments, build_settings(arguments, HazardSettings), build_preparation(arguments))


def fit_and_save(
    arguments: argparse.Namespace, settings: HazardSettings, prepare: Preparation
) -> None:
    """Fit the sources that `arguments` name, and save the result with its preparation settings."""
    from napari_cellfate.analysis.batch import fit_plate, fit_plate_transitions
    from napari_cellfate.hazard.result import HazardResult
    from napari_cellfate.hazard.transitions.result import TransitionsResult
    from napari_cellfate.io.tables.writer import format_json

    sources, read = find_argument_sources(arguments), build_settings(arguments, ReadSettings)
    progress_directory = arguments.out / PROGRESS_DIRECTORY
    result_type: type[HazardResult | TransitionsResult] = HazardResult
    fit: Any = partial(fit_plate, thresholds=arguments.other_thresholds)
    if getattr(arguments, "all_transitions", False):
        if arguments.other_thresholds or settings.competing:
            raise CellfateError(
                "--all-transitions cannot be combined with --other-thresholds or --competing. "
                "Use those on one transition (--from A --to B)."
            )
        result_type, fit = TransitionsResult, fit_plate_transitions
    options = {"read": read, "prepare": prepare, "work": progress_directory}
    fit = partial(fit, sources, settings, skip_bad=arguments.skip_bad, **options)
    preparation_json = format_json({"reading": read.model_dump(), "preparation": prepare.to_json()})
    inputs = [file for source in sources for file in source.files]
    run_and_save(
        arguments,
        result_type,
        lambda runner: fit(runner=runner),
        inputs,
        {PREPARATION: lambda _: preparation_json},
    )
    shutil.rmtree(progress_directory, ignore_errors=True)
