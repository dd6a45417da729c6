"""`least_squares`, against NIST's certified values, SciPy and closed forms."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.optimize

from benchmarks import nist
from jaxgd import Status, least_squares

pytestmark = pytest.mark.usefixtures("float64")

RANDOM = np.random.default_rng(0)
TIMES = np.linspace(0, 4, 60)
DECAY = 3 * np.exp(-0.8 * TIMES) + 0.5 + 0.05 * RANDOM.normal(size=60)


def decay(p, y):
    return p[0] * jnp.exp(-p[1] * TIMES) + p[2] - y


def linear(w, rows, y):
    return rows @ w - y


def classical(rows, y):
    w = np.linalg.lstsq(rows, y)[0]
    variance = np.sum((rows @ w - y) ** 2) / (len(y) - len(w))
    return w, variance * np.linalg.pinv(rows) @ np.linalg.pinv(rows).T


@pytest.mark.parametrize("name", nist.MODELS)
def test_certified_values(name, data_folder):
    problem = nist.load(data_folder, name)
    for start in problem.starts:
        fit = least_squares(problem.residuals, start, problem.data)
        assert fit.success
        np.testing.assert_allclose(fit.x, problem.certified, rtol=1e-6)
        # Lanczos1's residuals are about 1e-13, of which float64 keeps three digits.
        rtol = 1e-2 if name == "Lanczos1" else 1e-5
        np.testing.assert_allclose(fit.stderr, problem.stderr, rtol=rtol)


@pytest.mark.parametrize("size", [4, 40])
def test_a_linear_fit_and_its_covariance(size):
    rows, y = RANDOM.normal(size=(90, size)) * np.logspace(-3, 3, size), RANDOM.normal(size=90)
    fit, (w, covariance) = least_squares(linear, np.zeros(size), (rows, y)), classical(rows, y)
    assert fit.success
    np.testing.assert_allclose(fit.x, w, rtol=1e-6)
    np.testing.assert_allclose(fit.covariance, covariance, rtol=1e-6)
    np.testing.assert_allclose(fit.residuals, rows @ w - y, atol=1e-9)
    assert fit.fun == pytest.approx(np.sum(fit.residuals**2) / 2)


def test_float32_copes_with_calendar_years():
    years = np.arange(1990.0, 2020)
    rows, y = np.column_stack([np.ones(30), years]), 0.3 * years - 590 + RANDOM.normal(size=30)
    with jax.enable_x64(False):
        fit = least_squares(linear, [0, 0], (rows, y))
    w, covariance = classical(rows, y)
    assert fit.success
    np.testing.assert_allclose(fit.x, w, rtol=1e-3)
    np.testing.assert_allclose(fit.stderr, np.diag(covariance) ** 0.5, rtol=1e-3)


@pytest.mark.parametrize("size", [4, 40])
def test_a_repeated_column_has_no_standard_error(size):
    rows, y = RANDOM.normal(size=(90, size - 1)), RANDOM.normal(size=90)
    fit = least_squares(linear, np.zeros(size), (np.column_stack([rows, 2 * rows[:, -1]]), y))
    w, covariance = classical(rows, y)
    assert fit.success
    assert abs(fit.x).max() < 10
    np.testing.assert_allclose([*fit.x[:-2], fit.x[-2] + 2 * fit.x[-1]], w, atol=1e-8)
    np.testing.assert_allclose(fit.stderr, [*np.diag(covariance)[:-1] ** 0.5, np.inf, np.inf])


def test_fewer_residuals_than_parameters():
    fit = least_squares(lambda p: p[0] ** 2 + p[1] ** 2 - 4, [1, 3])
    assert fit.success
    assert np.linalg.norm(fit.x) == pytest.approx(2)
    assert np.isinf(fit.stderr).all()


@pytest.mark.parametrize("loss", ["huber", "soft_l1", "cauchy", "arctan"])
def test_robust_losses(loss):
    y = DECAY + 4 * (np.arange(60) % 10 == 3)
    options = {"args": (y,), "loss": loss, "f_scale": 0.1}
    fit = least_squares(decay, [2, 1, 0.5], **options)
    tight = dict.fromkeys(["ftol", "xtol", "gtol"], 1e-15)
    peer = scipy.optimize.least_squares(decay, [2, 1, 0.5], jax.jacfwd(decay), **options, **tight)
    assert fit.success
    np.testing.assert_allclose(fit.x, peer.x, rtol=1e-6)
    assert fit.fun == pytest.approx(peer.cost)


@pytest.mark.parametrize(("f_scale", "rtol"), [(0.07, 0.1), (0.001, 0.2)])
def test_robust_standard_errors_match_the_scatter_of_many_fits(f_scale, rtol):
    noisy = 3 * np.exp(-0.8 * TIMES) + 0.05 * np.random.default_rng(0).standard_t(2, (2000, 60))
    # Near an absolute loss, one fit in a thousand needs more than the default steps.
    options = {"loss": "huber", "f_scale": f_scale, "maxiter": 10**5}
    fits = jax.vmap(lambda y: least_squares(decay, [1, 1, 1], (y,), **options))(noisy)
    assert fits.success.all()
    np.testing.assert_allclose(np.mean(fits.stderr**2, 0) ** 0.5, fits.x.std(0), rtol=rtol)


def test_parameters_on_a_bound_count_as_known():
    free = least_squares(lambda p: decay([p[0], 0.7, 0.4], DECAY), [1])
    fit = least_squares(decay, [1, 0.1, 0], (DECAY,), bounds=([0, 0, 0.4], [9, 0.7, 0.4]))
    np.testing.assert_allclose(fit.x, [free.x[0], 0.7, 0.4])
    np.testing.assert_allclose(fit.stderr, [free.stderr[0], np.nan, 0])


def test_trees_and_aux():
    def residuals(p):
        return {"a": p["x"] - 1, "b": (p["x"] - 3) * jnp.ones((2, 1))}, 2 * p["x"]

    fit = least_squares(residuals, {"x": 0}, has_aux=True)
    np.testing.assert_allclose([fit.x["x"], fit.aux, fit.stderr["x"]], [7 / 3, 14 / 3, 2 / 3])
    np.testing.assert_allclose(fit.residuals, [4 / 3, -2 / 3, -2 / 3])


def test_a_reverse_rule_is_followed():
    @jax.custom_vjp
    def exp(x):
        return jax.lax.stop_gradient(jnp.exp(x))

    exp.defvjp(lambda x: (exp(x),) * 2, lambda value, cotangent: (value * cotangent,))
    np.testing.assert_allclose(least_squares(lambda x: exp(x) - 2, [0, 1]).x, np.log(2))


def test_a_step_out_of_the_domain_is_shortened():
    assert least_squares(lambda x: jnp.log(x) + 9, 1.0).x == pytest.approx(np.exp(-9))


def test_a_failed_fit_has_no_standard_errors():
    fit = least_squares(decay, [1, 1, 1], (DECAY,), maxiter=1)
    assert fit.status == Status.OUT_OF_STEPS
    assert np.isnan(fit.stderr).all()


@pytest.mark.parametrize(
    ("residuals", "size", "options", "reason"),
    [
        (jnp.sin, 2, {"loss": "l1"}, "Unknown loss"),
        (jnp.sin, 2, {"f_scale": 0}, "f_scale must be positive"),
        (lambda x: x * 1j, 2, {}, "both parts"),
        (lambda x: x[:0], 2, {}, "no residuals"),
        (jnp.sin, 10**5, {}, "Give the sum of squares to minimize"),
    ],
)
def test_bad_input(residuals, size, options, reason):
    with pytest.raises((TypeError, ValueError), match=reason):
        least_squares(residuals, np.ones(size), **options)


@pytest.mark.parametrize("size", [3, 10], ids=["independent", "nearly dependent"])
def test_many_rows(size):
    times = np.linspace(0, 1, 5000)
    rows, y = np.vander(times, size), np.sin(9 * times) + np.cos(999 * times)
    fit, (w, covariance) = least_squares(linear, np.zeros(size), (rows, y)), classical(rows, y)
    assert fit.success
    np.testing.assert_allclose(fit.x, w, rtol=1e-5)
    np.testing.assert_allclose(fit.covariance, covariance, rtol=1e-6)
