"""From raw scores to the target's scale."""

import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

from jaxgd.losses import links

each_kind = pytest.mark.parametrize("array", [np.asarray, jnp.asarray], ids=["numpy", "jax"])
SCORES = np.array([-1000.0, -30.0, -1.0, 0.0, 2.0, 30.0])


@each_kind
@pytest.mark.parametrize(
    ("link", "inverse"), [("identity", np.asarray), ("log", np.exp), ("logit", special.expit)]
)
def test_inverses(array, link, inverse):
    assert_allclose(links.invert(link, array(SCORES)), inverse(SCORES), rtol=1e-5)


@each_kind
def test_log_probabilities_never_overflow(array):
    pairs = special.log_expit(np.column_stack([-SCORES, SCORES]))
    assert_allclose(links.log_probabilities(array(SCORES)), pairs, rtol=1e-5)
    rows = -SCORES.reshape(2, 3)
    expected = special.log_softmax(rows, axis=1)
    assert_allclose(links.log_probabilities(array(rows)), expected, rtol=1e-5)
