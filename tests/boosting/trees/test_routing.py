"""Both ways of sending rows one level down, against a loop over the rows."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from jaxgd.boosting.trees import routing
from jaxgd.boosting.trees.splits import NO_SPLIT, Split


@pytest.mark.parametrize("way", [routing.by_node, routing.by_row])
def test_every_level_of_a_deep_tree(way):
    random, descend = np.random.default_rng(0), jax.jit(way)
    table = random.choice(np.array([0, 1, 2, 100, 254, 255], np.uint8), (5, 1000))
    thresholds = random.choice(np.array([0, 1, 2, 100, 254, NO_SPLIT], np.uint8), 128)
    columns, missing_go_right = (
        random.integers(5, size=128, dtype=np.int32),
        random.random(128) < 0.5,
    )
    splits = Split(columns, thresholds, missing_go_right, np.ones(128, np.float32))
    for width in 2 ** np.arange(7, dtype=np.int32):
        positions, expected = random.integers(width, size=1000, dtype=np.uint8), []
        for row, position in enumerate(positions.tolist()):
            node = width + position
            cell = table[columns[node], row]
            goes_right = missing_go_right[node] if cell == 0 else cell > thresholds[node]
            expected.append(2 * position + goes_right)
        assert_array_equal(descend(table, splits, width, positions), expected)
