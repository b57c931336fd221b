"""The tokens that people and programs write for a missing value."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

MISSING_TOKENS = frozenset(
    {"", "na", "n/a", "n.a.", "nan", "null", "<na>", "?", ".", "-", "--", "–", "—"}
    | {"#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
)
"""In lower case. `find_missing_tokens` applies the exceptions for "-" and "none"."""
MINUS_SIGNS = frozenset({"-", "--", "–", "—"})
MAX_NUMERIC_LEVELS = 12
"""A column with more distinct numbers is a measurement, in which "none" is no level."""
_SCALAR = re.compile(r"[-+−]?[\d.,' ]*\d[.,]?(e[-+]?\d+)?|[-+]?inf(inity)?|true|false")


def find_missing_tokens(values: Iterable[str]) -> set[str]:
    """Return those of a column's distinct `values` that stand for a missing value.

    Letter case and surrounding whitespace are ignored. "-" is a level where it is the only
    counterpart of a level such as "+" or "GFP+". "none" is a level, except in a numeric
    measurement, and except for Python's spelling "None" among numbers or booleans.
    """
    keys = {value: value.strip().casefold() for value in values}
    tokens = set(MISSING_TOKENS)
    others = set(keys.values()) - tokens - {"none"}
    words = [key for key in others if not _SCALAR.fullmatch(key)]
    if any("+" in (word[0], word[-1]) for word in words) and not any(
        "+" not in word and MINUS_SIGNS & {word[0], word[-1]} for word in words
    ):
        tokens -= MINUS_SIGNS
    if others and not words and (len(others) > MAX_NUMERIC_LEVELS or "None" in keys):
        tokens.add("none")
    return {value for value, key in keys.items() if key in tokens}


def is_missing(column: pd.Series) -> np.ndarray:
    """Return a boolean mask of the entries of `column` that are null or a missing-value token."""
    if pd.api.types.is_numeric_dtype(column):
        return column.isna().to_numpy()
    codes, uniques = pd.factorize(column)
    texts = [str(value) for value in uniques]
    tokens = find_missing_tokens(texts)
    return np.array([*(text in tokens for text in texts), True])[codes]
