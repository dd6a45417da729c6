"""A run that goes wrong says so, and returns a finite point that belongs to its loss."""

import jax.numpy as jnp
import numpy as np
import optax
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from jaxgd import Status


@settings(
    max_examples=40,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(st.floats(-4, 4), st.integers(1, 40))
def test_at_any_rate_x_is_finite_and_fun_is_its_loss(problem, exponent, epochs):
    result = problem.fit(rate=10**exponent, epochs=epochs)
    first = problem.loss(problem.x0, problem.data)
    assert np.isfinite(result.x).all()
    assert_allclose(result.fun, problem.loss(result.x, problem.data), rtol=1e-3)
    assert result.fun <= first * (1.5 if result.success else 1.0001)
    assert result.status == (Status.COMPLETED if result.success else Status.DIVERGED)


def test_a_late_blow_up_falls_back_on_a_good_point_and_stops(problem):
    good = problem.fit(epochs=20, keep_state=True)
    result = problem.fit(good, rate=30.0, epochs=10**6)
    assert (result.status, result.success) == (Status.DIVERGED, False)
    assert result.fun < 2 * good.fun
    assert result.nit < 200
    assert problem.fit(result).status == Status.DIVERGED


def test_noise_around_an_optimal_start_is_no_divergence(problem):
    optimum = np.linalg.lstsq(*problem.data)[0]
    result = problem.fit(optimum)
    assert result.fun > problem.loss(optimum, problem.data)
    assert result.success


def test_a_row_with_nan(problem):
    problem.y[49] = np.nan
    result = problem.fit(epochs=100)
    assert (result.status, result.nit) == (Status.START_NOT_FINITE, 7)
    assert_array_equal(result.x, problem.x0)


@pytest.mark.parametrize(
    ("x0", "status"), [(0.0, Status.GRADIENT_NOT_FINITE), (1.0, Status.LOSS_NOT_FINITE)]
)
def test_leaving_the_domain(problem, x0, status):
    def loss(x, batch):
        return jnp.sqrt(x) * batch.mean()

    result = problem.fit(x0, np.ones(8), loss=loss, optimizer=optax.sgd(0.3), epochs=50)
    assert (result.status, result.success) == (status, False)
    assert 0 <= result.x <= x0
    assert_allclose(result.fun, np.sqrt(result.x))
