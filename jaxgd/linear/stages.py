"""The runs of the descent loop that make up one fit. Each starts where the last ended.

A large table is first fitted on a sample of its blocks. A loss with kinks is fitted smoothed, and
then ten times less so, until the smoothing no longer matters.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxgd.descent.method import Point
from jaxgd.descent.result import Status
from jaxgd.descent.stopping import RUNNING
from jaxgd.descent.vectors import scalar, select
from jaxgd.linear.objective import Figures
from jaxgd.linear.preparation import Setup
from jaxgd.linear.problem import Problem

_NARROWING = 0.1
_WIDTH_IF_WARM, _WIDTH_FOR_A_SAMPLE = 0.03, 0.05  # times the origin's spread


class Stage(NamedTuple):
    x0: Array
    width: Any  # of the smoothing; None if there is never any
    stride: Any  # of the blocks that the objective reads; likewise
    maxiter: Array
    wider_x: Array  # where the last stage ended
    has_wider: Array  # whether that one differed by its width

    @property
    def is_sampled(self) -> Any:
        return np.False_ if self.stride is None else self.stride > 1


def first(problem: Problem, setup: Setup) -> Stage:
    width = stride = None
    if problem.plan.smooths:
        spread = setup.origin.spread
        width = setup.origin.needed(select(problem.is_warm, _WIDTH_IF_WARM * spread, spread))
    if problem.plan.starts_on_a_sample:
        stride = select(problem.is_warm, 1, problem.stride)
    return Stage(setup.x0, width, stride, problem.maxiter, setup.x0, scalar(False, bool))


def following(
    problem: Problem, setup: Setup, stage: Stage, point: Point, status: Array, nit: Array
) -> tuple[Stage, Array]:
    """The stage to run from `point`, and whether it is due."""
    origin, x, has_ended = setup.origin, point.x, status != RUNNING
    added, width, narrows = abs(Figures(*point.aux).added), stage.width, scalar(False, bool)
    if problem.plan.smooths:
        tol, eps = problem.kink_tol, np.finfo(x.dtype).eps
        # An outlier can make the loss so large that any smoothing looks small beside it.
        is_fine = (added <= tol * abs(point.fun)) & (width <= tol**0.5 * origin.spread)
        is_fine |= width <= 64 * eps * (origin.spread + abs(origin.score))
        is_fine = select(stage.is_sampled, width <= _WIDTH_FOR_A_SAMPLE * origin.spread, is_fine)
        narrows = has_ended & (status <= int(Status.PRECISION_LIMIT)) & ~is_fine
        width = select(narrows, origin.needed(_NARROWING * width), width)
    # While the same rows lie on the kinks, the minimum moves in proportion to the width.
    ahead = x + _NARROWING * (x - stage.wider_x)
    start = select(narrows & stage.has_wider, select(x * ahead > 0, ahead, 0), x)

    stride, is_due = stage.stride, narrows | (has_ended & stage.is_sampled)
    if problem.plan.starts_on_a_sample:
        stride = select(narrows, stride, 1)
        # A sample can mislead, as about a rare column. Then its answer is dropped.
        is_worse = ~(point.fun <= origin.fun + 0.01 * origin.stake)
        retreats = is_worse & ~stage.is_sampled & (nit == 0) & jnp.any(stage.x0 != setup.x0)
        start, is_due = select(retreats, setup.x0, start), is_due | retreats
    return Stage(start, width, stride, problem.maxiter - nit, x, narrows), is_due
