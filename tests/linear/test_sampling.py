"""Tables so large that the solvers look at a sample of their blocks first."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression

from jaxgd import LinearClassifier, LinearRegressor
from tests.linear import reference
from tests.linear.reference import GAP, each_solver, objective, parameters

pytestmark = reference.must_converge

ROWS = 70_000
RARE = slice(600, 612)  # in the second block, which no sample takes


def with_a_rare_column(X, elsewhere=0.0):
    X = X.copy()
    X[:, 2] *= elsewhere
    X[RARE, 2] = 1
    return X


@each_solver
@pytest.mark.parametrize("case", ["sorted", "rare", "rarely large", "weighted"])
def test_least_squares(solver, case):
    X, y = reference.regression(ROWS)
    X, y, weights = X[y.argsort()], np.sort(y), np.ones(ROWS)
    if case == "weighted":  # the sample has no weight at all
        weights[:600] = weights[1000:] = 0
    elif case != "sorted":
        X = with_a_rare_column(X, 0 if case == "rare" else 1e-5)
        y[RARE] += 50
    model = LinearRegressor(solver=solver, random_state=0).fit(X, y, weights)
    found, least = (
        objective(x, reference.squared, X, y, weights=weights)
        for x in (parameters(model), reference.ridge(X, y, 0, weights))
    )
    assert found == pytest.approx(least, rel=GAP[solver])


@pytest.mark.parametrize("solver", ["auto", "sgd"])
@pytest.mark.parametrize("case", ["sorted", "rare column", "rare class"])
def test_logistic_regression(solver, case):
    X, y = reference.classification(rows=ROWS)
    if case == "sorted":
        X, y = X[y.argsort()], np.sort(y)
    elif case == "rare column":
        X, y[RARE] = with_a_rare_column(X), np.arange(12) > 0
    else:
        y = np.zeros(ROWS, int)
        y[RARE], X[RARE] = 1, X[RARE] + 1
    model = LinearClassifier(solver=solver, random_state=0).fit(X, y)
    peer = LogisticRegression(alpha=0, solver="newton-cholesky", tol=1e-12).fit(X, y)
    found, least = (objective(parameters(m), reference.log_loss, X, y) for m in (model, peer))
    assert found == pytest.approx(least, rel=GAP[solver])


def test_a_median_of_sorted_rows():
    X, y = reference.regression(ROWS)
    X = with_a_rare_column(X[y.argsort()])
    y = np.sort(y) + 50 * X[:, 2]
    errors = LinearRegressor("absolute_error").fit(X, y).predict(X) - y
    # At the optimum the signs balance in each column, but for the few rows that lie on the plane.
    assert abs(np.sign(errors) @ np.column_stack([X, np.ones(ROWS)])).max() < 30
    assert abs(np.sign(errors[RARE]).sum()) <= 1


def test_float32_sums_keep_their_digits():
    X, y = reference.regression(ROWS)
    X = np.float32(X + np.array([2000, 0, 0]))
    model = LinearRegressor().fit(X, y)
    assert_allclose(model.coef_, reference.ridge(X.astype(float), y)[:-1], atol=1e-4)


@pytest.mark.parametrize("solver", ["auto", "sgd"])
def test_a_hessian_whose_first_sample_has_no_weight(solver):
    X, y = reference.classification(rows=ROWS)
    weights = np.zeros(ROWS)
    weights[600:1000] = 1
    model = LinearClassifier(solver=solver, random_state=0).fit(X, y, weights)
    best = LogisticRegression(alpha=0, tol=1e-10).fit(X[600:1000], y[600:1000])
    assert_allclose(model.coef_, best.coef_, atol=max(10 * reference.ERROR[solver], 1e-3))


def test_a_median_of_rows_that_no_sample_takes():
    X, y = reference.regression(ROWS)
    weights = np.zeros(ROWS)
    weights[600:1000] = 1
    expected = LinearRegressor("absolute_error").fit(X[600:1000], y[600:1000]).coef_
    assert_allclose(LinearRegressor("absolute_error").fit(X, y, weights).coef_, expected, atol=1e-4)
