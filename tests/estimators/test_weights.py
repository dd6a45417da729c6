"""Weights of rows and of classes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression

from jaxgd import LinearClassifier, LinearRegressor
from tests.linear import reference
from tests.linear.reference import ERROR, parameters

pytestmark = reference.must_converge

X, Y = reference.classification()
LABELS, WEIGHTS = np.array(["ham", "spam"])[Y], reference.uneven_weights()


@reference.each_solver
def test_weighted_least_squares(solver):
    X, y = reference.regression()
    model = LinearRegressor(solver=solver, alpha=0.1, random_state=0).fit(X, y + WEIGHTS, WEIGHTS)
    expected = reference.ridge(X, y + WEIGHTS, 0.1, WEIGHTS)
    assert_allclose(parameters(model), expected, atol=ERROR[solver])


@pytest.mark.parametrize("unit", [1e-60, 1e60])
def test_weights_beyond_float32_with_float32_features(unit):
    X, y = reference.regression()
    model = LinearRegressor().fit(np.float32(X), y, unit * WEIGHTS)
    assert_allclose(parameters(model), reference.ridge(X, y, 0, WEIGHTS), atol=1e-5)


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["alone", "with sample weights"])
@pytest.mark.parametrize("class_weight", [{"spam": 5}, {"ham": 0.1, "spam": 2}, "balanced"])
def test_class_weights_are_those_of_scikit_learn(class_weight, weights):
    labels = np.where(np.arange(500) % 3, "ham", LABELS)
    model = LinearClassifier(class_weight=class_weight).fit(X, labels, weights)
    peer = LogisticRegression(alpha=0, class_weight=class_weight, tol=1e-10)
    assert_allclose(parameters(model), parameters(peer.fit(X, labels, weights)), atol=1e-5)


@pytest.mark.parametrize(
    ("class_weight", "cause"),
    [
        ({"spm": 5}, "class_weight names 'spm'"),
        ({"spam": -1}, "class_weight.*negative"),
        ({"spam": 0}, "one class.*'ham'"),
        ("auto", "class_weight must be"),
    ],
)
def test_bad_class_weights(class_weight, cause):
    with pytest.raises(ValueError, match=cause):
        LinearClassifier(class_weight=class_weight).fit(X, LABELS)


def test_weights_that_leave_one_class():
    with pytest.raises(ValueError, match=r"one class.*'spam'"):
        LinearClassifier().fit(X, LABELS, sample_weight=Y)


def test_the_score_is_weighted():
    model = LinearClassifier().fit(X, Y)
    expected = np.average(model.predict(X) == Y, weights=WEIGHTS)
    assert model.score(X, Y, WEIGHTS) == pytest.approx(expected)
