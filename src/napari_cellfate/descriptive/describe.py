"""Describe the states of movies, which are summarised one at a time."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

import numpy as np
import pandas as pd

from napari_cellfate.common.errors import CellfateError, format_list
from napari_cellfate.common.runner import Runner
from napari_cellfate.descriptive import alignment, curves, rates, relatives
from napari_cellfate.descriptive.jackknife import MAX_LINEAGE_GROUPS, choose_units
from napari_cellfate.descriptive.result import ALL_CELLS, DescriptionResult
from napari_cellfate.descriptive.settings import DescriptionSettings
from napari_cellfate.descriptive.stays import (
    DISAPPEARANCE,
    DIVISION,
    find_stays,
    get_states,
    is_complete,
    list_events,
)
from napari_cellfate.features.compute import compute_display_values
from napari_cellfate.features.context import MOVIES_FOR_RINGS, FeatureContext, with_common_rings
from napari_cellfate.features.registry import get_column_feature_name
from napari_cellfate.hazard.glm.clusters import assign_lineage_groups
from napari_cellfate.hazard.inference.contrasts import NO_CONDITION
from napari_cellfate.hazard.risk.table import combine_fingerprints
from napari_cellfate.movie.movie import Movie
from napari_cellfate.movie.unread import check_endings_known
from napari_cellfate.states.classification import get_corrected_column
from napari_cellfate.states.provenance import get_provenance, list_reading_notes, with_state_calling

INTERNAL_COLUMNS = ["cell_index", "last_row", "next_row", "group", "unit", "movie_index"]


@dataclass(frozen=True, eq=False)
class _MovieSummary:
    metadata: dict[str, Any]
    states: tuple[str, ...]
    tables: dict[str, pd.DataFrame]
    """`stays`, `counts`, `aligned` and `relatives`, each with the lineage `group`."""


def describe_states(
    movies: Movie | Iterable[Movie],
    settings: DescriptionSettings | None = None,
    runner: Runner | None = None,
) -> DescriptionResult:
    """Tabulate the stays in each state, and estimate the descriptive curves of each condition.

    Parameters
    ----------
    movies : Movie or iterable of Movie
        The tracked movies. A generator is read one movie at a time. In a movie without states,
        a stay is a cell cycle.
    settings : DescriptionSettings, optional
        The state column, and the features that are aligned to the events.
    runner : Runner, optional
        Reports progress and allows cancellation.

    Returns
    -------
    DescriptionResult
        The stays, state fractions, dwell times, incidence, rates, aligned means and correlations.

    Raises
    ------
    CellfateError
        If there is no movie or no known state, the movies differ in their units, or a feature is
        missing or is not a number.
    """
    runner, remaining = runner or Runner(), iter([movies] if isinstance(movies, Movie) else movies)
    if not (first_movies := list(islice(remaining, MOVIES_FOR_RINGS))):
        raise CellfateError("There is no movie to describe. Open one first.")
    settings = with_common_rings(settings or DescriptionSettings(), first_movies)
    summaries = [_summarise_movie(m, settings, runner) for m in chain(first_movies, remaining)]
    movie_table = pd.DataFrame([summary.metadata for summary in summaries])
    if len(units := movie_table.drop_duplicates(["time_unit", "length_unit"])) > 1:
        cases = (f"{m.movie} is in {m.length_unit} and {m.time_unit}" for m in units.itertuples())
        raise CellfateError(
            f"The movies have different units: {format_list(cases)}. Give the pixel size and the "
            "frame interval of those that lack them."
        )
    has_conditions = movie_table["condition"].notna().any()
    movie_table["condition"] = [
        movie.metadata["condition"] or (NO_CONDITION if has_conditions else ALL_CELLS)
        for movie in summaries
    ]
    runner.report("Estimating the curves")
    by_size = sorted(summaries, key=lambda summary: -len(summary.states))
    states = list(dict.fromkeys(name for summary in by_size for name in summary.states))
    combined, interval_units = _combine_movies(summaries, movie_table)
    if combined["stays"].empty:
        raise CellfateError("No cell has a known state, so there is nothing to describe.")
    tables = _estimate_tables(combined, states, movie_table["interval"].max())
    summary = {
        "states": states,
        "stays": len(tables["stays"]),
        "interval_units": interval_units,
        "time_unit": movie_table["time_unit"][0],
        "length_unit": movie_table["length_unit"][0],
        "movies": list(movie_table["movie"]),
        "notes": list(dict.fromkeys(chain.from_iterable(movie_table["notes"]))),
    }
    result = DescriptionResult(
        settings,
        summary,
        {name: table for name, table in tables.items() if len(table)},
        combine_fingerprints(movie_table["fingerprint"]),
    )
    return with_state_calling(result, movie_table[["movie", "provenance"]].to_numpy())


def _summarise_movie(movie: Movie, settings: DescriptionSettings, runner: Runner) -> _MovieSummary:
    runner.report(f"Finding the stays of {movie.name}")
    # An unread lineage would turn every division into a disappearance.
    check_endings_known(movie, "the end of a stay")
    context = FeatureContext.from_movie(movie, settings, runner)
    stays, mother = find_stays(context), movie.cells["mother"].to_numpy()
    groups = assign_lineage_groups(mother, np.bincount(movie.cell), 1)[0] % MAX_LINEAGE_GROUPS
    stays.table["group"] = groups[stays.table["cell_index"]]
    rows = np.flatnonzero(stays.row_stays >= 0)
    frame_times = pd.Series(movie.time).groupby(movie.frame).min()
    keys = {"frame": movie.frame[rows], "code": get_states(context).codes[rows]}
    counts = pd.DataFrame(keys | {"group": groups[movie.cell[rows]]}).value_counts(sort=False)
    counts = counts.reset_index(name="cells")
    counts["state"] = np.array(get_states(context).names, str)[counts["code"]]
    counts["time"] = frame_times[counts["frame"]].to_numpy()
    values, rng = _compute_aligned_features(context), np.random.default_rng(settings.seed)
    tables = {
        "stays": stays.table,
        "counts": counts,
        "aligned": alignment.sum_aligned_values(movie, stays, values, settings.span, rng),
        "relatives": relatives.match_dwell_times(stays.table, mother).assign(movie=movie.name),
    }
    metadata = {
        "movie": movie.name,
        "condition": movie.condition,
        "replicate": movie.replicate,
        "interval": (frame_times.diff() / frame_times.index.diff()).median()
        if len(frame_times) > 1
        else 1.0,
        "time_unit": movie.calibration.time_unit,
        "length_unit": movie.calibration.length_unit,
        "fingerprint": movie.fingerprint,
        "provenance": get_provenance(movie, settings.state),
        "notes": list_reading_notes(movie),
    }
    return _MovieSummary(metadata, get_states(context).names, tables)


def _compute_aligned_features(context: FeatureContext) -> dict[str, np.ndarray]:
    """Return the requested features by title: by default the measured markers, or else density."""
    movie, settings = context.movie, context.settings
    markers = (marker["name"] for marker in get_provenance(movie).get("markers", ()))
    columns = [name for name in map(get_corrected_column, markers) if name in movie.measurements]
    values: dict[str, Any] = {}
    for name in settings.features or [*map(get_column_feature_name, columns)] or ["density"]:
        values |= compute_display_values(movie, name, settings, context.runner)
    if text := [name for name, column in values.items() if isinstance(column, pd.Categorical)]:
        raise CellfateError(f"'{text[0]}' holds categories, which have no mean. Align a number.")
    return {name: np.asarray(column, float) for name, column in values.items()}


def _combine_movies(
    summaries: Sequence[_MovieSummary], movie_table: pd.DataFrame
) -> tuple[dict[str, pd.DataFrame], dict[str, str]]:
    """Concatenate each table, with its `condition` and `unit`; also name each condition's units."""
    unit_indices, names = np.empty((len(summaries), MAX_LINEAGE_GROUPS), int), {}
    for condition, movies in movie_table.groupby("condition", sort=False):
        unit_indices[movies.index], kind = choose_units(movies)
        count = len(np.unique(unit_indices[movies.index]))
        names[str(condition)] = kind if kind == "lineages" else f"{count} {kind}"
    combined = {}
    for name in summaries[0].tables:
        parts = [summary.tables[name].assign(movie_index=i) for i, summary in enumerate(summaries)]
        table = pd.concat(parts, ignore_index=True)
        movie, group = (table[key].to_numpy(int) for key in ("movie_index", "group"))
        table.insert(0, "condition", movie_table["condition"].to_numpy()[movie])
        combined[name] = table.assign(unit=pd.Categorical(unit_indices[movie, group]))
    replicates = movie_table["replicate"].fillna(movie_table["movie"]).to_numpy(str)
    combined["stays"].insert(1, "replicate", replicates[combined["stays"]["movie_index"]])
    return combined, names


