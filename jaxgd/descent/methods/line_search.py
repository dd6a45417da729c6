"""A weak Wolfe line search, taken one trial at a time, along any kind of direction."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxgd.descent.constraints import Constraints
from jaxgd.descent.method import Method, Move, Point, Sizes, Trial, first_rate, rounding
from jaxgd.descent.vectors import largest, once, scalar, select, sums
from jaxgd.runtime.looping import when

_DECREASE = 1e-4  # Wolfe's two constants
_CURVATURE = 0.9
_PATIENT_TRIALS = 20  # after these, any decrease will do
_MOST_TRIALS = 40


class Lesson(NamedTuple):
    """What a trial shows of the curvature. Nothing may be learnt from it unless it is `usable`."""

    s: Array  # the step
    y: Array  # the change of gradient
    squares: tuple[Array, Array]  # s·s and y·y in units of their sizes, lest they overflow
    curvature: Array  # s·y
    overcaution: Array  # the curvature that the direction assumed, over the true one
    sizes: Sizes
    turns: Array  # the search takes a new direction from here
    usable: Array
    forget: Array  # drop all that was learnt
    scale: Array  # the inverse Hessian to assume when nothing is known


class Directions(Protocol):
    def init(self, x0: Array) -> Any: ...

    def rescale(self, state: Any, shares: Array, wanted: Array) -> Any:
        """As in `Method`, with each size as a share of the largest."""

    def update(self, state: Any, lesson: Lesson, jac: Array) -> tuple[Any, Array]:
        """Learn, and return the step to try from a point with gradient `jac`."""


class Sample(NamedTuple):
    """The loss along the line `x + t * direction`."""

    t: Array
    rise: Array  # above the loss at t = 0
    slope: Array  # in units of the descent at t = 0, where it is -1


class Bracket(NamedTuple):
    t: Array  # to try next
    short: Sample  # the furthest trial that was too short
    long: Sample  # the nearest that was too long; its t is 0 until there is one
    trials: Array


class State(NamedTuple):
    directions: Any
    direction: Array
    bracket: Bracket
    first_fun: Array


@dataclass
class LineSearch(Method):
    """Under bounds the line bends along each that it meets, and directions see only `Point.jac`."""

    directions: Directions
    constraints: Constraints
    eps: float

    def init(self, x0: Array) -> State:
        zero = scalar(0, x0.dtype)
        return State(self.directions.init(x0), jnp.zeros_like(x0), _open(x0.dtype), zero)

    def rescale(self, state: State, sizes: Array, wanted: Array) -> State:
        shares = sizes * (1 / largest(sizes)[0])
        return state._replace(directions=self.directions.rescale(state.directions, shares, wanted))

    def propose(self, state: State, x: Array) -> Array:
        return x + state.bracket.t * state.direction

    def update(self, state: State, point: Point, trial: Trial) -> tuple[State, Move]:
        new, sizes, bracket, direction = trial.point, trial.sizes, state.bracket, state.direction
        # Positive where this trial differs from the short end by more than rounding.
        room = abs((bracket.t - bracket.short.t) * direction) - 0.5 * self.eps * abs(new.x)
        s, y = bracket.t * direction, new.jac - point.jac
        is_bounded = self.constraints.bounds is not None
        if is_bounded:
            s = new.x - point.x
        first_slope, slope, room, ss, yy, *sy = sums(
            point.jac * direction,
            new.jac * direction,
            lax.max(room, np.zeros((), room.dtype)),
            (s * (1 / sizes.step)) ** 2,
            (y * (1 / sizes.jac_change)) ** 2,
            *[s * y] * is_bounded,
        )
        descent = -first_slope
        sample = Sample(bracket.t, new.fun - point.fun, slope / descent)

        noise = rounding(point, state.first_fun, sizes, self.eps)
        lower = trial.finite & _is_lower(sample, descent, noise)
        cornered = (room == 0) & (bracket.long.t > 0)
        weary = cornered | (bracket.trials >= _PATIENT_TRIALS)
        enough = (sample.slope >= -_CURVATURE) | (weary & (sample.rise < 0))
        accepted = once(trial.is_proposal & lower & enough)
        hopeless = cornered | (bracket.trials >= _MOST_TRIALS) | ~(descent > 0)
        rejected = trial.is_proposal & ~accepted

        curvature = sy[0] if is_bounded else bracket.t * (slope + descent)
        lesson = Lesson(
            s=s,
            y=y,
            squares=(ss, yy),
            curvature=curvature,
            overcaution=bracket.t / (sample.slope + 1),
            sizes=sizes,
            turns=accepted | trial.is_start,
            usable=accepted & (curvature > np.finfo(slope.dtype).tiny),
            forget=trial.is_start,
            scale=first_rate(sizes),
        )
        directions, step = self.directions.update(state.directions, lesson, new.jac)
        if is_bounded:
            blocks = self.constraints.blocks
            step = select(blocks(new.x, -new.gradient) | blocks(new.x, step), 0, step)

        bracket = select(lesson.turns, _open(slope.dtype), bracket)
        state = State(
            directions,
            select(lesson.turns, step, direction),
            when(rejected, _narrow, bracket, sample, lower, descent),
            select(trial.is_start, new.fun, state.first_fun),
        )
        return state, Move(accepted, rejected & hopeless)


def _open(dtype: np.dtype) -> Bracket:
    zero, one, downhill = (scalar(value, dtype) for value in (0, 1, -1))
    origin = Sample(zero, zero, downhill)
    return Bracket(one, origin, origin, zero)


def _is_lower(sample: Sample, descent: Array, noise: Array) -> Array:
    """Sufficient decrease, read from the slope where rounding hides it in the loss.

    The second form is Hager and Zhang's approximate Wolfe condition.
    """
    by_value = -sample.rise > jnp.maximum(_DECREASE * sample.t * descent, noise)
    by_slope = (sample.rise <= noise) & (sample.slope <= 0.8)
    return (descent > 0) & (by_value | by_slope)


def _narrow(bracket: Bracket, sample: Sample, lower: Array, descent: Array) -> Bracket:
    """Take in a rejected trial, and choose the next."""
    short, long = select(lower, (sample, bracket.long), (bracket.short, sample))
    trials = bracket.trials + 1

    # Further out: to where the slope would reach zero, within a limit that grows each time.
    limit = 4 * trials * trials * trials
    further = short.t * jnp.clip(1 / jnp.maximum(short.slope + 1, 0), 1.5, limit)

    share = _cubic_minimum(short, long, descent)
    share = select(jnp.isfinite(share), jnp.clip(share, 0.02, 0.9), 0.2)
    # Interpolation creeps at a kink or a wall; halving does not.
    share = select((short.t > 0) & (trials > 4), 0.5, share)
    share = select((short.rise < 0) & (trials == _PATIENT_TRIALS), 0, share)
    between = short.t + share * (long.t - short.t)
    return Bracket(select(long.t > 0, between, further), short, long, trials)


def _cubic_minimum(a: Sample, b: Sample, descent: Array) -> Array:
    """The share of the way from `a` to `b` at which the cubic through both is least."""
    bend = a.slope + b.slope - 3 * (b.rise - a.rise) / ((b.t - a.t) * descent)
    root = jnp.sqrt(bend * bend - a.slope * b.slope)
    return 1 - (b.slope + root - bend) / (b.slope - a.slope + 2 * root)
