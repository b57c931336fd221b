"""Choose the coordinates, the weights and the likelihood from short pilot fits."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from napari_cellfate.circuits.blocks.chains import SMALL_CIRCUIT, Plan, run_pilot
from napari_cellfate.circuits.blocks.inputs import ModelInputs
from napari_cellfate.circuits.blocks.preparation.annotations import read_annotations
from napari_cellfate.circuits.blocks.preparation.geometry import (
    estimate_geometry,
    extract_position_traits,
    reflect_positions,
)
from napari_cellfate.circuits.blocks.preparation.layout import infer_layout
from napari_cellfate.circuits.blocks.preparation.weights import apply_powers, choose_powers
from napari_cellfate.circuits.blocks.sampler.chain import Chain
from napari_cellfate.circuits.blocks.sampler.link_functions import COUNT_LIKELIHOODS
from napari_cellfate.circuits.blocks.sampler.problem import choose_likelihood
from napari_cellfate.circuits.blocks.settings import BlockSettings
from napari_cellfate.circuits.evaluation.logistic import to_log_odds
from napari_cellfate.circuits.graph.circuit import Circuit
from napari_cellfate.circuits.latent.selection import MAX_CELLS, MAX_LINKS, split_validation
from napari_cellfate.common.errors import CellfateError
from napari_cellfate.common.runner import Runner

MIN_SATURATION = 1.3
"""Above this mean latent count per link, a model without propensities is tried as well."""
MIN_LAYOUT_GAIN = 0.05
"""The fraction by which a layout, and each further axis, must lower the held-out log loss.
Two pilots of the same model can differ by about 0.03."""
MIN_LAYOUT_LINKS = 200
MIN_CLUSTERING = 0.01
"""A large circuit with a lower clustering coefficient has no layout worth the cost of a pilot."""


@dataclass(frozen=True, eq=False)
class Preparation:
    """The model that the chains will fit, and how it was chosen."""

    plan: Plan
    summary: dict[str, Any]
    layout: np.ndarray | None = None
    """(cells, 2) coordinates for drawing, if any were inferred from the links."""


def prepare_model(circuit: Circuit, settings: BlockSettings, runner: Runner) -> Preparation:
    """Choose everything about the model that `settings` leave to the data."""
    inputs, likelihood = read_annotations(circuit, settings), choose_likelihood(circuit, settings)
    _validate_counts(circuit, likelihood)
    no_coordinates = np.empty((len(circuit), 0))
    if circuit.copresence is not None:
        inputs = inputs if settings.distance else inputs.with_coordinates(no_coordinates)
        return Preparation(Plan(inputs, settings), {})

    def with_weights(
        inputs: ModelInputs, types: np.ndarray | None
    ) -> tuple[ModelInputs, list[float]]:
        if likelihood == "degree-corrected":
            powers = (
                choose_powers(circuit, types) if settings.weights else [0.0] * len(inputs.weighted)
            )
            return apply_powers(inputs, circuit, powers, types), powers
        if likelihood in COUNT_LIKELIHOODS:
            return replace(inputs, weighted=(True,) * len(inputs.weighted)), [1.0] * len(
                inputs.weighted
            )
        powers = [0.0] * len(inputs.weighted)
        return apply_powers(inputs, circuit, powers, None), powers

    runner.report("Learning the geometry")
    summary: dict[str, Any] = {}
    inputs, layout = with_weights(inputs, None)[0], None
    coordinates, pilot = no_coordinates, None
    if settings.distance and circuit.axes:
        inputs, pilot, summary = _choose_geometry(inputs, settings, runner)
        coordinates = inputs.circuit.positions
    inputs = inputs.with_coordinates(coordinates)
    if settings.distance and settings.layout and not coordinates.size and _is_embeddable(circuit):
        runner.report("Inferring a layout")
        inputs, pilot, layout, gain = _choose_layout(inputs, settings, runner)
        summary |= {"layout_axes": len(inputs.circuit.axes), "layout_gain": gain}
    runner.report("Choosing the likelihood")
    pilot = pilot or run_pilot(inputs, settings, runner)
    types = pilot.samples[-1].astype(np.int64)
    inputs, powers = with_weights(inputs, types)
    if isinstance(pilot, Chain) and not any(powers) and pilot.saturation > MIN_SATURATION:
        plain, previous = settings.replace(propensities=False), pilot.problem.inputs
        # The scores are comparable only for the same visible links and the same traits.
        if (
            layout is not None
            or previous.traits.shape != inputs.traits.shape
            or any(previous.weighted)
        ):
            pilot = run_pilot(inputs, settings, runner)
        pilots: list[Any] = [pilot, run_pilot(inputs, plain, runner)]
        if pilots[1].estimate_evidence() > pilots[0].estimate_evidence():
            settings, types = plain, pilots[1].samples[-1].astype(np.int64)
    return Preparation(Plan(inputs, settings, types), summary | {"weight_powers": powers}, layout)


def _validate_counts(circuit: Circuit, likelihood: str) -> None:
    for relation in circuit.relations if likelihood in ("poisson", "negative-binomial") else ():
        if (relation.weight % 1).any():
            raise CellfateError(
                f"The {likelihood} likelihood needs counts, but '{relation.name}' has weights "
                "that are not whole numbers. Use the auto likelihood, which rescales them."
            )


def _choose_geometry(
    inputs: ModelInputs, settings: BlockSettings, runner: Runner
) -> tuple[ModelInputs, Any, dict[str, Any]]:
    """Return `inputs` with learnt coordinates and position traits, any pilot, and a summary."""
    circuit = inputs.circuit
    positions = reflect_positions(circuit.positions, inputs.sides)
    summary: dict[str, Any] = {"mirrored": positions is not circuit.positions}
    if not settings.geometry:
        return inputs.with_coordinates(positions), None, summary
    geometry = estimate_geometry(circuit, positions, np.zeros(len(circuit), int))
    pilot = run_pilot(inputs.with_coordinates(positions @ geometry.governing), settings, runner)
    types = pilot.samples[-1].astype(np.int64)
    geometry = estimate_geometry(circuit, positions, types)
    known = np.where(circuit.cells[circuit.axes].isna(), np.nan, positions)
    marking = extract_position_traits(known, geometry, types, inputs.traits)
    summary |= {
        "metric": dict(zip(circuit.axes, geometry.governing.tolist(), strict=True)),
        "governing_directions": geometry.governing.shape[1],
        "marking_directions": marking.shape[1],
    }
    inputs = replace(inputs, traits=np.column_stack((inputs.traits, marking)))
    return inputs.with_coordinates(positions @ geometry.governing), pilot, summary


def _is_embeddable(circuit: Circuit) -> bool:
    link_count = sum(len(relation.source) for relation in circuit.relations)
    if not MIN_LAYOUT_LINKS <= link_count <= MAX_LINKS or len(circuit) > MAX_CELLS:
        return False
    if len(circuit) <= SMALL_CIRCUIT:
        return True
    graph = circuit.partner_graph.astype(np.float32)
    rows = graph[:: len(circuit) // 500]
    paths = rows @ graph
    return bool(paths.multiply(rows).sum() > MIN_CLUSTERING * paths.sum())


def _choose_layout(
    inputs: ModelInputs, settings: BlockSettings, runner: Runner
) -> tuple[ModelInputs, Any, np.ndarray, float]:
    """Return `inputs` with any layout that held-out links favour, its pilot, and a 2D layout.

    The last value is the fraction by which the best layout lowered the held-out log loss.
    """
    validation = split_validation(inputs.circuit, settings.seed)
    visible = replace(inputs, circuit=inputs.circuit.hide(validation.pairs))
    layout = infer_layout(visible.circuit, settings.seed, runner)
    rows = len(inputs.circuit.hidden) + np.arange(len(validation.pairs))

    def score_layout(axis_count: int) -> tuple[Any, np.ndarray]:
        pilot = run_pilot(visible.with_coordinates(layout[:, :axis_count]), settings, runner)
        odds = to_log_odds(pilot.predicted[rows, validation.pairs.relation] / len(pilot.samples))
        return pilot, validation.weight * np.logaddexp(0, np.where(validation.linked, -odds, odds))

    chosen, (pilot, losses) = 0, score_layout(0)
    baseline, gain = losses.sum(), -np.inf
    for axis_count in (2, 3):
        candidate, candidate_losses = score_layout(axis_count)
        differences = losses - candidate_losses
        gain = max(gain, 1 - candidate_losses.sum() / baseline)
        noise = 3 * differences.std() * len(differences) ** 0.5
        if differences.sum() <= max(noise, MIN_LAYOUT_GAIN * losses.sum()):
            break
        chosen, pilot, losses = axis_count, candidate, candidate_losses
    return inputs.with_coordinates(layout[:, :chosen]), pilot, layout[:, :2], float(gain)
