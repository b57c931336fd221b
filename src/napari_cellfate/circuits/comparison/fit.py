"""Score several connectivity models on the same held-out pairs."""

from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from napari_cellfate.circuits.blocks.fit import fit_blocks
from napari_cellfate.circuits.blocks.settings import BlockSettings
from napari_cellfate.circuits.comparison.baselines import predict_by_distance, predict_by_svd
from napari_cellfate.circuits.comparison.settings import MODELS, CompareSettings
from napari_cellfate.circuits.evaluation.holdout import HeldOut, hold_out, score
from napari_cellfate.circuits.evaluation.logistic import fit_logistic, to_log_odds, with_intercept
from napari_cellfate.circuits.graph.circuit import Circuit, Pairs
from napari_cellfate.circuits.latent.selection import (
    VALIDATION_FRACTION,
    select_model,
    split_validation,
)
from napari_cellfate.circuits.latent.settings import EmbedSettings
from napari_cellfate.common.errors import CellfateError, format_list
from napari_cellfate.common.result import Outline, Result
from napari_cellfate.common.runner import Runner

STACK = "stack"
NEED_DISTANCE = ("distance", "blocks")
# Predictions settle long before the partition does, so fewer chains serve.
BLOCKS = BlockSettings(chains=2, iterations=96)
LATENT = {
    "latent-distance": EmbedSettings(
        kernel="distance", spaces="one", cell_terms=False, distance=False, shared_partners=False
    ),
    "latent-triplet": EmbedSettings(kernel="student", loss="triplet", shared_partners=False),
    "latent": EmbedSettings(),
}


class CompareResult(Result[CompareSettings]):
    """The result of `compare_models`: mean scores in `comparison`, and each split's in `scores`."""

    kind = "compare"
    title = "Which model predicts connectivity best"
    settings_type = CompareSettings
    exported = ("comparison", "scores", "curves")
    reported = ("comparison",)

    @property
    def question(self) -> str:
        """The question that the result answers."""
        return f"{self.title}?"

    def sentences(self) -> list[str]:
        """Return the findings and their caveats as sentences."""
        return self.build_outline().to_sentences()

    def build_outline(self) -> Outline:
        """Return the verdict, findings and notes."""
        sentences = []
        for relation, table in self.tables["comparison"].groupby("relation", sort=False):
            single, stack = (
                table[(table["model"] == STACK) == is_stack] for is_stack in (False, True)
            )
            best, *others = single.itertuples()
            text = (
                f"For '{relation}', {best.model} predicts held-out links best, with an average "
                f"precision of {best.average_precision:.3f} (95% interval over {best.splits} "
                f"splits {best.low:.3f} to {best.high:.3f}) and an AUC of {best.auc:.3f}."
            )
            if close := [other.model for other in others if not other.clearly_worse]:
                text += f" These splits do not set it apart from {format_list(close)}."
            if len(stack):
                text += f" The stack of all models reaches {stack.average_precision.item():.3f}."
            sentences.append(text)
        if skipped := self.summary["skipped"]:
            sentences.append(
                f"Left out, because the cells have no positions: {format_list(skipped)}."
            )
        if unscored := self.summary["unscored"]:
            sentences.append(
                f"Too few links or unlinked pairs to be scored: {format_list(unscored)}."
            )
        return Outline(sentences[0], sentences[1:], (), self.summary["notes"])

    def methods(self) -> str:
        settings, names = self.settings, self.summary["models"]
        described = "; ".join(f"{MODELS[name]} ({name})" for name in names)
        stack = (
            f"A further {VALIDATION_FRACTION:.0%} of the pairs were hidden from every model, and a "
            "logistic regression on the models' log odds for these, with no negative weight, made "
            "the stack. "
        )
        return (
            f"In each of {settings.splits} splits, {settings.holdout:.0%} of each relation's "
            "pairs were hidden at random, with their mirrors if it has no direction. The same "
            f"remaining pairs were fitted by: {described}. Each model chose its settings without "
            f"the hidden pairs. {stack * (len(names) > 1)}Predictions of the hidden pairs were "
            "scored by average precision and the area under the ROC curve (AUC). Intervals are "
            "Student's t intervals over splits, and a model is called clearly worse where that of "
            "its paired difference from the best single model lies below zero. They show the "
            "variation between splits of this circuit, and not between animals. The curves are "
            f"those of the first split. The seed was {settings.seed}."
        )


