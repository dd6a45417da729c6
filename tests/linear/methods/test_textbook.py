"""Given a rate, batch and stochastic descent take the steps of a NumPy loop."""

import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.exceptions import ConvergenceWarning

from jaxgd import LinearClassifier, LinearRegressor
from tests.linear import reference
from tests.linear.reference import objective, parameters

pytestmark = reference.must_converge

X, Y = reference.regression(100)
X, Y = X * [1, 0.5, 1.5] + 0.3, Y + 4
WEIGHTS = reference.uneven_weights(100)
RATES = {
    "constant": (0.05, lambda t: 0.05),
    "t0 / (t + t1)": ((5, 50), lambda t: 5 / (t + 50)),
    "schedule": (optax.linear_schedule(0.125, 0.0, 32), lambda t: 0.125 * (1 - t / 32)),
}


def by_hand(X, y, rate, size=100, epochs=4, weights=None, link=None, l1=0, l2=0, momentum=0):
    """The parameters after each epoch, from zero."""
    rows, x, velocity, step, points = np.column_stack([X, np.ones(100)]), np.zeros(4), 0, 0, []
    weights = np.ones(100) if weights is None else weights / weights.mean()
    is_penalised = np.array([1, 1, 1, 0])
    for _ in range(epochs):
        for batch in np.split(np.arange(100), range(size, 100, size)):
            slopes = weights[batch] * ((link or np.asarray)(rows[batch] @ x) - y[batch])
            gradient = slopes @ rows[batch] / len(batch) + l2 * is_penalised * x
            velocity = momentum * velocity + gradient
            x = x - rate(step) * velocity
            x = np.sign(x) * np.maximum(abs(x) - rate(step) * l1 * is_penalised, 0)
            step += 1
        points.append(x)
    return points


def textbook(size=100, kind=LinearRegressor, **options):
    steps = {"solver": "batch"} if size == 100 else {"solver": "sgd", "batch_size": size}
    return kind(**steps | {"shuffle": False, "max_iter": 4, "tol": 0} | options)


@pytest.mark.parametrize(
    ("size", "rate"),
    [
        (100, "constant"),
        (100, "t0 / (t + t1)"),
        (1, "t0 / (t + t1)"),
        (32, "constant"),
        (32, "schedule"),
    ],
)
def test_step_for_step(size, rate):
    given, formula = RATES[rate]
    model = textbook(size, learning_rate=given, alpha=0.1).fit(X, Y)
    points = by_hand(X, Y, formula, size, l2=0.1)
    assert model.n_iter_ == 4
    assert_allclose(parameters(model), points[-1], rtol=1e-10)
    curve = [objective(x, reference.squared, X, Y, 0.1) for x in points]
    assert_allclose(model.loss_curve_, curve, rtol=1e-10)


@pytest.mark.parametrize("size", [100, 32])
def test_weights_scale_each_row(size):
    model = textbook(size, learning_rate=0.05).fit(X, Y, 1000 * WEIGHTS)
    expected = by_hand(X, Y, lambda t: 0.05, size, weights=WEIGHTS)[-1]
    assert_allclose(parameters(model), expected, rtol=1e-10)


@pytest.mark.parametrize("size", [100, 32])
def test_an_l1_term_takes_proximal_steps(size):
    model = textbook(size, learning_rate=0.05, alpha=1, l1_ratio=0.7).fit(X, Y)
    expected = by_hand(X, Y, lambda t: 0.05, size, l1=0.7, l2=0.3)[-1]
    assert_allclose(parameters(model), expected, rtol=1e-10)


@pytest.mark.parametrize("size", [100, 32])
def test_an_optax_optimizer(size):
    model = textbook(size, optimizer=optax.sgd(0.05, momentum=0.5)).fit(X, Y)
    expected = by_hand(X, Y, lambda t: 0.05, size, momentum=0.5)[-1]
    assert_allclose(parameters(model), expected, rtol=1e-10)


