"""Rounds of trees, against plain NumPy and scikit-learn."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logit
from sklearn.ensemble import (
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    HistGradientBoostingRegressor,
)

from tests.boosting import reference

X, Y = reference.regression()
LABELS = reference.classification()[1]
WEIGHTS = reference.uneven_weights()
each_weighting = pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["even", "uneven"])
SHARED = {"n_estimators": 12, "learning_rate": 0.1, "max_depth": 3, "min_samples_leaf": 15}


@each_weighting
@pytest.mark.parametrize("l2", [0, 5])
def test_textbook_rounds_equal_numpy(weights, l2):
    model = reference.regressor(step="gradient", l2_regularization=l2).fit(X, Y, weights)
    expected = reference.least_squares(X, Y, weights, step="gradient", l2_regularization=l2)
    assert_allclose(model.predict(X), expected, atol=1e-9)


@each_weighting
def test_textbook_rounds_equal_scikit_learn_at_every_stage(weights):
    ours = reference.regressor(step="gradient", l2_regularization=0, **SHARED).fit(X, Y, weights)
    theirs = GradientBoostingRegressor(random_state=0, **SHARED).fit(X, Y, weights)
    assert_allclose(list(ours.staged_predict(X)), list(theirs.staged_predict(X)), atol=1e-9)
    assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-3)


def test_textbook_rounds_of_a_classifier_equal_both():
    chosen = SHARED | {"step": "gradient", "l2_regularization": 0}
    found = reference.classifier(**chosen).fit(X, LABELS, WEIGHTS).decision_function(X)
    start = np.full(500, logit(np.average(LABELS, weights=WEIGHTS)))
    expected = reference.boost(reference.logistic, X, LABELS, start, WEIGHTS, **chosen)
    assert_allclose(found, expected, atol=1e-8)
    theirs = GradientBoostingClassifier(random_state=0, **SHARED).fit(X, LABELS, WEIGHTS)
    assert_allclose(found, theirs.decision_function(X), atol=1e-8)


@each_weighting
@pytest.mark.parametrize(("l2", "least"), [(0, 1), (1, 5), (20, 60)])
def test_least_squares_with_missing_values(weights, l2, least):
    table, chosen = reference.with_holes(X), {"l2_regularization": l2, "min_samples_leaf": least}
    found = reference.regressor(**chosen).fit(table, Y, weights).predict(table)
    assert_allclose(found, reference.least_squares(table, Y, weights, **chosen), atol=1e-9)


def test_newton_rounds_equal_scikit_learn_on_histograms():
    table = reference.with_holes(X)
    ours = reference.regressor(l2_regularization=0, **SHARED).fit(table, Y)
    theirs = HistGradientBoostingRegressor(max_iter=12, max_depth=3, min_samples_leaf=15)
    assert_allclose(ours.predict(table), theirs.fit(table, Y).predict(table), atol=1e-5)


@pytest.mark.parametrize("l2", [0, 4])
def test_newton_rounds_on_the_logistic_loss(l2):
    table, chosen = reference.with_holes(X), SHARED | {"l2_regularization": l2}
    found = reference.classifier(**chosen).fit(table, LABELS, WEIGHTS).decision_function(table)
    start = np.full(500, logit(np.average(LABELS, weights=WEIGHTS)))
    expected = reference.boost(reference.logistic, table, LABELS, start, WEIGHTS, **chosen)
    assert_allclose(found, expected, atol=1e-8)


def test_newton_rounds_on_counts_with_an_exposure():
    counts = np.random.default_rng(0).poisson(WEIGHTS * np.exp(2 + 0.07 * Y))
    model = reference.regressor("poisson", **SHARED).fit(X, counts, offset=np.log(WEIGHTS))
    start = np.log(WEIGHTS * counts.sum() / WEIGHTS.sum())
    expected = np.exp(reference.boost(reference.poisson, X, counts, start, **SHARED))
    assert_allclose(model.predict(X, offset=np.log(WEIGHTS)), expected, rtol=1e-8)
    assert_allclose(model.predict(X), expected / WEIGHTS, rtol=1e-8)


@pytest.mark.parametrize("least", [1, 8])
def test_deep_trees(least):
    X, y = reference.regression(1500)
    X = reference.with_holes(X)
    chosen = {"n_estimators": 3, "max_depth": 9, "min_samples_leaf": least}
    found = reference.regressor(**chosen).fit(X, y).predict(X)
    assert_allclose(found, reference.least_squares(X, y, **chosen), atol=1e-9)


@pytest.mark.parametrize("least", [7, 100, 250])
def test_no_leaf_has_too_few_rows_with_weight(least):
    table, weights = np.tile(X, (2, 1)), np.append(WEIGHTS, np.zeros(500))
    y = np.tile(Y + 50 * (np.arange(500) < 3), 2)
    model = reference.regressor(min_samples_leaf=least, n_estimators=10).fit(table, y, weights)
    assert reference.smallest_leaf(model.model_, X) >= least


@pytest.mark.parametrize(
    ("X", "y", "settings"),
    [(X, 0 * Y + 3, {}), (X, Y, {"min_samples_leaf": 251}), (X[:1], Y[:1], {}), (0 * X, Y, {})],
    ids=["constant target", "leaves too large", "one row", "constant columns"],
)
def test_with_nothing_to_split_the_mean_remains(X, y, settings):
    model = reference.regressor(**settings).fit(X, y)
    assert_allclose(model.predict(X), y.mean(), atol=1e-12)
    assert model.feature_importances_.tolist() == [0, 0, 0]
