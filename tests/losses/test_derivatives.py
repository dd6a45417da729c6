"""Slopes and curvatures by autodiff, against those worked out on paper."""

import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, softmax

from jaxgd import losses
from jaxgd.losses.derivatives import differentiate
from tests.linear import reference

pytestmark = pytest.mark.usefixtures("float64")

S = np.array([-2.0, -0.3, 0.0, 0.4, 1.1, 3.0])
COUNTS = np.array([0.0, 7.0, 0.0, 1.0, 2.0, 11.0])
LABELS = np.array([0.0, 1.0, 1.0, 0.0, 1.0, 0.0])
MEAN = np.exp(S)


def of_one_score(loss):
    return differentiate(loss, (), (), np.float64)


@pytest.mark.parametrize(
    ("loss", "y", "slopes", "curvatures"),
    [
        (losses.squared_error, COUNTS, S - COUNTS, 1),
        (losses.huber(), COUNTS, np.clip(S - COUNTS, -1, 1), abs(S - COUNTS) < 1),
        (losses.absolute_error, COUNTS, np.sign(S - COUNTS), 0),
        (losses.poisson, COUNTS, MEAN - COUNTS, MEAN),
        (losses.gamma, COUNTS + 1, 1 - (COUNTS + 1) / MEAN, (COUNTS + 1) / MEAN),
        (losses.tweedie(), COUNTS, (MEAN - COUNTS) / MEAN**0.5, (MEAN + COUNTS) / MEAN**0.5 / 2),
        (losses.log_loss, LABELS, expit(S) - LABELS, expit(S) * expit(-S)),
        (losses.hinge, LABELS, [0, -1, -1, 1, 0, 1], 0),
    ],
    ids=lambda value: repr(value) if isinstance(value, losses.Loss) else "",
)
def test_built_in_losses(loss, y, slopes, curvatures):
    row_loss = of_one_score(loss)
    assert_allclose(row_loss.slopes(S, y)[1], slopes, atol=1e-12)
    assert_allclose(row_loss.curvatures(S, y), curvatures, atol=1e-12)


def test_softmax_has_a_matrix_of_curvatures():
    row_loss = differentiate(losses.log_loss, (3,), (), np.float64)
    scores, labels = S.reshape(2, 3), np.array([2.0, 0.0])
    chances = softmax(scores, axis=1)
    assert_allclose(row_loss.slopes(scores, labels)[1], chances - np.eye(3)[[2, 0]])
    expected = [np.diag(row) - np.outer(row, row) for row in chances]
    assert_allclose(row_loss.curvatures(scores, labels), expected)


def test_a_smoothed_kink_is_the_mean_of_the_loss_around_it():
    row_loss, width = of_one_score(losses.quantile(0.8)), 0.7
    values, slopes, added = row_loss.slopes(S, COUNTS, width)
    around = reference.pinball(S + width * np.linspace(-1, 1, 20_001)[:, None], COUNTS, 0.8)
    assert_allclose(values, around.mean(axis=0), atol=1e-4)
    assert_allclose(slopes, (around[-1] - around[0]) / (2 * width))
    assert_allclose(values - added, reference.pinball(S, COUNTS, 0.8), atol=1e-12)
    is_near = abs(S - COUNTS) < width
    assert_allclose(row_loss.curvatures(S, COUNTS, width), is_near / (2 * width), atol=1e-12)


def test_negative_curvature_counts_as_none():
    row_loss = of_one_score(losses.Loss(lambda score, y: jnp.log1p((score - y) ** 2)))
    expected = np.maximum(2 * (1 - S**2) / (1 + S**2) ** 2, 0)
    assert_allclose(row_loss.curvatures(S, 0 * S), expected)


@pytest.mark.parametrize(
    "function", [lambda s, y: jnp.stack([s, y]), lambda s, y: s > y], ids=["pair", "boolean"]
)
def test_a_loss_must_return_one_float(function):
    with pytest.raises(TypeError, match="one floating-point number"):
        of_one_score(losses.Loss(function))
