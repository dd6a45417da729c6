"""Memory-mapped features, which are streamed once the file is large."""

import gc
import tracemalloc
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose

from jaxgd import LinearRegressor
from jaxgd.linear.data import disk
from tests.linear import reference
from tests.linear.reference import GAP, objective, parameters

pytestmark = reference.must_converge

X, Y = reference.regression(20_001)
X = X * [1000, 1, 1] + [0, 2000, 0]


@pytest.fixture
def mapped(tmp_path, monkeypatch):
    monkeypatch.setattr(disk, "_LEAST_BYTES", 2**10)

    def save(array):
        np.save(tmp_path / "X.npy", array)
        return np.load(tmp_path / "X.npy", mmap_mode="r")

    return save


def gap(model, X, y):
    best = reference.ridge(X.astype(float), y)
    found, least = (objective(x, reference.squared, X, y) for x in (parameters(model), best))
    return found / least - 1


@pytest.mark.parametrize("solver", ["auto", "sgd"])
@pytest.mark.parametrize("order", [np.arange(len(Y)), Y.argsort()], ids=["mixed", "sorted"])
def test_a_file_is_fitted_to_its_optimum(mapped, solver, order):
    table = mapped(X[order])
    model = LinearRegressor(solver=solver, random_state=0).fit(table, Y[order])
    assert gap(model, X, Y) < GAP[solver]
    assert_allclose(model.predict(table), model.predict(X[order]))


@pytest.mark.parametrize(
    "layout",
    [np.asfortranarray, np.int32, lambda X: X.astype(">f8")],
    ids=["by column", "integers", "big-endian"],
)
def test_any_layout(mapped, layout):
    model = LinearRegressor(solver="sgd", random_state=0).fit(mapped(layout(X)), Y)
    assert gap(model, layout(X), Y) < GAP["sgd"]


def test_an_epoch_takes_each_row_of_a_file_once(mapped):
    # At a rate of 1 / (t + 1), the intercept is the mean of the targets seen.
    model = LinearRegressor(solver="sgd", learning_rate=(1, 1), batch_size=1, max_iter=1, tol=0)
    assert model.fit(mapped(0 * X), Y + 3).intercept_ == pytest.approx(Y.mean() + 3, rel=1e-10)


def test_a_nan_is_located(mapped):
    spoilt = X.copy()
    spoilt[19_000, 1] = np.nan
    with pytest.raises(ValueError, match=r"NaN.*column 1, row 19000"):
        LinearRegressor(solver="sgd").fit(mapped(spoilt), Y)


def test_the_file_is_let_go(mapped):
    table = mapped(X)
    file, model = weakref.ref(table.base), LinearRegressor(solver="sgd").fit(table, Y)
    del table
    gc.collect()
    assert file() is None
    assert model.score(X, Y) > 0.99


def test_a_large_file_is_never_copied_whole(tmp_path):
    random, coef = np.random.default_rng(0), np.linspace(-1, 1, 64, dtype=np.float32)
    table = np.lib.format.open_memmap(tmp_path / "X.npy", "w+", np.float32, (2**18, 64))
    random.standard_normal(dtype=np.float32, out=table)
    y = table @ coef + random.normal(size=2**18)
    model = LinearRegressor(solver="sgd", random_state=0).fit(table, y)
    assert_allclose(model.coef_, coef, atol=0.02)

    table[-1, 5] = np.inf  # too many rows to search before the fit
    tracemalloc.start()
    try:
        model.predict(table[:-1])
        with pytest.raises(ValueError, match="infinity in column 5, row 262143"):
            model.fit(table, y)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < table.nbytes / 2
