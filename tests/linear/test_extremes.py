"""Data at the edges of what its type can hold."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from jaxgd import LinearRegressor
from tests.linear import reference
from tests.linear.reference import parameters

pytestmark = reference.must_converge

X, Y = reference.regression()


@pytest.mark.parametrize(("dtype", "filler"), [(np.float32, 1e20), (np.float64, 1e300)])
def test_rows_without_weight_may_hold_any_filler(dtype, filler):
    filled = X.astype(dtype)
    filled[:100] = filler
    model = LinearRegressor().fit(filled, Y, np.arange(len(Y)) >= 100)
    assert_allclose(parameters(model), reference.ridge(X[100:], Y[100:], 0), atol=1e-5)


def test_counts_that_are_all_zero():
    assert LinearRegressor("poisson").fit(X, 0 * Y).predict(X).max() < 1e-6


def test_a_column_that_the_penalty_dwarfs():
    tiny = X * [1e-200, 1, 1]
    model = LinearRegressor(alpha=0.01).fit(tiny, Y)
    assert_allclose(parameters(model), reference.ridge(tiny, Y, 0.01), atol=1e-10)


def test_float32_columns_with_few_digits_to_spare():
    coarse = np.float32(2 * X + 1e7)
    assert LinearRegressor().fit(coarse, Y).score(coarse, Y) > 0.97


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_targets_whose_squares_are_out_of_range(unit):
    with pytest.raises(ValueError, match="Rescale"):
        LinearRegressor().fit(X, unit * Y)
