"""Newton's method on a Hessian from a sample of the rows, and the test of optimality that it gives.

The fall that a full step predicts is the gap between the objective and its minimum. The sample
grows whenever that gap closes slowly.

Given a `mover`, its epochs take the place of Newton's steps, and are judged in the same way.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxgd.descent.method import Method, Move, Point, Trial
from jaxgd.descent.vectors import once, scalar, select
from jaxgd.linear.methods import damped
from jaxgd.linear.objective import Figures, Objective
from jaxgd.linear.origin import Origin
from jaxgd.runtime.looping import when

_FAST = 0.1  # the gap after a step, over the gap before
_PATIENCE = 40  # trials without a new low of the objective or the gap
_ROUNDING = 64  # of a mean over many blocks, in units of its last place


class Curvature(NamedTuple):
    """What a mover may know of the objective at the current point."""

    basis: Array
    hessian: Array  # in the basis, damped; only its diagonal if x is large
    pace: Array  # 1, or less after epochs that were rejected


class Mover(Protocol):
    is_safeguarded: bool  # an epoch that raises the objective is undone

    def init(self, x0: Array) -> Any: ...

    def move(self, state: Any, point: Point, curvature: Curvature) -> tuple[Any, Array]: ...


class State(NamedTuple):
    proposal: Array
    hessian: Array
    stride: Array  # of the Hessian's sample
    has_grown: Array  # since the Hessian was taken
    is_stale: Array
    caution: Array
    pace: Array
    gap: Array
    predicted: Array  # the fall that the proposal should bring
    reach: Array  # the length of Newton's step, in the basis
    lows: Array  # (2,)
    idle: Array
    steps: Array
    is_stalled: Array
    mover: Any


@dataclass
class Newton(Method):
    objective: Objective
    origin: Origin
    basis: Array
    is_dense: bool  # the whole Hessian is affordable
    width: Any  # of the smoothing
    strides: tuple[Any, Any]  # of the Hessian's first sample (None for all rows), and its last
    tol: Array
    maxiter: Array
    mover: Mover | None

    def __post_init__(self) -> None:
        self.searches = self.mover is None or self.mover.is_safeguarded

    def init(self, x0: Array) -> State:
        zero, count = scalar(0, x0.dtype), scalar(0, np.int32)
        # A whitened parabola's Hessian is known, and its step needs no damping.
        is_known = self.objective.loss.is_quadratic and self.basis.ndim == 2 and self.is_dense
        return State(
            proposal=x0,
            hessian=jnp.eye(x0.size, dtype=x0.dtype) if self.is_dense else jnp.ones_like(x0),
            stride=count + 1 if self.strides[0] is None else self.strides[0],
            has_grown=scalar(False, bool),
            is_stale=scalar(not is_known, bool),
            caution=zero if is_known else 0.01 / self.origin.spread,
            pace=zero + 1,
            gap=zero + np.inf,
            predicted=zero,
            reach=zero,
            lows=jnp.full(2, np.inf, x0.dtype),
            idle=count,
            steps=count,
            is_stalled=scalar(False, bool),
            mover=self.mover and self.mover.init(x0),
        )

    def propose(self, state: State, x: Array) -> Array:
        return state.proposal

    def update(self, state: State, point: Point, trial: Trial) -> tuple[State, Move]:
        gain, share = self._outcome(point, trial.point)
        is_better = (gain > 0) | (not self.searches)
        accepted = once(trial.is_proposal & trial.finite & is_better)
        rejected = trial.is_proposal & ~accepted
        here: Point = select(rejected, point, trial.point)
        state = self._learn(state, gain, share, accepted, rejected)

        is_due = state.has_grown | (state.is_stale & ~rejected)
        hessian = when(is_due, self._measure, state.hessian, state.stride, here.x, is_due)
        step = damped.solve(self.objective, self.basis, hessian, here, state.caution)
        # A slope without curvature may go on for as far as scores differ.
        gap = step.predicted + step.slope * self.origin.spread
        if not self.is_dense:  # a diagonal misses narrow valleys, which slow progress betrays
            gap = jnp.maximum(gap, select(accepted, gain * state.steps, 0))
            gap = select(trial.is_start & (gap > 0), np.inf, gap)
        state = state._replace(hessian=hessian, predicted=step.predicted, reach=step.reach)
        state, is_over = self._judge(state, here, select(rejected, state.gap, gap), trial.is_start)

        mover, proposal = state.mover, here.x + step.change
        if self.mover is not None:
            inputs = mover, here, Curvature(self.basis, step.hessian, state.pace)
            goes_on = ~is_over & (state.steps < self.maxiter) & jnp.isfinite(here.fun)
            mover, proposal = lax.cond(goes_on, self.mover.move, lambda s, p, _: (s, p.x), *inputs)
        state = state._replace(proposal=proposal, mover=mover)
        return state, Move(accepted, rejected, settled=is_over)

    def _measure(self, _: Array, stride: Array, x: Array, is_due: Array) -> Array:
        goal = self.objective._replace(table=self.objective.table.only_if(is_due))
        read = goal.hessian if self.is_dense else goal.hessian_diagonal
        return read(x, self.basis, self.width, None if self.strides[0] is None else stride)

    def _judge(
        self, state: State, point: Point, gap: Array, is_start: Array
    ) -> tuple[State, Array]:
        """Take in the new `gap`: whether the run is over, and what the next Hessian is to be."""
        is_slow, (scale, noise) = ~(gap < _FAST * state.gap), self._sizes(point, state.hessian)
        goal = jnp.maximum(self.tol * scale, 0.03 * abs(Figures(*point.aux).added))
        converged = (self.tol > 0) & ((gap <= goal) | (is_slow & (gap <= noise)))
        lows = jnp.stack([point.fun, gap])
        is_lower = lows < state.lows - jnp.stack([noise, gap])
        idle = select(is_lower.any(), 0, state.idle + 1)
        is_stalled = ~converged & (self.tol > 0) & (idle >= _PATIENCE) & self.searches

        grows = is_slow & (state.stride > self.strides[1]) & ~is_start
        is_far = is_slow | (gap > (1e-6 if self.strides[0] is None else 1e-2) * scale)
        state = state._replace(
            stride=select(grows, (state.stride + 1) // 2, state.stride),
            has_grown=grows,
            is_stale=is_far & (not self.objective.loss.is_quadratic),
            gap=gap,
            lows=select(is_lower, lows, state.lows),
            idle=idle,
            is_stalled=is_stalled,
        )
        return state, converged | is_stalled

    def _outcome(self, old: Point, new: Point) -> tuple[Array, Array]:
        """How far the objective fell, and the share of the step that would have been best."""
        step, eps = new.x - old.x, np.finfo(old.x.dtype).eps
        penalty = jnp.sum(self.objective.thresholds * (abs(new.x) - abs(old.x)))
        before, after = (jnp.sum(p.gradient * step) + penalty for p in (old, new))
        gain, figures = old.fun - new.fun, Figures(*old.aux)
        # Where the values differ by rounding alone, the slopes still tell.
        is_rounding = abs(gain) <= eps * (_ROUNDING * abs(old.fun) + 4 * figures.lever)
        is_rounding |= self.objective.loss.is_quadratic  # and then they tell exactly
        gain = select(is_rounding, -(before + after) / 2, gain)
        share = select(after > before, (after + gain) / (after - before), 0)
        return gain, select(share > 0.1, jnp.minimum(share, 0.5), 0.1)

    def _learn(
        self, state: State, gain: Array, share: Array, accepted: Array, rejected: Array
    ) -> State:
        ratio = gain / state.predicted
        easing = select(ratio > 0.75, 0.1, select(ratio > 0.25, scalar(0.5, gain.dtype), 1))
        # Such caution allows no longer step than that share of the last.
        stricter = jnp.maximum(state.caution / share, (1 - share) / (share * state.reach))
        if self.mover is not None:
            stricter = jnp.maximum(2 * state.caution, 0.3 / state.reach)
        stricter = select(
            jnp.isfinite(stricter), stricter, 10 * state.caution + 1 / self.origin.spread
        )
        caution = select(rejected, stricter, state.caution * select(accepted, easing, 1))
        pace = jnp.minimum(state.pace * select(rejected, scalar(0.4, gain.dtype), 1.5), 1)
        return state._replace(
            caution=select(
                state.caution > 0, jnp.maximum(caution, 1e-6 / self.origin.spread), caution
            ),
            pace=pace,
            steps=state.steps + (accepted | rejected).astype(np.int32),
        )

    def _sizes(self, point: Point, hessian: Array) -> tuple[Array, Array]:
        """What the gap is measured against, and a gap that no longer matters."""
        figures, eps = Figures(*point.aux), float(np.finfo(hessian.dtype).eps)
        curvature = damped.diagonal(hessian).mean()
        # Unlike the loss, this ignores a constant in it, and outliers that it has given up on.
        scale = jnp.fmin(abs(point.fun), figures.squared_slope / curvature)
        if self.width is not None:
            scale = select(self.width > 0, jnp.minimum(abs(point.fun), self.origin.stake), scale)
        negligible = jnp.maximum(max(1e-10, eps), 1e-3 * self.tol) * self.origin.stake
        return scale, 16 * eps * scale + eps * figures.lever + negligible
