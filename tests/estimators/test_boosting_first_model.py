"""Boosting on from another estimator."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor
from sklearn.neighbors import KNeighborsRegressor

from tests.boosting import reference

X, Y = reference.regression()
WEIGHTS = reference.uneven_weights()


def test_trees_fit_what_a_line_has_left():
    line = LinearRegression()
    model = reference.regressor(init=line).fit(X, Y, WEIGHTS)
    assert not hasattr(line, "coef_")
    first = line.fit(X, Y, WEIGHTS).predict(X)
    expected = reference.boost(reference.squared, X, Y, first, WEIGHTS)
    assert_allclose(model.predict(X), expected, atol=1e-9)
    assert_allclose(list(model.staged_predict(X))[-1], expected, atol=1e-9)


@pytest.mark.parametrize("classes", [2, 3])
def test_probabilities_become_scores(classes):
    X, y = reference.classification(classes=classes)
    labels, first = np.array(["z", "m", "a"])[y], LogisticRegression(tol=1e-10)
    model = reference.classifier(init=first, n_estimators=0).fit(X, labels)
    assert_allclose(model.predict_proba(X), first.fit(X, labels).predict_proba(X), atol=1e-6)


def test_means_become_logarithms():
    y, first = np.exp(Y / 4), PoissonRegressor(tol=1e-10)
    model = reference.regressor("poisson", init=first, n_estimators=0).fit(X, y)
    assert_allclose(model.predict(X), first.fit(X, y).predict(X), rtol=1e-6)


def test_validation_rows_start_from_it_too():
    new, y = reference.regression(300, seed=1)
    model = reference.regressor(init=LinearRegression()).fit(X, Y, X_val=new, y_val=y)
    assert model.validation_curve_.min() == pytest.approx(
        np.mean((model.predict(new) - y) ** 2) / 2
    )


def test_it_does_not_see_the_rows_held_out():
    model = reference.regressor(init=LinearRegression(), early_stopping=True).fit(X, Y)
    assert abs(model.init_.coef_ - LinearRegression().fit(X, Y).coef_).max() > 1e-3
    whole = 0.9 * model.loss_curve_ + 0.1 * model.validation_curve_
    expected = np.mean((model.predict(X) - Y) ** 2) / 2
    assert whole[model.n_estimators_ - 1] == pytest.approx(expected)


def test_one_that_takes_no_weights_is_refused_when_they_matter():
    with pytest.raises(ValueError, match="takes no sample_weight"):
        reference.regressor(init=KNeighborsRegressor()).fit(X, Y, WEIGHTS)
