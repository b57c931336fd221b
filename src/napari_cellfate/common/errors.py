"""The errors and warnings that users see."""

from collections.abc import Iterable


class CellfateError(ValueError):
    """Invalid input or settings. The message names the file, the cause and the remedy."""


class CellfateWarning(UserWarning):
    """A side effect that the user must know of. The command prints it as one line."""


class Cancelled(Exception):
    """The user set the `stop` event of the `Runner`."""


def format_list(items: Iterable[object], max_count: int = 8) -> str:
    """Join the first `max_count` of `items` with commas, and count the rest."""
    values = list(items)
    text = ", ".join(map(str, values[:max_count]))
    return text if len(values) <= max_count else f"{text} and {len(values) - max_count:,} more"
