"""The values of the built-in losses, and their names."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import mean_pinball_loss, mean_tweedie_deviance

from jaxgd import losses
from jaxgd.losses.catalog import as_loss
from tests.linear import reference

pytestmark = pytest.mark.usefixtures("float64")

SCORES = np.array([-2.0, -0.3, 0.0, 0.4, 1.0, 3.0])
AMOUNTS = np.array([0.5, 7.0, 1.0, 0.1, 2.0, 11.0])
COUNTS = np.array([0.0, 7.0, 1.0, 0.0, 2.0, 11.0])
LABELS = np.array([0.0, 1.0, 1.0, 0.0, 1.0, 0.0])


@pytest.mark.parametrize(
    ("name", "formula", "targets"),
    [
        ("squared_error", reference.squared, AMOUNTS),
        ("absolute_error", lambda score, y: abs(score - y), AMOUNTS),
        ("huber", reference.huber, AMOUNTS),
        ("quantile", lambda score, y: abs(score - y) / 2, AMOUNTS),
        ("poisson", reference.poisson, COUNTS),
        ("gamma", reference.gamma, AMOUNTS),
        ("tweedie", reference.tweedie, COUNTS),
        ("log_loss", reference.log_loss, LABELS),
        ("hinge", reference.hinge, LABELS),
    ],
)
def test_each_name_has_its_textbook_formula(name, formula, targets):
    assert_allclose(as_loss(name)(SCORES, targets), formula(SCORES, targets), atol=1e-12)


@pytest.mark.parametrize("power", [1, 1.01, 1.5, 1.99, 2, 3])
def test_tweedie_is_half_the_deviance(power):
    targets = COUNTS if power < 2 else AMOUNTS
    deviance = mean_tweedie_deviance(targets, np.exp(SCORES), power=power)
    assert_allclose(losses.tweedie(power)(SCORES, targets).mean(), deviance / 2, rtol=1e-10)


@pytest.mark.parametrize("level", [0.05, 0.5, 0.9])
def test_quantile_is_the_pinball_loss(level):
    expected = mean_pinball_loss(AMOUNTS, SCORES, alpha=level)
    assert_allclose(losses.quantile(level)(SCORES, AMOUNTS).mean(), expected)


def test_huber_takes_its_delta():
    assert_allclose(losses.huber(2.5)(SCORES, AMOUNTS), reference.huber(SCORES, AMOUNTS, 2.5))


def test_log_loss_is_multinomial_for_a_row_of_scores():
    scores, labels = SCORES.reshape(2, 3), np.array([2, 0])
    assert_allclose(losses.log_loss(scores, labels), reference.log_loss(scores, labels))


def test_log_loss_takes_any_score():
    assert_allclose(losses.log_loss(np.array([1e4, 1e4, -1e4]), np.array([0, 1, 1])), [1e4, 0, 1e4])


def test_poisson_keeps_its_digits_for_large_counts():
    assert_allclose(losses.poisson(np.log(1e15) + 1e-6, 1e15), 1e15 * 1e-12 / 2, rtol=1e-5)


@pytest.mark.parametrize(
    ("family", "setting", "name"),
    [
        (losses.huber, 0, "delta"),
        (losses.huber, np.inf, "delta"),
        (losses.quantile, 0, "level"),
        (losses.quantile, 1, "level"),
        (losses.quantile, np.nan, "level"),
        (losses.tweedie, 0.5, "power"),
    ],
)
def test_settings_out_of_range_are_named(family, setting, name):
    with pytest.raises(ValueError, match=name):
        family(setting)


@pytest.mark.parametrize("field", ["link", "domain"])
def test_an_unknown_link_or_domain_is_refused(field):
    with pytest.raises(ValueError, match=f"{field} .*'probit'"):
        losses.Loss(reference.squared, **{field: "probit"})


def test_an_unknown_name_is_answered_with_the_known_ones():
    with pytest.raises(ValueError, match=r"'mse'.*'squared_error'.*'hinge'"):
        as_loss("mse")


def test_a_family_that_is_not_called_has_its_default():
    assert as_loss(losses.huber) == losses.huber(1.0)


def test_a_loss_survives_pickling_and_prints_as_it_was_written():
    copy = pickle.loads(pickle.dumps(losses.quantile(0.9)))
    assert copy == losses.quantile(0.9)
    assert repr(copy) == "quantile(0.9)"
