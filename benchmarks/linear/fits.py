"""Whole fits by jaxgd, NumPy and scikit-learn. Each maps a problem to `(coef, intercept)`."""

import warnings

import numpy as np
from sklearn.linear_model import LogisticRegression, Ridge, SGDClassifier, SGDRegressor

import jaxgd
from benchmarks.linear.problem import LOSSES

# liblinear, sag and saga are left out: on tall dense tables they take several times as long.
LOGISTIC_SOLVERS = "lbfgs", "newton-cg", "newton-cholesky"
_GATHERED = 2048  # rows fetched at once, which is faster than indexing each batch


def with_jaxgd(problem, **settings):
    estimator = jaxgd.LinearClassifier if problem.loss == "log_loss" else jaxgd.LinearRegressor
    return _fitted(estimator(problem.loss, random_state=0, **settings), problem)


def jaxgd_passes(problem, passes, batch_size=None, textbook=True):
    """So many full steps or epochs, at the rate of the NumPy loops or with none given."""
    return with_jaxgd(
        problem,
        solver="sgd" if batch_size else "batch",
        batch_size=batch_size,
        learning_rate=problem.rate(batch_size) if textbook else None,
        max_iter=passes,
        tol=0,
    )


def numpy_batch(problem, steps):
    X, y, mean = problem.X, problem.y, LOSSES[problem.loss].mean
    coef, intercept, rate = np.zeros(X.shape[1], X.dtype), 0.0, problem.rate() / len(X)
    for _ in range(steps):
        errors = mean(X @ coef + intercept) - y
        coef -= rate * (errors @ X)
        intercept -= rate * errors.sum()
    return coef, intercept


def numpy_gram(problem, steps):
    """The steps of `numpy_batch` under squared loss, without reading the rows again."""
    X, y, rate = problem.X, problem.y, problem.rate() / len(problem.X)
    sums = np.ones_like(y) @ X
    gram = np.block([[X.T @ X, sums[:, None]], [sums, X.dtype.type(len(X))]])
    moments = np.append(y @ X, y.sum())
    x = np.zeros_like(moments)
    for _ in range(steps):
        x -= rate * (gram @ x - moments)
    return x[:-1], x[-1]


def steps_per_epoch(problem, batch_size):
    return -(-len(problem.X) // batch_size)


def numpy_sgd(problem, steps, batch_size):
    """The steps may be part of an epoch, or many epochs."""
    mean, rate = LOSSES[problem.loss].mean, problem.rate(batch_size)
    coef, intercept = np.zeros(problem.X.shape[1], problem.X.dtype), 0.0
    for X, y in _shuffled(problem, steps, batch_size):
        if batch_size == 1:  # scalars cost far less than arrays of one row
            for row, target in zip(X, y, strict=True):
                change = rate * (mean(row.dot(coef) + intercept) - target)
                coef -= change * row
                intercept -= change
            continue
        for first in range(0, len(X), batch_size):
            batch, targets = X[first : first + batch_size], y[first : first + batch_size]
            changes = (mean(batch.dot(coef) + intercept) - targets) * (rate / len(batch))
            coef -= changes.dot(batch)
            intercept -= changes.sum()
    return coef, intercept


def _shuffled(problem, steps, batch_size):
    """The rows of so many steps, in chunks of whole batches."""
    random, size = np.random.default_rng(0), max(_GATHERED // batch_size, 1) * batch_size
    for taken in range(0, steps, steps_per_epoch(problem, batch_size)):
        order = random.permutation(len(problem.X))[: (steps - taken) * batch_size]
        for first in range(0, len(order), size):
            chosen = order[first : first + size]
            yield problem.X.take(chosen, axis=0), problem.y[chosen]


def sklearn_sgd(problem, **settings):
    estimator = SGDClassifier if problem.loss == "log_loss" else SGDRegressor
    return _quietly(estimator(problem.loss, random_state=0, **settings), problem)


def sklearn_passes(problem, passes, textbook=True):
    """So many epochs, at the rate of the NumPy loop or on scikit-learn's default schedule."""
    rate = {"learning_rate": "constant", "eta0": problem.rate(1)} if textbook else {}
    return sklearn_sgd(problem, penalty=None, max_iter=passes, tol=None, **rate)


def ridge(problem):
    # With no penalty at all, a constant or duplicate column spoils its solve.
    return _quietly(Ridge(alpha=1e-6), problem)


def logistic_regression(problem, solver, max_iter=1000, tol=0):
    return _quietly(
        LogisticRegression(C=np.inf, solver=solver, max_iter=max_iter, tol=tol), problem
    )


def _fitted(estimator, problem):
    estimator.fit(problem.X, problem.y)
    return estimator.coef_.ravel(), np.ravel(estimator.intercept_)[0]


def _quietly(estimator, problem):
    """A peer that is stopped early warns of it. Its loss says as much."""
    with warnings.catch_warnings(action="ignore"):
        return _fitted(estimator, problem)
