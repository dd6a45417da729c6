"""The estimators among scikit-learn's tools."""

import pickle

import numpy as np
import optax
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from jaxgd import LinearClassifier, LinearRegressor, losses
from tests.linear import reference

X, Y = reference.regression()


@parametrize_with_checks([LinearRegressor(), LinearClassifier()])
def test_the_checks_of_scikit_learn(estimator, check):
    check(estimator)


def test_a_grid_search_scores_as_for_ridge():
    alphas = np.array([1, 1e-4, 0.1])
    ours = GridSearchCV(LinearRegressor(), {"alpha": alphas}).fit(X, Y)
    theirs = GridSearchCV(Ridge(), {"alpha": 400 * alphas}).fit(X, Y)
    assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"])
    assert ours.best_params_ == {"alpha": 1e-4}


def test_a_pipeline_predicts_as_with_logistic_regression():
    X, y = reference.classification()
    table = pd.DataFrame({"size": X[:, 0], "kind": np.where(X[:, 1] > 0, "a", "b")})
    columns = make_column_transformer((StandardScaler(), ["size"]), (OneHotEncoder(), ["kind"]))
    ours, theirs = (
        make_pipeline(clone(columns), model).fit(table, y).predict_proba(table)
        for model in (LinearClassifier(alpha=1 / 500), LogisticRegression(tol=1e-10))
    )
    assert_allclose(ours, theirs, atol=1e-6)


@pytest.mark.parametrize(
    "model",
    [
        LinearRegressor(losses.quantile(0.9)),
        LinearRegressor(solver="sgd", random_state=0),
        LinearClassifier(optax.sigmoid_binary_cross_entropy),
    ],
    ids=["loss with a setting", "sgd", "own loss"],
)
def test_a_pickled_model_predicts_and_refits_alike(model):
    X, y = reference.classification()
    model = clone(model).fit(X, y)
    copy = pickle.loads(pickle.dumps(model))
    assert copy.predict(X).tolist() == model.predict(X).tolist()
    assert clone(copy).fit(X, y).coef_.tolist() == model.coef_.tolist()


def test_a_model_holds_none_of_its_rows():
    X, y = reference.regression(10_000)
    assert len(pickle.dumps(LinearRegressor().fit(X, y))) < 5000


def test_an_optimizer_survives_cloning():
    model = LinearRegressor(solver="sgd", optimizer=optax.adam(0.01), max_iter=100, tol=0)
    assert clone(model).set_params(random_state=0).fit(X, Y).score(X, Y) > 0.99


def test_the_repr_shows_what_was_chosen():
    model = LinearRegressor(losses.huber(2.0), alpha=0.1)
    assert repr(model) == "LinearRegressor(alpha=0.1, loss=huber(2.0))"
