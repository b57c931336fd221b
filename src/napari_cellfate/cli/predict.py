"""The `cellfate predict` command."""

import argparse
from dataclasses import replace
from pathlib import Path

from napari_cellfate.cli.inputs import add_inputs, find_argument_sources
from napari_cellfate.cli.marker import add_marker_options
from napari_cellfate.cli.options import add_settings, build_settings
from napari_cellfate.cli.run import find_inherited_calibration, merge_saved_options
from napari_cellfate.cli.running import add_output, open_runner, run_and_save
from napari_cellfate.common.errors import CellfateError
from napari_cellfate.common.runner import Runner
from napari_cellfate.hazard.prediction.settings import PredictionSettings
from napari_cellfate.io.settings import ReadSettings
from napari_cellfate.states.preparation import Preparation
from napari_cellfate.states.settings import StateSettings


def configure_parser(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "saved",
        type=Path,
        metavar="RESULT",
        help="A directory of hazard results, or a saved analysis. The movies are read, and their "
        "states called, as for that fit, unless an option replaces a setting",
    )
    add_inputs(parser)
    add_output(parser)
    horizon = PredictionSettings.model_fields["horizon"].description
    parser.add_argument(
        "--horizon", type=float, required=True, metavar="H", help=f"{horizon} [h or frames]"
    )
    parser.add_argument("--name", help="The result to use, in an analysis that has several")
    parser.add_argument(
        "--transition", metavar="A-to-B", help="The fit to use, among those of all transitions"
    )
    add_settings(parser, PredictionSettings, "the prediction", skip=["horizon"])
    add_marker_options(parser)


def run_command(arguments: argparse.Namespace) -> None:
    from napari_cellfate.analysis.batch import iterate_prepared_movies
    from napari_cellfate.analysis.saved_fit import read_saved_fit
    from napari_cellfate.hazard.prediction.predict import load_model, predict_events
    from napari_cellfate.hazard.prediction.result import PredictionResult
    from napari_cellfate.io.results import SUMMARY, list_result_files

    settings, path = build_settings(arguments, PredictionSettings), arguments.saved
    with open_runner(arguments) as runner:
        saved = read_saved_fit(path, arguments.name, arguments.transition, runner)
    try:
        load_model(fit := saved.fit)
    except CellfateError as error:
        raise CellfateError(f"{path}: {error}") from None
    if "marker" in arguments:
        fit = replace(fit, settings=fit.settings.replace(state=None))
    options = dict(saved.reading) | dict(saved.preparation.states)
    merged = merge_saved_options(
        arguments, options | {"subtract_drift": saved.preparation.subtract_drift}
    )
    notes = [
        f"As for the fit, the {name.replace('_', ' ')} was taken to be {options[name]:g}."
        for name in find_inherited_calibration(arguments, options)
    ]
    sources, read = find_argument_sources(merged), build_settings(merged, ReadSettings)
    prepare = Preparation(build_settings(merged, StateSettings), merged.subtract_drift)

    def predict_sources(runner: Runner) -> PredictionResult:
        movies = iterate_prepared_movies(sources, read, prepare, runner)
        return predict_events(fit, movies, settings, runner).with_notes(*saved.notes, *notes)

    # The fit's files are inputs, so that `--overwrite` cannot replace the fit.
    fit_files = list_result_files(path) | {path / SUMMARY} if path.is_dir() else {path}
    inputs = [*fit_files, *(file for source in sources for file in source.files)]
    run_and_save(arguments, PredictionResult, predict_sources, inputs)
