"""Categories that predict the event perfectly, so that no finite weight describes them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from napari_cellfate.hazard.design.samples import VariableSample
from napari_cellfate.hazard.risk.table import UNKNOWN_INDICATORS

SEPARATION_LEVEL = 0.001
"""A separation is a finding if a constant rate gives it with a smaller probability than this."""


@dataclass(frozen=True)
class Separation:
    """A group of rows with no events, or with only events. Saved in `summary["separations"]`."""

    name: str
    feature: str
    values: list[str]
    """The values at which the event is certain, or else the only values at which it occurs."""
    is_certain: bool
    """Whether every row of the group is an event, rather than none."""
    row_count: int
    expected_events: float
    """The number of events in the group under a constant rate."""


def find_separations(sample: VariableSample, row_count: int) -> list[Separation]:
    """Return the separations by `sample` that chance does not explain, among `row_count` rows."""
    variable, counts = sample.variable, sample.counts
    if variable.feature in UNKNOWN_INDICATORS or counts.empty:
        return []
    events = pd.Series(np.asarray(sample.events)).value_counts().reindex(counts.index, fill_value=0)
    event_count = len(sample.events)
    labels = np.array([v if isinstance(v, str) else f"{v:g}" for v in counts.index])
    occurs = (events > 0).to_numpy()
    # The counts of a continuous variable cover only its extremes, and so not every row.
    is_discrete = counts.sum() == row_count
    certain = occurs & (events == counts).to_numpy() & is_discrete
    is_confined = events.sum() == event_count and (is_discrete or occurs.sum() == 1)
    eventless_rows = row_count - int(counts[occurs].sum()) if is_confined else 0
    certain_rows, event_fraction = int(counts[certain].sum()), event_count / row_count
    groups = (
        (occurs, False, eventless_rows, (1 - eventless_rows / row_count) ** event_count),
        (certain, True, certain_rows, event_fraction**certain_rows),
    )
    return [
        Separation(
            variable.name,
            variable.feature,
            labels[mask].tolist(),
            is_certain,
            size,
            size * event_fraction,
        )
        for mask, is_certain, size, probability in groups
        # Bonferroni correction for the subsets of levels that could have formed the group.
        if probability * 2.0 ** min(len(counts), 64) < SEPARATION_LEVEL
    ]
