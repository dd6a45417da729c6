"""Any optax transformation takes the steps that it would in a loop written by hand."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from jaxgd import Status, minimize

pytestmark = pytest.mark.usefixtures("float64")

RULES = {
    "adam": optax.adam(0.1),
    "nesterov": optax.sgd(0.02, momentum=0.5, nesterov=True),
    "warm-up": optax.adamw(optax.linear_schedule(0, 0.1, 4)),
    "clipped": optax.chain(optax.clip_by_global_norm(1), optax.rmsprop(0.05)),
    "by leaf": optax.partition({0: optax.adam(0.1), 1: optax.set_to_zero()}, {"w": 0, "b": 1}),
    "injected": optax.inject_hyperparams(optax.sgd)(learning_rate=0.05),
    "noisy": optax.noisy_sgd(0.05, key=0),
    "polyak": optax.polyak_sgd(),
    "lbfgs": optax.lbfgs(),
    "backtracking": optax.chain(optax.sgd(1.0), optax.scale_by_backtracking_linesearch(10)),
}


def loss(p):
    return jnp.sum(jnp.arange(1, 4) * (p["w"] - 2) ** 2) + jnp.log(jnp.cosh(p["b"] + 1))


def start():
    return {"w": jnp.zeros(3), "b": jnp.ones(())}


@pytest.mark.parametrize("name", RULES)
def test_same_steps_as_by_hand(name):
    rule = optax.with_extra_args_support(RULES[name])

    @jax.jit
    def step(x, state):
        value, grad = jax.value_and_grad(loss)(x)
        updates, state = rule.update(grad, state, x, value=value, grad=grad, value_fn=loss)
        return optax.apply_updates(x, updates), state

    x, state = start(), rule.init(start())
    for _ in range(6):
        x, state = step(x, state)
    result = minimize(loss, start(), method=RULES[name], tol=0, maxiter=6)
    assert result.nit == 6
    for key in x:
        np.testing.assert_allclose(result.x[key], x[key], rtol=1e-7)


@pytest.mark.parametrize("name", ["adam", "nesterov", "lbfgs"])
def test_converges_with_defaults(name):
    result = minimize(loss, start(), method=RULES[name])
    assert result.success
    np.testing.assert_allclose([*result.x["w"], result.x["b"]], [2, 2, 2, -1], atol=1e-5)


def test_a_rules_own_evaluations_are_counted():
    result = minimize(loss, start(), method=RULES["lbfgs"], tol=0, maxiter=6)
    assert result.nfev >= 2 * result.nit


def test_a_frozen_parameter_is_no_success():
    result = minimize(loss, start(), method=RULES["by leaf"])
    assert not result.success
    np.testing.assert_allclose(result.x["w"], 2, atol=1e-5)


def test_a_long_warm_up_is_waited_for():
    rate = optax.join_schedules([optax.constant_schedule(0.0), lambda _: 0.1], [200])
    assert minimize(loss, start(), method="gd", learning_rate=rate).success


def test_a_run_that_ends_above_its_start_returns_its_best_point():
    rate = optax.join_schedules([optax.constant_schedule(0.25), lambda _: 5.0], [2])
    result = minimize(
        lambda x: (x**2, x), 8.0, method="gd", learning_rate=rate, maxiter=4, has_aux=True
    )
    assert (result.x, result.fun, result.jac, result.aux) == (2, 4, 4, 2)
    assert result.status == Status.DIVERGED


def test_a_traced_rate_inside_a_rule():
    def solve(rate):
        return minimize(lambda x: x**2, 1.0, method=optax.sgd(rate), maxiter=2).x

    np.testing.assert_allclose(jax.vmap(solve)(jnp.array([0.1, 0.2])), [0.64, 0.36])
