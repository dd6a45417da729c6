"""Direct calls, `jit`, `vmap` and `scan` give the same answers."""

import functools
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from jaxgd import Status, minimize

METHODS = pytest.mark.parametrize(
    "method", ["lbfgs", "gd", optax.sgd(0.1, momentum=0.5)], ids=["lbfgs", "gd", "momentum"]
)


def loss(x, centre):
    return jnp.sum(jnp.cosh(x - centre))


@METHODS
@pytest.mark.parametrize("size", [3, 5000])
def test_every_way_to_call(method, size):
    centres = np.random.default_rng(0).uniform(-1, 1, (2, size))

    def solve(centre):
        return minimize(loss, np.zeros(size), (centre,), method=method)

    for batch in (
        jax.tree.map(lambda *lanes: np.stack(lanes), *map(solve, centres)),
        jax.vmap(solve)(centres),
        jax.jit(lambda centres: jax.lax.scan(lambda _, c: (None, solve(c)), None, centres)[1])(
            centres
        ),
    ):
        assert batch.success.all()
        np.testing.assert_allclose(batch.x, centres, atol=1e-4)


def test_jit_of_minimize_itself():
    result = jax.jit(minimize, static_argnums=0)(loss, jnp.zeros(2), (2.0,), tol=1e-4, maxiter=50)
    assert result.message == "Converged."
    np.testing.assert_allclose(result.x, 2, atol=1e-3)


def test_each_lane_has_its_own_status():
    result = jax.vmap(lambda c: minimize(lambda x: c * x**2 + x, 0.0))(jnp.array([1, 2, -1]))
    assert result.success.tolist() == [True, True, False]
    assert result.status[2] == Status.UNBOUNDED
    assert result.nfev[2] < 200
    assert "unbounded" in result.message[2]
    np.testing.assert_allclose(result.x[:2], [-0.5, -0.25], rtol=1e-5)


def test_nested_vmap():
    centres = jnp.arange(6.0).reshape(2, 3)
    result = jax.vmap(jax.vmap(lambda centre: minimize(loss, 0.0, (centre,))))(centres)
    np.testing.assert_allclose(result.x, centres, atol=1e-4)


@pytest.mark.usefixtures("float64")
def test_lanes_that_share_a_large_matrix():
    random = np.random.default_rng(0)
    rows, targets = random.normal(size=(2000, 25)), random.normal(size=(3, 2000))
    result = jax.vmap(lambda y: minimize(lambda w: jnp.mean((rows @ w - y) ** 2), np.zeros(25)))(
        targets
    )
    assert result.success.all()
    np.testing.assert_allclose(result.x, np.linalg.lstsq(rows, targets.T)[0].T, atol=1e-7)


def test_bad_traced_input_is_a_status():
    def solve(x0, rate):
        return minimize(loss, x0, (1.0,), method="gd", learning_rate=rate)

    result = jax.vmap(solve)(jnp.array([0, np.nan, 0]), jnp.array([0.5, 0.5, -0.5]))
    assert result.success.tolist() == [True, False, False]
    assert result.status[1:].tolist() == [Status.INVALID_INPUT] * 2


def test_aux_belongs_to_x():
    def with_aux(x):
        return loss(x, 1.0), {"twice": 2 * x, "positive": jnp.sum(x > 0)}

    for maxiter in (1, 100):
        result = minimize(with_aux, [-3, 0], has_aux=True, maxiter=maxiter)
        np.testing.assert_array_equal(result.aux["twice"], 2 * result.x)
        assert result.aux["positive"] == np.sum(result.x > 0)


@METHODS
def test_under_strict_promotion(method):
    with jax.numpy_dtype_promotion("strict"), jax.numpy_rank_promotion("raise"):
        result = minimize(loss, np.zeros(30), (1.0,), method=method, history=True)
    np.testing.assert_allclose(result.x, 1, atol=1e-4)


def test_with_jit_disabled():
    with jax.disable_jit():
        assert minimize(lambda x: (x - 3) ** 2, 0.0).x == pytest.approx(3)


def test_with_debug_nans():
    with jax.debug_nans(True):
        assert minimize(loss, [0, 0], (1.0,)).success


def test_threads():
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda c: minimize(loss, 0.0, (c / 8,)).x, range(24))
    np.testing.assert_allclose(list(results), np.arange(24) / 8, atol=1e-4)


def test_the_users_arrays_survive():
    x0 = jnp.ones(4)
    minimize(loss, x0, (x0 + 1,))
    assert x0.tolist() == [1, 1, 1, 1]


def test_a_solution_can_be_a_constant_under_grad():
    def envelope(centre):
        inner = minimize(loss, 0.0, (jax.lax.stop_gradient(centre),))
        return centre * inner.x

    assert jax.grad(envelope)(2.0) == pytest.approx(2, abs=1e-4)


def test_memory_is_the_history_and_a_few_vectors():
    x0 = np.zeros(10**6, np.float32)

    def vectors(maxiter):
        solve = jax.jit(functools.partial(minimize, loss, maxiter=maxiter))
        return solve.lower(x0, (x0,)).compile().memory_analysis().temp_size_in_bytes / x0.nbytes

    assert vectors(10) == vectors(10**8) < 2 * 6 + 12


def test_a_loss_may_read_other_lanes():
    def solve(own):
        return minimize(lambda x: (x - own - jax.lax.pmean(own, "lanes")) ** 2, 0.0).x

    found = jax.vmap(solve, axis_name="lanes")(jnp.array([1.0, 3.0]))
    np.testing.assert_allclose(found, [3, 5], rtol=1e-5)
