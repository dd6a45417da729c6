"""`boosting.fit` within JAX's transformations."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

from jaxgd import boosting
from tests.boosting import reference

pytestmark = pytest.mark.usefixtures("float64")

X, Y = reference.regression()
X = reference.with_holes(X)
WEIGHTS = reference.uneven_weights()


@jax.jit
def compiled(X, y, weights, rate, l2):
    return reference.fit(X, y, weights, learning_rate=rate, l2_regularization=l2)


def test_under_jit_with_everything_traced():
    fit = compiled(X, Y, WEIGHTS, 0.2, 3.0)
    expected = reference.least_squares(X, Y, WEIGHTS, learning_rate=0.2, l2_regularization=3)
    assert fit.success
    assert fit.validation_curve is None
    assert_allclose(boosting.predict(fit.model, X), expected, atol=1e-9)
    plain = reference.fit(X, Y, WEIGHTS, learning_rate=0.2, l2_regularization=3)
    assert_allclose(fit.curve, plain.curve, rtol=1e-10)
    assert_allclose(boosting.importances(fit.model), boosting.importances(plain.model), rtol=1e-5)


@pytest.mark.parametrize(
    ("y", "weights", "rate"),
    [
        (np.append(np.nan, Y[1:]), WEIGHTS, 0.2),
        (Y, np.append(-1, WEIGHTS[1:]), 0.2),
        (Y, 0 * WEIGHTS, 0.2),
        (Y, WEIGHTS, -0.2),
        (1e200 * Y, WEIGHTS, 0.2),
    ],
    ids=["NaN", "negative weight", "no weight", "negative rate", "overflow"],
)
def test_under_jit_a_failure_is_flagged_and_predicts_nan(y, weights, rate):
    fit = compiled(X, y, weights, rate, 3.0)
    assert not fit.success
    assert np.isnan(boosting.predict(fit.model, X)).all()


def test_vmap_over_targets_weights_and_rates():
    def scores(y, weights, rate):
        return boosting.scores(reference.fit(X, y, weights, learning_rate=rate).model, X)

    lanes = np.stack([Y, np.cos(Y)]), np.stack([WEIGHTS, WEIGHTS[::-1]]), np.array([0.1, 0.7])
    for found, y, weights, rate in zip(jax.vmap(scores)(*lanes), *lanes, strict=True):
        assert_allclose(
            found, reference.least_squares(X, y, weights, learning_rate=rate), atol=1e-9
        )


def test_lanes_stop_early_on_their_own_and_a_warm_start_goes_on_from_there():
    held = boosting.Data(*reference.regression(seed=1, noise=2))

    def run(y):
        first = reference.fit(X, y, learning_rate=0.5, validation=held, n_iter_no_change=3)
        return first, reference.fit(X, y, n_estimators=5, start=first.model).model

    targets = np.stack([reference.regression(noise=noise)[1] for noise in (1, 6)])
    lanes = jax.jit(jax.vmap(run))(targets)
    assert len(set(lanes[0].model.rounds.tolist())) == 2
    for lane, y in enumerate(targets):
        (first, longer), expected = jax.tree.map(lambda a, lane=lane: a[lane], lanes), run(y)
        ran = len(expected[0].curve)
        assert first.model.rounds == expected[0].model.rounds < 27
        assert_allclose(first.validation_curve[:ran], expected[0].validation_curve)
        assert np.isnan(first.curve[ran:]).all()
        assert_allclose(boosting.predict(longer, X), boosting.predict(expected[1], X), atol=1e-9)


def test_a_classifier_in_float32():
    X, y = reference.classification(classes=3)
    chosen = {"loss": "log_loss", "n_classes": 3, "n_estimators": 5}
    expected = reference.fit(X, y, WEIGHTS, **chosen).curve
    with jax.enable_x64(False):
        found = jax.jit(lambda X, y: reference.fit(X, y, WEIGHTS, **chosen).curve)(X, y)
    assert found.dtype == np.float32
    assert_allclose(found, expected, rtol=1e-4)


def test_a_fit_cannot_be_differentiated():
    with pytest.raises(NotImplementedError, match="cannot be differentiated"):
        jax.grad(lambda rate: reference.fit(X, Y, learning_rate=rate).curve[-1])(0.1)


@pytest.mark.parametrize("name", ["n_estimators", "max_depth"])
def test_sizes_cannot_be_traced(name):
    with pytest.raises(TypeError, match=f"{name} sets the shapes"):
        jax.jit(lambda size: reference.fit(X, Y, **{name: size}))(3)
