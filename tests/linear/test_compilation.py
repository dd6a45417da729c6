"""What must not compile again."""

import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.model_selection import cross_val_score

from jaxgd import LinearClassifier, LinearRegressor, losses
from tests.linear import reference

X, Y = reference.regression(503)


@reference.each_solver
def test_folds_and_settings(solver, compilations):
    LinearRegressor(solver=solver, random_state=0).fit(X, Y)
    model = LinearRegressor(solver=solver, alpha=1e-3, max_iter=777, tol=1e-5, random_state=1)
    with compilations() as seen:
        scores = cross_val_score(model, X, Y, cv=4)
        model.path(X, Y, [1, 0.1, 0])
        model.set_params(alpha=1).fit(X, Y, reference.uneven_weights(503))
    assert seen == []
    assert scores.min() > 0.99


@pytest.mark.parametrize(
    ("kind", "rows"), [(np.asarray, 20_483), (sparse.csr_array, 503)], ids=["large", "sparse"]
)
def test_folds_of_unequal_size(kind, rows, compilations):
    X, y = reference.regression(rows)
    X, most = kind(X * (X > -1)), rows * 4 // 5
    LinearRegressor().fit(X[:most], y[:most])
    with compilations() as seen:
        cross_val_score(LinearRegressor(), X, y, cv=5, error_score="raise")
    assert seen == []


def test_a_classifier_with_new_penalties_and_labels(compilations):
    X, y = reference.classification()
    LinearClassifier(alpha=0.1, l1_ratio=0.5).fit(X, y)
    with compilations() as seen:
        model = LinearClassifier(alpha=0.02, l1_ratio=1, class_weight="balanced")
        model.fit(X[:400], np.array(["no", "yes"])[y[:400]]).predict_proba(X[400:])
    assert seen == []


@pytest.mark.parametrize(
    ("solver", "options"),
    [
        ("batch", lambda rate: {"learning_rate": rate}),
        ("sgd", lambda rate: {"learning_rate": (100 * rate, 100)}),
        ("sgd", lambda rate: {"optimizer": optax.adam(rate)}),
    ],
    ids=["number", "schedule", "optimizer"],
)
def test_a_new_rate(solver, options, compilations):
    def fit(rate):
        model = LinearRegressor(solver=solver, max_iter=100, tol=0, random_state=0, **options(rate))
        return model.fit(X, Y).coef_

    assert abs(fit(1e-6)).max() < 0.01
    with compilations() as seen:
        assert_allclose(fit(0.1), reference.TRUTH, atol=0.1)
    assert seen == []


def test_a_new_quantile(compilations):
    LinearRegressor(losses.quantile(0.3)).fit(X, Y)
    with compilations() as seen:
        model = LinearRegressor(losses.quantile(0.8)).fit(X, Y)
    assert seen == []
    assert np.mean(model.predict(X) > Y) == pytest.approx(0.8, abs=0.01)


def test_later_chunks_of_partial_fit(compilations):
    model = LinearRegressor().partial_fit(X[:100], Y[:100])
    with compilations() as seen:
        model.partial_fit(X[100:200], Y[100:200]).partial_fit(X[200:], Y[200:])
    assert seen == []
