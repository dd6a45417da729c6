"""Several targets, and offsets to their scores."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from jaxgd import LinearClassifier, LinearRegressor
from tests.linear import reference
from tests.linear.reference import ERROR, each_solver, parameters

pytestmark = reference.must_converge

X, Y = reference.regression()
TARGETS = np.column_stack([Y, reference.counts()[1]])
OFFSET = X[:, 0] + np.random.default_rng(1).normal(size=500)


@each_solver
def test_each_target_is_fitted_as_if_alone_whatever_its_unit(solver):
    units = np.array([1e6, 1e-6])
    model = LinearRegressor(solver=solver, alpha=0.1, random_state=0)
    model.fit(X, pd.DataFrame(TARGETS * units))
    expected = np.column_stack([reference.ridge(X, y, 0.1) for y in TARGETS.T])
    assert (model.coef_.shape, model.intercept_.shape) == ((2, 3), (2,))
    assert_allclose(parameters(model) / units, expected, atol=ERROR[solver])
    assert_allclose(model.predict(X), reference.scores(parameters(model), X))


def test_the_curve_of_several_targets_is_their_sum():
    model = LinearRegressor().fit(X, TARGETS)
    expected = reference.squared(model.predict(X), TARGETS).mean(axis=0).sum()
    assert model.loss_curve_[-1] == pytest.approx(expected)


def test_a_single_column_of_targets_keeps_its_shape():
    predictions = LinearRegressor().fit(X, Y[:, None]).predict(X)
    assert_allclose(predictions, reference.scores(reference.ridge(X, Y), X)[:, None], strict=True)


def test_partial_fit_takes_several_targets():
    model = LinearRegressor(random_state=0)
    for _ in range(20):
        model.partial_fit(X, TARGETS)
    assert_allclose(parameters(model).T, [reference.ridge(X, y) for y in TARGETS.T], atol=0.03)


@pytest.mark.parametrize("offset", [3.0, OFFSET, np.column_stack([OFFSET, -OFFSET])], ids=np.ndim)
def test_an_offset_for_all_each_row_or_each_score(offset):
    model = LinearRegressor().fit(X, TARGETS, offset=offset)
    rest = (TARGETS.T - np.transpose(offset)).T
    expected = np.column_stack([reference.ridge(X, y) for y in rest.T])
    assert_allclose(model.predict(X, offset), TARGETS - rest + reference.scores(expected, X))


def test_an_exposure_is_a_weight_on_the_rate():
    exposure = np.exp(OFFSET + 5)
    claims = np.random.default_rng(2).poisson(exposure * np.exp(0.3 * Y - 5))
    model = LinearRegressor("poisson").fit(X, claims, offset=OFFSET + 5)
    expected = reference.smooth_optimum(reference.poisson, X, claims / exposure, weights=exposure)
    assert_allclose(parameters(model), expected, atol=1e-5)
    assert_allclose(model.predict(X, OFFSET + 5), exposure * model.predict(X))


def test_an_offset_to_log_odds():
    X, y = reference.classification()
    model = LinearClassifier().fit(X, y, offset=OFFSET)
    expected = reference.smooth_optimum(lambda s, y: reference.log_loss(s + OFFSET, y), X, y)
    scores = reference.scores(expected, X) + OFFSET
    assert_allclose(model.predict_proba(X, OFFSET)[:, 1], 1 / (1 + np.exp(-scores)), atol=1e-6)
    assert model.score(X, y, offset=OFFSET) == np.mean((scores > 0) == y)
