"""Resuming, beyond what test_every_method.py asks of all methods."""

import pickle

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from jaxgd import Status, minimize

pytestmark = pytest.mark.usefixtures("float64")


def rosenbrock(x):
    return jnp.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def test_a_run_cut_after_every_step():
    whole = minimize(rosenbrock, np.zeros(30))
    result = minimize(rosenbrock, np.zeros(30), maxiter=0, keep_state=True)
    while result.status == Status.OUT_OF_STEPS:
        result = minimize(rosenbrock, pickle.loads(pickle.dumps(result)), maxiter=1)
    assert (result.status, result.nit, result.nfev) == (whole.status, whole.nit, whole.nfev)
    np.testing.assert_allclose(result.x, whole.x, rtol=1e-13)


def test_a_cut_where_momentum_has_climbed_above_the_start():
    def solve(x0, maxiter):
        return minimize(jnp.square, x0, method=optax.adam(3.0), maxiter=maxiter, keep_state=True)

    cut = solve(1.0, 1)
    assert (cut.status, cut.x) == (Status.DIVERGED, 1)
    assert solve(cut, 199).x == pytest.approx(float(solve(1.0, 200).x), rel=1e-12)


def test_in_a_scan_over_lanes():
    def in_stages(x0):
        def stage(result, _):
            return minimize(rosenbrock, result, maxiter=5), result.fun

        first = minimize(rosenbrock, x0, maxiter=0, keep_state=True)
        return jax.lax.scan(stage, first, length=20)

    result, losses = jax.vmap(in_stages)(jnp.array([[-1.2, 1], [0.5, 0.5]]))
    assert result.success.all()
    assert (np.diff(losses) <= 0).all()
    np.testing.assert_allclose(result.x, 1, atol=1e-7)


def test_a_failed_run_starts_afresh_and_a_tighter_tol_goes_on():
    def solve(x0, rate, tol):
        return minimize(jnp.square, x0, method="gd", learning_rate=rate, tol=tol, keep_state=True)

    failed = solve(1.0, 5.0, 1e-2)
    loose = solve(failed, 0.1, 1e-2)
    assert (failed.status, loose.status) == (Status.DIVERGED, Status.CONVERGED)
    assert abs(solve(loose, 0.1, 1e-8).x) < 1e-8 < abs(loose.x)


def test_what_cannot_be_resumed():
    plain = minimize(jnp.square, 1.0)
    assert plain.state is None
    with pytest.raises(ValueError, match="keep_state=True"):
        minimize(jnp.square, plain)
    with pytest.raises(ValueError, match="another method"):
        minimize(jnp.square, minimize(jnp.square, 1.0, keep_state=True), method="newton")


@pytest.mark.parametrize("method", ["lbfgs", "pattern"])
def test_a_change_that_is_small_beside_the_first_loss(method):
    def solve(x0, c, top):
        options = {"method": method, "bounds": (0, top), "keep_state": True}
        return minimize(lambda x: jnp.exp(x) - c * x, x0, **options)

    assert solve(solve(40.0, 2, 50), 2.01, 50).x == pytest.approx(np.log(2.01), rel=1e-6)
    assert solve(solve(0.0, 5, 1), 5, 50).x == pytest.approx(np.log(5), rel=1e-6)
