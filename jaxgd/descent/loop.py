"""The descent loop, for every method.

Each pass evaluates the loss once, wherever `next_x` says: at the start, at a method's proposal or
at a probe. So the loss is compiled once. Anything rare pauses the loop, and `review` deals with it.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxgd.descent import history, probe, stopping
from jaxgd.descent.constraints import Constraints
from jaxgd.descent.method import Method, Point, Trial
from jaxgd.descent.result import Status
from jaxgd.descent.stopping import RUNNING, Level
from jaxgd.descent.vectors import once, scalar, select
from jaxgd.runtime.looping import in_turns
from jaxgd.runtime.packing import repeat

# What `next_x` is.
START, PROPOSAL, PROBE, FALLBACK, NOTHING = range(5)

# How often a run may be found stuck at one point.
_CHANCES, _CHANCES_IF_SLOW = 3, 20


class Snag(NamedTuple):
    """Where a run was last found stuck."""

    fun: Array
    travel: Array
    times: Array


class State(NamedTuple):
    point: Point
    next_x: Array
    phase: Array
    paused: Array
    failed: Array  # the last step found no point
    status: Array
    nit: Array
    nfev: Array
    method: Any
    watch: stopping.Watch
    last: tuple[Level, Array]  # the last trial, and its gradient
    fallback: tuple[Array, Array]  # a loss and its x, for a run that ends above its start
    probe: probe.Probe
    snag: Snag
    history: history.Recording | None


class Descent(NamedTuple):
    evaluate: Callable[[Array], Point]
    method: Method
    constraints: Constraints
    limits: stopping.Limits
    eps: float  # the relative precision of the loss
    work: int  # the cost of a pass

    def start(self, x0: Array, history_rows: int) -> State:
        blank = jax.tree.map(jnp.zeros_like, jax.eval_shape(self.visit, x0))
        x0 = self.constraints.admit(x0)
        zero, zeros, count = scalar(0, x0.dtype), jnp.zeros_like(x0), scalar(0, np.int32)
        return State(
            point=blank,
            next_x=x0,
            phase=scalar(START, np.int32),
            paused=scalar(False, bool),
            failed=scalar(False, bool),
            status=scalar(RUNNING, np.int32),
            nit=count,
            nfev=count,
            method=self.method.init(x0),
            watch=stopping.init(x0),
            last=(Level(zero, zero, zero), zeros),
            fallback=(zero + np.inf, x0),
            probe=probe.init(x0),
            snag=Snag(zero + np.inf, zero, count),
            history=history.init(x0, history_rows) if history_rows else None,
        )

    def visit(self, x: Array) -> Point:
        point = self.evaluate(self.constraints.clip(x))
        return self.constraints.balance(point) if self.method.uses_gradient else point

    def advance(self, state: State, evaluations: Array | None) -> State:
        """Run to the end or, if given, until about this many more evaluations are spent."""
        spent = state.nfev

        def and_affordable(wanted: Array, state: State) -> Array:
            return wanted if evaluations is None else wanted & (state.nfev - spent < evaluations)

        def is_stepping(state: State) -> Array:
            return and_affordable(~state.paused, state)

        def until_paused(state: State) -> State:
            return repeat(is_stepping, lambda s: self.step(s, is_stepping(s)), state, self.work)

        def cycle(state: State) -> State:
            if evaluations is not None:  # a direct call would not notice the gain
                return self.review(until_paused(state))
            return in_turns(until_paused, self.review, state.paused, state, self.work)

        return lax.while_loop(lambda s: and_affordable(is_running(s), s), cycle, state)

    def step(self, state: State, active: Array) -> State:
        """Evaluate the loss at `next_x` and act on it; if not `active`, change nothing."""
        method, before = self.method, state.point
        new = self.visit(state.next_x)
        sizes, passes = stopping.measure(state.watch, before, new, self.limits.tol)
        finite = jnp.isfinite(new.fun) & jnp.isfinite(sizes.jac) & jnp.isfinite(sizes.x)
        phase = select(active, state.phase, NOTHING)
        trial = Trial(new, sizes, finite, phase == START, phase == PROPOSAL)
        descending = phase <= PROPOSAL

        method_state, move = method.update(state.method, before, trial)
        point = select(move.accepted | trial.is_start | (phase == FALLBACK), new, before)
        stepped = move.accepted | move.failed if method.searches else move.accepted
        nit = state.nit + stepped.astype(np.int32)

        watch = stopping.observe(state.watch, trial, move, passes, method.searches, self.eps)
        status = stopping.judge(
            watch, before, trial, move, nit, self.limits, method.searches, self.eps
        )
        status = select(descending, status, state.status)
        goes_on = descending & (status == RUNNING) & ~self.is_stuck(move.failed, watch, nit)

        fallback = state.fallback
        if not method.searches:  # a search is never worse than x0 by more than rounding
            is_best = once((move.accepted | trial.is_start) & (new.fun < fallback[0]))
            fallback = select(is_best, (new.fun, new.x), fallback)
        recording = state.history and history.record(
            state.history, before, point, nit, stepped, trial.is_start
        )
        return state._replace(
            point=point,
            next_x=select(descending, method.propose(method_state, point.x), state.next_x),
            phase=select(trial.is_start, PROPOSAL, state.phase),
            paused=select(active, ~goes_on, state.paused),
            failed=select(descending, move.failed, state.failed),
            status=status,
            nit=nit,
            nfev=state.nfev + active.astype(np.int32) + move.evaluations,
            method=method_state,
            watch=watch,
            last=(Level(new.fun, sizes.x, sizes.jac), new.jac),
            fallback=fallback,
            history=recording,
        )

    def is_stuck(self, failed: Array, watch: stopping.Watch, nit: Array) -> Array:
        if not self.method.uses_gradient:
            return failed
        return failed | stopping.needs_probe(watch, nit, self.limits)

    def review(self, state: State) -> State:
        """If the loop is paused: probe a point where it is stuck, resume, or end the run."""
        point, watch, snag, searches = state.point, state.watch, state.snag, self.method.searches
        level, jac = state.last
        stuck = state.paused & (state.status == RUNNING)
        probing = stuck & (state.phase == PROBE)
        probed, probe_x, finding = probe.update(state.probe, point.x, level, jac, watch, self.eps)
        refuted = probing & finding.over & ~finding.optimal

        radius = self.eps**0.5 * probed.here.x
        gained = point.fun < snag.fun - 16 * self.eps * abs(point.fun)
        times = select(gained | (watch.travel > snag.travel + 4 * radius), 0, snag.times) + 1
        gives_up = refuted & (times >= (_CHANCES_IF_SLOW if self.method.is_slow else _CHANCES))
        verdicts = [
            (probing & finding.optimal & stopping.is_calm(watch), Status.CONVERGED),
            (probing & finding.optimal, Status.PRECISION_LIMIT),
            (gives_up & finding.nearly, Status.PRECISION_LIMIT),
            (gives_up & finding.bottomless, Status.UNBOUNDED),
            (gives_up & ~jnp.isfinite(level.fun), Status.LOSS_NOT_FINITE),
            (gives_up & ~jnp.isfinite(level.jac), Status.GRADIENT_NOT_FINITE),
            (gives_up, Status.STALLED),
        ]
        status = select(stuck, stopping.first_that_holds(verdicts), state.status)

        method_state, escapes = state.method, scalar(False, bool)
        succeeds = state.paused & (status != RUNNING) & (status <= int(Status.PRECISION_LIMIT))
        if objection := self.method.object_to(method_state, point, succeeds):
            method_state, escapes = objection
            verdicts = [(state.nit >= self.limits.maxiter, Status.OUT_OF_STEPS)]
            status = select(escapes, stopping.first_that_holds(verdicts), status)

        ends = state.paused & (status != RUNNING)
        falls_back = ends & (state.phase != FALLBACK) & (point.fun > watch.first.fun)
        fallback = state.fallback
        if not searches:
            fallback = select(falls_back, (point.fun, point.x), fallback)  # to resume from
            climbed = falls_back & (watch.travel > self.eps**0.5 * level.x)
            status = select(climbed, int(Status.DIVERGED), status)

        resumes = refuted | (stuck & ~self.limits.has_test)
        phase = select(resumes, PROPOSAL, select(stuck, PROBE, state.phase))
        restarts = resumes & (state.failed | ((times > 1) & (not self.method.is_slow))) & searches
        phase = select(restarts | escapes, START, phase)
        phase = select(falls_back, FALLBACK, select(ends, NOTHING, phase))
        next_x = select(probing & (phase == PROBE), self.constraints.admit(probe_x), point.x)
        next_x = select(phase == PROPOSAL, self.method.propose(method_state, point.x), next_x)
        next_x = select(phase == FALLBACK, state.fallback[1], next_x)
        grace = select(refuted, 8 * times + state.nit // 8, 0)
        return state._replace(
            next_x=select(state.paused, next_x, state.next_x),
            phase=phase,
            paused=phase == NOTHING,
            status=status,
            method=self.method.rescale(method_state, finding.sizes, restarts),
            watch=stopping.pardon(watch, refuted | escapes, grace),
            fallback=fallback,
            probe=select(probing, probed, state.probe),
            snag=select(refuted, Snag(point.fun, watch.travel, times), snag),
        )


def is_running(state: State) -> Array:
    return state.phase != NOTHING
