"""The dwell times of mothers and daughters, and of sisters."""

import numpy as np
import pandas as pd

from napari_cellfate.descriptive.jackknife import estimate_with_jackknife, sum_by_unit
from napari_cellfate.descriptive.stays import is_complete
from napari_cellfate.features.own import find_sister_pairs

MOTHER_DAUGHTER, SISTERS = "mother and daughter", "sisters"
MIN_PAIRS = 5


def match_dwell_times(stays: pd.DataFrame, mother: np.ndarray) -> pd.DataFrame:
    """Pair the relatives' first stays in each state that were seen from entry to exit.

    `mother` holds the index of each cell's mother. A stay that spans a division is left out,
    because relatives share part of it.
    """
    whole = stays[(stays["entry"] == "change") & is_complete(stays)]
    whole = whole.drop_duplicates(["cell_index", "state"])
    whole = whole[["cell_index", "state", "cell_id", "duration", "group"]]
    daughters = np.flatnonzero(mother >= 0)
    relations = {
        MOTHER_DAUGHTER: (mother[daughters], daughters),
        SISTERS: find_sister_pairs(mother),
    }
    parts = []
    for relation, (first, second) in relations.items():
        pairs = pd.DataFrame({"relation": relation, "cell_index": first, "other": second})
        parts.append(
            pairs.merge(whole, on="cell_index").merge(
                whole.drop(columns="group").rename(columns={"cell_index": "other"}),
                on=["other", "state"],
                suffixes=("_1", "_2"),
            )
        )
    return pd.concat(parts, ignore_index=True).drop(columns=["cell_index", "other"])


def estimate_correlation(pairs: pd.DataFrame) -> pd.DataFrame:
    """Return Spearman's correlation of the `pairs` of one state and relation, with its interval.

    Sisters have no order, so each of their pairs counts both ways round.
    """
    first, second, unit = pairs["duration_1"], pairs["duration_2"], pairs["unit"]
    if pairs["relation"].iloc[0] == SISTERS:
        first, second, unit = map(pd.concat, ([first, second], [second, first], [unit, unit]))
    x, y, index = first.rank().to_numpy(), second.rank().to_numpy(), np.zeros(len(unit), int)
    products = (None, x, y, x * x, y * y, x * y)
    sums = np.concatenate([sum_by_unit(unit, index, 1, each) for each in products], axis=1)
    values = estimate_with_jackknife(sums, _compute_correlation, "correlation")
    estimates = dict(zip(("correlation", "low", "high"), map(float, values), strict=True))
    if len(pairs) < MIN_PAIRS:
        estimates = dict.fromkeys(estimates, np.nan)
    return pd.DataFrame([{"pairs": len(pairs), **estimates}])


def _compute_correlation(sums: np.ndarray) -> np.ndarray:
    n, x, y, xx, yy, xy = sums.T
    return np.asarray((n * xy - x * y) / np.sqrt((n * xx - x * x) * (n * yy - y * y)))
