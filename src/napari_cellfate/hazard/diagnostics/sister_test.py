"""A test for an unmodelled cause that sisters share.

A cell's martingale residual is its event indicator minus its summed event probabilities. Under a
correct model the product of two sisters' residuals has mean zero, under any censoring.
"""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtr

from napari_cellfate.features.own import find_sister_pairs
from napari_cellfate.hazard.glm.clusters import compute_effective_count

MIN_PAIRS = 20
MIN_LINEAGES = 5


def compute_sister_products(
    mother: np.ndarray, rows: pd.DataFrame, probability: np.ndarray, group: np.ndarray
) -> pd.DataFrame:
    """Return the observed and expected events and the residual product of each sister pair."""
    cell, event, frame = (rows[name].to_numpy() for name in ("cell", "event", "frame"))
    # With reversible states, only the rows up to a cell's first event count.
    earlier = np.cumsum(event) - event
    first = np.flatnonzero(np.diff(cell, prepend=-1))
    counted = earlier == np.repeat(earlier[first], np.diff(first, append=len(cell)))
    observed, expected = (np.bincount(cell, v * counted, len(mother)) for v in (event, probability))
    group_of = np.full(len(mother), -1)
    group_of[cell] = group
    a, b = find_sister_pairs(mother)
    # Sisters are independent under the model, so within a frame `a` may be taken to go first.
    event_frame, sister_frame = np.full((2, len(mother)), np.inf)
    event_frame[cell[event & counted]] = frame[event & counted]
    sister_frame[a], sister_frame[b] = event_frame[b] + 1, event_frame[a]
    second = np.bincount(cell, probability * counted * (frame >= sister_frame[cell]), len(mother))
    pairs = {
        "group": group_of[a],
        "events": observed[a] + observed[b],
        "expected": expected[a] + expected[b],
        "expected_second": second[a] + second[b],
        "product": (observed[a] - expected[a]) * (observed[b] - expected[b]),
    }
    return pd.DataFrame(pairs)[(group_of[a] >= 0) & (group_of[b] >= 0)]


def run_sister_test(pairs: pd.DataFrame) -> tuple[dict[str, Any], pd.DataFrame]:
    """Return the summary entries, and the observed and expected first and second events.

    The test is one-sided, since a shared cause correlates sisters positively. Expectations sum the
    probabilities of rows at risk, so they hold under censoring and for terminal events.
    """
    summary: dict[str, Any] = {"sister_p": None, "sister_pairs": len(pairs)}
    lineages = compute_effective_count(pairs.groupby("group")["expected"].sum().to_numpy())
    if len(pairs) < MIN_PAIRS or pairs["events"].sum() < MIN_PAIRS:
        events = int(pairs["events"].sum())
        reason = f"{len(pairs)} pairs of sisters at risk, with {events} events, are too few"
        return {**summary, "sister_reason": reason}, pd.DataFrame()
    if lineages < MIN_LINEAGES:
        return {
            **summary,
            "sister_reason": "the sisters come from too few lineages",
        }, pd.DataFrame()
    sums = pairs.groupby("group")["product"].sum().to_numpy()
    statistic = sums.sum() / np.sqrt((sums**2).sum())
    summary["sister_p"] = float(stdtr(lineages - 1, -statistic))
    second = pairs["expected_second"].sum()
    counts = {
        "sisters": ["first", "second"],
        "observed": [(pairs["events"] >= minimum).sum() for minimum in (1, 2)],
        "expected": [pairs["expected"].sum() - second, second],
    }
    return summary, pd.DataFrame(counts)
