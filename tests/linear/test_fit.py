"""The pure functions: called directly, and under `jit` and `vmap`."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from jaxgd import LinearRegressor, Status, linear, losses
from tests.linear import reference
from tests.linear.reference import ERROR

X, Y = reference.regression()
ALPHAS = np.array([0.1, 1.0, 0.0])
RIDGES = [reference.ridge(X, Y, alpha) for alpha in ALPHAS]


def flat(model):
    return np.concatenate([model.coef, model.intercept[..., None]], axis=-1)


def test_a_direct_call_follows_the_precision_of_jax():
    fit = linear.fit(X, Y, alpha=0.1)
    assert fit.success
    assert fit.model.coef.dtype == np.float32
    assert_allclose(flat(fit.model), RIDGES[0], atol=1e-5)
    assert_allclose(fit.fun, reference.objective(RIDGES[0], reference.squared, X, Y, 0.1), 1e-5)


@reference.each_solver
def test_under_jit_with_everything_traced(solver):
    @jax.jit
    def fit(X, y, weights, offset, alpha, key):
        return linear.fit(X, y, weights, offset, solver=solver, alpha=alpha, key=key)

    weights, offset, key = reference.uneven_weights(), X[:, 0] ** 2, jax.random.key(0)
    result, expected = (
        fit(X, Y, weights, offset, 0.1, key),
        reference.ridge(X, Y - offset, 0.1, weights),
    )
    assert result.success
    assert_allclose(flat(result.model), expected, atol=max(ERROR[solver], 1e-4))

    # Traced input cannot raise, so it must fail by its status.
    for y, weight, alpha in (Y * np.nan, weights, 0.1), (Y, weights - 1, 0.1), (Y, weights, -1.0):
        assert fit(X, y, weight, offset, alpha, key).status == Status.INVALID_INPUT
    assert not fit(X * [1, np.nan, 1], Y, weights, offset, 0.1, key).success


def test_vmap_over_alpha_and_bootstrap_weights():
    weights = np.random.default_rng(0).poisson(size=(3, 500)).astype(float)
    fits = jax.vmap(lambda alpha, w: linear.fit(X, Y, w, alpha=alpha))(ALPHAS, weights)
    assert fits.success.all()
    expected = [reference.ridge(X, Y, *lane) for lane in zip(ALPHAS, weights, strict=True)]
    assert_allclose(flat(fits.model), expected, atol=1e-5)


def test_vmap_over_a_setting_of_the_loss():
    levels = np.array([0.1, 0.5, 0.9])
    fits = jax.vmap(lambda level: linear.fit(X, Y, loss=losses.quantile(level)))(levels)
    assert fits.success.all()
    assert_allclose(fits.fun, [reference.least_pinball(X, Y, level) for level in levels], 1e-4)


def test_each_lane_has_its_own_status():
    def fit(rate):
        return linear.fit(X, Y, solver="sgd", learning_rate=rate, alpha=0.1, tol=1e-2, max_iter=50)

    fits = jax.vmap(fit)(np.array([0.02, 50, 1e-6]))
    assert fits.status.tolist() == [Status.CONVERGED, Status.DIVERGED, Status.OUT_OF_STEPS]
    assert_allclose(flat(fits.model)[0], RIDGES[0], atol=0.1)


def test_a_path_for_several_targets_under_jit():
    fits = jax.jit(linear.path)(X, np.column_stack([Y, -2 * Y]), ALPHAS)
    assert fits.success.tolist() == [True] * 3
    assert_allclose(flat(fits.model), [[x, -2 * x] for x in RIDGES], atol=1e-5)


def test_predict_under_jit():
    model = linear.Model(jnp.array([0.2, -0.1, 0.05]), jnp.array(1.0))
    found = jax.jit(lambda X, offset: linear.predict(model, X, offset, link="log"))(X, Y)
    assert_allclose(found, np.exp(X @ [0.2, -0.1, 0.05] + 1 + Y), rtol=1e-5)


def test_labels_must_be_numbered_from_zero():
    with pytest.raises(ValueError, match="from 0 to 1, but is 2"):
        linear.fit(X, 1 + (Y > 0), loss="log_loss", n_classes=2)


@pytest.mark.gpu
@reference.each_solver
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_gpu_agrees(solver, dtype):
    if jax.default_backend() != "gpu":
        pytest.skip("no GPU")
    X, y = reference.counts(70_000)

    def fit():
        model = LinearRegressor("poisson", solver, alpha=0.01, random_state=0)
        return reference.parameters(model.fit(X.astype(dtype), y))

    on_gpu = fit()
    with jax.default_device(jax.devices("cpu")[0]):
        on_cpu = fit()
    assert_allclose(on_gpu, on_cpu, atol=max(ERROR[solver], 1e-3 if dtype == np.float32 else 0))
