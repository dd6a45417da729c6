"""L2, L1 and the elastic net, which are in the user's units and leave the intercept free."""

import functools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, softmax
from sklearn.linear_model import ElasticNet, Ridge

from jaxgd import LinearClassifier, LinearRegressor, losses
from tests.linear import reference
from tests.linear.reference import ERROR, GAP, each_solver, kkt_violation, objective, parameters

pytestmark = reference.must_converge

X, Y = reference.regression()
X, Y = X @ [[1, 8, 0], [0, 6, 0], [0, 0, 0.1]] + [3, -20, 1], Y + 10


@each_solver
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("alpha", [0, 0.3, 1e4])
def test_ridge(solver, fit_intercept, alpha):
    model = LinearRegressor(solver=solver, alpha=alpha, fit_intercept=fit_intercept, random_state=0)
    peer = Ridge(500 * alpha, fit_intercept=fit_intercept)
    found, least = (
        objective(parameters(each.fit(X, Y)), reference.squared, X, Y, alpha)
        for each in (model, peer)
    )
    assert found == pytest.approx(least, rel=GAP[solver])
    assert (model.intercept_ != 0) == fit_intercept


@each_solver
@pytest.mark.parametrize(("alpha", "l1_ratio"), [(0.01, 1), (0.2, 1), (0.2, 0.5), (100, 1)])
def test_the_elastic_net_has_exact_zeros(solver, alpha, l1_ratio):
    model = LinearRegressor(solver=solver, alpha=alpha, l1_ratio=l1_ratio, random_state=0)
    peer = ElasticNet(alpha, l1_ratio=l1_ratio, tol=1e-14)
    found, least = (
        objective(parameters(each.fit(X, Y)), reference.squared, X, Y, alpha, l1_ratio)
        for each in (model, peer)
    )
    assert found == pytest.approx(least, rel=GAP[solver])
    assert (model.coef_ == 0).tolist() == (peer.coef_ == 0).tolist()


@pytest.mark.parametrize("classes", [2, 3])
def test_a_logistic_elastic_net_meets_the_kkt_conditions(classes):
    X, y = reference.classification(classes)
    x = parameters(LinearClassifier(alpha=0.15, l1_ratio=0.7).fit(X, y))
    scores = reference.scores(x, X)
    slopes = expit(scores) - y if classes == 2 else softmax(scores, axis=1) - np.eye(3)[y]
    assert kkt_violation(x, X, slopes, 0.15, 0.7) < 1e-8
    assert 0 < np.count_nonzero(x[:-1]) < x[:-1].size


def test_a_quantile_lasso_is_a_linear_program():
    model = LinearRegressor(losses.quantile(0.8), alpha=0.05, l1_ratio=1).fit(X, Y)
    pinball = functools.partial(reference.pinball, level=0.8)
    found = objective(parameters(model), pinball, X, Y, 0.05, 1)
    assert found == pytest.approx(reference.least_pinball(X, Y, 0.8, l1=0.05), rel=1e-7)
    assert model.coef_[2] == 0


def test_a_lasso_with_more_columns_than_rows():
    random = np.random.default_rng(0)
    X = random.normal(size=(40, 120))
    y = X[:, :3] @ reference.TRUTH + 0.1 * random.normal(size=40)
    for alpha in 0.2, 1e-3:
        x = parameters(LinearRegressor(alpha=alpha, l1_ratio=1).fit(X, y))
        assert kkt_violation(x, X, reference.scores(x, X) - y, alpha, 1) < 1e-6 * alpha
        assert np.count_nonzero(x) <= 40


@pytest.mark.parametrize("solver", ["batch", "sgd"])
def test_standardizing_changes_neither_the_objective_nor_the_units(solver):
    X, y = reference.regression()
    table = X * [2, 1, 0.5] + 0.5
    for standardize in True, False:
        model = LinearRegressor(solver=solver, alpha=0.1, standardize=standardize, random_state=0)
        expected = reference.ridge(table, y, 0.1)
        assert_allclose(parameters(model.fit(table, y)), expected, atol=3 * ERROR[solver])


def test_standardizing_saves_steps():
    plain, scaled = (
        LinearRegressor(solver="batch", standardize=each).fit(X * [1, 0.1, 3] - 2, Y)
        for each in (False, True)
    )
    assert plain.n_iter_ > 20 * scaled.n_iter_
