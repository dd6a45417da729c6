"""Put together the objective, the coordinates and the method that a plan asks for."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxgd.descent import loop
from jaxgd.descent.constraints import Constraints
from jaxgd.descent.method import Method, Point
from jaxgd.descent.methods.lbfgs import LBFGS, memory_for
from jaxgd.descent.methods.line_search import LineSearch
from jaxgd.descent.methods.proximal import Accelerated
from jaxgd.descent.methods.steepest import Steepest
from jaxgd.descent.stopping import Limits
from jaxgd.descent.vectors import select
from jaxgd.linear import frame, origin, whitening
from jaxgd.linear.data.features import Frame
from jaxgd.linear.data.table import Table
from jaxgd.linear.methods import lasso, newton, textbook
from jaxgd.linear.methods.svrg import Svrg
from jaxgd.linear.model import Model
from jaxgd.linear.objective import Objective, Parabola
from jaxgd.linear.origin import Origin
from jaxgd.linear.plan import Plan
from jaxgd.losses.derivatives import RowLoss

_SAMPLE_STEPS, _SAMPLE_TOL = 20, 3e-4


class Problem(NamedTuple):
    plan: Plan
    table: Table
    weight: Array  # the sum of the user's weights
    validation: Table | None
    loss: RowLoss
    rule: textbook.Rule | None
    has_intercept: Array
    l2: Array
    l1: Array | None
    start: Model
    is_warm: Array  # otherwise `start` is ignored
    stride: Any  # of a sample large enough to show the curvature; None for a small table
    tol: Array
    kink_tol: Array  # the share of the objective that smoothing may add
    maxiter: Array
    patience: Array
    seed: Array | None
    is_valid: Array  # whether the traced inputs passed their checks


class Setup(NamedTuple):
    frame: Frame | None
    origin: Origin
    whitening: whitening.Whitening
    x0: Array
    parabola: Parabola | None


class Stage(NamedTuple):
    x0: Array
    width: Any  # of the smoothing
    stride: Any  # of the blocks that the objective reads
    maxiter: Array


def objective(problem: Problem, frame: Frame | None) -> Objective:
    return Objective(
        problem.table, problem.loss, frame, problem.has_intercept, problem.l2, problem.l1
    )


def prepare(problem: Problem) -> Setup:
    plan, table = problem.plan, problem.table
    # Textbook steps must see the exact means and deviations.
    stride = problem.stride if problem.rule is None else None
    columns = frame.measure(table, problem.has_intercept, stride) if plan.standardizes else None
    goal, began = (
        objective(problem, columns),
        origin.survey(table, problem.loss, problem.has_intercept),
    )
    curvature = (
        1 if problem.loss.is_quadratic else select(began.slope > 0, began.slope / began.spread, 1)
    )
    if plan.whitens:
        basis = whitening.whiten(goal, curvature, problem.stride)
    else:
        basis = whitening.scale(goal, curvature)

    constant = jnp.zeros(goal.shape, problem.l2.dtype).at[-1].set(began.score).ravel()
    cold = constant if problem.rule is None else 0 * constant
    x0 = select(problem.is_warm, goal.pinned(frame.into(columns, problem.start)), cold)
    parabola = None
    if plan.uses_parabola:
        ones = jnp.ones(goal.shape[0], x0.dtype)
        parabola = Parabola(goal.evaluate(constant), goal.hessian(constant, ones, None, None))
    return Setup(columns, began, basis, x0, parabola)


def first_stage(problem: Problem, setup: Setup) -> Stage:
    plan, width = problem.plan, None
    if plan.smooths:
        width = sharpened(
            setup.origin, setup.origin.spread * select(problem.is_warm, 0.03 + 0 * problem.tol, 1)
        )
    stride = select(problem.is_warm, 1, problem.stride) if plan.starts_on_a_sample else None
    return Stage(setup.x0, width, stride, problem.maxiter)


def sharpened(began: Origin, width: Array) -> Array:
    """`width`, or zero once the loss itself is about as smooth."""
    return select(width <= 5 * began.bluntness, 0, width)


def begin(problem: Problem, setup: Setup, stage: Stage) -> loop.State:
    return descent(problem, setup, stage).start(_coordinates(problem, setup, stage)[0], 0)


def position(problem: Problem, setup: Setup, stage: Stage, z: Array) -> Array:
    """x, from the loop's own coordinates."""
    return _coordinates(problem, setup, stage)[1](z)


def is_stalled(state: loop.State) -> Any:
    return state.method.is_stalled if isinstance(state.method, newton.State) else np.False_


