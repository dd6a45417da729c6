"""Several outputs for each row, and targets with further columns."""

import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax.scipy.stats import norm
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

from jaxgd import losses
from tests.boosting import reference

X, Y = reference.regression(2000)
NEW = reference.regression(2000, seed=1)[0]
NOISE = np.random.default_rng(5).normal(size=2000)
WEIGHTS = reference.uneven_weights()


def spread(X):
    return np.where(X[:, 1] > 0, 2, 0.5)


@pytest.mark.parametrize(
    "loss", ["log_loss", optax.softmax_cross_entropy_with_integer_labels], ids=["built in", "own"]
)
def test_three_classes_equal_numpy(loss):
    X, y = reference.classification(classes=3)
    chosen = {"n_estimators": 8, "min_samples_leaf": 20}
    names = np.array(["a", "b", "c"])
    model = reference.classifier(loss, **chosen).fit(X, names[y], WEIGHTS)
    start = np.tile(np.log(np.bincount(y, WEIGHTS)), (500, 1))
    expected = softmax(reference.boost(reference.multinomial, X, y, start, WEIGHTS, **chosen), 1)
    assert_allclose(model.predict_proba(X), expected, atol=1e-7)
    assert_allclose(list(model.staged_predict_proba(X))[-1], expected, atol=1e-7)
    assert_array_equal(model.predict(X), names[expected.argmax(axis=1)])
    assert_array_equal(list(model.staged_predict(X))[-1], model.predict(X))


def test_each_of_several_targets_is_fitted_as_if_alone():
    X, y = reference.regression()
    targets = np.column_stack([y, 1e6 * np.cos(y) + 1e7])
    found = reference.regressor().fit(X, targets, WEIGHTS).predict(X)
    expected = np.column_stack([reference.least_squares(X, y, WEIGHTS) for y in targets.T])
    assert_allclose(found, expected, rtol=1e-9, atol=1e-9)


def test_a_list_of_quantiles():
    levels, y = [0.1, 0.5, 0.9], X[:, 0] + spread(X) * NOISE
    model = reference.regressor(losses.quantile(levels), n_estimators=60, min_samples_leaf=40)
    found = model.fit(X, y).predict(NEW)
    truth = NEW[:, :1] + np.outer(spread(NEW), [-1.2816, 0, 1.2816])
    assert_allclose(np.mean(y[:, None] <= model.predict(X), axis=0), levels, atol=0.02)
    assert np.all(abs(found - truth).mean(axis=0) < 0.3)


@pytest.mark.parametrize(("unit", "origin"), [(1, 0), (1e4, 1e6), (1e-4, 0)])
def test_the_mean_and_log_scale_of_a_gaussian(unit, origin):
    def loss(prediction, target):
        return -norm.logpdf(target, prediction[0], jnp.exp(prediction[1]))

    y = origin + unit * (X[:, 0] + spread(X) * NOISE)
    model = reference.regressor(loss, n_outputs=2, n_estimators=0, min_samples_leaf=40)
    start = model.fit(X, y).predict(X[:1])[0]
    assert_allclose([start[0], np.exp(start[1])], [y.mean(), y.std()], atol=1e-5 * unit)
    mean, log_scale = model.set_params(n_estimators=60).fit(X, y).predict(NEW).T
    assert abs((mean - origin) / unit - NEW[:, 0]).mean() < 0.2
    assert abs(log_scale - np.log(unit * spread(NEW))).mean() < 0.12


def test_a_censored_target():
    def loss(prediction, target):
        value, is_censored = target
        return -jnp.where(
            is_censored, norm.logcdf(prediction - value), norm.logpdf(value - prediction)
        )

    y = X[:, 0] + NOISE
    seen, chosen = np.minimum(y, 1), {"n_estimators": 50, "min_samples_leaf": 40}
    aware = reference.regressor(loss, **chosen).fit(X, np.column_stack([seen, y > 1])).predict(NEW)
    unaware = reference.regressor(**chosen).fit(X, seen).predict(NEW)
    assert aware.shape == (2000,)
    is_high = NEW[:, 0] > 1
    assert abs(np.mean((aware - NEW[:, 0])[is_high])) < 0.15
    assert np.mean((unaware - NEW[:, 0])[is_high]) < -0.5


def test_one_output_from_a_target_that_carries_its_own_weight():
    X, y = reference.regression()
    model = reference.regressor(lambda p, t: t[1] * (p - t[0]) ** 2, n_outputs=1)
    found = model.fit(X, np.column_stack([y, WEIGHTS])).predict(X)
    assert_allclose(found, reference.least_squares(X, y, WEIGHTS), atol=1e-9)


def test_a_loss_that_indexes_its_prediction_is_told_of_n_outputs():
    with pytest.raises(IndexError, match="set n_outputs"):
        reference.regressor(lambda p, t: (p[0] - t) ** 2 + p[1] ** 2).fit(X, Y)


def test_n_outputs_must_agree_with_the_classes():
    with pytest.raises(ValueError, match="n_outputs is 3, but 2 classes have 1"):
        reference.classifier(n_outputs=3).fit(X, Y > 0)
