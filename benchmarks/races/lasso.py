"""Time to the same coefficients under an L1 penalty."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from sklearn.linear_model import Lasso

import jaxgd
from benchmarks import peers, race

ERROR = 1e-6  # in any coefficient


def regression(rows, columns, correlation=0.0):
    """Columns that share one factor, and 20 coefficients that are not zero."""
    random = np.random.default_rng(0)
    own, shared = random.normal(size=(rows, columns)), random.normal(size=(rows, 1))
    features = (1 - correlation) ** 0.5 * own + correlation**0.5 * shared
    return features, features[:, :20] @ random.normal(size=20) + random.normal(size=rows)


PROBLEMS = {
    "tall, 5000 rows": lambda: regression(5000, 100),
    "wide, 200 rows": lambda: regression(200, 2000),
    "correlated, 500 rows": lambda: regression(500, 200, correlation=0.5),
}


def loss(w, features, y):
    return jnp.mean((features @ w - y) ** 2) / 2


def run(problem, pace):
    features, y = problem
    rows, columns = features.shape
    alpha = 0.05 * np.abs(y @ features).max() / rows  # a twentieth of what zeroes them all
    by_columns = np.asfortranarray(features)

    def coordinate_descent(tol, gram=False):
        model = Lasso(alpha, fit_intercept=False, precompute=gram, copy_X=False, tol=tol)
        return model.set_params(max_iter=100_000).fit(by_columns, y).coef_

    exact = coordinate_descent(1e-13)

    def error(w):
        return abs(w - exact).max()

    def with_jaxgd(x0, data, **options):
        return error(jaxgd.minimize(loss, x0, data, prox=jaxgd.prox.l1(alpha), **options).x)

    def with_jaxopt(settings, x0, data):
        prox = peers.jaxopt.prox.prox_lasso
        solver = peers.jaxopt.ProximalGradient(loss, prox, unroll=False, **settings)
        args = alpha, *data
        return peers.jaxopt_solve(solver, ERROR, x0, args, value=lambda c: error(c.params)).fun

    def with_sklearn(gram):
        # Its tolerance also drives its screening of columns, so a step here tightens that.
        return race.Stepped(lambda k: lambda: error(coordinate_descent(0.5 ** int(k), gram)))

    operands = jax.device_put((np.zeros(columns), problem))
    runs = race.ours(with_jaxgd, *operands)
    safe_step = rows / np.linalg.norm(features, 2) ** 2  # a gift: finding it is not timed
    for method, acceleration in {"FISTA": True, "ISTA": False}.items():
        for rule, stepsize in {"line search": 0.0, "fixed step": safe_step}.items():
            solve = partial(with_jaxopt, {"acceleration": acceleration, "stepsize": stepsize})
            runs[f"jaxopt {method}, {rule}"] = race.jitted(solve, *operands)
    runs["scikit-learn"] = with_sklearn(gram=False)
    if rows > columns:
        runs["scikit-learn, Gram"] = with_sklearn(gram=True)
    return {"size": columns} | race.race(runs, ERROR, pace)
