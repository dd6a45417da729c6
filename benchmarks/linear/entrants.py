"""Who runs in the batch-versus-SGD benchmark."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from benchmarks.linear import fits

_FIRST_ROWS = 1000  # of a NumPy loop, which unlike an estimator can stop within an epoch
_MOST_PASSES = 2**20


class Entrant(NamedTuple):
    method: str
    name: str
    fit: Callable  # (problem, count) -> model
    rows_per_count: float | None = None  # None where an iteration is not one pass over the rows
    first: int = 1
    last: int = _MOST_PASSES
    rate: float | None = None


def lineup(problem, batch_sizes):
    yield from _batch(problem)
    for size in sorted({min(size, len(problem.X)) for size in batch_sizes}, reverse=True):
        yield from _stochastic(problem, size)
    yield from _any_method(problem)


def _batch(problem):
    entrant = partial(Entrant, "batch", rows_per_count=len(problem.X), rate=problem.rate())
    yield entrant("jaxgd", fits.jaxgd_passes)
    yield entrant("jaxgd, no rate", partial(fits.jaxgd_passes, textbook=False), rate=None)
    yield entrant("NumPy", fits.numpy_batch)
    if problem.loss == "squared_error":
        yield entrant("NumPy, Gram", fits.numpy_gram)


def _stochastic(problem, size):
    method, rows = "single rows" if size == 1 else f"batches of {size}", len(problem.X)
    entrant = partial(Entrant, method, rows_per_count=rows, rate=problem.rate(size))
    ours = partial(fits.jaxgd_passes, batch_size=size)
    yield entrant("jaxgd", ours)
    yield entrant("jaxgd, no rate", partial(ours, textbook=False), rate=None)
    loop, steps = partial(fits.numpy_sgd, batch_size=size), fits.steps_per_epoch(problem, size)
    counts = {"first": max(_FIRST_ROWS // size, 1), "last": steps * _MOST_PASSES}
    yield entrant("NumPy", loop, rows_per_count=rows / steps, **counts)
    if size == 1:
        name = "SGDClassifier" if problem.loss == "log_loss" else "SGDRegressor"
        yield entrant(name, fits.sklearn_passes)
        yield entrant(f"{name}, no rate", partial(fits.sklearn_passes, textbook=False), rate=None)


def _any_method(problem):
    entrant = partial(Entrant, "any", last=1024)
    yield entrant("jaxgd, auto", lambda p, n: fits.with_jaxgd(p, solver="auto", max_iter=n, tol=0))
    if problem.loss == "squared_error":
        yield entrant("Ridge", lambda p, _: fits.ridge(p), last=1)
        return
    for solver in fits.LOGISTIC_SOLVERS:
        fit = partial(fits.logistic_regression, solver=solver)
        yield entrant(f"LogisticRegression, {solver}", lambda p, n, fit=fit: fit(p, max_iter=n))
