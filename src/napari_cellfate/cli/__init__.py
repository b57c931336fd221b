"""The `cellfate` command: arguments in, calls to the public API, files out.

Each subcommand is the module of its name, with `configure_parser(parser)` and
`run_command(arguments)`. Only the chosen one is imported, so that `--help` starts quickly.
"""

import argparse
import gc
import io
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from napari_cellfate.common.errors import CellfateError, CellfateWarning

COMMANDS = {
    "demo": "Run the main job on the shipped sample, and show it where there is a display",
    "link": "Link segmentation masks into tracks with a lineage",
    "info": "Count a movie's detections, cells and divisions, and check its tracks",
    "features": "Write the features of each detection",
    "describe": "Tabulate the stays in each state, with dwell times, incidence and rates",
    "hazard": "Find what drives a state change, division or disappearance",
    "predict": "Predict each cell's rate and probability of the event from a saved fit",
    "run": "Repeat a saved analysis's settings on other movies",
    "plan": "Find how many onsets and movies a study needs",
    "blocks": "Find cell types from connectivity",
    "embed": "Find continuous cell types from connectivity",
    "compare": "Find which model predicts connectivity best",
    "simulate": "Simulate a colony whose cause of state change is known",
}
COLLECTION_THRESHOLD = 200_000
USER_ERROR = 2
INTERRUPTED = 130


def run_program() -> int:
    """Run `main` as the whole process, which creates few reference cycles and then exits."""
    # Importing the libraries otherwise triggers many collections, and exiting one more.
    gc.set_threshold(COLLECTION_THRESHOLD)
    status = main()
    gc.freeze()
    return status


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line `argv`, by default the process's, and return the exit status."""
    _configure_streams()
    tokens = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser(
        prog="cellfate", description="What makes a cell change state, and what types there are."
    )
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        if tokens[:1] == [name]:
            module = import_module(f"{__name__}.{name}")
            module.configure_parser(command)
            command.set_defaults(run=module.run_command)
    arguments = parser.parse_args(tokens)
    try:
        with _print_warnings():
            arguments.run(arguments)
    except (CellfateError, OSError) as error:
        print(f"cellfate: {error}", file=sys.stderr)
        return USER_ERROR
    except KeyboardInterrupt:
        return INTERRUPTED
    return 0


def _configure_streams() -> None:
    """Write UTF-8, also where Windows gives redirected output a code page that lacks "→"."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")


@contextmanager
def _print_warnings() -> Iterator[None]:
    """Print each `CellfateWarning` as one line, without its source location."""
    show_default = warnings.showwarning

    def show_warning(message: Warning | str, category: type[Warning], *rest: Any) -> None:
        if issubclass(category, CellfateWarning):
            print(f"cellfate: {message}", file=sys.stderr)
        else:
            show_default(message, category, *rest)

    with warnings.catch_warnings(action="always", category=CellfateWarning):
        warnings.showwarning = show_warning  # type: ignore[assignment]
        yield
