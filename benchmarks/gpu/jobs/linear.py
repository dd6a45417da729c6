"""Whole linear fits by the estimators: the time to the optimum."""

from functools import partial

import numpy as np

import jaxgd
from benchmarks import race
from benchmarks.gpu import arrays, data, records
from benchmarks.gpu.peers import lbfgs, loops

GAP = 1e-5  # the target: a loss so far above the least, as a share of it
STEPS, NEWTON_STEPS, EPOCHS = 200, 12, 50  # after which an entrant has missed
BATCH_SIZES = 256, 2048, 16_384
TITLES = {"squared_error": "least squares", "log_loss": "logistic"}


def goal(table):
    return table.least * (1 + GAP)


def to_the_optimum(quick, loss, source):
    table = data.linear(data.FEW if quick else data.ROWS_FROM[source], loss)
    given = table.on_host if source == "NumPy" else table.on_device

    def newton(xp, sample, operands):
        solve = partial(loops.newton, xp, loss, sample)
        return race.uncompiled(solve, *arrays.shared(xp, operands))._replace(at_most=NEWTON_STEPS)

    problem = goal(table), table.start, given, STEPS
    whole = "Gram" if loss == "squared_error" else "Newton"
    entrants = {
        "jaxgd": partial(_estimator, loss, given),
        **lbfgs.with_optax(table.mean_loss, *problem),
        **lbfgs.with_pytorch(loss, *problem),
        f"CuPy, {whole}": lambda: newton(arrays.cupy(), None, given),
        "CuPy, sampled Hessian": lambda: newton(arrays.cupy(), loops.SAMPLE, given),
        "NumPy, sampled Hessian": lambda: newton(np, loops.SAMPLE, table.on_host),
    }
    if loss == "squared_error":  # on a host, Newton's weighted copies of all rows take far longer
        entrants["NumPy, Gram"] = lambda: newton(np, None, table.on_host)
    work = f"linear, {TITLES[loss]}, {table.size} from {source}"
    return records.contest(work, entrants, table.excess, GAP)


def batch_sizes(quick):
    """Stochastic descent with no rate given, to its own test of optimality."""
    table = data.linear(data.FEW if quick else data.FEWER, "log_loss")
    work = f"solver='sgd' to its default tolerance, logistic, {table.size}"
    for size in BATCH_SIZES[:1] if quick else BATCH_SIZES:
        settings = {"solver": "sgd", "batch_size": size, "max_iter": EPOCHS}
        entrant = partial(_estimator, table.loss, table.on_device, **settings)
        yield records.measure(work, f"batches of {size:,}", entrant, table.excess)


def _estimator(loss, given, **settings):
    kind = jaxgd.LinearClassifier if loss == "log_loss" else jaxgd.LinearRegressor

    def fit():
        model = kind(random_state=0, **settings).fit(*arrays.unread(*given))
        return model.coef_, model.intercept_

    return fit
