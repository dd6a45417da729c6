"""Made-up tables, with their test rows."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from sklearn.datasets import make_friedman1

from benchmarks.boosting.task import Task

RARE = 0.001  # the share of the rare class


class Synthetic(NamedTuple):
    make: Callable  # (rows, columns, generator) -> the loss, X and y
    rows: int = 1_000_000
    columns: int = 28
    test_rows: int = 200_000
    dtype: str = "float32"
    is_sorted: bool = False  # by the target

    def load(self):
        return _load(self)


@lru_cache(2)
def _load(source):
    rows = source.rows
    loss, X, y = source.make(rows + source.test_rows, source.columns, np.random.default_rng(0))
    X = X.astype(source.dtype, copy=False)
    y = y.astype(np.int32 if loss == "log_loss" else source.dtype)
    train = np.argsort(y[:rows]) if source.is_sorted else slice(rows)
    return Task(loss, X[train], y[train], X[rows:], y[rows:])


def signal_of(X, random):
    """A function of X with variance 1, of which about a third needs interactions."""
    xp, columns = X.__array_namespace__(), X.shape[1]
    a, b, c, d, e, f, g, h = X[:, :8].T
    slopes = random.normal(size=columns) / np.sqrt(1 + np.arange(columns))
    signal = X @ np.float32(slopes / np.linalg.norm(slopes))
    signal += xp.sin(2 * a) + abs(b) + 0.4 * c**2 + (d > 0.5)
    signal += 0.7 * a * e + xp.tanh(f) * (g > 0) + 0.7 * xp.sin(c * h)
    return (signal - signal.mean()) / signal.std()


def _signal(rows, columns, random):
    X = random.standard_normal((rows, columns), np.float32)
    X[:, 1::2] = 0.8 * X[:, 1::2] + 0.6 * X[:, :-1:2]  # correlated in pairs
    return X, signal_of(X, random)


def regression(rows, columns, random):
    """As much noise as signal."""
    X, signal = _signal(rows, columns, random)
    return "squared_error", X, signal + random.normal(size=rows)


def classification(rows, columns, random):
    X, signal = _signal(rows, columns, random)
    return "log_loss", X, 1.5 * signal > random.logistic(size=rows)


def low_noise(rows, columns, random):
    """Friedman's first problem. Noise is 4% of its variance, so a worse split shows."""
    seed = random.integers(2**31)
    return "squared_error", *make_friedman1(rows, columns, noise=1.0, random_state=seed)


def outliers(rows, columns, random):
    X, signal = _signal(rows, columns, random)
    return "pseudo_huber", X, signal + 0.5 * random.standard_t(2, rows)


def rare_class(rows, columns, random):
    X, signal = _signal(rows, columns, random)
    risk = 1.5 * signal + random.logistic(size=rows)
    return "log_loss", X, risk > np.quantile(risk, 1 - RARE)


def heavy_tails(rows, columns, random):
    """Lognormal or so, like prices or claims: a few rows hold much of the squared error."""
    X, signal = _signal(rows, columns, random)
    return "squared_error", X, np.exp(0.8 * signal + 0.6 * random.normal(size=rows))
