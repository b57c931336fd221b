"""The state of each detection."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from napari_cellfate.common.errors import CellfateError
from napari_cellfate.common.missing import find_missing_tokens

MAX_STATES = 50


@dataclass(frozen=True, eq=False)
class States:
    """Each array has one entry for each detection. A code indexes `names`; -1 is missing."""

    source: str
    """The column or marker that the states come from."""
    names: tuple[str, ...]
    codes: np.ndarray
    """The states, with each change dated at its onset."""
    confirmed: np.ndarray
    """The states as known from this frame and earlier ones, which is what features may use. They
    lag behind `codes` where a minimum duration confirms a change."""
    decidable: np.ndarray
    """Whether a change just after this detection could have been confirmed in the frames left."""
    provenance: dict[str, Any] | None = None
    """How the states were called, as JSON values; None if they are used as read."""

    @classmethod
    def from_values(cls, values: pd.Series) -> States:
        """Build states from a column of numbers, booleans or text, without confirmation."""
        codes, uniques = pd.factorize(values)
        if len(uniques) > MAX_STATES:
            raise CellfateError(
                f"The column '{values.name}' has {len(uniques):,} different values, so it is a "
                "measurement and not a state. Call states from it with a threshold (--marker)."
            )
        spellings = [normalise_state_name(value) for value in uniques]
        tokens = find_missing_tokens(spellings)
        # Letter case does not make another state; the first spelling names it.
        first = {name.casefold(): name for name in reversed(spellings) if name not in tokens}
        names = tuple(sorted(first.values(), key=lambda name: (len(name) * name.isdigit(), name)))
        code_by_name = {name.casefold(): code for code, name in enumerate(names)}
        lookup = np.array(
            [*(code_by_name.get(name.casefold(), -1) for name in spellings), -1], np.int8
        )
        coded = lookup[codes]
        return cls(str(values.name), names, coded, coded, np.ones(len(coded), bool))

    def get_code(self, name: str) -> int:
        """Return the code of the state `name`, in any letter case or number format, or -1."""
        requested = normalise_state_name(name).casefold()
        for code, known in enumerate(self.names):
            if known.casefold() == requested:
                return code
        return -1

    def to_categorical(self) -> pd.Categorical:
        """Return `codes` as a categorical with the categories `names`."""
        return pd.Categorical.from_codes(self.codes, list(self.names))


def normalise_state_name(value: object) -> str:
    """Return "1" for 1, 1.0 and "1", "true" for True and "TRUE", and other text stripped."""
    text = str(value).strip()
    if text.lower() in ("true", "false"):
        return text.lower()
    integer_part, _, decimals = text.partition(".")
    return integer_part if integer_part.lstrip("-").isdigit() and not decimals.strip("0") else text
