"""Groups of related cells, which are the units of resampling and cross-validation."""

import numpy as np

TARGET_GROUP_COUNT = 30
MAX_GROUPS = 600


def compute_effective_count(sizes: np.ndarray) -> float:
    """Return Kish's effective number of groups for the group `sizes`."""
    return float(sizes.sum() ** 2 / max((sizes.astype(float) ** 2).sum(), 1e-300))


def assign_lineage_groups(
    mother: np.ndarray, row_counts: np.ndarray, movie_count: int
) -> tuple[np.ndarray, bool]:
    """Return the group index of each cell, and whether any lineage was split.

    `mother` and `row_counts` have one entry per cell. The largest lineages are split into
    sub-lineages until there are `TARGET_GROUP_COUNT` effective groups over `movie_count` movies.
    Lineages beyond `MAX_GROUPS` are pooled.
    """
    cells = np.arange(len(mother))
    is_root, cut = mother < 0, False
    while True:
        root = np.where(is_root, cells, mother)
        while (root != (ancestor := root[root])).any():
            root = ancestor
        sizes = np.bincount(root, row_counts, len(cells))
        divisible = np.zeros(len(cells), bool)
        divisible[root[~is_root]] = True
        if (
            compute_effective_count(sizes) * movie_count >= TARGET_GROUP_COUNT
            or not sizes[divisible].any()
        ):
            break
        largest = divisible & (sizes >= sizes[divisible].max() / 2)
        is_root, cut = is_root | largest[mother], True
    group_index = np.cumsum(sizes > 0) - 1
    return (np.maximum(group_index[root], 0) % max(MAX_GROUPS // movie_count, 2)).astype(
        np.int32
    ), cut


def assign_folds(weights: np.ndarray, fold_count: int, rng: np.random.Generator) -> np.ndarray:
    """Return (folds, groups) weights that assign each group, with all its copies, to one fold."""
    present = rng.permutation(np.flatnonzero(weights))
    fold_weights = np.zeros((min(fold_count, len(present)), len(weights)))
    fold_weights[np.arange(len(present)) % len(fold_weights), present] = weights[present]
    return fold_weights
