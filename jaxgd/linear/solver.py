"""One fit of one objective: the descent loop, stage after stage, directly or under a trace."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxgd.descent import loop
from jaxgd.descent.method import Point
from jaxgd.descent.result import Status
from jaxgd.descent.stopping import RUNNING
from jaxgd.descent.vectors import scalar, select
from jaxgd.linear import assembly, frame, record, stages, verdict
from jaxgd.linear.model import Fit, Memory
from jaxgd.linear.objective import Figures
from jaxgd.linear.preparation import Setup, prepare
from jaxgd.linear.problem import Problem
from jaxgd.linear.stages import Stage
from jaxgd.runtime import across, cache, devices
from jaxgd.runtime.looping import when, without_derivatives
from jaxgd.runtime.packing import repeat
from jaxgd.runtime.progress import Bar
from jaxgd.runtime.slices import run_in_slices


class Run(NamedTuple):
    descent: loop.State
    stage: Stage
    nit: Array  # on all the rows
    status: Array
    record: record.Record


def solve(problem: Problem, bar: Bar | None) -> Fit:
    if problem.plan.is_traced:
        run = partial(_solve_traced, bar=bar) if bar else partial(cache.call, _solve_traced)
        return without_derivatives(run, "jaxgd.linear.fit")(problem)
    return _solve_directly(problem, bar)


def _solve_directly(problem: Problem, bar: Bar | None) -> Fit:
    start, resume = (cache.jitted(fun, problem) for fun in (_start, _slice))
    start.compile_beside(resume, problem, np.int32(0))
    setup, run = start.run(problem)
    fit: Any = None

    def advance(passes: np.int32) -> bool:
        nonlocal run, fit
        run, fit = resume.run(problem, setup, run, passes)
        running = int(run.status) == RUNNING
        if bar:
            bar.report(fit.nit, problem.maxiter, fit.fun, running)
        return running

    run_in_slices(advance, first=problem.plan.first_slice)
    return jax.device_get(fit)


def _solve_traced(problem: Problem, bar: Bar | None = None) -> Fit:
    def reporting(run: Run) -> Run:
        run = _step(problem, setup, run, scalar(True, bool))
        fun, running = run.descent.point.fun, run.status == RUNNING
        bar.report_from_device(run.nit, problem.maxiter, fun, running)  # type: ignore[union-attr]
        return run

    # Were these constants, XLA would go through every row while it compiles.
    weights, unit = lax.optimization_barrier((problem.table.weights, problem.has_intercept))
    problem = problem._replace(table=problem.table._replace(weights=weights), has_intercept=unit)
    setup, run = _start(problem)
    if bar is None:
        return _slice(problem, setup, run, None)[1]
    return _finish(problem, setup, lax.while_loop(lambda r: r.status == RUNNING, reporting, run))


@devices.on_each
def _start(problem: Problem) -> tuple[Setup, Run]:
    setup = prepare(problem)
    stage, noted = stages.first(problem, setup), record.start(problem, setup.x0)
    state = assembly.begin(problem, setup, stage)
    return setup, Run(state, stage, state.nit, state.status, noted)


@devices.on_each
def _slice(problem: Problem, setup: Setup, run: Run, passes: Array | None) -> tuple[Run, Fit]:
    def goes_on(carry: tuple[Run, Array]) -> Array:
        return (carry[0].status == RUNNING) & (passes is None or carry[1] < passes)

    def step(carry: tuple[Run, Array]) -> tuple[Run, Array]:
        active = scalar(True, bool) if is_costly else goes_on(carry)
        return _step(problem, setup, carry[0], active), carry[1] + active

    # Such a step factors a matrix or takes an epoch, so a spare one would cost more than a check.
    is_costly, start = problem.plan.is_self_judging, (run, scalar(0, np.int32))
    if is_costly:
        run, _ = lax.while_loop(goes_on, step, start)
    else:
        run, _ = repeat(goes_on, step, start, problem.plan.work // across.count())
    return run, _finish(problem, setup, run)


def _step(problem: Problem, setup: Setup, run: Run, active: Array) -> Run:
    """One evaluation of the objective, and what follows from it; nothing unless `active`."""
    plan, stage, before = problem.plan, run.stage, run.descent
    descent = assembly.descent(problem, setup, stage)
    state = descent.step(before, active)
    if not plan.is_self_judging:
        state = when(active & state.paused & (state.status == RUNNING), descent.review, state)
    point = _point(problem, setup, stage, state)
    status = select(active, verdict.of_a_stage(problem, setup, stage, state), run.status)

    stepped = ~stage.is_sampled & (state.nit > before.nit)
    began = active & ~stage.is_sampled & (before.nfev == 0) & (run.nit == 0)
    nit = run.nit + stepped
    noted, has_peaked = record.note(problem, setup, run.record, point, nit, stepped | began)
    run = Run(state, stage, nit, status, noted)
    if plan.smooths or plan.starts_on_a_sample:
        stage, is_due = stages.following(problem, setup, stage, point, status, nit)

        def restart(run: Run) -> Run:
            fresh = assembly.begin(problem, setup, stage)
            return run._replace(descent=fresh, stage=stage, status=fresh.status)

        run = when(active & is_due, restart, run)
    return run._replace(status=select(has_peaked, int(Status.CONVERGED), run.status))


def _point(problem: Problem, setup: Setup, stage: Stage, state: loop.State) -> Point:
    """Where the loop is, as x, and with the loss as it is without smoothing."""
    x, point = assembly.coordinates(problem, setup, stage).to_x(state.point.x), state.point
    return point._replace(x=x, fun=point.fun - Figures(*point.aux).added)


def _finish(problem: Problem, setup: Setup, run: Run) -> Fit:
    point = _point(problem, setup, run.stage, run.descent)
    status = verdict.of_the_fit(problem, setup, run.descent, run.status)
    success = (status <= int(Status.PRECISION_LIMIT)) | (status == int(Status.COMPLETED))
    x, fun = record.best_of(run.record, point)
    model = frame.out_of(setup.frame, x.reshape(problem.objective(setup.frame).shape))
    curves = run.record.curves
    return Fit(model, fun, run.nit, status, success, *curves, _memory(problem, setup, run))


def _memory(problem: Problem, setup: Setup, run: Run) -> Memory:
    centre = variance = jnp.zeros(problem.table.columns, problem.dtype)
    if setup.frame is not None:
        centre, variance = setup.frame.centre, frame.scale(setup.frame) ** 2
    optimizer = problem.rule and jax.tree.leaves(assembly.optimizer_state(problem, run.descent))
    epochs, zero = jnp.maximum(run.nit, 1).astype(problem.dtype), scalar(0, problem.dtype)
    seen = problem.table.size * epochs, problem.log_weight + jnp.log(epochs), run.nit
    return Memory(*seen, abs(setup.origin.fun), centre, variance, zero, zero, optimizer)
