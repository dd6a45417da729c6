"""A stump is the best of all splits."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose

from tests.boosting import reference

STUMP = {"n_estimators": 1, "max_depth": 1, "learning_rate": 1, "l2_regularization": 0}
CELLS = st.sampled_from([np.nan, -np.inf, -1e300, -2.5, -0.0, 0.0, 1e-30, 1, 1 + 2**-52, 7, np.inf])


@st.composite
def tables(draw):
    rows = draw(st.integers(2, 25))
    X = draw(arrays(float, (rows, 3), elements=CELLS, fill=st.nothing()))
    y = draw(arrays(float, rows, elements=st.integers(-9, 9), fill=st.nothing()))
    weights = draw(arrays(float, rows, elements=st.sampled_from([1, 0, 0.25, 3])).filter(np.any))
    return X, y, weights


@settings(max_examples=300, deadline=None, derandomize=True, database=None)
@given(tables(), st.integers(1, 4))
def test_no_split_has_a_lower_loss(table, least):
    X, y, weights = table
    found = reference.regressor(**STUMP, min_samples_leaf=least).fit(X, y, weights).predict(X)
    best = reference.least_squares(X, y, weights, **STUMP, min_samples_leaf=least)
    assert weights @ (found - y) ** 2 == pytest.approx(weights @ (best - y) ** 2, abs=1e-8)


@pytest.mark.parametrize("l2", [0, 30])
@pytest.mark.parametrize("has_holes", [False, True])
@pytest.mark.parametrize("weights", [None, reference.uneven_weights()], ids=["even", "uneven"])
def test_each_of_many_stumps_is_the_best(l2, has_holes, weights):
    X, y = reference.regression()
    X = reference.with_holes(X) if has_holes else X
    chosen = {"max_depth": 1, "learning_rate": 0.4, "l2_regularization": l2}
    found = reference.regressor(**chosen).fit(X, y, weights).predict(X)
    assert_allclose(found, reference.least_squares(X, y, weights, **chosen), atol=1e-9)


def with_categories(codes, random):
    X = reference.regression(len(codes))[0]
    effects = np.append(random.normal(size=7), random.normal())
    y = effects[np.nan_to_num(codes, nan=7).astype(int)] + random.normal(size=len(codes))
    return np.column_stack([X[:, 0], codes, X[:, 2]]), y


@pytest.mark.parametrize("seed", range(8))
def test_the_best_subset_of_equally_common_levels(seed):
    codes = np.concatenate([np.arange(280) % 7, np.full(25 * (seed % 2), np.nan)])
    X, y = with_categories(codes, np.random.default_rng(seed))
    found = reference.regressor(**STUMP, categorical_features=[1]).fit(X, y).predict(X)
    assert_allclose(found, reference.least_squares(X, y, categorical=[1], **STUMP), atol=1e-9)


@pytest.mark.parametrize("seed", range(8))
def test_levels_of_unequal_weight_gain_nearly_all_that_a_subset_can(seed):
    """Rare levels are drawn towards the middle of the order, so the very best may be missed."""
    random = np.random.default_rng(seed)
    X, y = with_categories(random.choice(7, 500, p=np.arange(1, 8) / 28).astype(float), random)
    weights = reference.uneven_weights()
    found = reference.regressor(**STUMP, categorical_features=[1]).fit(X, y, weights).predict(X)
    best = reference.least_squares(X, y, weights, categorical=[1], **STUMP)
    gain, most = (np.cov(scores, aweights=weights) for scores in (found, best))
    assert 0.97 * most <= gain <= most * (1 + 1e-9)


@pytest.mark.parametrize(("like", "value"), [(0, 0), (9, 1)])
def test_missing_values_go_where_they_fit(like, value):
    column = np.append(np.arange(10.0), [np.nan] * 3)
    X, y = np.column_stack([column, np.zeros((13, 2))]), np.append(column[:10] > 4, [value] * 3)
    found = reference.regressor(**STUMP, min_samples_leaf=1).fit(X, y).predict(X)
    assert_allclose(found, y, atol=1e-12)
    assert found[-1] == found[like]


@pytest.mark.parametrize(("edge", "commoner"), [(2, 1), (8, 0)])
def test_a_missing_value_never_seen_goes_with_most_rows(edge, commoner):
    X = np.column_stack([np.arange(10.0), np.zeros((10, 2))])
    model = reference.regressor(**STUMP, min_samples_leaf=1).fit(X, 1.0 * (X[:, 0] >= edge))
    found = model.predict([[np.nan, 0, 0], [edge - 0.51, 0, 0], [edge - 0.49, 0, 0]])
    assert_allclose(found, [commoner, 0, 1], atol=1e-12)
