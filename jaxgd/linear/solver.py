"""One fit of one objective: the descent loop, in stages.

A large table is first fitted on a sample of its blocks. A loss with kinks is fitted smoothed, and
then ten times less so, until the smoothing no longer matters. Each stage starts where the last ended.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxgd.descent import loop
from jaxgd.descent.result import Status
from jaxgd.descent.stopping import RUNNING, first_that_holds
from jaxgd.descent.vectors import scalar, select
from jaxgd.linear import assembly, frame, record
from jaxgd.linear.assembly import Problem, Setup, Stage
from jaxgd.linear.data.sparse import Sparse
from jaxgd.linear.model import Fit, Memory
from jaxgd.linear.objective import Figures
from jaxgd.runtime import cache, compiler
from jaxgd.runtime.progress import Bar
from jaxgd.runtime.slices import run_in_slices

_NARROWING = 0.1


class Run(NamedTuple):
    descent: loop.State
    stage: Stage
    earlier: Array  # where the last stage ended
    has_earlier: Array
    nit: Array  # on all the rows
    status: Array
    record: record.Record


def solve(problem: Problem, bar: Bar | None) -> Fit:
    if problem.plan.is_traced:
        return cache.call(_solve_traced, problem) if bar is None else _solve_traced(problem, bar)

    options = (
        compiler.options_for_brief_steps(isinstance(problem.table.features, Sparse))
        if problem.plan.is_brief
        else {}
    )
    setup, run = cache.call(_start, problem, options=options)
    fit: Any = None

    def advance(passes: np.int32) -> bool:
        nonlocal run, fit
        run, fit = cache.call(_slice, problem, setup, run, passes, options=options)
        running = int(run.status) == RUNNING
        if bar:
            bar.report(fit.nit, problem.maxiter, fit.fun, running)
        return running

    run_in_slices(advance, first=problem.plan.first_slice)
    return fit


def _solve_traced(problem: Problem, bar: Bar | None = None) -> Fit:
    def step(run: Run) -> Run:
        run = _step(problem, setup, run)
        if bar:
            bar.report_from_device(
                run.nit, problem.maxiter, run.descent.point.fun, run.status == RUNNING
            )
        return run

    setup, run = _start(problem)
    return _finish(problem, setup, lax.while_loop(lambda run: run.status == RUNNING, step, run))


def _start(problem: Problem) -> tuple[Setup, Run]:
    setup = assembly.prepare(problem)
    stage, x0 = assembly.first_stage(problem, setup), setup.x0
    status = select(problem.is_valid, scalar(RUNNING, np.int32), int(Status.INVALID_INPUT))
    zero, no = scalar(0, np.int32), scalar(False, bool)
    state = assembly.begin(problem, setup, stage)
    return setup, Run(state, stage, x0, no, zero, status, record.start(problem, x0))


def _slice(problem: Problem, setup: Setup, run: Run, passes: Array) -> tuple[Run, Fit]:
    def goes_on(carry: tuple[Run, Array]) -> Array:
        return (carry[0].status == RUNNING) & (carry[1] < passes)

    run, _ = lax.while_loop(
        goes_on, lambda c: (_step(problem, setup, c[0]), c[1] + 1), (run, 0 * passes)
    )
    return run, _finish(problem, setup, run)


def _step(problem: Problem, setup: Setup, run: Run) -> Run:
    """One evaluation of the objective, and what follows from it."""
    plan, stage, before = problem.plan, run.stage, run.descent
    descent = assembly.descent(problem, setup, stage)
    state = descent.step(before, scalar(True, bool))
    if plan.is_self_judging:
        status = select(assembly.is_stalled(state), int(Status.STALLED), state.status)
    else:
        state = lax.cond(
            state.paused & (state.status == RUNNING), descent.review, lambda s: s, state
        )
        status = _reconsidered(problem, setup, state)

    is_whole = np.True_ if stage.stride is None else stage.stride == 1
    stepped = is_whole & (state.nit > before.nit)
    began = is_whole & (before.nfev == 0) & (run.nit == 0)
    x, nit = assembly.position(problem, setup, stage, state.point.x), run.nit + stepped
    fun = state.point.fun - Figures(*state.point.aux).added
    kept, has_peaked = record.note(problem, setup, run.record, x, fun, nit, stepped | began)
    run = run._replace(descent=state, nit=nit, status=status, record=kept)
    if plan.smooths or plan.starts_on_a_sample:
        run = _next_stage(problem, setup, run, x, began)
    return run._replace(status=select(has_peaked, int(Status.CONVERGED), run.status))


def _reconsidered(problem: Problem, setup: Setup, state: loop.State) -> Array:
    """The loop's tests are of x, which never settles where classes can be told apart perfectly."""
    if problem.rule is not None:
        return state.status
    point, stake, eps = state.point, setup.origin.stake, float(np.finfo(problem.l2.dtype).eps)
    is_spent = (abs(point.fun) <= eps**1.25 * stake) & (not problem.loss.is_quadratic)
    # In whitened coordinates this is about the gap.
    is_level = jnp.sum(point.jac**2) <= 0.01 * eps**0.5 * stake * jnp.minimum(abs(point.fun), stake)
    is_level &= (state.status == int(Status.STALLED)) & problem.plan.whitens
    is_optimal = (problem.tol > 0) & jnp.isfinite(point.jac).all() & (is_spent | is_level)
    return select(is_optimal, int(Status.PRECISION_LIMIT), state.status)


