"""Inputs on which stochastic descent fails elsewhere. Each solver must pass with its defaults."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning

from jaxgd import LinearClassifier, LinearRegressor
from tests.linear import reference
from tests.linear.reference import ERROR, GAP, objective, parameters

pytestmark = [reference.must_converge, reference.each_solver]

X, Y = reference.regression()
R2 = 1 - 2 * objective(reference.ridge(X, Y), reference.squared, X, Y) / Y.var()


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(
    "table",
    [X, X * [1000, 1, 1], X + np.array([0, 2000, 0]), 0.01 * X],
    ids=["plain", "one large", "one shifted", "all small"],
)
def test_the_units_of_columns_do_not_matter(solver, table, dtype):
    model = LinearRegressor(solver=solver, random_state=0).fit(table.astype(dtype), Y)
    assert model.score(table, Y) == pytest.approx(R2, abs=1e-6)
    assert_allclose(model.coef_, reference.ridge(table, Y)[:-1], rtol=5e-3)


def test_a_narrow_valley_is_not_taken_for_the_minimum(solver):
    table = np.column_stack([X[:, 0], X[:, 0] + 0.05 * X[:, 1], X[:, 2]])
    y = 10 * table[:, 0] - 10 * table[:, 1]
    model = LinearRegressor(solver=solver, random_state=0).fit(table, y)
    assert_allclose(parameters(model), [10, -10, 0, 0], atol=ERROR[solver])


@pytest.mark.parametrize("weight", [1000, 1e-4])
@pytest.mark.parametrize("alpha", [0, 0.1])
def test_the_size_of_weights_does_not_matter(solver, weight, alpha):
    model = LinearRegressor(solver=solver, alpha=alpha, random_state=0)
    model.fit(X, Y, sample_weight=np.full(500, weight))
    assert_allclose(parameters(model), reference.ridge(X, Y, alpha), atol=ERROR[solver])


@pytest.mark.parametrize("size", [1, 1e12])
def test_rows_of_no_weight_change_nothing(solver, size):
    extra = size * np.random.default_rng(1).normal(size=(4500, 4))
    rows, weights = np.vstack([extra, np.column_stack([X, Y])]), np.repeat([0, 1], [4500, 500])
    model = LinearRegressor(solver=solver, alpha=0.1, random_state=0)
    model.fit(rows[:, :3], rows[:, 3], weights)
    assert_allclose(parameters(model), reference.ridge(X, Y, 0.1), atol=ERROR[solver])


def test_logistic_labels_with_one_large_column(solver):
    X, y = reference.classification()
    least = objective(reference.smooth_optimum(reference.log_loss, X, y), reference.log_loss, X, y)
    table = X * [100, 1, 1]
    model = LinearClassifier(solver=solver, random_state=0).fit(table, y)
    found = objective(parameters(model), reference.log_loss, table, y)
    assert found == pytest.approx(least, rel=GAP[solver])


def test_huber_loss_on_a_large_target(solver):
    y = 1000 * Y + 5e4
    model = LinearRegressor("huber", solver, random_state=0).fit(X, y)
    assert model.score(X, y) == pytest.approx(R2, abs=1e-4)


@pytest.mark.parametrize("alpha", [0, 0.1])
def test_a_constant_column_gets_no_weight(solver, alpha):
    table = np.column_stack([X[:, 0], np.full(500, 0.1), X[:, 1]])
    model = LinearRegressor(solver=solver, alpha=alpha, random_state=0).fit(table, Y)
    expected = np.insert(reference.ridge(X[:, :2], Y, alpha), 1, 0)
    assert_allclose(parameters(model), expected, atol=ERROR[solver])


@pytest.mark.parametrize("alpha", [0, 0.1])
def test_duplicate_columns_share_their_weight(solver, alpha):
    table = X[:, [0, 1, 0]]
    model = LinearRegressor(solver=solver, alpha=alpha, random_state=0).fit(table, Y)
    assert_allclose(parameters(model), reference.ridge(table, Y, alpha), atol=ERROR[solver])


@pytest.mark.parametrize("level", [0, 7])
def test_a_constant_target(solver, level):
    model = LinearRegressor(solver=solver, random_state=0).fit(X, np.full(500, level))
    assert_allclose(parameters(model), [0, 0, 0, level], atol=1e-9)


def test_classes_that_a_plane_separates(solver):
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # no minimum exists
        model = LinearClassifier(solver=solver, random_state=0).fit(X, X[:, 0] > X[:, 1])
    assert np.isfinite(parameters(model)).all()
    assert model.score(X, X[:, 0] > X[:, 1]) == 1
