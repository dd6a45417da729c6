"""Made-up tables. They are drawn on the device: a host takes seconds for each gigabyte."""

import math
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from benchmarks.boosting.synthetic import signal_of
from benchmarks.gpu.peers import loops
from benchmarks.linear.data import chain

MANY, FEWER, FEW = 10**7, 10**6, 20_000  # rows: on the device, from NumPy, and in a trial
ROWS_FROM = {"the device": MANY, "NumPy": FEWER}
ROW_LOSSES = {"squared_error": optax.l2_loss, "log_loss": optax.sigmoid_binary_cross_entropy}
COLUMNS = 100


class Table(NamedTuple):
    """A linear problem. Its parameters are one vector, with the intercept last."""

    loss: str
    on_device: tuple[Any, Any]  # X and y
    on_host: tuple[Any, Any]
    mean_loss: Callable  # (x, X, y) -> scalar
    least: float = 0.0

    @property
    def start(self):
        return np.zeros(COLUMNS + 1, np.float32)

    @property
    def size(self):
        return size_of(self.on_host[0])

    def loss_at(self, x):
        """`x` may also be jaxgd's pair of coefficients and intercept."""
        x = np.append(*x) if isinstance(x, tuple) else x
        return float(self.mean_loss(np.asarray(x, np.float32), *self.on_device))

    def excess(self, x):
        return self.loss_at(x) / self.least - 1


def size_of(X):
    return f"{X.shape[0]:,} × {X.shape[1]}"


def linear(rows, loss):
    return _linear_tables(rows)(loss)


@lru_cache(1)  # neighbouring jobs share X, whose copy to the host takes seconds
def _linear_tables(rows):
    X, targets = _linear_draw(rows)
    on_host = np.array(X.copy())  # or JAX would keep it, and hide a fit's own trip to the host

    @lru_cache
    def table(loss):
        y = targets[loss]
        mean_loss = jax.jit(lambda x, X, y: ROW_LOSSES[loss](X @ x[:-1] + x[-1], y).mean())
        unsolved = Table(loss, (X, y), (on_host, np.array(y)), mean_loss)
        best = loops.newton(np, loss, loops.SAMPLE, 8, *unsolved.on_host)
        return unsolved._replace(least=unsolved.loss_at(best))

    return table


@partial(jax.jit, static_argnums=0)
def _linear_draw(rows):
    """Correlated columns, and about as much noise as signal."""
    keys, count = jax.random.split(jax.random.key(0), 3), math.gcd(rows, 100)

    def block(key):  # so that the uncorrelated draws need no second table
        return jax.random.normal(key, (rows // count, COLUMNS)) @ chain(COLUMNS)

    X = jax.lax.map(block, jax.random.split(keys[0], count)).reshape(rows, COLUMNS)
    scores = X @ np.float32(np.random.default_rng(0).normal(size=COLUMNS) / COLUMNS**0.5) + 0.5
    return X, {
        "squared_error": scores + jax.random.normal(keys[1], (rows,)),
        "log_loss": jnp.float32(scores > jax.random.logistic(keys[2], (rows,))),
    }


@partial(jax.jit, static_argnums=(0, 1))
def nonlinear(rows, test_rows):
    """X and labels to fit, and to test on: the signal of the CPU's boosting benchmarks."""
    keys = jax.random.split(jax.random.key(0))
    X = jax.random.normal(keys[0], (rows + test_rows, 28))
    risk = 1.5 * signal_of(X, np.random.default_rng(0))
    y = jnp.int32(risk > jax.random.logistic(keys[1], risk.shape))
    return (X[:rows], y[:rows]), (X[rows:], y[rows:])
