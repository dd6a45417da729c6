"""The user's own weak learner."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.tree import DecisionTreeRegressor

from jaxgd.boosting import Learner
from tests.boosting import reference

X, Y = reference.regression()
WEIGHTS = reference.uneven_weights()


def fit_one_column(X, target, weight, key):
    products, squares = (weight * target) @ X, weight @ X**2
    column = jnp.argmax(products**2 / squares)
    return {"column": column, "slope": (products / squares)[column]}


def predict_one_column(params, X):
    return params["slope"] * X[:, params["column"]]


def test_componentwise_boosting_equals_numpy():
    learner = Learner(fit_one_column, predict_one_column)
    model = reference.regressor(learner=learner, learning_rate=0.3).fit(X, Y, WEIGHTS)
    scores = np.full(500, np.average(Y, weights=WEIGHTS))
    for _ in range(30):
        lines = X * ((WEIGHTS * (Y - scores)) @ X / (WEIGHTS @ X**2))
        scores += 0.3 * lines[:, np.argmin(WEIGHTS @ ((Y - scores)[:, None] - lines) ** 2)]
    assert_allclose(model.predict(X), scores, atol=1e-9)
    assert_allclose(model.predict(X[:1]), scores[:1], atol=1e-9)
    assert_allclose(list(model.staged_predict(X))[-1], scores, atol=1e-9)


def test_a_random_learner_gets_new_keys_that_follow_the_seed():
    def fit_wave(X, target, weight, key):
        frequency = jax.random.normal(key, X.shape[1:])
        wave = jnp.sin(X @ frequency)
        return frequency, (weight * target) @ wave / (weight @ wave**2)

    learner = Learner(fit_wave, lambda params, X: params[1] * jnp.sin(X @ params[0]))
    first, again, other = (
        reference.regressor(learner=learner, n_estimators=200, learning_rate=1, random_state=seed)
        .fit(X, Y)
        .predict(X)
        for seed in (0, 0, 1)
    )
    assert_array_equal(first, again)
    assert abs(first - other).max() > 0.01
    assert np.var(first - Y) < 0.15 * Y.var()  # no single wave comes near


@pytest.mark.parametrize("kind", [int, np.array], ids=["number", "array"])
def test_a_learner_that_reads_changed_outer_state(kind):
    outer = {}

    def fit(X, target, weight, key):
        column = X[:, outer["column"]]
        return (weight * target) @ column / (weight @ column**2)

    learner = Learner(fit, lambda slope, X: slope * X[:, outer["column"]])
    for place in 0, 1:
        outer["column"], column = kind(place), X[:, place]
        model = reference.regressor(learner=learner, n_estimators=1, learning_rate=1).fit(X, Y)
        expected = Y.mean() + column * ((Y - Y.mean()) @ column) / (column @ column)
        assert model.loss_curve_[0] == pytest.approx(np.mean((expected - Y) ** 2) / 2)
        assert_allclose(model.predict(X), expected, atol=1e-9)


def test_a_prediction_of_the_wrong_shape_is_explained():
    learner = Learner(lambda X, target, weight, key: X[0], lambda params, X: X * params)
    with pytest.raises(ValueError, match="a number for each row"):
        reference.regressor(learner=learner).fit(X, Y)


@pytest.mark.parametrize("learner", [DecisionTreeRegressor(), "forest", None, np.sin])
def test_what_is_no_learner_is_refused(learner):
    with pytest.raises(ValueError, match="learner must be"):
        reference.regressor(learner=learner).fit(X, Y)
