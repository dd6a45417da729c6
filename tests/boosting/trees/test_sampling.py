"""Splits chosen on a sample of a large table lose nothing against those chosen on all of it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

from jaxgd import boosting
from tests.boosting import reference

SIZES = {"trees": (320_000, 4, 40), "stumps": (65_000, 1, 200)}  # rows, depth and rounds
pytestmark = pytest.mark.parametrize("kind", SIZES)


def table(kind, seed=0):
    random = np.random.default_rng(seed)
    return random.normal(size=(SIZES[kind][0], 6)).astype(np.float32), random


def fit(kind, *data, **settings):
    _, depth, rounds = SIZES[kind]
    usual = {"max_depth": depth, "n_estimators": rounds, "learning_rate": 0.2}
    return reference.fit(*data, **usual | {"min_samples_leaf": 20} | settings)


def sampled_and_exact(kind, *data, **settings):
    """Their scores on new rows."""
    new = table(kind, seed=1)[0]
    models = (fit(kind, *data, splits=splits, **settings).model for splits in ("auto", "exact"))
    return new, [boosting.scores(model, new).astype(float) for model in models]


@pytest.mark.parametrize("is_sorted", [False, True], ids=["shuffled", "sorted"])
def test_a_rare_class(kind, is_sorted):
    def chance(X):
        return expit(-8 + 1.2 * X[:, 0] + 3.0 * (X[:, 1] > 1.5))

    X, random = table(kind)
    y = 1 * (random.random(len(X)) < chance(X))
    assert y.mean() < 0.002
    order = np.argsort(y, kind="stable") if is_sorted else slice(None)
    new, both = sampled_and_exact(kind, X[order], y[order], loss="log_loss", n_classes=2)
    sampled, exact, constant = (
        np.mean(np.logaddexp(0, s) - chance(new) * s) for s in (*both, np.log(y.mean()))
    )
    assert sampled < 1.01 * exact
    assert sampled < 0.9 * constant


def test_heavy_tails(kind):
    def mean(X):
        return np.exp(X[:, 0] + 0.5 * X[:, 1])

    X, random = table(kind)
    new, both = sampled_and_exact(kind, X, mean(X) * random.lognormal(-0.5, 1, len(X)))
    noise = (np.e - 1) * np.mean(mean(new) ** 2)
    sampled, exact = (np.mean((scores - mean(new)) ** 2) + noise for scores in both)
    assert sampled < 1.01 * exact


def test_a_few_rows_that_matter_much(kind):
    X, random = table(kind)
    X[:, 3] = np.arange(len(X)) % 300 == 7
    y = X[:, 0] + 30 * X[:, 3] + random.normal(size=len(X))
    found = boosting.predict(fit(kind, X, y).model, X)
    assert np.mean((found - y)[X[:, 3] == 1] ** 2) < 1.5


@pytest.mark.parametrize("order", ["as drawn", "by target", "by a column", "in a cycle"])
def test_the_order_of_the_rows(kind, order):
    X, random = table(kind)
    y = reference.signal(X) + random.normal(size=len(X))
    rows = {
        "as drawn": np.arange(len(y)),
        "by target": np.argsort(y),
        "by a column": np.argsort(X[:, 1]),
        "in a cycle": np.argsort(y).reshape(8, -1).T.ravel(),
    }[order]
    new, both = sampled_and_exact(kind, X[rows], y[rows])
    sampled, exact = (np.mean((scores - reference.signal(new)) ** 2) + 1 for scores in both)
    assert sampled < 1.005 * exact


def test_most_rows_without_weight(kind):
    X, random = table(kind)
    weights = 1.0 * (random.random(len(X)) < 0.05)
    y = np.where(weights, reference.signal(X) + random.normal(size=len(X)), 1e4 * X[:, 5])
    new, both = sampled_and_exact(kind, X, y, weights)
    sampled, exact = (np.mean((scores - reference.signal(new)) ** 2) + 1 for scores in both)
    assert sampled < 1.01 * exact


def test_leaves_are_fitted_on_all_rows(kind):
    X, random = table(kind)
    y = reference.signal(X) + random.normal(size=len(X))
    model = fit(kind, X, y, n_estimators=1, learning_rate=1, l2_regularization=0).model
    values, leaves = np.unique(boosting.predict(model, X), return_inverse=True)
    assert len(values) == 2 ** SIZES[kind][1]
    assert_allclose(values, np.bincount(leaves, y) / np.bincount(leaves), atol=1e-3)


@pytest.mark.parametrize("least", [300, 3000])
def test_no_leaf_has_too_few_rows(kind, least):
    X, random = table(kind)
    y = np.exp(2 * X[:, 0]) + np.exp(-2 * X[:, 1]) + random.normal(size=len(X))
    model = fit(kind, X, y, n_estimators=12, min_samples_leaf=least).model
    assert least <= reference.smallest_leaf(model, X) < 2 * least


def test_the_seed_fixes_the_samples_and_the_curve_is_of_all_rows(kind):
    X, random = table(kind)
    y = reference.signal(X) + random.normal(size=len(X))
    fits = [fit(kind, X, y, key=key) for key in (3, 3, 4)]
    first, again, other = (boosting.predict(each.model, X) for each in fits)
    assert_array_equal(first, again)
    assert abs(first - other).max() > 0
    assert fits[0].curve[-1] == pytest.approx(np.mean((first - y) ** 2) / 2, rel=1e-4)
