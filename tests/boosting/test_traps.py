"""Inputs on which other libraries' boosting fails, often in silence."""

import pickle
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import mean_pinball_loss

from jaxgd import BoostingClassifier, BoostingRegressor, boosting

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(400, 2))
Y = 1000 + 100 * X[:, 0] + 10 * RANDOM.normal(size=400)
SETTINGS = {"n_estimators": 50, "max_depth": 3, "learning_rate": 0.1, "random_state": 0}


def regressor(loss="squared_error", **settings):
    return BoostingRegressor(loss, **SETTINGS | settings)


def fitted(loss="squared_error", y=Y, weights=None):
    return regressor(loss).fit(X, y, weights).predict(X)


def squared(prediction, target):
    return (prediction - target) ** 2


def test_an_own_loss_starts_from_its_best_constant():
    found = fitted(squared, Y + 1e6)
    assert_allclose(found, fitted(y=Y + 1e6), rtol=0, atol=1e-6)
    assert abs(found - 1e6 - Y).mean() < 10


def test_an_absolute_loss_has_no_curvature():
    assert abs(fitted(lambda p, t: abs(p - t)) - Y).mean() < 10


def test_a_pinball_loss_has_no_curvature():
    found = fitted(lambda p, t: jnp.maximum(0.9 * (t - p), 0.1 * (p - t)))
    assert np.mean(found >= Y) == pytest.approx(0.9, abs=0.05)
    ours, constant = (
        mean_pinball_loss(Y, p, alpha=0.9) for p in (found, 0 * Y + np.quantile(Y, 0.9))
    )
    assert ours < constant / 4  # which covers as many


@pytest.mark.parametrize(
    "loss",
    [lambda p, t: jnp.log(100 + (p - t) ** 2), lambda p, t: jnp.sqrt(1 + (p - t) ** 2) - 1],
    ids=["negative", "pseudo-Huber"],
)
def test_curvature_that_misleads(loss):
    assert abs(fitted(loss) - Y).mean() < 12


def test_small_weights_give_the_same_model():
    assert_allclose(fitted(weights=np.full(400, 1 / 400)), fitted(), rtol=1e-12)


def test_a_small_target_gives_the_same_model():
    assert_allclose(fitted(y=1e-7 * Y), 1e-7 * fitted(), rtol=1e-10)


def test_a_small_loss_gives_the_same_model():
    assert_allclose(fitted(lambda p, t: 1e-6 * (p - t) ** 2), fitted(), rtol=1e-10)


def test_weights_apply_to_an_own_loss():
    is_spoiled = np.arange(400) % 2 == 1
    y, weights = Y + 500 * is_spoiled, np.where(is_spoiled, 1e-4, 1)
    found = fitted(squared, y, weights)
    assert_allclose(found, fitted("squared_error", y, weights), rtol=1e-10)
    assert abs(found - Y)[~is_spoiled].mean() < 12


def test_a_gradient_that_is_nan_names_the_round_and_the_row():
    def loss(prediction, target):
        return (prediction - target) ** 2 + jnp.sqrt((prediction * (target - Y[123])) ** 2)

    with pytest.raises(ValueError, match=r"gradient is NaN or infinite in round 1, at row 123,"):
        fitted(loss)


def test_an_own_logistic_loss_gives_labels_and_probabilities():
    labels = np.where(Y > 1000, "high", "low")
    own = BoostingClassifier(lambda s, t: jnp.logaddexp(0, s) - t * s, **SETTINGS).fit(X, labels)
    built_in = BoostingClassifier(**SETTINGS).fit(X, labels)
    assert np.mean(own.predict(X) == labels) > 0.95
    assert_allclose(own.predict_proba(X).sum(axis=1), 1)
    assert_allclose(own.predict_proba(X), built_in.predict_proba(X), atol=1e-8)


@pytest.mark.parametrize("dtype", ["int64", "float64", "datetime64[s]"])
@pytest.mark.parametrize("form", [pd.DataFrame, np.asarray])
def test_values_that_float32_would_merge(dtype, form):
    steps = np.arange(60)
    table, y = form((1_900_000_000 + steps).astype(dtype)[:, None]), 10.0 * (steps >= 30)
    model = regressor(n_estimators=1, learning_rate=1, l2_regularization=0, min_samples_leaf=1)
    assert_allclose(model.fit(table, y).predict(table), y, atol=1e-12)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_target_far_from_zero(dtype):
    table = X.astype(dtype)
    assert abs(regressor().fit(table, Y + 1e10).predict(table) - 1e10 - Y).mean() < 10


def test_columns_in_another_order_are_named():
    table = pd.DataFrame(X, columns=["a", "b"])
    with pytest.raises(ValueError, match="is 'b', but was 'a'"):
        regressor().fit(table, Y).predict(table[["b", "a"]])


def test_categories_count_by_their_values():
    names = np.array(["low", "mid", "top"])[np.digitize(X[:, 0], [-0.5, 0.5])]

    def table(names, known=None):
        return pd.DataFrame({"kind": pd.Categorical(names, known), "noise": X[: len(names), 1]})

    model = regressor().fit(table(names), Y)
    assert model.score(table(names), Y) > 0.7
    reordered = table(names, ["top", "unused", "low", "mid"])
    assert_array_equal(model.predict(reordered), model.predict(table(names)))
    missing = model.predict(table([None] * 9, ["low"]))
    for unseen in "aaa", "mie", "zzz":
        assert_array_equal(model.predict(table([unseen] * 9)), missing)


@pytest.mark.parametrize("model", [regressor(), BoostingClassifier()], ids=["values", "labels"])
def test_nan_in_the_target(model):
    with pytest.raises(ValueError, match=r"y contains NaN.* row 7"):
        model.fit(X, np.where(np.arange(400) == 7, np.nan, Y > 1000))


def test_a_saved_model_needs_no_loss():
    estimator = regressor(lambda p, t: (p - t) ** 2).fit(X, Y)
    assert all(isinstance(leaf, np.ndarray) for leaf in jax.tree.leaves(estimator.model_))
    saved = pickle.dumps(estimator.model_)
    assert_array_equal(boosting.predict(pickle.loads(saved), X), estimator.predict(X))

    program = (
        "import pickle, sys, jaxgd; model = pickle.load(sys.stdin.buffer); "
        "print(jaxgd.boosting.predict(model, [[0.5, 0.5]])[0])"
    )
    output = subprocess.run(
        [sys.executable, "-c", program], input=saved, capture_output=True, timeout=120, check=True
    )
    assert float(output.stdout) == pytest.approx(estimator.predict([[0.5, 0.5]])[0], rel=1e-12)
