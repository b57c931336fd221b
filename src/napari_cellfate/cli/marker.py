"""The options that call states and subtract drift, for the commands that read movies."""

import argparse

from napari_cellfate.cli.options import add_settings, get_explicit_options
from napari_cellfate.states.preparation import Preparation
from napari_cellfate.states.settings import StateSettings


def add_marker_options(parser: argparse.ArgumentParser) -> None:
    add_settings(parser, StateSettings, "calling states", skip=["column"])
    parser.add_argument(
        "--subtract-drift", action="store_true", help="Subtract the motion that all cells share"
    )


def build_preparation(arguments: argparse.Namespace) -> Preparation:
    """Build the preparation. Without `--marker`, the options apply to the `--state` column."""
    values = get_explicit_options(arguments, StateSettings)
    values.pop("column", None)
    if values and "marker" not in values:
        values["column"] = getattr(arguments, "state", None)
    return Preparation(StateSettings(**values), arguments.subtract_drift)
