"""Pattern search, on losses with no use for a gradient."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.optimize
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxgd import Status, maximize, minimize

quick = settings(max_examples=30, deadline=None, derandomize=True, database=None)
points = st.integers(0, 2**32).map(lambda seed: np.random.default_rng(seed).uniform(-9, 9, (2, 3)))


def search(loss, x0, **options):
    return minimize(loss, x0, method="pattern", **options)


def test_a_callback_is_never_differentiated(compilations):
    def solve(function):
        return search(
            lambda x: jax.pure_callback(lambda v: np.float32(function(v)), x[0], x), [-1.2, 1]
        )

    result = solve(lambda x: scipy.optimize.rosen(np.asarray(x)))
    assert result.success
    assert result.jac is None
    np.testing.assert_allclose(result.x, 1, atol=1e-3)
    with compilations() as seen:
        other = solve(lambda x: np.sum((np.asarray(x) - 3) ** 2))
    assert not seen
    np.testing.assert_allclose(other.x, 3, atol=1e-3)


@quick
@given(points)
def test_a_step_function(points):
    x0, centre = points
    result = search(lambda x: jnp.sum(jnp.round(x - centre) ** 2), x0)
    assert result.success
    assert result.fun == 0


@quick
@given(points)
def test_kinks_across_the_axes(points):
    x0, centre = points
    result = search(lambda x: jnp.max(abs(x - centre)), x0)
    assert result.success
    assert result.fun < 1e-3


def test_a_count_of_correct_labels():
    scores = np.arange(40.0)
    result = maximize(lambda cut: jnp.sum((scores > cut) == (scores > 27)), -5, method="pattern")
    assert (result.fun, result.success) == (40, True)
    assert 27 <= result.x < 28


def test_tiny_and_ignored_parameters():
    result = search(lambda x: (1e6 * x[0] - 3) ** 2, [1e-6, 1e-6])
    assert result.success
    np.testing.assert_allclose(result.x, [3e-6, 1e-6], rtol=1e-3)


def test_the_edge_of_the_domain():
    assert search(lambda x: 50 * x - jnp.log(x), 1.0).x == pytest.approx(0.02, rel=1e-2)


def test_no_floor():
    result = search(lambda x: x[1] ** 2 - x[0], [0, 1])
    assert result.status == Status.UNBOUNDED


@pytest.mark.parametrize("options", [{"tol": 0}, {"fatol": 1e-3}])
def test_it_ends_once_nothing_helps_whatever_the_test(options):
    result = search(lambda x: (x - 2) ** 2, 0.0, **options)
    assert result.success
    assert result.x == pytest.approx(2, abs=0.05)


def test_too_many_parameters():
    with pytest.raises(ValueError, match="at most 2,000 parameters"):
        search(jnp.sum, np.zeros(10**6))


def test_from_a_lower_bound():
    assert search(lambda x: (x - 3) ** 2, 0.0, bounds=(0, 5)).x == pytest.approx(3, abs=1e-3)


def test_a_ridge_across_the_axes():
    result = search(lambda x: 100 * abs(x[0] - x[1]) + (x[0] + x[1] - 6) ** 2, [0, 0])
    assert result.fun < 0.1
