"""Stochastic descent with no rate given."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from jaxgd import LinearRegressor
from tests.linear import reference
from tests.linear.reference import ERROR, parameters

pytestmark = reference.must_converge

X, Y = reference.regression()


@pytest.mark.parametrize("batch_size", [1, 10**6])
def test_any_batch_size_reaches_the_optimum(batch_size):
    table = X * [1000, 1, 1]
    table[0, 1] = 300  # one row holds nearly all of this column
    model = LinearRegressor(solver="sgd", batch_size=batch_size, random_state=0).fit(table, Y)
    found, least = (
        reference.objective(x, reference.squared, table, Y)
        for x in (parameters(model), reference.ridge(table, Y))
    )
    assert found == pytest.approx(least, rel=reference.GAP["sgd"])


def test_sorted_rows_need_no_shuffle():
    model = LinearRegressor(solver="sgd", shuffle=False).fit(X[Y.argsort()], np.sort(Y))
    assert_allclose(parameters(model), reference.ridge(X, Y), atol=ERROR["sgd"])


def test_the_seed_fixes_the_steps():
    first, again, other = (
        LinearRegressor(solver="sgd", random_state=seed).fit(X, Y).loss_curve_.tolist()
        for seed in (0, 0, 1)
    )
    assert first == again != other
