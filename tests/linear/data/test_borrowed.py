"""A large array is read where it lies, at any alignment."""

import contextlib

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from jaxgd import LinearRegressor
from jaxgd.linear.data import placing
from jaxgd.linear.data.borrowed import Borrowed
from tests.linear import reference

pytestmark = pytest.mark.skipif(jax.default_backend() != "cpu", reason="only a CPU can borrow")


@pytest.fixture(autouse=True)
def all_are_large(monkeypatch):
    monkeypatch.setattr(placing, "_LEAST_LENT_NUMBERS", 0)


@pytest.mark.parametrize("rows", [2**15, 2**15 + 63, 2**15 + 64, 40_001])
@pytest.mark.parametrize("shift", [0, 1, 7, 15])
def test_every_row_is_found_and_none_is_copied_twice(rows, shift):
    X = np.arange(3 * rows + shift, dtype=np.float32)[shift:].reshape(rows, 3)
    X.flags.writeable = False
    features = placing.features(X, X.dtype, False, None, contextlib.ExitStack())
    assert isinstance(features, Borrowed)
    assert np.shares_memory(np.asarray(features.middle), X)

    padded, size = np.pad(X, ((0, features.shape[0] - rows), (0, 0))), features.block_rows
    cut = jax.jit(lambda f, firsts: jax.lax.map(lambda i: f.cut(i, size, None).rows, firsts))
    blocks = cut(features, np.arange(0, len(padded), size, dtype=np.int32))
    assert_array_equal(blocks.reshape(-1, 3), padded)
    order = np.random.default_rng(0).permutation(len(padded)).astype(np.int32)
    assert_array_equal(jax.jit(lambda f: f.take(order, None).rows)(features), padded[order])


def test_a_fit_is_right_and_the_next_fold_compiles_nothing(compilations):
    X, y = reference.regression(40_001)
    before = X.copy()
    model = LinearRegressor().fit(X, y)
    assert_allclose(reference.parameters(model), reference.ridge(X, y, 0), rtol=1e-9)
    with compilations() as seen:
        model.fit(X[1:], y[1:])
    assert not seen
    assert_array_equal(X, before)


@pytest.mark.parametrize("row", [0, 20_000, 40_000])
def test_a_nan_is_found_by_the_fit_itself(monkeypatch, row):
    monkeypatch.setattr("jaxgd.estimators.linear._CHECKED_FIRST", 0)
    X, y = reference.regression(40_001)
    X[row, 1] = np.nan
    with pytest.raises(ValueError, match=f"NaN .* column 1, row {row}"):
        LinearRegressor().fit(X, y, sample_weight=np.arange(len(y)) != row)
