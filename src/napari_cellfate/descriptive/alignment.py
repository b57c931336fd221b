"""Features aligned to each event, beside matched cells that had none."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from napari_cellfate.descriptive.jackknife import (
    MAX_LINEAGE_GROUPS,
    estimate_with_jackknife,
    sum_by_unit,
)
from napari_cellfate.descriptive.stays import Stays, list_events
from napari_cellfate.movie.movie import Movie

KEYS = ["state", "to", "feature", "cells"]
WITH_EVENT, MATCHED = "with the event", "matched"


def sum_aligned_values(
    movie: Movie,
    stays: Stays,
    values: Mapping[str, np.ndarray],
    span: int,
    rng: np.random.Generator,
) -> pd.DataFrame:
    """Return the `sum` and `count` of `values` by `KEYS`, lineage `group` and `lag` in frames.

    Lag -1 is the last frame before the event. Each event is matched with one random cell of the
    same frame and state that does not have that event within `span` frames; one without a match is
    left out. `stays.table` must have the column `group`.
    """
    table, parts = stays.table, []
    following = np.full(len(movie.frame), -1)
    later = np.flatnonzero(movie.previous >= 0)[::-1]
    following[movie.previous[later]] = later
    row_states = np.r_[table["state"].to_numpy(str), [""]][stays.row_stays]
    for (state, fate), events in list_events(table).groupby(["state", "to"], sort=False):
        cases, rows = events["last_row"].to_numpy(), np.flatnonzero(row_states == state)
        # The line of descent of a case has the event too, so it is no control within the span.
        is_ahead = np.zeros(len(movie.frame), bool)
        is_ahead[_trace_rows(movie, cases, movie.previous, span + 1)[0]] = True
        controls = _match_controls(movie.frame, cases, rows[~is_ahead[rows]], rng)
        cases, next_rows = cases[controls >= 0], events["next_row"].to_numpy()[controls >= 0]
        controls = controls[controls >= 0]
        anchors = {WITH_EVENT: (cases, next_rows), MATCHED: (controls, following[controls])}
        for label, (before, after) in anchors.items():
            earlier, earlier_index = _trace_rows(movie, before, movie.previous, span)
            successive, successive_index = _trace_rows(movie, after, following, span + 1)
            visited, index = np.r_[earlier, successive], np.r_[earlier_index, successive_index]
            lag = movie.frame[visited] - movie.frame[before[index]] - 1
            group = table["group"].to_numpy()[stays.row_stays[before[index]]]
            for feature, column in values.items():
                kept = (np.abs(lag) <= span) & ~np.isnan(column[visited])
                flat = (lag[kept] + span) * MAX_LINEAGE_GROUPS + group[kept]
                counts, sums = np.bincount(flat), np.bincount(flat, column[visited[kept]])
                lags, groups = np.divmod(occupied := np.flatnonzero(counts), MAX_LINEAGE_GROUPS)
                keys = dict(zip(KEYS, (state, fate, feature, label), strict=True))
                totals = {"sum": sums[occupied], "count": counts[occupied]}
                parts.append(pd.DataFrame(keys | {"lag": lags - span, "group": groups} | totals))
    columns = [*KEYS, "lag", "group", "sum", "count"]
    return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame(columns=columns)


def _trace_rows(
    movie: Movie, rows: np.ndarray, links: np.ndarray, frame_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Follow `links` from `rows` for `frame_count` frames; return rows and their origins."""
    index = np.flatnonzero(rows >= 0)
    current, visited = rows[index], [(np.empty(0, int), np.empty(0, int))]
    while len(current):
        visited.append((current, index))
        current = links[current]
        is_near = np.abs(movie.frame[current] - movie.frame[rows[index]]) < frame_count
        current, index = current[(current >= 0) & is_near], index[(current >= 0) & is_near]
    return np.concatenate([v[0] for v in visited]), np.concatenate([v[1] for v in visited])


def _match_controls(
    frame: np.ndarray, cases: np.ndarray, candidates: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Return a random one of the rows `candidates` in the frame of each of `cases`, or -1."""
    candidates = candidates[np.argsort(frame[candidates], kind="stable")]
    start, stop = (np.searchsorted(frame[candidates], frame[cases], s) for s in ("left", "right"))
    chosen = start + (rng.random(len(cases)) * (stop - start)).astype(int)
    return np.where(stop > start, np.r_[candidates, -1][chosen], -1)


def estimate_aligned_means(sums: pd.DataFrame) -> pd.DataFrame:
    """Return the mean and its band at each `lag`, from the `sums` of one curve."""
    index, lags = pd.factorize(sums["lag"], sort=True)
    totals = np.stack(
        [
            sum_by_unit(sums["unit"], index, len(lags), sums[n].to_numpy(float))
            for n in ("sum", "count")
        ],
        axis=1,
    )
    mean, low, high = estimate_with_jackknife(totals, lambda each: each[:, 0] / each[:, 1])
    columns = {"lag": lags.astype(int), "count": totals[:, 1].sum(axis=0).astype(int)}
    return pd.DataFrame(columns | {"mean": mean, "low": low, "high": high})
