"""Read a hazard fit from a result directory or a saved analysis, in order to predict with it."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from napari_cellfate.analysis.archive.reader import open_analysis
from napari_cellfate.analysis.model import Analysis
from napari_cellfate.common.errors import CellfateError, format_list
from napari_cellfate.common.runner import Runner
from napari_cellfate.hazard.fit import fit_hazard
from napari_cellfate.hazard.result import HazardResult
from napari_cellfate.hazard.settings import HazardSettings
from napari_cellfate.hazard.transitions.result import TransitionsResult
from napari_cellfate.io.results import SETTINGS, SUMMARY
from napari_cellfate.io.settings import ReadSettings
from napari_cellfate.states.preparation import PREPARATION, Preparation

REFIT_NOTE = "Version 0.1 saved no fitted model, so the fit was repeated on the saved movies."


@dataclass(frozen=True)
class SavedFit:
    """A fit, with the steps that give other movies the same meaning of its states."""

    fit: HazardResult
    reading: ReadSettings
    preparation: Preparation
    notes: tuple[str, ...] = ()


def read_fit(
    path: Path | str,
    name: str | None = None,
    transition: str | None = None,
    runner: Runner | None = None,
) -> HazardResult:
    """Read a saved hazard fit, for `predict_events`.

    Parameters
    ----------
    path : Path or str
        A saved analysis, or a directory that `write_result` or `cellfate hazard` wrote.
    name : str, optional
        The name of a result in the analysis. By default it is the fit that was shown last.
    transition : str, optional
        For a fit of all transitions, the name of one, such as "G1-to-S".
    runner : Runner, optional
        Reports progress and allows cancellation. A fit of version 0.1 holds no model, and is
        repeated if the analysis holds its movies.

    Returns
    -------
    HazardResult
        The fit. From a directory it has the settings, the summary and only the table `model`.

    Raises
    ------
    CellfateError
        If `path` holds no such fit, or is damaged.
    """
    return read_saved_fit(Path(path), name, transition, runner).fit


def read_saved_fit(
    path: Path, name: str | None, transition: str | None, runner: Runner | None
) -> SavedFit:
    """Return the fit that `read_fit` describes, with its reading and preparation settings."""
    if path.is_dir():
        saved = _read_directory(path, transition)
    else:
        saved = _read_analysis(open_analysis(path, runner), path, name, transition, runner)
    calling, states = saved.fit.summary.get("state_calling", {}), saved.preparation.states
    if not (states.marker and (markers := calling.get("markers"))):
        return saved
    # A threshold that was suggested again would define other states than the model's.
    thresholds = zip(states.marker_thresholds, (m["threshold"] for m in markers), strict=True)
    states = states.with_marker_thresholds(dict(thresholds)).replace(
        min_duration=calling["min_duration"],
        hysteresis=markers[0]["hysteresis"] if len(markers) == 1 else states.hysteresis,
    )
    return replace(saved, preparation=replace(saved.preparation, states=states))


def ensure_model(fit: HazardResult, analysis: Analysis, runner: Runner | None) -> HazardResult:
    """Return `fit`, or a repeat of it if it holds no model and `analysis` holds its movies."""
    if "model" in fit.summary or not analysis.is_current(fit):
        return fit
    return fit_hazard(analysis.movies, fit.settings, runner)


def _read_directory(directory: Path, transition: str | None) -> SavedFit:
    try:
        settings, summary = (json.loads((directory / f).read_bytes()) for f in (SETTINGS, SUMMARY))
        if "fitted" in summary:
            chosen = _choose_transition(summary["fitted"], transition, directory)
            return _read_directory(directory / chosen, None)
        if "link" not in summary:
            raise ValueError("it is the result of another command")
        tables = {}
        if "model" in summary:
            tables["model"] = pd.read_csv(directory / "model.csv")
        steps = directory / PREPARATION
        saved = json.loads(steps.read_bytes()) if steps.exists() else {}
        return SavedFit(
            HazardResult(HazardSettings(**settings), summary, tables, ""),
            ReadSettings(**saved.get("reading", {})),
            Preparation.from_json(saved.get("preparation", {})),
        )
    except _ChoiceError:
        raise
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise CellfateError(
            f"{directory} holds no hazard fit ({error}). Name a directory that `cellfate hazard` "
            "wrote, or a saved analysis."
        ) from error


def _read_analysis(
    analysis: Analysis, path: Path, name: str | None, transition: str | None, runner: Runner | None
) -> SavedFit:
    kinds = [TransitionsResult.kind, *[HazardResult.kind] * (transition is None)]
    named = analysis.results.get_named(name) if name else analysis.results.find_active(kinds)
    result = named and named.result
    if isinstance(result, TransitionsResult):
        result = result.parts[_choose_transition(result.parts, transition, path)]
    if not isinstance(result, HazardResult):
        raise CellfateError(
            f"{path} holds no such hazard fit. Its results are: "
            f"{format_list(analysis.results.names) or 'none'}."
        )
    fit, states = ensure_model(result, analysis, runner), analysis.state_settings
    if not (states.marker or states.column or fit.settings.state):
        sources = (movie.states.source for movie in analysis.movies if movie.states)
        states = states.replace(column=next(sources, None) if fit.summary["origin"] else None)
    preparation = Preparation(states, any(entry.drift_subtracted for entry in analysis.entries))
    return SavedFit(fit, ReadSettings(), preparation, (REFIT_NOTE,) * (fit is not result))


class _ChoiceError(CellfateError):
    """A fit of all transitions was named without one of its transitions."""


def _choose_transition(names: Iterable[str], requested: str | None, path: Path) -> str:
    by_key = {name.casefold(): name for name in names}
    if (chosen := by_key.get((requested or "").casefold())) is None:
        raise _ChoiceError(
            f"{path} holds a fit of all transitions. Choose one (--transition) from: "
            f"{format_list(by_key.values(), 30) or 'none was fitted'}."
        )
    return chosen