def compare_models(
    circuit: Circuit, settings: CompareSettings | None = None, runner: Runner | None = None
) -> CompareResult:
    """Fit each model without the same pairs, on several splits, and score its predictions.

    Parameters
    ----------
    circuit : Circuit
        The cells and their links.
    settings : CompareSettings, optional
        The models, the number of splits and the held-out fraction.
    runner : Runner, optional
        Progress, cancellation and the executor of the fits.

    Returns
    -------
    CompareResult
        Each model's average precision and AUC, with 95% intervals over the splits.

    Raises
    ------
    CellfateError
        If every requested model needs positions that the circuit lacks, or the circuit is too small
        to score.
    """
    settings, runner = settings or CompareSettings(), runner or Runner()
    requested = settings.models or tuple(MODELS)
    has_positions = bool(circuit.axes) or circuit.copresence is not None
    names = [name for name in requested if has_positions or name not in NEED_DISTANCE]
    if not names:
        raise CellfateError(
            f"{circuit.name} has no x, y or z for {format_list(requested)}. Add positions."
        )
    runner.report("Choosing held-out pairs")
    seeds = range(settings.seed, settings.seed + settings.splits)
    splits = {seed: _split_pairs(circuit, settings.holdout, seed, len(names) > 1) for seed in seeds}
    # The slowest models come last in `MODELS`; starting with them keeps every core busy to the end.
    jobs = [(name, seed, splits[seed][0]) for name, seed in product(names[::-1], seeds)]
    predictions = runner.map(
        partial(_predict_pairs, circuit, runner.create_job_runner()), jobs, "Fitting the models"
    )
    odds = {job[:2]: values for job, values in zip(jobs, predictions, strict=True)}

    scores, curves = [], []
    for number, (seed, (_, held, stacking)) in enumerate(splits.items(), 1):
        runner.report("Scoring", number / len(splits))
        both = np.column_stack([odds[name, seed] for name in names])
        tested = dict(zip(names, both[: len(held.pairs)].T, strict=True))
        if stacking:
            tested[STACK] = _stack_predictions(both, held.pairs, stacking)
        for name, values in tested.items():
            table, curve = score(circuit, held, values)
            scores.append(table.assign(model=name, split=number))
            curves += [curve.assign(model=name)] * (number == 1)
    tables = {
        "scores": pd.concat(scores, ignore_index=True),
        "curves": pd.concat(curves, ignore_index=True),
    }
    comparison = tables["comparison"] = _summarise_scores(circuit, tables["scores"])
    summary = {
        "cells": len(circuit),
        "models": names,
        "best": dict(comparison[comparison["model"] != STACK].groupby("relation")["model"].first()),
        "skipped": [name for name in requested if name not in names],
        "unscored": [
            r.name for r in circuit.relations if r.name not in set(comparison["relation"])
        ],
        "notes": list(circuit.notes),
    }
    return CompareResult(settings, summary, tables, circuit.fingerprint)


def _split_pairs(
    circuit: Circuit, fraction: float, seed: int, stack: bool
) -> tuple[Pairs, HeldOut, HeldOut | None]:
    """Return all pairs to hide, the pairs to score, and the pairs that fit the stack."""
    held = hold_out(circuit, fraction, seed)
    if not stack:
        return held.pairs, held, None
    stacking = split_validation(circuit.hide(held.pairs), seed)
    return held.pairs + stacking.pairs, held, stacking


def _predict_pairs(circuit: Circuit, runner: Runner, job: tuple[str, int, Pairs]) -> np.ndarray:
    """Fit the model named in `job` without its pairs, and return their log odds."""
    name, seed, pairs = job
    runner.check()
    visible = circuit.hide(pairs)
    if name in LATENT:
        predictor = select_model(visible, LATENT[name].replace(seed=seed), runner).predictor
        return predictor.predict_pairs(visible, pairs).sum(axis=1)
    if name == "svd":
        return predict_by_svd(visible, pairs, seed)
    if name in ("distance", "degree"):
        return predict_by_distance(visible, pairs, seed, degrees=name == "degree")
    result = fit_blocks(visible, BLOCKS.replace(distance=name == "blocks", seed=seed), runner)
    return to_log_odds(
        result.tables["predictions"]["probability"].to_numpy()[len(circuit.hidden) :]
    )


def _stack_predictions(odds: np.ndarray, tested: Pairs, stacking: HeldOut) -> np.ndarray:
    """Fit the stack on the `stacking` rows of `odds`, and return its log odds for `tested`."""
    features, model_count = with_intercept(odds), odds.shape[1]
    to_test, to_fit = features[: len(tested)], features[len(tested) :]
    prior_mean, stacked = np.r_[0, np.full(model_count, 1 / model_count)], np.zeros(len(tested))
    for index in np.unique(tested.relation):
        in_relation = stacking.pairs.relation == index
        weights = fit_logistic(
            to_fit[in_relation],
            stacking.linked[in_relation],
            stacking.weight[in_relation],
            prior_mean,
            0,
        )
        stacked[tested.relation == index] = to_test[tested.relation == index] @ weights
    return stacked


def _summarise_scores(circuit: Circuit, scores: pd.DataFrame) -> pd.DataFrame:
    """Tabulate each relation's mean scores and intervals, by decreasing average precision."""
    tables = []
    for relation, in_relation in scores.groupby("relation"):
        precision, auc = (
            in_relation.pivot(index="split", columns="model", values=v)
            for v in ("average_precision", "auc")
        )
        if (splits := len(precision)) < 2:
            continue
        t_quantile, mean = stdtrit(splits - 1, 0.975), precision.mean()
        differences = precision.sub(precision[mean.drop(STACK, errors="ignore").idxmax()], axis=0)
        table = {
            "average_precision": mean,
            "low": (mean - t_quantile * precision.sem()).clip(0),
            "high": (mean + t_quantile * precision.sem()).clip(upper=1),
            "auc": auc.mean(),
            "auc_low": (auc.mean() - t_quantile * auc.sem()).clip(0),
            "auc_high": (auc.mean() + t_quantile * auc.sem()).clip(upper=1),
            "clearly_worse": differences.mean() + t_quantile * differences.sem() < 0,
            "splits": splits,
        }
        ranked = pd.DataFrame(table).sort_values("average_precision", ascending=False).reset_index()
        ranked.insert(1, "relation", relation)
        tables.append(ranked)
    if not tables:
        raise CellfateError(
            f"{circuit.name} is too small to compare models: the held-out pairs need both links "
            "and unlinked pairs. Hold out a larger share, or add cells."
        )
    return pd.concat(tables, ignore_index=True)
