"""What a fit notes after each step: its curves, and the point that did best on validation rows."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxgd.descent.vectors import scalar, select
from jaxgd.linear import assembly
from jaxgd.linear.assembly import Problem, Setup


class Best(NamedTuple):
    loss: Array  # on the validation rows
    x: Array
    fun: Array
    nit: Array


class Record(NamedTuple):
    curves: tuple[Array | None, Array | None]  # training and validation
    best: Best | None


def start(problem: Problem, x0: Array) -> Record:
    rows, validates = problem.plan.curve_rows, problem.validation is not None
    curve = jnp.full(rows, np.nan, x0.dtype) if rows else None
    high = scalar(np.inf, x0.dtype)
    best = Best(high, x0, high, scalar(0, np.int32)) if validates else None
    return Record((curve, curve if validates else None), best)


def note(
    problem: Problem, setup: Setup, record: Record, x: Array, fun: Array, nit: Array, counts: Array
) -> tuple[Record, Any]:
    """Note x as step `nit`, if it `counts`. Also says whether it is time to stop early."""

    def write(curve: Array | None, value: Any) -> Array | None:
        if curve is None:
            return None
        place = jnp.minimum(nit, len(curve) - 1)
        return curve.at[place].set(select(counts, value, curve[place]))

    best, loss, has_peaked = record.best, None, np.False_
    if best is not None and problem.validation is not None:
        loss = assembly.objective(problem, setup.frame).mean_loss(x, problem.validation)
        best = select(counts & (loss < best.loss), Best(loss, x, fun, nit), best)
        has_peaked = (nit - best.nit >= problem.patience) & (best.loss < np.inf)
    return Record((write(record.curves[0], fun), write(record.curves[1], loss)), best), has_peaked


def outcome(record: Record, x: Array, fun: Array) -> tuple[Array, Array, Any]:
    if record.best is not None:
        x, fun = select(record.best.loss < np.inf, (record.best.x, record.best.fun), (x, fun))
    return x, fun, record.curves
