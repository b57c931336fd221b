"""Preprocess a circuit for the sampler."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from napari_cellfate.circuits.blocks.inputs import ModelInputs
from napari_cellfate.circuits.blocks.sampler.binning import (
    Bins,
    Graph,
    build_binned_graph,
    choose_bins,
)
from napari_cellfate.circuits.blocks.sampler.initialisation import embed_residuals
from napari_cellfate.circuits.blocks.sampler.link_functions import Curves
from napari_cellfate.circuits.blocks.sampler.propensities import Propensities
from napari_cellfate.circuits.blocks.sampler.state import create_state, recount_blocks
from napari_cellfate.circuits.blocks.sampler.traits import (
    build_statistics,
    compute_normal_scores,
    count_synapse_profiles,
    standardise_traits,
)
from napari_cellfate.circuits.blocks.settings import BlockSettings
from napari_cellfate.circuits.graph.circuit import Circuit, Copresence
from napari_cellfate.common.runner import Runner

ROAMING_QUANTILES = (0.1, 0.25, 0.5, 0.75, 0.9, 0.97)


@dataclass(frozen=True, eq=False)
class Problem:
    """The preprocessed data that all chains share."""

    inputs: ModelInputs
    """With the weights that the likelihood sees."""
    settings: BlockSettings
    bins: Bins
    graph: Graph
    curves: list[Curves]
    """Of each stratum, at their initial hyperparameters."""
    propensities: Propensities | None
    traits: np.ndarray
    """(cells, traits), standardised; with propensities, the degrees are the last."""
    embedding: np.ndarray
    pilot_types: np.ndarray | None
    """The types that a pilot fit found; None if this is a pilot, or there was none."""

    @classmethod
    def from_inputs(
        cls,
        inputs: ModelInputs,
        settings: BlockSettings,
        runner: Runner,
        pilot_types: np.ndarray | None = None,
    ) -> Problem:
        circuit, rng = inputs.circuit, np.random.default_rng(0)
        likelihood, bins = choose_likelihood(circuit, settings), choose_bins(circuit)
        if likelihood == "quasi-poisson" and circuit.copresence is not None:
            circuit = _correct_overdispersion(circuit, circuit.copresence, bins)
        inputs = replace(inputs, circuit=circuit)
        graph = build_binned_graph(inputs, bins)
        state = create_state(graph, np.zeros(len(circuit), int), 1, 2 * len(bins.centres))
        propensities, traits = None, standardise_traits(inputs.traits, rng)
        if likelihood == "degree-corrected":
            propensities = Propensities(inputs, graph, state)
            recount_blocks(graph, state)
            traits = np.column_stack((traits, compute_normal_scores(propensities.degrees, rng)))
        totals = state.counts[:, 0, 0].clip(0)
        curves = [
            Curves(
                likelihood,
                bins.centres,
                totals[np.searchsorted(graph.relation, index)],
                relation.weight,
                circuit.get_exposures(relation.source, relation.target),
            )
            for index, (relation, _, _) in enumerate(inputs.strata)
        ]
        profiles = count_synapse_profiles(circuit, settings.synapse_weight)
        graph = graph._replace(traits=build_statistics(traits, profiles))
        embedding = embed_residuals(graph, totals, runner)
        return cls(
            inputs, settings, bins, graph, curves, propensities, traits, embedding, pilot_types
        )

    @cached_property
    def hidden(self) -> tuple[np.ndarray, np.ndarray]:
        """The bin and exposure of each hidden pair; an exposure of 0 is replaced by 1."""
        circuit = self.inputs.circuit
        ends = circuit.hidden.source, circuit.hidden.target
        exposure = circuit.get_exposures(*ends)
        bins = self.bins.find_indices(circuit.compute_distances(*ends))
        return bins, np.where(exposure > 0, exposure, 1)


def choose_likelihood(circuit: Circuit, settings: BlockSettings) -> str:
    """Return `settings.likelihood`, with `auto` resolved for `circuit`."""
    if settings.likelihood != "auto":
        return settings.likelihood
    if circuit.copresence is not None:
        return "quasi-poisson"
    return "degree-corrected" if settings.propensities else "ceiling"


def _correct_overdispersion(circuit: Circuit, copresence: Copresence, bins: Bins) -> Circuit:
    """Rescale contact counts and exposures so that a Poisson likelihood has the right variance.

    A contact lasts many frames, and the rate at a mean distance depends on the exposure and the
    roaming. Ignoring either produces spurious types. Pairs that are similar in distance, exposure
    and roaming therefore share a mean and a dispersion, which are estimated without types and
    shrunk towards those of the pairs that are similar in the first two.
    """
    (relation,) = circuit.relations
    frames, exposure = (
        relation.get_weights(copresence.source, copresence.target),
        copresence.exposure,
    )
    observed = ~np.isin(copresence.keys, circuit.get_hidden_keys(0), assume_unique=True)
    by_distance = bins.find_indices(copresence.distance).astype(int)
    group = by_distance * 32 + np.log2(exposure).astype(int)

    def sum_by_group(values: np.ndarray, by: np.ndarray = group) -> np.ndarray:
        return np.bincount(by, values * observed)[by]

    base_rate = (sum_by_group(frames, by_distance) + 1e-3) / (
        sum_by_group(exposure, by_distance) + 1
    )
    expected = exposure * (sum_by_group(frames) + 1) / (sum_by_group(exposure) + 1 / base_rate)
    dispersion = ((sum_by_group((frames - expected) ** 2) + 1) / (sum_by_group(expected) + 1)).clip(
        1
    )

    roaming_bin = np.searchsorted(
        np.quantile(copresence.roaming, ROAMING_QUANTILES), copresence.roaming
    )
    subgroup = group * (len(ROAMING_QUANTILES) + 1) + roaming_bin
    expected *= (sum_by_group(frames, subgroup) + dispersion) / (
        sum_by_group(expected, subgroup) + dispersion
    )
    squares = sum_by_group((frames - expected) ** 2, subgroup) + 3 * dispersion**2
    dispersion = (squares / (sum_by_group(expected, subgroup) + 3 * dispersion)).clip(1)
    episodes = relation.weight / dispersion[np.searchsorted(copresence.keys, relation.keys)]
    return replace(
        circuit,
        relations=(replace(relation, weight=episodes),),
        copresence=replace(copresence, exposure=expected / base_rate / dispersion),
    )
