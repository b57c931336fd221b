"""Summarise sampled partitions without allocating a cells × cells array."""

import numpy as np

from napari_cellfate.common.jit import jit
from napari_cellfate.common.runner import Runner

START_COUNT = 4
MAX_PASSES = 20
MIN_COASSIGNMENT = 0.6
"""Two cells are best joined above this probability. It exceeds 0.5 because the hierarchy can
regroup a type that was split, but cannot separate types that were merged."""
MIN_TYPE_CERTAINTY = 0.5
"""Below it, the cells of a type are more often apart than together."""


def _count_pairs(sizes: np.ndarray) -> float:
    """Return the number of unordered pairs within groups of these `sizes`."""
    return float(np.sum(sizes * (sizes - 1.0)) / 2)


def find_consensus(samples: np.ndarray, runner: Runner, max_types: int | None = None) -> np.ndarray:
    """Return the partition that minimises Binder's loss over the (samples, cells) `samples`.

    It has at most `max_types` types, and no more than the sample with the most. Without that bound,
    the cells on which the samples disagree would form many small types that no sample contains.
    A greedy search moves single cells, starting from several samples. Types are numbered from 0 by
    decreasing size.
    """
    samples_by_cell, sampled_type_count = np.ascontiguousarray(samples.T), int(samples.max()) + 1
    type_counts = [int(np.count_nonzero(np.bincount(sample))) for sample in samples]
    slot_count = min(max(type_counts), max_types or sampled_type_count)
    best_gain, best_types = -np.inf, samples[0]
    for start in np.unique(np.linspace(0, len(samples) - 1, START_COUNT).astype(int)):
        types = np.unique(samples[start], return_inverse=True)[1] % slot_count
        overlap = _count_overlaps(samples_by_cell, types, slot_count, sampled_type_count)
        for _ in range(MAX_PASSES):
            runner.check()
            if not _move_cells(samples_by_cell, types, overlap):
                break
        gain = _count_pairs(overlap[overlap > 1]) / len(samples) - MIN_COASSIGNMENT * _count_pairs(
            np.bincount(types)
        )
        if gain > best_gain:
            best_gain, best_types = gain, types
    median_count = int(np.median(type_counts))
    return renumber_by_size(_merge_uncertain_types(samples, best_types, median_count))


def _merge_uncertain_types(
    samples: np.ndarray, types: np.ndarray, min_type_count: int
) -> np.ndarray:
    """Dissolve the types with a mean certainty below `MIN_TYPE_CERTAINTY`, the lowest first.

    At least `min_type_count` types remain. A surplus type of low certainty only collects cells that
    fit no other type well. Each goes to the remaining type of several cells with which it has the
    highest mean co-assignment.
    """
    types = np.unique(types, return_inverse=True)[1]
    sizes = np.bincount(types)
    certainty = np.bincount(types, compute_certainty(samples, types)) / sizes
    is_kept = certainty >= MIN_TYPE_CERTAINTY
    is_kept[np.argsort(-certainty, kind="stable")[:min_type_count]] = True
    cells, is_destination = np.flatnonzero(~is_kept[types]), is_kept & (sizes > 1)
    if not len(cells) or not is_destination.any():
        return types
    overlap = _count_overlaps(samples.T, types, len(sizes), int(samples.max()) + 1)
    shared = sum(table[sample] for table, sample in zip(overlap, samples[:, cells], strict=True))
    merged = types.copy()
    merged[cells] = np.where(is_destination, shared / sizes, -1).argmax(axis=1)
    return merged


def renumber_by_size(types: np.ndarray) -> np.ndarray:
    """Renumber `types` from 0 by decreasing size."""
    return np.argsort(np.argsort(-np.bincount(types), kind="stable"))[types]


def _count_overlaps(
    samples_by_cell: np.ndarray, types: np.ndarray, slot_count: int, sampled_type_count: int
) -> np.ndarray:
    """Count the cells in each (sample, sampled type, slot of `types`)."""
    tables = [
        np.bincount(
            sample.astype(np.int64) * slot_count + types, minlength=sampled_type_count * slot_count
        )
        for sample in samples_by_cell.T
    ]
    return np.reshape(tables, (-1, sampled_type_count, slot_count)).astype(np.int32)


@jit
def _move_cells(samples_by_cell: np.ndarray, types: np.ndarray, overlap: np.ndarray) -> int:
    """Move each cell to the slot that lowers Binder's loss most, and return the number moved."""
    sample_count, _, slot_count = overlap.shape
    sizes, shared, moved_count = np.zeros(slot_count), np.empty(slot_count, np.int32), 0
    for slot in types:
        sizes[slot] += 1
    for cell in range(len(types)):
        old = types[cell]
        shared[:] = 0
        for sample in range(sample_count):
            row = overlap[sample, samples_by_cell[cell, sample]]
            for slot in range(slot_count):
                shared[slot] += row[slot]
        sizes[old] -= 1
        shared[old] -= sample_count
        new, best_gain = old, shared[old] / sample_count - MIN_COASSIGNMENT * sizes[old] + 1e-9
        for slot in range(slot_count):
            gain = shared[slot] / sample_count - MIN_COASSIGNMENT * sizes[slot]
            if gain > best_gain:
                new, best_gain = slot, gain
        sizes[new] += 1
        if new != old:
            types[cell], moved_count = new, moved_count + 1
            for sample in range(sample_count):
                overlap[sample, samples_by_cell[cell, sample], old] -= 1
                overlap[sample, samples_by_cell[cell, sample], new] += 1
    return moved_count


def compute_certainty(samples: np.ndarray, types: np.ndarray) -> np.ndarray:
    """Return each cell's mean co-assignment probability with the other cells of its type.

    For a singleton, it is the probability of being a singleton.
    """
    peer_counts, total = np.bincount(types)[types] - 1, np.zeros(len(types))
    for sample in samples:
        joint = sample.astype(np.int64) * (types.max() + 1) + types
        is_singleton = np.bincount(sample)[sample] == 1
        total += np.where(
            peer_counts, (np.bincount(joint)[joint] - 1) / peer_counts.clip(1), is_singleton
        )
    return total / len(samples)
