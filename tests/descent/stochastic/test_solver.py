"""The compile cache, JAX's transformations, progress and Ctrl-C."""

import _thread
import signal
import threading

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose

from jaxgd import Status


def test_a_second_call_compiles_nothing_and_is_never_stale(problem, compilations):
    outside = {"shift": 0.0}

    def fit(rate, **options):
        def loss(x, batch):
            return jnp.mean((x - batch - outside["shift"]) ** 2)

        return problem.fit(0.0, loss=loss, optimizer=optax.adam(rate), **options)

    fit(0.1, data=np.zeros(8))
    outside["shift"] = 2.0
    with compilations() as seen:
        result = fit(0.2, data=np.ones(8), epochs=100, key=1, keep_state=True)
        fit(0.2, data=np.ones(8), epochs=2000)
    assert seen == []
    assert_allclose(result.x, 3, rtol=1e-2)


def test_resuming_compiles_nothing(problem, compilations):
    result = problem.fit(keep_state=True)
    with compilations() as seen:
        problem.fit(problem.fit(result))
    assert seen == []


def test_under_jit_with_everything_traced(problem, compilations):
    @jax.jit
    def fit(x0, data, rate, epochs, key):
        return problem.fit(x0, data, rate=rate, epochs=epochs, key=key, history=True)

    points, losses = problem.by_hand()
    result = fit(problem.x0, problem.data, 0.02, 3, jax.random.key(7))
    assert_allclose(result.x, points[-1], rtol=1e-5)
    assert_allclose(result.history.fun[:4], [*losses, np.nan], rtol=1e-4)
    assert result.history.step[:4].tolist() == [1, 2, 3, -1]
    for x0, epochs in [(problem.x0, -1), (problem.x0 + np.nan, 3)]:
        assert fit(x0, problem.data, 0.02, epochs, jax.random.key(7)).status == Status.INVALID_INPUT


def test_lanes_have_their_own_status_and_share_one_bar(problem, capsys):
    # With a bar the lanes run together, as they do on a GPU.
    def fit(earlier, rate, key):
        return problem.fit(earlier, rate=rate, key=key, epochs=2, progress=True)

    sweep = jax.vmap(fit, (None, 0, 0))
    result = sweep(
        problem.fit(epochs=1, keep_state=True), np.float32([0.02, 1e4]), np.array([7, 8])
    )
    jax.effects_barrier()
    assert result.status.tolist() == [Status.COMPLETED, Status.DIVERGED]
    assert result.nit.tolist() == [21, 14]
    assert_allclose(result.x, [problem.by_hand()[0][-1], problem.x0], rtol=1e-5)
    assert "14/14" in capsys.readouterr().err


def test_vmap_over_keys(problem):
    result = jax.vmap(lambda key: problem.fit(key=key))(jax.vmap(jax.random.key)(np.arange(7, 9)))
    assert_allclose(result.x, [problem.fit(key=key).x for key in (7, 8)], rtol=1e-5)


@pytest.mark.parametrize("derivative", [jax.grad, jax.jacfwd])
def test_derivatives_are_refused(problem, derivative):
    with pytest.raises(NotImplementedError, match="cannot be differentiated"):
        derivative(lambda rate: problem.fit(rate=rate).fun)(0.02)


def test_the_bar_counts_steps(problem, capsys):
    problem.fit()
    assert capsys.readouterr().err == ""
    problem.fit(progress=True)
    assert "21/21" in capsys.readouterr().err


def test_ctrl_c_ends_a_run_of_hours(problem):
    expected = problem.fit().x
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(0.3, _thread.interrupt_main)
    try:
        timer.start()
        with pytest.raises(KeyboardInterrupt):
            problem.fit(epochs=3 * 10**8)
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, handler)
    assert_allclose(problem.fit().x, expected)


@pytest.mark.gpu
@pytest.mark.parametrize("streamed", [False, True])
def test_a_gpu_agrees(problem, streamed):
    if jax.default_backend() != "gpu":
        pytest.skip("no GPU")

    def fit():
        data = problem.batches if streamed else problem.data
        result = problem.fit(data=data, optimizer=optax.adam(0.1), average=True, history=True)
        return [result.x, result.fun, result.jac, result.status, result.history.fun]

    on_gpu = fit()
    with jax.default_device(jax.devices("cpu")[0]):
        on_cpu = fit()
    for ours, expected in zip(on_gpu, on_cpu, strict=True):
        assert_allclose(ours, expected, rtol=1e-4, atol=1e-5)
