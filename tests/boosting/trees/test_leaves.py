"""Pruning the splits that leave too few rows, against a recursion."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from jaxgd.boosting.trees import leaves
from jaxgd.boosting.trees.splits import NO_SPLIT, Split

pruned = jax.jit(leaves.pruned)


def by_recursion(thresholds, counts, least):
    kept, homes = np.zeros(len(counts), bool), np.arange(len(counts))

    def visit(node, first, stop):
        middle = (first + stop) // 2
        if stop - first == 1:
            return
        smaller = min(counts[first:middle].sum(), counts[middle:stop].sum())
        if thresholds[node] != NO_SPLIT and smaller < least:
            homes[first:stop] = first
            return
        kept[node] = True
        visit(2 * node, first, middle)
        visit(2 * node + 1, middle, stop)

    visit(1, 0, len(counts))
    return kept, homes


@pytest.mark.parametrize("depth", [1, 2, 5])
@pytest.mark.parametrize("least", [1, 6, 25, 1000])
def test_a_cut_takes_all_below_it(depth, least):
    random, size = np.random.default_rng(least), 2**depth
    for _ in range(20):
        counts = random.integers(20, size=size).astype(np.float32)
        thresholds = random.choice(np.array([0, 7, 90, 254, NO_SPLIT], np.uint8), size)
        is_split = thresholds != NO_SPLIT
        splits = Split(np.arange(size, dtype=np.int32), thresholds, is_split, 1.0 * is_split)
        found, homes = jax.device_get(pruned(splits, counts, np.float32(least)))
        kept, expected = by_recursion(thresholds, counts, least)
        assert_array_equal(homes, expected)
        assert_array_equal(found.threshold[1:], np.where(kept, thresholds, NO_SPLIT)[1:])
        assert_array_equal(found.missing_go_right[1:], (kept & is_split)[1:])
        assert_array_equal(found.gain[1:], (kept & is_split)[1:])
