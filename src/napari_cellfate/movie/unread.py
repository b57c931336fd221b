"""Columns that seem to hold a lineage, endings, exclusions or times, but were not read as such."""

from napari_cellfate.common.errors import CellfateError
from napari_cellfate.movie.movie import Movie

CONTENTS = {
    "parent": "a lineage",
    "ending": "how tracks end",
    "exclude": "which cells are excluded",
    "time": "the time",
}
"""What a column in each role holds. The role's option is `--{role}-column`."""


def describe_unread_column(column: str, role: str) -> str:
    """Return a message that names `column`, and the options that read or dismiss it."""
    unit = " and its unit (--time-unit)" if role == "time" else ""
    return (
        f"The column '{column}' seems to hold {CONTENTS[role]}, but it was not read as such. "
        f"Name the column that does (--{role}-column){unit}, or state that there is none "
        f"(--{role}-column none)."
    )


def check_endings_known(movie: Movie, event: str) -> None:
    """Raise `CellfateError` if an unread column would bias a fit of division or disappearance."""
    if movie.unread_columns:
        reasons = " ".join(describe_unread_column(*item) for item in movie.unread_columns.items())
        raise CellfateError(f"{movie.name}: {event} cannot be fitted yet. {reasons}")
