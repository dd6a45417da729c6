"""Wherever a loss keeps a value, changing it gives the new answer and compiles nothing."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from jaxgd import minimize

# Each of these makes a loss whose minimum lies at c.


def literal(c):
    return lambda x: (x - c) ** 2


def array(c):
    data = np.full(3, c)
    return lambda x: jnp.sum((x - data) ** 2)


def in_jit(c):
    return jax.jit(lambda x: jax.jit(array(c))(x) + literal(c)(x))


def in_cond(c):
    return lambda x: lax.cond(x > c, array(c), literal(c), x)


def in_scan(c):
    return lambda x: lax.scan(lambda s, w: (s + w * array(c)(x), s), 0.0, jnp.ones(3))[0]


def in_while(c):
    return lambda x: (x - lax.while_loop(lambda v: v < c, lambda v: v + c / 4, 0.0)) ** 2


def in_checkpoint(c):
    return jax.checkpoint(array(c))


def in_linear_solve(c):
    return lambda x: jnp.sum((jnp.linalg.solve(c * np.eye(2), jnp.full(2, x)) - 1) ** 2)


def in_index(c):
    return lambda x: (x - jnp.arange(9.0)[np.array([int(c)])].sum()) ** 2


def in_jax_rule(c):
    return lambda x: jnp.logaddexp(x - c, c - x) + jax.nn.relu(x - c - 1)


def in_random_key(c):
    key = jax.random.key(int(c))
    return lambda x: (x - c - 1e-6 * jax.random.uniform(key)) ** 2


def in_custom_jvp(c):
    # Only the rule knows c.
    flat = jax.custom_jvp(lambda x: 0 * x)
    flat.defjvp(lambda xs, ts: (flat(*xs), 2 * (xs[0] - c) * ts[0]))
    return flat


def in_custom_vjp(c):
    flat = jax.custom_vjp(lambda x: 0 * x)
    flat.defvjp(lambda x: (flat(x), x), lambda x, t: (2 * (x - c) * t,))
    return flat


def in_callback(c):
    shape = jax.ShapeDtypeStruct((), np.float32)
    return lambda x: (x - jax.pure_callback(lambda: np.float32(c), shape)) ** 2


@pytest.mark.parametrize(
    "make",
    [
        *(literal, array, in_jit, in_cond, in_scan, in_while, in_checkpoint, in_linear_solve),
        *(in_index, in_jax_rule, in_random_key, in_custom_jvp, in_custom_vjp, in_callback),
    ],
)
def test_a_new_value_anywhere(compilations, make):
    first, second = make(2.0), make(5.0)
    assert minimize(first, 0.0).x == pytest.approx(2, abs=1e-3)
    with compilations() as seen:
        result = minimize(second, 0.0)
    assert result.x == pytest.approx(5, abs=1e-3)
    assert seen == []


def test_state_that_changes_between_calls():
    state = {"c": 1.0, "data": np.zeros(2, np.float32)}

    def loss(x):
        return jnp.sum((x - state["c"] - state["data"]) ** 2)

    assert minimize(loss, 0.0).x == pytest.approx(1)
    state["c"] = 4.0
    assert minimize(loss, 0.0).x == pytest.approx(4)
    state["data"][:] = 3
    assert minimize(loss, 0.0).x == pytest.approx(7)


@pytest.mark.usefixtures("float64")
def test_a_float64_array_changed_in_place():
    data = np.zeros(2)
    for value in (1, 4):
        data[:] = value
        with jax.enable_x64(False):
            assert minimize(lambda x: jnp.sum((x - data) ** 2), 0.0).x == pytest.approx(value)


def test_different_code_is_told_apart():
    for power in (2, 4, 2.0, 4.0, 2.5):
        result = minimize(lambda x, p=power: x**p / p - 2 * x, 1.0)
        assert result.x == pytest.approx(2 ** (1 / (power - 1)), rel=1e-4)


def test_a_callback_under_jit_outlives_the_trace():
    solvers = [jax.jit(lambda x0, c=c: minimize(in_callback(c), x0).x) for c in (2.0, 5.0)]
    assert [solve(0.0) for solve in solvers * 2] == pytest.approx([2, 5, 2, 5])


@pytest.mark.usefixtures("on_cpu")
def test_the_loss_is_traced_once_and_evaluated_nfev_times():
    traces, evaluations = [], []

    def loss(x):
        traces.append(x)
        jax.debug.callback(evaluations.append, x)
        return jnp.cosh(x - 2)

    result = minimize(loss, 0.0)
    jax.effects_barrier()
    assert (len(traces), len(evaluations)) == (1, result.nfev)
