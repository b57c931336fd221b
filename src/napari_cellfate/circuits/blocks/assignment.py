"""Turn the sampled partitions into each cell's type, with known classes and untyped cells."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from napari_cellfate.circuits.blocks.consensus import (
    compute_certainty,
    find_consensus,
    renumber_by_size,
)
from napari_cellfate.circuits.blocks.inputs import ModelInputs
from napari_cellfate.common.runner import Runner

UNTYPED = -1


class Assignment(NamedTuple):
    """The reported types."""

    types: np.ndarray
    """Numbered from 0 by decreasing size, or `UNTYPED`."""
    certainty: np.ndarray
    classes: np.ndarray
    """Each type's known class, or -1 for a new type."""
    probabilities: sparse.csr_array | None
    """(cells, classes + 1): of each known class and, last, of any new type."""


def find_cells_with_evidence(inputs: ModelInputs) -> np.ndarray:
    """Return a mask of the cells that have a link, a trait, a synapse or a known class.

    In a time-lapse, any observed pair is evidence, also without a contact.
    """
    circuit = inputs.circuit
    mask = (circuit.degrees > 0) | (inputs.labels >= 0) | ~np.isnan(inputs.traits).all(axis=1)
    if circuit.synapses is not None:
        mask[circuit.synapses["cell"]] = True
    if circuit.copresence is not None:
        mask[circuit.copresence.source] = mask[circuit.copresence.target] = True
    return mask


def assign_types(
    samples: np.ndarray,
    labels: np.ndarray,
    has_evidence: np.ndarray,
    max_types: int | None,
    runner: Runner,
) -> Assignment:
    """Summarise the (samples, cells) partitions, in which no type mixes two known `labels`.

    A known class may span several sampled types. A cell joins the class whose types it is in most
    often, unless it is more often in a type without a labelled cell.
    """
    class_count, probabilities = labels.max() + 1, None
    types, certainty = np.full(len(labels), UNTYPED), np.zeros(len(labels))
    if class_count:
        probabilities = _compute_class_probabilities(samples, labels)
        types, certainty = probabilities.argmax(axis=1), probabilities.max(axis=1).toarray()
        if max_types == class_count:
            types = probabilities[:, :class_count].argmax(axis=1)
    is_new = has_evidence & ((types == class_count) | (not class_count))
    if is_new.any():
        new_samples = samples[:, is_new]
        new_types = find_consensus(new_samples, runner, max_types and max_types - class_count)
        types[is_new], certainty[is_new] = (
            class_count + new_types,
            compute_certainty(new_samples, new_types),
        )
    typed = types[has_evidence]
    types[has_evidence] = renumber_by_size(typed)
    types[~has_evidence], certainty[~has_evidence] = UNTYPED, 0
    classes = np.full(types.max() + 1, -1)
    classes[types[labels >= 0]] = labels[labels >= 0]
    return Assignment(types, certainty, classes, probabilities)


def _compute_class_probabilities(samples: np.ndarray, labels: np.ndarray) -> sparse.csr_array:
    class_count, is_labelled = labels.max() + 1, labels >= 0
    classes = np.full((len(samples), int(samples.max()) + 1), class_count)
    rows = np.arange(len(samples))[:, None]
    classes[rows, samples[:, is_labelled]] = labels[is_labelled]
    entries = np.tile(np.arange(len(labels)), len(samples)), classes[rows, samples].ravel()
    return sparse.csr_array((np.ones(samples.size), entries), (len(labels), class_count + 1)) / len(
        samples
    )
