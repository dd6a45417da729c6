"""Derivatives of solutions, against closed forms."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jaxgd
from jaxgd import maximize, minimize, prox

pytestmark = pytest.mark.usefixtures("float64")

RANDOM = np.random.default_rng(0)
ROWS, Y = RANDOM.normal(size=(20, 3)), RANDOM.normal(size=20)


def ridge(w, rows, y, alpha):
    return jnp.sum((rows @ w - y) ** 2) + alpha * w @ w


def ridge_exactly(rows, y, alpha):
    w = jnp.linalg.solve(rows.T @ rows + alpha * jnp.eye(3), rows.T @ y)
    return w, ridge(w, rows, y, alpha)


def assert_close(actual, expected, atol=1e-6):
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=atol), actual, expected)


def both_modes(solve, exact, *at, atol=1e-6):
    places = tuple(range(len(at)))
    expected = jax.jacfwd(exact, places)(*at)
    modes = jax.jit(lambda *at: [mode(solve, places)(*at) for mode in (jax.jacfwd, jax.jacrev)])
    for actual in modes(*at):
        assert_close(actual, expected, atol)


def test_with_respect_to_args_and_closed_over_values():
    def solve(rows, y, alpha):
        return minimize(lambda w, rows: ridge(w, rows, y, alpha), np.zeros(3), (rows,))[:2]

    both_modes(solve, ridge_exactly, ROWS, Y, 0.5)


def test_without_jit_and_around_it_and_vmap(compilations):
    def solve(alpha):
        return minimize(ridge, np.zeros(3), (ROWS, Y, alpha)).x.sum()

    alphas = jnp.array([0.5, 3.0])
    expected = jax.vmap(jax.grad(lambda alpha: ridge_exactly(ROWS, Y, alpha)[0].sum()))(alphas)
    assert_close(jax.grad(solve)(0.5), expected[0])
    with compilations() as seen:
        again = jax.grad(solve)(3.0)
    assert not seen
    assert_close(again, expected[1])
    assert_close(jax.jit(jax.vmap(jax.grad(solve)))(alphas), expected)
    assert_close(jax.grad(lambda alphas: jax.jit(jax.vmap(solve))(alphas).sum())(alphas), expected)


def test_second_derivatives():
    def solve(alpha):
        return minimize(ridge, np.zeros(3), (ROWS, Y, alpha))[:2]

    expected = jax.hessian(lambda alpha: ridge_exactly(ROWS, Y, alpha))(0.5)
    assert_close(jax.jit(jax.hessian(solve))(0.5), expected)


def test_of_a_maximum_its_aux_and_its_gradient():
    def solve(c):
        def gain(p):
            return c * p["x"] - jnp.exp(p["x"]), {"square": c * p["x"] ** 2, "count": 1}

        result = maximize(gain, {"x": 0}, has_aux=True, method="newton")
        return result.x["x"], result.fun, result.aux["square"], result.jac["x"]

    both_modes(solve, lambda c: (jnp.log(c), c * jnp.log(c) - c, c * jnp.log(c) ** 2, 0 * c), 3.0)


def test_at_active_bounds():
    def loss(x, c):
        return (x[0] - 5 * c) ** 2 + (x[1] - c * x[0] - x[2]) ** 2 + x[2] ** 2

    def solve(c, top, pin):
        bounds = [-9, -9, pin], [top, 9, pin]
        return minimize(loss, [0, 0, 0], (c,), bounds=bounds)[:2]

    def exact(c, top, pin):
        x = jnp.array([top, c * top + pin, pin])
        return x, loss(x, c)

    both_modes(solve, exact, 0.8, 2.0, 0.5)


def test_through_a_lasso():
    def smooth(w, y):
        return ridge(w, ROWS, y, 0) / 2

    def solve(y, alpha):
        return minimize(smooth, np.zeros(3), (y,), prox=prox.l1(alpha))[:2]

    alpha = np.sort(abs(ROWS.T @ Y))[:2].mean()
    signs = np.sign(solve(Y, alpha)[0])
    kept = ROWS[:, signs != 0]
    assert 0 < kept.shape[1] < 3

    def exact(y, alpha):
        w = jnp.linalg.solve(kept.T @ kept, kept.T @ y - alpha * signs[signs != 0])
        return jnp.zeros(3).at[signs != 0].set(w), smooth(
            jnp.zeros(3).at[signs != 0].set(w), y
        ) + alpha * abs(w).sum()

    both_modes(solve, exact, Y, alpha)


@pytest.mark.parametrize("name", ["ball", "simplex", "groups"])
def test_through_other_proximal_steps(name):
    def step(x, size):
        if name == "groups":
            return jnp.append(x[:2] * (1 - size / jnp.linalg.norm(x[:2])), 0)
        if name == "ball":
            return size * x / jnp.linalg.norm(x)
        return jnp.append(x[:2] + (size - x[:2].sum()) / 2, 0)

    def solve(centre, size):
        penalty = {
            "ball": lambda x: optax.projections.projection_l2_ball(x, size),
            "simplex": lambda x: optax.projections.projection_simplex(x, size),
            "groups": prox.group_lasso(size, [0, 0, 1]),
        }
        return minimize(lambda x: jnp.sum((x - centre) ** 2) / 2, [1, 1, 1], prox=penalty[name]).x

    both_modes(solve, step, np.array([2.0, 1.5, 0.3]), 1.2)


def test_of_a_least_squares_fit():
    def solve(y, alpha):
        fit = jaxgd.least_squares(lambda w: (ROWS @ w - y, alpha**0.5 * w), np.zeros(3))
        return fit.x, 2 * fit.fun, fit.residuals[:20]

    def exact(y, alpha):
        w, cost = ridge_exactly(ROWS, y, alpha)
        return w, cost, ROWS @ w - y

    both_modes(solve, exact, Y, 0.5)


def test_float32_with_columns_of_very_different_scales():
    rows = ROWS * [1, 30, 1000]
    with jax.enable_x64(False):
        jacobian = jax.jit(jax.jacrev(lambda y: minimize(ridge, np.zeros(3), (rows, y, 0)).x))(Y)
    assert_close(np.asarray(jacobian) * [[1], [30], [1000]], np.linalg.pinv(ROWS), 1e-5)


def test_with_many_parameters():
    weights = np.logspace(0, 3, 3000)

    def solve(c):
        return minimize(
            lambda x: weights @ x**2 / 2 + x.sum() ** 2 / 2 - c * x.sum(), 0 * weights
        ).x

    total = np.sum(1 / weights)
    assert_close(jax.jit(jax.jacfwd(solve))(2.0), 1 / weights / (1 + total), 1e-10)


def test_the_users_own_reverse_rule():
    @jax.custom_vjp
    def exp(x):
        return jax.lax.stop_gradient(jnp.exp(x))

    exp.defvjp(lambda x: (exp(x),) * 2, lambda value, cotangent: (value * cotangent,))

    def solve(c):
        return minimize(lambda x: exp(x) - c * x, 0.0, method="newton")[:2]

    both_modes(solve, lambda c: (jnp.log(c), c - c * jnp.log(c)), 3.0)


def test_a_failed_run_has_nan_derivatives_and_spares_other_lanes():
    def solve(c):
        return minimize(lambda x: c * x**2 + x, 0.0)[:2]

    for mode in (jax.jacfwd, jax.jacrev):
        d_x, d_fun = jax.jit(jax.vmap(mode(solve)))(jnp.array([2.0, -1.0]))
        assert_close((d_x, d_fun), (np.array([1 / 8, np.nan]), np.array([1 / 16, np.nan])))


def test_the_start_and_the_rate_matter_only_to_a_failed_run():
    @jax.jit
    def slopes(maxiter):
        def solve(x0, rate):
            return minimize(jnp.square, x0, method="gd", learning_rate=rate, maxiter=maxiter).x

        return jax.grad(solve, (0, 1))(1.0, 0.1)

    assert slopes(1000) == (0, 0)
    assert np.isnan(slopes(3)).all()


@pytest.mark.parametrize(
    "loss", [lambda x, c: (x - c) ** 2 * -1, lambda x, c: x**4 + c * x], ids=["maximum", "flat"]
)
def test_a_stationary_point_without_curvature_to_hold_it(loss):
    assert np.isnan(jax.jit(jax.grad(lambda c: minimize(loss, 0.0, (c,)).x))(0.0))


def test_what_has_no_derivative():
    def solve(c, **options):
        return minimize(lambda x: (x - c) ** 2, 0.0, maxiter=50, **options)

    assert np.isnan(jax.grad(lambda c: solve(c, history=True).history.fun[0])(1.0))
    with pytest.raises(TypeError, match="never differentiates"):
        jax.grad(lambda c: solve(c, method="pattern").x)(1.0)


@pytest.mark.usefixtures("on_cpu")
def test_costs():
    def compiled(transform, maxiter):
        def solve(c):
            return minimize(lambda x: jnp.cosh(x - c).sum(), 0 * c, maxiter=maxiter).x.sum()

        return jax.jit(transform(solve)).lower(np.ones(5000))

    short, long = (compiled(jax.grad, n).compile().memory_analysis() for n in (10, 10**8))
    assert short.temp_size_in_bytes == long.temp_size_in_bytes
    loops = [compiled(t, 10).as_text().count("stablehlo.while") for t in (lambda f: f, jax.grad)]
    assert loops[0] == 2 < loops[1]


def test_a_solve_inside_a_loss():
    def outer(c):
        return (minimize(lambda x: jnp.exp(x) - c * x, 0.0).x - 1) ** 2

    result = minimize(outer, 1.0)
    assert result.success
    assert result.x == pytest.approx(np.e)


@pytest.mark.parametrize("x64", [False, True])
def test_on_a_kink(x64):
    with jax.enable_x64(x64):
        solve = jax.jit(lambda c: minimize(lambda x: abs(x - c) + 0.1 * x * x, 0.3))
        assert solve(2.0).success
        assert np.isnan(jax.jit(jax.jacfwd(lambda c: solve(c)[:2]))(2.0)).all()


def test_through_prox_without_jit_nothing_is_compiled_twice(compilations):
    slope = jax.grad(lambda a: minimize(lambda x: (x - 5) ** 2, 0.0, prox=prox.l1(a)).x)
    assert slope(1.0) == pytest.approx(-0.5)
    with compilations() as seen:
        assert slope(20.0) == 0
    assert not seen
