"""Steps on losses whose curvature is missing or misleads."""

import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.metrics import mean_pinball_loss

from jaxgd import losses
from tests.boosting import reference

X, Y = reference.regression(1500)
NEW, NEW_Y = reference.regression(2000, seed=1)


@pytest.mark.parametrize("level", [0.1, 0.5, 0.95])
def test_a_leaf_holds_its_quantile(level):
    chosen = {"n_estimators": 1, "learning_rate": 1, "l2_regularization": 0}
    model = reference.regressor(losses.quantile(level), **chosen, min_samples_leaf=100).fit(X, Y)
    found = model.predict(X)
    best = [
        np.quantile(Y[found == value], level, method="inverted_cdf") for value in np.unique(found)
    ]
    best = np.array(best)[np.unique(found, return_inverse=True)[1]]
    ours, least, first = (
        mean_pinball_loss(Y, scores, alpha=level)
        for scores in (found, best, 0 * Y + np.quantile(Y, level))
    )
    assert first - ours > 0.97 * (first - least) > 0


@pytest.mark.parametrize("level", [0.1, 0.5, 0.9])
def test_quantiles_are_as_good_as_those_of_scikit_learn(level):
    ours = reference.regressor(losses.quantile(level), n_estimators=150, min_samples_leaf=20)
    theirs = HistGradientBoostingRegressor(
        loss="quantile", quantile=level, max_iter=150, max_depth=3
    )
    found, expected = (
        mean_pinball_loss(NEW_Y, model.fit(X, Y).predict(NEW), alpha=level)
        for model in (ours, theirs)
    )
    assert found < 1.1 * expected


@pytest.mark.parametrize("loss", ["absolute_error", "huber"])
def test_outliers_do_not_carry_off_a_robust_fit(loss):
    y = np.where(np.arange(1500) % 20 == 0, 1e8, Y)
    model = reference.regressor(loss, n_estimators=100, min_samples_leaf=20).fit(X, y)
    assert abs(model.predict(NEW) - reference.signal(NEW)).mean() < 0.3


@pytest.mark.parametrize("loss", ["poisson", "gamma", "tweedie"])
def test_whole_steps_on_targets_of_very_different_size_never_raise_the_loss(loss):
    y = np.exp(2 * Y)
    model = reference.regressor(loss, n_estimators=60, learning_rate=1, l2_regularization=0)
    curve = model.fit(X, y).loss_curve_
    assert np.all(np.diff(curve) <= 0)
    assert curve[-1] < 0.1 * curve[0]
    assert model.predict(X).min() > 0


def test_separable_classes_keep_finite_scores():
    model = reference.classifier(n_estimators=300, learning_rate=1, l2_regularization=0)
    model.fit(X, X[:, 0] > 0)
    assert np.isfinite(model.decision_function(X)).all()
    assert_allclose(model.predict_proba(X)[:, 1], X[:, 0] > 0, atol=1e-4)


def test_the_hinge_loss_gives_labels_but_no_probabilities():
    model = reference.classifier("hinge", n_estimators=60).fit(X, Y > 0)
    assert model.score(NEW, NEW_Y > 0) > 0.94
    assert not hasattr(model, "predict_proba")
    assert not hasattr(model, "staged_predict_proba")


def test_a_loss_that_fails_later_names_the_round_and_leaves_the_earlier_fit():
    def loss(prediction, target):
        return (prediction - target) ** 2 + jnp.where(prediction > 3, np.nan, 0)

    model = reference.regressor().fit(X, Y)
    stages = np.array(list(model.staged_predict(X)))
    round, row = np.argwhere(stages > 3)[0]
    with pytest.raises(
        ValueError, match=f"loss is NaN or infinite in round {round + 2}, at row {row},"
    ):
        model.set_params(loss=loss).fit(X, Y)
    assert_allclose(model.predict(X), stages[-1], atol=1e-12)
