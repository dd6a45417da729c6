"""Batches from an iterable."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from jaxgd import Status


class Loader:
    """Counts its passes, and refills the same buffers for each batch."""

    def __init__(self, batches):
        self.batches, self.passes = batches, 0

    def __iter__(self):
        self.passes += 1
        buffers = [np.empty_like(array) for array in self.batches[0]]
        for X, y in self.batches:
            buffers[0][: len(y)], buffers[1][: len(y)] = X, y
            yield [buffer[: len(y)] for buffer in buffers]


def test_matches_a_numpy_loop(problem, compilations):
    points, losses = problem.by_hand(shuffle=False)
    options = {"batch_size": None, "average": True, "history": True}
    result = problem.fit(data=problem.batches, **options)
    assert_allclose(result.x, points.mean(0), rtol=1e-5)
    assert_allclose(result.fun, problem.loss(result.x, problem.data), rtol=1e-5)
    assert_allclose(result.jac, problem.gradient(result.x), rtol=1e-4)
    assert_allclose(result.history.fun, losses, rtol=1e-4)
    assert (result.nit, result.nfev, result.success) == (21, 28, True)

    loader = Loader(problem.batches)
    with compilations() as seen:
        first = problem.fit(data=loader, epochs=1, keep_state=True, **options)
        assert_array_equal(problem.fit(first, loader, epochs=2, **options).x, result.x)
    assert (seen, loader.passes) == ([], 5)


def test_batches_may_be_lists(problem):
    batches = [(X.tolist(), y.tolist()) for X, y in problem.batches]
    assert_array_equal(problem.fit(data=batches).x, problem.fit(data=problem.batches).x)


def test_a_generator_lasts_one_epoch(problem):
    result = problem.fit(data=(batch for batch in problem.batches), epochs=1)
    assert_allclose(result.x, problem.by_hand(shuffle=False)[0][6], rtol=1e-5)
    assert_allclose(result.fun, problem.loss(result.x, problem.data), rtol=1e-5)
    assert result.success


def test_few_batches_are_alive_at_a_time(problem):
    def batches():
        for _ in range(200):
            alive.append(len(jax.live_arrays()))
            yield problem.batches[0]

    alive = []
    problem.fit(data=batches(), epochs=1)
    assert max(alive[100:]) <= max(alive[:50])


def test_divergence_stops_the_reading(problem):
    batches = iter(problem.batches * 1000)
    result = problem.fit(data=batches, epochs=1, rate=100.0)
    assert (result.status, result.x.tolist()) == (Status.DIVERGED, [0, 0, 0])
    assert len(list(batches)) > 6950


def test_the_bar_counts_steps(problem, capsys):
    problem.fit(data=problem.batches, progress=True)
    assert "21/21" in capsys.readouterr().err


def test_refusals(problem):
    class Spent:
        batches = iter(problem.batches)

        def __iter__(self):
            return self.batches

    X, y = problem.batches[0]
    for options, reason in [
        ({"data": iter(problem.batches)}, "only once"),
        ({"data": Spent()}, "only once"),
        ({"data": iter([]), "epochs": 1}, "empty"),
        ({"data": [(X, y), (X, y[1:])]}, r"batch 1\[1\] has 7"),
        ({"data": problem.batches, "shuffle": True}, "shuffle them"),
        ({"data": problem.batches, "batch_size": 4}, "leave batch_size out"),
    ]:
        with pytest.raises(ValueError, match=reason):
            problem.fit(**options)
    with pytest.raises(TypeError, match="under jit"):
        jax.jit(lambda: problem.fit(data=problem.batches))()
    with pytest.raises(TypeError, match="under jit"):
        jax.vmap(lambda rate: problem.fit(data=problem.batches, rate=rate))(np.ones(2))
