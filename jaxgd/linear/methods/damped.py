"""One damped Newton step, from a Hessian or just its diagonal.

The damping is `caution` times the gradient's length. That bounds the step where there is no
curvature, and vanishes at the minimum.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.linalg import cho_solve

from jaxgd.descent.method import Point
from jaxgd.descent.vectors import length, product, scalar, select
from jaxgd.linear.methods import lasso
from jaxgd.linear.objective import Objective
from jaxgd.linear.whitening import backward, forward


class Step(NamedTuple):
    change: Array  # of x
    hessian: Array  # damped
    predicted: Array  # the fall of the objective
    reach: Array  # its length, in the basis
    slope: Array  # what only the damping has balanced


def solve(objective: Objective, basis: Array, hessian: Array, point: Point, caution: Array) -> Step:
    """`hessian` is in the coordinates of `basis`, which is diagonal if there is an L1 term."""
    is_dense, limits = hessian.ndim == 2, np.finfo(hessian.dtype)
    gradient = steepest = backward(basis, point.gradient)
    if objective.l1 is not None:
        units = objective.for_each_score(basis)
        x, weights = point.x / units, objective.thresholds * units
        steepest = select(x == 0, lasso.shrink(gradient, weights), gradient + weights * jnp.sign(x))
    damping = caution * length(steepest)
    shift = damping + 16 * limits.eps * diagonal(hessian).max()
    shift = select(shift == 0, 1, shift)
    damped = hessian + shift * (jnp.eye(len(hessian), dtype=hessian.dtype) if is_dense else 1)

    if objective.l1 is None:
        u = (
            -cho_solve((jnp.linalg.cholesky(damped), True), gradient)
            if is_dense
            else -gradient / damped
        )
        change, penalty = forward(basis, u), scalar(0, u.dtype)
    else:
        if is_dense:
            u = lasso.solve(damped, gradient, x, weights)
        else:
            u = lasso.shrink(x - gradient / damped, weights / damped) - x
        change = select(u == -x, -point.x, u * units)
        growth = select(x * (x + u) > 0, jnp.sign(x) * u, abs(x + u) - abs(x))
        penalty = jnp.sum(weights * growth)
    bend = jnp.sum(u * (product(hessian, u) if is_dense else hessian * u))
    predicted, reach = -jnp.sum(gradient * u) - penalty - bend / 2, length(u)
    return Step(change, damped, predicted, reach, damping * reach)


def diagonal(hessian: Array) -> Array:
    return jnp.diag(hessian) if hessian.ndim == 2 else hessian
