"""Put together the coordinates, the method and the loop that a stage asks for."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxgd.descent import loop
from jaxgd.descent.constraints import Constraints
from jaxgd.descent.method import Method, Point
from jaxgd.descent.methods.lbfgs import LBFGS, memory_for
from jaxgd.descent.methods.line_search import LineSearch
from jaxgd.descent.methods.proximal import Accelerated
from jaxgd.descent.methods.steepest import Steepest
from jaxgd.descent.stopping import Limits
from jaxgd.descent.vectors import scalar, select
from jaxgd.linear import whitening
from jaxgd.linear.methods import lasso, textbook
from jaxgd.linear.methods.newton import Newton
from jaxgd.linear.methods.svrg import Svrg
from jaxgd.linear.preparation import Setup
from jaxgd.linear.problem import Problem
from jaxgd.linear.stages import Stage

_SAMPLE_STEPS, _SAMPLE_TOL = 20, 3e-4


class Coordinates(NamedTuple):
    """The loop's own, z."""

    start: Array
    to_x: Callable[[Array], Array]
    pull_back: Callable[[Array], Array]  # a gradient with respect to x


def coordinates(problem: Problem, setup: Setup, stage: Stage) -> Coordinates:
    """Methods that know no curvature get coordinates that are whitened, and of about size 1."""
    if problem.plan.is_self_judging or problem.rule is not None or not problem.plan.standardizes:
        return Coordinates(stage.x0, lambda z: z, lambda gradient: gradient)
    basis, goal = setup.basis * setup.origin.spread, problem.objective(setup.frame)
    z0 = shift = jnp.ones_like(stage.x0)
    anchor = stage.x0
    if problem.l1_ratio is not None:  # the penalty's kinks must stay at zero
        anchor, shift = select(goal.thresholds > 0, (0, 0), (anchor, shift))
        z0 = select(goal.thresholds > 0, stage.x0 / goal.for_each_score(basis), z0)

    def to_x(z: Array) -> Array:
        return anchor + whitening.forward(basis, z - shift)

    return Coordinates(z0, to_x, lambda gradient: whitening.backward(basis, gradient))


def begin(problem: Problem, setup: Setup, stage: Stage) -> loop.State:
    return descent(problem, setup, stage).start(coordinates(problem, setup, stage).start, 0)


def descent(problem: Problem, setup: Setup, stage: Stage) -> loop.Descent:
    plan, goal = problem.plan, problem.objective(setup.frame)
    _, to_x, pull_back = coordinates(problem, setup, stage)

    @jax.jit  # traced once, though the loop also asks for its shapes
    def evaluate(z: Array) -> Point:
        if setup.parabola is not None:
            return setup.parabola.evaluate(z)
        if not plan.tests:  # nothing reads the gradient, and zero needs no pass over the features
            return lax.cond(jnp.any(z != 0), goal.measure, goal.at_zero, z)
        options = {"judged": plan.is_self_judging, "with_care": plan.takes_care}
        point = goal.evaluate(to_x(z), stage.width, stage.stride, **options)
        return point._replace(x=z, jac=pull_back(point.jac))

    allowed = Constraints()
    if problem.l1_ratio is not None:
        weights = pull_back(goal.thresholds)
        allowed = allowed._replace(
            prox=lambda z, rate: lasso.shrink(z, rate * weights),
            penalty=lambda z: jnp.sum(weights * abs(z)),
        )

    tol = select(stage.is_sampled, jnp.maximum(problem.tol, _SAMPLE_TOL), problem.tol)
    maxiter = select(stage.is_sampled, _SAMPLE_STEPS, stage.maxiter)
    if plan.is_self_judging:
        method, tol = _self_judging(problem, setup, stage, tol, maxiter), 0 * tol
    else:
        # The loop's test is of x, and the objective's gap is about its square.
        method, tol = _first_order(problem, setup, allowed), tol**0.5
        if stage.width is not None:
            tol = select(tol > 0, jnp.maximum(tol, 0.01 * stage.width / setup.origin.spread), 0)
    limits = Limits(tol, scalar(0, problem.dtype), maxiter, problem.is_valid)
    return loop.Descent(evaluate, method, allowed, limits, problem.eps, plan.work)


def optimizer_state(problem: Problem, state: loop.State) -> Any:
    return (state.method.mover if problem.plan.is_self_judging else state.method)[1]


def _first_order(problem: Problem, setup: Setup, allowed: Constraints) -> Method:
    plan = problem.plan
    if problem.rule is not None:
        return textbook.Steps(problem.objective(setup.frame), problem.rule)
    if problem.l1_ratio is not None:
        return Accelerated(allowed, problem.eps, plan.standardizes)
    if plan.solver == "batch" and not plan.standardizes:
        return LineSearch(Steepest(), allowed, problem.eps)
    return LineSearch(LBFGS(memory_for(setup.x0.size, plan.work)), allowed, problem.eps)


def _self_judging(problem: Problem, setup: Setup, stage: Stage, tol: Array, most: Array) -> Method:
    plan, goal, width = problem.plan, problem.objective(setup.frame), stage.width
    mover: Any = None
    if problem.rule is not None:
        mover = textbook.Epochs(goal, problem.rule, problem.epoch(setup.frame))
        if not plan.tests:
            return textbook.Untested(mover, most)
        if problem.loss.can_be_smoothed:  # for the test alone
            width = setup.origin.needed(0.03 * setup.origin.spread)
    elif plan.solver == "sgd":
        mover = Svrg(goal, problem.epoch(setup.frame, stage.stride), width, plan.standardizes)
    strides = problem.stride, 1
    if stage.stride is not None:  # the fit to a sample is rough, and so may its Hessian be
        is_rough = stage.is_sampled & (not problem.loss.is_quadratic)
        strides = select(is_rough, 4 * problem.stride, problem.stride), stage.stride
    return Newton(
        goal, setup.origin, setup.basis, plan.has_hessian, width, strides, tol, most, mover
    )
