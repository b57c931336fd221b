"""The fits of the competing fates."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import pandas as pd

from napari_cellfate.common.errors import CellfateError
from napari_cellfate.hazard.inference.effects import COEFFICIENT_COLUMNS
from napari_cellfate.hazard.result import HazardResult
from napari_cellfate.hazard.risk.table import Loader, RiskTable, derive_competitor_settings
from napari_cellfate.hazard.settings import HazardSettings


def with_competing_fates(
    result: HazardResult,
    tables: Sequence[Loader],
    fit: Callable[[Sequence[Loader], HazardSettings], HazardResult],
) -> HazardResult:
    """Add the table `fates`, by fitting each competitor that the risk `tables` hold."""
    target = result.summary["fate"]
    parts, notes = [result.coefficients.assign(fate=target)], []
    for fate in result.tables["incidence"]["fate"].unique():
        if fate == target:
            continue
        settings = derive_competitor_settings(result.settings, result.summary["origin"], fate)
        loaders = [partial(_load_competitor, load, fate) for load in tables]
        try:
            parts.append(fit(loaders, settings).coefficients.assign(fate=fate))
        except CellfateError as error:
            notes.append(f"The competing fate '{fate}' was not fitted. {error}")
    fates = pd.concat(parts, ignore_index=True)
    fates = fates[["fate", *COEFFICIENT_COLUMNS]]
    return replace(result, tables={**result.tables, "fates": fates}).with_notes(*notes)


def _load_competitor(load: Loader, fate: str) -> RiskTable:
    return load().get_competitor(fate)
