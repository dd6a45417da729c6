"""Penalties and projections, against scikit-learn and closed forms."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from optax import projections
from sklearn.linear_model import ElasticNet

from jaxgd import Status, maximize, minimize, prox

pytestmark = pytest.mark.usefixtures("float64")

quick = settings(max_examples=25, deadline=None, derandomize=True, database=None)
CENTRE = np.array([0.9, 0.6, -2, 0.1])


def bowl(x):
    return jnp.sum((x - CENTRE) ** 2) / 2


def squares(w, rows, y):
    return jnp.mean((rows @ w - y) ** 2) / 2


def regression(seed, count=40):
    random = np.random.default_rng(seed)
    rows = random.normal(size=(count, 25)) + random.uniform(0, 2) * random.normal(size=(count, 1))
    return rows, rows[:, :5] @ random.normal(size=5) + 0.3 * random.normal(size=count)


def by_scikit_learn(data, alpha, l1_ratio=1, **options):
    model = ElasticNet(alpha, l1_ratio=l1_ratio, fit_intercept=False, tol=1e-14, max_iter=10**6)
    return model.set_params(**options).fit(*data).coef_


@quick
@given(
    st.integers(0, 999), st.sampled_from([15, 40]), st.floats(0.01, 1), st.sampled_from([1, 0.5])
)
def test_lasso_and_elastic_net(seed, count, alpha, l1_ratio):
    data = regression(seed, count)
    result = minimize(squares, np.zeros(25), data, prox=prox.elastic_net(alpha, l1_ratio))
    w = by_scikit_learn(data, alpha, l1_ratio)
    assert result.success
    np.testing.assert_allclose(result.x, w, atol=1e-6)
    np.testing.assert_array_equal(result.x == 0, w == 0)
    penalty = alpha * (l1_ratio * abs(w).sum() + (1 - l1_ratio) * w @ w / 2)
    assert result.fun == pytest.approx(float(squares(w, *data)) + penalty)


@quick
@given(st.integers(0, 999), st.integers(-8, 8))
def test_float32_at_any_scale(seed, exponent):
    (rows, y), scale = regression(seed), 10.0**exponent
    with jax.enable_x64(False):
        result = minimize(
            squares, np.zeros(25), (scale * rows, scale * y), prox=prox.l1(scale**2 / 9)
        )
    assert result.success
    np.testing.assert_allclose(result.x, by_scikit_learn((rows, y), 1 / 9), atol=1e-3)


def test_columns_of_very_different_scales():
    rows, y = regression(0)
    data = rows * np.logspace(-1, 4, 25), y
    result = minimize(squares, np.zeros(25), data, prox=prox.l1(0.05))
    assert result.success
    np.testing.assert_allclose(result.x, by_scikit_learn(data, 0.05), rtol=1e-4, atol=1e-9)


def test_a_lasso_with_bounds():
    data = regression(1)
    result = minimize(squares, np.ones(25), data, prox=prox.l1(0.05), bounds=(0, None))
    np.testing.assert_allclose(result.x, by_scikit_learn(data, 0.05, positive=True), atol=1e-6)


def test_a_free_intercept_in_a_logistic_lasso():
    rows, y = regression(2)

    def loss(p):
        scores = rows @ p["w"] + p["b"]
        return jnp.mean(jnp.logaddexp(0, scores) - (y > 1) * scores)

    result = minimize(loss, {"w": np.zeros(25), "b": 0}, prox=prox.l1({"w": 0.03, "b": 0}))
    w, gradient = result.x["w"], jax.grad(loss)(result.x)
    assert result.success
    assert 0 < np.count_nonzero(w) < 25
    assert abs(gradient["b"]) < 1e-7
    np.testing.assert_allclose(gradient["w"][w != 0], -0.03 * np.sign(w[w != 0]), atol=1e-7)
    assert abs(gradient["w"][w == 0]).max() < 0.03


def test_the_group_lasso_is_optimal_group_by_group():
    data, labels = regression(3), np.append(np.repeat([7, 0, 3, 90], 6), -1)
    result = minimize(squares, np.zeros(25), data, prox=prox.group_lasso(0.3, labels))
    w, gradient = result.x, jax.grad(squares)(result.x, *data)
    lengths = {label: np.linalg.norm(w[labels == label]) for label in (7, 0, 3, 90)}
    assert result.success
    assert abs(gradient[-1]) < 1e-6
    assert 0 == min(lengths.values()) < max(lengths.values())
    for label, length in lengths.items():
        part = gradient[labels == label]
        if length:
            np.testing.assert_allclose(part, -0.3 * w[labels == label] / length, atol=1e-6)
        assert np.linalg.norm(part) < 0.3 + 1e-6


def test_by_default_each_leaf_is_a_group():
    x = minimize(lambda p: bowl(jnp.append(*p)), ([0, 0], [0, 0]), prox=prox.group_lasso(1.5)).x
    np.testing.assert_allclose(np.append(*x), [0, 0, *CENTRE[2:] * (1 - 1.5 / 4.01**0.5)])


@pytest.mark.parametrize(
    ("projection", "answer"),
    [
        (projections.projection_simplex, [0.65, 0.35, 0, 0]),
        (projections.projection_non_negative, [0.9, 0.6, 0, 0.1]),
        (projections.projection_l2_ball, CENTRE / np.linalg.norm(CENTRE)),
        (functools.partial(projections.projection_l1_ball, scale=2), [0.4, 0.1, -1.5, 0]),
        (lambda x: projections.projection_l2_ball(x, 50), CENTRE),
    ],
    ids=["simplex", "non-negative", "L2 ball", "L1 ball", "a ball that does not bind"],
)
def test_projections(projection, answer):
    result = minimize(bowl, [3, -1, 2, 0], prox=projection)
    assert result.success
    np.testing.assert_allclose(result.x, answer, rtol=1e-6, atol=0)


def test_a_loss_that_exists_only_on_the_simplex():
    shares = np.array([0.7, 0.2, 0.09, 0.01])
    result = maximize(
        lambda x: shares @ jnp.log(x), np.ones(4), prox=projections.projection_simplex
    )
    assert result.success
    np.testing.assert_allclose(result.x, shares, rtol=1e-5)


def test_a_given_rate_takes_the_textbook_step():
    options = {
        "method": "gd",
        "learning_rate": lambda k: 1 / (k + 2),
        "maxiter": 5,
        "history": True,
    }
    x = np.ones(4)
    for k, recorded in enumerate(minimize(bowl, x, prox=prox.l1(0.7), **options).history.x):
        np.testing.assert_allclose(recorded, x, atol=1e-7)
        x = x - (x - CENTRE) / (k + 2)
        x = np.sign(x) * np.maximum(abs(x) - 0.7 / (k + 2), 0)


def test_a_path_of_penalties():
    path = jax.vmap(lambda a: minimize(bowl, np.zeros(4), prox=prox.l1(a)))(
        jnp.array([0, 1, 9, -1])
    )
    np.testing.assert_allclose(path.x[:3], [CENTRE, [0, 0, -1, 0], [0] * 4], rtol=1e-6)
    assert path.success.tolist() == [True, True, True, False]


def test_a_penalty_too_weak_to_bound_the_loss():
    assert minimize(lambda x: -2 * x, 0.0, prox=prox.l1(1)).status == Status.UNBOUNDED


@pytest.mark.parametrize(
    ("make", "error", "reason"),
    [
        (lambda: prox.l1(-1), ValueError, "alpha must be at least 0"),
        (lambda: prox.l1([1, 1]), ValueError, "shaped like x0"),
        (lambda: prox.elastic_net(1, 2), ValueError, "l1_ratio"),
        (lambda: prox.group_lasso(1, [0.5] * 4), TypeError, "whole numbers"),
        (lambda: prox.l1, TypeError, "must be a penalty"),
        (lambda: lambda x, rate: x, TypeError, "must be a penalty"),
        (lambda: lambda x, l1reg=1.0, scaling=1.0: x, TypeError, "must be a penalty"),
        (lambda: lambda x: x[1:], TypeError, "shapes of x0"),
    ],
)
def test_bad_penalties(make, error, reason):
    with pytest.raises(error, match=reason):
        minimize(bowl, np.zeros(4), prox=make())


def test_strongly_correlated_columns_in_float32():
    random = np.random.default_rng(0)
    rows = random.normal(size=(100, 10)) + 20 * random.normal(size=(100, 1))
    data = rows, rows @ random.normal(size=10) + random.normal(size=100)
    with jax.enable_x64(False):
        result = minimize(squares, np.zeros(10), data, prox=prox.l1(0.1))
    assert result.success
    np.testing.assert_allclose(result.x, by_scikit_learn(data, 0.1), atol=2e-3)
