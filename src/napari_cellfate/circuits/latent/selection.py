"""Choose the kernel, dimensions and regularisation on a validation split, then fit all pairs."""

from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from napari_cellfate.circuits.evaluation.holdout import HeldOut, hold_out
from napari_cellfate.circuits.evaluation.logistic import compute_log_loss
from napari_cellfate.circuits.graph.circuit import Circuit
from napari_cellfate.circuits.latent.calibration import fit_calibration, measure_shared_partners
from napari_cellfate.circuits.latent.kernels import LATENT_KERNELS
from napari_cellfate.circuits.latent.model import Model, Parameters
from napari_cellfate.circuits.latent.optimiser import TrainingData, train_model
from napari_cellfate.circuits.latent.predictor import Predictor
from napari_cellfate.circuits.latent.settings import EmbedSettings
from napari_cellfate.common.errors import CellfateError
from napari_cellfate.common.runner import Runner

VALIDATION_FRACTION = 0.1
AUTO_KERNELS = ("student", "product")
FIRST_DIMENSIONS = 16
# The dimensions to try next, in groups, for as long as the key is the best so far.
NEXT_DIMENSIONS = {16: ((32,), (8,)), 8: ((2, 4),)}
RUN_COUNT = 2
# By default a run takes as many steps as visit this many pairs, within the limits.
PAIR_VISITS = 100_000_000
STEP_LIMITS = (200, 1000)
# The same for a trial. Shorter trials would favour too few dimensions, which average out sooner.
TRIAL_PAIR_VISITS = 44_000_000
TRIAL_STEP_LIMITS = (50, 250)
MAX_CELLS = 250_000
MAX_LINKS = 10_000_000


class Candidate(NamedTuple):
    kernel: str
    dimensions: int
    regularisation: float


@dataclass(frozen=True, eq=False)
class Trial:
    """A short fit without the validation pairs."""

    candidate: Candidate
    odds: np.ndarray
    """Of the validation pairs, before calibration."""
    loss: float
    """For each validation pair."""


@dataclass(frozen=True, eq=False)
class SelectedModel:
    predictor: Predictor
    validation: HeldOut
    odds: np.ndarray
    """Of the validation pairs, from the best trial."""
    trials: list[Trial]
    """The best first."""
    steps: int


def select_model(circuit: Circuit, settings: EmbedSettings, runner: Runner) -> SelectedModel:
    """Select a candidate on validation pairs, fit it to all pairs, and calibrate it."""
    _validate_inputs(circuit, settings)
    runner.report("Choosing validation pairs")
    validation = split_validation(circuit, settings.seed)
    visible = circuit.hide(validation.pairs)
    trials, steps = _run_trials(visible, validation, settings, runner)
    data, best = TrainingData.from_circuit(circuit, settings), trials[0]
    job = partial(
        _train_candidate, data, settings, runner.create_job_runner(), best.candidate, steps
    )
    draws = list(chain(*runner.map(job, range(RUN_COUNT), "Fitting the embedding")))

    pairs = validation.pairs
    extra = np.empty((len(pairs), 0))
    if settings.shared_partners:
        extra = measure_shared_partners(
            visible, pairs.source, pairs.target, 1 - VALIDATION_FRACTION
        )
    calibration, odds = fit_calibration(validation, best.odds, extra, len(circuit.relations))
    # A large graph's split hides a fraction of its links but few unlinked pairs, so the trials
    # were fitted to a sparser graph than the final model.
    sparser = np.unique(pairs.relation[validation.weight > 1])
    calibration[sparser, 0] += calibration[sparser, 1] * np.log1p(-VALIDATION_FRACTION)
    predictor = Predictor(
        _build_model(data, settings, best.candidate), data.knots, draws, calibration
    )
    return SelectedModel(predictor, validation, odds, trials, steps)


def split_validation(circuit: Circuit, seed: int) -> HeldOut:
    """Hold out validation pairs, with a seed distinct from any that drew the hidden pairs."""
    derived_seed = np.random.default_rng([seed, len(circuit.hidden)]).integers(2**32, 2**62)
    return hold_out(circuit, VALIDATION_FRACTION, int(derived_seed))


