"""The fraction of cells in each state over time, and each transition's mean rate."""

import numpy as np
import pandas as pd

from napari_cellfate.descriptive.jackknife import estimate_with_jackknife, sum_by_unit
from napari_cellfate.descriptive.stays import list_events


def estimate_fractions(counts: pd.DataFrame, states: list[str], interval: float) -> pd.DataFrame:
    """Return the fraction of the cells in each of `states`, with its band, at each time.

    `counts` has the `cells` of one condition by `time`, `state` and `unit`. Times are rounded to
    multiples of `interval`, so that the frames of several movies coincide.
    """
    step, steps = pd.factorize((counts["time"] / interval).round(), sort=True)
    index = step * len(states) + pd.Index(states).get_indexer(counts["state"])
    sums = sum_by_unit(counts["unit"], index, len(steps) * len(states), counts["cells"])
    sums = sums.reshape(len(sums), len(steps), len(states))
    values = estimate_with_jackknife(
        sums, lambda s: s / s.sum(axis=2, keepdims=True), "probability"
    )
    columns = {
        "state": np.tile(states, len(steps)),
        "time": np.repeat((steps.to_numpy() * interval).round(9), len(states)),
        "cells": sums.sum(axis=0).ravel().astype(int),
    }
    names = ("fraction", "low", "high")
    return pd.DataFrame(columns | {n: v.ravel() for n, v in zip(names, values, strict=True)})


def estimate_rates(stays: pd.DataFrame, fates: list[str]) -> pd.DataFrame:
    """Return the events per unit of time for each of `fates`, from one state's `stays`."""
    events = list_events(stays)
    index = pd.Index(fates).get_indexer(events["to"])
    exposure = sum_by_unit(stays["unit"], np.zeros(len(stays), int), 1, stays["duration"])
    sums = np.hstack((exposure, sum_by_unit(events["unit"], index, len(fates))))
    rate, low, high = estimate_with_jackknife(sums, lambda each: each[:, 1:] / each[:, :1], "log")
    columns = {"to": fates, "events": sums[:, 1:].sum(axis=0).astype(int)}
    columns |= {"time_at_risk": exposure.sum(), "rate": rate, "low": low, "high": high}
    return pd.DataFrame(columns)
