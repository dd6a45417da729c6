"""What a fit notes after each step: its curves, and the point that did best on validation rows."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxgd.descent.method import Point
from jaxgd.descent.vectors import scalar, select
from jaxgd.linear.preparation import Setup
from jaxgd.linear.problem import Problem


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
    problem: Problem, setup: Setup, record: Record, point: Point, nit: Array, counts: Array
) -> tuple[Record, Any]:
    """Note x as step `nit`, if it `counts`. Also says whether it is time to stop early."""

    def write(curve: Array | None, value: Any) -> Array | None:
        if curve is None:
            return None
        place = jnp.minimum(nit, len(curve) - 1)
        return curve.at[place].set(select(counts, value, curve[place]))

    x, fun, best, loss = point.x, point.fun, record.best, None
    has_peaked = scalar(False, bool)
    if best is not None and problem.validation is not None:
        loss = problem.objective(setup.frame).mean_loss(x, problem.validation)
        counts_here = counts & ((nit > 0) | ~problem.is_warm)  # that was another objective's answer
        best = select(counts_here & (loss < best.loss), Best(loss, x, fun, nit), best)
        has_peaked = (nit - best.nit >= problem.patience) & (best.loss < np.inf)
    return Record((write(record.curves[0], fun), write(record.curves[1], loss)), best), has_peaked


def best_of(record: Record, last: Point) -> tuple[Array, Array]:
    """The x to return, and the objective there."""
    if (best := record.best) is None:
        return last.x, last.fun
    return select(best.loss < np.inf, (best.x, best.fun), (last.x, last.fun))
