"""Textbook descent on a logistic loss: the same steps at the same rate, on all rows or batches."""

from functools import partial
from itertools import repeat

import jax
import numpy as np
import optax

import jaxgd
from benchmarks.gpu import arrays, data, records
from benchmarks.gpu.peers import lbfgs, loops

RATE = 0.1  # the curvature is below 5
STEPS, HOST_STEPS = 100, 5
BATCH_SIZE = 4000  # which divides the rows
TOGETHER = 64  # batches that a peer on the device fetches at once


def logistic_table(quick):
    return data.linear(data.FEW if quick else data.MANY, "log_loss")


def with_jaxgd(table, passes, **settings):
    settings |= {"loss": table.loss, "n_classes": 2, "learning_rate": RATE, "tol": 0}
    return jaxgd.linear.fit(*arrays.unread(*table.on_device), max_iter=passes, **settings)


def batch(quick):
    table = logistic_table(quick)
    work = f"batch descent, {STEPS} steps, {table.size}"
    entrants = {
        "jaxgd": lambda: lambda: with_jaxgd(table, STEPS).model,
        "optax": partial(_with_optax, table, None, STEPS),
        **_eager(table, table.on_device, lambda X, y: repeat((X, y), STEPS)),
    }
    yield from records.contest(work, entrants, table.loss_at)

    on_host = _loop(table, np, table.on_host, lambda X, y: repeat((X, y), HOST_STEPS))
    record = records.measure(work, "NumPy", lambda: on_host)
    times = {call: record[call] * STEPS / HOST_STEPS for call in record.keys() & {"first", "warm"}}
    yield record | times | {"scaled": f"scaled up from {HOST_STEPS} steps"}


def epoch(quick):
    """The peers are handed their shuffled order, untimed. jaxgd shuffles for itself."""
    table, size = logistic_table(quick), 250 if quick else BATCH_SIZE
    order = np.random.default_rng(0).permutation(len(table.on_host[0])).reshape(-1, size)
    on_device = jax.device_put(order)
    entrants = {
        "jaxgd": lambda: lambda: with_jaxgd(table, 1, batch_size=size).model,
        "optax": partial(_with_optax, table, on_device),
        **_eager(table, (*table.on_device, on_device), partial(loops.shuffled, together=TOGETHER)),
        "NumPy": lambda: _loop(
            table, np, (*table.on_host, order), partial(loops.shuffled, together=1)
        ),
    }
    work = f"SGD, an epoch in batches of {size:,}, {table.size}"
    return records.contest(work, entrants, table.loss_at)


def _with_optax(table, order, steps=None):
    optimizer = optax.sgd(RATE)

    def solve(x, order, X, y):
        def step(carry, rows):
            (x, state), batch = carry, (X, y) if rows is None else (X[rows], y[rows])
            updates, state = optimizer.update(jax.grad(table.mean_loss)(x, *batch), state)
            return (x + updates, state), None

        return jax.lax.scan(step, (x, optimizer.init(x)), order, steps)[0][0]

    return lbfgs.in_full(solve, table.start, order, *table.on_device)


def _eager(table, operands, batches):
    """The peers that loop in Python over `batches(*operands)`."""

    def with_pytorch():
        descend, shared = lbfgs.pytorch.descend, lbfgs.pytorch.shared(operands)
        return lambda: descend(table.loss, RATE, data.COLUMNS, batches(*shared))

    return {
        "PyTorch SGD": with_pytorch,
        "CuPy": lambda: _loop(table, arrays.cupy(), operands, batches),
    }


def _loop(table, xp, operands, batches):
    shared = arrays.shared(xp, operands)
    return lambda: loops.descend(xp, table.loss, RATE, data.COLUMNS, batches(*shared))