def test_logistic_regression():
    X, y = reference.classification(rows=100)
    model = textbook(kind=LinearClassifier, learning_rate=0.5).fit(X, y)
    assert_allclose(parameters(model), by_hand(X, y, lambda t: 0.5, link=expit)[-1], rtol=1e-10)


def test_standardizing_takes_the_steps_on_standardized_columns():
    table = X * [1000, 1, 0.01] + 2000
    model = textbook(learning_rate=0.05, standardize=True).fit(table, Y)
    standard = (table - table.mean(axis=0)) / table.std(axis=0)
    expected = reference.scores(by_hand(standard, Y, lambda t: 0.05)[-1], standard)
    assert_allclose(model.predict(table), expected, atol=1e-8)


@pytest.mark.parametrize("size", [100, 32])
def test_a_warm_start_takes_the_next_steps(size):
    model = textbook(size, learning_rate=0.05, warm_start=True).fit(X, Y).fit(X, Y)
    assert_allclose(parameters(model), by_hand(X, Y, lambda t: 0.05, size, 8)[-1], rtol=1e-10)


def test_partial_fit_carries_the_schedule_on_from_chunk_to_chunk():
    model = textbook(1, learning_rate=(5, 50))
    for rows in np.split(np.arange(100), [1, 2, 40]):
        model.partial_fit(X[rows], Y[rows])
    expected = by_hand(X, Y, lambda t: 5 / (t + 50), 1, 1)[-1]
    assert_allclose(parameters(model), expected, rtol=1e-10)


def test_partial_fit_carries_on_the_momentum_of_a_fit():
    model = textbook(32, optimizer=optax.sgd(0.05, momentum=0.5)).fit(X, Y).partial_fit(X, Y)
    expected = by_hand(X, Y, lambda t: 0.05, 32, 5, momentum=0.5)[-1]
    assert_allclose(parameters(model), expected, rtol=1e-10)


def test_a_shuffled_epoch_takes_each_row_once_in_an_order_that_the_seed_fixes():
    # At a rate of 1 / (t + 1), the intercept is the mean of the targets seen.
    model = textbook(1, learning_rate=(1, 1), max_iter=1, shuffle=True).fit(0 * X, Y)
    assert model.intercept_ == pytest.approx(Y.mean(), rel=1e-12)
    model.set_params(learning_rate=(5, 50))
    first, again, other = (
        parameters(model.set_params(random_state=seed).fit(X, Y)).tolist() for seed in (0, 0, 1)
    )
    assert first == again != other


@pytest.mark.parametrize(("size", "gap"), [(100, 1e-10), (32, 1e-3)])
def test_with_the_default_test_the_steps_stop_at_the_optimum(size, gap):
    # Whole batches: the rows of a short one that never changes would count for more than others.
    rate, data = 0.3 if size == 100 else (30, 100), (X[:96], Y[:96])
    model = textbook(size, learning_rate=rate, max_iter=None, tol=None, alpha=0.1).fit(*data)
    found, least = (
        objective(x, reference.squared, *data, 0.1)
        for x in (parameters(model), reference.ridge(*data, 0.1))
    )
    assert found == pytest.approx(least, rel=gap)
    assert model.n_iter_ < 1000


@pytest.mark.parametrize("size", [100, 32])
def test_tiny_steps_are_not_taken_for_convergence(size):
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        textbook(size, learning_rate=1e-10, max_iter=200, tol=None).fit(X, Y)


@pytest.mark.parametrize("size", [100, 32])
@pytest.mark.parametrize(("tol", "max_iter"), [(0, 4), (0, 500), (None, None)])
def test_divergence_is_an_error_that_says_what_to_change(size, tol, max_iter):
    model = textbook(size, learning_rate=0.05).fit(X, Y)
    before = parameters(model)
    with pytest.raises(ValueError, match=r"diverged.*learning_rate.*standardize"):
        model.set_params(tol=tol, max_iter=max_iter).fit(X * [1000, 1, 1], Y)
    assert parameters(model).tolist() == before.tolist()
