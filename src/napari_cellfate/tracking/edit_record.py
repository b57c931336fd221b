"""The list of lineage edits that a result carries into its report."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import pandas as pd

from napari_cellfate.common.result import Result
from napari_cellfate.movie.movie import Movie


def list_lineage_edits(movies: Iterable[Movie]) -> list[tuple[str, str]]:
    """Return the movie's name and the description of each edit."""
    return [(movie.name, str(edit)) for movie in movies for edit in movie.edits]


def with_lineage_edits[R: Result[Any]](result: R, edits: list[tuple[str, str]]) -> R:
    """Return `result` with the table `lineage_edits` and a note, if there are any `edits`."""
    if not edits:
        return result
    notes = [*result.summary.get("notes", ()), f"Manual edits of the lineage: {len(edits)}."]
    tables = {**result.tables, "lineage_edits": pd.DataFrame(edits, columns=["movie", "edit"])}
    return replace(result, summary={**result.summary, "notes": notes}, tables=tables)