def _estimate_tables(
    combined: dict[str, pd.DataFrame], states: list[str], interval: float
) -> dict[str, pd.DataFrame]:
    stays, keys = combined["stays"], ["condition", "state"]
    order = {name: index for index, name in enumerate([*states, DIVISION, DISAPPEARANCE])}
    exits = list_events(stays).groupby("state")["to"].unique()
    fates = {state: sorted(exits.get(state, []), key=order.__getitem__) for state in states}
    clocks = {state: curves.choose_clock(subset) for state, subset in stays.groupby("state")}

    def apply_by_group(
        table: pd.DataFrame, columns: list[str], estimate: Callable[[pd.DataFrame], pd.DataFrame]
    ) -> pd.DataFrame:
        if "state" in columns:
            table = table.sort_values("state", key=lambda names: names.map(order), kind="stable")
        parts = []
        for values, subset in table.groupby(columns, sort=False):
            part = estimate(subset)
            labels = pd.DataFrame(dict(zip(columns, values, strict=True)), part.index)
            parts += [pd.concat([labels, part], axis=1)] * bool(len(part))
        return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame()

    def estimate_rates(subset: pd.DataFrame) -> pd.DataFrame:
        return rates.estimate_rates(subset, fates[subset["state"].iloc[0]])

    timed = stays[stays["prior_time"].notna()]
    dwell = apply_by_group(timed, keys, curves.estimate_dwell_times)
    aligned = apply_by_group(
        combined["aligned"], ["condition", *alignment.KEYS], alignment.estimate_aligned_means
    )
    replicate_rates = apply_by_group(stays, ["condition", "replicate", "state"], estimate_rates)
    return {
        "stays": stays.drop(columns=INTERNAL_COLUMNS),
        "fractions": apply_by_group(
            combined["counts"],
            ["condition"],
            lambda s: rates.estimate_fractions(s, states, interval),
        ),
        "dwell": dwell,
        "dwell_summary": apply_by_group(timed, keys, _summarise_dwell_times),
        "incidence": apply_by_group(
            stays, keys, lambda s: curves.estimate_incidence(s, clocks[s["state"].iloc[0]])
        ),
        "rates": apply_by_group(stays, keys, estimate_rates),
        "replicate_rates": replicate_rates.drop(columns=["low", "high"], errors="ignore"),
        "aligned": aligned.assign(time=aligned["lag"] * interval) if len(aligned) else aligned,
        "relatives": combined["relatives"].drop(columns=INTERNAL_COLUMNS, errors="ignore"),
        "correlations": apply_by_group(
            combined["relatives"], [*keys, "relation"], relatives.estimate_correlation
        ),
    }


def _summarise_dwell_times(stays: pd.DataFrame) -> pd.DataFrame:
    counts = {"stays": len(stays), "complete": int(is_complete(stays).sum())}
    return pd.DataFrame([counts | curves.summarise_dwell_times(curves.estimate_dwell_times(stays))])
