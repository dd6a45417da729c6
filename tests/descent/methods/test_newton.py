"""Newton's method: saddles, ill conditioning and standard problems."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.mgh import PROBLEMS
from jaxgd import Status, minimize

pytestmark = pytest.mark.usefixtures("float64")


def newton(loss, x0, *args, **options):
    return minimize(loss, x0, args, method="newton", **options)


@settings(max_examples=15, deadline=None, derandomize=True, database=None)
@given(st.integers(0, 2**32), st.integers(-50, 50), st.booleans())
def test_a_condition_number_of_1e10(seed, exponent, rotated):
    random = np.random.default_rng(seed)
    basis = np.linalg.qr(random.normal(size=(80, 80)))[0] if rotated else np.eye(80)
    hessian = basis * np.logspace(exponent, exponent + 10, 80) @ basis.T
    centre = random.normal(size=80)
    result = newton(lambda x: (x - centre) @ hessian @ (x - centre), np.zeros(80))
    assert result.success
    assert result.nit < 30
    np.testing.assert_allclose(result.x, centre, atol=1e-6)


@pytest.mark.parametrize("x0", [[0, 0], [1, 0]], ids=["on it", "on the way into it"])
@pytest.mark.parametrize("stiffness", [1, 1e10])
def test_it_leaves_a_saddle(x0, stiffness):
    result = newton(lambda x: stiffness * x[0] ** 2 + (x[1] ** 2 - 1) ** 2, x0)
    assert result.success
    np.testing.assert_allclose(abs(result.x), [0, 1], atol=1e-7)


def test_one_way_down_among_thousands():
    result = newton(
        lambda x: np.arange(1, 3000) @ x[1:] ** 2 + (x[0] ** 2 - 1) ** 2, np.zeros(3000)
    )
    assert result.success
    assert abs(result.x[0]) == pytest.approx(1)


def test_a_factorisation_from_zeros_passes_one_saddle_after_another():
    factor = np.random.default_rng(0).normal(size=(8, 3))
    result = newton(lambda x: jnp.sum((x @ x.T - factor @ factor.T) ** 2), np.zeros((8, 3)))
    assert result.success
    assert result.fun < 1e-15


def test_a_saddle_with_no_floor():
    assert newton(lambda x: x[0] ** 2 - x[1] ** 2, [0, 0]).status == Status.UNBOUNDED


def test_the_curvature_of_logaddexp_at_zero():
    result = newton(lambda x: jnp.logaddexp(0, x) - 0.55 * x, 0.0, maxiter=1)
    assert result.x == pytest.approx(0.05 / 0.25)


@pytest.mark.parametrize("name", ["rosenbrock", "powell_badly_scaled", "meyer", "wood", "watson"])
def test_standard_problems(name):
    problem = PROBLEMS[name]
    result = newton(problem.loss, problem.start)
    assert result.success
    assert result.fun == pytest.approx(problem.minima[0], rel=1e-5, abs=1e-15)


def test_float32():
    with jax.enable_x64(False):
        result = newton(lambda x: 1e8 + (2 - x[0]) ** 2 + 50 * (x[1] - x[0] ** 2) ** 2, [-1, 2])
    assert result.success
    np.testing.assert_allclose(result.x, [2, 4], atol=1e-3)


@pytest.mark.parametrize("bounds", [(0, 5), (-5, 0)])
def test_a_saddle_on_a_bound(bounds):
    result = newton(lambda x: x[0] ** 2 + (x[1] ** 2 - 1) ** 2, [0, 0], bounds=bounds)
    assert abs(result.x[1]) == pytest.approx(1)
