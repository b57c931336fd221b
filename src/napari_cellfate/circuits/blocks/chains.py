"""Choose between the two samplers, and run their chains."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from napari_cellfate.circuits.blocks.inputs import ModelInputs
from napari_cellfate.circuits.blocks.sampler.binning import MIN_NEAR_PAIRS, choose_bins
from napari_cellfate.circuits.blocks.sampler.chain import Chain, start_chain
from napari_cellfate.circuits.blocks.sampler.problem import Problem, choose_likelihood
from napari_cellfate.circuits.blocks.settings import BlockSettings
from napari_cellfate.circuits.blocks.sparse.chain import SparseChain
from napari_cellfate.circuits.blocks.sparse.problem import SparseProblem
from napari_cellfate.circuits.graph.circuit import Circuit
from napari_cellfate.common.errors import CellfateError
from napari_cellfate.common.runner import Runner

type AnyChain = Chain | SparseChain

ROUND_COUNT = 20
PILOT_INDEX = 1000
"""The pilots' random stream, which no chain has."""
PILOT_ITERATIONS, SPARSE_PILOT_ITERATIONS = 32, 60
SMALL_CIRCUIT, LARGE_CIRCUIT, MANY_TYPES = 5_000, 50_000, 100
"""Between these cell counts, the sparse sampler is used if its pilot finds over `MANY_TYPES`."""
MAX_FAR_FRACTION = 0.3
"""The exact sampler ignores distance in its last bin. With more of the links there, it would split
types by region to explain them."""
MAX_EXACT_CLASSES = 500
"""The exact sampler's memory grows with the square of the number of types."""


@dataclass(frozen=True, eq=False)
class Plan:
    """What the chains fit."""

    inputs: ModelInputs
    settings: BlockSettings
    pilot_types: np.ndarray | None = None

    @property
    def is_sparse(self) -> bool:
        """Whether the sparse sampler is used."""
        circuit, settings, types = self.inputs.circuit, self.settings, self.pilot_types
        is_supported = choose_likelihood(circuit, settings) == "degree-corrected"
        if settings.sampler == "sparse" and not is_supported:
            raise CellfateError(
                "The sparse sampler needs the auto likelihood with propensities, and a circuit "
                "that is not from a movie's contacts. Use the auto sampler."
            )
        has_many_classes = self.inputs.labels.max() >= MAX_EXACT_CLASSES
        if settings.sampler == "exact" or not is_supported:
            if has_many_classes:
                raise CellfateError(
                    f"'{settings.known}' has over {MAX_EXACT_CLASSES} known types, which need the "
                    "sparse sampler. Use the auto sampler and the auto likelihood."
                )
            return False
        if settings.sampler == "sparse" or has_many_classes or len(circuit) > LARGE_CIRCUIT:
            return True
        if len(circuit) > SMALL_CIRCUIT and (types is None or types.max() >= MANY_TYPES):
            return True
        return _measure_far_fraction(circuit) > MAX_FAR_FRACTION

    def build_problem(self, runner: Runner) -> Problem | SparseProblem:
        if self.is_sparse:
            return SparseProblem.from_inputs(self.inputs, self.settings, runner)
        return Problem.from_inputs(self.inputs, self.settings, runner, self.pilot_types)


def _measure_far_fraction(circuit: Circuit) -> float:
    """Return the fraction of the links that are longer than any pair the exact sampler lists."""
    if len(circuit) ** 2 <= 2 * MIN_NEAR_PAIRS or not len((bins := choose_bins(circuit)).edges):
        return 0.0
    lengths = np.concatenate(
        [circuit.compute_distances(r.source, r.target) for r in circuit.relations]
    )
    return float(np.mean(bins.find_indices(lengths) == len(bins.edges)))


def run_pilot(inputs: ModelInputs, settings: BlockSettings, runner: Runner) -> AnyChain:
    """Run one short chain."""
    is_sparse = Plan(inputs, settings).is_sparse
    iterations = min(
        SPARSE_PILOT_ITERATIONS if is_sparse else PILOT_ITERATIONS, settings.iterations
    )
    settings = settings.replace(iterations=iterations, temperature=1, split_merge=True)
    problem = Plan(inputs, settings).build_problem(runner)
    return _advance_chain(problem, iterations, runner, PILOT_INDEX)


def run_chains(
    plan: Plan, runner: Runner, watch: Callable[[pd.DataFrame], object] | None
) -> list[AnyChain]:
    """Run all chains to completion, calling `watch` with the trace after each round."""
    iterations, label = plan.settings.iterations, "Sampling types"
    runner.report(label)
    problem = plan.build_problem(runner)
    # On a cluster each chain is one job, so that its data are transferred once.
    round_count = 1 if runner.executor else min(ROUND_COUNT, iterations)
    silent_runner = runner if runner.executor else replace(runner, progress=None)
    chains: list[Any] = list(range(plan.settings.chains))
    for index in range(round_count):
        runner.report(label, index / round_count)
        until = iterations * (index + 1) // round_count
        job = partial(_advance_chain, problem, until, runner.create_job_runner())
        chains = silent_runner.map(job, chains, label)
        if watch:
            watch(tabulate_trace(chains))
    return chains


def _advance_chain(
    problem: Problem | SparseProblem, until: int, runner: Runner, chain: AnyChain | int
) -> AnyChain:
    """Advance `chain` to iteration `until`; an integer starts the chain with that index."""
    if isinstance(chain, int) and isinstance(problem, SparseProblem):
        chain = SparseChain(problem, chain)
    elif isinstance(chain, int) and isinstance(problem, Problem):
        chain = start_chain(problem, chain, runner)
    assert not isinstance(chain, int)
    return chain.run_until(until, runner)


def tabulate_trace(chains: list[AnyChain]) -> pd.DataFrame:
    """Tabulate each chain's score and number of types by iteration."""
    rows = [(number, *row) for number, chain in enumerate(chains, 1) for row in chain.trace]
    return pd.DataFrame(rows, columns=["chain", "iteration", "score", "types"])
