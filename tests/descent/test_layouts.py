"""What descent does differently on a GPU, run on any device, agrees with what a CPU does."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxgd
from jaxgd.descent import conjugate, triangular
from jaxgd.descent.methods import pattern

pytestmark = pytest.mark.usefixtures("float64")


def forget():
    jaxgd.clear_cache()
    jax.clear_caches()


@pytest.fixture
def both(monkeypatch):
    """`both(run)` is what it gives in a CPU's layouts, and then in a GPU's."""

    def in_layouts(run, platform):
        def choose(*inputs, **ways):
            chosen.append(platform)
            return ways[platform](*inputs)

        chosen = []
        monkeypatch.setattr(jax.lax, "platform_dependent", choose)
        forget()
        outputs = run()
        assert chosen
        return outputs

    yield lambda run: [in_layouts(run, platform) for platform in ("cpu", "default")]
    forget()


def normal(*shape):
    return np.random.default_rng(0).normal(size=shape)


def valley(x):
    return jnp.sum(10 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def curve(rows, size):
    X = normal(rows, size) / size**0.5
    return lambda w: jnp.tanh(X @ w) - np.tanh(X.sum(axis=1)) + 0.1 * np.sin(np.arange(rows))


BOX = -1, 0.9
SOLVES = {
    "newton": (jaxgd.minimize, valley, np.zeros(40), {"method": "newton", "bounds": BOX}),
    "pattern": (jaxgd.minimize, valley, np.zeros(4), {"method": "pattern"}),
    "proximal": (jaxgd.minimize, valley, np.zeros(4), {"prox": jaxgd.prox.l1(0.1)}),
    "few residuals": (jaxgd.least_squares, curve(50, 3), np.zeros(3), {"bounds": BOX}),
    "many residuals": (jaxgd.least_squares, curve(3000, 5), np.full(5, 3.0), {}),
}


@pytest.mark.parametrize("name", SOLVES)
def test_same_steps(both, name):
    solve, fun, x0, options = SOLVES[name]
    on_cpu, on_gpu = both(lambda: solve(fun, x0, maxiter=25, history=True, **options))
    for field in ("status", "nit", "nfev"):
        assert_array_equal(getattr(on_gpu, field), getattr(on_cpu, field))
    assert_allclose(on_gpu.x, on_cpu.x, atol=1e-8)
    assert_allclose(on_gpu.history.fun, on_cpu.history.fun, rtol=1e-8, atol=1e-15)


@pytest.mark.parametrize("size", [3, 70, 1030])  # with one block of residuals, several, and none
def test_conjugate_gradients_stop_at_the_same_iteration(both, size):
    diagonal, b = np.geomspace(1, 300, size), normal(size)
    on_cpu, on_gpu = both(lambda: conjugate.solve(lambda v: diagonal * v, b, 1e-3, np.inf))
    assert_allclose(on_gpu.x, on_cpu.x, rtol=1e-9)
    assert_allclose(on_gpu.gain, on_cpu.gain, rtol=1e-9)
    assert np.linalg.norm(diagonal * on_gpu.x - b) <= 1e-3 * np.linalg.norm(b)


@pytest.mark.parametrize("rows", [20, 3000])
def test_factors_with_a_repeated_column(both, rows):
    columns = normal(4, rows)[[0, 1, 1, 2, 3]]
    for factor in (triangular.factor, triangular.inverse_factor):
        on_cpu, on_gpu = both(functools.partial(factor, jnp.asarray(columns)))
        assert_allclose(on_gpu, on_cpu, atol=1e-12)


@pytest.mark.parametrize("gone", [[2.0], [0, 0, 0, 0], [1, 0, -2, 0], [0, 3, 1e-9, 1]])
def test_directions_turn_alike(both, gone):
    size, gone = len(gone), jnp.array(gone, float)
    directions = jnp.linalg.qr(normal(size, size))[0]
    stage = pattern.Stage(directions, jnp.ones(size), gone, jnp.zeros(size, int), jnp.array(0))
    on_cpu, on_gpu = both(lambda: pattern._turn(stage))
    assert_allclose(on_gpu.directions, on_cpu.directions, atol=1e-12)
    assert_allclose(on_gpu.strides, on_cpu.strides, rtol=1e-12)
    assert_allclose(on_gpu.directions @ on_gpu.directions.T, np.eye(size), atol=1e-12)
