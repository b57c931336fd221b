"""File dialogs, and background saving that asks before it overwrites."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import pandas as pd
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QFileDialog, QMessageBox, QWidget

from napari_cellfate.common.atomic_write import OutputExistsError, write_atomically
from napari_cellfate.common.runner import Runner
from napari_cellfate.gui.widgets.task_bar import TaskBar
from napari_cellfate.io.tables.writer import write_table

TABLES = {"CSV": ".csv", "Excel": ".xlsx", "Parquet": ".parquet"}
FIGURES = {"SVG": ".svg", "PDF": ".pdf", "PNG": ".png"}


def ask_files(parent: QWidget, title: str) -> list[Path]:
    return [Path(name) for name in QFileDialog.getOpenFileNames(parent, title)[0]]


def ask_directory(parent: QWidget, title: str) -> Path | None:
    name = QFileDialog.getExistingDirectory(parent, title)
    return Path(name) if name else None


def ask_new_file(parent: QWidget, title: str, stem: str, formats: dict[str, str]) -> Path | None:
    """Ask for a path with one of the suffixes in `formats`. `save_file` confirms any overwrite."""
    filters = {f"{name} (*{suffix})": suffix for name, suffix in formats.items()}
    name, chosen = QFileDialog.getSaveFileName(
        parent, title, stem, ";;".join(filters), options=QFileDialog.Option.DontConfirmOverwrite
    )
    if not name:
        return None
    has_suffix = name.lower().endswith(tuple(formats.values()))
    return Path(name if has_suffix else name + filters.get(chosen, next(iter(formats.values()))))


def ask_confirmation(parent: QWidget, question: str) -> bool:
    answers = QMessageBox.StandardButton
    box = QMessageBox(QMessageBox.Icon.Question, "Cell Fate", question, answers.Yes | answers.No)
    box.setParent(parent, Qt.WindowType.Dialog)
    box.setTextFormat(Qt.TextFormat.PlainText)
    box.setDefaultButton(answers.No)
    box.exec()
    return bool(box.standardButton(box.clickedButton()) == answers.Yes)


def save_table(task: TaskBar, table: pd.DataFrame, stem: str, inputs: Sequence[Path]) -> None:
    """Ask for a path and write `table` there, unless the path is one of `inputs`."""
    path = ask_new_file(task, "Save table", stem, TABLES)
    save_file(
        task, path, lambda path, overwrite: write_table(table, path, overwrite, inputs=inputs)
    )


def save_bytes(
    task: TaskBar, path: Path | None, contents: Callable[[str], bytes], inputs: Sequence[Path]
) -> None:
    """Write `contents(path.suffix)` to `path` on a background thread."""

    def write_contents(path: Path, overwrite: bool) -> None:
        with write_atomically(path, overwrite=overwrite, inputs=inputs) as temporary_path:
            temporary_path.write_bytes(contents(path.suffix))

    save_file(task, path, write_contents)


def save_file(
    task: TaskBar,
    path: Path | None,
    write: Callable[[Path, bool], object],
    done: Callable[[], object] = lambda: None,
) -> None:
    """Call `write(path, overwrite)` on a thread, and retry if the user agrees to overwrite."""
    if path is not None:
        start = partial(task.run_to_end, "Saving")
        _run_save(task, start, path, lambda path, overwrite, _: write(path, overwrite), done)


def save_with_progress(
    task: TaskBar, title: str, path: Path, write: Callable[[Path, bool, Runner], object]
) -> None:
    """Call `write(path, overwrite, runner)` like `save_file`, with progress and Cancel."""
    _run_save(task, partial(task.run, title), path, write, lambda: None)


def _run_save(
    task: TaskBar,
    start_job: Callable[..., None],
    path: Path,
    write: Callable[[Path, bool, Runner], object],
    done: Callable[[], object],
    overwrite: bool = False,
) -> None:
    def try_write(runner: Runner) -> bool:
        try:
            write(path, overwrite, runner)
        except OutputExistsError:
            return False
        return True

    def on_finished(written: bool) -> None:
        if written:
            task.show_message(f"Saved {path}")
            done()
        elif ask_confirmation(task, f"Replace what was saved earlier as {path}?"):
            _run_save(task, start_job, path, write, done, overwrite=True)
        else:
            task.show_message("Nothing was saved.")

    start_job(try_write, on_finished)
