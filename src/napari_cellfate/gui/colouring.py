"""One colour for each detection, shared by the image, the tree and the legend."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.colors import to_rgba_array

from napari_cellfate.common import palette
from napari_cellfate.movie.movie import Movie
from napari_cellfate.movie.states import MAX_STATES, States

BACKGROUND, MISSING, FIRST = 0, 1, 2
"""Colour codes have 8 bits, because napari recolours such labels fastest."""
COLOUR_COUNT = 256 - FIRST
MAX_SAMPLE_SIZE = 100_000
MAX_LEGEND_NAMES = 12
DECISION_LABEL = "likely decision"
LOW_END_WHITENESS = 0.42
"""The white mixed into the low end of the sequential scale, for 3:1 contrast on the dark theme."""


@dataclass(frozen=True, eq=False)
class Colouring:
    """Detection `i` has the colour `colours[codes[i]]`."""

    title: str
    codes: np.ndarray
    colours: np.ndarray
    """RGBA from 0 to 1, one row for each code."""
    values: Any
    """The value of each detection, as an array of numbers or a `Categorical`."""
    names: tuple[str, ...] = ()
    """The category names, for the codes from `FIRST` upwards."""
    limits: tuple[float, float] | None = None
    """The values at the two ends of a continuous scale."""
    decisions: np.ndarray | None = None
    """The detections that the tree marks as likely decision points."""

    @classmethod
    def from_categories(cls, title: str, codes: np.ndarray, names: Sequence[str]) -> Self:
        """Colour by category. `codes` index `names`, and a negative code is missing."""
        colours = [
            palette.get_category_colour(index) for index in range(min(len(names), COLOUR_COUNT))
        ]
        lookup = np.r_[np.arange(len(names)) % COLOUR_COUNT + FIRST, MISSING].astype(np.uint8)
        codes = np.maximum(codes, -1)
        # Two categories may have the same name, as 1 and "1" do, which a Categorical forbids.
        name_codes, unique_names = pd.factorize(np.array(names, object))
        values = pd.Categorical.from_codes(np.r_[name_codes, -1][codes], unique_names)
        return cls(title, lookup[codes], _build_colour_table(colours), values, tuple(names))

    @classmethod
    def from_values(
        cls,
        title: str,
        values: Any,
        *,
        centred: bool = False,
        limits: tuple[float, float] | None = None,
    ) -> Self:
        """Colour numeric `values` on a continuous scale, and other values as categories.

        The scale spans `limits`, or else the 1st to the 99th percentile. With `centred` it is
        diverging and symmetric about zero.
        """
        series = pd.Series(values, name=title, copy=False)
        if pd.api.types.is_bool_dtype(series) or not pd.api.types.is_numeric_dtype(series):
            if series.nunique() <= MAX_STATES:
                states = States.from_values(series)
                return cls.from_categories(title, states.codes, states.names)
            codes, names = pd.factorize(series)
            return cls.from_categories(title, codes, [str(name) for name in names])
        numbers = series.to_numpy(np.float64, na_value=np.nan)
        finite = np.isfinite(numbers)
        low, high = limits or _compute_limits(numbers[finite], centred)
        level = np.clip((numbers - low) * ((COLOUR_COUNT - 1) / (high - low)), 0, COLOUR_COUNT - 1)
        codes = np.where(finite, level + (FIRST + 0.5), MISSING).astype(np.uint8)
        positions = np.linspace(0, 1, COLOUR_COUNT)
        colours = colormaps[palette.DIVERGING if centred else palette.SEQUENTIAL](positions)
        if not centred:
            colours += LOW_END_WHITENESS * (1 - positions[:, None]) * (1 - colours)
        return cls(title, codes, _build_colour_table(colours), numbers, limits=(low, high))

    @classmethod
    def from_factors(cls, title: str, factors: np.ndarray) -> Self:
        """Colour positive `factors` on a logarithmic diverging scale whose centre is 1."""
        colouring = cls.from_values(title, np.log(factors), centred=True)
        low, high = np.exp(colouring.limits or (0, 0))
        return replace(colouring, values=factors, limits=(float(low), float(high)))

    @classmethod
    def from_states(cls, movie: Movie) -> Self:
        """Colour by state, or uniformly where `movie` has no states."""
        if movie.states is None:
            return cls.from_categories("Cells", np.zeros(len(movie.frame), np.int8), ["tracked"])
        title = f"State, from {movie.states.source}"
        return cls.from_categories(title, movie.states.codes, movie.states.names)


def _build_colour_table(colours: Any) -> np.ndarray:
    """Return RGBA rows for the codes `BACKGROUND` and `MISSING`, followed by `colours`."""
    return np.vstack([to_rgba_array(["none", palette.MISSING]), to_rgba_array(colours)]).astype(
        np.float32
    )


def _compute_limits(numbers: np.ndarray, centred: bool) -> tuple[float, float]:
    """Return the 1st and 99th percentiles of `numbers`, or their range if those are equal."""
    if not len(numbers):
        return 0.0, 1.0
    low, high = np.quantile(numbers[:: 1 + len(numbers) // MAX_SAMPLE_SIZE], [0.01, 0.99])
    if low == high:
        low, high = numbers.min(), numbers.max()
    if centred:
        high = max(-low, high) or 1.0
        low = -high
    return float(low), float(high if high > low else low + max(1.0, abs(low)))
