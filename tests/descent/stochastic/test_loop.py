"""The steps, against loops written by hand; averaging, history and resuming."""

import pickle

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from jaxgd import Status, minimize_stochastic

FULL = {"average": True, "history": True}


def test_matches_a_numpy_loop(problem):
    result, (points, _) = problem.fit(), problem.by_hand()
    assert_allclose(result.x, points[-1], rtol=1e-5)
    assert_allclose(result.fun, problem.loss(points[-1], problem.data), rtol=1e-4)
    assert_allclose(result.jac, problem.gradient(points[-1]), atol=1e-5)
    assert (result.nit, result.nfev, result.status) == (21, 28, Status.COMPLETED)
    assert result.success
    assert result.message.startswith("Completed")
    assert (result.aux, result.history, result.state) == (None, None, None)


@pytest.mark.parametrize("burn_in", [0, 2, 3])
def test_average_and_history(problem, burn_in):
    result, (points, losses) = problem.fit(burn_in=burn_in, **FULL), problem.by_hand()
    assert_allclose(result.x, points[min(7 * burn_in, 20) :].mean(0), rtol=1e-5)
    assert_allclose(result.fun, problem.loss(result.x, problem.data), rtol=1e-4)
    history, ends = result.history, points[6::7]
    assert history.step.tolist() == history.x_step.tolist() == [1, 2, 3]
    assert_allclose(history.fun, losses, rtol=1e-4)
    assert_allclose(history.x, ends, rtol=1e-5)
    moves = np.diff(ends, axis=0, prepend=0)
    assert_allclose(history.step_size, np.linalg.norm(moves, axis=1), rtol=1e-4)


def test_a_run_that_stands_still_records_the_full_gradient(problem):
    result = problem.fit(rate=0.0, **FULL)
    assert result.success
    assert_allclose(result.history.grad_norm, np.linalg.norm(problem.gradient(problem.x0)), 1e-5)


def test_no_epochs(problem):
    result = problem.fit(epochs=0, **FULL)
    assert (result.nit, len(result.history.fun), result.x.tolist()) == (0, 0, [0, 0, 0])
    assert_allclose(result.fun, problem.loss(problem.x0, problem.data), rtol=1e-6)


@pytest.mark.parametrize(("rows", "size"), [(5, 9), (2 * 1031 + 1, 2)])
def test_every_row_counts_once_an_epoch(rows, size):
    def loss(visits, batch):
        shapes.add(len(batch))
        return -visits[batch].sum()

    shapes, options = set(), {"batch_size": size, "epochs": 3, "optimizer": optax.sgd(1.0)}
    result = minimize_stochastic(loss, np.zeros(rows), np.arange(rows), **options)
    assert_array_equal(result.x, 3)
    assert result.nit == 3 * -(-rows // size)
    assert shapes == {min(size, rows), rows % size} - {0}


def test_the_average_of_a_million_steps_keeps_its_digits():
    # At rate 1 each step lands on its row, so the average is the mean of the data.
    data = np.float32(1000 + np.random.default_rng(0).normal(size=1_000_003))
    options = {"batch_size": 1, "epochs": 1, "optimizer": optax.sgd(1.0), "average": True}
    result = minimize_stochastic(lambda x, v: (x - v[0]) ** 2 / 2, 0.0, data, **options)
    assert_allclose(result.x, data.mean(dtype=float), rtol=2e-6)
    assert_allclose(result.fun, data.var(dtype=float) / 2, rtol=1e-4)


@pytest.mark.usefixtures("float64")
def test_a_pytree_a_schedule_a_line_search_and_a_custom_derivative_match_optax(problem):
    doubled = jax.custom_vjp(lambda x: x)
    doubled.defvjp(lambda x: (x, None), lambda _, g: (2 * g,))

    def loss(p, batch):
        error = batch[0] @ p["w"] + doubled(p["b"]) - batch[1]
        return jnp.mean(error**2), {"hits": jnp.mean(abs(error) < 1)}

    @jax.jit
    def step(x, state, batch):
        def value_fn(x):
            return loss(x, batch)[0]

        value, grad = jax.value_and_grad(value_fn)(x)
        updates, state = rule.update(grad, state, x, value=value, grad=grad, value_fn=value_fn)
        return optax.apply_updates(x, updates), state

    search = optax.scale_by_backtracking_linesearch(max_backtracking_steps=9)
    rule = optax.chain(optax.sgd(optax.linear_schedule(2.0, 0.5, 9)), search)
    x = {"w": np.zeros(3), "b": np.zeros(())}
    result = problem.fit(x, loss=loss, optimizer=rule, batch_size=30, shuffle=False, has_aux=True)
    state = rule.init(x)
    for rows in [slice(30), slice(30, 50)] * 3:
        x, state = step(x, state, (problem.X[rows], problem.y[rows]))
    assert result.x["w"].dtype == np.float64
    jax.tree.map(lambda a, b: assert_allclose(a, b, rtol=1e-9), result.x, x)
    assert_allclose(result.aux["hits"], loss(x, problem.data)[1]["hits"], rtol=1e-6)
    assert result.nfev > 2 * result.nit


@settings(
    max_examples=15,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(st.lists(st.integers(0, 4), min_size=2, max_size=4), st.integers(0, 5), st.integers(0, 99))
def test_a_resumed_run_ends_where_an_unbroken_one_does(problem, parts, burn_in, key):
    options = FULL | {"burn_in": burn_in}
    whole = problem.fit(epochs=sum(parts), key=key, **options)
    results = [problem.fit(epochs=parts[0], key=key, keep_state=True, **options)]
    for epochs in parts[1:]:
        earlier = pickle.loads(pickle.dumps(results[-1]))
        results.append(problem.fit(earlier, epochs=epochs, key=None, **options))
    assert_array_equal(results[-1].x, whole.x)
    assert (results[-1].nit, results[-1].nfev) == (whole.nit, whole.nfev)
    assert_array_equal(np.concatenate([r.history.fun for r in results]), whole.history.fun)
    assert_array_equal(np.concatenate([r.history.step for r in results]), whole.history.step)


def test_what_cannot_be_resumed(problem):
    kept = problem.fit(keep_state=True)
    with pytest.raises(ValueError, match="keep_state=True"):
        problem.fit(problem.fit())
    with pytest.raises(ValueError, match="another function"):
        problem.fit(kept._replace(state=(1, 2)))
    with pytest.raises(ValueError, match="same kind of optimizer"):
        problem.fit(kept, optimizer=optax.adam(0.1))
    with pytest.raises(ValueError, match="had average=False"):
        problem.fit(kept, average=True)
