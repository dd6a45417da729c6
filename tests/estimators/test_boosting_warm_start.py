"""A warm start adds rounds to the last fit."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from tests.boosting import reference

X, Y = reference.regression()
WEIGHTS = reference.uneven_weights()


@pytest.mark.parametrize(
    "model",
    [
        reference.regressor(),
        reference.regressor(subsample=0.5, init="learner"),
        reference.regressor(early_stopping=True),
        reference.regressor("absolute_error"),
        reference.regressor(learner="linear"),
        reference.classifier(),
    ],
    ids=["plain", "sampled", "held out", "no curvature", "lines", "classifier"],
)
def test_short_fits_equal_one_long_fit(model):
    y = Y > 0 if model.loss == "log_loss" else Y
    long, short = clone(model).fit(X, y, WEIGHTS), clone(model).set_params(warm_start=True)
    for total in 1, 12, 12, 30:
        short.set_params(n_estimators=total).fit(X, y, WEIGHTS)
    assert short.n_estimators_ == long.n_estimators_ == 30
    assert_allclose(short.loss_curve_, long.loss_curve_, rtol=1e-8)
    found, expected = (getattr(m, "decision_function", m.predict)(X) for m in (short, long))
    assert_allclose(found, expected, atol=1e-8)


def test_later_rounds_may_have_new_targets_and_a_new_rate():
    model = reference.regressor(warm_start=True, n_estimators=10).fit(X, Y)
    first, y = model.predict(X), Y + X[:, 1]
    model.set_params(n_estimators=25, learning_rate=0.4).fit(X, y)
    expected = reference.boost(reference.squared, X, y, first, n_estimators=15, learning_rate=0.4)
    assert_allclose(model.predict(X), expected, atol=1e-9)
    assert_allclose(list(model.staged_predict(X))[9], first, atol=1e-12)


def test_without_it_a_fit_forgets_the_last():
    model = reference.regressor().fit(X, -Y).fit(X, Y)
    assert_array_equal(model.predict(X), reference.regressor().fit(X, Y).predict(X))


@pytest.mark.parametrize(
    ("settings", "data", "message"),
    [
        ({"n_estimators": 5}, (X, Y), "30 rounds already"),
        ({"max_depth": 4}, (X, Y), "earlier max_depth, 3"),
        ({"learner": "linear"}, (X, Y), "earlier learner"),
        ({"loss": "poisson"}, (X, abs(Y)), "earlier link"),
        ({}, (X, np.column_stack([Y, Y])), "earlier shape"),
        ({}, (X[:, :2], Y), "2 features"),
    ],
)
def test_what_cannot_be_continued_leaves_the_model_alone(settings, data, message):
    model = reference.regressor(warm_start=True).fit(X, Y)
    before = model.predict(X)
    with pytest.raises(ValueError, match=message):
        model.set_params(**{"n_estimators": 40} | settings).fit(*data)
    assert_array_equal(model.predict(X), before)


def test_the_classes_must_stay():
    model = reference.classifier(warm_start=True).fit(X, np.where(Y > 0, "a", "b"))
    with pytest.raises(ValueError, match="earlier classes"):
        model.fit(X, np.where(Y > 0, "a", "c"))
