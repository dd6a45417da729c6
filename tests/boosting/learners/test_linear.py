"""Boosted lines end at the line that a direct solver finds."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.preprocessing import scale

from tests.boosting import reference

X, Y = reference.regression()
WEIGHTS = reference.uneven_weights()


def lines(**settings):
    whole_step = {"n_estimators": 1, "learning_rate": 1, "l2_regularization": 0}
    return reference.regressor(learner="linear", **whole_step | settings)


@pytest.mark.parametrize(
    "table",
    [X, X * [1e6, 1, 1e-6], X + np.array([0, 1e5, 0]), X * [1, 1, 0] + 3, X[:, [0, 1, 0]]],
    ids=["plain", "units", "shifted", "constant column", "repeated column"],
)
def test_one_whole_step_is_weighted_least_squares(table):
    standard = scale(table)
    expected = LinearRegression().fit(standard, Y, WEIGHTS).predict(standard)
    assert_allclose(lines().fit(table, Y, WEIGHTS).predict(table), expected, atol=1e-7)


def test_each_round_closes_a_share_of_the_gap():
    line = LinearRegression().fit(X, Y).predict(X) - Y.mean()
    stages = list(lines(n_estimators=5, learning_rate=0.3).fit(X, Y).staged_predict(X))
    assert_allclose(stages, Y.mean() + np.outer(1 - 0.7 ** np.arange(1, 6), line), atol=1e-9)


def test_the_penalty_turns_the_line_as_a_ridge_does():
    table = X @ [[1, 1, 1], [0, 0.3, 0], [0, 0, 2]]
    found = lines(l2_regularization=200).fit(table, Y).predict(table)
    ridge = Ridge(200).fit(scale(table), Y).predict(scale(table))
    assert np.corrcoef(found, ridge)[0, 1] == pytest.approx(1, abs=1e-10)


def test_a_missing_value_counts_as_the_mean():
    table = reference.with_holes(X)
    filled = np.where(np.isnan(table), np.nanmean(table, axis=0), table)
    expected = LinearRegression().fit(filled, Y).predict(filled)
    assert_allclose(lines().fit(table, Y).predict(table), expected, atol=1e-9)


def test_a_classifier_reaches_logistic_regression():
    X, y = reference.classification()
    model = reference.classifier(learner="linear", learning_rate=1, l2_regularization=0).fit(X, y)
    expected = LogisticRegression(alpha=1e-12, tol=1e-12).fit(X, y).predict_proba(X)
    assert_allclose(model.predict_proba(X), expected, atol=1e-6)


def test_lines_have_no_importances():
    assert not hasattr(lines().fit(X, Y), "feature_importances_")


@pytest.mark.parametrize("settings", [{"monotonic_cst": [1, 0, 0]}, {"max_features": 0.5}])
def test_what_only_trees_take_is_refused(settings):
    with pytest.raises(ValueError, match="Only trees"):
        lines(**settings).fit(X, Y)


def test_text_is_refused_by_its_column():
    with pytest.raises(ValueError, match=r"Column 1 .*learner='tree'"):
        lines().fit([[1.5, "a"], [2.5, "b"]], [1, 2])
