"""Time to the same digits in every parameter, for one fit and for many."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.optimize

import jaxgd
from benchmarks import nist, peers, problems, race
from benchmarks.lazy import Module

lineax = Module("lineax")

ERROR = 1e-6  # relative, in any parameter
SAMPLE = 50  # of many fits, those that SciPy is timed on
SCIPY = {
    "SciPy lm": {"method": "lm", "x_scale": "jac"},
    "SciPy trf": {"method": "trf"},
    "SciPy trf, scaled": {"method": "trf", "x_scale": "jac"},
}
OPTIMISTIX = {
    "optimistix": lambda: lineax.QR(),
    "optimistix Cholesky": lambda: lineax.Normal(lineax.Cholesky()),
}


class Fit(NamedTuple):
    """With many fits, each array has a leading axis."""

    residuals: Callable  # (b, x, y) -> (rows,)
    start: np.ndarray
    data: tuple[np.ndarray, np.ndarray]
    solution: np.ndarray


def certified(name):
    """From the farther of NIST's two starts."""
    problem = nist.load(problems.data_folder(f"nist/nonlinear/{name}.dat"), name)
    return Fit(problem.residuals, problem.starts[0], problem.data, problem.certified)


def decays(rows, *lanes):
    """Noisy exponential decays to a floor."""

    def residuals(b, x, y):
        return b[0] * jnp.exp(-b[1] * x) + b[2] - y

    @partial(jnp.vectorize, signature="(n),(r),(r)->(n)")
    def gauss_newton(b, x, y):
        """From the true parameters, undamped steps find the solution without any entrant."""

        def step(_, b):
            jacobian = jax.jacfwd(residuals)(b, x, y)
            return b - jnp.linalg.solve(jacobian.T @ jacobian, residuals(b, x, y) @ jacobian)

        return jax.lax.fori_loop(0, 20, step, b)

    random = np.random.default_rng(0)
    truth = random.uniform([1, 0.5, 0.5], [5, 3, 2], (*lanes, 3))
    x = random.uniform(0, 4, (*lanes, rows))
    y = np.asarray(residuals(truth.T[..., None], x, random.normal(0, 0.05, x.shape)))
    return Fit(residuals, np.ones_like(truth), (x, y), np.asarray(gauss_newton(truth, x, y)))


# NIST rates two of these as of lower difficulty, two as average and two as higher.
NIST = "Misra1a", "Gauss1", "Hahn1", "Kirby2", "MGH09", "Thurber"
SINGLE = {name: partial(certified, name) for name in NIST}
SINGLE["decay, 100,000 rows"] = lambda: decays(100_000)
MANY = {"100 decays": lambda: decays(50, 100), "10,000 decays": lambda: decays(50, 10_000)}


def error(b, solution):
    return abs(b / solution - 1).max()


def with_jaxgd(residuals, start, data, solution, **options):
    return error(jaxgd.least_squares(residuals, start, data, **options).x, solution)


def with_optimistix(linear_solver, residuals, start, data, solution, allowed=ERROR):
    solver = peers.optimistix_solver(
        peers.optimistix.LevenbergMarquardt,
        lambda b, _: error(b, solution) <= allowed,
        linear_solver=linear_solver(),
    )
    end = peers.optimistix.least_squares(
        lambda b, data: residuals(b, *data), solver, start, data, max_steps=1000, throw=False
    )
    return error(end.value, solution)


def optimistix_peers(residuals):
    return {name: partial(with_optimistix, way, residuals) for name, way in OPTIMISTIX.items()}


def scipy_peers(residuals):
    """Functions of `(evaluations, start, data, solution)`: MINPACK cannot be told a target."""
    values, jacobian = jax.jit(residuals), jax.jit(jax.jacfwd(residuals))
    untested = dict.fromkeys(("ftol", "xtol", "gtol"), np.finfo(float).eps)

    def solve(settings, evaluations, start, data, solution):
        end = scipy.optimize.least_squares(
            lambda b: np.asarray(values(b, *data)),
            start,
            lambda b: np.array(jacobian(b, *data)),
            max_nfev=evaluations,
            **settings | untested,
        )
        return error(end.x, solution)

    return {name: partial(solve, settings) for name, settings in SCIPY.items()}


def single(fit, pace):
    operands = _, data, _ = jax.device_put(fit[1:])
    runs = race.ours(partial(with_jaxgd, fit.residuals), *operands)
    for name, solve in optimistix_peers(fit.residuals).items():
        runs[name] = race.jitted(solve, *operands)
    for name, solve in scipy_peers(fit.residuals).items():
        runs[name] = race.uncompiled(solve, fit.start, data, fit.solution)
    return {"size": fit.start.size} | race.race(runs, ERROR, pace)


def many(fit, pace):
    lanes, size = fit.start.shape
    operands = jax.device_put(fit[1:])
    solve = partial(with_jaxgd, fit.residuals)
    runs = race.ours(solve, *operands, at_least=np.ones(lanes), batched=True)
    for name, solve in race.batchings(optimistix_peers(fit.residuals)).items():
        runs[name] = race.jitted(solve, *operands)

    x, y = fit.data
    sample = [(fit.start[i], jax.device_put((x[i], y[i])), fit.solution[i]) for i in range(SAMPLE)]
    with_scipy = scipy_peers(fit.residuals)["SciPy lm"]  # trf is several times slower at this size

    def loop(evaluations):
        return np.array([with_scipy(k, *lane) for k, lane in zip(evaluations, sample, strict=True)])

    name = f"SciPy lm, scaled up from {SAMPLE} fits"
    runs[name] = race.uncompiled(loop, at_least=np.ones(SAMPLE))
    times = race.race(runs, ERROR, pace)
    if sampled := times["warm"][name]:
        for kind in times.values():
            kind[name] += sampled * (lanes / SAMPLE - 1)
    return {"size": size} | times
