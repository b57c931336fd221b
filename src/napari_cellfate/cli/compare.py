"""`cellfate compare`: which model predicts connectivity best."""

import argparse

from napari_cellfate.circuits.comparison.settings import CompareSettings
from napari_cellfate.cli import circuit_inputs, options, running


def configure_parser(parser: argparse.ArgumentParser) -> None:
    circuit_inputs.add_circuit_arguments(parser, predict=False)
    running.add_output(parser)
    running.add_scheduler(parser)
    options.add_settings(parser, CompareSettings, "Comparison")


def run_command(arguments: argparse.Namespace) -> None:
    from napari_cellfate.circuits.comparison.fit import CompareResult, compare_models
    from napari_cellfate.cli.circuit_command import run_analysis

    run_analysis(arguments, CompareResult, compare_models)
