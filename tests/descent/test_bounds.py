"""Bounds, against SciPy's L-BFGS-B and the conditions of optimality."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import pytest
import scipy.optimize
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxgd
from benchmarks.box import PROBLEMS
from jaxgd import Status, maximize, minimize

pytestmark = pytest.mark.usefixtures("float64")

CENTRE = np.array([-2, 0.5, 3])


def bowl(x):
    return jnp.sum((x - CENTRE) ** 2)


def by_scipy(problem, start):
    function = jax.jit(jax.value_and_grad(problem.loss))
    bounds = scipy.optimize.Bounds(problem.lower, problem.upper)
    options = {"ftol": 1e-15, "gtol": 1e-10}
    return scipy.optimize.minimize(function, start, jac=True, bounds=bounds, options=options).fun


@pytest.mark.parametrize("name", PROBLEMS)
def test_standard_problems(name):
    problem = PROBLEMS[name]
    result = minimize(problem.loss, problem.start, bounds=(problem.lower, problem.upper))
    assert result.success
    assert ((problem.lower <= result.x) & (result.x <= problem.upper)).all()
    # From this start the two reach different local minima; SciPy finds no way on from ours.
    start = np.asarray(result.x) if name == "boxed_wood" else problem.start
    least = by_scipy(problem, start)
    assert result.fun <= least + 1e-10 * max(abs(least), 1)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"method": "gd"},
        {"method": "newton"},
        {"method": "pattern"},
        {"method": optax.adam(0.1)},
        {"method": optax.lbfgs()},
        {"prox": jaxgd.prox.l1(1e-9)},
    ],
    ids=["lbfgs", "gd", "newton", "pattern", "adam", "optax lbfgs", "prox"],
)
def test_the_loss_sees_nothing_outside(options):
    lower, upper, seen = np.array([-1, -np.inf, 0, 2]), np.array([1, 1, 1, 2]), []

    def loss(x):
        jax.debug.callback(lambda x: seen.append(np.array(x)), x)
        return bowl(x[:3]) + (x[1] - x[0] + x[3]) ** 2 / 10

    result = minimize(loss, [5, -5, 0.5, 0], bounds=(lower, upper), **options)
    jax.effects_barrier()
    assert result.success
    assert [result.x[0], *result.x[2:]] == [-1, 1, 2]
    assert result.x[1] == pytest.approx(2 / 11, abs=1e-5)
    assert seen[0].tolist() == [1, -5, 0.5, 2]
    assert ((lower <= seen) & (seen <= upper)).all()


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(st.integers(0, 2**32), st.sampled_from(["lbfgs", "newton", "least squares"]))
def test_bounded_linear_regression(seed, method):
    random = np.random.default_rng(seed)
    rows, y = random.normal(size=(12, 6)) * 10 ** random.uniform(-1, 1, 6), random.normal(size=12)
    bounds = -random.exponential(0.2, 6), np.where(random.random(6) < 0.3, np.inf, 0.05)
    x0 = random.normal(size=6)
    if method == "least squares":
        result = jaxgd.least_squares(lambda x: rows @ x - y, x0, bounds=bounds)
    else:
        result = minimize(lambda x: jnp.sum((rows @ x - y) ** 2), x0, bounds=bounds, method=method)
    assert result.success
    exact = scipy.optimize.lsq_linear(rows, y, bounds, method="bvls", tol=1e-14).x
    np.testing.assert_allclose(result.x, exact, atol=1e-5)


def test_a_given_rate_takes_the_projected_step():
    result = minimize(
        bowl, [0, 0, 0], method="gd", learning_rate=0.1, bounds=(-1, 1), maxiter=5, history=True
    )
    x = np.zeros(3)
    for recorded in result.history.x:
        np.testing.assert_allclose(recorded, x, atol=1e-15)
        x = np.clip(x - 0.2 * (x - CENTRE), -1, 1)


def test_an_infinite_slope_against_a_bound():
    result = minimize(lambda x: jnp.sqrt(x[0]) + (x[1] - 1) ** 2, [1, 0], bounds=(0, None))
    assert result.success
    np.testing.assert_allclose(result.x, [0, 1], atol=1e-7)


def test_maximize_reports_the_gradient_that_presses_on_the_bound():
    result = maximize(lambda x: 3 * x, 0.0, bounds=(None, 2))
    assert (result.x, result.fun, result.jac, result.success) == (2, 6, 3, True)


@pytest.mark.parametrize(
    "bounds",
    [
        (-1, 1),
        [-1, 1],
        ([-1, None, None], (None, None, 1)),
        (pd.Series([-1, -1, -1]), jnp.ones(3, int)),
        np.array([[-1, -1, -1], [1, 1, 1]]),
        scipy.optimize.Bounds(-1, 1),
    ],
)
def test_ways_to_write_them(bounds):
    np.testing.assert_allclose(minimize(bowl, [0, 0, 0], bounds=bounds).x, [-1, 0.5, 1])


def test_bounds_for_branches_of_a_tree():
    def loss(p):
        return bowl(p["layer"]["w"]) + (p["layer"]["b"] + 1) ** 2 + (p["free"] + 1) ** 2

    x0 = {"layer": {"w": [1, 1, 1], "b": 1}, "free": 0}
    x = minimize(loss, x0, bounds=({"layer": 0, "free": None}, 2)).x
    np.testing.assert_allclose([*x["layer"]["w"], x["layer"]["b"], x["free"]], [0, 0.5, 2, 0, -1])


@pytest.mark.parametrize(
    ("size", "bounds", "reason"),
    [
        (3, ([0, 2, 0], 1), r"no value of x0\[1\]: the lower is 2 and the upper 1"),
        (3, (np.nan, 1), "no value of x0: the lower is nan"),
        (3, (np.inf, None), "no value"),
        (3, ([0, 0], 1), "shaped like x0"),
        (3, [(0, 1)] * 3, "SciPy's list of"),
        (2, [(0, 1), (0, 1)], "could be"),
        (2, ((0, 1), (2, 3)), "could be"),
        (2, np.array([[0, 1], [2, 3]]), "could be"),
    ],
)
def test_bad_bounds(size, bounds, reason):
    with pytest.raises(ValueError, match=reason):
        minimize(jnp.sum, np.zeros(size), bounds=bounds)


def test_traced_bounds_that_cross_are_a_status():
    result = jax.vmap(lambda low: minimize(bowl, [0, 0, 0], bounds=(low, 1)))(jnp.array([0, 2]))
    assert result.status.tolist() == [Status.CONVERGED, Status.INVALID_INPUT]


def test_pairs_for_a_tuple_of_parameters():
    with pytest.raises(ValueError, match="could be"):
        minimize(sum, (0.5, 2.5), bounds=[(0, 1), (2, 3)])
    assert minimize(sum, (0.5, 2.5), bounds=((0, 2), (1, 3))).x == (0, 2)
