"""Decide whether a relation's weights are used, and convert them to Poisson-like counts."""

from dataclasses import replace

import numpy as np

from napari_cellfate.circuits.blocks.inputs import ModelInputs
from napari_cellfate.circuits.graph.circuit import Circuit, Relation

PILOT_POWER = 0.5
POWERS = (0.5, 1.0)
MIN_GAIN = 1.2
"""Weights must raise the signal-to-noise ratio by this factor, as the pilot fit favours them."""


def choose_powers(circuit: Circuit, types: np.ndarray | None) -> list[float]:
    """Return the power of each relation's weights that separates `types` best; 0 ignores them.

    Without `types`, every relation whose weights vary gets `PILOT_POWER`.
    """
    powers = []
    for relation in circuit.relations:
        if len(np.unique(relation.weight)) < 2:
            powers.append(0.0)
        elif types is None:
            powers.append(PILOT_POWER)
        else:
            ratios = {power: _measure_counts(relation, power, types)[0] for power in (0.0, *POWERS)}
            ratios[0.0] = MIN_GAIN * max(ratios[0.0], 0)
            powers.append(max(ratios, key=ratios.__getitem__))
    return powers


def apply_powers(
    inputs: ModelInputs, circuit: Circuit, powers: list[float], types: np.ndarray | None
) -> ModelInputs:
    """Return `inputs` with the weights of `circuit` raised to `powers`, over their dispersion."""
    types = np.zeros(len(circuit), int) if types is None else types
    relations = tuple(
        replace(r, weight=r.weight**power / (_measure_counts(r, power, types)[1] if power else 1))
        for r, power in zip(circuit.relations, powers, strict=True)
    )
    weighted = tuple(power > 0 for power in powers)
    return replace(inputs, circuit=replace(inputs.circuit, relations=relations), weighted=weighted)


def _measure_counts(relation: Relation, power: float, types: np.ndarray) -> tuple[float, float]:
    """Return the signal-to-noise ratio and the dispersion of `relation.weight ** power`.

    Both come from a degree-corrected block model without distance. The ratio is the deviance that
    `types` explain, divided by the dispersion, less its value under chance.
    """
    source, target, counts = relation.source, relation.target, relation.weight**power
    if not relation.directed:
        source, target, counts = np.r_[source, target], np.r_[target, source], np.tile(counts, 2)

    def sum_by(groups: np.ndarray) -> np.ndarray:
        return np.bincount(groups, counts)[groups]

    total, blocks = counts.sum(), types[source].astype(np.int64) * (types.max() + 1) + types[target]
    enrichment = sum_by(blocks) * total / (sum_by(types[source]) * sum_by(types[target]))
    means = sum_by(source) * sum_by(target) / total * enrichment
    # Σ (y − μ)² / Σ μ over all pairs, with Σ μ² estimated by Σ y μ. The lower bound keeps a weak
    # link in a sparse block from counting as more than one event.
    dispersion = max(counts @ (counts - means) / total, np.quantile(counts, 0.1))
    deviance = 2 * counts @ np.log(enrichment)
    return deviance / dispersion - np.count_nonzero(np.bincount(blocks)), dispersion
