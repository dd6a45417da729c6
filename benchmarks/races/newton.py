"""Time to the same loss with second derivatives."""

from functools import partial

import jax
import numpy as np

from benchmarks import peers, problems, race
from benchmarks.races.minimize import final_loss

PROBLEMS = {
    name: problems.SINGLE[name]
    for name in ("Rosenbrock", "chained Rosenbrock", "logistic, spambase", "denoising, small")
}


def run(problem, pace):
    loss, x0, data = problem.on_device()

    def hessian_times(x, vector, *data):
        return jax.jvp(lambda x: jax.grad(loss)(x, *data), (x,), (vector,))[1]

    function = peers.gradient_for_scipy(loss, data)
    least = peers.scipy_solve(function, -np.inf, problem.start, steps=race.LONGEST).fun
    target = float(race.target_between(function(problem.start)[0], least))

    runs = race.ours(partial(final_loss, loss, method="newton"), x0, data)
    with_scipy = partial(peers.scipy_entrant, function, target, problem.start)
    iterative = "trust-ncg", "trust-krylov", "Newton-CG"
    product = peers.for_scipy(hessian_times, data)
    runs |= {f"SciPy {method}": with_scipy(method, hessp=product) for method in iterative}
    if x0.size <= peers.LARGEST_DENSE:
        hessian = peers.for_scipy(jax.hessian(loss), data)
        for method in (*iterative, "trust-exact"):
            runs[f"SciPy {method}, dense"] = with_scipy(method, hess=hessian)
    return {"size": x0.size} | race.race(runs, target, pace)
