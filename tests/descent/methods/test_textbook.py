"""Gradient descent with a rate takes the textbook's steps, and counts them exactly."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import pytest
from sklearn.metrics import r2_score
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler

from jaxgd import Status, maximize, minimize

pytestmark = pytest.mark.usefixtures("float64")


def parabola(x):
    return (x - 2.5) ** 2 - 1


def descend_parabola(rate):
    return minimize(parabola, 0.0, method="gd", learning_rate=rate, fatol=1e-8)


@pytest.mark.parametrize(("rate", "steps"), [(0.1, 45), (0.01, 423), (0.8, 21)])
def test_parabola(rate, steps):
    result = descend_parabola(rate)
    assert (result.nit, result.nfev, result.status) == (steps, steps + 1, Status.CONVERGED)
    assert result.x == pytest.approx(2.5 - 2.5 * (1 - 2 * rate) ** steps, abs=1e-13)


def test_parabola_to_the_last_digits():
    assert descend_parabola(0.1).x == pytest.approx(2.499891109642585, abs=1e-15)


def test_too_large_a_rate_diverges_and_returns_the_best_point():
    result = descend_parabola(1.1)
    assert result.status == Status.DIVERGED
    assert (result.x, result.fun, result.jac) == (0, 5.25, -5)
    assert "learning rate" in result.message


def test_a_sweep_of_rates_is_one_vmap():
    result = jax.vmap(descend_parabola)(jnp.array([0.1, 0.01, 0.8, 1.1]))
    assert result.nit[:3].tolist() == [45, 423, 21]
    assert result.status.tolist() == [Status.CONVERGED] * 3 + [Status.DIVERGED]


def test_tilted_bowl():
    def bowl(point):
        x, y = point
        return x - y + 2 * x**2 + 2 * x * y + y**2

    result = minimize(bowl, [-4, -4], method="gd", learning_rate=0.05, fatol=7e-9)
    assert result.nit == 226
    np.testing.assert_allclose(result.x, [-0.9997546279984584, 1.4996029797616182], rtol=1e-14)


@pytest.mark.parametrize(("solve", "sign"), [(minimize, 1), (maximize, -1)])
def test_first_step(solve, sign):
    result = solve(lambda x: sign * x @ x, [3, 2], method="gd", learning_rate=0.1, maxiter=1)
    np.testing.assert_allclose(result.x, [2.4, 1.6], rtol=1e-15)
    np.testing.assert_allclose(result.jac, sign * 2 * result.x)
    assert result.status == Status.OUT_OF_STEPS


def test_schedule():
    schedule = optax.exponential_decay(0.3, 1, 0.5)
    result = minimize(parabola, 0.0, method="gd", learning_rate=schedule, tol=0, maxiter=6)
    expected = 2.5 - 2.5 * np.prod(1 - 0.6 * 0.5 ** np.arange(6))
    assert result.x == pytest.approx(expected, rel=1e-7)  # optax's rates are float32


@pytest.mark.parametrize(
    ("standardise", "rate", "steps", "score"),
    [
        (False, 1e-3, 10**4, None),
        (False, 1e-6, 10**4, 0.30594186189),
        (False, 1e-6, 10**6, 0.74402270195),
        (True, 1e-3, 10**4, 0.79835736250),
    ],
)
@pytest.mark.usefixtures("on_cpu")
def test_boston(data_folder, standardise, rate, steps, score):
    table = pd.read_csv(data_folder / "tabular" / "boston.csv").query("MEDV < 50")
    prices = table.pop("MEDV")
    train, test, y_train, y_test = train_test_split(table, prices, test_size=0.3, random_state=666)
    if standardise:
        train, test = map(StandardScaler().fit(train).transform, (train, test))
    train, test = (np.column_stack([np.ones(len(rows)), rows]) for rows in (train, test))

    result = minimize(
        lambda w, rows, y: jnp.mean((rows @ w - y) ** 2),
        np.zeros(14),
        (train, y_train),
        method="gd",
        learning_rate=rate,
        tol=0,
        maxiter=steps,
    )
    if score is None:
        assert result.status == Status.DIVERGED
    else:
        assert result.nit == steps
        assert r2_score(y_test, test @ result.x) == pytest.approx(score, abs=1e-10)
