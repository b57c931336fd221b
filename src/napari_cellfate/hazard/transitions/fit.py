"""Fit every transition, from features that are computed once for each movie."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any

import numpy as np
import pandas as pd

from napari_cellfate.common.errors import CellfateError
from napari_cellfate.common.runner import Runner
from napari_cellfate.features.context import with_common_rings
from napari_cellfate.hazard.design.specification import get_shared_geometry
from napari_cellfate.hazard.design.term_builder import MIN_EVENTS
from napari_cellfate.hazard.fit import fit_tables
from napari_cellfate.hazard.result import HazardResult
from napari_cellfate.hazard.risk.table import Loader, RiskTableBuilder, combine_fingerprints
from napari_cellfate.hazard.settings import HazardSettings
from napari_cellfate.hazard.transitions.exits import (
    MovieExits,
    Transition,
    count_exits,
    list_transitions,
    merge_state_names,
)
from napari_cellfate.hazard.transitions.result import TransitionsResult, pack_fits
from napari_cellfate.movie.movie import Movie
from napari_cellfate.states.provenance import list_provenance, with_state_calling
from napari_cellfate.tracking.edit_record import list_lineage_edits, with_lineage_edits

MAX_NAME_LENGTH = 40
"""Of each state, in the name of a subdirectory."""


def fit_transitions(
    movies: Movie | Sequence[Movie],
    settings: HazardSettings | None = None,
    runner: Runner | None = None,
) -> TransitionsResult:
    """Fit every change of state, and division and disappearance from each state.

    Each transition's fit is the one that `fit_hazard` gives. One with fewer than 10 events, or
    whose fit fails, is listed with the reason.

    Parameters
    ----------
    movies : Movie or sequence of Movie
        The tracked movies, with states.
    settings : HazardSettings, optional
        The model of every transition. `from_state`, `to_state` and an `event` other than "state"
        restrict the transitions.
    runner : Runner, optional
        Reports progress, allows cancellation and sets the number of threads.

    Returns
    -------
    TransitionsResult
        The counts, rates and selected features of the transitions, and their fits.

    Raises
    ------
    CellfateError
        If a movie lacks states or a named feature, the movies differ in their units, or there is
        no transition or more than 100.
    """
    movie_list = [movies] if isinstance(movies, Movie) else list(movies)
    if not movie_list:
        raise CellfateError("There is no movie to fit. Open one first.")
    settings = with_common_rings(settings or HazardSettings(), movie_list)
    runner = runner or Runner()
    job_runner = runner if len(movie_list) == 1 else runner.create_job_runner()
    threads = runner.with_local_threads()
    builders = threads.map(
        lambda movie: RiskTableBuilder(movie, settings, job_runner),
        movie_list,
        "Finding the states",
    )
    exits = [count_exits(builder.context) for builder in builders]

    def build_tables(transition: Transition) -> list[Loader]:
        build = partial(RiskTableBuilder.build_table, settings=transition.derive_settings(settings))
        tables = threads.map(build, builders, "Building the risk tables")
        return [partial(tables.__getitem__, index) for index in range(len(tables))]

    def annotate_result(result: Any) -> Any:
        edited = with_lineage_edits(result, list_lineage_edits(movie_list))
        return with_state_calling(edited, list_provenance(movie_list, settings.state))

    return fit_transition_tables(exits, build_tables, settings, runner, annotate_result)


def fit_transition_tables(
    exits: Sequence[MovieExits],
    get_tables: Callable[[Transition], Sequence[Loader]],
    settings: HazardSettings,
    runner: Runner,
    annotate: Callable[[Any], Any],
) -> TransitionsResult:
    """Fit the risk tables of each transition in `exits`; `annotate` completes each result."""
    transitions = list_transitions(exits, settings)
    fits: dict[str, HazardResult] = {}
    records, movies = [], []
    for index, transition in enumerate(transitions):
        record: dict[str, Any] = {"events": 0, "at_risk": 0, "rate": np.nan, "selected": ""}
        record |= {"borderline": "", "directory": "", "reason": transition.obstacle}
        if not transition.obstacle:
            tables = get_tables(transition)
            movies, totals = zip(*map(_summarise_table, tables), strict=True)
            get_shared_geometry(movies)
            events, rows, exposure = np.sum(totals, axis=0)
            rate = events / exposure if exposure else np.nan
            record |= {"events": int(events), "at_risk": int(rows), "rate": rate}
            step_runner = _create_step_runner(runner, transition, index, len(transitions))
            try:
                if events < MIN_EVENTS:
                    raise CellfateError(f"Too few events: a fit needs {MIN_EVENTS}.")
                fit = fit_tables(tables, transition.derive_settings(settings), step_runner)
            except CellfateError as error:
                record["reason"] = str(error)
            else:
                fits[name := _choose_directory_name(transition, fits)] = annotate(fit)
                borderline = ",".join(fit.summary["doubts"])
                record |= {"selected": ",".join(fit.selected), "borderline": borderline}
                record["directory"] = name
        record |= {"from": transition.origin, "to": transition.fate, "event": transition.event}
        records.append(
            record | {"observed": transition.observed, "at_division": transition.at_division}
        )
    if not movies:
        raise CellfateError(transitions[0].obstacle)
    table = pd.DataFrame(records)[list(TransitionsResult.columns)]
    summary = {
        "states": merge_state_names(exits),
        "transitions": len(table),
        "fitted": list(fits),
        "events": int(table["events"].sum()),
        "link": settings.link,
        "time_unit": movies[0].geometry.time_unit,
        "length_unit": movies[0].geometry.length_unit,
        "movies": [movie.name for movie in movies],
        "notes": [],
    }
    fingerprint = combine_fingerprints(movie.fingerprint for movie in movies)
    result = TransitionsResult(
        settings, summary, {"transitions": table} | pack_fits(fits), fingerprint
    )
    return annotate(result)


def _summarise_table(load: Loader) -> tuple[Any, tuple[float, float, float]]:
    """Return the metadata of a risk table, and its events, rows and time at risk."""
    table = load()
    return table.metadata, (table.rows["event"].sum(), len(table.rows), table.rows["dt"].sum())


def _create_step_runner(runner: Runner, transition: Transition, index: int, total: int) -> Runner:
    """Return a runner that reports its progress as step `index` of `total`."""

    def report_progress(label: str, fraction: float) -> None:
        runner.report(f"{transition.origin} → {transition.fate}: {label}", index / total)

    return replace(runner, progress=report_progress)


def _choose_directory_name(transition: Transition, taken: Collection[str]) -> str:
    """Return a name such as "G1-to-S" that is safe on any file system and is not `taken`."""
    parts = (transition.origin, transition.fate)
    stem = "-to-".join(re.sub(r"[^\w+-]+", "_", part)[:MAX_NAME_LENGTH] for part in parts)
    names = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
    return next(name for name in names if name.casefold() not in map(str.casefold, taken))
