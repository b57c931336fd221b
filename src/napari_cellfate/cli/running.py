"""Options, progress bar and saving for the commands that compute a result."""

import argparse
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from napari_cellfate.common.atomic_write import NameConflictError
from napari_cellfate.common.dask_client import cluster
from napari_cellfate.common.runner import Runner

if TYPE_CHECKING:
    from napari_cellfate.common.result import Result

REPORT = "report.html"


def add_output(parser: argparse.ArgumentParser, metavar: str = "DIR") -> None:
    parser.add_argument("--out", type=Path, required=True, metavar=metavar, help="The output path")
    parser.add_argument("--overwrite", action="store_true", help="Replace earlier results there")


def add_scheduler(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--scheduler", metavar="ADDRESS", help="Run jobs on this Dask cluster")


@contextmanager
def open_runner(arguments: argparse.Namespace) -> Iterator[Runner]:
    """Yield a runner with a progress bar on a terminal, and the cluster of `--scheduler`."""
    from numba.core import event

    from napari_cellfate.common.jit import COMPILING, CompilationListener

    console = Console(stderr=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
    bar = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
    with ExitStack() as stack:
        stack.enter_context(bar)
        notice = CompilationListener(
            lambda: console.print(COMPILING) if console.is_terminal else None
        )
        stack.enter_context(event.install_listener("numba:compile", notice))
        task = bar.add_task("Starting", total=1)
        address = getattr(arguments, "scheduler", None)
        yield Runner(
            lambda label, done: bar.update(task, description=label, completed=done),
            executor=stack.enter_context(cluster(address)) if address else None,
        )


def run_and_save(
    arguments: argparse.Namespace,
    result_type: type[Result[Any]],
    compute: Callable[[Runner], Result[Any]],
    inputs: Sequence[Path | None] = (),
    extra: Mapping[str, Callable[[Any], Any]] | None = None,
) -> Result[Any]:
    """Check the output directory, call `compute`, and then save and print its result.

    `extra` maps further file names to functions of the result, which return text, a table, or
    None for no file. They also apply to each of the result's `parts`.
    """
    from napari_cellfate.io.results import check_result_directory, write_result
    from napari_cellfate.report.page import report_html

    builders = {REPORT: report_html, **(extra or {})}
    check_result_directory(
        result_type, arguments.out, arguments.overwrite, extra=tuple(builders), inputs=inputs
    )
    with open_runner(arguments) as runner:
        result = compute(runner)
        runner.report("Writing the report")
        results = {"": result} | {f"{name}/": part for name, part in result.parts.items()}
        files = {
            prefix + name: content
            for prefix, each in results.items()
            for name, build in builders.items()
            if (content := build(each)) is not None
        }
    try:
        write_result(result, arguments.out, arguments.overwrite, extra=files, inputs=inputs)
    except NameConflictError as error:
        # Which tables a result has is known only now, and the fit may have taken hours.
        fallback = find_unused_path(arguments.out / result_type.kind)
        write_result(result, fallback, extra=files)
        raise NameConflictError(f"{error} This result was saved in {fallback} instead.") from None
    print(*result.sentences(), f"Saved in {arguments.out}", sep="\n")
    return result


def find_unused_path(path: Path) -> Path:
    """Return the first of `path`, `path-2`, `path-3` and so on that does not exist."""
    paths = (Path(f"{path}-{number}") if number > 1 else path for number in count(1))
    return next(candidate for candidate in paths if not candidate.exists())
