"""The search for where slopes turn, on functions whose turning points are known."""

import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from jaxgd.boosting import search

pytestmark = pytest.mark.usefixtures("float64")
SLOPES = {
    "straight": lambda ratio: ratio - 1,
    "jump": lambda ratio: jnp.sign(ratio - 1),
    "flat far off": lambda ratio: jnp.tanh(5 * (ratio - 1)),
    "steep": lambda ratio: jnp.expm1(20 * (ratio - 1)),
    "undefined beyond": lambda ratio: jnp.where(ratio < 1.5, ratio - 1, np.nan),
}


def turns(slope_at, first, longest=np.inf, tolerance=1e-10, accepts=0):
    first = jnp.asarray(first, float)
    return search.turning_points(slope_at, slope_at(0 * first), first, longest, tolerance, accepts)


@pytest.mark.parametrize("shape", SLOPES)
def test_the_turn_is_found_from_first_steps_of_any_size(shape):
    found = turns(lambda steps: SLOPES[shape](steps / 3), [1e-12, 0.01, 2.9, 3, 50, 1e12])
    assert_allclose(found, 3, rtol=1e-4)


def test_each_entry_has_its_own_turn():
    expected = np.array([0.01, 1, 7, 100])
    assert_allclose(turns(lambda steps: steps - expected, np.ones(4)), expected, rtol=1e-6)


def test_no_step_is_taken_without_a_slope_and_none_is_too_long():
    found = turns(lambda steps: steps - np.array([0, 2, 1e9]), np.ones(3), longest=5.0)
    assert_allclose(found, [0, 2, 5])


def test_a_slope_that_never_turns_ends_at_a_finite_step():
    assert 1e6 < turns(lambda steps: 0 * steps - 1, [1])[0] < np.inf


def test_only_a_small_overshoot_is_accepted():
    assert_allclose(turns(lambda steps: steps - 1, [1.4, 1.6], accepts=0.5), [1.4, 1])
