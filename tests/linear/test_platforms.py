"""Sums and fits in the layouts meant for a GPU equal those in the layouts meant for a CPU."""

import contextlib

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

import jaxgd
from jaxgd.linear import plan, problem
from jaxgd.linear.data import summing
from jaxgd.linear.settings import Settings
from jaxgd.rows import Data
from tests.linear import reference

X, Y = reference.counts(70_001)
LABELS = np.minimum(Y, 2)


@pytest.fixture
def small_limits(monkeypatch):
    """So that this table counts as one too large to take at once."""
    for name in "_GPU_BLOCK", "_GPU_SAMPLE", "CHEAP_STEP":
        monkeypatch.setattr(summing, name, 50_000)


@pytest.mark.usefixtures("float64", "small_limits")
@pytest.mark.parametrize("stride", [None, 1, 3])
@pytest.mark.parametrize("kind", [jnp.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("is_heavy", [False, True])
def test_each_layout_sums_the_same_rows(kind, stride, is_heavy):
    def sums(rows):
        return rows.block.transposed(rows.weigh(rows.block.rows if is_heavy else rows.targets))

    data, held = Data(kind(X), Y, 1 + Y), contextlib.ExitStack()
    table = problem.pose(data, None, None, np.zeros(1), Settings(), None, held)[0].table
    layouts = summing.Summing(table, sums, None, joins=False)
    is_read = np.arange(len(Y)) // table.features.block_rows % (stride or 1) == 0
    expected = X.T * ((1 + Y) * is_read) @ (X if is_heavy else Y) / ((1 + Y) @ is_read)
    for layout in layouts.on_a_cpu, layouts.on_a_gpu:
        weight, total = jax.jit(layout)(stride)
        assert_allclose(total / weight, expected, rtol=1e-10)


def fits():
    models = [
        jaxgd.LinearRegressor("poisson").fit(X, Y),
        jaxgd.LinearRegressor("huber", "batch", alpha=1e-3, l1_ratio=0.5).fit(X[:500], Y[:500]),
        jaxgd.LinearClassifier(alpha=1e-3).fit(X, LABELS),
    ]
    steps = {"learning_rate": 1e-2, "standardize": True, "max_iter": 11, "tol": 0}
    exact = [
        jaxgd.LinearRegressor("poisson", solver, batch_size=size, random_state=0, **steps).fit(X, Y)
        for solver, size in (("batch", None), ("sgd", 4096))
    ]
    return [model.coef_ for model in models], [model.loss_curve_ for model in exact]


@pytest.mark.usefixtures("small_limits")
def test_the_layouts_of_a_gpu_on_any_device(as_on_a_gpu):
    with as_on_a_gpu():
        solved, stepped = fits()
    expected = fits()
    for found, wanted in zip(solved, expected[0], strict=True):
        assert_allclose(found, wanted, atol=1e-4)
    assert_allclose(stepped, expected[1], rtol=1e-10)


def test_a_gpu_takes_larger_batches_by_default(monkeypatch, on_cpu):
    def sizes():
        tables = (jax.ShapeDtypeStruct((rows, 10), "f4") for rows in (1000, 10**6, 10**8))
        return [plan._batch_size(Settings(), table) for table in tables]

    assert sizes() == [32, 256, 256]
    monkeypatch.setattr(plan, "is_on_cpu", lambda: False)
    assert sizes() == [32, 4096, 16384]
