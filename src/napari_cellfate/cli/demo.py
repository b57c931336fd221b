"""The `cellfate demo` command."""

import argparse
import os
import sys
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from napari_cellfate.cli.running import find_unused_path, run_and_save

DEFAULT_DIRECTORY = "cellfate-demo"


def configure_parser(parser: argparse.ArgumentParser) -> None:
    text = f"The output directory (default: {DEFAULT_DIRECTORY}, numbered if it exists)"
    parser.add_argument("--out", type=Path, metavar="DIR", help=text)
    parser.add_argument("--overwrite", action="store_true", help="Replace earlier results there")
    parser.add_argument("--no-viewer", action="store_true", help="Do not open napari")


def run_command(arguments: argparse.Namespace) -> None:
    from napari_cellfate.analysis.model import Analysis
    from napari_cellfate.datasets.sample import TRUTH, sample_movie
    from napari_cellfate.hazard.fit import fit_hazard
    from napari_cellfate.hazard.result import HazardResult

    if arguments.out is None:
        arguments.out = find_unused_path(Path(DEFAULT_DIRECTORY))
    print(TRUTH, "The fit is not told so, and finds:", flush=True)
    analysis = Analysis().with_movies([sample_movie()])
    result = run_and_save(arguments, HazardResult, partial(fit_hazard, analysis.movies, None))

    has_display = sys.platform != "linux" or os.getenv("DISPLAY") or os.getenv("WAYLAND_DISPLAY")
    if arguments.no_viewer or not has_display:
        return
    if not any(find_spec(binding) for binding in ("PySide6", "PyQt6", "PyQt5")):
        print("To see this in napari, install a Qt binding: pip install PySide6-Essentials")
        return
    from napari_cellfate.gui.plugin.launch import show_analysis

    show_analysis(analysis.with_result(result))
