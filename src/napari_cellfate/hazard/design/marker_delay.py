"""The marker delay of a fit: none, the user's, or an estimate from the risk tables."""

from collections.abc import Sequence

import numpy as np

from napari_cellfate.common.runner import Runner
from napari_cellfate.hazard.glm.clusters import assign_lineage_groups
from napari_cellfate.hazard.hidden.delay import MarkerDelay, OnsetHistory, estimate_delay
from napari_cellfate.hazard.hidden.row_links import RowLinks
from napari_cellfate.hazard.risk.table import Loader
from napari_cellfate.hazard.settings import HazardSettings


def resolve_delay(
    tables: Sequence[Loader], settings: HazardSettings, runner: Runner
) -> MarkerDelay:
    """Return the delay that `settings` gives, or else the estimate from `tables`."""
    if settings.event != "state" or not settings.allows_hidden_causes:
        return MarkerDelay()
    if settings.marker_delay is not None:
        return MarkerDelay(settings.marker_delay)
    histories, group_count = [], 0
    for load in tables:
        runner.check()
        table = load()
        if not len(table.rows):
            continue
        cell = table.rows["cell"].to_numpy()
        row_counts = np.bincount(cell, None, len(table.mother))
        group = assign_lineage_groups(table.mother, row_counts, len(tables))[0][cell] + group_count
        tree = RowLinks.from_rows(table.rows, table.mother).tree
        histories.append(OnsetHistory.from_rows(tree, table.rows["time"].to_numpy(), group))
        group_count = int(group.max()) + 1
    return estimate_delay(histories, runner)
