"""Accelerated proximal gradient descent (FISTA), with backtracking and restart.

    y = x + β (x - x_before)        x_next = prox(y - rate * gradient(y), rate)

The gradient at y is extrapolated as y is, which is exact for a quadratic. So a step takes one
evaluation, and the loss never sees y, which may lie outside the allowed set.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxgd.descent.constraints import Constraints
from jaxgd.descent.method import Method, Move, Point, Trial, first_rate, rounding
from jaxgd.descent.methods import metric
from jaxgd.descent.methods.metric import Metric
from jaxgd.descent.vectors import once, scalar, select, sums
from jaxgd.runtime.staging import trace

_GROWTH, _FIRST_GROWTH = 1.05, 8.0  # of the rate, per step
_MOST_STRAIN = 1.3  # rate × curvature; with full momentum, steps grow without end from 4/3
_MOST_TRIALS = 40


class State(NamedTuple):
    proposal: Array
    ahead: tuple[Array, Array]  # y, and the gradient there
    rate: Array
    growth: Array  # quick, until the curvature first limits the rate
    run: Array  # steps since the momentum was dropped
    trials: Array
    first_fun: Array
    metric: Metric | None


@dataclass
class Accelerated(Method):
    constraints: Constraints
    eps: float
    is_separable: bool  # then each parameter may have its own rate
    is_slow = True

    def init(self, x0: Array) -> State:
        zero, learnt = scalar(0, x0.dtype), metric.init(x0) if self.is_separable else None
        return State(x0, (x0, jnp.zeros_like(x0)), zero, zero, zero, zero, zero, learnt)

    def propose(self, state: State, x: Array) -> Array:
        return state.proposal

    def update(self, state: State, point: Point, trial: Trial) -> tuple[State, Move]:
        new, sizes, (y, gradient) = trial.point, trial.sizes, state.ahead
        unit = 1 / select(sizes.step > 0, sizes.step, 1)  # lest squares overflow
        move, step = (new.x - y) * unit, (new.x - point.x) * unit
        dual = move / state.metric.rates if state.metric else move
        bend, squared, onward, lever = sums(
            (new.gradient - gradient) * move,
            dual * move,
            dual * step,
            abs(point.gradient * point.x),
        )
        strain = select(squared > 0, state.rate * unit * bend / squared, 0)  # rate × curvature

        # A projection misses its set by a rounding, which counts where the gradient presses on it.
        noise = rounding(point, state.first_fun, sizes, self.eps) + 8 * self.eps * lever
        gain = point.fun - new.fun
        is_better = trial.finite & ((gain > noise) | ((gain >= -noise) & (strain <= _MOST_STRAIN)))
        accepted = once(trial.is_proposal & is_better)
        rejected = trial.is_proposal & ~accepted
        backtracks = rejected & (state.run < 2)  # otherwise the momentum may be to blame
        failed = backtracks & ((sizes.step <= self.eps * sizes.x) | (state.trials >= _MOST_TRIALS))

        rate, growth = _next_rate(state, strain, trial.finite, backtracks)
        run = select(once(accepted & (onward >= 0)), state.run + 1, 0)
        # Too long a step is no fault of the momentum, so the same y gets another try.
        was_too_long = rejected & trial.finite & (strain > _MOST_STRAIN)
        retries = once(was_too_long & (state.trials < 2) & (state.run > 1))
        run = select(retries, state.run, run)
        rate, growth, first_fun = select(
            trial.is_start,
            (first_rate(sizes), _FIRST_GROWTH, new.fun),
            (rate, growth, state.first_fun),
        )

        learnt, rates = state.metric, rate
        if learnt:
            change = (new.gradient - point.gradient) * (unit * state.rate)
            learnt, revised = metric.update(learnt, step, change, accepted)
            rates, growth = rate * learnt.rates, select(revised, 2, growth)

        pairs = (new.x, new.gradient), (point.x, point.gradient)
        momentum, here = jnp.maximum(run - 1, 0) / (run + 2), select(rejected, *pairs[::-1])
        ahead = tuple(
            select(run > 1, now + momentum * (now - before), now)
            for now, before in zip(here, pairs[1], strict=True)
        )
        y, gradient = select(retries, state.ahead, ahead)
        proposal = self.constraints.step(y - rates * gradient, rates)
        trials = select(rejected & ~failed, state.trials + 1, 0)
        updated = State(proposal, (y, gradient), rate, growth, run, trials, first_fun, learnt)
        return select(trial.is_start | trial.is_proposal, updated, state), Move(accepted, failed)


def _next_rate(
    state: State, strain: Array, finite: Array, backtracks: Array
) -> tuple[Array, Array]:
    """The rate that the curvature allows, if that is not too far from the last; and its growth."""
    allowed = select(finite, 1 / jnp.maximum(strain, 1 / _FIRST_GROWTH), 0)
    least = select(state.run < 2, scalar(0.05, strain.dtype), 0.5)
    most = select(backtracks, 0.5, select(strain < 0, 2, state.growth))
    rate = state.rate * jnp.clip(allowed, least, most)
    return rate, select(rate < state.rate * state.growth, _GROWTH, state.growth)


@dataclass
class AtGivenRate(Method):
    """The textbook step: `prox(x - rate * gradient, rate)`."""

    constraints: Constraints
    schedule: Callable[[Array], Array]
    searches, is_slow = False, True

    def init(self, x0: Array) -> tuple[Array, Array]:
        return x0, scalar(0, np.int32)

    def propose(self, state: tuple[Array, Array], x: Array) -> Array:
        return state[0]

    def update(self, state: Any, point: Point, trial: Trial) -> tuple[Any, Move]:
        new, count = trial.point, state[1]
        rate = self.schedule(count)
        updated = self.constraints.step(new.x - rate * new.gradient, rate), count + 1
        move = Move(trial.is_proposal & trial.finite, trial.is_proposal & ~trial.finite)
        return select(move.accepted | trial.is_start, updated, state), move


def trace_schedule(rate: Any, dtype: np.dtype) -> Any:
    def schedule(count: Array) -> Array:
        return jnp.asarray(rate(count) if callable(rate) else rate, dtype)

    return trace(schedule, np.int32(0))[0]