def _next_stage(problem: Problem, setup: Setup, run: Run, x: Array, began: Array) -> Run:
    """Begin another stage, if this one has ended and is not the last."""
    stage, point, origin, status = run.stage, run.descent.point, setup.origin, run.status
    has_ended = status != RUNNING
    is_sound = (status <= int(Status.PRECISION_LIMIT)) | (status == int(Status.STALLED))
    is_sampled = np.False_ if stage.stride is None else stage.stride > 1
    added, width, narrows = abs(Figures(*point.aux).added), stage.width, np.False_

    if problem.plan.smooths:
        tol, eps = problem.kink_tol, np.finfo(x.dtype).eps
        is_fine = (added <= tol * abs(point.fun)) & (width <= tol**0.5 * origin.spread)
        is_rounding = width <= 64 * eps * (origin.spread + abs(origin.score))
        is_enough = select(is_sampled, width <= 0.05 * origin.spread, is_fine | is_rounding)
        narrows = has_ended & is_sound & ~is_enough
        width = select(narrows, assembly.sharpened(origin, _NARROWING * width), width)
        # A smoothed stage stalls only once rounding hides what is left.
        status = select(
            (status == int(Status.STALLED)) & (stage.width > 0), int(Status.PRECISION_LIMIT), status
        )
    # While the same rows lie on the kinks, the minimum moves in proportion to the width.
    ahead = x + _NARROWING * (x - run.earlier)
    start = select(narrows & run.has_earlier, select(x * ahead > 0, ahead, 0), x)

    stride, retreats = stage.stride, np.False_
    if problem.plan.starts_on_a_sample:
        stride = select(narrows, stride, 1)
        # A sample can mislead, as about a rare column.
        is_worse = ~(point.fun - added <= origin.fun + 0.01 * origin.stake)
        retreats = began & is_worse & jnp.any(stage.x0 != setup.x0)
        start = select(retreats, setup.x0, start)

    following = Stage(start, width, stride, problem.maxiter - run.nit)
    state = assembly.begin(problem, setup, following)
    fresh = run._replace(
        descent=state, stage=following, earlier=x, has_earlier=narrows, status=np.int32(RUNNING)
    )
    return select(narrows | retreats | (has_ended & is_sampled), fresh, run._replace(status=status))


def _finish(problem: Problem, setup: Setup, run: Run) -> Fit:
    point, origin = run.descent.point, setup.origin
    x = assembly.position(problem, setup, run.stage, point.x)
    fun, status = point.fun - Figures(*point.aux).added, run.status
    is_out = status == int(Status.OUT_OF_STEPS)
    verdicts = [(is_out & (problem.tol == 0), Status.COMPLETED)]
    if problem.rule is not None:
        # Noisy steps may end a little above their start, but not by all that was at stake.
        first = jnp.maximum(run.descent.watch.first.fun, origin.fun)
        has_climbed = (status != int(Status.START_NOT_FINITE)) & (
            fun > first + abs(first) + origin.stake
        )
        is_lost = (status == int(Status.LOSS_NOT_FINITE)) | (
            status == int(Status.GRADIENT_NOT_FINITE)
        )
        verdicts[:0] = [
            (has_climbed | (is_lost & (run.nit > 0)), Status.DIVERGED),
            (
                (status == int(Status.DIVERGED)) & jnp.isfinite(run.descent.last[0].fun),
                Status.STALLED,
            ),
        ]
    status = first_that_holds(verdicts, status)
    x, fun, curves = record.outcome(run.record, x, fun)
    success = (status <= int(Status.PRECISION_LIMIT)) | (status == int(Status.COMPLETED))
    model = frame.out_of(setup.frame, x.reshape(assembly.objective(problem, setup.frame).shape))
    return Fit(model, fun, run.nit, status, success, *curves, _memory(problem, setup, run))


def _memory(problem: Problem, setup: Setup, run: Run) -> Memory:
    zeros = jnp.zeros(problem.table.columns, problem.l2.dtype)
    centre, scale = (
        (zeros, zeros) if setup.frame is None else (setup.frame.centre, frame.scale(setup.frame))
    )
    rows, zero = problem.table.count.astype(zeros.dtype), zeros[0]
    optimizer = (
        None
        if problem.rule is None
        else jax.tree.leaves(assembly.optimizer_state(problem, run.descent))
    )
    epochs, loss = jnp.maximum(run.nit, 1), abs(setup.origin.fun)
    return Memory(
        rows * epochs,
        problem.weight * epochs,
        epochs,
        loss,
        centre,
        scale**2,
        zero,
        zero,
        optimizer,
    )
