"""What every method promises alike. Each fits the same curve, so each has the same answer."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jaxgd
from jaxgd import Status

pytestmark = pytest.mark.usefixtures("float64")

TIMES = np.linspace(-1, 1, 12)
TRUTH = np.array([[1.5, -0.5], [0.7, 0.8]])  # for two sets of data
START = {"rate": 0.1, "size": 1}
BOX = -3, {"rate": 3, "size": np.inf}


def residuals(p, y):
    return p["size"] * jnp.exp(p["rate"] * TIMES.astype(y.dtype)) - y


def loss(p, y):
    return jnp.sum(residuals(p, y) ** 2) / 2


def curve(size, rate):
    return size * np.exp(rate * TIMES)


DATA = np.stack([curve(*truth) for truth in TRUTH])


def by(**fixed):
    return lambda x0, y, **options: jaxgd.minimize(lambda p: loss(p, y), x0, **fixed, **options)


def by_least_squares(x0, y, **options):
    return jaxgd.least_squares(lambda p: residuals(p, y), x0, **options)


# Bounds and the penalty are there, but do not bind.
METHODS = {
    "lbfgs": by(),
    "bounded lbfgs": by(bounds=BOX),
    "bounded gd": by(method="gd", bounds=BOX),
    "bounded momentum": by(method=optax.sgd(0.02, momentum=0.8), bounds=BOX),
    "prox": by(prox=jaxgd.prox.l1(1e-12)),
    "prox at a rate": by(method="gd", learning_rate=0.03, prox=jaxgd.prox.l1(1e-12)),
    "newton": by(method="newton"),
    "pattern": by(method="pattern"),
    "least squares": by_least_squares,
    "bounded least squares": functools.partial(by_least_squares, bounds=BOX),
}
OPTIONS = {"history": True, "keep_state": True}  # throughout, so that little is compiled


@pytest.fixture(params=METHODS)
def solve(request):
    return functools.partial(METHODS[request.param], **OPTIONS)


def found(result):
    return np.stack([result.x["size"], result.x["rate"]], axis=-1)


def test_direct_calls(solve, compilations):
    result = solve(START, DATA[0], maxiter=1000)
    assert result.success
    np.testing.assert_allclose(found(result), TRUTH[0], atol=1e-5)

    history = result.history
    assert history.step.tolist() == list(range(result.nit + 1))
    assert (history.x["size"][0], history.x["size"][-1]) == (1, result.x["size"])
    assert history.fun[-1] == result.fun

    with compilations() as seen:
        other = solve(START, DATA[1], maxiter=900, tol=1e-8)
        cut = solve(START, DATA[0], maxiter=2)
        broken = solve(START, np.nan * DATA[0], maxiter=1000)
    assert not seen
    np.testing.assert_allclose(found(other), TRUTH[1], atol=1e-5)
    assert (cut.status, cut.nit, cut.success) == (Status.OUT_OF_STEPS, 2, False)
    assert cut.fun == pytest.approx(loss(cut.x, DATA[0]))
    if cut.jac is not None:
        assert cut.jac["rate"] == pytest.approx(jax.grad(loss)(cut.x, DATA[0])["rate"])
    assert broken.status == Status.START_NOT_FINITE
    np.testing.assert_array_equal(found(broken), [1, 0.1])

    resumed = solve(solve(cut, DATA[0], maxiter=1), DATA[0], maxiter=997)
    assert (resumed.status, resumed.nit, resumed.nfev) == (result.status, result.nit, result.nfev)
    np.testing.assert_allclose(found(resumed), found(result), rtol=1e-12)
    assert resumed.history.step.tolist() == history.step[3:].tolist()
    np.testing.assert_allclose(resumed.history.fun, history.fun[3:], rtol=1e-9, atol=1e-20)
    assert solve(resumed, DATA[0], maxiter=1000).nfev == result.nfev
    for earlier in (cut, resumed):
        np.testing.assert_allclose(
            found(solve(earlier, DATA[1], maxiter=1000)), TRUTH[1], atol=1e-5
        )


def lanes(solve):
    with jax.numpy_dtype_promotion("strict"), jax.numpy_rank_promotion("raise"):
        run = jax.jit(jax.vmap(lambda y: solve(START, y, maxiter=1000)))
        return run(np.vstack([DATA, np.nan * TIMES]))


def check_lanes(result):
    assert result.success.tolist() == [True, True, False]
    np.testing.assert_allclose(found(result)[:2], TRUTH, atol=1e-5)


def test_under_jit_and_vmap(solve):
    check_lanes(lanes(solve))


@pytest.mark.parametrize("name", ["prox", "newton", "pattern", "bounded least squares"])
def test_in_the_form_for_an_accelerator(name, monkeypatch):
    monkeypatch.setattr(jax.lax, "platform_dependent", lambda *v, cpu, default: default(*v))
    jaxgd.clear_cache()
    result = lanes(METHODS[name])
    jaxgd.clear_cache()
    check_lanes(result)


def test_code_for_a_gpu_has_no_callback_and_no_tf32(solve):
    with jax.enable_x64(False):
        traced = jax.jit(jax.vmap(lambda y: solve(START, y))).trace(np.float32(DATA))
        code = traced.lower(lowering_platforms=("cuda",)).as_text()
    assert "callback" not in code
    assert all("HIGHEST" in line for line in code.splitlines() if "dot_general" in line)


@pytest.mark.gpu
def test_on_a_gpu(solve):
    if jax.default_backend() != "gpu":
        pytest.skip("no GPU")
    with jax.enable_x64(False):
        result = solve(START, DATA[0])
    assert result.success
    assert result.fun.device.platform == "gpu"
    np.testing.assert_allclose(found(result), TRUTH[0], atol=1e-3)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"method": "newton", "learning_rate": 0.1}, "'newton' needs none"),
        ({"method": "newton", "prox": jaxgd.prox.l1(1)}, "plain gradient step"),
        ({"method": "pattern", "prox": jaxgd.prox.l1(1)}, "plain gradient step"),
        ({"method": optax.adam(0.1), "prox": jaxgd.prox.l1(1)}, "plain gradient step"),
        ({"prox": jaxgd.prox.group_lasso(1), "bounds": (0, 1)}, "ties parameters together"),
        ({"prox": optax.projections.projection_simplex, "bounds": (0, 1)}, "ties parameters"),
    ],
)
def test_senseless_combinations_are_refused(options, reason):
    with pytest.raises(ValueError, match=reason):
        jaxgd.minimize(loss, START, (DATA[0],), **options)
