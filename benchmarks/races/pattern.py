"""Time to the same loss without derivatives. Each loss takes NumPy or JAX, and falls to 0."""

from functools import partial

import jax.numpy as jnp
import numpy as np
import optimistix

from benchmarks import peers, race
from benchmarks.races.minimize import final_loss

TIMES = np.linspace(0, 4, 50)
DECAY = 3 * np.exp(-1.3 * TIMES) + 0.7


def rosenbrock(xp, x):
    return 100 * (x[1] - x[0] ** 2) ** 2 + (1 - x[0]) ** 2


def broyden_tridiagonal(xp, x):
    padded = xp.concatenate([np.zeros(1), x, np.zeros(1)])
    residuals = (3 - 2 * x) * x - padded[:-2] - 2 * padded[2:] + 1
    return residuals @ residuals


def absolute_errors(xp, b):
    """A fit with a kink for each point, which is where one does without derivatives."""
    return abs(b[0] * xp.exp(-b[1] * TIMES) + b[2] - DECAY).sum()


PROBLEMS = {
    "Rosenbrock": lambda: (rosenbrock, np.array([-1.2, 1])),
    "Broyden tridiagonal": lambda: (broyden_tridiagonal, np.full(10, -1.0)),
    "absolute errors": lambda: (absolute_errors, np.ones(3)),
}
OPTIMISTIX = {"Nelder-Mead": {}, "Nelder-Mead, wide simplex": {"rdelta": 0.5}}
SCIPY = {
    "Nelder-Mead": ("Nelder-Mead", {}),
    "adaptive Nelder-Mead": ("Nelder-Mead", {"adaptive": True}),
    "Powell": ("Powell", {}),
}


def run(problem, pace):
    formula, start = problem
    loss, in_numpy, x0 = partial(formula, jnp), partial(formula, np), jnp.asarray(start)
    target = race.target_between(in_numpy(start), 0)

    def done(_, state):
        return ~state.first_pass & (state.best[0] <= target)

    def with_optimistix(settings, x0):
        solver = peers.optimistix_solver(optimistix.NelderMead, done, **settings)
        # From one vector it builds a flat simplex, and stalls. From scalars it builds a whole one.
        end = optimistix.minimise(
            lambda x, _: loss(jnp.stack(x)), solver, list(x0), max_steps=race.LONGEST, throw=False
        )
        return end.state.best[0]

    runs = race.ours(partial(final_loss, loss, method="pattern"), x0, ())
    for name, settings in OPTIMISTIX.items():
        runs[f"optimistix {name}"] = race.jitted(partial(with_optimistix, settings), x0)
    for kind, function in {"NumPy": in_numpy, "jitted": peers.for_scipy(loss, ())}.items():
        for name, (method, options) in SCIPY.items():
            runs[f"SciPy {name}, {kind} loss"] = peers.scipy_entrant(
                function, target, start, method, race.LONGEST, jac=None, options=options
            )
    return {"size": x0.size} | race.race(runs, target, pace)
