"""`cellfate embed`: continuous cell types from connectivity."""

import argparse

from napari_cellfate.circuits.latent.settings import EmbedSettings
from napari_cellfate.cli.circuit_inputs import add_circuit_arguments
from napari_cellfate.cli.options import add_settings
from napari_cellfate.cli.running import add_output, add_scheduler


def configure_parser(parser: argparse.ArgumentParser) -> None:
    add_circuit_arguments(parser)
    add_output(parser)
    add_scheduler(parser)
    add_settings(parser, EmbedSettings, "Model")


def run_command(arguments: argparse.Namespace) -> None:
    from napari_cellfate.circuits.latent.fit import fit_embedding
    from napari_cellfate.circuits.latent.result import EmbedResult
    from napari_cellfate.cli.circuit_command import run_analysis

    run_analysis(arguments, EmbedResult, fit_embedding)
