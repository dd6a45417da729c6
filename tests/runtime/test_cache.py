"""Repeated calls compile nothing, and the cache keeps nothing of the user's."""

import gc
import weakref

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jaxgd
from jaxgd import minimize
from jaxgd.descent.solver import Solver
from jaxgd.runtime import cache


def fit(seed, **options):
    random = np.random.default_rng(seed)
    rows, truth, shift = random.normal(size=(50, 3)), random.normal(size=3), random.random()
    y = rows @ truth + shift
    result = minimize(lambda w: jnp.mean((rows @ w + shift - y) ** 2), np.zeros(3), **options)
    np.testing.assert_allclose(result.x, truth, atol=1e-2)


@pytest.mark.parametrize(
    "options",
    [
        lambda k: {"tol": 10.0 ** (-3 - k), "maxiter": 100 + k},
        lambda k: {"fatol": 1e-8} if k % 2 else {"progress": True},
        lambda k: {"method": "gd", "learning_rate": 0.1 + 0.05 * k},
        lambda k: {"method": "gd", "learning_rate": optax.linear_schedule(0.3, 0.1, 10 + k)},
        lambda k: {"method": optax.adam(0.1 + 0.01 * k, b1=0.9 - 0.1 * k)},
        lambda k: {"method": optax.lbfgs()},
        lambda k: {"history": True, "maxiter": 100 + k},
    ],
    ids=["tol", "fatol", "rate", "schedule", "adam", "optax lbfgs", "history"],
)
def test_new_lambdas_data_and_numbers_compile_nothing(compilations, options):
    fit(0, **options(0))
    with compilations() as seen:
        fit(1, **options(1))
        fit(2, **options(2))
    assert seen == []


@pytest.mark.parametrize("make_key", [jax.random.key, jax.random.PRNGKey])
def test_new_random_keys_compile_nothing(compilations, make_key):
    def solve(seed):
        return minimize(lambda x: (x - jax.random.normal(make_key(seed))) ** 2, 0.0).x

    expected = jax.random.normal(make_key(1))
    solve(0)
    with compilations() as seen:
        found = solve(1)
    assert seen == []
    assert found == pytest.approx(expected)


def test_clear_cache(compilations):
    fit(0)
    jaxgd.clear_cache()
    with compilations() as seen:
        fit(0)
    assert seen


def test_the_program_does_not_grow_with_closed_over_data(monkeypatch):
    def program_size(count):
        rows = np.random.default_rng(0).normal(size=(count, 10))
        minimize(lambda w: jnp.mean((rows @ w - 1) ** 2), np.zeros(10), maxiter=1)
        return sum(map(len, modules))

    def record(solver, inputs, *rest):
        modules[:] = [solver.slice.lower(inputs, solver.start(inputs), np.int32(1)).as_text()]
        return run_directly(solver, inputs, *rest)

    modules, run_directly = [], Solver.run_directly
    monkeypatch.setattr(Solver, "run_directly", record)
    assert program_size(200_000) < 1.05 * program_size(20_000) < 400_000


@pytest.mark.parametrize(
    "wrap", [lambda f: f, jax.jit, jax.checkpoint], ids=["plain", "jit", "remat"]
)
@pytest.mark.parametrize("make", [np.array, jnp.array], ids=["numpy", "jax"])
def test_no_data_is_kept_alive(wrap, make):
    def solve():
        data = make(np.arange(1237, dtype=np.float32))
        loss = wrap(lambda x: jnp.mean((x - data) ** 2))
        assert minimize(loss, 0.0).x == pytest.approx(618)
        return weakref.ref(data), weakref.ref(loss)

    references = solve()
    gc.collect()
    assert [reference() for reference in references] == [None, None]
    assert not [array for array in jax.live_arrays() if array.shape == (1237,)]


def test_the_cache_is_bounded():
    class Built:
        def __init__(self, _):
            alive.add(self)

    alive = weakref.WeakSet()
    for structure in range(3 * cache.CAPACITY):
        cache.compiled(Built, structure, [])
    assert len(alive) == cache.CAPACITY
