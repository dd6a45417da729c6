"""What must not change the model."""

import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from jaxgd import losses
from tests.boosting import reference

X, Y = reference.regression()
WEIGHTS = reference.uneven_weights()
each_loss = pytest.mark.parametrize("loss", ["squared_error", "absolute_error"])


def fitted(loss="squared_error", X=X, y=Y, weights=WEIGHTS, **settings):
    return reference.regressor(loss, **settings).fit(X, y, weights).predict(X)


@each_loss
@pytest.mark.parametrize("factor", [1e-60, 1e-7, 3, 1e60])
def test_the_units_of_the_target(loss, factor):
    assert_allclose(fitted(loss, y=factor * Y) / factor, fitted(loss), atol=1e-6)


def test_the_origin_of_the_target():
    assert_allclose(fitted(y=Y - 1e4) + 1e4, fitted(), atol=1e-6)
    # The median is a row's own target, and rounding decides which way that row pulls.
    far, near = (abs(fitted("absolute_error", y=y) - y).mean() for y in (Y - 1e4, Y))
    assert far == pytest.approx(near, rel=0.05)


@each_loss
@pytest.mark.parametrize("factor", [1e-200, 1e-3, 1e200])
def test_the_units_of_the_weights(loss, factor):
    assert_allclose(fitted(loss, weights=factor * WEIGHTS), fitted(loss), atol=1e-6)


@pytest.mark.parametrize(
    "shape", [lambda error: jnp.sqrt(4 + error**2), jnp.abs], ids=["smooth", "kinked"]
)
def test_the_units_and_the_origin_of_the_loss(shape):
    def scaled(factor, origin):
        return losses.Loss(lambda p, t, a, b: a * shape(p - t) + b, (factor, origin))

    expected = fitted(scaled(1.5, 0.5))
    for factor, origin in (1e-30, 0.5), (1e30, 0.5), (1.5, -1e6):
        assert_allclose(fitted(scaled(factor, origin)), expected, atol=1e-6)


@pytest.mark.parametrize("factor", [1e-8, 1e8])
def test_the_units_of_the_target_in_float32(factor):
    table, y = X.astype(np.float32), Y.astype(np.float32)
    found = fitted(X=table, y=np.float32(factor) * y)
    assert found.dtype == np.float32
    assert_allclose(found / factor, fitted(), atol=1e-4)


@pytest.mark.parametrize("change", [np.exp, np.negative, lambda X: 1e-200 * X, lambda X: X + 1e9])
def test_any_monotone_change_of_the_columns(change):
    assert_allclose(fitted(X=change(X)), fitted(), atol=1e-9)


def test_the_order_of_rows_and_columns():
    order = np.random.default_rng(0).permutation(500)
    found = fitted(X=X[order, ::-1], y=Y[order], weights=WEIGHTS[order])
    assert_allclose(found, fitted()[order], atol=1e-9)


def test_a_whole_weight_is_a_repeated_row():
    counts = np.random.default_rng(0).integers(4, size=500)
    model = reference.regressor(l2_regularization=0, min_samples_leaf=1)
    expected = model.fit(np.repeat(X, counts, axis=0), np.repeat(Y, counts)).predict(X)
    assert_allclose(model.fit(X, Y, counts).predict(X), expected, atol=1e-9)


@each_loss
def test_rows_without_weight_count_for_nothing(loss):
    table, y = np.concatenate([X, X[:200] + 0.01]), np.append(Y, np.full(200, 1e50))
    model = reference.regressor(loss).fit(table, y, np.append(WEIGHTS, np.zeros(200)))
    assert_allclose(model.predict(X), fitted(loss), atol=1e-6)


def test_an_offset_is_a_shift_of_the_target():
    offset = np.random.default_rng(0).normal(size=500)
    model = reference.regressor().fit(X, Y + offset, WEIGHTS, offset)
    assert_allclose(model.predict(X), fitted(), atol=1e-9)
    assert_allclose(model.predict(X, offset), fitted() + offset, atol=1e-9)
    assert_allclose(list(model.staged_predict(X, offset))[-1], fitted() + offset, atol=1e-9)