def _validate_inputs(circuit: Circuit, settings: EmbedSettings) -> None:
    """Raise `CellfateError` if `circuit` is empty, is too large or does not suit `settings`."""
    links = sum(len(relation.source) for relation in circuit.relations)
    if not links:
        raise CellfateError(
            f"{circuit.name}: every link is among the pairs to predict, so there is nothing to "
            "learn from. Predict fewer pairs."
        )
    if len(circuit) > MAX_CELLS or links > MAX_LINKS:
        raise CellfateError(
            f"{circuit.name} has {len(circuit):,} cells and {links:,} links, but an embedding "
            f"takes at most {MAX_CELLS:,} cells and {MAX_LINKS:,} links. Embed one region at a "
            "time, or drop the weakest links."
        )
    if settings.spaces == "two" and not any(r.directed for r in circuit.relations):
        raise CellfateError(
            f"{circuit.name} has no directed relation, so sending cannot be told from receiving. "
            "Use one space."
        )


def _run_trials(
    visible: Circuit, validation: HeldOut, settings: EmbedSettings, runner: Runner
) -> tuple[list[Trial], int]:
    """Return the trials by increasing loss, and the final fit's step count."""
    data = TrainingData.from_circuit(visible, settings)
    pairs = sum(len(batch.source) for batches in data.batches for batch in batches)
    steps = settings.steps or int(np.clip(PAIR_VISITS // (pairs + 1), *STEP_LIMITS))
    trial_steps = int(np.clip(TRIAL_PAIR_VISITS // (pairs + 1), *TRIAL_STEP_LIMITS))
    if settings.steps:
        trial_steps = settings.steps // 4
    job = partial(
        _run_trial, visible, validation, data, settings, runner.create_job_runner(), trial_steps
    )
    kernels = AUTO_KERNELS if settings.kernel == "auto" else (settings.kernel,)
    given = (settings.regularisation,) if settings.regularisation else ()
    size = settings.dimensions or FIRST_DIMENSIONS
    candidates = [
        Candidate(kernel, size, regularisation)
        for kernel in kernels
        for regularisation in given or LATENT_KERNELS[kernel].regularisations
    ]
    trials: list[Trial] = []
    while candidates:
        trials += runner.map(
            job,
            candidates,
            f"Validating models {len(trials) + 1} to {len(trials) + len(candidates)}",
        )
        trials.sort(key=lambda trial: trial.loss)
        best = trials[0].candidate
        tried = {trial.candidate.dimensions for trial in trials}
        groups = () if settings.dimensions else NEXT_DIMENSIONS.get(best.dimensions, ())
        sizes = next((group for group in groups if tried.isdisjoint(group)), ())
        candidates = [best._replace(dimensions=size) for size in sizes]
    return trials, steps


def _run_trial(
    visible: Circuit,
    validation: HeldOut,
    data: TrainingData,
    settings: EmbedSettings,
    runner: Runner,
    steps: int,
    candidate: Candidate,
) -> Trial:
    """Fit `candidate` to `visible`, and score it on `validation`."""
    draws = _train_candidate(data, settings, runner, candidate, steps, 0)
    predictor = Predictor(_build_model(data, settings, candidate), data.knots, draws)
    odds = predictor.predict_pairs(visible, validation.pairs).sum(axis=1)
    _, calibrated = fit_calibration(validation, odds, np.empty((len(odds), 0)), len(data.batches))
    loss = compute_log_loss(calibrated, validation.linked, validation.weight)
    return Trial(candidate, odds, loss / max(validation.weight.sum(), 1))


def _build_model(data: TrainingData, settings: EmbedSettings, candidate: Candidate) -> Model:
    spaces = 1 if settings.spaces == "one" else 1 + any(data.directed)
    form = settings.cell_terms, data.directed, len(data.knots)
    return Model(candidate.kernel, candidate.dimensions, spaces, *form)


def _train_candidate(
    data: TrainingData,
    settings: EmbedSettings,
    runner: Runner,
    candidate: Candidate,
    steps: int,
    run: int,
) -> list[Parameters]:
    """Train `candidate` for `steps` steps; the index `run` selects the random stream."""
    return train_model(
        _build_model(data, settings, candidate),
        data,
        regularisation=candidate.regularisation,
        loss=settings.loss,
        steps=steps,
        seed=(settings.seed, run),
        runner=runner,
    )
