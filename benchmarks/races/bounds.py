"""Time to the same loss within a box."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import scipy.optimize

from benchmarks import box, peers, race
from benchmarks.races.minimize import final_loss

PROBLEMS = {name: partial(box.PROBLEMS.get, name) for name in box.PROBLEMS}


def run(problem, pace):
    loss, start = problem.loss, np.clip(problem.start, problem.lower, problem.upper)
    x0, bounds = jax.device_put((start, (problem.lower, problem.upper)))
    function = peers.gradient_for_scipy(loss, ())
    scipy_bounds = scipy.optimize.Bounds(problem.lower, problem.upper)

    # Of several minima, SciPy's counts. A published value stands in if SciPy stalls short of it.
    end = peers.scipy_solve(function, -np.inf, start, bounds=scipy_bounds).fun
    least = min(problem.minima, key=lambda minimum: abs(minimum - end), default=end)
    target = float(race.target_between(function(start)[0], least))

    def with_jaxgd(x0, bounds, **options):
        return final_loss(loss, x0, (), bounds=bounds, **options)

    def with_jaxopt(target, x0, bounds):
        solver = peers.jaxopt.LBFGSB(loss, unroll=False)
        return peers.jaxopt_solve(solver, target, x0, (bounds,)).fun

    runs = race.ours(with_jaxgd, x0, bounds)
    runs["SciPy"] = peers.scipy_entrant(function, target, start, bounds=scipy_bounds)
    runs["jaxopt"] = race.jitted(with_jaxopt, jnp.array(target), x0, bounds)
    return {"size": x0.size} | race.race(runs, target, pace)
