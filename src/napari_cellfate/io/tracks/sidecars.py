"""Helpers for the files that trackers write beside their main table."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from napari_cellfate.io.paths import get_movie_name, list_visible_entries
from napari_cellfate.io.tables.columns import normalise_column_name


def build_parent_graph(children: Iterable[Any], parents: Iterable[Any]) -> dict[Any, list[Any]]:
    """Map each of `children` to the list of its `parents`, from aligned pairs."""
    graph: dict[Any, list[Any]] = {}
    for child, parent in zip(children, parents, strict=True):
        graph.setdefault(child, []).append(parent)
    return graph


def find_sidecar_files(path: Path, words: Iterable[str], replacements: Iterable[str]) -> list[Path]:
    """Find the files named like `path`, with one of `replacements` in place of one of `words`."""
    stem = get_movie_name(path).casefold()
    partitions = [stem.rpartition(word) for word in words if word in stem]
    names = {
        normalise_column_name(prefix + replacement + suffix)
        for replacement in replacements
        for prefix, _, suffix in partitions
    }
    return [
        file
        for file in (list_visible_entries(path.parent) if names else [])
        if file != path and normalise_column_name(get_movie_name(file)) in names
    ]
