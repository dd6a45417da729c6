"""Where boosting starts."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize_scalar

from jaxgd import losses
from tests.boosting import reference

X, Y = reference.regression()
WEIGHTS = reference.uneven_weights()


def constant(loss, y, offset=None):
    return reference.regressor(loss, n_estimators=0).fit(X, y, WEIGHTS, offset).predict(X[:1])[0]


def test_the_weighted_mean_less_the_offsets():
    expected = np.average(Y - X[:, 0], weights=WEIGHTS)
    assert constant("squared_error", Y, X[:, 0]) == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("level", [0.02, 0.5, 0.9])
@pytest.mark.parametrize(
    "y", [Y, np.exp(3 * Y), np.append(1e30, Y[1:])], ids=["", "skew", "outlier"]
)
def test_a_weighted_quantile(level, y):
    expected = np.quantile(y, level, weights=WEIGHTS, method="inverted_cdf")
    assert constant(losses.quantile(level), y) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("size", [1e-9, 1, 1e12])
def test_a_rate_for_each_unit_of_exposure(size):
    y, exposure = size * np.maximum(Y, 0), np.exp(X[:, 1])
    expected = (WEIGHTS @ y) / (WEIGHTS @ exposure)
    assert constant("poisson", y, np.log(exposure)) == pytest.approx(expected, rel=1e-9)


def test_a_minimum_with_no_closed_form():
    def mean_loss(centre):
        error = abs(y - centre)
        return WEIGHTS @ np.where(error < 1, error**2 / 2, error - 0.5)

    y = np.exp(Y)
    expected = minimize_scalar(mean_loss, bounds=(0, 50), options={"xatol": 1e-9}).x
    assert constant("huber", y) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("classes", [2, 3])
def test_the_shares_of_the_classes(classes):
    labels = np.minimum(np.arange(500) % 50, classes - 1)
    model = reference.classifier(n_estimators=0).fit(X, labels, WEIGHTS)
    assert_allclose(model.predict_proba(X[:1])[0], np.bincount(labels, WEIGHTS) / WEIGHTS.sum())


def test_from_the_offsets_alone():
    model = reference.regressor(init="zero").fit(X, Y + 5, offset=X[:, 0])
    expected = reference.boost(reference.squared, X, Y + 5, X[:, 0])
    assert_allclose(model.predict(X, X[:, 0]), expected, atol=1e-9)


def test_from_a_first_learner_taken_whole():
    first = reference.least_squares(X, Y, n_estimators=1, learning_rate=1)
    expected = reference.boost(reference.squared, X, Y, first, n_estimators=29)
    assert_allclose(reference.regressor(init="learner").fit(X, Y).predict(X), expected, atol=1e-9)
