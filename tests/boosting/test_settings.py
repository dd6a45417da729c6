"""Wrong settings, wrong rows and sizes beyond the limits are refused before any work."""

import contextlib
import tracemalloc

import numpy as np
import pytest

from jaxgd import BoostingRegressor, boosting
from tests.boosting import reference

X, Y = reference.regression(50)


def by_estimator(X, y, **settings):
    return BoostingRegressor(**settings).fit(X, y)


each_face = pytest.mark.parametrize("fit", [boosting.fit, by_estimator])


@contextlib.contextmanager
def refused_in_little_memory(message):
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=message):
            yield
        assert tracemalloc.get_traced_memory()[1] < 2**26
    finally:
        tracemalloc.stop()


@each_face
@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("n_estimators", [-1, 2.5, "9", 10**7]),
        ("max_depth", [0, -1, 17, 10**9, None, 2.0]),
        ("max_bins", [1, 256]),
        ("n_outputs", [0, 10**6]),
        ("learning_rate", [0, -0.1, np.nan, np.inf]),
        ("l2_regularization", [-1, np.nan, np.inf]),
        ("min_samples_leaf", [0, 0.1, 1.5]),
        ("subsample", [0, 1.1, np.nan]),
        ("max_features", [0, 2]),
        ("n_iter_no_change", [0, 2.5]),
        ("step", ["adam", None]),
        ("splits", ["fast"]),
        ("init", ["mean"]),
    ],
)
def test_a_wrong_setting_is_named(fit, name, values, compilations):
    for value in values:
        with compilations() as seen, pytest.raises(ValueError, match=f"{name} must be"):
            fit(X, Y, **{name: value})
        assert seen == []


@each_face
@pytest.mark.parametrize(
    ("rows", "columns", "what"),
    [(10**15, 1, "rows"), (2, 100_001, "columns"), (400_000, 99_000, "cells")],
)
def test_a_table_beyond_the_limits(fit, rows, columns, what):
    X, y = np.broadcast_to(1.0, (rows, columns)), np.broadcast_to(1.0, rows)
    with refused_in_little_memory(f"{what}, but the limit is"):
        fit(X, y)


@each_face
def test_a_model_beyond_the_limits(fit):
    with refused_in_little_memory("GiB.*Lower max_depth or n_estimators"):
        fit(X, Y, max_depth=16, n_estimators=100_000)


def test_too_many_classes():
    with refused_in_little_memory("classes.*1,000"):
        reference.classifier().fit(np.zeros((4000, 3)), np.arange(4000) // 2)


@pytest.mark.parametrize(
    ("data", "settings", "message"),
    [
        ((X, Y[:49]), {}, "X has 50 rows, but y"),
        ((X[:, 0], Y), {}, "X must have a row for each sample"),
        ((X, np.append(Y[:49], np.inf)), {}, "y must be finite.* row 49"),
        ((X, Y, np.append(np.ones(49), -1)), {}, "sample_weight must be.* row 49"),
        ((X, Y, np.zeros(50)), {}, "zero for all rows"),
        ((X, Y, None, np.zeros((50, 2))), {}, "offset must have shape"),
        ((X, -abs(Y)), {"loss": "poisson"}, "at least 0"),
        ((X, np.arange(50)), {"loss": "log_loss", "n_classes": 3}, "from 0 to 2.* row 3"),
        ((X, Y), {"validation": boosting.Data(X[:, :2], Y)}, "validation rows must have"),
        ((X, Y), {"categories": {3: 2}}, "categorical column"),
        ((X, Y), {"loss": "mse"}, "Unknown loss"),
    ],
)
def test_rows_that_cannot_be_fitted(data, settings, message):
    with pytest.raises(ValueError, match=message):
        reference.fit(*data, **settings)
