"""Fits that start from others: `warm_start` and `path`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import lasso_path

from jaxgd import LinearClassifier, LinearRegressor
from tests.linear import reference
from tests.linear.reference import ERROR, each_solver, parameters

pytestmark = reference.must_converge

X, Y = reference.regression()


@each_solver
def test_a_warm_start_at_the_optimum_has_little_to_do(solver):
    X, y = reference.classification()
    model = LinearClassifier(solver=solver, warm_start=True, random_state=0).fit(X * 100 + 7, y)
    before, curve = parameters(model), model.loss_curve_
    model.fit(X * 100 + 7, y)
    assert model.n_iter_ < len(curve)
    assert np.all(model.loss_curve_ <= curve[-1] + 1e-14)
    assert_allclose(parameters(model), before, atol=ERROR[solver])


@each_solver
def test_a_warm_start_far_from_the_optimum_reaches_it(solver):
    model = LinearRegressor(solver=solver, warm_start=True, random_state=0).fit(X, -100 * Y)
    model.set_params(alpha=0.1).fit(X * [1, 50, 1], Y)
    expected = reference.ridge(X * [1, 50, 1], Y, 0.1)
    assert_allclose(parameters(model), expected, atol=ERROR[solver])


def test_a_warm_start_needs_the_same_columns_targets_and_classes():
    model = LinearRegressor(warm_start=True).fit(X, Y)
    with pytest.raises(ValueError, match="2 features"):
        model.fit(X[:, :2], Y)
    with pytest.raises(ValueError, match="shape"):
        model.fit(X, X)
    X_, y = reference.classification()
    with pytest.raises(ValueError, match="earlier classes"):
        LinearClassifier(warm_start=True).fit(X_, y).fit(X_, y + 1)


@each_solver
def test_a_path_is_in_the_order_given(solver):
    alphas, weights = [0.1, 10, 0, 0.1, 1], reference.uneven_weights()
    template = LinearRegressor(solver=solver, random_state=0)
    models = template.path(X, Y, alphas, weights)
    assert [model.alpha for model in models] == alphas
    expected = [reference.ridge(X, Y, alpha, weights) for alpha in alphas]
    assert_allclose([parameters(model) for model in models], expected, atol=2 * ERROR[solver])
    assert not hasattr(template, "n_features_in_")


def test_a_lasso_path_is_that_of_scikit_learn():
    table = X @ [[1, 0.8, 0], [0, 0.6, 0], [0, 0, 1]]
    alphas, coefs, _ = lasso_path(table - table.mean(axis=0), Y - Y.mean(), tol=1e-14)
    models = LinearRegressor(l1_ratio=1).path(table, Y, alphas)
    assert_allclose([model.coef_ for model in models], coefs.T, atol=1e-8)


def test_each_classifier_on_a_path_is_as_if_fitted_alone():
    X, y = reference.classification(3)
    labels = np.array(["a", "b", "c"])[y]
    for model in LinearClassifier().path(X, labels, [0, 0.5]):
        alone = LinearClassifier(alpha=model.alpha).fit(X, labels)
        assert_allclose(parameters(model), parameters(alone), atol=1e-7)
        assert model.predict(X).tolist() == alone.predict(X).tolist()


@pytest.mark.parametrize("alphas", [[], 0.1, [0.1, -1], [np.nan]], ids=str)
def test_bad_alphas(alphas):
    with pytest.raises(ValueError, match="alpha"):
        LinearRegressor().path(X, Y, alphas)


def test_a_warm_start_that_overflows_gives_way_to_a_cold_one():
    X, y = reference.counts()
    model = LinearRegressor("poisson", warm_start=True).fit(X, y)
    coef = model.coef_
    assert_allclose(model.fit(X + 2000, y).coef_, coef, rtol=1e-7)


def test_a_warm_start_with_enormous_scores_is_not_taken_for_the_optimum():
    X, y = reference.classification()
    model = LinearClassifier(solver="sgd", warm_start=True, random_state=0).fit(X, y)
    coef, shifted = model.coef_, X + np.array([1e9, 0, 0])
    assert_allclose(model.fit(shifted, y).coef_, coef, atol=0.02)
