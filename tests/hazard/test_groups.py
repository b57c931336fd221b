import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from napari_cellfate.hazard.glm.clusters import (
    assign_folds,
    assign_lineage_groups,
    compute_effective_count,
)


def test_many_lineages_stay_whole():
    mother = np.r_[np.full(50, -1), np.repeat(np.arange(50), 2)]
    groups, cut = assign_lineage_groups(mother, np.ones(150), 1)
    assert not cut
    np.testing.assert_array_equal(groups, np.r_[np.arange(50), mother[50:]])


def test_one_large_lineage_is_cut_into_sub_lineages():
    mother = (np.arange(1023) - 1) // 2
    groups, cut = assign_lineage_groups(mother, np.ones(1023), 1)
    assert cut
    assert 30 <= compute_effective_count(np.bincount(groups)) < 70
    assert (groups[600:] == groups[mother[600:]]).all()


@given(st.lists(st.integers(0, 3), min_size=1, max_size=40))
def test_all_copies_of_a_lineage_share_a_fold(copies):
    fold_weights = assign_folds(np.array(copies, float), 10, np.random.default_rng(0))
    np.testing.assert_array_equal(fold_weights.sum(axis=0), copies)
    assert (np.count_nonzero(fold_weights, axis=0) <= 1).all()
