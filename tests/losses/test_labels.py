"""A classifier's loss gets its label in the coding that it expects."""

import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose

from jaxgd.losses import Loss, labels, poisson
from tests.linear import reference

pytestmark = pytest.mark.usefixtures("float64")

SOFTMAX = [optax.softmax_cross_entropy, optax.softmax_cross_entropy_with_integer_labels]


def at_each_label(reading, score, classes):
    return [reading.loss(jnp.asarray(score), jnp.asarray(float(k))) for k in range(classes)]


@pytest.mark.parametrize(
    ("function", "formula", "link"),
    [
        (optax.sigmoid_binary_cross_entropy, reference.log_loss, "logit"),
        (lambda score, sign: jnp.logaddexp(0, -sign * score), reference.log_loss, "logit"),
        (SOFTMAX[0], reference.log_loss, "logit"),
        (SOFTMAX[1], reference.log_loss, "logit"),
        (optax.hinge_loss, reference.hinge, "identity"),
        (lambda s, sign: jnp.exp(-sign * s), lambda s, y: np.exp(s - 2 * y * s), "identity"),
    ],
    ids=["zero or one", "sign", "one-hot", "number", "hinge", "exponential"],
)
def test_two_classes(function, formula, link):
    reading = labels.read(Loss(function), 2)
    assert (reading.loss.link, reading.is_joint) == (link, False)
    assert_allclose(at_each_label(reading, 0.4, 2), formula(np.full(2, 0.4), np.arange(2)))


@pytest.mark.parametrize("function", SOFTMAX)
def test_softmax_losses_get_all_the_scores(function):
    reading, score = labels.read(Loss(function), 3), np.array([0.3, -1.0, 2.0])
    assert (reading.loss.link, reading.is_joint) == ("logit", True)
    expected = reference.log_loss(np.tile(score, (3, 1)), np.arange(3))
    assert_allclose(at_each_label(reading, score, 3), expected)


def test_a_loss_of_one_score_sets_each_class_against_the_rest():
    reading = labels.read(Loss(optax.hinge_loss), 3)
    assert not reading.is_joint
    assert_allclose(at_each_label(reading, 0.4, 2), [1.4, 0.6])


def test_a_loss_that_favours_the_wrong_class_is_refused():
    with pytest.raises(ValueError, match="does not favour the true class"):
        labels.read(Loss(lambda score, label: -optax.sigmoid_binary_cross_entropy(score, label)), 2)


def test_a_loss_for_regression_is_refused():
    with pytest.raises(ValueError, match="poisson is a loss for regression"):
        labels.read(poisson, 2)
