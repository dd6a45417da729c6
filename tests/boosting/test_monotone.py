"""Monotone constraints hold everywhere, and cost little where the truth obeys them."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.boosting import reference

X = reference.regression(1000)[0]
TRUTH = X[:, 0] + np.sin(5 * X[:, 0]) - X[:, 1] * (1 + X[:, 2]) + X[:, 2] ** 2
Y = TRUTH + np.random.default_rng(3).normal(size=1000)


def changes(predict, table, column):
    """As one column of each row sweeps its range."""
    rows = np.repeat(table[:150, None], 90, axis=1)
    rows[:, :, column] = np.linspace(-2.2, 2.2, 90)
    return np.diff(predict(rows.reshape(-1, 3)).reshape(150, 90), axis=1)


@pytest.mark.parametrize("has_holes", [False, True])
@pytest.mark.parametrize("rate", [0.1, 1])
@pytest.mark.parametrize("loss", ["squared_error", "absolute_error", "log_loss"])
def test_predictions_move_only_the_allowed_way(loss, rate, has_holes):
    table, y = reference.with_holes(X) if has_holes else X, Y > 1 if loss == "log_loss" else Y
    model = reference.regressor(loss, learning_rate=rate, monotonic_cst=[1, -1, 0]).fit(table, y)
    rising, falling, free = (changes(model.predict, table, column) for column in range(3))
    assert -1e-12 <= rising.min() <= 0 < rising.max()
    assert falling.min() < 0 <= falling.max() <= 1e-12
    assert free.min() < 0 < free.max()


@pytest.mark.parametrize("depth", [1, 5])
def test_they_hold_where_splits_are_chosen_on_a_sample(depth):
    table, y = reference.with_holes(np.tile(X, (200, 1))), np.tile(Y, 200)
    chosen = {"max_depth": depth, "n_estimators": 120 // depth, "learning_rate": 0.5}
    model = reference.regressor(monotonic_cst=[1, -1, 0], **chosen).fit(table, y)
    assert changes(model.predict, table, 0).min() >= -1e-12
    assert changes(model.predict, table, 1).max() <= 1e-12
    assert model.score(X, Y) > 0.4


def test_a_true_constraint_helps_and_a_false_one_flattens():
    y = X[:, 0] + Y - TRUTH
    free, true, false = (
        reference.regressor(n_estimators=100, monotonic_cst=signs).fit(X, y).predict
        for signs in (None, [1, 0, 0], [-1, 0, 0])
    )
    assert np.var(true(X) - X[:, 0]) < np.var(free(X) - X[:, 0])
    assert changes(false, X, 0).max() <= 1e-12
    assert np.var(false(X) - X[:, 0]) > 0.8 * X[:, 0].var()


def test_a_constraint_that_never_binds_changes_nothing():
    found = reference.regressor(monotonic_cst=[1, 0, 0], n_estimators=3).fit(X, X[:, 0]).predict(X)
    assert_allclose(found, reference.regressor(n_estimators=3).fit(X, X[:, 0]).predict(X))


@pytest.mark.parametrize("signs", [{"a": 1, "b": -1}, {1: -1, 0: 1}, np.array([1.0, -1, 0])])
def test_columns_by_name_or_number(signs):
    table = pd.DataFrame(X, columns=["a", "b", "c"])
    expected = reference.regressor(monotonic_cst=[1, -1, 0]).fit(X, Y).predict(X)
    assert_array_equal(
        reference.regressor(monotonic_cst=signs).fit(table, Y).predict(table), expected
    )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"monotonic_cst": [1, 0]}, "each of 3 columns"),
        ({"monotonic_cst": [2, 0, 0]}, "-1, 0 or 1"),
        ({"monotonic_cst": {"age": 1}}, "'age'"),
        ({"monotonic_cst": {1: 1}, "categorical_features": [1]}, "Column 1 is categorical"),
    ],
)
def test_constraints_that_mean_nothing(settings, message):
    with pytest.raises(ValueError, match=message):
        reference.regressor(**settings).fit(X, Y)
