"""The `cellfate describe` command."""

import argparse

from napari_cellfate.cli.inputs import add_inputs, find_argument_sources
from napari_cellfate.cli.marker import add_marker_options, build_preparation
from napari_cellfate.cli.options import add_settings, build_settings
from napari_cellfate.cli.running import add_output, run_and_save
from napari_cellfate.common.runner import Runner
from napari_cellfate.descriptive.settings import DescriptionSettings
from napari_cellfate.io.settings import ReadSettings


def configure_parser(parser: argparse.ArgumentParser) -> None:
    add_inputs(parser)
    add_output(parser)
    add_settings(parser, DescriptionSettings, "the description")
    add_marker_options(parser)


def run_command(arguments: argparse.Namespace) -> None:
    from napari_cellfate.analysis.batch import iterate_prepared_movies
    from napari_cellfate.descriptive.describe import describe_states
    from napari_cellfate.descriptive.result import DescriptionResult

    sources, read = find_argument_sources(arguments), build_settings(arguments, ReadSettings)
    settings, prepare = build_settings(arguments, DescriptionSettings), build_preparation(arguments)

    def describe_sources(runner: Runner) -> DescriptionResult:
        movies = iterate_prepared_movies(sources, read, prepare, runner)
        return describe_states(movies, settings, runner)

    inputs = [file for source in sources for file in source.files]
    run_and_save(arguments, DescriptionResult, describe_sources, inputs)
