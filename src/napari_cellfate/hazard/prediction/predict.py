"""Predict from a hazard result, for the same or other movies."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from napari_cellfate.common.errors import CellfateError, format_list
from napari_cellfate.common.runner import Runner
from napari_cellfate.hazard.fitted_model import FittedModel
from napari_cellfate.hazard.glm.links.registry import LINKS
from napari_cellfate.hazard.prediction.predictor import Predictor, format_flags, is_clock
from napari_cellfate.hazard.prediction.result import PredictionResult
from napari_cellfate.hazard.prediction.rows import build_prediction_rows
from napari_cellfate.hazard.prediction.settings import PredictionSettings
from napari_cellfate.hazard.result import HazardResult
from napari_cellfate.hazard.risk.feature_names import find_feature_name
from napari_cellfate.hazard.risk.table import TRACKED_TIMES, combine_fingerprints
from napari_cellfate.movie.movie import Movie
from napari_cellfate.states.provenance import get_provenance, list_reading_notes, with_state_calling

RESPONSE_FACTORS = (0, 0.25, 0.5, 0.75, 1, 1.25, 1.5, 1.75, 2)


def predict_events(
    fit: HazardResult,
    movies: Movie | Iterable[Movie],
    settings: PredictionSettings | None = None,
    runner: Runner | None = None,
) -> PredictionResult:
    """Predict each cell's rate, and its probability of the event within a horizon.

    A row's prediction uses its own and earlier frames. The fitted random effects are not used,
    even in the fitted movie, because they were estimated from its later frames.

    Parameters
    ----------
    fit : HazardResult
        From `fit_hazard`, `TransitionsResult.get_fit` or `read_fit`.
    movies : Movie or iterable of Movie
        The movies, in the fit's units. A generator is read one movie at a time.
    settings : PredictionSettings, optional
        The horizon, and the features that are scaled.
    runner : Runner, optional
        Reports progress and allows cancellation.

    Returns
    -------
    PredictionResult
        One prediction for each detection at risk, and the change in the mean rate under `scale`.

    Raises
    ------
    CellfateError
        If `fit` holds no model or has a baseline for each frame, a movie has other units or lacks a
        feature, a scaled feature is not a number in the model, or no cell is at risk.
    """
    settings, runner, model = settings or PredictionSettings(), runner or Runner(), load_model(fit)
    factors, description = _resolve_factors(settings, fit), model.description
    overrides = settings.model_dump(include={"state", "field", "border"}, exclude_none=True)
    fit_settings, link = fit.settings.replace(**overrides), LINKS[fit.settings.link]
    scenarios = {
        (feature, factor): factors | {feature: factor}
        for feature, chosen in factors.items()
        for factor in sorted({*RESPONSE_FACTORS, chosen})
    }
    sums: dict[Any, Any] = defaultdict(float)
    outside: Counter[str] = Counter()
    parts, identities, notes, overrun_count = [], [], [], 0
    for index, movie in enumerate([movies] if isinstance(movies, Movie) else movies):
        runner.report(f"Predicting for {movie.name}")
        rows = build_prediction_rows(movie, model, fit_settings, runner)
        provenance = get_provenance(movie, fit_settings.state)
        identities.append((movie.name, provenance, movie.fingerprint, len(movie.frame)))
        notes += [
            *list_reading_notes(movie),
            *rows.notes,
            *_describe_unknown_condition(movie, model),
        ]
        if not len(rows.detections):
            notes.append(f"No cell of {movie.name} is at risk.")
            continue
        quiet = Runner(stop=runner.stop, threads=runner.threads)
        unscaled = Predictor(model, link, rows, fit_settings.rings, {}, quiet)
        scaled = unscaled.with_factors(factors)
        masks = scaled.find_outside_range()
        outside += {name: int(mask.sum()) for name, mask in masks.items()}
        overrun_count += scaled.count_clock_overruns(settings.horizon)
        table = _build_table(scaled, unscaled, settings.horizon, format_flags(masks))
        parts.append(table.assign(movie_index=index, detection=rows.detections))
        sums[None] += unscaled.sum_rates()
        for key, scenario in scenarios.items():
            sums[key] += unscaled.with_factors(scenario).sum_rates()
    if not parts:
        raise CellfateError(
            f"No cell is at risk of the event {description.event.label}. Check the states, and "
            "that the features are not missing."
        )
    predictions, internal = pd.concat(parts, ignore_index=True), ["movie_index", "detection"]
    tables = {"predictions": predictions.drop(columns=internal), "rows": predictions[internal]}
    names, provenances, fingerprints, detection_counts = map(list, zip(*identities, strict=True))
    summary = {
        **{key: fit.summary[key] for key in ("event", "origin", "time_unit", "length_unit")},
        "at_risk": len(predictions),
        "horizon": settings.horizon,
        "scale": factors,
        "mean_rate": float(predictions["rate"].mean()),
        "mean_probability": float(predictions["probability"].mean()),
        "outside_range": dict(outside),
        "flagged_rows": int((predictions["outside_range"] != "").sum()),
        "clock_overruns": overrun_count,
        "clocks": [
            n for n in description.ranges if is_clock(n) and n not in TRACKED_TIMES.values()
        ],
        "evidence": {name: fit.summary["evidence"].get(name) for name in factors},
        "held_out": fit.summary["held_out"],
        "resampled_unit": fit.summary["resampled_unit"],
        "random_effect_sd": description.random_effect_sd,
        "marker_delay": description.delay,
        "fitted_movies": fit.summary["movies"],
        "movies": names,
        "detections": detection_counts,
        "notes": list(dict.fromkeys(notes)),
    }
    if factors:
        is_shrunk = not factors.keys().isdisjoint(description.shrunk_features)
        ratios = {
            key: _estimate_ratio(model, link.is_log_scale, sums[key], sums[None], is_shrunk)
            for key in scenarios
        }
        tables["response"] = pd.DataFrame(
            [{"feature": name, "factor": float(k), **ratio} for (name, k), ratio in ratios.items()]
        )
        summary["rate_ratio"] = ratios[next(iter(factors.items()))]
        summary["unscaled_mean_probability"] = float(predictions["unscaled_probability"].mean())
    result = PredictionResult(settings, summary, tables, combine_fingerprints(fingerprints))
    return with_state_calling(result, zip(names, provenances, strict=True))


def load_model(fit: HazardResult) -> FittedModel:
    """Return the model in `fit`; raise `CellfateError` if it has none that can predict."""
    if not isinstance(fit, HazardResult):
        raise CellfateError("A prediction needs the fit of one event. Choose one transition's fit.")
    if "model" not in fit.summary:
        raise CellfateError(
            "Version 0.1 made this fit, and did not save the fitted model. Fit it again: "
            "`cellfate run RESULT TRACKS --out DIR` repeats its settings."
        )
    if fit.settings.per_frame_baseline:
        raise CellfateError(
            "This fit has a baseline for each of its own frames, and so no rate for any other. "
            "Fit again without --per-frame-baseline."
        )
    try:
        return FittedModel.from_plain_data(fit.summary["model"], fit.tables["model"])
    except (ValueError, LookupError, TypeError) as error:
        raise CellfateError(f"The saved model cannot be read ({error}). Fit it again.") from None


def list_scalable_features(fit: HazardResult) -> list[str]:
    """Return the features of the model in `fit` that are numbers or neighbour counts."""
    terms = fit.summary.get("model", {}).get("terms", ())
    return list({t["feature"]: None for t in terms if t["kind"] in ("line", "curve", "kernel")})


def _resolve_factors(settings: PredictionSettings, fit: HazardResult) -> dict[str, float]:
    scalable = list_scalable_features(fit)
    factors = {find_feature_name(name, scalable): k for name, k in settings.factors.items()}
    if unknown := [name for name in factors if name not in scalable]:
        raise CellfateError(
            f"'{unknown[0]}' cannot be scaled, as it is none of the model's numeric features: "
            f"{format_list(scalable, 20) or 'there are none'}."
        )
    return factors


def _describe_unknown_condition(movie: Movie, model: FittedModel) -> list[str]:
    conditions = dict.fromkeys(
        each.condition for each in model.description.baselines if each.condition
    )
    if len(conditions) < 2 or movie.condition in conditions:
        return []
    return [
        f"{movie.name} is in none of the fitted conditions ({format_list(conditions)}), so it has "
        "their average baseline."
    ]


def _build_table(
    scaled: Predictor, unscaled: Predictor, horizon: float, flags: pd.Series
) -> pd.DataFrame:
    movie, rows = scaled.rows.movie, scaled.rows.detections
    low, high = scaled.compute_rate_interval()
    columns: dict[str, Any] = {
        "track_id": movie.detections["track_id"].array.take(rows),
        "frame": movie.frame[rows],
        "rate": scaled.rate,
        "probability": scaled.compute_probability(horizon),
        "rate_low": low,
        "rate_high": high,
    }
    if scaled is not unscaled:
        columns["unscaled_rate"] = unscaled.rate
        columns["unscaled_probability"] = unscaled.compute_probability(horizon)
    return pd.DataFrame(
        columns | {"outside_range": flags, "time": movie.time[rows], "movie": movie.name}
    )


def _estimate_ratio(
    model: FittedModel,
    is_log_scale: bool,
    scaled: np.ndarray,
    unscaled: np.ndarray,
    is_shrunk: bool,
) -> Mapping[str, float]:
    """Return the ratio of two outputs of `Predictor.sum_rates`, with its delta-method interval.

    If `is_shrunk`, the interval also covers that of the weights without shrinkage, so that it shows
    how large a change the data allow.
    """
    if not unscaled[0]:
        return dict.fromkeys(("ratio", "low", "high"), np.nan)
    ratio = scaled[0] / unscaled[0]
    gradient = (scaled[1:] - ratio * unscaled[1:]) / unscaled[0]
    estimates = [(model.weights, model.covariance)]
    estimates += [(model.unshrunk_weights, model.unshrunk_covariance)] * is_shrunk
    bounds = [
        gradient @ (weights - model.weights)
        + sign
        * model.description.critical_value
        * np.sqrt(max(gradient @ covariance @ gradient, 0))
        for weights, covariance in estimates
        for sign in (-1, 1)
    ]
    changes = np.array([min(bounds), max(bounds)])
    low, high = ratio * np.exp(changes / ratio) if is_log_scale else np.maximum(ratio + changes, 0)
    return {"ratio": float(ratio), "low": float(low), "high": float(high)}
