"""What must not compile again, and what must."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import cross_val_score

from jaxgd import losses
from tests.boosting import reference

X, Y = reference.regression(503)


@pytest.mark.parametrize("rows", [503, 20_003])
def test_folds_of_unequal_size(rows, compilations):
    X, y = reference.regression(rows)
    most = rows * 4 // 5
    reference.regressor().fit(X[:most], y[:most]).predict(X[most:])
    with compilations() as seen:
        scores = cross_val_score(reference.regressor(), X, y, cv=5, error_score="raise")
    assert seen == []
    assert scores.min() > 0.9


@pytest.mark.parametrize(
    "settings",
    [
        {"learning_rate": 1},
        {"l2_regularization": 0},
        {"l2_regularization": 50.0, "min_samples_leaf": 40},
        {"n_estimators": 3},
        {"n_estimators": 700},
        {"init": "learner"},
        {"max_bins": 40},
    ],
    ids=str,
)
def test_new_settings(settings, compilations):
    many = np.tile(X, (40, 1))
    before = reference.regressor().fit(X, Y).predict(many)
    with compilations() as seen:
        after = reference.regressor(random_state=1, **settings).fit(X, Y).predict(many)
    assert seen == []
    assert abs(after - before).max() > 0.01


def test_new_shares_weights_offsets_and_missing_values(compilations):
    reference.regressor(subsample=0.5).fit(X, Y)
    with compilations() as seen:
        model = reference.regressor(subsample=0.8)
        model.fit(reference.with_holes(X), Y, reference.uneven_weights(503), X[:, 0])
    assert seen == []


def test_a_new_lambda_with_the_same_body(compilations):
    before = reference.regressor(lambda p, t: (p - t) ** 2).fit(X, Y)
    with compilations() as seen:
        after = reference.regressor(lambda a, b: (a - b) ** 2).fit(X, Y)
    assert seen == []
    assert_allclose(after.loss_curve_, before.loss_curve_)


def test_a_new_quantile(compilations):
    reference.regressor(losses.quantile(0.3)).fit(X, Y)
    with compilations() as seen:
        model = reference.regressor(losses.quantile(0.8), n_estimators=60).fit(X, Y)
    assert seen == []
    assert np.mean(model.predict(X) > Y) == pytest.approx(0.8, abs=0.04)


def test_a_classifier_with_new_labels_and_class_weights(compilations):
    reference.classifier().fit(X, Y > 0)
    with compilations() as seen:
        model = reference.classifier(class_weight="balanced")
        model.fit(X[:400], np.where(Y > 2, "yes", "no")[:400]).predict_proba(X[400:])
    assert seen == []


def test_a_loss_that_reads_changed_outer_state_is_not_stale():
    outer = {}
    model = reference.regressor(lambda p, t: (p - t - outer["shift"]) ** 2)
    expected = reference.least_squares(X, Y)
    for shift in 2.5, -7.5:
        outer["shift"] = shift
        assert_allclose(model.fit(X, Y).predict(X), expected + shift, atol=1e-9)
