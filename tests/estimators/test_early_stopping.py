"""Stopping on validation rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from jaxgd import LinearClassifier, LinearRegressor
from tests.linear import reference
from tests.linear.reference import parameters

pytestmark = reference.must_converge

X, Y = reference.regression()


@pytest.mark.parametrize(("solver", "rate"), [("batch", 0.05), ("sgd", 0.003)])
def test_it_waits_for_a_new_low_and_returns_the_best_step(solver, rate):
    # Descent from zero passes half way, where these rows are fitted best.
    X_val, y_val = reference.regression(200, seed=1)
    weights = reference.uneven_weights(200)
    model = LinearRegressor(solver=solver, learning_rate=rate, n_iter_no_change=3, random_state=0)
    model.fit(X, Y, X_val=X_val, y_val=y_val / 2, sample_weight_val=weights)
    curve = model.validation_curve_
    assert len(curve) == len(model.loss_curve_) == model.n_iter_ == curve.argmin() + 1 + 3
    found = np.average(reference.squared(model.predict(X_val), y_val / 2), weights=weights)
    assert found == pytest.approx(curve.min())
    assert_allclose(model.coef_, reference.TRUTH / 2, atol=0.1)


def test_held_out_rows_are_not_fitted():
    # With no columns to go by, the intercept counts which of these targets were fitted.
    y = 2.0 ** np.arange(20)
    model = LinearRegressor(early_stopping=True, validation_fraction=0.25, random_state=0)
    model.fit(np.zeros((20, 3)), y)
    assert 15 * model.intercept_ == pytest.approx(round(15 * model.intercept_), abs=1e-6)
    assert round(15 * model.intercept_).bit_count() == 15


def test_the_seed_fixes_which_rows_are_held_out():
    first, again, other = (
        LinearRegressor(early_stopping=True, random_state=seed).fit(X, Y) for seed in (0, 0, 1)
    )
    assert first.coef_.tolist() == again.coef_.tolist() != other.coef_.tolist()
    assert_allclose(parameters(first), reference.ridge(X, Y), atol=0.01)
    assert first.set_params(early_stopping=False).fit(X, Y).validation_curve_ is None


@pytest.mark.parametrize("seed", range(3))
def test_each_class_keeps_its_share(seed):
    labels = np.where(np.arange(500) < 10, "rare", "common")
    model = LinearClassifier(early_stopping=True, random_state=seed).fit(0 * X, labels)
    assert_allclose(model.predict_proba(X[:1]), [[0.98, 0.02]], atol=1e-6)


def test_too_few_rows_to_hold_any_out():
    with pytest.raises(ValueError, match="too few"):
        LinearRegressor(early_stopping=True).fit(X[:3], Y[:3])


def test_a_validation_label_that_is_no_class():
    with pytest.raises(ValueError, match="label 2"):
        LinearClassifier().fit(X, 1 * (Y > 0), X_val=X, y_val=2 * (Y > 0))


def test_a_warm_start_is_no_answer_to_a_new_penalty():
    X, y = reference.regression()
    model = LinearRegressor(warm_start=True, early_stopping=True, random_state=0).fit(X, y)
    assert abs(model.set_params(alpha=10).fit(X, y).coef_).max() < 0.25
