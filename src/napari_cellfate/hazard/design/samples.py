"""Small samples of each variable, from which the model's terms are chosen and standardised."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from napari_cellfate.common.errors import CellfateError
from napari_cellfate.features.compute import Variable


@dataclass(frozen=True, eq=False)
class VariableSample:
    """The values of one variable in all event rows, and in a random sample of all rows."""

    variable: Variable
    events: Any
    rows: Any
    counts: pd.Series
    """The exact number of rows at each level, or at each extreme of a number; empty for rings."""
    shared_rows: Any
    """`rows` without the rare ones, and so from the same rows for every variable."""


def sample_variable(variable: Variable, events: np.ndarray, rows: np.ndarray) -> VariableSample:
    """Sample `variable` at the indices `events` and `rows`, plus its rare levels and extremes."""
    values, rare_rows = variable.values, np.empty(0, int)
    counts = pd.Series(dtype=int)
    if isinstance(values, pd.Categorical):
        counts = pd.Series(values.value_counts().to_dict(), dtype=int)
        unseen = np.setdiff1d(np.flatnonzero(counts), values.codes[rows])
        rare_rows = np.array([(values.codes == code).argmax() for code in unseen], int)
    elif values.ndim == 2:
        unseen = np.flatnonzero(~values[rows].any(axis=0)) if len(rows) else rare_rows
        rare_rows = values[:, unseen].argmax(axis=0) if len(unseen) else rare_rows
    elif not np.isnan(values).all():
        rare_rows = np.array([np.nanargmin(values), np.nanargmax(values)])
        counts = pd.Series({value: (values == value).sum() for value in values[rare_rows].tolist()})
    description = Variable(variable.name, variable.feature, variable.unit, None)
    sampled = values[np.r_[rows, [row for row in set(rare_rows) if row not in rows]].astype(int)]
    return VariableSample(description, values[events], sampled, counts, values[rows])


def concatenate_samples(parts: list[VariableSample]) -> VariableSample:
    """Concatenate the samples of one variable from several movies."""
    categorical = [isinstance(part.rows, pd.Categorical) for part in parts]
    if any(categorical) and not all(categorical):
        raise CellfateError(
            f"The column '{parts[0].variable.name}' holds numbers in some movies and text in "
            "others. Correct it, or leave it out."
        )
    join = pd.api.types.union_categoricals if any(categorical) else np.concatenate
    counts = pd.concat([part.counts for part in parts]).groupby(level=0, sort=False).sum()
    if not any(categorical) and len(counts):
        # Only the extremes over all movies have been counted in every movie.
        counts = counts[counts.index.isin([counts.index.min(), counts.index.max()])]
    events, rows = join([part.events for part in parts]), join([part.rows for part in parts])
    shared_rows = join([part.shared_rows for part in parts])
    return VariableSample(parts[0].variable, events, rows, counts[counts > 0], shared_rows)
