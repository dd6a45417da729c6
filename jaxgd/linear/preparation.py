"""What a fit measures once, before its first step."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxgd.descent.vectors import select
from jaxgd.linear import frame, origin, whitening
from jaxgd.linear.data.features import Frame
from jaxgd.linear.objective import Objective, Parabola
from jaxgd.linear.origin import Origin
from jaxgd.linear.problem import Problem

_MOST_RIDGE = 1e24


class Setup(NamedTuple):
    frame: Frame | None
    origin: Origin
    basis: Array  # (columns + 1, columns + 1), or just its diagonal
    x0: Array
    parabola: Parabola | None


def prepare(problem: Problem) -> Setup:
    plan, table, columns = problem.plan, problem.table, None
    if plan.standardizes:
        # Textbook steps must see the exact means and deviations.
        stride = problem.stride if problem.rule is None else None
        columns = frame.measure(table, problem.has_intercept, stride)
        if problem.rule is None:  # or the L2 term's curvature could overflow
            most = _MOST_RIDGE**0.5 / problem.objective(None).l2 ** 0.5
            columns = columns._replace(gain=jnp.minimum(columns.gain, most))
        if plan.takes_care:  # the basis makes up the difference
            columns = frame.rounded(columns)
    goal = problem.objective(columns)
    began = origin.survey(table, problem.loss, problem.has_intercept)

    is_known = problem.loss.is_quadratic | (began.slope == 0)
    curvature = select(is_known, 1, began.slope / began.spread)
    if plan.whitens:
        basis = whitening.whiten(goal, curvature, problem.stride)
    else:
        basis = whitening.scale(goal, curvature)

    parabola = None
    if plan.uses_parabola:
        centre, ones = _constant(goal, began), jnp.ones_like(goal.ridge)
        parabola = Parabola(goal.evaluate(centre), goal.hessian(centre, ones, None, None))
    return Setup(columns, began, basis, first_x(problem, goal, began), parabola)


def first_x(problem: Problem, goal: Objective, began: Origin) -> Array:
    """Textbook steps begin at zero, and the others at a good constant."""
    cold = _constant(goal, began) if problem.rule is None else 0
    return select(problem.is_warm, goal.pinned(frame.into(goal.frame, problem.start)), cold)


def _constant(goal: Objective, began: Origin) -> Array:
    return jnp.zeros(goal.shape, began.score.dtype).at[-1].set(began.score).ravel()
