"""A pass is cut into legs that are long enough for a GPU, and short enough to interrupt."""

import numpy as np
import pytest

from jaxgd.descent.stochastic.passes import Rows


def layout(batches, size, work, as_kernel=False):
    data = [np.empty((batches * size, 64), np.float32)]
    return Rows(data, {size: None}, work, as_kernel, None)._layout()


@pytest.mark.parametrize("batches", [3, 8, 14, 35, 97])
@pytest.mark.parametrize(
    ("size", "work", "as_kernel"), [(4, 10**7, False), (4, 9 * 10**7, False), (1000, 10**5, True)]
)
def test_eight_cheap_batches_share_a_leg(batches, size, work, as_kernel):
    legs, length = layout(batches, size, work, as_kernel)
    assert length >= min(batches, 8)
    assert 0 <= batches - legs * length < length


def test_a_costly_batch_is_a_leg():
    assert layout(20, 4, 10**9) == (20, 1)