def optimizer_state(problem: Problem, state: loop.State) -> Any:
    if not problem.plan.is_self_judging:
        return state.method[1]
    return (state.method.mover if problem.plan.tests else state.method[0])[1]


def descent(problem: Problem, setup: Setup, stage: Stage) -> loop.Descent:
    plan, goal, dtype = problem.plan, objective(problem, setup.frame), problem.l2.dtype
    z0, to_x, pull_back = _coordinates(problem, setup, stage)
    is_sampled = np.False_ if stage.stride is None else stage.stride > 1
    tol = select(is_sampled, jnp.maximum(problem.tol, _SAMPLE_TOL), problem.tol)
    maxiter = select(is_sampled, _SAMPLE_STEPS, stage.maxiter)

    @jax.jit  # traced once, though the loop also asks for its shapes
    def evaluate(z: Array) -> Point:
        x, parabola = to_x(z), setup.parabola
        point = (
            goal.evaluate(x, stage.width, stage.stride)
            if parabola is None
            else parabola.evaluate(x)
        )
        return point._replace(x=z, jac=pull_back(point.jac))

    allowed, weights = Constraints(), pull_back(goal.thresholds)
    if problem.l1 is not None:
        allowed = Constraints(
            None,
            lambda z, rate: lasso.shrink(z, rate * weights),
            lambda z: jnp.sum(weights * abs(z)),
        )

    eps, work = float(np.finfo(dtype).eps), plan.work
    method: Method
    if plan.is_self_judging:
        method, tol = _judged(problem, setup, stage, tol, maxiter), 0 * tol
    else:
        tol = tol**0.5  # the loop's test is of x, and the objective is about its square
        if stage.width is not None:
            tol = select(tol > 0, jnp.maximum(tol, 0.01 * stage.width / setup.origin.spread), 0)
        if problem.rule is not None:
            method = textbook.Steps(goal, problem.rule)
        elif problem.l1 is not None:
            method = Accelerated(allowed, eps, plan.standardizes)
        else:
            directions = (
                LBFGS(memory_for(z0.size, work))
                if plan.standardizes or plan.solver == "auto"
                else Steepest()
            )
            method = LineSearch(directions, allowed, eps)
    limits = Limits(tol, np.zeros((), dtype), maxiter, np.True_)
    return loop.Descent(evaluate, method, allowed, limits, eps, work)


def _judged(problem: Problem, setup: Setup, stage: Stage, tol: Array, maxiter: Array) -> Method:
    plan, goal, began = problem.plan, objective(problem, setup.frame), setup.origin
    mover: Any = None
    width, alone = stage.width, not plan.is_traced
    if problem.rule is not None:
        mover = textbook.Epochs(goal, problem.rule, plan.batch_size, problem.seed, alone)
        if not plan.tests:
            return textbook.Untested(mover, maxiter)
        if problem.loss.may_have_kinks and not problem.loss.shape:  # for the test alone
            width = sharpened(began, 0.03 * began.spread)
    elif plan.solver == "sgd":
        mover = Svrg(goal, plan.batch_size, problem.seed, alone, width, stage.stride, plan.scaling)
    least = np.int32(1) if stage.stride is None else stage.stride
    method = newton.Newton(
        goal,
        began,
        setup.whitening.basis,
        plan.has_hessian,
        width,
        problem.stride,
        least,
        tol,
        maxiter,
        mover,
    )
    method.searches = problem.rule is None
    return method


def _coordinates(problem: Problem, setup: Setup, stage: Stage) -> tuple[Array, Any, Any]:
    """The loop's start z, the map from z to x, and that from x's gradient to z's.

    Methods that know no curvature get coordinates that are whitened, and of about size 1.
    """
    plan = problem.plan
    if plan.is_self_judging or problem.rule is not None or not plan.standardizes:
        return stage.x0, lambda z: z, lambda gradient: gradient
    basis, goal = setup.whitening.basis * setup.origin.spread, objective(problem, setup.frame)
    z0, anchor = jnp.ones_like(stage.x0), stage.x0
    if problem.l1 is not None:  # the penalty's kinks must stay at zero
        is_penalised = goal.thresholds > 0
        z0 = select(is_penalised, stage.x0 / goal.for_each_score(basis), 1)
        anchor = select(is_penalised, 0, stage.x0)
        shift = select(is_penalised, 0, z0)
    else:
        shift = z0
    return (
        z0,
        lambda z: anchor + whitening.forward(basis, z - shift),
        lambda g: whitening.backward(basis, g),
    )
