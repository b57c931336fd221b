"""Run an analysis on a circuit's files, and save the result in a directory."""

import argparse
from collections.abc import Callable
from typing import Any

from napari_cellfate.cli.circuit_inputs import get_circuit_paths, load_circuit
from napari_cellfate.cli.options import build_settings
from napari_cellfate.cli.running import run_and_save
from napari_cellfate.common.result import Result


def run_analysis(
    arguments: argparse.Namespace, kind: type[Result[Any]], fit: Callable[..., Result[Any]]
) -> None:
    """Call `fit(circuit, settings, runner)`, and save its result."""
    settings = build_settings(arguments, kind.settings_type)
    inputs = get_circuit_paths(arguments)
    run_and_save(
        arguments, kind, lambda runner: fit(load_circuit(arguments), settings, runner), inputs
    )
