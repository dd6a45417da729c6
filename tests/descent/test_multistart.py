"""`multistart`, on functions whose minima are known."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxgd
from jaxgd import Status, multistart
from jaxgd.descent import solver


def rastrigin(x, centre=0.0):
    return jnp.sum((x - centre) ** 2 + 10 * (1 - jnp.cos(2 * np.pi * (x - centre))))


def test_drawn_starts_find_the_global_minimum(compilations):
    def search(key, centre):
        return multistart(lambda x: rastrigin(x, centre), 300, bounds=([-4, -3], 4), key=key)

    best, runs = search(0, 1.0)
    np.testing.assert_allclose(best.x, 1, atol=1e-4)
    assert runs.x.shape == (300, 2)
    assert best.fun == runs.fun.min() < 0.5 < np.median(runs.fun)
    with compilations() as seen:
        moved = search(1, -2.0)
    assert not seen
    np.testing.assert_allclose(moved.best.x, -2, atol=1e-4)
    np.testing.assert_array_equal(search(jax.random.key(0), 1.0).runs.x, runs.x)


def test_draws_fill_the_bounds_of_a_tree():
    bounds = {"a": 2, "b": [-1, 0]}, 3
    x = multistart(lambda p: p["a"] + p["b"].sum(), 999, bounds=bounds, key=0, maxiter=0).runs.x
    draws = np.column_stack([x["a"], x["b"]])
    np.testing.assert_allclose([draws.min(0), draws.max(0)], [[2, -1, 0], [3] * 3], atol=0.03)
    assert abs(np.corrcoef(draws.T)[0, 1]) < 0.1


def cubic(x, c=1.0):
    return x**3 - 3 * c * x + 0 * jnp.log(9 - x)


def test_a_failed_run_never_wins():
    best, runs = multistart(cubic, [-5, 10, 2])
    assert runs.status.tolist()[:2] == [Status.UNBOUNDED, Status.START_NOT_FINITE]
    assert best.success
    assert best.x == pytest.approx(1, abs=1e-4)
    assert multistart(cubic, [10, -5, -6]).best.status == Status.UNBOUNDED


def test_the_best_has_derivatives_whatever_became_of_the_rest():
    slope = jax.jit(jax.vmap(jax.grad(lambda c: multistart(cubic, [-5, 10, 2], (c,)).best.x)))
    np.testing.assert_allclose(slope(jnp.array([1.0, 4.0])), [0.5, 0.25], rtol=1e-4)


def test_batches_give_the_same_runs(monkeypatch):
    starts = np.linspace(-4, 4, 11)
    whole = multistart(rastrigin, starts, history=True, maxiter=30).runs
    monkeypatch.setattr(solver, "_NUMBERS_PER_BATCH", 900)
    jaxgd.clear_cache()
    batched = multistart(rastrigin, starts, history=True, maxiter=30).runs
    jaxgd.clear_cache()
    np.testing.assert_array_equal(batched.history.x[:, 0], np.float32(starts))
    np.testing.assert_allclose(batched.x, whole.x, atol=1e-5)


def test_a_black_box():
    def loss(x):
        return jax.pure_callback(lambda x: np.float32((x**2 - 1) ** 2 + x / 4), x, x)

    assert multistart(loss, [1, -1], method="pattern").best.x == pytest.approx(-1.03, abs=0.01)


@pytest.mark.parametrize(
    ("starts", "options", "reason"),
    [
        (5, {"key": 0}, "finite bounds and a key"),
        (5, {"bounds": (0, 1)}, "finite bounds and a key"),
        (5, {"bounds": (0, None), "key": 0}, "only within finite bounds"),
        (5, {"bounds": (1, 0), "key": 0}, "allow no value"),
        ([1, 2], {"key": 0}, "they are given"),
        (1.5, {}, "one leading axis"),
        ({"a": [1, 2], "b": [1]}, {}, "one leading axis"),
        ([1, np.nan], {}, "starts is not finite"),
    ],
)
def test_bad_input(starts, options, reason):
    with pytest.raises(ValueError, match=reason):
        multistart(rastrigin, starts, **options)


def test_a_list_of_arrays_or_of_trees_is_a_list_of_starts():
    starts = [np.zeros(2), np.ones(2), np.full(2, 2.0)]
    np.testing.assert_allclose(multistart(rastrigin, starts, maxiter=0).runs.x, starts)
    runs = multistart(lambda p: p["a"] ** 2, [{"a": 1}, {"a": 2}], maxiter=0).runs
    assert runs.x["a"].tolist() == [1, 2]
