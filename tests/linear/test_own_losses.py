"""The user's own function as the loss."""

import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning

from jaxgd import LinearClassifier, LinearRegressor, losses
from tests.linear import reference
from tests.linear.reference import parameters

pytestmark = reference.must_converge

X, Y = reference.regression()


def test_optax_huber_loss():
    y = Y + np.random.default_rng(1).standard_t(2, size=500)
    model = LinearRegressor(optax.huber_loss).fit(X, y)
    assert_allclose(parameters(model), reference.smooth_optimum(reference.huber, X, y), atol=1e-6)


def test_optax_hinge_loss():
    X, y = reference.classification()
    model = LinearClassifier(optax.hinge_loss).fit(X, np.array(["no", "yes"])[y])
    found = reference.hinge(model.decision_function(X), y).mean()
    assert found == pytest.approx(reference.least_hinge(X, y), rel=1e-7)
    assert not hasattr(model, "predict_proba")


@pytest.mark.parametrize(
    ("loss", "classes"),
    [
        (optax.sigmoid_binary_cross_entropy, 2),
        (optax.softmax_cross_entropy, 3),
        (optax.softmax_cross_entropy_with_integer_labels, 3),
    ],
)
def test_optax_cross_entropies_give_labels_and_probabilities(loss, classes):
    X, y = reference.classification(classes)
    names = np.array(["a", "b", "c"])[y]
    own, built_in = (LinearClassifier(each).fit(X, names) for each in (loss, "log_loss"))
    assert_allclose(own.predict_proba(X), built_in.predict_proba(X), atol=1e-7)
    assert_allclose(parameters(own), parameters(built_in), atol=1e-6)
    assert own.predict(X).tolist() == built_in.predict(X).tolist()


def test_a_loss_that_reads_changed_state_is_never_stale(compilations):
    state = {"shift": 2.0}
    model = LinearRegressor(lambda score, y: (score - y - state["shift"]) ** 2 / 2).fit(X, Y)
    assert_allclose(parameters(model), reference.ridge(X, Y + 2), atol=1e-7)
    state["shift"] = -5.0
    with compilations() as seen:
        model.fit(X, Y)
    assert_allclose(parameters(model), reference.ridge(X, Y - 5), atol=1e-7)
    assert seen == []


@pytest.mark.parametrize(("scale", "constant"), [(1e-8, 0.0), (1e8, 0.0), (1.0, 1e6), (1.0, -9.0)])
def test_the_scale_of_the_loss_does_not_matter_and_weights_apply(scale, constant):
    weights = reference.uneven_weights()
    model = LinearRegressor(lambda score, y: scale * (score - y) ** 2 + constant)
    model.fit(X, Y + 1e6, weights)
    assert_allclose(parameters(model), reference.ridge(X, Y + 1e6, 0, weights), atol=1e-6, rtol=0)


def test_a_pinball_loss_has_no_curvature_to_go_by():
    model = LinearRegressor(lambda s, y: jnp.maximum(0.9 * (y - s), 0.1 * (s - y))).fit(X, 100 * Y)
    found = reference.pinball(model.predict(X), 100 * Y, 0.9).mean()
    assert found == pytest.approx(reference.least_pinball(X, 100 * Y, 0.9), rel=1e-7)


def test_a_loss_that_is_not_convex_rejects_outliers():
    y = np.where(np.arange(500) % 10 == 0, 200, Y + 50)
    model = LinearRegressor(lambda score, y: jnp.log1p((score - y) ** 2)).fit(X, y)
    assert_allclose(parameters(model), [2, -1, 0.5, 50], atol=0.03)


def test_a_loss_with_a_link_predicts_on_the_scale_of_the_target():
    loss = losses.Loss(lambda s, y: (s - jnp.log(y)) ** 2, link="log", domain="above 0")
    model = LinearRegressor(loss).fit(X, np.exp(Y))
    expected = np.exp(reference.scores(reference.ridge(X, Y), X))
    assert_allclose(model.predict(X), expected, rtol=1e-6)
    with pytest.raises(ValueError, match="above 0"):
        model.fit(X, Y)


def test_one_loss_for_a_row_of_several_targets():
    targets = np.column_stack([Y, reference.counts()[1]])
    model = LinearRegressor(lambda s, y: jnp.sqrt(1 + jnp.sum((s - y) ** 2))).fit(X, targets)
    expected = reference.smooth_optimum(
        lambda s, y: np.sqrt(1 + np.sum((s - y) ** 2, axis=1)), X, targets, shape=(2,)
    )
    assert_allclose(parameters(model), expected, atol=1e-5)


def test_a_loss_that_is_never_finite_is_an_error():
    with pytest.raises(ValueError, match="not finite"):
        LinearRegressor(lambda score, y: np.nan * (score - y) ** 2 + 0.0).fit(X, Y)


def test_a_loss_of_the_wrong_sign_is_an_error():
    with pytest.raises(ValueError, match="sign"):
        LinearRegressor(lambda score, y: -1.0 * (score - y) ** 2 + 0.0).fit(X, Y)


def test_a_loss_that_levels_off_does_not_start_where_an_outlier_puts_the_mean():
    X, y = reference.regression()
    y = np.append(1e5, y[1:] + 100)
    model = LinearRegressor(lambda score, y: 1 - jnp.exp(-((score - y) ** 2))).fit(X, y)
    assert_allclose(parameters(model), [*reference.TRUTH, 100], atol=0.03)


def test_a_loss_without_a_slope_gives_a_warning():
    X, y = reference.regression()
    with pytest.warns(ConvergenceWarning, match="smoother loss"):
        LinearRegressor(lambda score, y: jnp.round(score - y) ** 2).fit(X, y)
